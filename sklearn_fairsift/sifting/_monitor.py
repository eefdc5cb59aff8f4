"""After each round: measure on held-out rows, and choose the model to keep."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import log_softmax
from skorch.callbacks import Callback

from .._data import Floats, Sample, row_slices
from .._maps import Pruning
from .._nn import DeviceRows, save_weights
from .._stats import Measures, Tally, gap_of
from ..exceptions import DivergenceError
from ._entries import Entries
from ._inference import Measured
from ._networks import CODE_WIDTH, Predictor
from ._objective import Objective

#: A held-out loss this many times the lowest so far, beside a lower training loss, is overfitting.
_OVERFIT_RATIO = 1.04


@dataclass(frozen=True)
class Snapshot:
    """The model after one round."""

    round: int
    weights: dict[str, NDArray[Any]]
    pruning: Pruning
    loss: float
    training_loss: float = np.nan


@dataclass(eq=False)
class Monitor(Callback):
    """Adds figures on the ``held_out`` entries to the history, and leaves the model to keep in ``kept``.

    ``model`` is what would be kept. With ``keeps_best``, a round that overfits is not.
    """

    objective: Objective
    model: Predictor
    sample: Sample
    rows: DeviceRows
    training: Entries
    held_out: Entries
    class_weights: Floats
    measures: Measures
    keeps_best: bool
    best: Snapshot | None = None

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        self.latest, unseen, embedding = self._measure(net)
        entries, predicted = self.held_out, unseen.logits.argmax(axis=1)
        tally = self.tally(entries, predicted)
        accuracy = (predicted == entries.labels) @ entries.task_weights(self.class_weights)
        if self.model is not self.objective.predictor:  # the codebook follows the weights of the last step
            embedding = Measured.of(entries, self.objective.predictor, self.rows).embedding
        net.record_loss("valid_loss", self.latest.loss)
        net.history.record("loss", self.latest.loss)
        net.history.record("accuracy", float(accuracy))
        net.history.record("gap", np.nan if tally is None else gap_of(tally.values(self.measures)))
        net.history.record(
            "code_accuracy", self._code_accuracy(embedding) if entries.shape[1] > 1 else np.nan
        )
        self._consider(self.latest, is_eligible=net.round >= net.ramp_rounds)

    def tally(self, entries: Entries, predicted: NDArray[np.intp]) -> Tally | None:
        """These decisions, with the groups as they were given. None if the rows cannot compare the groups."""
        if not len(entries) or self.sample.groups.n_groups < 2:
            return None
        positions, first, copies = np.unique(entries.rows, return_index=True, return_inverse=True)
        rows = replace(self.sample, table=None).take(positions)
        tally = Tally.of(
            replace(rows, weights=np.bincount(copies, entries.weights).astype(np.float64)),
            predicted[first],
            entries.shape[0],
        )
        try:
            tally.check_groups()
        except ValueError:  # too few rows to tell probable groups apart
            return None
        return tally

    def honour_restored_weights(self, net: Any) -> None:
        """If a user's callback has put other weights in the model since the last round, keep those."""
        weights = save_weights(self.model)
        if not all(np.array_equal(value, self.latest.weights[name]) for name, value in weights.items()):
            restored = self._measure(net)[0]
            nearest = np.abs(np.array(net.history[:, "loss"]) - restored.loss).argmin()
            self.kept = replace(restored, round=int(nearest))

    def _measure(self, net: Any) -> tuple[Snapshot, Measured, NDArray[Any]]:
        """The model as it is, its output on the held-out rows, and their embedding before pruning."""
        net.module_.eval()
        weights, pruning = self.objective.weights, Pruning.none(self.model.width)
        # Training rows are needed only to prune and to notice overfitting, and short rounds feel their cost.
        measured = (self.held_out, self.training)[: 1 + (weights.prunes or self.keeps_best)]
        parts = [Measured.of(entries, self.model, self.rows) for entries in measured]
        if not all(np.isfinite(part.embedding).all() for part in parts):
            raise DivergenceError("Training diverged: the embedding is not finite. Lower learning_rate.")
        if weights.prunes:
            shares = self.training.weights / self.training.weights.sum()
            pruning = Pruning.of(parts[1].embedding, shares, self.training.shape[0], weights.onset)
        pruned = [part.pruned(self.model, pruning, self.rows.device) for part in parts]
        snapshot = Snapshot(net.round, save_weights(self.model), pruning, *map(self._loss, pruned))
        return snapshot, pruned[0], parts[0].embedding

    def _loss(self, rows: Measured) -> float:
        own = log_softmax(rows.logits, axis=1)[np.arange(len(rows.entries)), rows.entries.labels]
        return float(-own @ rows.entries.task_weights(self.class_weights))

    def _consider(self, latest: Snapshot, is_eligible: bool) -> None:
        """Later rounds are fairer, so keep the latest unless it has overfitted."""
        best = self.best
        overfits = (
            best and latest.loss > _OVERFIT_RATIO * best.loss and latest.training_loss < best.training_loss
        )
        if not (self.keeps_best and overfits):
            self.kept = latest
        if is_eligible and (best is None or latest.loss < best.loss):
            self.best = latest

    @torch.no_grad()
    def _code_accuracy(self, embedding: NDArray[Any]) -> float:
        """How often a held-out row's nearest code is its own group's, with the groups counting equally."""
        entries, layout, device = self.held_out, self.objective.layout, self.rows.device
        shares = layout.group_weights.cpu().numpy()
        strata = entries.labels * (len(shares) > 1)
        right = np.empty(len(strata))
        for block in row_slices(len(strata), shares.size * CODE_WIDTH):
            inputs = (torch.as_tensor(values[block], device=device) for values in (embedding, strata))
            distances = self.objective.codebook.distances(*inputs).cpu().numpy()
            nearest = np.where(shares[strata[block]] > 0, distances, np.inf).argmin(axis=1)
            right[block] = nearest == entries.groups[block]
        pairs = strata * shares.shape[1] + entries.groups
        weights = entries.weights / np.bincount(pairs, entries.weights)[pairs] * shares.ravel()[pairs]
        weights *= layout.stratum_weights.cpu().numpy()[strata] > 0
        return float(right @ weights / (weights.sum() or 1))
