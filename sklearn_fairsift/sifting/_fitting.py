"""One fit, from the sample to the fitted state: hold rows out, train, steer, calibrate and measure."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, Sample
from .._learning._calibration import fit_log_calibration
from .._maps import Pruning
from .._nn import isolated_rng, load_weights, resolve_device, standard_torch
from .._stats import Disparity, Estimate, Tally
from ._design import Design
from ._entries import Entries
from ._inference import Measured
from ._membership import clues_of, evidence, memberships
from ._monitor import Monitor
from ._settings import Settings
from ._steering import Steering
from ._training import build_trainer

#: Under "auto", the first share of the rows is held out, or the second if they can be learned by heart.
_HELD_OUT = (0.1, 0.2)
#: Steering and the reported gap rest on at most this many training entries, and as many held-out ones.
_MOST_ENTRIES = 20_000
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
        Tally.of_rows(sample).check_groups()
        encoded = design.encoding.rows(sample.X)
        entries = Entries.of(sample, encoded)
        share = _held_out_share(settings, design, len(entries))
        training, held_out = entries.split(share, balance=settings.recipe.is_guarded)
        held_out = held_out.thinned(_MOST_ENTRIES)
        probabilities = memberships(sample, training, clues_of(settings, design, encoded, device))
        strata = settings.criterion.strata(sample.classes.tolist(), settings.pos_label)
        strength = evidence(training, strata) if sample.groups.n_groups > 1 else 0.0
        settings = replace(settings, lambda_sift=strength * settings.lambda_sift)
        parts = training.spread(probabilities), held_out.spread(probabilities)
        trainer, monitor, layer = build_trainer(
            settings,
            design,
            encoded,
            parts,
            sample,
            class_weights,
            device,
        )
        monitor.honour_restored_weights(trainer.train())
        history = [{"round": i, **{k: row[k] for k in _HISTORY}} for i, row in enumerate(trainer.history)]
        return _finish(monitor, layer, parts, held_out, history)


def _held_out_share(settings: Settings, design: Design, n_rows: int) -> float:
    if isinstance(settings.validation_fraction, str):
        share = _HELD_OUT[settings.encoder is not None or design.encoding.width > n_rows]
        return min(share, _MOST_ENTRIES / n_rows)
    return settings.validation_fraction or 0.0


def _finish(
    monitor: Monitor,
    layer: str,
    parts: tuple[Entries, Entries],
    held_out: Entries,
    history: list[dict[str, float]],
) -> Fitted:
    """Steer the kept model, and judge it on ``held_out``, which has one entry for each row."""
    model, kept, class_weights = monitor.model, monitor.kept, monitor.class_weights
    load_weights(model, kept.weights)

    def measure(entries: Entries) -> Measured:
        measured = Measured.of(entries, model, monitor.rows, layer)
        return measured.pruned(model, kept.pruning, monitor.rows.device)

    seen = measure(parts[0].thinned(_MOST_ENTRIES) if layer else monitor.training)
    judged, weights = measure(held_out) if len(held_out) else seen.take(slice(0)), dict(kept.weights)
    if layer:
        temperature = _temperature(seen, judged, class_weights)
        steering = Steering.of(model, monitor.objective, kept.pruning, seen, temperature, class_weights)
        move, logits = steering.cross_fit(seen, judged, parts[1].thinned(_MOST_ENTRIES), parts[0].sizes)
        seen, judged = replace(seen, logits=steering.logits(seen, move)), replace(judged, logits=logits)
        for name, change in zip((f"{layer}.weight", f"{layer}.bias"), steering.change(move), strict=True):
            weights[name] = (weights[name] + change).astype(weights[name].dtype)

    predicted = judged.logits.argmax(axis=1)
    tally = monitor.tally(held_out, predicted)
    gap = Estimate() if tally is None else Disparity.of(tally, monitor.measures).gap()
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
