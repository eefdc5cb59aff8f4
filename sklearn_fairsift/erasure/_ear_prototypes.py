"""``EARTransformer``'s many-to-one edit: each row becomes a prototype that all groups choose alike."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._data import Cells, Floats, columns_of, encode_labels, holds_numbers, read_continuous
from .._learning._prototypes import fit_prototypes
from .._maps import PrototypeEdit
from .._maps._transport import cell_probabilities
from ._ear_rows import CellRows
from ._training import Training

#: The rule is fitted on at most this many rows, and on fewer if they hold more than this many values.
_MOST_ROWS, _MOST_VALUES = 30_000, 2**24
#: Each prototype's shares have a sampling error, so the first try has one for this many rows of a cell.
_ROWS_PER_PROTOTYPE, _MOST_PROTOTYPES = 30, 64
#: A task with more numbers than this is an amount, and is cut into this many ranges.
_MOST_CLASSES, _N_RANGES = 20, 5


def has_many_flags(block: NDArray[np.floating]) -> bool:
    """Whether most of the columns that vary take two values, as in a one-hot table."""
    return bool(_is_flag(block).sum() > np.count_nonzero(np.ptp(block, axis=0)) / 2)


def read_task(y: Any, n_rows: int, rows: NDArray[np.intp]) -> NDArray[np.intp] | None:
    """The class of each of those rows, or for an amount its range."""
    if y is None:
        return None
    column = columns_of(y, "y")[0]
    if holds_numbers(column) and (
        len(column.factorize()[1]) > _MOST_CLASSES or column.values.dtype.kind == "f"
    ):
        amounts = read_continuous(y, "y", n_rows)[rows]
        cuts = np.unique(amounts)
        if len(cuts) > _MOST_CLASSES:
            cuts = np.unique(np.quantile(amounts, np.linspace(0, 1, _N_RANGES + 1)[1:]))
        return np.searchsorted(cuts, amounts)
    return encode_labels(y, "y", n_rows)[0][rows]


def prototype_edits(
    data: CellRows, task: NDArray[np.intp] | None, training: Training, rng: np.random.Generator
) -> Iterator[PrototypeEdit]:
    """Edits with ever fewer prototypes. They keep ``task``, a class for each row, if it is given.

    Where groups are compared within classes, those classes are the task.
    """
    from ._ear_auxiliary import fit_auxiliary

    whitening, sample = data.whitening, data.sample
    chosen = np.sort(rng.permutation(data.known)[: min(_MOST_ROWS, _MOST_VALUES // data.rows.shape[1])])
    block = data.rows[chosen]
    # A category counts as much as a standard deviation, however rare it is.
    scale = np.where(_is_flag(block), np.ptp(block, axis=0), np.sqrt(whitening.moments.variances))
    inverse = whitening.varying / np.where(whitening.varying & (scale > 0), scale, np.inf)
    centered = block - whitening.mean
    features, groups = centered * inverse, sample.groups.codes[chosen]

    classes = (sample.labels if task is None else task)[chosen]
    guessed = Cells.from_codes(classes, groups).occupied()
    layers = fit_auxiliary(
        features.astype(np.float32), guessed.codes, sample.cv_groups[chosen], training, rng
    )
    shares = cell_probabilities(features, *layers).T
    of_class = np.eye(classes.max() + 1)[guessed.classes].T[: None if classes.any() else 0]
    cells = Cells.from_codes(sample.labels[chosen], groups)
    of_cell = np.zeros((*cells.shape, guessed.n_cells))
    of_cell[guessed.classes if task is None else 0, guessed.groups, np.arange(guessed.n_cells)] = 1

    hidden, hidden_bias, output, output_bias = layers
    output = output * np.r_[inverse, np.ones(len(hidden))]
    compared = _compared_classes(data)[:, : cells.shape[0]]
    count = int(np.clip(len(chosen) / cells.n_cells / _ROWS_PER_PROTOTYPE, 2, _MOST_PROTOTYPES))
    while count > 1:
        found = fit_prototypes(features, of_class @ shares, of_cell @ shares, cells, count, rng, compared)
        on_classes, on_features = np.split(found.slopes, [len(of_class)], axis=1)
        # The probabilities add up to 1, so the rewards can carry the intercepts.
        rewards = (
            (on_classes @ of_class).T + found.intercepts - np.einsum("cgj,cgk->jk", of_cell, found.penalty)
        )
        means = whitening.mean + pd.DataFrame(centered).groupby(found.chosen).mean().to_numpy() * (
            inverse > 0
        )
        network = hidden * inverse, hidden_bias, output, output_bias
        yield PrototypeEdit(whitening.mean, *network, on_features * inverse, rewards, means)
        count //= 2


def _is_flag(block: NDArray[np.floating]) -> NDArray[np.bool_]:
    low, high = block.min(axis=0), block.max(axis=0)
    return ((block == low) | (block == high)).all(axis=0) & (low < high)


def _compared_classes(data: CellRows) -> Floats:
    """A row for each class within which groups are compared, which marks that class."""
    is_shared = np.bincount(data.strata)[data.strata] > 1
    return np.eye(data.cells.classes.max() + 1)[np.unique(data.cells.classes[is_shared])]
