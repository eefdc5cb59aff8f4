"""What the adjusters share: a model of the task and one of the groups, both cross-fitted."""

from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from .._base import FairEstimator
from .._data import (
    UNKNOWN,
    Cells,
    Codes,
    Floats,
    Groups,
    Sample,
    Table,
    TableEncoding,
    equal_rows,
    match_groups,
    read_clusters,
)
from .._learning._crossfit import Fold, make_folds
from .._learning._inputs import Inputs, Reader
from .._learning._routing import Routed, like_inputs, route, router
from .._stats import Tally
from .._validation import check_number, check_option, listing
from ._held_out import HeldOut, fit_groups, fit_membership, fit_task, gather, held_out, one_group_each
from ._serving import mean_outcomes, predict_groups, taking_tables, with_ties_broken
from ._user_model import columns_of_frozen, refuse_if_trained_on

#: Rows times classes times groups. A fit holds about five arrays of that many numbers.
MAX_ROW_CELLS = 100_000_000
#: The group model needs only be roughly right, and learns from at most this many rows.
_GROUP_ROWS = 60_000
#: Where this many different people have equal rows, no one's label moves a model's prediction for them.
_MANY_ALIKE = 20
#: Predictions are coarse if this share of the rows have the same one.
_MANY_TIED = 0.02


class Adjuster(FairEstimator):
    """Base of the estimators that adjust a model's outputs. ``_maps._adjustment`` has the terms."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"group_probabilities": True, "clusters": True}
    #: The solver's time grows with the classes times the groups.
    _max_cells: ClassVar[int] = 500
    #: Whether a model whose predictions are coarse gets a second one, which ``_tie_reader`` then feeds.
    _breaks_ties: ClassVar[bool] = False
    _tie_reader: Reader | None = None

    estimator: Any
    group_estimator: Any
    group_columns: Any
    filter_input: bool
    missing_groups: str
    cv: Any
    n_jobs: int | None
    random_state: Any

    @property
    def estimators_(self) -> list[Any]:
        """The folds' models of the target. New rows get the mean of their predictions."""
        check_is_fitted(self)
        return taking_tables(self._task_models, self._task_reader, has_class=False)

    @property
    def group_estimators_(self) -> list[Any]:
        """The folds' models of the group, which predict positions in ``groups_``."""
        check_is_fitted(self)
        models = [model for own in self._group_models for model in own]
        has_class = self._membership.shares.shape[1] > 1
        return taking_tables(models, self._group_reader, has_class=has_class)

    def get_metadata_routing(self) -> MetadataRouter:
        """Get the routes of the arguments of ``fit``.

        Returns
        -------
        MetadataRouter
            What this estimator, its ``estimator`` and its ``cv`` request.
        """
        return router(self, self._refitted, self.cv)

    @property
    def _refitted(self) -> Any:
        """The user's model, if ``fit`` fits it."""
        return None if isinstance(self.estimator, FrozenEstimator) else self.estimator

    def _as_table(self, X: Any) -> Table:
        is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
        has_texts = is_flat and len(X) > 0 and isinstance(next(iter(X)), str)
        return Table(X, allow_nd=has_texts and self.estimator is not None)

    def _read_fit(
        self, X: Any, y: Any, own: dict[str, Any], params: dict[str, Any], **options: Any
    ) -> tuple[Sample, Routed]:
        """The rows, and the routed arguments. ``own`` has those that ``fit`` names."""
        check_option("filter_input", self.filter_input, (True, False))
        if isinstance(self.cv, Integral | float | str | None):
            check_number("cv", self.cv, low=2, integer=True)
        if isinstance(self.group_estimator, FrozenEstimator):
            raise ValueError(
                "group_estimator cannot be frozen. Pass its output as group_probabilities instead."
            )
        sample = self._read_sample(X, y, **own, **options)
        Tally.of_rows(sample).check_groups()
        routed = route(self, self._refitted, own | {"sample_weight": sample.weights}, params)
        if sample.clusters is None:  # rows that a splitter keeps together are not independent either
            sample = replace(sample, clusters=read_clusters(routed.split.get("groups"), len(sample)))
        return sample, routed

    def _attributes(self, groups: Groups) -> tuple[Groups, ...]:
        return groups.compared(getattr(self, "intersectional", True))

    def _cross_fit(
        self,
        sample: Sample,
        y: NDArray[Any] | None,
        routed: Routed,
        rng: np.random.Generator,
        *,
        by_class: bool = False,
        kept_out: Any = (),
    ) -> HeldOut:
        """Fit the models on all but the rows ``kept_out``. ``y`` is None for no model of the task.

        With ``by_class``, the groups are compared, and inferred, within each class.
        """
        weights, seed = sample.row_weights, int(rng.integers(2**31 - 1))
        cells = self._plan(sample, has_task=y is not None, by_class=by_class)
        task, group = self._inputs(sample.X)
        usable = (weights > 0) & ~np.isin(np.arange(len(sample)), kept_out)
        folds = make_folds(self.cv, sample, y, usable, rng, **routed.split)
        task_folds = [] if task is None else folds
        if task is not None and isinstance(self.estimator, FrozenEstimator):
            task_folds = [(folds[0][0], np.flatnonzero(usable))]
        jobs = []
        if task is not None and self._task_reader is not None:
            params = {k: like_inputs(v, sample.X, self._task_reader.columns) for k, v in routed.fit.items()}
            fit = delayed(fit_task)
            jobs += [fit(self.estimator, task, y, self._labels, weights, params, f, seed) for f in task_folds]
        for own in cells if group is not None else []:
            drawn = one_group_each(own, rng)
            for train, test in folds:
                train = np.sort(rng.permutation(train[own.groups[train] != UNKNOWN])[:_GROUP_ROWS])
                jobs.append(
                    delayed(fit_groups)(self.group_estimator, group, drawn, weights, (train, test), seed)
                )
        results = Parallel(n_jobs=self.n_jobs)(jobs)

        of_task, of_groups = results[: len(task_folds)], results[len(task_folds) :]
        by_attribute = [of_groups[k : k + len(folds)] for k in range(0, len(of_groups), len(folds))]
        self._task_models = [result[0] for result in of_task]
        self._group_models = [[result[0] for result in own] for own in by_attribute]
        fold_of = np.full(len(sample), -1)
        for index, (_, test) in enumerate(folds):
            fold_of[test] = index
        outcomes = gather(of_task, task_folds, len(sample))
        inferred = np.array([gather(own, folds, len(sample)) for own in by_attribute])
        if task is not None and y is not None and self._refitted is not self.estimator:
            tested = replace(sample, weights=weights * usable)
            refuse_if_trained_on(self.estimator.estimator, task, tested, y, outcomes, rng)
        if self._breaks_ties and self._task_reader and self.estimator is not None:
            outcomes = self._break_ties(sample, y, outcomes, folds, seed)
        self._membership = fit_membership(cells, outcomes, inferred, weights * (fold_of >= 0))
        codes = np.array([own.groups for own in cells]) if self._reads_groups else None
        joint = self._membership(outcomes, inferred, codes)
        joint = joint if joint.shape[-1] == len(sample) else joint.repeat(len(sample), axis=-1)
        self._align_equal_rows(sample, outcomes, joint)
        threshold = float(np.mean([result[2] for result in of_task] or [0.5]))
        return replace(held_out(sample, y, outcomes, joint, fold_of), threshold=threshold)

    def _break_ties(self, sample: Sample, y: Any, outcomes: Floats, folds: list[Fold], seed: int) -> Floats:
        """Where many rows have one prediction, mix in the default model's, which orders them."""
        assert self._task_reader is not None
        tested, weights = np.concatenate([test for _, test in folds]), sample.row_weights
        _, codes, counts = np.unique(outcomes[-1, tested], return_inverse=True, return_counts=True)
        commonest = tested[codes == counts.argmax()]
        if len(np.unique(sample.cv_groups[commonest])) < max(_MANY_ALIKE, _MANY_TIED * len(tested)):
            return outcomes
        self._tie_reader = self._default_reader(sample, self._task_reader.columns)
        inputs = self._tie_reader(sample.X)
        jobs = (delayed(fit_task)(None, inputs, y, self._labels, weights, {}, fold, seed) for fold in folds)
        results = Parallel(n_jobs=self.n_jobs)(jobs)
        self._tie_models = [result[0] for result in results]
        return with_ties_broken(outcomes, gather(results, folds, len(sample)))

    def _default_reader(self, sample: Sample, columns: Codes) -> Reader:
        table = sample.X
        if len(table.shape) == 1 or table.is_sparse:
            return Reader(columns, hashes_words=not table.is_sparse)
        encoding = TableEncoding.fit(table, columns, self.sensitive_indices_, originals=sample.originals)
        return Reader(columns, encoding)

    def _align_equal_rows(self, sample: Sample, outcomes: Floats, joint: Floats) -> None:
        """Give common rows their final outputs, or a rule could use the folds' differences to split them."""
        read = sample.X if self._reads_groups else Table(self._features(sample.X), allow_nd=True)
        kinds, one_each = equal_rows(read), np.unique(sample.cv_groups, return_index=True)[1]
        rows = np.flatnonzero(np.bincount(kinds[one_each], minlength=kinds.max() + 1)[kinds] >= _MANY_ALIKE)
        if len(rows):
            _, first, places = np.unique(kinds[rows], return_index=True, return_inverse=True)
            final = self._predict_models(sample.take(rows[first]).X)
            outcomes[..., rows], joint[..., rows] = (values[..., places] for values in final)

    def _features(self, table: Table) -> Any:
        return table.native if len(table.shape) == 1 else table.select(self._feature_indices())

    def _run_models(self, table: Table) -> tuple[Any, Any, Any]:
        """The outcomes, the inferred groups and the groups that are read, each None if there is none."""
        task, group = self._inputs(table)
        outcomes = inferred = None
        if task is not None:
            outcomes = mean_outcomes(self._task_models, task.X, self._labels)
        if self._tie_reader is not None:
            finer = mean_outcomes(self._tie_models, self._tie_reader(table).X, self._labels)
            outcomes = with_ties_broken(outcomes, finer)
        if group is not None:
            shape = self._membership.shares.shape[1:]
            inferred = np.array([predict_groups(models, group, shape) for models in self._group_models])
        return outcomes, inferred, self._read_groups(table) if self._reads_groups else None

    def _predict_models(self, table: Table) -> tuple[Floats, Floats]:
        """The outcomes and the joint of new rows."""
        outcomes, inferred, codes = self._run_models(table)
        joint = self._membership(outcomes, inferred, codes)
        outcomes = np.empty((0, len(table))) if outcomes is None else outcomes
        return outcomes, np.broadcast_to(joint, (*joint.shape[:2], len(table)))

    def _read_groups(self, table: Table) -> Codes:
        """Each row's place among each attribute's groups, however it is spelt."""
        columns, codes = table.columns(self.sensitive_indices_), []
        for j, levels in enumerate(self._levels):
            own = columns if len(self._levels) == 1 else [columns[j]]
            places, unseen = match_groups(own, levels, allow_unknown=self.missing_groups == "ignore")
            if unseen:
                raise ValueError(
                    f"sensitive_columns has groups that fit never saw, and so has no rule for: "
                    f"{listing(unseen)}. It saw {listing(levels)}. Correct them, or fit on rows of those "
                    "groups too, or fit with missing_groups='ignore' and pass them as None."
                )
            codes.append(places)
        return np.array(codes)

    def _read_new(self, X: Any) -> Table:
        return self._read_table(X, needs_sensitive=getattr(self, "_reads_groups", False))

    def _plan(self, sample: Sample, *, has_task: bool, by_class: bool) -> list[Cells]:
        """Choose what each model reads, and give each attribute's cells."""
        table, attributes = sample.X, self._attributes(sample.groups)
        shape = len(sample.classes) if by_class else 1, max(max(own.n_groups for own in attributes), 1)
        self._check_size(len(sample), len(attributes) * shape[0] * shape[1], shape)
        self._levels, self._labels = (
            [a.labels for a in attributes],
            sample.classes if len(sample.classes) else None,
        )
        self.groups_ = self._levels[0]
        if len(attributes) > 1:
            self.groups_ = [(own.names[0], level) for own in attributes for level in own.labels]
        self._reads_groups = not self.filter_input and len(self.sensitive_indices_) > 0
        is_text, features = len(table.shape) == 1, self._feature_indices()

        self._task_reader = self._group_reader = self._tie_reader = None
        columns = np.arange(self.n_features_in_) if self._reads_groups else features
        if isinstance(self.estimator, FrozenEstimator) and not is_text:
            columns = columns_of_frozen(
                self.estimator, table, self.sensitive_indices_, reads_groups=self._reads_groups
            )
        if has_task and self.estimator is not None:
            self._task_reader = Reader(columns)
        elif has_task and table.is_sparse:
            raise TypeError(
                "The default trees do not support sparse X. Pass an estimator that does, such as "
                "LogisticRegression, or pass X.toarray()."
            )
        elif has_task:
            self._task_reader = self._default_reader(sample, columns)

        if self.group_columns is not None:
            features = table.positions(self.group_columns, "group_columns")
            if len(both := np.intersect1d(features, self.sensitive_indices_)):
                raise ValueError(
                    f"group_columns has {listing(map(table.name, both))}, which holds the groups "
                    "themselves. To let the rule read them, pass filter_input=False."
                )
        has_unknown = any(UNKNOWN in own.codes for own in attributes)
        if self.groups_ and len(features) and (has_unknown or not self._reads_groups):
            self._group_reader = Reader(features)
            if self.group_estimator is None:
                is_shared = has_task and self.estimator is None and np.array_equal(columns, features)
                self._group_reader = (
                    self._task_reader if is_shared else self._default_reader(sample, features)
                )
        labels = sample.labels * by_class
        return [Cells(labels, own.codes, shape, sample.weights, own.probabilities) for own in attributes]

    def _check_size(self, n_rows: int, n_cells: int, shape: tuple[int, int]) -> None:
        if n_cells > self._max_cells or n_rows * n_cells > MAX_ROW_CELLS:
            raise ValueError(
                f"{n_cells // shape[0]} groups in {shape[0]} classes make {n_cells} cells for each of "
                f"{n_rows:,} rows. The limits are {self._max_cells} cells, and {MAX_ROW_CELLS:,} for rows "
                "times cells. Merge small groups or classes, or fit on a sample of the rows."
            )

    def _inputs(self, table: Table) -> tuple[Inputs | None, Inputs | None]:
        """What the task model and the group model read, or None for one that is not used."""
        task, group = self._task_reader, self._group_reader
        inputs = task(table) if task else None
        if (
            task
            and group
            and task.encoding
            and group.encoding
            and np.array_equal(task.columns, group.columns)
        ):
            return inputs, inputs
        return inputs, group(table) if group else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        given = [get_tags(m).input_tags for m in (self.estimator, self.group_estimator) if m is not None]
        tags.input_tags.allow_nan = all(inner.allow_nan for inner in given)
        tags.input_tags.sparse = self.estimator is not None and all(inner.sparse for inner in given)
        return tags
