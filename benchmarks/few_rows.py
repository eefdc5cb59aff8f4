"""Distortion of unseen biographies when SUPProjector is fitted on few, with and without shrinkage."""

import warnings

import numpy as np
from _leace import fit_leace
from _protocols import biographies, distortion, print_table

from sklearn_fairsift import SUPProjector

N_TEST = 2000


def measure(X, groups, n_rows, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    fitted, unseen = order[:n_rows], X[order[-N_TEST:]]
    erasers = [
        SUPProjector(shrinkage=s).fit(X[fitted], sensitive_features=groups[fitted]) for s in ("auto", 0)
    ]
    maps = [*(eraser.transform for eraser in erasers), fit_leace(X[fitted], groups[fitted])]
    return [distortion(unseen, np.asarray(edit(unseen))) for edit in maps]


def main():
    warnings.simplefilter("error", UserWarning)
    X, _, gender = biographies()
    groups, rows = (gender == "F").astype(int), []
    for n_rows in (100, 380, 4000):
        means = np.mean([measure(X, groups, n_rows, seed) for seed in range(3)], axis=0)
        rows.append(
            {"Rows": n_rows} | dict(zip(("default", "shrinkage=0", "concept-erasure"), means, strict=True))
        )
    print_table("Distortion on unseen biographies, mean of three seeds", rows)


if __name__ == "__main__":
    main()
