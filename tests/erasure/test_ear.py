import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import SVC

from sklearn_fairsift import EARTransformer, SUPProjector
from sklearn_fairsift.erasure._ear_network import balanced_sampler
from sklearn_fairsift.exceptions import CollapseWarning
from sklearn_fairsift.metrics import mutual_information


def noise(n_rows, width=6, n_groups=2):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, width)), rng.integers(n_groups, size=n_rows)


def edit_unseen(X, groups, y=None, **parameters):
    """The second half of the rows, edited by a fit on the first."""
    half = len(X) // 2
    ear = EARTransformer(max_advantage=None, random_state=0, **parameters)
    return ear.fit(X[:half], None if y is None else y[:half], sensitive_features=groups[:half]).transform(
        X[half:]
    )


def probe(Z, labels, model=None):
    half = len(Z) // 2
    return (model or SVC()).fit(Z[:half], labels[:half]).score(Z[half:], labels[half:])


def distortion(X, Z):
    return ((Z - X) ** 2).mean() / X.var(axis=0).mean()


@pytest.fixture(scope="module")
def rings():
    """Two groups with equal means, on circles of different sizes."""
    X, groups = noise(3000)
    X[:, :2] = 0.2 * X[:, :2] + X[:, :2] / np.linalg.norm(X[:, :2], axis=1)[:, None] * (
        1 + 2 * groups[:, None]
    )
    return X, groups


@pytest.mark.parametrize("auxiliary", ["transport", "mlp"])
def test_it_removes_what_the_linear_edit_cannot(rings, auxiliary):
    X, groups = rings
    assert probe(edit_unseen(X, groups, auxiliary="linear"), groups[1500:]) > 0.8
    Z = edit_unseen(X, groups, auxiliary=auxiliary, max_iter=20, batch_size=256)
    assert probe(Z, groups[1500:]) < 0.62
    assert distortion(X[1500:], Z) < 0.25
    assert probe(Z, X[1500:, 3] > 0) > 0.93


def test_change_grows_with_strength_from_nothing(rings):
    X, groups = (values[:1000] for values in rings)
    changes = [
        distortion(X[500:], edit_unseen(X, groups, strength=s, batch_size=64, max_iter=10))
        for s in (0, 1e-3, 0.1, 3)
    ]
    assert changes[0] == 0 < changes[1] < changes[2] < changes[3]
    assert changes[1] < 0.01


@pytest.mark.parametrize("auxiliary", ["transport", "mlp"])
def test_a_shrunk_direction_is_not_left_for_a_probe_to_rescale(auxiliary):
    X, groups = noise(3000)
    X[:, 0] += 1.5 * groups
    X = np.column_stack([X, X[:, 0] + X[:, 1]])
    Z = edit_unseen(X, groups, auxiliary=auxiliary, max_iter=15, batch_size=128)
    assert probe(X[1500:], groups[1500:], LogisticRegression()) > 0.72
    assert mutual_information(Z, groups[1500:], random_state=0) < 0.02
    np.testing.assert_allclose(Z[:, -1], Z[:, 0] + Z[:, 1], atol=1e-9)


@pytest.mark.parametrize(("auxiliary", "kept"), [("transport", 0.75), ("mlp", 0.9), ("linear", 0.75)])
def test_equalized_odds_keeps_a_label_that_parity_must_lose(auxiliary, kept):
    X, groups = noise(2400)
    y = groups ^ (X[:, 5] > 1.3)
    X = X[:, :5] + 4 * np.outer(y, np.eye(5)[0]) + 2 * np.outer(groups, np.eye(5)[1])
    settings, unseen = {"auxiliary": auxiliary, "max_iter": 15, "batch_size": 128}, slice(1200, None)
    within = edit_unseen(X, groups, y, constraint="equalized_odds", **settings)
    assert probe(within, y[unseen]) > kept > 0.7 > probe(edit_unseen(X, groups, **settings), y[unseen])
    assert mutual_information(within, groups[unseen], y=y[unseen], random_state=0) < 0.02
    assert LogisticRegression().fit(X[y == 1], groups[y == 1]).coef_[0, 1] > 1.5


def test_intersections_are_removed():
    X, codes = noise(2400, n_groups=4)
    groups = np.column_stack(np.divmod(codes, 2))
    either = groups[:, 0] ^ groups[:, 1]
    X[:, 0] += 4 * either
    assert probe(edit_unseen(X, groups, max_iter=10, batch_size=128), either[1200:]) < 0.58


def test_200_groups_lose_their_directions_and_keep_the_rest():
    X, groups = noise(8000, width=16, n_groups=200)
    X[:, :2] += 2 * np.random.default_rng(1).normal(size=(200, 2))[groups]
    Z = edit_unseen(X, groups, max_iter=10, batch_size=128)
    assert Z[:, :2].var() < 0.1 * X[:, :2].var()
    assert probe(Z, X[4000:, 9] > 0, LogisticRegression()) > 0.9


@given(seed=st.integers(0, 1000), n_groups=st.integers(2, 4))
def test_linear_edit_leaves_a_regression_with_the_group_shares(seed, n_groups):
    rng = np.random.default_rng(seed)
    shares = np.eye(n_groups)[np.arange(60) % n_groups]
    X = rng.normal(size=(60, 6)) + shares @ rng.normal(size=(n_groups, 6))
    Z = EARTransformer(auxiliary="linear").fit_transform(X, sensitive_features=shares.argmax(axis=1))
    predicted = LinearRegression(tol=1e-8).fit(Z, shares).predict(Z)
    np.testing.assert_allclose(predicted, 1 / n_groups, atol=1e-6)


@pytest.mark.parametrize(("strength", "share"), [(0.25, 0.25), (1, 1), (3, 1)])
def test_linear_edit_goes_its_share_of_the_way_to_leace(strength, share):
    X, groups = noise(200)
    X += groups[:, None]
    leace = LeaceEraser.fit(torch.tensor(X), torch.tensor(groups), shrinkage=False)(torch.tensor(X)).numpy()
    Z = EARTransformer(auxiliary="linear", strength=strength, shrinkage=0).fit_transform(
        X, sensitive_features=groups
    )
    np.testing.assert_allclose(Z, X + share * (leace - X), atol=1e-8)


def test_batches_favour_small_cells_and_weights_undo_it():
    codes = torch.tensor([0] * 900 + [1] * 100)
    batches, importance = balanced_sampler(codes, 256, torch.Generator().manual_seed(0))
    drawn = codes[torch.cat(list(batches(200)))]
    assert drawn.double().mean() == pytest.approx(0.25, abs=0.02)
    assert (drawn * importance[drawn]).mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("eraser", [EARTransformer, SUPProjector])
def test_nothing_to_compare_is_refused(eraser):
    X, groups = noise(40)
    with pytest.raises(ValueError, match=r"No class of y .* holds two groups"):
        eraser(constraint="equalized_odds").fit(X, groups, sensitive_features=groups)


def test_too_many_cells_are_refused():
    X, _ = noise(5000, width=2)
    y, groups = np.divmod(np.arange(5000) % 2500, 50)
    with pytest.raises(ValueError, match=r"2500 combinations.*limit is 2000"):
        EARTransformer(constraint="equalized_odds").fit(X, y, sensitive_features=groups)


def test_linear_collapse_warns():
    X, groups = noise(100, width=2, n_groups=4)
    with pytest.warns(CollapseWarning):
        EARTransformer(auxiliary="linear").fit(X, sensitive_features=groups)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("auxiliary", "svm"),
        ("constraint", "odds"),
        ("strength", -1),
        ("strength", np.nan),
        ("batch_size", 2),
        ("max_advantage", 0),
        ("max_advantage", 1),
    ],
)
def test_bad_parameters_are_named(name, value):
    X, groups = noise(40)
    with pytest.raises(ValueError, match=name):
        EARTransformer(**{name: value}).fit(X, sensitive_features=groups)


@pytest.mark.parametrize("eraser", [EARTransformer, SUPProjector])
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.LabelWarning")
def test_a_continuous_target_under_a_constraint_on_classes_names_the_constraint(eraser, whole):
    X, groups = noise(400)
    y = (50 + 10 * X[:, 0]).round(0 if whole else 2)
    with pytest.raises(ValueError, match="constraint='equalized_odds'"):
        eraser(constraint="equalized_odds").fit(X, y, sensitive_features=groups)
