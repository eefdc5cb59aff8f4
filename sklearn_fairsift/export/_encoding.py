"""The reading of a raw table, in the graph."""

import numpy as np

from .._data import PLAIN, Column, Encoding, Label, SparseEncoding, TableEncoding, parse_plain
from .._maps._arrays import Array
from .._spelling import category_key
from .._validation import listing
from ._errors import Unconvertible
from ._frame import Field, Frame, finite
from ._text_numbers import as_numbers


class EncodedColumns:
    """A table's ``numbers``, with NaN for missing ones, and a column of ``tokens`` for each of its others."""

    def __init__(self, frame: Frame, encoding: TableEncoding) -> None:
        self.encoding = encoding
        self.tokens = [_tokens(frame[j], encoding, index) for index, j in enumerate(encoding.categorical)]
        codes = encoding.numbers
        edges = dict(zip(codes.binned, codes.edges, strict=True))
        self.numeric = Frame()
        for index, j in enumerate(encoding.numeric):
            scale = codes.scale[index] if np.isfinite(codes.scale[index]) else 0
            points = edges.get(index, codes.mean[index] + scale * np.array([-1, 1]))
            self.numeric.append(as_numbers(frame[j], encoding.formats.get(j, PLAIN), encoding.marks, points))
        no_numbers = not self.numeric
        self.numbers = (
            self.tokens[0][:, :0].astype(np.float64) if no_numbers else self.numeric.matrix(np.float64)
        )

    def compact(self) -> Array:
        """The rows that a network reads."""
        numbers = self.encoding.numbers.encode(self.numbers) if self.encoding.numeric else []
        tokens = [np.concat(self.tokens, axis=1)] if self.tokens else []
        return np.column_stack([*numbers, *tokens]).astype(np.float64)


def encoded_rows(frame: Frame, encoding: Encoding) -> Array:
    """What a network reads. Sparse rows are dense here."""
    if isinstance(encoding, TableEncoding):
        return EncodedColumns(frame, encoding).compact()
    if isinstance(encoding, SparseEncoding):
        columns = frame.select(encoding.columns)
        for field, scale in zip(columns, encoding.scale, strict=True):
            field.note_points([0, scale])
        return np.clip(finite(columns.matrix(np.float64)) / encoding.scale, -encoding.clip, encoding.clip)
    if encoding.keys:
        return {field.name: finite(field.source).astype(_raw_type(Frame([field]))) for field in frame}
    frame = frame if encoding.columns is None else frame.select(encoding.columns)
    return finite(frame.matrix(np.float64)).reshape(-1, *encoding.row_shape).astype(_raw_type(frame))


def _raw_type(frame: Frame) -> type:
    """A torch module may use integers as indices."""
    are_integers = all(own.domain is not None and own.domain.is_integer and own.scale == 1 for own in frame)
    return np.int64 if are_integers else np.float64


def _tokens(field: Field, encoding: TableEncoding, index: int) -> Array:
    """The encoding itself says what token each value gets that the column is known to take."""
    keys = encoding.categories[index]
    parsed = parse_plain(keys)
    numbers: list[Label] = parsed[np.isfinite(parsed)].tolist()
    numbers += [truth for truth in (False, True) if category_key(truth) in keys]
    spellings = encoding.spellings[index] if encoding.spellings else []
    texts = [*spellings, *field.sample_texts]
    if field.is_text and not encoding.spellings:
        spelt = {"", *map(category_key, [*numbers, *texts]), *np.array(keys)[np.isfinite(parsed)]}
        if unspelt := [key for key in keys if key not in spelt]:
            raise Unconvertible(
                f"It was saved by a release that did not keep the spelling of categories, and X_sample lacks "
                f"{listing(unspelt)} in column {field.name!r}. Pass rows with every category, such as those "
                "of fit."
            )
    field.note_categories(spellings if field.is_text and spellings else numbers)
    values = [*numbers, *keys, *texts]
    *tokens, missing = encoding.tokens(index, Column(field.name, np.array([*values, None], dtype=object)))
    codes = dict(zip(values, tokens, strict=True))
    return field.look_up(codes, unseen=encoding.first_tokens[index], missing=missing)
