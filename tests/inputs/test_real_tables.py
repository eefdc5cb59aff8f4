"""Each check on the input stays quiet on real tables."""

import numpy as np
import pandas as pd
import pytest

from sklearn_fairsift import SUPProjector, audit_predictions
from sklearn_fairsift._data import Table, TableEncoding, columns_of, columns_repeating, read_sample
from sklearn_fairsift.cli import main

#: Each table's label and sensitive columns.
TABLES = {
    "acs_excerpt_2019": ("DEAR", ["SEX", "RAC1P"]),
    "bank_marketing": ("y", ["marital"]),
    "cps_2008_earnings": ("region", ["gender"]),
    "credit_default": ("default", ["SEX"]),
    "german_credit": ("class-label", ["sex"]),
    "hmda_high_priced": ("high_priced", ["black"]),
    "jury_strikes": ("struck_by", ["race", "gender"]),
    "minneapolis_stops_2017": ("problem", ["race", "gender"]),
    "nlswork_panel": ("collgrad", ["race"]),
    "resume_callbacks": ("call", ["gender", "ethnicity"]),
}

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn_fairsift.exceptions.FairsiftWarning",
    "ignore::sklearn_fairsift.exceptions.CollapseWarning",  # some tables have few numeric columns
)


@pytest.fixture(scope="module", params=TABLES)
def case(request, data_dir):
    """The file, and its features, label and sensitive columns."""
    path = data_dir / "tables" / f"{request.param}.csv.gz"
    label, sensitive = TABLES[request.param]
    table = pd.read_csv(path).drop(columns="idNum", errors="ignore")  # an ID, which is rightly named
    table = table.dropna(subset=label)
    return path, table.drop(columns=[label, *sensitive]), table[label], table[sensitive]


def test_no_column_is_refused_left_out_or_seen_to_drift(case):
    _, X, y, groups = case
    sample = read_sample(Table(X), y, groups, missing_groups="ignore")
    encoding = TableEncoding.fit(sample.X, range(X.shape[1]), originals=sample.originals)
    assert len(encoding.numeric) + len(encoding.categorical) == X.shape[1]
    assert len(encoding.rows(Table(X.sample(500, random_state=0)))[:]) == 500


def test_a_table_read_as_text_gives_the_same_numbers(case):
    path, X, _, _ = case
    numbers = X.select_dtypes("number")
    texts = pd.read_csv(path, dtype=str, keep_default_na=False).loc[X.index, numbers.columns]
    if not numbers.empty:
        clean, typed = (
            TableEncoding.fit(Table(t), range(t.shape[1])).rows(Table(t))[:] for t in (numbers, texts)
        )
        np.testing.assert_allclose(typed, clean, atol=1e-9)


def test_no_feature_is_taken_for_the_groups(case):
    _, X, _, groups = case
    for features in (X, pd.get_dummies(X.loc[:, X.nunique() < 100]).to_numpy(float)):
        assert not len(columns_repeating(Table(features), columns_of(groups, "groups")))


def test_few_rows_are_taken_for_duplicates(case):
    _, X, y, groups = case
    assert len(read_sample(Table(X), y, groups, missing_groups="ignore").originals) > 0.98 * len(X)


def test_no_column_is_refused_for_its_outliers(case):
    _, X, _, groups = case
    numbers = X.select_dtypes("number").dropna(axis=1)
    if not numbers.empty:
        projector = SUPProjector(missing_groups="ignore").fit(numbers, sensitive_features=groups)
        assert projector.transform(numbers).shape == numbers.shape


def test_the_command_reads_every_row_and_agrees_with_the_library(case, capsys):
    path, _, y, groups = case
    flags = ["--decision", y.name, "--groups", *groups, "--missing-groups", "ignore"]
    assert main(["audit", str(path), *flags]) == 0
    report = audit_predictions(
        None, y, sensitive_features=groups.convert_dtypes(), missing_groups="ignore", random_state=0
    )
    assert report.verdict in capsys.readouterr().out
