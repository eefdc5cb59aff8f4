"""FairQuantizer's certificate, against the best model that anyone could build on its output."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import FairQuantizer, SUPProjector
from sklearn_fairsift._data import Groups, Sample
from sklearn_fairsift.adjustment._certificate import total_variation
from sklearn_fairsift.exceptions import NoSensitiveFeaturesWarning, WeakRemovalWarning


def linear(**params):
    models = {"estimator": LogisticRegression(), "group_estimator": LogisticRegression()}
    return FairQuantizer(**{"n_clusters": 6, "random_state": 0} | models | params)


def worst_gap(Z, groups):
    """The model that selects each output which is commoner in the first group has the largest gap."""
    shares = pd.crosstab(np.asarray(Z) @ np.arange(1, Z.shape[1] + 1), groups, normalize="columns").to_numpy()
    return (shares[:, 0] - shares[:, 1]).clip(0).sum()


def test_the_output_keeps_the_label_and_no_model_passes_the_bound(train, unseen):
    quantizer = linear().fit(train.X, train.y, sensitive_features=train.sex)
    Z = quantizer.transform(unseen.X)
    assert worst_gap(Z, unseen.sex) < quantizer.certified_gap_ < 0.15
    assert LogisticRegression().fit(quantizer.transform(train.X), train.y).score(Z, unseen.y) > 0.73
    assert np.array_equal(np.unique(Z, axis=0), np.unique(quantizer.cluster_centers_, axis=0))
    moved = quantizer.explain(unseen.X)
    assert np.array_equal(quantizer.cluster_centers_[moved["decision"]], Z)
    assert np.array_equal(moved["score"] > 0, moved["decision"] != moved["model_decision"])
    assert Z.mean(axis=0) == pytest.approx(unseen.X.mean(), abs=0.05)


def test_the_bound_is_honest_when_the_clusters_cannot_be_fair():
    """The groups differ in spread, which a linear group model cannot see."""
    groups = np.arange(12_000) % 2
    X = np.random.default_rng(0).normal(size=(12_000, 2)) * (1 + 3 * groups[:, None])
    with pytest.warns(WeakRemovalWarning, match="promises little"):
        quantizer = linear().fit(X[:2000], sensitive_features=groups[:2000])
    assert 0.1 < worst_gap(quantizer.transform(X[2000:]), groups[2000:]) < quantizer.certified_gap_


def test_the_certificate_after_another_step(train, unseen):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(SUPProjector(), linear()).fit(
            train.X[:3000], train.y[:3000], sensitive_features=train.sex[:3000]
        )
    fresh = pipeline[-1].certify(pipeline[:-1].transform(train.X[3000:]), sensitive_features=train.sex[3000:])
    assert worst_gap(pipeline.transform(unseen.X), unseen.sex) < min(fresh, pipeline[-1].certified_gap_)
    assert max(fresh, pipeline[-1].certified_gap_) < 0.25


def test_a_raw_table_and_an_amount_give_named_numeric_centres(train):
    X = train.X.assign(job=np.where(train.X["skill"] > 0, "Cook", None), sex=train.sex)[:1500]
    X.loc[::5, "proxy"] = np.nan
    quantizer = FairQuantizer(sensitive_columns=["sex"], n_clusters=3, cv=2, random_state=0)
    Z = quantizer.set_output(transform="pandas").fit(X, train.amount[:1500]).transform(X.drop(columns="sex"))
    assert list(Z) == ["skill", "proxy", "habit", "job=(rare)", "job=(missing)", "job=cook"]
    assert np.allclose(Z.filter(like="job").sum(axis=1), 1) and np.isfinite(Z).all(axis=None)
    assert np.corrcoef(Z["skill"], X["skill"])[0, 1] > 0.7
    assert (
        quantizer.certify(X) == quantizer.certify(X.drop(columns="sex"), sensitive_features=X["sex"]) < 0.15
    )


@pytest.mark.parametrize("jitter", [0, 0.01], ids=["copies", "clusters"])
@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.WeakRemovalWarning")
def test_ten_rows_a_person_certify_no_more_than_one(draw, unseen, jitter):
    few, person = draw(400, 2), np.arange(400).repeat(10)
    X = few.X.iloc[person] + jitter * np.random.default_rng(0).normal(size=(4000, 3))
    quantizer = linear(n_clusters=16).fit(
        X, sensitive_features=few.sex[person], clusters=person if jitter else None
    )
    assert worst_gap(quantizer.transform(unseen.X), unseen.sex) < quantizer.certified_gap_
    assert quantizer.certified_gap_ - quantizer.gap_ == pytest.approx(
        np.sqrt(np.log(20) / 2 * (1 / 48 + 1 / 72)), abs=0.02
    )


def test_weights_set_the_population_that_is_certified(train, unseen):
    def weights(people):
        return np.where((people.sex == "Male") & (people.X["skill"] > 0), 4, 1)

    quantizer = linear().fit(train.X, sample_weight=0.01 * weights(train), sensitive_features=train.sex)
    Z, rows = quantizer.transform(unseen.X), np.arange(len(unseen.y)).repeat(weights(unseen))
    assert worst_gap(Z[rows], unseen.sex[rows]) < quantizer.certified_gap_ < worst_gap(Z, unseen.sex)


def test_without_groups_nothing_is_certified(train):
    with pytest.warns(NoSensitiveFeaturesWarning):
        quantizer = linear().fit(train.X[:300])
    assert np.isnan([quantizer.certified_gap_, quantizer.gap_, *quantizer.gap_interval_]).all()
    with pytest.raises(ValueError, match="fitted with no groups"):
        quantizer.certify(train.X, sensitive_features=train.sex)


def bound(counts, confidence):
    """The bound for these counts of each group's outputs."""
    groups, outputs = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
    sample = Sample(None, 0 * groups, np.empty(0), Groups(groups, list(range(len(counts))), ["group"]))
    return total_variation(sample, outputs, confidence)[1]


def test_the_bound_holds_at_its_level_in_its_hardest_case():
    """With two clusters far apart in share, the measured distance has no upward bias to help it."""
    rng, shares = np.random.default_rng(0), np.array([[0.6, 0.4], [0.4, 0.6]])
    bounds = np.array([bound(rng.multinomial([300, 500], shares), 0.5) for _ in range(200)])
    assert 0.05 < np.mean(bounds < 0.2) < 0.5


def test_the_bound_by_hand():
    assert bound(np.array([[50, 50], [120, 80], [50, 50]]), 0.95) == pytest.approx(
        0.1 + np.sqrt(np.log(60) / 2 * 0.015)
    )
    assert bound(np.array([[5, 5], [0, 0]]), 0.95) == 1


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.WeakRemovalWarning")
@pytest.mark.parametrize(("doubt", "most"), [(0.01, 0.25), (0.25, 1)])
def test_the_bound_from_probabilities_holds_where_the_rows_know_more_than_they_do(doubt, most):
    """The first column follows the true group closely, and the probabilities follow a noisy hint of it."""
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=16_000)
    X, hint = rng.normal(size=(16_000, 2)) + np.outer(groups, [3, 0]), groups ^ (rng.random(16_000) < doubt)
    chances = np.where(hint[:, None] == [0, 1], 1 - doubt, doubt)
    quantizer = linear(n_clusters=4).fit(X[:8000], group_probabilities=chances[:8000])
    true = worst_gap(quantizer.transform(X[8000:]), groups[8000:])
    assert true < quantizer.certified_gap_ <= most and quantizer.gap_ == pytest.approx(true, abs=0.15)
    fresh = quantizer.certify(X[8000:], group_probabilities=chances[8000:])
    assert true < quantizer.certify(X[8000:], sensitive_features=groups[8000:]) < fresh <= most
