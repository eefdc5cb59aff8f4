from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import sklearn_fairsift
from sklearn_fairsift._data import capped_sample
from sklearn_fairsift._maps._transport import sliced_move
from sklearn_fairsift.erasure._gaussian_transport import match_gaussians
from sklearn_fairsift.erasure._sliced_transport import match_slices

# These tests are about the gentle edit.
EARTransformer = partial(sklearn_fairsift.EARTransformer, max_advantage=None, max_distortion=None)


def probe(Z, labels, model=None):
    half = len(Z) // 2
    return (model or SVC()).fit(Z[:half], labels[:half]).score(Z[half:], labels[half:])


def distortion(X, Z):
    return ((Z - X) ** 2).mean() / X.var(axis=0).mean()


def marked(n_rows, n_groups, width=10):
    """Rows whose last two columns give their group away."""
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n_rows, width)), rng.integers(n_groups, size=n_rows)
    angles = 2 * np.pi * groups / n_groups
    X[:, -2:] += 4 * np.column_stack([np.cos(angles), np.sin(angles)])
    return X, groups


def test_gaussians_go_to_their_wasserstein_barycentre():
    rng = np.random.default_rng(0)
    turn = stats.special_ortho_group.rvs(3, random_state=0)
    roots = [turn * spreads @ turn.T for spreads in ([1, 1, 3], [3, 1, 1.5])]
    cells = np.arange(40_000) % 2
    points = (
        np.einsum("ni,nij->nj", rng.normal(size=(40_000, 3)), np.array(roots)[cells]) + 2 * cells[:, None]
    )
    shifts, stretches = match_gaussians(
        points, cells, np.arange(40_000) // 2 % 4, np.zeros(2, int), np.array([3, 1]), np.arange(2), 3
    )
    barycentre_root = 0.75 * roots[0] + 0.25 * roots[1]
    for cell, root in enumerate(roots):
        np.testing.assert_allclose(
            np.eye(3) + stretches[cell], linalg.solve(root, barycentre_root), atol=0.03
        )
        rows = points[cells == cell]
        np.testing.assert_allclose(
            (rows + rows @ stretches[cell] + shifts[cell]).mean(axis=0), 0.5, atol=0.05
        )


def test_a_difference_of_covariances_that_is_only_noise_is_left_alone():
    points, cells = np.random.default_rng(0).normal(size=(600, 60)), np.arange(600) % 2
    _, stretches = match_gaussians(
        points, cells, np.arange(600) // 2 % 4, np.zeros(2, int), np.ones(2), np.arange(2), 60
    )
    sample_difference = (np.cov(points[::2].T) - np.cov(points[1::2].T)) / 4
    assert np.linalg.norm(stretches[0]) < 0.3 * np.linalg.norm(sample_difference)


def test_in_one_dimension_each_cell_gets_the_mean_of_the_quantiles():
    levels = (np.arange(2000) + 0.5) / 2000
    quantiles = np.array([stats.norm.ppf(levels), 4 * levels], dtype=np.float32)
    cells, points = np.repeat([0, 1], 2000), quantiles.reshape(-1, 1)
    shares = np.eye(2, dtype=np.float32)[cells]
    rounds = match_slices(
        points, cells, shares, np.full((2, 2), 0.5), 10, rate=0.5, rng=np.random.default_rng(0)
    )
    for parameters in zip(rounds.directions, rounds.starts, rounds.steps, rounds.moves, strict=True):
        points = points + sliced_move(points, shares, *parameters)
    moved = points.reshape(2, -1)
    assert np.abs(moved - quantiles.mean(axis=0))[:, 200:-200].max() < 0.06


def test_shapes_that_no_covariance_shows_are_hidden_in_three_groups():
    X, groups = marked(4000, 3)
    skewed = np.random.default_rng(1).exponential(size=4000) - 1
    X[:, 0] = np.choose(groups, [skewed, -skewed, 0.95 * np.sign(X[:, 0]) + 0.3 * X[:, 1]])
    fit = {"X": X[:2400], "sensitive_features": groups[:2400]}
    trees = HistGradientBoostingClassifier(max_iter=20, max_depth=3)
    assert (
        probe(EARTransformer(auxiliary="linear").fit(**fit).transform(X[2400:]), groups[2400:], trees) > 0.5
    )
    ear = EARTransformer(random_state=0).fit(**fit)
    Z = ear.transform(X[2400:])
    assert probe(Z, groups[2400:], trees) < 0.42
    assert np.corrcoef(X[2400:, 4], Z[:, 4])[0, 1] > 0.97
    assert ear.n_iter_ == len(ear.loss_curve_) == 40


def test_equal_opportunity_compares_the_positive_class_alone():
    X, groups = marked(3000, 2)
    y = np.arange(3000) % 2
    X[:, 0] += 6 * y
    X[:, 1] *= 1 + 4 * groups * y
    X[:, 2] *= 1 + 4 * groups * (1 - y)
    ear = EARTransformer(constraint="equal_opportunity", max_iter=10, random_state=0)
    Z = ear.fit(X[:2000], y[:2000], sensitive_features=groups[:2000]).transform(X[2000:])
    y, groups = y[2000:], groups[2000:]
    assert probe(Z[y == 1], groups[y == 1]) < 0.6 < 0.7 < probe(Z[y == 0], groups[y == 0])
    assert probe(Z, y) > 0.95


def test_rows_of_unknown_group_are_edited_like_the_others():
    X, groups = marked(3000, 2)
    X[:, 0] *= 1 + 4 * groups
    known = np.where(np.arange(2000) % 4 == 0, groups[:2000], np.nan)
    ear = EARTransformer(missing_groups="ignore", max_iter=10, random_state=0)
    assert probe(ear.fit(X[:2000], sensitive_features=known).transform(X[2000:]), groups[2000:]) < 0.6


def test_groups_that_do_not_differ_cost_almost_nothing():
    X, groups = np.random.default_rng(0).normal(size=(1500, 10)), np.arange(1000) % 2
    Z = EARTransformer(random_state=0).fit(X[:1000], sensitive_features=groups).transform(X[1000:])
    assert distortion(X[1000:], Z) < 0.02  # a projection takes 0.1


def test_the_edit_has_no_jump_between_the_groups():
    X, groups = marked(1000, 2)
    X[:, 0] *= 1 + 4 * groups
    ear = EARTransformer(max_iter=5, random_state=0).fit(X, sensitive_features=groups)
    path = np.linspace(X[groups == 0][0], X[groups == 1][0], 4001)
    fine, coarse = (np.abs(np.diff(ear.transform(rows), axis=0)).max() for rows in (path, path[::10]))
    assert fine < 0.2 * coarse


def test_strength_above_one_drops_the_faintest_components():
    X, groups = marked(1500, 2, width=40)
    X[:, :30] = X[:, :30] * np.linspace(0.1, 2, 30) @ stats.ortho_group.rvs(30, random_state=0)
    ears = [
        EARTransformer(strength=s, max_iter=2, random_state=0).fit(X, sensitive_features=groups)
        for s in (1, 3)
    ]
    assert len(ears[0].components_) == 1 and len(ears[1].components_) > 8
    assert np.linalg.matrix_rank(np.cov(ears[1].transform(X).T), tol=1e-9) == 40 - len(ears[1].components_)


@given(sizes=st.lists(st.integers(1, 60), min_size=1, max_size=6), most=st.integers(1, 200))
def test_a_capped_sample_takes_from_the_largest_cells_only(sizes, most):
    cells = np.repeat(np.arange(len(sizes)), sizes)
    rows = capped_sample(cells, most, np.random.default_rng(0))
    counts = np.bincount(cells[rows], minlength=len(sizes))
    assert len(set(rows)) == len(rows) == min(most, len(cells))
    assert ((counts == sizes) | (counts >= counts.max() - 1)).all()


@pytest.mark.parametrize("n_rows", [8, 60])
def test_few_rows_give_a_bounded_edit(n_rows):
    X, groups = marked(300, 2, width=50)
    Z = EARTransformer(random_state=0).fit(X[:n_rows], sensitive_features=groups[:n_rows]).transform(X[100:])
    assert distortion(X[100:], Z) < 0.5


def test_a_small_group_is_not_marked_by_undoing_its_noise():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(8000, 60)), rng.random(8000) < 0.04
    X[:, 0] += 5 * groups
    Z = EARTransformer(random_state=0).fit(X[:3000], sensitive_features=groups[:3000]).transform(X[3000:])
    scores = SVC().fit(Z[:2500], groups[3000:5500]).decision_function(Z[2500:])
    assert roc_auc_score(groups[5500:], scores) < 0.7
