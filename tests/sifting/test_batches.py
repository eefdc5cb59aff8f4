"""Which rows are held out, and which fill the batches."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skorch.callbacks import Callback
from torch import nn

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift._data import Groups, Sample, Table
from sklearn_fairsift.sifting._batches import Layout, choose_validation_rows, distinct_rows

SIZES = arrays(np.intp, st.tuples(st.integers(2, 3), st.integers(2, 4)), elements=st.integers(0, 400)).filter(
    lambda sizes: sizes.any(axis=0).all() and sizes.any(axis=1).all()
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")


class Batches(Callback):
    def __init__(self):
        self.batches = []

    def on_batch_begin(self, net, batch, **kwargs):
        self.batches.append(batch[:, 0].numpy().astype(int))


def batches_of(x, y, groups, *, params=None, **fit_params):
    """The values of ``x`` in each batch of a fit: (steps, rows)."""
    recorder = Batches()
    model = IterativeSifting(encoder=nn.Linear, max_iter=0, callbacks=[recorder], random_state=0)
    model.set_params(**{"validation_fraction": 0.1, **(params or {})})
    model.fit(np.c_[x, x, x].astype(float), y, sensitive_features=groups, **fit_params)
    return np.array(recorder.batches)


def test_places_in_a_batch_go_by_the_root_of_a_cells_size():
    sizes = np.array([6400, 400, 1600, 400])
    cells = np.arange(4).repeat(sizes)
    batches = batches_of(np.arange(len(cells)), cells // 2, cells % 2)
    assert (cells[batches] == cells[batches[0]]).all()
    assert np.bincount(cells[batches[0]]) == pytest.approx(512 / 160 * np.sqrt(sizes), abs=1)


def test_rows_are_drawn_in_proportion_to_their_weights():
    rows = np.arange(400)
    weights = np.tile(np.random.default_rng(0).uniform(0.2, 5, 100), 4)
    params = {"batch_size": 320, "validation_fraction": None}
    batches = batches_of(rows, rows // 200, rows // 100 % 2, params=params, sample_weight=weights)
    # Independent draws would be out by about 10.
    assert np.bincount(batches.ravel()) == pytest.approx(batches.size * weights / weights.sum(), abs=3)


def test_duplicates_and_clusters_are_held_out_whole():
    values = np.arange(400).repeat(3)
    trained = np.unique(batches_of(values, values % 2, values // 2 % 2))
    assert len(trained) == 360

    rng = np.random.default_rng(0)
    rows = np.arange(900)
    clusters = rows // 3
    trained = np.unique(batches_of(rows, *rng.integers(2, size=(2, 900)), clusters=clusters))
    held_out = np.setdiff1d(rows, trained)
    assert 60 < len(held_out) < 120
    assert not set(clusters[held_out]) & set(clusters[trained])


def subset_for(x, cells, shape, weights=None, probabilities=None):
    table = Table(np.c_[x, x, x].astype(float))
    labels, codes = np.divmod(cells, shape[1])
    groups = Groups(codes, list(range(shape[1])), [], probabilities)
    sample = Sample(table, labels, np.arange(shape[0]), groups, weights)
    return distinct_rows(sample, table.numeric_rows(np.arange(1), "test"))


def layout_for(sizes, totals, is_by_class=True, balance=True):
    strata = np.arange(len(sizes)) if is_by_class else np.zeros(len(sizes), dtype=int)
    return Layout.from_cells(sizes, totals, strata, np.ones(len(sizes)), balance=balance, batch_size=512)


@given(SIZES, st.floats(0, 0.99), st.booleans(), st.booleans())
def test_batches_hold_training_rows_of_the_stated_cells_at_their_true_weight(
    sizes, fraction, balance, is_by_class
):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(sizes.size), sizes.ravel()))
    rows = subset_for(np.arange(len(cells)), cells, sizes.shape)
    is_held = choose_validation_rows(rows, fraction, balance)
    training = rows.take_reweighted(~is_held)
    assert sorted(rows.positions) == list(range(sizes.sum()))
    assert is_held.sum() <= fraction * sizes.sum() + sizes.size
    assert training.totals == pytest.approx(sizes)
    assert np.array_equal(cells[rows.positions], rows.sample.cells.codes)

    layout = layout_for(sizes.astype(float), sizes.astype(float), is_by_class, balance)
    for batch in layout.sampler(training, torch.Generator().manual_seed(0))(3):
        assert np.array_equal(cells[batch], layout.cells)
        assert not np.isin(batch, rows.positions[is_held]).any()
    shares = np.bincount(layout.cells, layout.row_weights, minlength=sizes.size)
    assert shares == pytest.approx(sizes.ravel() / sizes.sum(), abs=1e-6)
    assert layout.fairness_weights.sum().item() == pytest.approx(1, abs=1e-5)


def test_a_handful_of_rows_has_no_say():
    sizes = np.array([[40_000.0, 2_500, 4], [10_000, 2_500, 0]])
    group_weights = layout_for(sizes, sizes).group_weights.numpy()
    assert group_weights == pytest.approx(np.array([[0.5, 0.5, 0], [0.5, 0.5, 0]]), abs=0.01)


def test_equal_rows_of_a_coarse_table_are_no_duplicates():
    values = np.arange(3).repeat(300)
    rows = subset_for(values, np.zeros_like(values), (1, 1))
    is_held = choose_validation_rows(rows, 0.1, balance=True)
    assert set(values[rows.positions[is_held]]) == set(values[rows.positions[~is_held]]) == {0, 1, 2}


def test_a_subsample_spares_small_cells_and_keeps_every_cells_weight():
    cells = np.arange(2).repeat([9900, 100])
    subsample = subset_for(np.arange(10_000), cells, (1, 2)).subsample(550)
    assert subsample.sample.cells.sizes()[0] == pytest.approx([500, 50], abs=1)
    assert subsample.totals[0] == pytest.approx([9900, 100])


def test_a_light_group_keeps_its_say_and_uncertain_rows_are_shared_among_cells():
    x = np.arange(400)
    weights = np.where(x % 2, 0.001, 1.0)
    known = subset_for(x, x % 2, (1, 2), weights)
    assert layout_for(known.sizes, known.totals).group_weights.tolist() == [[0.5, 0.5]]

    probabilities = np.random.default_rng(0).dirichlet([3, 9], 400)
    weighted = subset_for(x, x % 2, (1, 2), weights, probabilities)
    assert weighted.totals[0] == pytest.approx(weights / weights.mean() @ probabilities)
    assert subset_for(x, x % 2, (1, 2), None, probabilities).sizes[0] == pytest.approx(
        probabilities.sum(axis=0)
    )
