"""What an adjuster does with its models' outputs. The rows run along the last axis of every array.

*Outcomes* are the task model's predictions: a row for each class, or one row of values. *Joint* is each row's
probability of each cell, (classes, groups, rows), where the classes count as one if the criterion ignores
them. A *penalty* is what a unit of joint pays for each output, (classes, groups, outputs). Sensitive columns
that are compared one by one follow each other along the first axis of both.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._data import UNKNOWN, Floats
from .._saving import Saved
from ._arrays import Array, cast, look_up, softmax, sum_rows

#: Probabilities of 0, as from a tree or from neighbours, are raised to this before their logarithm.
SMALLEST = 1e-6
#: The levels of a score. Nearly every row has its position between 0 and 24.
LEVELS = np.arange(-1.0, 26)
#: What a level loses for the square of the log-odds by which it is past a row's limit. Moving one level
#: loses 1.
_WALL = 4.0


def calibrated(probabilities: Array, coefficients: Floats) -> Array:
    """Probabilities, (..., outcomes, rows), after a slope and each one's bias, (..., 1 + outcomes)."""
    logs = np.log(np.maximum(probabilities, SMALLEST))
    return softmax(coefficients[..., :1, None] * logs + coefficients[..., 1:, None], coefficients.ndim - 1)


def penalised(gains: Array, joint: Array, penalty: Floats) -> Array:
    """Each output's score under a rule, (outputs, rows). The highest is chosen."""
    return gains - np.tensordot(penalty, joint, ((0, 1), (0, 1)))


@dataclass(frozen=True)
class Membership(Saved, kind="cell_membership"):
    """Gives the joint. A row's group is read if it may be, or else inferred, or else it takes the shares."""

    shares: Floats  # (attributes, classes, groups)
    class_calibration: Floats | None  # None where the classes count as one
    group_calibration: Floats | None  # (attributes, classes, 1 + groups), or None where none is inferred

    def __call__(self, outcomes: Array, inferred: Array, codes: Array) -> Array:
        """``inferred`` is (attributes, classes, groups, rows) and ``codes`` (attributes, rows), or None."""
        n_attributes, n_classes, n_groups = self.shares.shape
        joint = self.shares[..., None]
        if self.group_calibration is not None:
            joint = calibrated(inferred, self.group_calibration)
        if codes is not None:
            codes = codes[:, None, None, :]
            joint = np.where(codes != UNKNOWN, (codes == np.arange(n_groups)[:, None]) * 1.0, joint)
        if self.class_calibration is not None:
            joint = joint * calibrated(outcomes, self.class_calibration)[:, None, :]
        return np.reshape(joint, (n_attributes * n_classes, n_groups, -1))


@dataclass(frozen=True)
class Decision(Saved, kind="decision_rule"):
    """Scores the classes. One can overtake the model's choice only if it gains ``1 / max_shift`` as much."""

    penalty: Floats
    worth: Floats  # of a right decision in each class, which sets the threshold
    calibration: Floats | None = None
    max_shift: float | None = None

    def probabilities(self, outcomes: Array) -> Array:
        return outcomes if self.calibration is None else calibrated(outcomes, self.calibration)

    def gains(self, outcomes: Array) -> Array:
        return self.probabilities(outcomes) * self.worth[:, None]

    def __call__(self, outcomes: Array, joint: Array) -> Array:
        return self.scores(self.gains(outcomes), joint)

    def scores(self, gains: Array, joint: Array) -> Array:
        scores = penalised(gains, joint, self.penalty)
        if self.max_shift is None:
            return scores
        shifts, is_best = scores - gains, np.argmax(gains, axis=0) == np.arange(len(self.worth))[:, None]
        most = (self.max_shift - 1) / (self.max_shift + 1) * (gains + np.max(gains, axis=0))
        return gains + np.minimum(np.maximum(shifts - np.sum(shifts * is_best, axis=0), -most), most)

    def towards(self, other: Self, share: float) -> Self:
        """The rule that is this share of the way to another of the same fit."""
        return replace(self, penalty=self.penalty + share * (other.penalty - self.penalty))


@dataclass(frozen=True)
class Rescoring(Saved, kind="rescoring_rule"):
    """Moves a value continuously, by at most ``limit``.

    ``values[i]`` has the position ``positions[i]`` among the ``LEVELS``. It moves by as much as the penalty
    moves the mean level under the softmax of the gains, and ``curve`` turns its new position into a value.
    ``anchors`` are the values that the levels stand for when the limit is applied to them.
    """

    penalty: Floats
    values: Floats
    positions: Floats
    curve: Floats
    anchors: Floats
    limit: float | None = None

    def gains(self, values: Array) -> Array:
        gains = -((np.interp(values, self.values, self.positions) - LEVELS[:, None]) ** 2)
        if self.limit is None:
            return gains
        return gains - _WALL * np.maximum(np.abs(values - self.anchors[:, None]) - self.limit, 0) ** 2

    def finish(self, values: Array, moves: Array) -> Array:
        """The values, after their positions have moved so far."""
        moved = np.interp(np.interp(values, self.values, self.positions) + moves, self.positions, self.curve)
        if self.limit is None:
            return moved
        return np.minimum(np.maximum(moved, values - self.limit), values + self.limit)

    def __call__(self, outcomes: Array, joint: Array) -> Array:
        if not self.penalty.any() and np.array_equal(self.curve, self.values):
            return outcomes[0]
        gains = self.gains(outcomes[0])
        return self.finish(outcomes[0], mean_level(penalised(gains, joint, self.penalty)) - mean_level(gains))

    def towards(self, other: Self, share: float) -> Self:
        """The rule that is this share of the way to another of the same fit."""
        mixed = {name: getattr(self, name) for name in ("penalty", "curve", "anchors")}
        return replace(self, **{k: own + share * (getattr(other, k) - own) for k, own in mixed.items()})


def mean_level(scores: Array) -> Array:
    """The mean of the levels under the softmax of their scores."""
    odds = np.exp(np.maximum(scores - np.max(scores, axis=0), -30.0))  # smaller ones are slow to compute
    return (odds.T @ cast(LEVELS, odds)) / np.sum(odds, axis=0)


@dataclass(frozen=True)
class Rounding(Saved, kind="rounding_rule"):
    """The rule of a regressor saved in format 2: the best of a few levels, or no change if there are none."""

    penalty: Floats | None
    levels: Floats | None

    def __call__(self, outcomes: Array, joint: Array) -> Array:
        if self.levels is None or self.penalty is None:
            return outcomes[0]
        gains = -(((outcomes - self.levels[:, None]) / (8 * np.median(np.diff(self.levels)))) ** 2)
        return look_up(self.levels, np.argmax(penalised(gains, joint, self.penalty), axis=0))


@dataclass(frozen=True)
class Nearness(Saved, kind="cluster_nearness"):
    """Minus the squared distance to each centre, up to a term that is the same for all: a linear function."""

    slopes: Floats  # (clusters, outcomes + numbers + tokens)
    intercepts: Floats

    def __call__(self, outcomes: Array, numbers: Array, tokens: Array | NDArray[np.intp]) -> Array:
        """Gains, (clusters, rows), from ``numbers`` and ``tokens`` of shape (rows, columns)."""
        start = 0 if outcomes is None else outcomes.shape[0]
        stop = start + numbers.shape[1]
        gains = numbers @ self.slopes[:, start:stop].T + self.intercepts
        if tokens.shape[1]:
            gains = gains + sum_rows(self.slopes[:, stop:].T, tokens, gains)
        return gains.T if outcomes is None else gains.T + self.slopes[:, :start] @ outcomes
