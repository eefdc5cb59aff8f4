"""Is there a less discriminatory model that is about as accurate?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._criteria import get_criterion
from .._validation import check_number, check_option
from ..metrics._embedding import predict_with_groups
from ..metrics._mutual_information import make_rng
from ..metrics._probe_data import draw
from . import _models, _paired
from ._audit import findings_of
from ._comparison_report import ComparisonReport
from ._counts import Decisions, share
from ._disparity import SELECTION, Disparity, Exclusion, RateRows, rows_of
from ._log import Question
from ._reading import read_logs
from ._report import AuditReport
from ._status import Interval, Requirement

SCORES = ("accuracy", "balanced_accuracy")


def compare(
    candidates: Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: Any = None,
    scoring: str = "accuracy",
    max_loss: float = 0.01,
    sample_weight: Any = None,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    random_state: Any = None,
) -> ComparisonReport:
    """Say whether any classifier is less discriminatory than the first, and about as accurate.

    The candidates decide the same rows, so the intervals for their differences are paired: the noise that
    they share cancels. Pass rows that none was fitted or chosen on. Read more in :doc:`/comparing`.

    Parameters
    ----------
    candidates : dict
        Two or more fitted classifiers, or their predictions, by name. The first is the baseline.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features), or None
        Whatever the models' ``predict`` takes. It may be None if every candidate is a set of predictions.
    y : array-like of shape (n_samples,) or None
        True labels. Without them, only selection rates are compared.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity"}, default=None
        Which gap to compare. None means equalized odds, or demographic parity if there are no labels.
    tolerance : float, default=None
        The largest gap that you accept. It gives each candidate a status.
    min_ratio : float, default=None
        The least impact ratio that you accept. If it is given without ``tolerance``, "less discriminatory"
        means a higher ratio, and not a smaller gap.
    pos_label : label, default=None
        The favourable outcome. None means the greater of two classes or, among more, the one that sets the
        baseline's gap.
    scoring : {"accuracy", "balanced_accuracy"}, default="accuracy"
        What "as accurate" refers to. Use the second if a class is rare.
    max_loss : float, default=0.01
        A candidate is about as accurate if its whole interval is above the baseline's score less this.

    Returns
    -------
    ~sklearn_fairsift.inspection.ComparisonReport
        Print it, show it in a notebook, plot it, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group count in the accuracy only.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gaps and ratios.
    min_group_share : float, default=0.0
        Leave groups with less than this share of the rows out of the gaps and ratios.
    random_state : int, RandomState instance or None, default=None
        Seeds the chance gaps, and any model that predicts at random.

    Examples
    --------
    >>> from sklearn_fairsift import compare
    >>> y, sex = [1, 1, 0, 0, 1, 1, 0, 0] * 200, list("ffffmmmm") * 200
    >>> candidates = {"today": [1, 0, 0, 0, 1, 1, 0, 0] * 200, "new": y}
    >>> compare(candidates, None, y, sensitive_features=sex).alternatives
    ['new']
    """
    if not isinstance(candidates, Mapping) or len(candidates) < 2:
        raise ValueError(
            "candidates must be a dict of two or more models or predictions, with the baseline first."
        )
    check_option("scoring", scoring, SCORES)
    check_number("max_loss", max_loss, high=1)
    question = Question(
        constraint, pos_label, Requirement(tolerance, min_ratio), Exclusion(min_cell_size, min_group_share)
    )
    rng = make_rng(random_state)
    predictions = {
        name: _predictions(name, value, X, sensitive_features, rng) for name, value in candidates.items()
    }
    logs = read_logs(
        predictions, X, y, sensitive_features, sample_weight=sample_weight, missing_groups=missing_groups
    )

    reports = {}
    for name, log in logs.items():
        reports[name] = report = AuditReport(**findings_of(log, question, None, rng), model_name=str(name))
        question = replace(question, pos_label=report.pos_label)
    first, lines, changes = next(iter(logs)), [], {}
    for name, log in logs.items():
        line = _own_figures(reports[name])
        if name != first:
            cells = _paired.joint_cells(logs[first].decisions(), log.decisions())
            positive = list(report.by_class).index(report.pos_label)
            line |= _differences(cells, reports[first], reports[name], question.exclusion)
            changes[name] = _changes(*cells, positive, log.groups.index)
            line["changed"] = np.average(cells[0].predicted != cells[1].predicted, weights=cells[0].weights)
        lines.append(line)
    return ComparisonReport(
        table=pd.DataFrame(lines, pd.Index(list(logs), name="candidate", tupleize_cols=False)),
        changes=changes,
        reports=reports,
        scoring=scoring,
        max_loss=max_loss,
    )


def _predictions(name: Any, candidate: Any, X: Any, sensitive_features: Any, rng: np.random.Generator) -> Any:
    if not hasattr(candidate, "predict") and not hasattr(candidate, "fit"):
        return candidate
    if _models.task_of(candidate) == "regression":
        raise TypeError(
            f"Candidate {name!r} is a regressor, and compare takes classifiers. Pass each to audit."
        )
    if X is None:
        raise ValueError(f"Candidate {name!r} is a model, so X is needed.")
    return predict_with_groups(candidate, X, sensitive_features, draw(rng))


def _own_figures(report: AuditReport) -> dict[str, Any]:
    line = {name: getattr(report, name) for name in SCORES if report.has_labels}
    line |= _with_limits("gap", report.gap, report.gap_interval)
    return (
        line
        | _with_limits("impact_ratio", report.impact_ratio, report.impact_ratio_interval)
        | {"status": report.status}
    )


def _differences(
    cells: tuple[Decisions, Decisions], first: AuditReport, second: AuditReport, exclusion: Exclusion
) -> dict[str, float]:
    """Each of the second's figures less the first's, with its interval."""
    positive = list(first.by_class).index(first.pos_label)
    disparities = [Disparity(own, exclusion) for own in cells]

    def sides(rows: RateRows) -> list[_paired.Side]:
        return [_paired.Side(own, d.rates(rows), *rows) for own, d in zip(cells, disparities, strict=True)]

    limits = {
        name: _paired.accuracy_difference(*cells, balanced=name != "accuracy")
        for name in SCORES
        if first.has_labels
    }
    gap = _paired.gap_difference(
        *sides(rows_of(get_criterion(first.constraint), len(first.by_class), positive))
    )
    ratio = _paired.ratio_difference(*sides(RateRows(np.array([SELECTION]), np.array([positive]))))
    limits["gap"] = _within_own(gap, first.gap_interval, second.gap_interval)
    limits["impact_ratio"] = _within_own(ratio, first.impact_ratio_interval, second.impact_ratio_interval)
    line: dict[str, float] = {}
    is_same = np.array_equal(cells[0].predicted, cells[1].predicted)
    for name, (low, high) in limits.items():
        value = getattr(second, name) - getattr(first, name)
        interval = (value, value) if is_same else (np.minimum(low, value), np.maximum(high, value))
        line |= _with_limits(f"{name}_difference", value, interval)
    return line


def _within_own(paired: Interval, first: Interval, second: Interval) -> Interval:
    """The two figures' own intervals bound their difference too, and more tightly if cells are tiny."""
    return np.fmax(paired[0], second[0] - first[1]), np.fmin(paired[1], second[1] - first[0])


def _with_limits(name: str, value: float, interval: Interval) -> dict[str, Any]:
    return {name: value, f"{name}_low": interval[0], f"{name}_high": interval[1]}


def _changes(first: Decisions, second: Decisions, positive: int, index: pd.Index) -> pd.DataFrame:
    def total(amounts: Any) -> Any:
        return np.bincount(first.groups + 1, amounts, minlength=len(index) + 1)[1:]

    was, now = first.predicted == positive, second.predicted == positive
    rows = {"changed": first.predicted != second.predicted, "gained": now & ~was, "lost": was & ~now}
    shares = {name: share(total(first.weights * mask), total(first.weights)) for name, mask in rows.items()}
    return pd.DataFrame({"count": total(first.repeats).round().astype(np.intp)} | shares, index=index)
