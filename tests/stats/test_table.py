"""Tables add up, and their rates are the plain weighted means."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sklearn_fairsift._criteria import EQUALIZED_ODDS
from sklearn_fairsift._data import read_sample
from sklearn_fairsift._stats import RATE_KINDS, ContingencyTable, RateDefinitions, group_rates


def draw(seed, kind, n_rows=300):
    rng = np.random.default_rng(seed)
    y, outputs, groups = rng.integers(3, size=(3, n_rows))
    options = {
        "missing_groups": "ignore",
        "sensitive_features": np.where(rng.random(n_rows) < 0.1, np.nan, groups),
    }
    if "probable" in kind:
        options |= {"sensitive_features": None, "group_probabilities": rng.dirichlet([0.2] * 3, n_rows)}
    if "weighted" in kind:
        options["sample_weight"] = rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.9)
    if "clustered" in kind:
        options["clusters"] = rng.integers(n_rows // 5, size=n_rows)
    return read_sample(None, y, **options), outputs


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sets(st.sampled_from(["probable", "weighted", "clustered"])))
def test_the_sum_of_the_parts_equals_the_whole(seed, kind):
    sample, outputs = draw(seed, kind)
    rows, definitions = (
        ContingencyTable.from_rows(sample).with_outputs(outputs, 3),
        RateDefinitions.named(RATE_KINDS, [0, 2], 3),
    )
    parts = np.array_split(np.random.default_rng(seed).permutation(len(sample)), 3)
    first, second, third = (rows.take(part).merged() for part in parts)
    added, whole = (
        group_rates(ContingencyTable.concatenate([first, second, third]), definitions),
        group_rates(rows, definitions),
    )
    for name in ("values", "counts", "sizes"):
        np.testing.assert_allclose(getattr(added, name), getattr(whole, name), atol=1e-9)
    assert (whole.covariance is None) == (kind <= {"weighted"})
    if whole.covariance is not None:
        np.testing.assert_allclose(added.covariance, whole.covariance, atol=1e-9)
    np.testing.assert_allclose(rows.rate_values(definitions), whole.values, atol=1e-9)


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_rates_above_each_cut_in_each_slice_are_weighted_means(seed):
    sample, levels = draw(seed, {"weighted"}, 2000)
    labels, slices = sample.labels % 2, np.arange(2000) % 4
    table = (
        ContingencyTable.from_rows(sample)
        .with_classes(labels, 2)
        .with_outputs(levels, 3)
        .with_slices(slices, 4)
    )
    ours = (
        table.merged()
        .rate_values(RateDefinitions.from_criterion(EQUALIZED_ODDS, [0, 1]).above(3))
        .reshape(4, 2, 2, 3)
    )
    for s, stratum, cut, g in np.ndindex(ours.shape):
        rows = (slices == s) & (labels == 1 - stratum) & (sample.groups.codes == g)
        expected = np.average(levels[rows] > cut, weights=sample.weights[rows])
        assert ours[s, stratum, cut, g] == pytest.approx(expected)


def test_overlapping_columns_are_each_compared_with_their_complement():
    rng = np.random.default_rng(0)
    terms, flagged = pd.DataFrame(rng.random((500, 4)) < 0.3), rng.integers(2, size=500)
    table = ContingencyTable.stacked(
        [ContingencyTable.from_outputs(read_sample(None, flagged, terms[term]), flagged, 2) for term in terms]
    )
    expected = [pd.Series(flagged).groupby(terms[term]).mean() for term in terms]
    np.testing.assert_allclose(table.rate_values(RateDefinitions.overall(np.array([[0.0, 1.0]]))), expected)
