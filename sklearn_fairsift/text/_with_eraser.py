"""A fitted eraser inside the model whose output it was fitted on."""

import difflib
import sys
from collections.abc import MutableMapping
from typing import Any

import torch
from torch import Tensor, nn

from .._nn import copy_module, standard_torch
from .._validation import listing


@standard_torch()
def with_eraser(model: Any, eraser: Any, *, layer: str | None = None) -> Any:
    """Make a copy of a model whose embeddings, or one of whose layers' outputs, pass through an eraser.

    See :doc:`/erasing`.

    Parameters
    ----------
    model : SentenceTransformer or torch.nn.Module
        It is not changed.
    eraser : SUPProjector, EARTransformer or SAENeutralizer
        Fitted on the model's embeddings, or on the output of ``layer``.
    layer : str, default=None
        The name of the submodule whose output is edited, as in ``model.named_modules()``, such as
        ``"transformer.ln_f"``. If that output is a tuple or a dict, its first entry is edited. None is for a
        SentenceTransformer, which gains a last module.

    Returns
    -------
    SentenceTransformer or torch.nn.Module
        The edited model, of the same class.

    Notes
    -----
    A SentenceTransformer's ``save`` writes the eraser as safetensors and JSON. A linear eraser becomes
    one of that library's ``Dense`` modules, and loads anywhere. Any other needs this package to be installed,
    and ``SentenceTransformer(path, trust_remote_code=True)``.

    With ``layer``, the edit is a forward hook, which ``from_pretrained`` does not restore. Save the eraser,
    and call this function again after loading the model.

    Examples
    --------
    >>> import torch
    >>> from sklearn_fairsift import SUPProjector
    >>> from sklearn_fairsift.text import with_eraser
    >>> model = torch.nn.Sequential(torch.nn.Linear(8, 6), torch.nn.Linear(6, 2)).requires_grad_(False)
    >>> group = torch.arange(200) % 2
    >>> x = torch.randn(200, 8) + group[:, None]
    >>> eraser = SUPProjector().fit(model[0](x), sensitive_features=group)
    >>> output = with_eraser(model, eraser, layer="0")(x)
    >>> torch.allclose(output[group == 0].mean(dim=0), output[group == 1].mean(dim=0), atol=1e-5)
    True
    """
    if not isinstance(model, nn.Module):
        raise TypeError(
            f"model must be a SentenceTransformer or a torch module; got a {type(model).__name__}."
        )
    if not hasattr(eraser, "to_torch"):
        raise TypeError(
            "eraser must be a fitted SUPProjector, EARTransformer or SAENeutralizer; got a "
            f"{type(eraser).__name__}."
        )
    if layer is not None:
        return _with_hook(model, eraser.to_torch(), layer)
    library = sys.modules.get("sentence_transformers")
    if library is None or not isinstance(model, library.SentenceTransformer):
        raise ValueError(
            f"A {type(model).__name__} is not a SentenceTransformer, so pass layer=, the name of the "
            f"submodule whose output is edited. Its last ones are {listing(_layer_names(model)[-5:])}."
        )
    from ._sentence_eraser import with_last_module

    return with_last_module(model, eraser)


class OutputEraser(nn.Module):
    """Holds an eraser, and edits a module's output with it."""

    def __init__(self, eraser: nn.Module) -> None:
        super().__init__()
        self.eraser = eraser

    def hook(self, module: nn.Module, inputs: Any, output: Any) -> Any:
        if isinstance(output, Tensor):
            return self.eraser(output)
        if isinstance(output, MutableMapping) and output:
            key = next(iter(output))
            output[key] = self.hook(module, inputs, output[key])
            return output
        if isinstance(output, tuple | list) and output:
            entries = [self.hook(module, inputs, output[0]), *output[1:]]
            return getattr(output, "_make", type(output))(entries)
        raise TypeError(f"The layer returns a {type(output).__name__}, not a tensor. Name another layer.")


def _with_hook(model: nn.Module, eraser: nn.Module, layer: str) -> nn.Module:
    names = _layer_names(model)
    if layer not in names:
        similar = [name for name in names if name.endswith(f".{layer}")]
        similar = similar or difflib.get_close_matches(str(layer), names, cutoff=0)
        raise ValueError(
            f"layer={layer!r} is not the name of a submodule that the model calls. The nearest are "
            f"{listing(similar, 5)}, and model.named_modules() lists them all."
        )
    edited = copy_module(model)
    target = edited.get_submodule(layer)
    tensors = [*target.parameters(), *edited.parameters(), *edited.buffers(), torch.zeros((), device="cpu")]
    is_double = tensors[0].dtype == torch.float64
    holder = OutputEraser(eraser.to(tensors[0].device, torch.float64 if is_double else torch.float32))
    # As a submodule it follows model.to(...). It goes under a leaf, because a container would call it.
    leaf = next(module for module in target.modules() if not list(module.children()) or _is_edited(module))
    leaf.add_module(f"eraser_{len(list(leaf.children()))}", holder.train(target.training))
    target.register_forward_hook(holder.hook)
    return edited


def _is_edited(module: nn.Module) -> bool:
    return any(isinstance(child, OutputEraser) for child in module.children())


def _layer_names(model: nn.Module) -> list[str]:
    """The submodules that have an output. A ``ModuleList`` has none."""
    modules = model.named_modules(remove_duplicate=False)
    return [name for name, module in modules if type(module).forward is not nn.Module.forward]
