"""The sparse autoencoder of ``SAENeutralizer``, and its training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from .._data import Codes, Floats, Rows
from .._nn import CellSampler, DeviceRows, Trainer, floats, make_generator, resolve_device, standard_torch
from ._sae_contrasts import Attribute, mean_square
from ._training import Training

#: A guided latent starts this many standard deviations above zero, so that it fires for every group.
_START_ABOVE = 4.0
#: The most latents that are guided to what single pairs differ in, beyond their mean difference.
_PAIR_LATENTS = 7
#: Rows of a batch that are moved by a contrast: the guided latents are few, and need few.
_CONTRASTS_PER_STEP = 64
#: A round has a step for this many rows, up to this many steps.
_ROWS_PER_STEP, _MOST_STEPS = 8, 50


@dataclass(frozen=True)
class Design:
    """The estimator's parameters of these names. With a ``top_k`` there is no L1 penalty."""

    n_latents: int
    top_k: int | None
    alpha: float
    guidance: float


@dataclass(frozen=True)
class Guide:
    """Where the first latents start, and for each set of contrasts how many of them should explain it."""

    directions: Floats
    spreads: Floats
    targets: list[tuple[Floats, int]]

    @classmethod
    def of(cls, attributes: Sequence[Attribute], rows: Rows, sample: Floats, most: int) -> "Guide":
        """The principal directions of the attributes' mean contrasts, and then of their single pairs."""
        contrasts = [(attribute, attribute.contrasts(rows)) for attribute in attributes]
        stages = [(attribute, attribute.mean_contrasts(each), most) for attribute, each in contrasts]
        stages += [(attribute, each, _PAIR_LATENTS) for attribute, each in contrasts if attribute.is_paired]
        directions, targets = np.empty((0, rows.shape[1])), []
        for attribute, target, count in stages:
            total, left = mean_square(target), target - target @ directions.T @ directions
            _, sizes, axes = np.linalg.svd(left, full_matrices=False)
            for size, axis in zip(sizes[:count], axes[:count], strict=True):
                is_worth = attribute.is_worth(size**2 / len(left), float(np.var(sample @ axis)), total)
                if len(directions) < most and size > 1e-6 and (is_worth or len(directions) == 0):
                    directions = np.vstack([directions, axis * np.sign(axis[np.abs(axis).argmax()])])
            if len(directions) and total > 0:
                targets.append((target, len(directions)))
        return cls(directions, (sample @ directions.T).std(axis=0), targets)


def activate(inputs: torch.Tensor, top_k: int | None) -> torch.Tensor:
    """The latents from their inputs: the positive ones, and only the ``top_k`` largest of those."""
    if top_k is None:
        return inputs.relu()
    values, positions = inputs.topk(top_k, dim=1)
    return torch.zeros_like(inputs).scatter(1, positions, values.relu())


class SparseAutoencoder(nn.Module):
    """One layer of ReLU latents. The decoder's rows have unit length, or L1 could be dodged by rescaling."""

    def __init__(self, n_latents: int, top_k: int | None, guide: Guide, generator: torch.Generator) -> None:
        super().__init__()
        n_guided, width = guide.directions.shape
        start = functional.normalize(
            torch.randn(n_latents, width, generator=generator, dtype=torch.float32), dim=1
        )
        start[:n_guided] = torch.from_numpy(guide.directions)
        resting = start.new_zeros(n_latents)
        resting[:n_guided] = torch.from_numpy(_START_ABOVE * guide.spreads)
        gains = start.new_full((n_latents, 1), min(1.0, width / n_latents))
        gains[:n_guided] = 1
        self.top_k, self.n_guided, self.resting = top_k, n_guided, nn.Buffer(resting)
        self.encoder, self.directions = nn.Parameter(start * gains), nn.Parameter(start)
        self.encoder_bias = nn.Parameter(resting.clone())
        self.decoder_bias = nn.Parameter(start.new_zeros(width))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return activate(functional.linear(rows, self.encoder, self.encoder_bias), self.top_k)

    def decoder(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The decoder's weights and bias."""
        weights = functional.normalize(self.directions, dim=1)
        return weights, self.decoder_bias - self.resting @ weights

    def export(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The weights and the bias of the encoder, and of the decoder.

        Training makes the guided latents read back nearly what they write, and here that is made exact.
        Otherwise clamping would shrink their directions without removing them, and a probe would rescale.
        """
        values = (self.encoder, self.encoder_bias, *self.decoder())
        encoder, encoder_bias, decoder, bias = (value.detach().cpu().double().numpy() for value in values)
        guided = slice(self.n_guided)
        read_back = encoder[guided] @ decoder[guided].T
        if self.n_guided and np.linalg.svdvals(read_back).min() > 0.1:
            encoder[guided] = np.linalg.solve(read_back, encoder[guided])
        return encoder, encoder_bias, decoder, bias


class AutoencoderTrainer(Trainer):
    """Minimises the squared error, the L1 penalty, and what the guided latents miss of the contrasts.

    A batch has positions in each of ``sources``, so that unlabelled rows cannot drown a few labelled ones.
    """

    def __init__(
        self,
        module: SparseAutoencoder,
        sources: Sequence[DeviceRows],
        guide: Guide,
        penalty: float,
        guidance: float,
        generator: torch.Generator,
        **settings: Any,
    ) -> None:
        super().__init__(module, **settings)
        self.sources, self.penalty, self.generator = sources, penalty, generator
        width = guide.directions.shape[1]
        self.targets = [
            (
                floats(target, self.device),
                count,
                guidance * width / mean_square(target),
            )
            for target, count in guide.targets
        ]

    def batch_loss(self, batch: Sequence[torch.Tensor]) -> torch.Tensor:
        rows = torch.cat([source[positions] for source, positions in zip(self.sources, batch, strict=True)])
        latents, (decoder, bias) = self.module_(rows), self.module_.decoder()
        errors = torch.addmm(bias - rows, latents, decoder)
        loss = (errors.square().sum() + self.penalty * latents[:, self.module_.n_guided :].sum()) / len(rows)
        some = slice(None, None, max(len(rows) // _CONTRASTS_PER_STEP, 1))
        rows, latents = rows[some], latents[some]
        for target, count, weight in self.targets:
            draws = torch.randint(len(target), (len(rows),), generator=self.generator, device=rows.device)
            # Any row, moved by a contrast, is a contrasting example of that row.
            moved = self.module_(rows + target[draws]) - latents
            missed = target[draws] - moved[:, :count] @ decoder[:count]
            loss = loss + weight * missed.square().sum() / len(rows)
        return loss


@standard_torch()
def train_autoencoder(
    design: Design,
    training: Training,
    sources: Sequence[Rows],
    drawn: Sequence[Codes],
    attributes: Sequence[Attribute],
    sample: Floats,
    seed: int,
) -> AutoencoderTrainer:
    """Train on the standardised rows that are ``drawn``. The first source has the rest of the arguments."""
    device, most_guided = resolve_device(training.device), math.ceil((design.top_k or design.n_latents) / 2)
    guide = Guide.of(attributes if design.guidance else [], sources[0], sample, most_guided)
    generator, size = make_generator(seed, device), math.ceil(training.batch_size / len(sources))
    draws = [CellSampler.uniform(rows, size, generator) for rows in drawn]
    return AutoencoderTrainer(
        SparseAutoencoder(design.n_latents, design.top_k, guide, make_generator(seed)),
        [DeviceRows(rows, device) for rows in sources],
        guide,
        design.alpha * math.sqrt(sample.shape[1]) if design.top_k is None else 0.0,
        design.guidance,
        generator,
        batches=lambda n_steps: zip(*(draw(n_steps) for draw in draws), strict=True),
        max_epochs=training.max_iter,
        steps_per_epoch=min(_MOST_STEPS, math.ceil(sum(map(len, drawn)) / _ROWS_PER_STEP)),
        lr=training.learning_rate,
        device=device,
        verbose=training.verbose,
        user_callbacks=training.callbacks,
    ).train()
