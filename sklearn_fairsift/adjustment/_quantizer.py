"""A representation with few values, whose fairness can be certified."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, is_regressor
from sklearn.utils import Tags

from .._base import atomic_fit
from .._data import (
    UNKNOWN,
    AnyArray,
    Codes,
    Mask,
    Sample,
    Table,
    TableEncoding,
    UserData,
    columns_of,
    is_continuous,
    read_sample,
)
from .._learning._folds import hold_out
from .._learning._prototypes import fit_prototypes
from .._maps._adjustment import Nearness, penalised
from .._maps._arrays import Array, look_up
from .._stats import ContingencyTable, Exclusion
from .._validation import RandomState, check_number, draw_seed, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._base import Adjuster, explanation
from ._certificate import Certificate, total_variation
from ._clusters import ClusterFeatures, split_block
from ._cross_fit import cross_fit
from ._held_out import HeldOut
from ._review import collapse_message
from ._routing import CV

#: The bound grows with the root of the number of clusters, and is useless long before this many.
MAX_CLUSTERS = 256
#: The solver's time grows with the groups.
MAX_GROUPS = 500
#: The share of the rows that is kept from the fit, for the certificate.
CERTIFICATE_SHARE = 0.3
#: A bound above this allows what most unadjusted models do.
WEAK_BOUND = 0.3


class FairQuantizer(TransformerMixin, Adjuster):
    """Replaces each row by the centre of its cluster, with clusters that every group fills in equal shares.

    The output has few values, so rows that the fit never saw can bound how much the groups differ in it.
    ``certified_gap_`` then limits the demographic-parity gap of *any* model that is built on the output
    alone. By default :meth:`transform` does not need the groups: the rule infers them from the other columns,
    and uses that inference. See :doc:`/adjusting`.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        Names or positions of the columns of ``X`` that hold the groups. Several mean their intersections.
        Otherwise pass ``sensitive_features`` or ``group_probabilities`` to :meth:`fit`.
    n_clusters : int, default=16
        The most values that the output takes, up to 256. More keep more of the data, and loosen the bound.
    confidence : float, default=0.95
        The probability, over the sampling of the rows, that the bound holds.
    estimator : classifier with ``predict_proba``, or regressor, default=None
        If :meth:`fit` is given ``y``, the clusters also follow this model's predictions of it. None means
        scikit-learn's boosted trees.
    group_columns : list of str or int, default=None
        The only columns from which the rule may infer the group. None is all but ``sensitive_columns``.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`transform` needs them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row is clustered, and the bound is for rows like those whose group is known.
    random_state : int, RandomState or None, default=None
        Seeds the split, the folds, the clusters, and each model that has no seed of its own.

    Other Parameters
    ----------------
    min_group_share : float, default=0.0
        Groups with under this share of all rows are not compared, as in :func:`~sklearn_fairsift.audit`.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means the default of :class:`FairClassifier`.
    cv : int or cross-validation splitter, default=3
        The folds. The rows that are kept for the certificate are left out of them.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.

    Attributes
    ----------
    certified_gap_ : float
        The bound, from the 30% of the rows that were kept from the fit. If an earlier step of a Pipeline
        learned from those rows, :meth:`certify` gives a bound that does not rest on that step being free of
        overfitting. It is NaN without groups.
    gap_ : float
        The largest gap that any model of the output could have on those rows.
    gap_interval_ : tuple of float
        From 0 to ``certified_gap_``.
    status_ : None
        There is no tolerance to judge.
    cluster_centers_ : ndarray of shape (n_clusters_used, n_features_out)
        Each cluster's mean of each numeric column, and then its share of each category.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    estimators_, group_estimators_ : list
        The folds' models of ``y`` and of the group.
    n_features_in_ : int
        Columns of ``X``, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Notes
    -----
    FARE [1]_ also certifies a representation with finitely many values, but with a decision tree and another
    bound. Here k-means clusters are adjusted by a rule of the form in [2]_, and the bound comes from
    McDiarmid's inequality [3]_.

    References
    ----------
    .. [1] Jovanović, N., Balunović, M., Dimitrov, D. I. and Vechev, M. (2023). FARE: Provably fair
       representation learning with practical certificates. International Conference on Machine Learning.
    .. [2] Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in
       classification. arXiv:2405.04025.
    .. [3] McDiarmid, C. (1989). On the method of bounded differences. Surveys in Combinatorics.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_fairsift import FairQuantizer
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.integers(2, size=6000)
    >>> X = rng.normal(size=(6000, 2)) + np.outer(sex, [2, 0])
    >>> quantizer = FairQuantizer(n_clusters=4, random_state=0).fit(X, sensitive_features=sex)
    >>> quantizer.certified_gap_ < 0.15, len(np.unique(quantizer.transform(X), axis=0))
    (True, 4)
    """

    def __init__(
        self,
        *,
        sensitive_columns: UserData = None,
        n_clusters: int = 16,
        confidence: float = 0.95,
        estimator: BaseEstimator | None = None,
        group_columns: UserData = None,
        group_estimator: BaseEstimator | None = None,
        filter_input: bool = True,
        missing_groups: str = "error",
        min_group_share: float = 0.0,
        cv: CV = 3,
        n_jobs: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.n_clusters = n_clusters
        self.confidence = confidence
        self.estimator = estimator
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
        y: UserData = None,
        sample_weight: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        clusters: UserData = None,
        **params: UserData,
    ) -> Self:
        """Find the clusters on most of the rows, and certify them on the rest.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. They may have strings and missing values.
        y : array-like of shape (n_samples,), default=None
            Labels, or a continuous target, that the output should keep predictable.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in the clusters and the bound. Only their proportions count.
        sensitive_features : array-like or DataFrame, default=None
            The groups, if they are not ``sensitive_columns``.
        group_probabilities : DataFrame or array-like of shape (n_samples, n_groups), default=None
            In place of the groups, each row's probability of each. The bound then holds for any calibrated
            probabilities, and so is weak unless they are sharp.
        clusters : array-like of shape (n_samples,), default=None
            An ID that dependent rows share, such as the person. No split parts them, and the bound allows
            for them.
        **params : dict
            ``groups`` for ``cv``, and arguments for the ``fit`` of ``estimator``. Under metadata routing,
            each goes to whichever of the two requests it.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_number("n_clusters", self.n_clusters, low=1, high=MAX_CLUSTERS + 1, integer=True)
        check_number("confidence", self.confidence, high=1, strict=True)
        problem = self._read_problem(
            X,
            y,
            params,
            target=self._target_kind(y),
            max_cells=MAX_GROUPS,
            sample_weight=sample_weight,
            sensitive_features=sensitive_features,
            group_probabilities=group_probabilities,
            clusters=clusters,
        )
        sample = problem.sample
        if sample.X.is_sparse:
            raise TypeError("FairQuantizer does not support sparse X. Reduce it first, as with TruncatedSVD.")
        rng = np.random.default_rng(draw_seed(self.random_state))
        kept_out = _certificate_rows(sample, rng)
        fitted = cross_fit(problem, rng.spawn(1)[0], kept_out=kept_out)
        self._models = fitted.models
        is_excused = problem.excused_groups(problem.attributes)
        self._fit_clusters(fitted.held, is_excused, rng)

        certificate = Certificate(np.nan, 1.0 if self.groups_ else np.nan)
        if len(kept_out):
            certificate = self._certificate(sample.take(kept_out), is_excused[0])
        self.gap_ = certificate.distance
        self.certified_gap_ = certificate.bound
        self.gap_interval_ = (0.0, certificate.bound) if self.groups_ else (np.nan, np.nan)
        self.status_ = None
        if certificate.bound > WEAK_BOUND:
            warn(_weak_bound_message(certificate.bound, sample, kept_out, is_excused[0]), WeakRemovalWarning)
        return self

    def transform(self, X: UserData) -> AnyArray:
        """Replace each row by its cluster's centre.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Rows of ``cluster_centers_``.
        """
        table = self._read_new(X)
        return self.cluster_centers_.astype(table.float_dtype)[self._clusters(table)]

    def explain(self, X: UserData) -> pd.DataFrame:
        """Show who was moved to another cluster, and how far.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. A frame may lack ``sensitive_columns``, unless ``filter_input=False``.

        Returns
        -------
        DataFrame
            ``model_decision`` is the nearest row of ``cluster_centers_``, and ``decision`` the one given.
            ``model_score`` is 0, or by how much less near that one is. With ``adjustment`` it adds up to
            ``score``, by which it wins.
        """
        table = self._read_new(X)
        utilities, scores = self._scores(*self._models.predict(table), self._encoding.rows(table)[:])
        before = utilities.argmax(axis=0)
        after = scores.argmax(axis=0)
        rows = np.arange(len(table))
        return explanation(
            table,
            utilities[after, rows] - utilities[before, rows],
            scores[after, rows] - scores[before, rows],
            model_decision=before,
            decision=after,
        )

    def certify(
        self,
        X: UserData,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
        clusters: UserData = None,
    ) -> float:
        """Bound the gap on other rows: those that no step of a Pipeline has seen, or a new population.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows, as they reach this step.
        sensitive_features : array-like or DataFrame, default=None
            Their groups. None reads ``sensitive_columns``.
        group_probabilities : DataFrame or array-like of shape (n_samples, n_groups), default=None
            Each row's probability of each group, as in :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight.
        clusters : array-like of shape (n_samples,), default=None
            An ID that dependent rows share, such as the person.

        Returns
        -------
        float
            A bound like ``certified_gap_``, over the groups that occur in these rows. That attribute is
            unchanged.
        """
        self._require_groups("certify")
        reads_columns = sensitive_features is None and len(self.sensitive_indices_) > 0
        table = self._read_table(X, needs_sensitive=True) if reads_columns else self._read_new(X)
        groups = sensitive_features
        if reads_columns:
            named = table.positions(self.sensitive_columns, "sensitive_columns")
            groups = table.select(named if len(named) else self.sensitive_indices_)
        sample = read_sample(
            table,
            None,
            groups,
            needs_labels=False,
            group_probabilities=group_probabilities,
            sample_weight=sample_weight,
            clusters=clusters,
            missing_groups=self.missing_groups,
        )
        is_excused = Exclusion(min_group_share=self.min_group_share).excuses(
            ContingencyTable.from_rows(sample)
        )
        return self._certificate(sample, is_excused).bound

    def get_feature_names_out(self, input_features: UserData = None) -> AnyArray:
        """Get the names of the output columns: the numeric inputs, and then one for each category.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names. If given, they must match those seen in ``fit``.

        Returns
        -------
        ndarray of str objects
            The output's names. A category's is ``column=category``, in lower case.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        encoding = self._encoding
        shares = [
            f"{names[column]}={category or '(missing)'}"
            for column, known in zip(encoding.categorical, encoding.categories, strict=True)
            for category in ["(rare)", *known]
        ]
        return np.array([*names[encoding.numeric], *shares], dtype=object)

    def _target_kind(self, y: UserData) -> Literal["classes", "values"] | None:
        if y is None:
            return None
        if self.estimator is not None:
            return "values" if is_regressor(self.estimator) else "classes"
        column = columns_of(y, "y")[0]
        has_fractions = column.values.dtype.kind == "f" and np.any(column.values % 1 > 0)
        return "values" if has_fractions or is_continuous(column) else "classes"

    def _as_table(self, X: UserData) -> Table:
        return Table(X)

    def _fit_clusters(self, held: HeldOut, is_excused: Mask, rng: np.random.Generator) -> None:
        table = held.sample.X
        self._encoding = TableEncoding.fit(table, self._feature_indices(), originals=held.sample.originals)
        features = ClusterFeatures(table, self._encoding)
        task, joint = held.predictions
        cells = replace(held.sample.cells, labels=np.zeros(len(table), dtype=np.intp), shape=joint.shape[:2])
        found = fit_prototypes(
            features.matrix, task, joint, cells, self.n_clusters, rng, is_excused=is_excused
        )
        self._nearness = Nearness(found.slopes, found.intercepts)
        self._penalty = found.penalty
        self.cluster_centers_ = features.centres(found.chosen, held.weights)

        def varying_share(clusters: Codes) -> float:
            return 1 - np.bincount(clusters, held.weights).max() / held.weights.sum()

        message = collapse_message(varying_share(found.nearest), varying_share(found.chosen))
        if message and self.n_clusters > 1:
            warn(f"{message} The features may hold little but the groups.", CollapseWarning)

    def _scores(self, task: Array, joint: Array, block: Array) -> tuple[Array, Array]:
        """Each cluster's utility, and its score under the rule. ``block`` has the encoded rows."""
        utilities = self._nearness(task, *split_block(block, self._encoding))
        return utilities, penalised(utilities, joint, self._penalty)

    def _clusters(self, table: Table) -> Codes:
        _, scores = self._scores(*self._models.predict(table), self._encoding.rows(table)[:])
        return scores.argmax(axis=0)

    def _outputs(self, task: Array, joint: Array, block: Array) -> dict[str, Array]:
        _, scores = self._scores(task, joint, block)
        return {"transform": look_up(self.cluster_centers_, np.argmax(scores, axis=0))}

    def _certificate(self, sample: Sample, is_excused: Mask) -> Certificate:
        return total_variation(sample, self._clusters(sample.X), self.confidence, is_excused)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = False
        return tags


def _certificate_rows(sample: Sample, rng: np.random.Generator) -> Codes:
    """The rows to keep from the fit, which are none where there are no groups."""
    distinct = np.arange(len(sample))
    if sample.weights is not None or sample.duplicates.max() + 1 < len(sample):
        distinct, _ = sample.distinct()  # so that a weight gives the same split as repeats
    cv_groups = sample.cv_groups[distinct]
    share = CERTIFICATE_SHARE if sample.groups.labels else 0
    _, held = hold_out(sample.groups.codes[distinct], pd.factorize(cv_groups)[0], share, rng)
    return np.flatnonzero(np.isin(sample.cv_groups, cv_groups[held]))


def _weak_bound_message(bound: float, sample: Sample, kept_out: Codes, is_excused: Mask) -> str:
    groups = sample.groups
    codes = groups.codes[np.intersect1d(kept_out, sample.originals)]
    sizes = np.bincount(codes[codes != UNKNOWN], minlength=groups.n_groups)
    smallest = np.where(is_excused, np.inf, sizes).argmin()
    remedy = "Use fewer clusters, fewer groups or more rows."
    if groups.probabilities is not None:
        remedy += " Probabilities widen the bound too: call certify on rows whose groups are known."
    return (
        f"certified_gap_ is {bound:.2f}, which promises little. The smallest group, "
        f"{groups.labels[smallest]!r}, has {sizes[smallest]} of the rows kept for the certificate. {remedy}"
    )
