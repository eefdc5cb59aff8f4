"""Shortfalls, z statistics and p-values against SciPy and statsmodels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.api import WLS
from statsmodels.stats.proportion import proportions_ztest

from sklearn_fairsift._data import read_sample
from sklearn_fairsift._stats import (
    ContingencyTable,
    Controls,
    Disparity,
    Exclusion,
    RateDefinitions,
    Rates,
    adjusted_rates,
    mean_disparity,
    significance,
)

pytestmark = pytest.mark.filterwarnings("error")

SELECTED = RateDefinitions.overall(np.array([[0.0, 1.0]]))


def rows_of(selected, groups, **options):
    return ContingencyTable.from_rows(read_sample(None, selected, groups, **options)).with_outputs(
        selected, 2
    )


@given(st.integers(0, 2**32), st.sampled_from([3, 40, 100_000]), st.sampled_from([None, 0]))
def test_counts_get_fishers_test_and_the_pooled_z(seed, most, reference):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, most + 1, size=4)
    hits = rng.integers(sizes + 1)
    rates = hits / sizes
    found = significance(Disparity.from_rates([Rates(rates[None], sizes[None], sizes[None])]), reference)
    base = found.reference
    assert base == 0 if reference == 0 else rates[base] == rates.max()
    np.testing.assert_allclose(found.shortfall, rates[base] * sizes - hits, atol=1e-9)
    assert np.isnan([found.z[base], found.p_value[base]]).all()
    for group in set(range(4)) - {base}:
        pair = [group, base]
        table = np.c_[hits[pair], sizes[pair] - hits[pair]]
        assert found.p_value[group] == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-6, abs=1e-200)
        z = 0 if rates[group] == rates[base] else proportions_ztest(hits[pair], sizes[pair])[0]
        assert found.z[group] == pytest.approx(z)


@pytest.mark.parametrize("hits", [(300_000, 300_000), (300_000, 301_000), (290_000, 301_000), (3, 9), (0, 0)])
@pytest.mark.parametrize("other_size", [1_000_000, 999_983])
def test_fishers_test_on_millions_of_rows(hits, other_size):
    sizes = np.array([[1_000_000, other_size]])
    found = significance(Disparity.from_rates([Rates(hits / sizes, sizes, sizes)]), 0)
    expected = stats.fisher_exact([hits, sizes[0] - hits]).pvalue
    assert found.p_value[1] == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_group_that_is_left_out_has_no_figures_and_is_not_the_reference():
    groups = np.repeat([0, 1, 2], [100, 100, 2])
    selected = np.r_[np.arange(100) < 30, np.arange(100) < 50, 1, 1].astype(int)
    disparity = Disparity.from_table(rows_of(selected, groups), SELECTED, Exclusion(min_group_share=0.02))
    found = significance(disparity)
    assert found.reference == 1
    np.testing.assert_allclose(found.shortfall, [20, 0, np.nan])
    assert np.isnan(significance(disparity, 2)[1:]).all()


@pytest.mark.parametrize("design", ["weights", "clusters", "a numeric control", "means", "adjusted means"])
def test_large_samples_agree_with_a_robust_regression(design):
    rng, n = np.random.default_rng(0), 40_000
    groups, people = rng.integers(2, size=n), rng.integers(4000, size=n)
    x = rng.random(n) + 0.02 * groups
    y = (rng.random(n) < 0.1 + 0.3 * x + 0.3 * rng.random(4000)[people] - 0.02 * groups).astype(int)
    weights = rng.lognormal(0, 0.5, n) if design == "weights" else None
    rows = rows_of(y, groups, sample_weight=weights, clusters=people if design == "clusters" else None)
    controls = Controls({}, {"x": x}) if design in ("a numeric control", "adjusted means") else None
    if "means" in design:
        disparity = mean_disparity(rows, y * 1.0, controls=controls)
    elif controls:
        disparity = adjusted_rates(rows, SELECTED, controls, Exclusion()).disparity
    else:
        disparity = Disparity.from_table(rows, SELECTED)
    columns = np.c_[np.ones(n), groups, x][:, : 3 if controls else 2]
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": people}}
        if design == "clusters"
        else {"cov_type": "HC1"}
    )
    fit = WLS(y, columns, 1.0 if weights is None else weights).fit(**errors)
    found = significance(disparity, 0)
    assert found.z[1] == pytest.approx(fit.tvalues[1], rel=0.01)
    assert stats.norm.isf(found.p_value[1] / 2) == pytest.approx(abs(fit.tvalues[1]), rel=0.01)
    assert found.shortfall[1] == pytest.approx(-fit.params[1] * groups.sum(), rel=0.01)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from(["weights", "clusters", "levels", "probabilities", "means"]))
def test_the_interval_at_the_p_value_just_reaches_a_ratio_of_one(seed, design):
    rng, n = np.random.default_rng(seed), 600
    chances = rng.dirichlet([0.2] * 3, n)
    groups = (rng.random((n, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    y = (rng.random(n) < 0.4 + 0.08 * groups).astype(int)
    if design == "levels":
        controls = Controls({"grade": rng.integers(4, size=n)}, {})
        disparity = adjusted_rates(rows_of(y, groups), SELECTED, controls, Exclusion()).disparity
    elif design == "means":
        disparity = mean_disparity(rows_of(y, groups), y + rng.random(n))
    elif design == "probabilities":
        disparity = Disparity.from_table(rows_of(y, None, group_probabilities=chances), SELECTED)
    else:
        options = (
            {"sample_weight": rng.random(n)}
            if design == "weights"
            else {"clusters": rng.integers(40, size=n)}
        )
        disparity = Disparity.from_table(rows_of(y, groups, **options), SELECTED)
    p_value = significance(disparity, 0).p_value[2]
    if p_value < 0.9:
        _, low, high = replace(disparity, tail=p_value / 2).ratios(0)
        cell = (disparity.groups == 2) & (disparity.groups == 0).any(axis=1, keepdims=True)
        assert min(abs(low[cell] - 1), abs(high[cell] - 1)) < 1e-5


def test_with_levels_the_reference_is_the_highest_at_like_values():
    """The first group is selected most overall, only because it holds the higher grade."""
    rng, n = np.random.default_rng(0), 30_000
    groups = rng.integers(3, size=n)
    grade = (rng.random(n) < np.where(groups == 0, 0.8, 0.2)).astype(int)
    y = (rng.random(n) < 0.1 + 0.5 * grade + 0.1 * groups).astype(int)
    rows = rows_of(y, groups)
    adjusted = adjusted_rates(rows, SELECTED, Controls({"grade": grade}, {}), Exclusion())
    found = significance(adjusted.disparity)
    assert (significance(Disparity.from_table(rows, SELECTED)).reference, found.reference) == (0, 2)
    np.testing.assert_allclose(found.shortfall, [2000, 1000, 0], atol=250)


def test_clustered_p_values_keep_their_level():
    rng, people = np.random.default_rng(0), np.arange(600) // 10
    p_values = []
    for _ in range(200):
        y = (rng.random(600) < rng.random(60)[people]).astype(int)
        disparity = Disparity.from_table(rows_of(y, people % 2, clusters=people), SELECTED)
        p_values.append(significance(disparity).p_value)
    assert 0.005 <= np.mean(np.nanmin(p_values, axis=1) < 0.05) <= 0.09


def test_an_overwhelming_difference_has_a_tiny_p_value():
    groups = np.arange(20_000) % 2
    rows = rows_of(groups, groups, sample_weight=np.random.default_rng(0).random(20_000))
    for disparity in (
        Disparity.from_table(rows, SELECTED),
        mean_disparity(rows, groups + np.arange(20_000) / 1e5),
    ):
        found = significance(disparity)
        assert found.z[0] < -50 and found.p_value[0] < 1e-80
