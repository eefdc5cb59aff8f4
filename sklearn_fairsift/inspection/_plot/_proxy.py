"""Bars for the columns that stand in for the groups."""

from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from ..._validation import check_number
from ._shared import axes_or_new, colours, legend_above, wrapped

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = {"alone": "alone", "beyond": "beyond the other columns"}


class ProxyDisplay:
    """What each column says about the groups, alone and beyond the others, with 95% margins.

    Parameters
    ----------
    proxies : DataFrame
        The result of :func:`find_proxies`.

    Attributes
    ----------
    bars_ : dict
        The ``BarContainer`` of ``"alone"`` and of ``"beyond"``.
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        The figure.

    Examples
    --------
    >>> from sklearn_fairsift.datasets import load_adult
    >>> from sklearn_fairsift.inspection import ProxyDisplay, find_proxies
    >>> X = load_adult().data[:500]
    >>> display = ProxyDisplay(find_proxies(X[["age", "relationship"]], sensitive_features=X["sex"])).plot()
    >>> display.ax_.get_yticklabels()[0].get_text()
    'relationship'
    """

    def __init__(self, proxies: pd.DataFrame) -> None:
        self.proxies = proxies

    def plot(self, ax: "Axes | None" = None, *, max_columns: int = 20) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.
        max_columns : int, default=20
            Draw this many of the strongest columns.

        Returns
        -------
        ProxyDisplay
            This display.
        """
        check_number("max_columns", max_columns, low=1, integer=True)
        table = self.proxies.dropna(subset="alone").head(max_columns)
        names = [wrapped(name) for name in table.index]
        heights = np.arange(len(table))
        n_lines = max(2, *(name.count("\n") + 1 for name in names))
        is_new = ax is None
        ax = axes_or_new(ax, (7, 1.2 + 0.18 * n_lines * len(table)))
        self.bars_ = {
            column: ax.barh(heights + shift, table[column], 0.4, xerr=table[f"{column}_error"], color=colour)
            for column, shift, colour in zip(_BARS, (-0.2, 0.2), colours(2), strict=True)
        }
        ax.set_yticks(heights, names)
        ax.set(xlim=(0, None), ylim=(len(table) - 0.5, -0.5), xlabel="Information about the groups (nats)")
        legend_above(ax, [(self.bars_[column], name) for column, name in _BARS.items()], resize=is_new)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
