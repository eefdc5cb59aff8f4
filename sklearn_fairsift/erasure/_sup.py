"""Sufficient projection."""

from dataclasses import replace
from typing import Any, ClassVar, Self

from sklearn.utils.validation import validate_data

from .._base import FairTransformer, atomic_fit
from .._rows import NumericRows
from .._validation import CONSTRAINTS, check_number, check_option, warn
from ..exceptions import CollapseWarning, RankWarning, WeakRemovalWarning
from ._batches import Batch, Tally
from ._cells import MAX_CELLS, cross
from ._dask import DaskRows, check_dask_table, is_dask_array, with_known_shape
from ._projection import Directions, Projection, Whitening, group_directions
from ._regions import find_regions
from ._slicing import InverseRegression, slice_probabilities, slice_values

_PROBABILITY_SLICES = 100
_VALUE_SLICES = 10
#: Slice means lie on a smooth curve for each probability. Past a few directions, they give only noise.
_CLEAR_DIRECTIONS = 3


class SUPProjector(FairTransformer):
    """Remove the directions of the features that carry sensitive attributes, by sufficient projection.

    By default every group gets the same mean, with the least squared change, so that no linear model can
    tell the groups apart on the training rows. A nonlinear model still can: see
    :class:`~sklearn_fairsift.EARTransformer`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        Names or positions of the sensitive columns of ``X``, which are left out of the output. If None,
        pass ``sensitive_features`` to ``fit``.
    constraint : {"demographic_parity", "equalized_odds"}, default="demographic_parity"
        Equalise the groups over all rows, or within each class of ``y``.
    method : {"auto", "sir", "pms"}, default="auto"
        How several continuous attributes, or the probabilities of several groups, are sliced: jointly
        (sliced inverse regression), or one at a time and pooled (pooled marginal slicing). They agree on
        a single one. "auto" pools.
    projection : {"oblique", "orthogonal"}, default="oblique"
        "oblique" erases. Under demographic parity "orthogonal" is the published form, which leaves the
        groups readable; it takes all its directions from probability slices if ``method="pms"`` or
        ``n_components >= n_groups``. Under equalized odds it removes the mean differences themselves.
    n_components : int, default=None
        The number of directions to remove. None takes those that equalise the means, at most
        ``n_classes * (n_groups - 1)``, and for continuous attributes those that stand above sampling
        noise, at least one each. Fewer leave the means unequal. More come from slices of a logistic
        regression's probabilities, then from the groups' differences within clusters of similar rows. They
        are capped at the numerical rank, with a warning.
    n_slices : int, default=None
        Slices of each sliced variable. None is 100 of equal width for probabilities, and 10 of equal
        weight for a continuous attribute.
    pms_weights : {"eigenvalue", "uniform"}, default="eigenvalue"
        Pool the variables in proportion to their leading eigenvalues, or equally.
    sensitive_type : {"auto", "categorical", "continuous"}, default="auto"
        "auto" takes a numeric column with more than 20 distinct values for continuous, unless they are
        codes that count up from 0 or 1.
    random_state : int, RandomState instance or None, default=None
        Draws the rows that fit the logistic regression and the clusters when ``X`` is large. None
        draws the same rows every time.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features_out)
        The directions. ``transform`` makes ``(X - center_) @ components_.T`` zero.
    patterns_ : ndarray of shape (n_components, n_features_out)
        What is subtracted from a row for one unit along each direction.
    center_ : ndarray of shape (n_features_out,)
        The mean row, or zero for the orthogonal form.
    eigenvalues_ : ndarray of shape (n_components,)
        The share of each direction's variance that lies between groups or slices.
    n_components_ : int
        The number of directions removed.
    erased_features_ : ndarray of int
        Positions of the output columns that are constant, because the directions determined them.
    groups_ : list
        The groups: values, or tuples for several columns. Continuous attributes are not listed.
    moments_ : dict or None
        The statistics that ``partial_fit`` continues from. They are saved only with a model that was
        last fitted by ``partial_fit``.
    sensitive_indices_ : ndarray of int
        Positions of ``sensitive_columns`` in ``X``.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_fairsift import SUPProjector
    >>> rng = np.random.default_rng(0)
    >>> sex = rng.choice(["F", "M"], 500)
    >>> X = rng.normal(size=(500, 4)) + (sex == "F")[:, None]
    >>> Z = SUPProjector().fit_transform(X, sensitive_features=sex)
    >>> np.allclose(Z[sex == "F"].mean(axis=0), Z[sex == "M"].mean(axis=0))
    True
    """

    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        *,
        sensitive_columns: Any = None,
        constraint: str = "demographic_parity",
        method: str = "auto",
        projection: str = "oblique",
        n_components: int | None = None,
        n_slices: int | None = None,
        pms_weights: str = "eigenvalue",
        sensitive_type: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.method = method
        self.projection = projection
        self.n_components = n_components
        self.n_slices = n_slices
        self.pms_weights = pms_weights
        self.sensitive_type = sensitive_type
        self.random_state = random_state

    @atomic_fit
    def fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Find the directions to remove.

        Parameters
        ----------
        X : array-like, DataFrame or Dask array of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Read only under ``constraint="equalized_odds"``.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's attributes. Several columns mean their intersections.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        self
            The fitted projector.
        """
        self._check_parameters()
        batch = self._read_batch(X, y, sensitive_features, sample_weight)
        tally = batch.measure()
        if shortfall := tally.lacks_groups():
            raise ValueError(shortfall)
        whitening = Whitening(tally.moments)
        directions = group_directions(tally.moments, tally.cell_classes, whitening)
        regression = InverseRegression(batch.rows, batch.classes, batch.weights, whitening)
        needs_slices = bool(batch.continuous) or self._needs_probabilities(tally)
        if needs_slices and whitening.rank:
            add = self._add_value_directions if batch.continuous else self._add_further_directions
            directions = add(directions, regression, batch)
        directions = directions.first(self.n_components)
        if batch.continuous or tally.groups:
            self._warn_of_rank(directions, whitening)
        self._store(directions, whitening, tally)
        self.moments_ = None if needs_slices else {**tally.to_state(), "shortfall": "", "is_saved": False}
        return self

    def partial_fit(
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a batch of rows. The result equals ``fit`` on all the rows so far.

        A batch may lack some groups or classes. Slices need all the rows at once, so continuous attributes
        and more directions than the mean differences are refused.

        Parameters
        ----------
        X : array-like, DataFrame or Dask array of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Read only under ``constraint="equalized_odds"``.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        self
            The fitted projector.
        """
        self._check_parameters()
        arguments = (X, y, sensitive_features, sample_weight)
        if not hasattr(self, "moments_"):
            return self._add_first_batch(*arguments)
        if self.moments_ is None:
            raise ValueError(
                "partial_fit cannot continue this model: it was fitted on slices, or saved after fit, which "
                "keeps only the map. Start from a clone, and call partial_fit for every batch."
            )
        return self._add_batch(Tally.from_state(self.moments_), *arguments)

    def transform(self, X: Any) -> Any:
        """Remove the directions. The sensitive attributes are not needed.

        Parameters
        ----------
        X : array-like, DataFrame or Dask array of shape (n_samples, n_features)
            The rows. A DataFrame may lack ``sensitive_columns``.

        Returns
        -------
        ndarray or Dask array of shape (n_samples, n_features_out)
            The columns of ``X`` less ``sensitive_columns``. A Dask array is transformed lazily.
        """
        rows = self._rows(self._read_input(X))
        if self.moments_ is not None and (shortfall := self.moments_["shortfall"]):
            raise ValueError(f"This projector cannot transform yet. {shortfall}")
        projection = Projection(self.center_, self.components_, self.patterns_, self.erased_features_)
        return rows.map(projection.apply) if isinstance(rows, DaskRows) else projection.apply(rows)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if state.get("moments_") and not state["moments_"]["is_saved"]:
            state["moments_"] = None
        return state

    def _check_parameters(self) -> None:
        check_option("constraint", self.constraint, CONSTRAINTS)
        check_option("method", self.method, ("auto", "sir", "pms"))
        check_option("projection", self.projection, ("oblique", "orthogonal"))
        check_number("n_components", self.n_components, integer=True, also=(None,))
        check_number("n_slices", self.n_slices, low=2, high=MAX_CELLS, integer=True, also=(None,))
        check_option("pms_weights", self.pms_weights, ("eigenvalue", "uniform"))
        check_option("sensitive_type", self.sensitive_type, ("auto", "categorical", "continuous"))

    def _check_table(self, X: Any, *, reset: bool) -> Any:
        if not is_dask_array(X):
            return super()._check_table(X, reset=reset)
        return validate_data(self, check_dask_table(X), reset=reset, skip_check_array=True)

    def _rows(self, X: Any) -> NumericRows | DaskRows:
        return DaskRows(X, self._feature_indices()) if is_dask_array(X) else self._numeric_rows(X)

    def _read_batch(
        self, X: Any, y: Any, sensitive_features: Any, weights: Any, *, whole: bool = True, first: bool = True
    ) -> Batch:
        X, columns = self._read_fit_input(with_known_shape(X), y, sensitive_features, reset=first)
        # Once a column has been read as groups, it stays so, whatever the numbers in a later batch.
        kind = "categorical" if not first and self.sensitive_type == "auto" else self.sensitive_type
        by_class = self.constraint == "equalized_odds"
        return Batch.read(self._rows(X), y, columns or [], weights, by_class=by_class, kind=kind, whole=whole)

    @atomic_fit
    def _add_first_batch(self, *arguments: Any) -> Self:
        return self._add_batch(None, *arguments)

    def _add_batch(self, earlier: Tally | None, *arguments: Any) -> Self:
        batch = self._read_batch(*arguments, whole=False, first=earlier is None)
        if batch.continuous or (self._is_published_form() and self.method == "pms"):
            raise ValueError(
                "partial_fit covers hard labels only, and slices of probabilities or of a continuous "
                "attribute need all the rows. Call fit; or, if the numbers in sensitive_features are codes, "
                "set sensitive_type='categorical'."
            )
        tally = batch.measure() if earlier is None else earlier.merge(batch.measure())
        shortfall = tally.lacks_groups()
        if not shortfall and self._needs_probabilities(tally):
            raise ValueError(
                f"partial_fit covers hard labels only, which give {tally.n_contrasts} directions so far, and "
                f"n_components={self.n_components} needs probability slices of all the rows. Call fit, or "
                "leave n_components=None."
            )
        whitening = Whitening(tally.moments)
        directions = group_directions(tally.moments, tally.cell_classes, whitening)
        self._store(directions.first(self.n_components), whitening, tally)
        self.moments_ = {**tally.to_state(), "shortfall": shortfall, "is_saved": True}
        return self

    def _is_published_form(self) -> bool:
        return self.projection == "orthogonal" and self.constraint == "demographic_parity"

    def _needs_probabilities(self, tally: Tally) -> bool:
        wants_more = (self.n_components or 0) > tally.n_contrasts
        return bool(tally.groups) and (wants_more or (self._is_published_form() and self.method == "pms"))

    def _add_value_directions(
        self, known: Directions, regression: InverseRegression, batch: Batch
    ) -> Directions:
        n_slices, joint = self.n_slices or _VALUE_SLICES, self.method == "sir"
        slicings = slice_values(batch.continuous, batch.groups.codes, batch.weights, n_slices, joint=joint)
        found = regression.directions(slicings, self.pms_weights, known)
        if self.n_components is None:
            n_clear = int((found.eigenvalues > regression.noise_level(slicings)).sum())
            found = found.first(max(n_clear, len(batch.continuous)))
        return known.then(found)

    def _add_further_directions(
        self, known: Directions, regression: InverseRegression, batch: Batch
    ) -> Directions:
        """Add the clear directions of probability slices, then those within regions, then the faint ones."""
        count = len(known) if self.n_components is None else self.n_components
        groups, sample = batch.groups.codes, regression.sample(batch.groups.codes, self.random_state)
        n_slices = self.n_slices or _PROBABILITY_SLICES
        slicings = slice_probabilities(regression, groups, sample, n_slices, joint=self.method == "sir")
        if self._is_published_form():
            return regression.directions(slicings, self.pms_weights, known.first(0)).first(count)
        found = regression.directions(slicings, self.pms_weights, known)
        known = known.then(found.first(_CLEAR_DIRECTIONS * (batch.groups.n_groups - 1)))
        if len(known) < count:
            local = replace(regression, classes=cross(batch.classes, find_regions(regression, sample)))
            known = known.then(local.directions([groups], self.pms_weights, known))
        if len(known) < count:
            known = known.then(regression.directions(slicings, self.pms_weights, known))
        return known

    def _warn_of_rank(self, directions: Directions, whitening: Whitening) -> None:
        if len(directions) < (self.n_components or 0):
            warn(
                f"n_components={self.n_components} exceeds the numerical rank of the features or of their "
                f"slices, so it is capped at {len(directions)}. Lower it, or raise n_slices.",
                RankWarning,
            )
        if len(directions) >= whitening.rank > 0:
            warn(
                f"All {whitening.rank} directions in which X varies are removed, so nothing is left of the "
                "fitted rows. Use more features, fewer groups or a lower n_components.",
                CollapseWarning,
            )
        elif len(directions) == 0 and self.n_components is None:
            warn(
                "Found no difference between the groups' means, so nothing is removed. They are equal "
                "already, or no class of y holds two groups.",
                WeakRemovalWarning,
            )

    def _store(self, directions: Directions, whitening: Whitening, tally: Tally) -> None:
        projection = Projection.oblique(directions, whitening)
        if self.projection == "orthogonal":
            # The patterns span the mean differences, which equalized odds must send to zero.
            removed = projection.filters if self._is_published_form() else projection.patterns
            projection = Projection.orthogonal(removed)
        self.center_, self.erased_features_ = projection.center, projection.erased
        self.components_, self.patterns_ = projection.filters, projection.patterns
        self.eigenvalues_, self.n_components_ = directions.eigenvalues.copy(), len(directions)
        self.groups_ = tally.groups
