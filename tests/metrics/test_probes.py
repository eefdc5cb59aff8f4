"""The probes, against closed forms and scikit-learn's own models."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import FunctionTransformer, scale

from sklearn_fairsift import audit_embedding
from sklearn_fairsift._data import Table, read_sample
from sklearn_fairsift._learning._probe_models import PROBES, Split, kernel_ridge, linear_discriminant
from sklearn_fairsift._learning._probe_views import Views
from sklearn_fairsift._learning._probes import ProbeTask, run_probes
from sklearn_fairsift.metrics import mutual_information


def probes_on(Z, groups):
    report = audit_embedding(FunctionTransformer(), Z, sensitive_features=groups, random_state=0)
    return report.probes["after"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def split(rng):
    groups = np.arange(400) % 2
    Z = scale(rng.normal(size=(400, 5)) @ rng.normal(size=(5, 5)) + groups[:, None])
    return Split(
        Views(Z), 0 * groups, np.arange(300), np.arange(300, 400), groups[:300], np.ones(300), seed=0
    )


def test_the_linear_discriminant_is_scikit_learns(split):
    Z = split.views.columns.astype(float)
    theirs = LinearDiscriminantAnalysis().fit(Z[split.train], split.groups).decision_function(Z[split.test])
    ours = linear_discriminant(split)[0]
    np.testing.assert_allclose(ours[:, 1] - ours[:, 0], theirs, rtol=0.02, atol=0.01)


def test_the_kernel_probe_is_kernel_ridge_regression(split):
    kernel = rbf_kernel(split.views.columns.astype(float))[:, split.train] + 1
    model = KernelRidge(alpha=0.1, kernel="precomputed").fit(kernel[split.train], split.groups - 0.5)
    np.testing.assert_allclose(kernel_ridge(split)[0][:, 1], model.predict(kernel[split.test]), atol=5e-3)


def test_two_spreads_are_read_about_as_well_as_they_can_be(rng):
    groups, width, ratio = np.arange(2000) % 2, 20, 1.3
    Z = rng.normal(size=(2000, width)) * ratio ** groups[:, None]
    cut = 2 * width * np.log(ratio) / (1 - ratio**-2)
    best = (stats.chi2.cdf(cut, width) + stats.chi2.sf(cut / ratio**2, width)) / 2
    assert probes_on(Z, groups).max() == pytest.approx(best, abs=0.035)


def test_a_few_far_scores_do_not_hide_what_a_probe_reads(rng, monkeypatch):
    groups = np.arange(1200) % 2
    scores = np.outer(rng.normal(size=1200) + 2 * groups, [0, 1])
    scores[:4, 1] = [1e4, -1e4, 1e4, -1e4]  # each on the other group's side
    monkeypatch.setitem(PROBES, "given", lambda split: [scores[split.test]])
    sample = read_sample(Table(scores), None, groups, needs_labels=False)
    task = ProbeTask.from_sample(sample, 0 * groups, np.arange(1200), rng, max_rows=1200, min_test_rows=1200)
    [result] = run_probes(task, scores, ["given"])
    assert result.accuracy == pytest.approx(stats.norm.cdf(1), abs=0.04)


def test_a_sparse_shift_and_small_clusters_are_found(rng):
    groups, noise = np.arange(800) % 2, rng.normal(size=(800, 100))
    shifted = noise + np.outer(groups, np.arange(100) < 2)
    assert probes_on(shifted, groups)["linear discriminant"] == pytest.approx(
        stats.norm.cdf(0.5**0.5), abs=0.05
    )
    clustered = noise + rng.normal(size=(200, 100))[np.arange(800) % 200]
    assert probes_on(clustered, groups)["nearest neighbours"] > 0.9


def information_saved(log_odds, groups):
    """The log-loss that the true log-odds of group 1 save on these rows, of two equal groups."""
    return np.log(2) + special.log_expit(np.where(groups, log_odds, -log_odds)).mean()


@pytest.mark.parametrize(("n_shifted", "share"), [(1, 0.93), (8, 0.9), (16, 0.87), (300, 0.68)])
def test_a_shift_is_read_however_many_columns_share_it(n_shifted, share, rng):
    groups = np.arange(2400) % 2
    shift = (np.arange(300) < n_shifted) * np.sqrt(2 / n_shifted)
    Z = rng.normal(size=(2400, 300)) + np.outer(groups - 0.5, shift)
    best = information_saved(Z @ shift, groups)
    assert share * best < mutual_information(Z, groups, random_state=0) < best + 0.01


def test_a_faint_difference_in_scale_that_all_columns_share_is_read(rng):
    groups, width, ratio = np.arange(1200) % 2, 300, 1.06
    Z = rng.normal(size=(1200, width)) * ratio ** groups[:, None]
    log_odds = np.square(Z).sum(axis=1) * (1 - ratio**-2) / 2 - width * np.log(ratio)
    best = information_saved(log_odds, groups)
    assert mutual_information(Z, groups, random_state=0) == pytest.approx(best, abs=0.015)


def test_a_parity_that_no_column_shows_is_found(rng):
    bits = rng.normal(size=(3000, 5))
    Z = bits @ stats.ortho_group.rvs(5, random_state=0)
    assert mutual_information(Z, bits[:, :3].prod(axis=1) > 0, random_state=0) > 0.4


def test_evidence_that_different_probes_read_adds_up(rng):
    groups = np.arange(3000) % 2
    by_spread = rng.normal(size=(3000, 40)) * 1.22 ** groups[:, None]
    signs = rng.normal(size=(3000, 2))
    signs[:, 1] = (
        np.abs(signs[:, 1]) * np.sign(signs[:, 0]) * np.where(groups ^ (rng.random(3000) < 0.12), 1, -1)
    )
    first, second, both = (
        mutual_information(Z, groups, random_state=0)
        for Z in (by_spread, signs, np.hstack([by_spread, signs]))
    )
    assert both > max(first, second) + 0.02


@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    st.integers(0, 2**32), st.sampled_from([20, 60, 200]), st.sampled_from([1, 40]), st.sampled_from([2, 14])
)
def test_the_information_lies_between_zero_and_the_entropy(seed, n_rows, width, n_groups):
    rng = np.random.default_rng(seed)
    groups = np.arange(n_rows) % min(n_groups, n_rows // 4)
    Z, weights = rng.standard_cauchy((n_rows, width)) ** 3, rng.lognormal(sigma=4, size=n_rows)
    information = mutual_information(Z, groups, sample_weight=weights, random_state=0)
    assert 0 <= information <= stats.entropy(np.bincount(groups, weights)) + 1e-12


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.lists(st.integers(-200, 200), min_size=3, max_size=3))
def test_the_units_of_the_columns_do_not_matter(exponents):
    groups = np.arange(150) % 2
    Z = np.random.default_rng(0).normal(size=(150, 3)) + groups[:, None]
    rescaled = mutual_information(np.ldexp(Z, exponents), groups, random_state=0)
    assert rescaled == pytest.approx(mutual_information(Z, groups, random_state=0))
