"""The page's charts, with their geometry as shares of an axis. They need no plotting library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data import Codes, Floats

#: Okabe and Ito's palette, which colour-blind readers can tell apart, on light and dark pages.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
#: A legend with more entries than this would cover the plot, and its colours could not be told apart.
MAX_LEGEND = 20
#: An axis has at most this many steps between its ticks, and room for this many characters.
_MAX_STEPS = 5
_AXIS_CHARACTERS = 48


class Axis(NamedTuple):
    """A range of values, and the text at each tick."""

    start: float
    end: float
    ticks: dict[float, str]

    @classmethod
    def spanning(cls, *values: ArrayLike | None) -> Self:
        """Round numbers, evenly spaced, around the finite values."""
        flat = np.hstack([np.ravel(np.asarray(part, dtype=float)) for part in values])
        finite = flat[np.isfinite(flat)]
        if not len(finite):
            finite = np.array([0, 1])
        magnitude = 10 ** np.floor(np.log10((np.ptp(finite) or 1) / _MAX_STEPS))
        for step in magnitude * np.array([1, 2, 5, 10, 20]):
            first = np.floor(finite.min() / step + 1e-9)
            last = np.ceil(finite.max() / step - 1e-9)
            if last - first <= _MAX_STEPS:
                break
        ticks = np.arange(first, max(last, first + 1) + 1) * step
        reach = np.abs(ticks).max()
        return cls(ticks[0], ticks[-1], {tick: _tick_text(tick, reach) for tick in ticks})

    @classmethod
    def from_labels(cls, labels: Sequence[str]) -> Self:
        """The positions 0, 1, 2 and so on, with as many of their labels as there is room for."""
        n_shown = max(_AXIS_CHARACTERS // (max(map(len, labels)) + 2), 1)
        stride = math.ceil(len(labels) / n_shown)
        return cls(-0.5, len(labels) - 0.5, dict(list(enumerate(labels))[::stride]))

    def place(self, values: ArrayLike) -> Floats:
        return ((np.asarray(values, dtype=float) - self.start) / (self.end - self.start)).clip(0, 1)


def _tick_text(tick: float, reach: float) -> str:
    """All the ticks of an axis that reaches ``reach`` have one unit."""
    if tick == 0:
        return "0"
    if reach >= 1e6:
        return f"{tick / 1e6:g}M"
    if reach >= 1e4:
        return f"{tick / 1e3:g}k"
    return f"{tick:g}"


class Span(NamedTuple):
    """A named value and its interval. ``tone`` is a status, ``"raw"``, or ``"small"`` for few rows."""

    name: str
    value: float
    low: float
    high: float
    tone: str = ""


@dataclass(frozen=True)
class SpanChart:
    """A row for each span, with a dashed line at ``rule``, on an axis that also reaches ``start``."""

    title: str
    note: str
    spans: Sequence[Span]
    rule: float | None = None
    start: float | None = 0

    @cached_property
    def axis(self) -> Axis:
        return Axis.spanning([(s.value, s.low, s.high) for s in self.spans], self.rule, self.start)


class Line(NamedTuple):
    """A named curve and, optionally, the lower and upper edge of a band around it."""

    name: str
    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None


class ReferenceLine(NamedTuple):
    """A dashed line through two points. None spans the axis."""

    x: ArrayLike | None = None
    y: ArrayLike | None = None


@dataclass(frozen=True)
class LineChart:
    """Curves. With ``x_labels``, each x is a position in them."""

    title: str
    note: str
    x_name: str
    lines: Sequence[Line]
    guides: Sequence[ReferenceLine] = ()
    x_labels: Sequence[str] = ()

    @cached_property
    def across(self) -> Axis:
        if self.x_labels:
            return Axis.from_labels(self.x_labels)
        return Axis.spanning(*(line.x for line in self.lines))

    @cached_property
    def up(self) -> Axis:
        heights = (part for line in self.lines for part in (line.y, line.low, line.high))
        return Axis.spanning(0, *heights, *(guide.y for guide in self.guides))

    def points(self, xs: ArrayLike | None, ys: ArrayLike | None) -> Floats:
        """The finite points, as shares of the width from the left and of the height from the top."""
        x = [0, 1] if xs is None else self.across.place(xs)
        y = [0, 1] if ys is None else 1 - self.up.place(ys)
        points = np.column_stack([x, y])
        return points[np.isfinite(points).all(axis=1)]

    def outline(self, line: Line) -> Floats:
        """The points around a line's band."""
        return np.vstack([self.points(line.x, line.low), self.points(line.x, line.high)[::-1]])


@dataclass(frozen=True)
class ScatterChart:
    """Points with no axes, coloured by their ``groups``, which are positions in ``names``."""

    title: str
    note: str
    xy: Floats
    groups: Codes
    names: Sequence[str]

    @cached_property
    def colours(self) -> dict[int, str]:
        shown = np.unique(self.groups).tolist()
        hues = [f"hsl({360 * i / len(shown):.0f} 65% 50%)" for i in range(len(shown))]
        return dict(zip(shown, COLOURS if len(shown) <= len(COLOURS) else hues, strict=False))

    def legend(self) -> list[tuple[str, str]]:
        entries = [(self.names[code], colour) for code, colour in self.colours.items()]
        return entries if len(entries) <= MAX_LEGEND else []

    def points(self) -> Floats:
        """As :meth:`LineChart.points`. The few that lie far out are drawn at the edge."""
        low, high = np.quantile(self.xy, [0.002, 0.998], axis=0)
        offsets = (self.xy - (low + high) / 2) / np.where(high > low, high - low, 1)
        return (0.5 + offsets * [1, -1]).clip(0, 1)


Chart = SpanChart | LineChart | ScatterChart
