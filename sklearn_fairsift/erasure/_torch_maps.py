"""The erasers' fitted maps as a torch module, which runs their definitions in ``_maps`` on tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Self, get_origin

import numpy as np
import torch
from torch import Tensor, nn

from .._saving import Saved


class _Definitions(dict[str, tuple[Any, list[str], list[str]]]):
    """The class of each kind of map, its fields, and those of them that are dicts."""

    def __missing__(self, kind: str) -> tuple[Any, list[str], list[str]]:
        definition: Any = next(each for each in Saved.__subclasses__() if each.kind == kind)
        dicts = [field.name for field in fields(definition) if get_origin(field.type) is Mapping]
        self[kind] = definition, [field.name for field in fields(definition)], dicts
        return self[kind]


_DEFINITIONS = _Definitions()


class _Weights(dict[str, Any]):
    """Finds a layer's array under its buffer's name, which may have no dot."""

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name.replace(".", "_"))


class _Step(nn.Module):
    """The map of that ``kind``, with its arrays as buffers, and its other fields as ``settings``.

    One field may be a ``Mapping`` of arrays, whose entries are then held beside the fields.
    """

    def __init__(self, kind: str, values: Mapping[str, Any]) -> None:
        super().__init__()
        self.kind = kind
        self.settings: dict[str, Any] = {}
        for name, value in values.items():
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
        held = self.settings | {
            name: value.to(x.dtype) if value.is_floating_point() else value
            for name, value in self._buffers.items()
            if value is not None
        }
        definition, names, dicts = _DEFINITIONS[self.kind]
        own = {name: held[name] for name in names if name in held}
        return definition(**own, **{name: _Weights(held) for name in dicts})(x)


# Modules that were pickled in format 2 name these classes.
_LowRank, _Autoencoder, _Network, _Transport = (
    type(f"_{kind.title().replace('_', '')}", (_Step,), {"kind": kind})
    for kind in ("low_rank", "autoencoder", "network", "transport")
)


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
        return cls([_Step(each.kind, vars(each)) for each in maps], n_features_in, kept)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], state: Mapping[str, Tensor]) -> Self:
        """The module that gave this ``config()`` and ``state_dict()``."""
        steps = []
        for index, step in enumerate(config["steps"]):
            prefix = f"steps.{index}."
            arrays = {
                key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)
            }
            steps.append(_Step(step["kind"], arrays | step["settings"]))
        width = config["n_features_in"]
        return cls(steps, width, np.delete(np.arange(width), config["dropped"]).tolist())

    def config(self) -> dict[str, Any]:
        """All that is not in ``state_dict()``, as values that JSON can hold."""
        return {
            "steps": [{"kind": step.kind, "settings": step.settings} for step in self.steps],
            "n_features_in": self.n_features_in,
            "dropped": sorted(set(range(self.n_features_in)) - set(self.kept)),
        }

    def _precision(self) -> torch.dtype:
        return next(
            b.dtype
            for b in next(iter(self.steps))._buffers.values()
            if b is not None and b.is_floating_point()
        )

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] != len(self.kept):
            if x.shape[-1] != self.n_features_in:
                raise ValueError(
                    f"The eraser was fitted on {len(self.kept)} features, and the last axis of its input, of "
                    f"shape {tuple(x.shape)}, has {x.shape[-1]}. Fit it on that layer's output."
                )
            x = x[..., self.kept]
        # The maps cancel large terms, which half precision cannot do.
        is_double = torch.float64 in (x.dtype, self._precision())
        with torch.autocast(x.device.type, enabled=False):
            edited = self.steps(x.reshape(-1, x.shape[-1]).to(torch.float64 if is_double else torch.float32))
        return edited.reshape(x.shape).to(x.dtype if x.is_floating_point() else edited.dtype)
