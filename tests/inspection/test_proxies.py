import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

from sklearn_fairsift.exceptions import IgnoredColumnWarning
from sklearn_fairsift.inspection import find_proxies

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_adult(adult):
    X = adult[0][:7000].assign(noise=np.random.default_rng(0).normal(size=7000))
    proxies = find_proxies(X.drop(columns="sex"), sensitive_features=X["sex"], random_state=0)
    assert proxies.index[0] == "relationship"
    assert proxies["alone"].iloc[0] == pytest.approx(
        mutual_info_score(X["relationship"], X["sex"]), abs=0.005
    )
    noise = proxies.loc["noise"]
    assert noise["alone"] <= noise["alone_error"] and noise["beyond"] <= noise["beyond_error"]


def test_copies_say_nothing_beyond_each_other_and_a_pair_says_nothing_alone():
    rng = np.random.default_rng(0)
    first, second, third = rng.integers(2, size=(3, 1500))
    X = pd.DataFrame({"first": first, "second": second, "copy": third, "twin": np.where(third, "x", None)})
    X = X.assign(other=rng.normal(size=1500), note=[f"row {i}" for i in range(1500)])
    with pytest.warns(IgnoredColumnWarning, match="'note'"):
        proxies = find_proxies(X, sensitive_features=np.c_[first ^ second, third], random_state=0)
    assert proxies.loc[["copy", "twin"], "alone"].tolist() == pytest.approx([np.log(2)] * 2, abs=0.02)
    assert proxies.loc[["copy", "twin"], "share"].tolist() == pytest.approx([0.5] * 2, abs=0.02)
    assert (proxies.loc[["copy", "twin"], "beyond"] < 0.02).all()
    assert (proxies.loc[["first", "second"], "alone"] < 0.01).all()
    assert (proxies.loc[["first", "second"], "beyond"] > 0.4).all()
    assert proxies.index[-2:].tolist() == ["other", "note"] and proxies.loc["note"].isna().all()


def test_postcodes_and_what_the_label_explains():
    rng = np.random.default_rng(0)
    postcode, y = rng.integers(300, size=4000), rng.integers(2, size=4000)
    groups = np.where(rng.random(4000) < 0.5, postcode % 2, y).astype(object)
    groups[:50] = None
    X = pd.DataFrame({"postcode": pd.Categorical(postcode), "label": y, "nothing": np.nan})
    options = {"sensitive_features": groups, "missing_groups": "ignore", "random_state": 0}
    plain, given = find_proxies(X, **options), find_proxies(X, y=y, **options)
    assert (plain.loc[["postcode", "label"], ["alone", "beyond"]] > 0.05).all(axis=None)
    assert given.index[0] == "postcode" and given.loc["label", "alone"] < 1e-3


def test_repeated_rows_invent_no_proxy():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(150, 3)).repeat(10, axis=0), rng.integers(2, size=150).repeat(10)
    proxies = find_proxies(X, sensitive_features=groups, random_state=0)
    assert (proxies[["alone", "beyond"]] < 0.05).all(axis=None)


def test_a_persons_rows_are_held_out_together():
    rng = np.random.default_rng(0)
    person = np.arange(150).repeat(10)
    X, groups = np.c_[rng.normal(size=150)[person], rng.normal(size=1500)], rng.integers(2, size=150)[person]
    assert find_proxies(X, sensitive_features=groups, random_state=0).loc[0, "beyond"] > 0.05
    proxies = find_proxies(X, sensitive_features=groups, clusters=person, random_state=0)
    assert proxies.loc[0, "beyond"] <= proxies.loc[0, "beyond_error"]


def test_weights_typed_numbers_and_a_sensitive_column_left_in():
    rng = np.random.default_rng(0)
    sex, is_town = rng.integers(2, size=(2, 3000))
    pay = np.where(is_town, sex, rng.integers(2, size=3000)) * 1000 + rng.integers(1000, size=3000) / 2
    X = pd.DataFrame({"pay": pay, "typed": [f"${value:,.2f}" for value in pay], "sex": sex})
    weights = np.where(is_town, 900, 100)
    typed = find_proxies(
        X[["typed", "sex"]], sensitive_features=X["sex"], sample_weight=weights, random_state=0
    )
    plain = find_proxies(X[["pay"]], sensitive_features=sex, sample_weight=weights / 7, random_state=0)
    information = np.log(2) + 0.95 * np.log(0.95) + 0.05 * np.log(0.05)
    assert plain.loc["pay", ["alone", "beyond"]].tolist() == pytest.approx([information] * 2, abs=0.04)
    assert typed.loc["typed"].tolist() == pytest.approx(plain.loc["pay"].tolist(), abs=0.005)
    assert typed.loc["sex", "share"] > 0.98 and np.isnan(typed.loc["sex", "beyond"])


def test_a_column_that_is_not_refitted_gets_a_range_that_holds_its_loss(monkeypatch):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=7000)
    X = rng.normal(size=(7000, 5)) + np.outer(groups, [1.5, 1.2, 1, 0.6, 0.5])
    refitted = find_proxies(X, sensitive_features=groups, random_state=0)
    monkeypatch.setattr("sklearn_fairsift.inspection._group_information.MAX_REFITTED_VALUES", 0)
    bounded = find_proxies(X, sensitive_features=groups, random_state=0)
    pd.testing.assert_frame_equal(bounded[:3], refitted[:3])
    assert (bounded["beyond"] == bounded["beyond_error"])[3:].all()
    assert (2 * bounded["beyond"] > refitted["beyond"])[3:].all()


@pytest.mark.parametrize(("n_columns", "n_groups"), [(501, 2), (201, 10), (2, 31)])
def test_limits(n_columns, n_groups):
    with pytest.raises(ValueError, match="up to 500 columns and 30 groups, and up to 2,000"):
        find_proxies(np.zeros((1000, n_columns)), sensitive_features=(np.arange(1000) % n_groups).astype(str))
