"""The false claims and the power of find_subgroups, the coverage of compare, and find_proxies."""

import numpy as np
import pandas as pd
from _protocols import adult, mean_row, print_table, run_parts

from sklearn_fairsift.inspection import compare, find_proxies, find_subgroups

N_ROWS = 20_000
N_SEARCHES = 40
#: With this many runs, a coverage near 95% has a standard error of 0.015.
N_COMPARISONS = 200
#: A listed segment is the planted one if they share this much of the rows that are in either.
MIN_OVERLAP = 0.5


def random_condition(column, rng):
    value = column.dropna().sample(random_state=rng).item()
    if not pd.api.types.is_numeric_dtype(column):
        return column == value
    return column < value if rng.random() < 0.5 else column >= value


def planted_segment(X, rng):
    """Two conditions on random columns, each met by 15% to 60% of the rows, and both by 7% to 9%."""
    while True:
        first, second = (random_condition(X[name], rng) for name in rng.choice(X.columns, 2, replace=False))
        rows = (first & second).to_numpy()
        if 0.07 <= rows.mean() <= 0.09 and all(0.15 <= part.mean() <= 0.6 for part in (first, second)):
            return rows


def one_search(table, seed, gap_everywhere=0, gap_planted=0):
    rng = np.random.default_rng(seed)
    X = table.sample(N_ROWS, random_state=rng).reset_index(drop=True)
    groups = rng.integers(2, size=N_ROWS)
    planted = planted_segment(X, rng)
    gaps = gap_everywhere + np.where(planted, gap_planted, 0)
    selected = rng.random(N_ROWS) < 0.5 - groups * gaps
    found = find_subgroups(None, selected, X, sensitive_features=groups, random_state=seed)
    segments = [X.eval(segment).to_numpy() for segment in found["segment"]]
    true_gaps = np.array([gaps[rows].mean() for rows in segments])
    return {
        "listed": len(found),
        "overlap": max(((rows & planted).sum() / (rows | planted).sum() for rows in segments), default=0),
        "covered": ((found["low"] <= true_gaps) & (true_gaps <= found["high"])).sum(),
    }


def subgroups():
    table, _, _ = adult(all_races=True)
    cases = {"fair": {}, "the same gap everywhere": {"gap_everywhere": 0.1}, "planted": {"gap_planted": 0.25}}
    rows = []
    for number, (name, gaps) in enumerate(cases.items()):
        runs = pd.DataFrame([one_search(table, 1000 * number + run, **gaps) for run in range(N_SEARCHES)])
        row = {"Case": name, "Lists something": np.count_nonzero(runs["listed"])}
        if name == "planted":
            row["Finds the segment"] = np.count_nonzero(runs["overlap"] >= MIN_OVERLAP)
            row["Intervals that cover"] = f"{runs['covered'].sum()} of {runs['listed'].sum()}"
        rows.append(row)
    print_table(f"find_subgroups on {N_ROWS:,} rows of Adult's columns, in {N_SEARCHES} runs", rows)


def one_comparison(seed, with_clusters, n_people=1000):
    """Whether each interval covers the truth. Each model has its own noise for each person."""
    rng = np.random.default_rng(seed)
    person = np.arange(n_people).repeat(10)
    groups, y = rng.integers(2, size=(2, n_people))[:, person]
    shared_noise, *own_noises = rng.uniform(-0.1, 0.1, (3, n_people))[:, person]
    draws = rng.random(len(y))
    candidates = {}
    for gap, own_noise in zip((0.2, 0.1), own_noises, strict=True):
        rates = np.where(y, 0.7 + gap * (groups - 0.5), 0.3)
        candidates[f"gap {gap}"] = draws < rates + 0.5 * shared_noise + 1.5 * own_noise
    clusters = person if with_clusters else None
    result = compare(candidates, None, y, sensitive_features=groups, clusters=clusters, scoring="f1")
    row = result.table.loc["gap 0.1"]
    true_differences = {"gap": -0.1, "accuracy": 0.0, "f1": 0.0}
    return {
        name: row[f"{name}_difference_low"] <= truth <= row[f"{name}_difference_high"]
        for name, truth in true_differences.items()
    }


def comparisons():
    rows = []
    for with_clusters in (True, False):
        runs = [one_comparison(seed, with_clusters) for seed in range(N_COMPARISONS)]
        rows.append({"Clusters given": with_clusters} | mean_row(runs))
    print_table("The share of compare's intervals that cover the true difference", rows)


def proxies():
    X, _, _ = adult(all_races=True)
    table = X.drop(columns="sex").assign(noise=np.random.default_rng(0).normal(size=len(X)))
    found = find_proxies(table, sensitive_features=X["sex"], random_state=0)
    rows = found[["alone", "beyond"]].reset_index().to_dict("records")
    print_table("Proxies for sex in Adult, with an added column of noise", rows)


if __name__ == "__main__":
    run_parts(__doc__, subgroups, comparisons, proxies)
