"""The mutual information neural estimator (Belghazi et al., 2018), scored on held-out rows."""

from typing import Any

import numpy as np
import torch
from skorch.callbacks import Callback

from .._nn import RandomBatches, StopTraining, Trainer, make_generator, mlp
from ._probe_data import Fold, ProbeData, cell_counts, draw

_PATIENCE = 8


def mine_information(data: ProbeData, rng: np.random.Generator) -> float:
    """The Donsker-Varadhan bound on each fold's test rows, averaged, for the better view."""

    def bound(view: Any, fold: Fold) -> float:
        scorer = _HeldOutBound(fold)
        _Critic(data, view, fold, make_generator(draw(rng)), scorer).train()
        return scorer.bound

    return max(float(np.mean([bound(view, fold) for fold in data.folds])) for view in data.views)


class _Critic(Trainer):
    """Maximises ``E_joint[T] - log E_product[exp T]`` over a network T(z, y, s).

    The network has an output for each group, so the expectation over p(s | y) is an exact sum, where the
    original shuffles the groups.
    """

    def __init__(
        self, data: ProbeData, view: Any, fold: Fold, generator: torch.Generator, scorer: Callback
    ) -> None:
        self.features = torch.from_numpy(data.with_classes(view))
        self.groups, self.classes = torch.from_numpy(data.groups), torch.from_numpy(data.classes)
        counts = torch.from_numpy(cell_counts(data.groups, data.classes))
        self.log_shares = (counts / counts.sum(dim=1, keepdim=True)).log()
        self.log_average = torch.zeros(())
        super().__init__(
            mlp([self.features.shape[1], 64, 64, data.n_groups], generator),
            RandomBatches(torch.from_numpy(fold.train), 256, generator),
            max_epochs=60,
            steps_per_epoch=int(np.clip(len(fold.train) // 256, 5, 20)),
            lr=5e-3,
            weight_decay=0.1,
            callbacks=[scorer],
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
        self.log_average = torch.logaddexp(self.log_average + np.log(0.9), product.detach() + np.log(0.1))
        return (product - self.log_average).exp() - joint


class _HeldOutBound(Callback):
    """Keeps the test rows' bound from the epoch that does best on the stopping rows."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.best, self.bound, self.waited = -np.inf, 0.0, 0

    @torch.no_grad()
    def on_epoch_end(self, net: _Critic, **kwargs: Any) -> None:
        def bound_on(rows: Any) -> float:
            joint, product = net.terms(torch.from_numpy(rows))
            return float(joint - product)

        current = bound_on(self.fold.stop)
        self.waited = 0 if current > self.best + 1e-4 else self.waited + 1
        if current > self.best:
            self.best, self.bound = current, bound_on(self.fold.test)
        if self.waited > _PATIENCE:
            raise StopTraining
