"""The erasers' fitted maps as a torch module, which runs their definitions in ``_maps`` on tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Self, get_args, get_origin

import numpy as np
import torch
from torch import Tensor, nn

from .._maps import EraserMap

MAP_CLASSES = {definition.kind: definition for definition in get_args(EraserMap)}
#: For each kind of map, its fields, and whether each is a ``Mapping`` of arrays.
FIELDS = {
    kind: {field.name: get_origin(field.type) is Mapping for field in fields(definition)}
    for kind, definition in MAP_CLASSES.items()
}


class _Weights(dict[str, object]):
    """Finds a layer's array under its buffer's name, which may have no dot."""

    def __getitem__(self, name: str) -> object:
        return super().__getitem__(name.replace(".", "_"))


class _Step(nn.Module):
    """The map of that ``kind``, with its arrays as buffers, and its other fields as ``settings``.

    One field may be a ``Mapping`` of arrays, whose entries are then held beside the fields.
    """

    def __init__(self, kind: str, values: Mapping[str, object]) -> None:
        super().__init__()
        self.kind = kind
        self.settings: dict[str, object] = {}
        for name, value in values.items():
            entries = value if isinstance(value, Mapping) else {name: value}
            for key, entry in entries.items():
                self._hold(key, entry)

    def forward(self, x: Tensor) -> Tensor:
        held = dict(self.settings)
        for name, buffer in self.named_buffers(remove_duplicate=False):
            held[name] = buffer.to(x.dtype) if buffer.is_floating_point() else buffer
        arguments: dict[str, object] = {}
        for name, is_mapping in FIELDS[self.kind].items():
            if is_mapping:
                arguments[name] = _Weights(held)
            elif name in held:
                arguments[name] = held[name]
        return MAP_CLASSES[self.kind](**arguments)(x)

    def _hold(self, name: str, value: object) -> None:
        if isinstance(value, np.ndarray):
            value = torch.from_numpy(value.astype(np.float64 if value.dtype.kind == "f" else np.int64, "C"))
        if isinstance(value, Tensor):
            self.register_buffer(name.replace(".", "_"), value)
        else:
            self.settings[name] = value.item() if isinstance(value, np.generic) else value


# Modules that were pickled in format 2 name these classes.
_LowRank = type("_LowRank", (_Step,), {"kind": "low_rank"})
_Autoencoder = type("_Autoencoder", (_Step,), {"kind": "autoencoder"})
_Network = type("_Network", (_Step,), {"kind": "network"})
_Transport = type("_Transport", (_Step,), {"kind": "transport"})


class TorchEraser(nn.Module):
    """A fitted eraser's ``transform``, on the last axis of a tensor. It has buffers and no parameters.

    ``kept`` lists the features among the ``n_features_in`` columns. The input has either of those widths.
    """

    def __init__(self, steps: Sequence[_Step], n_features_in: int, kept: Sequence[int]) -> None:
        super().__init__()
        self.steps = nn.Sequential(*steps)
        self.n_features_in = n_features_in
        self.kept = list(kept)

    @classmethod
    @torch.inference_mode(False)  # buffers that were made in that mode could pass no gradient
    def from_maps(cls, maps: Sequence[EraserMap], n_features_in: int, kept: Sequence[int]) -> Self:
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

    def config(self) -> dict[str, object]:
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
        is_double = x.dtype == torch.float64 or any(
            buffer.dtype == torch.float64 for buffer in self.buffers()
        )
        with torch.autocast(x.device.type, enabled=False):
            edited = self.steps(x.reshape(-1, x.shape[-1]).to(torch.float64 if is_double else torch.float32))
        return edited.reshape(x.shape).to(x.dtype if x.is_floating_point() else edited.dtype)
