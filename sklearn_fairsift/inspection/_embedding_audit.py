"""An audit of an eraser: what is left to read, and what the edit cost."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array

from .._criteria import DEMOGRAPHIC_PARITY, UNCOMPARED, get_criterion
from .._data import UNKNOWN, Floats, Sample, Table, read_sample
from .._learning._folds import deal_folds
from .._learning._probe_views import principal_axes, standardize
from .._learning._probes import MIN_CELL_ROWS, ProbeTask, best_probe, comparable_rows, run_probes
from .._validation import draw_seed
from ._embedding_report import N_NEIGHBORS, EmbeddingReport
from ._plot._shared import group_names

#: The most rows that the probes use, and that the cost is measured on. A kernel machine is quadratic in them.
MAX_ROWS = 6000
#: The principal components take cubic time in the columns.
MAX_COLUMNS = 4096
#: The kernel machine is fitted for each pair of groups.
MAX_PROBED_GROUPS = 100
#: Folds are scored until this many rows have been, which leaves a standard error near 0.015.
_ENOUGH_ROWS = 1500
#: Real data holds some repeats, so a smaller share of fitted rows is let pass.
_MOST_FITTED_SHARE = 0.05
_POINTS_DRAWN = 600


def audit_embedding(
    eraser: Any,
    X: Any,
    *,
    sensitive_features: Any,
    y: Any = None,
    sample_weight: Any = None,
    clusters: Any = None,
    missing_groups: str = "error",
    random_state: Any = None,
) -> EmbeddingReport:
    """Measure how well fresh probes read the groups before and after an eraser, and what its edit costs.

    Eleven kinds of classifier, from linear and quadratic discriminants to a neural network and trees, are
    cross-validated on the rows. See :doc:`/erasing`.

    Parameters
    ----------
    eraser : fitted transformer
        One of this package's erasers, or anything with ``transform``.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Rows that the eraser was not fitted on; those that it recognises are refused. A few thousand give a
        close estimate, and at most 6,000 are used. The limit is 4,096 columns.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections. The limit is 100 groups.
    y : array-like of shape (n_samples,), default=None
        The class labels of a task, whose accuracy is then measured before and after. If the eraser's
        ``constraint`` compares groups within classes, so do the probes.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows. Only their proportions matter.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person or the text. A probe is scored only on clusters that it did not
        see, and its standard error allows for them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", a row whose group is missing counts in the costs, and is not probed.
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
    sample = read_sample(
        Table(X),
        y,
        sensitive_features,
        sample_weight=sample_weight,
        clusters=clusters,
        missing_groups=missing_groups,
        needs_labels=y is not None,
    )
    if sample.X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {sample.X.shape[1]} columns, and audit_embedding's limit is {MAX_COLUMNS}.")
    rng = np.random.default_rng(draw_seed(random_state))
    criterion = get_criterion(getattr(eraser, "constraint", DEMOGRAPHIC_PARITY.name))
    of_class = (DEMOGRAPHIC_PARITY if y is None else criterion).strata(
        sample.classes.tolist(), getattr(eraser, "pos_label", None)
    )
    strata = of_class[sample.labels]
    within_classes = criterion.needs_labels and y is not None
    task, left_out = _probe_task(sample, strata, rng)
    overall = _probe_task(sample, np.zeros_like(strata), rng)[0] if within_classes else task
    weights = sample.row_weights
    typical = np.sort(rng.permutation(np.flatnonzero(weights))[:MAX_ROWS])
    rows = np.unique(np.concatenate([task.rows, overall.rows, typical]))
    embeddings = dict(zip(("before", "after"), _embeddings(eraser, sample.X.take(rows)), strict=True))

    def take(when: str, some: NDArray[np.intp]) -> Floats:
        return embeddings[when][np.searchsorted(rows, some)]

    before, after = take("before", typical), take("after", typical)
    fitted_share = _fitted_share(eraser, before)
    readings = {when: list(run_probes(task, take(when, task.rows))) for when in embeddings}
    best = {when: max(found, key=lambda each: each.accuracy) for when, found in readings.items()}
    unaided = best_probe(overall, take("after", overall.rows)) if within_classes else best["after"]
    drawn = rng.permutation(len(task.test))[:_POINTS_DRAWN]
    drawn_rows, names = task.rows[task.test][drawn], group_names(sample.groups)
    accuracy_before, accuracy_after, majority_rate = _task_accuracies(before, after, sample, typical, rng)
    return EmbeddingReport(
        eraser_name=type(eraser).__name__,
        n_rows=len(sample),
        missing_values=sample.groups.missing_values,
        probes=pd.DataFrame({when: {r.name: r.accuracy for r in found} for when, found in readings.items()}),
        standard_error=max(each.standard_error for each in best.values()),
        chance=task.chance,
        overall_after=unaided.accuracy,
        overall_chance=overall.chance,
        distortion=_distortion(before, after, weights[typical]),
        neighbors_kept=_neighbors_kept(before, after, weights[typical]),
        accuracy_before=accuracy_before,
        accuracy_after=accuracy_after,
        majority_rate=majority_rate,
        fitted_share=fitted_share,
        constraint=criterion.name,
        within_classes=within_classes,
        group_names=names,
        left_out=[names[code] for code in left_out],
        points={when: _picture(best[when].scores[drawn], take(when, drawn_rows)) for when in embeddings},
        point_groups=sample.groups.codes[drawn_rows],
    )


def _probe_task(
    sample: Sample, strata: NDArray[np.intp], rng: np.random.Generator
) -> tuple[ProbeTask, NDArray[np.intp]]:
    """The task on the cells that are large enough to probe against another, and the groups that lose rows."""
    groups, rows = sample.groups.codes, comparable_rows(sample, strata)
    if len(rows) == 0:
        raise ValueError(
            f"The probes need two groups with at least {MIN_CELL_ROWS} rows each, in one class if groups "
            "are compared within classes. Pass more rows: a few thousand give a close estimate."
        )
    if (n_groups := len(np.unique(groups[rows]))) > MAX_PROBED_GROUPS:
        raise ValueError(
            f"sensitive_features makes {n_groups} groups to probe, and the limit is {MAX_PROBED_GROUPS}. "
            "Audit one column at a time."
        )
    is_lost = (strata != UNCOMPARED) & (groups != UNKNOWN) & (sample.weights is None or sample.weights > 0)
    is_lost[rows] = False
    left_out = np.union1d(groups[is_lost], np.setdiff1d(np.arange(sample.groups.n_groups), groups[rows]))
    return ProbeTask.from_sample(
        sample, strata, rows, rng, max_rows=MAX_ROWS, min_test_rows=_ENOUGH_ROWS
    ), left_out


def _embeddings(eraser: Any, X: Any) -> tuple[Floats, Floats]:
    """The eraser's input, less its sensitive columns, and its output."""
    after, table = check_array(eraser.transform(X), dtype=np.float64, input_name="the output"), Table(X)
    kept = np.arange(table.shape[1])
    if len(sensitive := getattr(eraser, "sensitive_indices_", ())):
        table = eraser._read_table(X)
        kept = np.delete(np.arange(table.shape[1]), sensitive)
    rows = table.numeric_rows(kept, "audit_embedding")
    rows.check_finite()
    return rows.to_array(np.float64), after


def _picture(scores: Floats, Z: Floats) -> Floats:
    """Where a probe puts the rows. Two groups need one axis, and the other is the rows' main one."""
    scores = scores - scores.mean(axis=1, keepdims=True)
    if scores.shape[1] > 2:
        return _leading(scores, 2)
    return np.column_stack([scores[:, 1], _leading(Z, 1)])


def _leading(rows: Floats, count: int) -> Floats:
    """The first principal components, which are zero where the rows have fewer."""
    rows = rows - rows.mean(axis=0)
    return np.pad(rows @ principal_axes(rows, 1e-12)[1][:, :count], ((0, 0), (0, count)))[:, :count]


def _distortion(before: Floats, after: Floats, weights: Floats) -> float:
    total = weights @ np.square(before - np.average(before, axis=0, weights=weights)).sum(axis=1)
    if before.shape != after.shape or not np.ptp(before, axis=0).any():
        return np.nan
    return float(weights @ np.square(after - before).sum(axis=1) / total)


def _neighbors_kept(before: Floats, after: Floats, weights: Floats) -> float:
    search = NearestNeighbors(n_neighbors=N_NEIGHBORS, metric="cosine")
    old, new = (search.fit(Z).kneighbors(return_distance=False) for Z in (before, after))
    return float(np.average((old[:, :, None] == new[:, None, :]).any(axis=2).mean(axis=1), weights=weights))


def _task_accuracies(
    before: Floats, after: Floats, sample: Sample, rows: NDArray[np.intp], rng: np.random.Generator
) -> list[Any]:
    """A logistic regression's cross-validated accuracy on each embedding, and that of the commonest class."""
    if len(sample.classes) == 0:
        return [None, None, None]
    sample = sample.take(rows)
    weights = sample.row_weights / sample.row_weights.mean()
    labels, folds = sample.labels, deal_folds(sample.labels, sample.cv_groups, 3, rng)
    if any(np.ptp(labels[folds != fold]) == 0 for fold in range(3)):
        raise ValueError("y needs two classes with several rows each. Leave it out if there is no task.")
    model, predicted, accuracies = LogisticRegression(C=0.1, max_iter=200), np.empty_like(labels), []
    for embedding in before, after:
        Z = np.pad(standardize(embedding), ((0, 0), (0, 1)))  # a constant embedding leaves no column
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for test in (folds == fold for fold in range(3)):
                predicted[test] = model.fit(Z[~test], labels[~test], weights[~test]).predict(Z[test])
        accuracies.append(float(np.average(predicted == labels, weights=weights)))
    return [*accuracies, float(np.bincount(labels, weights).max() / weights.sum())]


def _fitted_share(eraser: Any, rows: Floats) -> float | None:
    reference = getattr(eraser, "reference_", None)
    share = None if reference is None else reference.fitted_share(rows)
    if share is not None and share >= _MOST_FITTED_SHARE:
        raise ValueError(
            f"About {share:.0%} of the rows of X were among those that the eraser was fitted on, where it "
            "hides more than on new rows. Audit it on rows that were held out."
        )
    return share
