"""What ``SUPProjector.partial_fit`` needs beyond ``fit``, since a batch may lack groups or classes."""

from dataclasses import replace

import numpy as np

from .._data import (
    MAX_GROUPS,
    MIN_ERROR_REDUCTION,
    MIN_REPEATS,
    UNKNOWN,
    Cells,
    Codes,
    Label,
    Mask,
    label_order,
)
from .._validation import listing, warn
from ..exceptions import MergedSpellingsWarning
from ._moments import Moments
from ._sir import centered_in_strata


def merge_batches(old: Moments, new: Moments, max_groups: int) -> Moments:
    """The moments of both batches, whose classes and groups are matched by name."""
    classes = _union(old.classes, new.classes, "y", MAX_GROUPS)
    groups = _union(old.groups, new.groups, "sensitive_features", max_groups)
    cell_classes = [_recoded(batch.cell_classes, batch.classes, classes) for batch in (old, new)]
    cell_groups = [_recoded(batch.cell_groups, batch.groups, groups) for batch in (old, new)]
    cells = Cells.from_codes(np.concatenate(cell_classes), np.concatenate(cell_groups)).occupied()

    def in_all_cells(batch: Moments, positions: Codes) -> Moments:
        weights = np.zeros(cells.n_cells)
        weights[positions] = batch.weights
        means = np.zeros((cells.n_cells, batch.means.shape[1]))
        means[positions] = batch.means
        return replace(batch, weights=weights, means=means)

    n_old = len(old.weights)
    merged = in_all_cells(old, cells.codes[:n_old]).merge(in_all_cells(new, cells.codes[n_old:]))
    return replace(
        merged, classes=classes, groups=groups, cell_classes=cells.classes, cell_groups=cells.groups
    )


def repeats_the_groups(moments: Moments) -> Mask:
    """Which columns repeat the groups, as ``fit`` would find and a first batch of one group cannot show.

    The moments tell it for a column that the groups determine, and for a two-valued one that they all but do.
    """
    is_known = moments.cell_groups != UNKNOWN
    groups = moments.cell_groups[is_known]
    weights = moments.weights[is_known]
    means = moments.means[is_known]
    if moments.n_rows - len(np.unique(groups)) < MIN_REPEATS or not weights.any():
        return np.zeros(means.shape[1], dtype=bool)
    group_means = means - centered_in_strata(weights, means, groups)
    shares = weights / weights.sum()
    mean = shares @ group_means
    tolerance = moments.resolution * moments.variances
    is_determined = np.abs(moments.variances - shares @ (group_means - mean) ** 2) < tolerance

    # Only a two-valued column has this variance, by the inequality of Bhatia and Davis.
    largest_variance = (moments.high - moments.mean) * (moments.mean - moments.low)
    is_two_valued = largest_variance - moments.variances < tolerance
    errors = shares @ np.minimum(moments.high - group_means, group_means - moments.low)
    blind_errors = np.minimum(moments.high - mean, mean - moments.low)
    return is_determined | (is_two_valued & (errors < (1 - MIN_ERROR_REDUCTION) * blind_errors))


def _union(old: list[Label], new: list[Label], argument: str, max_labels: int) -> list[Label]:
    """The sorted labels of two batches, in the earlier one's spelling."""
    if _form(old) != _form(new):
        raise ValueError(
            f"{argument} was {_form(old)} in earlier batches and is {_form(new)} in this one. Pass it in the "
            "same way, under the same constraint, in every call of partial_fit."
        )
    by_key = {label_order(label): label for label in [*new, *old]}
    if len(by_key) > max_labels:
        raise ValueError(
            f"{argument} has had {len(by_key)} distinct values over the batches, and the limit is "
            f"{max_labels}. Bin it into a few ranges first, for example with pandas.cut."
        )
    if respelt := [label for label in new if by_key[label_order(label)] != label]:
        message = f"Merged spellings in {argument} with those of earlier batches: {listing(respelt)}."
        warn(message, MergedSpellingsWarning)
    return [by_key[key] for key in sorted(by_key)]


def _recoded(codes: Codes, labels: list[Label], union: list[Label]) -> Codes:
    """Codes into ``labels``, as codes into their ``union`` with others."""
    if not labels:
        return codes
    position_of = {label_order(label): position for position, label in enumerate(union)}
    positions = np.array([position_of[label_order(label)] for label in labels])
    return np.where(codes == UNKNOWN, UNKNOWN, positions[codes])


def _form(labels: list[Label]) -> str:
    if not labels:
        return "left out"
    return f"{len(labels[0])} columns" if isinstance(labels[0], tuple) else "one column"
