"""The findings about a classifier's decisions."""

from typing import Any

import numpy as np
import pandas as pd

from .._criteria import (
    CONSTRAINTS,
    DEMOGRAPHIC_PARITY,
    EQUALIZED_ODDS,
    IMPACT_RATIO,
    get_criterion,
    positive_class,
)
from .._validation import listing, warn
from ..exceptions import AmbiguousInputWarning, UndefinedRateWarning
from ._counts import RATE_KINDS, Floats
from ._disparity import Disparity, RateRows, overall, rows_of
from ._findings import Comparison
from ._log import Log, Question
from ._scores import calibration_table, score_columns, score_cut, threshold_table
from ._uncertainty import Difference, chance_gap


class ClassifierAudit:
    """A log's rates, with the constraint and the positive class settled."""

    def __init__(self, log: Log, question: Question) -> None:
        assert log.classes is not None
        self.log, self.question, self.classes = log, question, log.classes
        self.has_labels = log.true is not None
        default = EQUALIZED_ODDS if self.has_labels else DEMOGRAPHIC_PARITY
        self.criterion = default if question.constraint is None else get_criterion(question.constraint)
        self.criteria = [c for c in CONSTRAINTS.values() if self.has_labels or not c.needs_labels]
        self.criteria = [c for c in self.criteria if c.rates != ("fpr",) or c == self.criterion]
        if self.criterion not in self.criteria:
            raise ValueError(
                f"constraint={self.criterion.name!r} compares errors, so it needs the true labels. "
                "Without them, use 'demographic_parity' or min_ratio."
            )
        self.decisions = log.decisions()
        self.disparity = Disparity(self.decisions, question.exclusion)
        self.positive = self._positive_class()
        self.rows = rows_of(self.criterion, len(self.classes), self.positive)
        self.selection = rows_of(IMPACT_RATIO, len(self.classes), self.positive)

    def findings(self, scores: Floats | None, rng: np.random.Generator) -> dict[str, Any]:
        """The fields of :class:`Findings`. ``scores`` are for the positive class."""
        disparity, requirement, n_classes = self.disparity, self.question.requirement, len(self.classes)
        gaps = {c.name: disparity.gap(rows_of(c, n_classes, self.positive)) for c in self.criteria}
        gap, ratio = gaps[self.criterion.name], disparity.ratio(self.positive)
        status, rows_needed = requirement.status(gap.interval, ratio.interval), None
        if status == "inconclusive":
            rows_needed = requirement.rows_needed(self.log.count(), self._intervals)
        found = {
            "task": "classification",
            "constraint": self.criterion.name,
            "pos_label": self.classes[self.positive],
            "from_probabilities": self.decisions.groups.ndim == 2,
            "status": status,
            "rows_needed": rows_needed,
            "gap": gap.value,
            "gap_interval": gap.interval,
            "gap_pair": self._describe(gap.pair, self.rows),
            "established_pair": self._describe(gap.established, self.rows),
            "chance_gap": np.nan if gap.pair is None else chance_gap(disparity.rates(self.rows), rng),
            "impact_ratio": ratio.value,
            "impact_ratio_interval": ratio.interval,
            "ratio_pair": self._describe(ratio.pair, self.selection),
            "left_out": self._left_out(),
            "gaps": pd.DataFrame(
                [(estimate.value, *estimate.interval) for estimate in gaps.values()],
                pd.Index(list(gaps), name="constraint"),
                ["gap", "low", "high"],
            ),
            **self.log.unknown_findings("selection_rate", self.log.predicted == self.positive),
        }
        if self.has_labels:
            found |= overall(self.decisions)._asdict()
        return found | self._tables(scores) | ({} if scores is None else self._other_thresholds(scores))

    def _positive_class(self) -> int:
        pos_label, n_classes = self.question.pos_label, len(self.classes)
        if pos_label is not None:
            return positive_class(self.classes, pos_label)
        rests_on_it = self.question.requirement.min_ratio is not None or self.criterion.positive_only
        if rests_on_it and (n_classes != 2 or isinstance(self.classes[0], str)):
            message = f"The result depends on which of {listing(self.classes)} is the favourable outcome"
            if n_classes != 2:
                raise ValueError(f"{message}. Pass it as pos_label.")
            warn(
                f"{message}, and {self.classes[-1]!r} was taken. Pass it as pos_label.", AmbiguousInputWarning
            )
        rows = rows_of(self.criterion, n_classes, n_classes - 1)
        widest = self.disparity.observed(rows)
        return n_classes - 1 if widest is None else int(rows.classes[widest.row])

    def _intervals(self, growth: float) -> tuple[Any, Any]:
        gap, ratio = self.disparity.gap(self.rows, growth), self.disparity.ratio(self.positive, growth)
        return gap.interval, ratio.interval

    def _describe(self, difference: Difference | None, rows: RateRows) -> Comparison | None:
        if difference is None:
            return None
        kind, label = list(RATE_KINDS)[rows.kinds[difference.row]], self.classes[rows.classes[difference.row]]
        return Comparison(kind, label, *self.log.groups.index[[difference.higher, difference.lower]].tolist())

    def _left_out(self) -> list[Any]:
        """The groups that the comparison misses. Those with an undefined rate get a warning."""
        index, codes = self.log.groups.index, self.disparity.left_out(self.rows)
        undefined = np.isnan(self.disparity.all_rates[0][self.rows].values[:, codes]).any(axis=0)
        if self.disparity.observed(self.rows) is None:
            warn("No two groups have enough rows in a common class, so the gap is NaN.", UndefinedRateWarning)
        elif undefined.any():
            groups = listing(index[codes[undefined]].tolist())
            warn(
                f"Undefined rates were left out of the gap: a class has no rows in group {groups}.",
                UndefinedRateWarning,
            )
        return index[codes].tolist()

    def _tables(self, scores: Floats | None) -> dict[str, Any]:
        log, positive, index = self.log, self.positive, self.log.groups.index
        tables = self.disparity.tables(index, np.arange(len(self.classes)), positive, self.has_labels)
        found: dict[str, Any] = {"by_attribute": {}}
        if scores is not None:
            columns, bins = score_columns(self.decisions, scores, positive, self.has_labels)
            tables[positive] = tables[positive].assign(**columns)
            found["calibration"] = None if bins is None else calibration_table(bins, index)
        for name, grouping in log.attributes.items():
            table = tables[positive]
            if len(log.attributes) > 1:
                decisions = log.decisions(grouping)
                disparity = Disparity(decisions, self.question.exclusion)
                [table] = disparity.tables(grouping.index, [positive], positive, self.has_labels)
                if scores is not None:
                    table = table.assign(**score_columns(decisions, scores, positive, self.has_labels)[0])
            found["by_attribute"][name] = table
        return found | {
            "by_group": tables[positive],
            "by_class": dict(zip(self.classes, tables, strict=True)),
        }

    def _other_thresholds(self, scores: Floats) -> dict[str, Any]:
        options = self.positive, self.criterion, self.question.exclusion, self.has_labels
        return {
            "by_threshold": threshold_table(self.decisions, scores, *options),
            "_score_cut": score_cut(scores, self.log.predicted == self.positive),
        }
