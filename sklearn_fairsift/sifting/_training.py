"""One fit: put the networks, batches, losses and callbacks together from the estimator's parameters."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from .._criteria import get_criterion
from .._data import Sample
from .._nn import (
    CellSampler,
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
from ._cells import Layout, held_out_sizes, sort_by_cell
from ._design import Design
from ._monitor import Monitor
from ._networks import CODE_WIDTH, Codebook, Predictor, user_module
from ._objective import Objective, Weights
from ._phases import SiftingTrainer

#: Under "auto", the first layer moves as far in a round as this many steps at full speed would take it.
_FIRST_LAYER_STEPS = 6
#: In longer rounds than this the gap term builds up enough to pay for a dimension that carries the groups,
#: so the bottleneck grows with them.
_SHORT_ROUND = 50
#: Under "auto", a round has ``_STEPS_SCALE * rows ** _STEPS_POWER`` steps, within ``_STEPS_RANGE``: more rows
#: repay more steps, though less than in proportion.
_STEPS_SCALE, _STEPS_POWER, _STEPS_RANGE = 0.018, 0.75, (12, 300)


def train(params: Any, design: Design, sample: Sample) -> tuple[SiftingTrainer, Monitor]:
    """The trainer after its run, and the callback that holds the model to keep.

    ``params`` has the estimator's parameters as attributes.
    """
    device = resolve_device(params.device)
    # A user's modules draw on the global random states, so those are seeded and then restored.
    is_custom = any(module is not None for module in (params.encoder, params.head, params.projection_network))
    with standard_torch(), isolated_rng(design.seed, device) if is_custom else nullcontext():
        trainer, monitor = build_trainer(params, design, sample, device)
        monitor.honour_restored_weights(trainer.train())
    return trainer, monitor


def build_trainer(
    params: Any, design: Design, sample: Sample, device: torch.device
) -> tuple[SiftingTrainer, Monitor]:
    """The same, ready to run."""
    start, generator = make_generator(design.seed), make_generator(design.seed + 1, device)
    criterion, classes = get_criterion(params.constraint), sample.classes.tolist()
    everything = sort_by_cell(sample.cells, design.seed)
    totals = everything.sizes
    held_out, training = everything.split(
        held_out_sizes(totals, params.validation_fraction or 0, params.balance_cells)
    )
    strata = criterion.strata(classes, params.pos_label)
    options = {"balance": params.balance_cells, "batch_size": params.batch_size, "device": device}
    layout = Layout.of(training.sizes, totals, strata, **options)
    batches = CellSampler.fixed(training.rows, training.sizes, layout.cells, generator)
    predictor = Predictor(design, params.encoder, params.head, start).to(device)
    rows = DeviceRows(design.encoding.rows(sample.X), device, predictor.input_dtype)
    embedding = _try_predictor(predictor, rows[batches.rows[:2]], design)
    codebook = _build_codebook(params, embedding, layout.group_weights.shape, start)
    steps = _steps_per_round(params.steps_per_round, len(training.rows))
    weights = _weights(params, steps, has_groups=totals.shape[1] > 1)
    objective = Objective(predictor, codebook, weights, layout, generator)

    average = [WeightAverage(predictor)] if params.average else []
    if params.encoder is None and params.input_noise:
        predictor.encoder[0].add_noise(params.input_noise, len(training.rows), generator)  # type: ignore[index]
    model = average[0].average if average else predictor
    targets = criterion.targets(classes, params.pos_label)
    monitor = Monitor(objective, model, rows, (held_out, training), criterion, targets, params.keep_best)
    ramp_rounds = round(params.ramp_fraction * params.max_iter) if weights.sifts else 0
    figure, patience = "code_accuracy" if weights.sifts else "loss", params.n_iter_no_change
    stopping = EarlyStopping(lambda net: net.history[-1, figure], Stopper(patience), skip=max(ramp_rounds, 1))
    passes_per_step = min(1, params.batch_size / len(training.rows))
    first_layer_rate = params.first_layer_rate
    if first_layer_rate == "auto":
        first_layer_rate = min(1, _FIRST_LAYER_STEPS / steps)
    trainer = SiftingTrainer(
        objective,
        lambda n_steps: (rows[batch] for batch in batches(n_steps)),
        average=model if average else None,
        init_rounds=params.init_rounds,
        ramp_rounds=ramp_rounds,
        first_layer_rate=first_layer_rate if params.encoder is None and weights.sifts else 1,
        max_epochs=params.max_iter + 1,
        steps_per_epoch=steps,
        lr=params.learning_rate,
        weight_decay=-math.expm1(-params.alpha * passes_per_step) / params.learning_rate,
        device=device,
        verbose=params.verbose,
        callbacks=[*average, monitor, *([stopping] if patience else [])],
        user_callbacks=params.callbacks,
    )
    return trainer, monitor


def _weights(params: Any, steps_per_round: int, has_groups: bool) -> Weights:
    dial = params.lambda_sift if has_groups else 0.0
    return Weights(
        align=params.lambda_align,
        margin_weight=params.lambda_margin,
        margin=params.margin,
        codebook=dial * params.codebook_weight,
        kernel=dial * params.kernel_weight,
        gap=dial * params.gap_weight,
        bottleneck=dial * params.bottleneck * max(1, steps_per_round / _SHORT_ROUND),
        train_head=params.train_head,
    )


def _steps_per_round(given: Any, n_rows: int) -> int:
    return int(np.clip(_STEPS_SCALE * n_rows**_STEPS_POWER, *_STEPS_RANGE) if given == "auto" else given)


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
