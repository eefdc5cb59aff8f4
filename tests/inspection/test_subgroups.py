from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_fairsift._data import Table
from sklearn_fairsift.inspection import find_subgroups
from sklearn_fairsift.inspection._segment_query import segment_query
from sklearn_fairsift.inspection._segments import read_levels, rows_in

pytestmark = pytest.mark.filterwarnings("error")
N = 8000


def table(seed=0, n=N):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(20, 36, n),
        "job": rng.choice(list("abcd"), n),
        "pay": rng.lognormal(size=n),
    }
    return pd.DataFrame(columns), rng.choice(["f", "m"], n), rng.random(n)


def test_a_planted_segment_is_found_with_its_gap():
    X, sex, draw = table(n=20_000)
    planted = (X["age"] >= 28) & (X["job"] == "b")
    decided = draw < 0.6 - 0.35 * planted * (sex == "f")
    found = find_subgroups(None, decided, X, sensitive_features=sex, random_state=0)
    assert found.columns[:5].tolist() == ["segment", "count", "gap", "low", "high"]
    [row] = found.to_dict("records")
    assert (row["segment"], row["count"]) == ("age >= 28 and job == 'b'", planted.sum())
    assert (row["rate"], row["higher"], row["lower"]) == ("selection rate", "m", "f")
    assert row["low"] < 0.35 < row["high"] and abs(row["gap_elsewhere"]) < 0.04
    # Half of the segment's rows measure it, so this is the textbook interval for two proportions.
    error = np.sqrt((0.6 * 0.4 + 0.25 * 0.75) / (planted.sum() / 4))
    assert row["high"] - row["low"] == pytest.approx(2 * 1.96 * error, rel=0.08)
    same = find_subgroups(None, decided, pl.from_pandas(X), sensitive_features=sex, random_state=0)
    pd.testing.assert_frame_equal(same, found)
    unnamed = find_subgroups(None, decided, X[["age"]].to_numpy(), sensitive_features=sex, random_state=0)
    assert unnamed["segment"].tolist() == ["`0` >= 28"]


@pytest.mark.parametrize("everywhere", [0, 0.3])
def test_a_gap_that_is_the_same_everywhere_is_in_no_segment(everywhere):
    counts = []
    for seed in range(10):
        X, sex, draw = table(seed, 2000)
        decided = draw < 0.4 + 0.2 * (X["job"] == "a") + everywhere * (sex == "m")
        counts.append(len(find_subgroups(None, decided, X, sensitive_features=sex, random_state=seed)))
    assert sum(counts) <= 1


def test_opposite_gaps_in_errors_by_one_of_two_attributes_worst_first():
    X, sex, draw = table(n=30_000)
    rng = np.random.default_rng(1)
    y, race = rng.integers(2, size=len(X)), rng.choice(np.array(["x", "y", None]), len(X))
    harm = 0.6 * (X["job"] == "a") * (sex == "f") + 0.35 * (X["job"] == "c") * (sex == "m")
    labels = np.array(["no", "yes"])
    arguments = labels[y], labels[1 * (draw < np.where(y, 0.9 - harm, 0.1))], X
    options = {
        "sensitive_features": {"race": race, "sex": sex},
        "missing_groups": "ignore",
        "random_state": 0,
    }
    found = find_subgroups(*arguments, **options)
    assert found[["segment", "rate", "lower"]].to_numpy().tolist() == [
        ["job == 'a'", "true positive rate of class yes", "f"],
        ["job == 'c'", "true positive rate of class yes", "m"],
    ]
    assert find_subgroups(*arguments, constraint="false_positive_rate", pos_label="yes", **options).empty
    with pytest.raises(ValueError, match="pos_label"):
        find_subgroups(*arguments, constraint="equal_opportunity", **options)


def test_the_rows_of_one_person_confirm_nothing():
    X, sex, draw = table(n=600)
    person = np.arange(600).repeat(12)
    X = X.iloc[person].reset_index(drop=True)
    options = {"sensitive_features": sex[person], "random_state": 0}
    decided, visits = draw[person] < 0.5, X.assign(visit=np.arange(len(X)) % 12)
    assert len(find_subgroups(None, decided, visits, **options)) > 0
    assert find_subgroups(None, decided, visits, clusters=person, **options).empty
    assert find_subgroups(None, decided, X, **options).empty  # these are copies


def test_weights_and_a_regressor():
    X, sex, draw = table()
    is_heavy = np.arange(N) % 2 == 0
    harmed = (X["job"] == "b") & (sex == "f") & is_heavy
    options = {"sensitive_features": sex, "random_state": 0}
    decided = (draw < 0.8) & ~harmed
    first, scaled = (
        find_subgroups(None, decided, X, sample_weight=scale * (1 + 2 * is_heavy), **options)
        for scale in (1, 1e-4)
    )
    pd.testing.assert_frame_equal(first, scaled)
    assert first.loc[0, "gap"] == pytest.approx(0.8 * 0.75, abs=0.1)
    [row] = find_subgroups(None, 10 * draw - 9 * harmed, X, task="regression", **options).to_dict("records")
    assert (row["segment"], row["lower"]) == ("job == 'b'", "f") and row["rate"].startswith(
        "share predicted above"
    )


TEXT = st.text("ab '\"`\\@#$&|{}%()\n\té\u2028", max_size=6)
VALUES = st.one_of(
    st.lists(TEXT | st.none(), min_size=1, max_size=4).map(pd.Series),
    st.lists(TEXT | st.none(), min_size=1, max_size=4).map(lambda values: pd.Series(values, dtype="string")),
    st.lists(st.integers(0, 3) | st.none(), min_size=1, max_size=4).map(
        lambda values: pd.Series(values, dtype="category")
    ),
    st.lists(st.booleans() | st.none(), min_size=1, max_size=4).map(
        lambda values: pd.Series(values, dtype="boolean")
    ),
    st.lists(st.integers(-99, 99) | st.none(), min_size=1, max_size=4).map(
        lambda values: pd.Series(values, dtype="Int64")
    ),
)


def assert_queries_select_their_rows(X):
    [column] = Table(X).columns([0])
    for levels in read_levels(column):
        for condition in levels.conditions(0):
            query = segment_query([levels], (condition,), [column.name])
            assert X.query(query).index.tolist() == X.index[rows_in([levels], (condition,))].tolist()


@pytest.mark.skipif(pd.__version__.startswith("2."), reason="pandas 2 cannot query a name with some signs")
@given(
    st.text("ab '\"`\\@#$&|()é.1", min_size=1, max_size=6) | st.sampled_from(["class", "index", "datetime"]),
    VALUES,
)
def test_any_name_and_value_make_a_query_that_selects_the_rows(name, values):
    assert_queries_select_their_rows(pd.DataFrame({name: values}))


@pytest.mark.parametrize(
    "values",
    [
        np.r_[np.random.default_rng(0).normal(size=99) * 1e-7, np.nan, np.inf].astype(np.float32),
        np.r_[np.zeros(900, int), np.arange(30) * 1111],
        pd.date_range("2020-01-01", periods=90, freq="31h").insert(0, pd.NaT),
        pd.date_range("2020-01-01", periods=9, freq="h", tz="Asia/Tokyo"),
        pd.to_timedelta([1, 2, 2], "D"),
        pd.cut(np.r_[:30, np.nan], 3),
        ["$1,200.50", "$90.00", "N/A", "$90.00"],
        ["Sales", " sales", "IT", None, ""],
    ],
)
def test_every_kind_of_column_makes_queries(values):
    assert_queries_select_their_rows(pd.DataFrame({"x": values}))


STEP = np.random.default_rng(0).integers(40, size=2400)
DAY = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(9 * STEP, "D"))


def search_for_late_steps(X):
    rng = np.random.default_rng(1)
    sex = rng.choice(["F", "M"], len(STEP))
    hired = rng.random(len(STEP)) < np.where((STEP >= 28) & (sex == "F"), 0.02, 0.8)
    return find_subgroups(None, hired, X, sensitive_features=sex, random_state=0)


@pytest.mark.parametrize(
    ("values", "opening"),
    [
        (STEP + 15 * 10**17, "x >= 1500000000000000028"),
        (STEP.astype(np.uint64) + np.uint64(10**19), "x "),
        ([10**20 + int(step) for step in STEP], "x "),
        (STEP.astype(str), "x.astype('float') >= 28"),
        (pd.array(STEP.astype(str), dtype="string"), "x.astype('float') >= 28"),
        ([Decimal(int(step)) / 4 for step in STEP], "x >= 7"),
        (["N/A" if step == 3 else f"${1000 * step:,.2f}" for step in STEP], "x.str.replace(',', '')"),
        ([f"{step}%" for step in STEP], "x.str.replace(',', '')"),
        ([f"{step + 1}.000,50" for step in STEP], "x.str.replace('.', '')"),
        ([f"{step}k" if step % 2 else f"{step}000" for step in STEP + 1], "x in ["),
        (DAY.dt.strftime("%Y-%m-%d"), "x >= '2024-09"),
        (DAY.dt.strftime("%m/%d/%Y"), "x.astype('datetime64[ns]') >= '2024-09"),
        (DAY.dt.strftime("%d.%m.%Y"), "x "),
        (DAY.dt.date, "x"),
    ],
)
def test_a_range_is_found_however_its_numbers_are_written(values, opening):
    X = pd.DataFrame({"x": values, "other": np.arange(len(STEP)) % 7 + 0.5 * np.arange(len(STEP))})
    [segment] = search_for_late_steps(X)["segment"]
    assert segment.startswith(opening)
    assert np.mean(X.index.isin(X.query(segment).index) == (STEP >= 28)) > 0.97


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "float64", "str", "object"])
def test_a_column_of_long_ids_hides_no_segment(dtype):
    ids = pd.Series(np.arange(len(STEP)) + 15 * 10**17).astype(dtype)
    assert search_for_late_steps(pd.DataFrame({"x": STEP, "id": ids}))["segment"].tolist() == ["x >= 28"]


def test_numbers_in_text_may_be_codes():
    X = pd.DataFrame({"x": np.where(STEP >= 28, 117, 100 + 2 * STEP).astype(str), "id": np.arange(len(STEP))})
    assert search_for_late_steps(X)["segment"].tolist() == ["x == '117'"]


def test_what_a_query_cannot_say_is_refused():
    X, sex, _ = table(n=1000)
    decided = (X["job"] == "b") & (sex == "m")
    for columns, message in [
        (X.rename(columns={"job": "two\nlines"}), "on one line"),
        (X.rename(columns={"pay": "job"}), "name of its own"),
        (np.zeros((1000, 201)), "200 columns"),
        (X[1:], "inconsistent|length"),
        (X.sample(frac=1, random_state=0), "index"),
    ]:
        with pytest.raises(ValueError, match=message):
            find_subgroups(None, decided, columns, sensitive_features=sex, random_state=0)
    with pytest.raises(ValueError, match="too few rows"):
        find_subgroups(None, decided[:100], X[:100], sensitive_features=sex[:100])
