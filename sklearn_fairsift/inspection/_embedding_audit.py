"""An audit of an eraser: what is left to read, and what the edit cost."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._criteria import DEMOGRAPHIC_PARITY, UNCOMPARED, get_criterion
from .._data import UNKNOWN, Codes, Floats, Sample, Table, UserData, classes_needed, read_sample
from .._learning._probe_views import MIN_VARIANCE_SHARE, principal_axes
from .._learning._probes import MIN_CELL_ROWS, ProbeTask, best_probe, comparable_rows, run_probes
from .._validation import check_option, draw_seed
from ..metrics._probe_data import dense
from ._edit_costs import TaskAccuracy, distortion, neighbors_kept, task_accuracy
from ._embedding_report import BY_GROUP_HEADINGS, EmbeddingReport
from ._names import group_names

#: The probes and the costs use at most this many rows. The search for neighbours is quadratic in them.
MAX_ROWS = 6000
#: The principal components take cubic time in the columns.
MAX_COLUMNS = 4096
#: The quadratic discriminant factors a covariance for each group.
MAX_PROBED_GROUPS = 100
#: With this many test rows, the standard error is near 0.015.
MIN_TEST_ROWS = 1500
#: Real data holds some duplicate rows, so a smaller share of fitted rows is let pass.
MAX_FITTED_SHARE = 0.05
#: More points would hide each other in the picture.
MAX_POINTS = 600


class _Embeddings(NamedTuple):
    """Some ``rows`` of a sample, in order, before and after the edit."""

    rows: Codes
    before: Floats
    after: Floats

    def at(self, when: str, rows: Codes) -> Floats:
        embedding = self.before if when == "before" else self.after
        return embedding[np.searchsorted(self.rows, rows)]


class _Tasks(NamedTuple):
    """Some groups to be told apart: as the eraser's constraint compares them, over all rows, and by class."""

    main: ProbeTask
    overall: ProbeTask
    by_class: ProbeTask | None


class _ProbeResults(NamedTuple):
    """What the probes read in one comparison, under the names of the report's attributes."""

    figures: dict[str, float]
    probes: pd.DataFrame
    points: dict[str, Floats]
    drawn_rows: Codes


def audit_embedding(
    eraser: BaseEstimator,
    X: UserData,
    *,
    sensitive_features: UserData,
    y: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    missing_groups: str = "error",
    intersectional: bool = True,
    random_state: int | np.random.RandomState | None = None,
) -> EmbeddingReport:
    """Measure how well fresh probes read the groups before and after an eraser, and what its edit costs.

    Eight kinds of classifier, from linear and quadratic discriminants to a neural network and trees, are
    cross-validated on the rows. See :doc:`/erasing`.

    Parameters
    ----------
    eraser : fitted transformer
        One of this package's erasers, or anything with ``transform``.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Rows that the eraser was not fitted on; those that it recognises are refused. A few thousand give a
        close estimate, and at most 6,000 are used. The limit is 4,096 columns.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections. The limit is 100 groups.
    y : array-like of shape (n_samples,), default=None
        The class labels of a task. Its accuracy, and the best probe within its classes, are then measured
        before and after. If the eraser's ``constraint`` compares groups within classes, so do all the probes.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows. Only their proportions matter.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person or the text. A probe is scored only on clusters that it did not
        see, and its standard error allows for them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", a row whose group is missing counts in the costs, and is not probed.
    intersectional : bool, default=True
        If False, each yes-or-no column of ``sensitive_features`` is probed against its complement, and each
        value of any other column against the rest. The report has the highest figures, and ``by_group``.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and the probes.

    Returns
    -------
    EmbeddingReport
        The figures and a verdict. Print it, or call ``to_html``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_fairsift import SUPProjector, audit_embedding
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.choice(["F", "M"], 1300)
    >>> X = rng.normal(size=(1300, 20)) + 0.8 * (sex == "F")[:, None]
    >>> eraser = SUPProjector().fit(X[:1000], sensitive_features=sex[:1000])
    >>> report = audit_embedding(eraser, X[1000:], sensitive_features=sex[1000:], random_state=0)
    >>> report.probe_before > 0.9, report.probe_after < 0.6
    (True, True)
    """
    if not hasattr(eraser, "transform"):
        raise TypeError(
            f"eraser must be a fitted transformer, and a {type(eraser).__name__} has no transform."
        )
    check_option("intersectional", intersectional, (True, False))
    criterion = get_criterion(getattr(eraser, "constraint", DEMOGRAPHIC_PARITY.name))
    reason = (
        f"The audit measures a classifier's accuracy on y, and the eraser has constraint={criterion.name!r}. "
        "Bin a continuous y, or leave it out."
    )
    with classes_needed(None if y is None else reason):
        sample = read_sample(
            Table(X),
            y,
            sensitive_features,
            sample_weight=sample_weight,
            clusters=clusters,
            missing_groups=missing_groups,
            needs_labels=y is not None,
            overlapping=not intersectional,
        )
    if sample.X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"X has {sample.X.shape[1]} columns, and audit_embedding's limit is {MAX_COLUMNS}. Reduce them "
            "before the eraser, for example with TruncatedSVD."
        )
    rng = np.random.default_rng(draw_seed(random_state))
    within_classes = criterion.needs_labels and y is not None
    strata = np.zeros(len(sample), dtype=np.intp)
    if within_classes:
        strata = criterion.strata(sample.classes.tolist(), getattr(eraser, "pos_label", None))[sample.labels]
    is_overlapping = not intersectional and len(sample.groups.columns) > 1
    comparisons = _each_against_the_rest(sample) if is_overlapping else {"all": sample}
    tasks = {name: own for name, each in comparisons.items() if (own := _probe_tasks(each, strata, rng))}
    if not tasks:
        raise ValueError(
            f"The probes need two groups with at least {MIN_CELL_ROWS} rows each, in one class if groups "
            "are compared within classes. Pass more rows: a few thousand give a close estimate."
        )

    typical_rows = np.sort(rng.permutation(np.flatnonzero(sample.row_weights))[:MAX_ROWS])
    probed_rows = [task.rows for own in tasks.values() for task in own if task is not None]
    embeddings = _embed(eraser, sample.X, np.unique(np.concatenate([typical_rows, *probed_rows])))
    before = embeddings.at("before", typical_rows)
    after = embeddings.at("after", typical_rows)
    fitted_share = _fitted_share(eraser, before)
    accuracy = TaskAccuracy() if y is None else task_accuracy(before, after, sample.take(typical_rows), rng)

    results = {name: _run_probes(own, embeddings, rng) for name, own in tasks.items()}
    figures = pd.DataFrame({name: result.figures for name, result in results.items()}).T
    highest = figures.max().to_dict()
    worst = figures["probe_after"].idxmax()
    names = group_names(comparisons[worst].groups)
    if is_overlapping:
        left_out = [name for name, each in comparisons.items() if len(_left_out(each, strata))]
    else:
        left_out = [names[code] for code in _left_out(sample, strata)]
    return EmbeddingReport(
        eraser_name=type(eraser).__name__,
        n_rows=len(sample),
        missing_values=sample.groups.missing_values,
        probes=pd.concat(result.probes for result in results.values()).groupby(level=0, sort=False).max(),
        by_group=figures.filter(BY_GROUP_HEADINGS).dropna(axis=1, how="all") if is_overlapping else None,
        chance=highest["chance"],
        overall_after=highest["overall_after"],
        overall_chance=highest["overall_chance"],
        within_before=_or_none(highest["within_before"]),
        within_after=_or_none(highest["within_after"]),
        within_chance=_or_none(highest["within_chance"]),
        standard_error=float(figures.loc[worst, "standard_error"]),
        distortion=distortion(before, after, sample.row_weights[typical_rows]),
        neighbors_kept=neighbors_kept(before, after, sample.row_weights[typical_rows]),
        accuracy_before=accuracy.before,
        accuracy_after=accuracy.after,
        majority_rate=accuracy.majority_rate,
        fitted_share=fitted_share,
        constraint=criterion.name,
        within_classes=within_classes,
        group_names=names,
        left_out=left_out,
        points=results[worst].points,
        point_groups=comparisons[worst].groups.codes[results[worst].drawn_rows],
    )


def _or_none(figure: float) -> float | None:
    return None if np.isnan(figure) else figure


def _each_against_the_rest(sample: Sample) -> dict[str, Sample]:
    """The sample with two groups: those of each yes-or-no column, or one value of a column and its others."""
    comparisons = {}
    for column in sample.groups.columns:
        [name] = column.names
        labels = [f"{name}={label}" for label in column.labels]
        if column.n_groups <= 2:
            comparisons[str(name)] = replace(column, labels=labels)
            continue
        for code, label in enumerate(labels):
            codes = np.where(column.codes == UNKNOWN, UNKNOWN, column.codes == code)
            comparisons[label] = replace(column, codes=codes, labels=[f"not {label}", label])
    if len(comparisons) > MAX_PROBED_GROUPS:
        raise _too_many_groups(len(comparisons))
    return {name: replace(sample, groups=groups) for name, groups in comparisons.items()}


def _too_many_groups(n_groups: int) -> ValueError:
    return ValueError(
        f"sensitive_features makes {n_groups} groups to probe, and the limit is {MAX_PROBED_GROUPS}. "
        "Audit fewer columns at a time, or pass intersectional=False if they overlap."
    )


def _probe_tasks(sample: Sample, strata: Codes, rng: np.random.Generator) -> _Tasks | None:
    """The tasks of one comparison, which are one object where they coincide. None if the rows are too few."""
    main = _probe_task(sample, strata, rng)
    if main is None:
        return None
    overall = _probe_task(sample, np.zeros_like(strata), rng) if strata.any() else main
    if len(sample.classes) == 0:
        return _Tasks(main, main, None)
    by_class = main if np.array_equal(strata, sample.labels) else _probe_task(sample, sample.labels, rng)
    return _Tasks(main, overall or main, by_class)


def _probe_task(sample: Sample, strata: Codes, rng: np.random.Generator) -> ProbeTask | None:
    """The task on the cells that are large enough to probe against another, if there are any."""
    rows = comparable_rows(sample, strata)
    if len(rows) == 0:
        return None
    if (n_groups := len(np.unique(sample.groups.codes[rows]))) > MAX_PROBED_GROUPS:
        raise _too_many_groups(n_groups)
    return ProbeTask.from_sample(sample, strata, rows, rng, max_rows=MAX_ROWS, min_test_rows=MIN_TEST_ROWS)


def _left_out(sample: Sample, strata: Codes) -> Codes:
    """The groups that are not probed, in some stratum or in all."""
    groups = sample.groups.codes
    probed = comparable_rows(sample, strata)
    is_lost = (strata != UNCOMPARED) & (groups != UNKNOWN) & (sample.row_weights > 0)
    is_lost[probed] = False
    return np.union1d(groups[is_lost], np.setdiff1d(np.arange(sample.groups.n_groups), groups[probed]))


def _run_probes(tasks: _Tasks, embeddings: _Embeddings, rng: np.random.Generator) -> _ProbeResults:
    """Train the probes of one comparison, before and after the edit."""
    main, overall, by_class = tasks
    drawn = rng.permutation(len(main.test))[:MAX_POINTS]
    drawn_rows = main.rows[main.test[drawn]]
    figures = {"chance": main.chance, "overall_chance": overall.chance, "standard_error": 0.0}
    figures["within_chance"] = np.nan if by_class is None else by_class.chance
    accuracies = {}
    points = {}

    def best_accuracy(task: ProbeTask | None, when: str) -> float:
        if task is None:
            return np.nan
        if task is main:
            return figures[f"probe_{when}"]
        return best_probe(task, embeddings.at(when, task.rows)).accuracy

    for when in ("before", "after"):
        results = list(run_probes(main, embeddings.at(when, main.rows)))
        best = max(results, key=lambda result: result.accuracy)
        accuracies[when] = {result.name: result.accuracy for result in results}
        points[when] = _picture(best.scores[drawn], embeddings.at(when, drawn_rows))
        figures[f"probe_{when}"] = best.accuracy
        figures[f"within_{when}"] = best_accuracy(by_class, when)
        figures["standard_error"] = max(figures["standard_error"], best.standard_error)
    figures["overall_after"] = best_accuracy(overall, "after")
    return _ProbeResults(figures, pd.DataFrame(accuracies), points, drawn_rows)


def _embed(eraser: BaseEstimator, table: Table, rows: Codes) -> _Embeddings:
    """The eraser's input, less its sensitive columns, and its output."""
    X = table.take(rows)
    after = check_array(eraser.transform(X), accept_sparse=True, dtype=np.float64, input_name="the output")
    sensitive = getattr(eraser, "sensitive_indices_", [])
    table = eraser._read_table(X) if len(sensitive) else Table(X)
    before = table.numeric_rows(np.setdiff1d(np.arange(table.shape[1]), sensitive), "audit_embedding")
    before.check_finite()
    return _Embeddings(rows, before.to_array(np.float64), np.asarray(dense(after)))


def _fitted_share(eraser: BaseEstimator, rows: Floats) -> float | None:
    reference = getattr(eraser, "reference_", None)
    share = None if reference is None else reference.fitted_share(rows)
    if share is not None and share >= MAX_FITTED_SHARE:
        raise ValueError(
            f"About {share:.0%} of the rows of X were among those that the eraser was fitted on, where it "
            "hides more than on new rows. Audit it on rows that were held out."
        )
    return share


def _picture(scores: Floats, Z: Floats) -> Floats:
    """Where a probe puts the rows. Two groups need one axis, and the other is the rows' main one."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    if scores.shape[1] > 2:
        return _leading_components(scores, 2)
    return np.column_stack([scores[:, 1], _leading_components(Z, 1)])


def _leading_components(rows: Floats, count: int) -> Floats:
    """The first principal components, which are zero where the rows have fewer."""
    centered = rows - rows.mean(axis=0)
    _, axes = principal_axes(centered, MIN_VARIANCE_SHARE)
    components = centered @ axes[:, :count]
    return np.pad(components, ((0, 0), (0, count - components.shape[1])))
