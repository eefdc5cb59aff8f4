"""A weighted fit erases the groups in the population that the weights describe."""

import numpy as np
import pytest

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector

ERASERS = {
    "projection": SUPProjector(),
    "linear": EARTransformer(auxiliary="linear"),
    "transport": EARTransformer(max_iter=8, random_state=0),
    "network": EARTransformer(auxiliary="mlp", max_iter=4, batch_size=128, random_state=0),
    "autoencoder": SAENeutralizer(max_iter=4, random_state=0),
}


def population(n_rows, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=n_rows)
    return rng.normal(size=(n_rows, 5)) + np.outer(groups, [2, 0, 0, 0, 0]), groups


def survey():
    """Those of group 1 who are high in the second column answer eight times as often as the others."""
    X, groups = population(9000, seed=0)
    chances = np.where(groups == 1, np.where(X[:, 1] > 0, 1, 1 / 8), 1 / 3)
    answered = np.random.default_rng(1).random(len(X)) < chances
    return X[answered], groups[answered], 1 / chances[answered]


@pytest.mark.parametrize("name", ERASERS)
def test_survey_weights_undo_the_bias_of_the_sample(name):
    (X, groups, weights), (X_new, new_groups) = survey(), population(20_000, seed=2)

    def difference(**weighted):
        Z = ERASERS[name].fit(X, sensitive_features=groups, **weighted).transform(X_new)
        return np.linalg.norm(Z[new_groups == 0].mean(axis=0) - Z[new_groups == 1].mean(axis=0))

    assert difference(sample_weight=weights) < 0.27 < 0.35 < difference()


@pytest.mark.parametrize("name", ERASERS)
def test_a_weight_equals_repeats_at_any_scale(name):
    X, groups = population(400, seed=0)
    counts = np.random.default_rng(0).integers(4, size=len(X))
    fit = ERASERS[name].fit
    expected = fit(X.repeat(counts, axis=0), sensitive_features=groups.repeat(counts)).transform(X)
    found = fit(X[::-1], sensitive_features=groups[::-1], sample_weight=64 * counts[::-1]).transform(X)
    np.testing.assert_allclose(found, expected, atol=1e-7)
