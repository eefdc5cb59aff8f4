import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score, silhouette_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_fairsift import FairRegressor, FairScoreClassifier, SAENeutralizer, SUPProjector
from sklearn_fairsift.inspection import (
    AdjustmentDisplay,
    EmbeddingDisplay,
    GroupRatesDisplay,
    LatentActivationDisplay,
    ProxyDisplay,
    SubgroupDisplay,
    TradeoffDisplay,
    compare,
    find_proxies,
    find_subgroups,
)
from sklearn_fairsift.metrics import make_equalized_odds_scorer
from sklearn_fairsift.model_selection import most_accurate_within

plt = pytest.importorskip("matplotlib.pyplot")

# matplotlib cannot draw the first as a formula, and hides a legend's entry that starts like the second.
NAMES = np.array([r"$\under_$25k", "_other"])


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    s, y = rng.integers(2, size=(2, 300))
    X = rng.normal(size=(300, 4)) + np.outer(s, [8, 0, 0, 0]) + np.outer(y, [3, 1, 0, 0])
    return X, y, NAMES[s]


def drawn(texts):
    """The strings as they appear, after a real rendering."""
    texts[0].figure.canvas.draw()
    return [text.get_text().replace(r"\$", "$") for text in texts]


def test_rates_before_and_after(data):
    X, y, groups = data
    models = {
        "before": LogisticRegression(C=1e-3).fit(X, y),
        "after": make_pipeline(SUPProjector(constraint="equalized_odds"), LogisticRegression()),
    }
    models["after"].fit(X, y, supprojector__sensitive_features=groups)
    _, ax = plt.subplots()
    display = GroupRatesDisplay.from_estimator(models, X, y, sensitive_features=groups, ax=ax)
    assert display.ax_ is ax
    assert drawn(ax.get_yticklabels()) == NAMES.tolist()
    for (name, model), entry in zip(models.items(), ax.get_legend().get_texts(), strict=False):
        recalls = [recall_score(y[groups == g], model.predict(X[groups == g]), average=None) for g in NAMES]
        for kind, expected in (("fpr", 1 - np.array(recalls)[:, 0]), ("tpr", np.array(recalls)[:, 1])):
            assert list(display.errorbars_[name, kind][0].get_xdata()) == pytest.approx(expected)
        assert entry.get_text() == f"{name}: gap {np.ptp(recalls, axis=0).max():.3f}"


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.UndefinedRateWarning")
def test_rates_of_three_classes_with_an_empty_cell():
    display = GroupRatesDisplay.from_predictions(
        list("xyzxyy"), list("xyzxxz"), sensitive_features=list("aaabbb")
    )
    display.figure_.canvas.draw()
    assert display.pos_label == "y"
    assert display.tables["Model"]["tpr"].tolist() == [1, 0]


def test_the_front_is_the_candidates_that_none_beats():
    scores, gaps = np.random.default_rng(0).random((2, 40))
    scores[np.argmin(gaps)] = np.nan
    results = {"mean_test_f1": scores, "mean_test_fairness": -gaps}
    results["params"] = [{"step__dial": i / 3, "fixed": None} for i in range(40)]
    display = TradeoffDisplay.from_cv_results(results, accuracy="f1")
    unbeaten = [
        i for i in range(40) if scores[i] >= 0 and not ((scores > scores[i]) & (gaps < gaps[i])).any()
    ]
    assert sorted(display.front_) == unbeaten
    np.testing.assert_array_equal(display.line_.get_xydata(), np.c_[gaps, scores][display.front_])
    assert set(drawn(display.ax_.texts)) - {""} == {f"lambda_sift={i / 3:.3g}" for i in unbeaten}


def test_tradeoff_of_a_search(data):
    X, y, groups = data
    scoring = {"accuracy": "accuracy", "fairness": make_equalized_odds_scorer(sensitive_columns=[4])}
    grid = {"C": [0.01, 1], "class_weight": [None, {0: 2}]}
    search = GridSearchCV(LogisticRegression(), grid, scoring=scoring, refit=most_accurate_within(0.9), cv=2)
    with pytest.raises(NotFittedError, match="fitted search"):
        TradeoffDisplay.from_estimator(search)
    display = TradeoffDisplay.from_estimator(search.fit(np.c_[X, groups == "_other"], y))
    assert drawn(display.ax_.get_legend().get_texts()) == ["candidate", "front", "chosen", "limit of 0.9"]
    assert display.chosen == search.best_index_
    np.testing.assert_array_equal(display.gaps, -search.cv_results_["mean_test_fairness"])


def test_latent_with_named_words(data):
    X, _, groups = data
    sae = SAENeutralizer(n_latents=8, max_iter=3, random_state=0).fit(X, sensitive_features=groups)
    words = {"$_$": X[0], "twin": X[0], "other": X[1]}
    display = LatentActivationDisplay.from_estimator(sae, X, sensitive_features=groups, words=words)
    values = sae.activations(X)[:, sae.sensitive_latents_[0]]
    np.testing.assert_array_equal(display.activations["_other"], values[groups == "_other"])
    assert display.words["other"] == pytest.approx(values[1])
    assert drawn(display.ax_.get_legend().get_texts()) == [*NAMES, "neutral"]
    assert set(drawn(display.ax_.texts)) == set(words)
    boxes = [text.get_window_extent() for text in display.ax_.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1, 1, 1]
    for change, message in [({"latent": 8}, "below 8"), ({"words": ["nurse"]}, "its embedding")]:
        with pytest.raises((TypeError, ValueError), match=message):
            LatentActivationDisplay.from_estimator(sae, X, sensitive_features=groups, **change)


def test_groups_stand_apart_before_and_mix_after(data):
    X, _, groups = data
    table = pd.DataFrame(X, columns=list("abcd")).assign(group=groups)
    model = SUPProjector(sensitive_columns=["group"]).fit(table)
    display = EmbeddingDisplay.from_estimator(
        model, table, sensitive_features=groups, max_samples=120, random_state=0
    )
    before, after = (silhouette_score(points.get_offsets(), display.groups) for points in display.scatters_)
    assert before > 0.4 > 0.1 > after
    assert len(display.groups) == 120
    assert drawn(display.ax_[-1].get_legend().get_texts()) == NAMES.tolist()


def test_maps_of_a_raw_table_and_of_degenerate_embeddings(adult):
    X, y = (part[:60] for part in adult)
    encoder = make_column_transformer((OneHotEncoder(), ["occupation", "education"]))
    model = make_pipeline(encoder, LogisticRegression()).fit(X, y)
    raw = EmbeddingDisplay.from_estimator(model, X, sensitive_features=X["sex"])
    flat = EmbeddingDisplay.from_embeddings({"line": X["age"], "point": y * 0}, sensitive_features=X["sex"])
    for points in (*raw.maps.values(), *flat.maps.values()):
        assert points.shape == (60, 2)
        assert np.isfinite(points).all()
    with pytest.raises(ValueError, match="each of the 2 panels"):
        raw.plot(plt.gca())
    with pytest.raises(ValueError, match="same rows"):
        EmbeddingDisplay.from_embeddings({"a": y, "b": y[1:]}, sensitive_features=X["sex"])
    with pytest.raises(TypeError, match="no embedding"):
        EmbeddingDisplay.from_estimator(model[-1], X, sensitive_features=X["sex"])


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"sklearn_fairsift\[plot\]"):
        TradeoffDisplay([0.9], [0.1]).plot()


@pytest.mark.filterwarnings("error:constrained_layout")
def test_long_names_leave_room_for_the_plot():
    names = [
        f"{i} American Indian or Alaska Native, not Hispanic or Latino, aged 65 or more" for i in range(6)
    ]
    codes, y = np.arange(96) // 16, np.arange(96) % 2
    displays = [
        EmbeddingDisplay({"map": np.c_[codes, y]}, codes, names).plot(),
        LatentActivationDisplay({name: [0, 1] for name in names}).plot(),
        GroupRatesDisplay.from_predictions(y, {names[0]: y}, sensitive_features=np.array(names)[codes]),
    ]
    for display in displays:
        figure, ax = display.figure_, np.ravel(display.ax_)[-1]
        figure.canvas.draw()
        assert all(figure.bbox.contains(*corner) for corner in ax.get_legend().get_window_extent().corners())
        assert (ax.get_window_extent().size / figure.dpi > 2.5).all()
        assert " ".join(drawn(ax.get_legend().get_texts())[0].split()).startswith(names[0])


def test_displays_when_transformers_return_frames(adult):
    X, y = (part[:60] for part in adult)
    with config_context(transform_output="pandas"):
        encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["occupation"]))
        model = make_pipeline(encoder, LogisticRegression()).fit(X, y)
        display = EmbeddingDisplay.from_estimator(model, X, sensitive_features=X["sex"])
    assert [points.get_offsets().shape for points in display.scatters_] == [(60, 2)] * 2


def test_comparison(data):
    X, y, groups = data
    result = compare(
        {NAMES[0]: (X[:, 0] > 5) * 1, NAMES[1]: (X[:, 1] > 0.5) * 1}, None, y, sensitive_features=groups
    )
    display = result.plot()
    point = display.errorbars_[NAMES[1]][0].get_xydata()[0]
    assert point == pytest.approx(result.table[["gap", "accuracy"]].diff().iloc[1].to_numpy())
    assert drawn(display.ax_.get_legend().get_texts()) == [*NAMES, "a loss of 0.01"]


def test_proxies(data):
    X, _, groups = data
    proxies = find_proxies(pd.DataFrame(X[:, :2], columns=NAMES), sensitive_features=groups, random_state=0)
    display = ProxyDisplay(proxies).plot()
    assert drawn(display.ax_.get_yticklabels()) == NAMES.tolist()
    assert [bar.get_width() for bar in display.bars_["beyond"]] == proxies["beyond"].tolist()


@pytest.mark.skipif(pd.__version__.startswith("2."), reason="pandas 2 cannot query a name with some signs")
def test_subgroups():
    X, groups = pd.DataFrame({NAMES[0]: np.repeat(NAMES, 400)}), np.tile(NAMES, 400)
    decided = (X[NAMES[0]] == "_other") & (groups == "_other") & (np.arange(800) % 10 > 1)
    found = find_subgroups(None, decided, X, sensitive_features=groups, random_state=0)
    display = SubgroupDisplay(found).plot()
    assert drawn(display.ax_.get_yticklabels()) == [f"{found.loc[0, 'segment']}\n400 rows"]
    assert drawn(display.ax_.texts) == [f"selection rate: _other over {NAMES[0]}"]
    assert display.errorbars_[2][0].get_segments()[0][:, 0] == pytest.approx(
        found.loc[0, ["low", "high"]].tolist()
    )
    assert drawn(SubgroupDisplay(found[:0]).plot().ax_.texts) == ["No segment is confirmed."]


def test_scores_before_and_after(data):
    X, y, groups = data
    groups = np.where(np.arange(300) < 4, "few", groups)
    explained, weights = (
        pd.DataFrame({"model_score": X[:, 0], "score": X[:, 1].round()}),
        1 + np.arange(300) % 3,
    )
    display = AdjustmentDisplay.from_explanation(
        explained, y, sensitive_features=groups, sample_weight=weights
    )
    assert drawn(display.ax_[1].get_legend().get_texts()) == [*NAMES, "few"]
    for title, column, label in [("Before, in class 0", "model_score", 0), ("After, in class 1", "score", 1)]:
        rows, (_, line, few) = (y == label) & (groups == "_other"), display.lines_[title]
        reached = explained[column].to_numpy()[rows] >= line.get_xdata()[:, None]
        assert line.get_ydata() == pytest.approx(np.average(reached, axis=1, weights=weights[rows]))
        assert np.isnan(few.get_ydata()).all()
    with pytest.raises(ValueError, match="index"):
        AdjustmentDisplay.from_explanation(explained[::-1], pd.Series(y), sensitive_features=groups)
    decided = explained.assign(decision=np.where(explained["score"] > 0, "no", "yes"))
    assert AdjustmentDisplay.from_explanation(decided, sensitive_features=groups).threshold == 1
    with pytest.raises(ValueError, match="over two classes"):
        AdjustmentDisplay.from_explanation(explained.assign(decision=weights), sensitive_features=groups)
    with pytest.raises(TypeError, match="has no explain"):
        AdjustmentDisplay.from_estimator(LogisticRegression().fit(X, y), X, sensitive_features=groups)


def test_unknown_groups_and_weights(data):
    X, y, groups = (part[:90] for part in data)
    options = {
        "sensitive_features": np.where(np.arange(90) < 60, "Unknown", groups),
        "missing_groups": "ignore",
    }
    assert EmbeddingDisplay.from_embeddings(X, **options).maps[""].shape == (30, 2)
    predicted, weights, rows = (
        X[:, 1] > 0,
        1 + np.arange(90) % 4,
        (np.arange(90) >= 60) & (groups == "_other"),
    )
    table = GroupRatesDisplay.from_predictions(y, predicted, sample_weight=weights, **options).tables["Model"]
    assert table.loc["_other", "tpr"] == pytest.approx(
        recall_score(y[rows], predicted[rows], sample_weight=weights[rows])
    )


@pytest.mark.parametrize(
    ("adjuster", "score"),
    [
        (FairScoreClassifier(LogisticRegression(), constraint="demographic_parity"), "AUC"),
        (FairRegressor(Ridge()), "R²"),
    ],
)
def test_an_adjusters_front_and_scores(data, adjuster, score):
    X, y, groups = data
    X = pd.DataFrame(X[:, :2], np.arange(300)[::-1], ["a", "b"]).assign(group=groups)
    model = make_pipeline(
        clone(adjuster).set_params(sensitive_columns=["group"], max_gap=0.2, cv=2, random_state=0)
    ).fit(X, y)
    display, front = TradeoffDisplay.from_estimator(model), model[-1].front_
    assert display.ax_.get_ylabel() == score
    np.testing.assert_array_equal(
        display.scatter_.get_offsets(), front[["gap", "auc" if score == "AUC" else "r2"]]
    )
    display = AdjustmentDisplay.from_estimator(model, X, sensitive_features=X["group"])
    before, after = (np.ptp(shares.to_numpy(), axis=1).max() for shares in display.curves.values())
    assert after < 0.3 < before
