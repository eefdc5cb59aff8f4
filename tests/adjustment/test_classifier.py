"""FairClassifier's rules, judged on unseen rows with fairlearn's metrics."""

import re

import numpy as np
import pandas as pd
import pytest
from fairlearn import metrics as peer
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.exceptions import CollapseWarning, NoSensitiveFeaturesWarning, ToleranceError
from sklearn_fairsift.inspection import TradeoffDisplay


def linear(estimator=None, **params):
    """A classifier that is quick to fit."""
    estimator = LogisticRegression() if estimator is None else estimator
    return FairClassifier(estimator, group_estimator=LogisticRegression(), random_state=0, **params)


def rates(chosen, groups, within=True, weights=None):
    weights = within * (np.ones(len(chosen)) if weights is None else weights)
    return np.array([np.average(chosen, weights=weights * (groups == group)) for group in np.unique(groups)])


def odds_gap(y, predicted, groups):
    return max(
        np.ptp(rates(predicted == k, groups, (y == k) == is_k))
        for k in np.unique(y)
        for is_k in (True, False)
    )


@pytest.mark.parametrize("blind", [True, False], ids=["blind", "given"])
@pytest.mark.parametrize("constraint", ["demographic_parity", "equalized_odds", "equal_opportunity"])
@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("short_front")
def test_each_constraint_holds_on_unseen_rows(train, unseen, constraint, blind):
    model = linear(sensitive_columns=["sex"], constraint=constraint, filter_input=blind)
    model.fit(train.X.assign(sex=train.sex == "Male"), train.y)
    X = unseen.X if blind else unseen.X.assign(sex=unseen.sex == "Male")
    predicted, difference = model.predict(X), getattr(peer, f"{constraint}_difference")
    gap = difference(unseen.y[:12_000], predicted[:12_000], sensitive_features=unseen.sex[:12_000] == "Male")
    assert gap < 0.065 and model.front_["gap"].iloc[0] > 0.15
    assert np.mean(predicted == unseen.y) > 0.73
    assert np.array_equal(model.decision_function(X) > 0, predicted) and not hasattr(model, "predict_proba")


def test_the_ratio_holds_and_is_not_overshot(train, unseen):
    model = linear(min_ratio=0.8).fit(train.X, train.y, sensitive_features=train.sex)
    women, men = rates(model.predict(unseen.X), unseen.sex)
    assert women / men == pytest.approx(0.82, abs=0.04) and 0.8 <= model.ratio_ < 0.84
    display = TradeoffDisplay.from_estimator(model)
    assert display.gaps[display.front_[0]] > 0.98 and "higher is fairer" in display.ax_.get_xlabel()
    with pytest.raises(ValueError, match="needs pos_label"):
        model.fit(train.X, np.where(train.y, "hired", "rejected"), sensitive_features=train.sex)


@pytest.mark.usefixtures("short_front")
def test_false_positive_rates_alone_are_equal_opportunity_for_the_other_class(train, unseen):
    models = linear(constraint="false_positive_rate"), linear(constraint="equal_opportunity", pos_label=0)
    first, second = (m.fit(train.X, train.y, sensitive_features=train.sex).predict(unseen.X) for m in models)
    assert np.ptp(rates(first, unseen.sex, unseen.y == 0)) < 0.05 and np.mean(first == second) > 0.995


@pytest.mark.usefixtures("short_front")
def test_three_classes_and_intersections(train, unseen):
    def parts(people):
        groups = pd.DataFrame({"sex": people.sex, "even": np.arange(len(people.y)) % 2})
        return np.array(["low", "mid", "top"])[np.digitize(people.amount, [-0.3, 2])], groups

    (y, groups), (truth, of_unseen) = parts(train), parts(unseen)
    model = linear(max_gap=0.05).fit(train.X, y, sensitive_features=groups)
    predicted = model.predict(unseen.X)
    assert len(model.groups_) == 4 and model.front_["gap"].iloc[0] > 0.15
    assert odds_gap(truth, predicted, 2 * (unseen.sex == "Male") + of_unseen["even"].to_numpy()) < 0.1
    assert np.mean(predicted == truth) > 0.6
    assert np.array_equal(model.classes_[model.decision_function(unseen.X).argmax(axis=1)], predicted)


@pytest.mark.parametrize(
    "inner", [LogisticRegression(), LogisticRegression(class_weight="balanced"), GaussianNB()]
)
@pytest.mark.usefixtures("short_front")
def test_balanced_classes_with_rare_positives_whatever_the_inner_calibration(train, unseen, inner):
    model = linear(inner, class_weight="balanced").fit(
        train.X, train.amount > 3.5, sensitive_features=train.sex
    )
    predicted, truth = model.predict(unseen.X), unseen.amount > 3.5
    assert balanced_accuracy_score(truth, predicted) > 0.77 and odds_gap(truth, predicted, unseen.sex) < 0.08


@pytest.mark.usefixtures("short_front")
def test_weights_set_the_population_in_which_the_rates_are_equal(train, unseen):
    def weights(people):
        return np.where((people.sex == "Male") & (people.X["skill"] > 0), 4e-3, 1e-3)

    model = linear(LogisticRegression(C=1e3), constraint="demographic_parity")
    predicted = model.fit(train.X, train.y, weights(train), sensitive_features=train.sex).predict(unseen.X)
    assert (
        np.ptp(rates(predicted, unseen.sex, weights=weights(unseen)))
        < 0.06
        < 0.1
        < np.ptp(rates(predicted, unseen.sex))
    )


@pytest.mark.usefixtures("short_front")
def test_groups_known_for_a_tenth_of_the_rows(train, unseen):
    groups = np.where(np.arange(8000) % 10, None, train.sex)
    with pytest.raises(ValueError, match="7200 missing values"):
        linear().fit(train.X, train.y, sensitive_features=groups)
    predicted = (
        linear(missing_groups="ignore").fit(train.X, train.y, sensitive_features=groups).predict(unseen.X)
    )
    assert odds_gap(unseen.y, predicted, unseen.sex) < 0.09 and np.mean(predicted == unseen.y) > 0.75


@pytest.mark.usefixtures("short_front")
def test_a_column_is_also_judged_alone_where_only_it_is_known(train):
    """Where the second column is known, the sexes are alike. Elsewhere they differ, by far."""
    is_known, is_male = np.arange(8000) % 2 == 0, train.sex == "Male"
    groups = pd.DataFrame({"sex": train.sex, "even": pd.Series(np.arange(8000) % 4).where(is_known)})
    X = train.X[["skill"]] + 2.0 * (is_male & ~is_known)[:, None]
    model = linear(constraint="demographic_parity", max_gap=0.1, missing_groups="ignore")
    with pytest.raises(ToleranceError, match=r"'Female' and 'Male' in column 'sex'.*intersectional=False"):
        model.fit(X, X["skill"] + train.X["habit"] - 2 * is_male > 0, sensitive_features=groups)


@pytest.mark.usefixtures("short_front")
def test_group_probabilities_limit_the_true_gap_and_not_the_diluted_one(train, unseen):
    """These probabilities show a third of any difference, so a weighted gap of 0.1 would be a true 0.3."""
    hint = 1.4 * (train.sex == "Male") + np.random.default_rng(2).normal(size=8000)
    male = expit(1.4 * (hint - 0.7) + np.log(1.5))
    model = linear(constraint="demographic_parity", max_gap=0.1)
    model.fit(train.X, train.y, group_probabilities=pd.DataFrame({"Male": male, "Female": 1 - male}))
    assert model.groups_ == ["Female", "Male"]
    assert np.ptp(rates(model.predict(unseen.X), unseen.sex)) == pytest.approx(0.1, abs=0.05)
    with pytest.raises(ValueError, match="cannot tell the groups apart"):
        model.fit(train.X, train.y, group_probabilities=np.tile([0.4, 0.6], (8000, 1)))


@pytest.mark.usefixtures("short_front")
def test_certain_probabilities_equal_known_groups(train):
    X, y, sex = train.X[:2000], train.y[:2000], train.sex[:2000]
    model = linear(constraint="demographic_parity")
    expected = model.fit(X, y, sensitive_features=sex).decision_function(X)
    assert model.fit(X, y, group_probabilities=pd.get_dummies(sex)).decision_function(X) == pytest.approx(
        expected
    )


def test_the_front_lists_what_a_refit_gives_and_is_drawn(train):
    model = linear(constraint="demographic_parity", max_gap=0.04).fit(
        train.X, train.y, sensitive_features=train.sex
    )
    front = model.front_.set_index("tolerance")
    assert front.index[front["chosen"]].tolist() == [0.04] and front.loc[0.04, "gap"] == model.gap_
    assert (front["gap"] <= front.index + 0.005).all()
    assert front.loc[1, "accuracy"] > front.loc[0, "accuracy"] + 0.01
    display = TradeoffDisplay.from_estimator(model)
    assert (
        np.array_equal(display.scatter_.get_offsets(), front[["gap", "accuracy"]]) and display.max_gap == 0.04
    )
    before, looser = model.decision_function(train.X), model.with_tolerance(0.1)
    assert np.array_equal(model.decision_function(train.X), before) and model.max_gap == 0.04
    model.set_params(max_gap=0.1).fit(train.X, train.y, sensitive_features=train.sex)
    assert np.array_equal(looser.decision_function(train.X), model.decision_function(train.X))
    assert looser.gap_ == model.gap_ == front.loc[0.1, "gap"]
    for tolerance in (0.004, 0.123, 0.26, 0.7):
        between = model.with_tolerance(tolerance)
        refitted = linear(constraint="demographic_parity", max_gap=tolerance).fit(
            train.X, train.y, sensitive_features=train.sex
        )
        assert np.mean(between.predict(train.X) == refitted.predict(train.X)) > 0.99
        assert between.gap_interval_ == pytest.approx(refitted.gap_interval_, abs=0.015)
        assert between.front_.query("chosen")["tolerance"].item() == between.max_gap == tolerance


def test_without_groups_the_decisions_are_the_inner_models(train, unseen):
    with pytest.warns(NoSensitiveFeaturesWarning):
        model = linear().fit(train.X, train.y)
    assert (
        np.isnan([model.gap_, model.ratio_, *model.gap_interval_, *model.front_["gap"]]).all()
        and not model.status_
    )
    assert (
        np.mean(model.predict(unseen.X) == LogisticRegression().fit(train.X, train.y).predict(unseen.X))
        > 0.998
    )


def test_a_tolerance_that_no_deterministic_rule_meets_is_refused():
    """One yes-or-no feature that differs by group: a rule follows it and is unfair, or is constant."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=4000)
    X = (rng.random(4000) < 0.3 + 0.4 * group)[:, None] * 1.0
    y = rng.random(4000) < 0.05 + 0.9 * X[:, 0]
    model = FairClassifier(DecisionTreeClassifier(), constraint="demographic_parity", random_state=0)
    with pytest.raises(ToleranceError, match=r"a gap of 0\.4\d+ .*max_odds_shift=9") as caught:
        model.fit(X, y, sensitive_features=group)
    nearest = float(re.search(r"reached is about max_gap=([\d.]+)\.", str(caught.value))[1])
    assert model.set_params(max_gap=nearest).fit(X, y, sensitive_features=group).gap_ <= nearest < 0.45
    with pytest.raises(ToleranceError, match=r"max_gap=0\.25 is missed"):
        model.with_tolerance(0.25)


def test_a_rule_that_only_tells_the_folds_apart_is_refused():
    """Each fold's stump has its own two probabilities, and the rule can set a threshold between those."""
    rng = np.random.default_rng(0)
    x, group = rng.random(6000), rng.random(6000) < 0.5
    y = rng.random(6000) < np.where(x + 0.5 * group > 0.75, 0.8, 0.2)
    stump = DecisionTreeClassifier(max_depth=1)
    model = linear(stump, sensitive_columns=[1], constraint="demographic_parity", filter_input=False)
    with pytest.raises(ToleranceError, match="too few distinct predictions"):
        model.set_params(max_gap=0.2).fit(np.c_[x + 0.5 * group, group], y)


def test_a_small_group_leaves_the_status_open_and_a_wide_tolerance_passes(train):
    groups = np.where(np.arange(8000) % 160 == 0, "few", train.sex)
    model = linear().fit(train.X, train.y, sensitive_features=groups)
    assert model.status_ == "inconclusive" and model.gap_interval_[1] > 0.12
    assert model.with_tolerance(0.6).status_ == "pass"


@pytest.mark.usefixtures("short_front")
def test_the_true_gap_is_within_the_interval_and_on_average_within_the_tolerance(draw, unseen):
    model, found = linear(constraint="demographic_parity", max_gap=0.05), []
    for seed in range(20, 28):
        people = draw(4000, seed)
        model.fit(people.X, people.y, sensitive_features=people.sex)
        found.append((np.ptp(rates(model.predict(unseen.X), unseen.sex)), *model.gap_interval_))
    true, low, high = np.transpose(found)
    assert (
        0.02 < true.mean() <= 0.05
        and np.sum((low <= true) & (true <= high)) >= 7
        and (high - low).max() < 0.08
    )


@pytest.mark.parametrize("share", [0.25, 0.7])
@pytest.mark.usefixtures("short_front")
def test_a_selection_rate_is_held_with_the_ratio_and_the_cap(train, unseen, share):
    model = linear(min_ratio=0.8, selection_rate=share, pos_label="hired")
    model.fit(train.X, np.where(train.y, "hired", "rejected"), sensitive_features=train.sex)
    moved = model.explain(unseen.X)
    hired = moved["decision"] == "hired"
    assert hired.mean() == pytest.approx(share, abs=0.02) and np.divide(*rates(hired, unseen.sex)) > 0.74
    assert (moved["model_decision"] == "hired").mean() == pytest.approx(share, abs=0.02)
    assert (
        np.array_equal(hired, moved["score"] > model.threshold_)
        and unseen.y[hired].mean() > unseen.y.mean() + 0.12
    )
    overruled = moved["model_score"][moved["decision"] != moved["model_decision"]]
    assert np.abs(logit(overruled) - logit(model.threshold_)).max() <= np.log(9) + 1e-9


@pytest.mark.usefixtures("short_front")
def test_the_cap_binds_and_explain_adds_up(train, unseen):
    X, overruled = unseen.X.set_axis(unseen.X.index + 7), {}
    for cap in (2.8, None):
        model = linear(constraint="demographic_parity", max_odds_shift=cap).fit(
            train.X, train.y, sensitive_features=train.sex
        )
        moved, inner = (
            model.explain(X),
            np.mean([m.predict_proba(X)[:, 1] for m in model.estimators_], axis=0),
        )
        assert moved.index.equals(X.index) and np.allclose(moved["model_score"], inner)
        assert np.allclose(moved["model_score"] + moved["adjustment"], 0.5 + model.decision_function(X) / 2)
        assert np.array_equal(moved["decision"], model.predict(X)) and np.array_equal(
            moved["model_decision"], inner > 0.5
        )
        assert np.ptp(rates(moved["decision"], unseen.sex)) < 0.05
        overruled[cap] = np.abs(inner - 0.5)[moved["decision"] != moved["model_decision"]].max()
    assert 0.23 < overruled[2.8] <= 2.8 / 3.8 - 0.5 < overruled[None] - 0.01


@pytest.mark.usefixtures("short_front")
def test_the_rule_infers_the_group_from_group_columns_alone(train, unseen):
    model = linear(constraint="demographic_parity", group_columns=["habit"], max_odds_shift=None)
    moved = model.fit(train.X, train.y, sensitive_features=train.sex).explain(unseen.X)
    shuffled = unseen.X[::-1].reset_index(drop=True).assign(habit=unseen.X["habit"])
    assert np.allclose(moved["adjustment"], model.explain(shuffled)["adjustment"])
    assert np.ptp(rates(moved["decision"], unseen.sex)) < 0.05
    with pytest.raises(ToleranceError, match="only from group_columns"):
        model.set_params(group_columns=["skill"], max_odds_shift=3).fit(
            train.X, train.y, sensitive_features=train.sex
        )


@pytest.mark.parametrize("blind", [True, False], ids=["blind", "given"])
@pytest.mark.usefixtures("short_front")
def test_overlapping_terms_are_each_compared_with_their_complement(blind):
    """Six terms make 64 combinations, most too rare to measure. Each raises the chance of a false alarm."""

    def comments(n_rows, seed):
        rng = np.random.default_rng(seed)
        terms = pd.DataFrame(rng.random((n_rows, 6)) < 0.12, columns=list("abcdef")) * 1
        X = (terms + rng.normal(0, 0.1, terms.shape)).add_prefix("word_").assign(tone=rng.normal(size=n_rows))
        return X.join(terms), rng.random(n_rows) < expit(
            2 * X["tone"] + terms @ np.linspace(0.3, 1.5, 6) - 1.5
        )

    (X, y), (new, truth) = comments(6000, 0), comments(30_000, 1)
    model = linear(
        sensitive_columns=list("abcdef"),
        intersectional=False,
        constraint="false_positive_rate",
        filter_input=blind,
    )
    moved = model.fit(X, y).explain(new)
    before, after = (
        max(np.ptp(rates(moved[k], new[term], ~truth)) for term in "abcdef")
        for k in ("model_decision", "decision")
    )
    assert after < 0.06 < 0.12 < before and np.mean(moved["decision"] == truth) > 0.77
    assert model.groups_[:3] == [("a", 0), ("a", 1), ("b", 0)] and model.front_["gap"][0] == pytest.approx(
        before, abs=0.05
    )


def test_a_model_that_never_predicts_the_rare_class_is_reported(train):
    with pytest.warns(CollapseWarning, match="class_weight='balanced'"):
        linear().fit(train.X, np.arange(8000) % 30 == 0, sensitive_features=train.sex)


def test_confidence_holds_in_the_population(draw, unseen):
    """Without ``confidence``, about a fifth of these fits would be outside the tolerance."""
    model, gaps = linear(constraint="demographic_parity", max_gap=0.1, confidence=0.9), []
    for seed in range(10, 18):
        people = draw(4000, seed)
        model.fit(people.X, people.y, sensitive_features=people.sex)
        gaps.append(np.ptp(rates(model.predict(unseen.X), unseen.sex)))
    assert np.sum(np.array(gaps) > 0.1) <= 1 and np.mean(gaps) > 0.03


def test_confidence_says_how_many_rows_it_needs_and_they_suffice(draw):
    model, few = linear(constraint="demographic_parity", max_gap=0.05, confidence=0.95), draw(600, 3)
    with pytest.raises(ValueError, match=r"600 rows cannot show that max_gap=0\.05") as caught:
        model.fit(few.X, few.y, sensitive_features=few.sex)
    needed = int(re.search(r"about ([\d,]+) rows", str(caught.value))[1].replace(",", ""))
    enough = draw(needed, 4)
    assert 5000 < needed < 30_000 and model.fit(enough.X, enough.y, sensitive_features=enough.sex).gap_ < 0.05


@pytest.mark.usefixtures("short_front")
def test_a_large_table_with_duplicates_is_tuned_on_rows_that_were_predicted(train, unseen, monkeypatch):
    """Only a subsample is predicted, so it must supply the row that stands for each set of duplicates."""
    monkeypatch.setattr("sklearn_fairsift.adjustment._held_out.MIN_TUNING_ROWS", 6000)
    rows = np.tile(np.arange(8000), 2)
    model = linear(constraint="demographic_parity", max_gap=0.1)
    model.fit(train.X.iloc[rows], train.y[rows], sensitive_features=train.sex[rows])
    accuracy = model.front_.query("chosen")["accuracy"].item()
    assert accuracy == pytest.approx(model.score(unseen.X, unseen.y), abs=0.03)
