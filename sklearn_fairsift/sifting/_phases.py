"""Algorithm 1: joint initialisation, then rounds of sifting and refinement."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from .._nn import Trainer
from ._objective import Objective
from ._schedule import Schedule


class SiftingTrainer(Trainer):
    """The first epoch is the initialisation, and each later one is a round."""

    def __init__(
        self,
        objective: Objective,
        batches: Callable[[int], Iterable[Any]],
        schedule: Schedule,
        *,
        average: nn.Module | None,
        **options: Any,
    ) -> None:
        """``average`` is part of the module, so that a callback which restores weights restores it too."""
        modules = [objective.predictor, objective.codebook, *(m for m in (objective.reader, average) if m)]
        super().__init__(nn.ModuleList(modules), batches, steps_per_epoch=schedule.sifting_steps, **options)
        self.objective, self.schedule, onset = objective, schedule, objective.weights.onset
        self.ramp_rounds = schedule.ramp_rounds if onset == 1 else 0
        self.parts = {
            "F": nn.ModuleList([objective.predictor.encoder, objective.predictor.mixer]),
            "H": objective.predictor.head,
            "G": objective.codebook,
        }
        self.first_layer_rate = 1 + onset * (schedule.first_layer_rate - 1)
        if self.first_layer_rate != 1:
            self.optimizer__param_groups = [("0.encoder.0.*", {"lr": self.lr})]  # skorch lists it first

    @property
    def round(self) -> int:
        """The current round, or 0 during initialisation."""
        return len(self.history) - 1

    def train_epoch(self) -> Tensor:
        if self.round == 0:
            return self.initialise(self.schedule.init_steps)
        first_layer = self.optimizer_.param_groups[0]
        scheduled = first_layer["lr"]
        first_layer["lr"] = scheduled * self.first_layer_rate
        self.objective.ramp = min(1.0, self.round / max(self.ramp_rounds, 1))
        loss = self.sift(self.schedule.sifting_steps)
        self.refine(self.schedule.refinement_steps)
        first_layer["lr"] = scheduled
        return loss

    def initialise(self, n_steps: int) -> Tensor:
        """Step 1: train every part."""
        return self._run("FHG", self.objective.joint_loss, n_steps)

    def sift(self, n_steps: int) -> Tensor:
        """Step 2: freeze G and the codes."""
        weights = self.objective.weights
        learners = "FH" if weights.train_head else "F" if weights.onset else ""
        return self._run(learners, self.objective.sifting_loss, n_steps)

    def refine(self, n_steps: int) -> Tensor:
        """Step 3: freeze F."""
        learners = "HG" if self.objective.weights.train_head else "G"
        return self._run(learners, self.objective.refinement_loss, n_steps)

    def _run(self, learners: str, loss_of: Callable[[Any], Tensor], n_steps: int) -> Tensor:
        """Train some parts. The others get no gradient and no weight decay, and keep their batch norms."""
        learning, resting = list[nn.Parameter](), list[nn.Parameter]()
        for name, part in self.parts.items():
            part.train(name in learners)  # what a user froze is in neither list, and stays frozen
            (learning if name in learners else resting).extend(
                p for p in part.parameters() if p.requires_grad
            )
        for parameter in resting:
            parameter.requires_grad_(False)
        loss = self.descend(loss_of, self.batches(n_steps)) if learning else torch.zeros(())
        for parameter in resting:
            parameter.requires_grad_(True)
        return loss
