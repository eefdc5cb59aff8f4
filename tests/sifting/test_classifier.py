"""What IterativeSifting achieves on unseen rows, and how it reports on itself."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from sklearn_fairsift import IterativeSifting, audit
from sklearn_fairsift.exceptions import CollapseWarning, DivergenceError
from sklearn_fairsift.metrics import max_equalized_odds_difference, mutual_information

TRAIN, TEST = slice(3000), slice(3000, None)


def proxies(n_rows, signal=1.0, n_classes=2, seed=0):
    """Four groups that differ in their classes, with one honest column and two that give them away."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(4, n_rows, p=[0.4, 0.3, 0.2, 0.1])
    sex, race = groups % 2, groups // 2
    X = rng.normal(size=(n_rows, 4))
    score = signal * (2 * X[:, 0] + 2 * sex - 1.5 * race) + rng.logistic(size=n_rows)
    X[:, 1:3] += 3 * np.c_[sex, race]
    return X, pd.qcut(score, n_classes, labels=False), groups


@pytest.fixture(scope="module")
def problem():
    return proxies(23_000)


@pytest.fixture(scope="module")
def fitted(problem):
    X, y, groups = problem
    return {
        v: IterativeSifting(lambda_sift=v, random_state=0).fit(
            X[TRAIN], y[TRAIN], sensitive_features=groups[TRAIN]
        )
        for v in (0, 0.3, 1, 3)
    }


def test_lambda_sift_lowers_gap_and_leakage_and_keeps_the_honest_signal(problem, fitted):
    X, y, groups = (part[TEST] for part in problem)
    gap = {
        v: equalized_odds_difference(y, m.predict(X), sensitive_features=groups) for v, m in fitted.items()
    }
    leakage = {
        v: mutual_information(fitted[v].transform(X[:5000]), groups[:5000], y=y[:5000], random_state=0)
        for v in (0, 1)
    }
    assert gap[0] > 0.2 > gap[0.3] and max(gap[1], gap[3]) < 0.09
    assert leakage[0] > 0.2 and leakage[1] < 0.01
    honest = LogisticRegression().fit(X[:, :1], y).score(X[:, :1], y)
    assert min(model.score(X, y) for model in fitted.values()) > honest - 0.02


def test_a_weak_signal_survives_a_large_lambda_sift():
    X, y, groups = proxies(13_000, signal=0.25)
    model = IterativeSifting(lambda_sift=3, random_state=0).fit(
        X[TRAIN], y[TRAIN], sensitive_features=groups[TRAIN]
    )
    assert model.score(X[TEST], y[TEST]) > 0.57


def test_multiclass_learns_and_is_made_fairer():
    X, y, groups = proxies(23_000, n_classes=3)
    names = np.array(["low", "middle", "high"])[y]
    gaps = []
    for weight in (0, 1):
        model = IterativeSifting(lambda_sift=weight, random_state=0).fit(
            X[TRAIN], names[TRAIN], sensitive_features=groups[TRAIN]
        )
        predicted = model.predict(X[TEST])
        assert np.mean(predicted == names[TEST]) > 0.55 and len(set(predicted)) == 3
        gaps.append(max_equalized_odds_difference(names[TEST], predicted, sensitive_features=groups[TEST]))
    assert gaps[1] < gaps[0] / 2


def test_demographic_parity_equalises_selection_rates(problem, fitted):
    X, y, groups = problem
    X = X + np.outer(groups % 2, [1, 0, 0, 0])
    gaps = []
    for weight in (0, 1):
        model = IterativeSifting(constraint="demographic_parity", lambda_sift=weight, random_state=0)
        predicted = model.fit(X[TRAIN], y[TRAIN], sensitive_features=groups[TRAIN]).predict(X[TEST])
        gaps.append(demographic_parity_difference(y[TEST], predicted, sensitive_features=groups[TEST]))
        assert np.mean(predicted == y[TEST]) > 0.7
    assert gaps[0] > 0.25 and gaps[1] < 0.08


def test_adult_by_sex_passes_its_audit(adult):
    X, y = adult
    train, test = slice(32_561), slice(32_561, None)  # the data's own split
    model = IterativeSifting(sensitive_columns=["sex"], random_state=0).fit(X[train], y[train])
    report = audit(model, X[test], y[test], sensitive_features=X["sex"][test], tolerance=0.1, random_state=0)
    assert report.accuracy > 0.85 and report.gap < 0.06 and report.status == "pass"
    assert model.gap_interval_[0] <= report.gap <= model.gap_interval_[1]


def test_adult_with_all_ten_groups(adult):
    X, y = adult
    model = IterativeSifting(sensitive_columns=["sex", "race"], random_state=0).fit(X[:12_000], y[:12_000])
    X, y = X[12_000:], y[12_000:]
    assert len(model.groups_) == 10 and model.score(X, y) > 0.85
    assert equalized_odds_difference(y, model.predict(X), sensitive_features=X["sex"]) < 0.08


def test_the_papers_algorithm_alone_narrows_adults_gap(adult):
    X, y = adult
    gaps = []
    for rounds in ({"max_iter": 0}, {}):
        model = IterativeSifting.from_paper(sensitive_columns=["sex"], random_state=0, **rounds)
        predicted = model.fit(X[:30_000], y[:30_000]).predict(X[30_000:])
        gaps.append(equalized_odds_difference(y[30_000:], predicted, sensitive_features=X["sex"][30_000:]))
    assert gaps[1] < min(0.13, 0.6 * gaps[0]) and np.mean(predicted == y[30_000:]) > 0.83
    assert model.n_iter_ < model.max_iter


def test_each_of_the_papers_weights_acts_in_the_default(problem):
    X, y, groups = (part[:1000] for part in problem)
    start = IterativeSifting(max_iter=0, random_state=0)

    def code_accuracy(**params):
        return (
            clone(start)
            .set_params(**params)
            .fit(X, y, sensitive_features=groups)
            .history_[-1]["code_accuracy"]
        )

    read = code_accuracy()
    assert read > 0.6
    assert code_accuracy(lambda_align=0) < 0.4  # nothing draws a row to its code
    assert code_accuracy(lambda_margin=0) < read - 0.1  # the codes fall together
    assert code_accuracy(max_iter=12) < 0.45  # sifting hides the groups from the codebook


def test_the_outputs_agree_with_each_other_and_come_from_the_pruned_embedding(problem, fitted):
    X, model = problem[0][TEST], fitted[1]
    embedding, decision = model.transform(X), model.decision_function(X)
    assert embedding.shape == (len(X), 8) and model.n_active_components_ == 1
    assert embedding[:, 0].std() > 0.5 and not embedding[:, 1:].any()
    assert np.allclose(model.predict_proba(X)[:, 1], expit(decision))
    assert np.array_equal(model.predict(X), decision > 0)
    # A function of one column takes only small steps between rows that are neighbours in that column.
    assert np.median(np.abs(np.diff(decision[np.argsort(embedding[:, 0])]))) < 1e-3
    assert fitted[0].n_active_components_ == 8 and fitted[0].transform(X).std(axis=0).all()


def test_history_describes_the_network_that_is_kept(problem):
    X, y, groups = (part[:1000] for part in problem)
    model = IterativeSifting(lambda_sift=0, validation_fraction=None, max_iter=5, random_state=0)
    history = pd.DataFrame(model.fit(X, y, sensitive_features=groups).history_)
    assert history["round"].tolist() == list(range(6)) and history["code_accuracy"].between(0.1, 0.9).all()
    kept = history.loc[model.kept_round_]
    assert kept["accuracy"] == pytest.approx(model.score(X, y))
    assert kept["gap"] == pytest.approx(
        equalized_odds_difference(y, model.predict(X), sensitive_features=groups)
    )
    assert np.isnan(model.gap_)  # no row was held out


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.NoSensitiveFeaturesWarning")
def test_without_groups_no_figure_claims_fairness_and_nothing_is_shipped(problem):
    model = IterativeSifting(max_iter=1, random_state=0).fit(*(part[:300] for part in problem[:2]))
    history = pd.DataFrame(model.history_)
    assert np.isnan([model.gap_, *model.gap_interval_, *history["gap"], *history["code_accuracy"]]).all()
    with pytest.raises(ValueError, match="no groups"):
        model.to_torch()


def test_the_papers_variants(problem):
    X, y, groups = (part[:1000] for part in problem)
    frame = pd.DataFrame(X).add_prefix("x").assign(group=groups)
    original = IterativeSifting.from_paper(sensitive_columns=["group"], max_iter=2, random_state=0)
    assert clone(original).get_params() == original.get_params() != IterativeSifting().get_params()
    original.fit(frame, y)
    assert not np.allclose(original.transform(frame), original.transform(frame.assign(group=0)))
    with pytest.raises(ValueError, match="missing:\n- group"):
        original.predict(frame.drop(columns="group"))
    filtered = clone(original).set_params(filter_input=True).fit(frame, y)
    assert np.array_equal(filtered.transform(frame), filtered.transform(frame.drop(columns="group")))

    unconstrained = clone(original).set_params(train_head=False).fit(frame, y)
    initialised = clone(original).set_params(max_iter=0).fit(frame, y)
    for name, value in initialised.weights_.items():
        assert np.array_equal(value, unconstrained.weights_[name]) or name.startswith("encoder")
    assert not np.allclose(unconstrained.transform(frame), initialised.transform(frame))


def test_collapse_and_divergence_are_never_silent(problem):
    X, y, groups = (part[:1000] for part in problem)
    with pytest.warns(CollapseWarning):
        IterativeSifting(max_iter=3, random_state=0).fit(
            X[:, 3:], np.arange(1000) % 10 == 0, sensitive_features=groups
        )
    with pytest.raises(DivergenceError, match="learning_rate"):
        IterativeSifting(learning_rate=1e20, random_state=0).fit(X, y, sensitive_features=groups)


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_progress_bar(problem, capsys, verbose):
    X, y, groups = (part[:500] for part in problem)
    IterativeSifting(max_iter=2, verbose=verbose, random_state=0).fit(X, y, sensitive_features=groups)
    assert ("3/3" in capsys.readouterr().err) == bool(verbose)


def test_pandas_output_leaves_predict_alone(problem, fitted):
    X, y, groups = problem
    model = (
        clone(fitted[1])
        .set_output(transform="pandas")
        .fit(X[TRAIN], y[TRAIN], sensitive_features=groups[TRAIN])
    )
    assert list(model.transform(X[:5]))[:2] == ["iterativesifting0", "iterativesifting1"]
    assert np.array_equal(model.predict(X), fitted[1].predict(X))


@pytest.mark.parametrize(
    "params",
    [
        {"constraint": "parity"},
        {"recipe": "mine"},
        {"lambda_sift": -1},
        {"lambda_sift": np.nan},
        {"n_components": 0},
        {"batch_size": 1.5},
        {"validation_fraction": 1},
        {"hidden_layer_sizes": (8, 0)},
        {"filter_input": "no"},
        {"categorical_features": [True]},
        {"device": "abacus"},
    ],
)
def test_bad_parameters_are_named(problem, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        IterativeSifting(**params).fit(*problem[:2], sensitive_features=problem[2])


def test_a_third_positional_argument_is_neither_groups_nor_weights(problem):
    with pytest.raises(TypeError, match="positional"):
        IterativeSifting().fit(*problem)


def test_a_continuous_target_is_refused_with_its_cause(problem):
    X, _, groups = problem
    with pytest.raises(ValueError, match=r"y is continuous.*class labels"):
        IterativeSifting().fit(X[:200], X[:200, 0], sensitive_features=groups[:200])
