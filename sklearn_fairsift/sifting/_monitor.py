"""After each round: measure on held-out rows, and choose the model to keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import log_softmax
from skorch.callbacks import Callback

from .._criteria import Criterion
from .._data import Cells, row_slices
from .._maps import Pruning
from .._nn import DeviceRows, save_weights
from ..exceptions import DivergenceError
from ..metrics._rates import group_rates
from ._cells import CellRows, held_out_sizes
from ._inference import embed, logits_of
from ._networks import CODE_WIDTH, Predictor
from ._objective import Objective

#: Training rows that are enough to find the embedding's principal directions, and its loss.
_SAMPLE_ROWS = 2000
#: A held-out loss this many times the lowest so far, beside a lower training loss, is overfitting.
_OVERFIT_RATIO = 1.04


@dataclass(frozen=True)
class Snapshot:
    """The model after one round."""

    round: int
    weights: dict[str, NDArray[Any]]
    pruning: Pruning
    loss: float
    training_loss: float
    is_constant: bool


class _Part:
    """Rows to measure on, with the weights that restore the cells' true shares."""

    def __init__(self, part: CellRows, totals: NDArray[np.intp], device: Any) -> None:
        self.sizes, self.cells = part.sizes, part.cells()
        self.positions = torch.as_tensor(part.rows, device=device)
        self.labels, self.groups = np.divmod(self.cells, totals.shape[1])
        weights = (totals / np.maximum(part.sizes, 1)).ravel()[self.cells]
        self.weights = weights / weights.sum()

    def loss(self, logits: NDArray[Any]) -> float:
        return float(-log_softmax(logits, axis=1)[np.arange(len(logits)), self.labels] @ self.weights)


class Monitor(Callback):
    """Adds held-out figures to the history, and leaves the model to keep in ``kept``.

    With no ``held_out`` rows, a sample of the training rows stands in.
    """

    def __init__(
        self,
        objective: Objective,
        model: Predictor,
        rows: DeviceRows,
        parts: tuple[CellRows, CellRows],
        criterion: Criterion,
        targets: NDArray[np.intp],
        keep_best: bool,
    ) -> None:
        """``model`` is what would be kept, and ``parts`` are the held-out and the training rows."""
        self.criterion, self.targets = criterion, targets
        self.objective, self.model, self.rows, self.keep_best = objective, model, rows, keep_best
        held_out, training = parts
        totals, self.device = held_out.sizes + training.sizes, objective.generator.device
        self.n_training = training.sizes
        wanted = held_out_sizes(training.sizes, min(1, _SAMPLE_ROWS / len(training.rows)), balance=False)
        sample, _ = training.split(np.minimum(wanted + 1, training.sizes))
        self.training = _Part(sample, totals, self.device)
        self.held_out = _Part(held_out, totals, self.device) if len(held_out.rows) else self.training
        self.best: Snapshot | None = None

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self.latest, predicted = self._measure(net)
        held_out = self.held_out
        rates = group_rates(Cells(held_out.labels, held_out.groups, held_out.sizes.shape), predicted)
        net.record_loss("valid_loss", self.latest.loss)
        net.history.record("loss", self.latest.loss)
        net.history.record("accuracy", float((predicted == held_out.labels) @ held_out.weights))
        net.history.record("gap", rates.compared(self.criterion, self.targets).gap())
        net.history.record("code_accuracy", self._code_accuracy())
        if self.objective.weights.gap and held_out is not self.training:
            self._correct_gap_term(predicted)
        self._consider(self.latest, is_eligible=net.round >= net.ramp_rounds)

    def honour_restored_weights(self, net: Any) -> None:
        """If a user's callback has put other weights in the model since the last round, keep those."""
        weights = save_weights(self.model)
        if not all(np.array_equal(value, self.latest.weights[name]) for name, value in weights.items()):
            restored, _ = self._measure(net)
            self.kept = replace(
                restored, round=int(np.abs(np.array(net.history[:, "loss"]) - restored.loss).argmin())
            )

    def _measure(self, net: Any) -> tuple[Snapshot, NDArray[np.intp]]:
        """The model as it is, and its decisions on the held-out rows."""
        net.module_.eval()
        held_out, training, weights = self.held_out, self.training, self.objective.weights
        seen, unseen = (embed(self.model, self.rows, s.positions) for s in (training, held_out))
        if not (np.isfinite(seen).all() and np.isfinite(unseen).all()):
            raise DivergenceError("Training diverged: the embedding is not finite. Lower learning_rate.")
        pruning = Pruning.none(seen.shape[1])
        if weights.bottleneck:
            pruning = Pruning.of(seen, training.weights, n_classes=len(training.sizes))
        training_logits, logits = (logits_of(self.model, pruning, z, self.device) for z in (seen, unseen))
        predicted = logits.argmax(axis=1)
        is_constant = len(np.union1d(predicted, training_logits.argmax(axis=1))) == 1
        losses = held_out.loss(logits), training.loss(training_logits)
        return Snapshot(net.round, save_weights(self.model), pruning, *losses, is_constant), predicted

    def _consider(self, latest: Snapshot, is_eligible: bool) -> None:
        """Later rounds are fairer, so keep the latest unless it has overfitted."""
        best = self.best
        overfits = (
            best and latest.loss > _OVERFIT_RATIO * best.loss and latest.training_loss < best.training_loss
        )
        if not (self.keep_best and overfits):
            self.kept = latest
        if is_eligible and (best is None or latest.loss < best.loss):
            self.best = latest

    def _code_accuracy(self) -> float:
        """How often a held-out row's nearest code is its own group's, with the groups counting equally."""
        sample, objective, layout = self.held_out, self.objective, self.objective.layout
        embedding = torch.as_tensor(
            embed(objective.predictor, self.rows, sample.positions), device=self.device
        )
        shares = layout.group_weights.cpu().numpy()
        strata = sample.labels * (len(shares) > 1)
        right = np.empty(len(strata))
        for block in row_slices(len(strata), shares.size * CODE_WIDTH):
            with torch.no_grad():
                own = torch.as_tensor(strata[block], device=self.device)
                distances = objective.codebook.distances(embedding[block], own).cpu().numpy()
            nearest = np.where(shares[strata[block]] > 0, distances, np.inf).argmin(axis=1)
            right[block] = nearest == sample.groups[block]
        units = strata * shares.shape[1] + sample.groups
        weights = sample.weights / np.bincount(units, sample.weights)[units] * shares.ravel()[units]
        weights *= layout.stratum_weights.cpu().numpy()[strata] > 0
        return float(right @ weights / (weights.sum() or 1))

    def _correct_gap_term(self, predicted: NDArray[np.intp]) -> None:
        sizes = self.held_out.sizes
        counts = np.bincount(self.held_out.cells * len(sizes) + predicted, minlength=sizes.size * len(sizes))
        rates = counts.reshape(*sizes.shape, -1) / np.maximum(sizes, 1)[..., None]
        self.objective.memory.correct(rates, sizes, self.n_training)
