"""Each loss against a value worked out without torch."""

from itertools import permutations, product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import log_loss

from sklearn_fairsift.sifting import _losses as losses
from sklearn_fairsift.sifting._cells import Layout


def tensor(values):
    return torch.tensor(np.asarray(values), dtype=torch.float32)


def layout_for(sizes, conditional=True, batch_size=64):
    sizes = np.array(sizes, dtype=float)
    return Layout.of(
        sizes,
        sizes,
        np.arange(len(sizes)) * conditional,
        np.ones(len(sizes)),
        balance=True,
        batch_size=batch_size,
    )


def test_equation_1_is_the_weighted_log_loss():
    rng = np.random.default_rng(0)
    logits, labels, weights = rng.normal(size=(9, 3)), np.arange(9) % 3, rng.dirichlet(np.ones(9))
    ours = losses.task_loss(tensor(logits), torch.tensor(labels), tensor(weights))
    assert ours.item() == pytest.approx(log_loss(labels, softmax(logits, 1), sample_weight=weights), 1e-5)


def test_equation_2_is_the_mean_squared_distance():
    ours = losses.align_loss(tensor([[3, 4], [1, 1]]), tensor([[0, 0], [1, 2]]), tensor([0.5, 0.5]))
    assert ours.item() == pytest.approx((25 + 1) / 2)


def test_equation_3_counts_ordered_pairs_within_the_margin():
    codes = tensor([[[0, 0], [0.6, 0.8], [10, 0]]])
    assert losses.margin_loss(codes, 3.0).item() == pytest.approx(2 * (3 - 1))
    assert losses.margin_loss(codes, 0.5).item() == 0


@given(st.integers(0, 99), st.integers(2, 30))
def test_equation_3_matches_a_loop_and_has_finite_gradients(seed, n_groups):
    codes = np.random.default_rng(seed).normal(size=(2, n_groups, 3))
    expected = np.mean([sum(max(0, 2 - np.linalg.norm(a - b)) for a, b in permutations(c, 2)) for c in codes])
    ours = tensor(codes).requires_grad_()
    loss = losses.margin_loss(ours, 2.0)
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-3)
    assert ours.grad.isfinite().all()


def test_equations_4_and_5_are_the_variance_of_the_distances():
    distances = [[1, 2, 6], [4, 4, 4]]
    ours = losses.sift_loss(tensor(distances), torch.full((2, 3), 1 / 3), tensor([0.5, 0.5]))
    assert ours.item() == pytest.approx((14 / 3 + 0) / 2)


def test_the_bottleneck_sums_all_standard_deviations_but_the_largest():
    ours = losses.bottleneck_loss(tensor([[3, 5, 1, 0], [-3, 5, 5, 9]]), tensor([0.5, 0.5]))
    assert ours.item() == pytest.approx(3 + 0 + 2, abs=1e-5)


def test_the_largest_deviation_pays_past_twenty():
    ours = losses.bottleneck_loss(tensor([[23, 1], [-23, -1]]), tensor([0.5, 0.5]))
    assert ours.item() == pytest.approx(3**2 + 1)


@pytest.mark.parametrize("conditional", [True, False])
def test_the_kernel_term_is_the_u_statistic_over_distinct_rows(conditional):
    sizes = np.array([[900, 100, 20], [300, 200, 500]])
    layout, rng = layout_for(sizes, conditional), np.random.default_rng(0)
    labels, groups = layout.labels.numpy(), layout.groups.numpy()
    z, frequencies = rng.normal(size=(len(labels), 2)) + groups[:, None], rng.normal(size=(2, 5))
    angles = (z - z.mean(0)) / np.sqrt(z.var(0).sum()) @ frequencies
    kernel = np.cos(angles[:, None] - angles[None]).mean(-1)
    np.fill_diagonal(kernel, np.nan)

    def similarity(stratum, g, h):
        """The mean kernel between two groups, whose cells are mixed by class under demographic parity."""
        mix = np.eye(2)[:, [stratum] * 3] if conditional else sizes / sizes.sum(0)
        cell = lambda c, k: (labels == c) & (groups == k)  # noqa: E731
        pairs = product(range(2), repeat=2)
        return sum(mix[c, g] * mix[d, h] * np.nanmean(kernel[cell(c, g)][:, cell(d, h)]) for c, d in pairs)

    expected = 0
    for stratum, (weight, say) in enumerate(zip(layout.stratum_weights, layout.group_weights, strict=True)):
        gram, say = np.array([[similarity(stratum, g, h) for h in range(3)] for g in range(3)]), say.numpy()
        expected += weight.item() * (say @ np.diag(gram) - say @ gram @ say)
    assert expected > 0.01
    assert losses.kernel_loss(tensor(z), tensor(frequencies), layout).item() == pytest.approx(expected, 1e-4)


def test_the_kernel_term_averages_zero_when_only_the_classes_differ():
    layout, generator = layout_for([[900, 100], [300, 200]]), torch.Generator().manual_seed(0)
    values = []
    for _ in range(300):
        z = torch.randn(len(layout.labels), 2, generator=generator) + 3 * layout.labels[:, None]
        values.append(losses.kernel_loss(z, torch.randn(2, 8, generator=generator), layout).item())
    assert abs(np.mean(values)) < 3 * np.std(values) / 300**0.5 < 0.002


def test_the_gap_term_has_the_gradient_of_the_squared_deviations():
    layout = layout_for([[5000, 5000], [5000, 5000]], batch_size=8)
    positive = tensor([0.1, 0.1, 0.3, 0.3, 0.9, 0.9, 0.5, 0.5]).requires_grad_()
    remembered = tensor([[[0.1, -0.1], [-0.1, 0.1]], [[-0.2, 0.2], [0.2, -0.2]]])
    losses.gap_loss(torch.stack([1 - positive, positive], 1), remembered, layout).backward()
    # The mean over four cells of deviation squared changes by 2 x deviation / 4, shared by a cell's two rows.
    assert positive.grad.numpy() == pytest.approx(np.repeat([-0.1, 0.1, 0.2, -0.2], 2) / 4, abs=1e-6)
