"""Columns as people really save them, at fit and at predict."""

import io
import pickle
import re
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sklearn_fairsift import FairClassifier, IterativeSifting, SUPProjector, audit
from sklearn_fairsift._data import Table, TableEncoding, columns_of, columns_repeating, read_continuous
from sklearn_fairsift.exceptions import ColumnDriftWarning, IgnoredColumnWarning

N = 1000
RNG = np.random.default_rng(0)
AMOUNT, SEX = RNG.lognormal(7, 0.6, N).round(), RNG.choice(["f", "m"], N)
TOWNS = RNG.choice(["Zürich", "São Paulo", "Leeds"], N)

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn_fairsift.exceptions.FairsiftWarning",
    "ignore::sklearn_fairsift.exceptions.CollapseWarning",
    "error::RuntimeWarning",
)


def saved(values):
    """A table as pandas reads it back from a CSV file."""
    return pd.read_csv(io.StringIO(pd.DataFrame({"value": values, "other": SEX}).to_csv(index=False)))


def encode(fitted, later=None):
    encoding = TableEncoding.fit(Table(fitted), np.arange(fitted.shape[1]), n_bins=8)
    return encoding.rows(Table(fitted if later is None else later))[:]


@settings(max_examples=12)
@given(
    st.sampled_from(["?", "N", " ? ", "n.a.", "refused"]), st.integers(1, 600), st.sampled_from([1, 500, 0.1])
)
def test_numbers_with_a_mark_are_read_as_numbers_with_missing_values(mark, n_marked, unit):
    numbers = (AMOUNT // unit) / (10 if unit < 1 else 1)
    marked, clean = (
        saved([mark] * n_marked + [*numbers[n_marked:]]),
        saved([np.nan] * n_marked + [*numbers[n_marked:]]),
    )
    assert np.array_equal(encode(marked), encode(clean))
    assert np.array_equal(encode(pl.from_pandas(marked)), encode(clean))
    assert np.array_equal(encode(marked, marked[:1]), encode(clean)[:1])


def test_the_mark_may_be_only_in_rows_that_fit_never_sees():
    marked, clean = saved([*AMOUNT[1:].astype(int), "?"]), saved([*AMOUNT[1:], np.nan])
    assert np.array_equal(encode(marked[:800], marked), encode(clean[:800], clean))


@pytest.mark.parametrize("codes", [["02139", "01002", "?"], ["1", "2", "3", "A", "B"], ["1", "2", "3+"]])
def test_codes_as_text_stay_categories(codes):
    table = pd.DataFrame({"value": np.resize(codes, N)})
    assert TableEncoding.fit(Table(table), [0]).categories == [sorted(map(str.lower, codes))]


CENTS = AMOUNT + RNG.integers(100, size=N) / 100
DAYS = RNG.integers(18_000, 19_000, N)
DATES = pd.Series(pd.to_datetime(DAYS, unit="D"))
MINUTES = RNG.integers(24 * 60, size=N)


def continental(text):
    return text.translate(str.maketrans(".,", ",."))


TYPED = {
    "thousands": ([f"{v:,.0f}" for v in AMOUNT], AMOUNT),
    "dollars": ([f"${v:,.2f}" for v in CENTS], CENTS),
    "large dollars": ([f"${v + 1000:,.0f}" for v in AMOUNT], AMOUNT + 1000),
    "euros": ([continental(f"{v:,.2f}\u00a0€") for v in CENTS], CENTS),
    "whole euros": ([continental(f"EUR {v:,.0f}") for v in AMOUNT], AMOUNT),
    "francs": ([f"CHF {v:,.2f}".replace(",", "'") for v in CENTS], CENTS),
    "spaces": ([f"{v:,.2f}".replace(",", "\u202f").replace(".", ",") for v in CENTS], CENTS),
    "decimal comma": ([continental(f"{v / 10:.1f}") for v in AMOUNT], AMOUNT / 10),
    "losses": ([f"(${-v:,.0f})" if v < 0 else f"${v:,.0f}" for v in AMOUNT - 1500], AMOUNT - 1500),
    "signs": ([f"{'-' * int(v < 0)}£{abs(v):,.0f}" for v in AMOUNT - 1500], AMOUNT - 1500),
    "percent": ([f"{v / 10:.1f}%" for v in AMOUNT], AMOUNT / 10),
    "unit": ([f"{v:.0f} kg" for v in AMOUNT], AMOUNT),
    "words": (["refused", "pending", "n/a", "tbd", *AMOUNT[4:]], [np.nan] * 4 + [*AMOUNT[4:]]),
    "words and money": (["?", "declined", *(f"${v:,.2f}" for v in CENTS[2:])], [np.nan] * 2 + [*CENTS[2:]]),
    "one length": (["?", *(AMOUNT[1:] % 500 + 300).astype(int)], [np.nan, *(AMOUNT[1:] % 500 + 300)]),
    "k on some": ([f"{v / 1000:g}k" if v > 1500 else f"{v:.0f}" for v in AMOUNT], AMOUNT),
    "dollars and k": ([f"${v / 1000:g}K" if v > 500 else f"${v:.0f}" for v in AMOUNT], AMOUNT),
    "padded": ([f"{v:06.0f}" for v in AMOUNT[:-1]] + ["?"], [*AMOUNT[:-1], np.nan]),
    "a rate": ([f"${v:.2f}/hr" for v in CENTS], CENTS),
    "degrees": ([f"{v / 10:.1f}°C" for v in AMOUNT], AMOUNT / 10),
    "durations": (pd.to_timedelta(AMOUNT, unit="h"), AMOUNT / 24),
    "errors": (["#REF!", "#DIV/0!", *AMOUNT[2:]], [np.nan] * 2 + [*AMOUNT[2:]]),
    "am and pm": (pd.to_datetime(MINUTES, unit="m").strftime("%I:%M %p"), MINUTES / (24 * 60)),
    "clock": ([f"{m // 60}:{m % 60:02}" for m in MINUTES], MINUTES / (24 * 60)),
} | {
    form: (DATES.dt.strftime(form), DAYS)
    for form in [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%d%b%Y",
        "%d/%m/%y",
        "%m/%d/%Y %I:%M %p",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
    ]
}


@pytest.mark.parametrize("kind", TYPED)
def test_typed_numbers_and_dates_are_read_as_their_numbers_in_any_batch(kind):
    typed, clean = (saved(values) for values in TYPED[kind])
    encoding, expected = TableEncoding.fit(Table(typed), [0, 1], n_bins=8), encode(clean)
    assert np.allclose(encoding.rows(Table(typed))[:], expected)
    assert np.allclose([encoding.rows(Table(typed[i : i + 1]))[:][0] for i in range(8)], expected[:8])


@pytest.mark.parametrize(
    "values", [DATES, DATES.dt.tz_localize("UTC"), DATES.dt.date, pd.to_timedelta(DAYS, unit="D")]
)
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_dates_of_their_own_type_are_days(values, container):
    table = container(pd.DataFrame({"value": values, "other": SEX}))
    assert np.allclose(encode(table), encode(saved(DAYS)))


@pytest.mark.parametrize(
    "values",
    [
        [f"{v + 1000:,.0f}" for v in AMOUNT],
        [f"{d % 12 + 1}/{d % 11 + 1}/2024" for d in DAYS],
        [*DATES[:500].dt.strftime("%d/%m/%Y"), *DATES[500:].dt.strftime("%m/%d/%Y")],
        DATES.dt.strftime("%y-%m-%d"),
        [f"{'$€'[i % 2]}{v:.0f}" for i, v in enumerate(AMOUNT)],
        [f"{v:.0f}%" if i % 2 else v / 100 for i, v in enumerate(AMOUNT)],
        [f"{v:,.2f}" if i % 2 else continental(f"{v:,.2f}") for i, v in enumerate(CENTS)],
        ["?", *(continental(f"{v:,.0f}") for v in AMOUNT[1:])],
        DATES.dt.strftime("%y/%m/%d"),
        [f"{v / 1000:g}m" if v > 1500 else v for v in AMOUNT],
        [v if i % 5 < 2 else "AB"[i % 2] for i, v in enumerate(AMOUNT)],
        ["<500" if v < 500 else v for v in AMOUNT],
    ],
)
def test_a_column_with_two_readings_is_refused_by_name(values):
    with pytest.raises(ValueError, match=r"Column 'value'.*Convert it"):
        encode(saved(values))


@pytest.mark.parametrize(
    ("kind", "now"), [("percent", 0.12), ("%Y-%m-%d", 3), ("%d/%m/%Y", "12/31/2020"), ("dollars", "€5")]
)
def test_a_value_in_another_form_than_in_fit_is_refused(kind, now):
    with pytest.raises(ValueError, match=r"'value' of X held \w+ in fit"):
        encode(saved(TYPED[kind][0]), saved([now] * N))


def test_plain_numbers_may_later_be_typed_and_categories_may_not_be_recoded():
    assert np.array_equal(
        encode(saved(CENTS), saved(TYPED["dollars"][0])).round(9), encode(saved(CENTS)).round(9)
    )
    for recoded in (saved(pd.factorize(TOWNS)[0])[:1], saved([town[:2] for town in TOWNS])):
        with pytest.raises(ValueError, match="'value' of X held 'leeds'"):
            encode(saved(TOWNS), recoded)


@pytest.mark.parametrize("words", [("Y", "N"), ("Y", None), ("N", "?"), ("none", "some")])
def test_words_with_a_few_stray_digits_stay_categories(words):
    values = np.array(["1", "0", *np.resize(np.array(words), N - 2)], dtype=object)
    tokens = encode(pd.DataFrame({"value": values}))[2:, 0]
    assert len(set(tokens[::2])) == len(set(tokens[1::2])) == 1 and tokens[0] != tokens[1]


def test_a_cell_that_is_a_number_is_not_parsed_again():
    cells = np.array([1.234, "1.234,5", 2, "3,5"], dtype=object)
    assert read_continuous(cells, "y").tolist() == [1.234, 1234.5, 2, 3.5]


def test_dots_that_may_separate_thousands_are_refused_where_the_scale_matters():
    with pytest.raises(ValueError, match="two readings"):
        read_continuous(["45.000", "52.500"], "y")
    assert read_continuous(["45.000", "52.5"], "y").tolist() == [45, 52.5]
    assert read_continuous(["85k", "62500"], "y").tolist() == [85_000, 62_500]


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("model", [FairClassifier(max_gap=1, cv=2), IterativeSifting(max_iter=4)], ids=type)
def test_categories_that_determine_each_other_are_all_kept(model, noise):
    rng = np.random.default_rng(0)
    job = rng.integers(60, size=4000)
    y = job % 2 ^ (rng.random(4000) < noise)
    X = pd.DataFrame({"sex": rng.choice(["F", "M"], 4000), "shift": rng.integers(3, size=4000)})
    X = X.assign(
        title=[f"title {j}" for j in job], code=[f"J{j}" for j in job], unit=[f"u{j // 6}" for j in job]
    )
    model.set_params(sensitive_columns=["sex"], random_state=0).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.95 - noise


@pytest.mark.parametrize("value", ["1.2m", "5 kg"])
def test_a_unit_that_fit_never_saw_is_refused(value):
    with pytest.raises(ValueError, match=f"held numbers in fit, and now it has '{value}'"):
        encode(saved(AMOUNT), saved(AMOUNT).assign(value=value))


def test_dates_that_cannot_be_parsed_are_refused_and_not_left_out():
    with pytest.raises(ValueError, match="looks like numbers or dates"):
        encode(saved(DATES.dt.strftime("%Y-%m-%d 25:61")))


def test_an_amount_may_be_typed():
    assert read_continuous(["$1,200.50", "($3.00)"], "y").tolist() == [1200.5, -3]
    assert read_continuous(["12,5 %", "0"], "y").tolist() == [0.125, 0]
    with pytest.raises(ValueError, match=r"y must hold numbers.*'many'"):
        read_continuous(["$1", "many"], "y")
    with pytest.raises(ValueError, match="NaN or infinity in 1 rows"):
        read_continuous(["$1", "n/a"], "y")


@pytest.mark.parametrize("copies", [1, 25])
def test_a_saved_encoding_holds_no_category_of_few_distinct_rows(copies):
    names = [f"person-{i // 19}" for i in range(N - 20)] + ["a town"] * 20
    table = pd.DataFrame({"name": names, "amount": ["secretword", *CENTS[1:]], "other": CENTS[::-1]})
    rows = table.index.repeat(copies)
    with pytest.warns(IgnoredColumnWarning, match="'name'"):
        model = FairClassifier(max_gap=1, cv=2).fit(table.loc[rows], rows % 2, sensitive_features=SEX[rows])
    assert re.search(b"a town", pickle.dumps(model))
    assert not re.search(b"person|secret", pickle.dumps(model))


def test_a_column_that_changes_type_or_unicode_form_is_read_the_same():
    codes = RNG.choice(["02139", "01002"], N)
    fitted = saved(["?", *codes[1:]])
    assert np.array_equal(encode(fitted, saved(codes))[1:], encode(fitted)[1:])
    assert np.array_equal(encode(saved(AMOUNT), saved(AMOUNT).astype(str)), encode(saved(AMOUNT)))
    respelt = [unicodedata.normalize("NFD", town).replace(" ", "\u00a0") for town in TOWNS]
    assert np.array_equal(encode(saved(TOWNS), saved(respelt)), encode(saved(TOWNS)))
    assert np.array_equal(encode(saved([*TOWNS[:500], *respelt[500:]])), encode(saved(TOWNS)))


@pytest.mark.parametrize(("values", "now"), [(AMOUNT, np.nan), (AMOUNT, "?"), (TOWNS, None), (TOWNS, "Oslo")])
def test_a_column_that_is_now_mostly_missing_or_unseen_is_named(values, now):
    with pytest.warns(ColumnDriftWarning, match="'value'.*100%"):
        encode(saved(values), saved(values).assign(value=now))
    assert len(encode(saved(values), saved(values)[:1].assign(value=now))) == 1  # one row is no drift


def test_values_that_were_always_missing_in_a_pattern_are_no_drift():
    table = pd.DataFrame({"value": np.where(np.arange(5 * N) % 2, 1.0 * np.arange(5 * N), np.nan)})
    assert encode(table, table[:2000])[:, 1].mean() == 0.5


@pytest.mark.parametrize("kind", ["sentinel", "heavy tails", "sparse sentinel"])
def test_extreme_values_cost_little_accuracy(kind):
    Z = np.random.default_rng(0).normal(size=(2 * N, 12))
    y, X = Z[:, :4].sum(axis=1) > 0, np.exp(3 * Z) if kind == "heavy tails" else Z.copy()
    X[5, :4] = X[5, :4] if kind == "heavy tails" else -9999
    X = sparse.csr_array(X) if "sparse" in kind else X
    model = IterativeSifting(max_iter=4, random_state=0).fit(X[:N], y[:N], sensitive_features=SEX)
    assert model.score(X[N:], y[N:]) > 0.9


@pytest.mark.parametrize(
    ("name", "label", "groups"),
    [
        ("acs_excerpt_2019", "DEAR", "SEX"),
        ("bank_marketing", "y", "marital"),
        ("credit_default", "default", "SEX"),
        ("german_credit", "class-label", "sex"),
    ],
)
def test_real_tables_run_from_read_csv_without_a_warning(data_dir, name, label, groups):
    X = pd.read_csv(data_dir / "tables" / f"{name}.csv.gz").sample(frac=1, random_state=0)
    y, half = X.pop(label), len(X) // 2
    model = IterativeSifting(sensitive_columns=[groups], max_iter=2, random_state=0)
    model.fit(X[:half], y[:half])
    report = audit(model, X[half:], y[half:], sensitive_features=X[groups][half:], measure_leakage=False)
    assert report.accuracy > report.majority_rate - 0.03
    numbers = X.drop(columns=groups).select_dtypes("number")
    assert SUPProjector().fit(numbers, sensitive_features=X[groups]).n_components_ == X[groups].nunique() - 1


@pytest.mark.parametrize("kind", ["euros", "thousands", "%d/%m/%Y"])
def test_an_eraser_reads_typed_numbers_too(kind):
    typed, clean = (saved(values).assign(noise=CENTS[::-1]) for values in TYPED[kind])
    first, second = (SUPProjector(sensitive_columns=["other"]).fit(table) for table in (typed, clean))
    first = pickle.loads(pickle.dumps(first))
    assert np.allclose([first.transform(typed[i : i + 1])[0] for i in range(9)], second.transform(clean[:9]))


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_a_flag_that_is_missing_outside_a_small_group_repeats_the_groups(container):
    is_member = np.arange(N) < 8
    table = Table(container(np.column_stack([AMOUNT, np.where(is_member, 1, np.nan)])))
    assert columns_repeating(table, columns_of(is_member, "sensitive_features")).tolist() == [1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_frame_of_floats_is_encoded_as_its_array_with_or_without_a_column_between(dtype):
    numbers = np.random.default_rng(0).normal(size=(N, 3)).astype(dtype)
    numbers[::7, 1] = np.nan
    frame = pd.DataFrame(numbers, columns=["a", "b", "c"])
    with_sex = frame.assign(sex=SEX)[["a", "sex", "b", "c"]]
    encoding = TableEncoding.fit(Table(with_sex), [0, 2, 3], n_bins=8)
    without_sex = Table(frame)
    without_sex.number_as(list(with_sex), list(frame))
    for table in (Table(with_sex), without_sex):
        np.testing.assert_allclose(encoding.rows(table)[:], encode(numbers), atol=1e-12)
