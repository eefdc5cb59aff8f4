"""Copies of a row, clusters, and the splits that keep each on one side."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sklearn_fairsift._data import Table, read_sample
from sklearn_fairsift._learning._folds import deal_folds, hold_out

N = 600
RNG = np.random.default_rng(0)
X, Y, SEX = RNG.normal(size=(N, 4)), RNG.integers(2, size=N), RNG.choice(["f", "m"], N)


def sample_of(X, rows=slice(None), **options):
    return read_sample(Table(X[rows]), Y[rows], SEX[rows], **options)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("copies", [2, 10, 100])
def test_copies_are_one_unit_however_many(container, copies):
    rows = RNG.permutation(np.arange(N).repeat(copies))
    assert np.array_equal(sample_of(container(X), rows).cv_groups, pd.factorize(rows)[0])


@pytest.mark.parametrize("one_hot", [False, True])
def test_equal_rows_of_a_coarse_table_are_different_people(one_hot):
    codes = RNG.integers(3, size=(N, 3))
    table = np.eye(3)[codes].reshape(N, -1) if one_hot else codes
    assert len(set(sample_of(table).cv_groups)) == N
    assert len(set(read_sample(Table(codes), codes[:, 0], codes[:, 1]).cv_groups)) == N
    assert len(sample_of(table).merged()[0]) == N


def test_a_value_that_fills_much_of_the_table_is_a_category():
    assert len(set(read_sample(Table(np.tile(Y[:, None], 100)), Y, Y).cv_groups)) == N


def test_rows_with_lists_in_them_have_copies_too():
    table = pd.DataFrame(X).assign(tags=[["a", str(i)] for i in range(N)]).iloc[np.arange(N) // 2]
    assert np.array_equal(
        read_sample(Table(table), 0 * Y, SEX[np.arange(N) // 2]).cv_groups, np.arange(N) // 2
    )


def test_a_copy_joins_two_clusters():
    table, people = X.copy(), np.arange(N) // 3
    table[3] = table[0]
    units = read_sample(Table(table), np.zeros(N), SEX[[0, 1, 2, 0, *range(4, N)]], clusters=people).cv_groups
    assert np.array_equal(units, np.maximum(people - 1, 0))


def test_ids_are_read_without_outer_spaces_and_must_be_present():
    ids = np.array(["a", " a", "A", 7, "7", "07"] * 100, dtype=object)
    assert sample_of(X, clusters=ids).clusters[:6].tolist() == [0, 0, 1, 2, 2, 3]
    for wrong, message in [([None, "", *ids[2:]], "2 missing"), (ids[1:], "length 599"), (0 * Y, "one ID")]:
        with pytest.raises(ValueError, match=f"clusters has {message}"):
            sample_of(X, clusters=wrong)


@given(st.integers(0, 100), st.floats(1e-3, 1e3))
def test_merging_gives_the_same_rows_for_repeats_and_for_weights_of_any_scale(seed, scale):
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, size=N)
    weighted = sample_of(X, sample_weight=scale * counts).merged()[0]
    repeated = sample_of(X, rng.permutation(np.arange(N).repeat(counts))).merged()[0]
    assert np.array_equal(weighted.X.native, repeated.X.native)
    assert np.allclose(weighted.weights, repeated.weights) and weighted.weights.mean() == pytest.approx(1)


@given(st.integers(0, 100), st.integers(2, 5))
def test_splits_part_no_unit_and_are_even_in_every_stratum(seed, n_folds):
    rng = np.random.default_rng(seed)
    units = rng.integers(200, size=N)
    strata = rng.choice(3, 200, p=[0.7, 0.2, 0.1])[units]
    folds = deal_folds(strata, units, n_folds, rng)
    frame = pd.DataFrame({"unit": units, "stratum": strata, "fold": folds}).drop_duplicates()
    assert frame["unit"].is_unique
    assert np.ptp(pd.crosstab(frame["stratum"], frame["fold"]).to_numpy(), axis=1).max() <= 1
    kept, held = hold_out(strata, units, 0.3, rng)
    assert len(kept) + len(held) == N and not set(units[kept]) & set(units[held])
    assert abs(len(set(units[held])) - 0.3 * len(frame)) < 1


def test_too_few_units_are_refused():
    with pytest.raises(ValueError, match="3 folds need at least that many clusters"):
        deal_folds(Y, Y, 3, RNG)
