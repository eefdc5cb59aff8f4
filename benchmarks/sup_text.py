"""Fair text classification: logistic regression on sentence embeddings, after SUPProjector or LEACE.

With no arguments it runs on the biographies and the toxic comments. Pass a CSV or Parquet table of text,
label and group to run on another data set, such as MOJI.
"""

import argparse
import csv
import re

import numpy as np
import pandas as pd
from _leace import fit_leace
from _protocols import biographies, data_dir, distortion, embed, folds, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_score

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.metrics import max_equalized_odds_difference


def projector(**parameters):
    return lambda X, y, groups: SUPProjector(**parameters).fit(X, y, sensitive_features=groups).transform


METHODS = {
    "none": lambda X, y, groups: np.asarray,
    "LEACE": lambda X, y, groups: fit_leace(X, groups),
    "demographic parity": projector(),
    "equalized odds": projector(constraint="equalized_odds"),
    "equalized odds, orthogonal": projector(constraint="equalized_odds", projection="orthogonal"),
}


def comments_and_terms():
    """The comments, and a pattern for each identity term."""
    folder = data_dir() / "text"
    names = ("toxic_wikipedia_comments", "toxic_dixon_test")
    table = pd.concat(pd.read_csv(folder / f"{name}.csv.gz") for name in names).drop_duplicates("text")
    terms = (folder / "toxic_identity_terms.txt").read_text().strip().splitlines()
    return table, {term: rf"\b{re.escape(term)}\b" for term in terms}


def toxic_comments():
    """Embeddings of the comments, whether each is toxic, and whether it has an identity term."""
    table, patterns = comments_and_terms()
    has_term = table["text"].str.contains("|".join(patterns.values()), case=False)
    return embed(table["text"]), table["toxic"].to_numpy(int), np.where(has_term, "identity term", "none")


def read_table(path, columns):
    """Embeddings, labels and groups from the three named columns of a file."""
    as_text = {"encoding": "utf-8-sig", "dtype": str, "keep_default_na": False, "na_values": [""]}
    try:
        if path.endswith(".parquet"):
            table = pd.read_parquet(path)
        else:
            table = pd.read_csv(path, sep=None, engine="python", **as_text)
    except (csv.Error, ValueError) as error:
        raise SystemExit(f"{path} is not a Parquet file or a UTF-8 table with a header: {error}") from error
    table = table.rename(columns=lambda name: name.strip().casefold()).dropna(how="all")
    columns = [name.casefold() for name in columns]
    if table.empty:
        raise SystemExit(f"{path} has no rows.")
    if not set(columns) <= set(table):
        raise SystemExit(
            f"{path} has the columns {list(table)}. Name three with --text, --label and --group."
        )
    if incomplete := [name for name in columns if table[name].isna().any()]:
        raise SystemExit(f"{path} has empty cells in {incomplete}. Drop those rows.")
    text, label, group = (table[name].astype(str).str.strip() for name in columns)
    return embed(text), label.str.casefold().to_numpy(), group.str.casefold().to_numpy()


def report(title, X, y, groups):
    rows = []
    for name, fit in METHODS.items():
        predicted, erased = np.empty_like(y), np.empty_like(X)
        for train, test in folds(groups, y):
            transform = fit(X[train], y[train], groups[train])
            erased[test] = transform(X[test])
            model = LogisticRegression(C=10, max_iter=1000).fit(transform(X[train]), y[train])
            predicted[test] = model.predict(erased[test])
        rows.append(
            {
                "Method": name,
                "Accuracy": np.mean(predicted == y),
                "Balanced": balanced_accuracy_score(y, predicted),
                "Gap": max_equalized_odds_difference(y, predicted, sensitive_features=groups),
                "Distortion": distortion(X, erased),
            }
        )
    smallest = pd.crosstab(y, groups).min(axis=None)
    print_table(f"{title}: {len(y)} rows, {smallest} in the smallest group and class", rows)


def overlapping_identities(least=30):
    """Erase each identity term that ``least`` comments mention, by itself and with its intersections."""
    table, patterns = comments_and_terms()
    flags = pd.DataFrame({term: table["text"].str.contains(p, case=False) for term, p in patterns.items()})
    flags = flags.loc[:, flags.sum() >= least].to_numpy()
    X, y = embed(table["text"]), table["toxic"].to_numpy(int)
    fit, test = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
    rows = []
    for name, parameters in {
        "none": {"n_components": 0},
        "intersectional=False": {"intersectional": False},
        "intersectional=True": {},
    }.items():
        eraser = SUPProjector(**parameters).fit(X[fit], sensitive_features=flags[fit])
        Z, probe = eraser.transform(X), LogisticRegression(C=10, max_iter=1000)
        aucs = [
            cross_val_score(probe, Z[test], flag, scoring="roc_auc", cv=3).mean() for flag in flags[test].T
        ]
        rows.append(
            {
                "Method": name,
                "Directions": eraser.n_components_,
                "Probe AUC": np.mean(aucs),
                "Toxicity AUC": roc_auc_score(y[test], probe.fit(Z[fit], y[fit]).decision_function(Z[test])),
                "Distortion": distortion(X[test], Z[test]),
            }
        )
    print_table(
        f"{flags.shape[1]} identity terms in {len(eraser.groups_)} combinations; {len(fit)} rows fit", rows
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="a CSV or Parquet file")
    for column in ("text", "label", "group"):
        parser.add_argument(f"--{column}", default=column, help=f"the name of its {column} column")
    given = parser.parse_args()
    if given.table:
        report(given.table, *read_table(given.table, [given.text, given.label, given.group]))
    else:
        report("Biographies", *biographies())
        report("Toxic comments", *toxic_comments())
        overlapping_identities()
