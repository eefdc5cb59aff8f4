"""The time and memory of ``fairsift audit``, beside pandas with fairlearn. Each runs in its own process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from _protocols import print_table

PEER = """
import sys, pandas
from fairlearn.metrics import MetricFrame, selection_rate
log = pandas.read_csv(sys.argv[1])
frame = MetricFrame(
    metrics=selection_rate, y_true=log["hired"], y_pred=log["hired"], sensitive_features=log[["sex", "race"]]
)
print(frame.by_group, frame.ratio())
"""
BLOCK = 10_000


def cost(*arguments):
    """The CPU seconds and the peak megabytes of a Python process."""
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, round(usage.ru_maxrss / 1000)


def save_log(path, n_rows):
    rng, races = np.random.default_rng(0), ["Asian", "Black", "Hispanic", "White", "Two or more"]
    with path.open("w") as file:
        for start in range(0, n_rows, BLOCK):
            columns = {"sex": ["Female", "Male"], "race": races, "hired": [0, 1]}
            block = pd.DataFrame({name: rng.choice(values, BLOCK) for name, values in columns.items()})
            block.to_csv(file, header=not start, index=False)


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        ours = ["-m", "sklearn_fairsift", "audit", path, "--decision", "hired", "--groups", "sex", "race"]
        for n_rows, repeats, peer, arguments in [
            (10_000, 3, "importing pandas and scikit-learn", ["-c", "import pandas, sklearn.base"]),
            (10_000_000, 1, "pandas with fairlearn", ["-c", PEER, path]),
        ]:
            save_log(path, n_rows)
            for name, command in [("fairsift audit", ours), (peer, arguments)]:
                seconds, megabytes = min(cost(*command) for _ in range(repeats))
                rows.append(
                    {"Rows": f"{n_rows:,}", "Run": name, "CPU (s)": seconds, "Memory (MB)": megabytes}
                )
    print_table("A CSV file of decisions with sex and race", rows, digits=1)


if __name__ == "__main__":
    main()
