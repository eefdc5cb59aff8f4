"""LightGBM's models, from ``Booster.dump_model``."""

from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, is_classifier

from .._data import Label
from .._maps._arrays import Array, softmax
from ._errors import Unconvertible
from ._frame import Frame, classifier_outputs
from ._trees import Tree, coded, sum_of_trees

#: LightGBM takes any smaller number for zero.
ZERO = float(np.float32(1e-35))

Node = dict[str, Any]


def lightgbm_outputs(model: BaseEstimator, frame: Frame) -> dict[str, Array]:
    """The outputs of ``LGBMClassifier`` or ``LGBMRegressor``."""
    dump = model.booster_.dump_model()
    n_outputs = dump["num_tree_per_iteration"]
    nodes_by_tree = [_nodes(info["tree_structure"]) for info in dump["tree_info"]]
    nodes = [node for own in nodes_by_tree for node in own]
    if any("leaf_coeff" in node for node in nodes):
        raise Unconvertible("ONNX has no trees with linear leaves. Fit it with linear_tree=False.")
    trees = [_tree(own, number % n_outputs) for number, own in enumerate(nodes_by_tree)]

    frame = _with_codes(frame, model.booster_.pandas_categorical or [])
    for j, name in enumerate(dump["feature_names"]):
        codes = dump["feature_infos"].get(name, {}).get("values", [])
        frame[j].note_categories([code for code in codes if code >= 0])
    rows = frame.matrix(np.float64)
    if zero_features := [node["split_feature"] for node in nodes if node.get("missing_type") == "Zero"]:
        is_missing = (np.abs(rows) <= ZERO) & np.isin(np.arange(len(frame)), zero_features)
        rows = np.where(is_missing, np.nan, rows)

    raw = sum_of_trees(trees, frame, rows, n_outputs)
    margins = raw / (len(trees) // n_outputs) if dump["average_output"] else raw
    values = _inverse_link(margins, dump.get("objective", "custom"))
    if not is_classifier(model):
        return {"predict": values[:, 0]}
    if callable(model.objective):
        raise Unconvertible("Its objective is a function, so it has no probabilities. Use a built-in one.")
    if n_outputs > 1:
        return classifier_outputs(values, model.classes_) | {"decision_function": raw}
    probabilities = np.concat([1 - values, values], axis=1)
    return classifier_outputs(probabilities, model.classes_) | {"decision_function": raw[:, 0]}


def _with_codes(frame: Frame, categories: list[list[Label]]) -> Frame:
    """The frame with the codes of the columns that were categorical in pandas."""
    positions = [j for j, field in enumerate(frame) if field.is_text]
    if len(positions) != len(categories):
        raise Unconvertible(
            f"It was fitted on {len(categories)} categorical columns, and X_sample has {len(positions)}. "
            "Give its columns the types that they had in fit."
        )
    frame = Frame(frame)
    for j, known in zip(positions, categories, strict=True):
        frame[j] = coded(frame[j], known)
    return frame


def _inverse_link(margins: Array, objective: str) -> Array:
    """``objective`` is as in the dump, such as ``"binary sigmoid:1"``."""
    name, *options = objective.split()
    settings = {key: value for key, _, value in (option.partition(":") for option in options)}
    if name in ("binary", "multiclassova", "cross_entropy"):
        return expit(float(settings.get("sigmoid", 1)) * margins)
    if name == "multiclass":
        return softmax(margins)
    if name in ("poisson", "gamma", "tweedie"):
        return np.exp(margins)
    if name == "cross_entropy_lambda":
        return np.log1p(np.exp(margins))
    return margins * np.abs(margins) if "sqrt" in settings else margins


def _nodes(root: Node) -> list[Node]:
    """A tree's nodes, breadth first. So the children of the i-th split are at 2i + 1 and 2i + 2."""
    nodes = [root]
    for node in nodes:
        if "left_child" in node:
            nodes += [node["left_child"], node["right_child"]]
    return nodes


def _tree(nodes: list[Node], output: int) -> Tree:
    is_split = np.array(["left_child" in node for node in nodes])
    left = 2 * is_split.cumsum() - 1
    tree = Tree(
        left=np.where(is_split, left, -1),
        right=np.where(is_split, left + 1, -1),
        features=np.array([node.get("split_feature", 0) for node in nodes]),
        thresholds=np.zeros(len(nodes)),
        missing_goes_left=np.zeros(len(nodes), dtype=bool),
        values=np.array([[node.get("leaf_value", 0.0)] for node in nodes]),
        first_output=output,
    )
    for index in np.flatnonzero(is_split).tolist():
        node = nodes[index]
        if node["decision_type"] == "==":
            tree.members[index] = [float(code) for code in str(node["threshold"]).split("||")]
            continue
        # The split under zero lies on a number that is itself taken for zero.
        tree.thresholds[index] = -2 * ZERO if node["threshold"] == -ZERO else node["threshold"]
        # In a column that had no missing value in fit, NaN is read as 0.
        is_read_as_zero = node["missing_type"] == "None"
        tree.missing_goes_left[index] = node["threshold"] >= 0 if is_read_as_zero else node["default_left"]
    return tree
