"""The sparse autoencoder of ``SAENeutralizer``, and its training."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .._data import Codes, Floats, Rows
from .._nn import CellSampler, DeviceRows, Trainer, floats, make_generator, resolve_device, standard_torch
from ._sae_contrasts import Attribute, mean_square
from ._training import Training

#: A guided latent starts this many standard deviations above zero, so that it fires for every group.
GUIDED_OFFSET = 4.0
#: The most latents that are guided to what single pairs differ in, beyond their mean difference.
MAX_PAIR_LATENTS = 7
#: A direction of the standardised contrasts is rounding error below this size.
MIN_SINGULAR_VALUE = 1e-6
#: Guided latents that read back less than this of what they write have not been learnt, and are not
#: corrected.
MIN_READ_BACK = 0.1
#: Rows of a batch that are moved by a contrast: the guided latents are few, and need few.
CONTRASTS_PER_STEP = 64
#: A round has a step for this many rows, up to ``MAX_STEPS``.
ROWS_PER_STEP = 8
MAX_STEPS = 50


class Layers(NamedTuple):
    """The latents are ``relu(x @ encoder.T + encoder_bias)``, and ``decoder`` maps them back."""

    encoder: Floats
    encoder_bias: Floats
    decoder: Floats
    decoder_bias: Floats


class Guide(NamedTuple):
    """The directions in which the first latents start, and the rows' standard deviations along them.

    Each of ``targets`` is a set of contrasts, and the number of first latents that should explain it.
    """

    directions: Floats
    stds: Floats
    targets: list[tuple[Floats, int]]


def guide_latents(attributes: Sequence[Attribute], rows: Rows, some: Codes, max_guided: int) -> Guide:
    """The principal directions of the attributes' mean contrasts, and then of their single pairs.

    Variances are taken from the rows at ``some``.
    """
    block = rows[some]
    contrasts = [(attribute, attribute.contrasts(rows)) for attribute in attributes]
    stages = [(attribute, attribute.mean_contrasts(own), max_guided) for attribute, own in contrasts]
    stages += [(attribute, own, MAX_PAIR_LATENTS) for attribute, own in contrasts if attribute.is_paired]
    directions = np.empty((0, rows.shape[1]))
    targets = []
    for attribute, target, count in stages:
        total = mean_square(target)
        residual = target - target @ directions.T @ directions
        _, singular_values, axes = np.linalg.svd(residual, full_matrices=False)
        for size, axis in zip(singular_values[:count], axes[:count], strict=True):
            if len(directions) == max_guided or size <= MIN_SINGULAR_VALUE:
                break
            is_first = len(directions) == 0
            if is_first or attribute.explains_enough(size**2 / len(target), np.var(block @ axis), total):
                directions = np.vstack([directions, axis * np.sign(axis[np.abs(axis).argmax()])])
        if len(directions) and total > 0:
            targets.append((target, len(directions)))
    return Guide(directions, (block @ directions.T).std(axis=0), targets)


class SparseAutoencoder(nn.Module):
    """One layer of ReLU latents. The decoder's rows have unit length, or L1 could be dodged by rescaling."""

    def __init__(self, n_latents: int, top_k: int | None, guide: Guide, generator: torch.Generator) -> None:
        super().__init__()
        self.top_k = top_k
        self.n_guided, width = guide.directions.shape
        start = torch.randn(n_latents, width, generator=generator, dtype=torch.float32)
        start = functional.normalize(start, dim=1)
        start[: self.n_guided] = torch.from_numpy(guide.directions)
        offsets = start.new_zeros(n_latents)
        offsets[: self.n_guided] = torch.from_numpy(GUIDED_OFFSET * guide.stds)
        self.offsets = nn.Buffer(offsets)
        # With more latents than columns, a full-sized encoder would start by decoding a multiple of the row.
        gains = start.new_full((n_latents, 1), min(1.0, width / n_latents))
        gains[: self.n_guided] = 1
        self.encoder = nn.Parameter(start * gains)
        self.directions = nn.Parameter(start)
        self.encoder_bias = nn.Parameter(offsets.clone())
        self.decoder_bias = nn.Parameter(start.new_zeros(width))

    def forward(self, rows: Tensor) -> Tensor:
        """The latents: the positive inputs, and only the ``top_k`` largest of those."""
        inputs = functional.linear(rows, self.encoder, self.encoder_bias)
        if self.top_k is None:
            return inputs.relu()
        values, positions = inputs.topk(self.top_k, dim=1)
        return torch.zeros_like(inputs).scatter(1, positions, values.relu())

    def decoder(self) -> tuple[Tensor, Tensor]:
        """The decoder's weights and bias."""
        weights = functional.normalize(self.directions, dim=1)
        return weights, self.decoder_bias - self.offsets @ weights

    def layers(self) -> Layers:
        """The weights as arrays.

        Training makes the guided latents read back nearly what they write, and here that is made exact.
        Otherwise clamping would shrink their directions without removing them, and a probe would rescale.
        """
        tensors = (self.encoder, self.encoder_bias, *self.decoder())
        layers = Layers(*(tensor.detach().cpu().double().numpy() for tensor in tensors))
        guided = slice(self.n_guided)
        read_back = layers.encoder[guided] @ layers.decoder[guided].T
        if self.n_guided and np.linalg.svdvals(read_back).min() > MIN_READ_BACK:
            layers.encoder[guided] = np.linalg.solve(read_back, layers.encoder[guided])
        return layers


class AutoencoderTrainer(Trainer):
    """Minimises the squared error, the L1 penalty, and what the guided latents miss of the contrasts.

    A batch has positions in each of ``sources``, so that unlabelled rows cannot drown a few labelled ones.
    """

    def __init__(
        self,
        module: SparseAutoencoder,
        sources: Sequence[DeviceRows],
        guide: Guide,
        l1_weight: float,
        guidance: float,
        generator: torch.Generator,
        **settings: Any,
    ) -> None:
        super().__init__(module, **settings)
        self.sources = sources
        self.l1_weight = l1_weight
        self.generator = generator
        width = guide.directions.shape[1]
        self.targets = [
            (floats(contrasts, self.device), n_latents, guidance * width / mean_square(contrasts))
            for contrasts, n_latents in guide.targets
        ]

    def batch_loss(self, batch: Sequence[Tensor]) -> Tensor:
        x = torch.cat([source[positions] for source, positions in zip(self.sources, batch, strict=True)])
        latents = self.module_(x)
        decoder, bias = self.module_.decoder()
        squared_error = torch.addmm(bias - x, latents, decoder).square().sum()
        l1_penalty = latents[:, self.module_.n_guided :].sum()
        loss = (squared_error + self.l1_weight * l1_penalty) / len(x)

        # Any row, moved by a contrast v, is a contrasting example of that row.
        step = max(len(x) // CONTRASTS_PER_STEP, 1)
        x = x[::step]
        for contrasts, n_latents, weight in self.targets:
            v = contrasts[torch.randint(len(contrasts), (len(x),), generator=self.generator, device=x.device)]
            moved = self.module_(x + v) - latents[::step]
            missed = v - moved[:, :n_latents] @ decoder[:n_latents]
            loss = loss + weight * missed.square().sum() / len(x)
        return loss


@standard_torch()
def train_autoencoder(
    sources: Sequence[Rows],
    drawn: Sequence[Codes],
    guide: Guide,
    training: Training,
    *,
    n_latents: int,
    top_k: int | None,
    alpha: float,
    guidance: float,
    seed: int,
) -> tuple[Layers, list[float]]:
    """Train on the rows that are ``drawn`` from each source. Returns the layers and each round's loss."""
    device = resolve_device(training.device)
    generator = make_generator(seed, device)
    batch_size = math.ceil(training.batch_size / len(sources))
    samplers = [CellSampler.uniform(positions, batch_size, generator) for positions in drawn]
    trainer = AutoencoderTrainer(
        SparseAutoencoder(n_latents, top_k, guide, make_generator(seed)),
        [DeviceRows(rows, device) for rows in sources],
        guide,
        l1_weight=alpha * math.sqrt(sources[0].shape[1]) if top_k is None else 0.0,
        guidance=guidance,
        generator=generator,
        batches=lambda n_steps: zip(*(sampler(n_steps) for sampler in samplers), strict=True),
        max_epochs=training.max_iter,
        steps_per_epoch=min(MAX_STEPS, math.ceil(sum(map(len, drawn)) / ROWS_PER_STEP)),
        lr=training.learning_rate,
        device=device,
        verbose=training.verbose,
        user_callbacks=training.callbacks,
    ).train()
    return trainer.module_.layers(), trainer.history[:, "train_loss"]
