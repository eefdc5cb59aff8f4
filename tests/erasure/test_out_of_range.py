import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.exceptions import OutOfRangeWarning

pytestmark = pytest.mark.filterwarnings("error::sklearn_fairsift.exceptions.OutOfRangeWarning")

ERASERS = [
    SUPProjector(),
    EARTransformer(max_advantage=None, max_iter=3, random_state=0),
    SAENeutralizer(max_iter=3, random_state=0),
]
GROUPS = np.arange(1500) % 2
X = np.random.default_rng(0).normal(size=(1500, 12)) + np.outer(GROUPS, np.arange(12) < 3)


@pytest.fixture(scope="module", params=ERASERS, ids=lambda eraser: type(eraser).__name__)
def eraser(request):
    return pickle.loads(pickle.dumps(clone(request.param).fit(X[:1000], sensitive_features=GROUPS[:1000])))


@pytest.mark.parametrize("rows", [X[1000:] * 10, X[1000:] + 8], ids=["scale", "shift"])
def test_rows_of_another_kind_are_refused(eraser, rows):
    with pytest.raises(ValueError, match="far from the rows of fit"):
        eraser.transform(rows)


@pytest.mark.parametrize(
    "rows", [np.r_[X[1000:1200], X[1200:1250] + 8], X[1000:1001] + 50], ids=["few", "one"]
)
def test_some_far_rows_with_a_large_edit_warn(eraser, rows):
    with pytest.warns(OutOfRangeWarning, match="far from the rows of fit"):
        eraser.transform(rows)


def test_ordinary_rows_are_silent_in_any_batch(eraser):
    new = X[1000:]
    batches = [new, new[::2], *np.split(new, 50), *np.split(new[:200], 200)]
    assert all(len(eraser.transform(batch)) == len(batch) for batch in batches)


def test_far_rows_with_an_ordinary_edit_are_silent():
    eraser = SUPProjector().fit(X[:1000], sensitive_features=GROUPS[:1000])
    shift = 100 * np.linalg.svd(eraser.components_)[2][-1]
    np.testing.assert_allclose(eraser.transform(X[1000:] + shift), eraser.transform(X[1000:]) + shift)


def test_a_table_with_heavy_tails_is_silent(adult):
    table, _ = adult
    rows = pd.get_dummies(table.drop(columns=["sex", "race"])).to_numpy(float)
    eraser = SUPProjector().fit(rows[:5000], sensitive_features=table[["sex", "race"]][:5000])
    batches = [*np.split(rows[5000:15_000], 500), *np.split(rows[5000:6000], 1000)]
    assert all(len(eraser.transform(batch)) == len(batch) for batch in batches)


def test_partial_fit_takes_every_batch_for_ordinary():
    eraser = SUPProjector().partial_fit(X[:500], sensitive_features=GROUPS[:500])
    with pytest.raises(ValueError, match="far from"):
        eraser.transform(X[1000:] * 10)
    eraser.partial_fit(X[500:1000] * 10, sensitive_features=GROUPS[500:1000]).transform(X[1000:] * 10)


@pytest.mark.parametrize("eraser", ERASERS, ids=lambda eraser: type(eraser).__name__)
def test_a_small_far_group_of_the_fitted_rows_is_transformed_as_in_the_whole(eraser):
    rng = np.random.default_rng(0)
    groups = np.where(rng.random(4000) < 0.004, 2, np.arange(4000) % 2)
    rows = rng.normal(size=(4000, 60)) + np.array([0, 0.1, 2.5])[groups, None]
    eraser = clone(eraser).fit(rows, sensitive_features=groups)
    np.testing.assert_allclose(
        eraser.transform(rows[groups == 2]), eraser.transform(rows)[groups == 2], atol=1e-9
    )
