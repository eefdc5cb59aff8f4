"""Weights, unknown and probable groups, calibration, steadiness and the reusable embedding."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from torch import nn

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift._data import Table, read_sample
from sklearn_fairsift.metrics import fairness_gap
from sklearn_fairsift.sifting._batches import distinct_rows
from sklearn_fairsift.sifting._membership import with_inferred_groups

TRAIN, TEST = slice(3000), slice(3000, None)
SHORT = {"max_iter": 2, "random_state": 0}


def problem(intercept=0.0, n_rows=23_000):
    """Column 0 is honest, column 1 gives the group away, and the label does not depend on the other two."""
    rng = np.random.default_rng(0)
    groups, X = rng.integers(2, size=n_rows), rng.normal(size=(n_rows, 4))
    y = (intercept + 1.5 * X[:, 0] + 2 * groups - 1 + rng.logistic(size=n_rows) > 0).astype(int)
    X[:, 1] += 3 * groups
    return X, y, groups


X, Y, GROUPS = problem()


def gap(model, y=Y):
    return equalized_odds_difference(y[TEST], model.predict(X[TEST]), sensitive_features=GROUPS[TEST])


def test_the_gap_closes_at_the_decision_that_class_weight_gives():
    _, y, _ = problem(intercept=-2.5)
    plain, sifted = (
        IterativeSifting(class_weight="balanced", lambda_sift=weight, random_state=0).fit(
            X[TRAIN], y[TRAIN], sensitive_features=GROUPS[TRAIN]
        )
        for weight in (0, 1)
    )
    assert gap(plain, y) > 0.25 and gap(sifted, y) < 0.08
    assert sifted.predict(X[TEST]).mean() > 2 * y.mean()
    assert balanced_accuracy_score(y[TEST], sifted.predict(X[TEST])) > 0.7


@pytest.mark.parametrize("argument", ["class_weight", "sample_weight"])
def test_weights_move_the_odds_by_their_ratio(argument):
    x = np.arange(2000) % 2
    y = np.arange(2000) // 2 % 5 < 1 + 3 * x  # 20% and 80%
    model = IterativeSifting(lambda_sift=0, validation_fraction=None, max_iter=6, random_state=0)
    model.set_params(class_weight={True: 2.5} if argument == "class_weight" else None)
    weights = np.where(y, 2.5, 1) if argument == "sample_weight" else None
    model.fit(x[:, None], y, sensitive_features=np.arange(2000) // 10 % 2, sample_weight=weights)
    assert np.exp(model.decision_function([[0], [1]])) == pytest.approx([2.5 / 4, 2.5 * 4], rel=0.1)


def test_whole_weights_are_repeats_in_any_order_and_their_scale_is_free():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X[:600]).add_prefix("x").assign(job=rng.choice(list("abc"), 600), group=GROUPS[:600])
    counts, y = rng.integers(4, size=600), Y[:600]
    repeats = rng.permutation(np.arange(600).repeat(counts))

    def scores(rows, weights):
        model = IterativeSifting(sensitive_columns=["group"], validation_fraction=0.1, **SHORT)
        return model.fit(frame.iloc[rows], y[rows], sample_weight=weights).decision_function(frame)

    assert scores(slice(None), counts) == pytest.approx(scores(repeats, None), abs=1e-6)
    assert scores(slice(None), counts / 70) == pytest.approx(scores(slice(None), counts), abs=1e-6)


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("even", "balanced"),
        ({"yes": 2}, "'yes'"),
        ({1: -1}, r"class_weight\[1\]"),
        ({0: 0}, "only one class"),
    ],
)
def test_a_bad_class_weight_is_named(class_weight, message):
    with pytest.raises(ValueError, match=message):
        IterativeSifting(class_weight=class_weight).fit(X[:100], Y[:100], sensitive_features=GROUPS[:100])


def test_unknown_groups_are_refused_or_inferred_from_the_row_and_its_label():
    hidden = np.where(np.arange(3000) % 10, np.nan, GROUPS[TRAIN])
    with pytest.raises(ValueError, match="missing_groups"):
        IterativeSifting().fit(X[TRAIN], Y[TRAIN], sensitive_features=hidden)
    model = IterativeSifting(missing_groups="ignore", random_state=0).fit(
        X[TRAIN], Y[TRAIN], sensitive_features=hidden
    )
    assert model.groups_ == [0, 1] and gap(model) < 0.1 and model.score(X[TEST], Y[TEST]) > 0.69

    sample = read_sample(Table(X[TRAIN]), Y[TRAIN], hidden, missing_groups="ignore")
    encoded = sample.X.numeric_rows(np.arange(4), "test")
    rows = with_inferred_groups(distinct_rows(sample, encoded), np.full(3000, True), encoded.__getitem__)
    inferred = rows.sample.groups.probabilities[np.argsort(rows.positions), 1]
    sign = 2 * Y[TRAIN] - 1
    of_label = np.log(expit(sign * (1.5 * X[TRAIN, 0] + 1)) / expit(sign * (1.5 * X[TRAIN, 0] - 1)))
    assert np.abs(inferred - expit(3 * X[TRAIN, 1] - 4.5 + of_label))[np.isnan(hidden)].mean() < 0.07
    assert np.array_equal(inferred[::10], GROUPS[TRAIN][::10])


def test_a_handful_of_known_groups_leaves_nearly_an_ordinary_network():
    hidden = np.where(np.arange(1000) < 12, GROUPS[:1000], np.nan)
    plain, sifted = (
        IterativeSifting(missing_groups="ignore", lambda_sift=weight, random_state=0)
        .fit(X[:1000], Y[:1000], sensitive_features=hidden)
        .predict(X[TEST])
        for weight in (0, 1)
    )
    assert np.mean(plain != sifted) < 0.05


def test_probabilities_close_the_gap_between_the_true_groups():
    clue = np.random.default_rng(1).normal(size=(3000, 2)) + 1.2 * np.eye(2)[GROUPS[TRAIN]]
    probabilities = pd.DataFrame(softmax(1.2 * clue, axis=1), columns=["a", "b"])  # Bayes' rule
    model = IterativeSifting(random_state=0).fit(X[TRAIN], Y[TRAIN], group_probabilities=probabilities)
    assert model.groups_ == ["a", "b"] and gap(model) < 0.1 and model.score(X[TEST], Y[TEST]) > 0.69


def test_certain_probabilities_are_groups():
    given = [{"sensitive_features": GROUPS[:500]}, {"group_probabilities": pd.get_dummies(GROUPS[:500])}]
    first, second = (IterativeSifting(**SHORT).fit(X[:500], Y[:500], **groups) for groups in given)
    assert first.predict_proba(X[:50]) == pytest.approx(second.predict_proba(X[:50]), abs=1e-6)


def test_an_overfitted_model_is_recalibrated():
    wide = np.c_[X, np.random.default_rng(1).normal(size=(len(X), 40))]
    model = IterativeSifting(
        encoder=lambda n_in, n_out: nn.Sequential(nn.Linear(n_in, 64), nn.ReLU(), nn.Linear(64, n_out)),
        max_iter=3,
        random_state=0,
    )
    logits = model.fit(wide[:800], Y[:800], sensitive_features=GROUPS[:800]).decision_function(wide[TEST])
    assert (
        log_loss(Y[TEST], expit(logits)) < np.log(2) < log_loss(Y[TEST], expit(logits * model.temperature_))
    )


def test_lambda_sift_is_continuous_at_zero():
    off, faint = (
        IterativeSifting(lambda_sift=weight, **SHORT).fit(X[:500], Y[:500], sensitive_features=GROUPS[:500])
        for weight in (0, 1e-14)
    )
    assert faint.n_active_components_ == off.n_active_components_ == 8
    assert faint.predict_proba(X[:500]) == pytest.approx(off.predict_proba(X[:500]), abs=0.01)
    assert np.abs(faint.transform(X[:500])) == pytest.approx(np.abs(off.transform(X[:500])), abs=0.05)


def test_another_seed_changes_few_decisions_on_a_hard_label():
    y = Y ^ (np.random.default_rng(1).random(len(Y)) < 0.25)
    first, second = (
        IterativeSifting(random_state=seed)
        .fit(X[TRAIN], y[TRAIN], sensitive_features=GROUPS[TRAIN])
        .predict(X[TEST])
        for seed in (0, 1)
    )
    assert np.mean(first != second) < 0.05 and np.mean(first == y[TEST]) > 0.58


def test_the_reusable_embedding_keeps_what_the_label_does_not_need_and_hides_the_group():
    model = IterativeSifting.for_embedding(n_components=3, random_state=0).fit(
        X[TRAIN], Y[TRAIN], sensitive_features=GROUPS[TRAIN]
    )
    Z = model.transform(X[TEST])
    assert min(LinearRegression().fit(Z, X[TEST, j]).score(Z, X[TEST, j]) for j in (2, 3)) > 0.6
    for own in (Y[TEST] == 0, Y[TEST] == 1):
        assert LinearRegression().fit(Z[own], GROUPS[TEST][own]).score(Z[own], GROUPS[TEST][own]) < 0.02


@pytest.mark.parametrize("kind", ["known", "weighted", "probable", "unknown"])
def test_historys_gap_is_the_metrics(kind):
    rng = np.random.default_rng(0)
    chances = np.where(GROUPS[:600], 0.7, 0.3) + rng.uniform(-0.2, 0.2, 600)
    given = {
        "known": {"sensitive_features": GROUPS[:600]},
        "weighted": {"sensitive_features": GROUPS[:600], "sample_weight": rng.uniform(1, 9, 600)},
        "probable": {"group_probabilities": pd.DataFrame({"a": chances, "b": 1 - chances})},
        "unknown": {"sensitive_features": np.where(rng.random(600) < 0.5, np.nan, GROUPS[:600])},
    }[kind]
    model = IterativeSifting(lambda_sift=0, missing_groups="ignore", validation_fraction=None, max_iter=0)
    predicted = model.set_params(random_state=0).fit(X[:600], Y[:600], **given).predict(X[:600])
    expected = fairness_gap(Y[:600], predicted, missing_groups="ignore", **given)
    assert model.history_[0]["gap"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("n_rows", [8, 25])
def test_a_handful_of_rows_gives_a_model_and_claims_little(n_rows):
    y, groups = np.arange(n_rows) % 2, np.arange(n_rows) // 2 % 2
    chances = pd.DataFrame(0.1 + 0.8 * np.eye(2)[groups])
    for given in ({"sensitive_features": groups}, {"group_probabilities": chances}):
        model = IterativeSifting(max_iter=1, random_state=0).fit(X[:n_rows] + 3 * y[:, None], y, **given)
        assert model.score(X[:n_rows] + 3 * y[:, None], y) > 0.7 and not model.gap_interval_[1] < 0.5


def test_hundreds_of_groups_leave_the_accuracy_of_the_columns_that_they_do_not_shift():
    rng = np.random.default_rng(0)
    groups, X = rng.integers(200, size=60_000), rng.normal(size=(60_000, 32))
    y = X[:, :16].sum(axis=1) + rng.normal(size=len(X)) > 0
    X[:, :8] += rng.normal(scale=2, size=(200, 8))[groups]
    model = IterativeSifting(random_state=0)
    model.fit(X[:50_000], y[:50_000], sensitive_features=groups[:50_000])
    unshifted = 0.5 + np.arcsin(np.sqrt(8 / 17)) / np.pi  # Sheppard's formula gives 0.74
    assert model.score(X[50_000:], y[50_000:]) > unshifted - 0.04
