"""The cases of ``spread.py``. Each loads its data, and returns a function from a seed to its figures.

They use public names only, so that they also run on another checkout of the package.
"""

from functools import partial

import numpy as np
from _best_probe import probe_scores
from _gendered_words import held_out_pairs, neutral_words
from _protocols import biographies, distortion, embed, folds, gap_of, leakage, tf_idf
from _real_tables import bank_task, credit_task, excerpt_task, german_task
from _tasks import acs_task, adult_task
from _word_vectors import gendered_ends, load_vectors
from adjustment import SETTINGS, TREES, adult_by_sex
from adjustment_scores import ODDS, PARITY, acs_sample, worst_gap
from adjustment_scores import adult_by_sex as adult_by_sex_task
from ear_curves import one_hot_rows, task_scores, tree_scores
from lightgbm import LGBMRegressor
from sae_words import as_rows, embed_pairs
from sae_words import measure as measure_pairs
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sup_words import similarity

from sklearn_fairsift import (
    EARTransformer,
    FairClassifier,
    FairQuantizer,
    FairRegressor,
    FairScoreClassifier,
    IterativeSifting,
    SAENeutralizer,
    SUPProjector,
    audit_embedding,
)
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.metrics import impact_ratio


def seeded(model, seed, **params):
    return clone(model).set_params(random_state=seed, **params)


def decisions(load, model, probe=False):
    """Accuracy and gap over the pooled test rows, and with ``probe`` the embedding's leakage."""
    task = load()
    X, y, groups, tested = task.X, task.y, task.groups, task.tested
    score = balanced_accuracy_score if model.class_weight else accuracy_score

    def run(seed):
        predicted, leaks = [], []
        for train, test in task.splits:
            fitted = seeded(model, seed, sensitive_columns=task.sensitive).fit(X.iloc[train], y[train])
            predicted.extend(fitted.predict(X.iloc[test]))
            if probe:
                leaks.append(leakage(fitted.transform(X), groups, y, train, test))
        figures = {
            "accuracy": score(y[tested], predicted),
            "gap": gap_of(y[tested], predicted, groups[tested]),
        }
        return figures | ({"leakage": np.mean(leaks)} if probe else {})

    return run


def sifted_text(n_rows=None):
    X, y, gender = tf_idf()
    rng = np.random.default_rng(0)
    splits = [
        (rng.permutation(train)[:n_rows] if n_rows else train, test) for train, test in folds(gender, y)
    ]

    def run(seed):
        predicted = np.empty_like(y)
        for train, test in splits:
            model = IterativeSifting(random_state=seed).fit(
                X[train], y[train], sensitive_features=gender[train]
            )
            predicted[test] = model.predict(X[test])
        return {"accuracy": accuracy_score(y, predicted), "gap": gap_of(y, predicted, gender)}

    return run


def sifted_with_sex_hidden():
    task = adult_task()
    is_known = np.random.default_rng(0).random(len(task.y)) < 0.05
    hidden = task.X.assign(sex=task.X["sex"].where(is_known))
    model = IterativeSifting(sensitive_columns=["sex"], missing_groups="ignore")

    def run(seed):
        predicted = cross_val_predict(seeded(model, seed), hidden, task.y, cv=task.splits)
        return {
            "accuracy": accuracy_score(task.y, predicted),
            "gap": gap_of(task.y, predicted, task.X["sex"]),
        }

    return run


def places():
    X, y, _, _ = adult_by_sex()
    train, test = folds(X["sex"], y)[0]
    model = FairClassifier(TREES, sensitive_columns=["sex"], min_ratio=0.9, selection_rate=0.2)

    def run(seed):
        chosen = seeded(model, seed).fit(X.iloc[train], y[train]).predict(X.iloc[test])
        ratio = impact_ratio(chosen, sensitive_features=X["sex"].to_numpy()[test])
        return {"precision": y[test][chosen == 1].mean(), "ratio": ratio}

    return run


def scores(load, constraint):
    task = load()
    train, test = task.splits[0]
    strata = task.y[test] if constraint == ODDS else np.zeros(len(test))
    model = FairScoreClassifier(TREES, sensitive_columns=task.sensitive, constraint=constraint, max_gap=0.02)

    def run(seed):
        fitted = seeded(model, seed).fit(task.X.iloc[train], task.y[train])
        score = fitted.predict_proba(task.X.iloc[test])[:, 1]
        return {"AUC": roc_auc_score(task.y[test], score), "gap": worst_gap(score, strata, task.groups[test])}

    return run


def hours():
    X, _, train, test = adult_by_sex()
    y = X.pop("hours-per-week").to_numpy()
    is_male = (X["sex"] == "Male").to_numpy()[test]
    model = FairRegressor(LGBMRegressor(**SETTINGS), sensitive_columns=["sex"], max_gap=0.02)

    def run(seed):
        predicted = seeded(model, seed).fit(X.iloc[train], y[train]).predict(X.iloc[test])
        distance = ks_2samp(predicted[is_male], predicted[~is_male]).statistic
        return {"R^2": r2_score(y[test], predicted), "gap": distance}

    return run


def quantized():
    X, y, train, test = adult_by_sex()

    def run(seed):
        quantizer = FairQuantizer(sensitive_columns=["sex"], random_state=seed).fit(X.iloc[train], y[train])
        Z = quantizer.transform(X)
        accuracy = clone(TREES).fit(Z[train], y[train]).score(Z[test], y[test])
        return {"accuracy": accuracy, "certified gap": quantizer.certified_gap_}

    return run


def erasure_figures(X, Z, groups, train, test):
    probes = probe_scores(Z, groups, train, test)
    return {
        "linear probe": probes["Linear"],
        "best probe": probes["Best"],
        "distortion": distortion(X[test], Z[test]),
    }


def erased_words(eraser, name, n_each):
    words, vectors = load_vectors(name)
    X, is_male, (fit, train, test) = gendered_ends(words, vectors, n_each)

    def run(seed):
        fitted = seeded(eraser, seed).fit(X[fit], sensitive_features=is_male[fit])
        Z = fitted.transform(X)
        word_sim = similarity(dict(zip(words, fitted.transform(vectors), strict=True)), "wordsim353")
        return {"WordSim": word_sim} | erasure_figures(X, Z, is_male, train, test)

    return run


def erased_biographies(eraser):
    X, y, gender = biographies()
    fit, train, test = np.split(np.random.default_rng(0).permutation(len(X)), [3800, 5400])

    def run(seed):
        Z = seeded(eraser, seed).fit(X[fit], sensitive_features=gender[fit]).transform(X)
        accuracy = task_scores(Z, y, gender, fit, test)["Accuracy"]
        return {"accuracy": accuracy} | erasure_figures(X, Z, gender, train, test)

    return run


def erased_within_professions(eraser):
    X, y, gender = biographies()
    fit, test = folds(gender, y)[0]

    def run(seed):
        fitted = seeded(eraser, seed, constraint=ODDS).fit(X[fit], y[fit], sensitive_features=gender[fit])
        task = task_scores(fitted.transform(X), y, gender, fit, test)
        report = audit_embedding(
            fitted, X[test], sensitive_features=gender[test], y=y[test], random_state=seed
        )
        return {
            "accuracy": task["Accuracy"],
            "gap": task["Gap"],
            "best probe": report.probe_after,
            "distortion": report.distortion,
        }

    return run


def erased_one_hot(is_labelled):
    X, y, is_male, (fit, train, test) = one_hot_rows()

    def run(seed):
        eraser = EARTransformer(random_state=seed)
        Z = eraser.fit(X[fit], y[fit] if is_labelled else None, sensitive_features=is_male[fit]).transform(X)
        trees = tree_scores(Z, y, is_male, train, test)
        return {
            "accuracy": trees["Task"],
            "best probe": trees["Trees"],
            "distortion": distortion(X[test], Z[test]),
        }

    return run


def neutralized_pairs():
    X, genders, pair_ids = as_rows(embed_pairs(load_gendered_pairs()))
    held_out, neutral = embed_pairs(held_out_pairs()), embed(neutral_words()[::5])

    def run(seed):
        sae = SAENeutralizer(random_state=seed).fit(X, sensitive_features=genders, pair_ids=pair_ids)
        return measure_pairs(sae.transform, held_out, neutral)

    return run


CASES = {
    "sifting, Adult": partial(decisions, adult_task, IterativeSifting(), probe=True),
    "sifting, ACSIncome": partial(decisions, acs_task, IterativeSifting()),
    "sifting, ACSIncome, given the group": partial(decisions, acs_task, IterativeSifting(filter_input=False)),
    "sifting, Bank": partial(decisions, bank_task, IterativeSifting(class_weight="balanced")),
    "sifting, German": partial(decisions, german_task, IterativeSifting()),
    "sifting, Credit": partial(decisions, credit_task, IterativeSifting()),
    "sifting, ACS excerpt": partial(decisions, excerpt_task, IterativeSifting()),
    "sifting, text": sifted_text,
    "sifting, text, 3,000 rows": partial(sifted_text, 3000),
    "sifting, Adult, 5% known": sifted_with_sex_hidden,
    "sifting, Adult, for_embedding": partial(
        decisions, adult_task, IterativeSifting.for_embedding(), probe=True
    ),
    "sifting, Adult, from_paper": partial(decisions, adult_task, IterativeSifting.from_paper(), probe=True),
    "sifting, ACSIncome, from_paper": partial(
        decisions, acs_task, IterativeSifting.from_paper(filter_input=True)
    ),
    "FairClassifier, Adult": partial(decisions, adult_task, FairClassifier(TREES, max_gap=0.03)),
    "FairClassifier, Adult, given the group": partial(
        decisions, adult_task, FairClassifier(TREES, max_gap=0.03, filter_input=False)
    ),
    "FairClassifier, ACSIncome": partial(decisions, acs_task, FairClassifier(TREES, max_gap=0.02)),
    "FairClassifier, Bank": partial(decisions, bank_task, FairClassifier(TREES, class_weight="balanced")),
    "FairClassifier, Adult, a fifth selected": places,
    "FairScoreClassifier, Adult, parity": partial(scores, adult_by_sex_task, PARITY),
    "FairScoreClassifier, Adult, odds": partial(scores, adult_by_sex_task, ODDS),
    "FairScoreClassifier, ACSIncome, parity": partial(scores, acs_sample, PARITY),
    "FairRegressor, Adult": hours,
    "FairQuantizer, Adult": quantized,
    "SUP, GloVe": partial(erased_words, SUPProjector(), "glove_6b_50d", 7500),
    "SUP, word2vec": partial(erased_words, SUPProjector(), "word2vec_googlenews_300d", 7171),
    "SUP, biographies": partial(erased_biographies, SUPProjector()),
    "SUP, biographies, equalized odds": partial(erased_within_professions, SUPProjector()),
    "EAR, GloVe": partial(erased_words, EARTransformer(), "glove_6b_50d", 7500),
    "EAR, word2vec": partial(erased_words, EARTransformer(), "word2vec_googlenews_300d", 7171),
    "EAR, biographies": partial(erased_biographies, EARTransformer()),
    "EAR, biographies, equalized odds": partial(erased_within_professions, EARTransformer()),
    "EAR, one-hot Adult": partial(erased_one_hot, is_labelled=False),
    "EAR, one-hot Adult, with y": partial(erased_one_hot, is_labelled=True),
    "SAE, gendered words": neutralized_pairs,
    "SAE, biographies": partial(erased_biographies, SAENeutralizer()),
}
