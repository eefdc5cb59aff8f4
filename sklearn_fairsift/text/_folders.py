"""Edited models in folders of safetensors and JSON, from which they never load without their erasers."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from torch import nn

from .._saving import FORMAT_VERSION
from ..erasure._torch_maps import TorchEraser
from ..exceptions import ModelFormatError
from ._layers import OutputEraser, attach, attached

#: The weights are saved as ``model.edited.safetensors``, a name for which no other loader looks.
_VARIANT = "edited"
#: The entry of ``config.json`` that lists the edited layers.
_LAYERS = "fairsift_erased_layers"
#: The entry for the suffix of the weights' and the erasers' names. A save takes the one that is not in use.
_SUFFIX = "fairsift_file_suffix"
_SUFFIXES = ("", "_b")
_ORDINARY_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
#: transformers takes this entry for the name of the weights' file, and quotes it in its error.
_NOTICE = {
    "transformers_weights": "this model has an eraser, so open it with sklearn_fairsift.text.load_edited"
}


def load_edited(path: str | os.PathLike[str], *, model_class: Any = None, **options: Any) -> Any:
    """Load a language model that was saved after :func:`with_eraser` had edited one of its layers.

    Parameters
    ----------
    path : str or path
        The folder that the edited model's ``save_pretrained`` wrote. Loading it runs no code from it.
    model_class : type, default=None
        The model's class, if it is not one of transformers' own.
    **options : dict
        Passed to ``from_pretrained``, such as ``dtype``, or to ``SentenceTransformer`` if one was saved.

    Returns
    -------
    PreTrainedModel or SentenceTransformer
        The model with all its erasers. It can be edited and saved again.

    Examples
    --------
    >>> from sklearn_fairsift.text import load_edited, with_eraser
    >>> with_eraser(model, eraser, layer="transformer.ln_f").save_pretrained("edited")  # doctest: +SKIP
    >>> edited = load_edited("edited")  # doctest: +SKIP
    """
    import transformers

    folder = Path(path)
    if not folder.is_dir():
        raise FileNotFoundError(f"{str(folder)!r} is not a folder. Pass the one that save_pretrained wrote.")
    config = _read_config(folder) if (folder / "config.json").exists() else {}
    if _LAYERS not in config:
        raise ValueError(
            f"The model in {str(folder)!r} was not saved with an eraser in a layer. Load it with "
            "from_pretrained, or with SentenceTransformer, which restores an eraser that is a last module."
        )
    suffix = config.get(_SUFFIX, "")
    erasers = [load_eraser(folder / f"eraser{suffix}_{i}") for i in range(len(config[_LAYERS]))]
    weights: dict[str, Any] = {"variant": _VARIANT + suffix}
    settings: dict[str, Any] = dict.fromkeys(_NOTICE)
    if (folder / "modules.json").exists():
        from sentence_transformers import SentenceTransformer

        for name, ours in [("model_kwargs", weights), ("config_kwargs", settings)]:
            options[name] = (options.get(name) or {}) | ours
        model = (model_class or SentenceTransformer)(str(folder), **options)
        edited = model[0].auto_model
    else:
        (name,) = config["architectures"]
        if model_class is None and not hasattr(transformers, name):
            raise ValueError(f"transformers has no class {name}. Import it, and pass it as model_class.")
        model_class = model_class or getattr(transformers, name)
        model = edited = model_class.from_pretrained(folder, **weights, **settings, **options)
    for key in config.keys() & {_LAYERS, _SUFFIX, *_NOTICE}:
        delattr(edited.config, key)
    for layer, eraser in zip(config[_LAYERS], erasers, strict=True):
        attach(edited, layer, eraser)
    guard_saving(model)
    return model


def save_eraser(eraser: Any, folder: Path) -> None:
    """Write a :class:`TorchEraser` as ``config.json`` and ``model.safetensors``."""
    from safetensors.torch import save_file

    folder.mkdir(exist_ok=True)
    _write_config(folder, {"format_version": FORMAT_VERSION} | eraser.config())
    save_file(eraser.state_dict(), folder / "model.safetensors")


def load_eraser(folder: Path) -> TorchEraser:
    """Undo :func:`save_eraser`."""
    from safetensors.torch import load_file

    config = _read_config(folder)
    if config["format_version"] > FORMAT_VERSION:
        raise ModelFormatError(
            f"This eraser was saved in format version {config['format_version']}, and this release of "
            f"sklearn_fairsift reads up to version {FORMAT_VERSION}. Upgrade sklearn_fairsift."
        )
    return TorchEraser.from_config(config, load_file(folder / "model.safetensors"))


def guard_saving(model: nn.Module) -> None:
    """Make each part of the model that holds an eraser either save it too, or refuse to be saved."""
    for part in model.modules():
        if not hasattr(type(part), "save_pretrained") or not (n_erasers := len(list(attached(part)))):
            continue
        if is_transformers_model(part):
            vars(part)["save_pretrained"] = partial(_save_pretrained, part)
        elif not is_sentence_encoder(part):
            vars(part)["save_pretrained"] = _refuse_to_save
        elif len(list(attached(getattr(next(part.children()), "auto_model", nn.Module())))) < n_erasers:
            vars(part)["save"] = _refuse_to_save


def is_transformers_model(model: object) -> bool:
    return _is_instance(model, "transformers", "PreTrainedModel")


def is_sentence_encoder(model: object) -> bool:
    return _is_instance(model, "sentence_transformers", "SentenceTransformer")


def _is_instance(model: object, library: str, name: str) -> bool:
    """``isinstance`` for the class of an optional library, which is not imported for this."""
    module = sys.modules.get(library)
    return module is not None and isinstance(model, getattr(module, name))


def _save_pretrained(model: Any, save_directory: Any, is_main_process: bool = True, **options: Any) -> None:
    if options.get("push_to_hub") or options.pop("variant", None):
        raise ValueError(
            "An edited model's save_pretrained takes neither variant nor push_to_hub. To upload it, call its "
            "push_to_hub method."
        )
    erasers = list(attached(model))
    if getattr(model, "peft_config", None) or not all(isinstance(each, TorchEraser) for _, each in erasers):
        _refuse_to_save()
    ours = tuple(f"{name}." for name, part in model.named_modules() if isinstance(part, OutputEraser))
    state = options.pop("state_dict", None) or model.state_dict()
    state = {key: value for key, value in state.items() if not key.startswith(ours)}

    folder = Path(save_directory)
    folder.mkdir(parents=True, exist_ok=True)
    old_suffix, suffix = _SUFFIXES if _suffix_in_use(folder) == _SUFFIXES[0] else _SUFFIXES[::-1]
    with tempfile.TemporaryDirectory(prefix=".saving", dir=folder) as name:
        staging = Path(name)
        type(model).save_pretrained(
            model, staging, is_main_process, state_dict=state, variant=_VARIANT + suffix, **options
        )
        if not is_main_process:
            return
        for index, (_, eraser) in enumerate(erasers):
            save_eraser(eraser, staging / f"eraser{suffix}_{index}")
        entries = {_LAYERS: [layer for layer, _ in erasers], _SUFFIX: suffix}
        _write_config(staging, _read_config(staging) | _NOTICE | entries)
        _remove(folder, _edited_files(suffix))  # what an interrupted save may have left
        # The folder holds the earlier model until config.json is replaced, and this one from then on.
        for path in sorted(staging.iterdir(), key=lambda path: path.name == "config.json"):
            path.replace(folder / path.name)
    _remove(folder, [*_edited_files(old_suffix), *_ORDINARY_WEIGHTS])


def _suffix_in_use(folder: Path) -> str | None:
    """That of the edited model in the folder, if it holds one."""
    try:
        config = _read_config(folder)
    except (FileNotFoundError, ValueError):
        return None
    return config.get(_SUFFIX, "") if _LAYERS in config else None


def _edited_files(suffix: str) -> list[str]:
    """Patterns for the weights, whole or in shards, and for the erasers."""
    variant = _VARIANT + suffix
    return [
        f"model.{variant}[.-]*",
        f"model.*.index.{variant}.json",
        *(f"eraser{suffix}_{'[0-9]' * n}" for n in (1, 2, 3)),
    ]


def _remove(folder: Path, patterns: Iterable[str]) -> None:
    for path in [path for pattern in patterns for path in folder.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _refuse_to_save(*args: object, **options: object) -> NoReturn:
    raise ValueError(
        "This model's own format has no place for the eraser in its layer, so it would load unedited. Save "
        "the unedited model and the eraser, and call with_eraser after loading them."
    )


def _read_config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "config.json").read_bytes())


def _write_config(folder: Path, config: dict[str, Any]) -> None:
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
