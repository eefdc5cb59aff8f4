"""The MMD between cells and their strata, against sums over pairs of rows."""

from itertools import permutations

import numpy as np
import pytest
import torch

from sklearn_fairsift._nn import FourierKernel, MatrixKernel, floats, squared_mmd

CELLS = np.arange(6).repeat([30, 10, 4, 12, 8, 20])
STRATA = CELLS // 3
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(len(CELLS), 2)) + CELLS[:, None] % 3
FREQUENCIES = RNG.normal(size=(2, 5))
ANGLES = (ROWS - ROWS.mean(axis=0)) / np.sqrt(ROWS.var(axis=0).sum()) @ FREQUENCIES
MATRIX = np.cos(ANGLES[:, None] - ANGLES).mean(axis=2)
KERNELS = {
    "matrix": MatrixKernel(floats(MATRIX), torch.arange(len(CELLS))),
    "fourier": FourierKernel(floats(ROWS), floats(FREQUENCIES), n_sets=7),
}


def mmd(kernel, weights, cells=CELLS):
    return squared_mmd(kernel, torch.tensor(cells), torch.tensor(STRATA), floats(weights)).item()


def mean_kernel(is_member, weights):
    first, second = np.transpose(list(permutations(np.flatnonzero(is_member), 2)))
    return np.average(MATRIX[first, second], weights=weights[first] * weights[second])


@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_it_is_the_u_statistic_over_distinct_rows(kernel):
    weights = np.random.default_rng(1).dirichlet(np.ones(6))[CELLS] / np.bincount(CELLS)[CELLS]
    expected = sum(
        weights[cell == CELLS].sum()
        * (mean_kernel(cell == CELLS, weights) - mean_kernel(cell // 3 == STRATA, weights))
        for cell in range(6)
    )
    assert expected > 0.01
    assert mmd(kernel, weights) == pytest.approx(expected, rel=1e-4)


def test_a_row_alone_in_its_cell_adds_nothing_and_neither_do_draws_of_one_row():
    weights = np.full(len(CELLS), 1 / len(CELLS))
    with_a_lone_row = np.r_[6, CELLS[1:]]
    by_matrix, by_features = (mmd(kernel, weights, with_a_lone_row) for kernel in KERNELS.values())
    assert by_matrix == pytest.approx(by_features, rel=1e-4)
    assert mmd(MatrixKernel(floats(MATRIX), torch.tensor(CELLS)), weights) == 0


def test_it_averages_zero_when_only_the_strata_differ():
    rng = np.random.default_rng(0)
    weights = 1 / (6 * np.bincount(CELLS)[CELLS])
    values = []
    for _ in range(300):
        rows = rng.normal(size=(len(CELLS), 2)) + 3 * STRATA[:, None]
        values.append(mmd(FourierKernel(floats(rows), floats(rng.normal(size=(2, 8))), n_sets=6), weights))
    assert abs(np.mean(values)) < 3 * np.std(values) / 300**0.5 < 0.005
