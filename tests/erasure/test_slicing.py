"""SIR and PMS, against the formulas written out and against subspaces that are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh, subspace_angles
from sklearn.linear_model import LinearRegression

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.exceptions import RankWarning

pytestmark = pytest.mark.filterwarnings("error")


def make(n_rows=20_000, width=6):
    """Correlated Gaussian rows, two directions, and the rows' standardised scores along those."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width)) @ (np.eye(width) + rng.normal(size=(width, width)) / 4) + 5
    directions = rng.normal(size=(2, width))
    scores = X @ directions.T
    return X, directions, ((scores - scores.mean(axis=0)) / scores.std(axis=0)).T


def degrees(found, known):
    assert found.shape == known.shape
    return np.degrees(subspace_angles(found.T, known.T).max())


@pytest.mark.parametrize("projection", ["oblique", "orthogonal"])
def test_sir_recovers_two_directions_of_one_attribute(projection):
    X, directions, (first, second) = make()
    attribute = first / (0.5 + (second + 1.5) ** 2)
    projector = SUPProjector(method="sir", projection=projection).fit(X, sensitive_features=attribute)
    assert degrees(projector.components_, directions) < 5
    assert projector.groups_ == []


@pytest.mark.parametrize(
    "parameters", [{}, {"method": "pms", "pms_weights": "uniform"}, {"method": "sir"}], ids=str
)
def test_two_attributes_give_their_two_directions(parameters):
    X, directions, (first, second) = make()
    S = np.column_stack([np.exp(2 * first), second**3])
    assert degrees(SUPProjector(**parameters).fit(X, sensitive_features=S).components_, directions) < 3


@pytest.mark.parametrize("pms_weights", ["eigenvalue", "uniform"])
def test_pms_is_the_weighted_mean_of_sir_matrices(pms_weights):
    X, _, scores = make(1000)
    S = scores.T + np.random.default_rng(1).normal(size=(1000, 2)) * [0.1, 2]
    covariance = np.cov(X.T, bias=True)
    means = [pd.DataFrame(X - X.mean(axis=0)).groupby(pd.qcut(z, 5, labels=False)).mean() for z in S.T]
    matrices = [(m.T @ m).to_numpy() / 5 for m in means]
    weights = [eigh(M, covariance)[0][-1] for M in matrices] if pms_weights == "eigenvalue" else None
    eigenvalues, vectors = eigh(np.average(matrices, axis=0, weights=weights), covariance)
    projector = SUPProjector(method="pms", pms_weights=pms_weights, n_slices=5, n_components=3, shrinkage=0)
    projector.fit(X, sensitive_features=S)
    assert_allclose(projector.eigenvalues_, eigenvalues[:-4:-1])
    assert_allclose(np.abs(projector.components_), np.abs(vectors.T[:-4:-1]))


@pytest.mark.parametrize("method", ["sir", "pms"])
def test_probability_slices_recover_the_directions_of_three_groups(method):
    X, directions, (first, second) = make()
    logits = np.column_stack([2 * first, 2 * second, 0 * first])
    groups = (logits + np.random.default_rng(1).gumbel(size=logits.shape)).argmax(axis=1)
    projector = SUPProjector(projection="orthogonal", method=method, n_components=3)
    projector.fit(X, sensitive_features=groups)
    assert degrees(projector.components_[:2], directions) < 5
    assert projector.eigenvalues_[2] < 0.02 < projector.eigenvalues_[1]


def test_a_further_direction_finds_what_equal_means_leave():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6))
    groups = X[:, 0] + rng.logistic(size=20_000) > 0
    X[:, 1] += X[:, 0] ** 2  # the same mean in both groups, and high where the group is clear
    projector = SUPProjector(n_components=2).fit(X, sensitive_features=groups)
    assert degrees(projector.components_, np.eye(6)[:2]) < 10


def test_further_directions_under_equalized_odds_spare_the_class():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=5000)
    groups = y ^ (rng.random(5000) < 0.1)
    X = rng.normal(size=(5000, 30))
    X[:, :2] += np.column_stack([3 * y, groups])
    Z = SUPProjector(constraint="equalized_odds", n_components=3).fit_transform(
        X, y, sensitive_features=groups
    )
    assert LinearRegression().fit(Z, y).score(Z, y) > 0.55


def test_age_is_sliced_unless_declared_categorical(adult):
    table, _ = adult
    X, age = pd.get_dummies(table.drop(columns="age")).to_numpy(float), table["age"]
    Z = SUPProjector().fit(X[::2], sensitive_features=age[::2]).transform(X)
    before, after = (LinearRegression().fit(F[1::2], age[1::2]).score(F[1::2], age[1::2]) for F in (X, Z))
    assert before > 0.4 and after < 0.02
    projector = SUPProjector(sensitive_type="categorical").fit(X, sensitive_features=age)
    assert projector.groups_ == sorted(set(age))


def test_codes_are_categories_unless_declared_continuous():
    X, _, (first, _) = make(1000)
    codes = np.digitize(first, [-0.5, 0.5]).astype(float)
    assert SUPProjector().fit(X, sensitive_features=codes).n_components_ == 2
    assert SUPProjector(sensitive_type="continuous").fit(X, sensitive_features=codes).n_components_ == 1


def test_a_continuous_attribute_is_intersected_with_the_groups():
    rng = np.random.default_rng(0)
    S = pd.DataFrame({"sex": rng.choice([-1, 1], 5000), "age": rng.normal(size=5000)})
    X = rng.normal(size=(5000, 6))
    X[:, :2] += np.column_stack([S["sex"], S["sex"] * S["age"]])
    projector = SUPProjector().fit(X, sensitive_features=S)
    Z = projector.transform(X)
    assert projector.n_components_ == 3  # one is the covariance with age, which is only noise here
    assert Z[:, :2].var(axis=0).max() < 0.01
    assert_allclose(Z[S["sex"] == 1].mean(axis=0), Z[S["sex"] == -1].mean(axis=0), atol=1e-12)


def test_weights_move_the_slices_as_repeats_do():
    X, _, (first, _) = make(500)
    counts = np.random.default_rng(0).integers(4, size=500) * (1 + (first > 0))
    weighted = SUPProjector(n_components=2).fit(X, sensitive_features=first, sample_weight=counts)
    repeated = SUPProjector(n_components=2).fit(X.repeat(counts, 0), sensitive_features=first.repeat(counts))
    assert_allclose(weighted.transform(X), repeated.transform(X))


def test_no_direction_is_invented_past_the_rank_of_the_slices():
    X, _, (first, _) = make(500)
    with pytest.warns(RankWarning, match="capped at 2"):
        SUPProjector(n_slices=3, n_components=5).fit(X, sensitive_features=first)


def test_a_sampled_classifier_is_seeded_and_sees_every_group(monkeypatch):
    monkeypatch.setattr("sklearn_fairsift.erasure._sup_directions.MAX_TRAINING_VALUES", 1)
    X, _, (first, _) = make(40_000)
    groups = np.where(np.arange(40_000) < 3, np.arange(40_000) + 2, first > 0)
    default, again, other = (
        SUPProjector(n_components=5, random_state=seed).fit(X, sensitive_features=groups).components_
        for seed in (None, None, 1)
    )
    assert_array_equal(default, again)
    assert not np.array_equal(default, other)


@pytest.mark.parametrize(
    ("attribute", "message"),
    [([1.5] * 4, "only one value"), ([1, np.nan, 2, 3], "1 missing"), (list("abcd"), "not numeric")],
)
def test_bad_continuous_attributes(attribute, message):
    with pytest.raises(ValueError, match=message):
        SUPProjector(sensitive_type="continuous").fit(np.eye(4), sensitive_features=attribute)


def test_later_directions_find_differences_that_reverse_between_clusters():
    rng = np.random.default_rng(0)
    groups, cluster = rng.choice([-1, 1], size=(2, 6000))
    X = rng.normal(size=(6000, 60))
    X[:, 0] += 10 * cluster
    X[:, 1] += 2 * groups
    X[:, 2] = 0.5 * X[:, 2] + 0.4 * groups * cluster
    four, five = (SUPProjector(n_components=q).fit_transform(X, sensitive_features=groups) for q in (4, 5))
    left = [abs(np.mean(Z[:, 2] * groups * cluster)) for Z in (four, five)]
    assert left[0] > 0.3 and left[1] < 0.05


@pytest.mark.parametrize("n_rows", [4, 30])
def test_many_directions_of_few_and_repeated_rows(n_rows):
    X = np.tile(make(n_rows, 40)[0], (2, 1))
    groups = np.arange(len(X)) % 2
    with pytest.warns(RankWarning):
        Z = SUPProjector(n_components=40).fit_transform(X, sensitive_features=groups)
    assert_allclose(Z[::2].mean(axis=0), Z[1::2].mean(axis=0))


def test_a_continuous_attribute_loses_its_covariance_within_each_class():
    rng = np.random.default_rng(0)
    X, z, y = rng.normal(size=(1000, 6)), rng.normal(size=1000), np.arange(1000) % 2
    X[:, 1] += 0.2 * z * (2 * y - 1)
    Z = SUPProjector(constraint="equalized_odds").fit_transform(X, y, sensitive_features=z)
    for label in (0, 1):
        assert_allclose(np.cov(z[y == label], Z[y == label].T)[0, 1:], 0, atol=1e-12)
    with pytest.raises(ValueError, match="has any weight"):
        SUPProjector(constraint="equal_opportunity").fit(X, y, sensitive_features=z, sample_weight=1 - y)
