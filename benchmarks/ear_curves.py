"""What fresh probes read after EARTransformer, and what it costs, beside a projection and the network.

Name some of glove, word2vec, biographies, within and adult to run those parts only.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from _protocols import adult, biographies, cpu_seconds, distortion, folds, group_codes, leakage, print_table
from _word_vectors import gendered_ends, load_vectors
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sup_words import similarity

from sklearn_fairsift import EARTransformer
from sklearn_fairsift.metrics import max_equalized_odds_difference

PROBES = {
    "Linear": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "MLP": make_pipeline(StandardScaler(), MLPClassifier((128,), max_iter=1000, random_state=0)),
    "SVM": make_pipeline(StandardScaler(), SVC()),
    "Trees": make_pipeline(PCA(50, random_state=0), HistGradientBoostingClassifier(random_state=0)),
}
#: Each setting's parameters, and the seeds that its figures are the mean over.
SETTINGS = {
    "none": ({"strength": 0}, [0]),
    "linear": ({"auxiliary": "linear"}, [0]),
    "default": ({}, [0, 1, 2]),
    "strength=3": ({"strength": 3}, [0, 1, 2]),
    "mlp": ({"auxiliary": "mlp"}, [0]),
}


def neighbors_kept(before, after):
    """The share of each row's ten nearest rows, by cosine, that are still so."""
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    old, new = (search.fit(Z).kneighbors(return_distance=False) for Z in (before, after))
    return np.mean([np.isin(a, b).mean() for a, b in zip(old, new, strict=True)])


def compare(title, X, y, groups, parts, measure, *, n_seeds=3, **shared):
    """Fit each setting on the first part of the rows. ``measure`` takes the eraser and its output."""
    fit, _, test = parts
    rows = []
    for name, (parameters, seeds) in SETTINGS.items():
        runs = []
        for seed in seeds[:n_seeds]:
            ear = EARTransformer(random_state=seed, **parameters, **shared)
            _, seconds = cpu_seconds(partial(ear.fit, X[fit], y[fit], sensitive_features=groups[fit]))
            Z = ear.transform(X)
            cost = {"Distortion": distortion(X[test], Z[test]), "Kept": neighbors_kept(X[test], Z[test])}
            runs.append(measure(ear, Z) | cost | {"Time": seconds})
        rows.append({"Setting": name, **pd.DataFrame(runs).mean()})
    network_seconds = rows[-1]["Time"]
    rows = [row | {"Time": row["Time"] / network_seconds} for row in rows]
    print_table(f"{title}: {len(fit)} rows fit, {len(test)} test; mlp took {network_seconds:.0f} s", rows)


def probe_scores(Z, groups, train, test):
    scores = {
        name: probe.fit(Z[train], groups[train]).score(Z[test], groups[test])
        for name, probe in PROBES.items()
    }
    return scores | {"Best": max(scores.values())}


def task_scores(Z, y, groups, fit, test):
    predicted = LogisticRegression(C=10, max_iter=2000).fit(Z[fit], y[fit]).predict(Z[test])
    gap = max_equalized_odds_difference(y[test], predicted, sensitive_features=groups[test])
    return {"Accuracy": np.mean(predicted == y[test]), "Gap": gap}


def word_vectors(name, n_each):
    words, vectors = load_vectors(name)
    X, is_male, parts = gendered_ends(words, vectors, n_each)

    def measure(ear, Z):
        by_word = dict(zip(words, ear.transform(vectors), strict=True))
        return probe_scores(Z, is_male, *parts[1:]) | {"WordSim": similarity(by_word, "wordsim353")}

    compare(f"{name}, {n_each} words at each end of he - she", X, is_male, is_male, parts, measure)


def all_of_gender():
    X, y, genders = biographies()
    fit, train, test = parts = np.split(np.random.default_rng(0).permutation(len(X)), [3800, 5400])
    chance = pd.Series(genders[test]).value_counts(normalize=True).max()

    def measure(ear, Z):
        return probe_scores(Z, genders, train, test) | task_scores(Z, y, genders, fit, test)

    compare(f"Biographies, demographic parity (chance {chance:.3f})", X, y, genders, parts, measure)


def within_classes(title, X, y, groups):
    """Fit on two folds of three, with one seed, and score the third. The probe trains on most of that."""
    fit, held_out = folds(groups, y)[0]
    train, test = (held_out[part] for part in folds(groups[held_out], y[held_out])[0])

    def measure(ear, Z):
        return {"Leakage": leakage(Z, groups, y, train, test)} | task_scores(Z, y, groups, fit, held_out)

    parts, constraint = (fit, train, held_out), "equalized_odds"
    compare(f"{title}, equalized odds", X, y, groups, parts, measure, n_seeds=1, constraint=constraint)


def one_hot_adult():
    table, y, sensitive = adult()
    X = StandardScaler().fit_transform(pd.get_dummies(table.drop(columns=sensitive)).astype(float))
    within_classes("Adult, one-hot", X, y, group_codes(table[sensitive]))


PARTS = {
    "glove": lambda: word_vectors("glove_6b_50d", 7500),
    "word2vec": lambda: word_vectors("word2vec_googlenews_300d", 7171),
    "biographies": all_of_gender,
    "within": lambda: within_classes("Biographies", *biographies()),
    "adult": one_hot_adult,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
