"""Sphinx settings. The build needs no network, and runs each example whose inputs are at hand."""

import logging
import os
from importlib.metadata import version as installed_version
from importlib.util import find_spec

project = "sklearn_fairsift"
release = version = installed_version(project)
author = copyright = "The sklearn_fairsift developers"

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
html_theme = "furo"
html_title = project

autodoc_typehints = "none"
numpydoc_show_class_members = False


def has_language_model():
    """Whether the sentence encoder is in the Hugging Face cache."""
    if not find_spec("sentence_transformers"):
        return False
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache("sentence-transformers/all-MiniLM-L6-v2", "config.json"), str)


os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")

# An example that is not run is still shown, without its output. FAIRSIFT_DATA asks for all of them.
not_run = []
if not os.environ.get("FAIRSIFT_DATA"):
    os.environ.setdefault("HF_HUB_OFFLINE", "1")
    not_run = ["graph_encoder", "text_encoder", *([] if has_language_model() else ["sentence_embeddings"])]

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"[\\/]plot_" + "".join(f"(?!{name})" for name in not_run),
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}


def setup(app):
    # The theme's code styles turn on INFO logging, which fills the examples' output with progress bars.
    app.connect("builder-inited", lambda app: logging.getLogger().setLevel(logging.WARNING), priority=100)
