"""One fit, from the sample to the fitted state: hold rows out, train, steer, calibrate and measure."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse

from .._data import Floats, RawEncoding, Rows, Sample, TableEncoding
from .._learning._calibration import fit_log_calibration
from .._learning._folds import deal_folds
from .._maps import Pruning
from .._nn import DeviceRows, isolated_rng, load_weights, make_generator, resolve_device, standard_torch
from .._stats import Disparity, Estimate, Tally
from ._design import Design, blocks_of
from ._entries import Entries
from ._inference import Measured
from ._last_layer import find_last_layer, recording
from ._membership import certainty, evidence, memberships
from ._monitor import Monitor
from ._networks import Predictor
from ._settings import Settings
from ._steering import Steering, trust_in
from ._training import build_trainer, try_predictor

#: Under "auto", the first share of the rows is held out, or the second if they can be learned by heart.
_HELD_OUT = (0.1, 0.2)
#: Steering and the reported gap rest on at most this many training entries, and as many held-out ones.
_MOST_ENTRIES = 20_000
#: Each held-out row is judged under a move that was fitted without its fold.
_FOLDS = 3
#: In calibration the training rows count as this many held-out ones, which matters only where there are
#: hardly any. More would make the model too sure, since it fits its training rows too well.
_CALIBRATION_PRIOR = 3
#: This many rows with a random label join them, as in Platt scaling, so that a few lucky rows prove little.
_CALIBRATION_DOUBT = 2
#: The least and the most that the logits are multiplied by, so that separable classes leave them finite.
_SLOPES = (0.1, 10.0)
_HISTORY = ("loss", "accuracy", "gap", "code_accuracy", "train_loss")


@dataclass(frozen=True)
class Fitted:
    weights: dict[str, NDArray[Any]]
    pruning: Pruning
    temperature: float
    gap: Estimate
    history: list[dict[str, float]]
    kept_round: int
    is_constant: bool


def fit(settings: Settings, design: Design, sample: Sample, class_weights: Floats) -> Fitted:
    """Train and measure the networks of a design."""
    device = resolve_device(settings.device)
    # A user's modules draw on the global random states, so those are seeded and then restored.
    is_custom = any(
        part is not None for part in (settings.encoder, settings.head, settings.projection_network)
    )
    with standard_torch(), isolated_rng(design.seed, device) if is_custom else nullcontext():
        encoded = design.encoding.rows(sample.X)
        entries = Entries.of(sample, encoded)
        share = _held_out_share(settings, design, len(entries))
        training, held_out = entries.split(share, balance=settings.recipe.is_guarded)
        held_out = held_out.thinned(_MOST_ENTRIES)
        probabilities = memberships(sample, training, _clues(settings, design, encoded, device))
        strata = settings.criterion.strata(sample.classes.tolist(), settings.pos_label)
        strength = evidence(training, strata) if sample.groups.n_groups > 1 else 0.0
        settings = replace(settings, lambda_sift=strength * settings.lambda_sift)
        parts = training.spread(probabilities), held_out.spread(probabilities)
        trainer, monitor, layer = build_trainer(
            settings,
            design,
            encoded,
            parts,
            sample.classes.tolist(),
            class_weights,
            certainty(sample),
            device,
        )
        monitor.honour_restored_weights(trainer.train())
        history = [{"round": i, **{k: row[k] for k in _HISTORY}} for i, row in enumerate(trainer.history)]
        return _finish(monitor, layer, sample, parts, held_out, history)


def _held_out_share(settings: Settings, design: Design, n_rows: int) -> float:
    if isinstance(settings.validation_fraction, str):
        return _HELD_OUT[settings.encoder is not None or design.encoding.width > n_rows]
    return settings.validation_fraction or 0.0


def _finish(
    monitor: Monitor,
    layer: str,
    sample: Sample,
    parts: tuple[Entries, Entries],
    held_out: Entries,
    history: list[dict[str, float]],
) -> Fitted:
    """Steer the kept model, and judge it on ``held_out``, which has the groups as they were given."""
    model, kept, class_weights, objective = (
        monitor.model,
        monitor.kept,
        monitor.class_weights,
        monitor.objective,
    )
    load_weights(model, kept.weights)

    def measure(entries: Entries) -> Measured:
        return Measured.of(entries, model, monitor.rows, layer).pruned(
            model, kept.pruning, monitor.rows.device
        )

    seen = measure(parts[0].thinned(_MOST_ENTRIES) if layer else monitor.training)
    judged = measure(held_out) if len(held_out) else seen.take(slice(0))
    weights = dict(kept.weights)
    if layer:
        spread = parts[1].thinned(_MOST_ENTRIES)
        order = np.argsort(held_out.rows)
        places = order[np.searchsorted(held_out.rows, spread.rows, sorter=order)]
        unseen = replace(judged.take(places), entries=spread)
        temperature, strength = _temperature(seen, judged, class_weights), objective.weights.steering
        steering = Steering.of(
            model, objective.layout, kept.pruning, seen, temperature, strength, class_weights
        )

        def solve(rows: Measured) -> Floats:
            return steering.solve(seen, rows, trust_in(rows, seen, parts[0].sizes))

        logits, n_folds = judged.logits.copy(), min(_FOLDS, len(np.unique(held_out.units)))
        if n_folds:
            folds = deal_folds(held_out.cells, held_out.units, n_folds, np.random.default_rng(0))
            for is_judged in (folds == fold for fold in range(n_folds)):
                logits[is_judged] = steering.logits(
                    judged.take(is_judged), solve(unseen.take(~is_judged[places]))
                )
        move = solve(unseen)
        seen, judged = replace(seen, logits=steering.logits(seen, move)), replace(judged, logits=logits)
        for name, change in zip((f"{layer}.weight", f"{layer}.bias"), steering.change(move), strict=True):
            weights[name] = (weights[name] + change).astype(weights[name].dtype)

    predicted, gap = judged.logits.argmax(axis=1), Estimate()
    if len(held_out) and sample.groups.n_groups > 1:
        rows = replace(replace(sample, table=None).take(held_out.rows), weights=held_out.weights)
        gap = Disparity.of(Tally.of(rows, predicted, len(sample.classes)), monitor.measures).gap()
    is_constant = len(np.union1d(predicted, seen.logits.argmax(axis=1))) == 1
    temperature = _temperature(seen, judged, class_weights)
    return Fitted(weights, kept.pruning, temperature, gap, history, kept.round, is_constant)


def _temperature(seen: Measured, unseen: Measured, class_weights: Floats) -> float:
    """What the logits must be divided by for the least log-loss, mostly on held-out rows."""
    seen = seen.take(slice(None, None, len(seen.entries) // 500 + 1))
    n_unseen = unseen.entries.effective_size(class_weights)
    counts = (_CALIBRATION_PRIOR, n_unseen) if n_unseen else (len(seen.entries), 0)
    parts = (seen, unseen)
    weights = np.concatenate(
        [n * p.entries.task_weights(class_weights) for n, p in zip(counts, parts, strict=True)]
    )
    logits = np.concatenate([part.logits for part in parts], dtype=np.float64).T
    is_own = np.concatenate([part.entries.labels for part in parts]) == np.arange(len(logits))[:, None]
    doubt = _CALIBRATION_DOUBT / (_CALIBRATION_DOUBT + sum(counts))
    observed = (1 - doubt) * is_own + doubt / len(logits)
    return 1 / float(fit_log_calibration(logits, observed, weights, slopes=_SLOPES, biased=False)[0])


def _clues(
    settings: Settings, design: Design, encoded: Rows, device: torch.device
) -> Callable[[NDArray[np.intp]], Any]:
    """What a linear model may read of some rows: their numbers and categories, or an encoder's features."""
    encoding = design.encoding

    def of_table(rows: NDArray[np.intp]) -> Any:
        assert isinstance(encoding, TableEncoding)
        block = encoded[rows]
        tokens = block[:, encoding.n_numbers :].astype(np.intp)
        parts = np.ones(tokens.size), tokens.ravel(), tokens.shape[1] * np.arange(len(rows) + 1)
        one_hot = sparse.csr_array(parts, shape=(len(rows), len(encoding.token_counts)))
        return sparse.hstack([block[:, : encoding.numbers.n_plain], one_hot])

    def of_encoder(rows: NDArray[np.intp]) -> Any:
        with isolated_rng(design.seed, device), torch.no_grad():
            predictor = Predictor(design, settings.encoder, settings.head, make_generator(0)).to(device)
            source = DeviceRows(encoded, device, predictor.input_dtype, keep=False)
            chosen = torch.as_tensor(rows, device=device)
            try_predictor(predictor, source[chosen[:2]], design.n_classes)
            with recording(predictor.get_submodule(find_last_layer(predictor, source[chosen[:2]]))) as calls:
                for block in blocks_of(encoded, len(rows)):
                    predictor.embed(source[chosen[block]])
        return torch.cat(calls).cpu().numpy()

    if isinstance(encoding, TableEncoding):
        return of_table
    if isinstance(encoding, RawEncoding) and (
        encoding.keys or len(encoded.shape) != 2 or encoded.dtype.kind != "f"
    ):
        return of_encoder
    return encoded.__getitem__
