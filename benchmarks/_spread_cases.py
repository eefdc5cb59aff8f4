"""The cases of ``spread.py``. Each is a function from a seed to its figures.

They use public names only, so that they also run on another checkout of the package.
"""

from functools import partial

import numpy as np
from _best_probe import erasure_figures
from _protocols import accuracy_and_gap, biographies, biography_split, folds, tf_idf
from _real_tables import bank_task, credit_task, excerpt_task, german_task
from _tasks import (
    TREES,
    acs_task,
    adult_by_sex_in_one_split,
    adult_task,
    evaluate,
    fit_splits,
    predict_splits,
    seeded,
)
from _word_vectors import GLOVE, WORD2VEC, gendered_ends, load_vectors, similarity
from adjustment import fair_regression_figures, hours_task
from adjustment_scores import ODDS, PARITY, acs_sample, adult_fold, fair_scores, score_figures
from ear_curves import erase_within_professions, one_hot_figures, one_hot_rows, task_figures
from sae_words import embed_pairs, held_out_figures
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict

from sklearn_fairsift import (
    EARTransformer,
    FairClassifier,
    FairQuantizer,
    IterativeSifting,
    SAENeutralizer,
    SUPProjector,
)
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.metrics import impact_ratio


def decisions(load, model, seed, probe=False):
    figures, _ = evaluate(load(), model, seed, probe)
    return figures


def sifted_text(seed, n_rows=None):
    X, y, genders = tf_idf()
    rng = np.random.default_rng(0)
    predicted = np.empty_like(y)
    for train, test in folds(genders, y):
        if n_rows:
            train = rng.permutation(train)[:n_rows]
        model = IterativeSifting(random_state=seed).fit(X[train], y[train], sensitive_features=genders[train])
        predicted[test] = model.predict(X[test])
    return accuracy_and_gap(y, predicted, genders)


def sifted_with_sex_hidden(seed, known_share=0.05):
    task = adult_task()
    is_known = np.random.default_rng(0).random(len(task.y)) < known_share
    hidden = task.X.assign(sex=task.X["sex"].where(is_known))
    model = IterativeSifting(sensitive_columns=["sex"], missing_groups="ignore", random_state=seed)
    predicted = cross_val_predict(model, hidden, task.y, cv=task.splits)
    return accuracy_and_gap(task.y, predicted, task.X["sex"])


def fifth_selected(seed):
    task = adult_fold()
    model = FairClassifier(TREES, min_ratio=0.9, selection_rate=0.2)
    selected = predict_splits(task, fit_splits(task, model, seed), task.X)
    return {
        "precision": task.y[task.tested][selected == 1].mean(),
        "ratio": impact_ratio(selected, sensitive_features=task.groups[task.tested]),
    }


def scores(load, constraint, seed):
    task = load()
    figures = score_figures(task, constraint, fair_scores(task, constraint, seed))
    return {"AUC": figures["AUC"], "gap": figures["gap"]}


def hours(seed):
    return fair_regression_figures(hours_task(), seed)


def quantized(seed):
    task = adult_by_sex_in_one_split()
    [(train, test)] = task.splits
    [quantizer] = fit_splits(task, FairQuantizer(), seed)
    Z = quantizer.transform(task.X)
    accuracy = clone(TREES).fit(Z[train], task.y[train]).score(Z[test], task.y[test])
    return {"accuracy": accuracy, "certified gap": quantizer.certified_gap_}


def erased_words(eraser, name, seed):
    words, vectors = load_vectors(name)
    X, is_male, (fit, train, test) = gendered_ends(words, vectors)
    fitted = seeded(eraser, seed).fit(X[fit], sensitive_features=is_male[fit])
    word_sim = similarity(words, fitted.transform(vectors))
    return {"WordSim": word_sim} | erasure_figures(X, fitted.transform(X), is_male, train, test)


def erased_biographies(eraser, seed):
    X, y, genders = biographies()
    fit, train, test = biography_split(len(X))
    Z = seeded(eraser, seed).fit(X[fit], sensitive_features=genders[fit]).transform(X)
    accuracy = task_figures(Z, y, genders, fit, test)["accuracy"]
    return {"accuracy": accuracy} | erasure_figures(X, Z, genders, train, test)


def erased_within_professions(eraser, seed):
    _, figures = erase_within_professions(eraser, seed)
    return figures


def erased_one_hot(seed, with_y):
    X, y, is_male, (fit, train, test) = one_hot_rows()
    eraser = EARTransformer(random_state=seed)
    eraser.fit(X[fit], y[fit] if with_y else None, sensitive_features=is_male[fit])
    return one_hot_figures(X, eraser.transform(X), y, is_male, train, test)


def neutralized_pairs(seed):
    X, genders, pair_ids = embed_pairs(load_gendered_pairs())
    sae = SAENeutralizer(random_state=seed).fit(X, sensitive_features=genders, pair_ids=pair_ids)
    return held_out_figures(sae.transform)


CASES = {
    "sifting, Adult": partial(decisions, adult_task, IterativeSifting(), probe=True),
    "sifting, ACSIncome": partial(decisions, acs_task, IterativeSifting()),
    "sifting, ACSIncome, given the group": partial(decisions, acs_task, IterativeSifting(filter_input=False)),
    "sifting, Bank": partial(decisions, bank_task, IterativeSifting(class_weight="balanced")),
    "sifting, German": partial(decisions, german_task, IterativeSifting()),
    "sifting, Credit": partial(decisions, credit_task, IterativeSifting()),
    "sifting, ACS excerpt": partial(decisions, excerpt_task, IterativeSifting()),
    "sifting, text": sifted_text,
    "sifting, text, 3,000 rows": partial(sifted_text, n_rows=3000),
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
    "FairClassifier, Adult, a fifth selected": fifth_selected,
    "FairScoreClassifier, Adult, parity": partial(scores, adult_fold, PARITY),
    "FairScoreClassifier, Adult, odds": partial(scores, adult_fold, ODDS),
    "FairScoreClassifier, ACSIncome, parity": partial(scores, acs_sample, PARITY),
    "FairRegressor, Adult": hours,
    "FairQuantizer, Adult": quantized,
    "SUP, GloVe": partial(erased_words, SUPProjector(), GLOVE),
    "SUP, word2vec": partial(erased_words, SUPProjector(), WORD2VEC),
    "SUP, biographies": partial(erased_biographies, SUPProjector()),
    "SUP, biographies, equalized odds": partial(erased_within_professions, SUPProjector()),
    "EAR, GloVe": partial(erased_words, EARTransformer(), GLOVE),
    "EAR, word2vec": partial(erased_words, EARTransformer(), WORD2VEC),
    "EAR, biographies": partial(erased_biographies, EARTransformer()),
    "EAR, biographies, equalized odds": partial(erased_within_professions, EARTransformer()),
    "EAR, one-hot Adult": partial(erased_one_hot, with_y=False),
    "EAR, one-hot Adult, with y": partial(erased_one_hot, with_y=True),
    "SAE, gendered words": neutralized_pairs,
    "SAE, biographies": partial(erased_biographies, SAENeutralizer()),
}
