"""The mutual information neural estimator (Belghazi et al., 2018), scored on held-out rows."""

from typing import Any

import numpy as np
import torch

from .._nn import CellSampler, EarlyStopping, Trainer, floats, make_generator, mlp, standard_torch
from .._stopping import Stopper
from ._probe_data import LEAST_GAIN, Fold, ProbeData, draw

#: The bound on the stopping rows is noisy, so training waits longer for it than a probe does.
_PATIENCE = 9
#: A small critic on small batches, since it is trained for every fold and view.
_HIDDEN, _BATCH_SIZE = 64, 256
#: The weight of the newest batch in the running mean that the gradient divides by.
_RUNNING_RATE = 0.1


@standard_torch()
def mine_information(data: ProbeData, rng: np.random.Generator) -> float:
    """The Donsker-Varadhan bound on each fold's test rows, averaged, for the better view."""

    def bound(view: Any, fold: Fold) -> float:
        return _Critic(data, view, fold, make_generator(draw(rng))).train().bound(fold.test)

    return max(float(np.mean([bound(view, fold) for fold in data.folds])) for view in data.views)


class _Critic(Trainer):
    """Maximises ``E_joint[T] - log E_product[exp T]`` over a network T(z, y, s).

    The network has an output for each group, so the expectation over p(s | y) is an exact sum, where the
    original shuffles the groups.
    """

    def __init__(self, data: ProbeData, view: Any, fold: Fold, generator: torch.Generator) -> None:
        self.features = torch.from_numpy(data.with_classes(view))
        self.groups, self.classes = torch.from_numpy(data.groups), torch.from_numpy(data.classes)
        counts = floats(data.cells.sizes())
        self.log_shares = (counts / counts.sum(dim=1, keepdim=True)).log()
        self.log_average = floats(0)
        super().__init__(
            mlp([self.features.shape[1], _HIDDEN, _HIDDEN, data.n_groups], generator),
            CellSampler.uniform(fold.train, _BATCH_SIZE, generator),
            max_epochs=60,
            steps_per_epoch=int(np.clip(len(fold.train) // _BATCH_SIZE, 5, 20)),
            lr=5e-3,
            weight_decay=0.1,
            callbacks=[
                EarlyStopping(lambda net: -net.bound(fold.stop), Stopper(_PATIENCE, LEAST_GAIN), restore=True)
            ],
        )

    def terms(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """``E_joint[T]`` and ``log E_product[exp T]`` on those rows."""
        values = self.module_(self.features[rows])
        joint = values.gather(1, self.groups[rows, None]).mean()
        product = (values + self.log_shares[self.classes[rows]]).logsumexp(dim=(0, 1)) - np.log(len(rows))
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
