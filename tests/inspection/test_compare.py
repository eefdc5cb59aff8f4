import json

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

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
    assert result.verdict.startswith(
        "'<b>even</b>' is less discriminatory than 'today' and about as accurate."
    )
    assert "'nobody': The model predicts the same class" in result.verdict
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
    assert str(result).endswith(result.verdict)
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


def test_equally_fair_models_are_seldom_told_apart():
    rng, groups, y = np.random.default_rng(0), np.arange(900) % 3, np.arange(900) // 300
    found = []
    for _ in range(12):
        candidates = {name: np.where(rng.random(900) < 0.7, y, rng.integers(3, size=900)) for name in "ab"}
        found += compare(candidates, None, y, sensitive_features=groups, max_loss=0.5).alternatives
    assert len(found) <= 1


def test_models_and_logs_without_labels():
    X = np.c_[Y + DRAW * 2, SEX == "m"]
    candidates = {"log": decide(0.4, 0.8), "model": LogisticRegression().fit(X, Y)}
    result = compare(candidates, X, None, sensitive_features=SEX, min_ratio=0.8)
    assert result.alternatives == ["model"]
    assert "impact ratio by +" in result.verdict and "accuracy was not compared" in result.verdict
    assert "Change in the impact ratio" in result.to_html()
    for change, error, message in [
        ({"model": LinearRegression().fit(X, Y)}, TypeError, "'model' is a regressor"),
        ({"model": Y[1:]}, ValueError, "inconsistent.*'model'"),
        ({"model": np.where(Y, "yes", "no")}, ValueError, "same labels"),
        ({"model": DRAW}, ValueError, "'model' is continuous"),
    ]:
        with pytest.raises(error, match=message):
            compare(candidates | change, X, Y, sensitive_features=SEX)
    with pytest.raises(ValueError, match="two or more"):
        compare({"log": Y}, X, Y, sensitive_features=SEX)
