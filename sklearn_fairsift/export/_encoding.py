"""The reading of a raw table, in the graph."""

from typing import Any

import numpy as np

from .._data import PLAIN, Column, Encoding, SparseEncoding, TableEncoding, parse_plain
from .._spelling import category_key
from .._validation import listing
from ._frame import Field, Frame, Unconvertible, finite
from ._text_numbers import as_numbers


class EncodedColumns:
    """A table's ``numbers``, with NaN for missing ones, and a column of ``tokens`` for each of its others."""

    def __init__(self, frame: Frame, encoding: TableEncoding) -> None:
        self.encoding = encoding
        self.tokens = [_tokens(frame[j], encoding, index) for index, j in enumerate(encoding.categorical)]
        numeric = Frame(
            as_numbers(frame[j], encoding.formats.get(j, PLAIN), encoding.marks) for j in encoding.numeric
        )
        self.numbers = (numeric.matrix(np.float64) if numeric else self.tokens[0][:, :0]).astype(np.float64)

    def compact(self) -> Any:
        """The rows that a network reads."""
        numbers = self.encoding.numbers.encode(self.numbers) if self.encoding.numeric else []
        tokens = [np.concat(self.tokens, axis=1)] if self.tokens else []
        return np.column_stack([*numbers, *tokens]).astype(np.float64)


def encoded_rows(frame: Frame, encoding: Encoding) -> Any:
    """What a network reads. Sparse rows are dense here."""
    if isinstance(encoding, TableEncoding):
        return EncodedColumns(frame, encoding).compact()
    if isinstance(encoding, SparseEncoding):
        rows = finite(frame.select(encoding.columns).matrix(np.float64))
        return np.clip(rows / encoding.scale, -encoding.clip, encoding.clip)
    if encoding.keys:
        return {f.name: finite(f.source).astype(np.int64 if f.is_integer else np.float64) for f in frame}
    frame = frame if encoding.columns is None else frame.select(encoding.columns)
    rows = finite(frame.matrix(np.float64)).reshape(-1, *encoding.row_shape)
    return rows.astype(np.int64) if all(field.is_integer for field in frame) else rows


def _tokens(field: Field, encoding: TableEncoding, index: int) -> Any:
    """The encoding itself says what token each value gets that the column is known to take."""
    keys = encoding.categories[index]
    numbers = parse_plain(keys)
    values: list[Any] = numbers[np.isfinite(numbers)].tolist()
    values += [truth for truth in (False, True) if category_key(truth) in keys]
    texts = [*(encoding.spellings[index] if encoding.spellings else ()), *field.seen]
    if field.is_text and not encoding.spellings:
        spelt = {"", *map(category_key, [*values, *texts]), *np.array(keys)[np.isfinite(numbers)]}
        if unspelt := [key for key in keys if key not in spelt]:
            raise Unconvertible(
                f"It was saved by a release that did not keep the spelling of categories, and X_sample lacks "
                f"{listing(unspelt)} in column {field.name!r}. Pass rows with every category, such as those "
                "of fit."
            )
    values += [*keys, *texts]
    *tokens, missing = encoding.tokens(index, Column(field.name, np.array([*values, None], dtype=object)))
    codes = dict(zip(values, tokens, strict=True))
    return field.look_up(codes, unseen=encoding.first_tokens[index], missing=missing)
