"""Word vectors, and the protocol for erasing gender from them."""

import numpy as np
from _protocols import data_dir, read_table
from scipy.stats import spearmanr
from sklearn.preprocessing import normalize

GLOVE = "glove_6b_50d"
WORD2VEC = "word2vec_googlenews_300d"
#: The words taken at each end of he - she. The word2vec file has too few, and is cut in half.
MAX_WORDS_EACH = 7500


def load_vectors(name):
    """The words of a file in ``word_vectors``, and their vectors."""
    with np.load(data_dir() / "word_vectors" / f"{name}.npz") as file:
        return file["words"].tolist(), file["vectors"].astype(np.float32)


def gendered_ends(words, vectors):
    """The vectors at each end of the cosine with he - she, whether each is male, and three sets of positions.

    The sets are in the proportion 9 : 4 : 2, to fit the eraser, to train the probes and to test them.
    """
    n_each = min(MAX_WORDS_EACH, len(words) // 2)
    direction = vectors[words.index("he")] - vectors[words.index("she")]
    order = np.argsort(normalize(vectors) @ direction)
    ends = np.concatenate([order[:n_each], order[-n_each:]])
    shuffled = np.random.default_rng(0).permutation(len(ends))
    parts = np.split(shuffled, [len(ends) * 9 // 15, len(ends) * 13 // 15])
    return vectors[ends], np.repeat([0, 1], n_each), parts


def similarity(words, vectors, ratings="wordsim353"):
    """Spearman's correlation of cosines with the human ratings, over the pairs that have vectors."""
    pairs = read_table(ratings, "word_vectors")
    sides = ["word1", "word2"]
    if all(word == word.lower() for word in words):
        pairs[sides] = pairs[sides].map(str.lower)
    positions = {word: position for position, word in enumerate(words)}
    pairs = pairs[pairs[sides].isin(words).all(axis=1)]
    first, second = (normalize(vectors[pairs[side].map(positions)]) for side in sides)
    return spearmanr((first * second).sum(axis=1), pairs["score"]).statistic
