"""XGBoost's models, from their documented JSON format."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, is_classifier

from .._data import Label
from .._maps._arrays import Array, softmax
from ._errors import Unconvertible
from ._frame import Field, Frame, classifier_outputs
from ._trees import Tree, coded, sum_of_trees

Json = dict[str, Any]
Function = Callable[[Array], Array]

#: Each objective's link, which turns ``base_score`` into a margin, and its inverse. Others have none.
LINKS: dict[str, tuple[Function, Function]] = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], (logit, expit)),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox"], (np.log, np.exp)),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], (np.asarray, softmax)),
}


def xgboost_outputs(model: BaseEstimator, frame: Frame, *, is_sparse: bool) -> dict[str, Array]:
    """The outputs of ``XGBClassifier`` or ``XGBRegressor``. In sparse rows, it reads 0 as missing."""
    learner = json.loads(model.get_booster().save_raw("json"))["learner"]
    objective = learner["objective"]["name"]
    if is_classifier(model) and objective not in LINKS:
        raise Unconvertible(f"With objective={objective!r} it has no probabilities. Use the default.")
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise Unconvertible("booster='gblinear' has no converter. Use one of scikit-learn's linear models.")
    forest = booster.get("gbtree", booster)["model"]

    n_trees = len(forest["trees"])
    if "best_iteration" in learner["attributes"]:
        n_trees = forest["iteration_indptr"][int(learner["attributes"]["best_iteration"]) + 1]
    weights = booster.get("weight_drop", np.ones(n_trees))  # booster="dart" has them
    trees = [_tree(forest["trees"][i], forest["tree_info"][i], weights[i]) for i in range(n_trees)]

    frame = Frame(frame)
    for j, column in enumerate(frame):
        if column.is_text:
            frame[j] = coded(column, _categories(forest["cats"]["enc"][j], column))
        elif learner["feature_types"][j : j + 1] == ["c"]:
            column.note_categories(range(1 + _highest_code(trees, j)))
        elif column.domain is not None and column.scale == 1 and not np.isnan(model.missing):
            column.domain.probes.append(model.missing)
    rows = frame.matrix(np.float32)
    if is_sparse:
        rows = np.where(rows == 0, np.nan, rows)
    if not np.isnan(model.missing):
        rows = np.where(rows == model.missing, np.nan, rows)

    margins = sum_of_trees(trees, frame, rows, max(forest["tree_info"]) + 1, "right")
    base_score = np.array(json.loads(learner["learner_model_param"]["base_score"]))
    if objective in LINKS:
        link, inverse_link = LINKS[objective]
        values = inverse_link(margins + link(base_score))
    else:
        values = margins + base_score
    # It predicts in float32, which has few digits of 1 - p. A rule that reads the odds must see the same.
    values = values.astype(np.float32)
    if not is_classifier(model):
        return {"predict": values[:, 0] if values.shape[1] == 1 else values}
    if values.shape[1] == 1:
        values = np.concat([1 - values, values], axis=1)
    return classifier_outputs(values.astype(np.float64), model.classes_)


def _categories(stored: Json, column: Field) -> list[Label]:
    """A column's categories, in the order of their codes."""
    assert column.domain is not None
    column.domain.takes_unseen = False  # XGBoost either refuses one, or takes it for its neighbour
    if "offsets" not in stored:
        return stored["values"]
    text = np.array(stored["values"]).astype(np.uint8).tobytes()
    if text.isascii():
        return [text[start:stop].decode() for start, stop in itertools.pairwise(stored["offsets"])]
    # It counts characters where it means bytes, and so has lost the end of the text.
    declared = column.sample_texts
    if len(declared) != len(stored["offsets"]) - 1 or not "".join(declared).encode().startswith(text):
        raise Unconvertible(f"Give column {column.name!r} of X_sample the categories that it had in fit.")
    return declared


def _highest_code(trees: list[Tree], feature: int) -> int:
    members = (
        own for tree in trees for index, own in tree.members.items() if tree.features[index] == feature
    )
    return int(max(itertools.chain([0], *members)))


def _tree(stored: Json, output: int, weight: float) -> Tree:
    if int(stored["tree_param"]["size_leaf_vector"]) > 1:
        raise Unconvertible("Its leaves are vectors. Fit it with multi_strategy='one_output_per_tree'.")
    # These are a split's threshold, under which a number goes left, and a leaf's value.
    conditions = np.array(stored["split_conditions"], dtype=np.float32).astype(np.float64)
    tree = Tree(
        left=np.array(stored["left_children"]),
        right=np.array(stored["right_children"]),
        features=np.array(stored["split_indices"]),
        thresholds=np.nextafter(conditions, -np.inf),
        missing_goes_left=np.array(stored["default_left"], dtype=bool),
        values=weight * conditions[:, None],
        first_output=output,
    )
    segments = zip(stored["categories_segments"], stored["categories_sizes"], strict=True)
    for index, (start, size) in zip(stored["categories_nodes"], segments, strict=True):
        # It lists the categories that go right.
        tree.members[index] = stored["categories"][start : start + size]
        tree.swap_children(index)
    return tree
