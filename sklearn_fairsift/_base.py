"""What the estimators share: the two ways to pass groups, and the columns that they read."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar, TypeVar, cast

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ._columns import Column, as_table, column_positions, columns_of, is_frame, take_columns
from ._groups import TWO_WAYS_IN, read_sensitive
from ._labels import encode_labels
from ._rows import NumericRows
from ._saving import VersionedEstimator
from ._validation import listing, warn
from .exceptions import NoSensitiveFeaturesWarning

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


class FairEstimator(VersionedEstimator):
    """Base of the estimators. A subclass has a ``sensitive_columns`` parameter."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    sensitive_columns: Any

    def _read_fit_input(
        self, X: Any, y: Any, sensitive_features: Any, *, reset: bool = True
    ) -> tuple[Any, list[Column] | None]:
        """``X`` as a frame, an array or a sparse matrix, and the sensitive columns, or None with a warning.

        With ``reset``, records the names and number of the columns, and ``sensitive_indices_``.
        """
        X = self._check_table(X, reset=reset)
        if reset:
            self.sensitive_indices_ = column_positions(X, self.sensitive_columns, "sensitive_columns")
        if len(self.sensitive_indices_):
            if len(self.sensitive_indices_) == X.shape[1]:
                raise ValueError("sensitive_columns names every column of X, which leaves no features.")
            if sensitive_features is not None:
                raise ValueError(
                    "The groups were given twice, as sensitive_columns and as sensitive_features. Pass one. "
                    "If sensitive_features is routed for another step or a scorer, call "
                    "set_fit_request(sensitive_features=False) on this estimator."
                )
            sensitive_features = take_columns(X, self.sensitive_indices_)
        elif sensitive_features is None:
            message = f"{type(self).__name__} was given no groups, so it removes nothing. {TWO_WAYS_IN}"
            warn(message, NoSensitiveFeaturesWarning)
            return X, None
        return X, read_sensitive(sensitive_features, n_rows=X.shape[0], aligned_with={"X": X, "y": y})

    def _read_input(self, X: Any, *, needs_sensitive: bool = False) -> Any:
        """``X`` after ``fit``, checked against it. A frame gets placeholders for absent sensitive columns."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        if is_frame(X) and names is not None and not needs_sensitive:
            frame = nw.from_native(X)
            absent = [name for name in names[self.sensitive_indices_] if name not in frame.columns]
            if absent and frame.columns == [name for name in names if name not in absent]:
                X = frame.with_columns(nw.lit(0).alias(name) for name in absent).select(*names).to_native()
        return self._check_table(X, reset=False)

    def _check_table(self, X: Any, *, reset: bool) -> Any:
        X = as_table(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _feature_indices(self) -> NDArray[np.intp]:
        """Positions of the columns that are not sensitive."""
        return np.delete(np.arange(self.n_features_in_), self.sensitive_indices_)


class FairTransformer(TransformerMixin, FairEstimator):
    """Base of the transformers, which return their input's columns less the sensitive ones."""

    def _numeric_rows(self, X: Any) -> NumericRows:
        """The features in a table from ``_read_fit_input`` or ``_read_input``, not yet checked as finite."""
        name = type(self).__name__
        if sparse.issparse(X):
            raise TypeError(
                f"{name} does not support sparse X, because its output is dense. Pass X.toarray(), "
                "or reduce X first, for example with TruncatedSVD."
            )
        kept = self._feature_indices() if len(self.sensitive_indices_) else None
        if not is_frame(X):
            return NumericRows(X, kept, self)
        X = X if kept is None else take_columns(X, kept)
        try:
            return NumericRows(X, None, self)
        except (TypeError, ValueError) as error:
            others = [c.name for c in columns_of(X, "X") if c.values.dtype.kind not in "biuf"]
            if not others:
                raise
            raise ValueError(
                f"{name} needs numbers, and these columns of X are not numeric: {listing(others)}. "
                "Encode them first, for example with OneHotEncoder, or list them in sensitive_columns."
            ) from error

    def _class_codes(self, y: Any, n_rows: int) -> NDArray[np.intp]:
        """The class within which each row is compared: one for all rows under demographic parity."""
        if self.constraint != "equalized_odds":
            return np.zeros(n_rows, dtype=np.intp)
        return encode_labels(y, n_rows=n_rows)[0]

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
        tags.target_tags.required = getattr(self, "constraint", None) == "equalized_odds"
        return tags
