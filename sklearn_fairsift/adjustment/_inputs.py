"""What an inner model reads of a table: the user's own columns, or a matrix for a default model."""

from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

from .._data import UNKNOWN, Codes, Table, TableEncoding, UserData, is_frame
from .._learning._group_model import MAX_TREE_COLUMNS
from .._learning._trees import tree_columns
from .._saving import Saved
from ._frozen import columns_of_frozen
from ._inner import take_rows
from ._problem import Problem

#: The column, or for texts the start of a last word, in which a model of the groups is told each row's class.
CLASS_COLUMN = "fairsift_class"
#: Words are hashed, so that a saved model holds none of them.
WORDS = HashingVectorizer(n_features=2**15, alternate_sign=False, binary=True, norm=None)


@dataclass(frozen=True)
class ModelInputs(Saved, kind="model_inputs"):
    """Takes some columns of a table: as they are, as hashed words, or through an ``encoding``.

    The encoding gives a matrix for the default trees or, if it ``standardises``, for a linear model.
    """

    columns: Codes
    encoding: TableEncoding | None = None
    hashes_words: bool = False
    standardises: bool = False

    @property
    def is_encoded(self) -> bool:
        return self.encoding is not None or self.hashes_words

    @property
    def is_for_trees(self) -> bool:
        return self.encoding is not None and not self.standardises

    def __call__(self, table: Table) -> UserData:
        if self.hashes_words:
            return WORDS.transform(table.native)
        if self.encoding is None:
            return table.select(self.columns)
        return self.encoding.rows(table)[:] if self.standardises else tree_columns(table, self.encoding)

    def from_own_columns(self, X: UserData, *, has_class: bool) -> UserData:
        """The same for a table of these columns alone, and then perhaps the class."""
        table, codes = self._split_texts(X, has_class) if self.hashes_words else self._place(X, has_class)
        return with_class(self(table), np.asarray(codes, dtype=np.intp)) if has_class else self(table)

    def _split_texts(self, X: UserData, has_class: bool) -> tuple[Table, UserData]:
        if not has_class:
            return Table(list(X), allow_nd=True), None
        texts, _, codes = zip(*(text.rpartition(f" {CLASS_COLUMN}_") for text in X), strict=True)
        return Table(list(texts), allow_nd=True), [int(code) for code in codes]

    def _place(self, X: UserData, has_class: bool) -> tuple[Table, UserData]:
        """A table that has the columns at their positions in ``fit``, and the last column of ``X``."""
        given = Table(X.toarray() if sparse.issparse(X) else X)
        if given.shape[1] != len(self.columns) + int(has_class):
            also = " and then the class" if has_class else ""
            raise ValueError(
                f"X has {given.shape[1]} columns, and this model reads {len(self.columns)}{also}. Leave out "
                "sensitive_columns."
            )
        columns = [column.values for column in given.columns(np.arange(given.shape[1]))]
        placed = dict(zip(self.columns.tolist(), columns, strict=False))
        frame = pd.DataFrame({j: placed.get(j, 0) for j in range(max(placed) + 1)})
        return Table(frame), columns[-1]


def task_inputs_for(problem: Problem) -> ModelInputs | None:
    """What the model of the task reads, if there is one."""
    if problem.y is None:
        return None
    table = problem.sample.X
    columns = problem.feature_columns
    if problem.is_frozen and len(table.shape) == 2:
        columns = columns_of_frozen(problem)
    elif problem.reads_groups:
        columns = np.arange(table.shape[1])
    if problem.estimator is not None:
        return ModelInputs(columns)
    if table.is_sparse:
        raise TypeError(
            "The default trees do not support sparse X. Pass an estimator that does, such as "
            "LogisticRegression, or pass X.toarray()."
        )
    return default_inputs(problem, columns)


def group_inputs_for(problem: Problem, of_task: ModelInputs | None) -> ModelInputs | None:
    """What the model of the group reads. There is none if every group is read, or no column may be."""
    columns = problem.group_columns
    has_unknown = any(UNKNOWN in attribute.codes for attribute in problem.attributes)
    if not problem.has_groups or not len(columns) or (problem.reads_groups and not has_unknown):
        return None
    if problem.group_estimator is not None:
        return ModelInputs(columns)
    if of_task is not None and of_task.is_encoded and np.array_equal(of_task.columns, columns):
        inputs = of_task
    else:
        inputs = default_inputs(problem, columns)
    encoding = inputs.encoding
    is_wide = encoding is not None and not encoding.categorical and len(encoding.numeric) > MAX_TREE_COLUMNS
    return replace(inputs, standardises=is_wide)


def default_inputs(problem: Problem, columns: Codes) -> ModelInputs:
    """Those columns in a form that a default model takes."""
    table = problem.sample.X
    if table.is_sparse:
        return ModelInputs(columns)
    if len(table.shape) == 1:
        return ModelInputs(columns, hashes_words=True)
    encoding = TableEncoding.fit(
        table, columns, problem.sensitive_columns, originals=problem.sample.originals
    )
    return ModelInputs(columns, encoding)


def read_inputs(
    table: Table, of_task: ModelInputs | None, of_groups: ModelInputs | None
) -> tuple[UserData, UserData]:
    """What each of the two models reads, or None. A matrix that both take is made once."""
    task_X = None if of_task is None else of_task(table)
    if of_groups is None:
        return task_X, None
    is_shared = (
        of_task is not None
        and of_task.is_for_trees
        and of_groups.is_for_trees
        and np.array_equal(of_task.columns, of_groups.columns)
    )
    return task_X, task_X if is_shared else of_groups(table)


def with_each_class(X: UserData, n_classes: int) -> UserData:
    """All the rows with the first class, then all with the second, and so on."""
    n_rows = X.shape[0]
    repeated = take_rows(X, np.tile(np.arange(n_rows), n_classes))
    if isinstance(repeated, pd.DataFrame):  # a user's transformer may join on the index
        repeated = repeated.reset_index(drop=True)
    return with_class(repeated, np.repeat(np.arange(n_classes), n_rows))


def with_class(X: UserData, codes: Codes) -> UserData:
    """The rows with each one's class as a last column, or texts with it as a last word."""
    if isinstance(X, pd.DataFrame):
        if all(isinstance(name, str) for name in X.columns):
            return X.assign(**{CLASS_COLUMN: codes})
        X = X.set_axis(range(X.shape[1]), axis=1)
        X[X.shape[1]] = codes
        return X
    if is_frame(X):
        frame = nw.from_native(X)
        return frame.with_columns(
            nw.new_series(CLASS_COLUMN, codes, backend=frame.implementation)
        ).to_native()
    if sparse.issparse(X):
        return sparse.hstack([X, codes[:, None]], "csr")
    if X.ndim == 1:
        texts = [f"{text} {CLASS_COLUMN}_{code}" for text, code in zip(X, codes, strict=True)]
        return np.array(texts, dtype=object)
    return np.column_stack([X, codes])
