"""Any probabilistic classifier, with its decisions adjusted to a tolerance."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._criteria import positive_class
from .._data import Floats, Sample
from .._learning._calibration import fit_calibration
from .._learning._evidence import Evidence
from .._maps._adjustment import Decision
from .._stats import Requirement
from .._validation import check_number, warn
from ..exceptions import CollapseWarning, ToleranceError
from ._classifying import AdjustedClassifier
from ._held_out import HeldOut, collapse_message
from ._serving import explanation
from ._tuning import DecisionTuner

#: The share that is selected may miss ``selection_rate`` by this much, and this much over the root of the
#: rows.
_RATE_SLACK, _RATE_NOISE = 0.01, 1.5
#: The odds at a threshold are kept within this factor of even, so that no class is worth nothing.
_MOST_ODDS = 1e12


class FairClassifier(AdjustedClassifier):
    """Your own classifier, with its decisions adjusted until the groups' rates are within a tolerance.

    The model is fitted once for each fold. Then the most accurate deterministic rule within the tolerance is
    found from its held-out probabilities. By default :meth:`predict` does not need the groups: the rule
    infers them from the other columns, and uses that inference. See :doc:`/adjusting`.

    Only the decision is fair, so there is no ``predict_proba``. :class:`FairScoreClassifier` has one.

    Parameters
    ----------
    estimator : classifier or Pipeline with ``predict_proba``, default=None
        It gets ``X`` as you pass it, less ``sensitive_columns``. None means scikit-learn's boosted trees,
        which here take strings and missing values. A :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted: give :meth:`fit` rows that it has never seen.
    sensitive_columns : list of str or int, or callable, default=None
        Names or positions of the columns of ``X`` that hold the groups. Otherwise pass
        ``sensitive_features`` or ``group_probabilities`` to :meth:`fit`.
    constraint : str, default=None
        The rates that must be close: true and false positive ("equalized_odds"), true positive
        ("equal_opportunity"), false positive ("false_positive_rate") or selection ("demographic_parity").
        None means selection rates if ``min_ratio`` is given, and otherwise equalized odds.
    max_gap : float, default=0.03
        The largest difference allowed between two groups' rates.
    min_ratio : float, default=None
        If given, it replaces ``max_gap``: each group's rate must be at least this share of the highest. The
        four-fifths rule is ``min_ratio=0.8``.
    selection_rate : float, default=None
        The share of the rows to give the favourable class, which is held together with the tolerance.
    max_odds_shift : float or None, default=9
        No row's odds are multiplied or divided by more than this. At a threshold of 0.5, nobody under 0.1 is
        selected and nobody over 0.9 refused. None lifts the limit.
    class_weight : dict or "balanced", default=None
        What a right decision is worth in each class. "balanced" maximises balanced accuracy. None starts
        from the model's own threshold.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`predict` needs them.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and each model that has no seed of its own.

    Other Parameters
    ----------------
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the
        labels are True and False, 0 and 1, or -1 and 1.
    confidence : float, default=None
        If given, such as 0.95, 40% of the rows are kept from the fit to show that the tolerance holds in the
        population at that level. If they cannot, :meth:`fit` raises and says about how many rows it needs.
    intersectional : bool, default=True
        Whether several sensitive columns make one set of groups, their combinations. If False, the groups of
        each column are compared among themselves, as for overlapping identity terms.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row trains the model, and the rates are measured on those whose group is known.
    group_columns : list of str or int, default=None
        The only columns from which the rule may infer the group. None is all but ``sensitive_columns``.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means 40 small boosted trees, a forest for over 12 groups, or
        a logistic regression for sparse ``X`` and texts.
    cv : int or cross-validation splitter, default=3
        The folds. The rule learns from the rows that get tested.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.

    Attributes
    ----------
    gap_, ratio_ : float
        The gap, and the lowest ratio of two groups' rates, on rows that tuned neither the models nor
        the rule. They are NaN without groups.
    gap_interval_ : tuple of float
        The gap's 95% interval.
    status_ : {"pass", "inconclusive"} or None
        Whether the whole interval is within the tolerance. If none of it is, :meth:`fit` raises.
    front_ : DataFrame
        What each tolerance costs.
    threshold_ : float
        For two classes, the ``score`` of :meth:`explain` above which the favourable class is predicted.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    groups_ : list
        The groups: values for one sensitive column, tuples for several. With ``intersectional=False``, they
        are pairs of a column and a value.
    estimators_ : list
        The folds' models, which take ``X`` less the columns that ``filter_input`` hides.
    group_estimators_ : list
        The folds' models of the group, which take ``group_columns``. Unless the constraint is demographic
        parity, they also take a last column, ``fairsift_class``, with a position in ``classes_``.
    n_features_in_ : int
        Columns of ``X``, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    See Also
    --------
    FairScoreClassifier : Probabilities that are fair at every threshold.
    sklearn_fairsift.inspection.TradeoffDisplay : Draw ``front_``.

    Notes
    -----
    The rule has the form of LinearPost [1]_. Here its linear programme is smoothed, and solved again to
    correct for the rates measured on held-out rows. Equalized odds and equal opportunity are defined in [2]_.

    References
    ----------
    .. [1] Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in
       classification. arXiv:2405.04025.
    .. [2] Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning.
       Advances in Neural Information Processing Systems.

    Examples
    --------
    >>> from sklearn_fairsift import FairClassifier
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> model = FairClassifier(sensitive_columns=["sex"], constraint="demographic_parity", random_state=0)
    >>> model.fit(X[:3000], y[:3000]).gap_ < 0.04
    True
    >>> model.score(X[3000:6000].drop(columns="sex"), y[3000:6000]) > 0.81
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        sensitive_columns: Any = None,
        constraint: str | None = None,
        max_gap: float | None = 0.03,
        min_ratio: float | None = None,
        selection_rate: float | None = None,
        max_odds_shift: float | None = 9,
        confidence: float | None = None,
        class_weight: Any = None,
        pos_label: Any = None,
        intersectional: bool = True,
        group_columns: Any = None,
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
        self.selection_rate = selection_rate
        self.max_odds_shift = max_odds_shift
        self.confidence = confidence
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.intersectional = intersectional
        self.group_columns = group_columns
        self.group_estimator = group_estimator
        self.filter_input = filter_input
        self.missing_groups = missing_groups
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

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
        outcomes, joint = self._predict_models(self._read_new(X))
        scores = self._rule(outcomes, joint)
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
        decisions = self._outputs(*self._run_models(self._read_new(X)))["predict"]
        return self.classes_[decisions]

    def explain(self, X: Any) -> pd.DataFrame:
        """Show who was moved by the rule, and how far.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        DataFrame
            ``model_score`` is the model's probability of the favourable class, or else of ``classes_[1]``.
            With ``adjustment`` it adds up to ``score``, which ``threshold_`` turns into ``decision``.
            ``model_decision`` is the class without the rule. With more than two classes, the scores are
            those of each row's ``decision``.
        """
        table = self._read_new(X)
        (outcomes, joint), rule = self._predict_models(table), self._rule
        gains, scores, rows = rule.gains(outcomes), rule(outcomes, joint), np.arange(len(table))
        before, after = gains.argmax(axis=0), scores.argmax(axis=0)
        shown, other, unit = after, before, rule.worth[after]
        if len(gains) == 2:
            shown, other, unit = self._explained, 1 - self._explained, rule.worth.sum()
        probabilities, shifts = rule.probabilities(outcomes)[shown, rows], scores - gains
        moved = probabilities + (shifts[shown, rows] - shifts[other, rows]) / np.where(unit > 0, unit, 1)
        return explanation(table, probabilities, moved, self.classes_[[before, after]])

    @property
    def threshold_(self) -> float:
        """The ``score`` of :meth:`explain` above which the favourable one of two classes is predicted."""
        worth = self._rule.worth
        return float(1 - worth[self._explained] / worth.sum()) if len(worth) == 2 else np.nan

    def _outputs(self, outcomes: Any, inferred: Any, codes: Any) -> dict[str, Any]:
        return {
            "predict": np.argmax(self._rule(outcomes, self._membership(outcomes, inferred, codes)), axis=0)
        }

    def _check_parameters(self) -> Requirement:
        check_number("selection_rate", self.selection_rate, high=1, strict=True, also=[None])
        return super()._check_parameters()

    def _read_classes(self, sample: Sample) -> None:
        super()._read_classes(sample)
        self._quota()

    def _quota(self) -> tuple[int, float] | None:
        if self.selection_rate is None:
            return None
        return positive_class(self.classes_.tolist(), self.pos_label, "selection_rate"), self.selection_rate

    def _tuner(self, held: HeldOut, evidence: Evidence) -> DecisionTuner:
        """The model's own decision stands, unless class weights or a selection rate set another."""
        n_classes, worth, calibration = len(self.classes_), self._class_worth(held.sample), None
        if worth is not None:  # the probabilities must then be right
            is_class = held.sample.labels == np.arange(n_classes)[:, None]
            calibration = fit_calibration(held.outcomes, is_class, held.weights)
        elif n_classes == 2:
            worth = 2 * np.array([held.threshold, 1 - held.threshold])
        worth = np.ones(n_classes) if worth is None else worth
        blank = Decision(
            np.zeros((*held.joint.shape[:2], n_classes)), worth, calibration, self.max_odds_shift
        )
        if (quota := self._quota()) is not None:
            gains = np.maximum(blank.gains(held.outcomes), 1 / _MOST_ODDS)
            odds = gains[quota[0]] / np.delete(gains, quota[0], axis=0).max(axis=0)
            worth[quota[0]] /= np.quantile(odds, 1 - quota[1], weights=held.weights, method="inverted_cdf")
            worth /= worth.mean()
        return DecisionTuner(held, evidence, blank, quota)

    def _review(self, held: HeldOut) -> None:
        if self.selection_rate is not None:
            selected = self._front.row(self._chosen)["selection_rate"]
            if abs(selected - self.selection_rate) > _RATE_SLACK + _RATE_NOISE / np.sqrt(len(held.sample)):
                raise ToleranceError(
                    f"selection_rate={self.selection_rate:g} is missed: the nearest rule selects "
                    f"{selected:.3f} of the held-out rows. Rows with equal predictions are decided alike, "
                    "so use a model whose probabilities take more values, or loosen the tolerance or "
                    "max_odds_shift."
                )
        elif self.groups_:
            before, after = self._rule.gains(held.outcomes), self._rule(held.outcomes, held.joint)
            if message := collapse_message(before.argmax(axis=0), after.argmax(axis=0), held.weights):
                remedy = "Loosen the tolerance, or pass class_weight='balanced' if a class is rare."
                warn(f"{message} {remedy}", CollapseWarning)
