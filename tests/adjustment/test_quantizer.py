"""FairQuantizer's certificate, against the best model that anyone could build on its output."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sklearn_fairsift import FairQuantizer, IterativeSifting, SUPProjector
from sklearn_fairsift.exceptions import WeakRemovalWarning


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
    assert worst_gap(Z, unseen.sex) < quantizer.certified_gap_ < 0.12
    assert LogisticRegression().fit(quantizer.transform(train.X), train.y).score(Z, unseen.y) > 0.73
    assert np.array_equal(np.unique(Z, axis=0), np.unique(quantizer.cluster_centers_, axis=0))
    assert Z.mean(axis=0) == pytest.approx(unseen.X.mean(), abs=0.05)


def test_the_bound_is_honest_when_the_clusters_cannot_be_fair():
    """The groups differ in spread, which a linear group model cannot see."""
    groups = np.arange(12_000) % 2
    X = np.random.default_rng(0).normal(size=(12_000, 2)) * (1 + 3 * groups[:, None])
    with pytest.warns(WeakRemovalWarning, match="promises little"):
        quantizer = linear().fit(X[:2000], sensitive_features=groups[:2000])
    assert 0.1 < worst_gap(quantizer.transform(X[2000:]), groups[2000:]) < quantizer.certified_gap_


@pytest.mark.parametrize("first", [SUPProjector, IterativeSifting])
def test_the_certificate_after_another_step(train, unseen, first):
    step = first() if first is SUPProjector else first(max_iter=1, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(step, linear()).fit(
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
