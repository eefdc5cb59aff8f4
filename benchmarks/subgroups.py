"""The false claims and the power of find_subgroups, the coverage of compare, and find_proxies."""

import sys
from functools import partial

import numpy as np
import pandas as pd
from _protocols import adult, cpu_seconds, print_table

from sklearn_fairsift.inspection import compare, find_proxies, find_subgroups

N_ROWS, N_RUNS = 20_000, 40
#: A listed segment is the planted one if they share this much of the rows that are in either.
OVERLAP = 0.5


def planted_segment(X, rng):
    """Two conditions on random columns, each met by 15% to 60% of the rows, and both by 7% to 9%."""
    while True:
        parts = []
        for name in rng.choice(X.columns, 2, replace=False):
            column = X[name]
            value = column.dropna().sample(random_state=rng).item()
            is_number = pd.api.types.is_numeric_dtype(column)
            parts.append((column >= value) ^ (rng.random() < 0.5) if is_number else column == value)
        rows = (parts[0] & parts[1]).to_numpy()
        if 0.07 <= rows.mean() <= 0.09 and all(0.15 <= part.mean() <= 0.6 for part in parts):
            return rows


def one_search(table, seed, drop, everywhere):
    rng = np.random.default_rng(seed)
    X = table.sample(N_ROWS, random_state=rng).reset_index(drop=True)
    groups, planted = rng.integers(2, size=N_ROWS), planted_segment(X, rng)
    decided = rng.random(N_ROWS) < 0.5 - groups * (everywhere + drop * planted)
    found, time = cpu_seconds(
        partial(find_subgroups, None, decided, X, sensitive_features=groups, random_state=seed)
    )
    listed = [X.eval(segment).to_numpy() for segment in found["segment"]]
    overlaps = [(rows & planted).sum() / (rows | planted).sum() for rows in listed]
    truths = np.array([everywhere + drop * planted[rows].mean() for rows in listed])
    covered = ((found["low"] <= truths) & (truths <= found["high"])).sum()
    return len(found), max(overlaps, default=0), covered, time


def subgroups():
    table = adult(all_races=True)[0]
    cases = {"fair": (0, 0), "the same gap of 0.1 everywhere": (0, 0.1), "planted": (0.25, 0)}
    for case, (name, (drop, everywhere)) in enumerate(cases.items()):
        runs = [one_search(table, 1000 * case + run, drop, everywhere) for run in range(N_RUNS)]
        counts, overlaps, covered, times = np.transpose(runs)
        yield {
            "Case": name,
            "Lists something": f"{np.count_nonzero(counts)} of {N_RUNS}",
            "Finds the segment": f"{(overlaps >= OVERLAP).sum()} of {N_RUNS}" if drop else "",
            "Median overlap": f"{np.median(overlaps):.2f}" if drop else "",
            "Intervals that cover": f"{covered.sum():.0f} of {counts.sum():.0f}" if drop else "",
            "CPU (s)": times.mean(),
        }


def comparisons(n_runs=200):
    """Two models with their own noise for each person, of which the second has a smaller gap."""
    person = np.arange(1000).repeat(10)
    truth = {"gap": -0.1, "accuracy": 0.0, "f1": 0.0}
    for name, clusters in {"allowed for": person, "ignored": None}.items():
        covered = []
        for seed in range(n_runs):
            rng = np.random.default_rng(seed)
            groups, y = rng.integers(2, size=(2, 1000))[:, person]
            shared, *own = rng.uniform(-0.1, 0.1, (3, 1000))[:, person] * np.c_[[0.5, 1.5, 1.5]]
            draws = rng.random(len(y))
            candidates = {
                gap: draws < np.where(y, 0.7 + gap * (groups - 0.5), 0.3) + shared + noise
                for gap, noise in zip((0.2, 0.1), own, strict=True)
            }
            result = compare(candidates, None, y, sensitive_features=groups, clusters=clusters, scoring="f1")
            row = result.table.iloc[1]
            covered.append(
                [row[f"{k}_difference_low"] <= v <= row[f"{k}_difference_high"] for k, v in truth.items()]
            )
        yield {"Clusters": name} | dict(zip(truth, np.mean(covered, axis=0), strict=True))


def proxies():
    X = adult(all_races=True)[0]
    for seed in range(3):
        table = X.drop(columns="sex").assign(noise=np.random.default_rng(seed).normal(size=len(X)))
        found, time = cpu_seconds(
            partial(find_proxies, table, sensitive_features=X["sex"], random_state=seed)
        )
        for name in (*found.index[:3], "noise"):
            cells = {
                k: f"{found.loc[name, k]:.4f} ± {found.loc[name, f'{k}_error']:.4f}"
                for k in ("alone", "beyond")
            }
            yield {"Seed": seed, "Column": name} | cells | {"CPU (s)": time}


def wide_proxies():
    """Every column says something about the groups, which is the slowest case."""
    rng = np.random.default_rng(0)
    for n_groups in (2, 10):
        groups = rng.integers(n_groups, size=N_ROWS)
        X = rng.normal(size=(N_ROWS, 200)) + rng.normal(0, 0.15, (n_groups, 200))[groups]
        time = cpu_seconds(partial(find_proxies, X, sensitive_features=groups, random_state=0))[1]
        yield {"Columns": 200, "Groups": n_groups, "CPU (s)": time}


PARTS = {
    "subgroups": ("find_subgroups on 20,000 rows of Adult's columns", subgroups),
    "compare": ("The share of compare's intervals that cover the true difference", comparisons),
    "proxies": ("The first proxies for sex in Adult, and a column of noise", proxies),
    "wide": ("find_proxies on 20,000 wide rows", wide_proxies),
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        title, rows = PARTS[part]
        print_table(title, list(rows()))
