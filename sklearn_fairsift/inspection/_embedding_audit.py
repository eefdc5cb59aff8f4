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
from .._data import Floats, Sample, Table, capped_sample, cross, read_sample
from .._validation import draw_seed, warn
from ..exceptions import FittedRowsWarning
from ._embedding_report import N_NEIGHBORS, NOTABLE_FITTED_SHARE, EmbeddingReport
from ._fresh_probes import ProbeTask, Reading, principal_components, standardized
from ._plot._shared import group_names

#: The most rows that the probes use, and that the cost is measured on. A kernel machine is quadratic in them.
MAX_ROWS = 6000
#: The trees' principal components take cubic time in the columns.
MAX_COLUMNS = 4096
#: The kernel machine is fitted for each pair of groups.
MAX_PROBED_GROUPS = 100
#: A group with fewer rows, in a class if groups are compared within classes, cannot be learnt and tested.
LEAST_GROUP_ROWS = 12
_POINTS_DRAWN = 600


def audit_embedding(
    eraser: Any, X: Any, *, sensitive_features: Any, y: Any = None, random_state: Any = None
) -> EmbeddingReport:
    """Measure how well fresh probes read the groups before and after an eraser, and what its edit costs.

    A logistic regression, a neural network, an RBF SVM and boosted trees are trained on two thirds of the
    rows and scored on the rest. See :doc:`/erasing`.

    Parameters
    ----------
    eraser : fitted transformer
        One of this package's erasers, or anything with ``transform``.
    X : array-like or DataFrame of shape (n_samples, n_features)
        Rows that the eraser was not fitted on. A few thousand give a close estimate, and at most 6,000 are
        used. The limit is 4,096 columns.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections. The limit is 100 groups.
    y : array-like of shape (n_samples,), default=None
        The class labels of a task, whose accuracy is then measured before and after. If the eraser's
        ``constraint`` compares groups within classes, so do the probes.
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
    sample = read_sample(Table(X), y, sensitive_features, needs_labels=y is not None)
    if sample.X.shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has {sample.X.shape[1]} columns, and audit_embedding's limit is {MAX_COLUMNS}.")
    seed = draw_seed(random_state)
    rng = np.random.default_rng(seed)
    criterion = get_criterion(getattr(eraser, "constraint", DEMOGRAPHIC_PARITY.name))
    of_class = (DEMOGRAPHIC_PARITY if y is None else criterion).strata(
        sample.classes.tolist(), getattr(eraser, "pos_label", None)
    )
    strata = of_class[sample.labels]
    comparable, left_out = _comparable_rows(sample, strata)
    probed = comparable[
        capped_sample(cross(strata[comparable], sample.groups.codes[comparable]), MAX_ROWS, rng)
    ]
    typical = rng.permutation(len(sample))[:MAX_ROWS]
    rows = np.union1d(probed, typical)
    before, after = _embeddings(eraser, sample.X.take(rows))
    probed_at, typical_at = np.searchsorted(rows, probed), np.searchsorted(rows, typical)

    shares = np.bincount(strata[comparable]) / len(comparable)
    task = ProbeTask.of(before[probed_at], sample.groups.codes[probed], strata[probed], shares)
    embeddings = {"before": before, "after": after}
    readings = {when: task.read(Z[probed_at], seed) for when, Z in embeddings.items()}
    best = {when: max(found.values(), key=lambda each: each.accuracy) for when, found in readings.items()}
    drawn = probed_at[task.tests[0]][:_POINTS_DRAWN]
    points = {when: _picture(best[when], Z[drawn]) for when, Z in embeddings.items()}
    before, after = before[typical_at], after[typical_at]
    accuracy_before, accuracy_after, majority_rate = _task_accuracies(before, after, sample, typical)
    names = group_names(sample.groups)
    return EmbeddingReport(
        eraser_name=type(eraser).__name__,
        n_rows=len(sample),
        probes=pd.DataFrame(
            {when: {k: v.accuracy for k, v in row.items()} for when, row in readings.items()}
        ),
        standard_error=max(each.error for each in best.values()),
        chance=task.chance,
        distortion=_distortion(before, after),
        neighbors_kept=_neighbors_kept(before, after),
        accuracy_before=accuracy_before,
        accuracy_after=accuracy_after,
        majority_rate=majority_rate,
        fitted_share=_fitted_share(eraser, before),
        constraint=criterion.name,
        within_classes=criterion.needs_labels and y is not None,
        group_names=names,
        left_out=[names[code] for code in left_out],
        points=points,
        point_groups=task.groups[task.tests[0]][:_POINTS_DRAWN],
    )


def _comparable_rows(sample: Sample, strata: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of cells that are large enough to probe against another, and the groups that lose rows."""
    groups, is_compared = sample.groups.codes, strata != UNCOMPARED
    sizes = np.zeros((strata.max() + 1, sample.groups.n_groups))
    np.add.at(sizes, (strata[is_compared], groups[is_compared]), 1)
    is_probed = sizes >= LEAST_GROUP_ROWS
    is_probed &= is_probed.sum(axis=1, keepdims=True) > 1
    if not is_probed.any():
        raise ValueError(
            f"The probes need two groups with at least {LEAST_GROUP_ROWS} rows each, in one class if groups "
            "are compared within classes. Pass more rows: a few thousand give a close estimate."
        )
    if (n_groups := is_probed.any(axis=0).sum()) > MAX_PROBED_GROUPS:
        raise ValueError(
            f"sensitive_features makes {n_groups} groups to probe, and the limit is {MAX_PROBED_GROUPS}. "
            "Audit one column at a time."
        )
    is_left_out = ((sizes > 0) & ~is_probed).any(axis=0) | ~is_probed.any(axis=0)
    return np.flatnonzero(is_compared & is_probed[strata, groups]), np.flatnonzero(is_left_out)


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


def _picture(reading: Reading, Z: Floats) -> Floats:
    """Where a probe puts the rows. Two groups need one axis, and the other is the rows' main one."""
    scores = reading.scores[: len(Z)]
    scores = scores - scores.mean(axis=1, keepdims=True)
    if scores.shape[1] > 2:
        return principal_components(scores, 2)
    return np.column_stack([scores[:, 1], principal_components(Z, 1)])


def _distortion(before: Floats, after: Floats) -> float:
    total = before.var(axis=0).sum()
    if before.shape != after.shape or total == 0:
        return np.nan
    return float(np.square(after - before).sum(axis=1).mean() / total)


def _neighbors_kept(before: Floats, after: Floats) -> float:
    search = NearestNeighbors(n_neighbors=N_NEIGHBORS, metric="cosine")
    old, new = (search.fit(Z).kneighbors(return_distance=False) for Z in (before, after))
    return float((old[:, :, None] == new[:, None, :]).any(axis=2).mean())


def _task_accuracies(before: Floats, after: Floats, sample: Sample, rows: NDArray[np.intp]) -> list[Any]:
    """A logistic regression's cross-validated accuracy on each embedding, and that of the commonest class."""
    labels = sample.labels[rows]
    if len(sample.classes) == 0:
        return [None, None, None]
    folds = ProbeTask.of(before, labels, np.zeros_like(labels), np.ones(1)).folds
    tests, accuracies = [folds == fold for fold in np.unique(folds)], []
    if any(np.ptp(labels[~test]) == 0 for test in tests):
        raise ValueError("y needs two classes with several rows each. Leave it out if there is no task.")
    for Z in map(standardized, (before, after)):
        model, n_right = LogisticRegression(C=0.1, max_iter=200), 0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            for test in tests:
                n_right += (model.fit(Z[~test], labels[~test]).predict(Z[test]) == labels[test]).sum()
        accuracies.append(float(n_right / len(labels)))
    return [*accuracies, float(np.bincount(labels).max() / len(labels))]


def _fitted_share(eraser: Any, rows: Floats) -> float | None:
    reference = getattr(eraser, "reference_", None)
    share = None if reference is None else reference.fitted_share(rows)
    if share is not None and share >= NOTABLE_FITTED_SHARE:
        warn(
            f"About {share:.0%} of the rows of X were among those that the eraser was fitted on, where it "
            "hides more than on new rows. Audit it on rows that were held out.",
            FittedRowsWarning,
        )
    return share
