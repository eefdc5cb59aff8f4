"""FairScoreClassifier, judged on unseen rows with SciPy's Kolmogorov-Smirnov distance."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import ks_2samp
from sklearn.calibration import calibration_curve
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from sklearn_fairsift import FairScoreClassifier
from sklearn_fairsift.exceptions import CollapseWarning


def linear(estimator=None, **params):
    estimator = LogisticRegression() if estimator is None else estimator
    return FairScoreClassifier(estimator, group_estimator=LogisticRegression(), random_state=0, **params)


def worst_gap(scores, is_male, strata):
    scores = np.asarray(scores)
    return max(ks_2samp(scores[s & is_male], scores[s & ~is_male], method="asymp").statistic for s in strata)


def calibration_error(y, scores):
    return np.abs(np.subtract(*calibration_curve(y, scores, n_bins=10, strategy="quantile"))).mean()


@pytest.mark.parametrize(
    ("constraint", "classes", "blind"),
    [
        ("demographic_parity", [[0, 1]], True),
        ("demographic_parity", [[0, 1]], False),
        ("equalized_odds", [[0], [1]], True),
        ("equal_opportunity", [[1]], True),
        ("false_positive_rate", [[0]], False),
    ],
)
@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("short_front")
def test_the_score_is_fair_at_every_threshold_calibrated_and_capped(
    train, unseen, constraint, classes, blind
):
    model = linear(sensitive_columns=["sex"], constraint=constraint, filter_input=blind)
    model.fit(train.X.assign(sex=train.sex == "Male"), train.y)
    is_male, strata = unseen.sex == "Male", [np.isin(unseen.y, own) for own in classes]
    X = unseen.X if blind else unseen.X.assign(sex=is_male)
    scores, moved = model.predict_proba(X)[:, 1], model.explain(X)
    assert worst_gap(scores, is_male, strata) < 0.09 < 0.18 < worst_gap(moved["model_score"], is_male, strata)
    assert roc_auc_score(unseen.y, scores) == pytest.approx(
        model.front_.query("chosen")["auc"].item(), abs=0.015
    )
    assert roc_auc_score(unseen.y, scores) > 0.8 and calibration_error(unseen.y, scores) < 0.02
    assert np.abs(logit(scores) - logit(moved["model_score"])).max() <= np.log(9) + 1e-6
    assert np.allclose(moved["model_score"] + moved["adjustment"], scores) and len(np.unique(scores)) == len(
        X
    )
    assert np.array_equal(moved["decision"], scores > 0.5) and np.array_equal(model.predict(X), scores > 0.5)


def test_the_score_is_continuous_and_any_tolerance_can_be_had(train, unseen):
    model = linear(constraint="demographic_parity", max_odds_shift=3).fit(
        train.X, train.y, sensitive_features=train.sex
    )
    path = train.X.iloc[[0] * 4000] + np.outer(np.linspace(-8, 8, 4000), [1, -0.3, 1])
    assert np.abs(np.diff(model.predict_proba(path)[:, 1])).max() < 0.01
    moved, looser = model.explain(unseen.X), model.with_tolerance(0.13).predict_proba(unseen.X)[:, 1]
    assert np.abs(logit(moved["score"]) - logit(moved["model_score"])).max() == pytest.approx(
        np.log(3), abs=0.05
    )
    assert worst_gap(looser, unseen.sex == "Male", [True]) == pytest.approx(0.13, abs=0.03)
    plain = np.mean([m.predict_proba(unseen.X) for m in model.estimators_], axis=0)
    assert np.allclose(model.with_tolerance(0.8).predict_proba(unseen.X), plain)


@pytest.mark.parametrize(
    "inner",
    [
        LogisticRegression(class_weight="balanced"),
        RandomForestClassifier(30, min_samples_leaf=5, max_samples=0.3),
    ],
    ids=["tilted", "forest"],
)
@pytest.mark.usefixtures("short_front")
def test_rare_positives_and_a_model_with_wrong_probabilities(train, unseen, inner):
    model = linear(inner, constraint="demographic_parity", pos_label="approved", class_weight="balanced")
    model.fit(train.X, np.where(train.amount > 4.5, "approved", "refused"), sensitive_features=train.sex)
    scores, truth = model.predict_proba(unseen.X)[:, 0], unseen.amount > 4.5
    assert worst_gap(scores, unseen.sex == "Male", [True]) < 0.07 and calibration_error(truth, scores) < 0.015
    assert roc_auc_score(truth, scores) > 0.8 and model.threshold_ == pytest.approx(truth.mean(), abs=0.01)
    assert np.array_equal(model.predict(unseen.X) == "approved", scores > model.threshold_)


@pytest.mark.usefixtures("short_front")
def test_probable_groups_limit_the_true_gap(train, unseen):
    hint = 2.5 * (train.sex == "Male") + np.random.default_rng(2).normal(size=8000)
    male = expit(2.5 * (hint - 1.25) + np.log(1.5))
    model = linear(constraint="demographic_parity").fit(
        train.X, train.y, group_probabilities=np.c_[1 - male, male]
    )
    assert worst_gap(model.predict_proba(unseen.X)[:, 1], unseen.sex == "Male", [True]) < 0.075


@pytest.mark.usefixtures("short_front")
def test_a_ratio_holds_for_the_favourable_class_at_each_cut_off(train, unseen):
    model = linear(min_ratio=0.8, pos_label=0)
    scores = model.fit(train.X, train.y, sensitive_features=train.sex).predict_proba(unseen.X)[:, 0]
    for cut in np.quantile(scores, [0.2, 0.5, 0.8]):
        assert (
            0.72
            < np.mean(scores[unseen.sex == "Male"] > cut) / np.mean(scores[unseen.sex != "Male"] > cut)
            < 0.93
        )
    with pytest.raises(ValueError, match="constraint='demographic_parity'"):
        linear(min_ratio=0.8, constraint="equalized_odds").fit(train.X, train.y, sensitive_features=train.sex)


@pytest.mark.usefixtures("short_front")
def test_the_cost_of_scrambling_is_shown():
    """The first column is both the whole signal and nearly the only trace of the group."""
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=3000)
    X = rng.normal(size=(3000, 2)) + np.outer(group, [1.5, 0.5])
    model = linear(constraint="demographic_parity", max_gap=0.05, max_odds_shift=None)
    with pytest.warns(CollapseWarning, match=r"lowers auc from 0\.8\d to 0\.[56].*filter_input=False"):
        model.fit(X, X[:, 0] + rng.logistic(size=3000) / 1.5 > 0.75, sensitive_features=group)
