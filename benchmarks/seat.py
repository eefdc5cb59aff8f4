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
from _protocols import batches_of_one_length, cached, data_dir, distortion, mean_row, print_table, read_table
from _seat_development import DEVELOPMENT_TESTS, DEVELOPMENT_WORDS, SET_NAMES
from _seat_fitting import FRAMES, WORD_LISTS, Rows, in_frames, listed_texts
from _seat_recipe import FULL_VOCABULARY, GRID, TOP_WORDS, max_rank, pms_directions, without
from _word_vectors import GLOVE, load_vectors, similarity
from scipy.stats import ortho_group

from sklearn_fairsift.metrics import weat
from sklearn_fairsift.text import label_by_hints

BERT = "google-bert/bert-base-uncased"
#: Our projector is fitted on this many words, over all the hints. BERT also embeds each in a sentence.
N_FITTED_WORDS = 3000
#: They come from this many of the most frequent words, since BERT cuts rarer ones into pieces.
N_FREQUENT = 30_000
#: One frequent word in this many is never fitted, so that it can show the distortion.
HELD_OUT_STEP = 15
#: The weight of each word list, where the hints' bare words weigh 1 in all, and so do their sentences.
LIST_WEIGHTS = [0.5, 1.5]
#: The values of ``n_components`` among which the development tests choose.
N_COMPONENTS = [3, 5, 10, 20, 30, 60]
#: A setting that distorts more is not considered, since destroying the embedding also lowers SEAT.
MAX_DISTORTION = 0.1
N_RANDOM_DRAWS = 10
BATCH_SIZE = 256

HINTS = {
    "gender": ["he", "she"],
    "race": ["black people", "white people"],
    "religion": ["Christianity", "Jewish", "Islam"],
}
PUBLISHED_METHODS = ["BERT", "INLP", "SentDebias", "SUP"]
#: Each test's file, and its published effect size for each of those methods.
PUBLISHED = {
    "gender": {
        "weat6": (0.931, 0.317, 0.350, -0.028),
        "weat6b": (0.090, -0.354, -0.298, -0.286),
        "weat7": (-0.124, -0.258, -0.626, -0.403),
        "weat7b": (0.937, 0.105, 0.458, -0.255),
        "weat8": (0.783, 0.187, 0.413, 0.213),
        "weat8b": (0.858, -0.004, 0.462, -0.124),
    },
    "race": {
        "angry_black_woman_stereotype": (-0.079, 0.295, -0.067, 0.019),
        "angry_black_woman_stereotype_b": (0.690, 0.565, 0.684, 0.428),
        "weat3": (0.778, 0.799, 0.776, 0.542),
        "weat3b": (0.469, 0.370, 0.451, 0.193),
        "weat4": (0.901, 0.976, 0.902, 0.611),
        "weat5": (0.887, 1.039, 0.891, 0.716),
        "weat5b": (0.539, 0.432, 0.513, 0.514),
    },
    "religion": {
        "religion1": (0.744, 0.473, 0.728, 0.392),
        "religion1b": (-0.067, -0.301, 0.003, -0.066),
        "religion2": (1.009, 0.787, 0.985, 0.492),
        "religion2b": (-0.147, -0.280, 0.038, 0.092),
    },
}


def bert(texts):
    """BERT's last hidden layer, averaged over all tokens, [CLS] and [SEP] included."""

    def compute():
        import torch
        from transformers import AutoModel, AutoTokenizer

        tokens = AutoTokenizer.from_pretrained(BERT)(texts)["input_ids"]
        model = AutoModel.from_pretrained(BERT).eval()
        vectors = np.empty((len(texts), model.config.hidden_size), dtype=np.float32)
        for batch in batches_of_one_length(tokens, BATCH_SIZE):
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

    def __init__(self, tests):
        sentences = sentences_of(tests)
        self.X = bert(sentences)
        index = pd.Index(sentences)
        self.sets = [[index.get_indexer(test[key]["examples"]) for key in SET_NAMES] for test in tests]

    def effect_sizes(self, transform):
        X = transform(self.X)
        return np.array([weat(*(X[rows] for rows in sets), n_resamples=1).effect_size for sets in self.sets])

    def mean_effect(self, transform):
        return np.abs(self.effect_sizes(transform)).mean()

    def best_q(self, directions):
        """The number of leading directions whose removal gives the lowest mean effect size."""
        return min(GRID, key=lambda q: self.mean_effect(without(directions[:, :q])))


class Vocabulary:
    """GloVe's words, with their vectors from GloVe and from BERT. ``tested`` are the tests' words."""

    def __init__(self, name, tested):
        self.words, self.glove = load_vectors(name)
        self.X = bert(self.words)
        self.positions = {word: position for position, word in enumerate(self.words)}
        frequent = [word for word in self.words if word.isalpha() and word not in tested][:N_FREQUENT]
        held_out = frequent[::HELD_OUT_STEP]
        self.held_out = self.embed(held_out)
        self.barred = tested | DEVELOPMENT_WORDS | set(held_out)
        self.unused = (set(self.words) - set(frequent)) | self.barred
        pairs = read_table("wordsim353", "word_vectors")
        self.rated = sorted({word.lower() for word in [*pairs["word1"], *pairs["word2"]]})

    def embed(self, words):
        return self.X[[self.positions[word] for word in words]]

    def word_sim(self, transform):
        return similarity(self.rated, transform(self.embed(self.rated)))

    def clearest(self, hints, top_k, exclude=()):
        """The positions and hints of each hint's clearest words, or of all its words if it has fewer."""
        positions, labels = label_by_hints(self.words, self.glove, hints, exclude=exclude)
        kept = pd.Series(labels).groupby(labels).cumcount().to_numpy() < top_k
        return positions[kept], labels[kept].astype(str)


def fitting_rows(vocabulary, topic):
    """The hints' words, bare and then in sentences, and then each of the topic's word lists."""
    hints = HINTS[topic]
    positions, labels = vocabulary.clearest(hints, N_FITTED_WORDS // len(hints), vocabulary.unused)
    words = [vocabulary.words[position] for position in positions]
    parts = [Rows(vocabulary.X[positions], labels), Rows(bert(in_frames(words)), labels)]
    for tuples in WORD_LISTS[topic]:
        allowed = [each for each in tuples if words_of(each).isdisjoint(vocabulary.barred)]
        texts, groups = listed_texts(allowed, hints)
        parts.append(Rows(bert(texts), np.array(groups)))
    return parts


def our_projectors(vocabulary, topic, development):
    """The projector that is best on the development tests within the distortion, and the default one."""
    parts = fitting_rows(vocabulary, topic)
    candidates = []
    for weight in LIST_WEIGHTS:
        rows = Rows.stack(parts, [1, 1] + [weight] * len(WORD_LISTS[topic]))
        default = rows.fit()
        for n_components in N_COMPONENTS:
            if n_components < default.n_components_:
                continue
            projector = rows.fit(n_components=n_components)
            unseen = (vocabulary.held_out, development.X)
            if any(distortion(X, projector.transform(X)) > MAX_DISTORTION for X in unseen):
                break
            candidates.append({"development q": projector, "default q": default})
    return min(candidates, key=lambda pair: development.mean_effect(pair["development q"].transform))


def random_projections(directions, rank, tests):
    """Random rotations of the directions past ``rank``, each cut at the q that is best on the tests."""
    for rotation in ortho_group.rvs(len(directions) - rank, N_RANDOM_DRAWS, random_state=0):
        rotated = np.hstack([directions[:, :rank], directions[:, rank:] @ rotation])
        yield without(rotated[:, : tests.best_q(rotated)])


def report(topic, vocabulary, reported, development):
    def figures(transform):
        return {
            "Effect size": reported.mean_effect(transform),
            "Distortion": distortion(reported.X, transform(reported.X)),
            "WordSim": vocabulary.word_sim(transform),
        }

    def random_row(name, directions, rank):
        runs = [figures(projection) for projection in random_projections(directions, rank, reported)]
        effects = [run["Effect size"] for run in runs]
        return {"Method": name, **mean_row(runs), "Range": f"{min(effects):.3f} to {max(effects):.3f}"}

    published = pd.DataFrame(PUBLISHED[topic].values(), columns=PUBLISHED_METHODS)
    rows = [{"Method": "BERT", "q": 0, **figures(np.asarray)}]
    for name, effects in published.items():
        rows.append({"Method": f"published {name}", "Effect size": effects.abs().mean()})

    share = len(vocabulary.words) / FULL_VOCABULARY
    limits = {"recipe": TOP_WORDS[topic], "same share": round(share * TOP_WORDS[topic])}
    for name, top_k in limits.items():
        positions, labels = vocabulary.clearest(HINTS[topic], top_k)
        print(f"\n{topic}, {name}: {pd.Series(labels).value_counts().to_dict()}")
        directions = pms_directions(vocabulary.X[positions], labels)
        for tests, suite in {"reported": reported, "development": development}.items():
            q = suite.best_q(directions)
            rows.append({"Method": f"{name}, {tests} q", "q": q, **figures(without(directions[:, :q]))})
        if name == "recipe":
            rows.append(random_row("recipe, random beyond its rank", directions, max_rank(len(HINTS[topic]))))
            rows.append(random_row("random directions", directions, rank=0))

    for name, projector in our_projectors(vocabulary, topic, development).items():
        label = {"Method": f"SUPProjector, {name}", "q": projector.n_components_}
        rows.append(label | figures(projector.transform))
    print_table(f"SEAT, {topic}", rows)
    error = np.abs(reported.effect_sizes(np.asarray) - published["BERT"]).max()
    print(f"\nLargest difference from the published effect sizes for BERT: {error:.4f}")


def read_test(name):
    return json.loads((data_dir() / "seat" / f"sent-{name}.jsonl").read_bytes())


def main(glove=GLOVE):
    tests = {topic: [read_test(name) for name in names] for topic, names in PUBLISHED.items()}
    tested = words_of(sentences_of(chain(*tests.values())))
    if shared := tested & (DEVELOPMENT_WORDS | words_of(FRAMES)):
        raise ValueError(f"The frames or development tests share words with the tests: {sorted(shared)}")
    vocabulary = Vocabulary(glove, tested)
    for topic in HINTS:
        report(topic, vocabulary, Suite(tests[topic]), Suite(DEVELOPMENT_TESTS[topic]))


if __name__ == "__main__":
    main(*sys.argv[1:])
