"""The result of ``audit_embedding``, in words and as a page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from .._criteria import EQUALIZED_ODDS, get_criterion
from .._data import Codes, Floats, Label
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
from ._names import criterion_name, missing_value_notes
from ._plot._embedding import EmbeddingDisplay

#: A page of search results holds about this many rows.
N_NEIGHBORS = 10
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
_METHOD = (
    "A probe is a fresh classifier that is trained to tell the groups apart, and scored on rows that it did "
    "not see. Its balanced accuracy is the mean over the groups of the share that it gets right. A probe "
    "shows what can be read, and no probe proves that nothing can."
)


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

    def _verdict(self) -> Verdict:
        if damage := self._damage():
            sentences = [damage, self._cost(), self._removal(), *self._scope()]
        else:
            sentences = [self._removal(), *self._scope(), self._cost()]
        if self.fitted_share is None:
            sentences.append("The audit cannot tell whether the eraser was fitted on these rows.")
        if self.left_out:
            where = " in at least one class" if self.within_classes else ""
            sentences.append(f"Too few rows{where} to probe: {_first_few(self.left_out)}.")
        return Verdict(" ".join(sentences))

    def plot(self, ax: Any = None) -> EmbeddingDisplay:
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

    def _blocks(self) -> list[Block]:
        axes = "the best probe's two main scores"
        if len(np.unique(self.point_groups)) == 2:
            axes = "the best probe's score (across) and the embedding's first principal component (up)"
        groups = self.group_names
        title = f"Audit of {self.eraser_name} on {self.n_rows:,} rows in {len(groups)} groups"
        caption = f"Balanced accuracy of each fresh probe{self._within}"
        tables = []
        if self.by_group is not None:
            groups = list(map(printable, self.by_group.index))
            title = f"Audit of {self.eraser_name} on {self.n_rows:,} rows in {len(groups)} overlapping groups"
            caption += ", for the group that it reads best"
            by_group = f"The best probe for each group against the other rows{self._within}"
            tables.append(ReportTable(by_group, self.by_group, BY_GROUP_HEADINGS))
        tables.append(
            ReportTable(caption, self.probes.rename_axis("probe"), {"before": "before", "after": "after"})
        )
        return [
            Title(title),
            self._verdict(),
            Figures(self._figures()),
            Heading("What the probes read"),
            Charts(
                [
                    ScatterChart(
                        title, f"Held-out rows, placed by {axes}.", xy, self.point_groups, self.group_names
                    )
                    for title, xy in self._panels().items()
                ]
            ),
            *tables,
            Note(
                f"The best probe's figure has a margin of {self._n_errors * self.standard_error:.3f}. "
                "A probe that is trained on more rows may read more."
            ),
            *map(Note, missing_value_notes(self.missing_values)),
            Heading("Method"),
            Facts({"constraint": self.constraint, "groups": ", ".join(groups)}),
            Method(_METHOD),
            JsonValues({"probe_before": self.probe_before, "probe_after": self.probe_after} | vars(self)),
        ]

    def _panels(self) -> dict[str, Floats]:
        if self.by_group is not None:
            worst = printable(self.by_group["probe_after"].idxmax())
            return {f"{when.title()}: {worst}": xy for when, xy in self.points.items()}
        return {f"{when.title()}: {self.probes[when].idxmax()}": xy for when, xy in self.points.items()}

    def _figures(self) -> list[Figure]:
        before = f"{self.probe_before:.3f} before; chance is {self.chance:.3f}"
        figures = [Figure(f"Best probe{self._within}", number(self.probe_after), before)]
        if self.within_classes:
            chance = f"chance is {self.overall_chance:.3f}"
            figures.append(Figure("Best probe over all rows", number(self.overall_after), chance))
        if self.within_after is not None and self._has_other_within:
            context = f"best probe; {self.within_before:.3f} before; chance is {self.within_chance:.3f}"
            figures.append(Figure("Within the classes", number(self.within_after), context))
        figures += [
            Figure("Distortion", number(self.distortion), "mean squared change over total variance"),
            Figure(
                "Neighbours kept",
                f"{self.neighbors_kept:.0%}",
                f"of each row's {N_NEIGHBORS} nearest, by cosine",
            ),
        ]
        if self.accuracy_after is not None:
            context = f"{self.accuracy_before:.3f} before; the commonest class gives {self.majority_rate:.3f}"
            figures.append(Figure("Task accuracy", number(self.accuracy_after), context))
        return figures

    @property
    def _within(self) -> str:
        if not self.within_classes:
            return ""
        if get_criterion(self.constraint).positive_only:
            return " within each class that the constraint compares"
        return " within each class"

    @property
    def _n_errors(self) -> float:
        """The standard errors in a margin, with Bonferroni's correction where several groups were probed."""
        return MARGIN if self.by_group is None else float(norm.isf(norm.sf(MARGIN) / len(self.by_group)))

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

    def _scope(self) -> Iterator[str]:
        """Sentences on what the probes read among other rows than those of the main figure."""
        if self._readable_groups:
            yield f"Against the other rows, a probe clearly reads {_first_few(self._readable_groups)}."
        if self.within_classes:
            yield (
                "Over all rows, where the class itself says something of the group, the best probe scores "
                f"{self.overall_after:.2f} against {self.overall_chance:.2f} by chance."
            )
        elif get_criterion(self.constraint).needs_labels:
            yield (
                f"That is over all rows. Under {criterion_name(self.constraint)} the eraser keeps what the "
                "class says of the group: pass y to probe within the classes."
            )
        if self._has_other_within and self.within_after is None:
            yield "No class of y has enough rows of two groups to probe within it."
        elif self._has_other_within:
            yield (
                f"Within the classes of y, the best probe scores {self.within_after:.2f}, against "
                f"{self.within_before:.2f} before and {self.within_chance:.2f} by chance."
            )

    def _removal(self) -> str:
        margin = self._n_errors * self.standard_error
        before = self.probe_before - self.chance
        after = self.probe_after - self.chance
        within = self._within
        if after <= margin and not self._readable_groups:
            if margin > MAX_MARGIN or (before > margin and after > MOSTLY_HIDDEN * before):
                return f"There are too few rows to tell whether the groups are hidden{within}."
            if before <= margin:
                return f"No probe reads the groups{within}, but none did before the edit either."
            return f"The groups are hidden from these probes{within}: none does clearly better than chance."
        left = after / max(before, after)
        if left < MOSTLY_HIDDEN:
            state = "mostly hidden"
        elif left < PARTLY_HIDDEN:
            state = "partly hidden"
        else:
            state = "still readable"
        best = self.probes["after"].idxmax()
        sentence = (
            f"The groups are {state}{within}: the best probe ({best}) scores {self.probe_after:.2f}, against "
            f"{self.probe_before:.2f} before and {self.chance:.2f} by chance."
        )
        if left >= MOSTLY_HIDDEN and self.probes.loc[LINEAR, "after"].max() - self.chance < after / 2:
            sentence += " A linear model reads much less, so what is left is mainly nonlinear."
        return sentence

    def _damage(self) -> str:
        """A sentence on what the edit destroyed, or nothing if that is not much."""
        harms = []
        if self.distortion > MAX_DISTORTION:
            harms.append(
                f"its distortion is {self.distortion:.2f}, where replacing every row by the mean gives 1"
            )
        if (
            self.accuracy_before is not None
            and self.accuracy_after is not None
            and self.majority_rate is not None
        ):
            lost = self.accuracy_before - self.accuracy_after
            if lost > max(MAX_LOST_SHARE * (self.accuracy_before - self.majority_rate), MIN_LOST_ACCURACY):
                harms.append(f"the task loses {lost:.2f} of its accuracy")
        return f"The edit does great damage: {', and '.join(harms)}." if harms else ""

    def _cost(self) -> str:
        sentence = f"The edit keeps {self.neighbors_kept:.0%} of each row's nearest neighbours"
        if self.accuracy_after is None:
            return f"{sentence}."
        change = f"from {self.accuracy_before:.2f} to {self.accuracy_after:.2f}"
        return f"{sentence}, and the task's accuracy goes {change}."


def _first_few(names: list[str], count: int = 5) -> str:
    listed = ", ".join(map(printable, names[:count]))
    return listed if len(names) <= count else f"{listed} and {len(names) - count} more"
