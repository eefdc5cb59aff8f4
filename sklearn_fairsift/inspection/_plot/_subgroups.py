"""The segments in which a gap is larger than elsewhere."""

from textwrap import wrap
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from ..._report import printable
from ._shared import axes_or_new, legend_above, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A segment is wrapped at this many letters, and cut after this many lines.
_WIDTH = 48
_MAX_LINES = 6


class SubgroupDisplay:
    """Each segment's gap with its 95% interval, beside the same two groups' gap in the other rows.

    Parameters
    ----------
    subgroups : DataFrame
        The result of :func:`find_subgroups`.

    Attributes
    ----------
    errorbars_ : matplotlib ErrorbarContainer
        The segments' gaps.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_fairsift.inspection import SubgroupDisplay, find_subgroups
    >>> X = pd.DataFrame({"shift": ["day", "day", "night", "night"] * 200, "sex": ["f", "m"] * 400})
    >>> hired = [1, 1, 0, 1] * 200
    >>> found = find_subgroups(None, hired, X[["shift"]], sensitive_features=X["sex"], random_state=0)
    >>> print(SubgroupDisplay(found).plot().ax_.get_yticklabels()[0].get_text())
    shift == 'night'
    400 rows
    """

    def __init__(self, subgroups: pd.DataFrame) -> None:
        self.subgroups = subgroups

    def plot(self, ax: "Axes | None" = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        SubgroupDisplay
            This display.
        """
        table = self.subgroups
        heights = np.arange(len(table))
        names = [
            [
                *wrap(printable(segment), _WIDTH, break_on_hyphens=False, max_lines=_MAX_LINES),
                f"{count:,} rows",
            ]
            for segment, count in zip(table["segment"], table["count"], strict=True)
        ]
        is_new = ax is None
        n_lines = max([3, *map(len, names)])
        ax = axes_or_new(ax, (9.5, 1.1 + 0.22 * n_lines * len(table)))
        margins = [table["gap"] - table["low"], table["high"] - table["gap"]]
        self.errorbars_ = ax.errorbar(table["gap"], heights, xerr=margins, fmt="o")
        (elsewhere,) = ax.plot(table["gap_elsewhere"], heights, "D", color="0.4", fillstyle="none")
        for height, row in zip(heights, table.itertuples(), strict=True):
            text = literal(f"{row.rate}: {row.higher} over {row.lower}")
            ax.text(
                0.01, height - 0.17, text, transform=ax.get_yaxis_transform(), size="small", in_layout=False
            )
        ax.set_yticks(heights, ["\n".join(map(literal, lines)) for lines in names])
        ax.set(ylim=(max(len(table), 1) - 0.5, -0.5), xlabel="Difference between the two groups")
        if table.empty:
            ax.text(0.5, 0.5, "No segment is confirmed.", transform=ax.transAxes, ha="center", va="center")
            ax.set_axis_off()
        else:
            ax.axvline(0, color="0.85", linewidth=1, zorder=0)
            inside = (self.errorbars_, "in the segment (95% interval)")
            legend_above(ax, [inside, (elsewhere, "in the other rows")], resize=is_new)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
