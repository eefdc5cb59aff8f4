"""The erasers' fitted maps as torch modules. Each one mirrors its NumPy form in ``_maps``."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._maps import AutoencoderEdit, LowRankEdit, NetworkEdit, Transport


class _Step(nn.Module):
    """A map's arrays as buffers, and its other fields as ``settings``. A subclass gives ``edit``."""

    kinds: ClassVar[dict[str, type["_Step"]]] = {}
    kind: ClassVar[str]
    mirrors: ClassVar[type]

    def __init_subclass__(cls, kind: str, mirrors: type) -> None:
        cls.kind, cls.mirrors, cls.kinds[kind] = kind, mirrors, cls

    def __init__(self, fields: Mapping[str, Any]) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {}
        for name, value in fields.items():
            for key, part in value.items() if isinstance(value, Mapping) else [(name, value)]:
                if isinstance(part, np.ndarray):
                    part = torch.from_numpy(
                        part.astype(np.float64 if part.dtype.kind == "f" else np.int64, "C")
                    )
                if isinstance(part, Tensor):
                    self.register_buffer(key.replace(".", "_"), part)
                else:
                    self.settings[key] = part.item() if isinstance(part, np.generic) else part

    def forward(self, x: Tensor) -> Tensor:
        buffers = self.named_buffers(remove_duplicate=False)
        arrays = {name: value.to(x.dtype) if value.is_floating_point() else value for name, value in buffers}
        return self.edit(x, **arrays, **self.settings)

    edit: Any


class _LowRank(_Step, kind="low_rank", mirrors=LowRankEdit):
    @staticmethod
    def edit(x: Tensor, center: Tensor, filters: Tensor, patterns: Tensor, erased: Tensor) -> Tensor:
        return _reset(x - (x - center) @ filters.T @ patterns, erased, center)


class _Autoencoder(_Step, kind="autoencoder", mirrors=AutoencoderEdit):
    @staticmethod
    def edit(x: Tensor, top_k: int | None, keep_residual: bool, **w: Tensor) -> Tensor:
        latents = functional.linear(x - w["center"], w["encoder"], w["encoder_bias"]).relu()
        if top_k is not None:
            values, positions = latents.topk(top_k, dim=1)
            latents = torch.zeros_like(latents).scatter(1, positions, values)
        start = x if keep_residual else latents @ w["decoder"] + w["decoder_bias"]
        change = (w["neutral"] - latents[:, w["clamped"]]) @ w["decoder"][w["clamped"]]
        return _reset(start + change, w["erased"], w["center"])


class _Network(_Step, kind="network", mirrors=NetworkEdit):
    @staticmethod
    def edit(x: Tensor, **w: Tensor) -> Tensor:
        def layer(name: str, *inputs: Tensor) -> Tensor:
            return functional.linear(torch.cat(inputs, dim=1), w[f"{name}_weight"], w[f"{name}_bias"])

        whitened = (x - w["center"]) @ w["filters"].T
        rows = whitened * w["spreads"]
        logits = layer("auxiliary_output", rows, layer("auxiliary_hidden", rows).relu())
        guess = 2 * (logits.softmax(dim=1) - 1 / len(w["gains"]))
        hidden = functional.silu(layer("hidden", rows, guess)) * (1 + guess @ w["gains"] / 2)
        change = layer("output", rows, guess, hidden)
        return x + (change - (whitened + change) @ w["erased"].T @ w["erased"]) @ w["patterns"]


class _Transport(_Step, kind="transport", mirrors=Transport):
    @staticmethod
    def edit(x: Tensor, **w: Tensor) -> Tensor:
        centered = x - w["center"]
        hidden = functional.linear(centered, w["hidden_weights"], w["hidden_bias"]).relu()
        logits = functional.linear(
            torch.cat([centered, hidden], dim=1), w["output_weights"], w["output_bias"]
        )
        before, shares = centered @ w["filters"].T, logits.softmax(dim=1)
        move, shares = shares @ w["shifts"], shares[:, w["shaped"]]
        for share, stretch in zip(shares.T, w["stretches"], strict=True):
            move = move + _widened(share[:, None] * (before[:, : len(stretch)] @ stretch), move)
        start = leading = (before + move)[:, : w["directions"].shape[-1]]
        n_knots = w["moves"].shape[-1]
        rounds = zip(w["directions"], w["starts"], w["steps"], w["moves"], strict=True)
        for directions, starts, steps, moves in rounds:
            positions = ((leading @ directions.T - starts) / steps).clamp(0, n_knots - 1)[..., None]
            below = positions.long().clamp(0, n_knots - 2)
            mixed = torch.tensordot(shares, moves, dims=1)
            along = mixed.gather(2, below).lerp(mixed.gather(2, below + 1), positions - below)
            leading = leading + along[..., 0] @ directions
        return x + (move + _widened(leading - start, move)) @ w["patterns"]


class TorchEraser(nn.Module):
    """A fitted eraser's ``transform``, on the last axis of a tensor. It has buffers and no parameters.

    ``kept`` lists the features among the ``n_features_in`` columns. The input has either of those widths.
    """

    def __init__(self, steps: Sequence[_Step], n_features_in: int, kept: Sequence[int]) -> None:
        super().__init__()
        self.steps = nn.Sequential(*steps)
        self.n_features_in, self.kept = n_features_in, list(kept)

    @classmethod
    @torch.inference_mode(False)  # buffers that were made in that mode could pass no gradient
    def of(cls, maps: Sequence[Any], n_features_in: int, kept: Sequence[int]) -> Self:
        """The module that applies these maps of ``_maps`` in turn."""
        mirror = {step.mirrors: step for step in _Step.kinds.values()}
        return cls([mirror[type(each)](vars(each)) for each in maps], n_features_in, kept)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], state: Mapping[str, Tensor]) -> Self:
        """The module that gave this ``config()`` and ``state_dict()``."""
        steps = []
        for index, step in enumerate(config["steps"]):
            prefix = f"steps.{index}."
            arrays = {
                key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)
            }
            steps.append(_Step.kinds[step["kind"]](arrays | step["settings"]))
        width = config["n_features_in"]
        return cls(steps, width, np.delete(np.arange(width), config["dropped"]).tolist())

    def config(self) -> dict[str, Any]:
        """All that is not in ``state_dict()``, as values that JSON can hold."""
        return {
            "steps": [{"kind": step.kind, "settings": step.settings} for step in self.steps],
            "n_features_in": self.n_features_in,
            "dropped": sorted(set(range(self.n_features_in)) - set(self.kept)),
        }

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] != len(self.kept):
            if x.shape[-1] != self.n_features_in:
                raise ValueError(
                    f"The eraser was fitted on {len(self.kept)} features, and the last axis of its input, of "
                    f"shape {tuple(x.shape)}, has {x.shape[-1]}. Fit it on that layer's output."
                )
            x = x[..., self.kept]
        # The maps cancel large terms, which half precision cannot do.
        is_double = torch.float64 in (x.dtype, self.steps[0].center.dtype)
        with torch.autocast(x.device.type, enabled=False):
            edited = self.steps(x.reshape(-1, x.shape[-1]).to(torch.float64 if is_double else torch.float32))
        return edited.reshape(x.shape).to(x.dtype if x.is_floating_point() else edited.dtype)


def _reset(rows: Tensor, columns: Tensor, center: Tensor) -> Tensor:
    """The rows with those columns at their centre."""
    return rows.index_copy(1, columns, center[columns].expand(len(rows), -1)) if len(columns) else rows


def _widened(leading: Tensor, like: Tensor) -> Tensor:
    return functional.pad(leading, (0, like.shape[1] - leading.shape[1]))
