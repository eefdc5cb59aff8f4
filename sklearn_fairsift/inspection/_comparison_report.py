"""The result of a comparison."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._report import (
    Block,
    Chart,
    Charts,
    Heading,
    Note,
    Report,
    Span,
    SpanChart,
    Table,
    Title,
    Values,
    Verdict,
    printable,
)
from . import _wording
from ._method import method
from ._plot._comparison import ComparisonDisplay
from ._report import AuditReport

_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "gap": "gap",
    "impact_ratio": "impact ratio",
}
_PAIRING = (
    "The candidates decided the same rows, so the intervals for their differences from the baseline are "
    "paired. Each holds for one candidate: the best of very many looks somewhat better than it is."
)


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonReport(Report):
    """What :func:`~sklearn_fairsift.compare` found. It prints as text, and shows itself in a notebook.

    Attributes
    ----------
    table : DataFrame
        A row for each candidate, with its ``accuracy``, ``balanced_accuracy``, ``gap``, ``impact_ratio`` and
        ``status``. Each figure less the baseline's is in a column such as ``gap_difference``. The ends of 95%
        intervals are in columns such as ``gap_low`` and ``gap_difference_high``. ``changed`` is the share of
        decisions that differ from the baseline's.
    changes : dict of DataFrame
        For each candidate but the baseline, a row for each group: its ``count``, the share of its decisions
        that ``changed``, and the shares that ``gained`` and ``lost`` the positive class.
    reports : dict of AuditReport
        Each candidate's own audit, without scores or leakage.
    scoring : str
        What "as accurate" refers to.
    max_loss : float
        How much of that score a candidate may lose and still be about as accurate.
    """

    table: pd.DataFrame
    changes: dict[Any, pd.DataFrame]
    reports: dict[Any, AuditReport]
    scoring: str
    max_loss: float

    @property
    def alternatives(self) -> list[Any]:
        """The candidates shown to be less discriminatory than the baseline and about as accurate, best first.

        Without labels, only the first can be shown. A candidate that gives every row one class is never
        listed.
        """
        ranked = self.table.iloc[1:].sort_values(self._measure, ascending=self._measure == "gap")
        return [name for name in ranked.index if self._is_fairer(name) and self._is_as_accurate(name)]

    def _verdict(self) -> Verdict:
        first, *others = self.reports
        claim = (
            f"less discriminatory than {_quoted(first)}"
            + " and about as accurate" * self._baseline.has_labels
        )
        if best := self.alternatives:
            sentences = [f"{' and '.join(map(_quoted, best))} {'is' if len(best) == 1 else 'are'} {claim}."]
        else:
            sentences = [f"No candidate is shown to be {claim}."]
        sentences += [self._describe(name) for name in others]
        if not self._baseline.has_labels:
            sentences.append("There are no labels, so accuracy was not compared.")
        limits = {name: _wording.limitations(report) for name, report in self.reports.items()}
        shared = [limit for limit in limits[first] if all(limit in own for own in limits.values())]
        for name, own in limits.items():
            sentences += [f"{_quoted(name)}: {limit}" for limit in own if limit not in shared]
        return Verdict(" ".join(sentences + shared))

    def plot(self, ax: Any = None) -> ComparisonDisplay:
        """Plot each candidate's change in accuracy against its change in the gap or ratio.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ComparisonDisplay
            The drawn display.
        """
        if not self._baseline.has_labels:
            return ComparisonDisplay(self.table, x="gap", y="impact_ratio").plot(ax)
        return ComparisonDisplay(self.table, x=self._measure, y=self.scoring, max_loss=self.max_loss).plot(ax)

    def _blocks(self) -> list[Block]:
        headings = {"count": "rows", "changed": "changed", "gained": "gained", "lost": "lost"}
        reports = {name: report.to_dict() for name, report in self.reports.items()}
        return [
            Title(self._title),
            self._verdict(),
            Heading("How the candidates differ"),
            Charts(self._pictures()),
            Heading("Tables"),
            *self._tables(),
            *(
                Table(f"The share of each group's decisions that {_quoted(name)} changes", table, headings)
                for name, table in self.changes.items()
            ),
            Note(f"A row gains or loses class {self._baseline.pos_label}."),
            *method(self._baseline, _PAIRING, scoring=self.scoring, max_loss=self.max_loss),
            Values({"alternatives": self.alternatives} | vars(self) | {"reports": reports}),
        ]

    @property
    def _baseline(self) -> AuditReport:
        return next(iter(self.reports.values()))

    @property
    def _measure(self) -> str:
        return (
            "impact_ratio"
            if self._baseline.tolerance is None and self._baseline.min_ratio is not None
            else "gap"
        )

    @property
    def _title(self) -> str:
        size = f"{self._baseline.n_rows:,} rows in {len(self._baseline.by_group)} groups"
        return f"Comparison of {len(self.reports)} candidates on {size}"

    def _span(self, name: Any, column: str, tone: str = "") -> Span:
        row = self.table.iloc[list(self.reports).index(name)]
        return Span(printable(name), row[column], row[f"{column}_low"], row[f"{column}_high"], tone)

    def _is_fairer(self, name: Any) -> bool:
        change = self._span(name, f"{self._measure}_difference")
        is_better = change.high < 0 if self._measure == "gap" else change.low > 0
        return is_better and not _wording.is_constant(self.reports[name])

    def _is_as_accurate(self, name: Any) -> bool:
        return (
            not self._baseline.has_labels
            or self._span(name, f"{self.scoring}_difference").low >= -self.max_loss
        )

    def _describe(self, name: Any) -> str:
        def change(column: str) -> str:
            _, value, low, high, _ = self._span(name, f"{column}_difference")
            amount = "an unknown amount" if pd.isna(value) else f"{value:+.3f} ({low:+.3f} to {high:+.3f})"
            return f"the {_NAMES[column]} by {amount}"

        sentence = f"{_quoted(name)} changes {change(self._measure)}"
        if self._baseline.has_labels:
            sentence += f" and {change(self.scoring)}"
            if not self._is_as_accurate(name):
                is_sure = self._span(name, f"{self.scoring}_difference").high < -self.max_loss
                sentence += f", which {'is' if is_sure else 'may be'} a loss of more than {self.max_loss:g}"
        status = self.reports[name].status
        return sentence + ("." if status is None else f"; its status is {status}.")

    def _tables(self) -> list[Table]:
        own = _NAMES | ({} if self._baseline.status is None else {"status": "status"})
        differences = {f"{column}_difference": name for column, name in _NAMES.items()} | {
            "changed": "decisions changed"
        }
        caption = (
            f"The {_wording.criterion_name(self._baseline.constraint)} gap, and the impact ratio for class "
        )
        caption += f"{printable(self._baseline.pos_label)} (95% intervals in brackets)"
        return [
            Table(caption, self.table, own),
            Table(f"Paired differences from {_quoted(self.table.index[0])}", self.table[1:], differences),
        ]

    def _pictures(self) -> list[Chart]:
        first, *others = self.reports
        baseline, pictures = self._baseline, []
        limit = baseline.tolerance if self._measure == "gap" else baseline.min_ratio
        spans = [
            self._span(name, self._measure, report.status or "") for name, report in self.reports.items()
        ]
        note = "Bars are 95% intervals." + (
            "" if limit is None else f" The dashed line is the limit, {limit:g}."
        )
        pictures.append(SpanChart(_NAMES[self._measure].capitalize(), note, spans, limit))
        note = f"Paired against {_quoted(first)}."
        spans = [self._span(name, f"{self._measure}_difference") for name in others]
        pictures.append(SpanChart(f"Change in the {_NAMES[self._measure]}", note, spans, rule=0))
        if baseline.has_labels:
            note += f" Right of the dashed line, at {-self.max_loss:g}, is about as accurate."
            spans = [self._span(name, f"{self.scoring}_difference") for name in others]
            pictures.append(SpanChart(f"Change in the {_NAMES[self.scoring]}", note, spans, -self.max_loss))
        shares = zip(others, self.table["changed"].iloc[1:], strict=True)
        spans = [Span(printable(name), changed, 0, changed) for name, changed in shares]
        return [*pictures, SpanChart("Decisions changed", "As a share of all rows.", spans)]


def _quoted(name: Any) -> str:
    return f"'{printable(name)}'"
