"""Erasers that know the gender of few biographies, and erasers for documents and queries alike."""

import warnings

import numpy as np
import pandas as pd
from _best_probe import erasure_figures
from _protocols import (
    SEEDS,
    biographies,
    biography_split,
    biography_texts,
    embed,
    mean_rows,
    print_table,
    run_parts,
)

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.exceptions import WeakRemovalWarning


def few_labels(n_known=200):
    X, _, genders = biographies()
    runs = []
    for seed in SEEDS:
        fit, train, test = biography_split(len(X), seed)
        known = pd.Series(genders[fit]).where(np.arange(len(fit)) < n_known)
        for cls in (SUPProjector, SAENeutralizer, EARTransformer):
            eraser = cls(missing_groups="ignore", random_state=seed).fit(X[fit], sensitive_features=known)
            figures = erasure_figures(X, eraser.transform(X), genders, train, test)
            runs.append({"eraser": cls.__name__, **figures})
    print_table(f"{n_known} of {len(fit)} genders known, mean of three splits", mean_rows(runs, "eraser"))


def documents_and_queries(n_words=6):
    """A query is the first words of a biography. The probes are trained and tested on one kind at a time."""
    texts, _, genders = biography_texts()
    documents = embed(texts)
    queries = embed(texts.str.split().str[:n_words].str.join(" "))
    fit, train, test = biography_split(len(documents))

    def on_documents(eraser):
        return eraser.fit(documents[fit], sensitive_features=genders[fit]).transform

    def on_both(eraser, y=None, **params):
        both = np.vstack([documents[fit], queries[fit]])
        return eraser.fit(both, y, sensitive_features=np.tile(genders[fit], 2), **params).transform

    kinds = np.repeat(["document", "query"], len(fit))
    by_kind = {"constraint": "equalized_odds", "random_state": 0}
    transforms = {
        "nothing": np.asarray,
        "SUPProjector, documents": on_documents(SUPProjector()),
        "SUPProjector, both pooled": on_both(SUPProjector()),
        "SUPProjector, both by kind": on_both(SUPProjector(**by_kind), kinds),
        "EARTransformer, documents": on_documents(EARTransformer(random_state=0)),
        "EARTransformer, both by kind": on_both(EARTransformer(**by_kind), kinds, clusters=np.tile(fit, 2)),
    }
    for title, X in {"Documents": documents, f"Their first {n_words} words, as queries": queries}.items():
        rows = []
        for name, transform in transforms.items():
            figures = erasure_figures(X, transform(X), genders, train, test, ["Linear", "Quadratic", "SVM"])
            rows.append({"fitted on": name, **figures})
        print_table(title, rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", WeakRemovalWarning)  # that the check rests on inferred groups
    run_parts(__doc__, few_labels, documents_and_queries)
