"""From rows to entries, held-out rows and batches."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sklearn_fairsift._data import Groups, Sample, Table
from sklearn_fairsift.sifting._cells import Layout
from sklearn_fairsift.sifting._entries import Entries

SIZES = arrays(np.intp, st.tuples(st.integers(2, 3), st.integers(2, 4)), elements=st.integers(0, 400)).filter(
    lambda sizes: sizes.any(axis=0).all() and sizes.any(axis=1).all()
)


def entries_for(x, cells, shape, weights=None, clusters=None):
    table, (labels, groups) = Table(np.c_[x, x, x].astype(float)), np.divmod(cells, shape[1])
    groups = Groups(groups, list(range(shape[1])), [])
    sample = Sample(table, labels, np.arange(shape[0]), groups, weights, clusters=clusters)
    return Entries.of(sample, table.numeric_rows(np.arange(1), "test"))


def layout_for(sizes, totals, conditional=True, balance=True, batch_size=512):
    strata = np.arange(len(sizes)) * conditional
    return Layout.of(sizes, totals, strata, np.ones(len(sizes)), balance=balance, batch_size=batch_size)


@given(SIZES, st.floats(0, 0.99), st.booleans(), st.booleans())
def test_batches_hold_training_rows_of_the_stated_cells_at_their_true_weight(
    sizes, fraction, balance, given_y
):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(sizes.size), sizes.ravel()))
    parts = entries_for(np.arange(len(cells)), cells, sizes.shape).split(fraction, balance)
    training, held_out = (part.spread(None) for part in parts)
    assert sorted([*held_out.rows, *training.rows]) == list(range(sizes.sum()))
    assert len(held_out) <= fraction * sizes.sum() + sizes.size
    assert training.totals == pytest.approx(sizes)
    assert np.array_equal(cells[held_out.rows], held_out.cells)

    layout = layout_for(sizes * 1.0, sizes * 1.0, given_y, balance)
    for batch in layout.sampler(training, torch.Generator().manual_seed(0))(3):
        assert np.array_equal(cells[batch], layout.cells)
        assert not np.isin(batch, held_out.rows).any()
    shares = np.bincount(layout.cells, layout.true_weights, minlength=sizes.size)
    assert shares == pytest.approx(sizes.ravel() / sizes.sum(), abs=1e-6)
    assert layout.code_weights.sum().item() == pytest.approx(1, abs=1e-5)


def test_slots_go_by_the_root_of_size_and_a_handful_of_rows_has_no_say():
    sizes = np.array([[40_000.0, 2_500, 4], [10_000, 2_500, 0]])
    layout = layout_for(sizes, sizes)
    assert layout.counts[:, :2, 0].numpy() == pytest.approx(512 / 402 * np.sqrt(sizes[:, :2]), abs=0.5)
    assert layout.group_weights.numpy() == pytest.approx(np.array([[0.5, 0.5, 0], [0.5, 0.5, 0]]), abs=0.01)


def test_rows_are_drawn_in_proportion_to_their_weights():
    weights = np.random.default_rng(0).uniform(0.2, 5, 200)
    entries = entries_for(np.arange(200), np.zeros(200, dtype=int), (1, 1), weights).spread(None)
    layout = layout_for(entries.sizes, entries.totals, batch_size=20)
    drawn = torch.cat(list(layout.sampler(entries, torch.Generator().manual_seed(0))(500)))
    # Independent draws would be out by about 7.
    assert np.bincount(drawn) == pytest.approx(10_000 * weights / weights.sum(), abs=3)


def test_copies_and_clusters_stay_on_one_side_and_equal_rows_of_a_coarse_table_do_not():
    few, rng = np.arange(300).repeat(3), np.random.default_rng(0)
    training, held_out = entries_for(few, 0 * few, (1, 1)).split(0.1, balance=True)
    assert len(held_out) == 30 and not set(few[held_out.rows]) & set(few[training.rows])
    training, held_out = entries_for(np.arange(900), rng.integers(4, size=900), (2, 2), clusters=few).split(
        0.1, True
    )
    assert 60 < len(held_out) < 120 and not set(few[held_out.rows]) & set(few[training.rows])
    many = np.arange(3).repeat(300)
    for part in entries_for(many, 0 * many, (1, 1)).split(0.1, balance=True):
        assert set(many[part.rows]) == {0, 1, 2}


def test_thinning_spares_small_cells_and_keeps_every_cells_weight():
    cells = np.arange(2).repeat([9900, 100])
    thinned = entries_for(np.arange(10_000), cells, (1, 2)).spread(None).thinned(550)
    assert thinned.sum()[0] == pytest.approx([500, 50], abs=1)
    assert thinned.totals[0] == pytest.approx([9900, 100])


def test_a_light_group_keeps_its_say_and_uncertain_rows_are_shared_among_cells():
    cells = np.arange(400) % 2
    entries = entries_for(np.arange(400), cells, (1, 2), np.where(cells, 0.001, 1.0))
    known = entries.spread(None)
    assert layout_for(known.sizes, known.totals).group_weights.tolist() == [[0.5, 0.5]]
    probabilities = np.random.default_rng(0).dirichlet([3, 9], 400)
    assert entries.spread(probabilities).totals[0] == pytest.approx(
        entries.weights @ probabilities[entries.rows]
    )
    unweighted = entries_for(np.arange(400), cells, (1, 2))
    assert unweighted.spread(probabilities).sizes[0] == pytest.approx(probabilities.sum(axis=0))
