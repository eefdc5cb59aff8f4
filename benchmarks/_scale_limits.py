"""Input just past each limit, tried under a cap on memory and time."""

import re
from concurrent.futures.process import BrokenProcessPool
from time import process_time

import numpy as np
import pandas as pd
from _processes import cap, in_fresh_process

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector

CAP_BYTES, CAP_SECONDS = 2**30, 10
_ROWS = 200_000
_EVERY = (IterativeSifting, SUPProjector, SAENeutralizer, EARTransformer)
_BY_CLASS = (IterativeSifting, SUPProjector, EARTransformer)


def _input(n_rows=_ROWS, width=16, n_classes=2, n_groups=2):
    """X, y and groups, with every class in every group as far as the rows go."""
    rows = np.arange(n_rows)
    X = np.random.default_rng(0).standard_normal((n_rows, width), dtype=np.float32)
    y = (rows // n_groups + rows % n_groups) % n_classes
    return X, y, (rows % n_groups).astype(str)


def _categories(n_categories):
    """A category counts only if it is in 20 distinct rows."""
    X, y, groups = _input(20 * n_categories, width=1)
    return pd.DataFrame({"amount": X[:, 0], "code": pd.Categorical(np.arange(len(y)) // 20)}), y, groups


#: What is passed, the estimators that it is too much for, and how to make it.
CASES = [
    ("1,001 groups", _EVERY, _input, {"n_groups": 1001}),
    ("2,000,000 IDs as groups", _EVERY, _input, {"n_rows": 2_000_000, "n_groups": 2_000_000}),
    ("1,001 classes", _BY_CLASS, _input, {"n_classes": 1001}),
    ("3 classes x 667 groups", [EARTransformer], _input, {"n_classes": 3, "n_groups": 667}),
    ("6 classes x 834 groups", [IterativeSifting], _input, {"n_classes": 6, "n_groups": 834}),
    ("21 classes x 953 groups", [SUPProjector], _input, {"n_classes": 21, "n_groups": 953}),
    ("10,001 columns", [SUPProjector, EARTransformer], _input, {"n_rows": 2000, "width": 10_001}),
    ("100,001 columns", [IterativeSifting], _input, {"n_rows": 200, "width": 100_001}),
    ("100,001 categories", [IterativeSifting], _categories, {"n_categories": 100_001}),
]


def refusals():
    """A row for each case. An estimator counts as refusing only with a ValueError that states the limit."""
    rows = []
    for name, estimators, make, sizes in CASES:
        outcomes, seconds = zip(*(_outcome(estimator, make, sizes) for estimator in estimators), strict=True)
        rows.append(
            {
                "Input": name,
                "Estimators": "all four"
                if estimators is _EVERY
                else ", ".join(e.__name__ for e in estimators),
                "Outcome": "; ".join(dict.fromkeys(outcomes)),
                "Slowest (s)": max(seconds),
            }
        )
    return rows


def _outcome(*case):
    try:
        return in_fresh_process(_try_fit, *case)
    except BrokenProcessPool:
        return "KILLED", CAP_SECONDS


def _try_fit(estimator_class, make, sizes):
    (X, y, groups), estimator = make(**sizes), estimator_class()
    if "constraint" in estimator.get_params():
        estimator.set_params(constraint="equalized_odds")
    pd.Series(["text"])  # Arrow reserves a gigabyte of addresses on first use, which the cap would count
    cap(CAP_BYTES, CAP_SECONDS)
    start = process_time()
    try:
        estimator.fit(X, y, sensitive_features=groups)
        outcome = "ACCEPTED"
    except (MemoryError, RuntimeError, ValueError) as error:
        limit = isinstance(error, ValueError) and re.search(r"limit is \d+", str(error))
        outcome = f"refused: {limit[0]}" if limit else f"FAILED: {error!r}"
    return outcome, process_time() - start
