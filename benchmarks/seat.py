"""SEAT on BERT after the published sufficient projection and after ours, beside the appendix's Tables 4 to 6.

The argument names a file of GloVe vectors in ``word_vectors``. With all 400,000 words of ``glove.6B``, the
published recipe gets the numbers of words that it asks for.
"""

import json
import re
import sys
from itertools import chain

import numpy as np
import pandas as pd
from _protocols import cached, data_dir, distortion, print_table
from _seat_development import DEVELOPMENT_TESTS, DEVELOPMENT_WORDS
from _seat_fitting import FRAMES, WORD_LISTS, Rows, in_frames, listed_texts
from _seat_recipe import FULL_VOCABULARY, GRID, N_SLICES, TOP_WORDS, pms_directions, without
from _word_vectors import load_vectors
from scipy.stats import ortho_group, spearmanr
from sklearn.preprocessing import normalize

from sklearn_fairsift.metrics import weat
from sklearn_fairsift.text import label_by_hints

BERT = "google-bert/bert-base-uncased"
#: Our projector is fitted on this many words, over all the hints, out of the most frequent ones.
N_WORDS, N_FREQUENT = 3000, 30_000
#: The weight of each word list, where the hints' bare words weigh 1 in all, and so do their sentences.
LIST_WEIGHTS = [0.5, 1.5]
DIRECTIONS = [3, 5, 10, 20, 30, 60]
MAX_DISTORTION = 0.1
N_RANDOM_DRAWS = 10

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
        sentences = pd.Index(sentences_of(tests))
        self.X = np.array([embeddings[sentence] for sentence in sentences])
        keys = ("targ1", "targ2", "attr1", "attr2")
        self.sets = [[sentences.get_indexer(test[key]["examples"]) for key in keys] for test in tests]

    def effect_sizes(self, transform):
        X = transform(self.X)
        return np.array([weat(*(X[rows] for rows in sets), n_resamples=1).effect_size for sets in self.sets])

    def mean(self, transform):
        return np.abs(self.effect_sizes(transform)).mean()


class Vocabulary:
    """GloVe's words, with their vectors from GloVe and from BERT."""

    def __init__(self, name, tested):
        self.words, self.glove = load_vectors(name)
        self.X = bert(self.words)
        self.positions = {word: position for position, word in enumerate(self.words)}
        frequent = [word for word in self.words if word.isalpha() and word not in tested][:N_FREQUENT]
        self.held_out = self.embed(frequent[::15])
        self.barred = tested | DEVELOPMENT_WORDS | set(frequent[::15])
        self.unused = (set(self.words) - set(frequent)) | self.barred
        pairs = pd.read_csv(data_dir() / "word_vectors" / "wordsim353.csv.gz")
        self.pairs = [self.embed(pairs[side].str.lower()) for side in ("word1", "word2")]
        self.ratings = pairs["score"]

    def embed(self, words):
        return self.X[[self.positions[word] for word in words]]

    def similarity(self, transform):
        """The rank correlation of the cosines with the ratings of WordSim-353."""
        first, second = (normalize(transform(X)) for X in self.pairs)
        return spearmanr((first * second).sum(axis=1), self.ratings).statistic

    def clearest(self, hints, top_k, exclude=()):
        """The positions and hints of each hint's clearest words, or of all its words if it has fewer."""
        positions, labels = label_by_hints(self.words, self.glove, hints, exclude=exclude)
        kept = pd.Series(labels).groupby(labels).cumcount().to_numpy() < top_k
        return positions[kept], labels[kept].astype(str)


def our_projectors(vocabulary, topic, development):
    """The projector with the lowest development mean within the distortion, and the default on its rows."""
    hints = HINTS[topic]
    positions, labels = vocabulary.clearest(hints, N_WORDS // len(hints), vocabulary.unused)
    words = [vocabulary.words[position] for position in positions]
    parts = [Rows(vocabulary.X[positions], labels), Rows(bert(in_frames(words)), labels)]
    for tuples in WORD_LISTS[topic]:
        texts, groups = listed_texts(
            [each for each in tuples if not words_of(each) & vocabulary.barred], hints
        )
        parts.append(Rows(bert(texts), np.array(groups)))
    candidates = []
    for weight in LIST_WEIGHTS:
        rows = Rows.stack(parts, [1, 1] + [weight] * len(WORD_LISTS[topic]))
        default = rows.fit()
        for rank in (rank for rank in DIRECTIONS if rank >= default.n_components_):
            projector = rows.fit(n_components=rank)
            unseen = (vocabulary.held_out, development.X)
            if any(distortion(X, projector.transform(X)) > MAX_DISTORTION for X in unseen):
                break
            candidates.append((projector, default))
    return min(candidates, key=lambda pair: development.mean(pair[0].transform))


def report(topic, vocabulary, reported, development):
    def row(name, q, transforms):
        """The figures of a projection, or their means over several."""
        figures = [
            dict(zip(TESTS[topic], effects := reported.effect_sizes(transform), strict=True))
            | {
                "Mean": np.abs(effects).mean(),
                "Distortion": distortion(reported.X, transform(reported.X)),
                "WordSim": vocabulary.similarity(transform),
            }
            for transform in transforms
        ]
        return {"Method": name, "q": q, **pd.DataFrame(figures).mean()}

    def best_of_random(name, directions, rank):
        """The means over random turns of the directions past ``rank``, each at its best q on the tests."""
        best = []
        for turn in ortho_group.rvs(len(directions) - rank, N_RANDOM_DRAWS, random_state=0):
            turned = np.hstack([directions[:, :rank], directions[:, rank:] @ turn])
            best.append((*min((reported.mean(without(turned[:, :q])), q) for q in GRID), turned))
        means, counts, _ = zip(*best, strict=True)
        print(f"{name}: {min(means):.3f} to {max(means):.3f}, with q from {min(counts)} to {max(counts)}")
        return row(name, None, [without(turned[:, :q]) for _, q, turned in best])

    rows, curves = [row("BERT", 0, [lambda X: X])], {"q": GRID}
    for name, projector in zip(
        ("development q", "default q"), our_projectors(vocabulary, topic, development), strict=True
    ):
        rows.append(row(f"SUPProjector, {name}", projector.n_components_, [projector.transform]))
    share = len(vocabulary.words) / FULL_VOCABULARY
    for name, top_k in {"recipe": TOP_WORDS[topic], "same share": round(share * TOP_WORDS[topic])}.items():
        positions, labels = vocabulary.clearest(HINTS[topic], top_k)
        print(f"\n{topic}, {name}: {pd.Series(labels).value_counts().to_dict()}")
        directions = pms_directions(vocabulary.X[positions], labels)
        projections = {q: without(directions[:, :q]) for q in GRID}
        for tests, suite in {"reported": reported, "development": development}.items():
            curves[f"{name}, {tests}"] = means = [suite.mean(projections[q]) for q in GRID]
            q = GRID[np.argmin(means)]
            rows.append(row(f"{name}, {tests} q", q, [projections[q]]))
        curves[f"{name}, distortion"] = [distortion(reported.X, projections[q](reported.X)) for q in GRID]
        if name == "recipe":
            # Two groups' probabilities are cut into the same slices, and the slices bound the matrix's rank.
            rank = N_SLICES * (1 if len(HINTS[topic]) == 2 else len(HINTS[topic]))
            rows.append(best_of_random("recipe, random beyond its rank", directions, rank))
            rows.append(best_of_random("random directions", directions, 0))

    published = np.array([figures for _, *figures in TESTS[topic].values()]).T
    for name, effects in zip(["BERT", "INLP", "SentDebias", "SUP"], published, strict=True):
        by_test = dict(zip(TESTS[topic], effects, strict=True))
        rows.append({"Method": f"published {name}", **by_test, "Mean": np.abs(effects).mean()})
    print_table(f"SEAT, {topic}", rows)
    error = np.abs(reported.effect_sizes(lambda X: X) - published[0]).max()
    print(f"\nLargest difference from the published BERT row: {error:.4f}")
    print_table(f"The recipe's mean effect size and distortion for each q, {topic}", curves)


def main(name="glove_6b_50d"):
    tests = {
        topic: [
            json.loads((data_dir() / "seat" / f"sent-{file}.jsonl").read_bytes())
            for file, *_ in files.values()
        ]
        for topic, files in TESTS.items()
    }
    sentences, others = (sentences_of(chain(*group.values())) for group in (tests, DEVELOPMENT_TESTS))
    embeddings = dict(zip(sentences + others, [*bert(sentences), *bert(others)], strict=True))
    tested = words_of(sentences)
    if shared := tested & (DEVELOPMENT_WORDS | words_of(FRAMES)):
        raise ValueError(f"The frames or development tests share words with the tests: {sorted(shared)}")

    vocabulary = Vocabulary(name, tested)
    for topic in HINTS:
        report(topic, vocabulary, *(Suite(group[topic], embeddings) for group in (tests, DEVELOPMENT_TESTS)))


if __name__ == "__main__":
    main(*sys.argv[1:])
