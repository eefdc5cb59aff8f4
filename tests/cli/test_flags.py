"""The flags that choose rows, and those that say how a column is read."""

import numpy as np
import pandas as pd
import pytest

from sklearn_fairsift import audit_predictions

N = 3000
RNG = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "sex": RNG.choice(["F", "M"], N),
        "job": RNG.choice(["clerk", "pilot"], N),
        "grade": RNG.integers(1, 6, size=N),
        "code": 7 * RNG.integers(100, 900, size=N),
    }
)
LOG["hired"] = RNG.random(N) < np.where((LOG["job"] == "pilot") & (LOG["sex"] == "F"), 0.2, 0.5)
LOG["stage"] = np.where(
    LOG["hired"], RNG.choice(["Hired", "Offered"], N), RNG.choice(["Rejected", "Declined"], N)
)
LOG["pay"] = (10_000 * LOG["grade"] * np.where(LOG["sex"] == "F", 0.88, 1) * RNG.normal(1, 0.02, N)).round()
BASIC = ["--decision", "hired", "--groups", "sex", "--min-ratio", "0.8"]
PAY = ["--score", "pay", "--groups", "sex", "--task", "regression"]


def test_keep_equals_a_file_of_only_those_rows(run):
    log = LOG.astype({"hired": object}).mask(LOG["job"] == "clerk", LOG.assign(hired="see the notes"))
    result = run(log, *BASIC, "--keep", "job", "Pilot", "--keep", "grade", "1", "--keep", "grade", "2")
    expected = run(LOG.query("job == 'pilot' and grade < 3"), *BASIC)
    assert result.figures == expected.figures | {"kept": {"job": ["Pilot"], "grade": ["1", "2"]}}
    assert (
        f"only the {expected.figures['n_rows']} where job is 'Pilot' and grade is '1' or '2'" in result.text
    )
    assert "no value 'pilots'. Did you mean 'pilot'?" in run(LOG, *BASIC, "--keep", "job", "pilots").error


def test_by_gives_each_values_own_audit_and_the_worst_status(run, tmp_path):
    result = run(LOG, *BASIC, "--by", "job", "--html", str(tmp_path / "page.html"))
    for job, audit in zip(["clerk", "pilot"], result.figures["audits"], strict=True):
        alone = run(LOG[LOG["job"] == job], *BASIC).figures
        assert audit == alone | {"value": job, "title": f"job: {job}"}
    assert (result.status, result.figures["status"]) == (1, "fail")
    assert result.text.strip().endswith("missed for 'pilot'; met for 'clerk'.")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<h2>") == 3 and page.count("<h3>Method") == 1


def test_a_value_that_cannot_be_audited_rules_out_a_pass(run):
    log = LOG[(LOG["job"] == "clerk") | (LOG["sex"] == "M")]
    result = run(log, *BASIC, "--by", "job")
    assert result.status == 3 and "only one group" in result.figures["not_audited"]["pilot"]
    assert "--pos-label" in run(LOG, "--decision", "stage", *BASIC[2:], "--by", "job").error
    assert "the limit for --by is 200" in run(LOG, *BASIC, "--by", "code").error


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_incomplete_rows_are_dropped_and_counted_by_group(run, kind):
    log = LOG[:600].assign(
        pay=LOG["pay"].mask(LOG.index < 30, -999), grade=LOG["grade"].mask(LOG.index % 100 == 99)
    )
    save = {"csv": log.to_csv, "parquet": log.to_parquet, "xlsx": log.to_excel}[kind]
    flags = [*PAY, "--controls", "grade", "--na-values", "-999"]
    assert "column 'pay': '-999' is missing. Fill it in, or pass --drop" in run(
        save, *flags, name=f"a.{kind}"
    ).error.replace(".0'", "'")
    result = run(save, *flags, "--drop-incomplete", name=f"a.{kind}")
    is_incomplete = (log["pay"] < 0) | log["grade"].isna()
    assert result.figures["by_group"] == run(log[~is_incomplete], *flags).figures["by_group"]
    assert [group["dropped"] for group in result.figures["dropped"]] == is_incomplete.groupby(
        log["sex"]
    ).sum().tolist()
    counts = {name: list(values.values()) for name, values in result.figures["missing_values"].items()}
    assert counts == {"pay": [30], "grade": [6]}


def test_further_words_for_no_answer_are_named_in_the_report(run):
    log = LOG.assign(sex=LOG["sex"].mask(LOG.index < 50, "Keine Angabe").mask(LOG.index < 10, "Unknown"))
    result = run(log, *BASIC, "--na-values", "keine angabe", "--missing-groups", "ignore")
    assert result.figures["n_unknown"] == 50
    assert "Taken as missing in sex: 'Keine Angabe' (40), 'Unknown' (10)." in result.text


def test_whole_numbers_with_few_rows_each_need_their_kind_stated(run):
    flags = [*BASIC, "--controls", "code"]
    assert "--numeric or --categorical" in run(LOG, *flags).error
    for flag, control in {
        "--numeric": LOG["code"] + 0.5,
        "--categorical": LOG["code"].astype("category"),
    }.items():
        expected = audit_predictions(None, LOG["hired"], sensitive_features=LOG["sex"], controls=control)
        assert run(LOG, *flags, flag, "code").figures["gap"] == pytest.approx(expected.gap)
    assert run(LOG, *BASIC, "--controls", "grade", "--numeric", "grade").figures["numeric_controls"] == [
        "grade"
    ]
    assert "--numeric names 'pay'" in run(LOG, *BASIC, "--numeric", "pay").error
    assert run(LOG.assign(sex=LOG["code"] % 30), *BASIC, "--categorical", "sex").status != 2


def test_several_decisions_may_be_favourable(run):
    result = run(LOG, "--decision", "stage", *BASIC[2:], "--pos-label", "Hired", "--pos-label", "Offered")
    assert result.figures["by_group"] == run(LOG, *BASIC).figures["by_group"]
    assert "Only 'Hired' or 'Offered' counts as selected" in result.text


def test_task_and_threshold_say_what_a_lone_score_is(run):
    result = run(LOG, *PAY, "--controls", "grade", "--min-ratio", "0.95")
    assert result.status == 1 and result.figures["impact_ratio"] == pytest.approx(0.88, abs=0.01)
    rates = (LOG["pay"] > LOG["pay"].median()).groupby(LOG["sex"]).mean()
    result = run(LOG, *PAY[:4], "--threshold", "median", "--min-ratio", "0.8")
    assert result.figures["impact_ratio"] == pytest.approx(rates.min() / rates.max())
    assert run(LOG, *PAY, "--threshold", "median").status == 2


def test_the_jury_strikes_are_the_published_ones(run, data_dir):
    flags = ["--decision", "struck_by", "--pos-label", "Struck by the state", "--groups", "race"]
    flags += ["--keep", "strike_eligibility", "State", "Both State and Defense", "--missing-groups", "ignore"]
    figures = run((data_dir / "tables" / "jury_strikes.csv.gz").read_bytes(), *flags, name="a.csv.gz").figures
    struck = {group["name"]: (group["selected"], group["count"]) for group in figures["by_group"]}
    assert (struck["Black"], struck["White"]) == ((902, 1811), (372, 3318))


def test_a_sentinel_in_a_control_gives_its_line_and_a_remedy_that_works(run):
    log = LOG.assign(years=(np.arange(N) % 400 / 10).round(1))
    log.loc[[5, 9], "years"] = -999
    flags = [*PAY, "--controls", "years"]
    assert "Line 7, column 'years': '-999" in run(log, *flags).error
    result = run(log, *flags, "--na-values", "-999", "--drop-incomplete")
    assert result.figures["gap"] == run(log.drop([5, 9]), *flags).figures["gap"]


def test_pay_without_controls_gives_the_librarys_report(run):
    result = run(LOG, *PAY, "--min-ratio", "0.95")
    report = audit_predictions(
        None, LOG["pay"], task="regression", sensitive_features=LOG["sex"], min_ratio=0.95
    )
    assert (result.status, result.text.strip()) == (1, str(report))
    assert result.figures["median_gap"] == report.median_gap and len(result.figures["by_quartile"]) == 4


def test_a_selection_rate_selects_the_highest_scores(run):
    log, flags = LOG.assign(pay=LOG["pay"] + np.arange(N) / N), [*PAY[:4], "--min-ratio", "0.8"]
    result = run(log, *flags, "--selection-rate", "0.1")
    rates = (log["pay"].rank(ascending=False) <= N / 10).groupby(log["sex"]).mean()
    assert [group["selection_rate"] for group in result.figures["by_group"]] == pytest.approx(rates.tolist())
    assert "among the highest 10%" in result.text and result.status == 1
    assert "--selection-rate must be" in run(log, *flags, "--selection-rate", "10").error
    for other in (["--threshold", "5"], ["--decision", "hired"], ["--task", "regression"]):
        assert run(log, *flags, "--selection-rate", "0.1", *other).status == 2


def test_a_control_may_give_the_clusters(run):
    figures = run(LOG, *BASIC, "--controls", "code", "--clusters", "code").figures
    options = {"controls": LOG["code"].astype("category"), "clusters": LOG["code"], "min_ratio": 0.8}
    expected = audit_predictions(None, LOG["hired"], sensitive_features=LOG["sex"], **options)
    assert figures["gap_interval"] == pytest.approx(list(expected.gap_interval))
    assert figures["n_clusters"] == LOG["code"].nunique()
