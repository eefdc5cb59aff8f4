"""A representation with few values, whose fairness can be certified."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin, is_regressor
from sklearn.utils import Tags

from .._base import atomic_fit
from .._data import Cells, Sample, Table, TableEncoding, columns_of, read_sample
from .._data._groups import is_continuous
from .._learning._comparison import Comparison, ObservedRates
from .._learning._search import Search, penalised
from .._learning._solver import Tolerance
from .._validation import check_number, draw_seed, warn
from ..exceptions import WeakRemovalWarning
from ._base import Adjuster, read_values, require_method
from ._bounds import total_variation_bound
from ._clusters import Features, Nearness
from ._crossfit import hold_out, unlabelled
from ._warnings import warn_if_nearly_constant

#: The bound grows with the root of the number of clusters, and is useless long before this many.
MAX_CLUSTERS = 256
#: The share of the rows that is kept from the fit, for the certificate.
_CERTIFICATE_SHARE = 0.3
#: In units of the rows' total variance.
_TEMPERATURE = 0.01
#: A bound above this allows what most unadjusted models do.
_WEAK_BOUND = 0.3


class FairQuantizer(TransformerMixin, Adjuster):
    """Replaces each row by the centre of its cluster, with clusters that every group fills in equal shares.

    The output has few values, so rows that the fit never saw can bound how much the groups differ in it.
    ``certified_gap_`` then limits the demographic-parity gap of *any* model that is built on the output
    alone. By default :meth:`transform` does not need the groups: the rule infers them from the other columns,
    and uses that inference. See :doc:`/methods/adjustment`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        Names or positions of the columns of ``X`` that hold the groups. Several mean their intersections.
        Otherwise pass ``sensitive_features`` to :meth:`fit`.
    n_clusters : int, default=16
        The most values that the output takes, up to 256. More keep more of the data, and loosen the bound.
    confidence : float, default=0.95
        The probability, over the sampling of the rows, that the bound holds.
    estimator : classifier with ``predict_proba``, or regressor, default=None
        If :meth:`fit` is given ``y``, the clusters also follow this model's predictions of it. None means
        scikit-learn's boosted trees.
    group_estimator : classifier with ``predict_proba``, default=None
        The model that infers the group. None means 30 small boosted trees.
    filter_input : bool, default=True
        If False, the model and the rule read ``sensitive_columns``, and :meth:`transform` needs them.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", every row is clustered, and the bound is for rows like those whose group is known.
    cv : int or cross-validation splitter, default=3
        The folds, of the rows that are not kept for the certificate.
    n_jobs : int, default=None
        How many of the folds' models joblib fits at once.
    random_state : int, RandomState or None, default=None
        Seeds the split, the folds, the clusters, and each model that has no seed of its own.

    Attributes
    ----------
    certified_gap_ : float
        The bound, from the 30% of the rows that were kept from the fit. If an earlier step of a Pipeline
        learned from those rows, :meth:`certify` gives a bound that does not rest on that step being free of
        overfitting.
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
        self.group_estimator = group_estimator
        self.filter_input = filter_input
        self.missing_groups = missing_groups
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic_fit
    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Find the clusters on most of the rows, and certify them on the rest.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows. They may have strings and missing values.
        y : array-like of shape (n_samples,), default=None
            Labels or amounts that the output should keep predictable.
        sensitive_features : array-like or DataFrame of shape (n_samples,) or (n_samples, n_columns),
        default=None
            The groups, if they are not ``sensitive_columns``.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_shared_parameters()
        check_number("n_clusters", self.n_clusters, low=1, high=MAX_CLUSTERS + 1, integer=True)
        check_number("confidence", self.confidence, high=1, strict=True)
        has_classes = y is not None and not self._is_amount(y)
        require_method("estimator", self.estimator, "predict_proba" if has_classes else "predict")
        whole = self._read_sample(X, y, sensitive_features, needs_labels=has_classes)
        if whole.X.is_sparse:
            raise TypeError("FairQuantizer does not support sparse X. Reduce it first, as with TruncatedSVD.")
        rng = np.random.default_rng(draw_seed(self.random_state))
        fitted, held = hold_out(unlabelled(whole), _CERTIFICATE_SHARE if whole.groups.labels else 0, rng)
        if y is not None:
            y = (whole.classes[whole.labels] if has_classes else read_values(y, len(whole)))[fitted]
        self._fit_clusters(whole.take(fitted), y, rng)
        self.certified_gap_ = 1.0
        if self.groups_ and len(held):
            self.certified_gap_ = self._bound(whole.take(held))
        if self.groups_ and self.certified_gap_ > _WEAK_BOUND:
            sizes = np.bincount(whole.groups.codes[held] + 1, minlength=len(self.groups_) + 1)[1:]
            warn(
                f"certified_gap_ is {self.certified_gap_:.2f}, which promises little. The smallest group, "
                f"{self.groups_[sizes.argmin()]!r}, has {sizes.min()} of the rows kept for the certificate. "
                "Use fewer clusters, fewer groups or more rows.",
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
        return self.cluster_centers_.astype(table.float_dtype)[self._clusters(table)]

    def certify(self, X: Any, *, sensitive_features: Any = None) -> float:
        """Bound the gap on other rows: those that no step of a Pipeline has seen, or a new population.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows, as they reach this step.
        sensitive_features : array-like or DataFrame of shape (n_samples,) or (n_samples, n_columns),
        default=None
            Their groups. None reads ``sensitive_columns``.

        Returns
        -------
        float
            A bound like ``certified_gap_``, over the groups that occur in these rows. That attribute is
            unchanged.
        """
        reads_columns = sensitive_features is None and len(getattr(self, "sensitive_indices_", ())) > 0
        table = self._read_table(X, needs_sensitive=True) if reads_columns else self._read_new(X)
        groups = table.select(self.sensitive_indices_) if reads_columns else sensitive_features
        return self._bound(
            read_sample(table, None, groups, needs_labels=False, missing_groups=self.missing_groups)
        )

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

    def _fit_clusters(self, sample: Sample, y: Any, rng: np.random.Generator) -> None:
        cells, weights = unlabelled(sample).cells, np.ones(len(sample))
        outcomes, joint, _ = self._cross_fit(sample, y, cells, rng)
        self._encoding = self._group_encoding or TableEncoding.fit(sample.X, self._feature_indices())
        features = Features(sample.X, self._encoding)
        nearness = Nearness.fit(outcomes, features, self.n_clusters, rng)
        observed = ObservedRates(cells, Comparison.overall(np.eye(len(nearness.intercepts))))
        search = Search(nearness(outcomes, features), joint, weights, observed, temperature=_TEMPERATURE)
        rule = search.within(Tolerance(), search.unadjusted)
        used = np.unique(rule.decisions)
        self._nearness, self._penalty = nearness.only(used), search.penalty(rule)[..., used]
        self.cluster_centers_ = features.centres(rule.decisions, self._encoding.numbers.mean)
        if self.n_clusters > 1:
            warn_if_nearly_constant(
                rule, search.unadjusted, weights, "The features may hold little but the groups."
            )

    def _clusters(self, table: Table) -> NDArray[np.intp]:
        outcomes, joint = self._predict_models(table)
        gains = self._nearness(outcomes, Features(table, self._encoding))
        return penalised(gains, joint, self._penalty).argmax(axis=0)

    def _bound(self, sample: Sample) -> float:
        shape = len(self.cluster_centers_), sample.groups.n_groups
        counts = Cells(self._clusters(sample.X), sample.groups.codes, shape).sizes()
        return total_variation_bound(counts.T, self.confidence)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = False
        return tags
