"""What a wrapped model reads of a table: the user's own columns, or a matrix for a default model."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from .._data import Codes, Table, TableEncoding, is_frame
from .._saving import Saved
from ._trees import tree_columns

#: The column, or for texts the start of a last word, in which a model of the groups is told each row's class.
CLASS_COLUMN = "fairsift_class"
#: Words are hashed, so that a saved model holds none of them.
_WORDS = HashingVectorizer(n_features=2**15, alternate_sign=False, binary=True, norm=None)


@dataclass(frozen=True)
class Inputs:
    """The rows as a model takes them. The trees' matrix has a mask of its categories."""

    X: Any
    is_category: NDArray[np.bool_] | None = None

    def take(self, rows: Codes) -> "Inputs":
        return Inputs(Table(self.X, allow_nd=True).take(rows), self.is_category)

    def with_class(self, codes: Codes) -> "Inputs":
        """These inputs, with the class as one more number."""
        X = self.X
        if isinstance(X, pd.DataFrame):
            named = all(isinstance(name, str) for name in X.columns)
            X = (X if named else X.set_axis(range(X.shape[1]), axis=1)).copy(deep=False)
            X[CLASS_COLUMN if named else X.shape[1]] = codes
        elif is_frame(X):
            frame = nw.from_native(X)
            X = frame.with_columns(
                nw.new_series(CLASS_COLUMN, codes, backend=frame.implementation)
            ).to_native()
        elif sparse.issparse(X):
            X = sparse.hstack([X, codes[:, None]], "csr")
        elif X.ndim == 1:
            X = np.array(
                [f"{text} {CLASS_COLUMN}_{c}" for text, c in zip(X, codes, strict=True)], dtype=object
            )
        else:
            X = np.column_stack([X, codes])
        return Inputs(X, None if self.is_category is None else np.append(self.is_category, False))


@dataclass(frozen=True)
class Reader(Saved, kind="model_inputs"):
    """Takes these columns of a table, as they are or else through an ``encoding`` or as hashed words."""

    columns: Codes
    encoding: TableEncoding | None = None
    hashes_words: bool = False

    def __call__(self, table: Table) -> Inputs:
        if self.encoding is not None:
            return Inputs(*tree_columns(table, self.encoding))
        if self.hashes_words:
            return Inputs(_WORDS.transform(table.native))
        return Inputs(table.native if len(table.shape) == 1 else table.select(self.columns))

    def encode(self, X: Any, *, has_class: bool = False) -> Any:
        """The default model's matrix for a table of these columns alone, and then perhaps the class."""
        if self.hashes_words:
            parts = [text.rpartition(f" {CLASS_COLUMN}_") if has_class else (text, "", "0") for text in X]
            table, codes = Table([part[0] for part in parts], allow_nd=True), [int(part[2]) for part in parts]
        else:
            given = Table(X.toarray() if sparse.issparse(X) else X)
            if given.shape[1] != len(self.columns) + has_class:
                raise ValueError(
                    f"X has {given.shape[1]} columns, and this model reads {len(self.columns)}"
                    f"{' and then the class' * has_class}. Leave out sensitive_columns."
                )
            columns = [column.values for column in given.columns(np.arange(given.shape[1]))]
            placed = dict(zip(self.columns.tolist(), columns, strict=False))
            table = Table(pd.DataFrame({j: placed.get(j, 0) for j in range(max(placed) + 1)}))
            codes = columns[-1]
        return (self(table).with_class(np.asarray(codes, dtype=np.intp)) if has_class else self(table)).X
