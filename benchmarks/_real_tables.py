"""The tables beyond Adult and ACSIncome, and small cuts with a hard label."""

import numpy as np
from _protocols import acs, adult, folds, read_table
from _tasks import Task

#: A small cut is tested on up to this many other rows, so that its gap is precise.
MAX_TEST_ROWS = 20_000


def _task(name, X, y, sensitive, categories=()):
    X = X.astype(dict.fromkeys([*X.select_dtypes(exclude="number"), *categories], "category"))
    y = np.asarray(y, dtype=int)
    return Task(name, X.reset_index(drop=True), y, sensitive, folds(X[sensitive], y))


def bank_task():
    X = read_table("bank_marketing").drop(columns="duration")
    y = X.pop("y") == "yes"
    X["age"] = np.where(X["age"].between(25, 60), "25 to 60", "other")
    return _task("Bank", X, y, ["age"])


def german_task():
    X = read_table("german_credit")
    return _task("German", X.drop(columns="class-label"), X["class-label"], ["sex"])


def credit_task():
    X = read_table("credit_default")
    return _task("Credit", X.drop(columns="default"), X["default"], ["SEX"])


def lending_task():
    """Mortgages, with a loan that is not high priced as the favourable label."""
    X = read_table("hmda_high_priced")
    return _task("Lending", X.drop(columns="high_priced"), X["high_priced"] == 0, ["black"])


def excerpt_task():
    """Adults with an income, without the columns computed from it and without the survey's weights."""
    X = read_table("acs_excerpt_2019", na_values="N").query("AGEP >= 18 and PINCP > 0")
    y = X["PINCP"] > 50_000
    X = X.drop(columns=["PINCP", "PINCP_DECILE", "POVPIP", "PWGTP", "WGTP", "INDP"])
    codes = ["SEX", "MSP", "HISP", "RAC1P", "HOUSING_TYPE", "OWN_RENT", "INDP_CAT"]
    X[codes] = X[codes].fillna(-1).astype(int)
    return _task("ACS excerpt", X, y, ["SEX"], codes)


def small_tasks():
    """Few columns, equal classes and a hard label."""
    rng = np.random.default_rng(0)

    def cut(name, X, y, groups, n_rows):
        task = _task(name, X.assign(group=groups), y, ["group"])
        n_each = np.bincount(task.y).min()
        classes = [rng.permutation(np.flatnonzero(task.y == label))[:n_each] for label in (0, 1)]
        train, test = np.split(rng.permutation(np.concatenate(classes)), [n_rows])
        return task._replace(splits=[(train, test[:MAX_TEST_ROWS])])

    people, income, _ = adult()
    X = people[["age", "hours-per-week", "workclass"]]
    yield cut("Adult: income, by sex", X, income, people["sex"], n_rows=3000)

    census, _, _, train, _ = acs()
    census = census.iloc[train]
    X = census[["AGEP", "COW", "MAR", "RELP"]]
    yield cut("ACS: long hours, by sex", X, census["WKHP"] > 40, census["SEX"], n_rows=6000)
    X = census[["AGEP", "WKHP", "COW"]]
    yield cut("ACS: married, by race", X, census["MAR"] == 1, census["RAC1P"], n_rows=10_000)

    bank = read_table("bank_marketing")
    X = bank[["age", "balance", "housing", "contact"]]
    yield cut("Bank: subscribed, by marriage", X, bank["y"] == "yes", bank["marital"], n_rows=2000)

    credit = read_table("credit_default")
    X = credit[["LIMIT_BAL", "MARRIAGE", "PAY_0", "BILL_AMT1"]]
    yield cut("Credit: graduate, by age", X, credit["EDUCATION"] == 1, credit["AGE"] < 30, n_rows=1000)
