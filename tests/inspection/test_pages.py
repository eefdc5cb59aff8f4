"""What the text, the page and the JSON of an audit show."""

import datetime
import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import Markup

import sklearn_fairsift
from sklearn_fairsift import audit_predictions
from sklearn_fairsift._report import Heading, ReportTable, render_html, render_json, render_text, with_section
from sklearn_fairsift._report._charts import Axis

pytestmark = pytest.mark.filterwarnings("error")

N = 4800
SEX, RACE = np.tile(["f", "m"], N // 2), np.tile(["x", "x", "y", "y"], N // 4)
DRAW = np.random.default_rng(0).random(N)
HIRED = np.where(SEX == "f", 0.3, 0.6) > DRAW


class Page(HTMLParser):
    """The tags, and the texts by the tag that holds them."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.setdefault(self.tags[-1], []).append(data)


def shown(report):
    """The page, once all three forms are seen to hold no stray NaN."""
    json.dumps(report.to_dict(), allow_nan=False)
    assert "nan" not in str(report) + report.to_html()
    return Page(report.to_html())


def test_the_title_details_date_version_and_settings(tmp_path):
    report = audit_predictions(None, HIRED, sensitive_features=SEX, min_ratio=0.8)
    title, details = Markup("<b>Hiring</b> {{ 7 * 7 }}"), {"<i>Auditor": Markup("<script>"), "Year": 2031}
    page = Page(report.to_html(title=title, details=details))
    assert page.texts["title"] == page.texts["h2"] == [title]
    assert not {"b", "i", "script"} & set(page.tags)
    assert (
        f"Made on {datetime.date.today()} with sklearn_fairsift {sklearn_fairsift.__version__}"
        in page.texts["p"]
    )
    assert page.texts["dt"][:2] == list(details) and page.texts["dd"][:2] == ["<script>", "2031"]
    assert (
        "min_ratio" in page.texts["dt"] and "tolerance" not in page.texts["dt"] and "0.8" in page.texts["dd"]
    )
    (path := tmp_path / "audit.html").write_text("kept")
    with pytest.raises(TypeError, match="details must be a dict"):
        report.to_html(path, details="A. Name")
    assert path.read_text() == "kept"


def test_each_attribute_comes_first_and_a_section_needs_its_argument():
    groups = {"sex": SEX, "race": RACE}
    plain = audit_predictions(None, HIRED, sensitive_features=groups, min_ratio=0.8)
    sections = ["How the groups differ", "By sex", "By race", "By sex and race", "Tables", "Method"]
    assert shown(plain).texts["h3"] == sections
    places = [str(plain).index(f"Selection by {name},") for name in ("sex", "race", "sex and race")]
    assert places == sorted(places)
    assert not any(
        word in plain.to_html().partition("</style>")[2] for word in ("period", "djusted", "cluster")
    )
    assert f"impact ratio by {plain.to_dict()['deciding_view']} is" in plain.verdict
    assert f"The requirement is met by race (ratio {plain.views[1].impact_ratio:.3f})." in plain.caveats


def test_what_is_established_stands_beside_a_handful_of_people():
    race = np.where(np.arange(N) < 4, "z", RACE)
    hired = np.where(race == "z", SEX == "f", HIRED)
    report = audit_predictions(None, hired, sensitive_features={"sex": SEX, "race": race}, tolerance=0.5)
    by_sex, page = report.views[0], shown(report)
    assert report.gap == 1 and report.to_html().count("Inconclusive") == 1
    assert report.verdict.endswith(
        f"the selection rate is higher for m than for f, by at least {by_sex.gap_interval[0]:.3f}."
    )
    assert "is 1.000 on few rows in the selection rate of (f, z) and (m, z)" in report.verdict
    assert page.texts["dt"][0] == "Gap by sex and race" and "rests on few rows" in page.texts["dd"][1]
    assert f"by sex (gap {by_sex.gap:.3f})" in report.caveats[0]


def test_an_alarm_leads_although_all_the_rows_together_pass():
    month = np.arange(N) // 400
    hired = np.where((SEX == "f") & (month == 11), 0.1, 0.8) > DRAW
    report = audit_predictions(None, hired, sensitive_features=SEX, min_ratio=0.8, periods=month + 2001)
    assert report.verdict.startswith(
        "Fail: a breach was established in period 2012, where the selection rate is higher for m"
    )
    assert "which meets the minimum" in report.verdict
    page = shown(report)
    assert page.texts["h3"][1] == "Over time" and page.tags.count("svg") == 2
    assert page.texts["td"].count("raised") == 1 and "2001" in page.texts["text"]


def test_raw_stands_beside_adjusted():
    grade = np.where(np.where(SEX == "f", 0.3, 0.7) > DRAW, "senior", "junior")
    pay = 40_000 + 20_000 * (grade == "senior") + 900 * np.random.default_rng(1).normal(size=N)
    options = {"sensitive_features": SEX, "controls": {"grade": grade}, "clusters": np.arange(N) // 3}
    for report in (
        audit_predictions(None, pay > 50_000, tolerance=0.05, reference="f", **options),
        audit_predictions(None, pay, task="regression", tolerance=500, **options),
    ):
        raw = f"{report.raw_gap:,.0f}" if report.task == "regression" else f"{report.raw_gap:.3f}"
        assert (
            report.verdict.startswith("Pass: the adjusted")
            and f"grade; without that, the gap is {raw}" in report.caveats[0]
        )
        assert {"f, raw", "f, adjusted"} <= set(shown(report).texts["span"]) and "1,600 clusters" in str(
            report
        )


def test_without_a_favourable_class_each_has_its_ratios():
    report = audit_predictions(None, np.where(HIRED, "hired", "rejected"), sensitive_features=SEX)
    assert "Impact ratio" not in shown(report).texts["dt"]
    for label, table in report.by_class.items():
        assert f"{table['impact_ratio'].min():.3f} [" in str(report).partition(f"with class {label} as")[2]


def test_why_a_pass_is_out_of_reach():
    chance = np.where(SEX == "f", 0.8, 0.2)
    probable = audit_predictions(
        None, DRAW < 0.5, group_probabilities=np.c_[chance, 1 - chance], tolerance=0.2
    )
    assert "within the tolerance of 0.2" in probable.verdict
    assert f"but the probabilities allow up to {probable.gap_bound:.3f}" in probable.verdict
    groups = np.where(np.arange(N) < 9, "few", SEX)
    partial = audit_predictions(None, DRAW < 0.5, sensitive_features=groups, tolerance=0.2, min_cell_size=10)
    assert (
        "a pass needs a rate for every group" in partial.caveats[0]
        and "left out for few" in partial.caveats[1]
    )
    assert shown(probable).texts["strong"][0] == shown(partial).texts["strong"][0] == "Inconclusive"


def test_overlapping_columns_share_one_table():
    terms = pd.DataFrame({"she": SEX == "f", "young": RACE == "x"})
    report = audit_predictions(
        DRAW < 0.2,
        HIRED,
        y_score=1 - DRAW,
        sensitive_features=terms,
        intersectional=False,
        tolerance=0.1,
        reference=False,
    )
    assert "gap by she is" in report.verdict and "she=False than for she=True" in report.caveats[0]
    page = shown(report)
    assert (
        "By each column" in page.texts["h3"]
        and "young=True" in page.texts["span"]
        and "NPV" in page.texts["th"]
    )


def test_one_persons_amount_is_in_no_form():
    pay, groups = 50_000 + 9000 * DRAW, np.where(np.arange(N) == 0, "x", SEX)
    pay[0] = 123_456
    report = audit_predictions(pay, pay + 1, sensitive_features=groups, periods=np.arange(N) // 1200)
    assert "withheld" in shown(report).texts["td"]
    assert not any(
        "12345" in form.replace(",", "") for form in (str(report), report.to_html(), str(report.to_dict()))
    )


@settings(max_examples=25)
@given(
    st.integers(0, 2**32),
    st.sampled_from([None, 0.05, 0.6]),
    st.sampled_from([None, 0.3, 0.9]),
    st.sets(st.sampled_from(["periods", "controls", "clusters"])),
    st.sampled_from([0.002, 0.5, 0.99]),
)
def test_a_verdict_is_one_or_two_whole_sentences(seed, tolerance, min_ratio, by_row, rate):
    rng = np.random.default_rng(seed)
    options = {name: rng.integers(4, size=600) for name in by_row}
    groups = {"sex": SEX[:600], "race": rng.choice(["x", "y", "z"], 600, p=[0.7, 0.29, 0.01])}
    hired = rng.random(600) < rate - 0.2 * rng.random() * (groups["sex"] == "f") * (rate == 0.5)
    report = audit_predictions(
        None, hired, sensitive_features=groups, tolerance=tolerance, min_ratio=min_ratio, **options
    )
    assert report.verdict.count(". ") <= 1
    for sentence in (report.verdict, *report.caveats):
        assert sentence[0].isupper() and sentence.endswith(".") and not re.search(r" [,.;]|  |nan", sentence)


def test_the_verdict_has_the_observed_ratio_against_the_limit_and_what_is_established():
    def verdict(n_rows, share):
        hired = np.r_[np.arange(n_rows) < share * n_rows / 2, np.arange(n_rows) < n_rows / 2]
        return audit_predictions(
            None, hired, sensitive_features=np.repeat(["f", "m"], n_rows), min_ratio=0.8
        ).verdict

    assert re.match(
        r"Inconclusive: .* is 0.700 for f against m, below .* not establish that", verdict(100, 0.7)
    )
    assert re.match(r"Fail: .* is 0.700 for f against m, below .* establishes that", verdict(5000, 0.7))
    assert "is 0.7998" in verdict(10_000, 0.7998)


def test_no_call_for_an_absurd_number_of_rows():
    hired = np.r_[np.arange(5000) < 2005, np.arange(5000) < 2500]
    report = audit_predictions(None, hired, sensitive_features=np.repeat(["f", "m"], 5000), min_ratio=0.8)
    assert report.rows_needed > 1e6 and "more rows" not in str(report)


def test_ratios_under_the_limit_stand_out_in_every_table():
    options = {
        "sensitive_features": {"sex": SEX, "race": RACE},
        "y_score": 1 - DRAW,
        "periods": np.arange(N) // 2400,
    }
    report = audit_predictions(None, HIRED, min_ratio=0.8, controls=np.arange(N) % 3, **options)
    marked = []
    for table in (block for block in report._blocks() if isinstance(block, ReportTable)):
        for row in table.rows():
            for heading, cell in zip(table.header(), row, strict=True):
                assert cell.is_outside == (heading.endswith("ratio") and float(cell.text.split()[0]) < 0.8)
                marked.append(cell.is_outside)
    assert report.to_html().count('outside">! ') == sum(marked) > 10 and "! 0.5" in str(report)
    assert "! " not in str(audit_predictions(None, HIRED, **options))


def test_unfavourable_classes_have_no_tables():
    stage = np.where(HIRED, "hired", np.where(DRAW < 0.8, "rejected", "withdrew"))
    report = audit_predictions(None, stage, sensitive_features=SEX, pos_label="hired")
    assert "class hired" in report.to_html() and "with class rejected" not in report.to_html()


def test_an_added_table_is_in_every_form():
    frame = pd.DataFrame(
        {"n": [1200], "x": [0.5], "x_low": [4e-5], "x_high": [0.6]}, pd.Index(["<a>\n"], name="who")
    )
    section = [
        Heading("Mine"),
        ReportTable("Counts", frame, {"n": "people", "x": "share"}, footer={"rest": {"n": 3}}, key="mine"),
    ]
    blocks = with_section(audit_predictions(None, HIRED, sensitive_features=SEX)._blocks(), section)
    assert (
        "Counts\nwho    people                 share\n<a>\\n   1,200  0.500 [0.000, 0.600]\nrest        3\n"
        in render_text(blocks)
    )
    assert Page(render_html(blocks)).texts["td"][:3] == ["<a>\\n", "1,200", "0.500 [0.000, 0.600]"]
    assert render_json(blocks)["mine"] == [
        {"name": "<a>\n", "n": 1200, "x": 0.5, "x_low": 4e-5, "x_high": 0.6}
    ]


@given(st.integers(-999, 999), st.integers(0, 999), st.integers(-6, 7))
def test_an_axis_has_a_few_distinct_ticks_around_its_values(start, length, power):
    values = np.array([start, start + length]) * 10.0**power
    axis = Axis.spanning(values, np.nan, None)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 6
    assert axis.start + (axis.end - axis.start) * axis.place(values) == pytest.approx(values)


def test_no_form_imports_a_plotting_library_or_torch():
    code = """if True:
        import sys
        from sklearn_fairsift import audit_predictions
        report = audit_predictions(None, [0, 1] * 9, sensitive_features=list("ab") * 9)
        str(report), report.to_dict(), report.to_html()
        sys.exit(bool({"matplotlib", "torch"} & set(sys.modules)))"""
    subprocess.run([sys.executable, "-c", code], check=True)
