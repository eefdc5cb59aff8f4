import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score
from sklearn.model_selection import GridSearchCV

from sklearn_fairsift.inspection import audit_predictions, compare

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

rng = np.random.default_rng(0)
N = 20_000
SEX, Y, DRAW = rng.choice(["f", "m"], N), rng.integers(2, size=N), rng.random(N)


def decide(for_women, for_men, false_positives=0.1):
    return (np.where(Y, np.where(SEX == "f", for_women, for_men), false_positives) > DRAW) * 1


def test_the_question_is_answered():
    candidates = {
        "today": decide(0.6, 0.8),
        "<b>even</b>": decide(0.7, 0.7),
        "costly": decide(0.6, 0.6),
        "same": decide(0.6, 0.8),
        "nobody": 0 * Y,
    }
    result = compare(candidates, None, Y, sensitive_features=SEX, tolerance=0.05)
    assert result.alternatives == ["<b>even</b>"]
    assert result.verdict.startswith("Nearly no rows are selected by 'nobody', which")
    assert result.verdict.endswith("'<b>even</b>' is less discriminatory than 'today' and about as accurate.")
    assert result.table["status"].tolist() == ["fail", "pass", "pass", "fail", "pass"]
    assert (result.table.loc["same"].filter(like="difference") == 0).all()
    for name, predicted in candidates.items():
        alone = audit_predictions(Y, predicted, sensitive_features=SEX)
        assert result.table.loc[name, ["accuracy", "gap", "gap_low"]].tolist() == [
            alone.accuracy,
            alone.gap,
            alone.gap_interval[0],
        ]
    moved = candidates["<b>even</b>"] - candidates["today"]
    for group, row in result.changes["<b>even</b>"].iterrows():
        own = moved[group == SEX]
        assert row.tolist() == pytest.approx(
            [len(own), np.mean(own != 0), np.mean(own > 0), np.mean(own < 0)]
        )
    assert "<b>even" not in result.to_html() and "&lt;b&gt;even" in result.to_html()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["alternatives"] == result.alternatives
    assert str(result).endswith("\n- ".join([result.verdict, *result.caveats]))
    lenient = compare(candidates, None, Y, sensitive_features=SEX, max_loss=0.9)
    assert set(lenient.alternatives) == {"<b>even</b>", "costly"}


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_match_resampling_the_rows_together(weighted):
    first, second, rng = decide(0.6, 0.8), decide(0.62, 0.8, 0.11), np.random.default_rng(1)
    weights = rng.lognormal(0, 0.7, N) if weighted else np.ones(N)
    result = compare({0: first, 1: second}, None, Y, sensitive_features=SEX, sample_weight=weights)
    drawn, women = rng.poisson(size=(300, N)) * weights, SEX == "f"

    def figures(predicted):
        def mean(values, rows):
            return drawn @ (values * rows * 1.0) / (drawn @ (rows * 1.0))

        gap = mean(predicted, ~women * Y) - mean(predicted, women * Y)
        balanced = (mean(predicted, Y) + mean(1 - predicted, 1 - Y)) / 2
        return np.array([gap, mean(predicted, women) / mean(predicted, ~women), balanced])

    errors = (figures(second) - figures(first)).std(axis=1)
    for name, error in zip(["gap", "impact_ratio", "balanced_accuracy"], errors, strict=True):
        value, low, high = result.table.loc[1, [f"{name}_difference{end}" for end in ("", "_low", "_high")]]
        assert [value - low, high - value] == pytest.approx([1.96 * error] * 2, rel=0.12)


def test_a_candidate_is_called_worse_only_when_that_is_established():
    candidates = {"today": decide(0.7, 0.8), "wider": decide(0.5, 0.8), "alike": decide(0.7, 0.8001)}
    for options in ({"tolerance": 0.2}, {"min_ratio": 0.8}):
        result = compare(candidates, None, Y, sensitive_features=SEX, **options)
        assert result.table["worse"].tolist() == [False, True, False]
        assert "'wider' is worse" in result.verdict and "no, worse" in str(result)


def test_equally_fair_models_are_seldom_told_apart():
    rng, groups, y = np.random.default_rng(0), np.arange(900) % 3, np.arange(900) // 300
    found = []
    for _ in range(8):
        candidates = {name: np.where(rng.random(900) < 0.7, y, rng.integers(3, size=900)) for name in "ab"}
        found += compare(candidates, None, y, sensitive_features=groups, max_loss=0.5).alternatives
    assert len(found) <= 1


def test_models_and_logs_without_labels():
    X = np.c_[Y + DRAW * 2, SEX == "m"]
    candidates = {"log": decide(0.4, 0.8), "model": LogisticRegression().fit(X, Y)}
    result = compare(candidates, X, None, sensitive_features=SEX, min_ratio=0.8)
    assert result.alternatives == ["model"]
    assert "impact ratio by +" in result.caveats[0] and "accuracy was not compared" in result.caveats[1]
    assert f"ratio is {result.table.loc['log', 'impact_ratio']:.3f} for 'log' (fail)" in result.verdict
    assert "Change in the impact ratio" in result.to_html()
    for change, error, message in [
        ({"line": LinearRegression().fit(X, Y)}, TypeError, "'line' is for regression"),
        ({"model": Y[1:]}, ValueError, "inconsistent.*'model'"),
        ({"model": np.where(Y, "yes", "no")}, ValueError, "Code them alike"),
        ({"model": DRAW}, ValueError, "'model' is continuous"),
    ]:
        with pytest.raises(error, match=message):
            compare(candidates | change, X, Y, sensitive_features=SEX)
    with pytest.raises(ValueError, match="two or more"):
        compare({"log": Y}, X, Y, sensitive_features=SEX)


def half_width(result, name, candidate=1):
    return (result.table[f"{name}_difference_high"] - result.table[f"{name}_difference_low"]).iloc[
        candidate
    ] / 2


def test_more_candidates_widen_the_intervals():
    pair = {"a": decide(0.6, 0.8), "b": decide(0.65, 0.8)}
    two, five = (
        compare(pair | dict.fromkeys(more, Y), None, Y, sensitive_features=SEX) for more in ("", "cde")
    )
    for name in ("gap", "accuracy"):
        growth = half_width(five, name) / half_width(two, name)
        assert growth == pytest.approx(stats.norm.isf(0.025 / 4) / 1.96, rel=0.01)


def test_a_persons_repeated_rows_are_worth_one():
    person, candidates = np.arange(3000).repeat(6), {"a": decide(0.5, 0.8), "b": decide(0.7, 0.8, 0.15)}
    once, repeated = (
        compare(
            {name: own[rows] for name, own in candidates.items()},
            None,
            Y[rows],
            sensitive_features=SEX[rows],
            clusters=clusters,
            scoring="f1",
        )
        for rows, clusters in ((np.arange(3000), None), (person, person))
    )
    for name in ("gap", "impact_ratio", "accuracy", "balanced_accuracy", "f1"):
        assert half_width(repeated, name) == pytest.approx(half_width(once, name), rel=0.03)


def test_any_scorer_with_the_candidates_parameters():
    rng, y, sex = np.random.default_rng(2), Y[:3000], SEX[:3000]
    X = pd.DataFrame({"a": y + rng.normal(size=3000), "b": y + rng.normal(size=3000) + (sex == "m")})
    search = GridSearchCV(LogisticRegression(l1_ratio=1, solver="saga"), {"C": [0.003]}, cv=2)
    models = {"today": LogisticRegression().fit(X, y), "sparse": search.fit(X, y)}
    result = compare(models, X, y, sensitive_features=sex, scoring="roc_auc", margin=0.2)
    scores = [model.decision_function(X) for model in models.values()]
    assert result.table["roc_auc"].tolist() == pytest.approx([roc_auc_score(y, own) for own in scores])
    # DeLong's variance, from each row's share of the other class that it is ranked above.
    parts = [
        np.diff([stats.rankdata(own)[y == c] - stats.rankdata(own[y == c]) for own in scores], axis=0)
        / (y != c).sum()
        for c in (0, 1)
    ]
    error = np.sqrt(sum(part.var() / part.size for part in parts))
    assert half_width(result, "roc_auc") == pytest.approx(1.96 * error, rel=0.2)
    assert result.table["comparable"].tolist() == [False, True]
    assert "C=0.003" in result.parameters["sparse"] and result.parameters["today"] == "LogisticRegression()"
    assert "C=0.003" in str(result) and "C=0.003" in result.to_html()

    def steadiness(model, X, y):
        return np.mean(model.predict(X) == model.predict(X.assign(b=X["b"] + 1)))

    own = compare(models, X[:300], y[:300], sensitive_features=sex[:300], scoring=steadiness)
    assert own.table["score"].tolist() == [steadiness(model, X[:300], y) for model in models.values()]
    with pytest.raises(ValueError, match="more than candidate 'log' gives"):
        compare(models | {"log": y}, X, y, sensitive_features=sex, scoring="roc_auc")
    with pytest.raises(ValueError, match="need y"):
        compare(models, X, None, sensitive_features=sex, margin=0.1)


def test_regressors():
    rng, sex = np.random.default_rng(3), SEX[:4000]
    X = np.c_[rng.normal(size=4000), sex == "m"]
    pay = 1000 * (X @ [1, 0.4] + rng.normal(size=4000))
    candidates = {"today": Ridge().fit(X, pay), "blind": 1000 * X[:, 0] + 200}
    options = {"sensitive_features": sex, "scoring": "neg_mean_absolute_error"}
    result = compare(candidates, X, pay, margin=40, **options)
    predicted = candidates["today"].predict(X), candidates["blind"]
    gaps = [stats.ks_2samp(own[sex == "f"], own[sex == "m"]).statistic for own in predicted]
    assert result.table["gap"].tolist() == pytest.approx(gaps)
    assert result.table["neg_mean_absolute_error"].tolist() == pytest.approx(
        [-mean_absolute_error(pay, p) for p in predicted]
    )
    gains = np.abs(pay - predicted[0]) - np.abs(pay - predicted[1])
    assert half_width(result, "neg_mean_absolute_error") == pytest.approx(1.96 * stats.sem(gains), rel=0.2)
    low, high = result.table.loc["blind", ["gap_difference_low", "gap_difference_high"]]
    assert low < 1 - 2 * stats.norm.cdf(0.2) < high < 0
    assert result.alternatives == ["blind"] and not compare(candidates, X, pay, **options).alternatives
    assert result.changes["blind"]["mean_change"].to_dict() == pytest.approx(
        pd.Series(np.diff(predicted, axis=0)[0]).groupby(sex).mean().to_dict()
    )
    assert "comparable in R²" in compare(candidates, X, pay, sensitive_features=sex).verdict


def test_probable_groups():
    chance = np.random.default_rng(4).beta(0.5, 0.5, N)
    is_woman = np.random.default_rng(5).random(N) < chance
    candidates = {gap: 0.5 - gap * is_woman > DRAW for gap in (0.3, 0.1)}
    result = compare(candidates, None, None, group_probabilities=pd.DataFrame({"f": chance, "m": 1 - chance}))
    row = result.table.loc[0.1]
    assert row["gap_difference"] == pytest.approx(-0.2, abs=0.02) and result.alternatives == [0.1]
    # Weighting by these probabilities halves a difference, and the interval covers that estimate too.
    assert row["gap_difference_low"] < -0.2 and -0.1 < row["gap_difference_high"] < -0.08
    assert "assumed" in result.caveats[-1]


def test_nobody_gains_where_no_class_is_favourable():
    words = np.array(["rejected", "hired"])
    candidates = {"today": words[decide(0.4, 0.8)], "new": np.char.upper(words[decide(0.8, 0.8)])}
    result = compare(candidates, None, words[Y], sensitive_features=SEX)
    assert result.alternatives == ["new"] and not result.table.filter(like="ratio").size
    assert result.changes["new"].columns.tolist() == ["count", "changed", "to hired", "to rejected"]
    named = compare(candidates, None, words[Y], sensitive_features=SEX, min_ratio=0.8, pos_label="hired")
    assert named.changes["new"]["gained"].equals(result.changes["new"]["to hired"].rename("gained"))
    with pytest.raises(ValueError, match="pos_label"):
        compare(candidates, None, words[Y], sensitive_features=SEX, min_ratio=0.8)


GRADE = rng.integers(3, size=N)


@pytest.mark.parametrize(
    "options",
    [
        {"controls": GRADE},
        {"reference": "f", "min_ratio": 0.8},
        {"periods": GRADE, "tolerance": 0.1},
        {"intersectional": False, "sensitive_features": {"woman": SEX == "f", "senior": GRADE == 2}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_the_audits_options_mean_the_same(options):
    candidates, options = (
        {"today": decide(0.8, 0.5), "even": decide(0.7, 0.7)},
        {"sensitive_features": SEX} | options,
    )
    result = compare(candidates, None, Y, **options)
    today, even = (audit_predictions(Y, predicted, **options) for predicted in candidates.values())
    row = result.table.loc["even"]
    assert row["gap_difference"] == pytest.approx(even.gap - today.gap)
    assert row["impact_ratio_difference"] == pytest.approx(even.impact_ratio - today.impact_ratio)
    assert row["gap_difference_low"] < -0.3 + 0.03 and -0.3 < row["gap_difference_high"] < -0.2
    assert result.alternatives == ["even"] and result.reports["today"].alarm == today.alarm
    assert result.changes["even"].index.equals(even.by_group.index)
    assert ("are paired" in result.to_html()) == ("periods" in options)


def test_adjusted_pay_gaps_are_compared():
    pay = 100 + 10 * GRADE + 20 * DRAW
    candidates = {"today": pay - 8 * (SEX == "f"), "even": pay}
    result = compare(
        candidates, None, None, sensitive_features=SEX, controls=GRADE, min_ratio=0.95, task="regression"
    )
    row = result.table.loc["even"]
    assert row["gap_difference_low"] < -8 + 0.2 and -8 < row["gap_difference_high"] < -7
    assert result.alternatives == ["even"] and result.table["status"].tolist() == ["fail", "pass"]
    assert "impact ratio" in str(result)


def test_the_table_says_when_a_loss_is_established_and_the_method_fits_the_page():
    rng = np.random.default_rng(0)
    y, sex = rng.integers(2, size=(2, 2000))
    result = compare({"today": y, "noisy": y ^ (rng.random(2000) < 0.2)}, None, y, sensitive_features=sex)
    row = [line for line in str(result).splitlines() if line.startswith("noisy")][1]
    assert row.endswith("  no") and "shortfall" not in result.to_html()


class ByGroup(LogisticRegression):
    """Like fairlearn's post-processors, it takes the groups when it predicts."""

    def predict_proba(self, X, sensitive_features=None):
        shift = 0 if sensitive_features is None else 2 * (np.asarray(sensitive_features) == "f")[:, None]
        return super().predict_proba(X + shift)


@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", lambda model, X, y: -log_loss(y, model.predict_proba(X.copy()))]
)
def test_a_scorer_reads_the_probabilities_that_the_groups_give(scoring):
    X, y, sex = (Y + 3 * DRAW)[:600, None], Y[:600], SEX[:600]
    model = ByGroup().fit(X, y)
    result = compare({"a": model, "b": model}, X, y, sensitive_features=sex, scoring=scoring)
    assert result.table.loc["a", result.scoring] == pytest.approx(-log_loss(y, model.predict_proba(X, sex)))


def test_a_favourable_class_may_be_one_that_only_the_models_know():
    labels = np.array(list("abc"))[np.arange(600) % 3]
    X = pd.get_dummies(labels).to_numpy(float)
    model = LogisticRegression().fit(X, labels)
    rows = labels != "c"
    options = {"sensitive_features": SEX[:600][rows], "pos_label": ["b", "c"]}
    result = compare({"a": model, "b": model}, X[rows], labels[rows], **options)
    assert result.table["selection_rate"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    "options",
    [{"scoring": "gap"}, {"scoring": "selection_rate"}, {"min_ratio": False}, {"min_ratio": ""}],
    ids=str,
)
def test_what_only_looks_like_a_score_or_a_ratio_is_refused(options):
    with pytest.raises(ValueError, match=r"not a valid scoring value|min_ratio must be a number"):
        compare({"a": Y, "b": Y}, None, Y, sensitive_features=SEX, **options)
