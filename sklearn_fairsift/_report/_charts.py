"""The page's charts, with their geometry as shares of an axis. They need no plotting library."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._data import Floats

#: Okabe and Ito's palette, which colour-blind readers can tell apart, on light and dark pages.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
#: A legend with more entries than this would cover the plot, and its colours could not be told apart.
MAX_LEGEND = 20


class Axis(NamedTuple):
    """A range of values, and the text at each tick."""

    start: float
    end: float
    ticks: dict[float, str]

    @classmethod
    def spanning(cls, *values: Any) -> Self:
        """At most six round numbers, evenly spaced, around the finite values."""
        finite = np.hstack([np.ravel(np.asarray(part, dtype=float)) for part in values])
        finite = finite[np.isfinite(finite)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        steps = np.array([1, 2, 5, 10, 20]) * 10 ** np.floor(np.log10((high - low or 1) / 5))
        first, last = np.floor(low / steps + 1e-9), np.ceil(high / steps - 1e-9)
        choice = np.argmax(last - first <= 5)
        ticks = np.arange(first[choice], max(last[choice], first[choice] + 1) + 1) * steps[choice] + 0.0
        reach = np.abs(ticks).max()
        unit, suffix = (1e6, "M") if reach >= 1e6 else (1e3, "k") if reach >= 1e4 else (1, "")
        return cls(ticks[0], ticks[-1], {t: f"{t / unit:g}{suffix * bool(t)}" for t in ticks})

    @classmethod
    def of_labels(cls, labels: Sequence[str]) -> Self:
        """The positions 0, 1, 2 and so on, with as many of their labels as there is room for."""
        room = max(48 // (max(map(len, labels)) + 2), 1)
        return cls(-0.5, len(labels) - 0.5, dict(list(enumerate(labels))[:: -(-len(labels) // room)]))

    def place(self, values: Any) -> Any:
        return ((np.asarray(values, dtype=float) - self.start) / (self.end - self.start)).clip(0, 1)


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
        return Axis.spanning([span[1:4] for span in self.spans], self.rule, self.start)


class Line(NamedTuple):
    """A named curve and, optionally, the lower and upper edge of a band around it."""

    name: str
    x: Any
    y: Any
    band: tuple[Any, Any] | None = None


@dataclass(frozen=True)
class LineChart:
    """Curves. Each guide is a dashed line through its ``(xs, ys)``, where None spans the axis.

    With ``x_labels``, each x is a position in them.
    """

    title: str
    note: str
    x_name: str
    lines: Sequence[Line]
    guides: Sequence[tuple[Any, Any]] = ()
    x_labels: Sequence[str] = ()

    @cached_property
    def across(self) -> Axis:
        return Axis.of_labels(self.x_labels) if self.x_labels else Axis.spanning(*(c.x for c in self.lines))

    @cached_property
    def up(self) -> Axis:
        heights = (part for line in self.lines for part in (line.y, line.band))
        return Axis.spanning(0, *heights, *(ys for _, ys in self.guides))

    def points(self, xs: Any, ys: Any) -> Floats:
        """The finite points, as shares of the width from the left and of the height from the top."""
        x = [0, 1] if xs is None else self.across.place(xs)
        points = np.column_stack([x, [0, 1] if ys is None else 1 - self.up.place(ys)])
        return points[np.isfinite(points).all(axis=1)]

    def outline(self, line: Line) -> Floats:
        """The points around a line's band."""
        assert line.band is not None
        return np.vstack([self.points(line.x, line.band[0]), self.points(line.x, line.band[1])[::-1]])


@dataclass(frozen=True)
class ScatterChart:
    """Points with no axes, coloured by their ``groups``, which are positions in ``names``."""

    title: str
    note: str
    xy: Floats
    groups: Any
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
        return 0.5 + ((self.xy - (low + high) / 2) / np.where(high > low, high - low, 1) * [1, -1]).clip(
            -0.5, 0.5
        )


Chart = SpanChart | LineChart | ScatterChart
