"""What an adjuster's ``fit`` was given, once it has been read and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from .._data import UNKNOWN, AnyArray, Cells, Codes, Floats, Groups, Mask, Sample
from .._learning._search import Quota
from .._learning._validation_set import ValidationSet
from .._stats import ContingencyTable, Exclusion, RateDefinitions, Requirement
from ._routing import CV, Routed

#: Rows times cells. A fit holds about five arrays of that many numbers.
MAX_ROW_CELLS = 100_000_000


@dataclass(frozen=True)
class Problem:
    """The rows, the models to fit on them, and the groups to compare. Columns are positions in ``X``."""

    sample: Sample
    #: The labels or the continuous target. None where there is no model of the task.
    y: AnyArray | None
    #: None stands for the default.
    estimator: BaseEstimator | None
    group_estimator: BaseEstimator | None
    cv: CV
    n_jobs: int | None
    routed: Routed
    sensitive_columns: Codes
    #: The columns that are not sensitive.
    feature_columns: Codes
    #: The columns from which the group may be inferred.
    group_columns: Codes
    #: Whether the user chose them.
    has_own_group_columns: bool
    #: Whether the model and the rule read the sensitive columns.
    reads_groups: bool
    #: Whether they then take rows whose group is missing.
    allows_unknown: bool
    #: Whether groups are compared within each class.
    by_class: bool
    intersectional: bool
    exclusion: Exclusion
    #: The columns in which the model is monotone by a constraint that the adjusted model must keep.
    monotone_columns: Codes = field(default_factory=lambda: np.empty(0, dtype=np.intp))

    @property
    def classes(self) -> AnyArray | None:
        """None for a continuous target."""
        return self.sample.classes if len(self.sample.classes) else None

    @property
    def is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    @property
    def is_monotone(self) -> bool:
        return len(self.monotone_columns) > 0

    @property
    def has_groups(self) -> bool:
        return self.sample.groups.n_groups > 0

    @property
    def attributes(self) -> tuple[Groups, ...]:
        """The sets of groups that are compared among themselves."""
        return self.sample.groups.compared(self.intersectional)

    @property
    def strata(self) -> Codes:
        """Each row's class, or 0 where the classes count as one."""
        return self.sample.labels if self.by_class else np.zeros_like(self.sample.labels)

    @property
    def cells(self) -> list[Cells]:
        """Each attribute's cells, on a grid that fits them all."""
        n_classes = len(self.sample.classes) if self.by_class else 1
        shape = (n_classes, _most_groups(self.attributes))
        weights = self.sample.weights
        return [Cells(self.strata, own.codes, shape, weights, own.probabilities) for own in self.attributes]

    @property
    def columns_audited_alone(self) -> list[int]:
        """The sensitive columns that are known on more rows than their intersections, as in an audit."""
        groups = self.sample.groups
        if not self.intersectional:
            return []
        n_unknown = np.sum(groups.codes == UNKNOWN)
        return [j for j, own in enumerate(groups.attributes) if np.sum(own.codes == UNKNOWN) < n_unknown]

    def check_size(self, max_cells: int) -> None:
        """Refuse more cells than the solver, or the memory, can take."""
        n_classes, n_groups = self.cells[0].shape
        n_groups *= len(self.attributes)
        n_cells = n_classes * n_groups
        if n_cells > max_cells or len(self.sample) * n_cells > MAX_ROW_CELLS:
            raise ValueError(
                f"{n_groups} groups in {n_classes} classes make {n_cells} cells for each of "
                f"{len(self.sample):,} rows. The limits are {max_cells} cells, and {MAX_ROW_CELLS:,} for "
                "rows times cells. Merge small groups or classes, or fit on a sample of the rows."
            )

    def excused_groups(self, attributes: tuple[Groups, ...]) -> Mask:
        """The groups that have under ``min_group_share`` of all the rows: (attributes, groups)."""
        rows = ContingencyTable.from_rows(self.sample)
        n_groups = _most_groups(attributes)
        tables = (rows.with_groups(own.codes, n_groups, own.probabilities) for own in attributes)
        return np.array([self.exclusion.excuses(table) for table in tables])

    def validation_set(
        self, rows: Sample, definitions: RateDefinitions, *, as_audited: bool = False
    ) -> ValidationSet:
        """Some of the rows, with the comparisons that the rule is tuned for, or else those of an audit."""
        alone = self.columns_audited_alone if as_audited else []

        def compared(groups: Groups) -> tuple[Groups, ...]:
            return (*groups.compared(self.intersectional), *(groups.attributes[j] for j in alone))

        is_excused = self.excused_groups(compared(self.sample.groups))
        return ValidationSet.from_sample(rows, compared(rows.groups), definitions, is_excused)


@dataclass(frozen=True)
class Goal:
    """What the adjusted outputs must meet."""

    requirement: Requirement
    #: The rates that the requirement limits.
    definitions: RateDefinitions
    #: The caps on the odds to try, in order.
    caps: Sequence[float | None] = (None,)
    confidence: float | None = None
    class_weights: Floats | None = None
    #: Of two classes, the one whose probability is cut.
    favourable: int = 1
    quota: Quota | None = None

    @property
    def by_ratio(self) -> bool:
        return self.requirement.min_ratio is not None

    def standard_requirements(self, gaps: Sequence[float], ratios: Sequence[float]) -> list[Requirement]:
        """The gaps or the ratios, whichever kind is asked for."""
        if self.by_ratio:
            return [Requirement(min_ratio=ratio) for ratio in ratios]
        return [Requirement(max_gap=gap) for gap in gaps]


def _most_groups(attributes: tuple[Groups, ...]) -> int:
    return max(1, *(own.n_groups for own in attributes))
