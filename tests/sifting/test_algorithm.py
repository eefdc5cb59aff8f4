"""Algorithm 1: its equations, what each phase minimises and leaves alone, and when the rounds stop."""

import copy
from itertools import groupby, permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import log_loss
from skorch.callbacks import Callback
from torch import nn

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift._nn import floats
from sklearn_fairsift.sifting._algorithm import align_loss, margin_loss, sift_loss, task_loss

GROUPS = np.arange(240) % 3
Y = np.arange(240) // 3 % 2
X = np.random.default_rng(0).normal(size=(240, 4)) + np.c_[GROUPS, Y, GROUPS, Y]
#: The names of F, H, G and C in the module that a callback sees.
PARTS = {"F": "0.encoder", "H": "0.head", "G": "1.projection", "C": "1.codes"}
#: As the manual gives them for ``from_paper``.
INIT_STEPS = 300
STEPS_PER_PHASE = 5
SIFT_WEIGHT = 8
PATIENCE = 50

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.CollapseWarning")


def test_equation_1_is_the_weighted_log_loss():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(9, 3))
    labels = np.arange(9) % 3
    weights = rng.dirichlet(np.ones(9))
    ours = task_loss(floats(logits), torch.tensor(labels), floats(weights))
    assert ours.item() == pytest.approx(log_loss(labels, softmax(logits, 1), sample_weight=weights), 1e-5)


def test_equation_2_is_the_mean_squared_distance():
    ours = align_loss(floats([[3, 4], [1, 1]]), floats([[0, 0], [1, 2]]), floats([0.5, 0.5]))
    assert ours.item() == pytest.approx((25 + 1) / 2)


def test_equation_3_counts_ordered_pairs_within_the_margin():
    codes = floats([[[0, 0], [0.6, 0.8], [10, 0]]])
    assert margin_loss(codes, 3.0).item() == pytest.approx(2 * (3 - 1))
    assert margin_loss(codes, 0.5).item() == 0


@given(st.integers(0, 99), st.integers(2, 30))
def test_equation_3_matches_a_loop_and_has_finite_gradients(seed, n_groups):
    codes = np.random.default_rng(seed).normal(size=(2, n_groups, 3))
    expected = np.mean([sum(max(0, 2 - np.linalg.norm(a - b)) for a, b in permutations(c, 2)) for c in codes])
    ours = floats(codes).requires_grad_()
    loss = margin_loss(ours, 2.0)
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-3)
    assert ours.grad.isfinite().all()


def test_equations_4_and_5_are_the_variance_of_the_distances():
    distances = [[1, 2, 6], [4, 4, 4]]
    ours = sift_loss(floats(distances), torch.full((2, 3), 1 / 3), floats([0.5, 0.5]))
    assert ours.item() == pytest.approx((14 / 3 + 0) / 2)


class Losses(Callback):
    """Each step's loss, and its four terms as NumPy gives them. A row's first two columns are y and s."""

    def __init__(self, margin):
        self.margin = margin
        self.losses = []
        self.terms = []

    @torch.no_grad()
    def on_batch_begin(self, net, batch, **kwargs):
        encoder, head, projection = (net.module_.get_submodule(PARTS[name]) for name in "FHG")
        [codes] = net.module_.get_parameter(PARTS["C"]).numpy()
        y, s = batch[:, :2].numpy().T.astype(int)
        z = encoder(batch)
        distances = np.linalg.norm(projection(z).numpy()[:, None] - codes, axis=2)
        terms = {
            "task": -np.log(softmax(head(z).numpy(), axis=1)[np.arange(len(y)), y]).mean(),
            "align": np.mean(distances[np.arange(len(s)), s] ** 2),
            "margin": sum(max(0, self.margin - np.linalg.norm(a - b)) for a, b in permutations(codes, 2)),
            "sift": distances.var(axis=1).mean(),
        }
        self.terms.append(terms)

    def on_batch_end(self, net, loss, **kwargs):
        self.losses.append(loss.item())


@pytest.mark.parametrize("train_head", [True, False])
def test_equations_6_to_8(train_head):
    recorder = Losses(margin=4.0)
    model = IterativeSifting.from_paper(
        lambda_align=0.7,
        lambda_margin=0.3,
        lambda_sift=2.5,
        margin=4.0,
        train_head=train_head,
        encoder=nn.Linear,
        learning_rate=1e-5,  # so that no term has vanished by the first round
        validation_fraction=None,
        max_iter=1,
        callbacks=[recorder],
        random_state=0,
    )
    model.set_params(sensitive_columns=[1]).fit(np.c_[Y, GROUPS, X], Y)

    assert len(recorder.losses) == INIT_STEPS + 2 * STEPS_PER_PHASE
    for step, (loss, terms) in enumerate(zip(recorder.losses, recorder.terms, strict=True)):
        assert min(terms.values()) > 0
        task = terms["task"] if train_head or step < INIT_STEPS else 0
        if INIT_STEPS <= step < INIT_STEPS + STEPS_PER_PHASE:
            assert loss == pytest.approx(task + 2.5 * SIFT_WEIGHT * terms["sift"], rel=1e-4)
        else:
            assert loss == pytest.approx(task + 0.7 * terms["align"] + 0.3 * terms["margin"], rel=1e-4)


class Changes(Callback):
    """The parts that each step changes, in their weights or their batch norms."""

    def __init__(self):
        self.steps = []

    def on_batch_begin(self, net, **kwargs):
        self.before = copy.deepcopy(net.module_.state_dict())

    def on_batch_end(self, net, **kwargs):
        names = [
            name for name, value in net.module_.state_dict().items() if not value.equal(self.before[name])
        ]
        parts = [part for part, prefix in PARTS.items() if any(name.startswith(prefix) for name in names)]
        self.steps.append("".join(parts))


def with_batch_norm(n_in, n_out):
    return nn.Sequential(nn.Linear(n_in, 6), nn.BatchNorm1d(6), nn.Linear(6, n_out))


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("network", [None, with_batch_norm])
@pytest.mark.parametrize(("train_head", "sifted", "refined"), [(True, "FH", "HGC"), (False, "F", "GC")])
def test_each_phase_moves_its_own_parts_and_no_others(recipe, network, train_head, sifted, refined):
    changes = Changes()
    networks = dict.fromkeys(["encoder", "head", "projection_network"], network)
    make = IterativeSifting.from_paper if recipe == "paper" else IterativeSifting
    # With weight decay, and with momentum by the second round, any part could be moved by mistake.
    model = make(
        train_head=train_head, alpha=0.1, max_iter=2, callbacks=[changes], random_state=0, **networks
    )
    model.set_params(filter_input=True).fit(X, Y, sensitive_features=GROUPS)
    assert [parts for parts, _ in groupby(changes.steps)] == ["FHGC", sifted, refined, sifted, refined]


def test_the_default_minimises_the_sifting_loss():
    """With the codebook's own losses off, nothing else lets G affect the encoder."""

    def embedding(scale):
        projection = nn.Linear(8, 8, bias=False)
        projection.weight.data = scale * torch.eye(8)
        model = IterativeSifting(lambda_align=0, lambda_margin=0, max_iter=1, random_state=0)
        return (
            model.set_params(projection_network=projection).fit(X, Y, sensitive_features=GROUPS).transform(X)
        )

    assert np.array_equal(embedding(1), embedding(1))
    assert not np.allclose(embedding(1), embedding(0))


def test_at_lambda_sift_0_the_codebook_does_not_shape_the_papers_encoder():
    model = IterativeSifting.from_paper(lambda_sift=0, filter_input=True, max_iter=2, random_state=0)
    with_codebook = model.fit(X, Y, sensitive_features=GROUPS).transform(X)
    without = model.set_params(lambda_align=0).fit(X, Y, sensitive_features=GROUPS).transform(X)
    assert with_codebook == pytest.approx(without, abs=1e-4)


def test_parameters_that_the_user_froze_stay_frozen():
    encoder = with_batch_norm(4, 8)
    encoder[0].requires_grad_(False)
    model = IterativeSifting(encoder=encoder, max_iter=2, random_state=0).fit(X, Y, sensitive_features=GROUPS)
    assert np.array_equal(model.weights_["encoder.0.weight"], encoder[0].weight)
    assert not np.array_equal(model.weights_["encoder.2.weight"], encoder[2].weight.detach())


def test_the_stopping_rule_ends_a_fit_with_the_papers_defaults():
    model = IterativeSifting.from_paper(filter_input=True, random_state=0).fit(
        X, Y, sensitive_features=GROUPS
    )
    assert [row["round"] for row in model.history_] == list(range(model.n_iter_ + 1))
    assert model.kept_round_ == model.n_iter_ < model.max_iter
    assert np.argmin([row["code_accuracy"] for row in model.history_[1:]]) + 1 == model.n_iter_ - PATIENCE


@pytest.mark.parametrize(
    ("accuracies", "last_low"),
    [
        ([0.9, 0.5, 0.6], 1),
        ([0.9, 0.5, 0.6, 0.5], 1),  # a tie is no improvement
        ([0.9, 0.5, 0.6, 0.4], 3),
        ([0.1, 0.5, 0.6], 1),  # the initialisation sets no record
    ],
)
def test_the_patience_runs_from_the_last_new_low(accuracies, last_low):
    class Scripted(Callback):
        def on_epoch_end(self, net, **kwargs):
            net.history.record("code_accuracy", accuracies[min(len(net.history), len(accuracies)) - 1])

    model = IterativeSifting.from_paper(filter_input=True, callbacks=[Scripted()], random_state=0)
    assert model.fit(X, Y, sensitive_features=GROUPS).n_iter_ == last_low + PATIENCE


def test_the_papers_embedding_is_wide_enough_for_many_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(26, size=3000)
    X = np.c_[rng.normal(size=(26, 30))[y] + rng.normal(size=(3000, 30)), rng.integers(2, size=3000)]
    model = IterativeSifting.from_paper(sensitive_columns=[30], max_iter=20, random_state=0)
    assert model.fit(X[:2000], y[:2000]).score(X[2000:], y[2000:]) > 0.85
    assert model.transform(X).shape[1] == len(model.get_feature_names_out()) == 25
    assert model.set_params(max_iter=0).fit(X, y % 2).transform(X).shape[1] == 1
