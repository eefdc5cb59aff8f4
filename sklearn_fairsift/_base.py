"""What the estimators share: the two ways to pass groups, and the columns that they read."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._criteria import CONSTRAINTS, DEMOGRAPHIC_PARITY, Criterion, get_criterion
from ._data import (
    TWO_WAYS_IN,
    Codes,
    ColumnFormat,
    Label,
    Rows,
    Sample,
    Table,
    UserData,
    check_alignment,
    check_weights,
    columns_of,
    columns_repeating,
    encode_labels,
    match_predictions,
    read_continuous,
    read_sample,
    same_groups,
    warn_if_continuous,
    with_known_shape,
)
from ._saving import VersionedEstimator
from ._validation import warn
from .exceptions import NoSensitiveFeaturesWarning

Method = TypeVar("Method", bound=Callable[..., object])


def atomic_fit(fit: Method) -> Method:
    """Run ``fit`` from a clean slate. If it fails or is interrupted, the estimator is as it was before."""

    @wraps(fit)
    def wrapper(self: BaseEstimator, *args: object, **kwargs: object) -> object:
        before = dict(vars(self))
        for name in before:
            if name.endswith("_") and not name.startswith("__"):
                delattr(self, name)
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return cast(Method, wrapper)


class FairEstimator(VersionedEstimator):
    """Base of the estimators. A subclass has a ``sensitive_columns`` parameter.

    It may also have ``constraint``, ``pos_label``, ``missing_groups`` and ``filter_input``, which are read
    here.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True, "sample_weight": True}

    sensitive_columns: UserData
    #: The labels of a frame's columns in ``fit``, where they are not text, which scikit-learn does not keep.
    _column_labels: list[Label] | None = None

    def _as_table(self, X: UserData) -> Table:
        """``X`` in the containers that this estimator takes."""
        return Table(X)

    def _read_sample(
        self, X: UserData, y: UserData, sensitive_features: UserData, *, reset: bool = True, **options: Any
    ) -> Sample:
        """The arguments of ``fit``, with a warning if they hold no groups. ``options`` go to ``read_sample``.

        With ``reset``, records the names and number of the columns, and ``sensitive_indices_``.
        """
        table = self._as_table(with_known_shape(X))
        self._check_columns(table, reset=reset)
        positions = self._group_positions(table, sensitive_features, options.get("group_probabilities"))
        groups = table.select(positions) if len(positions) else sensitive_features
        missing_groups = getattr(self, "missing_groups", "error")
        sample = read_sample(table, y, groups, needs_groups=False, missing_groups=missing_groups, **options)
        if reset:
            self._record_columns(table, positions, groups)
            warn_if_continuous(sample.labels, sample.classes)
        return sample

    def _group_positions(
        self, table: Table, sensitive_features: UserData, group_probabilities: UserData
    ) -> Codes:
        """The columns from which the groups are read. There are none if the groups come beside the table."""
        named = table.positions(self.sensitive_columns, "sensitive_columns")
        if len(named) and sensitive_features is not None:
            raise ValueError(
                "The groups were given twice, as sensitive_columns and as sensitive_features. Pass one. "
                "If sensitive_features is routed for another step or a scorer, call "
                "set_fit_request(sensitive_features=False) on this estimator."
            )
        if group_probabilities is not None and not self._filters_input:
            raise ValueError(
                "filter_input=False lets the model read the groups from sensitive_columns, so they cannot be "
                "group_probabilities. Leave filter_input=True."
            )
        if len(named):
            return named
        if sensitive_features is None and group_probabilities is None:
            message = f"{type(self).__name__} was given no groups, so it removes nothing. {TWO_WAYS_IN}"
            warn(message, NoSensitiveFeaturesWarning)
            return named
        return named if self._filters_input else _find_sensitive_columns(table, sensitive_features)

    def _record_columns(self, table: Table, group_positions: Codes, groups: UserData) -> None:
        """Set ``sensitive_indices_``, and the column labels that scikit-learn does not keep."""
        self._column_labels = None if hasattr(self, "feature_names_in_") else _labels_of(table)
        if self._filters_input:
            self.sensitive_indices_ = _columns_to_hide(table, group_positions, groups)
        else:
            self.sensitive_indices_ = group_positions
        if len(table.shape) == 2 and len(self.sensitive_indices_) == table.shape[1]:
            raise ValueError(
                "Every column of X is among sensitive_columns, or says nothing but the group, which "
                "leaves no features."
            )

    def _read_table(self, X: UserData, *, needs_sensitive: bool = False) -> Table:
        """``X`` after ``fit``, checked against it. A frame may lack the sensitive columns."""
        if "sensitive_indices_" not in vars(self):
            check_is_fitted(self)
        table = self._as_table(X)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else self._column_labels
        if names is not None and (given := _labels_of(table)) is not None:
            optional = [] if needs_sensitive else [names[j] for j in self.sensitive_indices_]
            if given == [name for name in names if name not in optional or name in given]:
                if len(given) < len(names):
                    table.number_as(names, given)
                return table
        self._check_columns(table, reset=False)
        return table

    def _check_columns(self, table: Table, *, reset: bool) -> None:
        """Have scikit-learn record the names and number of the columns, or compare them with ``fit``."""
        if table.is_frame:
            if self._column_labels and not reset:
                _check_same_labels(self._column_labels, _labels_of(table) or [])
            X = _frame_of(table.names or [])
        elif len(table.shape) > 1:
            X = table.native
        else:
            X = np.zeros((1, 1))
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _require_groups(self, action: str) -> None:
        """Refuse to ship, or to vouch for, an estimator that has removed nothing."""
        check_is_fitted(self)
        if not self._has_groups:
            raise ValueError(
                f"{action} refuses this {type(self).__name__}: it was fitted with no groups, so it removes "
                f"nothing. Fit it again. {TWO_WAYS_IN}"
            )

    @property
    def _filters_input(self) -> bool:
        """Whether the sensitive columns are kept from the model."""
        return getattr(self, "filter_input", True)

    @property
    def _has_groups(self) -> bool:
        return bool(getattr(self, "groups_", None))

    def _feature_indices(self) -> Codes:
        """Positions of the columns that are not sensitive."""
        return np.delete(np.arange(self.n_features_in_), self.sensitive_indices_)

    @property
    def _criterion(self) -> Criterion:
        return get_criterion(self.constraint) if hasattr(self, "constraint") else DEMOGRAPHIC_PARITY

    def _strata(self, classes: ArrayLike) -> Codes:
        """For each of the classes, the set of rows within which its groups are compared."""
        return self._criterion.strata(np.asarray(classes).tolist(), getattr(self, "pos_label", None))


class CheckedClassifierMixin(ClassifierMixin):
    """A ``score`` that reads its arguments as ``fit`` does."""

    def score(self, X: UserData, y: UserData, sample_weight: UserData = None) -> float:
        """Compute the accuracy.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as ``predict`` takes them.
        y : array-like of shape (n_samples,)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        float
            The share of the rows that are predicted correctly.
        """
        check_alignment({"X": X, "y": y, "sample_weight": sample_weight})
        predicted = self.predict(X)
        true, classes = encode_labels(y, "y", len(predicted))
        true, predicted, _ = match_predictions(true, classes, predicted)
        return float(np.average(true == predicted, weights=check_weights(sample_weight, len(true))))


class CheckedRegressorMixin(RegressorMixin):
    """A ``score`` that reads its arguments as ``fit`` does."""

    def score(self, X: UserData, y: UserData, sample_weight: UserData = None) -> float:
        """Compute R squared.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows, as ``predict`` takes them.
        y : array-like of shape (n_samples,)
            The true values.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows.

        Returns
        -------
        float
            The share of the variance of ``y`` that the predictions explain.
        """
        check_alignment({"X": X, "y": y, "sample_weight": sample_weight})
        return float(super().score(X, read_continuous(y, "y"), sample_weight))


class FairTransformer(TransformerMixin, FairEstimator):
    """Base of the transformers, which return their input's columns less the sensitive ones."""

    #: The columns that held dates, or numbers as text, in ``fit``, and their formats.
    _typed: Sequence[int] = ()
    _forms: Sequence[ColumnFormat] = ()

    def _read_sample(self, X: UserData, y: UserData, sensitive_features: UserData, **options: Any) -> Sample:
        options.setdefault("needs_labels", self._criterion.needs_labels)
        sample = super()._read_sample(X, y, sensitive_features, **options)
        if options.get("reset", True):
            formats = sample.X.infer_formats(self._feature_indices())
            self._typed = list(formats)
            self._forms = list(formats.values())
        return sample

    def _rows(self, table: Table, columns: Codes | None = None) -> Rows:
        """The features, or else those ``columns``, not yet checked as finite."""
        formats = dict(zip(self._typed, self._forms, strict=True))
        columns = self._feature_indices() if columns is None else columns
        return table.numeric_rows(columns, type(self).__name__, formats)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Get the names of the output columns: those of the input, less ``sensitive_columns``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input's names. If given, they must match those seen in ``fit``.

        Returns
        -------
        ndarray of str objects
            The output's names.
        """
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)[self._feature_indices()]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        criterion = CONSTRAINTS.get(str(getattr(self, "constraint", None)), DEMOGRAPHIC_PARITY)
        tags.target_tags.required = criterion.needs_labels
        return tags


def _labels_of(table: Table) -> list[Label] | None:
    """A frame's column labels, as values that can be saved."""
    if table.names is None:
        return None
    return [name if isinstance(name, int | float) else str(name) for name in table.names]


def _check_same_labels(fitted: list[Label], given: list[Label]) -> None:
    """Raise scikit-learn's error for other columns. It compares only text, so it gets the labels as text."""
    checker = BaseEstimator()
    validate_data(checker, _frame_of(list(map(str, fitted))), reset=True, skip_check_array=True)
    validate_data(checker, _frame_of(list(map(str, given))), reset=False, skip_check_array=True)


def _frame_of(names: list[Label]) -> pd.DataFrame:
    return pd.DataFrame(np.zeros((1, len(names))), columns=names)


def _columns_to_hide(table: Table, named: Codes, groups: UserData) -> Codes:
    """The ``named`` columns of the table, and then any others that repeat the groups."""
    if groups is None:
        return named
    repeating = columns_repeating(table, columns_of(groups, "sensitive_features"))
    return np.r_[named, np.setdiff1d(repeating, named)]


def _find_sensitive_columns(table: Table, sensitive_features: UserData) -> Codes:
    """For a model that is to read the groups, the column of the table that stands for each of them."""
    given = []
    if sensitive_features is not None:
        given = columns_of(sensitive_features, "sensitive_features", len(table))
    candidates = columns_repeating(table, given)
    columns = dict(zip(candidates.tolist(), table.columns(candidates), strict=True))
    found = [next((j for j in columns if same_groups(attribute, columns[j])), None) for attribute in given]
    if not found or None in found:
        raise ValueError(
            "filter_input=False lets the model read the groups from X, and no column of X holds them. Add "
            "them to X and name them in sensitive_columns, or leave filter_input=True."
        )
    return np.array(list(dict.fromkeys(found)), dtype=np.intp)
