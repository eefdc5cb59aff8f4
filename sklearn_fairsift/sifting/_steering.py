"""After training: move the encoder's last layer until the groups' rates are equal on rows that it never saw.

A network can meet every fairness term by learning its training rows by heart. What is fitted here is too
small for that. There is one *lever* for each cell: the cell's membership, as a ridge regression on the last
layer's inputs predicts it. A sum of levers is added to the embedding, and since it is linear in those inputs
it becomes part of the layer.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax
from torch import Tensor

from .._data import Floats
from .._learning._folds import deal_folds
from .._maps import Pruning
from .._nn import floats
from .._stats._tally import sum_by
from ._cells import Layout
from ._entries import Entries
from ._inference import Measured
from ._networks import Predictor
from ._objective import Objective

#: The ridge of the levers' regression, as a share of the inputs' mean variance.
_RIDGE = 0.01
#: In that regression a row counts by the doubt in its decision, since only such rows can move, plus this.
_LEAST_DOUBT = 0.02
#: Decisions are the softmax of the calibrated logits over the first, since harder ones follow the noise of a
#: few rows. It grows to the second as the rates come to rest on the few held-out rows alone, which they do
#: when the network has overfitted by the third.
_SOFTNESS, _MOST_SOFTNESS, _FULL_OVERFIT = 0.5, 1.2, 0.2
#: A typical variance of one decision: that of a rate of about 0.3 or 0.7.
_DECISION_VARIANCE = 0.2
#: A cell's rate on its training rows is taken to be off by this much. If held-out rows are shown to have more
#: errors than even that explains, it is off by a multiple of the excess, since small cells are off the most.
_LEAST_OVERFIT, _OVERFIT_PER_ERROR = 0.02, 7.0
#: Each held-out row is judged under a move that was fitted without its fold.
_FOLDS = 3
_TINY = 1e-12


@dataclass(frozen=True)
class Steering:
    """Finds a *move*: the matrix that takes a row's levers to what is added to its embedding."""

    predictor: Predictor
    layout: Layout
    live: Floats  #: the directions of the embedding that pruning keeps
    temperature: float
    weight: float  #: of the mean squared deviation of the rates, beside the divergence from the trained model
    class_weights: Floats
    levers: Floats  #: (inputs + 1, levers): from the layer's inputs, and a 1, to the levers

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        objective: Objective,
        pruning: Pruning,
        seen: Measured,
        temperature: float,
        class_weights: Floats,
    ) -> "Steering":
        """With uncorrelated levers of unit variance, fitted on training rows. The last is a constant."""
        layout, weight = objective.layout, objective.weights.steering
        entries, chances = seen.entries, softmax(seen.logits / temperature, axis=1)
        weights = entries.task_weights(class_weights) * (1 - np.square(chances).sum(axis=1) + _LEAST_DOUBT)
        weights /= weights.sum()
        mean = weights @ seen.features
        centred = seen.features - mean
        covariance = (centred.T * weights) @ centred
        within = weights / entries.sum(weights).ravel()[entries.cells].clip(_TINY)
        means = (sum_by(entries.cells, entries.totals.size, within) @ centred).reshape(*entries.shape, -1)
        contrasts = layout.deviations(floats(means, layout.cells.device)) * layout.group_weights[..., None]
        ridge = (_RIDGE * covariance.diagonal().mean() + _TINY) * np.eye(len(mean))
        _, sizes, directions = np.linalg.svd(contrasts.flatten(0, 1).cpu().numpy(), full_matrices=False)
        slopes = np.linalg.solve(covariance + ridge, directions[sizes > 1e-4 * sizes[0]].T)
        variances, rotation = np.linalg.eigh(slopes.T @ covariance @ slopes)
        slopes = slopes @ rotation / np.sqrt(variances.clip(_TINY))
        levers = np.block([[slopes, np.zeros((len(mean), 1))], [-mean @ slopes, 1]])
        live = pruning.components[pruning.components.any(axis=1)]
        return cls(predictor, layout, live, temperature, weight, class_weights, levers)

    def cross_fit(
        self, seen: Measured, held_out: Measured, spread: Entries, n_training: Floats
    ) -> tuple[Floats, NDArray[np.float32]]:
        """The move, and each held-out row's logits under a move that it had no part in.

        ``spread`` are the same rows, shared among their probable groups.
        """
        entries, logits = held_out.entries, held_out.logits.copy()
        order = np.argsort(entries.rows)
        places = order[np.searchsorted(entries.rows, spread.rows, sorter=order)]
        unseen = replace(held_out.take(places), entries=spread)
        if n_folds := min(_FOLDS, len(np.unique(entries.units))):
            folds = deal_folds(entries.cells, entries.units, n_folds, np.random.default_rng(0))
            for fold in range(n_folds):
                move = self.solve(seen, unseen.take(folds[places] != fold), n_training)
                logits[folds == fold] = self.logits(held_out.take(folds == fold), move)
        return self.solve(seen, unseen, n_training), logits

    def solve(self, seen: Measured, unseen: Measured, n_training: Floats) -> Floats:
        """The move. ``seen`` is a sample of the training rows, of which each cell has ``n_training``."""
        overfit = _overfit(seen, unseen)
        softness = np.interp(overfit, [_LEAST_OVERFIT, _FULL_OVERFIT], [_SOFTNESS, _MOST_SOFTNESS])
        # The share of each cell's held-out rate in the blend with its training rate that errs least.
        odds = unseen.entries.sizes * (overfit**2 / _DECISION_VARIANCE + 1 / n_training.clip(1))
        trust = odds / (1 + odds)
        parts, shape = (seen, unseen), trust.shape
        cells = np.concatenate([part.entries.cells for part in parts])
        within = np.concatenate([
            part.entries.within_cell * share.ravel()[part.entries.cells]
            for part, share in zip(parts, (1 - trust, trust), strict=True)
        ])  # fmt: skip
        totals = (seen.entries.totals * self.class_weights[:, None]).ravel()
        weights, shares = self._tensor(within * totals[cells] / totals.sum()), self._tensor(within)
        levers = self._tensor(np.concatenate([self._levers_of(part) for part in parts]))
        embedding = self._tensor(np.concatenate([part.embedding for part in parts]))
        before = self._tensor(np.concatenate([part.logits for part in parts]).T / self.temperature).softmax(0)
        places, live = torch.as_tensor(cells, device=levers.device), self._tensor(self.live)

        def loss(flat: Floats) -> tuple[float, Floats]:
            amounts = self._tensor(flat.reshape(-1, len(live))).requires_grad_()
            logits = self.predictor.logits(embedding + levers @ (amounts @ live)).T / self.temperature
            decisions = (logits / softness).softmax(0) * shares
            rates = decisions.new_zeros(len(decisions), trust.size).index_add(1, places, decisions)
            excess = self.layout.mean(self.layout.excesses(rates.T.reshape(*shape, -1)).square().sum(2)) / 2
            total = self.weight * excess - (before * logits.log_softmax(0)).sum(0) @ weights
            return total.item(), torch.autograd.grad(total, amounts)[0].double().cpu().numpy().ravel()

        start, options = np.zeros(levers.shape[1] * len(live)), {"maxiter": 40, "ftol": 1e-5}
        with torch.enable_grad():
            found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        return found.x.reshape(-1, len(live)) @ self.live

    def logits(self, rows: Measured, move: Floats) -> NDArray[np.float32]:
        """The head's output for these rows, after the move."""
        with torch.no_grad():
            moved = self._tensor(rows.embedding + self._levers_of(rows) @ move)
            return self.predictor.logits(moved).cpu().numpy()

    def change(self, move: Floats) -> tuple[Floats, Floats]:
        """What the move adds to the layer's weight and to its bias."""
        change = self.levers @ move
        return change[:-1].T, change[-1]

    def _levers_of(self, rows: Measured) -> Floats:
        return rows.features @ self.levers[:-1] + self.levers[-1]

    def _tensor(self, values: NDArray[np.floating]) -> Tensor:
        return floats(values, self.layout.cells.device)


def _overfit(seen: Measured, unseen: Measured) -> float:
    """How far a cell's rate on its training rows may be from its rate on new ones."""
    sizes = unseen.entries.sizes
    precisions = sizes / (sizes + 100)  # the cells count alike, unless they are small
    precisions /= precisions.sum() or 1
    excess = (precisions * (_errors(unseen) - _errors(seen))).sum()
    noise = np.sqrt((precisions**2 * _DECISION_VARIANCE / sizes.clip(1)).sum())
    return float(np.hypot(_LEAST_OVERFIT, _OVERFIT_PER_ERROR * max(excess - 2 * noise - _LEAST_OVERFIT, 0)))


def _errors(rows: Measured) -> Floats:
    entries = rows.entries
    return entries.sum(entries.within_cell * (rows.logits.argmax(axis=1) != entries.labels))
