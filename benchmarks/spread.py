"""Each protocol's figures over five seeds, compared with the spread that ``spread.csv`` records.

A figure is worse if its mean lies beyond the recorded seeds' worst. The rows are the same for every seed, so
only ``random_state`` varies. Times depend on the machine: to compare them, record another checkout first.
"""

import argparse
import sys
import warnings
from pathlib import Path

import pandas as pd
from _protocols import cpu_seconds, print_table
from _spread_cases import CASES

from sklearn_fairsift.exceptions import FairsiftWarning

SEEDS = range(5)
RECORD = Path(__file__).with_suffix(".csv")
HIGHER_IS_BETTER = {"accuracy", "AUC", "R^2", "ratio", "precision", "WordSim"}
#: The record has four decimals.
ROUNDING = 1e-4


def spread(case, path):
    """The mean, the lowest and the highest of each of the case's figures."""
    runs = []
    for seed in SEEDS:
        figures, seconds = cpu_seconds(CASES[case], seed)
        runs.append({"seconds": seconds} | figures)
    table = pd.DataFrame(runs).agg(["mean", "min", "max"]).T
    if path == RECORD:  # which must serve on any machine
        table = table.drop(index="seconds")
    return pd.concat({case: table}, names=["case", "figure"])


def is_worse(found, recorded):
    higher_is_better = found.index.get_level_values("figure").isin(HIGHER_IS_BETTER)
    too_low = found["mean"] < recorded["min"] - ROUNDING
    too_high = found["mean"] > recorded["max"] + ROUNDING
    return too_low.where(higher_is_better, too_high)


def read(path):
    return pd.read_csv(path, index_col=["case", "figure"])


def record(cases, path):
    """Replace these cases' rows, and keep the others."""
    for case in cases:
        found = spread(case, path)
        print_table(case, found.reset_index().to_dict("records"), digits=4)
        others = [read(path).drop(index=case, errors="ignore")] if path.exists() else []
        pd.concat([*others, found]).to_csv(path, float_format="%.4f")


def compare(cases, path):
    """Print each case beside its record, and return the number of figures that are worse."""
    n_worse = 0
    for case in cases:
        found = spread(case, path)
        recorded = read(path).loc[found.index]
        table = found.join(recorded.add_suffix(" recorded")).assign(worse=is_worse(found, recorded))
        print_table(case, table.reset_index().to_dict("records"), digits=4)
        n_worse += table["worse"].sum()
    return n_worse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("--record", action="store_true", help="write the figures, and do not compare them")
    parser.add_argument("--file", type=Path, default=RECORD, help="another record, whose times count too")
    arguments = parser.parse_args()
    cases = [case for case in CASES if any(word in case for word in arguments.words or [""])]
    if not cases:
        parser.error(f"No case has such a name. They are: {'; '.join(CASES)}.")
    warnings.simplefilter("ignore", FairsiftWarning)  # of small cells, which the figures show
    if arguments.record:
        record(cases, arguments.file)
    elif n_worse := compare(cases, arguments.file):
        sys.exit(f"{n_worse} figures are worse than the record.")


if __name__ == "__main__":
    main()
