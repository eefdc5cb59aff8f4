"""The mutual information neural estimator (Belghazi et al., 2018), scored on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from .._data import Cells
from .._learning._folds import hold_out
from .._learning._probe_views import Views, with_strata
from .._learning._probes import ProbeTask
from .._nn import CellSampler, EarlyStopping, Trainer, floats, make_generator, mlp, standard_torch
from .._stopping import Stopper

#: Training stops when the bound on this share of its rows has not gained this many nats for this many rounds.
_STOPPING_SHARE, _LEAST_GAIN, _PATIENCE = 1 / 6, 1e-4, 9
#: A small critic on small batches, since it is trained for every fold and view.
_HIDDEN, _BATCH_SIZE = 64, 256
#: The weight of the newest batch in the running mean that the gradient divides by.
_RUNNING_RATE = 0.1


@standard_torch()
def mine_information(task: ProbeTask, views: Views, rng: np.random.Generator) -> float:
    """The Donsker-Varadhan bound on each fold's test rows, averaged, for the better view."""

    def bound(view: Any, fold: int) -> float:
        rest = np.flatnonzero(task.folds != fold)
        train, stop = (
            rest[part] for part in hold_out(task.groups[rest], task.cv_groups[rest], _STOPPING_SHARE, rng)
        )
        generator = make_generator(int(rng.integers(2**31 - 1)))
        critic = _Critic(task, view, train, stop if len(stop) else train, generator)
        return critic.train().bound(np.flatnonzero(task.folds == fold))

    tried = [views.whitened] if views.is_narrow else [views.whitened, views.components]
    return max(float(np.mean([bound(view, fold) for fold in range(task.n_test_folds)])) for view in tried)


class _Critic(Trainer):
    """Maximises ``E_joint[T] - log E_product[exp T]`` over a network T(z, y, s).

    The network has an output for each group, so the expectation over p(s | y) is an exact sum, where the
    original shuffles the groups.
    """

    def __init__(self, task: ProbeTask, view: Any, train: Any, stop: Any, generator: torch.Generator) -> None:
        self.features, self.weights = torch.from_numpy(with_strata(view, task.strata)), floats(task.weights)
        self.groups, self.classes = torch.from_numpy(task.groups), torch.from_numpy(task.strata)
        counts = floats(replace(Cells.from_codes(task.strata, task.groups), weights=task.weights).totals())
        self.log_shares = (counts / counts.sum(dim=1, keepdim=True)).log()
        self.log_average = floats(0)
        super().__init__(
            mlp([self.features.shape[1], _HIDDEN, _HIDDEN, counts.shape[1]], generator),
            CellSampler.uniform(train, _BATCH_SIZE, generator),
            max_epochs=60,
            steps_per_epoch=int(np.clip(len(train) // _BATCH_SIZE, 5, 20)),
            lr=5e-3,
            weight_decay=0.1,
            callbacks=[
                EarlyStopping(lambda net: -net.bound(stop), Stopper(_PATIENCE, _LEAST_GAIN), restore=True)
            ],
        )

    def terms(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """``E_joint[T]`` and ``log E_product[exp T]`` on those rows."""
        values, weights = self.module_(self.features[rows]), self.weights[rows] / self.weights[rows].sum()
        joint = values.gather(1, self.groups[rows, None])[:, 0] @ weights
        product = (values + self.log_shares[self.classes[rows]] + weights.log()[:, None]).logsumexp(
            dim=(0, 1)
        )
        return joint, product

    def batch_loss(self, batch: torch.Tensor) -> torch.Tensor:
        joint, product = self.terms(batch)
        # The gradient of the logarithm divides by a running average, as one batch's mean would bias it.
        self.log_average = torch.logaddexp(
            self.log_average + np.log(1 - _RUNNING_RATE), product.detach() + np.log(_RUNNING_RATE)
        )
        return (product - self.log_average).exp() - joint

    @torch.no_grad()
    def bound(self, rows: Any) -> float:
        joint, product = self.terms(torch.from_numpy(rows))
        return float(joint - product)
