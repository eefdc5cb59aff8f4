"""Logged decisions: figures against fairlearn, statuses, weights, unknown groups and probabilities."""

import json
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as peer
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score, roc_auc_score

from sklearn_fairsift import audit, compare
from sklearn_fairsift.exceptions import MergedSpellingsWarning
from sklearn_fairsift.inspection import audit_predictions
from sklearn_fairsift.metrics import fairness_gap, impact_ratio

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PEER = {
    "accuracy": accuracy_score,
    "balanced_accuracy": balanced_accuracy_score,
    "selection_rate": peer.selection_rate,
    "tpr": peer.true_positive_rate,
    "fpr": peer.false_positive_rate,
}


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    sex, race = rng.choice(["f", "m"], 3000), rng.choice(["x", "y", "z"], 3000, p=[0.7, 0.285, 0.015])
    score = rng.beta(2, 3, 3000) * np.where(sex == "f", 0.8, 1)
    columns = {"sex": sex, "race": race, "score": score, "y": (rng.random(3000) < score) * 1}
    return pd.DataFrame(columns | {"hired": (score > 0.4) * 1, "weight": rng.lognormal(size=3000)})


def exact(n_rows, *rates, **options):
    """The audit of groups of ``n_rows`` that are selected at exactly these rates."""
    decisions = np.concatenate([np.arange(n_rows) < round(rate * n_rows) for rate in rates])
    groups = np.repeat(list("abcd"[: len(rates)]), n_rows)
    return audit_predictions(None, decisions, sensitive_features=groups, **options)


def assert_equals_fairlearn(y, predicted, groups, weights):
    report = audit_predictions(y, predicted, sensitive_features=groups, sample_weight=weights)
    params = None if weights is None else {name: {"sample_weight": weights} for name in PEER}
    frame = partial(peer.MetricFrame, metrics=PEER, y_true=y, y_pred=predicted, sample_params=params)
    whole, first = frame(sensitive_features=groups), frame(sensitive_features=groups.iloc[:, 0])
    np.testing.assert_allclose(report.by_group[list(PEER)], whole.by_group)
    np.testing.assert_allclose(report.by_attribute[groups.columns[0]][list(PEER)], first.by_group)
    gaps = whole.difference()
    expected = [gaps["selection_rate"], gaps[["tpr", "fpr"]].max(), gaps["tpr"]]
    assert report.gaps["gap"].tolist() == pytest.approx(expected)
    assert report.gaps.index.tolist() == ["demographic_parity", "equalized_odds", "equal_opportunity"]
    assert report.impact_ratio == pytest.approx(whole.ratio()["selection_rate"])
    assert [report.accuracy, report.balanced_accuracy] == pytest.approx(whole.overall[:2].tolist())


@pytest.mark.parametrize("weighted", [False, True])
def test_figures_equal_fairlearns(log, weighted):
    assert_equals_fairlearn(log["y"], log["hired"], log[["race", "sex"]], log["weight"] if weighted else None)


def test_figures_equal_fairlearns_on_a_survey(data_dir):
    table = pd.read_csv(data_dir / "tables" / "acs_excerpt_2019.csv.gz", na_values="N")
    table = table.dropna(subset="PINCP")[::8]
    groups = table[["SEX"]].assign(hispanic=table["HISP"] > 0)
    assert_equals_fairlearn((table["PINCP"] > 50_000) * 1, (table["EDU"] > 8) * 1, groups, table["PWGTP"])


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.FairsiftWarning")
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.integers(2, 4), st.sampled_from([12, 300]), st.booleans())
def test_every_figure_equals_the_metric_and_lies_in_its_interval(seed, n_classes, n_rows, weighted):
    rng = np.random.default_rng(seed)
    y, predicted = rng.permutation(n_rows) % n_classes, rng.integers(n_classes, size=n_rows)
    options = {"sensitive_features": np.arange(n_rows) % 3, "pos_label": 1}
    options["sample_weight"] = rng.lognormal(size=n_rows) * (np.arange(n_rows) > 0) if weighted else None
    report = audit_predictions(y, predicted, tolerance=0.2, **options)
    for constraint, gap, low, high in report.gaps.dropna().itertuples():
        assert gap == pytest.approx(fairness_gap(y, predicted, constraint=constraint, **options))
        assert 0 <= low <= gap <= high <= 1
    if report.ratio_pair is not None:
        assert report.impact_ratio == pytest.approx(impact_ratio(predicted, **options))
        assert report.impact_ratio_interval[0] <= report.impact_ratio <= report.impact_ratio_interval[1]
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False)) == report.to_dict()
    assert "nan" not in (str(report) + report.to_html()).lower()


@pytest.mark.parametrize(
    ("n_rows", "rates", "options", "status"),
    [
        (100_000, (0.4, 0.4), {"tolerance": 0.02, "min_ratio": 0.95}, "pass"),
        (5000, (0.4, 0.38), {"tolerance": 0.05}, "pass"),
        (200, (0.4, 0.38), {"tolerance": 0.05}, "inconclusive"),
        (5000, (0.4, 0.3), {"tolerance": 0.05}, "fail"),
        (5000, (0.04, 0.02), {"tolerance": 0.05, "min_ratio": 0.8}, "fail"),
        (500, (0.04, 0.04), {"tolerance": 0.05, "min_ratio": 0.8}, "inconclusive"),
        (500, (0.2, 0.0), {"min_ratio": 0.8}, "fail"),
        (500, (0.0, 0.0), {"min_ratio": 0.8}, "inconclusive"),
        (500, (0.4, 0.1), {}, None),
    ],
)
def test_status(n_rows, rates, options, status):
    report = exact(n_rows, *rates, **options)
    assert report.status == report.to_dict()["status"] == status
    assert report.verdict.lower().startswith(status or "the groups differ")


@pytest.mark.parametrize(
    ("rates", "options"), [((0.4, 0.37), {"tolerance": 0.05}), ((0.4, 0.28), {"min_ratio": 0.8})]
)
def test_the_rows_needed_decide_it_and_fewer_do_not(rates, options):
    report = exact(200, *rates, **options)
    assert f"About {report.rows_needed:,} more rows" in report.caveats[0]
    enough = 200 + report.rows_needed // 2
    assert exact(int(1.1 * enough), *rates, **options).status != "inconclusive"
    assert exact(int(0.8 * enough), *rates, **options).status == "inconclusive"
    assert exact(200, 0.4, 0.35, tolerance=0.05).rows_needed is None


def test_a_large_samples_ratio_has_the_log_normal_interval():
    error = np.sqrt(0.7 / 30_000 + 0.5 / 50_000)
    expected = 0.6 * np.exp([-1.96 * error, 2.241 * error])
    assert exact(100_000, 0.3, 0.5).impact_ratio_interval == pytest.approx(expected, abs=1e-4)


def test_weights_count_by_their_proportions(log):
    run = partial(audit_predictions, log["y"], log["hired"], sensitive_features=log["sex"])
    plain, even, uneven = run(), run(sample_weight=np.full(3000, 250)), run(sample_weight=log["weight"])
    pd.testing.assert_frame_equal(plain.gaps, even.gaps)
    widths = [np.ptp(report.impact_ratio_interval) for report in (uneven, plain)]
    assert widths[0] / widths[1] == pytest.approx(np.sqrt(np.e), rel=0.15)  # Kish's design effect
    half = audit_predictions(log["y"][:1500], log["hired"][:1500], sensitive_features=log["sex"][:1500])
    pd.testing.assert_frame_equal(run(sample_weight=log.index < 1500).gaps, half.gaps)


def test_tables_for_a_local_law_144_summary(log):
    groups = log[["sex", "race"]].assign(race=log["race"].where(log.index >= 200))
    with pytest.raises(ValueError, match="200 missing"):
        audit_predictions(None, log["hired"], sensitive_features=groups)
    options = {"missing_groups": "ignore", "min_group_share": 0.02, "min_ratio": 0.1}
    report = audit_predictions(None, log["hired"], sensitive_features=groups, **options)
    for name, table in report.by_attribute.items():
        expected = log["hired"].groupby(groups[name]).agg(["size", "sum", "mean"])
        np.testing.assert_allclose(table[["count", "selected", "selection_rate"]], expected)
        rates = expected["mean"].where(expected.index != "z")
        np.testing.assert_allclose(table["impact_ratio"], rates / rates.max())
    assert report.unknown["count"].to_dict() == {"sex": 0, "race": 200}
    assert report.unknown.loc["race", "selection_rate"] == pytest.approx(log["hired"][:200].mean())
    assert (report.n_unknown, report.status, report.left_out) == (200, "pass", [("f", "z"), ("m", "z")])
    assert "(f, z) and (m, z)" in report.caveats[-2] and "unknown in 200" in report.caveats[-1]
    assert report.to_html().count("(unknown)") == 2


def test_spellings_warn_once_and_containers_agree(log):
    groups = log[["sex", "race"]].astype(object)
    groups.loc[0, "race"], groups.loc[1, "sex"] = None, groups.loc[1, "sex"].upper()
    columns = {name: column.tolist() for name, column in groups.items()}
    reports = []
    for given_groups in (groups, columns, pl.DataFrame(columns)):
        with pytest.warns(MergedSpellingsWarning) as caught:
            options = {"sensitive_features": given_groups, "missing_groups": "ignore", "random_state": 0}
            reports.append(audit_predictions(None, pl.Series(log["hired"]), **options).to_dict())
        assert len(caught) == 1
    assert reports[0] == reports[1] == reports[2]


def test_probabilities_recover_what_thresholding_hides():
    rng = np.random.default_rng(0)
    chance = rng.beta(0.7, 1.3, 100_000)
    is_b = rng.random(100_000) < chance
    y = rng.random(100_000) < np.where(is_b, 0.2, 0.5)
    decisions = rng.random(100_000) < np.where(y, np.where(is_b, 0.6, 0.8), 0.2)
    probabilities = pd.DataFrame({"b": chance, "a": 1 - chance})
    report = audit_predictions(y, decisions, group_probabilities=probabilities, min_ratio=0.7)
    assert report.by_group["tpr"].to_dict() == pytest.approx({"a": 0.8, "b": 0.6}, abs=0.03)
    assert report.impact_ratio == pytest.approx(0.28 / 0.5, abs=0.02)
    weighted = (decisions @ probabilities) / probabilities.sum()
    assert (
        report.impact_ratio_interval[0]
        < 0.56
        < 0.75
        < weighted["b"] / weighted["a"]
        < report.impact_ratio_interval[1]
    )
    assert (report.status, report.rows_needed) == ("inconclusive", None)
    assert "assumed" in report.caveats[-1]


def test_certain_probabilities_are_known_groups(log):
    run = partial(
        audit_predictions, log["y"], log["hired"], y_score=log["score"], sample_weight=log["weight"]
    )
    known, certain = run(sensitive_features=log["sex"]), run(group_probabilities=pd.get_dummies(log["sex"]))
    np.testing.assert_allclose(
        *(r.by_group.drop(columns=["selected", "z"]).astype(float) for r in (certain, known)), atol=0.012
    )
    assert certain.gap == pytest.approx(known.gap)


def test_scores(log):
    options = {"sensitive_features": log["sex"], "sample_weight": log["weight"]}
    report = audit_predictions(log["y"], log["hired"], y_score=log["score"], **options)
    for group, rows in log.groupby("sex"):
        figures = report.by_group.loc[group]
        assert figures["auc"] == pytest.approx(
            roc_auc_score(rows["y"], rows["score"], sample_weight=rows["weight"])
        )
        above = np.average(rows["score"] > log["score"].median(), weights=rows["weight"])
        assert figures["above_median"] == pytest.approx(above)
        excess = ((rows["score"] - rows["y"]) * rows["weight"]).groupby(rows["score"] // 0.2).sum()
        assert figures["calibration_error"] == pytest.approx(excess.abs().sum() / rows["weight"].sum())
    assert np.isclose(report.by_threshold["gap"], report.gap).any()
    threshold = report.by_threshold.index[8]
    moved = audit_predictions(log["y"], (log["score"] >= threshold) * 1, **options)
    figures = report.by_threshold.loc[threshold, ["gap", "gap_high", "impact_ratio", "accuracy"]]
    assert figures.tolist() == pytest.approx(
        [moved.gap, moved.gap_interval[1], moved.impact_ratio, moved.accuracy]
    )
    both = audit_predictions(log["y"], log["hired"], y_score=np.c_[1 - log["score"], log["score"]], **options)
    pd.testing.assert_frame_equal(both.by_group, report.by_group)
    assert (
        audit_predictions(log["y"], log["hired"], y_score=log["score"] * 800, **options).calibration is None
    )


def test_bad_input(log):
    good = {"y_true": log["y"], "y_pred": log["hired"], "sensitive_features": log["sex"]}
    halves = pd.DataFrame({"a": 0.5, "b": 0.5}, log.index)
    for change, message in [
        ({"y_pred": log["score"]}, "pass them as y_score"),
        ({"y_pred": log["score"] * 800, "y_true": None}, "task='regression'"),
        ({"y_pred": None}, "decisions are needed"),
        ({"y_true": None, "constraint": "equalized_odds"}, "needs the true labels"),
        ({"constraint": "parity"}, "must be one of"),
        ({"min_ratio": 80}, "not a percentage"),
        ({"tolerance": -1}, "tolerance must be"),
        ({"y_true": None, "y_pred": log["race"], "min_ratio": 0.8}, "needs pos_label"),
        ({"y_score": log["score"][1:]}, "inconsistent"),
        ({"y_score": log["score"].shift()}, "NaN or infinity in 1 rows"),
        ({"sensitive_features": None}, "each row's group"),
        ({"y_score": -log["score"], "y_true": None}, "lower scores"),
        ({"sample_weight": log["weight"][::-1]}, "reordering"),
        ({"y_true": None, "y_pred": (log["score"] * 800).round()}, "amounts or classes"),
        ({"sensitive_features": None, "group_probabilities": halves}, "cannot tell the groups apart"),
        ({"sensitive_features": None, "group_probabilities": halves * 100}, "sum to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            audit_predictions(**good | change)


@pytest.mark.parametrize("kind", ["frame", "csv", "array"])
def test_dask_columns_give_the_same_report(log, kind, monkeypatch, tmp_path):
    dd, da = pytest.importorskip("dask.dataframe"), pytest.importorskip("dask.array")
    monkeypatch.setattr("sklearn_fairsift.inspection._long_log.N_STAND_INS", 100)
    table = log.assign(race=log["race"].where(log.index >= 7), team=log.index % 50, grade=log.index % 3)
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(log.index % 55, "D")
    lazy = dd.from_pandas(table, npartitions=3)
    if kind == "csv":
        table.to_csv(tmp_path / "log.csv")
        lazy = dd.read_csv(tmp_path / "log.csv", blocksize=60_000)
    if kind == "array":
        lazy = {name: da.from_array(table[name].to_numpy(), 700 + 100 * len(name)) for name in table}

    def run(columns, **changes):
        groups = {name: columns[name] for name in ("sex", "race")}
        options = {
            "sensitive_features": groups,
            "sample_weight": columns["weight"],
            "missing_groups": "ignore",
        }
        return audit_predictions(columns["y"], columns["hired"], **options | changes)

    ours, expected = run(lazy), run(table)
    for name in ("gaps", "by_group", "unknown"):
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(expected, name))
    pd.testing.assert_frame_equal(ours.by_attribute["sex"], expected.by_attribute["sex"])
    np.testing.assert_allclose(*(run(c, sensitive_features=c["sex"]).gaps for c in (lazy, table)))
    assert ours.missing_values == expected.missing_values == {"race": {"": 7}}
    assert (ours.n_rows, ours.accuracy) == (3000, pytest.approx(expected.accuracy))
    ours, expected = (
        run(c, clusters=c["team"], controls=c["grade"], periods=c["day"], min_ratio=0.8)
        for c in (lazy, table)
    )
    for name in ("by_group", "by_period"):
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(expected, name))
    with pytest.raises(ValueError, match="'race' has 7 missing"):
        run(lazy, missing_groups="error")
    with pytest.raises(TypeError, match="must be one Dask column"):
        run(lazy, sample_weight=table["weight"])
    with pytest.raises(ValueError, match="the same rows"):
        run(lazy, sample_weight=dd.from_pandas(table["weight"][1:], npartitions=3))


@pytest.mark.parametrize(("only", "pos_label"), [(0, None), (False, None), ("rejected", "hired")])
@pytest.mark.parametrize("labelled", [False, True])
def test_selecting_nobody_does_not_pass_a_ratio(log, only, pos_label, labelled):
    decisions, options = [only] * 3000, {"sensitive_features": log["sex"], "min_ratio": 0.8}
    report = audit_predictions(decisions if labelled else None, decisions, pos_label=pos_label, **options)
    assert (report.status, report.by_group["selected"].sum()) == ("inconclusive", 0)
    if pos_label:
        with pytest.raises(ValueError, match="needs pos_label"):
            audit_predictions(None, decisions, **options)


def test_the_report_names_what_it_took_as_missing(log):
    race = log["race"].mask(log.index < 30, "Race Not Available").mask(log.index < 10)
    report = audit_predictions(None, log["hired"], sensitive_features=race, missing_groups="ignore")
    assert report.to_dict()["missing_values"] == {"race": {"": 10, "Race Not Available": 20}}
    assert "Taken as missing in race: empty (10), 'Race Not Available' (20)." in repr(report)


STAGES = np.array(["Hired", "Interviewed", "Offered", "Rejected"])


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_list_of_favourable_classes_counts_as_one(log, has_labels):
    rng = np.random.default_rng(0)
    scores = rng.dirichlet(np.ones(4), len(log))
    decided, true = scores.argmax(axis=1), rng.integers(4, size=len(log)) if has_labels else None
    options = {"sensitive_features": log["sex"], "min_ratio": 0.8, "random_state": 0}
    report = audit_predictions(
        STAGES[true] if has_labels else None,
        STAGES[decided],
        y_score=scores,
        pos_label=["hired", "Offered"],
        **options,
    )
    expected = audit_predictions(
        true % 2 == 0 if has_labels else None, decided % 2 == 0, y_score=scores[:, ::2].sum(axis=1), **options
    )
    pd.testing.assert_frame_equal(report.by_group, expected.by_group)
    assert (report.pos_label, report.gap, report.status) == (
        "hired or Offered",
        expected.gap,
        expected.status,
    )
    with pytest.raises(ValueError, match="pos_label has 'Ofered'"):
        audit_predictions(None, STAGES[decided], pos_label=["Hired", "Ofered"], **options)


def test_audit_and_compare_take_a_list_of_favourable_classes(log):
    X = np.random.default_rng(0).normal(size=(len(log), 4)) + np.outer(
        log["sex"] == log["sex"][0], [1, 0, 0, 0]
    )
    y = STAGES[(X + np.random.default_rng(1).normal(size=X.shape)).argmax(axis=1)]
    model, favourable = LogisticRegression().fit(X, y), ["Hired", "Offered"]
    options = {"sensitive_features": log["sex"], "pos_label": favourable}
    rates = pd.Series(model.predict(X)).isin(favourable).groupby(log["sex"]).mean()
    report = audit(model, X, y, **options)
    assert report.impact_ratio == pytest.approx(rates.min() / rates.max()) and "auc" in report.by_group
    table = compare({"model": model, "truth": y}, X, y, **options).table
    assert table.loc["model", "impact_ratio"] == report.impact_ratio and table.loc["truth", "accuracy"] == 1
