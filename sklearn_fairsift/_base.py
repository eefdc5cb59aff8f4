"""What the estimators share: the two ways to pass groups, and the columns that they read."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._criteria import CONSTRAINTS, DEMOGRAPHIC_PARITY, Criterion, get_criterion
from ._data import (
    TWO_WAYS_IN,
    Rows,
    Sample,
    Table,
    read_sample,
    warn_if_amount,
    warn_if_groups_in_features,
    warn_if_weights,
    with_known_shape,
)
from ._saving import VersionedEstimator
from ._validation import listing, warn
from .exceptions import AmbiguousInputWarning, NoSensitiveFeaturesWarning

Method = TypeVar("Method", bound=Callable[..., Any])


def atomic_fit(fit: Method) -> Method:
    """Run ``fit`` from a clean slate. If it fails or is interrupted, the estimator is as it was before."""

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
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


def groups_come_third(fit: Method) -> Method:
    """For a ``fit`` that takes groups where scikit-learn's takes weights: warn of weights there."""

    @wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) > 2 and args[2] is not None:
            warn_if_weights(args[2], args[1])
        return fit(self, *args, **kwargs)

    return cast(Method, wrapper)


class FairEstimator(VersionedEstimator):
    """Base of the estimators. A subclass has a ``sensitive_columns`` parameter.

    It may also have ``constraint``, ``pos_label``, ``missing_groups`` and ``filter_input``, which are read
    here.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    sensitive_columns: Any
    #: The labels of the columns of a frame in ``fit``, where they are numbers, which scikit-learn does not
    #: keep.
    _column_labels: list[Any] | None = None

    def _as_table(self, X: Any) -> Table:
        """``X`` in the containers that this estimator takes."""
        return Table(X)

    def _read_sample(
        self, X: Any, y: Any, sensitive_features: Any, *, reset: bool = True, **options: Any
    ) -> Sample:
        """The arguments of ``fit``, with a warning if they hold no groups. ``options`` go to ``read_sample``.

        With ``reset``, records the names and number of the columns, and ``sensitive_indices_``.
        """
        table = self._as_table(with_known_shape(X))
        self._check_columns(table, reset=reset)
        if reset:
            self.sensitive_indices_ = table.positions(self.sensitive_columns, "sensitive_columns")
            are_numbers = table.names is not None and all(isinstance(n, int | float) for n in table.names)
            self._column_labels = table.names if are_numbers else None
        given = sensitive_features
        if len(self.sensitive_indices_):
            if len(self.sensitive_indices_) == table.shape[1]:
                raise ValueError("sensitive_columns names every column of X, which leaves no features.")
            if given is not None:
                raise ValueError(
                    "The groups were given twice, as sensitive_columns and as sensitive_features. Pass one. "
                    "If sensitive_features is routed for another step or a scorer, call "
                    "set_fit_request(sensitive_features=False) on this estimator."
                )
            sensitive_features = table.select(self.sensitive_indices_)
        elif given is None and options.get("group_probabilities") is None:
            message = f"{type(self).__name__} was given no groups, so it removes nothing. {TWO_WAYS_IN}"
            warn(message, NoSensitiveFeaturesWarning)
        missing_groups = getattr(self, "missing_groups", "error")
        sample = read_sample(
            table, y, sensitive_features, needs_groups=False, missing_groups=missing_groups, **options
        )
        if reset:
            warn_if_amount(sample.labels, sample.classes)
            if given is not None and getattr(self, "filter_input", True):
                warn_if_groups_in_features(table, given)
        return sample

    def _read_table(self, X: Any, *, needs_sensitive: bool = False) -> Table:
        """``X`` after ``fit``, checked against it. A frame may lack the sensitive columns."""
        if "sensitive_indices_" not in vars(self):
            check_is_fitted(self)
        table = self._as_table(X)
        names = self.feature_names_in_.tolist() if hasattr(self, "feature_names_in_") else self._column_labels
        if names is not None and table.names is not None:
            optional = [] if needs_sensitive else [names[j] for j in self.sensitive_indices_]
            if table.names == [name for name in names if name not in optional or name in table.names]:
                if len(table.names) < len(names):
                    table.number_as(names)
                return table
            if self._column_labels and set(table.names) == set(names):
                message = (
                    f"The columns of X were {listing(names)} in fit, and are read by position. Reorder them."
                )
                warn(message, AmbiguousInputWarning)
        self._check_columns(table, reset=False)
        return table

    def _check_columns(self, table: Table, *, reset: bool) -> None:
        X = table.native if len(table.shape) > 1 else table.native[:, None]
        if table.is_frame:  # scikit-learn 1.7 finds no names in a recent polars frame
            X = pd.DataFrame(np.zeros((1, table.shape[1])), columns=table.names)
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _feature_indices(self) -> NDArray[np.intp]:
        """Positions of the columns that are not sensitive."""
        return np.delete(np.arange(self.n_features_in_), self.sensitive_indices_)

    @property
    def _criterion(self) -> Criterion:
        return get_criterion(self.constraint) if hasattr(self, "constraint") else DEMOGRAPHIC_PARITY

    def _strata(self, classes: Any) -> NDArray[np.intp]:
        """For each of the classes, the set of rows within which its groups are compared."""
        return self._criterion.strata(np.asarray(classes).tolist(), getattr(self, "pos_label", None))


class FairTransformer(TransformerMixin, FairEstimator):
    """Base of the transformers, which return their input's columns less the sensitive ones."""

    def _read_sample(self, X: Any, y: Any, sensitive_features: Any, **options: Any) -> Sample:
        options.setdefault("needs_labels", self._criterion.needs_labels)
        return super()._read_sample(X, y, sensitive_features, **options)

    def _rows(self, table: Table) -> Rows:
        """The features, not yet checked as finite."""
        return table.numeric_rows(self._feature_indices(), type(self).__name__)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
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
