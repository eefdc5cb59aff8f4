"""Edited models in folders of safetensors and JSON, from which they never load without their erasers."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from torch import Tensor, nn

from .._saving import FORMAT_VERSION, check_format_version
from ..erasure._torch_maps import TorchEraser
from ._layers import OutputEraser, attach, attached

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer
    from transformers import PreTrainedModel

#: The weights are saved as ``model.edited.safetensors``, a name for which no other loader looks.
VARIANT = "edited"
#: The key of ``config.json`` that lists the edited layers.
LAYERS_KEY = "fairsift_erased_layers"
#: The key for the suffix of the weights' and the erasers' names.
SUFFIX_KEY = "fairsift_file_suffix"
#: Saves to one folder alternate between no suffix and this one, so that none overwrites the files in use.
OTHER_SUFFIX = "_b"
#: An unedited model's files, which a save removes so that they cannot be loaded by mistake.
ORDINARY_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "model-*-of-*.safetensors")
#: transformers takes this value for the name of the weights' file, and quotes it in its error.
NOTICE = {
    "transformers_weights": "this model has an eraser, so open it with sklearn_fairsift.text.load_edited"
}


def load_edited(
    path: str | os.PathLike[str],
    *,
    model_class: "type[PreTrainedModel | SentenceTransformer] | None" = None,
    **options: Any,
) -> "PreTrainedModel | SentenceTransformer":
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
    folder = Path(path)
    if not folder.is_dir():
        raise FileNotFoundError(f"{str(folder)!r} is not a folder. Pass the one that save_pretrained wrote.")
    config = _read_config(folder) if (folder / "config.json").exists() else {}
    if LAYERS_KEY not in config:
        raise ValueError(
            f"The model in {str(folder)!r} was not saved with an eraser in a layer. Load it with "
            "from_pretrained, or with SentenceTransformer, which restores an eraser that is a last module."
        )
    layers = config[LAYERS_KEY]
    suffix = config.get(SUFFIX_KEY, "")
    erasers = [load_eraser(_eraser_folder(folder, suffix, index)) for index in range(len(layers))]

    weight_options = {"variant": VARIANT + suffix}
    config_options = dict.fromkeys(NOTICE)
    if (folder / "modules.json").exists():
        from sentence_transformers import SentenceTransformer

        options["model_kwargs"] = (options.get("model_kwargs") or {}) | weight_options
        options["config_kwargs"] = (options.get("config_kwargs") or {}) | config_options
        model = (model_class or SentenceTransformer)(str(folder), **options)
        transformer = model[0].auto_model
    else:
        [architecture] = config["architectures"]
        loader = model_class or _transformers_class(architecture)
        model = loader.from_pretrained(folder, **weight_options, **config_options, **options)
        transformer = model

    for key in config.keys() & {LAYERS_KEY, SUFFIX_KEY, *NOTICE}:
        delattr(transformer.config, key)
    for layer, eraser in zip(layers, erasers, strict=True):
        attach(transformer, layer, eraser)
    guard_saving(model)
    return model


def _transformers_class(name: str) -> "type[PreTrainedModel]":
    import transformers

    if not hasattr(transformers, name):
        raise ValueError(f"transformers has no class {name}. Import it, and pass it as model_class.")
    return getattr(transformers, name)


def save_eraser(eraser: TorchEraser, folder: Path) -> None:
    """Write the eraser as ``config.json`` and ``model.safetensors``."""
    from safetensors.torch import save_file

    folder.mkdir(exist_ok=True)
    _write_config(folder, {"format_version": FORMAT_VERSION} | eraser.config())
    save_file(eraser.state_dict(), folder / "model.safetensors")


def load_eraser(folder: Path) -> TorchEraser:
    """Undo :func:`save_eraser`."""
    from safetensors.torch import load_file

    config = _read_config(folder)
    check_format_version(config["format_version"], "eraser")
    return TorchEraser.from_config(config, load_file(folder / "model.safetensors"))


def guard_saving(model: nn.Module) -> None:
    """Make each part of the model that holds an eraser either save it too, or refuse to be saved."""
    for part in model.modules():
        if not hasattr(type(part), "save_pretrained") or not attached(part):
            continue
        if is_transformers_model(part):
            vars(part)["save_pretrained"] = partial(_save_pretrained, part)
        elif not is_sentence_encoder(part):
            vars(part)["save_pretrained"] = _refuse_to_save
        elif _has_eraser_outside_transformer(part):
            vars(part)["save"] = _refuse_to_save


def _has_eraser_outside_transformer(encoder: "SentenceTransformer") -> bool:
    """Only the transformer in its first module is saved by ``save_pretrained``, and with its erasers."""
    transformer = getattr(encoder[0], "auto_model", None)
    return transformer is None or len(attached(transformer)) < len(attached(encoder))


def is_transformers_model(model: object) -> bool:
    return _is_instance(model, "transformers", "PreTrainedModel")


def is_sentence_encoder(model: object) -> bool:
    return _is_instance(model, "sentence_transformers", "SentenceTransformer")


def _is_instance(model: object, library: str, name: str) -> bool:
    """``isinstance`` for the class of an optional library, which is not imported for this."""
    module = sys.modules.get(library)
    return module is not None and isinstance(model, getattr(module, name))


def _save_pretrained(
    model: "PreTrainedModel",
    save_directory: str | os.PathLike[str],
    is_main_process: bool = True,
    **options: Any,
) -> None:
    """An edited model's ``save_pretrained``. If it is interrupted, the folder holds the earlier model."""
    if options.get("push_to_hub") or options.pop("variant", None):
        raise ValueError(
            "An edited model's save_pretrained takes neither variant nor push_to_hub. To upload it, call its "
            "push_to_hub method."
        )
    layers = attached(model)
    erasers = [layer.eraser for layer in layers if isinstance(layer.eraser, TorchEraser)]
    if getattr(model, "peft_config", None) or len(erasers) < len(layers):
        _refuse_to_save()
    state = _without_erasers(options.pop("state_dict", None) or model.state_dict(), model)

    folder = Path(save_directory)
    folder.mkdir(parents=True, exist_ok=True)
    suffix = _next_suffix(_suffix_in_use(folder))
    with tempfile.TemporaryDirectory(prefix=".saving", dir=folder) as name:
        staging = Path(name)
        type(model).save_pretrained(
            model, staging, is_main_process, state_dict=state, variant=VARIANT + suffix, **options
        )
        if not is_main_process:
            return
        for index, eraser in enumerate(erasers):
            save_eraser(eraser, _eraser_folder(staging, suffix, index))
        additions = {LAYERS_KEY: [layer.name for layer in layers], SUFFIX_KEY: suffix}
        _write_config(staging, _read_config(staging) | NOTICE | additions)
        _remove(folder, _edited_files(suffix))  # what an interrupted save may have left
        _move_config_last(staging, folder)
    _remove(folder, [*_edited_files(_next_suffix(suffix)), *ORDINARY_WEIGHTS])


def _without_erasers(state: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    prefixes = tuple(f"{name}." for name, part in model.named_modules() if isinstance(part, OutputEraser))
    return {key: value for key, value in state.items() if not key.startswith(prefixes)}


def _move_config_last(staging: Path, folder: Path) -> None:
    """Move all the files. The folder holds the earlier model until ``config.json`` is replaced."""
    for path in sorted(staging.iterdir(), key=lambda path: path.name == "config.json"):
        path.replace(folder / path.name)


def _suffix_in_use(folder: Path) -> str | None:
    """That of the edited model in the folder, if it holds one."""
    try:
        config = _read_config(folder)
    except (FileNotFoundError, ValueError):
        return None
    return config.get(SUFFIX_KEY, "") if LAYERS_KEY in config else None


def _next_suffix(suffix: str | None) -> str:
    return OTHER_SUFFIX if suffix == "" else ""


def _eraser_folder(folder: Path, suffix: str, index: int) -> Path:
    return folder / f"eraser{suffix}_{index}"


def _edited_files(suffix: str) -> list[str]:
    """Patterns for the weights, whole or in shards, and for the erasers."""
    variant = VARIANT + suffix
    erasers = [f"eraser{suffix}_{number}" for number in ("[0-9]", "[0-9][0-9]", "[0-9][0-9][0-9]")]
    return [f"model.{variant}[.-]*", f"model.*.index.{variant}.json", *erasers]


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


def _write_config(folder: Path, config: Mapping[str, object]) -> None:
    (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")
