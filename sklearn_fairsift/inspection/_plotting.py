"""What the displays share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._groups import Groups
from ._outcomes import group_index
from ._wording import group_name, printable

#: A legend with more entries than this would cover the plot, and its colours could not be told apart.
MAX_LEGEND = 20


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'sklearn_fairsift[plot]'") from error
    return plt


def axes_or_new(ax: Any, size: tuple[float, float]) -> Any:
    return pyplot().subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def literal(text: Any) -> str:
    """Text that matplotlib draws as it is, and does not take for a formula."""
    return printable(text).replace("$", r"\$")


def group_names(groups: Groups) -> list[str]:
    columns = group_index(groups).names
    return [group_name(label, columns) for label in groups.labels]


def colours(n: int) -> list[Any]:
    """``n`` distinct colours: the style's own while they last."""
    cycle = pyplot().rcParams["axes.prop_cycle"].by_key().get("color", [])
    return cycle[:n] if n <= len(cycle) else list(pyplot().get_cmap("turbo")(np.linspace(0, 1, n)))


def by_name(items: Any, argument: str, default: str) -> Mapping[Any, Any]:
    """A dict of things to compare as it is, and one thing as a dict."""
    if isinstance(items, Mapping) and not items:
        raise ValueError(f"{argument} is an empty dict, so there is nothing to plot.")
    return items if isinstance(items, Mapping) else {default: items}
