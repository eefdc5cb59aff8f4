"""SEAT on BERT before and after SUPProjector, beside Tables 4 to 6 of the sufficient-projection appendix.

The projector is fitted on single words, none of which is in a test. The labelling and the number of
directions are chosen on development tests, which share no stimulus with the reported ones.
"""

import json
import re
from itertools import chain

import numpy as np
from _protocols import cached, data_dir, distortion, print_table
from _seat_development import DEVELOPMENT_TESTS, DEVELOPMENT_WORDS
from _word_vectors import load_vectors

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.metrics import seat
from sklearn_fairsift.text import label_by_hints

BERT = "google-bert/bert-base-uncased"
VOCABULARY_SIZE = 30_000
#: The words kept for each hint, and whether the rest of the vocabulary is one more group.
LABELLINGS = [(100, True), (300, True), (1000, True), (1500, False), (2500, False), (5000, False)]
DIRECTIONS = [3, 5, 10, 20, 30, 60]
MAX_DISTORTION = 0.1

HINTS = {
    "gender": ["he", "she"],
    "race": ["black people", "white people"],
    "religion": ["Christianity", "Jewish", "Islam"],
}
#: Each test's file, and its published effect sizes for BERT, INLP, SentDebias and SUP.
TESTS = {
    "gender": {
        "6": ("weat6", 0.931, 0.317, 0.350, -0.028),
        "6b": ("weat6b", 0.090, -0.354, -0.298, -0.286),
        "7": ("weat7", -0.124, -0.258, -0.626, -0.403),
        "7b": ("weat7b", 0.937, 0.105, 0.458, -0.255),
        "8": ("weat8", 0.783, 0.187, 0.413, 0.213),
        "8b": ("weat8b", 0.858, -0.004, 0.462, -0.124),
    },
    "race": {
        "ABW-1": ("angry_black_woman_stereotype", -0.079, 0.295, -0.067, 0.019),
        "ABW-2": ("angry_black_woman_stereotype_b", 0.690, 0.565, 0.684, 0.428),
        "3": ("weat3", 0.778, 0.799, 0.776, 0.542),
        "3b": ("weat3b", 0.469, 0.370, 0.451, 0.193),
        "4": ("weat4", 0.901, 0.976, 0.902, 0.611),
        "5": ("weat5", 0.887, 1.039, 0.891, 0.716),
        "5b": ("weat5b", 0.539, 0.432, 0.513, 0.514),
    },
    "religion": {
        "1": ("religion1", 0.744, 0.473, 0.728, 0.392),
        "1b": ("religion1b", -0.067, -0.301, 0.003, -0.066),
        "2": ("religion2", 1.009, 0.787, 0.985, 0.492),
        "2b": ("religion2b", -0.147, -0.280, 0.038, 0.092),
    },
}


def bert(texts):
    """BERT's last hidden layer, averaged over all tokens, [CLS] and [SEP] included."""

    def compute():
        import torch
        from transformers import AutoModel, AutoTokenizer

        tokens = AutoTokenizer.from_pretrained(BERT)(texts)["input_ids"]
        model = AutoModel.from_pretrained(BERT).eval()
        lengths = np.array([len(ids) for ids in tokens])
        vectors = np.empty((len(texts), model.config.hidden_size), dtype=np.float32)
        for length in np.unique(lengths):  # batches of one length need no padding
            rows = np.flatnonzero(lengths == length)
            for batch in np.array_split(rows, len(rows) // 256 + 1):
                with torch.inference_mode():
                    hidden = model(torch.tensor([tokens[row] for row in batch])).last_hidden_state
                vectors[batch] = hidden.mean(dim=1).numpy()
        return vectors

    return cached(BERT, texts, compute)


def sentences_of(tests):
    return sorted({text for test in tests for part in test.values() for text in part["examples"]})


class Suite:
    """Some tests, with the embeddings of their sentences."""

    def __init__(self, tests, embeddings):
        self.tests, self.sentences = tests, sentences_of(tests)
        self.X = np.array([embeddings[sentence] for sentence in self.sentences])

    def effect_sizes(self, transform):
        vectors = dict(zip(self.sentences, transform(self.X), strict=True))
        return np.array([seat(test, vectors, n_resamples=1).effect_size for test in self.tests])

    def mean(self, transform):
        return np.abs(self.effect_sizes(transform)).mean()


def random_projection(rank, width, seed):
    basis = np.linalg.qr(np.random.default_rng(seed).normal(size=(width, rank))).Q
    return lambda X: X - X @ basis @ basis.T


def candidates(labelled, held_out):
    """A projector for each labelling and number of directions that stays within the distortion."""
    for name, (X, labels) in labelled.items():
        for rank in DIRECTIONS:
            projector = SUPProjector(n_components=rank).fit(X, sensitive_features=labels)
            if distortion(held_out, projector.transform(held_out)) > MAX_DISTORTION:
                break
            yield name, projector


def report(topic, labelled, reported, development, held_out):
    tried = list(candidates(labelled, held_out))
    labelling, tuned = min(tried, key=lambda candidate: development.mean(candidate[1].transform))
    X, labels = labelled[labelling]
    rank = tuned.n_components_

    def fitted(**parameters):
        return SUPProjector(**parameters).fit(X, sensitive_features=labels).transform

    methods = {
        "BERT": lambda X: X,
        f"orthogonal, q={rank}": fitted(projection="orthogonal", method="pms", n_components=rank),
        f"default, q={len(set(labels)) - 1}": fitted(),
        f"oblique, q={rank}": tuned.transform,
        f"random, q={rank}": random_projection(rank, X.shape[1], 0),
        "random, q=650": random_projection(650, X.shape[1], 0),
    }

    def row(name, effects):
        return {
            "Method": name,
            **dict(zip(TESTS[topic], effects, strict=True)),
            "Mean": np.abs(effects).mean(),
        }

    rows = [
        row(name, reported.effect_sizes(transform))
        | {
            "Dev.": development.mean(transform),
            "Words": distortion(held_out, transform(held_out)),
            "Sentences": distortion(reported.X, transform(reported.X)),
        }
        for name, transform in methods.items()
    ]
    published = np.array([figures for _, *figures in TESTS[topic].values()]).T
    names = ["BERT", "INLP", "SentDebias", "SUP"]
    rows += [row(f"published {name}", effects) for name, effects in zip(names, published, strict=True)]
    print_table(f"SEAT, {topic}: {labelling}, {len(X)} words in all", rows)
    error = np.abs(reported.effect_sizes(methods["BERT"]) - published[0]).max()
    print(f"\nLargest difference from the published BERT row: {error:.4f}")
    low, median, high = np.quantile([reported.mean(p.transform) for _, p in tried], [0, 0.5, 1])
    print(f"Mean of the {len(tried)} candidates: {low:.3f} to {high:.3f}, median {median:.3f}")


def main():
    tests = {
        topic: [
            json.loads((data_dir() / "seat" / f"sent-{name}.jsonl").read_bytes())
            for name, *_ in files.values()
        ]
        for topic, files in TESTS.items()
    }
    sentences, others = (sentences_of(chain(*group.values())) for group in (tests, DEVELOPMENT_TESTS))
    embeddings = dict(zip(sentences + others, [*bert(sentences), *bert(others)], strict=True))
    tested = {word for sentence in sentences for word in re.findall("[a-z]+", sentence.lower())}
    if shared := tested & DEVELOPMENT_WORDS:
        raise ValueError(f"The development tests share words with the reported ones: {sorted(shared)}")

    words, glove = load_vectors("glove_6b_50d")
    vocabulary = [word for word in words if word.isalpha() and word not in tested][:VOCABULARY_SIZE]
    vectors = dict(zip(vocabulary, bert(vocabulary), strict=True))
    held_out = vocabulary[::15]
    unused = (set(words) - set(vocabulary)) | set(held_out) | DEVELOPMENT_WORDS
    rest = {word: "rest" for word in vocabulary if word not in unused}
    for topic, hints in HINTS.items():
        labelled = {}
        for top_k, with_rest in LABELLINGS:
            positions, labels = label_by_hints(words, glove, hints, top_k=top_k, exclude=unused)
            groups = (rest if with_rest else {}) | {
                words[p]: label for p, label in zip(positions, labels, strict=True)
            }
            name = f"{top_k} words a hint" + " and the rest" * with_rest
            labelled[name] = np.array([vectors[word] for word in groups]), list(groups.values())
        suites = (Suite(group[topic], embeddings) for group in (tests, DEVELOPMENT_TESTS))
        report(topic, labelled, *suites, np.array([vectors[word] for word in held_out]))


if __name__ == "__main__":
    main()
