"""Is there a less discriminatory model that performs about as well?"""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.metrics import get_scorer

from .._criteria import IMPACT_RATIO, get_criterion
from .._stats import (
    TAIL,
    UNBOUNDED,
    Exclusion,
    Interval,
    PairedTables,
    RateDefinitions,
    group_means,
    largest_gap,
    quantile_cuts,
)
from .._validation import check_number, draw_seed
from ..metrics._embedding import predict_with_groups
from . import _models
from ._assembly import findings_of
from ._comparison_report import ComparisonReport, pairable
from ._favourable import favourable_labels, favourable_name, merge_favourable
from ._findings import MIN_PEOPLE
from ._outcomes import Outcomes, Question
from ._reading import read_logs
from ._report import AuditReport
from ._scoring import N_PARTS, Replay, scores_and_errors
from ._views import stacked, with_limits

#: The scores that the tally gives. Every comparison of classifiers has them.
ACCURACIES = ("accuracy", "balanced_accuracy")


def compare(
    candidates: Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    min_ratio: float | None = None,
    pos_label: Any = None,
    scoring: Any = None,
    margin: float | None = None,
    max_loss: float = 0.01,
    controls: Any = None,
    periods: Any = None,
    reference: Any = None,
    intersectional: bool = True,
    group_probabilities: Any = None,
    assume_group_only: bool = False,
    sample_weight: Any = None,
    clusters: Any = None,
    missing_groups: str = "error",
    min_cell_size: int = 1,
    min_group_share: float = 0.0,
    task: str = "auto",
    random_state: Any = None,
) -> ComparisonReport:
    """Say which models are less discriminatory than the first, and perform about as well.

    The candidates decide the same rows, so the intervals for their differences are paired: the noise that
    they share cancels. They also allow for the number of candidates. Pass rows that none was fitted or chosen
    on. Read more in :doc:`/comparing`.

    Parameters
    ----------
    candidates : dict
        Two or more fitted classifiers or regressors, or their predictions, by name. The first is the
        baseline.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features), or None
        Whatever the models' ``predict`` takes. It may be None if every candidate is a set of predictions.
    y : array-like of shape (n_samples,) or None
        True labels or values. Without them, performance is not compared.
    sensitive_features : array-like, DataFrame or dict of columns, default=None
        Each row's group. Several columns mean their intersections.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity", "false_positive_rate"}, \
default=None
        Which gap to compare. None means equalized odds, or demographic parity for regressors or without
        labels.
    tolerance : float, default=None
        The largest gap that you accept. It gives each candidate a status.
    min_ratio : float, default=None
        The least impact ratio that you accept. If it is given without ``tolerance``, "less discriminatory"
        means a higher ratio, and not a smaller gap.
    pos_label : label or list of labels, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1. The classes of a list count as one, against all the others.
    scoring : str or callable, default=None
        Any scikit-learn scorer. None means accuracy, or R² for regressors. One that reads probabilities, such
        as ``"roc_auc"``, needs every candidate to be a model.
    margin : float, default=None
        How much of that score, in its own units, a candidate may lose. The whole interval for its loss must
        be within this. None means ``max_loss`` for a named score that is at most 1, and otherwise 0.

    Returns
    -------
    ~sklearn_fairsift.inspection.ComparisonReport
        Print it, show it in a notebook, plot it, or save it with ``to_html`` or ``to_dict``.

    Other Parameters
    ----------------
    max_loss : float, default=0.01
        The margin of a score such as accuracy, AUC or R², where ``margin`` is None.
    controls, periods, reference, intersectional
        As in :func:`audit_predictions`. With ``controls`` or ``intersectional=False``, and for a ratio to a
        ``reference``, a difference in fairness is bounded by the candidates' own intervals, which is wider
        than pairing. ``periods`` bear only on the statuses and on ``reports``.
    group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
        Each row's probability of being in each group, as in :func:`audit_predictions`.
    assume_group_only : bool, default=False
        As in :func:`audit_predictions`. It bears on the statuses, and not on the differences.
    sample_weight : array-like of shape (n_samples,), default=None
        Survey weights. The scorer must take them.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person. Every interval allows for a cluster's rows being alike.
    missing_groups : {"error", "ignore"}, default="error"
        With ``"ignore"``, rows of unknown group count in the performance only.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gaps and ratios.
    min_group_share : float, default=0.0
        Leave groups with less than this share of the rows out of the gaps and ratios.
    task : {"auto", "classification", "regression"}, default="auto"
        ``"auto"`` follows the models or, if there are none, the predictions, as in :func:`audit_predictions`.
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
    check_number("margin", margin, also=[None])
    check_number("max_loss", max_loss, high=1)
    if y is None and (margin is not None or scoring not in (None, *ACCURACIES)):
        raise ValueError("scoring and margin compare the candidates' performance, so they need y.")
    if not (isinstance(scoring, str | None) or callable(scoring)):
        raise TypeError(f"scoring must be one scorer, or its name; got {scoring!r}.")
    favourable = favourable_labels(pos_label)
    question = Question.of(
        constraint=constraint,
        pos_label=favourable_name(favourable),
        tolerance=tolerance,
        min_ratio=min_ratio,
        min_cell_size=min_cell_size,
        min_group_share=min_group_share,
        reference=reference,
        assume_group_only=assume_group_only,
        intersectional=intersectional,
        missing_groups=missing_groups,
    )
    seed = draw_seed(random_state)
    models = {
        name: each for name, each in candidates.items() if hasattr(each, "predict") or hasattr(each, "fit")
    }
    task = _task_of(models, X, task)
    logs = read_logs(
        dict(candidates)
        | {name: predict_with_groups(m, X, sensitive_features, seed) for name, m in models.items()},
        X,
        y,
        sensitive_features,
        group_probabilities=group_probabilities,
        sample_weight=sample_weight,
        clusters=clusters,
        controls=controls,
        periods=periods,
        missing_groups=missing_groups,
        intersectional=intersectional,
        task=task,
        known_classes=favourable,
    )
    logs = {name: merge_favourable(log, favourable) for name, log in logs.items()}
    reports = {
        name: AuditReport(
            **findings_of(log, question, None, np.random.default_rng(seed)), model_name=str(name)
        )
        for name, log in logs.items()
    }
    first, *others = logs
    tail, baseline = TAIL / len(others), reports[first]
    lines = [_own_figures(baseline)]
    lines += [
        _own_figures(reports[n]) | _differences(logs[first], logs[n], baseline, reports[n], tail)
        for n in others
    ]
    table = pd.DataFrame(lines, pd.Index(list(logs), name="candidate", tupleize_cols=False))
    scoring = scoring or ("r2" if baseline.task == "regression" else "accuracy")
    score_name = scoring if isinstance(scoring, str) else "score"
    if y is not None and f"{score_name}_difference" not in table:
        scorable = models if len(favourable) == 1 else {}  # a model's own scores are of unmerged classes
        table = table.assign(**_scores(score_name, scoring, logs, scorable, X, tail))
    if margin is None:
        margin = max_loss if isinstance(scoring, str) and not scoring.startswith("neg_") else 0.0
    return ComparisonReport._of(
        table,
        changes={name: _changes_by_column(logs[first], logs[name], baseline) for name in others},
        reports=reports,
        parameters={name: _parameters(model) for name, model in models.items()},
        scoring=score_name,
        margin=margin,
    )


def _task_of(models: Mapping[Any, Any], X: Any, task: str) -> str:
    """The task that was named, or that the models agree on."""
    for name, model in models.items():
        if X is None:
            raise ValueError(f"Candidate {name!r} is a model, so X is needed.")
        own = _models.task_of(model)
        if len({task, own} - {"auto"}) > 1:
            raise TypeError(f"Candidate {name!r} is for {own}, and the comparison is of {task}.")
        task = task if own == "auto" else own
    return task


def _parameters(model: Any) -> str:
    """The model's class and the parameters that are not at their defaults. A search gives what it chose."""
    model = getattr(model, "best_estimator_", model)
    defaults = {
        name: repr(p.default) for name, p in inspect.signature(type(model).__init__).parameters.items()
    }
    given = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    changed = (
        f"{name}={value!r}" for name, value in given.items() if repr(value) != defaults.get(name, "None")
    )
    return " ".join(f"{type(model).__name__}({', '.join(changed)})".split())


def _disparities(report: AuditReport) -> list[str]:
    has_ratio = report.has_favourable_class or (report.task == "regression" and report.controls)
    return ["gap", "impact_ratio"] if has_ratio else ["gap"]


def _own_figures(report: AuditReport) -> dict[str, Any]:
    scores = ["r2"] if report.task == "regression" else ACCURACIES
    line = {name: getattr(report, name) for name in scores if report.has_labels}
    line |= with_limits("gap", report.gap, *report.gap_interval)
    if "impact_ratio" in _disparities(report):
        line |= with_limits("impact_ratio", report.impact_ratio, *report.impact_ratio_interval)
    return line | {"status": report.status}


def _differences(
    old: Outcomes, new: Outcomes, first: AuditReport, second: AuditReport, tail: float
) -> dict[str, float]:
    """Each of the second's figures less the first's, with its interval."""
    exclusion, classes = Exclusion(first.min_cell_size, first.min_group_share), old.classes
    limits, paired_figures = dict.fromkeys(_disparities(first), UNBOUNDED), pairable(first)
    if classes is None and paired_figures:
        limits["gap"] = _distance_difference(old, new, first.gap, second.gap, exclusion, tail)
    elif classes is not None:
        paired = PairedTables.from_sample(old.sample, old.predicted, new.predicted, len(classes), tail)
        for name in limits.keys() & paired_figures:
            criterion = get_criterion(first.constraint) if name == "gap" else IMPACT_RATIO
            measures = RateDefinitions.from_criterion(criterion, classes, first.pos_label)
            limits[name] = paired.disparity(
                measures, exclusion, as_ratio=name != "gap", assume_group_only=first.assume_group_only
            )
        scores = ACCURACIES * first.has_labels
        limits = {name: paired.accuracy(balanced=name != "accuracy") for name in scores} | limits
    is_changed = old.predicted != new.predicted
    line = {"changed": float(np.average(is_changed, weights=old.sample.weights))}
    for name, (low, high) in limits.items():
        value = getattr(second, name) - getattr(first, name)
        if name not in ACCURACIES:  # their own intervals bound it too, and more tightly if cells are tiny
            (a_low, a_high), (b_low, b_high) = (getattr(each, f"{name}_interval") for each in (first, second))
            own = value + (np.array([b_low - a_high, b_high - a_low]) - value) * special.ndtri(
                tail
            ) / special.ndtri(TAIL)
            low, high = np.fmax(low, own[0]), np.fmin(high, own[1])
        ends = (np.minimum(low, value), np.maximum(high, value)) if is_changed.any() else (value, value)
        line |= with_limits(f"{name}_difference", value, *ends)
    return line


def _distance_difference(
    old: Outcomes, new: Outcomes, old_gap: float, new_gap: float, exclusion: Exclusion, tail: float
) -> Interval:
    """Paired on the shares above each model's own quantiles, and widened by what lies between those."""
    levels = [np.searchsorted(quantile_cuts(each.predicted), each.predicted) for each in (old, new)]
    n_levels = max(np.max(levels) + 1, 2)
    paired, measures = (
        PairedTables.from_sample(old.sample, levels[0], levels[1], n_levels, tail),
        RateDefinitions.overall(np.ones((1, 1))),
    )
    measures = measures.above(n_levels)
    low, high = paired.disparity(measures, exclusion)
    missed = np.fmax(
        [
            old_gap - largest_gap(paired.first.rate_values(measures)),
            new_gap - largest_gap(paired.second.rate_values(measures)),
        ],
        0,
    )
    return low - missed[0], high + missed[1]


def _scores(
    name: str, scoring: Any, logs: Mapping[Any, Outcomes], models: Mapping[Any, Any], X: Any, tail: float
) -> dict[str, Any]:
    """The columns of a score that the tally does not give."""
    first = next(iter(logs.values()))

    def decoded(values: Any) -> Any:
        return values if first.classes is None else np.array(first.classes)[values]

    replays = {
        key: Replay(models.get(key), X, log.classes, {"predict": decoded(log.predicted)})
        for key, log in logs.items()
    }
    scores, errors = scores_and_errors(
        get_scorer(scoring), replays, X if callable(scoring) else None, decoded(first.true), first.sample
    )
    n_clusters = N_PARTS if first.sample.clusters is None else first.sample.clusters.max() + 1
    margins = -special.stdtrit(1 / (1 / (N_PARTS - 1) + 1 / max(n_clusters - 1, 1)), tail) * errors
    differences = np.r_[np.nan, scores[1:] - scores[0]]
    return {name: scores} | with_limits(
        f"{name}_difference", differences, differences - margins, differences + margins
    )


def _changes_by_column(old: Outcomes, new: Outcomes, baseline: AuditReport) -> pd.DataFrame:
    columns = old.sample.groups.compared(baseline.intersectional)
    tables = stacked({groups.names[0]: _changes(old.by(groups), new, baseline) for groups in columns})
    return baseline.by_group[["count"]].assign(**tables.set_axis(baseline.by_group.index))


def _changes(old: Outcomes, new: Outcomes, baseline: AuditReport) -> pd.DataFrame:
    """What changes for each group. Without a favourable class, nobody can be said to gain."""
    was, now, rows = old.predicted, new.predicted, old.rows()
    if old.classes is None:
        values = {"raised": now > was, "lowered": now < was, "mean_change": now - was}
    elif baseline.has_favourable_class:
        c = old.classes.index(baseline.pos_label)
        values = {"gained": (now == c) & (was != c), "lost": (was == c) & (now != c)}
    else:
        values = {f"to {label}": (now == c) & (was != c) for c, label in enumerate(old.classes)}
    means = {
        name: group_means(rows, own * 1.0).values[0]
        for name, own in ({"changed": now != was} | values).items()
    }
    table = pd.DataFrame(means)
    table = table.assign(**{name: table[name].clip(0, 1) for name in table if name != "mean_change"})
    if old.classes is None:
        table["mean_change"] = table["mean_change"].mask(rows.n_people() < MIN_PEOPLE)
    return table
