"""The result of ``audit_embedding``. ``templates/embedding.txt`` has its sentences."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import norm

from .._criteria import EQUALIZED_ODDS
from .._data import Codes, Floats, Label, UserData
from .._learning._probe_models import LINEAR
from .._learning._probes import MARGIN
from .._report import (
    Block,
    Charts,
    Facts,
    Figure,
    Figures,
    Heading,
    JsonValues,
    Method,
    Note,
    Report,
    ReportTable,
    ScatterChart,
    Title,
    Verdict,
    number,
    printable,
)
from ._edit_costs import N_NEIGHBORS
from ._names import missing_value_notes, wording
from ._plot._embedding import EmbeddingDisplay

#: With under this share of the best probe's accuracy above chance left, the groups are "mostly hidden". It is
#: the default ``max_advantage`` of ``EARTransformer``.
MOSTLY_HIDDEN = 1 / 3
#: Under this share they are "partly hidden", which halves the range that remains.
PARTLY_HIDDEN = 2 / 3
#: With a wider margin, a probe that reads nothing is no evidence.
MAX_MARGIN = 0.1
#: An edit that changes the rows by more than this share of their variance has done great damage. It is the
#: default ``max_distortion`` of ``EARTransformer``.
MAX_DISTORTION = 0.5
#: So has one that loses this share of the task's accuracy above that of the commonest class.
MAX_LOST_SHARE = 1 / 3
#: A smaller loss of accuracy could be noise on a few hundred rows.
MIN_LOST_ACCURACY = 0.05
#: The columns of ``by_group``, with their headings on the page.
BY_GROUP_HEADINGS = {
    "probe_before": "before",
    "probe_after": "after",
    "standard_error": "standard error",
    "within_before": "within classes, before",
    "within_after": "within classes, after",
}
_WORDING = wording("embedding", MAX_DISTORTION=MAX_DISTORTION, N_NEIGHBORS=N_NEIGHBORS)


@dataclass(frozen=True, repr=False, eq=False)
class EmbeddingReport(Report):
    """What :func:`~sklearn_fairsift.audit_embedding` found. It shows as text or as a page.

    Attributes
    ----------
    eraser_name : str
        The name of the eraser's class.
    n_rows : int
        The number of rows given.
    probes : DataFrame
        Each probe's balanced accuracy on held-out rows, in the columns ``before`` and ``after``.
    by_group : DataFrame or None
        With ``intersectional=False`` and several columns, the best probe for each group against the other
        rows: ``probe_before``, ``probe_after``, ``standard_error`` and, given ``y``, ``within_before`` and
        ``within_after``. The report's own accuracies are then the highest over these groups.
    standard_error : float
        That of ``probe_before`` or of ``probe_after``, whichever is larger. With ``by_group``, it is that of
        the group with the highest ``probe_after``, as are ``group_names`` and ``points``.
    chance : float
        The balanced accuracy of guessing: one over the number of groups that were probed.
    overall_after, overall_chance : float
        The best probe on the output, and chance, over all rows and without the class. They are
        ``probe_after`` and ``chance`` unless ``within_classes``.
    within_before, within_after, within_chance : float or None
        The best probe on the input and on the output, and chance, within all the classes of ``y``, whatever
        the constraint. None without ``y``, or if no class has two groups with enough rows to probe.
    distortion : float
        The mean squared change over the total variance. NaN if the output has other columns than the input.
    neighbors_kept : float
        The share of each row's 10 nearest rows, by cosine, that are still so after the edit.
    accuracy_before, accuracy_after : float or None
        A fresh logistic regression's cross-validated accuracy on ``y``. None without ``y``.
    majority_rate : float or None
        The accuracy of always predicting the most common class.
    fitted_share : float or None
        An estimate of the share of the rows that the eraser was fitted on. None if the audit cannot tell.
    constraint : str
        The eraser's constraint.
    within_classes : bool
        Whether the probes were given the class, and had to tell the groups apart within it.
    group_names : list of str
        The groups.
    left_out : list of str
        Those with too few rows to probe, in at least one class if ``within_classes``.
    missing_values : dict
        For each sensitive column, the values that were taken as missing, with their counts.
    points : dict of ndarray of shape (n_points, 2)
        The picture ``"before"`` and ``"after"``: some held-out rows, placed by the best probe's scores.
    point_groups : ndarray of shape (n_points,)
        Their groups, as positions in ``group_names``.
    """

    eraser_name: str
    n_rows: int
    probes: pd.DataFrame
    by_group: pd.DataFrame | None
    standard_error: float
    chance: float
    overall_after: float
    overall_chance: float
    within_before: float | None
    within_after: float | None
    within_chance: float | None
    distortion: float
    neighbors_kept: float
    accuracy_before: float | None
    accuracy_after: float | None
    majority_rate: float | None
    fitted_share: float | None
    constraint: str
    within_classes: bool
    group_names: list[str]
    left_out: list[str]
    missing_values: Mapping[Label, Mapping[str, int]]
    points: dict[str, Floats]
    point_groups: Codes

    @property
    def probe_before(self) -> float:
        """The best probe's balanced accuracy on the eraser's input."""
        return float(self.probes["before"].max())

    @property
    def probe_after(self) -> float:
        """The best probe's balanced accuracy on the eraser's output."""
        return float(self.probes["after"].max())

    def plot(self, ax: UserData = None) -> EmbeddingDisplay:
        """Draw the page's picture with matplotlib.

        Parameters
        ----------
        ax : list of two matplotlib Axes, default=None
            None makes a new figure.

        Returns
        -------
        EmbeddingDisplay
            The drawn display.
        """
        return EmbeddingDisplay(self._panels(), self.point_groups, self.group_names).plot(ax)

    def _verdict(self) -> Verdict:
        return Verdict.from_sentences(
            _WORDING.statements("findings", self), _WORDING.statements("caveats", self)
        )

    def _blocks(self) -> list[Block]:
        about_picture = _WORDING.text("picture", len(np.unique(self.point_groups)))
        pictures = [
            ScatterChart(title, about_picture, points, self.point_groups, self.group_names)
            for title, points in self._panels().items()
        ]
        return [
            Title(_WORDING.text("title", self)),
            self._verdict(),
            Figures(list(self._figures())),
            Heading("What the probes read"),
            Charts(pictures),
            *self._tables(),
            Note(_WORDING.text("margin", self)),
            *map(Note, missing_value_notes(self.missing_values)),
            Heading("Method"),
            Facts({"constraint": self.constraint, "groups": ", ".join(self._compared_groups)}),
            Method(_WORDING.text("method")),
            JsonValues({"probe_before": self.probe_before, "probe_after": self.probe_after} | vars(self)),
        ]

    def _figures(self) -> Iterator[Figure]:
        text = _WORDING.text
        yield Figure(
            text("best_probe", self), number(self.probe_after), text("probe", self.chance, self.probe_before)
        )
        if self.within_classes:
            yield Figure(
                "Best probe over all rows", number(self.overall_after), text("probe", self.overall_chance)
            )
        if self.within_after is not None and self._has_other_within:
            yield Figure("Within the classes", number(self.within_after), text("probe_within", self))
        yield Figure("Distortion", number(self.distortion), text("distortion"))
        yield Figure("Neighbours kept", f"{self.neighbors_kept:.0%}", text("neighbors"))
        if self.accuracy_after is not None:
            yield Figure("Task accuracy", number(self.accuracy_after), text("accuracy", self))

    def _tables(self) -> Iterator[ReportTable]:
        if self.by_group is not None:
            yield ReportTable(_WORDING.text("by_group", self), self.by_group, BY_GROUP_HEADINGS)
        headings = {"before": "before", "after": "after"}
        yield ReportTable(_WORDING.text("probes", self), self.probes.rename_axis("probe"), headings)

    def _panels(self) -> dict[str, Floats]:
        if self.by_group is not None:
            worst = printable(self.by_group["probe_after"].idxmax())
            return {f"{when.title()}: {worst}": xy for when, xy in self.points.items()}
        return {f"{when.title()}: {self.probes[when].idxmax()}": xy for when, xy in self.points.items()}

    @property
    def _compared_groups(self) -> list[str]:
        return self.group_names if self.by_group is None else list(map(printable, self.by_group.index))

    @property
    def _n_errors(self) -> float:
        """The standard errors in a margin, with Bonferroni's correction where several groups were probed."""
        return MARGIN if self.by_group is None else float(norm.isf(norm.sf(MARGIN) / len(self.by_group)))

    @property
    def _margin(self) -> float:
        return self._n_errors * self.standard_error

    @property
    def _readable_groups(self) -> list[str]:
        """Those of ``by_group`` that are read clearly better than by chance, the most readable first."""
        if self.by_group is None:
            return []
        table = self.by_group.sort_values("probe_after", ascending=False)
        is_readable = table["probe_after"] - self.chance > self._n_errors * table["standard_error"]
        return table.index[is_readable].tolist()

    @property
    def _has_other_within(self) -> bool:
        """Whether ``within_after`` was measured apart from ``probe_after``."""
        return self.accuracy_after is not None and self.constraint != EQUALIZED_ODDS.name

    @property
    def _state(self) -> str:
        """How well the groups are hidden, by the best probe's accuracy above chance."""
        before = self.probe_before - self.chance
        after = self.probe_after - self.chance
        if after <= self._margin and not self._readable_groups:
            was_readable = before > self._margin
            if self._margin > MAX_MARGIN or (was_readable and after > MOSTLY_HIDDEN * before):
                return "undecided"
            return "hidden" if was_readable else "never readable"
        if after < MOSTLY_HIDDEN * before:
            return "mostly hidden"
        return "partly hidden" if after < PARTLY_HIDDEN * before else "still readable"

    @property
    def _is_mainly_nonlinear(self) -> bool:
        """Whether the linear probes get under half as far above chance as the best."""
        return self.probes.loc[LINEAR, "after"].max() - self.chance < (self.probe_after - self.chance) / 2

    @property
    def _harms_the_task(self) -> bool:
        if self.accuracy_before is None or self.accuracy_after is None or self.majority_rate is None:
            return False
        lost = self.accuracy_before - self.accuracy_after
        return lost > max(MAX_LOST_SHARE * (self.accuracy_before - self.majority_rate), MIN_LOST_ACCURACY)
