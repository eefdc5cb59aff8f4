"""The tables beyond Adult and ACSIncome, and small cuts with a hard label."""

import numpy as np
import pandas as pd
from _protocols import acs, adult, data_dir, folds
from _tasks import Task


def _read(name, **options):
    return pd.read_csv(data_dir() / "tables" / f"{name}.csv.gz", **options)


def _task(name, X, y, sensitive, categories=()):
    X = X.astype(dict.fromkeys([*X.select_dtypes(exclude="number"), *categories], "category"))
    y = np.asarray(y, dtype=int)
    return Task(name, X.reset_index(drop=True), y, sensitive, folds(X[sensitive], y))


def bank_task():
    X = _read("bank_marketing").drop(columns="duration")
    y = X.pop("y") == "yes"
    return _task("Bank", X.assign(age=np.where(X["age"].between(25, 60), "25 to 60", "other")), y, ["age"])


def german_task():
    X = _read("german_credit")
    return _task("German", X.drop(columns="class-label"), X["class-label"], ["sex"])


def credit_task():
    X = _read("credit_default")
    return _task("Credit", X.drop(columns="default"), X["default"], ["SEX"])


def lending_task():
    """Mortgages, with a loan that is not high priced as the favourable label."""
    X = _read("hmda_high_priced")
    return _task("Lending", X.drop(columns="high_priced"), X["high_priced"] == 0, ["black"])


def excerpt_task():
    """Adults with an income, without the columns computed from it and without the survey's weights."""
    X = _read("acs_excerpt_2019", na_values="N").query("AGEP >= 18 and PINCP > 0")
    y = X["PINCP"] > 50_000
    X = X.drop(columns=["PINCP", "PINCP_DECILE", "POVPIP", "PWGTP", "WGTP", "INDP"])
    codes = ["SEX", "MSP", "HISP", "RAC1P", "HOUSING_TYPE", "OWN_RENT", "INDP_CAT"]
    return _task(
        "ACS excerpt", X.fillna(dict.fromkeys(codes, -1)).astype(dict.fromkeys(codes, int)), y, ["SEX"], codes
    )


def small_tasks():
    """Few columns, equal classes and a hard label. Up to 20,000 other rows test, for a precise gap."""
    people, income, _ = adult()
    census, _, _, train, _ = acs()
    census, bank, credit = census.iloc[train], _read("bank_marketing"), _read("credit_default")
    cuts = {
        "Adult: income, by sex": (
            people[["age", "hours-per-week", "workclass"]],
            income,
            people["sex"],
            3000,
        ),
        "ACS: long hours, by sex": (
            census[["AGEP", "COW", "MAR", "RELP"]],
            census["WKHP"] > 40,
            census["SEX"],
            6000,
        ),
        "ACS: married, by race": (
            census[["AGEP", "WKHP", "COW"]],
            census["MAR"] == 1,
            census["RAC1P"],
            10_000,
        ),
        "Bank: subscribed, by marriage": (
            bank[["age", "balance", "housing", "contact"]],
            bank["y"] == "yes",
            bank["marital"],
            2000,
        ),
        "Credit: graduate, by age": (
            credit[["LIMIT_BAL", "MARRIAGE", "PAY_0", "BILL_AMT1"]],
            credit["EDUCATION"] == 1,
            credit["AGE"] < 30,
            1000,
        ),
    }
    rng = np.random.default_rng(0)
    for name, (X, y, groups, n_rows) in cuts.items():
        y = np.asarray(y, dtype=int)
        even = [rng.permutation(np.flatnonzero(y == label))[: np.bincount(y).min()] for label in (0, 1)]
        order = rng.permutation(np.concatenate(even))
        task = _task(name, X.assign(group=groups), y, ["group"])
        yield task._replace(splits=[(order[:n_rows], order[n_rows : n_rows + 20_000])])
