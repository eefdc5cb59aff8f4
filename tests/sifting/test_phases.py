"""What each phase of Algorithm 1 minimises, what it leaves alone, and when the rounds stop."""

import copy
from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.metrics import log_loss
from torch import nn

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift._data import Table, read_sample
from sklearn_fairsift._nn import EarlyStopping, StopTraining
from sklearn_fairsift._stopping import Stopper
from sklearn_fairsift.sifting._design import Design
from sklearn_fairsift.sifting._entries import Entries
from sklearn_fairsift.sifting._settings import RECIPES, Settings
from sklearn_fairsift.sifting._training import build_trainer

RNG = np.random.default_rng(0)
GROUPS, Y = np.arange(240) % 3, np.arange(240) // 3 % 2
X = RNG.normal(size=(240, 4)) + np.c_[GROUPS, Y, GROUPS, Y]


def trainer_for(model):
    settings, sample = Settings.of(model.get_params()), read_sample(Table(X), Y, GROUPS)
    design = Design.fit(settings, sample, np.arange(4), np.arange(0), seed=0)
    rows = design.encoding.rows(sample.X)
    parts = [part.spread(None) for part in Entries.of(sample, rows).split(0.1, balance=False)]
    trainer, _, _ = build_trainer(settings, design, rows, parts, sample, np.ones(2), torch.device("cpu"))
    return trainer.initialize()


def with_batch_norm(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 6), nn.BatchNorm1d(6), nn.Linear(6, n_out))


def moved_by(trainer, phase):
    parts = {**trainer.parts, "G": trainer.objective.codebook.projection}
    before = copy.deepcopy({name: part.state_dict() for name, part in parts.items()})
    codes = trainer.objective.codebook.codes.detach().clone()
    getattr(trainer, phase)(3)
    moved = {n for n, p in parts.items() if any(not v.equal(before[n][k]) for k, v in p.state_dict().items())}
    return moved | (set() if codes.equal(trainer.objective.codebook.codes) else {"C"})


@pytest.mark.parametrize("make", [IterativeSifting, IterativeSifting.from_paper])
@pytest.mark.parametrize("network", [None, with_batch_norm])
@pytest.mark.parametrize(("train_head", "sifted", "refined"), [(True, "FH", "HGC"), (False, "F", "GC")])
def test_each_phase_moves_its_own_parts_and_no_others(make, network, train_head, sifted, refined):
    networks = dict.fromkeys(["encoder", "head", "projection_network"], network)
    trainer = trainer_for(make(train_head=train_head, alpha=1.0, **networks))
    assert moved_by(trainer, "initialise") == set("FHGC")
    for _ in range(2):  # by the second time, every part has momentum that could move it
        assert moved_by(trainer, "sift") == set(sifted)
        assert moved_by(trainer, "refine") == set(refined)


@pytest.mark.parametrize("train_head", [True, False])
def test_equations_6_to_8(train_head):
    weights = {"lambda_align": 0.7, "lambda_margin": 0.3, "lambda_sift": 2.5, "margin": 4.0}
    trainer = trainer_for(IterativeSifting.from_paper(train_head=train_head, **weights))
    objective, inputs = trainer.objective, next(trainer.batches(1))
    with torch.no_grad():
        z = objective.predictor.encoder(inputs)
        logits, projected = objective.predictor.head(z).numpy(), objective.codebook.projection(z).numpy()
        codes = objective.codebook.codes[0].numpy()
    distances = np.linalg.norm(projected[:, None] - codes, axis=2)
    task = log_loss(objective.layout.labels, softmax(logits.astype(float), 1))
    align = np.mean(distances[np.arange(len(z)), objective.layout.groups] ** 2)
    margin = sum(max(0, 4 - np.linalg.norm(a - b)) for a, b in permutations(codes, 2))
    codebook, sift = 0.7 * align + 0.3 * margin, 2.5 * RECIPES["paper"].sift * distances.var(axis=1).mean()

    assert min(task, align, margin, sift) > 0.01
    assert objective.joint_loss(inputs).item() == pytest.approx(task + codebook, rel=1e-5)
    assert objective.sifting_loss(inputs).item() == pytest.approx(task * train_head + sift, rel=1e-5)
    assert objective.refinement_loss(inputs).item() == pytest.approx(task * train_head + codebook, rel=1e-5)


def test_the_default_minimises_the_sifting_loss():
    """Nothing else in equation 7 reads the codes."""
    objective = (trainer := trainer_for(IterativeSifting())).objective
    objective.sifting_loss(next(trainer.batches(1))).backward()
    assert objective.codebook.codes.grad.abs().max() > 0


def test_parameters_that_the_user_froze_stay_frozen():
    encoder = with_batch_norm(4, 8)
    encoder[0].requires_grad_(False)
    model = IterativeSifting(encoder=encoder, max_iter=2, random_state=0).fit(X, Y, sensitive_features=GROUPS)
    assert np.array_equal(model.weights_["encoder.0.weight"], encoder[0].weight)
    assert not np.array_equal(model.weights_["encoder.2.weight"], encoder[2].weight.detach())


@pytest.mark.parametrize(
    ("figures", "ramp_rounds", "stops"),
    [
        ([0.9, 0.5, 0.6], 0, False),
        ([0.9, 0.5, 0.6, 0.5], 0, True),
        ([0.9, 0.5, 0.6, 0.4, 0.6], 0, False),
        ([0.1, 0.5, 0.6], 0, False),  # initialisation sets no record
        ([0.9, 0.1, 0.6, 0.5, 0.6], 2, False),  # nor does the ramp
    ],
)
def test_the_stopping_rule(figures, ramp_rounds, stops):
    stopping = EarlyStopping(lambda net: net.history[-1], Stopper(2), skip=max(ramp_rounds, 1))
    try:
        for n_rounds in range(1, len(figures) + 1):
            stopping.on_epoch_end(SimpleNamespace(history=figures[:n_rounds]))
    except StopTraining:
        assert stops
    else:
        assert not stops


def test_the_papers_fit_stops_by_its_own_history():
    model = IterativeSifting.from_paper(max_iter=1000, filter_input=True, random_state=0).fit(
        X, Y, sensitive_features=GROUPS
    )
    assert [row["round"] for row in model.history_] == list(range(model.n_iter_ + 1))
    assert np.argmin([row["code_accuracy"] for row in model.history_[1:]]) + 1 == model.n_iter_ - 80
