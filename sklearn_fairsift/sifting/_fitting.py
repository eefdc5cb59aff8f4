"""One fit: hold rows out, run Algorithm 1, correct the last layer, calibrate and evaluate."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from scipy.special import log_softmax
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import nn

from .._data import Codes, Floats, Sample
from .._data._typing import AnyArray
from .._maps import Pruning
from .._nn import (
    DeviceRows,
    Trainer,
    floats,
    isolated_rng,
    make_generator,
    resolve_device,
    save_weights,
    standard_torch,
)
from .._stats import ContingencyTable, Disparity, Estimate, RateDefinitions, largest_gap
from ..exceptions import DivergenceError
from ._algorithm import Objective, iterative_sifting, nearest_codes
from ._batches import Layout, Subset, choose_validation_rows, distinct_rows
from ._first_layer import FirstLayer
from ._membership import certainty, linear_features, support, with_inferred_groups
from ._networks import (
    Codebook,
    Predictor,
    check_predictor,
    embed_rows,
    embed_with_features,
    find_last_layer,
    head_logits,
)
from ._postprocess import CorrectionProblem, Outputs, correct_last_layer, fit_temperature
from ._regularizers import (
    AuxiliaryProbe,
    RegularisedObjective,
    SlowFirstLayer,
    WeightAverage,
    make_sketch,
    regularisation_strength,
)
from ._settings import MAX_CORRECTION_ROWS, Design, Settings

#: This many rows give a round's principal directions, and its accuracy to a point, and cost little.
MAX_EVALUATION_ROWS = 2000
HISTORY_COLUMNS = ("loss", "accuracy", "gap", "code_accuracy", "train_loss")


class FitResult(NamedTuple):
    weights: dict[str, AnyArray]
    pruning: Pruning
    temperature: float
    gap: Estimate
    history: list[dict[str, float]]
    kept_round: int
    is_constant: bool


@dataclass(frozen=True)
class TrainingData:
    """The encoded rows ``X``, the ``sample`` as it was given, and its parts, with any groups inferred."""

    X: DeviceRows
    sample: Sample
    training: Subset
    validation: Subset
    class_weights: Floats
    strata: Codes
    definitions: RateDefinitions

    def contingency_table(self, rows: Subset, predicted: Codes) -> ContingencyTable | None:
        """Of these decisions, by the groups as they were given. None if the rows cannot compare them."""
        if not len(rows) or self.sample.groups.n_groups < 2:
            return None
        given = replace(rows.sample, groups=self.sample.groups.take(rows.positions))
        table = ContingencyTable.from_outputs(given, predicted, len(given.classes))
        try:
            table.check_groups()
        except ValueError:  # too few rows to tell probable groups apart
            return None
        return table


def fit_networks(settings: Settings, design: Design, sample: Sample, class_weights: Floats) -> FitResult:
    """Train and evaluate the networks of a design."""
    device = resolve_device(settings.device)
    ContingencyTable.from_rows(sample).check_groups()
    # A user's modules draw on the global random states, so those are seeded and then restored.
    networks = (settings.encoder, settings.head, settings.projection_network)
    is_custom = any(network is not None for network in networks)
    with standard_torch(), isolated_rng(design.seed, device) if is_custom else nullcontext():
        init_generator = make_generator(design.seed)
        predictor = Predictor(design, settings.encoder, settings.head, init_generator).to(device)
        X = DeviceRows(design.encoding.rows(sample.X), device, predictor.input_dtype)
        rows = distinct_rows(sample, X.source)
        first_rows = X[torch.as_tensor(rows.positions[:2], device=device)]
        first_embeddings = check_predictor(predictor, first_rows, design.n_classes)
        last_layer = find_last_layer(predictor, first_rows)

        fraction = settings.choose_validation_fraction(design.encoding, len(rows))
        is_held = choose_validation_rows(rows, fraction, balance=settings.recipe.is_regularised)
        features = partial(linear_features, design.encoding, X, predictor, last_layer)
        rows = with_inferred_groups(rows, ~is_held, features)
        classes = sample.classes.tolist()
        data = TrainingData(
            X=X,
            sample=sample,
            training=rows.take_reweighted(~is_held),
            validation=rows.take_reweighted(is_held).subsample(MAX_CORRECTION_ROWS),
            class_weights=class_weights,
            strata=settings.criterion.strata(classes, settings.pos_label),
            definitions=RateDefinitions.from_criterion(settings.criterion, classes, settings.pos_label),
        )

        # Without two groups there is nothing to sift, and with few known ones little to sift by.
        scale = support(data.training, data.strata) if sample.groups.n_groups > 1 else 0.0
        settings = replace(settings, lambda_sift=scale * settings.lambda_sift)
        if not settings.lambda_sift * settings.recipe.correction_weight:
            last_layer = None
        elif last_layer is None:
            predictor.add_mixer(device)
            last_layer = "mixer"

        layout = Layout.from_cells(
            data.training.sizes + data.validation.sizes,
            data.training.totals,
            data.strata,
            class_weights,
            balance=settings.recipe.is_regularised,
            batch_size=settings.choose_batch_size(design.encoding),
            device=device,
        )
        n_strata, n_groups = layout.group_weights.shape
        codebook = Codebook(settings.projection_network, first_embeddings, n_strata, n_groups, init_generator)
        objective = Objective(predictor, codebook.to(device), layout, settings)
        evaluation, history = _train(objective, design, data, last_layer, init_generator)
        return _finish(evaluation, history, last_layer)


def _train(
    objective: Objective,
    design: Design,
    data: TrainingData,
    last_layer: str | None,
    init_generator: torch.Generator,
) -> tuple["Evaluation", list[dict[str, float]]]:
    """Add the recipe's regularisers to the paper's ``objective``, and run Algorithm 1."""
    predictor = objective.predictor
    layout = objective.layout
    settings = objective.settings
    recipe = settings.recipe
    n_rows = data.training.effective_size(data.class_weights)
    batch_size = settings.choose_batch_size(design.encoding)
    steps_per_round = settings.choose_steps_per_round(n_rows, batch_size)
    decay = settings.choose_decay(design.encoding, min(1, batch_size / n_rows), steps_per_round)
    generator = make_generator(design.seed + 1, layout.device)
    sampler = layout.sampler(data.training, generator)

    # Every module is given to the trainer, so that a callback which restores weights restores them all.
    modules: list[nn.Module] = [predictor, objective.codebook]
    callbacks: list[Callback] = []
    model = predictor
    if recipe.is_regularised:
        averaging = WeightAverage(predictor)
        callbacks.append(averaging)
        model = averaging.average
        modules.append(model)
    if recipe.is_regularised and settings.encoder is None:
        # Unequal weights make the rows count as fewer, which calls for more noise.
        strength = (len(data.training) / n_rows) ** 0.5
        cast(FirstLayer, predictor.get_submodule("encoder.0")).add_noise(
            strength, len(data.training), generator
        )
    param_groups = []
    if recipe.slows_first_layer and settings.encoder is None:
        param_groups.append(("0.encoder.0.*", {"lr": settings.learning_rate}))
        callbacks.append(SlowFirstLayer(steps_per_round, regularisation_strength(settings)))
    # At lambda_sift=0, only this objective keeps the initialisation from teaching the encoder the groups.
    if recipe.is_regularised or settings.bottleneck or settings.lambda_sift == 0:
        sketch = None
        if recipe.reconstruction_weight:
            sketch = make_sketch(design.encoding, init_generator).to(layout.device)
        probe = None
        if last_layer is not None:
            layer = cast(nn.Linear, predictor.get_submodule(last_layer))
            probe = AuxiliaryProbe(layer, layout, init_generator)
            modules.append(probe)
        objective = RegularisedObjective(
            **vars(objective),
            steps_per_round=steps_per_round,
            certainty=certainty(data.sample),
            generator=make_generator(design.seed + 2, layout.device),
            probe=probe,
            sketch=sketch,
        )

    evaluation = Evaluation(objective, model, data)
    trainer = Trainer(
        nn.ModuleList(modules),
        lambda n_steps: (data.X[batch] for batch in sampler(n_steps)),
        max_epochs=settings.max_iter + 1,
        steps_per_epoch=steps_per_round,
        lr=settings.learning_rate,
        weight_decay=-math.expm1(-decay) / settings.learning_rate,
        device=layout.device,
        verbose=settings.verbose,
        callbacks=[*callbacks, evaluation],
        user_callbacks=settings.callbacks,
    )
    trainer.optimizer__param_groups = param_groups
    with trainer.fitting():
        iterative_sifting(objective, trainer, steps_per_round)
    history = [
        {"round": index} | {name: row[name] for name in HISTORY_COLUMNS}
        for index, row in enumerate(trainer.history)
    ]
    return evaluation, history


def _finish(evaluation: "Evaluation", history: list[dict[str, float]], last_layer: str | None) -> FitResult:
    """Prune the trained model, correct its last layer, calibrate it, and measure its gap."""
    data = evaluation.data
    settings = evaluation.objective.settings
    weights = save_weights(evaluation.model)
    pruning = evaluation.prune()
    kept = history[-1]
    if settings.callbacks:  # one may have restored an earlier round, whose loss tells which
        loss = evaluation.loss(evaluation.outputs(evaluation.history_rows, pruning))
        kept = min(reversed(history), key=lambda row: abs(row["loss"] - loss))

    training_rows = data.training.subsample(MAX_CORRECTION_ROWS if last_layer else MAX_EVALUATION_ROWS)
    training = evaluation.outputs(training_rows, pruning, last_layer)
    if len(data.validation):
        validation = evaluation.outputs(data.validation, pruning, last_layer)
    else:
        validation = training.take(np.zeros(len(training_rows), dtype=bool))
    if last_layer is not None:
        problem = CorrectionProblem(
            predictor=evaluation.model,
            layout=evaluation.objective.layout,
            weight=settings.lambda_sift * settings.recipe.correction_weight / certainty(data.sample) ** 2,
            class_weights=data.class_weights,
            temperature=fit_temperature(training, validation, data.class_weights),
            directions=pruning.components[pruning.components.any(axis=1)],
            training_sizes=data.training.sizes,
        )
        correction = correct_last_layer(problem, training, validation)
        weights[f"{last_layer}.weight"] += correction.weight
        weights[f"{last_layer}.bias"] += correction.bias
        training = correction.training
        validation = correction.validation

    predicted = validation.logits.argmax(axis=1)
    table = data.contingency_table(validation.rows, predicted)
    return FitResult(
        weights=weights,
        pruning=pruning,
        temperature=fit_temperature(training, validation, data.class_weights),
        gap=Estimate() if table is None else Disparity.from_table(table, data.definitions).gap(),
        history=history,
        kept_round=int(kept["round"]),
        is_constant=len(np.union1d(predicted, training.logits.argmax(axis=1))) == 1,
    )


class Evaluation(Callback):
    """After each round, adds figures on the validation rows to the history. ``model`` is what is kept."""

    def __init__(self, objective: Objective, model: Predictor, data: TrainingData) -> None:
        self.objective = objective
        self.model = model
        self.data = data
        self.pruning_rows = data.training.subsample(MAX_EVALUATION_ROWS)
        self.history_rows = data.validation.subsample(MAX_EVALUATION_ROWS) or self.pruning_rows

    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        net.module_.eval()
        rows = self.history_rows
        outputs = self.outputs(rows, self.prune())
        predicted = outputs.logits.argmax(axis=1)
        is_right = predicted == rows.sample.labels
        table = self.data.contingency_table(rows, predicted)
        loss = self.loss(outputs)
        net.record_loss("valid_loss", loss)
        net.history.record("loss", loss)
        net.history.record("accuracy", float(rows.task_weights(self.data.class_weights)[is_right].sum()))
        net.history.record(
            "gap", np.nan if table is None else largest_gap(table.rate_values(self.data.definitions))
        )
        net.history.record("code_accuracy", self.code_accuracy(outputs))

    def prune(self) -> Pruning:
        """The directions of the embedding to keep, which without a bottleneck are all."""
        settings = self.objective.settings
        if not settings.bottleneck:
            return Pruning.none(self.model.width)
        rows = self.pruning_rows
        embedding = _check_finite(embed_rows(self.model, self.data.X, rows.positions))
        weights = rows.weights / rows.weights.sum()
        return Pruning.from_embedding(embedding, weights, regularisation_strength(settings))

    def outputs(self, rows: Subset, pruning: Pruning, layer: str | None = None) -> Outputs:
        embedding, features = embed_with_features(self.model, self.data.X, rows.positions, layer)
        pruned = pruning.prune(_check_finite(embedding))
        return Outputs(rows, features, pruned, head_logits(self.model, pruned, self.data.X.device))

    def loss(self, outputs: Outputs) -> float:
        rows = outputs.rows
        log_likelihoods = log_softmax(outputs.logits, axis=1)[np.arange(len(rows)), rows.sample.labels]
        return float(-log_likelihoods @ rows.task_weights(self.data.class_weights))

    def code_accuracy(self, outputs: Outputs) -> float:
        """How often a row's nearest code is its own group's, with the groups counting equally."""
        rows = outputs.rows
        layout = self.objective.layout
        n_strata, n_groups = layout.group_weights.shape
        if n_groups < 2:
            return np.nan
        # The codebook follows the latest weights, and not their average.
        if self.model is self.objective.predictor:
            embedding = outputs.features
        else:
            embedding = embed_rows(self.objective.predictor, self.data.X, rows.positions)
        strata = rows.sample.labels if n_strata > 1 else np.zeros_like(rows.sample.labels)
        nearest = nearest_codes(
            self.objective.codebook,
            torch.as_tensor(embedding, device=layout.device),
            torch.as_tensor(strata, device=layout.device),
            has_code=layout.group_weights > 0,
        )
        members = rows.membership
        is_right = nearest.cpu().numpy()[members.rows] == members.cells % n_groups
        recalls = np.bincount(members.cells[is_right], members.shares[is_right], rows.totals.size)
        # A cell with no validation row counts neither way.
        by_cell = np.stack([recalls.reshape(rows.totals.shape), rows.totals > 0], axis=2)
        right, present = layout.pool(floats(by_cell, layout.device)).unbind(dim=2)
        return float(layout.mean(right) / layout.mean(present))


def _check_finite(embedding: AnyArray) -> AnyArray:
    if not np.isfinite(embedding).all():
        raise DivergenceError("Training diverged: the embedding is not finite. Lower learning_rate.")
    return embedding
