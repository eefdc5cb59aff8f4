"""After each round: measure on held-out rows, choose the model to keep, and apply the stopping rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import log_softmax
from skorch.callbacks import Callback

from .._nn import StopTraining, save_weights
from .._rows import row_slices
from ..exceptions import DivergenceError
from ..metrics._rates import group_rates
from ._cells import CellRows, held_out_sizes
from ._inference import embed, logits_of
from ._networks import CODE_WIDTH, Predictor
from ._objective import Objective
from ._pruning import Pruning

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


class _Sample:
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
        rows: Any,
        parts: tuple[CellRows, CellRows],
        keep_best: bool,
    ) -> None:
        """``model`` is what would be kept, and ``parts`` are the held-out and the training rows."""
        self.objective, self.model, self.rows, self.keep_best = objective, model, rows, keep_best
        held_out, training = parts
        totals, self.device = held_out.sizes + training.sizes, objective.generator.device
        self.n_training = training.sizes
        wanted = held_out_sizes(training.sizes, min(1, _SAMPLE_ROWS / len(training.rows)), balance=False)
        sample, _ = training.split(np.minimum(wanted + 1, training.sizes))
        self.training = _Sample(sample, totals, self.device)
        self.held_out = _Sample(held_out, totals, self.device) if len(held_out.rows) else self.training
        self.best: Snapshot | None = None

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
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

        rates = group_rates(held_out.labels, predicted, held_out.groups, held_out.sizes.shape)
        net.history.record("loss", held_out.loss(logits))
        net.history.record("accuracy", float((predicted == held_out.labels) @ held_out.weights))
        net.history.record("gap", rates.gap())
        net.history.record("code_accuracy", self._code_accuracy())
        if weights.gap and held_out is not training:
            self._correct_gap_term(predicted)

        is_constant = len(np.union1d(predicted, training_logits.argmax(axis=1))) == 1
        losses = net.history[-1, "loss"], training.loss(training_logits)
        snapshot = Snapshot(net.round, save_weights(self.model), pruning, *losses, is_constant)
        self._consider(snapshot, is_eligible=net.round >= net.ramp_rounds)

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
        say = layout.group_weights.cpu().numpy()
        strata = sample.labels * (len(say) > 1)
        right = np.empty(len(strata))
        for block in row_slices(len(strata), say.size * CODE_WIDTH):
            with torch.no_grad():
                own = torch.as_tensor(strata[block], device=self.device)
                distances = objective.codebook.distances(embedding[block], own).cpu().numpy()
            nearest = np.where(say[strata[block]] > 0, distances, np.inf).argmin(axis=1)
            right[block] = nearest == sample.groups[block]
        units = strata * say.shape[1] + sample.groups
        weights = sample.weights / np.bincount(units, sample.weights)[units] * say.ravel()[units]
        return float(np.average(right, weights=weights))

    def _correct_gap_term(self, predicted: NDArray[np.intp]) -> None:
        sizes = self.held_out.sizes
        counts = np.bincount(self.held_out.cells * len(sizes) + predicted, minlength=sizes.size * len(sizes))
        rates = counts.reshape(*sizes.shape, -1) / np.maximum(sizes, 1)[..., None]
        self.objective.memory.correct(rates, sizes, self.n_training)


class StoppingRule(Callback):
    """Stops when ``figure``, from the end of the ramp on, has not fallen for ``patience`` rounds."""

    def __init__(self, figure: str, patience: int) -> None:
        self.figure, self.patience = figure, patience

    def on_epoch_end(self, net: Any, **kwargs: Any) -> None:
        figures = [row[self.figure] for row in list(net.history)[max(net.ramp_rounds, 1) :]]
        if figures and len(figures) - 1 - np.argmin(figures) >= self.patience:
            raise StopTraining
