"""Erasers that learn from rows whose group is unknown, or only probable."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.exceptions import WeakRemovalWarning

pytestmark = pytest.mark.filterwarnings("error::sklearn_fairsift.exceptions.FairsiftWarning")

ERASERS = {
    "projector": SUPProjector(),
    "linear": EARTransformer(auxiliary="linear"),
    "transport": EARTransformer(max_advantage=None, max_iter=6, random_state=0),
    "autoencoder": SAENeutralizer(max_iter=8, random_state=0),
}


@pytest.fixture(params=ERASERS)
def eraser(request):
    return clone(ERASERS[request.param])


def embedding(n_rows, width=100):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, width)) + np.outer(groups, np.full(width, 5 / width**0.5)), groups


def probe(Z, groups, model=None):
    half = len(Z) // 2
    return (model or LogisticRegression()).fit(Z[:half], groups[:half]).score(Z[half:], groups[half:])


def test_many_unknown_rows_make_up_for_few_known_ones(eraser):
    X, groups = embedding(6000)
    alone = clone(eraser).fit(X[:60], sensitive_features=groups[:60])
    known = np.where(np.arange(4000) < 60, groups[:4000], np.nan)
    helped = eraser.set_params(missing_groups="ignore").fit(X[:4000], sensitive_features=known)
    assert probe(helped.transform(X[4000:]), groups[4000:]) < 0.62
    assert probe(alone.transform(X[4000:]), groups[4000:]) > 0.68


def test_calibrated_probabilities_erase_the_true_groups(eraser):
    rng = np.random.default_rng(0)
    chances = rng.beta(0.4, 0.4, size=8000)
    groups = rng.random(8000) < chances
    X = rng.normal(size=(8000, 10)) + 2 * np.outer(groups, np.eye(10)[0])
    eraser.fit(X[:6000], group_probabilities=pd.DataFrame({"a": 1 - chances, "b": chances})[:6000])
    assert eraser.groups_ == ["a", "b"]
    assert probe(eraser.transform(X[6000:]), groups[6000:]) < 0.58 < 0.8 < probe(X[6000:], groups[6000:])


def test_certain_probabilities_give_the_result_of_the_groups():
    X, groups = embedding(300, width=6)
    for eraser in (
        SUPProjector(),
        EARTransformer(auxiliary="linear"),
        SAENeutralizer(max_iter=2, random_state=0),
    ):
        expected = eraser.fit_transform(X, sensitive_features=groups)
        np.testing.assert_allclose(
            eraser.fit_transform(X, group_probabilities=np.eye(2)[groups]), expected, atol=1e-6
        )


@given(st.integers(0, 1000), st.integers(2, 4))
def test_a_projection_equalises_the_means_that_the_probabilities_weight_also_in_batches(seed, n_groups):
    rng = np.random.default_rng(seed)
    chances, y, weights = rng.dirichlet(np.ones(n_groups), 120), np.arange(120) % 2, rng.random(120)
    X = rng.normal(size=(120, 12)) + chances @ rng.normal(size=(n_groups, 12))
    whole, batched = (SUPProjector(constraint="equalized_odds") for _ in range(2))
    Z = whole.fit_transform(X, y, group_probabilities=chances, sample_weight=weights)
    for label in (0, 1):
        means = [np.average(Z, axis=0, weights=weights * column * (y == label)) for column in chances.T]
        assert np.ptp(means, axis=0).max() < 1e-9
    for rows in np.split(np.arange(120), 3):
        batched.partial_fit(X[rows], y[rows], group_probabilities=chances[rows], sample_weight=weights[rows])
    np.testing.assert_allclose(batched.transform(X), Z, atol=1e-8)


def test_groups_that_no_linear_model_reads_are_inferred_too():
    X = np.random.default_rng(0).normal(size=(5000, 4))
    groups = np.abs(X[:, 0]) > 0.7
    known = np.where(np.arange(3000) < 600, groups[:3000], np.nan)
    ear = EARTransformer(missing_groups="ignore", max_advantage=None, max_iter=20, random_state=0)
    Z = ear.fit(X[:3000], sensitive_features=known).transform(X[3000:])
    trees = HistGradientBoostingClassifier(max_iter=20, max_depth=3)
    assert probe(Z, groups[3000:], trees) < 0.8 < 0.98 < probe(X[3000:], groups[3000:], trees)


def test_the_check_says_when_it_rests_on_inferred_groups_and_only_then():
    X, groups = embedding(2000, width=20)
    ear = EARTransformer(missing_groups="ignore", max_iter=6, random_state=0)
    with pytest.warns(WeakRemovalWarning, match="Only 100 rows have a known group"):
        ear.fit(X, sensitive_features=np.where(np.arange(2000) < 100, groups, np.nan))
    assert ear.fit(X, sensitive_features=np.where(np.arange(2000) < 1800, groups, np.nan)).advantage_ <= 1 / 3


def test_a_code_in_the_telling_column_is_refused_also_where_most_groups_are_unknown(eraser):
    X, groups = embedding(2000, width=40)
    X[:, 0] += 6 * groups
    X[:, 1:] -= np.outer(groups, np.full(39, 4.5 / 40**0.5))
    X[::50, 0] = -999
    known = np.where(np.arange(2000) % 10 < 3, groups, np.nan)
    with pytest.raises(ValueError, match="column 0 of X, such as -999"):
        eraser.set_params(missing_groups="ignore").fit(X, sensitive_features=known)


def test_further_directions_take_a_group_that_is_never_the_likeliest():
    X, groups = embedding(600, width=8)
    chances = np.column_stack([1 - 0.4 * groups, 0.4 * groups])
    assert SUPProjector(n_components=3).fit(X, group_probabilities=chances).n_components_ == 3
