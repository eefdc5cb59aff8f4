"""What fresh probes read after EARTransformer at each strength, and what it costs, beside LEACE."""

from functools import partial

import numpy as np
import pandas as pd
from _leace import fit_leace
from _protocols import adult, biographies, cpu_seconds, distortion, folds, group_codes, leakage, print_table
from _word_vectors import gendered_ends, load_vectors
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sup_words import similarity

from sklearn_fairsift import EARTransformer
from sklearn_fairsift.metrics import max_equalized_odds_difference

PROBES = {
    "Linear": LogisticRegression(max_iter=1000),
    "MLP": MLPClassifier((128,), max_iter=1000, random_state=0),
    "RBF SVM": SVC(),
}
PEERS = {"none": lambda X, y, groups: np.asarray, "LEACE": lambda X, y, groups: fit_leace(X, groups)}


def fit_ear(X, y, groups, **parameters):
    return EARTransformer(random_state=0, **parameters).fit(X, y, sensitive_features=groups).transform


def curve(constraint="demographic_parity", prefix="EAR"):
    """A way to fit each setting, by name."""
    fit = partial(fit_ear, constraint=constraint)
    strengths = {f"{prefix} {strength}": partial(fit, strength=strength) for strength in (0.3, 1, 3)}
    return {f"{prefix} linear": partial(fit, auxiliary="linear"), **strengths}


def probe_scores(Z, groups, train, test):
    return {
        name: make_pipeline(StandardScaler(), probe).fit(Z[train], groups[train]).score(Z[test], groups[test])
        for name, probe in PROBES.items()
    }


def word_vectors(name, n_each):
    words, vectors = load_vectors(name)
    X, is_male, (fit, train, test) = gendered_ends(words, vectors, n_each)
    rows = []
    for method, fit_method in (PEERS | curve()).items():
        transform, seconds = cpu_seconds(partial(fit_method, X[fit], None, is_male[fit]))
        Z, by_word = transform(X), dict(zip(words, transform(vectors), strict=True))
        rows.append(
            {
                "Method": method,
                **probe_scores(Z, is_male, train, test),
                "Distortion": distortion(X[test], Z[test]),
                "WordSim": similarity(by_word, "wordsim353"),
                "SimLex": similarity(by_word, "simlex999"),
                "Fit (s)": round(seconds),
            }
        )
    print_table(f"{name}: {n_each} words at each end of he - she", rows)


def task(title, X, y, groups, methods, measure_leak):
    """Fit on two folds of three and score the third. Probes train on two thirds of that one."""
    fit, held_out = folds(groups, y)[0]
    train, test = (held_out[part] for part in folds(groups[held_out], y[held_out])[0])
    rows = []
    for method, fit_method in methods.items():
        transform, seconds = cpu_seconds(partial(fit_method, X[fit], y[fit], groups[fit]))
        Z = transform(X)
        predicted = LogisticRegression(C=10, max_iter=2000).fit(Z[fit], y[fit]).predict(Z[held_out])
        rows.append(
            {
                "Method": method,
                **measure_leak(Z, train, test),
                "Distortion": distortion(X[held_out], Z[held_out]),
                "Accuracy": np.mean(predicted == y[held_out]),
                "Gap": max_equalized_odds_difference(
                    y[held_out], predicted, sensitive_features=groups[held_out]
                ),
                "Fit (s)": round(seconds),
            }
        )
    print_table(f"{title}: {len(fit)} rows fit, {len(held_out)} held out", rows)


def within_classes(title, X, y, groups):
    def measure_leak(Z, train, test):
        return {"Leakage given y": leakage(Z, groups, y, train, test)}

    task(f"{title}, equalized odds", X, y, groups, PEERS | curve("equalized_odds"), measure_leak)


def main():
    word_vectors("glove_6b_50d", 7500)
    word_vectors("word2vec_googlenews_300d", 7171)

    X, y, genders = biographies()
    chance = pd.Series(genders).value_counts(normalize=True).max()
    title = f"Biographies, demographic parity (chance {chance:.3f})"
    task(title, X, y, genders, PEERS | curve(), lambda Z, *parts: probe_scores(Z, genders, *parts))
    within_classes("Biographies", X, y, genders)

    table, y, sensitive = adult()
    X = StandardScaler().fit_transform(pd.get_dummies(table.drop(columns=sensitive)).astype(float))
    within_classes("Adult, one-hot", X, y, group_codes(table[sensitive]))


if __name__ == "__main__":
    main()
