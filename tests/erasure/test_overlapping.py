import numpy as np
import pytest
import torch
from concept_erasure import LeaceEraser
from hypothesis import given
from hypothesis import strategies as st

from sklearn_fairsift import SUPProjector

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def mentions(n_rows, n_flags, width=30, seed=0):
    """Rows that depend on overlapping flags, and on the product of the first two."""
    rng = np.random.default_rng(seed)
    flags = rng.random((n_rows, n_flags)) < 0.3
    X = rng.normal(size=(n_rows, width)) + flags @ rng.normal(size=(n_flags, width))
    X[:, 0] += 3 * (flags[:, 0] & flags[:, 1])
    return X, flags


def largest_difference(Z, flags, weights=None):
    weights = np.ones(len(Z)) if weights is None else weights
    means = [[np.average(Z, axis=0, weights=weights * side) for side in (flag, ~flag)] for flag in flags.T]
    return np.abs(np.diff(means, axis=1)).max()


def test_it_is_leace_on_the_columns_side_by_side():
    X, flags = mentions(3000, 16)  # more combinations than there may be groups
    projector = SUPProjector(intersectional=False, shrinkage=0).fit(X, sensitive_features=flags)
    leace = LeaceEraser.fit(torch.tensor(X), torch.tensor(flags), shrinkage=False, svd_tol=1e-9)
    assert projector.n_components_ == 16 and len(projector.groups_) > 1000
    np.testing.assert_allclose(projector.transform(X), leace(torch.tensor(X)), atol=1e-7)


@given(seed=st.integers(0, 1000), n_flags=st.integers(2, 5))
def test_each_column_is_equalised_within_each_class_under_weights(seed, n_flags):
    X, flags = mentions(200, n_flags, seed=seed)
    y, weights = np.arange(200) % 2, np.random.default_rng(seed).integers(4, size=200)
    projector = SUPProjector(intersectional=False, constraint="equalized_odds")
    Z = projector.fit_transform(X, y, sensitive_features=flags, sample_weight=weights)
    assert projector.n_components_ == 2 * n_flags
    assert max(largest_difference(Z[y == c], flags[y == c], weights[y == c]) for c in (0, 1)) < 1e-8


def test_batches_give_the_result_of_fit_and_a_column_of_three_values_takes_two_directions():
    X, flags = mentions(3000, 14)
    columns = {f"flag {j}": flag for j, flag in enumerate(flags.T)} | {"never": np.zeros(3000, bool)}
    columns["region"] = np.array(["north", "south", "west"])[np.arange(3000) % 3]
    whole = SUPProjector(intersectional=False).fit(X, sensitive_features=columns)
    batched = SUPProjector(intersectional=False)
    for rows in np.split(np.arange(3000), [1, 1000]):
        batched.partial_fit(X[rows], sensitive_features={name: c[rows] for name, c in columns.items()})
    assert whole.n_components_ == batched.n_components_ == 16
    np.testing.assert_allclose(batched.transform(X), whole.transform(X), atol=1e-8)


def test_an_intersection_is_left_in_place():
    X, flags = mentions(4000, 2)
    both = flags[:, :1] & flags[:, 1:]
    apart, together = (
        SUPProjector(intersectional=choice).fit_transform(X, sensitive_features=flags)
        for choice in (False, True)
    )
    assert largest_difference(together, both) < 1e-8 < 0.5 < largest_difference(apart, both)


def test_too_many_combinations_are_refused():
    X, flags = mentions(25_000, 30, width=2)
    with pytest.raises(ValueError, match="over 20000 combinations"):
        SUPProjector(intersectional=False).fit(X, sensitive_features=flags)
