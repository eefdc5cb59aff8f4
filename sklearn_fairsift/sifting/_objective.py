"""What each phase minimises: equations 6 to 8, and the terms that the default adds to sifting."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ._cells import Layout
from ._last_layer import Reader
from ._losses import (
    KERNEL_SCALES,
    align_loss,
    bottleneck_loss,
    gap_loss,
    kernel_loss,
    margin_loss,
    probabilities,
    sift_loss,
    task_loss,
)
from ._networks import Codebook, Predictor
from ._reconstruction import Reconstruction
from ._settings import Settings

#: Frequencies drawn at each of the kernel's scales, for each step.
_FREQUENCIES = 8
#: The gap term's decisions are the softmax of the logits over this. Fully hard ones jump when many rows lie
#: near the threshold, and the rates then swing without settling.
_SOFTNESS = 0.1
#: The newest batch's share in the rates that the gap term remembers.
_MEMORY_RATE = 0.2
#: Longer rounds than the first mean more rows, whose rates are precise enough to repay a stronger gap term.
#: It grows with the square of their length, up to the second. The bottleneck grows too, since the gap term
#: could otherwise pay for a dimension that carries the groups.
_SHORT_ROUND, _MOST_GROWTH = 25, 8
#: The gap term has at most its usual weight for each this many of a batch's rows in a cell. With fewer, it
#: fades with their square: the rates are mostly noise, and chasing them would leave a constant model.
_ROWS_PER_CELL = 8
#: The ``lambda_sift`` at which the noise, the pruning and the first layer's slowing are at full strength.
_FULL_ONSET = 0.1


@dataclass(frozen=True)
class Weights:
    """The weights of the losses, with ``lambda_sift`` multiplied in."""

    align: float
    margin_weight: float
    margin: float
    sift: float
    reader: float
    kernel: float
    gap: float
    steering: float
    bottleneck: float
    reconstruction: float
    train_head: bool
    #: From 0 to 1: how much there is of what sifting brings besides its losses, such as the noise.
    onset: float
    prunes: bool

    @classmethod
    def of(
        cls, settings: Settings, steps_per_round: int, rows_per_cell: float, certainty: float
    ) -> "Weights":
        """Sharing rows among their probable groups shrinks the groups' differences by ``certainty``."""
        dial, recipe = settings.lambda_sift, settings.recipe
        length, fullness = max(1, steps_per_round / _SHORT_ROUND), rows_per_cell / _ROWS_PER_CELL
        return cls(
            align=settings.lambda_align,
            margin_weight=settings.lambda_margin,
            margin=settings.margin,
            sift=dial * recipe.sift,
            reader=recipe.reader * min(1.0, dial / _FULL_ONSET),
            kernel=dial * recipe.kernel / certainty,
            gap=dial * recipe.gap * min(length**2, _MOST_GROWTH, fullness, fullness**2) / certainty,
            steering=dial * recipe.steering / certainty**2,
            bottleneck=dial * settings.bottleneck * length,
            reconstruction=recipe.reconstruction,
            train_head=settings.train_head,
            # The paper's initialisation does not depend on lambda_sift.
            onset=min(1.0, dial / _FULL_ONSET) if recipe.is_guarded else float(dial > 0),
            prunes=bool(settings.bottleneck),
        )


class Objective:
    """The loss of a batch in each phase. ``ramp``, from 0 to 1, scales the fairness terms.

    ``generator`` is its own, so that the other random draws are the same for every ``lambda_sift``.
    """

    def __init__(
        self,
        predictor: Predictor,
        codebook: Codebook,
        weights: Weights,
        layout: Layout,
        generator: torch.Generator,
        reconstruction: Reconstruction | None = None,
        reader: Reader | None = None,
    ) -> None:
        self.predictor, self.codebook, self.weights = predictor, codebook, weights
        self.layout, self.generator = layout, generator
        self.scales = layout.counts.new_tensor(KERNEL_SCALES).repeat(_FREQUENCIES)
        self.code_weights = layout.group_weights[layout.strata]
        self.rates = layout.counts.new_zeros(*layout.counts.shape[:2], len(layout.counts))
        self.reconstruction, self.reader, self.ramp = reconstruction, reader, 1.0

    def joint_loss(self, inputs: Any) -> Tensor:
        """Equation 6."""
        embedding = self.predictor.embed(inputs)
        seen = embedding.detach().lerp(embedding, self.weights.onset)
        loss = self._task(self.predictor.logits(self._noisy(embedding))) + self._codebook_loss(seen)
        return self._with_read_outs(loss, inputs, embedding)

    def refinement_loss(self, inputs: Any) -> Tensor:
        """Equation 8."""
        embedding = self.predictor.embed(inputs)
        loss = self._codebook_loss(embedding)
        if self.weights.train_head:
            loss = loss + self._task(self.predictor.logits(self._noisy(embedding)))
        return loss

    def sifting_loss(self, inputs: Any) -> Tensor:
        """Equation 7, and the default's further terms."""
        weights, layout, ramp = self.weights, self.layout, self.ramp
        embedding = self.predictor.embed(inputs)
        logits = self.predictor.logits(self._noisy(embedding))
        loss = self._task(logits) if weights.train_head else embedding.new_zeros(())
        if weights.sift:
            distances = self.codebook.distances(embedding, layout.strata)
            term = sift_loss(distances, self.code_weights, layout.code_weights)
            loss = loss.add(term, alpha=ramp * weights.sift)
        if weights.kernel:
            frequencies = self._normal((embedding.shape[1], len(self.scales))) * self.scales
            loss = loss.add(kernel_loss(embedding, frequencies, layout), alpha=ramp * weights.kernel)
        if weights.gap:
            term = gap_loss(probabilities(logits), self._remember(embedding), layout)
            loss = loss.add(term, alpha=ramp * weights.gap)
        if weights.bottleneck:
            loss = loss.add(bottleneck_loss(embedding, layout.true_weights), alpha=ramp * weights.bottleneck)
        return self._with_read_outs(loss, inputs, embedding)

    @torch.no_grad()
    def _remember(self, embedding: Tensor) -> Tensor:
        """Take in a batch's decisions. Returns the excesses of the rates over the last few batches."""
        decisions = probabilities(self.predictor.logits(embedding) / _SOFTNESS)
        self.rates.lerp_(self.layout.cell_means(decisions), _MEMORY_RATE)
        # Where every cell is a handful of rows, chasing their rates at full strength can collapse the model.
        return self.layout.excesses(self.rates).mul_(self.layout.reliability)

    def _with_read_outs(self, loss: Tensor, inputs: Any, embedding: Tensor) -> Tensor:
        if self.reader is not None:
            loss = loss.add(self.reader(), alpha=self.weights.reader)
        if self.reconstruction is None:
            return loss
        return loss.add(self.reconstruction(inputs, embedding), alpha=self.weights.reconstruction)

    def _task(self, logits: Tensor) -> Tensor:
        return task_loss(logits, self.layout.labels, self.layout.task_weights)

    def _codebook_loss(self, embedding: Tensor) -> Tensor:
        weights, layout, codes = self.weights, self.layout, self.codebook.codes
        projected = self.codebook.project(embedding, layout.strata)
        align = align_loss(projected, codes[layout.strata, layout.groups], layout.code_weights)
        return weights.align * align + weights.margin_weight * margin_loss(codes, weights.margin)

    def _noisy(self, embedding: Tensor) -> Tensor:
        if not self.weights.bottleneck:
            return embedding
        return embedding.add(self._normal(embedding.shape), alpha=self.weights.onset)

    def _normal(self, shape: tuple[int, ...]) -> Tensor:
        return self.scales.new_empty(shape).normal_(generator=self.generator)
