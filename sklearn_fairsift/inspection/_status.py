"""Whether an interval meets a requirement, and how many rows would settle it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._validation import check_number

Interval = tuple[float, float]

#: A question that this many times the rows would leave open is not one that more rows can settle.
MAX_GROWTH = 10_000
#: Halvings of the range of growth, which find it to about 1%.
N_HALVINGS = 10


@dataclass(frozen=True)
class Requirement:
    """The largest gap and the least impact ratio that the user accepts. None asks nothing."""

    tolerance: float | None
    min_ratio: float | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_number(name, value, low=0, also=[None])
            if value is not None and value > 1:
                raise ValueError(f"{name} is a share from 0 to 1, and not a percentage; got {value!r}.")

    def gap_status(self, gap: Interval) -> str | None:
        if self.tolerance is None:
            return None
        return "pass" if gap[1] <= self.tolerance else "fail" if gap[0] > self.tolerance else "inconclusive"

    def ratio_status(self, ratio: Interval) -> str | None:
        if self.min_ratio is None:
            return None
        return (
            "pass" if ratio[0] >= self.min_ratio else "fail" if ratio[1] < self.min_ratio else "inconclusive"
        )

    def status(self, gap: Interval, ratio: Interval) -> str | None:
        """The worse of the two."""
        found = {self.gap_status(gap), self.ratio_status(ratio)}
        return next((status for status in ("fail", "inconclusive", "pass") if status in found), None)

    def rows_needed(self, n_rows: int, intervals: Callable[[float], tuple[Interval, Interval]]) -> int | None:
        """About how many more rows would decide an open question, if the rates stayed as they are.

        ``intervals(factor)`` gives the gap's and the ratio's interval on ``factor`` times as many rows.
        """

        def is_open(factor: float) -> bool:
            return self.status(*intervals(factor)) == "inconclusive"

        if is_open(MAX_GROWTH):
            return None
        too_few, enough = 1.0, float(MAX_GROWTH)
        for _ in range(N_HALVINGS):
            middle = np.sqrt(too_few * enough)
            too_few, enough = (middle, enough) if is_open(middle) else (too_few, middle)
        more = max(n_rows * (enough - 1), 10)
        unit = 10 ** (int(np.log10(more)) - 1)
        return int(np.ceil(more / unit) * unit)
