"""``EARTransformer``'s check: probes read the edit of held-out rows, which tells how far it must go."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, Rows, Sample
from .._learning._folds import hold_out
from .._learning._probe_models import PROBES, QUICK
from .._learning._probes import ProbeResult, ProbeTask, best_probe, comparable_rows
from ..exceptions import ToleranceError

#: This share of the rows is held out, and up to the greater share while that gives fewer than the first of
#: these counts. Probes on fewer rows would miss what a user's find. More than the second are not needed.
_HELD_SHARES, _HELD_COUNTS = (0.15, 0.4), (1200, 6000)
#: Near-copies, such as the forms of one word, stay near under any mild edit. So a vote of the nearest rows
#: may keep this many times ``max_advantage``.
_LOCAL_ALLOWANCE = 1.5
_LOCAL = ["nearest neighbours"]
#: Folds are scored until this many rows have been, and the probes need this many clusters for their folds.
_ENOUGH_ROWS, _LEAST_UNITS = 1500, 10
#: Once a quick probe gets this far from chance to certainty, the slow ones are spared, which is stricter.
_PLAIN = 0.5
#: By luck, the best probe leads by up to this many standard errors. The rows are too few to tell if that is
#: over this share of the lead before the edit.
_LUCK, _COARSE = 2.0, 1 / 3
#: The groups count as readable if the lead is this many standard errors.
_SURE = 3.0
#: A step of narrowing keeps between these shares of the components.
_STEPS = (0.6, 0.93)


@dataclass
class Check:
    """Held-out rows, and the lead over chance that the best probe has on them before any edit."""

    held: NDArray[np.intp]
    task: ProbeTask
    block: Floats
    max_advantage: float
    before: ProbeResult
    #: The share of that lead which the last edit left, and the probe that read it.
    advantage: float = np.inf
    probe: str = QUICK[0]
    #: The least that any edit left.
    least: float = np.inf

    @classmethod
    def of(
        cls,
        sample: Sample,
        rows: Rows,
        strata: NDArray[np.intp],
        max_advantage: float,
        rng: np.random.Generator,
    ) -> Self | None:
        """The check, or None if the rows are too few for one. ``strata`` are those of the rows.

        Faint groups need a finer check, so for them it holds out all that it may.
        """
        most = min(_HELD_COUNTS[1], _HELD_SHARES[1] * len(sample))
        usual = min(max(_HELD_SHARES[0] * len(sample), _HELD_COUNTS[0]), most)
        for count, enough in (usual, _ENOUGH_ROWS), (most, _HELD_COUNTS[1]):
            held = hold_out(sample.cells.codes, sample.cv_groups, count / len(sample), rng)[1]
            probed = held[comparable_rows(sample.take(held), strata[held])] if len(held) else held
            if len(np.unique(sample.cv_groups[probed])) < _LEAST_UNITS:
                return None
            task = ProbeTask.from_sample(
                sample, strata, probed, rng, max_rows=_HELD_COUNTS[1], min_test_rows=enough
            )
            block = np.asarray(rows[task.rows], dtype=np.float64)
            check = cls(held, task, block, max_advantage, best_probe(task, block, QUICK))
            if count == most or not check.is_coarse:
                break
        if check.lead < _PLAIN * (1 - task.chance):
            check.before = best_probe(task, block)
        if max_advantage < (finest := min(task.error_at_chance / (1 - task.chance), _COARSE)):
            raise ToleranceError(
                f"max_advantage={max_advantage:.3g} is less than {len(task.rows)} held-out rows can show. "
                f"Pass more rows, or raise it above {finest:.2g}."
            )
        return check

    @property
    def noise(self) -> float:
        """About the most lead that the best probe has by luck."""
        return _LUCK * self.task.error_at_chance

    @property
    def is_coarse(self) -> bool:
        """Whether luck alone could leave the probes a large share of their lead."""
        return self.noise > _COARSE * self.lead

    @property
    def lead(self) -> float:
        return self.before.accuracy - self.task.chance

    @property
    def is_readable(self) -> bool:
        """Whether the probes surely read the groups from the unedited rows."""
        return self.lead > _SURE * self.before.standard_error

    def passes(self, edited: Floats) -> bool:
        """Whether these edited rows keep little enough, or are too few to show that they do not."""
        chance = self.task.chance
        allowed = max(self.max_advantage * self.lead, self.noise if self.is_coarse else 0)
        order = dict.fromkeys(name for name in (self.probe, *PROBES) if name not in _LOCAL)
        after = best_probe(self.task, edited, order, stop_above=allowed)
        self.probe, left = after.name, max(after.accuracy - chance, 0)
        if (
            left <= allowed
            and (local := best_probe(self.task, edited, _LOCAL).advantage) > _LOCAL_ALLOWANCE * allowed
        ):
            left = local
        self.advantage, self.least = left / self.lead, min(self.least, left / self.lead)
        return left <= allowed

    def narrow(self, count: int, edit: Callable[[int], Floats], least: int) -> int | None:
        """The first number of components, from ``count`` down to ``least``, whose ``edit`` passes."""
        while count >= least:
            if self.passes(edit(count)):
                return count
            count = self.fewer(count)
        return None

    def fewer(self, count: int) -> int:
        """The next number of components to try. What a probe reads is about in proportion to them."""
        return int(count * np.clip(self.max_advantage / self.advantage, *_STEPS))
