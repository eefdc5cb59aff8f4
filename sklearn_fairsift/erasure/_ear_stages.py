"""How ``EARTransformer`` goes on until its check passes: a gentle edit, a narrowed one, then prototypes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data import Floats
from .._maps import LowRankEdit, NetworkEdit, PrototypeEdit, Transport
from ..exceptions import ToleranceError
from ._ear_check import Check
from ._ear_prototypes import has_many_flags, prototype_edits
from ._ear_rows import CellRows
from ._ear_transport import TransportFit, fit_transport
from ._training import Training

#: With fewer rows for each component, the sampling error of the means alone gives the groups away, and the
#: held-out rows are too few to show it.
_ROWS_PER_COMPONENT = 8
#: Narrowing ends when it keeps less than this share of the variance. Prototypes then do better.
_LEAST_KEPT_VARIANCE = 0.25

#: Gives each row's class in the task, if there is one. Only prototypes read ``y``, so it may be anything.
TaskReader = Callable[[], NDArray[np.intp] | None]


class Edit(NamedTuple):
    """A nonlinear map, the linear one that follows it, and the loss in each round."""

    network: Transport | NetworkEdit | PrototypeEdit | None
    linear: LowRankEdit
    losses: list[float]


def checked_edit(
    data: CellRows,
    check: Check,
    strength: float,
    read_task: TaskReader,
    training: Training,
    rng: np.random.Generator,
) -> Edit:
    """The gentlest edit that passes the check, whose last reading is then of that edit.

    Transport is tried in half the rounds and without the held-out rows. It is then fitted in full on all the
    rows, with which it leaks less.
    """
    unseen = data.without(check.held)
    brief = replace(training, max_iter=math.ceil(training.max_iter / 2), callbacks=None, verbose=0)
    trial = fit_transport(unseen, strength, brief, rng)
    moved = check.block if trial.transport is None else trial.transport(check.block)
    most = len(np.unique(data.known)) // _ROWS_PER_COMPONENT
    if data.whitening.rank <= most and check.passes(trial.linear(moved)):
        return Edit(*fit_transport(data, strength, training, rng))
    if not has_many_flags(check.block) and (count := _narrow(trial, moved, unseen, check, most)):
        return Edit(*fit_transport(data, strength, training, rng, count))
    identity = replace(LowRankEdit.identity(data.rows.shape[1]), center=unseen.whitening.mean)
    for edit in prototype_edits(unseen, read_task(), training, rng):
        if len(edit.prototypes) > 1 and check.passes(edit(check.block)):
            return Edit(edit, replace(identity, erased=np.flatnonzero(data.whitening.dead)), [])
    raise ToleranceError(
        f"No edit hides the groups well enough. On held-out rows, the best left {min(check.least, 1):.2f} of "
        f"the probes' advantage, against max_advantage={check.max_advantage:.3g}. Pass more rows or fewer "
        "groups, or raise max_advantage. None accepts the gentle edit unchecked."
    )


def _narrow(trial: TransportFit, moved: Floats, data: CellRows, check: Check, most: int) -> int | None:
    """The most principal components that may be kept, if any number will do."""
    if (transport := trial.transport) is None:
        return None
    coordinates = (moved - transport.center) @ transport.filters.T
    variances = np.cumsum(data.whitening.variances_of(transport.filters))
    least = int(np.searchsorted(variances, _LEAST_KEPT_VARIANCE * variances[-1])) + 1
    count = check.fewer(len(variances)) if check.least < np.inf else min(len(variances), most)
    return check.narrow(
        count, lambda kept: coordinates[:, :kept] @ transport.patterns[:kept], max(min(least, most), 1)
    )
