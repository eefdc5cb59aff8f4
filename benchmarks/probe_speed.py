"""The CPU time of mutual_information and audit_embedding, and what they read, beside another checkout's.

The probes' settings were not chosen on these cases. Without an argument, only this checkout is measured.
"""

import argparse
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from _protocols import biographies, cpu_seconds, data_dir, print_table
from _word_vectors import load_vectors
from sklearn.preprocessing import scale

import sklearn_fairsift

SEEDS = range(3)
N_FITTED = 2000


def load_checkout(root):
    """The package in another checkout, under another name, so that both run in one process."""
    spec = importlib.util.spec_from_file_location("other_fairsift", root / "sklearn_fairsift" / "__init__.py")
    package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def tables():
    """Each table's rows, its groups and its labels."""
    rng = np.random.default_rng(0)
    X, is_surgeon, _ = biographies()
    texts = pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz")["text"]
    names_a_hospital = texts.str.contains("hospital", case=False).to_numpy()
    widened = np.maximum(scale(X.astype(float)) @ rng.normal(size=(384, 768)), 0).astype(np.float32)
    _, vectors = load_vectors("glove_6b_50d")
    words = rng.permutation(len(vectors))[:6000]
    bank = pd.read_csv(data_dir() / "tables" / "bank_marketing.csv.gz").sample(6000, random_state=0)
    found = {
        "Biographies": (X, names_a_hospital, is_surgeon),
        "Widened": (widened, names_a_hospital, is_surgeon),
        "GloVe": (vectors[words], words < len(vectors) // 2, None),
        "Bank": (scale(bank.select_dtypes("number")), bank["marital"].to_numpy(), bank["y"].to_numpy()),
    }
    for width in (384, 768):
        topics = rng.integers(300, size=22_000)
        rows = 0.25 * rng.normal(size=(300, width))[topics] + rng.normal(size=(22_000, width))
        found[f"Topics {width}"] = (
            rows.astype(np.float32),
            rng.random(22_000) < rng.random(300)[topics],
            None,
        )
    return found


def information(package, eraser, X, groups, y, seed):
    Z = eraser.transform(X)
    package.metrics.mutual_information(Z[:40, :2], np.arange(40) % 2)  # so that imports are not timed
    nats, seconds = cpu_seconds(lambda: package.metrics.mutual_information(Z, groups, y=y, random_state=seed))
    return {"seconds": seconds, "nats": nats}


def audit(package, eraser, X, groups, y, seed):
    function = package.audit_embedding
    report, seconds = cpu_seconds(
        lambda: function(eraser, X, sensitive_features=groups, y=y, random_state=seed)
    )
    return {"seconds": seconds, "before": report.probe_before, "after": report.probe_after}


#: The table, the number of its last rows, and whether the labels are given.
CASES = {
    information: [
        ("Biographies", 500, False),
        ("Biographies", 2000, True),
        ("Biographies", 4000, False),
        ("Widened", 1000, False),
        ("Widened", 4000, False),
        ("Topics 384", 20_000, False),
        ("Topics 768", 20_000, False),
    ],
    audit: [
        ("Biographies", 300, False),
        ("Biographies", 1500, True),
        ("Biographies", 4000, False),
        ("Widened", 2000, False),
        ("GloVe", 4000, False),
        ("Bank", 1000, False),
        ("Bank", 4000, True),
    ],
}


def measure(call, package, table, n_rows, has_labels):
    """The means over the seeds, on the last rows, after an ``SUPProjector`` that was fitted on the first."""
    X, groups, y = table
    eraser = package.SUPProjector().fit(X[:N_FITTED], sensitive_features=groups[:N_FITTED])
    y = y[-n_rows:] if has_labels else None
    runs = [call(package, eraser, X[-n_rows:], groups[-n_rows:], y, seed) for seed in SEEDS]
    return pd.DataFrame(runs).mean().rename(str.capitalize)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path, help="the root of another checkout")
    root = parser.parse_args().other
    other = None if root is None else load_checkout(root)
    found = tables()
    for call, cases in CASES.items():
        rows = []
        for name, n_rows, has_labels in cases:
            row = {
                "Table": name.split()[0],
                "Rows": n_rows,
                "Columns": found[name][0].shape[1],
                "With y": "yes" if has_labels else "no",
            }
            ours = measure(call, sklearn_fairsift, found[name], n_rows, has_labels)
            row |= ours.to_dict()
            if other is not None:
                theirs = measure(call, other, found[name], n_rows, has_labels)
                row["Speed-up"] = theirs.pop("Seconds") / ours["Seconds"]
                row |= theirs.add_suffix(", other").to_dict()
            rows.append(row)
        print_table(call.__name__.capitalize(), rows)


if __name__ == "__main__":
    main()
