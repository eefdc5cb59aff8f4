"""What "auto" means for a given table, and the losses' weights for a given ``lambda_sift``."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data import UNKNOWN, Sample, TableEncoding
from ._design import Design
from ._objective import Weights

#: Under "auto", the first layer keeps its full rate in rounds of up to this many steps. In longer ones its
#: rate falls with the square of their length, so that it moves less in all.
_FIRST_LAYER_STEPS = 16
#: In longer rounds than this the gap term builds up enough to pay for a dimension that carries the groups,
#: so the bottleneck grows with them.
_SHORT_ROUND = 25
#: Under "auto", a batch of a table holds about this many numbers, and a number of rows within
#: ``_BATCH_RANGE``. A step on a narrow table is mostly overhead, so more rows cost little there and steady
#: the result.
_BATCH_VALUES, _BATCH_RANGE = 2**18, (512, 2048)
#: Under "auto", a round has ``_STEPS_SCALE * rows ** _STEPS_POWER`` steps, within ``_STEPS_RANGE``: more rows
#: repay more steps, though less than in proportion. A larger batch needs fewer, by ``_BATCH_POWER``.
_STEPS_SCALE, _STEPS_POWER, _STEPS_RANGE, _BATCH_POWER = 0.018, 0.75, (12, 300), 0.35
#: Under "auto", the weights of the built-in network for tables decay by this much in each round, so that they
#: forget their random start. Any other network's decay by ``_PASS_DECAY`` in each pass over the rows.
_ROUND_DECAY, _PASS_DECAY = 0.25, 0.01
#: The ``lambda_sift`` at which the noise, the pruning and the first layer's slowing reach their full
#: strength.
_FULL_ONSET = 0.1
#: Under "auto", this share of the rows is held out, except from a table with at most ``_NARROW`` inputs and
#: ``_ROWS_PER_INPUT`` rows for each. Its decisions hardly overfit, and its groups have no rows to spare.
_HELD_OUT, _NARROW, _ROWS_PER_INPUT = 0.1, 128, 20
#: The built-in network fits its training rows as if each of a table's inputs had this many free parameters.
_PARAMETERS_PER_INPUT = 16
#: Group probabilities raise the fairness terms' weights by at most the inverse of this.
_LEAST_CERTAINTY = 0.2


class Schedule(NamedTuple):
    batch_size: int
    steps_per_round: int
    decay_per_step: float
    first_layer_rate: float


def held_out_share(params: Any, design: Design, n_rows: float) -> float:
    if params.validation_fraction != "auto":
        return params.validation_fraction or 0.0
    table = _built_in_table(params, design)
    return 0.0 if table and table.width <= min(_NARROW, n_rows / _ROWS_PER_INPUT) else _HELD_OUT


def optimism(params: Any, design: Design, n_rows: float) -> float:
    """About how many times higher a temperature new rows need than the training rows do. 1 if unknown."""
    table = _built_in_table(params, design)
    return 1 + _PARAMETERS_PER_INPUT * min(table.width / n_rows, 1 / _ROWS_PER_INPUT) if table else 1.0


def schedule(params: Any, design: Design, n_rows: float) -> Schedule:
    """``n_rows`` is the effective number of training rows."""
    table, batch_size, steps = _built_in_table(params, design), params.batch_size, params.steps_per_round
    if batch_size == "auto":
        n_values = len(table.bins[0]) + len(table.categorical) if table else math.inf
        batch_size = int(np.clip(_BATCH_VALUES / n_values, *_BATCH_RANGE))
    if steps == "auto":
        steps = _STEPS_SCALE * n_rows**_STEPS_POWER * min(1, _BATCH_RANGE[0] / batch_size) ** _BATCH_POWER
        steps = int(np.clip(steps, *_STEPS_RANGE))
    if params.alpha != "auto":
        decay = params.alpha * min(1, batch_size / n_rows)
    else:
        decay = (
            _ROUND_DECAY / max(steps, _STEPS_RANGE[0]) if table else _PASS_DECAY * min(1, batch_size / n_rows)
        )
    rate = params.first_layer_rate
    if rate == "auto":
        rate = min(1, _FIRST_LAYER_STEPS / steps) ** 2
    return Schedule(batch_size, steps, decay, rate if params.encoder is None else 1)


def loss_weights(params: Any, steps_per_round: int, sample: Sample) -> Weights:
    dial = params.lambda_sift if sample.groups.n_groups > 1 else 0.0
    # The paper's initialisation does not depend on lambda_sift, so with its loss alone there is no gradual
    # onset.
    is_gradual = params.kernel_weight or params.gap_weight or params.bottleneck
    boosted = dial / max(_certainty(sample), _LEAST_CERTAINTY)
    return Weights(
        align=params.lambda_align,
        margin_weight=params.lambda_margin,
        margin=params.margin,
        codebook=dial * params.codebook_weight,
        kernel=boosted * params.kernel_weight,
        gap=boosted * params.gap_weight,
        bottleneck=dial * params.bottleneck * max(1, steps_per_round / _SHORT_ROUND),
        reconstruction=params.reconstruction_weight,
        train_head=params.train_head,
        onset=min(1.0, dial / _FULL_ONSET) if is_gradual else float(dial * params.codebook_weight > 0),
        prunes=bool(params.bottleneck),
    )


def _certainty(sample: Sample) -> float:
    """The share of the groups' variance that their given probabilities explain: 1 if the groups are known.

    Weighting rows by probabilities can shrink every difference between groups by this factor.
    """
    groups = sample.groups
    if groups.probabilities is None:
        return 1.0
    weights = (groups.codes != UNKNOWN) * (1.0 if sample.weights is None else sample.weights)
    shares, squares = (np.average(groups.probabilities**k, axis=0, weights=weights) for k in (1, 2))
    total = 1 - shares @ shares
    return float((squares.sum() - shares @ shares) / total) if total > 0 else 1.0


def _built_in_table(params: Any, design: Design) -> TableEncoding | None:
    encoding = design.encoding
    return encoding if params.encoder is None and isinstance(encoding, TableEncoding) else None
