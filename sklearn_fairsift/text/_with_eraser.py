"""A fitted eraser inside the model whose output it was fitted on."""

from typing import TypeVar

from torch import nn

from .._base import FairEstimator
from .._nn import copy_module, standard_torch
from .._validation import listing
from ..erasure._base import Eraser
from ._folders import guard_saving, is_sentence_encoder, is_transformers_model
from ._layers import MAX_LISTED_LAYERS, attach, find_layer, layer_names
from ._layers import OutputEraser as OutputEraser  # pickles of edited models name it by this path

Model = TypeVar("Model", bound=nn.Module)


@standard_torch()
def with_eraser(model: Model, eraser: Eraser, *, layer: str | None = None) -> Model:
    """Make a copy of a model whose embeddings, or one of whose layers' outputs, pass through an eraser.

    See :doc:`/erasing` and :doc:`/language_model`.

    Parameters
    ----------
    model : SentenceTransformer or torch.nn.Module
        It is not changed.
    eraser : SUPProjector, EARTransformer or SAENeutralizer
        Fitted on what ``model.encode`` returns, or on what :func:`collect_states` returns for ``layer``.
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
    An encoder that gave unit vectors still does: it returns ``normalize(eraser.transform(X))``.

    A SentenceTransformer's ``save`` writes the eraser as safetensors and JSON. A linear eraser becomes
    one of that library's ``Dense`` modules, and loads anywhere. Any other needs this package to be installed,
    and ``SentenceTransformer(path, trust_remote_code=True)``.

    With ``layer``, ``save_pretrained`` writes a folder that :func:`load_edited` opens, and that
    ``from_pretrained`` refuses.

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
    if isinstance(eraser, FairEstimator):
        eraser._require_groups("with_eraser")
    if layer is not None:
        module = eraser.to_torch()
        _check_takes_effect(model, layer)
        edited = copy_module(model)
        attach(edited, layer, module)
    elif is_sentence_encoder(model):
        from ._sentence_eraser import with_last_module

        edited = with_last_module(model, eraser)
    else:
        last_layers = layer_names(model)[-MAX_LISTED_LAYERS:]
        raise ValueError(
            f"A {type(model).__name__} is not a SentenceTransformer, so pass layer=, the name of the "
            f"submodule whose output is edited. Its last ones are {listing(last_layers)}."
        )
    guard_saving(edited)
    return edited


def _check_takes_effect(model: nn.Module, layer: str) -> None:
    """Refuse a whole transformer where what follows it would not read the edited states.

    A SentenceTransformer calls its transformer's ``forward`` directly, which skips hooks. A classifier reads
    its transformer's pooled output, which is computed before the edit.
    """
    target = find_layer(model, layer)
    if not layer or not is_transformers_model(target):
        return
    is_pooled = is_transformers_model(model) and getattr(target, "pooler", None) is not None
    if is_pooled or is_sentence_encoder(model):
        inner = [f"{layer}.{name}" for name, _ in target.named_children()]
        raise ValueError(
            f"The model would not read an edit of layer={layer!r}. Name a layer inside it, such as one of "
            f"{listing(inner)}."
        )
