"""Erasers that know the gender of few biographies, and erasers for documents and queries alike."""

import sys
import warnings

import numpy as np
import pandas as pd
from _best_probe import probe_scores
from _protocols import biographies, data_dir, distortion, embed, print_table

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.exceptions import WeakRemovalWarning

ERASERS = SUPProjector, SAENeutralizer, EARTransformer
SEEDS = range(3)


def split(n_rows, seed):
    """3,800 rows fit the eraser, 1,600 train the probes, and the rest test them."""
    return np.split(np.random.default_rng(seed).permutation(n_rows), [3800, 5400])


def few_labels(n_known=200):
    X, _, genders = biographies()
    rows = []
    for eraser in ERASERS:
        runs = []
        for seed in SEEDS:
            fit, train, test = split(len(X), seed)
            known = pd.Series(genders[fit]).where(np.arange(len(fit)) < n_known)
            fitted = eraser(missing_groups="ignore", random_state=seed).fit(X[fit], sensitive_features=known)
            Z = fitted.transform(X)
            probes = probe_scores(Z, genders, train, test)
            runs.append(
                {
                    "Linear": probes["Linear"],
                    "Best": probes["Best"],
                    "Distortion": distortion(X[test], Z[test]),
                }
            )
        rows.append({"Eraser": eraser.__name__, **pd.DataFrame(runs).mean()})
    print_table(f"{n_known} of 3,800 genders known, mean of three splits", rows)


def documents_and_queries(n_words=6):
    """A query is the first words of a biography. The probes are trained and tested on one kind at a time."""
    documents, _, genders = biographies()
    texts = pd.read_csv(data_dir() / "text" / "bios_surgeon_nurse.csv.gz")["text"]
    queries = embed(texts.str.split().str[:n_words].str.join(" "))
    fit, train, test = split(len(documents), seed=0)
    both = np.vstack([documents[fit], queries[fit]])
    groups = np.tile(genders[fit], 2)
    kinds = np.repeat(["document", "query"], len(fit))
    people = np.tile(fit, 2)
    within_kinds = {"constraint": "equalized_odds", "random_state": 0}
    erasers = {
        "nothing": None,
        "SUPProjector, documents": SUPProjector().fit(documents[fit], sensitive_features=genders[fit]),
        "SUPProjector, both pooled": SUPProjector().fit(both, sensitive_features=groups),
        "SUPProjector, both by kind": SUPProjector(**within_kinds).fit(
            both, kinds, sensitive_features=groups
        ),
        "EARTransformer, documents": EARTransformer(random_state=0).fit(
            documents[fit], sensitive_features=genders[fit]
        ),
        "EARTransformer, both by kind": EARTransformer(**within_kinds).fit(
            both, kinds, sensitive_features=groups, clusters=people
        ),
    }
    rows = []
    for name, eraser in erasers.items():
        row = {"Fitted on": name}
        for kind, X in (("Documents", documents), ("Queries", queries)):
            Z = X if eraser is None else eraser.transform(X)
            probes = probe_scores(Z, genders, train, test, kinds=["Linear", "Quadratic", "SVM"])
            row |= {f"{kind}: linear": probes["Linear"], f"{kind}: best": probes["Best"]}
            row[f"{kind}: distortion"] = distortion(X[test], Z[test])
        rows.append(row)
    print_table(f"Biographies, and their first {n_words} words as queries", rows)


PARTS = {"labels": few_labels, "queries": documents_and_queries}

if __name__ == "__main__":
    warnings.simplefilter("ignore", WeakRemovalWarning)  # that the check rests on inferred groups
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
