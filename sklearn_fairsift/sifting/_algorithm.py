"""Algorithm 1 of Ge (2025), "Fairness in embedding-based machine learning models", with equations 1 to 8.

The encoder F maps a row x to its embedding z, from which the head H predicts the class y. The projection G
maps z among the codes C, of which there is one for each group s.

Where the paper takes an expectation, these functions take row ``weights`` that sum to 1. The paper has one
set of codes. Here each stratum has its own, and demographic parity has one stratum.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .._data import row_slices
from .._nn import Batch, Trainer
from .._stopping import Stopper
from ._batches import Layout
from ._networks import Codebook, Predictor
from ._settings import Settings


def task_loss(logits: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Equation 1: E[l(H(F(x)), y)], where l is the cross-entropy."""
    return nn.functional.cross_entropy(logits, y, reduction="none") @ weights


def align_loss(projected: Tensor, own_codes: Tensor, weights: Tensor) -> Tensor:
    """Equation 2: E[|G(F(x)) - c_s|^2]."""
    return (projected - own_codes).square().sum(dim=1) @ weights


def margin_loss(codes: Tensor, margin: float) -> Tensor:
    """Equation 3: the sum over s != s' of max(0, m - |c_s - c_s'|), averaged over the strata."""
    n_strata, n_groups, _ = codes.shape
    shortfalls = (margin - torch.cdist(codes, codes)).relu()
    is_same_code = torch.eye(n_groups, dtype=torch.bool, device=codes.device)
    return shortfalls.masked_fill(is_same_code, 0).sum() / n_strata


def sift_loss(distances: Tensor, group_weights: Tensor, weights: Tensor) -> Tensor:
    """Equations 4 and 5: E[1/|S| sum_s (d_s(x) - d(x))^2], where d(x) is the mean of the d_s(x).

    ``distances`` are d_s(x) = |G(F(x)) - c_s|, and ``group_weights`` are 1/|S|. Both are (rows, groups).
    """
    mean_distance = (distances * group_weights).sum(dim=1, keepdim=True)
    return ((distances - mean_distance).square() * group_weights).sum(dim=1) @ weights


@dataclass
class Objective:
    """The loss of a batch ``x`` in each phase. ``layout`` has the class and the group of each of its rows."""

    predictor: Predictor
    codebook: Codebook
    layout: Layout
    settings: Settings

    def initialisation_loss(self, x: Batch) -> Tensor:
        """Equation 6: L1 = L_task + lambda_align L_align + lambda_margin L_margin."""
        z = self.predictor.embed(x)
        return self.task_term(self.predictor.logits(z)) + self.codebook_terms(z)

    def sifting_loss(self, x: Batch) -> Tensor:
        """Equation 7: L2 = L_task + lambda_sift L_sift. The Unconstrained variant has no L_task."""
        z = self.predictor.embed(x)
        if not self.settings.train_head:
            return self.sifting_term(z)
        return self.task_term(self.predictor.logits(z)) + self.sifting_term(z)

    def refinement_loss(self, x: Batch) -> Tensor:
        """Equation 8: L3 = L_task + lambda_align L_align + lambda_margin L_margin, with the same variant."""
        z = self.predictor.embed(x)
        if not self.settings.train_head:
            return self.codebook_terms(z)
        return self.task_term(self.predictor.logits(z)) + self.codebook_terms(z)

    def task_term(self, logits: Tensor) -> Tensor:
        """L_task."""
        return task_loss(logits, self.layout.labels, self.layout.task_weights)

    def codebook_terms(self, z: Tensor) -> Tensor:
        """lambda_align L_align + lambda_margin L_margin."""
        layout = self.layout
        codes = self.codebook.codes
        projected = self.codebook.project(z, layout.strata)
        align = align_loss(projected, codes[layout.strata, layout.groups], layout.fairness_weights)
        margin = margin_loss(codes, self.settings.margin)
        return self.settings.lambda_align * align + self.settings.lambda_margin * margin

    def sifting_term(self, z: Tensor) -> Tensor:
        """lambda_sift L_sift. The recipe scales the parameter, so that 1 is a good value in each."""
        layout = self.layout
        lambda_sift = self.settings.lambda_sift * self.settings.recipe.sift_weight
        if lambda_sift == 0:
            return z.new_zeros((), requires_grad=True)
        distances = self.codebook.distances(z, layout.strata)
        group_weights = layout.group_weights.index_select(0, layout.strata)
        return lambda_sift * sift_loss(distances, group_weights, layout.fairness_weights)


def iterative_sifting(objective: Objective, trainer: Trainer, steps_per_round: int) -> None:
    """Algorithm 1. One epoch of the ``trainer`` is the initialisation, and each later one is a round.

    At the end of an epoch the trainer's callbacks record the accuracy of :func:`nearest_codes`.
    """
    settings = objective.settings
    recipe = settings.recipe
    F = nn.ModuleList([objective.predictor.encoder, objective.predictor.mixer])
    H = objective.predictor.head
    G_and_C = objective.codebook
    always_frozen = [] if settings.train_head else [H]

    def minimise(loss: Callable[[Batch], Tensor], n_steps: int, frozen: list[nn.Module]) -> Tensor:
        """Take the steps, and return their mean loss. Frozen parts keep their weights and batch norms."""
        for part in (F, H, G_and_C):
            part.train(part not in frozen)
        parameters = [p for part in frozen for p in part.parameters() if p.requires_grad]
        for parameter in parameters:
            parameter.requires_grad_(False)
        mean_loss = trainer.descend(loss, trainer.batches(n_steps))
        for parameter in parameters:
            parameter.requires_grad_(True)
        return mean_loss

    # Line 1: joint initialisation.
    with trainer.epoch():
        L1 = minimise(objective.initialisation_loss, recipe.init_rounds * steps_per_round, frozen=[])
        trainer.record_train_loss(L1)

    stopper = Stopper(recipe.patience or settings.max_iter)
    for n_rounds in range(1, settings.max_iter + 1):
        with trainer.epoch():
            # Line 3: the sifting step.
            L2 = minimise(objective.sifting_loss, steps_per_round, frozen=[G_and_C, *always_frozen])
            trainer.record_train_loss(L2)
            # Line 4: the refinement step.
            refinement_steps = math.ceil(steps_per_round / recipe.steps_per_refinement)
            minimise(objective.refinement_loss, refinement_steps, frozen=[F, *always_frozen])
        # Line 5: until the accuracy "does not improve". The aim is to hide the groups, so lower is better.
        stopper.update(trainer.history[-1, "code_accuracy"])
        if stopper.exhausted:
            break
        # The learning rate falls towards the round at which the rule will end training, failing a new low.
        last_round = min(n_rounds + stopper.patience - stopper.waited, settings.max_iter)
        trainer.max_epochs = 1 + last_round


@torch.no_grad()
def nearest_codes(codebook: Codebook, z: Tensor, strata: Tensor, has_code: Tensor) -> Tensor:
    """Each row's group as the codebook predicts it. ``has_code`` marks the groups that each stratum has."""
    nearest = []
    for block in row_slices(len(z), codebook.codes.numel()):
        distances = codebook.distances(z[block], strata[block])
        nearest.append(distances.masked_fill(~has_code[strata[block]], torch.inf).argmin(dim=1))
    return torch.cat(nearest)
