"""What each phase minimises: equations 6 to 8, and the terms that the default adds to sifting."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ._cells import Layout
from ._gap_memory import GapMemory
from ._losses import (
    KERNEL_SCALES,
    align_loss,
    bottleneck_loss,
    gap_loss,
    kernel_loss,
    margin_loss,
    sift_loss,
    task_loss,
)
from ._networks import Codebook, Predictor
from ._reconstruction import Reconstruction

#: Frequencies drawn at each of the kernel's scales, for each step.
_FREQUENCIES = 8


@dataclass(frozen=True)
class Weights:
    """The weights of the losses, with ``lambda_sift`` multiplied in."""

    align: float
    margin_weight: float
    margin: float
    codebook: float
    kernel: float
    gap: float
    bottleneck: float
    reconstruction: float
    train_head: bool
    #: From 0 to 1: how much there is of what sifting brings besides its losses, such as the noise.
    onset: float
    prunes: bool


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
    ) -> None:
        self.predictor, self.codebook, self.weights = predictor, codebook, weights
        self.layout, self.generator = layout, generator
        self.scales = layout.counts.new_tensor(KERNEL_SCALES).repeat(_FREQUENCIES)
        self.code_weights = layout.group_weights[layout.strata]
        self.memory = GapMemory(layout)
        self.reconstruction, self.ramp = reconstruction, 1.0

    def joint_loss(self, inputs: Any) -> Tensor:
        """Equation 6."""
        embedding = self.predictor.embed(inputs)
        seen = embedding.detach().lerp(embedding, self.weights.onset)
        loss = self._task(self.predictor.logits(self._noisy(embedding))) + self._codebook_loss(seen)
        return self._with_reconstruction(loss, inputs, embedding)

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
        if weights.codebook:
            distances = self.codebook.distances(embedding, layout.strata)
            term = sift_loss(distances, self.code_weights, layout.code_weights)
            loss = loss.add(term, alpha=ramp * weights.codebook)
        if weights.kernel:
            frequencies = self._normal((embedding.shape[1], len(self.scales))) * self.scales
            loss = loss.add(kernel_loss(embedding, frequencies, layout), alpha=ramp * weights.kernel)
        if weights.gap:
            with torch.no_grad():
                remembered = self.memory.update(
                    self.predictor.logits(embedding) if weights.bottleneck else logits
                )
            term = gap_loss(logits.softmax(1), remembered, layout)
            loss = loss.add(term, alpha=ramp * weights.gap)
        if weights.bottleneck:
            loss = loss.add(bottleneck_loss(embedding, layout.true_weights), alpha=ramp * weights.bottleneck)
        return self._with_reconstruction(loss, inputs, embedding)

    def _with_reconstruction(self, loss: Tensor, inputs: Any, embedding: Tensor) -> Tensor:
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
