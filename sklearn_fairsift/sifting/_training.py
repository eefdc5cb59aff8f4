"""One fit: put the networks, batches, losses and callbacks together from the estimator's parameters."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from .._criteria import get_criterion
from .._data import Floats, Rows, Sample
from .._nn import (
    DeviceRows,
    EarlyStopping,
    isolated_rng,
    make_generator,
    mlp,
    resolve_device,
    standard_torch,
)
from .._stopping import Stopper
from ._averaging import WeightAverage
from ._cells import Layout
from ._design import Design
from ._entries import Entries
from ._monitor import Monitor
from ._networks import CODE_WIDTH, Codebook, Predictor, user_module
from ._objective import Objective
from ._phases import SiftingTrainer
from ._reconstruction import Reconstruction
from ._settings import held_out_share, loss_weights, optimism, schedule


def train(
    params: Any, design: Design, sample: Sample, encoded: Rows, class_weights: Floats
) -> tuple[SiftingTrainer, Monitor]:
    """The trainer after its run, and the callback that holds the model to keep.

    ``params`` has the estimator's parameters as attributes, and ``encoded`` the rows of the sample.
    """
    device = resolve_device(params.device)
    # A user's modules draw on the global random states, so those are seeded and then restored.
    is_custom = any(module is not None for module in (params.encoder, params.head, params.projection_network))
    with standard_torch(), isolated_rng(design.seed, device) if is_custom else nullcontext():
        trainer, monitor = build_trainer(params, design, sample, encoded, class_weights, device)
        monitor.honour_restored_weights(trainer.train())
    return trainer, monitor


def build_trainer(
    params: Any, design: Design, sample: Sample, encoded: Rows, class_weights: Floats, device: torch.device
) -> tuple[SiftingTrainer, Monitor]:
    """The same, ready to run."""
    start, generator = make_generator(design.seed), make_generator(design.seed + 1, device)
    criterion, classes = get_criterion(params.constraint), sample.classes.tolist()
    held_out, training = _split(params, design, sample, encoded, class_weights)
    n_rows, n_effective = round(training.counts.sum()), training.effective_size(class_weights)
    batch_size, steps, decay, first_layer_rate = schedule(params, design, n_effective)
    layout = Layout.of(
        held_out.sizes + training.sizes,
        held_out.totals + training.totals,
        criterion.strata(classes, params.pos_label),
        class_weights,
        balance=params.balance_cells,
        batch_size=batch_size,
        device=device,
    )
    batches = layout.sampler(training, generator)
    predictor = Predictor(design, params.encoder, params.head, start).to(device)
    rows = DeviceRows(encoded, device, predictor.input_dtype)
    embedding = _try_predictor(predictor, rows[batches.rows[:2]], design)
    codebook = _build_codebook(params, embedding, layout.group_weights.shape, start)
    weights = loss_weights(params, steps, sample)
    reconstruction = Reconstruction(design.encoding, layout, start) if weights.reconstruction else None
    objective = Objective(
        predictor, codebook, weights, layout, make_generator(design.seed + 2, device), reconstruction
    )

    average = [WeightAverage(predictor)] if params.average else []
    if params.encoder is None and params.input_noise:
        strength = params.input_noise * (n_rows / n_effective) ** 0.5
        predictor.encoder[0].add_noise(strength, n_rows, generator)  # type: ignore[index]
    model = average[0].average if average else predictor
    targets = criterion.targets(classes, params.pos_label)
    monitor = Monitor(
        objective,
        model,
        rows,
        (held_out, training),
        class_weights,
        criterion,
        targets,
        params.keep_best,
        optimism=1.0 if len(held_out) else optimism(params, design, n_effective),
    )
    ramp_rounds = round(params.ramp_fraction * params.max_iter) if weights.onset == 1 else 0
    figure, patience = "code_accuracy" if weights.onset == 1 else "loss", params.n_iter_no_change
    stopping = EarlyStopping(lambda net: net.history[-1, figure], Stopper(patience), skip=max(ramp_rounds, 1))
    trainer = SiftingTrainer(
        objective,
        lambda n_steps: (rows[batch] for batch in batches(n_steps)),
        average=model if average else None,
        init_rounds=params.init_rounds,
        ramp_rounds=ramp_rounds,
        first_layer_rate=1 + weights.onset * (first_layer_rate - 1),
        max_epochs=params.max_iter + 1,
        steps_per_epoch=steps,
        lr=params.learning_rate,
        weight_decay=-math.expm1(-decay) / params.learning_rate,
        device=device,
        verbose=params.verbose,
        callbacks=[*average, monitor, *([stopping] if patience else [])],
        user_callbacks=params.callbacks,
    )
    return trainer, monitor


def _split(
    params: Any, design: Design, sample: Sample, encoded: Rows, class_weights: Floats
) -> list[Entries]:
    """The held-out and the training entries. All the entries of an uncertain row are on one side."""
    entries = Entries.of(sample, encoded)
    share = held_out_share(params, design, entries.effective_size(class_weights))
    return [
        part.spread(sample.groups.probabilities) for part in entries.hold_out(share, params.balance_cells)
    ]


def _try_predictor(predictor: Predictor, inputs: Any, design: Design) -> torch.Tensor:
    """Z for a few rows, having checked that a user's modules fit together."""
    predictor.eval()
    embedding = _try("encoder", predictor.embed, inputs)
    if embedding.shape[1:] != (design.n_components,):
        raise ValueError(
            f"encoder gives rows of shape {tuple(embedding.shape[1:])}, and n_components is "
            f"{design.n_components}. It must give one flat row of n_components values for each row of X."
        )
    width = _try("head", predictor.logits, embedding).shape[1]
    if width != design.n_classes:
        raise ValueError(f"head must give one logit for each of the {design.n_classes} classes of y.")
    return embedding


def _build_codebook(params: Any, embedding: torch.Tensor, shape: Any, start: torch.Generator) -> Codebook:
    n_in = embedding.shape[1]
    if params.projection_network is None:
        projection: torch.nn.Module = mlp([n_in, 4 * CODE_WIDTH, CODE_WIDTH], start)
    else:
        projection = user_module("projection_network", params.projection_network, n_in, CODE_WIDTH)
    width = _try("projection_network", projection.float().to(embedding.device).eval(), embedding).shape[1]
    return Codebook(projection, width, tuple(shape), start).to(embedding.device)


def _try(name: str, forward: Callable[[Any], torch.Tensor], inputs: Any) -> torch.Tensor:
    try:
        with torch.no_grad():
            return forward(inputs)
    except RuntimeError as error:
        raise ValueError(
            f"{name} failed on {inputs.dtype} rows of shape {tuple(inputs.shape[1:])}: {error}. A function "
            "of the input and output widths that returns a module always gets the right widths."
        ) from error
