"""Scatter plots as inline SVG, so that a page needs neither matplotlib nor a script."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._data import Floats
from ._markup import text_element
from ._plotting import MAX_LEGEND

#: Okabe and Ito's colours, which readers with a colour deficiency can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
_SIZE = np.array([400, 260])
_PADDING = 10


def scatter_panels(panels: Mapping[str, Floats], groups: NDArray[np.intp], names: Sequence[str]) -> str:
    """A titled plot for each set of points, side by side, coloured by group, and a legend."""
    shown = np.unique(groups).tolist()
    colours = [f"hsl({360 * i / len(shown):.0f} 65% 50%)" for i in range(len(shown))]
    colour_of = dict(zip(shown, _COLOURS if len(shown) <= len(_COLOURS) else colours, strict=False))
    figures = "".join(
        f'<figure style="flex:1 1 18em;margin:0">{text_element("figcaption", title)}'
        f"{_plot(points, [colour_of[code] for code in groups])}</figure>"
        for title, points in panels.items()
    )
    legend = " &emsp;".join(
        f'<span style="color:{colour}">&#9679;</span>&nbsp;{text_element("span", names[code])}'
        for code, colour in colour_of.items()
        if len(shown) <= MAX_LEGEND
    )
    return f'<div style="display:flex;flex-wrap:wrap;gap:0.8em">{figures}</div><p>{legend}</p>'


def _plot(points: Floats, colours: Sequence[str]) -> str:
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    shares = ((points - (low + high) / 2) / np.where(high > low, high - low, 1)).clip(-0.5, 0.5)
    places = _SIZE / 2 + shares * (_SIZE - 2 * _PADDING) * [1, -1]
    dots = "".join(
        f'<circle cx="{x:.0f}" cy="{y:.0f}" r="2.5" fill="{colour}"/>'
        for (x, y), colour in zip(places, colours, strict=True)
    )
    return (
        f'<svg viewBox="0 0 {_SIZE[0]} {_SIZE[1]}" role="img" aria-label="Rows coloured by group" '
        f'fill-opacity="0.7" style="width:100%;background:#8881;border-radius:6px">{dots}</svg>'
    )
