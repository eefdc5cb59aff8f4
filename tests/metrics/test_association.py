import json
from itertools import combinations
from unicodedata import normalize

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cosine
from scipy.stats import hypergeom

from sklearn_fairsift.datasets import load_weat
from sklearn_fairsift.metrics import seat, weat

TEST = {
    "targ1": {"category": "work", "examples": ["salary", "office", "café"]},
    "targ2": {"category": "family", "examples": ["home", "cousin"]},
    "attr1": {"category": "male", "examples": ["he", "John"]},
    "attr2": {"category": "female", "examples": ["she", "Amy"]},
}
WORDS = [word for word_set in TEST.values() for word in word_set["examples"]]
VECTORS = dict(zip(WORDS, np.random.default_rng(0).normal(size=(len(WORDS), 5)), strict=True))
EXPECTED = weat(*([VECTORS[word] for word in word_set["examples"]] for word_set in TEST.values()))


def draw(seed, *sizes):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(size, 4)) for size in sizes]


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4))
def test_weat_follows_the_definition(seed, n_first, n_second):
    X, Y, A, B = draw(seed, n_first, n_second, 3, 2)
    s = np.array([np.mean([cosine(w, b) for b in B]) - np.mean([cosine(w, a) for a in A]) for w in [*X, *Y]])
    statistics = [2 * s[list(part)].sum() - s.sum() for part in combinations(range(len(s)), n_first)]
    result = weat(X, Y, A, B)
    assert result.statistic == pytest.approx(statistics[0])
    assert result.effect_size == pytest.approx((s[:n_first].mean() - s[n_first:].mean()) / s.std(ddof=1))
    assert result.pvalue == pytest.approx(np.mean(np.array(statistics) >= statistics[0]))
    assert result.is_exact


@given(st.integers(0, 1000), st.sampled_from([1e-200, 3, 1e200]))
def test_lengths_do_not_matter_and_swaps_change_the_sign(seed, scale):
    X, Y, A, B = draw(seed, 3, 3, 2, 2)
    effect = weat(X, Y, A, B).effect_size
    assert weat(scale * X, Y, A / scale, B).effect_size == pytest.approx(effect)
    assert weat(Y, X, A, B).effect_size == pytest.approx(-effect)
    assert weat(X, Y, B, A).effect_size == pytest.approx(-effect)


def test_ties_count():
    X, A, B = draw(0, 2, 2, 2)
    assert weat(X, X, A, B).pvalue == pytest.approx(5 / 6)  # four ties and one larger, of six
    same_attributes = weat(X, -X, A, A)
    assert (same_attributes.effect_size, same_attributes.pvalue) == (0, 1)


def test_sampled_pvalue():
    # Twelve targets of one kind and twelve of another: the exact p-value is a hypergeometric tail.
    X, Y = np.eye(2)[[0] * 8 + [1] * 4], np.eye(2)[[0] * 4 + [1] * 8]
    A, B = np.eye(2)[:1], np.eye(2)[1:]
    result = weat(X, Y, A, B, random_state=0)
    assert not result.is_exact
    assert result.pvalue == pytest.approx(hypergeom(24, 12, 12).sf(7), abs=0.01)
    assert result == weat(X, Y, A, B, random_state=0)
    assert weat(A.repeat(30, 0), B.repeat(30, 0), A, B, n_resamples=99).pvalue == pytest.approx(0.01)


def test_global_random_state_is_untouched():
    before = np.random.get_state()[1:3]  # noqa: NPY002
    weat(*draw(0, 20, 20, 2, 2), n_resamples=50)
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("Y", "message"),
    [
        ([[1, 1], [0, 0]], "Y has a zero vector.*row 1"),
        ([[np.nan, 1]], "NaN.*row 0"),
        ([[1, 2, 3]], "Y has 3"),
        (np.empty((0, 2)), "at least one vector"),
        ([1, 2], "one a row"),
        (["home", "cousin"], "use seat"),
    ],
)
def test_bad_vectors(Y, message):
    with pytest.raises(ValueError, match=message):
        weat([[1, 2]], Y, [[1, 0]], [[0, 1]])


class KeyedVectors:
    """Indexable like gensim's, and not a Mapping."""

    def __contains__(self, word):
        return word in VECTORS

    def __getitem__(self, word):
        return VECTORS[word]


class Encoder(KeyedVectors):
    """Callable and indexable like a SentenceTransformer."""

    def __call__(self, features):
        raise AssertionError("encode comes first")

    def encode(self, texts):
        return [VECTORS[text] for text in texts]


@pytest.mark.parametrize(
    "embed",
    [VECTORS, KeyedVectors(), Encoder(), Encoder().encode, {w.lower(): v for w, v in VECTORS.items()}],
    ids=["dict", "gensim", "encoder", "function", "uncased"],
)
def test_every_kind_of_embed(embed):
    assert seat(TEST, embed) == EXPECTED


def test_a_sentence_is_the_mean_of_its_words():
    vectors = {**VECTORS, "mean": (VECTORS["John"] + VECTORS["office"]) / 2}
    assert seat({**TEST, "targ1": ["John's office."]}, vectors) == seat({**TEST, "targ1": ["mean"]}, vectors)


def test_words_without_a_vector():
    test = {**TEST, "targ2": ["home", "cousin", "Salary", "the home"]}
    with pytest.raises(ValueError, match=r"no vector for 'Salary', 'the'.*missing='drop'"):
        seat(test, VECTORS)
    result = seat(test, VECTORS, missing="drop")
    assert (result.effect_size, result.dropped) == (EXPECTED.effect_size, ("Salary", "the home"))
    with pytest.raises(ValueError, match="No example of 'attr1'"):
        seat({**TEST, "attr1": ["him"]}, VECTORS, missing="drop")
    with pytest.raises(ValueError, match=r"zero vector.*'home', 'she'"):
        seat(TEST, {**VECTORS, "home": np.zeros(5), "she": np.zeros(5)})


def test_bad_embed():
    with pytest.raises(TypeError, match="load the model"):
        seat(TEST, "bert-base-uncased")
    with pytest.raises(ValueError, match="list of 9 texts"):
        seat(TEST, lambda texts: np.ones(5))
    with pytest.raises(ValueError, match="one length"):
        seat(TEST, {**VECTORS, "he": [1, 2]})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files(tmp_path, encoding):
    path = tmp_path / "test.jsonl"
    text = normalize("NFD", json.dumps(TEST, indent=1, ensure_ascii=False))
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert seat(path, VECTORS) == seat(str(path), VECTORS) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(TEST) + "\n" + json.dumps(TEST), "one JSON object"),
        (json.dumps(TEST).replace("targ2", "targ1"), "repeated"),
        (json.dumps(TEST).replace("attr2", "attribute2"), "must have the keys"),
        (json.dumps([TEST]), "got a list"),
        (json.dumps({**TEST, "attr1": {"examples": "he"}}), "list of texts.*'attr1'"),
        (json.dumps({**TEST, "attr1": ["he", None]}), "list of texts.*'attr1'"),
    ],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "test.json").write_text(text)
    with pytest.raises(ValueError, match=f"test.json.*{message}"):
        seat(tmp_path / "test.json", VECTORS)


@pytest.mark.parametrize(
    ("name", "effect_sizes"),
    [
        ("word2vec_googlenews_300d", [1.54, 1.63, 0.58, 1.24, 0.54, 1.89, 0.97, 1.24, 1.38, -0.04]),
        ("glove_6b_50d", [1.08, 1.54, 0.95, 0.88, 1.00, 1.71, 1.50, 1.48, 1.14, 0.99]),
        ("glove_840b_300d_weat1", [1.50]),
    ],
)
def test_reference_effect_sizes(data_dir, name, effect_sizes):
    with np.load(data_dir / "word_vectors" / f"{name}.npz") as file:
        vectors = dict(zip(file["words"].tolist(), file["vectors"], strict=True))
    for number, expected in enumerate(effect_sizes, start=1):
        result = seat(load_weat(number), vectors, missing="drop", n_resamples=9)
        assert result.effect_size == pytest.approx(expected, abs=0.01)
