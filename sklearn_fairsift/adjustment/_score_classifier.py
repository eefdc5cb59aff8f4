"""Any probabilistic classifier, with its probabilities adjusted to a tolerance at every threshold."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from .._base import CheckedClassifierMixin, atomic_fit
from .._criteria import Criterion, choose_criterion
from .._data import AnyArray, Floats, Label, UserData
from .._maps._adjustment import LogOdds, in_blocks
from .._maps._arrays import Array, sigmoid
from .._stats import RateDefinitions
from .._validation import RandomState, draw_seed
from ._base import Adjuster, explained_class, explanation, read_class_weights
from ._front import FrontMixin, check_requirement, tolerance_of
from ._postprocessing import postprocess_probabilities
from ._problem import Goal
from ._routing import CV
from ._score_tuner import MAX_CELLS
from ._tuner import caps_for


class FairScoreClassifier(CheckedClassifierMixin, FrontMixin, Adjuster):
    """Your own classifier of two classes, with probabilities that are fair at every threshold.

    :meth:`predict_proba` is continuous and calibrated over all rows. Wherever a cut-off is later put on it,
    the groups' rates differ by at most ``max_gap``. By default it does not need the groups: the rule infers
    them from the other columns, and uses that inference. See :doc:`/adjusting`.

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
        The largest difference allowed between two groups' rates, at any threshold.
    max_odds_shift : "auto", float or None, default="auto"
        No row's odds are multiplied or divided by more than this. "auto" is 9, loosened only until it costs
        under half a point of accuracy and the score is calibrated. None lifts the limit. A model whose
        probabilities are clearly wrong, or coarse, is recalibrated first, and the limit is measured from
        there.
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the
        labels are True and False, 0 and 1, or -1 and 1.
    group_columns : list of str or int, default=None
        The only columns from which the rule may infer the group. None is all but ``sensitive_columns``.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`predict` needs them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row trains the model, and the rates are measured on those whose group is known.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and each model that has no seed of its own.

    Other Parameters
    ----------------
    min_ratio : float, default=None
        If given, it replaces ``max_gap``: at any threshold, each group's selection rate must be at least
        this share of the highest.
    class_weight : dict or "balanced", default=None
        What a right decision is worth in each class. It moves only the threshold of :meth:`predict`.
    confidence : float, default=None
        If given, such as 0.95, 40% of the rows are kept from the fit to show that the tolerance holds in the
        population at that level. If they cannot, :meth:`fit` raises and says about how many rows it needs.
    min_group_share : float, default=0.0
        Groups with under this share of all rows are not compared, as in :func:`~sklearn_fairsift.audit`.
    intersectional : bool, default=True
        Whether several sensitive columns make one set of groups, their combinations. If False, the groups of
        each column are compared among themselves, as for overlapping identity terms.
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
        The gap, and the lowest ratio of two groups' rates, at the worst percentile of the score. They are
        cross-fitted, as in :class:`FairClassifier`. They are NaN without groups.
    gap_interval_ : tuple of float
        The gap's 95% interval.
    status_ : {"pass", "inconclusive"} or None
        Whether the whole interval is within the tolerance. If none of it is, :meth:`fit` raises.
    front_ : DataFrame
        What each tolerance costs.
    max_odds_shift_ : float or None
        The limit on the odds that is in force.
    threshold_ : float
        The probability of the favourable class, or else of ``classes_[1]``, above which it is predicted.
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
    FairClassifier : More accurate decisions, where one threshold is enough.

    Notes
    -----
    As in [1]_, the score is discretised and a smoothed dual problem is solved. That method needs each row's
    group and aims at exact demographic parity. Inferred groups and the tolerance follow [2]_. Neither source
    has the continuous, recalibrated output. See :doc:`/methods/adjustment`.

    References
    ----------
    .. [1] Chzhen, E., Denis, C., Hebiri, M., Oneto, L. and Pontil, M. (2020). Fair regression via plug-in
       estimator and recalibration with statistical guarantees. Advances in Neural Information Processing
       Systems.
    .. [2] Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in
       classification. arXiv:2405.04025.

    Examples
    --------
    >>> from sklearn.metrics import roc_auc_score
    >>> from sklearn_fairsift import FairScoreClassifier
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> model = FairScoreClassifier(sensitive_columns=["sex"], constraint="demographic_parity")
    >>> model = model.set_params(random_state=0)
    >>> model.fit(X[:3000], y[:3000]).gap_ < 0.08
    True
    >>> roc_auc_score(y[3000:6000], model.predict_proba(X[3000:6000].drop(columns="sex"))[:, 1]) > 0.83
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
        if self.min_ratio is not None and self._criterion.needs_labels:
            raise ValueError("min_ratio compares selection rates here. Pass constraint='demographic_parity'.")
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
        if len(self.classes_) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} classes. Merge "
                "them into two, or use FairClassifier."
            )
        class_weights = read_class_weights(problem, self.class_weight)
        definitions = RateDefinitions.from_criterion(self._criterion, self.classes_.tolist(), self.pos_label)
        favourable = explained_class(self.classes_, self.pos_label)
        goal = Goal(requirement, definitions, caps, self.confidence, class_weights, favourable)
        rng = np.random.default_rng(draw_seed(self.random_state))
        adjusted, log_odds = postprocess_probabilities(problem, goal, rng)
        self._models = adjusted.models
        self._odds_curve = log_odds.curve
        #: On the log-odds of classes_[1].
        self._cut = log_odds.cut if favourable == 1 else -log_odds.cut
        self._use_rule(adjusted.front, adjusted.chosen, tolerance_of(requirement))
        return self

    def predict_proba(self, X: UserData) -> Floats:
        """Give each class's probability, after the adjustment.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The probabilities, in the order of ``classes_``.
        """
        return self._from_logits(self._adjusted_logits(X))["predict_proba"]

    def predict(self, X: UserData) -> AnyArray:
        """Predict each row's class, by comparing its probability with ``threshold_``.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        decisions = self._from_logits(self._adjusted_logits(X))["predict"]
        return self.classes_[decisions]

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
            It is taken after any recalibration, and after the ties of a coarse model are broken.
            With ``adjustment`` it adds up to ``score``, that class's :meth:`predict_proba`.
            ``model_decision`` and ``decision`` are the classes that the two scores give.
        """
        table = self._read_new(X)
        task, joint = self._models.predict(table)
        logits = self._log_odds(task)
        before = logits[0]
        after = in_blocks(self._rule, logits, joint)
        return explanation(
            table,
            sigmoid(before),
            sigmoid(after),
            model_decision=self.classes_[self._from_logits(before)["predict"]],
            decision=self.classes_[self._from_logits(after)["predict"]],
        )

    @property
    def threshold_(self) -> float:
        """The probability above which the favourable class, or else ``classes_[1]``, is predicted."""
        return float(sigmoid(np.array(self._log_odds.cut)))

    @property
    def max_odds_shift_(self) -> float | None:
        """The limit on the odds that is in force."""
        limit = self._rule.limit
        return None if limit is None else round(float(np.exp(limit)), 10)

    @property
    def _criterion(self) -> Criterion:
        criterion = choose_criterion(self.constraint, min_ratio=self.min_ratio)
        return replace(criterion, by_ratio=self.min_ratio is not None)

    @property
    def _log_odds(self) -> LogOdds:
        positive = explained_class(self.classes_, self.pos_label)
        return LogOdds(positive, self._odds_curve, self._cut if positive == 1 else -self._cut)

    def _adjusted_logits(self, X: UserData) -> Floats:
        table = self._read_new(X)
        task, joint = self._models.predict(table)
        return in_blocks(self._rule, self._log_odds(task), joint)

    def _outputs(self, task: Array, joint: Array) -> dict[str, Array]:
        return self._from_logits(self._rule(self._log_odds(task), joint))

    def _from_logits(self, logits: Array) -> dict[str, Array]:
        """The decisions and the probabilities, from the log-odds of the rule's class."""
        of_second = logits if self._log_odds.positive == 1 else -logits
        return {
            "predict": np.where(of_second > self._cut, 1, 0),
            "predict_proba": sigmoid(np.stack([-of_second, of_second], axis=1)),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
