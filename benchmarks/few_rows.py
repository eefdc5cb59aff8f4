"""Distortion of unseen biographies when SUPProjector is fitted on few, with and without shrinkage."""

import numpy as np
from _leace import fit_leace
from _protocols import SEEDS, biographies, distortion, mean_row, print_table

from sklearn_fairsift import SUPProjector

#: Just fewer rows than the 384 columns, where an estimate of the covariance is at its worst.
N_FIT = 380
N_TEST = 2000


def distortions(X, groups, seed):
    order = np.random.default_rng(seed).permutation(len(X))
    fit = order[:N_FIT]
    unseen = X[order[-N_TEST:]]
    transforms = {
        "default": SUPProjector().fit(X[fit], sensitive_features=groups[fit]).transform,
        "shrinkage=0": SUPProjector(shrinkage=0).fit(X[fit], sensitive_features=groups[fit]).transform,
        "LEACE": fit_leace(X[fit], groups[fit]),
    }
    return {name: distortion(unseen, transform(unseen)) for name, transform in transforms.items()}


def main():
    X, _, genders = biographies()
    means = mean_row([distortions(X, genders, seed) for seed in SEEDS])
    print_table(f"Distortion of unseen biographies after {N_FIT} are fitted, mean of three seeds", [means])


if __name__ == "__main__":
    main()
