import pickle
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as peer
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn import config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairsift import FairClassifier, IterativeSifting, SUPProjector, audit
from sklearn_fairsift.exceptions import MergedSpellingsWarning, NoSensitiveFeaturesWarning
from sklearn_fairsift.inspection import audit_predictions
from sklearn_fairsift.metrics import make_equalized_odds_scorer
from sklearn_fairsift.model_selection import most_accurate_within

# Group a is predicted perfectly, and group b has half of its positives missed.
TRUE = [1, 1, 0, 0, 1, 1, 0, 0] * 20
PREDICTED = [1, 1, 0, 0, 1, 0, 0, 0] * 20
GROUPS = list("aaaabbbb") * 20


class Replay:
    def predict(self, X):
        return X


def replay(y=TRUE, predicted=PREDICTED, groups=GROUPS, **options):
    return audit(Replay(), predicted, y, sensitive_features=groups, random_state=0, **options)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    s, y = rng.integers(2, size=(2, 600))
    return pd.DataFrame({"x": y + rng.normal(size=600), "s": s}), y


def test_figures_equal_fairlearns(adult):
    X, y = (part[:12_000] for part in adult)
    predicted, groups = (X["education-num"] > 12).astype(int), X[["sex", "race"]]
    functions = {
        "count": peer.count,
        "accuracy": accuracy_score,
        "selection_rate": peer.selection_rate,
        "tpr": peer.true_positive_rate,
        "fpr": peer.false_positive_rate,
    }
    frame = peer.MetricFrame(metrics=functions, y_true=y, y_pred=predicted, sensitive_features=groups)
    report = replay(y, predicted, groups)
    pd.testing.assert_frame_equal(report.by_group[list(functions)], frame.by_group, check_dtype=False)
    assert report.accuracy == frame.overall["accuracy"]
    assert report.majority_rate == pytest.approx(1 - y.mean())
    assert report.gap == pytest.approx(frame.difference()[["tpr", "fpr"]].max())
    assert report.gap_pair == ("tpr", 1, frame.by_group["tpr"].idxmax(), frame.by_group["tpr"].idxmin())
    assert report.by_group["small"].tolist() == (y.groupby([X["sex"], X["race"]]).sum() < 30).tolist()


@pytest.mark.parametrize(("n_classes", "loss"), [(2, 0), (4, 0.3)])
def test_the_interval_and_the_chance_gap_in_simulation(n_classes, loss):
    rng = np.random.default_rng(0)
    groups, y = np.repeat([0, 1, 2], [800, 400, 80]), np.arange(1280) % n_classes
    reports = []
    for _ in range(40):
        wrong = rng.random(1280) < 0.2 + loss * (groups == 1)
        reports.append(replay(y, (y + wrong * rng.integers(1, n_classes, 1280)) % n_classes, groups))
    low, high = np.transpose([report.gap_interval for report in reports])
    assert np.mean((low <= loss) & (loss <= high)) >= 0.9
    assert np.mean([("more than noise" in report.verdict) == (loss > 0) for report in reports]) >= 0.9
    if loss == 0:
        assert reports[0].chance_gap == pytest.approx(np.median([r.gap for r in reports]), rel=0.2)


@pytest.mark.parametrize(
    ("predicted", "verdict"),
    [
        (PREDICTED, "more than noise: the true positive rate is higher for a than for b, by at least 0.2"),
        (TRUE, "could be noise, but these rows cannot rule out a true gap of up to 0.088."),
        ([0] * 160, "same class for every row"),
        ([1, 0] * 80, "no more accurate than always predicting"),
    ],
)
def test_verdicts_end_the_report(predicted, verdict):
    report = replay(predicted=predicted)
    assert verdict in " ".join([report.verdict, *report.caveats])
    assert str(report).endswith("\n- ".join([report.verdict, *report.caveats]))
    assert {report.verdict, *report.caveats} <= set(Page(report.to_html()).texts)


def test_a_small_cell_sets_the_gap_but_not_the_verdict():
    rows = [*TRUE, 1, 0], [*PREDICTED, 0, 0], [*GROUPS, "c", "c"]
    report = replay(*rows)
    assert (report.gap, report.gap_pair.lower, report.established_pair.lower) == (1, "c", "b")
    assert report.by_group["small"].tolist() == [False, False, True]
    assert "0.000 [0.000, 0.975] *" in str(report)
    assert replay(*rows, min_cell_size=30).gap_interval == replay().gap_interval


def test_undefined_rates():
    report = replay([0, 1, 0, 0], [0, 1, 0, 0], list("aabb"))
    assert (report.gap, report.uncovered) == (0, ["b"])
    assert "no rows" in str(report)
    report = replay([0, 0, 1, 1], [0, 1, 0, 1], list("aabb"))
    assert np.isnan([report.gap, report.chance_gap, *report.gap_interval]).all()
    assert "cannot tell" in report.verdict
    assert "nan" not in str(report) + report.to_html()


def test_pos_label_turns_the_table_and_not_the_gap():
    names = np.array(["good", "bad"])
    default, turned = (replay(names[TRUE], names[PREDICTED], pos_label=label) for label in (None, "bad"))
    assert default.by_group["fpr"].tolist() == [0, 0.5]
    assert turned.by_group["tpr"].tolist() == [1, 0.5]
    assert default.gap_interval == pytest.approx(turned.gap_interval)


def test_multiclass_shows_the_class_that_sets_the_gap():
    y, predicted = list("xyzxyz") * 40, list("xyzxxz") * 20 + list("xyzxzz") * 20
    report = replay(y, predicted, [0, 0, 0, 1, 1, 1] * 40)
    assert (report.gap, report.pos_label) == (1, "y")
    assert report.by_class["x"]["fpr"].tolist() == [0, 0.25]
    assert "rate of class y is higher for group 0 than for group 1" in report.verdict
    assert all(f"class {label} against the rest" in report.to_html() for label in "xyz")


def test_names_stay_text_in_a_page_that_needs_nothing_else(tmp_path):
    name, labels = '<img src="x"> & Māori\n', np.array(["<u>", "<em>"])
    groups = pd.DataFrame({"<script>": [name + "." if g == "a" else "b" for g in GROUPS], "all": 1})
    report = replay(labels[TRUE], labels[PREDICTED], groups)
    html = report.to_html(tmp_path / "audit.html")
    assert (tmp_path / "audit.html").read_text(encoding="utf-8") == html
    assert report._repr_html_() in html
    page = Page(html)
    assert not page.tags & {"img", "script", "link", "u", "em"}
    assert not page.attributes & {"src", "href"}
    assert {"<script>", '<img src="x"> & Māori .'} <= set(page.texts)


def test_leakage_of_a_search_with_a_callable_refit(data):
    X, y = data
    scoring = {"accuracy": "accuracy", "fairness": make_equalized_odds_scorer(sensitive_columns=["s"])}
    model = make_pipeline(StandardScaler(), LogisticRegression()).set_output(transform="pandas")
    search = GridSearchCV(model, {}, scoring=scoring, refit=most_accurate_within(1), cv=2).fit(X, y)
    report = audit(search, pl.from_pandas(X), y, sensitive_features=pl.Series(X["s"]), random_state=0)
    assert report.leakage == pytest.approx(np.log(2), abs=0.01)
    assert report.leakage <= report.max_leakage
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
    unprobed = audit(search, X, y, sensitive_features=X["s"], measure_leakage=False)
    assert (unprobed.leakage, unprobed.max_leakage) == (None, report.max_leakage)


def test_leakage_is_given_the_label_and_spellings_warn_once(data):
    X, y = data[1][:, None], data[1]
    groups = np.where(y ^ (np.arange(600) % 10 == 0), "male", "female").astype(object)
    groups[0] = groups[0].upper()
    model = make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y)
    with pytest.warns(MergedSpellingsWarning) as caught:
        assert audit(model, X, y, sensitive_features=groups, random_state=0).leakage < 0.005
    assert len(caught) == 1


def test_no_leakage_without_an_embedding_to_probe(data):
    X, y = data
    X = X.assign(gappy=X["x"].where(X["x"] > 0))
    trees = HistGradientBoostingClassifier(max_iter=2)
    plain, scaled = (
        audit(model.fit(X, y), X, y, sensitive_features=X["s"])
        for model in (trees, make_pipeline(StandardScaler(), trees))
    )
    assert plain.leakage is None and "Leakage" not in str(plain) + plain.to_html()
    assert scaled.leakage is None and "finite numbers" in str(scaled)


def test_a_randomised_model_that_needs_the_groups(data):
    X, y = data
    model = ThresholdOptimizer(estimator=LogisticRegression(), constraints="equalized_odds")
    model.fit(X, y, sensitive_features=X["s"])
    first, second = (audit(model, X, y, sensitive_features=X["s"], random_state=0) for _ in range(2))
    assert str(first) == str(second)
    assert first.gap_interval[0] == 0


def test_bad_input(data):
    X, y = data
    good = {"estimator": LogisticRegression().fit(X, y), "X": X, "y": y, "sensitive_features": X["s"]}
    for change, error, message in [
        ({"estimator": LogisticRegression()}, NotFittedError, "not fitted"),
        ({"estimator": StandardScaler().fit(X)}, TypeError, "fitted classifier"),
        (
            {"estimator": LinearRegression().fit(X, y), "threshold": 0.3},
            ValueError,
            "threshold needs a classifier",
        ),
        ({"cv": ShuffleSplit(2)}, ValueError, "exactly one test fold"),
        ({"y": y[1:]}, ValueError, "inconsistent"),
        ({"sensitive_features": X["s"][::-1]}, ValueError, "reordering"),
        ({"sensitive_features": X["x"]}, ValueError, "Bin it"),
        ({"sensitive_features": np.zeros(600)}, ValueError, "only one group"),
        ({"pos_label": "yes"}, ValueError, "pos_label='yes' is not among"),
    ]:
        with pytest.raises(error, match=message):
            audit(**good | change)


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")
@pytest.mark.parametrize(("extra", "min_cell_size"), [([1] * 5 + [0] * 35, 30), ([0] * 40, 1)])
def test_the_verdict_names_a_group_that_was_left_out(extra, min_cell_size):
    report = replay(TRUE + extra, TRUE + [0] * 40, GROUPS + ["never"] * 40, min_cell_size=min_cell_size)
    assert (report.gap, report.left_out) == (0, ["never"])
    assert "left out for never" in report.caveats[0]
    assert "partial" not in str(replay(min_cell_size=30))


def test_the_verdict_says_why_it_cites_another_pair():
    report = replay([*TRUE, 1, 0], [*PREDICTED, 0, 0], [*GROUPS, "c", "c"])
    assert "higher for a than for b" in report.verdict
    assert "rate of a and c, is larger but less certain" in report.verdict
    assert "less certain" not in replay().verdict


def test_a_model_that_almost_always_predicts_one_class():
    predicted, words = [1, 0, 0, 0] * 3 + [0] * 148, np.array(["b", "a"])
    assert replay(predicted=predicted).verdict.startswith("Nearly no rows are selected (1.9%)")
    assert "one class, b (all but 3 of 160 rows)" in replay(words[TRUE], words[predicted]).verdict
    nearly_all = replay(None, [0] * 6 + [1] * 154, min_ratio=0.8)
    assert nearly_all.verdict.startswith("Pass: nearly all rows are selected (all but 6 of 160)")
    assert "Pass, with reservations" in nearly_all.to_html()
    assert "Nearly" not in str(replay())


def test_a_cost_sensitive_model_is_judged_by_its_balanced_accuracy():
    y, predicted = ([1] + [0] * 9) * 40, ([1] * 3 + [0] * 7) * 40
    report = replay(y, predicted, list("ab") * 5 + list("ba") * 5 + ["a"] * 190 + ["b"] * 190)
    assert report.accuracy < report.majority_rate
    assert report.balanced_accuracy == pytest.approx(balanced_accuracy_score(y, predicted))
    assert "no more accurate" not in str(report)


def test_the_threshold_is_named(data):
    X, y = data
    tuned = TunedThresholdClassifierCV(LogisticRegression(), cv=2, thresholds=9).fit(X, y)
    fixed = make_pipeline(StandardScaler(), FixedThresholdClassifier(LogisticRegression(), threshold=0.23))
    for model, threshold in [
        (tuned, tuned.best_threshold_),
        (fixed.fit(X, y), 0.23),
        (tuned.estimator_, 0.5),
    ]:
        report = audit(model, X, y, sensitive_features=X["s"], measure_leakage=False)
        assert report.threshold == threshold
        assert f"threshold of {threshold:.4g}" in report.to_html()


@pytest.mark.parametrize("own_class", [0, 1])
@pytest.mark.parametrize("pos_label", [0, 1])
@pytest.mark.parametrize("inner", [LogisticRegression(), RidgeClassifier()], ids=["probability", "margin"])
def test_the_reported_threshold_gives_the_models_own_decisions(data, inner, own_class, pos_label):
    X, y = data[:2]
    model = FixedThresholdClassifier(inner, threshold=0.3, pos_label=own_class).fit(X, y)
    options = {"sensitive_features": X["s"], "pos_label": pos_label, "measure_leakage": False}
    own = audit(model, X, y, **options)
    assert own.threshold is not None
    assert audit(model, X, y, threshold=own.threshold, **options).selection_rate == own.selection_rate


@pytest.mark.parametrize(("labels", "positive"), [(["no", "yes"], 0), ([False, True], 1)])
def test_another_threshold(data, labels, positive):
    X, y, pos_label = data[0], np.array(labels)[data[1]], labels[positive]
    model, options = LogisticRegression().fit(X, y), {"sensitive_features": X["s"], "pos_label": pos_label}
    moved = FixedThresholdClassifier(model, threshold=0.3, pos_label=pos_label).fit(X, y)
    scores = model.predict_proba(X)[:, positive]
    expected = audit_predictions(y, moved.predict(X), y_score=scores, **options)
    pd.testing.assert_frame_equal(audit(model, X, y, threshold=0.3, **options).by_group, expected.by_group)


def test_cv_audits_held_out_predictions(data):
    X, y = data
    tree, folds = DecisionTreeClassifier(random_state=0), KFold(3, shuffle=True, random_state=0)
    report = audit(tree, X, y, sensitive_features=X["s"], cv=folds)
    scores = cross_val_predict(tree, X, y, cv=folds, method="predict_proba")
    expected = audit_predictions(y, scores.argmax(axis=1), y_score=scores, sensitive_features=X["s"])
    pd.testing.assert_frame_equal(report.by_group, expected.by_group)
    assert report.accuracy < 0.7 and "3 folds" in str(report) and not hasattr(tree, "tree_")


@pytest.mark.filterwarnings("error::sklearn_fairsift.exceptions.NoSensitiveFeaturesWarning")
def test_cv_gives_the_groups_to_a_model_that_takes_them(data):
    X, y = data
    shifted = X[["x"]].add(X["s"], axis=0).assign(noise=np.sin(np.arange(600)))
    options = {
        "sensitive_features": {"s": X["s"]},
        "constraint": "demographic_parity",
        "cv": 3,
        "random_state": 0,
    }
    erased = audit(make_pipeline(SUPProjector(), LogisticRegression()), shifted, y, **options)
    assert erased.gap < 0.15 < audit(LogisticRegression(), shifted, y, **options).gap
    deaf = make_pipeline(SUPProjector(), LogisticRegression())
    with config_context(enable_metadata_routing=True):
        deaf[0].set_fit_request(sensitive_features=False)
    with pytest.raises(ValueError, match="removes nothing"):
        audit(deaf, shifted, y, **options)


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_cv_parts_no_cluster_and_no_copies(data, cv):
    """The label is noise, which a tree can only get right by having met the same person."""
    person = np.arange(600) // 4
    X, y = data[0].iloc[person].reset_index(drop=True), np.random.default_rng(1).integers(2, size=150)[person]
    near = X.assign(x=X["x"] + 1e-5 * (np.arange(600) % 4))
    run = partial(
        audit, DecisionTreeClassifier(random_state=0), y=y, sensitive_features=X["s"], random_state=0
    )
    assert run(near, cv=cv, clusters=person).accuracy < 0.65 < 0.85 < run(near, cv=3).accuracy
    assert run(X.assign(more=X["x"] ** 2), cv=3).accuracy < 0.65
    with pytest.raises(ValueError, match="both sides"):
        run(near, cv=KFold(3, shuffle=True), clusters=person)


def test_cv_takes_any_rows_that_the_model_does(data):
    X, y = data
    model, rows = make_pipeline(DictVectorizer(), LogisticRegression()), X.to_dict("records")
    assert audit(model, rows, y, sensitive_features=X["s"], cv=2, random_state=0).accuracy > 0.6


def test_a_regressor_is_known_by_its_tags_or_by_the_task(data):
    class Tagged(Replay):
        def __sklearn_tags__(self):
            return LinearRegression().__sklearn_tags__()

    amounts, groups = data[0]["x"], data[0]["s"]
    assert audit(Tagged(), amounts, sensitive_features=groups).task == "regression"
    with pytest.raises(ValueError, match="task='regression'"):
        audit(Replay(), amounts, sensitive_features=groups)
    assert audit(Replay(), amounts, sensitive_features=groups, task="regression").task == "regression"


def test_a_model_that_was_fitted_without_groups_is_measured_as_it_is(data):
    X, y = data[0].assign(x=data[0]["x"] + 2 * data[0]["s"]), data[1]
    with pytest.warns(NoSensitiveFeaturesWarning):
        model = make_pipeline(SUPProjector(), LogisticRegression()).fit(X[["x"]], y)
    assert (
        audit(model, X[["x"]], y, sensitive_features=X["s"], tolerance=0.1, measure_leakage=False).status
        == "fail"
    )


def test_leakage_follows_the_constraint(data):
    X, y = data[1][:, None], data[1]
    model, groups = (
        make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X, y),
        y ^ (np.arange(600) % 10 == 0),
    )
    assert audit(model, X, sensitive_features=groups, random_state=0).leakage > 0.3
    assert audit(model, X, y, sensitive_features=groups, constraint="equal_opportunity").leakage == 0


def test_the_page_gives_the_finding_then_pictures_then_tables_and_method(data):
    X, y = data
    groups = pd.DataFrame({"<i>": np.where(X["s"], "</svg><script>", "b"), "half": np.arange(600) % 2})
    html = audit(LogisticRegression().fit(X, y), X, y, sensitive_features=groups, tolerance=0.1).to_html()
    body = html[html.index("</style>") :]
    places = [body.index(part) for part in ("Inconclusive", "<figure>", "Calibration", "<table>", "Method")]
    assert places == sorted(places)
    assert "script" not in Page(html).tags and "Selection by &lt;i&gt;" in html


@pytest.mark.parametrize(
    ("parameters", "use"),
    [
        ({}, "estimates the probability of each group"),
        ({"strategy": "retrain"}, "makes no estimate of it"),
        ({"filter_input": False}, "reads the sensitive columns"),
    ],
)
def test_the_audit_of_an_adjuster_describes_it(data, parameters, use):
    X, y = data
    model = FairClassifier(
        LogisticRegression(C=0.5), sensitive_columns=["s"], max_gap=0.4, cv=2, random_state=0
    )
    report = audit(model.set_params(**parameters).fit(X, y), X, y, sensitive_features=X["s"])
    details = report.to_dict()["model_details"]
    assert details["Inner model"] == "LogisticRegression(C=0.5)"
    assert "max_gap=0.4" in details["Settings of FairClassifier"]
    assert use in details["What FairClassifier does with the group"]
    assert details["Selected"].startswith(f"{model.predict(X).mean():.1%}")
    assert all(text in str(report) and text in Page(report.to_html()).texts for text in details.values())


def test_only_this_packages_estimators_are_described(data):
    X, y = data
    X = X.assign(noise=np.sin(np.arange(600)))
    options = {"sensitive_features": X["s"], "measure_leakage": False}
    erased = make_pipeline(SUPProjector(sensitive_columns=["s"]), LogisticRegression()).fit(X, y)
    details = audit(erased, X, y, **options).model_details
    assert "subtracts" in details["What SUPProjector does with the group"]
    assert details["Last step"] == "LogisticRegression()"
    sifted = IterativeSifting(sensitive_columns=["s"], max_iter=2, random_state=0).fit(X, y)
    assert "linear estimate of the row's class and group" in str(audit(sifted, X, y, **options))
    assert audit(LogisticRegression().fit(X, y), X, y, **options).model_details == {}
