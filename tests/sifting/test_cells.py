import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sklearn_fairsift._data import Cells
from sklearn_fairsift._nn import CellSampler
from sklearn_fairsift.sifting._cells import Layout, held_out_sizes, sort_by_cell

SIZES = arrays(np.intp, st.tuples(st.integers(2, 3), st.integers(2, 4)), elements=st.integers(0, 400)).filter(
    lambda sizes: sizes.any(axis=0).all() and sizes.any(axis=1).all()
)


def rows_for(sizes):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(sizes.size), sizes.ravel()))
    return cells, sort_by_cell(Cells.of(*np.divmod(cells, sizes.shape[1])), seed=0)


def layout_for(rows, totals, conditional=True, balance=True):
    return Layout.of(
        rows.sizes, totals, np.arange(len(totals)) * conditional, balance=balance, batch_size=512
    )


@given(SIZES, st.floats(0, 0.99), st.booleans(), st.booleans())
def test_batches_hold_training_rows_of_the_stated_cells_at_their_true_weight(
    sizes, fraction, balance, given_y
):
    cells, everything = rows_for(sizes)
    held_out, training = everything.split(held_out_sizes(sizes, fraction, balance))
    assert sorted([*held_out.rows, *training.rows]) == list(range(sizes.sum()))
    assert len(held_out.rows) <= fraction * sizes.sum() + 1e-9
    assert np.array_equal(cells[held_out.rows], held_out.cells())

    layout = layout_for(training, sizes, given_y, balance)
    batches = CellSampler.fixed(training.rows, training.sizes, layout.cells, torch.Generator().manual_seed(0))
    for batch in batches(3):
        assert np.array_equal(cells[batch], layout.cells)
        assert not np.isin(batch, held_out.rows).any()
    shares = np.bincount(layout.cells, layout.true_weights, minlength=sizes.size)
    assert shares == pytest.approx(sizes.ravel() / sizes.sum(), abs=1e-6)
    assert layout.code_weights.sum().item() == pytest.approx(1, abs=1e-5)


def test_slots_go_by_the_root_of_size_and_a_handful_of_rows_has_no_say():
    sizes = np.array([[40_000, 2_500, 4], [10_000, 2_500, 0]])
    layout = layout_for(rows_for(sizes)[1], sizes)
    assert layout.counts[:, :2, 0].numpy() == pytest.approx(512 / 402 * np.sqrt(sizes[:, :2]), abs=0.5)
    assert layout.group_weights.numpy() == pytest.approx(np.array([[0.5, 0.5, 0], [0.5, 0.5, 0]]), abs=0.01)
