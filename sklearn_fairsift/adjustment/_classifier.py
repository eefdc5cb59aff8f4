"""Any probabilistic classifier, with its decisions adjusted to a tolerance."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from .._base import atomic_fit
from .._data import Cells, Floats, Sample
from .._learning._calibration import calibrated
from .._learning._comparison import Comparison, ObservedRates
from .._learning._search import Search, penalised
from .._learning._solver import Tolerance, gap_of, ratio_of
from .._validation import check_number, draw_seed, listing, warn
from ..exceptions import AmbiguousInputWarning, FairsiftWarning
from ._base import Adjuster, check_share, check_size, require_method
from ._crossfit import hold_out, row_weights, unlabelled
from ._front import front_table, loosest_confirmed, trace_front
from ._warnings import is_nearly_constant, warn_if_nearly_constant, warn_if_outside, warn_if_unstable

#: The share of the rows that tests the rule, under ``confidence``.
_TEST_SHARE = 0.4
#: The argmax is smoothed over this share of the spread of the gains, and never less than the floor.
_SMOOTHING, _LEAST_TEMPERATURE = 0.03, 1e-3
#: A frozen model that makes less than this share of a constant guess's errors has probably seen the rows.
_TOO_FEW_ERRORS = 0.03


class FairClassifier(ClassifierMixin, Adjuster):
    """Your own classifier, with its decisions adjusted until the groups' rates are within a tolerance.

    The model is fitted once for each fold. Then the most accurate deterministic rule within the tolerance is
    found from its held-out probabilities. By default :meth:`predict` does not need the groups: the rule
    infers them from the other columns, and uses that inference. See :doc:`/methods/adjustment`.

    There is no ``predict_proba``, because the inner model's probabilities are not fair.

    Parameters
    ----------
    estimator : classifier or Pipeline with ``predict_proba``, default=None
        It gets ``X`` as you pass it, less ``sensitive_columns``. None means scikit-learn's boosted trees,
        which here take strings and missing values. A :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted: give :meth:`fit` rows that it has never seen.
    sensitive_columns : list of str or int, default=None
        Names or positions of the columns of ``X`` that hold the groups. Several mean their intersections.
        Otherwise pass ``sensitive_features`` or ``group_probabilities`` to :meth:`fit`.
    constraint : {"equalized_odds", "equal_opportunity", "demographic_parity"}, default="equalized_odds"
        The rates that must be close: true and false positive, true positive only, or selection.
    max_gap : float, default=0.03
        The largest difference allowed between two groups' rates.
    min_ratio : float, default=None
        If given, it replaces ``max_gap``: each group's rate must be at least this share of the highest. The
        four-fifths rule is ``constraint="demographic_parity", min_ratio=0.8``.
    confidence : float, default=None
        If given, such as 0.95, 40% of the rows are kept from the fit to show that the tolerance holds in the
        population at that level. If they cannot, :meth:`fit` raises and says about how many rows it needs.
    class_weight : dict or "balanced", default=None
        What a right decision is worth in each class. "balanced" maximises balanced accuracy.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`predict` needs them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row trains the model, and the rates are measured on those whose group is known.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and each model that has no seed of its own.

    Other Parameters
    ----------------
    pos_label : label, default=None
        The class whose rates ``"equal_opportunity"`` and ``min_ratio`` compare. None is the greater of two.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. It gets ``X`` less ``sensitive_columns``, and the class as a last
        numeric column unless the constraint is demographic parity. None means 30 small boosted trees, or a
        logistic regression for sparse ``X``.
    cv : int or cross-validation splitter, default=3
        The folds. A splitter must test each row exactly once.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.

    Attributes
    ----------
    front_ : DataFrame
        What each tolerance costs.
    gap_, ratio_ : float
        The gap, and the lowest ratio of two groups' rates, of the fitted rule on held-out rows.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    estimators_, group_estimators_ : list
        The folds' models of the label and of the group. New rows get the mean of their probabilities.
    n_features_in_ : int
        Columns of ``X``, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    See Also
    --------
    sklearn_fairsift.inspection.TradeoffDisplay : Draw ``front_``.
    sklearn_fairsift.IterativeSifting : A network whose embedding is fair too.

    Examples
    --------
    >>> from sklearn_fairsift import FairClassifier
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> model = FairClassifier(sensitive_columns=["sex"], constraint="demographic_parity", random_state=0)
    >>> model.fit(X[:3000], y[:3000]).gap_ < 0.04
    True
    >>> model.score(X[3000:6000].drop(columns="sex"), y[3000:6000]) > 0.82
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "sensitive_features": True,
        "group_probabilities": True,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        sensitive_columns: Any = None,
        constraint: str = "equalized_odds",
        max_gap: float | None = 0.03,
        min_ratio: float | None = None,
        confidence: float | None = None,
        class_weight: Any = None,
        pos_label: Any = None,
        group_estimator: Any = None,
        filter_input: bool = True,
        missing_groups: str = "error",
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.confidence = confidence
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.group_estimator = group_estimator
        self.filter_input = filter_input
        self.missing_groups = missing_groups
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
    ) -> Self:
        """Cross-fit the models, and find the rule.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. Sparse ones need an ``estimator`` that takes them.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the models, the accuracy and the rates.
        sensitive_features : array-like or DataFrame of shape (n_samples,) or (n_samples, n_columns),
        default=None
            The groups, if they are not ``sensitive_columns``.
        group_probabilities : DataFrame or array-like of shape (n_samples, n_groups), default=None
            In place of the groups, each row's probability of each, as from names and addresses.

        Returns
        -------
        self
            The fitted estimator.
        """
        tolerance = self._check_parameters(group_probabilities)
        criterion = replace(self._criterion, by_ratio=self.min_ratio is not None)
        sample = self._read_sample(
            X, y, sensitive_features, sample_weight=sample_weight, group_probabilities=group_probabilities
        )
        if isinstance(y, np.ndarray) and y.ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected. Use ravel.", DataConversionWarning
            )
        self._read_classes(sample)
        comparison = Comparison.of(criterion, self.classes_.tolist(), self.pos_label)
        rng, tested = np.random.default_rng(draw_seed(self.random_state)), None
        if self.confidence is not None:
            if not sample.groups.labels:
                raise ValueError("confidence needs groups: pass sensitive_columns or sensitive_features.")
            sample, tested = map(sample.take, hold_out(sample, _TEST_SHARE, rng))
        cells, weights = self._cells(sample), row_weights(sample)
        check_size(len(sample), cells.shape)
        observed = ObservedRates(cells, comparison)
        outcomes, joint, folds = self._cross_fit(sample, self.classes_[sample.labels], cells, rng)
        self._warn_if_memorised(sample, outcomes)

        gains = self._gains(outcomes)
        centred = gains - gains.mean(axis=0)
        spread = np.sqrt(np.cov(centred, aweights=weights, bias=True).diagonal().mean())
        temperature = max(_SMOOTHING * spread, _LEAST_TEMPERATURE)
        lenient = criterion.needs_labels and not self._reads_groups
        search = Search(gains, joint, weights, observed, temperature=temperature, lenient=lenient)
        rules, chosen = trace_front(search, tolerance, by_ratio=criterion.by_ratio)
        if tested is not None:
            useful = {k: r for k, r in rules.items() if not is_nearly_constant(r, search.unadjusted, weights)}
            chosen = self._confirm(search, useful if chosen in useful else rules, chosen, tolerance, tested)
        rule = rules[chosen]

        self._penalties = np.stack([search.penalty(one) for one in rules.values()])
        self._front = front_table(rules, chosen, sample)
        self.gap_, self.ratio_ = gap_of(rule.measured), ratio_of(rule.measured)
        if self.groups_:
            if tested is None:
                warn_if_unstable(rule, search.unadjusted, folds)
                warn_if_outside(search, tolerance, rule, self.groups_, "front_ shows what can be reached.")
            remedy = "Loosen the tolerance, or pass class_weight='balanced' if a class is rare."
            warn_if_nearly_constant(rule, search.unadjusted, weights, remedy)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Score each class, after the adjustment. Only the decision that the scores imply is fair.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, positive where ``classes_[1]`` is predicted. For more, highest for the
            prediction.
        """
        scores = self._scores(X)
        return scores[1] - scores[0] if len(scores) == 2 else scores.T

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict each row's class. The same row always gets the same one.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        decisions = self._scores(X).argmax(axis=0)
        return self.classes_[decisions]

    def with_tolerance(self, tolerance: float) -> Self:
        """Get the model for another row of ``front_``, without fitting again.

        Parameters
        ----------
        tolerance : float
            A value in that table's ``tolerance`` column.

        Returns
        -------
        FairClassifier
            A fitted copy with that ``max_gap``, or ``min_ratio``. It shares the folds' models with this one.
        """
        front = self.front_
        chosen = np.isclose(front["tolerance"], tolerance, rtol=0, atol=1e-12)
        if self.confidence is not None:
            raise ValueError(
                "With confidence, only the fitted rule is guaranteed. Set the tolerance and refit."
            )
        if not chosen.any():
            raise ValueError(
                f"tolerance must be one of {listing(front['tolerance'], 20)}; got {tolerance!r}."
            )
        other = copy.copy(self).set_params(
            **{"max_gap" if self.min_ratio is None else "min_ratio": tolerance}
        )
        other._front = self._front | {"chosen": chosen}
        other.gap_, other.ratio_ = front.loc[chosen.argmax(), ["gap", "ratio"]].tolist()
        return other

    @property
    def front_(self) -> pd.DataFrame:
        """What each tolerance costs on held-out rows, from the unadjusted model to the strictest rule.

        ``tolerance`` is a value of ``max_gap``, or of ``min_ratio`` if that was given. Beside it are
        ``accuracy``, ``balanced_accuracy``, ``gap`` and ``ratio``, and ``chosen`` marks the fitted rule. The
        rules were tuned on these rows, so the gap on new ones is usually a little larger.
        """
        check_is_fitted(self)
        return pd.DataFrame(self._front)

    def _check_parameters(self, group_probabilities: Any) -> Tolerance:
        self._check_shared_parameters()
        require_method("estimator", self.estimator, "predict_proba")
        check_number("confidence", self.confidence, low=0.5, high=1, also=[None])
        if self.confidence is not None and group_probabilities is not None:
            raise ValueError(
                "confidence needs known groups: with group_probabilities no rate can be counted."
            )
        if self.min_ratio is None:
            return Tolerance(gap=check_share("max_gap", self.max_gap))
        if self.constraint == "equalized_odds":
            warn(
                "With constraint='equalized_odds', min_ratio compares true and false positive rates. For the "
                "ratio of selection rates, as in the four-fifths rule, pass constraint='demographic_parity'.",
                AmbiguousInputWarning,
            )
        return Tolerance(ratio=check_share("min_ratio", self.min_ratio))

    def _read_classes(self, sample: Sample) -> None:
        self.classes_, weights = sample.classes, row_weights(sample)
        totals = np.bincount(sample.labels, weights)
        if np.count_nonzero(totals) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_[totals.argmax()]!r}. Pass rows of at least two."
            )
        known = np.asarray(getattr(self.estimator, "classes_", [])).tolist()
        if isinstance(self.estimator, FrozenEstimator) and set(known) != set(self.classes_.tolist()):
            raise ValueError(
                f"The frozen model predicts {listing(known)}, and y has {listing(self.classes_.tolist())}. "
                "Pass rows of every class, labelled as they were for that model."
            )
        self._class_weights = None
        if self.class_weight is not None:
            with np.errstate(divide="ignore"):
                worth = compute_class_weight(
                    self.class_weight,
                    classes=self.classes_,
                    y=self.classes_[sample.labels],
                    sample_weight=weights,
                )
            worth[totals == 0] = 0
            if not (np.isfinite(worth).all() and worth.min() >= 0 and worth.any()):
                raise ValueError(
                    f"class_weight must be finite, not negative and not all 0; got {self.class_weight}."
                )
            self._class_weights = worth / np.average(worth, weights=totals)

    def _cells(self, sample: Sample) -> Cells:
        return (sample if self._criterion.needs_labels else unlabelled(sample)).cells

    def _gains(self, outcomes: Floats) -> Floats:
        """The model's own decision stands, unless class weights need its probabilities to be right."""
        if self._class_weights is None:
            return outcomes
        return calibrated(outcomes, self._class_calibration) * self._class_weights[:, None]

    def _scores(self, X: Any) -> Floats:
        outcomes, joint = self._predict_models(self._read_new(X))
        return penalised(self._gains(outcomes), joint, self._penalties[self._front["chosen"].argmax()])

    def _confirm(
        self, search: Search, rules: dict[float, Any], asked: float, tolerance: Tolerance, tested: Sample
    ) -> float:
        """The loosest rule, up to the one asked for, that the test rows show to be within the tolerance."""
        outcomes, joint = self._predict_models(tested.X)
        gains, observed = (
            self._gains(outcomes),
            ObservedRates(self._cells(tested), search.observed.comparison),
        )
        keys = list(rules)
        rates = {
            key: observed(penalised(gains, joint, search.penalty(rules[key])).argmax(axis=0))
            for key in reversed(keys[keys.index(asked) :])
        }
        n_rows = len(tested) + len(search.programme.weights)
        return loosest_confirmed(rates, observed.sizes, tolerance, self.confidence, n_rows, self.groups_)

    def _warn_if_memorised(self, sample: Sample, outcomes: Floats) -> None:
        errors, guessed = np.sum(outcomes.argmax(axis=0) != sample.labels), np.bincount(sample.labels).max()
        if isinstance(self.estimator, FrozenEstimator) and errors < _TOO_FEW_ERRORS * (len(sample) - guessed):
            warn(
                f"The frozen model is right on {1 - errors / len(sample):.1%} of these rows. If it was "
                "trained on them, its rates here say nothing about new rows: fit on rows that it has never "
                "seen.",
                FairsiftWarning,
            )
