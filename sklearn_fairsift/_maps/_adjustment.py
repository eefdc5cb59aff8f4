"""What an adjuster does with its models' predictions. The rows run along the last axis of every array.

The *task* predictions have a row for each class, or one row of values. The *joint* probabilities
P(class, group | x) are (classes, groups, rows), where the classes count as one if the criterion ignores them.
A rule's *penalty* is the matrix L of ``_learning._solver``, (classes, groups, outputs), which is linear in
the Lagrange multipliers of the fairness constraints. The rule gives row x the output k that maximises

    utility[k](x) - sum over c and g of L[c, g, k] P(c, g | x).

Sensitive columns that are compared one by one follow each other along the first axis of L and of P.

References
----------
Xian, R. and Zhao, H. (2024). A unified post-processing framework for group fairness in classification.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._data import UNKNOWN, AnyArray, Floats
from .._saving import Saved
from ._arrays import Array, cast, look_up, softmax, sum_rows

#: Probabilities of 0, as from a tree or from neighbours, are raised to this before their logarithm.
MIN_PROBABILITY = 1e-6
#: A score's odds stay within this factor of even, so that their logarithm is finite.
MIN_ODDS = 1e-12
#: The levels of a score. The bulk of the rows is spread over 0 to 24, and the outer two take the tails.
LEVELS = np.arange(-1.0, 26)
#: A level's utility falls by this times the square of the log-odds by which it is past a row's cap. For
#: comparison, a step of one level lowers it by 1.
CAP_STIFFNESS = 4.0
#: Smaller exponentials are negligible, and slow to compute.
MIN_LOGIT = -30.0
#: The finer model's share in breaking ties. Less would break them too, but not in the same order for a fold's
#: model and for the folds' mean.
FINER_SHARE = 0.15
#: Beyond its knots, a calibration curve has this slope, so that it still orders the rows.
OUTER_SLOPE = 0.1
#: This many rows stay in the processor's cache.
BLOCK_ROWS = 2048
#: A regressor of format 2 measures distances in this many steps between its levels.
ROUNDING_SCALE = 8


def in_blocks(function: Callable[..., AnyArray], *arrays: AnyArray) -> Floats:
    """The function of NumPy arrays, computed for some rows at a time."""
    blocks = (slice(start, start + BLOCK_ROWS) for start in range(0, arrays[0].shape[-1], BLOCK_ROWS))
    return np.concatenate([function(*(array[..., block] for array in arrays)) for block in blocks], axis=-1)


def calibrated(probabilities: Array, coefficients: Floats) -> Array:
    """softmax(slope * log p + bias), for probabilities p of shape (..., classes, rows).

    ``coefficients``, (..., 1 + classes), hold the slope and then each class's bias.
    """
    slope = coefficients[..., :1, None]
    biases = coefficients[..., 1:, None]
    logs = np.log(np.maximum(probabilities, MIN_PROBABILITY))
    return softmax(slope * logs + biases, axis=coefficients.ndim - 1)


def along_curve(logits: Array, curve: Floats) -> Array:
    """Log-odds through the knots of a calibration curve, (2, n)."""
    knots, values = curve
    inner = np.interp(logits, knots, values)
    beyond = logits - np.clip(logits, knots[0], knots[-1])
    return inner + OUTER_SLOPE * beyond


def with_ties_broken(coarse: Array, finer: Array) -> Array:
    """Coarse predictions, with a little of a finer model's."""
    return coarse + FINER_SHARE * (finer - coarse)


def penalised(utilities: Array, joint: Array, penalty: Floats) -> Array:
    """Each output's score under a rule, (outputs, rows). The highest is chosen."""
    return utilities - np.tensordot(penalty, joint, ((0, 1), (0, 1)))


@dataclass(frozen=True)
class Membership(Saved, kind="cell_membership"):
    """Gives the joint probabilities, from a row's known group, its inferred one, or the groups' shares."""

    shares: Floats  # (attributes, classes, groups)
    class_calibration: Floats | None  # None where the classes count as one
    group_calibration: Floats | None  # (attributes, classes, 1 + groups), or None where none is inferred

    @classmethod
    def without_groups(cls) -> Self:
        """Every row is in one cell."""
        return cls(np.ones((1, 1, 1)), None, None)

    def __call__(self, task: Array, inferred: Array, codes: Array) -> Array:
        """``inferred`` is (attributes, classes, groups, rows) and ``codes`` (attributes, rows), or None."""
        n_attributes, n_classes, n_groups = self.shares.shape
        joint = self.shares[..., None]
        if self.group_calibration is not None:
            joint = calibrated(inferred, self.group_calibration)
        if codes is not None:
            codes = codes[:, None, None, :]
            one_hot = np.where(codes == np.arange(n_groups)[:, None], 1.0, 0.0)
            joint = np.where(codes != UNKNOWN, one_hot, joint)
        if self.class_calibration is not None:
            joint = joint * calibrated(task, self.class_calibration)[:, None, :]
        return np.reshape(joint, (n_attributes * n_classes, n_groups, -1))


@dataclass(frozen=True)
class Decision(Saved, kind="decision_rule"):
    """Scores the classes. To overtake the model's choice, one needs ``1 / max_shift`` of its utility."""

    penalty: Floats
    #: The class weights, which set the threshold.
    worth: Floats
    calibration: Floats | None = None
    max_shift: float | None = None
    #: For two classes that are compared apart: whether a class's score must never fall as its probability
    #: rises.
    is_monotone: bool = False

    def probabilities(self, task: Array) -> Array:
        return task if self.calibration is None else calibrated(task, self.calibration)

    def utilities(self, task: Array) -> Array:
        return self.probabilities(task) * self.worth[:, None]

    def __call__(self, task: Array, joint: Array) -> Array:
        utilities = self.utilities(task)
        if self.is_monotone:
            # Each score is now the class's probability times a factor that depends on the groups alone.
            scores = np.maximum(penalised(utilities, joint, self._penalty_by_own_class()), 0)
        else:
            scores = penalised(utilities, joint, self.penalty)
        if self.max_shift is None:
            return scores
        return _capped(scores, utilities, self.max_shift)

    def towards(self, other: Self, share: float) -> Self:
        """The rule that is this share of the way to a stricter one of the same fit."""
        penalty = self.penalty + share * (other.penalty - self.penalty)
        return replace(other if share > 0 else self, penalty=penalty)

    def _penalty_by_own_class(self) -> Floats:
        """A penalty with the same differences between the outputs, in which a cell charges only its class."""
        cell_classes = np.arange(len(self.penalty)) % 2
        is_own = cell_classes[:, None, None] == np.arange(2)
        return np.where(is_own, self.penalty - self.penalty[..., ::-1], 0)


def _capped(scores: Array, utilities: Array, max_shift: float) -> Array:
    """The scores, with each class's shift against the class of the highest utility limited."""
    shifts = scores - utilities
    is_best = np.argmax(utilities, axis=0) == np.arange(utilities.shape[0])[:, None]
    shifts = shifts - np.sum(shifts * is_best, axis=0)
    # At this limit, a class ties with the best one when that has max_shift times its utility.
    limit = (max_shift - 1) / (max_shift + 1) * (utilities + np.max(utilities, axis=0))
    return utilities + np.minimum(np.maximum(shifts, -limit), limit)


@dataclass(frozen=True)
class LogOdds:
    """Turns two classes' probabilities into one row: the calibrated log-odds of the class ``positive``."""

    positive: int
    #: The knots of the calibration, or None where the probabilities are right as they are.
    curve: Floats | None = None
    #: The log-odds above which that class is predicted.
    cut: float = 0.0

    def __call__(self, task: Array) -> Array:
        logs = np.log(np.maximum(task, MIN_ODDS))
        logits = logs[1:] - logs[:1] if self.positive == 1 else logs[:1] - logs[1:]
        return logits if self.curve is None else along_curve(logits, self.curve)


@dataclass(frozen=True)
class Rescoring(Saved, kind="rescoring_rule"):
    """Moves a value continuously, by at most ``limit``.

    A value v has the position p on the scale of the ``LEVELS``, by interpolation from the knots ``values`` to
    the knots ``positions``. Level k has the utility -(p - k)^2. With E the mean level under the softmax,

        new value = curve(p + E[k | penalised utilities] - E[k | utilities]),

    where ``curve`` holds the new value at each of the ``positions``. ``anchors`` holds each level's value,
    so that a level further than ``limit`` from v can lose utility.
    """

    penalty: Floats
    values: Floats
    positions: Floats
    curve: Floats
    anchors: Floats
    limit: float | None = None
    #: Whether the result must never fall as the value rises, while the joint probabilities stay the same.
    is_monotone: bool = False

    def utilities(self, values: Array) -> Array:
        positions = np.interp(values, self.values, self.positions)
        utilities = -((positions - LEVELS[:, None]) ** 2)
        if self.limit is None:
            return utilities
        excess = np.maximum(np.abs(values - self.anchors[:, None]) - self.limit, 0)
        return utilities - CAP_STIFFNESS * excess**2

    def moved(self, values: Array, level_before: Array, level_after: Array) -> Array:
        """The new values, given their mean levels without and with the penalty."""
        positions = np.interp(values, self.values, self.positions)
        if self.is_monotone:
            # Each mean level rises with the value. The first one's ripple about the position would undo that.
            level_before = np.clip(positions, LEVELS[0], LEVELS[-1])
        moved = np.interp(positions + (level_after - level_before), self.positions, self.curve)
        if self.limit is None:
            return moved
        return np.minimum(np.maximum(moved, values - self.limit), values + self.limit)

    def __call__(self, task: Array, joint: Array) -> Array:
        values = task[0]
        if not self.penalty.any() and np.array_equal(self.curve, self.values):
            return values
        utilities = self.utilities(values)
        level_before = mean_level(utilities)
        level_after = mean_level(penalised(utilities, joint, self.penalty))
        return self.moved(values, level_before, level_after)

    def towards(self, other: Self, share: float) -> Self:
        """The rule that is this share of the way to a stricter one of the same fit."""
        return replace(
            other if share > 0 else self,
            penalty=self.penalty + share * (other.penalty - self.penalty),
            curve=self.curve + share * (other.curve - self.curve),
            anchors=self.anchors + share * (other.anchors - self.anchors),
        )


def mean_level(scores: Array) -> Array:
    """The mean of the levels under the softmax of their scores."""
    odds = np.exp(np.maximum(scores - np.max(scores, axis=0), MIN_LOGIT))
    return (odds.T @ cast(LEVELS, odds)) / np.sum(odds, axis=0)


@dataclass(frozen=True)
class Rounding(Saved, kind="rounding_rule"):
    """The rule of a regressor saved in format 2: the best of a few levels, or no change if there are none."""

    penalty: Floats | None
    levels: Floats | None

    def __call__(self, task: Array, joint: Array) -> Array:
        if self.levels is None or self.penalty is None:
            return task[0]
        scale = ROUNDING_SCALE * np.median(np.diff(self.levels))
        utilities = -(((task - self.levels[:, None]) / scale) ** 2)
        return look_up(self.levels, np.argmax(penalised(utilities, joint, self.penalty), axis=0))


@dataclass(frozen=True)
class Nearness(Saved, kind="cluster_nearness"):
    """Minus the squared distance to each centre, up to a term that is the same for all: a linear function."""

    slopes: Floats  # (clusters, task predictions + numbers + tokens)
    intercepts: Floats

    def __call__(self, task: Array, numbers: Array, tokens: Array) -> Array:
        """Utilities, (clusters, rows), from ``numbers`` and ``tokens`` of shape (rows, columns)."""
        start = 0 if task is None else task.shape[0]
        stop = start + numbers.shape[1]
        utilities = numbers @ self.slopes[:, start:stop].T + self.intercepts
        if tokens.shape[1]:
            utilities = utilities + sum_rows(self.slopes[:, stop:].T, tokens, utilities)
        if task is None:
            return utilities.T
        return utilities.T + self.slopes[:, :start] @ task
