"""What an audit compares, and what it accepts."""

from dataclasses import dataclass

from .._data import Label
from .._stats import Exclusion, Requirement
from .._validation import check_number, check_option, check_share


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AuditOptions:
    """The arguments of :func:`~sklearn_fairsift.audit_predictions` that hold no value for each row."""

    constraint: str | None = None
    tolerance: float | None = None
    min_ratio: float | None = None
    pos_label: Label = None
    reference: Label = None
    intersectional: bool = True
    missing_groups: str = "error"
    min_cell_size: int = 1
    min_group_share: float = 0.0
    assume_group_only: bool = False

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, also=[None])
        if self.min_ratio is not None:
            check_share("min_ratio", self.min_ratio)
        check_option("assume_group_only", self.assume_group_only, (True, False))
        check_option("intersectional", self.intersectional, (True, False))

    @property
    def _requirement(self) -> Requirement:
        return Requirement(self.tolerance, self.min_ratio)

    @property
    def _exclusion(self) -> Exclusion:
        return Exclusion(self.min_cell_size, self.min_group_share)

    @property
    def _limits(self) -> dict[str, float]:
        """The limit on each figure that a requirement is about."""
        limits = {"gap": self.tolerance, "impact_ratio": self.min_ratio}
        return {figure: limit for figure, limit in limits.items() if limit is not None}

    @property
    def _needs_bounds(self) -> bool:
        """Whether probable groups must also be judged without assuming that only the group matters."""
        return bool(self._limits) and not self.assume_group_only
