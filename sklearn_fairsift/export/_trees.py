"""scikit-learn's trees as one ONNX operator.

skl2onnx's own converters give wrong results, with no error, for a split on categories and for a forest's
missing values.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.base import is_classifier

from .._maps._arrays import softmax
from ._frame import Field, Frame, Unconvertible, codes_of

#: Twice the spacing of float32 numbers.
_ROUNDING = 2.0**-22


@dataclass
class _Tree:
    """Arrays with an entry for each node. A leaf adds its ``values`` to the outputs from ``first_output``.

    A node in ``members`` sends those categories left, and every other value right.
    """

    is_leaf: NDArray[np.bool_]
    features: NDArray[Any]
    thresholds: NDArray[np.float32]
    left: NDArray[Any]
    right: NDArray[Any]
    missing_left: NDArray[Any]
    values: NDArray[Any]
    first_output: int = 0
    members: dict[Any, NDArray[Any]] = field(default_factory=dict)


def forest_outputs(model: Any, frame: Frame) -> Any:
    """The probabilities or the predictions of a decision tree, or of a forest of them."""
    if model.n_outputs_ > 1:
        raise Unconvertible("It has several targets. Fit a model for each.")
    trees = [_decision_tree(each.tree_) for each in getattr(model, "estimators_", [model])]
    return _sum_of(trees, frame, trees[0].values.shape[1]) / len(trees)


def boosted_outputs(model: Any, frame: Frame) -> Any:
    """The probabilities or the predictions of ``HistGradientBoosting``."""
    order, known = np.arange(len(frame)), {}
    frame = Frame(frame)
    if model.is_categorical_ is not None:  # it puts the categorical columns first
        order = np.argsort(~model.is_categorical_, kind="stable")
        for j, categories in zip(
            order, model._preprocessor.named_transformers_["encoder"].categories_, strict=False
        ):
            codes = codes_of(categories)
            known[j] = np.array(list(codes.values() if frame[j].is_text else codes), dtype=np.float32)
            if frame[j].is_text:
                frame[j] = Field(frame[j].name, frame[j].look_up(codes, unseen=-1, missing=-1))
    trees = [
        _boosted_tree(predictor, output, order, known)
        for predictors in model._predictors
        for output, predictor in enumerate(predictors)
    ]
    raw = _sum_of(trees, frame, model.n_trees_per_iteration_) + model._baseline_prediction
    if not is_classifier(model):
        return np.exp(raw) if model.loss in ("poisson", "gamma") else raw
    return softmax(raw) if raw.shape[1] > 1 else expit(raw * np.array([-1.0, 1.0]))


def rounding_margins(thresholds: NDArray[Any], features: NDArray[Any], frame: Frame) -> NDArray[Any]:
    """How far to move splits that may lie exactly on a common value, so that it stays on its side.

    A column that an earlier step computed, which is float64, carries the error of its float32 inputs.
    """
    margins, sizes = np.zeros(len(thresholds)), np.abs(thresholds)
    for j, column in enumerate(frame):
        if column.source.dtype == np.float64 and (own := (features == j) & np.isfinite(sizes)).any():
            margins[own] = _ROUNDING * (sizes[own] + np.median(sizes[own]))
    return margins


def _decision_tree(tree: Any) -> _Tree:
    # It compares float32 rows with float64 thresholds, which is to round those down.
    nearest = tree.threshold.astype(np.float32)
    thresholds = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    children = tree.children_left, tree.children_right
    return _Tree(
        children[0] < 0, tree.feature, thresholds, *children, tree.missing_go_to_left, tree.value[:, 0]
    )


def _rounded(thresholds: NDArray[np.float64]) -> NDArray[np.float32]:
    """A threshold may equal a value, so it is rounded as the rows are.

    But one that is a hair under a short decimal, as the mean of 0.1 and 0.7 is under 0.4, stays under it.
    """
    nearest = thresholds.astype(np.float32)
    decimals = nearest.astype(str).astype(np.float64)
    is_under = (thresholds < decimals) & np.isclose(thresholds, decimals, rtol=1e-12, atol=0)
    return np.where(is_under, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _boosted_tree(predictor: Any, output: int, order: NDArray[Any], known: dict[Any, NDArray[Any]]) -> _Tree:
    nodes = predictor.nodes
    splits = order[nodes["feature_idx"]], _rounded(nodes["num_threshold"])
    left, right, missing_left = (nodes[name].astype(int) for name in ("left", "right", "missing_go_to_left"))
    tree = _Tree(nodes["is_leaf"] > 0, *splits, left, right, missing_left, nodes["value"][:, None], output)
    for index in np.flatnonzero(nodes["is_categorical"] & ~tree.is_leaf):
        categories, bits = (
            known[tree.features[index]],
            predictor.raw_left_cat_bitsets[nodes["bitset_idx"][index]],
        )
        codes = np.arange(len(categories))
        goes_left = (bits[codes // 32] >> codes % 32) % 2 == 1
        if tree.missing_left[index]:  # unseen categories go with the missing ones, so list the other side
            tree.left[index], tree.right[index], goes_left = tree.right[index], tree.left[index], ~goes_left
        tree.missing_left[index] = 0
        tree.members[index] = categories[goes_left] if goes_left.any() else np.array([np.inf])
    return tree


def _sum_of(trees: list[_Tree], frame: Frame, n_outputs: int) -> Any:
    parts = [dict(_attributes(tree, number)) for number, tree in enumerate(trees)]
    attributes = {name: np.concat([part[name] for part in parts]) for name in parts[0]}
    splits = np.where(attributes["nodes_modes"] == b"BRANCH_LEQ", attributes["nodes_featureids"], -1)
    attributes["nodes_values"] += rounding_margins(attributes["nodes_values"], splits, frame)
    rows = frame.matrix(np.float32)
    (name,) = rows.graph.add("TreeEnsembleRegressor", [rows.name], n_targets=n_outputs, **attributes)
    return rows.beside(name, np.float32, n_outputs).astype(np.float64)


def _attributes(tree: _Tree, number: int) -> Iterator[tuple[str, NDArray[Any]]]:
    """A split on categories becomes a chain of tests for one each, which onnxruntime merges again."""
    lengths = np.ones(len(tree.is_leaf), dtype=np.int64)
    lengths[list(tree.members)] = [len(members) for members in tree.members.values()]
    starts, source = lengths.cumsum() - lengths, np.repeat(np.arange(len(lengths)), lengths)
    ids, is_leaf = np.arange(len(source)), tree.is_leaf[source]
    is_member, thresholds = np.isin(source, list(tree.members)), tree.thresholds[source]
    thresholds[is_member] = np.concat([[], *tree.members.values()])
    is_last = ids == (starts + lengths - 1)[source]
    yield "nodes_treeids", np.full(len(ids), number)
    yield "nodes_nodeids", ids
    yield "nodes_modes", np.select([is_leaf, is_member], [b"LEAF", b"BRANCH_EQ"], b"BRANCH_LEQ")
    yield "nodes_featureids", np.where(is_leaf, 0, tree.features[source])
    yield "nodes_values", thresholds
    yield "nodes_truenodeids", np.where(is_leaf, 0, starts[tree.left[source]])
    yield "nodes_falsenodeids", np.where(is_leaf, 0, np.where(is_last, starts[tree.right[source]], ids + 1))
    yield "nodes_missing_value_tracks_true", np.where(is_leaf, 0, tree.missing_left[source])
    values = tree.values[tree.is_leaf]
    yield "target_treeids", np.full(values.size, number)
    yield "target_nodeids", np.repeat(starts[tree.is_leaf], values.shape[1])
    yield "target_ids", np.tile(tree.first_output + np.arange(values.shape[1]), len(values))
    yield "target_weights", values.ravel()
