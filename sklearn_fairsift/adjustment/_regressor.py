"""Any regressor, with its predictions adjusted until the groups' distributions are close."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from .._base import atomic_fit
from .._data import Floats
from .._learning._comparison import Comparison, ObservedRates
from .._learning._search import Search, penalised
from .._learning._solver import Tolerance, gap_of
from .._validation import draw_seed
from ._base import Adjuster, check_share, read_values, require_method
from ._crossfit import row_weights
from ._warnings import warn_if_nearly_constant, warn_if_outside

#: The values that an adjusted prediction can take. Rounding to them loses under 1% of its variance.
N_LEVELS = 32
#: The unrounded predictions' distributions are compared at this many quantiles.
_FINE_LEVELS = 500
_LLOYD_STEPS = 10
#: Errors are measured in this many steps between levels, which is about a standard deviation.
_STEPS = 8
#: The temperature, as a share of the gain lost in moving one level. Smoothing must not blur two levels.
_SMOOTHING = 0.15


class FairRegressor(RegressorMixin, Adjuster):
    """Your own regressor, with its predictions adjusted until the groups' distributions are close.

    Whatever threshold is later put on the predictions, the shares of two groups above it then differ by at
    most ``max_gap``. Adjusted predictions take one of 32 values. By default :meth:`predict` does not need the
    groups: the rule infers them from the other columns, and uses that inference. See
    :doc:`/methods/adjustment`.

    Parameters
    ----------
    estimator : regressor or Pipeline, default=None
        It gets ``X`` as you pass it, less ``sensitive_columns``. None means scikit-learn's boosted trees,
        which here take strings and missing values. A :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted: give :meth:`fit` rows that it has never seen.
    sensitive_columns : list of str or int, default=None
        Names or positions of the columns of ``X`` that hold the groups. Several mean their intersections.
        Otherwise pass ``sensitive_features`` to :meth:`fit`.
    max_gap : float, default=0.03
        The largest Kolmogorov-Smirnov distance allowed between two groups' predictions. Predictions that are
        within it already are left as they are.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means 30 small boosted trees, or a logistic regression for
        sparse ``X``.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`predict` needs them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row trains the model, and the distance is measured on those whose group is known.
    cv : int or cross-validation splitter, default=3
        The folds. A splitter must test each row exactly once.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and each model that has no seed of its own.

    Attributes
    ----------
    gap_ : float
        The Kolmogorov-Smirnov distance on held-out rows.
    levels_ : ndarray or None
        The values that a prediction can take, or None if no adjustment was needed.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    estimators_, group_estimators_ : list
        The folds' models of the target and of the group. New rows get the mean of their predictions.
    n_features_in_ : int
        Columns of ``X``, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn_fairsift import FairRegressor
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.integers(2, size=2000)
    >>> X = rng.normal(size=(2000, 2)) + np.outer(sex, [2, 0])
    >>> model = FairRegressor(LinearRegression(), random_state=0)
    >>> model.fit(X, X.sum(axis=1), sensitive_features=sex).gap_ < 0.05
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        sensitive_columns: Any = None,
        max_gap: float = 0.03,
        group_estimator: Any = None,
        filter_input: bool = True,
        missing_groups: str = "error",
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sensitive_columns = sensitive_columns
        self.max_gap = max_gap
        self.group_estimator = group_estimator
        self.filter_input = filter_input
        self.missing_groups = missing_groups
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None) -> Self:
        """Cross-fit the models, and find the rule.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Sparse ones need an ``estimator`` that takes them.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the models, the squared error and the distributions.
        sensitive_features : array-like or DataFrame of shape (n_samples,) or (n_samples, n_columns),
        default=None
            The groups, if they are not ``sensitive_columns``.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._check_shared_parameters()
        require_method("estimator", self.estimator, "predict")
        tolerance = Tolerance(gap=check_share("max_gap", self.max_gap))
        sample = self._read_sample(X, y, sensitive_features, sample_weight=sample_weight, needs_labels=False)
        rng, weights, cells = (
            np.random.default_rng(draw_seed(self.random_state)),
            row_weights(sample),
            sample.cells,
        )
        (predicted,), joint, _ = self._cross_fit(sample, read_values(y, len(sample)), cells, rng)

        cuts = _quantiles(predicted, weights, _FINE_LEVELS)
        fine = ObservedRates(cells, _distributions(len(cuts) + 1))
        self.levels_, self.gap_ = None, gap_of(fine(cuts.searchsorted(predicted)))
        if self.gap_ <= tolerance.gap or np.ptp(predicted) == 0:
            return self
        self.levels_ = _place_levels(predicted, joint[0], weights, tolerance.gap)
        observed = ObservedRates(cells, _distributions(len(self.levels_)))
        search = Search(self._gains(predicted), joint, weights, observed, temperature=_SMOOTHING / _STEPS**2)
        rule = search.within(tolerance, search.unadjusted)
        self._penalty, self.gap_ = search.penalty(rule), gap_of(rule.measured)
        warn_if_outside(search, tolerance, rule, self.groups_, "Loosen max_gap.")
        warn_if_nearly_constant(rule, search.unadjusted, weights, "Loosen max_gap.")
        return self

    def predict(self, X: Any) -> Floats:
        """Predict each row's target. The same row always gets the same value.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        (predicted,), joint = self._predict_models(self._read_new(X))
        if self.levels_ is None:
            return predicted
        return self.levels_[penalised(self._gains(predicted), joint, self._penalty).argmax(axis=0)]

    def _gains(self, predicted: Floats) -> Floats:
        assert self.levels_ is not None
        unit = _STEPS * np.median(np.diff(self.levels_))
        return -(((predicted - self.levels_[:, None]) / unit) ** 2)


def _distributions(n_levels: int) -> Comparison:
    """The share of each group at or below each level but the last."""
    return Comparison.overall(np.tri(n_levels)[:-1])


def _quantiles(values: Floats, weights: Floats, count: int) -> Floats:
    shares = (np.arange(count) + 0.5) / count
    return np.unique(np.quantile(values, shares, weights=weights, method="inverted_cdf"))


def _place_levels(predicted: Floats, groups: Floats, weights: Floats, gap: float) -> Floats:
    """Levels where the predictions will be: between the groups, if those are far apart.

    Equalising the groups' means shows about where. The looser the gap, the more stay where they are.
    """
    centred, root = (groups - np.average(groups, axis=1, weights=weights)[:, None])[1:].T, np.sqrt(weights)
    slopes = np.linalg.lstsq(centred * root[:, None], predicted * root)[0]
    values, weights = (
        np.r_[predicted - centred @ slopes, predicted],
        np.r_[weights, 2 * gap * weights],
    )
    levels = _quantiles(values, weights, N_LEVELS)
    for _ in range(_LLOYD_STEPS):  # quantiles alone leave the tails too few levels
        nearest = ((levels[1:] + levels[:-1]) / 2).searchsorted(values)
        totals = np.bincount(nearest, weights)
        levels = np.bincount(nearest, weights * values)[totals > 0] / totals[totals > 0]
    return levels if len(levels) > N_LEVELS / 2 else np.linspace(values.min(), values.max(), N_LEVELS)
