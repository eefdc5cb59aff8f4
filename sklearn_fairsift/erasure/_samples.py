"""The steps that prepare a sample for an eraser: unknown groups, probable ones, and duplicate rows."""

from dataclasses import replace

import numpy as np
from sklearn.utils import assert_all_finite

from .._data import (
    UNKNOWN,
    Codes,
    Floats,
    PickedRows,
    Rows,
    Sample,
    dead_columns,
    evenly_spaced,
    outlier_limits,
)
from .._learning._group_model import infer_groups

#: Rows that are enough to standardise the columns.
N_SCALING_ROWS = 2000
#: Fewer duplicates than this share change no fit by much, so the rows are then read in their own order.
MIN_DUPLICATE_SHARE = 0.01


def infer_unknown_groups(sample: Sample, rows: Rows) -> Sample:
    """The sample with the group model's probabilities for the rows whose group is unknown.

    The model reads the standardised features, and the class if the sample has classes.
    """
    groups = sample.groups
    is_unknown = groups.codes == UNKNOWN
    if not is_unknown.any():
        return sample
    block = np.asarray(rows[evenly_spaced(len(rows), N_SCALING_ROWS)], dtype=np.float64)
    assert_all_finite(block, input_name="X")
    # Outliers are clipped, or they would hide what their column says of the ordinary rows.
    limits = outlier_limits(block)
    low = limits.median - limits.max_distance
    high = limits.median + limits.max_distance
    block = block.clip(low, high)
    mean = block.mean(axis=0)
    std = block.std(axis=0)
    std[(np.ptp(block, axis=0) == 0) | dead_columns(std)] = np.inf

    def features(positions: Codes) -> Floats:
        is_class = sample.labels[positions, None] == np.arange(len(sample.classes))
        return np.hstack([(rows[positions].clip(low, high) - mean) / std, is_class])

    probabilities = infer_groups(
        features, groups.codes, sample.row_weights, sample.cv_groups, groups.n_groups
    )
    if groups.probabilities is not None:
        probabilities[~is_unknown] = groups.probabilities[~is_unknown]
    codes = probabilities.argmax(axis=1)
    return replace(sample, groups=replace(groups, codes=codes, probabilities=probabilities))


def merge_duplicates(sample: Sample, rows: Rows, *per_row: Codes) -> tuple[Sample, Rows, Codes]:
    """The sample and its features with duplicates as weights, and the positions of the rows that stay.

    Duplicates must also agree in each of ``per_row``. The weights add up to the effective number of rows. The
    new sample has no table, so that taking some of its rows copies no features.
    """
    n_duplicates = len(sample) - (sample.duplicates.max() + 1)
    if sample.weights is None and n_duplicates < MIN_DUPLICATE_SHARE * len(sample):
        return replace(sample, table=None, clusters=sample.cv_groups), rows, np.arange(len(sample))
    rows.check_finite()
    first, weights = sample.distinct(*per_row)
    merged = replace(sample, table=None, clusters=sample.cv_groups).take(first)
    return replace(merged, weights=weights / np.mean(weights**2)), PickedRows(rows, first), first
