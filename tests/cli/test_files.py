"""One table gives one report in any file, and that is the library's."""

import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sklearn_fairsift import audit_predictions

BASIC = ["--decision", "hired", "--groups", "sex"]
HIRES = pd.DataFrame(
    {"sex": ["F"] * 200 + ["M"] * 200, "hired": (np.arange(400) % 10 < np.repeat([3, 6], 200)) * 1}
)
#: For each role, ways to hold a column of random whole numbers.
COLUMNS = {
    "groups": [
        lambda n: np.array(["F", "M"])[n % 2],
        lambda n: n % 3 + 1,
        lambda n: n % 2 == 0,
        lambda n: np.array(["1.1", "1.10", "2"])[n % 3],
        lambda n: np.array(["Métis", "a, b", "Race Not Available", None])[n % 4],
    ],
    "decision": [lambda n: n % 2, lambda n: n % 2 == 0, lambda n: np.array(["Yes", "No"])[n % 2]],
    "controls": [
        None,
        lambda n: n % 3,
        lambda n: 110 + 310 * (n % 25),
        lambda n: np.char.add("1.", (n % 25 + 1).astype(str)),
        lambda n: n / 7,
        lambda n: n % 60 / 10,
        lambda n: n % 150,
        lambda n: pd.Timestamp("2020-01-01") + pd.to_timedelta(n, "D"),
    ],
    "periods": [
        None,
        lambda n: pd.Timestamp("2024-01-01") + pd.to_timedelta(n, "h"),
        lambda n: 2020 + n % 2,
        lambda n: np.array(["Q4 FY23", "Q1 FY24"])[n % 2],
    ],
    "weights": [None, lambda n: n + 1, lambda n: n / 8 + 0.125],
    "clusters": [None, lambda n: n % 100, lambda n: np.char.add("p", (n % 100).astype(str))],
}
ARGUMENTS = {"groups": "sensitive_features", "decision": "y_pred", "weights": "sample_weight"}


def to_rounding(value):
    """The value, to be compared without regard to the last digits of its floats."""
    if isinstance(value, dict):
        return {key: to_rounding(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(to_rounding, value))
    return pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    makers=st.fixed_dictionaries({k: st.sampled_from(v) for k, v in COLUMNS.items()}), seed=st.integers(0, 99)
)
def test_the_command_equals_audit_predictions_in_any_file(run, makers, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({role: make(rng.integers(1000, size=400)) for role, make in makers.items() if make})
    favourable = table["decision"].max()
    arguments = {ARGUMENTS.get(role, role): table[role] for role in table}
    options = {"min_ratio": 0.5, "missing_groups": "ignore", "pos_label": favourable, "random_state": 0}
    expected = audit_predictions(None, **arguments, **options)
    flags = [part for role in table for part in (f"--{role}", role)]
    flags += ["--min-ratio", "0.5", "--missing-groups", "ignore", "--pos-label", str(favourable)]
    for name, save in {
        "a.csv": table.to_csv,
        "a.xlsx": table.to_excel,
        "a.parquet": table.to_parquet,
    }.items():
        result = run(save, *flags, name=name)
        assert (result.text.strip(), result.error) == (repr(expected).strip(), "")
        assert result.figures == to_rounding(expected.to_dict())


@pytest.mark.parametrize("n_rows", [400, 150_000])
@pytest.mark.parametrize("columns", [["sex", "hired", "notes"], ["notes", "sex", "hired"]])
@pytest.mark.parametrize("closes", [False, True])
def test_a_stray_quote_is_named_with_its_line(run, n_rows, columns, closes):
    lines = (
        HIRES.sample(n_rows, replace=True, random_state=0)
        .assign(notes="ok")[columns]
        .to_csv(index=False)
        .split("\n")
    )
    lines[100] = lines[100].replace("ok", '"strong')
    if closes:
        lines[300] = lines[300].replace("ok", "5'10\"")
    result = run("\n".join(lines), *BASIC)
    assert result.status == 2 and "Line 101" in result.error and "quote" in result.error


def test_quoted_notes_of_several_lines_are_read(run):
    notes = ['first, second, third\nfourth, fifth, sixth\n"quoted"', "M\n1", "Panel scores:\n3,1,4", ""]
    assert run(HIRES.assign(notes=np.resize(notes, 400)), *BASIC) == run(HIRES, *BASIC)


@pytest.mark.parametrize(
    ("separator", "name"), [(",", "Status (1=open; 0=closed)"), (";", "a, b, c"), ("\t", "x|y;z")]
)
def test_a_name_may_hold_a_separator(run, separator, name):
    table = HIRES.assign(**{name: 1})
    assert run(table.to_csv(index=False, sep=separator), *BASIC) == run(HIRES, *BASIC)


def workbook(table, edit):
    def save(path):
        book = openpyxl.Workbook()
        edit(book, None)
        for row in [table.columns, *table.itertuples(index=False)]:
            book.active.append(list(row))
        edit(book, book.active)
        book.save(path)

    return save


def test_merged_cells_hold_their_value(run):
    def merge(_, sheet):
        for cells in ("A2:A201", "A202:A401") if sheet else ():
            sheet.merge_cells(cells)

    assert run(workbook(HIRES, merge), *BASIC, name="log.xlsx") == run(HIRES, *BASIC)


def test_a_1904_workbook_has_the_same_dates(run):
    def use_1904(book, _):
        book.epoch = openpyxl.utils.datetime.CALENDAR_MAC_1904

    table = HIRES.assign(day=[datetime.date(2024, 1, 31), datetime.date(2024, 2, 1)] * 200)
    flags = [*BASIC, "--periods", "day"]
    assert run(workbook(table, use_1904), *flags, name="log.xlsx") == run(table, *flags)


@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read as Linux reports it")
def test_a_stray_cell_in_the_last_column_costs_no_memory(tmp_path):
    path = tmp_path / "log.xlsx"
    workbook(pd.concat([HIRES] * 10), lambda _, sheet: sheet and sheet.cell(1, 16_384, "x"))(path)
    code = "import sklearn_fairsift.cli as cli; cli.main(); print(open('/proc/self/status').read())"
    command = [sys.executable, "-c", code, "audit", path, *BASIC]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    peak_kilobytes = int(printed.partition("VmHWM:")[2].split()[0])
    assert "4,000 rows" in printed and peak_kilobytes < 1e6  # the sheet's rectangle alone would take 2 GB


def test_typed_cells_are_not_parsed_again_and_errors_are_missing(run):
    table = HIRES.assign(pay=1.125 + HIRES["hired"], sex=HIRES["sex"].mask(HIRES.index == 0, "#REF!"))
    flags = ["--score", "pay", "--groups", "sex", "--missing-groups", "ignore"]
    expected = run(table, *flags)
    table = table.astype({"pay": object})
    table.loc[5, "pay"] = "1,125"
    assert run(table.to_excel, *flags, "--decimal", ",", name="log.xlsx") == expected
    assert expected.figures["missing_values"] == {"sex": {"#REF!": 1}}


@pytest.mark.parametrize("n_small", [0, 20_000])
def test_dots_that_may_separate_thousands_need_the_decimal_mark(run, n_small):
    table = pd.concat(
        [
            HIRES.sample(n_small, replace=True, random_state=0).assign(pay=950),
            HIRES.assign(pay=45_000 + HIRES.index),
        ]
    )
    typed = table.assign(pay=[f"{pay:,}".replace(",", ".") for pay in table["pay"]]).to_csv(
        index=False, sep=";"
    )
    flags = ["--score", "pay", "--groups", "sex"]
    assert f"Line {n_small + 2}, column 'pay': '45.000' may have a decimal mark" in run(typed, *flags).error
    assert run(typed, *flags, "--decimal", ",") == run(table, *flags)


def test_percentages_and_single_precision_meet_the_threshold_that_they_equal(run):
    table = HIRES.assign(score=np.where(HIRES["hired"], 0.573, 0.5))
    flags = ["--score", "score", "--groups", "sex", "--threshold", "0.573"]
    expected = run(table, *flags)
    assert [group["selected"] for group in expected.figures["by_group"]] == [60, 120]
    assert run(table.assign(score=table["score"].map("{:.1%}".format)), *flags) == expected
    assert run(table.astype({"score": "float32"}).to_parquet, *flags, name="log.parquet") == expected


def test_an_ordered_dictionary_keeps_its_order(run):
    stages = pd.Categorical(np.resize(["post", "pre"], 400), ["pre", "post"], ordered=True)
    result = run(HIRES.assign(stage=stages).to_parquet, *BASIC, "--periods", "stage", name="log.parquet")
    assert [next(iter(row.values())) for row in result.figures["by_period"]] == ["pre", "post"]


def test_codes_with_a_dot_are_not_taken_for_a_quantity(run):
    codes = np.where(HIRES.index % 5, HIRES.index % 25, 30 + HIRES.index)
    log = HIRES.assign(job=[f"{11 + code / 100:.2f}" for code in codes])
    assert "--numeric or --categorical" in run(log, *BASIC, "--controls", "job").error


@pytest.mark.parametrize("threshold", ["70", "0", "nan"])
def test_a_threshold_outside_the_scores_is_refused(run, threshold):
    log = HIRES.assign(score=[f"{10 + i % 80}%" for i in HIRES.index])
    result = run(log, "--groups", "sex", "--score", "score", "--threshold", threshold)
    assert result.status == 2 and "runs from 0.1 to 0.89" in result.error


@pytest.mark.parametrize(
    "options", [{"sep": ";", "decimal": ","}, {"float_format": "%.2f"}], ids=["comma", "trailing zero"]
)
def test_a_number_for_no_answer_is_found_however_it_is_written(run, options):
    log = HIRES.assign(score=np.where(HIRES.index % 4, HIRES.index / 8 % 7 // 0.5, 99.9))
    flags = ["--groups", "sex", "--score", "score", "--threshold", "5", "--na-values", "99.9"]
    result = run(log.to_csv(index=False, **options), *flags, "--drop-incomplete")
    assert result.figures["n_rows"] == 300


def test_half_precision_meets_the_threshold_that_it_equals(run):
    log = HIRES.assign(score=np.where(HIRES["hired"], 0.9, 0.1).astype(np.float16))
    flags = ["--groups", "sex", "--score", "score", "--threshold", "0.9"]
    assert run(log.to_parquet, *flags, name="log.parquet").figures["impact_ratio"] == pytest.approx(0.5)
