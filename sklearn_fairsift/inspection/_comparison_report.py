"""The result of a comparison. ``templates/comparison.txt`` has its sentences."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from .._data import Label, UserData
from .._report import (
    Block,
    Chart,
    Charts,
    Heading,
    JsonValues,
    Listing,
    Note,
    Report,
    ReportTable,
    Span,
    SpanChart,
    Title,
    Verdict,
    numbers,
    printable,
    quoted,
    whole_number,
)
from ._audit_report import AuditReport, method_section
from ._charts import figure_title, span_of
from ._differences import paired_figures
from ._disparities import DISPARITY_FIGURES
from ._names import PAGE, gap_name, missing_value_notes, outside_notes, wording
from ._operating_point import OperatingPoint
from ._plot._comparison import ComparisonDisplay
from ._tables import headings, limits_of
from ._verdict import limitations_of, lopsided

#: The verdict describes this many candidates, the best first. The tables have all.
MAX_DESCRIBED = 3


def measure_of(baseline: AuditReport) -> str:
    """The figure that "less discriminatory" refers to."""
    return "impact_ratio" if list(baseline._limits) == ["impact_ratio"] else "gap"


@dataclass(frozen=True, repr=False, eq=False)
class ComparisonReport(Report):
    """What :func:`~sklearn_fairsift.compare` found. It prints as text, and shows itself in a notebook.

    Attributes
    ----------
    table : DataFrame
        A row for each candidate, with its ``accuracy`` and ``balanced_accuracy`` or its ``r2``, any other
        score, its ``gap``, its ``selection_rate`` and ``impact_ratio`` if a class is favourable, and its
        ``status``. Each figure
        less the baseline's is in a column such as ``gap_difference``. The ends of 95% intervals are in
        columns such as ``gap_low`` and ``gap_difference_high``. ``changed`` is the share of predictions that
        differ from the baseline's. ``fairer`` and ``comparable`` say whether it is established as less
        discriminatory, and as losing no more than ``margin``. ``worse`` says whether it is established as
        more discriminatory.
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
    changes: dict[Label, pd.DataFrame]
    reports: dict[Label, AuditReport]
    parameters: dict[Label, str]
    scoring: str
    margin: float

    @property
    def max_loss(self) -> float:
        return self.margin

    @property
    def alternatives(self) -> list[Label]:
        """The candidates that are established as both fairer and comparable, the fairest first.

        Without labels, only the first can be established. A candidate that gives every row one class is never
        fairer.
        """
        ranked = self._ranked
        return ranked.index[ranked["fairer"] & ranked.get("comparable", True)].tolist()

    def plot(self, ax: UserData = None) -> ComparisonDisplay:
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
            display = ComparisonDisplay(self.table, x=self._measure, y=self.scoring, max_loss=self.margin)
        else:
            display = ComparisonDisplay(
                self.table, y="impact_ratio" if "impact_ratio" in self.table else "changed"
            )
        return display.plot(ax)

    @property
    def _baseline(self) -> AuditReport:
        return next(iter(self.reports.values()))

    @property
    def _operating_point(self) -> OperatingPoint:
        """That of the candidates that have scores."""
        points = (report._operating_point for report in self.reports.values())
        return next((point for point in points if point.argument), OperatingPoint())

    @property
    def _measure(self) -> str:
        return measure_of(self._baseline)

    @property
    def _ranked(self) -> pd.DataFrame:
        return self.table.iloc[1:].sort_values(self._measure, ascending=self._measure == "gap", kind="stable")

    @cached_property
    def _records(self) -> dict[Label, dict[str, float]]:
        return dict(zip(self.reports, self.table.to_dict("records"), strict=True))

    def _verdict(self) -> Verdict:
        baseline = self._baseline
        described = list(dict.fromkeys([*self.alternatives, *self._ranked.index]))[:MAX_DESCRIBED]
        one_class = {name: own for name, report in self.reports.items() if (own := lopsided(report))}
        select_most = [name for name, own in one_class.items() if own.is_favourable]
        findings = _WORDING.statements("findings", self, baseline, list(one_class), select_most, described)
        caveats = _WORDING.statements("context", self, baseline, list(one_class), described)

        limitations = {name: limitations_of(report) for name, report in self.reports.items()}
        shared = [
            text for text in limitations_of(baseline) if all(text in own for own in limitations.values())
        ]
        for name, texts in limitations.items():
            caveats += [f"{quoted(name)}: {text}" for text in texts if text not in shared]
        return Verdict.from_sentences(findings, caveats + shared)

    def _blocks(self) -> list[Block]:
        baseline = self._baseline
        blocks: list[Block] = [
            Title(_WORDING.text("title", self, PAGE.text("size", baseline))),
            self._verdict(),
            Heading("How the candidates differ"),
            Charts(list(self._charts())),
            Heading("Tables"),
        ]
        if self.parameters:
            calls = {
                printable(name): self.parameters.get(name, "given as predictions") for name in self.reports
            }
            blocks.append(Listing("The candidates and their parameters", calls))
        notes = [
            *outside_notes(baseline.tolerance, baseline.min_ratio),
            *_WORDING.statements("notes", baseline),
            *missing_value_notes(baseline.missing_values),
        ]
        method = [
            _WORDING.text("method", self._measure in paired_figures(baseline)),
            *PAGE.statements("method_without_group_tables", baseline),
        ]
        settings = asdict(self._operating_point)
        if baseline.has_labels:
            settings |= {"scoring": self.scoring, "margin": self.margin}
        values = {
            "alternatives": self.alternatives,
            "table": self.table,
            "changes": self.changes,
            "reports": {
                name: {"verdict": report.verdict, "caveats": report.caveats} | report._json_values()
                for name, report in self.reports.items()
            },
            "parameters": self.parameters,
            "scoring": self.scoring,
            "margin": self.margin,
            "max_loss": self.margin,
        }
        return [
            *blocks,
            *self._tables(),
            *map(Note, notes),
            *method_section(baseline, method, **settings),
            JsonValues(values),
        ]

    def _tables(self) -> Iterator[ReportTable]:
        baseline = self._baseline
        first = quoted(self.table.index[0])
        second_score = "balanced_accuracy" if self.scoring == "accuracy" else "accuracy"
        figures = {
            column: _figure_name(column) for column in [self.scoring, second_score, *DISPARITY_FIGURES]
        }

        caption = f"Each candidate's {gap_name(baseline)}"
        if baseline.has_favourable_class:
            caption += f", and impact ratio for class {baseline.pos_label}"
        shown = headings("selection_rate") | figures
        if baseline._limits:
            shown |= headings("status")
        limits = limits_of(baseline.tolerance, baseline.min_ratio)
        yield ReportTable(f"{caption} (95% intervals in brackets)", self.table, shown, limits=limits)

        others = self.table.iloc[1:].copy()
        for column in others.columns.intersection(["fairer", "comparable"]):
            others[column] = others[column].map({True: "yes", False: "not established"})
        others.loc[others["worse"], "fairer"] = "no, worse"
        if baseline.has_labels:
            others.loc[others[f"{self.scoring}_difference_high"] < -self.margin, "comparable"] = "no"
        main = {f"{column}_difference": figures.pop(column) for column in (self._measure, self.scoring)}
        yield ReportTable(
            f"Differences from {first}", others, main | headings("changed", "fairer", "comparable")
        )
        rest = {f"{column}_difference": name for column, name in figures.items()}
        if any(column in others for column in rest):
            yield ReportTable(f"Other differences from {first}", others, rest, folded=True)

        for name, table in self.changes.items():
            shown = {column: column.replace("mean_", "mean ") for column in table} | headings("count")
            caption = f"What {quoted(name)} changes for each group"
            yield ReportTable(
                caption, table, shown, {"count": whole_number}, folded=name not in self.alternatives
            )

    def _charts(self) -> Iterator[Chart]:
        baseline = self._baseline
        measure = self._measure
        note = _WORDING.text
        first, *others = self.reports
        limit = baseline._limits.get(measure)
        spans = [
            span_of(printable(name), record, measure, self.reports[name].status or "")
            for name, record in self._records.items()
        ]
        yield SpanChart(figure_title(baseline, measure), note("own_figures", limit), spans, limit)

        spans = self._difference_spans(measure, {"fairer": "pass", "worse": "fail"})
        yield SpanChart(
            f"Change in the {_figure_name(measure)}", note("fairness_change", first), spans, rule=0
        )
        if baseline.has_labels:
            spans = self._difference_spans(self.scoring, {"comparable": "pass"})
            about = note("score_change", first, self.margin)
            yield SpanChart(f"Change in the {_figure_name(self.scoring)}", about, spans, rule=-self.margin)
        if baseline.task != "regression":
            shares = {printable(name): self._records[name]["changed"] for name in others}
            spans = [Span(name, share, 0, share) for name, share in shares.items()]
            yield SpanChart("Decisions changed", note("changed"), spans)

    def _difference_spans(self, figure: str, tones: dict[str, str]) -> list[Span]:
        """``tones`` has a colour for each column that says what is established."""
        spans = []
        for name, record in list(self._records.items())[1:]:
            tone = next((tone for column, tone in tones.items() if record[column]), "")
            spans.append(span_of(printable(name), record, f"{figure}_difference", tone))
        return spans


def _figure_name(column: str) -> str:
    return {"r2": "R²", "roc_auc": "AUC", "f1": "F1"}.get(column, column.replace("_", " "))


def _signed(*values: float) -> tuple[str, ...]:
    return tuple(f"+{text}" if text[0].isdigit() else text for text in numbers(*values))


_WORDING = wording("comparison", figure_name=_figure_name, signed=_signed)
