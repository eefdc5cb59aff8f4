"""``EARTransformer``'s check: how much fresh probes read from the edit of held-out rows, and what it cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._data import Codes, Floats, Mask, Rows, Sample, evenly_spaced
from .._learning._folds import hold_out
from .._learning._probe_models import PROBES, QUICK
from .._learning._probes import ProbeResult, ProbeTask, best_probe, comparable_rows
from .._maps import EraserMap
from ._base import edit_block

#: With 1,200 validation rows, the standard error of advantage_ is about 0.04.
MIN_VALIDATION_ROWS = 1200
#: Probes on more rows would be slow. Only faint groups need this many.
MAX_VALIDATION_ROWS = 6000
#: The share of the rows that is held out lies between these.
MIN_VALIDATION_SHARE = 0.15
MAX_VALIDATION_SHARE = 0.4
#: The probes need this many clusters or distinct rows for their folds.
MIN_CV_GROUPS = 10
#: By chance, the best probe's advantage reaches this many standard errors.
CHANCE_ERRORS = 2.0
#: The check is coarse if chance can give this share of the advantage before the edit.
COARSE_SHARE = 1 / 3
#: The groups count as readable if the advantage is this many standard errors.
READABLE_ERRORS = 3.0
#: These probes look up near rows. Near-duplicates, such as a word's forms, stay near under any mild edit,
#: so their advantage counts only by ``LOCAL_WEIGHT``.
LOCAL_PROBES = ("nearest neighbours", "RBF kernel")
LOCAL_WEIGHT = 2 / 3


class CheckResult(NamedTuple):
    """What an edit left of the probes' advantage, as a share, and its distortion."""

    advantage: float
    distortion: float
    #: Whether that advantage is allowed, or the rows are too few to show that it is not.
    hides: bool


@dataclass(frozen=True)
class LeakageCheck:
    """The ``held`` rows, the ``block`` of those that are probed, and the best probe ``before`` any edit.

    Distortion is measured on ``sampled``, a weighted sample of all the held-out rows, whether compared or
    not.
    """

    held: Codes
    sampled: Floats
    sampled_weights: Floats
    task: ProbeTask
    block: Floats
    before: ProbeResult

    @classmethod
    def from_sample(
        cls, sample: Sample, rows: Rows, strata: Codes, is_known: Mask, rng: np.random.Generator
    ) -> Self | None:
        """The check, or None if the rows are too few for one. ``strata`` are those of the rows.

        Faint groups need a finer check, so for them it holds out all that it may. It probes the rows whose
        group ``is_known``, and not inferred, if those are most of them or enough.
        """
        most = min(MAX_VALIDATION_ROWS, MAX_VALIDATION_SHARE * len(sample))
        usual = min(max(MIN_VALIDATION_ROWS, MIN_VALIDATION_SHARE * len(sample)), most)
        check = None
        for count in sorted({usual, most}):
            _, held = hold_out(sample.cells.codes, sample.cv_groups, count / len(sample), rng)
            probed = (
                held[is_known[held]]
                if 2 * is_known[held].sum() >= min(len(held), MIN_VALIDATION_ROWS)
                else held
            )
            probed = probed[comparable_rows(sample.take(probed), strata[probed])]
            if len(np.unique(sample.cv_groups[probed])) < MIN_CV_GROUPS:
                continue
            task = ProbeTask.from_sample(
                sample, strata, probed, rng, max_rows=MAX_VALIDATION_ROWS, min_test_rows=int(count)
            )
            block = rows[task.rows]
            # Once a probe is half way to certainty the others are spared, which makes the check stricter.
            before = best_probe(task, block, QUICK)
            if before.advantage < (1 - task.chance) / 2:
                before = best_probe(task, block)
            some = held[evenly_spaced(len(held), MIN_VALIDATION_ROWS)]
            check = cls(held, rows[some], sample.row_weights[some], task, block, before)
            if not check.is_coarse:
                break
        return check

    @property
    def chance_advantage(self) -> float:
        """About the most that the best probe gets above chance by sampling error."""
        return CHANCE_ERRORS * self.task.error_at_chance

    @property
    def is_coarse(self) -> bool:
        return self.chance_advantage > COARSE_SHARE * self.before.advantage

    @property
    def is_readable(self) -> bool:
        """Whether the probes surely read the groups from the unedited rows."""
        return self.before.advantage > READABLE_ERRORS * self.before.standard_error

    @property
    def finest_advantage(self) -> float:
        """The lowest ``max_advantage`` that these rows can show to hold."""
        return min(self.task.error_at_chance / (1 - self.task.chance), COARSE_SHARE)

    def evaluate(self, maps: Sequence[EraserMap], max_advantage: float, optimism: float = 0.0) -> CheckResult:
        """The result of an edit, whose advantage is raised by ``optimism`` standard errors.

        Probing stops once the edit has failed, so the advantage of such an edit may be understated.
        """
        allowed = max_advantage * self.before.advantage
        if self.is_coarse:
            allowed = max(allowed, self.chance_advantage)
        margin = optimism * self.task.error_at_chance
        edited = edit_block(maps, self.block)
        # A quadratic discriminant most often reads what transport leaves, so it goes first.
        names = dict.fromkeys(
            name for name in ("quadratic discriminant", *PROBES) if name not in LOCAL_PROBES
        )
        advantage = (
            max(best_probe(self.task, edited, names, stop_above=allowed - margin).advantage, 0) + margin
        )
        if advantage <= allowed:
            advantage = max(advantage, LOCAL_WEIGHT * best_probe(self.task, edited, LOCAL_PROBES).advantage)
        cost = distortion(self.sampled, edit_block(maps, self.sampled), self.sampled_weights)
        return CheckResult(advantage / self.before.advantage, cost, hides=advantage <= allowed)


def distortion(before: Floats, after: Floats, weights: Floats | None = None) -> float:
    """The mean squared change of the rows over their total variance, or 0 if they do not vary."""
    before = before.astype(np.float64)
    centered = before - np.average(before, axis=0, weights=weights)
    variance = np.average(np.square(centered).sum(axis=1), weights=weights)
    change = np.average(np.square(after - before).sum(axis=1), weights=weights)
    return float(change / variance) if variance else 0.0
