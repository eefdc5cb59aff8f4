"""A representation with few values, whose fairness can be certified."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, is_regressor
from sklearn.utils import Tags

from .._base import atomic_fit
from .._data import Floats, Sample, Table, TableEncoding, columns_of, is_continuous, read_sample
from .._learning._folds import hold_out
from .._learning._prototypes import fit_prototypes
from .._maps._adjustment import Nearness, penalised
from .._maps._arrays import look_up
from .._validation import check_number, draw_seed, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._base import Adjuster
from ._bounds import total_variation
from ._clusters import Features, split_block
from ._held_out import HeldOut, collapse_message, read_target
from ._serving import explanation

#: The bound grows with the root of the number of clusters, and is useless long before this many.
MAX_CLUSTERS = 256
#: The share of the rows that is kept from the fit, for the certificate.
_CERTIFICATE_SHARE = 0.3
#: A bound above this allows what most unadjusted models do.
_WEAK_BOUND = 0.3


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
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means 40 small boosted trees, or a forest for over 12 groups.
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
        sensitive_columns: Any = None,
        n_clusters: int = 16,
        confidence: float = 0.95,
        estimator: Any = None,
        group_columns: Any = None,
        group_estimator: Any = None,
        filter_input: bool = True,
        missing_groups: str = "error",
        cv: Any = 3,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.n_clusters = n_clusters
        self.confidence = confidence
        self.estimator = estimator
        self.group_columns = group_columns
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
        y: Any = None,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        clusters: Any = None,
        **params: Any,
    ) -> Self:
        """Find the clusters on most of the rows, and certify them on the rest.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. They may have strings and missing values.
        y : array-like of shape (n_samples,), default=None
            Labels or amounts that the output should keep predictable.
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
        has_classes = y is not None and not self._is_amount(y)
        own = {"sensitive_features": sensitive_features, "group_probabilities": group_probabilities}
        own |= {"sample_weight": sample_weight, "clusters": clusters}
        whole, routed = self._read_fit(X, y, own, params, needs_labels=has_classes)
        if whole.X.is_sparse:
            raise TypeError("FairQuantizer does not support sparse X. Reduce it first, as with TruncatedSVD.")
        if y is not None:
            y = whole.classes[whole.labels] if has_classes else read_target(y, len(whole))
        rng = np.random.default_rng(draw_seed(self.random_state))
        first = np.arange(len(whole))
        if whole.weights is not None or whole.duplicates.max() < first[-1]:
            first = whole.distinct()[0]  # so that a weight gives the same split as repeats
        share, units = _CERTIFICATE_SHARE * bool(whole.groups.labels), whole.cv_groups[first]
        held = hold_out(whole.groups.codes[first], pd.factorize(units)[0], share, rng)[1]
        kept_out = np.flatnonzero(np.isin(whole.cv_groups, units[held]))
        self._fit_clusters(self._cross_fit(whole, y, routed, rng.spawn(1)[0], kept_out=kept_out), rng)
        self.gap_, self.certified_gap_ = np.nan, 1.0 if self.groups_ else np.nan
        if len(kept_out):
            self.gap_, self.certified_gap_ = self._bound(whole.take(kept_out))
        self.gap_interval_, self.status_ = (0 * self.certified_gap_, self.certified_gap_), None
        if self.certified_gap_ > _WEAK_BOUND:
            sizes = np.bincount(whole.groups.codes[first[held]] + 1, minlength=len(self.groups_) + 1)[1:]
            remedy = "Use fewer clusters, fewer groups or more rows."
            if group_probabilities is not None:
                remedy += " Probabilities widen the bound too: call certify on rows whose groups are known."
            warn(
                f"certified_gap_ is {self.certified_gap_:.2f}, which promises little. The smallest group, "
                f"{self.groups_[sizes.argmin()]!r}, has {sizes.min()} of the rows kept for the certificate. "
                + remedy,
                WeakRemovalWarning,
            )
        return self

    def transform(self, X: Any) -> NDArray[Any]:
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
        return self.cluster_centers_.astype(table.float_dtype)[self._scores(table)[1].argmax(axis=0)]

    def explain(self, X: Any) -> pd.DataFrame:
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
        gains, scores = self._scores(table)
        before, after, rows = gains.argmax(axis=0), scores.argmax(axis=0), np.arange(len(table))
        leads = [values[after, rows] - values[before, rows] for values in (gains, scores)]
        return explanation(table, leads[0], leads[1], (before, after))

    def certify(
        self,
        X: Any,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
        sample_weight: Any = None,
        clusters: Any = None,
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
        options = {
            "group_probabilities": group_probabilities,
            "sample_weight": sample_weight,
            "clusters": clusters,
            "missing_groups": self.missing_groups,
        }
        return self._bound(read_sample(table, None, groups, needs_labels=False, **options))[1]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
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
        names, encoding = OneToOneFeatureMixin.get_feature_names_out(self, input_features), self._encoding
        shares = [
            f"{names[column]}={category or '(missing)'}"
            for column, known in zip(encoding.categorical, encoding.categories, strict=True)
            for category in ["(rare)", *known]
        ]
        return np.array([*names[encoding.numeric], *shares], dtype=object)

    def _is_amount(self, y: Any) -> bool:
        if self.estimator is not None:
            return bool(is_regressor(self.estimator))
        column = columns_of(y, "y")[0]
        return is_continuous(column) or (
            column.values.dtype.kind == "f" and bool(np.any(column.values % 1 > 0))
        )

    def _as_table(self, X: Any) -> Table:
        return Table(X)

    def _fit_clusters(self, held: HeldOut, rng: np.random.Generator) -> None:
        table, weights = held.sample.X, held.weights
        self._encoding = TableEncoding.fit(table, self._feature_indices(), originals=held.sample.originals)
        features = Features(table, self._encoding)
        labels = np.zeros(len(weights), dtype=np.intp)
        cells = replace(held.sample.cells, labels=labels, shape=held.joint.shape[:2])
        matrix = sparse.hstack([sparse.csr_array(features.scaled), features.indicators], format="csr")
        found = fit_prototypes(matrix, held.outcomes, held.joint, cells, self.n_clusters, rng)
        self._nearness, self._penalty = Nearness(found.slopes, found.intercepts), found.penalty
        self.cluster_centers_ = features.centres(found.chosen, weights, self._encoding.numbers.mean)
        if self.n_clusters > 1 and (message := collapse_message(found.nearest, found.chosen, weights)):
            warn(f"{message} The features may hold little but the groups.", CollapseWarning)

    def _scores(self, table: Table) -> tuple[Floats, Floats]:
        """Each cluster's gain, and its score."""
        return self._scores_of(*self._run_models(table), self._encoding.rows(table)[:])

    def _scores_of(self, outcomes: Any, inferred: Any, codes: Any, block: Any) -> tuple[Any, Any]:
        gains = self._nearness(outcomes, *split_block(block, self._encoding))
        return gains, penalised(gains, self._membership(outcomes, inferred, codes), self._penalty)

    def _outputs(self, outcomes: Any, inferred: Any, codes: Any, block: Any) -> dict[str, Any]:
        scores = self._scores_of(outcomes, inferred, codes, block)[1]
        return {"transform": look_up(self.cluster_centers_, np.argmax(scores, axis=0))}

    def _bound(self, sample: Sample) -> tuple[float, float]:
        return total_variation(sample, self._scores(sample.X)[1].argmax(axis=0), self.confidence)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = False
        return tags
