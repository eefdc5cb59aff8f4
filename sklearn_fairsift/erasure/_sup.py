"""Sufficient projection."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._base import atomic_fit
from .._criteria import UNCOMPARED, get_criterion
from .._data import (
    MAX_COMBINATIONS,
    MAX_GROUPS,
    MAX_OCCUPIED_CELLS,
    UNKNOWN,
    Codes,
    Label,
    Rows,
    Sample,
    Table,
    UserData,
    cross,
)
from .._maps import EraserMap, LowRankEdit
from .._validation import RandomState, check_number, check_option, listing, warn
from ..exceptions import CollapseWarning, RankWarning, WeakRemovalWarning
from ._base import Eraser
from ._batches import merge_batches, repeats_the_groups
from ._moments import Moments, product_dtype
from ._outliers import set_outliers_aside
from ._projection import (
    Directions,
    Shrinkage,
    Whitening,
    check_shrinkage,
    edit_size,
    exact_in,
    oblique,
    orthogonal,
)
from ._reference import Reference
from ._samples import infer_unknown_groups
from ._sir import NO_CONTRASTS, group_directions, slice_directions
from ._slices import slice_probabilities, slice_values
from ._sup_directions import (
    add_covariance_directions,
    add_nonlinear_directions,
    compared_cells,
    count_above_chance,
    main_effects,
    sliced,
    training_rows,
)

#: The published number of slices for probabilities.
N_PROBABILITY_SLICES = 100
#: The usual number in sliced inverse regression.
N_VALUE_SLICES = 10
#: What ``partial_fit`` leaves to be computed on first use, so that a stream of batches is solved once.
SOLVED_ATTRIBUTES = frozenset(
    [
        "center_",
        "components_",
        "patterns_",
        "erased_features_",
        "eigenvalues_",
        "n_components_",
        "sensitive_indices_",
    ]
)


class SUPProjector(Eraser):
    """Remove the directions of the features that carry sensitive attributes, by sufficient projection.

    By default every group gets the same mean, with the least squared change, so that no linear model can
    tell the groups apart on the training rows. That is all that it promises: a nonlinear model usually still
    can. :class:`~sklearn_fairsift.EARTransformer` removes more, and checks it.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        Names or positions of the sensitive columns of ``X``, which are left out of the output. If None,
        pass ``sensitive_features`` to ``fit``.
    constraint : str, default="demographic_parity"
        Equalise the groups over all rows. "equalized_odds" does so within each class of ``y``,
        "equal_opportunity" within the class ``pos_label``, and "false_positive_rate" within the others.
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1.
    intersectional : bool, default=True
        Whether several sensitive columns mean their intersections. With False, the groups of each column get
        equal means and their intersections need not, which takes one direction for a yes-or-no column. It
        suits identities that overlap, such as those that a comment mentions.
    n_components : int, default=None
        The number of directions to remove. None takes those that equalise the means, at most
        ``n_classes * (n_groups - 1)``; a continuous attribute adds one for its covariance, and those of its
        slices that stand above sampling noise. Fewer leave the means unequal. More come from slices of a
        logistic regression's probabilities, then from the groups' differences within clusters of similar
        rows. They are capped at the numerical rank, with a warning.
    shrinkage : "auto", float or None, default="auto"
        How far the correlations are shrunk towards 0, which keeps the edit of new rows small when ``X`` has
        few rows for its width. "auto" is columns / (rows + columns), and 0 or None is no shrinkage. The
        groups' means come out equal at any value. "auto" leaves the published orthogonal form unshrunk.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", ``fit`` infers the probabilities of a missing group from the rows whose group is known.
        ``partial_fit`` and ``intersectional=False`` do not: there such a row only describes the features.
    sensitive_type : {"auto", "categorical", "continuous"}, default="auto"
        "auto" takes a numeric column with more than 20 distinct values for continuous, unless they are
        codes that count up from 0 or 1.

    Other Parameters
    ----------------
    method : {"auto", "sir", "pms"}, default="auto"
        How several continuous attributes, or the probabilities of several groups, are sliced: jointly (sliced
        inverse regression), or one at a time and pooled (pooled marginal slicing), as "auto" does. With one
        variable to slice the two coincide. :doc:`/methods/sup` lists the cases.
    projection : {"oblique", "orthogonal"}, default="oblique"
        "oblique" erases. Under demographic parity "orthogonal" is the published form, which leaves the
        groups readable; it takes all its directions from probability slices if ``method="pms"`` or
        ``n_components >= n_groups``. Under equalized odds it removes the mean differences themselves.
    n_slices : int, default=None
        Slices of each sliced variable. None is 100 of equal width for probabilities, and 10 of equal
        weight for a continuous attribute.
    pms_weights : {"eigenvalue", "uniform"}, default="eigenvalue"
        Pool the variables in proportion to their leading eigenvalues, or equally.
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
        Positions of the output columns that are constant, because the directions determined them, or
        because they varied by rounding error only.
    groups_ : list
        The groups: values, or tuples of those that occur together. Continuous attributes are not listed.
    moments_ : object or None
        The statistics that ``partial_fit`` continues from. They are saved only with a model that was
        last fitted by ``partial_fit``.
    reference_ : object or None
        A summary of the fitted rows, by which ``transform`` notices rows far from them, and
        :func:`~sklearn_fairsift.audit_embedding` recognises them. None for under 50 rows in the first
        batch, and for a Dask array.
    sensitive_indices_ : ndarray of int
        Positions in ``X`` of ``sensitive_columns``, and of any other column that repeats the groups.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    Notes
    -----
    Sufficient projection [1]_ finds its directions by sliced inverse regression [2]_, and its published form
    is ``projection="orthogonal"``. With the groups' directions alone and no shrinkage, the default oblique
    projection is LEACE [3]_. :doc:`/methods/sup` lists the departures from the paper.

    References
    ----------
    .. [1] Shi, E., Ding, L., Kong, L. and Jiang, B. (2024). Debiasing with sufficient projection: A general
       theoretical framework for vector representations. NAACL.
    .. [2] Li, K.-C. (1991). Sliced inverse regression for dimension reduction. Journal of the American
       Statistical Association.
    .. [3] Belrose, N., Schneider-Joseph, D., Ravfogel, S., Cotterell, R., Raff, E. and Biderman, S. (2023).
       LEACE: Perfect linear concept erasure in closed form. Advances in Neural Information Processing
       Systems.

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

    __metadata_request__partial_fit: ClassVar[dict[str, bool]] = {
        "sensitive_features": True,
        "group_probabilities": True,
        "sample_weight": True,
    }
    #: Whether the last call was ``partial_fit``.
    _is_partial = False
    #: Why the batches so far are not enough, if they are not.
    _shortfall = ""
    #: Whether it was given groups or a continuous attribute.
    _has_attributes = False

    def __init__(
        self,
        *,
        sensitive_columns: UserData = None,
        constraint: str = "demographic_parity",
        pos_label: Label = None,
        intersectional: bool = True,
        shrinkage: Shrinkage = "auto",
        missing_groups: str = "error",
        method: str = "auto",
        projection: str = "oblique",
        n_components: int | None = None,
        n_slices: int | None = None,
        pms_weights: str = "eigenvalue",
        sensitive_type: str = "auto",
        random_state: RandomState = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.pos_label = pos_label
        self.intersectional = intersectional
        self.shrinkage = shrinkage
        self.missing_groups = missing_groups
        self.method = method
        self.projection = projection
        self.n_components = n_components
        self.n_slices = n_slices
        self.pms_weights = pms_weights
        self.sensitive_type = sensitive_type
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
    ) -> Self:
        """Find the directions to remove.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame, Dask array} of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Not read under demographic parity.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's attributes. Several columns mean their intersections.
        group_probabilities : array-like or DataFrame of shape (n_samples, n_groups), default=None
            Each row's probability of each group, by which it counts in that group's mean.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Only their proportions matter.

        Returns
        -------
        self
            The fitted projector.
        """
        self._check_parameters()
        sample = self._read_sample(
            X,
            y,
            sensitive_features,
            group_probabilities=group_probabilities,
            sample_weight=sample_weight,
            sensitive_type=self.sensitive_type,
            overlapping=not self.intersectional,
        )
        rows = self._rows(sample.X)
        if self.intersectional:
            sample = infer_unknown_groups(sample, rows)
        sample, moments = _measure(sample, rows, self._feature_names(sample.X), n_earlier_rows=0)
        if not sample.continuous and (problem := self._why_incomparable(moments)):
            raise ValueError(problem)
        strata = moments.strata(self._strata(moments.classes))

        whitening = self._whitening(moments)
        directions = self._group_directions(moments, strata, whitening)
        slices_probabilities = self._slices_probabilities(moments, strata)
        if whitening.rank and sample.continuous:
            directions = self._add_value_directions(directions, sample, rows, whitening)
        elif whitening.rank and slices_probabilities:
            directions = self._add_probability_directions(directions, sample, rows, whitening)

        self._record_sample(sample, moments, is_partial=False)
        self.moments_ = None if sample.continuous or slices_probabilities else moments
        self.reference_ = (
            None if sample.X.is_dask else Reference.from_rows(rows, moments.columns, edit_size=0)
        )
        self._set_projection(directions, whitening)
        if self._has_attributes:
            self._warn_of_rank(whitening.rank)
        if self.n_components_:
            sample.groups.warn_if_many(self.n_components_)
        return self

    def partial_fit(
        self,
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
    ) -> Self:
        """Add a batch of rows. The result equals ``fit`` on all the rows so far.

        A batch may lack some groups or classes. Slices need all the rows at once, so continuous attributes
        and more directions than the mean differences are refused. The projection is solved when it is next
        used.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame, Dask array} of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Not read under demographic parity.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.
        group_probabilities : array-like or DataFrame of shape (n_samples, n_groups), default=None
            Each row's probability of each group, by which it counts in that group's mean.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows, on one scale in all batches.

        Returns
        -------
        self
            The fitted projector.
        """
        self._check_parameters()
        per_row = {"group_probabilities": group_probabilities, "sample_weight": sample_weight}
        if not hasattr(self, "moments_"):
            return atomic_fit(SUPProjector._add_batch)(self, None, X, y, sensitive_features, per_row)
        if self.moments_ is None:
            raise ValueError(
                "partial_fit cannot continue this model: it was fitted on slices, or saved after fit, which "
                "keeps only the map. Start from a clone, and call partial_fit for every batch."
            )
        return self._add_batch(self.moments_, X, y, sensitive_features, per_row)

    def set_params(self, **params: object) -> Self:
        """Set the parameters. Batches that were added before are first solved under the old ones.

        Parameters
        ----------
        **params : dict
            The new values.

        Returns
        -------
        self
            The projector.
        """
        self._solve_pending_batches()
        return super().set_params(**params)

    def __getattr__(self, name: str) -> Any:
        if name in SOLVED_ATTRIBUTES:
            self._solve_pending_batches()
        return super().__getattribute__(name)

    def __getstate__(self) -> dict[str, Any]:
        self._solve_pending_batches()
        state = super().__getstate__()
        moments = vars(self).get("moments_")
        if moments is not None and not self._is_partial:
            state["moments_"] = None
        elif moments is not None and moments.is_thin:  # its factor would give the rows away
            state["moments_"]["scatter"] = np.linalg.qr(moments.scatter, mode="r")
        return state

    @property
    def _has_groups(self) -> bool:
        return self._has_attributes

    @property
    def _is_published_form(self) -> bool:
        return self.projection == "orthogonal" and not self._criterion.needs_labels

    def _maps(self) -> list[EraserMap]:
        if self._shortfall:
            raise ValueError(f"This projector cannot transform yet. {self._shortfall}")
        return [LowRankEdit(self.center_, self.components_, self.patterns_, self.erased_features_)]

    def _as_table(self, X: UserData) -> Table:
        return Table(X, allow_dask=True)

    def _check_parameters(self) -> None:
        get_criterion(self.constraint)
        check_shrinkage(self.shrinkage)
        check_option("intersectional", self.intersectional, (True, False))
        check_option("method", self.method, ("auto", "sir", "pms"))
        check_option("projection", self.projection, ("oblique", "orthogonal"))
        check_number("n_components", self.n_components, integer=True, also=(None,))
        check_number("n_slices", self.n_slices, low=2, high=MAX_OCCUPIED_CELLS, integer=True, also=(None,))
        check_option("pms_weights", self.pms_weights, ("eigenvalue", "uniform"))
        check_option("sensitive_type", self.sensitive_type, ("auto", "categorical", "continuous"))

    def _whitening(self, moments: Moments) -> Whitening:
        if self._is_published_form and self.shrinkage == "auto":  # an orthogonal projection is bounded anyway
            return Whitening(moments, shrinkage=0)
        return Whitening(moments, self.shrinkage)

    def _is_by_column(self, moments: Moments) -> bool:
        """Whether several sensitive columns are each equalised by themselves."""
        return not self.intersectional and bool(moments.groups) and isinstance(moments.groups[0], tuple)

    def _slices_probabilities(self, moments: Moments, strata: Codes) -> bool:
        """Whether directions come from slices of the groups' predicted probabilities."""
        if not moments.groups or self._is_by_column(moments):
            return False
        wants_more = (self.n_components or 0) > moments.n_contrasts(strata)
        return wants_more or (self._is_published_form and self.method == "pms")

    def _group_directions(self, moments: Moments, strata: Codes, whitening: Whitening) -> Directions:
        if self._is_by_column(moments):
            moments = main_effects(moments, strata)
        return group_directions(moments, strata, whitening)

    def _add_value_directions(
        self, known: Directions, sample: Sample, rows: Rows, whitening: Whitening
    ) -> Directions:
        """Add the directions of the continuous attributes, whose slices are crossed with the groups."""
        cells = compared_cells(sample, self._strata(sample.classes))
        if not self.intersectional:
            cells = sliced(cells, np.zeros_like(cells.groups))
        n_slices = self.n_slices or N_VALUE_SLICES
        codes = slice_values(sample.continuous, cells.row_weights, n_slices, joint=self.method == "sir")
        slicings = [sliced(cells, cross(cells.groups, slices)) for slices in codes]
        if self.n_components is None and not self._is_published_form:
            known = add_covariance_directions(known, rows, cells, sample.continuous, whitening)
        found = slice_directions(rows, slicings, whitening, known, self.pms_weights)
        if self.n_components is not None:
            return known + found
        count = count_above_chance(found, slicings, whitening)
        if self._is_published_form:
            count = max(count, len(sample.continuous))
        return known + found[:count]

    def _add_probability_directions(
        self, known: Directions, sample: Sample, rows: Rows, whitening: Whitening
    ) -> Directions:
        """Add directions from slices of predicted probabilities. The published form has those alone."""
        cells = compared_cells(sample, self._strata(sample.classes))
        train = training_rows(cells, rows.shape[1], self.random_state)
        n_slices = self.n_slices or N_PROBABILITY_SLICES
        codes = slice_probabilities(rows, cells, train, whitening, n_slices, joint=self.method == "sir")
        slicings = [sliced(cells, slices) for slices in codes]
        count = len(known) if self.n_components is None else self.n_components
        if self._is_published_form:
            return slice_directions(rows, slicings, whitening, known[:0], self.pms_weights)[:count]
        return add_nonlinear_directions(
            known, rows, cells, slicings, train, whitening, count=count, pms_weights=self.pms_weights
        )

    def _record_sample(self, sample: Sample, moments: Moments, *, is_partial: bool) -> None:
        self.groups_ = moments.groups
        self._has_attributes = bool(moments.groups or sample.continuous)
        self._is_partial = is_partial
        self._shortfall = self._why_incomparable(moments) if is_partial else ""
        self._dtype = np.dtype(sample.X.float_dtype).name
        if "moments_" not in vars(self):
            self._unmeasured_indices = self.sensitive_indices_

    def _set_projection(self, directions: Directions, whitening: Whitening) -> None:
        """Set the fitted attributes that describe the projection of the first ``n_components`` directions."""
        directions = directions[: self.n_components]
        edit = oblique(directions, whitening)
        variances = whitening.variances_of(edit.filters)
        if not self._has_attributes:
            edit = LowRankEdit.identity(len(whitening.mean))
        elif self._is_published_form:
            edit = orthogonal(edit.filters)
        elif self.projection == "orthogonal":  # the patterns span the mean differences within the classes
            edit = orthogonal(edit.patterns)
        edit = exact_in(np.dtype(self._dtype), edit)
        self.center_ = edit.center
        self.components_ = edit.filters
        self.patterns_ = edit.patterns
        self.erased_features_ = edit.erased
        self.n_components_ = len(directions)
        self.eigenvalues_ = directions.eigenvalues / np.maximum(variances, directions.eigenvalues)
        if self.reference_ is not None:
            self.reference_ = replace(self.reference_, edit_size=edit_size(edit, whitening.moments))

    def _warn_of_rank(self, rank: int) -> None:
        if self.n_components_ < (self.n_components or 0):
            warn(
                f"n_components={self.n_components} exceeds the numerical rank of the features or of their "
                f"slices, so it is capped at {self.n_components_}. Lower it, or raise n_slices.",
                RankWarning,
            )
        if self.n_components_ >= rank > 0:
            warn(
                f"All {rank} directions in which X varies are removed, so nothing is left of the fitted "
                "rows. Use more features, fewer groups or a lower n_components.",
                CollapseWarning,
            )
        elif self.n_components_ == 0 and self.n_components is None:
            warn("The groups' means are equal already, so nothing is removed.", WeakRemovalWarning)

    def _why_incomparable(self, moments: Moments) -> str:
        """Why these rows have no two groups to compare, or else an empty string."""
        if not moments.groups:
            return ""
        seen = np.setdiff1d(moments.cell_groups[moments.weights > 0], [UNKNOWN])
        if len(seen) < 2:
            names = listing(moments.groups[group] for group in seen)
            return f"sensitive_features has only one group with any weight, {names}. Pass at least two."
        try:
            class_strata = self._strata(moments.classes)
        except ValueError as error:  # the positive class may be yet to come
            return str(error)
        return "" if moments.n_contrasts(moments.strata(class_strata)) else NO_CONTRASTS

    def _add_batch(
        self,
        earlier: Moments | None,
        X: UserData,
        y: UserData,
        groups: UserData,
        per_row: dict[str, UserData],
    ) -> Self:
        # Once a column has been read as groups, it stays so, whatever the numbers in a later batch.
        sensitive_type = "categorical" if earlier and self.sensitive_type == "auto" else self.sensitive_type
        sample = self._read_sample(
            X,
            y,
            groups,
            sensitive_type=sensitive_type,
            overlapping=not self.intersectional,
            partial=True,
            reset=not earlier,
            **per_row,
        )
        if sample.continuous or (self._is_published_form and self.method == "pms"):
            raise ValueError(
                "partial_fit covers hard labels only, and slices of probabilities or of a continuous "
                "attribute need all the rows. Call fit; or, if the numbers in sensitive_features are codes, "
                "set sensitive_type='categorical'."
            )
        unmeasured = self._unmeasured_indices if earlier else self.sensitive_indices_
        columns = np.delete(np.arange(self.n_features_in_), unmeasured)
        rows = self._rows(sample.X, columns)
        names = [sample.X.name(position) for position in columns]
        _, moments = _measure(sample, rows, names, earlier.n_rows if earlier and earlier.total else 0)
        if earlier:
            moments = merge_batches(earlier, moments, MAX_GROUPS if self.intersectional else MAX_COMBINATIONS)
        strata = self._batch_strata(moments)
        if not self._why_incomparable(moments) and self._slices_probabilities(moments, strata):
            raise ValueError(
                f"partial_fit covers hard labels only, which give {moments.n_contrasts(strata)} directions "
                f"so far, and n_components={self.n_components} needs probability slices of all the rows. "
                "Call fit, or leave n_components=None."
            )

        if sample.X.is_dask:
            self.reference_ = None
        elif not earlier:
            self.reference_ = Reference.from_rows(rows, moments.columns, edit_size=0)
        elif self.reference_ is not None:
            self.reference_ = replace(
                self.reference_.with_checksums_of(rows), low=moments.low, high=moments.high
            )
        self._record_sample(sample, moments, is_partial=True)
        self.moments_ = moments
        for name in SOLVED_ATTRIBUTES:
            self.__dict__.pop(name, None)
        sample.groups.warn_if_many()
        return self

    def _batch_strata(self, moments: Moments) -> Codes:
        """Each cell's stratum. While the batches are not enough, no cell is compared."""
        if self._why_incomparable(moments):
            return moments.strata(np.full(max(len(moments.classes), 1), UNCOMPARED))
        return moments.strata(self._strata(moments.classes))

    def _solve_pending_batches(self) -> None:
        """Set the ``SOLVED_ATTRIBUTES`` from the moments, if batches were added since they were last set."""
        if not self._is_partial or "moments_" not in vars(self) or "components_" in vars(self):
            return
        assert self.moments_ is not None
        measured = np.delete(np.arange(self.n_features_in_), self._unmeasured_indices)
        is_copy = repeats_the_groups(self.moments_)
        if is_copy.all():  # some feature must be left
            is_copy[:] = False
        if is_copy.any():  # its checksums are of rows that have those columns
            self.reference_ = None
        moments = self.moments_.select(~is_copy)
        whitening = self._whitening(moments)
        self._set_projection(
            self._group_directions(moments, self._batch_strata(moments), whitening), whitening
        )
        self.sensitive_indices_ = np.r_[self._unmeasured_indices, measured[is_copy]]
        if self._has_attributes and not self._shortfall:
            self._warn_of_rank(whitening.rank)


def _measure(sample: Sample, rows: Rows, names: list[Label], n_earlier_rows: float) -> tuple[Sample, Moments]:
    """The sample with its outliers set aside, and its moments."""
    dtype = product_dtype(n_earlier_rows + len(rows), rows)
    moments = Moments.from_sample(sample, rows, dtype)
    if not (moments.groups or sample.continuous) or not moments.total:
        return sample, moments
    ordinary, _ = set_outliers_aside(sample, rows, moments.columns, names)
    return ordinary, moments if ordinary is sample else Moments.from_sample(ordinary, rows, dtype)
