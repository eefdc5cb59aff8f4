"""EARTransformer's check on held-out rows, judged by scikit-learn's own classifiers on other rows."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import balanced_accuracy_score, pairwise_distances_argmin
from sklearn.preprocessing import scale
from skorch.callbacks import Callback

from sklearn_fairsift import EARTransformer
from sklearn_fairsift.erasure._ear_check import LeakageCheck
from sklearn_fairsift.exceptions import CollapseWarning, ToleranceError, WeakRemovalWarning

pytestmark = pytest.mark.filterwarnings("error::sklearn_fairsift.exceptions.FairsiftWarning")


def read(Z, labels, model=None):
    model = model or HistGradientBoostingClassifier(max_iter=20, class_weight="balanced")
    half = len(Z) // 2
    return balanced_accuracy_score(labels[half:], model.fit(Z[:half], labels[:half]).predict(Z[half:]))


def quick(**parameters):
    return EARTransformer(**{"max_iter": 8, "max_distortion": None, "random_state": 0} | parameters)


def diffuse(n_rows, width):
    """Rows whose groups differ a little in every covariance, by more than a small sample can undo."""
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(n_rows, width)), np.arange(n_rows) % 2
    X[::2] += X[::2] @ rng.normal(scale=0.5 / width**0.5, size=(width, width))
    X[:, 0] += 5 * groups
    return X / np.arange(1, width + 1) ** 0.5 @ np.linalg.qr(rng.normal(size=(width, width))).Q, groups


@pytest.fixture(scope="module")
def one_hot(adult):
    table, y = (part[:9000] for part in adult)
    X = pd.get_dummies(table.drop(columns=["sex", "race", "fnlwgt", "native-country"], errors="ignore"))
    numbers = X.select_dtypes("number").columns
    X[numbers] = scale(X[numbers])
    return X.to_numpy(float), np.asarray(y), (table["sex"] == "Male").to_numpy()


def test_a_gentle_edit_that_passes_is_kept_and_callbacks_follow_one_fit():
    class Starts(Callback):
        count = 0

        def on_train_begin(self, net, **kwargs):
            Starts.count += 1

    X, groups = diffuse(4000, 4)
    ear = quick(callbacks=[Starts()]).fit(X[:2000], sensitive_features=groups[:2000])
    assert ear.stage_ == "gentle" and 0 <= ear.advantage_ <= 1 / 3 and Starts.count == 1
    assert read(ear.transform(X[2000:]), groups[2000:]) < 0.6


def test_what_cannot_be_estimated_is_dropped():
    X, groups = diffuse(4000, 120)
    gentle, checked = (
        quick(max_advantage=a).fit(X[:1500], sensitive_features=groups[:1500]) for a in (None, 1 / 3)
    )
    quadratic = QuadraticDiscriminantAnalysis(reg_param=0.3)
    before, after = (
        read(scale(ear.transform(X[1500:])), groups[1500:], quadratic) for ear in (gentle, checked)
    )
    assert np.isnan(gentle.advantage_) and checked.advantage_ <= 1 / 3
    assert (gentle.stage_, checked.stage_) == ("gentle", "narrowed")
    assert after < 0.71 and before > 0.76
    Z = checked.transform(X[1500:])
    assert np.square(Z - X[1500:]).mean() < 0.75 * X.var(axis=0).mean()
    np.testing.assert_allclose(checked.to_torch()(torch.tensor(X[1500:])), Z, atol=1e-9)


def test_with_more_columns_than_rows_nothing_outside_the_fitted_span_is_left():
    X, groups = diffuse(700, 300)
    ear = quick().fit(X[:280], sensitive_features=groups[:280])
    assert np.linalg.matrix_rank(np.cov(ear.transform(X[280:]).T), tol=1e-9) <= 280 // 8


@pytest.mark.parametrize("task", ["classes", "amount"])
def test_a_one_hot_table_becomes_prototypes_that_keep_the_task(one_hot, task):
    X, y, is_male = one_hot
    given = {"classes": y[:4000], "amount": (y + np.linspace(0, 0.1, 9000))[:4000]}[task]
    ear = quick().fit(X[:4000], given, sensitive_features=is_male[:4000])
    Z = pickle.loads(pickle.dumps(ear)).transform(X[4000:])
    assert ear.stage_ == "prototypes" and ear.advantage_ <= 1 / 3 and 8 < len(np.unique(Z, axis=0)) <= 64
    assert read(Z, is_male[4000:]) < 0.65 < 0.8 < read(X[4000:], is_male[4000:])
    assert read(Z, y[4000:]) > 0.7
    np.testing.assert_allclose(ear.to_torch()(torch.tensor(X[4000:])), Z)


def test_prototypes_under_equalized_odds_hide_the_groups_within_each_class(one_hot):
    X, y, is_male = one_hot
    ear = quick(constraint="equalized_odds").fit(X[:4000], y[:4000], sensitive_features=is_male[:4000])
    Z, y, is_male = ear.transform(X[4000:]), y[4000:], is_male[4000:]
    assert ear.stage_ == "prototypes"
    assert read(Z[y == 0], is_male[y == 0]) < 0.61 and read(Z, y) > 0.73


def test_a_limit_that_no_edit_meets_is_an_error_and_leaves_the_earlier_fit():
    X, groups = diffuse(1500, 3)
    ear = quick().fit(X, sensitive_features=groups)
    before = ear.transform(X)
    with pytest.raises(ToleranceError, match=r"max_advantage=0\.001"):
        ear.set_params(max_advantage=0.001).fit(X, sensitive_features=groups)
    np.testing.assert_array_equal(ear.transform(X), before)


def test_it_raises_if_the_last_edit_fails_too(monkeypatch):
    X, groups = diffuse(1500, 3)
    evaluate = LeakageCheck.evaluate
    monkeypatch.setattr(LeakageCheck, "evaluate", lambda check, maps, *limits: evaluate(check, [], *limits))
    with pytest.raises(ToleranceError, match=r"can be had: \((0\.9|1\.0).*max_advantage=None"):
        quick().fit(X, sensitive_features=groups)


def test_groups_that_no_probe_reads_get_the_gentle_edit_and_a_reason_for_no_figure():
    X = diffuse(1200, 5)[0]
    with pytest.warns(WeakRemovalWarning, match="No probe reads the groups"):
        ear = quick().fit(X, sensitive_features=np.arange(1200) // 2 % 2)
    assert ear.stage_ == "gentle" and np.isnan(ear.advantage_) and ear.distortion_ < 0.1


def test_the_distortion_is_that_of_new_rows_and_a_limit_under_it_lists_pairs_that_can_be_had():
    X, groups = diffuse(4000, 6)
    ear = quick().fit(X[:2000], sensitive_features=groups[:2000])
    on_new_rows = (
        np.square(ear.transform(X[2000:]) - X[2000:]).sum(axis=1).mean() / X[2000:].var(axis=0).sum()
    )
    assert ear.distortion_ == pytest.approx(on_new_rows, abs=0.05)
    with pytest.raises(ToleranceError, match="max_distortion=None") as raised:
        quick(max_distortion=on_new_rows / 2).fit(X[:2000], sensitive_features=groups[:2000])
    advantage, distortion = map(float, re.search(r"had: \((\S+), (\S+?)\)", str(raised.value)).groups())
    assert (advantage, distortion) == pytest.approx((ear.advantage_, ear.distortion_), abs=0.03)
    assert (
        quick(max_distortion=distortion + 0.01).fit(X[:2000], sensitive_features=groups[:2000]).stage_
        == "gentle"
    )


def test_by_default_an_embedding_is_never_reduced_to_a_few_vectors():
    X, groups = diffuse(600, 200)
    with pytest.raises(ToleranceError, match=r"max_distortion=0\.5"):
        EARTransformer(max_iter=8, random_state=0).fit(X, sensitive_features=groups)


def test_an_unchecked_edit_that_costs_too_much_warns():
    X, groups = diffuse(600, 3)
    with pytest.warns(CollapseWarning, match="over max_distortion"):
        assert (
            quick(max_advantage=None, max_distortion=0.5).fit(X, sensitive_features=groups).distortion_ > 0.5
        )


def test_too_few_rows_give_no_figure_and_are_refused_if_they_are_wide():
    X, groups = diffuse(40, 60)
    with pytest.warns(WeakRemovalWarning, match="too few"):
        assert np.isnan(quick().fit(X[:, :3], sensitive_features=groups).advantage_)
    with pytest.raises(ValueError, match="too few"):
        quick().fit(X, sensitive_features=groups)


@pytest.mark.parametrize("noise", [0, 0.01], ids=["copies", "clusters"])
def test_copies_and_clusters_are_held_out_whole(noise, monkeypatch):
    X, groups = (part.repeat(4, axis=0) for part in diffuse(400, 4))
    X, people = X + np.random.default_rng(0).normal(scale=noise, size=X.shape), np.arange(1600) // 4
    calls, make = [], LeakageCheck.from_sample
    monkeypatch.setattr(
        LeakageCheck, "from_sample", lambda *given: calls.append((given[1], make(*given))) or calls[-1][1]
    )
    quick().fit(X, sensitive_features=groups, clusters=people if noise else None)
    ((rows, check),) = calls
    owners = people[pairwise_distances_argmin(rows.to_array(), X)]
    assert len(check.held) and set(owners[check.held]).isdisjoint(np.delete(owners, check.held))
    assert pd.Series(check.task.folds).groupby(owners[check.task.rows]).nunique().max() == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_small_table_whose_groups_differ_only_in_their_means_is_not_refused(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=2400)
    X = rng.normal(size=(2400, 6)) + np.outer(groups, [2, 1, 0, 0, 0, 0])
    with warnings.catch_warnings(action="ignore", category=WeakRemovalWarning):
        ear = EARTransformer(max_iter=8, random_state=seed).fit(X[:400], sensitive_features=groups[:400])
    assert not ear.advantage_ > 1 / 3 and ear.distortion_ <= 0.5
    assert read(ear.transform(X[400:]), groups[400:]) < 0.64


def test_a_group_that_is_too_small_to_check_is_named():
    X, groups = diffuse(2000, 4)
    groups[:20] = 2
    with pytest.warns(WeakRemovalWarning, match="nothing of the groups 2"):
        quick().fit(X, sensitive_features=groups)


def test_the_distortion_counts_the_rows_that_are_compared_with_none():
    rng = np.random.default_rng(0)
    groups, y = rng.integers(2, size=(2, 4000))
    X = rng.normal(size=(4000, 6)) + np.outer(groups, [2, 0, 0, 0, 0, 0]) + np.outer(y, [0, 12, 0, 0, 0, 0])
    ear = quick(constraint="equal_opportunity").fit(X[:2000], y[:2000], sensitive_features=groups[:2000])
    on_new_rows = (
        np.square(ear.transform(X[2000:]) - X[2000:]).sum(axis=1).mean() / X[2000:].var(axis=0).sum()
    )
    assert ear.distortion_ == pytest.approx(on_new_rows, abs=0.03)


def test_overlapping_groups_lose_the_one_direction_in_which_their_spreads_differ():
    rng = np.random.default_rng(0)
    groups, X = rng.integers(2, size=5000), rng.normal(size=(5000, 16))
    X[groups == 1, 0] *= 3
    Z = (
        EARTransformer(max_iter=10, random_state=0)
        .fit(X[:3000], sensitive_features=groups[:3000])
        .transform(X[3000:])
    )
    assert read(Z, groups[3000:]) < 0.61 < 0.68 < read(X[3000:], groups[3000:])
    assert np.square(Z - X[3000:]).mean() < 0.55 * X.var(axis=0).mean()
