"""Models judged at a selection rate or a threshold."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

from sklearn_fairsift import audit, audit_predictions, compare

pytestmark = pytest.mark.filterwarnings("error")

N = 6000
RNG = np.random.default_rng(0)
RACE = np.repeat(["Black", "White"], N // 2)
X = RNG.normal(size=(N, 2)) + np.outer(RACE == "White", [1, 0])
REPAID = np.where(X @ [0.5, 0.3] + RNG.logistic(size=N) > -2.5, "repaid", "defaulted")
MODEL = LogisticRegression().fit(X, REPAID)
SCORES = MODEL.predict_proba(X)[:, 1]
OPTIONS = {"sensitive_features": RACE, "pos_label": "repaid", "min_ratio": 0.8, "random_state": 0}


def ratio(selected):
    rates = pd.Series(selected).groupby(RACE).mean()
    return rates.min() / rates.max()


def test_a_lender_who_passes_at_one_half_fails_at_the_real_approval_rate():
    plain, real = audit(MODEL, X, REPAID, **OPTIONS), audit(MODEL, X, REPAID, selection_rate=0.7, **OPTIONS)
    assert plain.status == "pass" and "selection rate or a threshold" in " ".join(plain.caveats)
    selected = np.quantile(SCORES, 0.3) < SCORES
    expected = audit_predictions(REPAID, np.where(selected, "repaid", "defaulted"), y_score=SCORES, **OPTIONS)
    pd.testing.assert_frame_equal(real.by_group, expected.by_group)
    assert (real.status, real.selection_rate, real.threshold) == ("fail", 0.7, SCORES[selected].min())
    assert "at a selection rate of 0.7" in str(real)
    unlabelled = audit(MODEL, X, selection_rate=0.7, **OPTIONS)
    assert unlabelled.impact_ratio == real.impact_ratio


def test_compare_judges_models_and_scores_at_the_point_and_leaves_decisions():
    log = np.where(X[:, 0] > 0, "repaid", "defaulted")
    candidates = {"today": MODEL, "blind": X[:, 1], "log": log, "svm": LinearSVC().fit(X, REPAID)}
    result = compare(
        candidates, X, REPAID, selection_rate=0.7, scoring="balanced_accuracy", margin=0.2, **OPTIONS
    )
    assert result.table["selection_rate"].tolist() == pytest.approx([0.7, 0.7, np.mean(X[:, 0] > 0), 0.7])
    expected = [ratio(own > np.quantile(own, 0.3)) for own in (SCORES, X[:, 1])]
    assert result.table["impact_ratio"].iloc[:2].tolist() == pytest.approx(expected)
    assert result.alternatives == ["blind"] and "'log' holds decisions" in " ".join(result.caveats)
    models = {"today": MODEL, "other": LogisticRegression(C=0.001).fit(X, REPAID)}
    assert compare(models, X, REPAID, **OPTIONS).verdict.startswith("Nearly all rows are selected by 'today'")
    cut = compare(models, X, REPAID, threshold=0.92, scoring="roc_auc", **OPTIONS)
    assert cut.table.loc["today", "impact_ratio"] == pytest.approx(ratio(SCORES >= 0.92))
    alone = compare({"a": SCORES, "b": X[:, 1]}, None, None, sensitive_features=RACE, selection_rate=0.7)
    assert alone.table["impact_ratio"].tolist() == pytest.approx(expected)


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.floats(0.01, 0.99), st.booleans())
def test_the_share_is_met_whatever_the_ties_and_weights(seed, share, is_weighted):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.5, 2, N) if is_weighted else None
    candidates = {"coarse": rng.integers(3, size=N), "fine": rng.random(N)}
    result = compare(
        candidates, None, None, sensitive_features=RACE, selection_rate=share, sample_weight=weights
    )
    np.testing.assert_allclose(result.table["selection_rate"], share, atol=1 / N)


def test_ties_are_not_broken_by_the_order_of_the_rows():
    constant = DummyClassifier().fit(X, REPAID)
    first, second = (audit(constant, X, selection_rate=0.5, **OPTIONS | {"random_state": s}) for s in (0, 1))
    assert first.impact_ratio == second.impact_ratio > 0.9
    assert "6,000 rows tie at the cut-off" in " ".join(first.caveats)


@pytest.mark.parametrize("pos_label", ["a", ["a", "c"]])
def test_among_several_classes_the_favourable_ones_are_ranked_against_the_rest(pos_label):
    y = np.array(["a", "b", "c"])[np.digitize(X[:, 0] + X[:, 1], [0, 1])]
    model = LogisticRegression().fit(X, y)
    scores = model.predict_proba(X)[:, np.isin(model.classes_, pos_label)].sum(axis=1)
    options = OPTIONS | {"pos_label": pos_label, "selection_rate": 0.25}
    report = audit(model, X, y, **options)
    assert report.impact_ratio == pytest.approx(ratio(scores > np.quantile(scores, 0.75)))
    table = compare({"model": model, "scores": scores}, X, y, **options).table
    assert table["impact_ratio"].tolist() == [report.impact_ratio] * 2


def test_bad_operating_points():
    for change, message in [
        ({"selection_rate": 70}, "selection_rate must be"),
        ({"selection_rate": 0.7, "threshold": 0.5}, "only one"),
        ({"selection_rate": 0.7, "pos_label": None, "min_ratio": None}, "selection_rate needs pos_label"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit(MODEL, X, REPAID, **OPTIONS | change)
        with pytest.raises(ValueError, match=message):
            compare({"a": MODEL, "b": MODEL}, X, REPAID, **OPTIONS | change)
    line = LinearRegression().fit(X, SCORES)
    for candidates, message in [
        ({"a": REPAID, "b": REPAID}, "every candidate holds decisions"),
        ({"a": MODEL, "b": LinearSVC().fit(X, REPAID)}, "different scales"),
        ({"a": line, "b": line}, "for classifiers"),
        ({"a": MODEL, "b": SCORES[1:]}, "inconsistent"),
    ]:
        with pytest.raises(ValueError, match=message):
            compare(candidates, X, REPAID, threshold=0.9, **OPTIONS)
