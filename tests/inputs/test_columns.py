"""Columns as people really save them, at fit and at predict."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from sklearn_fairsift import IterativeSifting, SUPProjector, audit
from sklearn_fairsift._data import Table, TableEncoding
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


@pytest.mark.parametrize("codes", [["02139", "01002", "?"], ["10", "200", "3000"], ["1", "2", "3+"]])
def test_codes_as_text_stay_categories(codes):
    table = pd.DataFrame({"value": np.resize(codes, N)})
    assert TableEncoding.fit(Table(table), [0]).categories == [sorted(codes)]


@pytest.mark.parametrize(
    "values",
    [
        [f"{value:,.0f}" for value in AMOUNT],
        [f"{value / 10:.1f}".replace(".", ",") for value in AMOUNT],
        [f"${value // 5:.0f}" for value in AMOUNT],
        (pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(500, size=N), "D")).astype(str),
    ],
    ids=["thousands", "decimal comma", "currency", "dates"],
)
def test_a_column_that_is_mostly_lost_is_named_with_the_share(values):
    with pytest.warns(IgnoredColumnWarning, match=r"'value'.* \d+% of its values"):
        encode(saved(values))


def test_a_column_that_changes_type_or_unicode_form_is_read_the_same():
    codes = RNG.choice(["02139", "01002"], N)
    fitted = saved(["?", *codes[1:]])
    assert np.array_equal(encode(fitted, saved(codes))[1:], encode(fitted)[1:])
    assert np.array_equal(encode(saved(AMOUNT), saved(AMOUNT).astype(str)), encode(saved(AMOUNT)))
    respelt = [unicodedata.normalize("NFD", town).replace(" ", "\u00a0") for town in TOWNS]
    assert np.array_equal(encode(saved(TOWNS), saved(respelt)), encode(saved(TOWNS)))
    assert np.array_equal(encode(saved([*TOWNS[:500], *respelt[500:]])), encode(saved(TOWNS)))


@pytest.mark.parametrize(
    ("values", "now"), [(AMOUNT, np.nan), (AMOUNT, "?"), (TOWNS, None), (TOWNS, "Oslo"), (TOWNS, 3)]
)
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
    model = IterativeSifting(max_iter=4, random_state=0).fit(X[:N], y[:N], SEX)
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
    model = IterativeSifting(sensitive_columns=[groups], max_iter=2, steps_per_round=12, random_state=0)
    model.fit(X[:half], y[:half])
    report = audit(model, X[half:], y[half:], sensitive_features=X[groups][half:], measure_leakage=False)
    assert report.accuracy > report.majority_rate - 0.03
    numbers = X.drop(columns=groups).select_dtypes("number")
    assert SUPProjector().fit(numbers, sensitive_features=X[groups]).n_components_ == X[groups].nunique() - 1
