"""Word vectors, and the protocol for erasing gender from them."""

import numpy as np
from _protocols import data_dir
from sklearn.preprocessing import normalize


def load_vectors(name):
    """The words of a file in ``word_vectors``, and their vectors."""
    with np.load(data_dir() / "word_vectors" / f"{name}.npz") as file:
        return file["words"].tolist(), file["vectors"].astype(np.float32)


def gendered_ends(words, vectors, n_each=7500):
    """The vectors at each end of the cosine with he - she, whether each is male, and three sets of positions.

    The sets are in the proportion 9 : 4 : 2, to fit the eraser, to train the probes and to test them.
    """
    order = np.argsort(normalize(vectors) @ (vectors[words.index("he")] - vectors[words.index("she")]))
    ends = np.concatenate([order[:n_each], order[-n_each:]])
    shuffled = np.random.default_rng(0).permutation(len(ends))
    parts = np.split(shuffled, [len(ends) * 9 // 15, len(ends) * 13 // 15])
    return vectors[ends], np.repeat([0, 1], n_each), parts
