"""What the three estimators share: a model of the task and one of the groups, both cross-fitted."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.parallel import Parallel, delayed

from .._base import FairEstimator
from .._data import UNKNOWN, Cells, Floats, Sample, Table, TableEncoding, label_order
from .._data._groups import intersect
from .._learning._calibration import calibrated, fit_calibration
from .._learning._comparison import memberships
from .._learning._trees import tree_columns
from .._validation import check_number, check_option, listing, warn
from ..exceptions import ColumnDriftWarning, FairsiftWarning
from ._crossfit import (
    Inputs,
    common_rows,
    fit_group_fold,
    fit_task_fold,
    make_folds,
    predict_groups,
    predict_outcomes,
    row_weights,
    weight_argument,
)

#: Rows times classes times groups. A fit holds about five arrays of that many numbers.
MAX_ROW_CELLS = 100_000_000
#: The solver has two prices for each rate of each group.
MAX_CELLS = 5_000
#: The group model needs only be roughly right, and learns from at most this many rows.
_GROUP_ROWS = 60_000


class Adjuster(FairEstimator):
    """Base of the estimators that adjust a model's outputs.

    *Outcomes* are the task model's predictions, with a row for each class or one row of values. *Joint* is
    each row's probability of each class and group. Where the criterion ignores the classes, they count as
    one.
    """

    estimator: Any
    group_estimator: Any
    filter_input: bool
    missing_groups: str
    cv: Any
    n_jobs: int | None
    random_state: Any

    def _check_shared_parameters(self) -> None:
        check_option("filter_input", self.filter_input, (True, False))
        if isinstance(self.cv, Integral | float | str | None):
            check_number("cv", self.cv, low=2, integer=True)
        if isinstance(self.group_estimator, FrozenEstimator):
            raise ValueError(
                "group_estimator cannot be frozen. Pass its output as group_probabilities instead."
            )
        require_method("group_estimator", self.group_estimator, "predict_proba")

    def _cross_fit(
        self, sample: Sample, y: NDArray[Any] | None, cells: Cells, rng: np.random.Generator
    ) -> tuple[Floats, Floats, NDArray[np.intp]]:
        """Fit the models. Give each row's outcomes and joint from models that did not see it, and its fold.

        ``y`` is what the task model learns, or None for no such model. It has classes if ``sample`` has.
        """
        n_rows, weights, seed = len(sample), row_weights(sample), int(rng.integers(2**31 - 1))
        check_size(n_rows, cells.shape)
        self.groups_, self._labels = sample.groups.labels, sample.classes if len(sample.classes) else None
        self._reads_groups = not self.filter_input and len(self.sensitive_indices_) > 0
        infers_groups = bool(self.groups_) and (not self._reads_groups or UNKNOWN in cells.groups)
        self._plan_inputs(sample, has_task=y is not None, infers_groups=infers_groups)
        task, group = self._inputs(sample.X)

        folds = make_folds(self.cv, sample.X.native, y, sample.cells.codes, rng)
        folds = [(train[weights[train] > 0], test) for train, test in folds]
        task_folds = (
            [(folds[0][0], np.arange(n_rows))] if isinstance(self.estimator, FrozenEstimator) else folds
        )
        task_folds, group_folds = task_folds if task else [], folds if group else []
        jobs = [
            delayed(fit_task_fold)(self.estimator, task, y, self._labels, weights, f, seed)
            for f in task_folds
        ]
        if group:
            drawn, model = _one_group_each(cells, rng), self._group_model(sample.X)
            for train, test in group_folds:
                train = train[cells.groups[train] != UNKNOWN]
                train = np.sort(rng.permutation(train)[:_GROUP_ROWS])
                jobs.append(delayed(fit_group_fold)(model, group, drawn, weights, (train, test), seed))
        results = Parallel(n_jobs=self.n_jobs)(jobs)

        self.estimators_, outcomes = _gather(results[: len(task_folds)], task_folds, n_rows)
        self.group_estimators_, inferred = _gather(results[len(task_folds) :], group_folds, n_rows)
        self._calibrate(sample, cells, outcomes, inferred)
        joint = self._joint(outcomes, inferred, cells.groups)

        # The folds' models differ a little. A rule could use that to split equal rows, as it cannot later.
        read = sample.X if self._reads_groups else Table(sample.X.select(self._feature_indices()))
        rows, kinds, places = common_rows(read)
        if len(rows):
            final = self._predict_models(sample.take(kinds).X)
            outcomes[..., rows], joint[..., rows] = (values[..., places] for values in final)
        fold_of = np.empty(n_rows, dtype=np.intp)
        for index, (_, test) in enumerate(folds):
            fold_of[test] = index
        return outcomes, joint, fold_of

    def _predict_models(self, table: Table) -> tuple[Floats, Floats]:
        """The outcomes and the joint of new rows, from the mean of the folds' models."""
        task, group = self._inputs(table)
        outcomes = inferred = np.empty((0, len(table)))
        if task:
            outcomes = np.mean([predict_outcomes(m, task, self._labels) for m in self.estimators_], axis=0)
        if group:
            shape = self._shares.shape
            inferred = np.mean([predict_groups(m, group, shape) for m in self.group_estimators_], axis=0)
        codes = self._read_groups(table) if self._reads_groups else np.full(len(table), UNKNOWN)
        return outcomes, self._joint(outcomes, inferred, codes)

    def _read_groups(self, table: Table) -> NDArray[np.intp]:
        """Each row's place in ``groups_``, however it is spelt."""
        columns, allow_unknown = table.columns(self.sensitive_indices_), self.missing_groups == "ignore"
        groups = intersect(columns, partial=True, force=True, allow_unknown=allow_unknown)
        places = {label_order(label): place for place, label in enumerate(self.groups_)}
        if unseen := [label for label in groups.labels if label_order(label) not in places]:
            warn(
                f"sensitive_columns has groups that fit never saw: {listing(unseen)}. Their rows are "
                "treated as of unknown group, and the tolerance does not cover them. Fit saw "
                f"{listing(self.groups_)}.",
                ColumnDriftWarning,
            )
        return np.array([*(places.get(label_order(label), UNKNOWN) for label in groups.labels), UNKNOWN])[
            groups.codes
        ]

    def _read_new(self, X: Any) -> Table:
        return self._read_table(X, needs_sensitive=getattr(self, "_reads_groups", False))

    def _plan_inputs(self, sample: Sample, *, has_task: bool, infers_groups: bool) -> None:
        """Choose each model's columns, and learn to encode those that the default trees will read."""
        table, features = sample.X, self._feature_indices()
        seen = np.arange(table.shape[1]) if self._reads_groups else features
        if isinstance(self.estimator, FrozenEstimator):
            seen = self._columns_of_frozen(seen)
        elif (
            self.estimator is not None and sample.weights is not None and not weight_argument(self.estimator)
        ):
            message = "takes no sample_weight, so the weights count in the adjustment but not in its fit."
            warn(f"{type(self.estimator).__name__} {message}", FairsiftWarning)
        if table.is_sparse and has_task and self.estimator is None:
            raise TypeError(
                "The default trees do not support sparse X. Pass an estimator that does, such as "
                "LogisticRegression, or pass X.toarray()."
            )
        self._task_columns = seen if has_task else None
        self._group_columns = features if infers_groups else None
        self._task_encoding = self._group_encoding = None
        self._has_one_input = False
        if has_task and self.estimator is None:
            self._task_encoding = TableEncoding.fit(table, seen, self.sensitive_indices_)
        if infers_groups and self._group_model(table) is None:
            self._has_one_input = self._task_encoding is not None and len(seen) == len(features)
            self._group_encoding = (
                self._task_encoding if self._has_one_input else TableEncoding.fit(table, features)
            )

    def _columns_of_frozen(self, seen: NDArray[np.intp]) -> NDArray[np.intp]:
        width, features = getattr(self.estimator, "n_features_in_", None), self._feature_indices()
        if width == self.n_features_in_ and len(seen) < width:
            raise ValueError(
                "The frozen model was fitted with sensitive_columns among its inputs, and filter_input=True "
                "keeps them from it. Pass filter_input=False, or freeze a model that was fitted without them."
            )
        return features if width == len(features) else seen

    def _group_model(self, table: Table) -> Any:
        """The unfitted model of the groups. None stands for the default trees."""
        if self.group_estimator is None and table.is_sparse:
            return make_pipeline(MaxAbsScaler(), LogisticRegression(max_iter=300))
        return self.group_estimator

    def _inputs(self, table: Table) -> tuple[Inputs | None, Inputs | None]:
        """What the task model and the group model read, or None for one that is not used."""

        def read(columns: Any, encoding: TableEncoding | None) -> Inputs | None:
            if columns is None:
                return None
            return (
                Inputs(table.select(columns)) if encoding is None else Inputs(*tree_columns(table, encoding))
            )

        task = read(self._task_columns, self._task_encoding)
        if self._has_one_input:
            return task, task
        return task, read(self._group_columns, self._group_encoding)

    def _calibrate(self, sample: Sample, cells: Cells, outcomes: Floats, inferred: Floats) -> None:
        weights = row_weights(sample)
        if self._labels is not None:
            is_class = sample.labels == np.arange(len(outcomes))[:, None]
            self._class_calibration = fit_calibration(outcomes, is_class, weights)
        totals, members = cells.totals(), memberships(cells).T
        self._shares = totals / np.maximum(totals.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        self._group_calibrations = [
            fit_calibration(own, members, weights * (cells.labels == code) * (cells.groups != UNKNOWN))
            for code, own in enumerate(inferred)
        ]

    def _joint(self, outcomes: Floats, inferred: Floats, codes: NDArray[np.intp]) -> Floats:
        """A row's group is read if it may be, or else inferred. Failing both, it takes the groups' shares."""
        joint = np.repeat(self._shares[:, :, None], len(codes), axis=2)
        for code, coefficients in enumerate(self._group_calibrations):
            joint[code] = calibrated(inferred[code], coefficients)
        if self._reads_groups:
            joint = np.where(codes != UNKNOWN, codes == np.arange(len(self.groups_))[:, None], joint)
        if len(joint) > 1:
            joint *= calibrated(outcomes, self._class_calibration)[:, None]
        return joint

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        given = [get_tags(m).input_tags for m in (self.estimator, self.group_estimator) if m is not None]
        tags.input_tags.allow_nan = all(inner.allow_nan for inner in given)
        tags.input_tags.sparse = self.estimator is not None and all(inner.sparse for inner in given)
        return tags


def require_method(argument: str, estimator: Any, method: str) -> None:
    """Refuse a model that lacks ``method``. None is the default model."""
    if estimator is not None and not hasattr(estimator, method):
        remedy = " Wrap a classifier that lacks it in CalibratedClassifierCV." * (method == "predict_proba")
        raise TypeError(f"{argument} must have {method}, and {type(estimator).__name__} has not.{remedy}")


def check_share(name: str, value: Any) -> float:
    """Refuse anything but a number from 0 to 1."""
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise ValueError(f"{name} must be a number from 0 to 1, not a percentage; got {value!r}.")
    return float(value)


def read_values(y: Any, n_rows: int) -> Floats:
    """A regression target as one finite number a row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    check_consistent_length(values, range(n_rows))
    return column_or_1d(values, warn=True)


def check_size(n_rows: int, shape: tuple[int, int]) -> None:
    n_cells = shape[0] * shape[1]
    if n_rows < 2:
        raise ValueError(f"Cross-fitting needs at least two rows; got n_samples={n_rows}.")
    if n_cells > MAX_CELLS or n_rows * n_cells > MAX_ROW_CELLS:
        raise ValueError(
            f"{shape[1]} groups in {shape[0]} classes make {n_cells} cells for each of {n_rows:,} rows. The "
            f"limits are {MAX_CELLS:,} cells, and {MAX_ROW_CELLS:,} for rows times cells. Merge small "
            "groups or classes, or fit on a sample of the rows."
        )


def _one_group_each(cells: Cells, rng: np.random.Generator) -> Cells:
    """Cells in which each row has one group, drawn from its probabilities, as classifiers need."""
    if cells.probabilities is None:
        return cells
    drawn = (cells.probabilities.cumsum(axis=1)[:, :-1] < rng.random((len(cells.groups), 1))).sum(axis=1)
    return replace(cells, groups=drawn, probabilities=None)


def _gather(results: list[Any], folds: list[Any], n_rows: int) -> tuple[list[Any], Floats]:
    """The folds' models, and their predictions in the order of the rows."""
    predictions = np.empty((*results[0][1].shape[:-1], n_rows) if results else (0, n_rows))
    for (_, own), (_, test) in zip(results, folds, strict=True):
        predictions[..., test] = own
    return [model for model, _ in results], predictions
