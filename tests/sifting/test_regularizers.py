"""The default's further terms, against values worked out without torch."""

import numpy as np
import pytest
import torch

from sklearn_fairsift._nn import floats
from sklearn_fairsift.sifting._batches import Layout
from sklearn_fairsift.sifting._regularizers import bottleneck_loss, gap_loss, mmd_loss


def layout_for(sizes, strata=(0, 1), batch_size=64):
    sizes = np.array(sizes, dtype=float)
    return Layout.from_cells(sizes, sizes, np.array(strata), np.ones(2), balance=True, batch_size=batch_size)


def test_the_bottleneck_sums_all_standard_deviations_but_the_largest():
    ours = bottleneck_loss(floats([[3, 5, 1, 0], [-3, 5, 5, 9]]), floats([0.5, 0.5]))
    assert ours.item() == pytest.approx(3 + 0 + 2, abs=1e-5)


@pytest.mark.parametrize("strata", [(0, 1), (0, 0)])
def test_the_mmd_is_the_variance_of_the_groups_mean_features(strata):
    """Under demographic parity, a group's cells are mixed by its true class shares."""
    sizes = np.array([[9000, 1000, 2000], [3000, 2000, 5000]])
    layout = layout_for(sizes, strata, batch_size=6000)
    rng = np.random.default_rng(0)
    labels = layout.labels.numpy()
    groups = layout.groups.numpy()
    z = rng.normal(size=(len(labels), 2)) + np.c_[groups, 3 * labels]
    frequencies = rng.normal(size=(2, 5))
    features = np.exp(1j * (z - z.mean(axis=0)) / np.sqrt(z.var(axis=0).sum()) @ frequencies)
    means = np.array(
        [[features[(labels == c) & (groups == g)].mean(axis=0) for g in range(3)] for c in (0, 1)]
    )
    if strata == (0, 0):
        means = (means * (sizes / sizes.sum(axis=0))[..., None]).sum(axis=0, keepdims=True)
    expected = means.var(axis=1).mean()
    assert expected > 0.03
    assert mmd_loss(floats(z), floats(frequencies), layout).item() == pytest.approx(expected, abs=0.001)


def test_the_mmd_averages_zero_when_only_the_classes_differ():
    layout = layout_for([[900, 100], [300, 200]])
    generator = torch.Generator().manual_seed(0)
    values = []
    for _ in range(300):
        z = torch.randn(len(layout.labels), 2, generator=generator) + 3 * layout.labels[:, None]
        values.append(mmd_loss(z, torch.randn(2, 8, generator=generator), layout).item())
    assert abs(np.mean(values)) < 3 * np.std(values) / 300**0.5 < 0.002


def test_the_gap_term_has_the_gradient_of_the_squared_deviations():
    layout = layout_for([[5000, 5000], [5000, 5000]], batch_size=8)
    positive = floats([0.1, 0.1, 0.3, 0.3, 0.9, 0.9, 0.5, 0.5]).requires_grad_()
    probabilities = torch.stack([1 - positive, positive], dim=1)
    gap_loss(probabilities, layout.cell_means(probabilities.detach()), layout).backward()
    # The mean over four cells of deviation squared changes by 2 x deviation / 4, shared by a cell's two rows.
    assert positive.grad.numpy() == pytest.approx(np.repeat([-0.1, 0.1, 0.2, -0.2], 2) / 4, abs=1e-6)
