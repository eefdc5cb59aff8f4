"""Fair text classification: logistic regression on sentence embeddings, after SUPProjector or LEACE.

With no arguments it runs on the biographies and the toxic comments. Pass a CSV or Parquet table of text,
label and group to run on another data set, such as MOJI.
"""

import argparse
import csv

import numpy as np
import pandas as pd
from _leace import fit_leace
from _protocols import biographies, comment_texts, distortion, embed, folds, gap_of, print_table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import cross_val_score

from sklearn_fairsift import SUPProjector

#: A term that fewer comments mention is too rare to probe for in three folds.
MIN_MENTIONS = 30


def projector(**parameters):
    return lambda X, y, groups: SUPProjector(**parameters).fit(X, y, sensitive_features=groups).transform


METHODS = {
    "none": lambda X, y, groups: np.asarray,
    "LEACE": lambda X, y, groups: fit_leace(X, groups),
    "demographic parity": projector(),
    "equalized odds": projector(constraint="equalized_odds"),
    "equalized odds, orthogonal": projector(constraint="equalized_odds", projection="orthogonal"),
}


def toxic_comments():
    """Embeddings of the comments, whether each is toxic, and whether it has an identity term."""
    texts, y, mentions = comment_texts()
    return embed(texts), y, np.where(mentions.any(axis=1), "identity term", "none")


def read_user_table(path, columns):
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
        predicted = np.empty_like(y)
        erased = np.empty_like(X)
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
                "Gap": gap_of(y, predicted, groups),
                "Distortion": distortion(X, erased),
            }
        )
    smallest = pd.crosstab(y, groups).min(axis=None)
    print_table(f"{title}: {len(y)} rows, {smallest} in the smallest group and class", rows)


def overlapping_identities():
    """Erase each common identity term, without its intersections."""
    texts, y, mentions = comment_texts()
    X = embed(texts)
    terms = mentions.loc[:, mentions.sum() >= MIN_MENTIONS].to_numpy()
    fit, test = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
    eraser = SUPProjector(intersectional=False).fit(X[fit], sensitive_features=terms[fit])
    model = LogisticRegression(C=10, max_iter=1000)
    rows = []
    for name, Z in {"none": X, "intersectional=False": eraser.transform(X)}.items():
        aucs = [cross_val_score(model, Z[test], term, scoring="roc_auc", cv=3) for term in terms[test].T]
        toxicity = model.fit(Z[fit], y[fit]).decision_function(Z[test])
        rows.append(
            {
                "Method": name,
                "Probe AUC": np.mean(aucs),
                "Toxicity AUC": roc_auc_score(y[test], toxicity),
                "Distortion": distortion(X[test], Z[test]),
            }
        )
    print_table(f"{terms.shape[1]} identity terms", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", help="a CSV or Parquet file")
    for column in ("text", "label", "group"):
        parser.add_argument(f"--{column}", default=column, help=f"the name of its {column} column")
    given = parser.parse_args()
    if given.table:
        report(given.table, *read_user_table(given.table, [given.text, given.label, given.group]))
    else:
        report("Biographies", *biographies())
        report("Toxic comments", *toxic_comments())
        overlapping_identities()


if __name__ == "__main__":
    main()
