"""Any probabilistic classifier, with its probabilities adjusted to a tolerance at every threshold."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from .._data import Floats, Sample
from .._learning._calibration import fit_odds_curve
from .._learning._evidence import Evidence
from .._maps._arrays import sigmoid
from .._stats import Requirement
from ..exceptions import ToleranceError
from ._classifying import AdjustedClassifier
from ._held_out import HeldOut
from ._serving import explanation, in_blocks
from ._tuning import ScoreTuner, along

#: Probabilities are kept this far from 0 and 1, so that their log-odds are finite.
_EDGE = 1e-12
#: The rule may add this much to the calibration error, and this much over the root of the rows.
_MISCALIBRATED, _NOISE = 0.02, 1.5


class FairScoreClassifier(AdjustedClassifier):
    """Your own classifier of two classes, with probabilities that are fair at every threshold.

    :meth:`predict_proba` is continuous and calibrated over all rows. Wherever a cut-off is later put on it,
    the groups' rates differ by at most ``max_gap``. By default it does not need the groups: the rule infers
    them from the other columns, and uses that inference. See :doc:`/adjusting`.

    Parameters
    ----------
    estimator : classifier or Pipeline with ``predict_proba``, default=None
        It gets ``X`` as you pass it, less ``sensitive_columns``. None means scikit-learn's boosted trees,
        which here take strings and missing values. A :class:`~sklearn.frozen.FrozenEstimator` is not
        refitted: give :meth:`fit` rows that it has never seen.
    sensitive_columns : list of str or int, or callable, default=None
        Names or positions of the columns of ``X`` that hold the groups. Otherwise pass
        ``sensitive_features`` or ``group_probabilities`` to :meth:`fit`.
    constraint : str, default="equalized_odds"
        The rates that must be close: true and false positive ("equalized_odds"), true positive
        ("equal_opportunity"), false positive ("false_positive_rate") or selection ("demographic_parity").
    max_gap : float, default=0.03
        The largest difference allowed between two groups' rates, at any threshold.
    max_odds_shift : float or None, default=9
        No row's odds are multiplied or divided by more than this. None lifts the limit. A model whose
        probabilities are clearly wrong, or coarse, is mended first, and the limit is measured from there.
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
        this share of the highest. It needs ``constraint="demographic_parity"``.
    class_weight : dict or "balanced", default=None
        What a right decision is worth in each class. It moves only the threshold of :meth:`predict`.
    confidence : float, default=None
        If given, such as 0.95, 40% of the rows are kept from the fit to show that the tolerance holds in the
        population at that level. If they cannot, :meth:`fit` raises and says about how many rows it needs.
    intersectional : bool, default=True
        Whether several sensitive columns make one set of groups, their combinations. If False, the groups of
        each column are compared among themselves, as for overlapping identity terms.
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
        The gap, and the lowest ratio of two groups' rates, at the worst percentile of the score, on rows
        that tuned neither the models nor the rule. They are NaN without groups.
    gap_interval_ : tuple of float
        The gap's 95% interval.
    status_ : {"pass", "inconclusive"} or None
        Whether the whole interval is within the tolerance. If none of it is, :meth:`fit` raises.
    front_ : DataFrame
        What each tolerance costs.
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

    _max_cells: ClassVar[int] = 200
    _breaks_ties: ClassVar[bool] = True

    def __init__(
        self,
        estimator: Any = None,
        *,
        sensitive_columns: Any = None,
        constraint: str | None = "equalized_odds",
        max_gap: float | None = 0.03,
        min_ratio: float | None = None,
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

    def predict_proba(self, X: Any) -> Floats:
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
        logits = in_blocks(self._logits, *self._predict_models(self._read_new(X)))
        return self._finish(logits)["predict_proba"]

    def predict(self, X: Any) -> NDArray[Any]:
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
        logits = in_blocks(self._logits, *self._predict_models(self._read_new(X)))
        return self.classes_[self._finish(logits)["predict"]]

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
            With ``adjustment`` it adds up to ``score``, that class's :meth:`predict_proba`.
            ``model_decision`` and ``decision`` are the classes that the two scores give.
        """
        table = self._read_new(X)
        outcomes, joint = self._predict_models(table)
        both = np.stack(
            [self._for_second(self._for_rule(outcomes)[0]), in_blocks(self._logits, outcomes, joint)]
        )
        before, after = sigmoid(both if self._explained else -both)
        return explanation(table, before, after, self.classes_[(both > self._cut) * 1])

    @property
    def threshold_(self) -> float:
        """The probability above which the favourable class, or else ``classes_[1]``, is predicted."""
        return float(sigmoid(np.array(self._cut if self._explained else -self._cut)))

    def _outputs(self, outcomes: Any, inferred: Any, codes: Any) -> dict[str, Any]:
        return self._finish(self._logits(outcomes, self._membership(outcomes, inferred, codes)))

    def _logits(self, outcomes: Any, joint: Any) -> Any:
        """The adjusted log-odds of ``classes_[1]``."""
        return self._for_second(self._rule(self._for_rule(outcomes), joint))

    def _finish(self, logits: Any) -> dict[str, Any]:
        return {
            "predict": (logits > self._cut) * 1,
            "predict_proba": sigmoid(np.stack([-logits, logits], axis=1)),
        }

    def _for_rule(self, outcomes: Any) -> Any:
        """One row of calibrated log-odds, of the class whose selection rates a ratio compares."""
        logs = np.log(np.maximum(outcomes, _EDGE))
        logits = self._for_second(logs[1:] - logs[:1])
        return logits if self._odds_curve is None else along(logits, self._odds_curve)

    def _for_second(self, logits: Any) -> Any:
        """Turns the log-odds of ``classes_[1]`` into those of the rule's class, and back."""
        return logits if self._explained else -logits

    def _check_parameters(self) -> Requirement:
        requirement = super()._check_parameters()
        if self.min_ratio is not None and self._criterion.needs_labels:
            raise ValueError("min_ratio compares selection rates here. Pass constraint='demographic_parity'.")
        return requirement

    def _read_classes(self, sample: Sample) -> None:
        if len(sample.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(sample.classes)} classes. Merge "
                "them into two, or use FairClassifier."
            )
        super()._read_classes(sample)

    def _tuner(self, held: HeldOut, evidence: Evidence) -> ScoreTuner:
        self._odds_curve = None
        is_positive = held.sample.labels == self._explained
        self._odds_curve = fit_odds_curve(self._for_rule(held.outcomes)[0], is_positive, held.weights)
        self._cut, worth = 0.0, self._class_worth(held.sample)
        if worth is not None:
            self._cut = float(-np.diff(np.log(np.maximum(worth, _EDGE)))[0])
        elif held.threshold != 0.5:
            at_threshold = self._for_rule(np.array([[1 - held.threshold], [held.threshold]]))
            self._cut = float(self._for_second(at_threshold)[0, 0])
        limit = None if self.max_odds_shift is None else float(np.log(self.max_odds_shift))
        held = replace(held, outcomes=self._for_rule(held.outcomes))
        return ScoreTuner(held, evidence, positive=self._explained, limit=limit)

    def _review(self, held: HeldOut) -> None:
        before, after = self._front.figures["calibration_error"][[0, self._chosen]]
        if self.max_odds_shift is not None and after - before > _MISCALIBRATED + _NOISE / np.sqrt(
            len(held.sample)
        ):
            raise ToleranceError(
                f"The tolerance can be met within max_odds_shift={self.max_odds_shift:g} only by "
                f"probabilities that are wrong by {after:.3f} on average. Raise max_odds_shift, or pass "
                "None, or loosen the tolerance."
            )
        self._warn_if_scrambled("auc", 2 * self._front.figures["auc"] - 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
