"""What fresh probes read after EARTransformer, and what it costs, as max_advantage falls, beside LEACE.

Name some of biographies, glove, word2vec, within and adult to run those parts only.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from _best_probe import probe_scores
from _leace import fit_leace
from _protocols import adult, biographies, cpu_seconds, distortion, folds, print_table
from _word_vectors import gendered_ends, load_vectors
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from sup_words import similarity

from sklearn_fairsift import EARTransformer, SUPProjector, audit_embedding
from sklearn_fairsift.metrics import max_equalized_odds_difference

GENTLE, DEFAULT = "max_advantage=None", "default"


def neighbors_kept(before, after):
    """The share of each row's ten nearest rows, by cosine, that are still so."""
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    old, new = (search.fit(Z).kneighbors(return_distance=False) for Z in (before, after))
    return np.mean([np.isin(a, b).mean() for a, b in zip(old, new, strict=True)])


def leace(X, groups):
    """LEACE on the columns that vary. The dead ones are zeroed, or a probe would read the groups there."""
    is_live = X.std(axis=0) > 1e-6
    erase = fit_leace(X[:, is_live], groups)

    def transform(rows):
        edited = np.zeros_like(rows)
        edited[:, is_live] = erase(rows[:, is_live])
        return edited

    return transform


def compare(title, X, groups, parts, measure, settings):
    """Fit on the first part of the rows. ``measure`` takes the map, and its output for all the rows.

    ``settings`` are EARTransformer's. The default's figures are means over three seeds.
    """
    fit, _, test = parts
    EARTransformer(max_advantage=None, max_iter=1).fit(X[fit][:200], sensitive_features=groups[fit][:200])

    def figures(transform):
        Z = transform(X)
        return measure(transform, Z) | {"Distortion": distortion(X[test], Z[test])}, Z[test]

    def run(parameters, seed):
        given = parameters.pop("y", None)
        ear = EARTransformer(random_state=seed, **parameters)
        seconds = cpu_seconds(partial(ear.fit, X[fit], given, sensitive_features=groups[fit]))[1]
        print(f"{parameters}, seed {seed}: {ear.stage_}, advantage_ {ear.advantage_:.3f}, {seconds:.1f} s")
        found, Z = figures(ear.transform)
        return found | {"Kept": neighbors_kept(X[test], Z), "Time": seconds}

    rows = []
    for name, transform in {"unedited": np.asarray, "LEACE": leace(X[fit], groups[fit])}.items():
        found, Z = figures(transform)
        rows.append({"Edit": name, **found, "Kept": neighbors_kept(X[test], Z)})
    for name, parameters in ({GENTLE: {"max_advantage": None}} | settings).items():
        runs = [run(dict(parameters), seed) for seed in range(3 if name.startswith(DEFAULT) else 1)]
        rows.append({"Edit": name, **pd.DataFrame(runs).mean()})
    rows[2:] = [row | {"Time": row["Time"] / rows[2]["Time"]} for row in rows[2:]]
    print_table(f"{title}: {len(fit)} rows fit, {len(test)} test", rows)


def curve(*limits):
    return {
        DEFAULT if a == 1 / 3 else f"max_advantage={a}": {"max_advantage": a, "max_distortion": None}
        for a in limits
    }


def task_scores(Z, y, groups, fit, test):
    predicted = LogisticRegression(C=10, max_iter=2000).fit(Z[fit], y[fit]).predict(Z[test])
    gap = max_equalized_odds_difference(y[test], predicted, sensitive_features=groups[test])
    return {"Accuracy": np.mean(predicted == y[test]), "Gap": gap}


def word_vectors(name, n_each):
    words, vectors = load_vectors(name)
    X, is_male, parts = gendered_ends(words, vectors, n_each)

    def measure(transform, Z):
        by_word = dict(zip(words, transform(vectors), strict=True))
        return probe_scores(Z, is_male, *parts[1:]) | {"WordSim": similarity(by_word, "wordsim353")}

    compare(name, X, is_male, parts, measure, curve(1 / 3))


def all_of_gender():
    X, y, genders = biographies()
    fit, train, test = parts = np.split(np.random.default_rng(0).permutation(len(X)), [3800, 5400])

    def measure(transform, Z):
        return probe_scores(Z, genders, train, test) | {
            "Task": task_scores(Z, y, genders, fit, test)["Accuracy"]
        }

    settings = curve(0.45, 1 / 3, 0.2) | {'auxiliary="mlp"': {"auxiliary": "mlp"}}
    compare("Biographies", X, genders, parts, measure, settings)


def within_professions():
    """Two folds of three fit the eraser and the task, and audit_embedding probes the third."""
    X, y, genders = biographies()
    (fit, test), rows = folds(genders, y)[0], []
    within = {"constraint": "equalized_odds", "random_state": 0}
    for eraser in SUPProjector(**within), EARTransformer(**within):
        Z = eraser.fit(X[fit], y[fit], sensitive_features=genders[fit]).transform(X)
        report = audit_embedding(eraser, X[test], sensitive_features=genders[test], y=y[test], random_state=0)
        rows = rows or [
            {"Edit": "unedited", "Within": report.probe_before, **task_scores(X, y, genders, fit, test)}
        ]
        probes = {
            "Within": report.probe_after,
            "Overall": report.overall_after,
            "Distortion": report.distortion,
        }
        rows.append({"Edit": type(eraser).__name__, **probes, **task_scores(Z, y, genders, fit, test)})
    print_table(f"Biographies under equalized odds (standard error {report.standard_error:.3f})", rows)


def one_hot_rows():
    """Adult without sex and race, its label, who is male, and the rows that fit, train probes and test."""
    table, y, sensitive = adult(all_races=True)
    features = table.drop(columns=sensitive)
    numbers = features.select_dtypes("number").columns
    features[numbers] = scale(features[numbers])
    X, is_male = pd.get_dummies(features).to_numpy(float), (table["sex"] == "Male").to_numpy()
    return X, y, is_male, np.split(np.random.default_rng(0).permutation(len(X))[:21_000], [10_000, 17_000])


def tree_scores(Z, y, is_male, train, test):
    probe, task = (LGBMClassifier(n_jobs=1, verbose=-1, class_weight=w) for w in ("balanced", None))
    guesses = probe.fit(Z[train], is_male[train]).predict(Z[test])
    accuracy = task.fit(Z[train], y[train]).score(Z[test], y[test])
    return {"Trees": balanced_accuracy_score(is_male[test], guesses), "Task": accuracy}


def one_hot_adult():
    X, y, is_male, parts = one_hot_rows()
    fit, train, test = parts

    def measure(transform, Z):
        return tree_scores(Z, y, is_male, train, test)

    compare("Adult, one-hot", X, is_male, parts, measure, {DEFAULT: {}, f"{DEFAULT}, with y": {"y": y[fit]}})


PARTS = {
    "glove": lambda: word_vectors("glove_6b_50d", 7500),
    "word2vec": lambda: word_vectors("word2vec_googlenews_300d", 7171),
    "biographies": all_of_gender,
    "within": within_professions,
    "adult": one_hot_adult,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
