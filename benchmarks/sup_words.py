"""Erase gender from GloVe and word2vec: fresh probes, word similarity and WEAT."""

import pandas as pd
from _best_probe import probe_scores
from _protocols import data_dir, distortion, print_table
from _word_vectors import gendered_ends, load_vectors
from scipy.stats import spearmanr
from sklearn.preprocessing import normalize

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.datasets import load_weat
from sklearn_fairsift.metrics import seat


def similarity(vectors, name):
    """Spearman's correlation of cosines with the human ratings, over the pairs that have vectors."""
    pairs = pd.read_csv(data_dir() / "word_vectors" / f"{name}.csv.gz")
    words = pairs[["word1", "word2"]]
    if all(word == word.lower() for word in vectors):
        words = words.map(str.lower)
    known = words.map(vectors.__contains__).all(axis=1)
    first, second = (normalize([vectors[word] for word in words[side][known]]) for side in words)
    return spearmanr((first * second).sum(axis=1), pairs["score"][known]).statistic


def report(name):
    words, vectors = load_vectors(name)
    n_each = min(7500, len(words) // 2)
    X, is_male, (fit, train, test) = gendered_ends(words, vectors, n_each)

    def fitted(**parameters):
        return SUPProjector(**parameters).fit(X[fit], sensitive_features=is_male[fit]).transform

    methods = {
        "none": lambda rows: rows,
        "default": fitted(),
        "oblique, q=10": fitted(n_components=10),
        "orthogonal": fitted(projection="orthogonal", method="pms"),
    }
    rows = []
    for method, transform in methods.items():
        Z, by_word = transform(X), dict(zip(words, transform(vectors), strict=True))
        scores = probe_scores(Z, is_male, train, test, ["Linear", "Quadratic"])
        row = {"Method": method, "Linear": scores["Linear"], "Quadratic": scores["Quadratic"]}
        row["Distortion"] = distortion(X[test], Z[test])
        row |= {"WordSim": similarity(by_word, "wordsim353"), "SimLex": similarity(by_word, "simlex999")}
        rows.append(row | {f"WEAT {n}": seat(load_weat(n), by_word).effect_size for n in (6, 7, 8)})
    print_table(f"{name}: {n_each} words at each end of he - she", rows)

    by_word = dict(zip(words, vectors, strict=True))
    effects = {key: seat(lists, by_word, missing="drop").effect_size for key, lists in load_weat().items()}
    return {"Vectors": name, **{key.removeprefix("weat"): effect for key, effect in effects.items()}}


if __name__ == "__main__":
    print_table("WEAT effect sizes", [report(name) for name in ("glove_6b_50d", "word2vec_googlenews_300d")])
