"""Every rate, gap, ratio and interval, from one :class:`Tally`."""

from ._disparity import Disparity, Exclusion
from ._intervals import TAIL, Difference, chance_gap, margins, rate_limits
from ._measures import RATE_KINDS, Measures
from ._rates import Rates, means_of, rates_of
from ._requirement import (
    NO_INTERVAL,
    Estimate,
    Interval,
    Requirement,
    gap_of,
    ratio_of,
    rows_needed,
    worst_status,
)
from ._tally import Amounts, Codes, Tally, share

__all__ = [
    "NO_INTERVAL",
    "RATE_KINDS",
    "TAIL",
    "Amounts",
    "Codes",
    "Difference",
    "Disparity",
    "Estimate",
    "Exclusion",
    "Interval",
    "Measures",
    "Rates",
    "Requirement",
    "Tally",
    "chance_gap",
    "gap_of",
    "margins",
    "means_of",
    "rate_limits",
    "rates_of",
    "ratio_of",
    "rows_needed",
    "share",
    "worst_status",
]
