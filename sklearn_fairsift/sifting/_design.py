"""What a fitted classifier keeps besides its weights."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._data import (
    Codes,
    Encoding,
    Rows,
    Sample,
    Table,
    fit_encoding,
    row_slices,
)
from .._saving import Saved
from ._settings import Settings, declared_categories

#: Up to this many values are copied, so that neither repeats nor rows of weight 0 shape the encoding.
_MOST_COPIED_VALUES = 2**24
#: The most quantile bins in a number's piecewise-linear code. Few rows or many columns get fewer.
_BINS = 32
#: In sizing blocks, a row's inner layers are taken to be at least this wide.
_INNER_WIDTH = 512
#: And to hold this many values for each input, or for each token of a dict, which is looked up as a vector.
_WORK_PER_INPUT, _WORK_PER_TOKEN = 4, 128


def blocks_of(rows: Rows, n_rows: int) -> Iterator[slice]:
    """Slices of that many of the rows, each few enough to go through a torch network at once."""
    work = _WORK_PER_TOKEN if isinstance(rows[:1], dict) else _WORK_PER_INPUT
    return row_slices(n_rows, max(work * rows.row_size, _INNER_WIDTH))


@dataclass(frozen=True)
class Design(Saved, kind="sifting_design"):
    """How rows are read, and the shapes and seed from which the networks can be built again."""

    encoding: Encoding
    hidden_layer_sizes: list[int]
    n_components: int
    n_classes: int
    needs_sensitive: bool
    seed: int

    @classmethod
    def fit(
        cls,
        settings: Settings,
        sample: Sample,
        used: NDArray[np.intp],
        sensitive: NDArray[np.intp],
        seed: int,
    ) -> "Design":
        """The design that the settings ask for, on the ``used`` columns of the sample."""
        table, is_custom = sample.X, settings.encoder is not None
        declared = declared_categories(table, settings.categorical_features)
        originals: Codes | slice = sample.originals
        size = table.native.size if table.is_sparse else np.prod(table.shape)
        if len(sample.originals) < len(table) and len(table.shape) == 2 and size <= _MOST_COPIED_VALUES:
            table = Table(table.take(originals))
            originals = slice(None)
        return cls(
            fit_encoding(table, used, declared, sensitive, _BINS, is_custom, originals),
            hidden_layer_sizes=[int(size) for size in np.atleast_1d(settings.hidden_layer_sizes)],
            n_components=int(settings.n_components),
            n_classes=len(sample.classes),
            needs_sensitive=not settings.filter_input,
            seed=seed,
        )
