"""``EARTransformer``'s stages, from the gentlest edit to the strongest, until one passes the check."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from .._data import Codes, Floats, Sample
from .._maps import LowRankEdit, Transport
from ..exceptions import ToleranceError
from ._ear_check import CheckResult, LeakageCheck
from ._ear_linear import auxiliary_filters, cheap_projection, remaining_components
from ._ear_prototypes import has_many_flags, prototype_edits
from ._ear_rows import FitData
from ._ear_transport import Edit, count_rounds, fit_transport
from ._training import Training

if TYPE_CHECKING:
    from ._ear_auxiliary import Auxiliary

#: With fewer rows for each component, the sampling error of the means alone gives the groups away, and the
#: held-out rows are too few to show it.
ROWS_PER_COMPONENT = 8
#: Truncation ends when it would keep less than this share of the variance. Prototypes then do better.
MIN_KEPT_VARIANCE = 0.25
#: A step of truncation keeps between these shares of the components.
MIN_KEPT_PER_STEP = 0.6
MAX_KEPT_PER_STEP = 0.93
#: The first of many truncations to pass does so partly by chance, by about this many standard errors.
TRUNCATION_OPTIMISM = 0.75

#: Gives each row's class in the task, if there is one. Only prototypes read ``y``, so it may be anything.
TaskReader = Callable[[], Codes | None]


@dataclass
class Candidates:
    """The edits that were checked against the two limits, with their results."""

    check: LeakageCheck
    max_advantage: float
    max_distortion: float | None
    edits: list[tuple[Edit, float]] = field(default_factory=list)
    results: list[CheckResult] = field(default_factory=list)

    def evaluate(self, edit: Edit, optimism: float = 0.0) -> CheckResult:
        self.edits.append((edit, optimism))
        self.results.append(self.check.evaluate(edit.maps, self.max_advantage, optimism))
        return self.results[-1]

    def accepts(self, result: CheckResult) -> bool:
        return result.hides and self.is_cheap(result)

    def is_cheap(self, result: CheckResult) -> bool:
        return self.max_distortion is None or result.distortion <= self.max_distortion

    def cannot_reject(self, result: CheckResult) -> bool:
        """Whether the edit is cheap enough, and misses ``max_advantage`` by no more than sampling error."""
        margin = self.check.chance_advantage / self.check.before.advantage
        return result.advantage <= self.max_advantage + margin and self.is_cheap(result)

    def error(self) -> ToleranceError:
        """The error for when none was accepted. It lists the pairs that no other beats in both figures."""
        complete = (self.check.evaluate(edit.maps, np.inf, optimism) for edit, optimism in self.edits)
        front: list[CheckResult] = []
        for result in sorted(complete, key=lambda result: result.distortion):
            if not front or result.advantage < front[-1].advantage:
                front.append(result)
        pairs = ", ".join(f"({result.advantage:.2f}, {result.distortion:.2f})" for result in front)
        if any(result.hides for result in self.results):
            remedy = "max_distortion=None accepts the first edit that hides the groups, whatever it costs"
        else:
            remedy = "max_advantage=None accepts the gentle edit unchecked"
        return ToleranceError(
            f"No edit meets both max_advantage={self.max_advantage:.3g} and "
            f"max_distortion={self.max_distortion}. On held-out rows, these pairs of advantage and "
            f"distortion can be had: {pairs}. Pass more rows or fewer groups, or raise a limit: {remedy}."
        )


def gentle_edit(data: FitData, strength: float, training: Training, rng: np.random.Generator) -> Edit:
    """Transport in all the components, unchecked."""
    auxiliary = _fit_cell_auxiliary(data, strength, training, rng)
    return fit_transport(data, auxiliary, strength, count_rounds(data, training.max_iter), rng)


def checked_edit(
    data: FitData,
    sample: Sample,
    candidates: Candidates,
    strength: float,
    read_task: TaskReader,
    training: Training,
    rng: np.random.Generator,
) -> tuple[Edit, CheckResult]:
    """The gentlest edit that passes the check. ``sample`` also has the groups of the rows that hold outliers.

    Transport is tried in at most half of ``max_iter`` rounds, and without the held-out rows. It is then
    fitted in full on all the rows, with which it leaks less.
    """
    positions = np.delete(np.arange(len(data.sample)), candidates.check.held)
    train = data.take(positions)
    auxiliary = _fit_cell_auxiliary(train, strength, training, rng)
    n_rounds = count_rounds(data, training.max_iter)
    max_components = len(np.unique(data.drawn)) // ROWS_PER_COMPONENT

    # 1. Gentle: transport in all the components.
    gentle = fit_transport(train, auxiliary, strength, min(n_rounds, math.ceil(training.max_iter / 2)), rng)
    has_rows_for_all = data.whitening.rank <= max_components
    if has_rows_for_all:
        result = candidates.evaluate(gentle)
        if candidates.accepts(result):
            return fit_transport(data, auxiliary, strength, n_rounds, rng), result

    # 2. Narrowed: PCA truncation. Any one-to-one edit leaves categories readable, so one-hot tables skip it.
    if isinstance(gentle.network, Transport) and not has_many_flags(candidates.check.block):
        variances = np.cumsum(train.whitening.variances_of(gentle.network.filters))
        min_count = int(np.searchsorted(variances, MIN_KEPT_VARIANCE * variances[-1])) + 1
        min_count = max(min(min_count, max_components), 1)
        count = min(len(variances), max_components)
        if has_rows_for_all:
            count = _fewer(count, candidates)
        while count >= min_count:
            truncated = gentle._replace(network=gentle.network.restricted(np.eye(count, len(variances))))
            result = candidates.evaluate(truncated, TRUNCATION_OPTIMISM)
            if candidates.accepts(result):
                return fit_transport(data, auxiliary, strength, n_rounds, rng, n_kept=count), result
            if result.hides:  # fewer components would distort more
                break
            count = _fewer(count, candidates)

        # Groups that overlap cannot be told apart well enough to be moved. Drop where their spreads differ
        # most.
        if has_rows_for_all and len(gentle.network.shaped) and len(variances) > 1:
            axes = _axes_of_spread(gentle.network)
            edit = gentle._replace(network=gentle.network.restricted(axes[1:]))
            result = candidates.evaluate(edit, TRUNCATION_OPTIMISM)
            if candidates.accepts(result):
                return edit, result

    # 3. Prototypes: each row becomes one of ever fewer mean rows.
    task = read_task()
    train = replace(data, sample=sample).take(positions)
    identity = LowRankEdit.identity(data.rows.shape[1])
    linear = replace(identity, center=train.whitening.mean, erased=np.flatnonzero(data.whitening.dead))
    quiet = replace(training, callbacks=None)
    for prototypes in prototype_edits(train, None if task is None else task[positions], quiet, rng):
        edit = Edit(prototypes, linear, [])
        result = candidates.evaluate(edit)
        if candidates.accepts(result):
            return edit, result
        if result.hides:
            break

    # On few rows the gentle edit may have failed by chance.
    if has_rows_for_all:
        result = candidates.check.evaluate(gentle.maps, np.inf)
        if candidates.cannot_reject(result):
            return fit_transport(data, auxiliary, strength, n_rounds, rng), result
    raise candidates.error()


def _fit_cell_auxiliary(
    data: FitData, strength: float, training: Training, rng: np.random.Generator
) -> "Auxiliary":
    """The auxiliary regression of the cells, on the coordinates that transport works in."""
    from ._ear_auxiliary import fit_auxiliary

    projection = cheap_projection(data, strength)
    filters = auxiliary_filters(remaining_components(data, projection), projection, data.whitening)
    return fit_auxiliary(data, data.sample.cells.codes, filters, training, rng)


def _axes_of_spread(transport: Transport) -> Floats:
    """Orthonormal rows in the transport's coordinates, first those along which it rescales the cells most."""
    width = transport.stretches.shape[-1]
    squares = np.zeros((len(transport.filters),) * 2)
    squares[:width, :width] = np.einsum(
        "cij,ckj->ik", transport.stretches, transport.stretches, optimize=True
    )
    return np.linalg.eigh(squares).eigenvectors.T[::-1]


def _fewer(count: int, candidates: Candidates) -> int:
    """The next number of components to try. What a probe reads is about in proportion to them."""
    wanted = candidates.max_advantage / max(candidates.results[-1].advantage, candidates.max_advantage)
    return int(count * np.clip(wanted, MIN_KEPT_PER_STEP, MAX_KEPT_PER_STEP))
