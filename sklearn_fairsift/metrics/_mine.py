"""The mutual information neural estimator (Belghazi et al., 2018), scored on held-out rows."""

import numpy as np
import torch

from .._data import Codes
from .._learning._folds import hold_out
from .._learning._probe_views import Matrix, Views, with_strata
from .._learning._probes import ProbeTask
from .._nn import CellSampler, EarlyStopping, Trainer, floats, make_generator, mlp, standard_torch
from .._stopping import Stopper

#: This share of the training rows decides when to stop. The test rows must not.
VALIDATION_SHARE = 1 / 6
#: A gain under this many nats is far below the estimate's sampling error.
MIN_GAIN = 1e-4
#: The bound on few rows is noisy, so training goes on for this many epochs without a gain.
PATIENCE = 9
#: The network is small, since it is trained for every fold and view.
N_HIDDEN = 64
BATCH_SIZE = 256
#: The running mean that the gradient divides by covers about ten batches.
RUNNING_RATE = 0.1


@standard_torch()
def mine_information(task: ProbeTask, Z: Matrix, rng: np.random.Generator) -> float:
    """The Donsker-Varadhan bound on each fold's test rows, averaged, for the better view of ``Z``."""

    def bound(view: Matrix, fold: int) -> float:
        rest = np.flatnonzero(task.folds != fold)
        train, validation = hold_out(task.groups[rest], task.cv_groups[rest], VALIDATION_SHARE, rng)
        if len(validation) == 0:
            validation = train
        generator = make_generator(int(rng.integers(2**31 - 1)))
        network = _StatisticsNetwork(task, view, rest[train], rest[validation], generator)
        return network.train().bound(np.flatnonzero(task.folds == fold))

    views = Views(Z)
    if views.is_constant:
        return 0.0
    tried = [views.whitened] if views.is_narrow else [views.whitened, views.components]
    return max(float(np.mean([bound(view, fold) for fold in range(task.n_test_folds)])) for view in tried)


class _StatisticsNetwork(Trainer):
    """Maximises ``E_joint[T] - log E_product[exp T]`` over a network T(z, y, s).

    The network has an output for each group, so the expectation over p(s | y) is an exact sum, where the
    original shuffles the groups.
    """

    def __init__(
        self, task: ProbeTask, view: Matrix, train: Codes, validation: Codes, generator: torch.Generator
    ) -> None:
        self.features = torch.from_numpy(with_strata(view, task.strata))
        self.weights = floats(task.weights)
        self.groups = torch.from_numpy(task.groups)
        self.strata = torch.from_numpy(task.strata)
        totals = floats(task.cells(np.arange(len(view)), task.weights).totals())
        self.log_shares = (totals / totals.sum(dim=1, keepdim=True)).log()
        self.log_average = floats(0)
        stopping = EarlyStopping(
            lambda net: -net.bound(validation), Stopper(PATIENCE, MIN_GAIN), restore=True
        )
        super().__init__(
            mlp([self.features.shape[1], N_HIDDEN, N_HIDDEN, totals.shape[1]], generator),
            CellSampler.uniform(train, BATCH_SIZE, generator),
            max_epochs=60,
            steps_per_epoch=int(np.clip(len(train) // BATCH_SIZE, 5, 20)),
            lr=5e-3,
            weight_decay=0.1,
            callbacks=[stopping],
        )

    def terms(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """``E_joint[T]`` and ``log E_product[exp T]`` on those rows."""
        T = self.module_(self.features[rows])
        weights = self.weights[rows] / self.weights[rows].sum()
        joint = T.gather(1, self.groups[rows, None])[:, 0] @ weights
        log_probabilities = self.log_shares[self.strata[rows]] + weights.log()[:, None]
        return joint, (T + log_probabilities).logsumexp(dim=(0, 1))

    def batch_loss(self, batch: torch.Tensor) -> torch.Tensor:
        joint, product = self.terms(batch)
        # The gradient of the logarithm divides by a running average, as one batch's mean would bias it.
        self.log_average = torch.logaddexp(
            self.log_average + np.log(1 - RUNNING_RATE), product.detach() + np.log(RUNNING_RATE)
        )
        return (product - self.log_average).exp() - joint

    @torch.no_grad()
    def bound(self, rows: Codes) -> float:
        joint, product = self.terms(torch.from_numpy(rows))
        return float(joint - product)
