"""The result of a comparison."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from .._report import (
    Block,
    Chart,
    Charts,
    Heading,
    Listing,
    Note,
    Report,
    Span,
    SpanChart,
    Table,
    Title,
    Values,
    Verdict,
    numbers,
    printable,
)
from ._method import method
from ._plot._comparison import ComparisonDisplay
from ._report import AuditReport
from ._tables import headings
from ._verdict import is_constant, limitations
from ._wording import gap_name, listed, missing_value_notes, size

#: The verdict describes this many candidates, the best first. The tables have all.
MAX_DESCRIBED = 3
_PAIRED = (
    "The candidates decided the same rows, so the intervals for their differences from the baseline are "
    "paired."
)
_UNPAIRED = "The interval for a difference in fairness runs between the ends of the two candidates' own."
_ESTABLISHED = (
    "The intervals are widened for the number of candidates, so that they hold for the best one too. A "
    "candidate is fairer if its whole interval is on the fairer side of 0, and comparable if its whole "
    "interval for the loss of performance is within the margin. Finding no alternative does not show that "
    "none exists."
)


def pairable(report: AuditReport) -> list[str]:
    """The figures of fairness that are plain rates of one set of groups, and so can be paired."""
    if report.controls or (len(report.views) > 1 and not report.intersectional):
        return []
    return ["gap", "impact_ratio"] if report.reference is None else ["gap"]


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonReport(Report):
    """What :func:`~sklearn_fairsift.compare` found. It prints as text, and shows itself in a notebook.

    Attributes
    ----------
    table : DataFrame
        A row for each candidate, with its ``accuracy`` and ``balanced_accuracy`` or its ``r2``, any other
        score, its ``gap``, its ``impact_ratio`` if a class is favourable, and its ``status``. Each figure
        less the baseline's is in a column such as ``gap_difference``. The ends of 95% intervals are in
        columns such as ``gap_low`` and ``gap_difference_high``. ``changed`` is the share of predictions that
        differ from the baseline's. ``fairer`` and ``comparable`` say whether it is established as less
        discriminatory, and as no more than ``margin`` worse.
    changes : dict of DataFrame
        For each candidate but the baseline, a row for each group: its ``count``, the share of its predictions
        that ``changed``, and the shares that ``gained`` and ``lost`` the favourable class. If no class is
        favourable, there is the share that moves to each. Regressors have the shares that are ``raised`` and
        ``lowered``, and the ``mean_change``.
    reports : dict of AuditReport
        Each candidate's own audit, without scores or leakage.
    parameters : dict of str
        For each candidate that is a model, its class and the parameters that are not at their defaults.
    scoring : str
        The column of the score that performance refers to. It is ``"score"`` for a callable.
    margin, max_loss : float
        How much of that score a candidate may lose and still be comparable.
    """

    table: pd.DataFrame
    changes: dict[Any, pd.DataFrame]
    reports: dict[Any, AuditReport]
    parameters: dict[Any, str]
    scoring: str
    margin: float

    @classmethod
    def _of(cls, table: pd.DataFrame, **fields: Any) -> Self:
        """With the columns that say what is established."""
        report = cls(table, **fields)
        if report._measure == "gap":
            is_fairer = table["gap_difference_high"] < 0
        else:
            is_fairer = table["impact_ratio_difference_low"] > 0
        table = table.assign(
            fairer=is_fairer & ~np.array([is_constant(each) for each in report.reports.values()])
        )
        if report._baseline.has_labels:
            table = table.assign(comparable=table[f"{report.scoring}_difference_low"] >= -report.margin)
        return replace(report, table=table)

    @property
    def max_loss(self) -> float:
        return self.margin

    @property
    def alternatives(self) -> list[Any]:
        """The candidates that are established as both fairer and comparable, the fairest first.

        Without labels, only the first can be established. A candidate that gives every row one class is never
        fairer.
        """
        ranked = self._ranked()
        return ranked.index[ranked["fairer"] & ranked.get("comparable", True)].tolist()

    def plot(self, ax: Any = None) -> ComparisonDisplay:
        """Plot each candidate's change in performance against its change in the gap or ratio.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        ComparisonDisplay
            The drawn display.
        """
        if self._baseline.has_labels:
            return ComparisonDisplay(self.table, x=self._measure, y=self.scoring, max_loss=self.margin).plot(
                ax
            )
        return ComparisonDisplay(
            self.table, y="impact_ratio" if "impact_ratio" in self.table else "changed"
        ).plot(ax)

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

    def _ranked(self) -> pd.DataFrame:
        return self.table.iloc[1:].sort_values(self._measure, ascending=self._measure == "gap", kind="stable")

    def _verdict(self) -> Verdict:
        first, best = next(iter(self.reports)), self.alternatives
        claim = f"less discriminatory than {_quoted(first)}"
        if self._baseline.has_labels:
            is_accuracy = self.scoring.endswith("accuracy")
            claim += " and about as accurate" if is_accuracy else f" and comparable in {_name(self.scoring)}"
        sentences = [f"No candidate is shown to be {claim}."]
        if best:
            sentences = [f"{listed(list(map(_quoted, best)))} {'is' if len(best) == 1 else 'are'} {claim}."]
        rows = dict(zip(self._ranked().index, self._ranked().to_dict("records"), strict=True))
        sentences += [
            self._describe(name, rows[name]) for name in list(dict.fromkeys([*best, *rows]))[:MAX_DESCRIBED]
        ]
        if not self._baseline.has_labels:
            sentences.append("There are no labels, so accuracy was not compared.")
        limits = {name: limitations(report) for name, report in self.reports.items()}
        shared = [limit for limit in limits[first] if all(limit in own for own in limits.values())]
        sentences += [
            f"{_quoted(name)}: {limit}"
            for name, own in limits.items()
            for limit in own
            if limit not in shared
        ]
        return Verdict(" ".join(sentences + shared))

    def _describe(self, name: Any, row: dict[str, Any]) -> str:
        def change(column: str) -> str:
            value, low, high = ("+" * x[0].isdigit() + x for x in numbers(*_difference(row, column)))
            return f"the {_name(column)} by " + (
                "an unknown amount" if value == "n/a" else f"{value} ({low} to {high})"
            )

        sentence = f"{_quoted(name)} changes {change(self._measure)}"
        if self._baseline.has_labels:
            sentence += f" and {change(self.scoring)}"
            if not row["comparable"]:
                is_sure = _difference(row, self.scoring)[2] < -self.margin
                sentence += (
                    f", which {'is' if is_sure else 'may be'} a loss"
                    + f" of more than {self.margin:g}" * (self.margin > 0)
                )
        status = self.reports[name].status
        return sentence + ("." if status is None else f"; its status is {status}.")

    def _blocks(self) -> list[Block]:
        baseline = self._baseline
        described = {
            printable(name): self.parameters.get(name, "given as predictions") for name in self.reports
        }
        performance = {"scoring": self.scoring, "margin": self.margin} if baseline.has_labels else {}
        pairing = _PAIRED if self._measure in pairable(baseline) else _UNPAIRED
        reports = {name: report._values() for name, report in self.reports.items()}
        return [
            Title(f"Comparison of {len(self.reports)} candidates on {size(baseline)}"),
            self._verdict(),
            Heading("How the candidates differ"),
            Charts(list(self._charts())),
            Heading("Tables"),
            *[Listing("The candidates and their parameters", described)] * bool(self.parameters),
            *self._tables(),
            *[Note(f"A row gains or loses class {baseline.pos_label}.")] * baseline.has_favourable_class,
            *map(Note, missing_value_notes(baseline.missing_values)),
            *method(baseline, f"{pairing} {_ESTABLISHED}", **performance),
            Values(
                {"alternatives": self.alternatives, "max_loss": self.margin}
                | vars(self)
                | {"reports": reports}
            ),
        ]

    def _tables(self) -> Iterator[Table]:
        baseline, first = self._baseline, _quoted(self.table.index[0])
        scores = self.scoring, "balanced_accuracy" if self.scoring == "accuracy" else "accuracy"
        figures = {column: _name(column) for column in [*scores, "gap", "impact_ratio"]}
        caption = f"Each candidate's {gap_name(baseline)}"
        caption += f", and impact ratio for class {baseline.pos_label}" * baseline.has_favourable_class
        own = figures | headings("status" * (baseline.status is not None))
        yield Table(f"{caption} (95% intervals in brackets)", self.table, own)
        found = self.table.iloc[1:].assign(
            **{
                c: self.table[c].map({True: "yes", False: "not established"})
                for c in ("fairer", "comparable")
                if c in self.table
            }
        )
        differences = {f"{column}_difference": figures[column] for column in (self._measure, self.scoring)}
        yield Table(f"Differences from {first}", found, differences | headings("changed fairer comparable"))
        others = {
            f"{column}_difference": name
            for column, name in figures.items()
            if column not in (self._measure, self.scoring)
        }
        if any(column in found for column in others):
            yield Table(f"Other differences from {first}", found, others, folded=True)
        for name, table in self.changes.items():
            shown = {column: column.replace("mean_", "mean ") for column in table} | headings("count")
            caption = f"What {_quoted(name)} changes for each group"
            yield Table(caption, table, shown, ["count"], folded=name not in self.alternatives)

    def _charts(self) -> Iterator[Chart]:
        baseline, measure, first = self._baseline, self._measure, _quoted(self.table.index[0])
        rows = list(zip(map(printable, self.table.index), self.table.to_dict("records"), strict=True))
        limit = baseline.tolerance if measure == "gap" else baseline.min_ratio
        note = "Bars are 95% intervals." + (
            "" if limit is None else f" The dashed line is the limit, {limit:g}."
        )
        spans = [
            Span(name, row[measure], row[f"{measure}_low"], row[f"{measure}_high"], report.status or "")
            for (name, row), report in zip(rows, self.reports.values(), strict=True)
        ]
        yield SpanChart(
            gap_name(baseline).capitalize() if measure == "gap" else "Impact ratio", note, spans, limit
        )
        tests = [(measure, "fairer", 0.0, "Green is established as fairer.")]
        within = f"Green is established as comparable: right of the dashed line, at {-self.margin:zg}."
        for column, finding, rule, note in (
            tests + [(self.scoring, "comparable", -self.margin, within)] * baseline.has_labels
        ):
            spans = [Span(name, *_difference(row, column), "pass" * row[finding]) for name, row in rows[1:]]
            yield SpanChart(f"Change in the {_name(column)}", f"Against {first}. {note}", spans, rule)
        if baseline.task != "regression":
            spans = [Span(name, row["changed"], 0, row["changed"]) for name, row in rows[1:]]
            yield SpanChart("Decisions changed", "As a share of all rows.", spans)


def _difference(row: dict[str, Any], column: str) -> tuple[float, float, float]:
    return row[f"{column}_difference"], row[f"{column}_difference_low"], row[f"{column}_difference_high"]


def _name(column: str) -> str:
    return {"r2": "R²", "roc_auc": "AUC", "f1": "F1"}.get(column, column.replace("_", " "))


def _quoted(name: Any) -> str:
    return f"'{printable(name)}'"
