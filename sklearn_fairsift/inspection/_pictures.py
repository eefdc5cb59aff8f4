"""The page's pictures, in HTML and inline SVG: they need no plotting library, and their text stays text."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._markup import text_element

#: Okabe and Ito's palette, which colour-blind readers can tell apart, on light and dark pages.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
#: The frame of a line chart within its 360 by 220 units: left, top, width, height.
_FRAME = (42, 10, 300, 172)


class Span(NamedTuple):
    """A named value and its interval. ``tone`` is a CSS class: a status, or ``"small"`` for few rows."""

    name: str
    value: float
    low: float
    high: float
    tone: str = ""


class Line(NamedTuple):
    """A named curve and, optionally, the lower and upper edge of a band around it."""

    name: str
    x: Any
    y: Any
    band: tuple[Any, Any] | None = None


def span_chart(
    title: str, note: str, spans: Sequence[Span], rule: float | None = None, start: float | None = 0
) -> str:
    """A row for each span, with a dashed line at ``rule``, on an axis that also reaches ``start``."""
    ends = [end for span in spans for end in span[1:4]] + [np.nan if v is None else v for v in (rule, start)]
    ticks = _ticks(ends)

    def place(value: float) -> float:
        return (value - ticks[0]) / (ticks[-1] - ticks[0])

    line = "" if rule is None else f'<u style="left:{place(rule):.1%}"></u>'
    rows = []
    for name, value, low, high, tone in spans:
        marks, shown = "", "n/a"
        if np.isfinite(value):
            marks = f'<i style="left:{place(low):.1%};width:{place(high) - place(low):.1%}"></i>'
            marks += f'<b style="left:{place(value):.1%}"></b>'
            shown = f"{value:,.0f}" if np.abs(ticks).max() >= 1000 else f"{value:.3f}"
        track = f'<div class="track {tone}" aria-hidden="true">{line}{marks}</div>'
        rows.append(text_element("span", name, "label") + track + text_element("span", shown, "number"))
    axis = "".join(f'<span style="left:{place(tick):.1%}">{_tick(tick)}</span>' for tick in ticks)
    return _figure(title, note, f'<div class="spans">{"".join(rows)}<div class="axis">{axis}</div></div>')


def line_chart(
    title: str, note: str, x_name: str, lines: Sequence[Line], guides: Iterable[tuple[Any, Any]] = ()
) -> str:
    """Curves above 0. Each guide is a dashed line through its ``(xs, ys)``, where None spans the axis."""
    left, top, width, height = _FRAME
    heights = [line.y if line.band is None else line.band[1] for line in lines]
    across, up = _ticks(np.concatenate([line.x for line in lines])), _ticks(np.concatenate([[0], *heights]))

    def points(x: Any, y: Any) -> str:
        x = left + width * (np.asarray(x) - across[0]) / (across[-1] - across[0])
        y = top + height * (1 - np.asarray(y) / up[-1])
        return " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, y, strict=True) if np.isfinite(b))

    parts = []
    for tick, y in zip(up, np.linspace(top + height, top, len(up)), strict=True):
        parts.append(f'<polyline class="grid" points="{points(across[[0, -1]], [tick, tick])}"/>')
        parts.append(f'<text x="{left - 6}" y="{y + 4:.1f}" text-anchor="end">{_tick(tick)}</text>')
    for tick, x in zip(across, np.linspace(left, left + width, len(across)), strict=True):
        parts.append(f'<text x="{x:.1f}" y="{top + height + 16}">{_tick(tick)}</text>')
    parts.append(
        f'<g transform="translate({left + width / 2},{top + height + 33})">{text_element("text", x_name)}</g>'
    )
    for xs, ys in guides:
        ends = across[[0, -1]] if xs is None else xs, up[[0, -1]] if ys is None else ys
        parts.append(f'<polyline class="guide" points="{points(*ends)}"/>')
    legend = ""
    for (name, x, y, band), colour in zip(lines, COLOURS, strict=False):
        if band is not None:
            parts.append(
                f'<polygon fill="{colour}" points="{points([*x, *x[::-1]], [*band[0], *band[1][::-1]])}"/>'
            )
        parts.append(f'<polyline stroke="{colour}" points="{points(x, y)}"/>')
        legend += f'<li style="border-color:{colour}">{text_element("span", name)}</li>'
    return _figure(
        title, note, f'<svg viewBox="0 0 360 220">{"".join(parts)}</svg><ul class="legend">{legend}</ul>'
    )


def gallery(pictures: Iterable[str]) -> str:
    """Pictures side by side, or one under another on a narrow screen."""
    return f'<div class="gallery">{"".join(pictures)}</div>'


def _figure(title: str, note: str, body: str) -> str:
    caption = text_element("strong", title) + text_element("span", note, "note")
    return f"<figure><figcaption>{caption}</figcaption>{body}</figure>"


def _ticks(values: Any) -> Any:
    """At most six round numbers, evenly spaced, that span the finite values."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10((high - low or 1) / 5))
    first, last = np.floor(low / steps + 1e-9), np.ceil(high / steps - 1e-9)
    choice = np.argmax(last - first <= 5)
    return np.arange(first[choice], max(last[choice], first[choice] + 1) + 1) * steps[choice] + 0.0


def _tick(value: float) -> str:
    return f"{value / 1000:g}k" if abs(value) >= 10_000 else f"{value:g}"
