"""A sum of decision trees as one ONNX operator, which compares in float64.

The converters of skl2onnx and onnxmltools round every threshold to float32, and silently ignore some options.
So each library's trees are read into a ``Tree``. ``tests/export/test_libraries.py`` shows their faults.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from onnx import numpy_helper

from .._data import AnyArray, Codes, Floats, Label, Mask
from .._maps._arrays import Array
from ._domain import MAX_POINT, MAX_WHOLE_FLOAT32
from ._frame import Field, Frame, Precision, codes_of

#: Twice the relative spacing of float32 numbers.
FLOAT32_ERROR = 2.0**-22
#: Two numbers this close, relative to their size, are one decimal that was computed in two ways.
SAME_DECIMAL = 1e-12
#: People write numbers with few digits, so the check tries each threshold with this many.
TYPED_DIGITS = 4

Side = Literal["left", "right"]


@dataclass
class Tree:
    """Arrays with an entry for each node. A number goes left if it is at most the node's threshold.

    A leaf has -1 for its children, and adds its ``values`` to the outputs from ``first_output`` on. A node in
    ``members`` sends those categories left, and the others right.
    """

    left: Codes
    right: Codes
    features: Codes
    thresholds: Floats
    missing_goes_left: Mask
    values: Floats  # (nodes, outputs)
    first_output: int = 0
    members: dict[int, Sequence[float]] = field(default_factory=dict)

    def swap_children(self, node: int) -> None:
        """Exchange the node's children. Missing values still reach the same one."""
        left = self.left[node]
        self.left[node] = self.right[node]
        self.right[node] = left
        self.missing_goes_left[node] = not self.missing_goes_left[node]


def coded(column: Field, categories: Iterable[Label]) -> Field:
    """A column of categories as their positions, with NaN for a missing or an unseen one."""
    categories = list(categories)
    column.note_categories(categories)
    codes = column.look_up(codes_of(categories), unseen=-1, missing=-1)
    return Field(
        column.name, codes.index_into(np.r_[np.arange(len(categories)), np.nan]), precision=Precision.EXACT
    )


def sum_of_trees(
    trees: list[Tree], frame: Frame, rows: Array, n_outputs: int, values_on_splits: Side | None = None
) -> Array:
    """The sums, (n, outputs). ``rows`` is the frame as the library reads it, in float32 or in float64.

    Some libraries put splits on the very values of the rows of fit, which go the way of ``values_on_splits``.
    """
    by_tree = [_attributes(tree, number) for number, tree in enumerate(trees)]
    attributes = {name: np.concat([own[name] for own in by_tree]) for name in by_tree[0]}
    thresholds = attributes.pop("nodes_values")
    weights = attributes.pop("target_weights").astype(np.float64)

    splits = np.flatnonzero((attributes["nodes_modes"] == b"BRANCH_LEQ") & (np.abs(thresholds) < MAX_POINT))
    features = attributes["nodes_featureids"][splits]
    for j in np.unique(features):
        own = splits[features == j]
        distinct, codes = np.unique(thresholds[own], return_inverse=True)
        column = frame[j]
        if column.precision is Precision.ROUNDED and rows.dtype == np.float32:  # the library rounds it too
            column = replace(column, precision=Precision.EXACT)
        _note_splits(column, distinct, values_on_splits)
        thresholds[own] = _allowing_for_error(distinct, column, values_on_splits)[codes]

    [name] = rows.graph.add(
        "TreeEnsembleRegressor",
        [rows.astype(np.float64).name],
        n_targets=n_outputs,
        nodes_values_as_tensor=numpy_helper.from_array(thresholds),
        target_weights_as_tensor=numpy_helper.from_array(weights),
        **attributes,
    )
    return rows.beside(name, np.float32, n_outputs).astype(np.float64)


def _allowing_for_error(thresholds: Floats, column: Field, values_on_splits: Side | None) -> Floats:
    """Thresholds that keep a value which lies on one on its side, despite the column's error.

    - An exact column keeps its thresholds.
    - A rounded column's thresholds move to where its values land in float32.
    - A computed column's widen the side ``values_on_splits``, by the most that the error can be.
    """
    if column.precision is Precision.ROUNDED:
        # Such a value arrives as the nearest float32. But a threshold that is a hair under a short decimal,
        # as the mean of 0.1 and 0.7 is under 0.4, must stay under it.
        nearest = thresholds.astype(np.float32)
        decimals = nearest.astype(str).astype(np.float64)
        is_under = (thresholds < decimals) & np.isclose(thresholds, decimals, rtol=SAME_DECIMAL, atol=0)
        under = np.minimum(thresholds, np.nextafter(nearest.astype(np.float64), -np.inf))
        return np.where(is_under, under, np.maximum(thresholds, nearest))
    if column.precision is Precision.EXACT or values_on_splits is None:
        return thresholds
    # The error grows with the value, with the others that it was computed from, and with a scaler's offset.
    sizes = np.abs(thresholds) + np.median(np.abs(thresholds)) + abs(column.offset / column.scale)
    margins = FLOAT32_ERROR * sizes
    return thresholds + margins if values_on_splits == "left" else thresholds - margins


def _note_splits(column: Field, thresholds: Floats, values_on_splits: Side | None) -> None:
    """Tell the check of the splits, and of the values beside them that rounding could carry over."""
    if column.domain is None:
        return
    column.note_points(thresholds)
    inputs = column.as_input(thresholds)
    large = inputs[np.abs(inputs) >= MAX_WHOLE_FLOAT32].round()
    column.domain.probes += np.concat([large - 1, large + 1]).tolist()
    # A margin sends left a new value that lies half way between two of fit, which Python decides by chance.
    if not (column.precision is Precision.COMPUTED and values_on_splits == "left"):
        column.domain.probes += list({float(f"{value:.{TYPED_DIGITS}g}") for value in inputs})


def _attributes(tree: Tree, number: int) -> dict[str, AnyArray]:
    """The operator's arrays. A split on categories becomes a chain of tests, which onnxruntime merges."""
    members = {index: own if len(own) else [np.inf] for index, own in sorted(tree.members.items())}
    lengths = np.ones(len(tree.left), dtype=np.int64)
    lengths[list(members)] = [len(own) for own in members.values()]
    starts = lengths.cumsum() - lengths
    #: For each of the operator's nodes, the tree's node that it comes from.
    source = np.repeat(np.arange(len(lengths)), lengths)
    ids = np.arange(len(source))
    is_leaf = tree.left[source] < 0
    is_in_chain = np.isin(source, list(members))
    ends_chain = ids == (starts + lengths - 1)[source]

    thresholds = np.where(is_leaf, 0.0, tree.thresholds[source])
    thresholds[is_in_chain] = np.concat([[], *members.values()])
    if_false = np.where(ends_chain, starts[tree.right[source]], ids + 1)
    leaves = np.flatnonzero(tree.left < 0)
    n_values = tree.values.shape[1]
    return {
        "nodes_treeids": np.full(len(ids), number),
        "nodes_nodeids": ids,
        "nodes_modes": np.select([is_leaf, is_in_chain], [b"LEAF", b"BRANCH_EQ"], b"BRANCH_LEQ"),
        "nodes_featureids": np.where(is_leaf, 0, tree.features[source]),
        "nodes_values": thresholds,
        "nodes_truenodeids": np.where(is_leaf, 0, starts[tree.left[source]]),
        "nodes_falsenodeids": np.where(is_leaf, 0, if_false),
        "nodes_missing_value_tracks_true": np.where(is_leaf, 0, tree.missing_goes_left[source]),
        "target_treeids": np.full(len(leaves) * n_values, number),
        "target_nodeids": np.repeat(starts[leaves], n_values),
        "target_ids": np.tile(tree.first_output + np.arange(n_values), len(leaves)),
        "target_weights": tree.values[leaves].ravel(),
    }
