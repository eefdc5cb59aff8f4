"""What fresh probes read after EARTransformer, and what it costs, as max_advantage falls, beside LEACE."""

import numpy as np
import pandas as pd
from _best_probe import erasure_figures, probe_accuracy
from _leace import fit_leace
from _protocols import (
    SEEDS,
    accuracy_and_gap,
    adult,
    biographies,
    biography_split,
    distortion,
    folds,
    mean_row,
    print_table,
    run_parts,
    share_kept,
    shuffled_split,
)
from _tasks import TREES, seeded
from _word_vectors import GLOVE, WORD2VEC, gendered_ends, load_vectors, similarity
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import scale

from sklearn_fairsift import EARTransformer, SUPProjector, audit_embedding

#: Three of MiniLM's columns are constant but for rounding error, which is far below this.
MIN_COLUMN_STD = 1e-6


def neighbors_kept(before, after):
    """The share of each row's ten nearest rows, by cosine, that are still so."""
    search = NearestNeighbors(n_neighbors=10, metric="cosine")
    old, new = (search.fit(Z).kneighbors(return_distance=False) for Z in (before, after))
    return share_kept(old, new)


def leace(X, groups):
    """LEACE on the columns that vary. The others are zeroed, or a probe would read the groups there."""
    varies = X.std(axis=0) > MIN_COLUMN_STD
    erase = fit_leace(X[:, varies], groups)

    def transform(rows):
        edited = np.zeros_like(rows)
        edited[:, varies] = erase(rows[:, varies])
        return edited

    return transform


def fit_ear(X, groups, seeds, y=None, **params):
    """Each seed's ``transform``."""
    transforms = []
    for seed in seeds:
        eraser = EARTransformer(random_state=seed, **params).fit(X, y, sensitive_features=groups)
        print(f"{params}, seed {seed}: {eraser.stage_}, advantage_ {eraser.advantage_:.3f}")
        transforms.append(eraser.transform)
    return transforms


def baselines(X, groups):
    return {"unedited": [np.asarray], "LEACE": [leace(X, groups)]}


def report(title, edits, measure):
    """A row for each edit: the mean of ``measure`` over its transforms."""
    rows = [{"edit": name, **mean_row(map(measure, transforms))} for name, transforms in edits.items()]
    print_table(title, rows)


def embedding_figures(X, Z, groups, train, test):
    return erasure_figures(X, Z, groups, train, test) | {
        "vote": probe_accuracy([KNeighborsClassifier(15)], Z, groups, train, test),
        "kept": neighbors_kept(X[test], Z[test]),
    }


def task_figures(Z, y, groups, train, test):
    predicted = LogisticRegression(C=10, max_iter=2000).fit(Z[train], y[train]).predict(Z[test])
    return accuracy_and_gap(y[test], predicted, groups[test])


def erase_from_words(name):
    words, vectors = load_vectors(name)
    X, is_male, (fit, train, test) = gendered_ends(words, vectors)

    def measure(transform):
        figures = embedding_figures(X, transform(X), is_male, train, test)
        return figures | {"WordSim": similarity(words, transform(vectors))}

    edits = baselines(X[fit], is_male[fit])
    edits["max_advantage=1/3"] = fit_ear(X[fit], is_male[fit], SEEDS, max_distortion=None)
    report(name, edits, measure)


def words():
    erase_from_words(GLOVE)
    erase_from_words(WORD2VEC)


def curve():
    """The biographies at each ``max_advantage``. Only its default, 1/3, has three seeds."""
    X, y, genders = biographies()
    fit, train, test = biography_split(len(X))

    def measure(transform):
        Z = transform(X)
        accuracy = task_figures(Z, y, genders, fit, test)["accuracy"]
        return embedding_figures(X, Z, genders, train, test) | {"accuracy": accuracy}

    def ear(seeds=(0,), **params):
        return fit_ear(X[fit], genders[fit], seeds, **params)

    edits = baselines(X[fit], genders[fit]) | {
        "max_advantage=None": ear(max_advantage=None),
        "max_advantage=0.45": ear(max_advantage=0.45, max_distortion=None),
        "max_advantage=1/3": ear(SEEDS, max_distortion=None),
        "max_advantage=0.2": ear(max_advantage=0.2, max_distortion=None),
        'auxiliary="mlp"': ear(auxiliary="mlp"),
    }
    report("Biographies", edits, measure)


def erase_within_professions(eraser, seed):
    """Two folds of the biographies fit the eraser and the task. The audit and the figures of the third."""
    X, y, genders = biographies()
    fit, test = folds(genders, y)[0]
    eraser = seeded(eraser, seed, constraint="equalized_odds")
    eraser.fit(X[fit], y[fit], sensitive_features=genders[fit])
    audit = audit_embedding(eraser, X[test], sensitive_features=genders[test], y=y[test], random_state=seed)
    figures = task_figures(eraser.transform(X), y, genders, fit, test)
    return audit, figures | {"best probe": audit.probe_after, "distortion": audit.distortion}


def within():
    rows = []
    for eraser in (SUPProjector(), EARTransformer()):
        audit, figures = erase_within_professions(eraser, seed=0)
        rows.append({"edit": type(eraser).__name__, **figures, "overall probe": audit.overall_after})
    X, y, genders = biographies()
    fit, test = folds(genders, y)[0]
    unedited = {
        "edit": "unedited",
        **task_figures(X, y, genders, fit, test),
        "best probe": audit.probe_before,
    }
    title = f"Biographies under equalized odds (standard error {audit.standard_error:.3f})"
    print_table(title, [unedited, *rows])


def one_hot_rows():
    """Adult without sex and race, its label, who is male, and the rows that fit, train probes and test."""
    table, y, sensitive = adult(all_races=True)
    features = table.drop(columns=sensitive)
    numbers = features.select_dtypes("number").columns
    features[numbers] = scale(features[numbers])
    X = pd.get_dummies(features).to_numpy(float)
    fit, train, test, _ = shuffled_split(len(X), [10_000, 7000, 4000])
    return X, y, (table["sex"] == "Male").to_numpy(), (fit, train, test)


def one_hot_figures(X, Z, y, is_male, train, test):
    """LightGBM's accuracy on the label and balanced accuracy on sex, from Z, which is the edit of X."""
    probe = clone(TREES).set_params(class_weight="balanced").fit(Z[train], is_male[train])
    return {
        "accuracy": clone(TREES).fit(Z[train], y[train]).score(Z[test], y[test]),
        "best probe": balanced_accuracy_score(is_male[test], probe.predict(Z[test])),
        "distortion": distortion(X[test], Z[test]),
    }


def one_hot():
    X, y, is_male, (fit, train, test) = one_hot_rows()

    def measure(transform):
        Z = transform(X)
        return one_hot_figures(X, Z, y, is_male, train, test) | {"kept": neighbors_kept(X[test], Z[test])}

    edits = baselines(X[fit], is_male[fit]) | {
        "max_advantage=None": fit_ear(X[fit], is_male[fit], seeds=[0], max_advantage=None),
        "default": fit_ear(X[fit], is_male[fit], SEEDS),
        "default, with y": fit_ear(X[fit], is_male[fit], SEEDS, y=y[fit]),
    }
    report("Adult, one-hot", edits, measure)


if __name__ == "__main__":
    run_parts(__doc__, curve, words, one_hot, within)
