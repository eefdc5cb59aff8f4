"""The inner models of a fitted adjuster, and what they predict for new rows."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from .._data import AnyArray, Codes, Floats, Label, Table, UserData, match_groups, row_slices
from .._maps._adjustment import Membership, with_ties_broken
from .._saving import Saved
from .._validation import listing
from ._inner import mean_prediction, take_rows
from ._inputs import ModelInputs, read_inputs, with_each_class


class Predictions(NamedTuple):
    """What a rule takes. ``_maps._adjustment`` has the shapes."""

    task: Floats
    joint: Floats

    def take(self, rows: Codes) -> "Predictions":
        return Predictions(self.task.take(rows, axis=-1), self.joint.take(rows, axis=-1))

    def replaced(self, rows: Codes, others: "Predictions") -> "Predictions":
        """A copy in which those rows have the other predictions."""
        copy = Predictions(self.task.copy(), self.joint.copy())
        copy.task[..., rows] = others.task
        copy.joint[..., rows] = others.joint
        return copy


@dataclass(frozen=True)
class FoldModels(Saved, kind="fold_models"):
    """Each fold's models. A new row gets the mean of their predictions. Absent models have no inputs."""

    #: None for a continuous target.
    classes: AnyArray | None
    task_inputs: ModelInputs | None
    task_models: list[BaseEstimator]
    membership: Membership
    #: Each attribute's groups. A retrained model has no attributes.
    levels: list[list[Label]] = field(default_factory=list)
    group_inputs: ModelInputs | None = None
    #: A list of the folds' models for each attribute.
    group_models: list[list[BaseEstimator]] = field(default_factory=list)
    #: Models whose predictions are finer than the task models', and break their ties.
    tie_inputs: ModelInputs | None = None
    tie_models: list[BaseEstimator] = field(default_factory=list)
    #: The columns that hold the groups, if the model and the rule read them.
    sensitive_columns: Codes | None = None
    allows_unknown: bool = False

    def predict(self, table: Table) -> Predictions:
        task_X, group_X = read_inputs(table, self.task_inputs, self.group_inputs)
        task = np.empty((0, len(table)))
        if task_X is not None:
            task = mean_prediction(self.task_models, task_X, self.classes)
        if self.tie_inputs is not None:
            finer = mean_prediction(self.tie_models, self.tie_inputs(table), self.classes)
            task = with_ties_broken(task, finer)
        return Predictions(task, self._joint(table, task, group_X, self.group_models))

    def joint_under_fold(self, fold: int, table: Table, task: Floats) -> Floats:
        """The joint probabilities under one fold's models of the group, given the task's predictions."""
        group_X = None if self.group_inputs is None else self.group_inputs(table)
        return self._joint(table, task, group_X, [[own[fold]] for own in self.group_models])

    def public_task_models(self) -> list[BaseEstimator]:
        """The models of the task, in a form that takes the user's columns."""
        return _behind_encoder(self.task_models, self.task_inputs, has_class=False)

    def public_group_models(self) -> list[BaseEstimator]:
        """The same for the groups. They take the class as well, if groups are compared within classes."""
        _, n_classes, _ = self.membership.shares.shape
        models = [model for own in self.group_models for model in own]
        return _behind_encoder(models, self.group_inputs, has_class=n_classes > 1)

    def _joint(
        self, table: Table, task: Floats, group_X: UserData, group_models: list[list[BaseEstimator]]
    ) -> Floats:
        inferred = None
        if group_X is not None:
            _, n_classes, n_groups = self.membership.shares.shape
            inferred = np.array([predict_groups(own, group_X, n_classes, n_groups) for own in group_models])
        codes = None
        if self.sensitive_columns is not None and self.levels:
            codes = self._read_groups(table, self.sensitive_columns)
        return joint_of(self.membership, task, inferred, codes)

    def _read_groups(self, table: Table, positions: Codes) -> Codes:
        """Each row's place among each attribute's groups, however it is spelt."""
        columns = table.columns(positions)
        by_attribute = [columns] if len(self.levels) == 1 else [[column] for column in columns]
        codes = []
        for own, levels in zip(by_attribute, self.levels, strict=False):
            places, unseen = match_groups(own, levels, allow_unknown=self.allows_unknown)
            if unseen:
                raise ValueError(
                    f"sensitive_columns has groups that fit never saw, and so has no rule for: "
                    f"{listing(unseen)}. It saw {listing(levels)}. Correct them, or fit on rows of those "
                    "groups too, or fit with missing_groups='ignore' and pass them as None."
                )
            codes.append(places)
        return np.array(codes)


def predict_groups(models: list[BaseEstimator], X: UserData, n_classes: int, n_groups: int) -> Floats:
    """Each group's mean probability if the row were of each class: (classes, groups, rows)."""
    groups = np.arange(n_groups)
    if n_classes == 1:
        return mean_prediction(models, X, groups)[None]
    n_rows = X.shape[0]
    row_size = X.nnz // n_rows if sparse.issparse(X) else math.prod(X.shape[1:])
    probabilities = np.empty((n_classes, n_groups, n_rows))
    # One call serves all the classes, because a call has a fixed cost of about a thousand rows.
    for rows in row_slices(n_rows, n_classes * row_size):
        stacked = mean_prediction(models, with_each_class(take_rows(X, rows), n_classes), groups)
        probabilities[..., rows] = stacked.reshape(n_groups, n_classes, -1).swapaxes(0, 1)
    return probabilities


def joint_of(membership: Membership, task: Floats, inferred: Floats | None, codes: Codes | None) -> Floats:
    """The joint probabilities, with a value for every row even where they are the same for all."""
    joint = membership(task, inferred, codes)
    return np.broadcast_to(joint, (*joint.shape[:2], task.shape[-1]))


def _behind_encoder(
    models: list[BaseEstimator], inputs: ModelInputs | None, *, has_class: bool
) -> list[BaseEstimator]:
    if inputs is None or not inputs.is_encoded:
        return list(models)
    encoder = FunctionTransformer(partial(inputs.from_own_columns, has_class=has_class))
    return [make_pipeline(encoder, model) for model in models]
