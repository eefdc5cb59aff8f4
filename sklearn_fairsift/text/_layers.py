"""Finding a layer of a torch model by name, and editing its output."""

import difflib
from collections.abc import Callable, MutableMapping
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from .._validation import listing

#: A model has hundreds of layers, of which a message offers this many.
MAX_LISTED_LAYERS = 5


class OutputEraser(nn.Module):
    """Holds an eraser, and edits a module's output with it."""

    def __init__(self, eraser: nn.Module) -> None:
        super().__init__()
        self.eraser = eraser

    def hook(self, module: nn.Module, inputs: object, output: object) -> object:
        states = first_tensor(output)
        return _replaced(output, states, self.eraser(states))


class EditedLayer(NamedTuple):
    name: str
    eraser: nn.Module


def layer_names(model: nn.Module) -> list[str]:
    """The submodules that have an output. A ``ModuleList`` has none."""
    modules = model.named_modules(remove_duplicate=False)
    return [name for name, module in modules if type(module).forward is not nn.Module.forward]


def find_layer(model: nn.Module, layer: str) -> nn.Module:
    """The submodule of that name, or an error with the nearest names."""
    names = layer_names(model)
    if layer not in names:
        similar = [name for name in names if name.endswith(f".{layer}")]
        if not similar:
            similar = difflib.get_close_matches(str(layer), names, cutoff=0)
        raise ValueError(
            f"layer={layer!r} is not the name of a submodule that the model calls. The nearest are "
            f"{listing(similar, MAX_LISTED_LAYERS)}, and model.named_modules() lists them all."
        )
    return model.get_submodule(layer)


def first_tensor(output: object) -> Tensor:
    """What an eraser edits: the output, or the first entry of a tuple or a dict."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, MutableMapping) and output:
        return first_tensor(next(iter(output.values())))
    if isinstance(output, tuple | list) and output:
        return first_tensor(output[0])
    raise TypeError(f"The layer returns a {type(output).__name__}, not a tensor. Name another layer.")


def hook_after_erasers(module: nn.Module, hook: Callable[..., object]) -> RemovableHandle:
    """Run a hook after the module's erasers, and before other hooks, such as those that record its output."""
    handle = module.register_forward_hook(hook, prepend=True)
    for key in reversed([key for key in _holders(module) if key != handle.id]):
        module._forward_hooks.move_to_end(key, last=False)  # type: ignore[attr-defined]
    return handle


def attach(model: nn.Module, layer: str, eraser: nn.Module) -> None:
    """Pass the layer's output through the eraser, from now on."""
    target = find_layer(model, layer)
    like = next(chain(target.parameters(), model.parameters(), model.buffers()), torch.zeros(()))
    dtype = torch.float64 if like.dtype == torch.float64 else torch.float32
    holder = OutputEraser(eraser.to(dtype).to(like.device)).train(target.training)
    # As a submodule it follows model.to(...). It goes under a leaf, because a container would call it.
    leaf = next(filter(_is_leaf, target.modules()))
    leaf.add_module(f"eraser_{len(list(leaf.children()))}", holder)
    hook_after_erasers(target, holder.hook)


def attached(model: nn.Module) -> list[EditedLayer]:
    """The model's erasers. Those of one layer come in the order in which they run."""
    return [
        EditedLayer(name, holder.eraser)
        for name, module in model.named_modules()
        for holder in _holders(module).values()
    ]


def _is_leaf(module: nn.Module) -> bool:
    """Whether it has no submodules but erasers."""
    return all(isinstance(child, OutputEraser) for child in module.children())


def _holders(module: nn.Module) -> dict[int, OutputEraser]:
    """The module's erasers, by the keys of their hooks."""
    owners = {key: getattr(hook, "__self__", None) for key, hook in module._forward_hooks.items()}
    return {key: owner for key, owner in owners.items() if isinstance(owner, OutputEraser)}


def _replaced(output: object, old: Tensor, new: Tensor) -> object:
    """The output with ``new`` wherever it held ``old``, which ``hidden_states`` repeats."""
    if isinstance(output, MutableMapping):
        for key in list(output):
            output[key] = _replaced(output[key], old, new)
        return output
    if isinstance(output, tuple | list):
        rebuild = getattr(output, "_make", type(output))  # a named tuple has _make
        return rebuild([_replaced(entry, old, new) for entry in output])
    return new if output is old else output
