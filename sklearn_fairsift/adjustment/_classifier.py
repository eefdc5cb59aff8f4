"""Any probabilistic classifier, with its decisions adjusted to a tolerance."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._base import CheckedClassifierMixin, atomic_fit
from .._criteria import Criterion, choose_criterion, positive_class
from .._data import AnyArray, Floats, Label, UserData
from .._learning._search import Quota
from .._maps._arrays import Array
from .._stats import RateDefinitions
from .._validation import RandomState, check_number, check_option, draw_seed
from ._base import Adjuster, explained_class, explanation, read_class_weights
from ._front import FrontMixin, check_requirement, tolerance_of
from ._inner import predict_with
from ._postprocessing import postprocess_decisions
from ._problem import Goal
from ._retraining import retrain_decisions
from ._routing import CV
from ._tuner import caps_for

#: The solver's time grows with the classes times the groups.
MAX_CELLS = 500


class FairClassifier(CheckedClassifierMixin, FrontMixin, Adjuster):
    """Your own classifier, with its decisions adjusted until the groups' rates are within a tolerance.

    The model is fitted once for each fold. Then the most accurate deterministic rule within the tolerance is
    found from its held-out probabilities. By default :meth:`predict` does not need the groups: the rule
    infers them from the other columns, and uses that inference. With ``strategy="retrain"``, the result is
    instead one ordinary copy of your model, which has learned the rule. See :doc:`/adjusting`.

    Only the decision is fair, so there is no ``predict_proba``. :class:`FairScoreClassifier` has one.

    Parameters
    ----------
    estimator : classifier or Pipeline with ``predict_proba``, default=None
        It gets ``X`` as you pass it, less ``sensitive_columns``. None means scikit-learn's boosted trees,
        which here take strings and missing values. A :class:`~sklearn.frozen.FrozenEstimator` is used as it
        is. Give :meth:`fit` rows that it has never seen, which :meth:`fit` checks by training one copy.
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
    strategy : {"postprocess", "retrain"}, default="postprocess"
        "postprocess" keeps the folds' models and puts the rule after them. "retrain" fits one copy of your
        model on reweighted rows, and cuts its probability at ``threshold_``. It needs two classes, and a
        model that takes ``sample_weight``.
    max_odds_shift : "auto", float or None, default="auto"
        No row's odds are multiplied or divided by more than this. With 9 and a threshold of 0.5, nobody under
        0.1 is selected and nobody over 0.9 refused. "auto" is 9, loosened only until it costs under half a
        point of accuracy. None lifts the limit. A retrained model has no limit, and a number only bounds its
        weights.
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
    min_group_share : float, default=0.0
        Groups with under this share of all rows are not compared, as in :func:`~sklearn_fairsift.audit`.
    intersectional : bool, default=True
        Whether several sensitive columns make one set of groups, their combinations. If False, the groups of
        each column are compared among themselves, as for overlapping identity terms.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row trains the model, and the rates are measured on those whose group is known.
    group_columns : list of str or int, default=None
        The only columns from which the rule may infer the group. None is all but ``sensitive_columns``.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means small boosted trees, a forest for over 12 groups, or a
        logistic regression for texts, sparse ``X`` and over 64 columns of numbers.
    cv : int or cross-validation splitter, default=3
        The folds. The rule learns from the rows that get tested.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.

    Attributes
    ----------
    gap_, ratio_ : float
        The gap, and the lowest ratio of two groups' rates, by cross-fitting: no row trained the model that
        scores it, and the rule is solved again without it. They are NaN without groups.
    gap_interval_ : tuple of float
        The gap's 95% interval.
    status_ : {"pass", "inconclusive"} or None
        Whether the whole interval is within the tolerance. If none of it is, :meth:`fit` raises.
    front_ : DataFrame
        What each tolerance costs.
    max_odds_shift_ : float or None
        The limit on the odds that is in force.
    threshold_ : float
        For two classes, the ``score`` of :meth:`explain` above which the favourable class is predicted.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    groups_ : list
        The groups: values for one sensitive column, tuples for several. With ``intersectional=False``, they
        are pairs of a column and a value.
    estimator_ : estimator
        With ``strategy="retrain"``, the one model. It takes ``X`` less the columns that ``filter_input``
        hides.
    estimators_ : list
        The folds' models, which take those columns too, or else the one retrained model.
    group_estimators_ : list
        The folds' models of the group, which take ``group_columns``. Unless the constraint is demographic
        parity, they also take a last column, ``fairsift_class``, with a position in ``classes_``. A retrained
        model has none.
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
    Retraining is one cost-sensitive step of the reduction in [3]_, with that programme's multipliers.

    References
    ----------
    .. [1] Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in
       classification. arXiv:2405.04025.
    .. [2] Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning.
       Advances in Neural Information Processing Systems.
    .. [3] Agarwal, A., Beygelzimer, A., Dudík, M., Langford, J. and Wallach, H. (2018). A reductions approach
       to fair classification. International Conference on Machine Learning.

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
        estimator: BaseEstimator | None = None,
        *,
        sensitive_columns: UserData = None,
        constraint: str | None = None,
        max_gap: float | None = 0.03,
        min_ratio: float | None = None,
        selection_rate: float | None = None,
        strategy: str = "postprocess",
        max_odds_shift: float | str | None = "auto",
        confidence: float | None = None,
        class_weight: UserData = None,
        pos_label: Label = None,
        intersectional: bool = True,
        group_columns: UserData = None,
        group_estimator: BaseEstimator | None = None,
        filter_input: bool = True,
        missing_groups: str = "error",
        min_group_share: float = 0.0,
        cv: CV = 3,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.estimator = estimator
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.max_gap = max_gap
        self.min_ratio = min_ratio
        self.selection_rate = selection_rate
        self.strategy = strategy
        self.max_odds_shift = max_odds_shift
        self.confidence = confidence
        self.class_weight = class_weight
        self.pos_label = pos_label
        self.intersectional = intersectional
        self.group_columns = group_columns
        self.group_estimator = group_estimator
        self.filter_input = filter_input
        self.missing_groups = missing_groups
        self.min_group_share = min_group_share
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: UserData,
        y: UserData,
        sample_weight: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        clusters: UserData = None,
        **params: UserData,
    ) -> Self:
        """Cross-fit the models, find the rule, and measure it on rows that did not tune it.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features), or list of str
            The rows. Sparse ones, and texts, need an ``estimator`` that takes them.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the models, the accuracy and the rates. Only their proportions count.
        sensitive_features : array-like or DataFrame, default=None
            The groups, if they are not ``sensitive_columns``.
        group_probabilities : DataFrame or array-like of shape (n_samples, n_groups), default=None
            In place of the groups, each row's probability of each, as from names and addresses.
        clusters : array-like of shape (n_samples,), default=None
            An ID that dependent rows share, such as the person. No split parts a cluster, and the intervals
            allow for them.
        **params : dict
            ``groups`` for ``cv``, and arguments for the ``fit`` of ``estimator``, such as ``eval_set``. Under
            metadata routing, each goes to whichever of the two requests it.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        ToleranceError
            If the held-out rows show that the tolerance is missed.
        """
        requirement = check_requirement(self.max_gap, self.min_ratio)
        caps = caps_for(self.max_odds_shift)
        check_option("strategy", self.strategy, ("postprocess", "retrain"))
        check_number("selection_rate", self.selection_rate, high=1, strict=True, also=[None])
        problem = self._read_problem(
            X,
            y,
            params,
            target="classes",
            max_cells=MAX_CELLS,
            sample_weight=sample_weight,
            sensitive_features=sensitive_features,
            group_probabilities=group_probabilities,
            clusters=clusters,
        )
        self.classes_ = problem.sample.classes
        classes = self.classes_.tolist()
        quota = None
        if self.selection_rate is not None:
            quota = Quota(positive_class(classes, self.pos_label, "selection_rate"), self.selection_rate)
        goal = Goal(
            requirement,
            RateDefinitions.from_criterion(self._criterion, classes, self.pos_label),
            caps,
            self.confidence,
            class_weights=read_class_weights(problem, self.class_weight),
            favourable=explained_class(self.classes_, self.pos_label),
            quota=quota,
        )
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._is_retrained = self.strategy == "retrain"
        adjust = retrain_decisions if self._is_retrained else postprocess_decisions
        self._models, front, chosen = adjust(problem, goal, rng)
        self._use_rule(front, chosen, tolerance_of(requirement))
        return self

    def decision_function(self, X: UserData) -> Floats:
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
        table = self._read_new(X)
        return self._outputs(*self._models.predict(table))["decision_function"]

    def predict(self, X: UserData) -> AnyArray:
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
        table = self._read_new(X)
        if not self._is_retrained:
            return self.classes_[self._outputs(*self._models.predict(table))["predict"]]
        inputs = self._models.task_inputs
        assert inputs is not None
        [model] = self._models.task_models
        selected = explained_class(self.classes_, self.pos_label)
        is_selected = predict_with(model, inputs(table), self.classes_)[selected] > self.threshold_
        return self.classes_[[1 - selected, selected]].take(is_selected)

    def explain(self, X: UserData) -> pd.DataFrame:
        """Show who was moved by the rule, and how far.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        DataFrame
            ``model_score`` is the model's probability of the favourable class, or else of ``classes_[1]``.
            It is the folds' mean, and is calibrated first if there is a ``class_weight``.
            With ``adjustment`` it adds up to ``score``, which ``threshold_`` turns into ``decision``.
            ``model_decision`` is the class without the rule. With more than two classes, the scores are
            those of each row's ``decision``. Nothing is added to a retrained model's score.
        """
        table = self._read_new(X)
        task, joint = self._models.predict(table)
        rule = self._rule
        utilities = rule.utilities(task)
        scores = rule(task, joint)
        before = utilities.argmax(axis=0)
        after = scores.argmax(axis=0)
        # The shift of one class against another, in units of the first one's probability.
        if len(self.classes_) == 2:
            shown = np.full(len(table), explained_class(self.classes_, self.pos_label))
            other = 1 - shown
            unit = rule.worth.sum()
        else:
            shown = after
            other = before
            unit = np.where(rule.worth > 0, rule.worth, 1)[after]
        rows = np.arange(len(table))
        shifts = scores - utilities
        probabilities = rule.probabilities(task)[shown, rows]
        adjusted = probabilities + (shifts[shown, rows] - shifts[other, rows]) / unit
        return explanation(
            table,
            probabilities,
            adjusted,
            model_decision=self.classes_[before],
            decision=self.classes_[after],
        )

    @property
    def threshold_(self) -> float:
        """The ``score`` of :meth:`explain` above which the favourable one of two classes is predicted."""
        weights = self._rule.worth
        if len(weights) > 2:
            return np.nan
        return float(weights[1 - explained_class(self.classes_, self.pos_label)] / weights.sum())

    @property
    def max_odds_shift_(self) -> float | None:
        """The limit on the odds that is in force."""
        return self._rule.max_shift

    @property
    def estimator_(self) -> BaseEstimator:
        """With ``strategy="retrain"``, the one fitted model."""
        if not self._is_retrained:
            raise AttributeError("estimator_ needs a fit with strategy='retrain'. See estimators_.")
        return self.estimators_[0]

    @property
    def _criterion(self) -> Criterion:
        criterion = choose_criterion(self.constraint, min_ratio=self.min_ratio)
        return replace(criterion, by_ratio=self.min_ratio is not None)

    def _outputs(self, task: Array, joint: Array) -> dict[str, Array]:
        scores = self._rule(task, joint)
        return {
            "predict": np.argmax(scores, axis=0),
            "decision_function": scores[1] - scores[0] if len(scores) == 2 else scores.T,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.strategy != "retrain"
        return tags
