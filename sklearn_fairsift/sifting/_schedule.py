"""The size of a batch, the length of a round and the weight decay, for a given number of rows."""

import math
from typing import NamedTuple

import numpy as np

from .._data import Encoding, TableEncoding
from ._settings import Settings

#: The first layer keeps its full rate in rounds of up to this many steps. In longer ones its rate falls with
#: the square of their length, so that it moves less in all.
_FIRST_LAYER_STEPS = 16
#: Under "auto", a batch of a table holds about this many numbers, and a number of rows within
#: ``_BATCH_RANGE``. A step on a narrow table is mostly overhead, so more rows cost little there and steady
#: the result.
_BATCH_VALUES, _BATCH_RANGE = 2**18, (512, 2048)
#: A round has ``_STEPS_SCALE * rows ** _STEPS_POWER`` steps, within ``_STEPS_RANGE``: more rows repay more
#: steps, though less than in proportion. A larger batch needs fewer, by ``_BATCH_POWER``.
_STEPS_SCALE, _STEPS_POWER, _STEPS_RANGE, _BATCH_POWER = 0.018, 0.75, (12, 300), 0.35
#: Under "auto", the weights of the built-in network for tables decay by this much in each round, so that they
#: forget their random start. Any other network's decay by ``_PASS_DECAY`` in each pass over the rows.
_ROUND_DECAY, _PASS_DECAY = 0.25, 0.01
#: The share of the rounds over which the default's fairness terms grow to their full weight.
_RAMP = 0.15


class Schedule(NamedTuple):
    batch_size: int
    init_steps: int
    sifting_steps: int
    refinement_steps: int
    ramp_rounds: int
    decay_per_step: float
    first_layer_rate: float

    @classmethod
    def of(cls, settings: Settings, encoding: Encoding, n_rows: float) -> "Schedule":
        """``n_rows`` is the effective number of training rows."""
        recipe, is_built_in = settings.recipe, settings.encoder is None
        table = (
            encoding if is_built_in and recipe.is_guarded and isinstance(encoding, TableEncoding) else None
        )
        n_values = len(table.bins[0]) + len(table.categorical) if table else math.inf
        batch_size = settings.batch_size
        if isinstance(batch_size, str):
            batch_size = int(np.clip(_BATCH_VALUES / n_values, *_BATCH_RANGE))
        wanted = _STEPS_SCALE * n_rows**_STEPS_POWER * min(1, _BATCH_RANGE[0] / batch_size) ** _BATCH_POWER
        steps = recipe.steps_per_round or int(np.clip(wanted, *_STEPS_RANGE))
        passes = min(1, batch_size / n_rows)
        if isinstance(settings.alpha, str):
            decay = _ROUND_DECAY / steps if table else _PASS_DECAY * passes
        else:
            decay = settings.alpha * passes
        is_slowed = is_built_in and recipe.slows_first_layer
        return cls(
            batch_size=batch_size,
            init_steps=recipe.init_rounds * steps,
            sifting_steps=steps,
            refinement_steps=-(-steps // recipe.steps_per_refinement),
            ramp_rounds=round(_RAMP * settings.max_iter) if recipe.is_guarded else 0,
            decay_per_step=decay,
            first_layer_rate=min(1, _FIRST_LAYER_STEPS / steps) ** 2 if is_slowed else 1.0,
        )
