"""Is a model unfair, or is that noise?"""

from typing import Any

import numpy as np
import pandas as pd

from .._data import encode_groups, encode_labels
from .._validation import check_number
from ..metrics._embedding import embedding_of, transformers_in, unwrap
from ..metrics._mutual_information import MIN_ROWS, make_rng, mutual_information
from ..metrics._probe_data import as_embedding, conditional_entropy, draw
from ._findings import Comparison
from ._outcomes import Outcomes, predict_labels, threshold_of
from ._report import AuditReport
from ._uncertainty import Difference, chance_gap, gap_limits, observed_gap


def audit(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    min_cell_size: int = 1,
    measure_leakage: bool = True,
    random_state: Any = None,
) -> AuditReport:
    """Measure a fitted classifier's accuracy and fairness, and say whether its gap is more than noise.

    Pass rows that the model was neither fitted nor chosen on: on those it looks fairer than it is.

    Parameters
    ----------
    estimator : fitted classifier, Pipeline or search
        Anything with ``predict``. If that takes ``sensitive_features``, as fairlearn's
        ``ThresholdOptimizer`` does, it is given them.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        Whatever ``estimator.predict`` takes.
    y : array-like of shape (n_samples,)
        True labels.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    pos_label : label, default=None
        The class whose rates are shown by group. None means the greater of two classes or, among more, the
        one that sets the gap. The gap does not depend on it.
    min_cell_size : int, default=1
        Leave rates that rest on fewer rows than this out of the gap, its interval and the chance gap.
    measure_leakage : bool, default=True
        Whether to probe the model's embedding, which takes a few seconds. The rest takes milliseconds.
    random_state : int, RandomState instance or None, default=None
        Seeds the chance gap and the probes.

    Returns
    -------
    ~sklearn_fairsift.inspection.AuditReport
        Print it, show it in a notebook, or save it with ``to_html``.

    Examples
    --------
    >>> from sklearn.ensemble import HistGradientBoostingClassifier
    >>> from sklearn_fairsift import audit
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> features = X.select_dtypes("number")
    >>> model = HistGradientBoostingClassifier(random_state=0).fit(features[:5000], y[:5000])
    >>> report = audit(model, features[5000:], y[5000:], sensitive_features=X["sex"][5000:])
    >>> report.verdict
    'The groups differ by more than noise: the ... rate is higher for Male than for Female, by at least ...'
    """
    check_number("min_cell_size", min_cell_size, low=1, integer=True)
    labels, _ = encode_labels(y, n_rows=X.shape[0] if hasattr(X, "shape") else None)
    groups = encode_groups(sensitive_features, n_rows=len(labels), aligned_with={"X": X, "y": y})
    rng = make_rng(random_state)
    predicted = predict_labels(estimator, X, sensitive_features, rng)
    outcomes = Outcomes(y, predicted, groups, pos_label, min_cell_size)

    def describe(difference: Difference) -> Comparison:
        higher, lower = groups.labels[difference.higher], groups.labels[difference.lower]
        return Comparison(*outcomes.kinds[difference.row], higher, lower)

    interval, chance, widest, established = (np.nan, np.nan), np.nan, None, None
    if np.isfinite(outcomes.gap):
        rates, sizes = outcomes.rates, outcomes.sizes
        at_least, at_most = gap_limits(rates, sizes)
        interval = (max(at_least.size, 0.0), min(at_most.size, 1.0))
        chance, widest = chance_gap(rates, sizes, rng), describe(observed_gap(rates, sizes))
        established = describe(at_least) if at_least.size > 0 else None

    leakage, why_no_leakage = None, "not measured"
    if measure_leakage:
        leakage, why_no_leakage = _leakage(estimator, X, groups.codes, labels, draw(rng))
    return AuditReport(
        model_name=type(unwrap(estimator)).__name__,
        accuracy=float(np.mean(outcomes.true == outcomes.predicted)),
        majority_rate=float(np.bincount(labels).max() / len(labels)),
        balanced_accuracy=outcomes.balanced_accuracy,
        threshold=threshold_of(estimator),
        gap=outcomes.gap,
        gap_interval=interval,
        chance_gap=chance,
        gap_pair=widest,
        established_pair=established,
        left_out=outcomes.left_out,
        leakage=leakage,
        max_leakage=conditional_entropy(groups.codes, labels),
        by_class=outcomes.tables(),
        pos_label=outcomes.classes[outcomes.shown],
        min_cell_size=min_cell_size,
        _why_no_leakage=why_no_leakage,
    )


def _leakage(estimator: Any, X: Any, groups: Any, labels: Any, seed: int) -> tuple[float | None, str]:
    """The leakage given the label, or None and the reason."""
    if not transformers_in(estimator):
        return None, "the model has no embedding"
    if len(labels) < MIN_ROWS:
        return None, "too few rows to train a probe"
    Z = embedding_of(estimator, X)
    try:
        as_embedding(Z)
    except ValueError:
        return None, "the classifier's input is not a table of finite numbers"
    return mutual_information(Z, pd.Categorical(groups), y=labels, random_state=seed), ""
