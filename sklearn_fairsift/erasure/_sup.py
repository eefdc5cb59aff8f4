"""Sufficient projection."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from .._base import atomic_fit
from .._criteria import UNCOMPARED, get_criterion
from .._data import MAX_COMBINATIONS, MAX_GROUPS, MAX_OCCUPIED_CELLS, Rows, Sample, Table
from .._maps import LowRankEdit
from .._validation import check_number, check_option, warn
from ..exceptions import CollapseWarning, RankWarning, WeakRemovalWarning
from ._base import Eraser
from ._overlapping import main_effects
from ._projection import (
    Directions,
    Whitening,
    check_shrinkage,
    count_contrasts,
    exact_in,
    group_directions,
    oblique,
    orthogonal,
    require_contrasts,
)
from ._running_moments import RunningMoments
from ._sup_slices import SliceSettings, add_further_directions, add_value_directions, inverse_regression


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
        With "ignore", a row whose group is missing still describes the features, and is compared with none.
    sensitive_type : {"auto", "categorical", "continuous"}, default="auto"
        "auto" takes a numeric column with more than 20 distinct values for continuous, unless they are
        codes that count up from 0 or 1.

    Other Parameters
    ----------------
    method : {"auto", "sir", "pms"}, default="auto"
        How several continuous attributes, or the probabilities of several groups, are sliced: jointly (sliced
        inverse regression), or one at a time and pooled (pooled marginal slicing), as "auto" does.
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
        "sample_weight": True,
    }
    #: Whether the last call was ``partial_fit``, and why the batches so far are not enough, if they are not.
    _is_partial, _shortfall = False, ""
    #: Whether it was given groups or a continuous attribute.
    _has_attributes = False

    def __init__(
        self,
        *,
        sensitive_columns: Any = None,
        constraint: str = "demographic_parity",
        pos_label: Any = None,
        intersectional: bool = True,
        shrinkage: float | str | None = "auto",
        missing_groups: str = "error",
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
        self, X: Any, y: Any = None, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Find the directions to remove.

        Parameters
        ----------
        X : array-like, DataFrame or Dask array of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Not read under demographic parity.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's attributes. Several columns mean their intersections.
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
            sample_weight=sample_weight,
            sensitive_type=self.sensitive_type,
            overlapping=not self.intersectional,
        )
        rows = self._rows(sample.X)
        sample, running = self._measure(sample, rows)
        if shortfall := running.lacks_groups():
            raise ValueError(shortfall)
        whitening, strata = (
            self._whitening(running),
            running.strata(self._strata(running.classes)),
        )
        if running.groups and not sample.continuous:
            require_contrasts(running.moments, strata)
        directions = self._mean_directions(running, strata, whitening)
        needs_slices = bool(sample.continuous) or self._needs_probabilities(running, strata)
        if needs_slices and whitening.rank:
            add = add_value_directions if sample.continuous else add_further_directions
            regression = inverse_regression(sample, rows, self._strata(sample.classes), whitening)
            directions = add(self._slice_settings(), directions, regression, sample)
        self._store(directions.first(self.n_components), whitening, running, sample)
        if sample.continuous or running.groups:
            self._warn_of_rank(whitening)
        self.moments_ = None if needs_slices else running
        self._is_partial, self._shortfall = False, ""
        self._remember(rows)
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
            Class labels. Not read under demographic parity.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows, on one scale in all batches.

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
        return self._add_batch(self.moments_, *arguments)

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
        return self._apply_and_check(self._rows(self._read_table(X)))

    def _maps(self) -> list[Any]:
        if self._shortfall:
            raise ValueError(f"This projector cannot transform yet. {self._shortfall}")
        return [self._linear_edit]

    @property
    def _has_groups(self) -> bool:
        return self._has_attributes

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"moments_": None} if "moments_" in state and not self._is_partial else state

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

    def _as_table(self, X: Any) -> Table:
        return Table(X, allow_dask=True)

    @atomic_fit
    def _add_first_batch(self, *arguments: Any) -> Self:
        return self._add_batch(None, *arguments)

    def _add_batch(self, earlier: RunningMoments | None, X: Any, y: Any, groups: Any, weights: Any) -> Self:
        # Once a column has been read as groups, it stays so, whatever the numbers in a later batch.
        kind = "categorical" if earlier and self.sensitive_type == "auto" else self.sensitive_type
        sample = self._read_sample(
            X,
            y,
            groups,
            sample_weight=weights,
            sensitive_type=kind,
            partial=True,
            reset=not earlier,
            overlapping=not self.intersectional,
        )
        if sample.continuous or (self._is_published_form() and self.method == "pms"):
            raise ValueError(
                "partial_fit covers hard labels only, and slices of probabilities or of a continuous "
                "attribute need all the rows. Call fit; or, if the numbers in sensitive_features are codes, "
                "set sensitive_type='categorical'."
            )
        rows = self._rows(sample.X)
        sample, running = self._measure(sample, rows)
        running = (
            earlier.merge(running, MAX_GROUPS if self.intersectional else MAX_COMBINATIONS)
            if earlier
            else running
        )
        shortfall = running.lacks_groups()
        if self._criterion.positive_only and self.pos_label not in (None, *running.classes):
            shortfall = f"No batch has had a row of pos_label={self.pos_label!r}."
        of_class = (
            np.full(len(running.classes) or 1, UNCOMPARED) if shortfall else self._strata(running.classes)
        )
        strata = running.strata(of_class)
        if not shortfall and self._needs_probabilities(running, strata):
            raise ValueError(
                "partial_fit covers hard labels only, which give "
                f"{count_contrasts(running.moments, strata)} directions so far, and "
                f"n_components={self.n_components} needs probability slices of all the rows. Call fit, or "
                "leave n_components=None."
            )
        whitening = self._whitening(running)
        self._store(
            self._mean_directions(running, strata, whitening).first(self.n_components),
            whitening,
            running,
            sample,
        )
        self.moments_, self._is_partial, self._shortfall = running, True, ""
        if self.reference_ or not earlier:
            self._remember(rows, self.reference_)
        self._shortfall = shortfall
        return self

    def _slice_settings(self) -> SliceSettings:
        shared = self.n_components, self.n_slices, self.pms_weights, self.intersectional, self.random_state
        return SliceSettings(*shared, joint=self.method == "sir", is_published=self._is_published_form())

    def _measure(self, sample: Sample, rows: Rows) -> tuple[Sample, RunningMoments]:
        running = RunningMoments.of(sample, rows)
        has_attributes = (running.groups or sample.continuous) and running.moments.total
        if has_attributes and (
            extremes := self._find_extremes(sample.X, rows, running.moments.variances, sample.weights)
        ):
            sample = extremes.set_aside(sample, rows)
            running = RunningMoments.of(sample, rows)
        return sample, running

    def _whitening(self, running: RunningMoments) -> Whitening:
        is_literal = self._is_published_form() and self.shrinkage == "auto"  # that form is bounded anyway
        return Whitening(running.moments, 0 if is_literal else self.shrinkage)

    def _mean_directions(
        self, running: RunningMoments, strata: NDArray[np.intp], whitening: Whitening
    ) -> Directions:
        moments = running.moments
        if self._is_by_column(running.groups):
            moments = main_effects(moments, strata, [running.groups[code] for code in running.cell_groups])
        return group_directions(moments, strata, whitening)

    def _is_by_column(self, groups: list[Any]) -> bool:
        return not self.intersectional and bool(groups) and isinstance(groups[0], tuple)

    def _is_published_form(self) -> bool:
        return self.projection == "orthogonal" and not self._criterion.needs_labels

    def _needs_probabilities(self, running: RunningMoments, strata: NDArray[np.intp]) -> bool:
        wants_more = (self.n_components or 0) > count_contrasts(running.moments, strata)
        is_sliced = wants_more or (self._is_published_form() and self.method == "pms")
        return is_sliced and bool(running.groups) and not self._is_by_column(running.groups)

    def _warn_of_rank(self, whitening: Whitening) -> None:
        if self.n_components_ < (self.n_components or 0):
            warn(
                f"n_components={self.n_components} exceeds the numerical rank of the features or of their "
                f"slices, so it is capped at {self.n_components_}. Lower it, or raise n_slices.",
                RankWarning,
            )
        if self.n_components_ >= whitening.rank > 0:
            warn(
                f"All {whitening.rank} directions in which X varies are removed, so nothing is left of the "
                "fitted rows. Use more features, fewer groups or a lower n_components.",
                CollapseWarning,
            )
        elif self.n_components_ == 0 and self.n_components is None:
            warn("The groups' means are equal already, so nothing is removed.", WeakRemovalWarning)

    def _store(
        self, directions: Directions, whitening: Whitening, running: RunningMoments, sample: Sample
    ) -> None:
        edit = oblique(directions, whitening)
        variances = whitening.variances_of(edit.filters)
        if not (running.groups or sample.continuous):
            edit = LowRankEdit.identity(len(whitening.mean))
        elif self.projection == "orthogonal":
            # The patterns span the mean differences, which equalized odds must send to zero.
            edit = orthogonal(edit.filters if self._is_published_form() else edit.patterns)
        edit = exact_in(sample.X.float_dtype, edit)
        self._linear_edit, self.n_components_, self.groups_ = edit, len(directions), running.groups
        self._has_attributes = bool(running.groups or sample.continuous)
        self.eigenvalues_ = directions.eigenvalues / np.maximum(variances, directions.eigenvalues)
        if len(directions):
            sample.groups.warn_if_many(len(directions))
