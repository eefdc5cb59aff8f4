"""scikit-learn's trees, forests and histogram boosting."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import BaseDecisionTree

from .._data import Codes, Floats
from .._maps._arrays import Array, softmax
from ._errors import Unconvertible
from ._frame import Frame, classifier_outputs
from ._trees import Tree, coded, sum_of_trees

if TYPE_CHECKING:
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

FORESTS = (
    BaseDecisionTree,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
BOOSTERS = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)


def forest_outputs(model: BaseEstimator, frame: Frame) -> dict[str, Array]:
    """The outputs of a decision tree, or the mean of a forest's."""
    if model.n_outputs_ > 1:
        raise Unconvertible("It has several targets. Fit a model for each.")
    trees = [_decision_tree(each) for each in getattr(model, "estimators_", [model])]
    means = sum_of_trees(trees, frame, frame.matrix(np.float32), trees[0].values.shape[1]) / len(trees)
    return classifier_outputs(means, model.classes_) if is_classifier(model) else {"predict": means[:, 0]}


def boosting_outputs(model: BaseEstimator, frame: Frame) -> dict[str, Array]:
    """The outputs of ``HistGradientBoostingClassifier`` or its regressor."""
    frame = Frame(frame)
    # The column of each of the trees' features. The categorical ones come first.
    order = np.arange(len(frame))
    # What each categorical column holds for each of its categories.
    levels = {}
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")
        encoder = model._preprocessor.named_transformers_["encoder"]
        for j, categories in zip(order.tolist(), encoder.categories_, strict=False):
            levels[j] = categories[~pd.isna(categories)]
            if frame[j].domain is not None or frame[j].is_text:  # others are codes already
                frame[j] = coded(frame[j], levels[j])
                levels[j] = np.arange(len(levels[j]))

    trees = [
        _boosted_tree(predictor, output, order, levels)
        for predictors in model._predictors
        for output, predictor in enumerate(predictors)
    ]
    raw = sum_of_trees(trees, frame, frame.matrix(np.float64), model.n_trees_per_iteration_, "left")
    raw = raw + model._baseline_prediction
    if not is_classifier(model):
        return {"predict": np.exp(raw[:, 0]) if model.loss in ("poisson", "gamma") else raw[:, 0]}
    if raw.shape[1] > 1:
        return classifier_outputs(softmax(raw), model.classes_) | {"decision_function": raw}
    probabilities = expit(raw * np.array([-1.0, 1.0]))
    return classifier_outputs(probabilities, model.classes_) | {"decision_function": raw[:, 0]}


def _decision_tree(model: BaseDecisionTree) -> Tree:
    tree = model.tree_
    return Tree(
        left=tree.children_left,
        right=tree.children_right,
        features=tree.feature,
        thresholds=tree.threshold,
        missing_goes_left=tree.missing_go_to_left,
        values=tree.value[:, 0],
    )


def _boosted_tree(predictor: "TreePredictor", output: int, order: Codes, levels: dict[int, Floats]) -> Tree:
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"] > 0
    tree = Tree(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        right=np.where(is_leaf, -1, nodes["right"].astype(np.intp)),
        features=order[nodes["feature_idx"]],
        thresholds=nodes["num_threshold"],
        missing_goes_left=nodes["missing_go_to_left"] > 0,
        values=nodes["value"][:, None],
        first_output=output,
    )
    for index in np.flatnonzero(nodes["is_categorical"] & ~is_leaf).tolist():
        own = levels[tree.features[index]]
        bitset = predictor.raw_left_cat_bitsets[nodes["bitset_idx"][index]]
        goes_left = np.unpackbits(bitset.astype("<u4").view(np.uint8), count=len(own), bitorder="little") > 0
        # Unseen categories go with the missing ones, so the other side is listed.
        if tree.missing_goes_left[index]:
            tree.swap_children(index)
            goes_left = ~goes_left
        tree.members[index] = own[goes_left].tolist()
    return tree
