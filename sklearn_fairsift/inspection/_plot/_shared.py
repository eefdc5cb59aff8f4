"""What the displays share."""

from collections.abc import Mapping, Sequence
from textwrap import wrap
from typing import Any

import numpy as np

from ..._report import printable

#: Names are wrapped at this many letters, so that two fit side by side above a plot.
LABEL_WIDTH = 32


def pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'sklearn_fairsift[plot]'") from error
    return plt


def axes_or_new(ax: Any, size: tuple[float, float]) -> Any:
    return pyplot().subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def panels_or_new(ax: Any, n_rows: int, n_columns: int, *, height: float) -> Any:
    """A flat array of Axes."""
    if ax is None:
        size = 4 * n_columns + 0.3, height * n_rows
        _, ax = pyplot().subplots(n_rows, n_columns, figsize=size, layout="constrained")
    if np.size(ax) != n_rows * n_columns:
        raise ValueError(
            f"ax must hold one Axes for each of the {n_rows * n_columns} panels; got {np.size(ax)}."
        )
    return np.ravel(ax)


def literal(text: Any) -> str:
    """Text that matplotlib draws as it is, and does not take for a formula."""
    return printable(text).replace("$", r"\$")


def wrapped(text: Any) -> str:
    """Literal text on lines of at most ``LABEL_WIDTH`` letters. Nothing is cut."""
    return "\n".join(map(literal, wrap(printable(text), LABEL_WIDTH)))


def add_legend(ax: Any, handles: Sequence[Any], names: Sequence[Any], *, above: bool, resize: bool) -> None:
    """A legend above the axes or beside them. ``resize`` enlarges the figure to make room for it."""
    labels = [wrapped(name) for name in names]
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if above:
        n_columns = 4 if max(map(len, labels)) <= LABEL_WIDTH / 3 else 2
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": n_columns}
    legend = ax.legend(handles, labels, frameon=False, **place)
    if resize:
        figure = ax.figure
        (width, height), (across, down) = (
            figure.get_size_inches(),
            legend.get_window_extent().size / figure.dpi,
        )
        if above:
            margin = ax.yaxis.get_tightbbox().width / figure.dpi
            figure.set_size_inches(max(width, across + margin + 0.5), height + down)
        else:
            figure.set_size_inches(width + across, max(height, down + 1))


def colours(n: int) -> list[Any]:
    """``n`` distinct colours: the style's own while they last."""
    cycle = pyplot().rcParams["axes.prop_cycle"].by_key().get("color", [])
    return cycle[:n] if n <= len(cycle) else list(pyplot().get_cmap("turbo")(np.linspace(0, 1, n)))


def by_name(items: Any, argument: str, default: str) -> Mapping[Any, Any]:
    """A dict of things to compare as it is, and one thing as a dict."""
    if isinstance(items, Mapping) and not items:
        raise ValueError(f"{argument} is an empty dict, so there is nothing to plot.")
    return items if isinstance(items, Mapping) else {default: items}
