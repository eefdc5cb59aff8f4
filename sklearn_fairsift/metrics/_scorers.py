"""Scorers that know each row's group."""

from dataclasses import dataclass, field
from typing import ClassVar, NoReturn, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import MetadataRequest

from .._criteria import CONSTRAINTS, EQUALIZED_ODDS, IMPACT_RATIO
from .._data import TWO_WAYS_IN, Label, Table, UserData, check_alignment, columns_of
from .._validation import check_number, check_option, listing
from ._disparity import GroupArguments, disparity
from ._embedding import embedding_of, predict_with_groups
from ._mutual_information import mutual_information
from ._probe_data import as_embedding

_MEASURES = CONSTRAINTS | {IMPACT_RATIO.name: IMPACT_RATIO}


def make_fairness_scorer(
    measure: str,
    *,
    sensitive_columns: UserData = None,
    pos_label: Label = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    intersectional: bool = True,
) -> "_FairnessScorer":
    """Make a scorer that returns the negative of a :func:`fairness_gap`, or the :func:`impact_ratio`.

    Either way, greater is better. A model whose ``predict`` needs the groups is given them.

    Parameters
    ----------
    measure : str
        The constraint whose gap is scored: "demographic_parity", "equalized_odds", "equal_opportunity" or
        "false_positive_rate". Or "impact_ratio".
    sensitive_columns : list of str or int, or callable, default=None
        The columns of ``X`` that hold the groups. If None, the scorer takes ``sensitive_features``, which a
        search passes on only under ``sklearn.set_config(enable_metadata_routing=True)``.
    pos_label : label, default=None
        The positive, or favourable, class. The last three measures need it, unless the labels are True and
        False, 0 and 1, or -1 and 1. Among three or more classes, only its rates are then compared.
    min_cell_size : int, default=1
        Leave out rates that rest on fewer rows than this.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    intersectional : bool, default=True
        If False, the groups of each sensitive column are compared among themselves, and the worst counts.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, *, sensitive_features=None, group_probabilities=None, sample_weight=None)``.
        Under metadata routing it requests all three; ``scorer.set_score_request`` changes that.

    See Also
    --------
    sklearn_fairsift.model_selection.most_accurate_within : Picks a candidate by this score and accuracy.

    Notes
    -----
    Equalized odds and equal opportunity are defined in [1]_. The impact ratio extends that of [2]_ to any
    number of groups.

    References
    ----------
    .. [1] Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning.
       Advances in Neural Information Processing Systems.
    .. [2] Feldman, M., Friedler, S. A., Moeller, J., Scheidegger, C. and Venkatasubramanian, S. (2015).
       Certifying and removing disparate impact. KDD.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_fairsift.metrics import make_fairness_scorer
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 100, [0, 1, 1, 1] * 100
    >>> make_fairness_scorer("impact_ratio", sensitive_columns=[0])(DecisionTreeClassifier().fit(X, y), X, y)
    0.5
    """
    check_option("measure", measure, list(_MEASURES))
    check_number("min_cell_size", min_cell_size, low=1, integer=True)
    check_option("missing_groups", missing_groups, ("error", "ignore"))
    check_option("intersectional", intersectional, (True, False))
    return _FairnessScorer(
        sensitive_columns, min_cell_size, measure, pos_label, missing_groups, intersectional
    )


def make_equalized_odds_scorer(
    *,
    sensitive_columns: UserData = None,
    min_cell_size: int = 1,
    missing_groups: str = "error",
    intersectional: bool = True,
) -> "_FairnessScorer":
    """Make a scorer that returns the negative of :func:`max_equalized_odds_difference`.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        The columns of ``X`` that hold the groups. If None, the scorer takes ``sensitive_features``, which a
        search passes on only under ``sklearn.set_config(enable_metadata_routing=True)``.
    min_cell_size : int, default=1
        Leave out rates that rest on fewer rows than this.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    intersectional : bool, default=True
        If False, the groups of each sensitive column are compared among themselves, and the worst counts.

    Returns
    -------
    callable
        ``scorer(estimator, X, y, *, sensitive_features=None, group_probabilities=None, sample_weight=None)``.
        Under metadata routing it requests all three; ``scorer.set_score_request`` changes that.

    See Also
    --------
    sklearn_fairsift.model_selection.most_accurate_within : Picks a candidate by this score and accuracy.

    Notes
    -----
    Equalized odds is defined in [1]_. Its largest difference between any two groups is the measure of [2]_.

    References
    ----------
    .. [1] Hardt, M., Price, E. and Srebro, N. (2016). Equality of opportunity in supervised learning.
       Advances in Neural Information Processing Systems.
    .. [2] Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from sklearn_fairsift.metrics import make_equalized_odds_scorer
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]] * 100, [0, 1, 0, 1] * 100
    >>> scorer = make_equalized_odds_scorer(sensitive_columns=[0])
    >>> cross_val_score(DecisionTreeClassifier(), X, y, scoring=scorer, cv=2)
    array([0., 0.])
    """
    return make_fairness_scorer(
        EQUALIZED_ODDS.name,
        sensitive_columns=sensitive_columns,
        min_cell_size=min_cell_size,
        missing_groups=missing_groups,
        intersectional=intersectional,
    )


def make_mutual_information_scorer(
    *,
    sensitive_columns: UserData = None,
    conditional: bool = False,
    missing_groups: str = "error",
    random_state: int | np.random.RandomState | None = 0,
) -> "_MutualInformationScorer":
    """Make a scorer that returns the negative of the :func:`mutual_information` in a model's embedding.

    The embedding is the output of ``transform``. If the model ends in a classifier that has no
    ``transform``, it is what that classifier receives. Pipelines, searches and scikit-learn's ensembles are
    looked into. Any other wrapper that holds a transformer is an error, unless it has ``transform``.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        The columns of ``X`` that hold the groups. If None, the scorer takes ``sensitive_features``, which a
        search passes on only under ``sklearn.set_config(enable_metadata_routing=True)``.
    conditional : bool, default=False
        Score what the embedding says beyond the label ``y``. Use it with ``constraint="equalized_odds"``.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    random_state : int, RandomState instance or None, default=0
        Seeds the probes. An integer gives every candidate of a search the same ones.

    Returns
    -------
    callable
        ``scorer(estimator, X, y=None, *, sensitive_features=None, sample_weight=None, clusters=None)``.

    Notes
    -----
    The probes give the variational lower bound of [1]_ on the mutual information.

    References
    ----------
    .. [1] Barber, D. and Agakov, F. (2003). The IM algorithm: A variational approach to information
       maximization. Advances in Neural Information Processing Systems.

    Examples
    --------
    >>> from sklearn.preprocessing import StandardScaler
    >>> from sklearn_fairsift.metrics import make_mutual_information_scorer
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]] * 100
    >>> scorer = make_mutual_information_scorer(sensitive_columns=[0])
    >>> round(scorer(StandardScaler().fit(X), X), 2)
    -0.69
    """
    check_option("missing_groups", missing_groups, ("error", "ignore"))
    return _MutualInformationScorer(sensitive_columns, conditional, random_state, missing_groups)


class _NoScoreFunction(TypeError, AttributeError):
    """A TypeError to the user, and an absent attribute to ``hasattr`` and ``inspect``."""


@dataclass(eq=False)
class _GroupScorer:
    """An object, since scikit-learn routes no metadata to a plain function."""

    sensitive_columns: UserData
    _requests: dict[str, bool | str | None] = field(default_factory=dict, init=False, repr=False)
    _metadata: ClassVar[tuple[str, ...]]

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Set what is routed to the scorer: True, False, None or an alias for each name."""
        unknown = [name for name, request in requests.items() if request and name not in self._metadata]
        if unknown:
            raise TypeError(f"This scorer takes {listing(self._metadata)}, and not {listing(unknown)}.")
        self._requests.update(requests)
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """What the scorer asks for under metadata routing."""
        defaults = dict.fromkeys(self._metadata, True) | {"sensitive_features": not self._has_columns()}
        routing = MetadataRequest(owner=repr(self))
        for name, request in (defaults | self._requests).items():
            routing.score.add_request(param=name, alias=request)
        return routing

    def _accept_sample_weight(self) -> bool:
        # With routing off, scikit-learn calls this on each scorer in a dict, and has no public equivalent.
        return True

    @property
    def _score_func(self) -> NoReturn:
        # Only scikit-learn's tools that score many thresholds at once ask for this.
        raise _NoScoreFunction(
            "This scorer cannot be used inside TunedThresholdClassifierCV, which scores "
            "decisions without X, and so without the groups. Search the threshold of a "
            "FixedThresholdClassifier with GridSearchCV, beside accuracy: fairness alone is best for a "
            "constant model."
        )

    def _has_columns(self) -> bool:
        return self.sensitive_columns is not None and np.size(self.sensitive_columns) > 0

    def _groups(self, X: UserData, y: UserData, sensitive_features: UserData) -> UserData:
        if not self._has_columns():
            if sensitive_features is None:
                raise ValueError(f"The scorer was given no groups. {TWO_WAYS_IN}")
            # The metrics never see X, so its index is compared with the groups' here.
            n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
            check_alignment({"X": X, "y": y}, columns_of(sensitive_features, "sensitive_features", n_rows))
            return sensitive_features
        if sensitive_features is not None:
            raise ValueError(
                "The scorer was given the groups twice, as sensitive_columns and as sensitive_features. "
                "Pass one."
            )
        table = Table(X)
        return table.select(table.positions(self.sensitive_columns, "sensitive_columns"))


@dataclass(eq=False)
class _FairnessScorer(_GroupScorer):
    min_cell_size: int
    measure: str = EQUALIZED_ODDS.name
    pos_label: Label = None
    missing_groups: str = "error"
    intersectional: bool = True
    _metadata = ("sensitive_features", "group_probabilities", "sample_weight")

    def __call__(
        self,
        estimator: BaseEstimator,
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
    ) -> float:
        criterion = _MEASURES[self.measure]
        known = None
        if group_probabilities is None or sensitive_features is not None or self._has_columns():
            known = self._groups(X, y, sensitive_features)
        check_alignment(
            {"X": X, "y": y, "group_probabilities": group_probabilities, "sample_weight": sample_weight}
        )
        predicted = predict_with_groups(estimator, X, known, seed=0)
        grouping = GroupArguments(known, group_probabilities, self.missing_groups, self.intersectional)
        figure = disparity(
            criterion, y, predicted, grouping, self.pos_label, sample_weight, self.min_cell_size
        )
        return figure if criterion.by_ratio else 0.0 - figure


#: The name under which a search of format 1 saved its scorer. The fields that it lacks take their defaults.
_EqualizedOddsScorer = _FairnessScorer


@dataclass(eq=False)
class _MutualInformationScorer(_GroupScorer):
    conditional: bool
    random_state: int | np.random.RandomState | None
    missing_groups: str = "error"
    _metadata = ("sensitive_features", "sample_weight", "clusters")

    def __call__(
        self,
        estimator: BaseEstimator,
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData = None,
        sample_weight: UserData = None,
        clusters: UserData = None,
    ) -> float:
        groups = self._groups(X, y, sensitive_features)
        if self.conditional and y is None:
            raise ValueError("The scorer has conditional=True, which needs the labels. Pass y.")
        Z = embedding_of(estimator, X)
        try:
            as_embedding(Z)
        except ValueError as error:
            raise ValueError(
                f"The scorer cannot probe the model's embedding, Z. {error} In a Pipeline, put a step before "
                "the classifier that makes it finite numbers, such as SimpleImputer or OneHotEncoder."
            ) from error
        return 0.0 - mutual_information(
            Z,
            groups,
            y=y if self.conditional else None,
            sample_weight=sample_weight,
            clusters=clusters,
            missing_groups=self.missing_groups,
            random_state=self.random_state,
        )
