"""``EARTransformer``'s many-to-one edit: each row becomes a prototype that all groups choose alike."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from .._criteria import UNCOMPARED
from .._data import (
    MAX_NUMERIC_LEVELS,
    Cells,
    Codes,
    Floats,
    Mask,
    UserData,
    columns_of,
    encode_labels,
    holds_numbers,
    read_continuous,
)
from .._learning._prototypes import fit_prototypes
from .._maps import PrototypeEdit
from ._ear_rows import FitData
from ._training import Training

#: The rule is fitted on at most this many rows, and on fewer if they hold more than ``MAX_VALUES``.
MAX_ROWS = 30_000
MAX_VALUES = 2**24
#: Each prototype's shares have a sampling error, so the first try has one for this many rows of a cell.
ROWS_PER_PROTOTYPE = 30
MAX_PROTOTYPES = 64
#: A continuous target is cut into this many ranges.
N_TARGET_RANGES = 5


def has_many_flags(block: Floats) -> bool:
    """Whether most of the columns that vary take two values, as in a one-hot table."""
    return bool(_is_flag(block).sum() > np.count_nonzero(np.ptp(block, axis=0)) / 2)


def read_task(y: UserData, n_rows: int, positions: Codes) -> Codes | None:
    """The class of each of the rows at those positions, or for a continuous target its range."""
    if y is None:
        return None
    if not holds_numbers(columns_of(y, "y")[0]):
        labels, _ = encode_labels(y, "y", n_rows)
        return labels[positions]
    values = read_continuous(y, "y", n_rows)[positions]
    cuts = np.unique(values)
    if len(cuts) > MAX_NUMERIC_LEVELS:
        cuts = np.unique(np.quantile(values, np.linspace(0, 1, N_TARGET_RANGES + 1)[1:]))
    return np.searchsorted(cuts, values)


def prototype_edits(
    data: FitData, task: Codes | None, training: Training, rng: np.random.Generator
) -> Iterator[PrototypeEdit]:
    """Edits with ever fewer prototypes. They keep ``task``, a class for each row, predictable if it is given.

    Where groups are compared within classes, those classes are the task.
    """
    from ._ear_auxiliary import fit_auxiliary

    sample = data.sample
    chosen = np.sort(rng.permutation(data.drawn)[: min(MAX_ROWS, MAX_VALUES // data.rows.shape[1])])
    block = data.rows[chosen]
    # A category counts as much as a standard deviation, however rare it is.
    scale = np.where(_is_flag(block), np.ptp(block, axis=0), np.sqrt(data.moments.variances))
    inverse_scale = np.divide(1, scale, out=np.zeros_like(scale), where=data.whitening.varying & (scale > 0))

    # One auxiliary gives the probabilities of the task's classes, and those of the constraint's cells.
    n_groups = sample.groups.n_groups
    classes = sample.labels if task is None else task
    auxiliary = fit_auxiliary(
        data, classes * n_groups + sample.groups.codes, np.diag(inverse_scale), training, rng
    )
    output_classes, output_groups = np.divmod(auxiliary.cells, n_groups)
    n_task_classes = classes.max() + 1 if classes.any() else 0
    of_class = (output_classes == np.arange(n_task_classes)[:, None]).astype(np.float64)
    cells = Cells(sample.labels[chosen], sample.groups.codes[chosen], sample.cells.shape)
    of_cell = np.zeros((*cells.shape, len(auxiliary.cells)))
    of_cell[output_classes if task is None else 0, output_groups, np.arange(len(auxiliary.cells))] = 1
    probabilities = auxiliary.probabilities(block).T

    centered = block - auxiliary.center
    features = centered * inverse_scale
    has_two_groups = (cells.sizes() > 0).sum(axis=1) > 1
    compared = np.eye(cells.shape[0])[(data.class_strata != UNCOMPARED) & has_two_groups]
    count = int(np.clip(len(chosen) / cells.n_cells / ROWS_PER_PROTOTYPE, 2, MAX_PROTOTYPES))
    while count > 1:
        rule = fit_prototypes(
            features, of_class @ probabilities, of_cell @ probabilities, cells, count, rng, compared
        )
        on_classes, on_features = np.split(rule.slopes, [n_task_classes], axis=1)
        # The probabilities add up to 1, so the rewards can carry the intercepts.
        rewards = (
            (on_classes @ of_class).T + rule.intercepts - np.einsum("cgj,cgk->jk", of_cell, rule.penalty)
        )
        offsets = pd.DataFrame(centered).groupby(rule.chosen).mean().to_numpy()
        prototypes = auxiliary.center + np.where(inverse_scale > 0, offsets, 0)
        if len(prototypes) > 1:
            yield PrototypeEdit(
                auxiliary.center, *auxiliary.layers, on_features * inverse_scale, rewards, prototypes
            )
        count //= 2


def _is_flag(block: Floats) -> Mask:
    low = block.min(axis=0)
    high = block.max(axis=0)
    return ((block == low) | (block == high)).all(axis=0) & (low < high)
