"""What the displays share."""

from collections.abc import Mapping, Sequence
from textwrap import wrap
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from ..._data import AnyArray, Label, UserData
from ..._report import printable

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.container import Container
    from matplotlib.typing import ColorType

#: Names are wrapped at this many letters, so that two fit side by side above a plot.
LABEL_WIDTH = 32

#: What was drawn, and its name.
LegendEntry: TypeAlias = tuple["Artist | Container", object]


def pyplot() -> ModuleType:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need matplotlib: pip install 'sklearn_fairsift[plot]'") from error
    return plt


def axes_or_new(ax: "Axes | None", size: tuple[float, float]) -> "Axes":
    if ax is not None:
        return ax
    return pyplot().figure(figsize=size, layout="constrained").add_subplot()


def panels_or_new(ax: UserData, n_rows: int, n_columns: int, *, height: float) -> AnyArray:
    """A flat array of Axes."""
    if ax is None:
        size = (4 * n_columns + 0.3, height * n_rows)
        _, ax = pyplot().subplots(n_rows, n_columns, figsize=size, layout="constrained")
    if np.size(ax) != n_rows * n_columns:
        raise ValueError(
            f"ax must hold one Axes for each of the {n_rows * n_columns} panels; got {np.size(ax)}."
        )
    return np.ravel(ax)


def literal(text: object) -> str:
    """Text that matplotlib draws as it is, and does not take for a formula."""
    return printable(text).replace("$", r"\$")


def wrapped(text: object) -> str:
    """Literal text on lines of at most ``LABEL_WIDTH`` letters. Nothing is cut."""
    return "\n".join(map(literal, wrap(printable(text), LABEL_WIDTH)))


def legend_above(ax: "Axes", entries: Sequence[LegendEntry], *, resize: bool) -> None:
    """``resize`` enlarges the figure to make room for the legend."""
    is_short = all(len(wrapped(name)) <= LABEL_WIDTH / 3 for _, name in entries)
    width, height = _legend(ax, entries, "lower center", (0.5, 1), n_columns=4 if is_short else 2)
    if resize:
        figure = ax.get_figure(root=True)
        labels = ax.yaxis.get_tightbbox()
        assert figure is not None and labels is not None
        figure.set_figwidth(max(figure.get_figwidth(), width + labels.width / figure.dpi + 0.5))
        figure.set_figheight(figure.get_figheight() + height)


def legend_beside(ax: "Axes", entries: Sequence[LegendEntry], *, resize: bool) -> None:
    width, height = _legend(ax, entries, "upper left", (1, 1))
    if resize:
        figure = ax.get_figure(root=True)
        assert figure is not None
        figure.set_figwidth(figure.get_figwidth() + width)
        figure.set_figheight(max(figure.get_figheight(), height + 1))


def _legend(
    ax: "Axes",
    entries: Sequence[LegendEntry],
    corner: Literal["lower center", "upper left"],
    anchor: tuple[float, float],
    n_columns: int = 1,
) -> AnyArray:
    """Add a legend, and give its size in inches."""
    handles = [handle for handle, _ in entries]
    labels = [wrapped(name) for _, name in entries]
    legend = ax.legend(handles, labels, frameon=False, loc=corner, bbox_to_anchor=anchor, ncols=n_columns)
    return np.array(legend.get_window_extent().size) / ax.figure.dpi


def colours(n: int) -> list["ColorType"]:
    """``n`` distinct colours: the style's own while they last."""
    cycle = pyplot().rcParams["axes.prop_cycle"].by_key().get("color", [])
    return cycle[:n] if n <= len(cycle) else list(pyplot().get_cmap("turbo")(np.linspace(0, 1, n)))


def by_name(items: UserData, argument: str, default: str) -> Mapping[Label, UserData]:
    """A dict of things to compare as it is, and one thing as a dict."""
    if isinstance(items, Mapping) and not items:
        raise ValueError(f"{argument} is an empty dict, so there is nothing to plot.")
    return items if isinstance(items, Mapping) else {default: items}
