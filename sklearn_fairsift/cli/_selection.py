"""The rows and values that the flags leave out: ``--keep``, ``--na-values`` and ``--drop-incomplete``."""

from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .._spelling import value_key
from .._validation import listing, suggest
from ._refusals import as_text


def keep_rows(frame: pd.DataFrame, keep: dict[str, list[str]]) -> pd.DataFrame:
    if not keep:
        return frame
    is_kept = np.ones(len(frame), dtype=bool)
    for name, words in keep.items():
        distinct = frame[name].drop_duplicates()
        for word in words:
            if not _is_among(distinct, [word]).any():
                values = as_text(distinct)
                raise ValueError(
                    f"Column {name!r} has no value {word!r}.{suggest(word, values)} It has {listing(values)}."
                )
        is_kept &= _is_among(frame[name], words).to_numpy()
    if not is_kept.any():
        raise ValueError("No row has all the values that --keep names.")
    return frame[is_kept].apply(_without_unused_categories)


def without_words(values: pd.Series, words: Sequence[str]) -> pd.Series:
    return _without_unused_categories(values.mask(_is_among(values, words))) if words else values


def _is_among(values: pd.Series, words: Sequence[str]) -> pd.Series:
    """Whether each value is one of the words, in any spelling."""
    keys = set(map(value_key, words))
    if values.dtype.kind == "f":
        found = [key for key in keys if not isinstance(key, str)]
    else:
        distinct = values.dropna().unique()
        # A workbook gives a date the time of midnight.
        found = [value for value in distinct if value_key(str(value).removesuffix(" 00:00:00")) in keys]
    return values.isin(found) | (values.isna() & ("" in keys))


def _without_unused_categories(values: pd.Series) -> pd.Series:
    return values.cat.remove_unused_categories() if values.dtype == "category" else values


def drop_incomplete(frame: pd.DataFrame, flags: Namespace) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that stay, and those that do not."""
    if not flags.drop_incomplete:
        return frame, frame[:0]
    is_incomplete = frame.drop(columns=flags.groups).isna().any(axis=1)
    if is_incomplete.all():
        raise ValueError("Every row lacks a value, so --drop-incomplete leaves none.")
    return frame[~is_incomplete], frame[is_incomplete]
