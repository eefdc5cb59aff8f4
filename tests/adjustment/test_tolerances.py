"""The cap on the odds, the groups that are compared, and what the front lists and refuses."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sklearn_fairsift import FairClassifier, FairRegressor, FairScoreClassifier
from sklearn_fairsift.exceptions import SmallCellWarning, ToleranceError


def linear(cls=FairClassifier, **params):
    return cls(LogisticRegression(), group_estimator=LogisticRegression(), random_state=0, **params)


@pytest.mark.usefixtures("short_front")
def test_the_cap_stays_at_nine_where_it_costs_little(train):
    model = linear(constraint="demographic_parity", max_gap=0.1)
    assert model.fit(train.X, train.y, sensitive_features=train.sex).max_odds_shift_ == 9
    assert (
        model.set_params(max_odds_shift=5).fit(train.X, train.y, sensitive_features=train.sex).max_odds_shift_
        == 5
    )


@pytest.mark.usefixtures("short_front")
def test_the_cap_is_loosened_where_base_rates_differ_widely():
    rng = np.random.default_rng(0)
    group = rng.choice(4, 30_000, p=[0.08, 0.5, 0.15, 0.27])
    y = rng.random(30_000) < np.array([0.1, 0.85, 0.02, 0.4])[group]
    X = np.c_[rng.normal(0.8 * y), rng.normal(4 * (group // 2)), rng.normal(3.0 * (group % 2))]
    models = {
        cap: linear(max_gap=0.05, max_odds_shift=cap).fit(
            X[:16_000], y[:16_000], sensitive_features=group[:16_000]
        )
        for cap in (9, "auto", None)
    }
    accuracy = {cap: model.score(X[16_000:], y[16_000:]) for cap, model in models.items()}
    assert accuracy[9] + 0.01 < accuracy["auto"] > accuracy[None] - 0.01
    assert models["auto"].max_odds_shift_ != 9


@pytest.mark.usefixtures("short_front")
def test_a_dozen_rows_are_named_where_they_decide_the_gap_and_can_be_excused(train, unseen):
    is_rare = np.isin(np.arange(8000), train.X["skill"].nlargest(12).index)
    groups = np.where(is_rare, "few", train.sex)
    model = linear(constraint="demographic_parity", max_gap=0.7)
    with pytest.warns(SmallCellWarning, match="'few', whose rate rests on 12 rows"):
        assert model.fit(train.X, train.y, sensitive_features=groups).gap_ > 0.4

    model.set_params(max_gap=0.05, min_group_share=0.02).fit(train.X, train.y, sensitive_features=groups)
    chosen = model.predict(unseen.X)
    assert model.gap_ < 0.07
    assert abs(chosen[unseen.sex == "Male"].mean() - chosen[unseen.sex == "Female"].mean()) < 0.08


@pytest.mark.parametrize("cls", [FairClassifier, FairScoreClassifier])
def test_the_front_lists_each_rule_once_and_passes_no_unadjusted_model(train, cls):
    groups = np.where(train.X["habit"] + 4 * np.cos(np.arange(8000)) > 1, "a", "b")
    front = (
        linear(cls, constraint="demographic_parity").fit(train.X, train.y, sensitive_features=groups).front_
    )
    assert not front.drop(columns=["tolerance", "status", "chosen"]).duplicated().any()
    assert front["gap"][0] < 0.2 and front["status"].isna().tolist() == [True] + [False] * (len(front) - 1)
    assert front["chosen"].sum() == 1


def test_with_tolerance_refuses_what_fit_would():
    rng = np.random.default_rng(7)
    group = rng.random(4000) < 0.3
    X = rng.normal(size=(4000, 4)) + np.outer(group, [-1.5, 1.5, 0, 0])
    y = rng.random(4000) < expit(2.5 * X[:, 0] + X[:, 2] - 0.5)
    model = linear(FairScoreClassifier, constraint="demographic_parity", max_gap=0.6, max_odds_shift=4)
    loose = model.fit(X, y, sensitive_features=group)
    with pytest.raises(ToleranceError) as of_copy:
        loose.with_tolerance(0.1)
    with pytest.raises(ToleranceError) as of_fit:
        model.set_params(max_gap=0.1).fit(X, y, sensitive_features=group)
    assert str(of_copy.value) == str(of_fit.value)


def test_too_few_rows_for_a_confidence_are_not_blamed_on_ties(draw):
    few = draw(1500, 0)
    model = linear(min_ratio=0.8, selection_rate=0.3, confidence=0.95, max_odds_shift=3)
    with pytest.raises(ValueError, match=r"1,500 rows (cannot show|confirm only)") as caught:
        model.fit(few.X, few.y, sensitive_features=few.sex)
    assert "very prediction" not in str(caught.value)


@pytest.mark.usefixtures("short_front")
def test_a_regressor_takes_min_group_share_too(train):
    groups = np.where(np.isin(np.arange(8000), np.argsort(train.amount)[-40:]), "few", train.sex)
    model = FairRegressor(max_gap=0.1, min_group_share=0.01, random_state=0)
    assert model.fit(train.X, train.amount, sensitive_features=groups).gap_ < 0.13
