"""Candidates' changes from a baseline, with paired intervals."""

from typing import TYPE_CHECKING, Self

import pandas as pd

from ..._report import MAX_LEGEND
from ._shared import LegendEntry, axes_or_new, colours, legend_beside

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ComparisonDisplay:
    """Each candidate's change from the baseline in two figures, with paired 95% intervals.

    Make one with :meth:`ComparisonReport.plot`.

    Parameters
    ----------
    table : DataFrame
        A :attr:`ComparisonReport.table`, whose first row is the baseline.
    x, y : str, default="gap" and "accuracy"
        The figure on each axis: ``"gap"``, ``"impact_ratio"``, a score in the table, or ``"changed"``.
    max_loss : float, default=None
        Draw a line this far below the baseline.

    Attributes
    ----------
    errorbars_ : dict
        The ``ErrorbarContainer`` of each candidate but the baseline.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn_fairsift import compare
    >>> y, sex = [1, 1, 0, 0, 1, 1, 0, 0] * 20, list("ffffmmmm") * 20
    >>> candidates = {"today": [1, 0, 0, 0, 1, 1, 0, 0] * 20, "new": y}
    >>> list(compare(candidates, None, y, sensitive_features=sex).plot().errorbars_)
    ['new']
    """

    def __init__(
        self, table: pd.DataFrame, *, x: str = "gap", y: str = "accuracy", max_loss: float | None = None
    ) -> None:
        self.table = table
        self.x = x
        self.y = y
        self.max_loss = max_loss

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ComparisonDisplay
            This display.
        """
        is_new = ax is None
        ax = axes_or_new(ax, (5.5, 4.2))
        candidates = self.table.iloc[1:]
        ax.axhline(0, color="0.8", linewidth=1)
        ax.axvline(0, color="0.8", linewidth=1)
        self.errorbars_ = {}
        for (name, row), colour in zip(candidates.iterrows(), colours(len(candidates)), strict=True):
            x, xerr = _with_margins(row, self.x)
            y, yerr = _with_margins(row, self.y)
            self.errorbars_[name] = ax.errorbar(x, y, yerr, xerr, fmt="o", color=colour)
        (baseline,) = ax.plot(0, 0, "ks")
        legend: list[LegendEntry] = [(baseline, self.table.index[0])]
        legend += [(bars, name) for name, bars in self.errorbars_.items()]
        if self.max_loss is not None:
            rule = ax.axhline(-self.max_loss, color="0.3", linestyle="--", linewidth=1)
            legend.append((rule, f"a loss of {self.max_loss:g}"))
        if len(self.table) <= MAX_LEGEND:
            legend_beside(ax, legend, resize=is_new)
        ax.set(xlabel=_label(self.x), ylabel=_label(self.y))
        ax.locator_params(nbins=5)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self


def _with_margins(row: pd.Series, figure: str) -> tuple[float, list[list[float]] | None]:
    if figure == "changed":
        return row[figure], None
    value, low, high = (row[f"{figure}_difference{end}"] for end in ("", "_low", "_high"))
    return value, [[value - low], [high - value]]


def _label(figure: str) -> str:
    return "Share of predictions changed" if figure == "changed" else f"Change in {figure}".replace("_", " ")
