"""SEAT on BERT before and after SUPProjector, beside Tables 4 to 6 of the sufficient-projection appendix.

The projector is fitted on words, bare or in sentence frames, none of which is in a test. The rows and the
number of directions are chosen on development tests, which share no stimulus with the reported ones. For
gender, EARTransformer's transport edit competes under the same rule.
"""

import json
import re
import warnings
from itertools import chain, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from _protocols import cached, data_dir, distortion, print_table
from _seat_development import DEVELOPMENT_TESTS, DEVELOPMENT_WORDS
from _seat_fitting import FRAMES, WORD_LISTS, Rows, in_frames, listed_texts
from _word_vectors import load_vectors

from sklearn_fairsift import EARTransformer, SUPProjector
from sklearn_fairsift.exceptions import OutOfRangeWarning
from sklearn_fairsift.metrics import seat
from sklearn_fairsift.text import label_by_hints

BERT = "google-bert/bert-base-uncased"
VOCABULARY_SIZE = 30_000
#: The words kept for each hint, and whether the rest of the vocabulary is one more group.
LABELLINGS = [(100, True), (300, True), (1000, True), (1500, False), (2500, False), (5000, False)]
#: The words that are also put in frames, over all the hints.
FRAMED_WORDS = 3000
#: The weight of each word list, where the hints' bare words weigh 1 in all, and so do their sentences.
LIST_WEIGHTS = [0.5, 1.5]
DIRECTIONS = [3, 5, 10, 20, 30, 60]
MAX_DISTORTION = 0.1
#: The transport edit takes no weights and needs thousands of rows, so it is tried on these sets.
TRANSPORTED = ("2500 words a hint", "frames, and lists of weight 0.5")
STRENGTHS = [0.3, 1]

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


def words_of(texts):
    return {word for text in texts for word in re.findall("[a-z]+", text.lower())}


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


class Vocabulary:
    """The most frequent words that are in no test, with their embeddings. Every fifteenth is held out."""

    def __init__(self, tested):
        self.words, self.glove = load_vectors("glove_6b_50d")
        kept = [word for word in self.words if word.isalpha() and word not in tested][:VOCABULARY_SIZE]
        self.vectors = dict(zip(kept, bert(kept), strict=True))
        self.held_out = np.array([self.vectors[word] for word in kept[::15]])
        self.barred = tested | DEVELOPMENT_WORDS | set(kept[::15])

    def label(self, hints, top_k):
        """A dict from the clearest words to their hints."""
        unused = (set(self.words) - set(self.vectors)) | self.barred
        positions, labels = label_by_hints(self.words, self.glove, hints, top_k=top_k, exclude=unused)
        return {self.words[position]: label for position, label in zip(positions, labels, strict=True)}

    def rows(self, groups):
        return Rows(np.array([self.vectors[word] for word in groups]), np.array(list(groups.values())))


def bare_rows(vocabulary, topic):
    """Named sets of single words."""
    rest = {word: "rest" for word in vocabulary.vectors if word not in vocabulary.barred}
    for top_k, with_rest in LABELLINGS:
        groups = (rest if with_rest else {}) | vocabulary.label(HINTS[topic], top_k)
        yield f"{top_k} words a hint" + " and the rest" * with_rest, vocabulary.rows(groups)


def framed_rows(vocabulary, topic):
    """Named sets of the hints' words, the same in frames, and the topic's word lists."""
    hints = HINTS[topic]
    groups = vocabulary.label(hints, FRAMED_WORDS // len(hints))
    bare = vocabulary.rows(groups)
    parts = [bare, Rows(bert(in_frames(groups)), bare.groups)]
    for tuples in WORD_LISTS[topic]:
        allowed = [words for words in tuples if not words_of(words) & vocabulary.barred]
        texts, labels = listed_texts(allowed, hints)
        parts.append(Rows(bert(texts), np.array(labels)))
    for weight in LIST_WEIGHTS:
        totals = [1, 1] + [weight] * len(WORD_LISTS[topic])
        yield f"frames, and lists of weight {weight}", Rows.stack(parts, totals)


class Candidate(NamedTuple):
    name: str
    rows: Rows
    eraser: SUPProjector | EARTransformer
    setting: str
    development_mean: float


def candidates(named_rows, development, held_out):
    """The projectors that equalise the means, within the distortion of both words and sentences."""
    for name, rows in named_rows:
        fewest = rows.fit().n_components_
        for rank in (rank for rank in DIRECTIONS if rank >= fewest):
            projector = rows.fit(n_components=rank)
            if any(distortion(X, projector.transform(X)) > MAX_DISTORTION for X in (held_out, development.X)):
                break
            yield Candidate(
                name, rows, projector, f"q={projector.n_components_}", development.mean(projector.transform)
            )


def transport_candidates(named_rows, development, held_out):
    """The transport edits within the same distortion."""
    for (name, rows), strength in product(named_rows, STRENGTHS):
        if name in TRANSPORTED:
            ear = EARTransformer(constraint=rows.constraint, strength=strength, random_state=0)
            ear.fit(rows.X, rows.kinds, sensitive_features=rows.groups)
            if all(distortion(X, ear.transform(X)) <= MAX_DISTORTION for X in (held_out, development.X)):
                yield Candidate(name, rows, ear, f"strength {strength}", development.mean(ear.transform))


def report(topic, vocabulary, reported, development):
    held_out = vocabulary.held_out
    families = {
        "bare words": list(bare_rows(vocabulary, topic)),
        "frames": list(framed_rows(vocabulary, topic)),
    }
    tried = {family: list(candidates(rows, development, held_out)) for family, rows in families.items()}
    if topic == "gender":
        tried["transport"] = list(transport_candidates(chain(*families.values()), development, held_out))
    best = {
        family: min(found, key=attrgetter("development_mean")) for family, found in tried.items() if found
    }
    chosen, *others = sorted(best, key=lambda family: best[family].development_mean)
    projector = min((best[family] for family in families), key=attrgetter("development_mean"))
    description, fitted = best[chosen].name, best[chosen].rows
    rank, width, default = projector.eraser.n_components_, held_out.shape[1], fitted.fit()
    orthogonal = fitted.fit(
        constraint="demographic_parity", projection="orthogonal", method="pms", n_components=rank
    )
    methods = {
        "BERT": lambda X: X,
        f"orthogonal, q={rank}": orthogonal.transform,
        f"default, q={default.n_components_}": default.transform,
        f"chosen: {chosen}, {best[chosen].setting}": best[chosen].eraser.transform,
        **{f"{family}, {best[family].setting}": best[family].eraser.transform for family in others},
        f"random, q={rank}": random_projection(rank, width, 0),
        "random, q=650": random_projection(650, width, 0),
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
    print_table(f"SEAT, {topic}: {description}, {len(fitted.X)} rows in all", rows)
    error = np.abs(reported.effect_sizes(methods["BERT"]) - published[0]).max()
    print(f"\nLargest difference from the published BERT row: {error:.4f}")
    for family in best:
        found = tried[family]
        means = [reported.mean(candidate.eraser.transform) for candidate in found]
        low, median, high = np.quantile(means, [0, 0.5, 1])
        print(
            f"Mean of the {len(found)} candidates on {family}: {low:.3f} to {high:.3f}, median {median:.3f}"
        )


def main():
    # The tests' sentences are unlike the fitted words by design, and their distortion is measured here.
    warnings.simplefilter("ignore", OutOfRangeWarning)
    tests = {
        topic: [
            json.loads((data_dir() / "seat" / f"sent-{name}.jsonl").read_bytes())
            for name, *_ in files.values()
        ]
        for topic, files in TESTS.items()
    }
    sentences, others = (sentences_of(chain(*group.values())) for group in (tests, DEVELOPMENT_TESTS))
    embeddings = dict(zip(sentences + others, [*bert(sentences), *bert(others)], strict=True))
    tested = words_of(sentences)
    if shared := tested & (DEVELOPMENT_WORDS | words_of(FRAMES)):
        raise ValueError(f"The frames or development tests share words with the tests: {sorted(shared)}")

    vocabulary = Vocabulary(tested)
    for topic in HINTS:
        report(topic, vocabulary, *(Suite(group[topic], embeddings) for group in (tests, DEVELOPMENT_TESTS)))


if __name__ == "__main__":
    main()
