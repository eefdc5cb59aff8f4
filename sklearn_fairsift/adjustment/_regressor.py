"""Any regressor, with its predictions adjusted until the groups' distributions are close."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier

from .._base import CheckedRegressorMixin, atomic_fit
from .._data import Floats, UserData
from .._maps._adjustment import in_blocks
from .._maps._arrays import Array
from .._stats import RateDefinitions
from .._validation import RandomState, draw_seed
from ._base import Adjuster, explanation
from ._front import FrontMixin, check_requirement
from ._postprocessing import postprocess_values
from ._problem import Goal
from ._routing import CV
from ._score_tuner import MAX_CELLS


class FairRegressor(CheckedRegressorMixin, FrontMixin, Adjuster):
    """Your own regressor, with its predictions adjusted until the groups' distributions are close.

    Whatever threshold is later put on the predictions, the shares of two groups above it then differ by at
    most ``max_gap``. The adjustment is continuous. By default :meth:`predict` does not need the groups: the
    rule infers them from the other columns, and uses that inference. See :doc:`/adjusting`.

    Parameters
    ----------
    estimator : regressor or Pipeline, default=None
        It gets ``X`` as you pass it, less ``sensitive_columns``. None means scikit-learn's boosted trees,
        which here take strings and missing values. A :class:`~sklearn.frozen.FrozenEstimator` is used as it
        is. Give :meth:`fit` rows that it has never seen, which :meth:`fit` checks by training one copy.
    sensitive_columns : list of str or int, or callable, default=None
        Names or positions of the columns of ``X`` that hold the groups. Otherwise pass
        ``sensitive_features`` or ``group_probabilities`` to :meth:`fit`.
    max_gap : float, default=0.03
        The largest Kolmogorov-Smirnov distance allowed between two groups' predictions. Predictions that are
        safely within it are left as they are.
    group_columns : list of str or int, default=None
        The only columns from which the rule may infer the group. None is all but ``sensitive_columns``.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means small boosted trees, a forest for over 12 groups, or a
        logistic regression for texts, sparse ``X`` and over 64 columns of numbers.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`predict` needs them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row trains the model, and the rates are measured on those whose group is known.
    cv : int or cross-validation splitter, default=3
        The folds. The rule learns from the rows that get tested.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and each model that has no seed of its own.

    Other Parameters
    ----------------
    min_group_share : float, default=0.0
        Groups with under this share of all rows are not compared, as in :func:`~sklearn_fairsift.audit`.
    intersectional : bool, default=True
        Whether several sensitive columns make one set of groups, their combinations. If False, the groups of
        each column are compared among themselves, as for overlapping identity terms.

    Attributes
    ----------
    gap_, ratio_ : float
        The gap, and the lowest ratio of two groups' rates, at the worst percentile of the predictions. They
        are cross-fitted, as in :class:`FairClassifier`. They are NaN without groups.
    gap_interval_ : tuple of float
        The gap's 95% interval.
    status_ : {"pass", "inconclusive"} or None
        Whether the whole interval is within the tolerance. If none of it is, :meth:`fit` raises.
    front_ : DataFrame
        What each tolerance costs.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    estimators_ : list
        The folds' models, which take ``X`` less the columns that ``filter_input`` hides.
    group_estimators_ : list
        The folds' models of the group, which take ``group_columns``.
    n_features_in_ : int
        Columns of ``X``, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Notes
    -----
    As in [1]_, the prediction is discretised and a smoothed dual problem is solved. That method needs each
    row's group and aims at exact demographic parity. Inferred groups and the tolerance follow [2]_. Neither
    source has the continuous output. See :doc:`/methods/adjustment`.

    References
    ----------
    .. [1] Chzhen, E., Denis, C., Hebiri, M., Oneto, L. and Pontil, M. (2020). Fair regression via plug-in
       estimator and recalibration with statistical guarantees. Advances in Neural Information Processing
       Systems.
    .. [2] Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in
       classification. arXiv:2405.04025.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn_fairsift import FairRegressor
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.integers(2, size=2000)
    >>> X = rng.normal(size=(2000, 2)) + np.outer(sex, [2, 0])
    >>> model = FairRegressor(LinearRegression(), random_state=0)
    >>> model.fit(X, X @ [1, 2], sensitive_features=sex).gap_ < 0.07
    True
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        sensitive_columns: UserData = None,
        max_gap: float = 0.03,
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
        self.max_gap = max_gap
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
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the models and the distributions. Only their proportions count.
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
        if self.estimator is not None and is_classifier(self.estimator):
            raise TypeError(
                f"FairRegressor needs a regressor, and {type(self.estimator).__name__} is a classifier. Use "
                "FairClassifier for fair decisions, or FairScoreClassifier for fair probabilities."
            )
        requirement = check_requirement(self.max_gap, min_ratio=None)
        problem = self._read_problem(
            X,
            y,
            params,
            target="values",
            max_cells=MAX_CELLS,
            sample_weight=sample_weight,
            sensitive_features=sensitive_features,
            group_probabilities=group_probabilities,
            clusters=clusters,
        )
        goal = Goal(requirement, RateDefinitions.overall(np.ones((1, 1))))
        rng = np.random.default_rng(draw_seed(self.random_state))
        self._models, front, chosen = postprocess_values(problem, goal, rng)
        self._use_rule(front, chosen, requirement.gap)
        return self

    def predict(self, X: UserData) -> Floats:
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
        table = self._read_new(X)
        return in_blocks(self._rule, *self._models.predict(table))

    def explain(self, X: UserData) -> pd.DataFrame:
        """Show who was moved by the rule, and how far.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        DataFrame
            ``model_score`` is the model's prediction. With ``adjustment`` it adds up to ``score``, which is
            what :meth:`predict` gives.
        """
        table = self._read_new(X)
        task, joint = self._models.predict(table)
        return explanation(table, task[0], in_blocks(self._rule, task, joint))

    def _outputs(self, task: Array, joint: Array) -> dict[str, Array]:
        return {"predict": self._rule(task, joint)}
