"""Erase gender from GloVe and word2vec: fresh probes, word similarity and WEAT."""

import numpy as np
from _best_probe import PROBES, probe_accuracy
from _protocols import distortion, print_table
from _word_vectors import GLOVE, WORD2VEC, gendered_ends, load_vectors, similarity

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.datasets import load_weat
from sklearn_fairsift.metrics import seat

#: The association tests of Caliskan et al. 2017 that are about gender.
GENDER_WEATS = (6, 7, 8)


def report(name):
    words, vectors = load_vectors(name)
    X, is_male, (fit, train, test) = gendered_ends(words, vectors)

    def projector(**params):
        return SUPProjector(**params).fit(X[fit], sensitive_features=is_male[fit]).transform

    methods = {
        "none": np.asarray,
        "default": projector(),
        "oblique, q=10": projector(n_components=10),
        "orthogonal": projector(projection="orthogonal", method="pms"),
    }
    rows = []
    for method, transform in methods.items():
        Z = transform(X)
        edited = transform(vectors)
        row = {
            "Method": method,
            "Linear": probe_accuracy(PROBES["Linear"], Z, is_male, train, test),
            "Quadratic": probe_accuracy(PROBES["Quadratic"], Z, is_male, train, test),
            "Distortion": distortion(X[test], Z[test]),
            "WordSim": similarity(words, edited),
            "SimLex": similarity(words, edited, "simlex999"),
        }
        by_word = dict(zip(words, edited, strict=True))
        for number in GENDER_WEATS:
            row[f"WEAT {number}"] = seat(load_weat(number), by_word).effect_size
        rows.append(row)
    print_table(f"{name}: {len(X) // 2} words at each end of he - she", rows)


if __name__ == "__main__":
    report(GLOVE)
    report(WORD2VEC)
