"""The command gives the library's report, on files as people save them."""

import datetime
import gzip
import subprocess
import sys
import unicodedata
import warnings

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

from sklearn_fairsift import audit_predictions

N = 1200
RNG = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "person": RNG.integers(500, size=N),
        "sex": RNG.choice(["Female", "Male"], N),
        "race": RNG.choice(["Métis", "White"], N),
        "grade": RNG.integers(1, 4, size=N),
        "applied": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(120, size=N), "D"),
        "comment": RNG.choice(["", "late; called", 'said "no, thanks"'], N),
    }
)
LOG["score"] = (RNG.normal(1500, 300, N) + 200 * (LOG["sex"] == "Male")).round(2)
LOG["hired"] = np.where(LOG["score"] > 1600, "Yes", "No")
LOG["good"] = LOG["score"] + RNG.normal(0, 300, N) > 1600
BASIC = ["--decision", "hired", "--pos-label", "Yes", "--groups", "sex", "race"]
FULL = [*BASIC, *["--score", "score", "--periods", "applied", "--min-ratio", "0.8"]]


def test_the_report_is_the_librarys(run):
    result = run(LOG, *FULL, "--label", "hired2", name="a.csv")
    assert result.status == 2 and "Did you mean 'hired'?" in result.error
    result = run(LOG, *FULL, "--controls", "grade", "--clusters", "person")
    report = audit_predictions(
        None,
        LOG["hired"],
        sensitive_features=LOG[["sex", "race"]],
        y_score=LOG["score"],
        pos_label="Yes",
        min_ratio=0.8,
        controls=LOG[["grade"]],
        clusters=LOG["person"],
        periods=LOG["applied"],
        random_state=0,
    )
    assert result.text.strip() == repr(report).strip() and result.error == ""
    assert result.figures["impact_ratio_interval"] == pytest.approx(report.impact_ratio_interval)


@pytest.mark.parametrize(("limit", "status"), [(None, 0), (0.2, 0), (0.5, 3), (0.9, 1)])
def test_the_exit_status(run, limit, status):
    assert run(LOG, *BASIC, *([] if limit is None else ["--min-ratio", str(limit)])).status == status


def csv(table=LOG, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def excel(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["Exported from the applicant system"]}).to_excel(book, sheet_name="About")
        LOG.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Hired, by sex and race"


LINES = csv().splitlines(keepends=True)
SAVED = {
    "semicolons.csv": csv(sep=";", decimal=",", date_format="%d.%m.%Y").encode("cp1252"),
    "unicode.txt": csv(sep="\t", lineterminator="\r\n", date_format="%m/%d/%Y").encode("utf-16"),
    "marked.csv": csv(quoting=1, date_format="%d %b %Y").encode("utf-8-sig"),
    "old mac.csv": csv(lineterminator="\r"),
    "titled.csv": "sep=,\nHired by sex, 2024,,,\n\n" + csv() + ",,,,,,,,\n\n  \n",
    "joined.csv": "".join([*LINES[:500], "\n", LINES[0], *LINES[500:]]),
    "spaced.csv": csv(
        LOG.rename(columns=lambda name: f" {name.upper()} ").assign(**{" SEX ": LOG["sex"] + " "})
    ),
    "typed.csv": csv(LOG.assign(score=LOG["score"].map("${:,.2f}".format), comment="two\nlines")),
    "serials.csv": csv(LOG.assign(applied=(LOG["applied"] - pd.Timestamp("1899-12-30")).dt.days)),
    "compact.csv": csv(date_format="%Y%m%d"),
    "zoned.csv": unicodedata.normalize("NFD", csv(date_format="%Y-%m-%dT23:30:00-05:00")),
    "log.csv.gz": gzip.compress(csv().encode()),
    "log.xlsx": excel,
    "log.parquet": LOG.to_parquet,
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them_give_the_same_report(run, name):
    assert run(SAVED[name], *FULL, name=name) == run(LOG, *FULL)


def test_an_accent_far_down_the_file_sets_the_encoding(run):
    text = "sex,hired\n" + "Male,1\nFemale,0\n" * 70_000 + "Autre/Métis,TRUE\n"
    groups = run(text.encode("cp1252"), "--decision", "hired", "--groups", "sex").figures["by_group"]
    assert [group["name"] for group in groups] == ["Autre/Métis", "Female", "Male"]


def changed(column, value):
    table = LOG.astype({column: object})
    table.loc[7, column] = value
    lines = csv(table).splitlines(keepends=True)
    return "".join(["A title\n", *lines[:3], "\n", *lines[3:]])


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (changed("hired", " "), FULL, "Line 11, column 'hired': the value is missing"),
        (changed("race", "Prefer not to say"), FULL, "Line 11, column 'race'.*--missing-groups ignore"),
        (changed("score", "high"), FULL, "Line 11, column 'score': 'high' is not a number"),
        (changed("applied", "2024-02-30"), FULL, "Line 11, column 'applied': '2024-02-30' is not a date"),
        (csv(LOG.assign(applied="01/02/2024")), FULL, "Line 2, column 'applied'.*--date-order"),
        (csv(LOG.assign(score=["1,234", "2,345"] * 600)), FULL, "Line 2, column 'score'.*--decimal"),
        ("".join([*LINES[:5], "\n", "1,Smith, Jo", *LINES[5:]]), FULL, "Line 7 has 11 values"),
        (csv(), [*BASIC[:2], *BASIC[4:], "--min-ratio", "0.8"], "--pos-label"),
        (csv(), [*BASIC, "--min-ratio", "80"], "--min-ratio.*percentage"),
        (csv(), ["--decision", "score", "--groups", "sex"], "Name it with --score"),
        (csv(), ["--decision", "hired", "--groups", "person"], "'person'.*measurement"),
        (csv(LOG.rename(columns={"grade": "sex"})), BASIC, "Columns 2 and 4 are both called 'sex'"),
        (LINES[0], BASIC, "no rows"),
        ("", BASIC, "empty"),
        (bytes(range(256)) * 9, BASIC, "not text"),
    ],
    ids=range(15),
)
def test_an_error_names_its_cause_and_leaves_the_outputs_alone(run, content, flags, message):
    result = run(content, *flags)
    assert (result.status, result.text, result.figures) == (2, "", None)
    assert pd.Series([result.error]).str.contains(message).all() and result.error.count("\n") == 1


def test_the_options_settle_what_is_ambiguous(run):
    early = LOG[LOG["applied"].dt.day <= 12].assign(score=LOG["score"].round() + 1000)
    typed = csv(early.assign(score=early["score"].map("{:,.0f}".format)), date_format="%d/%m/%Y")
    assert run(typed, *FULL, "--date-order", "day-first", "--decimal", ".") == run(early, *FULL)


def test_the_input_is_never_overwritten_and_text_stays_text(run, tmp_path):
    assert "named twice" in run(LOG, *BASIC, "--html", str(tmp_path / "log.csv")).error
    assert (tmp_path / "log.csv").read_text("utf-8") == csv()
    flags = ["--html", str(tmp_path / "page.html"), "--title", "<b>2024", "--detail", "Auditor", "<i>"]
    assert run(LOG.replace("White", "<script>"), *BASIC, *flags).status == 0
    page = (tmp_path / "page.html").read_text("utf-8")
    assert all(f"&lt;{tag}&gt;" in page and f"<{tag}>2024" not in page for tag in ("b", "i", "script"))
    assert "<script>" not in page


def test_a_third_decision_is_shown(run):
    assert "The other decisions are 'Yes.', 'No'" in run(csv().replace("Yes", "Yes.", 1), *BASIC).text


def test_a_workbook_with_two_logs_needs_the_sheet(run):
    def save(path):
        with pd.ExcelWriter(path) as book:
            LOG[:100].to_excel(book, sheet_name="2023")
            LOG[:200].to_excel(book, sheet_name="2024")

    assert "--sheet" in run(save, *BASIC, name="log.xlsx").error
    assert run(save, *BASIC, "--sheet", "2024", name="log.xlsx").figures["n_rows"] == 200


@pytest.mark.parametrize("category", [DeprecationWarning, FutureWarning, UserWarning])
@pytest.mark.filterwarnings("always")
def test_only_our_own_warnings_are_notes(run, monkeypatch, category):
    def noisy(*arguments, **options):
        warnings.warn("A dependency has changed.", category, stacklevel=1)
        return read_metadata(*arguments, **options)

    read_metadata = pyarrow.parquet.read_metadata
    monkeypatch.setattr(pyarrow.parquet, "read_metadata", noisy)
    respelt = LOG.assign(sex=LOG["sex"].mask(LOG.index == 0, "MALE"))
    (note,) = run(respelt.to_parquet, *BASIC, name="log.parquet").error.splitlines()
    assert note.startswith("fairsift: note: Merged spellings")


def test_a_file_past_a_limit_is_refused(run, monkeypatch):
    monkeypatch.setattr("sklearn_fairsift.cli._files.MAX_ROWS", 1000)
    assert "over 1,000 rows" in run(LOG, *BASIC).error
    assert "over 1,000 rows" in run(LOG.to_parquet, *BASIC, name="log.parquet").error
    monkeypatch.setattr("sklearn_fairsift.cli._files.MAX_TEXT_MEGABYTES", 0)
    assert "the limit for its kind" in run(LOG, *BASIC).error


def test_a_score_alone_is_an_amount_or_is_cut(run):
    assert run(LOG, "--score", "score", "--groups", "sex").figures["task"] == "regression"
    cut = run(LOG, *["--score", "score", "--threshold", "1600.001", "--label", "good", "--groups", "sex"])
    report = audit_predictions(LOG["good"], LOG["hired"] == "Yes", sensitive_features=LOG["sex"])
    assert cut.figures["gap"] == pytest.approx(report.gap) and "at least 1600" in cut.text


def test_the_tables_of_local_law_144(run):
    log = LOG.assign(
        sex=LOG["sex"].mask(LOG.index < 30, "Declined"), race=LOG["race"].mask(LOG.index % 10 == 0)
    )
    result = run(log, *BASIC, "--score", "score", "--local-law-144")
    today = datetime.date.today().isoformat()
    assert result.figures["local_law_144"] == {"date": today, "assessed": N, "unknown": 147}
    assert today in result.text and "147 are of unknown sex or race" in " ".join(result.text.split())
    known = log.replace("Declined", None)
    for kind, chosen in [
        ("selection", log["hired"] == "Yes"),
        ("scoring", log["score"] > log["score"].median()),
    ]:
        for key, by in [("sex", ["sex"]), ("race", ["race"]), ("intersection", ["sex", "race"])]:
            rates = chosen.groupby([known[name] for name in by]).mean().to_numpy()
            table = pd.DataFrame(result.figures[f"{kind}_rates_by_{key}"])
            assert np.allclose(table[[f"{kind}_rate", "impact_ratio"]], np.c_[rates, rates / rates.max()])


def test_the_module_runs_without_torch_or_matplotlib(tmp_path):
    LOG.to_csv(tmp_path / "log.csv")
    command = [sys.executable, "-X", "importtime", "-m", "sklearn_fairsift", "audit", tmp_path / "log.csv"]
    result = subprocess.run([*command, *FULL, "--html", tmp_path / "a.html"], capture_output=True, text=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 1 and "Fail" in result.stdout
    assert "pandas" in imported and not imported & {"torch", "matplotlib"}


@pytest.mark.parametrize(
    "more", [[], ["--weights", "score"], ["--controls", "grade", "--periods", "applied"]]
)
def test_a_long_log_is_reduced_without_changing_a_figure(run, monkeypatch, more):
    flags = [*BASIC, "--missing-groups", "ignore", "--min-ratio", "0.8", *more]
    log = LOG.assign(race=LOG["race"].mask(LOG.index % 10 == 0))
    whole = run(log, *flags)
    monkeypatch.setattr("sklearn_fairsift.inspection._long_log.PART_ROWS", 500)
    assert run(log, *flags).text == whole.text != ""


def test_a_list_grows_when_its_flag_is_given_again(run):
    assert run(LOG, *BASIC[:-1], "--groups", "race") == run(LOG, *BASIC)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([*BASIC, "--decision", "good"], "--decision: is given twice"),
        ([*BASIC, "--min-ratio", "0.9", "--min-ratio", "0.1"], "--min-ratio: is given twice"),
        ([*BASIC, "--groups", "sex"], "'sex' is named twice"),
        ([*BASIC, "--detail", "a", "b", "--detail", "a", "c"], "same name"),
        ([*BASIC, "--sheet", "2024"], "--sheet is for a workbook"),
        ([*BASIC, "--date-order", "day-first"], "--date-order is for"),
        ([*BASIC, "--decimal", ","], "--decimal is for"),
        (
            ["--groups", "sex", "--score", "score", "--threshold", "5", "--pos-label", "False"],
            "--pos-label is a",
        ),
        (["--groups", "sex", "--score", "score", "--min-ratio", "0.8"], "--threshold median"),
        ([*BASIC, "--local-law-144", "--min-group-share", "0.1"], "only groups under 2%"),
        ([*BASIC, "--local-law-144", "--min-cell-size", "500"], "only groups under 2%"),
    ],
    ids=range(11),
)
def test_no_flag_is_ignored(run, flags, message):
    result = run(LOG, *flags)
    assert (result.status, result.figures) == (2, None) and message in result.error


@pytest.mark.parametrize("labels", [[0, 1], [0.0, 1.0], ["FALSE", "TRUE"]])
def test_a_score_with_a_yes_or_no_label_is_a_classifiers(run, labels):
    log, flags = LOG.assign(good=np.array(labels)[LOG["good"] * 1]), ["--score", "score", "--groups", "sex"]
    result = run(log, *flags, "--label", "good")
    assert result.figures["task"] == "classification" and result == run(LOG, *flags, "--label", "good")
    assert run(log, *flags, "--label", "grade").figures["task"] == "regression"


def test_local_law_144_counts_people_only_where_rows_are_people(run):
    text = run(LOG, *BASIC, "--local-law-144", "--clusters", "person", "--min-group-share", "0.02").text
    assert f"1,200 assessments of {LOG['person'].nunique()} people" in text and "applicants" not in text
    assert "auditor's justification" in text


def test_the_tables_of_local_law_144_are_keyed_by_their_columns(run):
    figures = run(LOG, *BASIC[:-2], "race", "sex", "--local-law-144").figures
    assert [group["name"] for group in figures["selection_rates_by_sex"]] == ["Female", "Male"]
