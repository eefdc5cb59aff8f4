"""After each round: measure on held-out rows, and choose the model to keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from skorch.callbacks import Callback

from .._criteria import Criterion
from .._data import Cells, Floats, row_slices
from .._maps import Pruning
from .._nn import DeviceRows, save_weights
from ..exceptions import DivergenceError
from ..metrics._rates import group_rates
from ._entries import Entries
from ._gap_memory import sharpen
from ._inference import embed, logits_of
from ._networks import CODE_WIDTH, Predictor
from ._objective import Objective

#: Training rows that are enough to find the embedding's principal directions, and its loss.
_SAMPLE_ROWS = 2000
#: A held-out loss this many times the lowest so far, beside a lower training loss, is overfitting.
_OVERFIT_RATIO = 1.04
#: In calibration the training rows count as this many held-out ones, which matters only where there are
#: hardly any. More would make the model too sure, since it fits its training rows too well.
_CALIBRATION_PRIOR = 3
#: This many rows with a random label join them, as in Platt scaling, so that a few lucky rows prove little.
_CALIBRATION_DOUBT = 2
#: The temperature stays within this factor of 1, so that separable classes still give finite logits.
_MOST_TEMPERATURE = 10


@dataclass(frozen=True)
class Snapshot:
    """The model after one round."""

    round: int
    weights: dict[str, NDArray[Any]]
    pruning: Pruning
    loss: float
    training_loss: float
    is_constant: bool
    #: On the training sample and on the held-out rows.
    logits: tuple[NDArray[Any], ...]


class _Part:
    """Rows to measure on, with the weights that restore the cells' true shares."""

    def __init__(self, entries: Entries, totals: Floats, class_weights: Floats) -> None:
        self.entries, self.effective_size = entries, entries.effective_size(class_weights)
        self.positions, self.copies = np.unique(entries.rows, return_inverse=True)
        self.labels, self.groups = np.divmod(entries.cells, totals.shape[1])
        self.within_cell = entries.weights / entries.totals.ravel()[entries.cells]
        weights = self.within_cell * totals.ravel()[entries.cells]
        self.weights, weights = weights / weights.sum(), weights * class_weights[self.labels]
        self.task_weights = weights / (weights.sum() or 1)

    def embed(self, model: Predictor, rows: DeviceRows) -> NDArray[Any]:
        return embed(model, rows, torch.as_tensor(self.positions, device=rows.device))[self.copies]

    def loss(self, logits: NDArray[Any]) -> float:
        return float(-log_softmax(logits, axis=1)[np.arange(len(logits)), self.labels] @ self.task_weights)


class Monitor(Callback):
    """Adds held-out figures to the history, and leaves the model to keep in ``kept``.

    With no ``held_out`` rows, a sample of the training rows stands in.
    """

    def __init__(
        self,
        objective: Objective,
        model: Predictor,
        rows: DeviceRows,
        parts: tuple[Entries, Entries],
        class_weights: Floats,
        criterion: Criterion,
        targets: NDArray[np.intp],
        keep_best: bool,
        optimism: float,
    ) -> None:
        """``model`` is what would be kept, and ``parts`` are the held-out and the training rows.

        ``optimism`` multiplies the temperature, to allow for training rows that stand in for held-out ones.
        """
        self.criterion, self.targets, self.optimism = criterion, targets, optimism
        self.objective, self.model, self.rows, self.keep_best = objective, model, rows, keep_best
        held_out, training = parts
        totals, self.device = held_out.totals + training.totals, objective.generator.device
        self.n_training = training.sizes
        share = min(1, _SAMPLE_ROWS / len(training))
        sample, _ = training.split(np.ceil(share * training.sum()).astype(np.intp))
        self.training = _Part(sample, totals, class_weights)
        self.held_out = _Part(held_out, totals, class_weights) if len(held_out) else self.training
        self.best: Snapshot | None = None

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self.latest, predicted = self._measure(net)
        held_out = self.held_out
        rates = group_rates(
            Cells(held_out.labels, held_out.groups, held_out.entries.shape, held_out.weights), predicted
        )
        net.record_loss("valid_loss", self.latest.loss)
        net.history.record("loss", self.latest.loss)
        net.history.record("accuracy", float((predicted == held_out.labels) @ held_out.task_weights))
        net.history.record("gap", rates.compared(self.criterion, self.targets).gap())
        net.history.record("code_accuracy", self._code_accuracy())
        if self.objective.weights.gap and held_out is not self.training:
            self._correct_gap_term(self.latest.logits[1])
        self._consider(self.latest, is_eligible=net.round >= net.ramp_rounds)

    def honour_restored_weights(self, net: Any) -> None:
        """If a user's callback has put other weights in the model since the last round, keep those."""
        weights = save_weights(self.model)
        if not all(np.array_equal(value, self.latest.weights[name]) for name, value in weights.items()):
            restored, _ = self._measure(net)
            self.kept = replace(
                restored, round=int(np.abs(np.array(net.history[:, "loss"]) - restored.loss).argmin())
            )

    def temperature(self) -> float:
        """What the kept model's logits must be divided by for the least log-loss, mostly on held-out rows."""
        seen, unseen = (logits.astype(np.float64) for logits in self.kept.logits)
        n_held_out = self.held_out.effective_size

        def loss(log_temperature: float) -> float:
            factor = np.exp(-log_temperature)
            prior = _CALIBRATION_PRIOR * self.training.loss(factor * seen)
            doubt = -_CALIBRATION_DOUBT * log_softmax(factor * unseen, axis=1).mean(axis=1)
            return float(
                prior + doubt @ self.held_out.task_weights + n_held_out * self.held_out.loss(factor * unseen)
            )

        bound = np.log(_MOST_TEMPERATURE)
        return self.optimism * float(np.exp(minimize_scalar(loss, bounds=(-bound, bound)).x))

    def _measure(self, net: Any) -> tuple[Snapshot, NDArray[np.intp]]:
        """The model as it is, and its decisions on the held-out rows."""
        net.module_.eval()
        held_out, training, weights = self.held_out, self.training, self.objective.weights
        seen, unseen = (part.embed(self.model, self.rows) for part in (training, held_out))
        if not (np.isfinite(seen).all() and np.isfinite(unseen).all()):
            raise DivergenceError("Training diverged: the embedding is not finite. Lower learning_rate.")
        pruning = Pruning.none(seen.shape[1])
        if weights.prunes:
            pruning = Pruning.of(seen, training.weights, training.entries.shape[0], weights.onset)
        training_logits, logits = (logits_of(self.model, pruning, z, self.device) for z in (seen, unseen))
        predicted = logits.argmax(axis=1)
        is_constant = len(np.union1d(predicted, training_logits.argmax(axis=1))) == 1
        losses = held_out.loss(logits), training.loss(training_logits)
        state = save_weights(self.model)
        return Snapshot(net.round, state, pruning, *losses, is_constant, (training_logits, logits)), predicted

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
        embedding = torch.as_tensor(sample.embed(objective.predictor, self.rows), device=self.device)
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

    def _correct_gap_term(self, logits: NDArray[Any]) -> None:
        entries, decisions = self.held_out.entries, sharpen(torch.as_tensor(logits)).numpy()
        rates = np.stack([entries.sum(self.held_out.within_cell * column) for column in decisions.T], axis=-1)
        self.objective.memory.correct(rates, entries.sizes, self.n_training)
