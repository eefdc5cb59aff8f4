"""One fit: put the networks, batches, losses and callbacks together, and run them."""

import math
from typing import Any

import numpy as np
import torch

from .._data import Floats, Rows, Sample
from .._nn import DeviceRows, EarlyStopping, make_generator, mlp
from .._stats import Measures
from .._stopping import Stopper
from ._averaging import WeightAverage
from ._cells import Layout
from ._design import Design
from ._entries import Entries
from ._last_layer import Reader, find_last_layer, layer_of
from ._membership import certainty
from ._monitor import Monitor
from ._networks import CODE_WIDTH, Codebook, Predictor, try_module, try_predictor, user_module
from ._objective import Objective, Weights
from ._phases import SiftingTrainer
from ._reconstruction import Reconstruction
from ._schedule import Schedule
from ._settings import Settings

#: Training rows that are enough to find the embedding's principal directions, and its loss, after a round.
_MOST_WATCHED = 2000


def build_trainer(
    settings: Settings,
    design: Design,
    encoded: Rows,
    parts: tuple[Entries, Entries],
    sample: Sample,
    class_weights: Floats,
    device: torch.device,
) -> tuple[SiftingTrainer, Monitor, str]:
    """The trainer, the callback that will hold the model to keep, and the name of any layer to steer.

    ``parts`` are the training and the held-out entries, which point into ``encoded``.
    """
    (training, held_out), recipe, classes = parts, settings.recipe, sample.classes.tolist()
    start, generator = make_generator(design.seed), make_generator(design.seed + 1, device)
    n_effective = training.effective_size(class_weights)
    schedule = Schedule.of(settings, design.encoding, n_effective)
    layout = Layout.of(
        held_out.sizes + training.sizes,
        training.totals,
        settings.criterion.strata(classes, settings.pos_label),
        class_weights,
        balance=recipe.is_guarded,
        batch_size=schedule.batch_size,
        device=device,
    )
    batches = layout.sampler(training, generator)
    predictor = Predictor(design, settings.encoder, settings.head, start).to(device)
    rows = DeviceRows(encoded, device, predictor.input_dtype)
    some_rows = rows[batches.rows[:2]]
    embedding = try_predictor(predictor, some_rows, design.n_classes)
    codebook = _build_codebook(settings.projection_network, embedding, layout.group_weights.shape, start)
    rows_per_cell = schedule.batch_size / np.count_nonzero(training.totals)
    weights = Weights.of(settings, schedule.sifting_steps, rows_per_cell, certainty(sample))
    reconstruction = Reconstruction(design.encoding, layout, start) if weights.reconstruction else None
    layer = find_last_layer(predictor, some_rows) if weights.steering else ""
    average = [WeightAverage(predictor)] if recipe.is_guarded else []
    reader = Reader(layer_of(predictor, layer), layout, start).to(device) if layer else None
    objective = Objective(
        predictor, codebook, weights, layout, make_generator(design.seed + 2, device), reconstruction, reader
    )

    if settings.encoder is None and recipe.is_guarded:
        n_rows = training.shares.sum()
        predictor.encoder[0].add_noise((n_rows / n_effective) ** 0.5, n_rows, generator)  # type: ignore[index]
    model = average[0].average if average else predictor
    n_watched = min(_MOST_WATCHED, schedule.sifting_steps * len(layout.cells) // 3 + 1)
    seen = training.thinned(n_watched)
    unseen = held_out.thinned(2 * n_watched) if len(held_out) else seen
    measures = Measures.of(settings.criterion, classes, settings.pos_label)
    monitor = Monitor(
        objective, model, sample, rows, seen, unseen, class_weights, measures, recipe.is_guarded
    )
    stopping = []
    if recipe.patience and weights.onset:
        stopping = [
            EarlyStopping(lambda net: net.history[-1, "code_accuracy"], Stopper(recipe.patience), skip=1)
        ]
    trainer = SiftingTrainer(
        objective,
        lambda n_steps: (rows[batch] for batch in batches(n_steps)),
        schedule,
        average=model if average else None,
        max_epochs=settings.max_iter + 1,
        lr=settings.learning_rate,
        weight_decay=-math.expm1(-schedule.decay_per_step) / settings.learning_rate,
        device=device,
        verbose=settings.verbose,
        callbacks=[*average, monitor, *stopping],
        user_callbacks=settings.callbacks,
    )
    return trainer, monitor, layer


def _build_codebook(given: Any, embedding: torch.Tensor, shape: Any, start: torch.Generator) -> Codebook:
    n_in = embedding.shape[1]
    if given is None:
        projection: torch.nn.Module = mlp([n_in, 4 * CODE_WIDTH, CODE_WIDTH], start)
    else:
        projection = user_module("projection_network", given, n_in, CODE_WIDTH)
    width = try_module("projection_network", projection.float().to(embedding.device).eval(), embedding).shape[
        1
    ]
    return Codebook(projection, width, tuple(shape), start).to(embedding.device)
