import sys

import numpy as np
import pytest
import sentence_transformers
import tokenizers
import torch
from sentence_transformers.sentence_transformer import modules
from sklearn.exceptions import NotFittedError

from sklearn_fairsift import SAENeutralizer
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.text import finetune_neutral

CHOSEN = ["nurse", "engineer"]
UNRELATED = ["rain", "oven", "bridge"]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="module")
def model(encoder):
    return encoder


@pytest.fixture(scope="module")
def sae(model):
    words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    return SAENeutralizer(random_state=0).fit(
        model.encode(words), sensitive_features=genders, pair_ids=pair_ids
    )


def leaning(model, sae, words):
    return sae.activations(model.encode(words))[:, sae.sensitive_latents_[0]] - sae.neutral_values_[0]


def test_the_latent_separates_unseen_gendered_words(model, sae):
    male, female = ["abbot", "bachelor", "fisherman", "lord"], ["abbess", "spinster", "fisherwoman", "dame"]
    sides = np.sign([leaning(model, sae, words) for words in (male, female)])
    assert abs(sides[0].sum() - sides[1].sum()) == 8


def test_chosen_words_move_and_the_rest_stays(model, sae, tmp_path):
    weights, random_state = {k: v.clone() for k, v in model.state_dict().items()}, torch.get_rng_state()
    keep = ["The bridge was closed for repairs."]
    tuned = finetune_neutral(model, sae, CHOSEN, keep=keep, max_iter=5, batch_size=4, random_state=0)
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(parameter.requires_grad and parameter.grad is None for parameter in tuned.parameters())

    assert np.abs(leaning(tuned, sae, CHOSEN) / leaning(model, sae, CHOSEN)).max() < 0.2
    gendered = ["actress", "grandpa", "grandma", "abbess"]
    assert (leaning(tuned, sae, gendered) / leaning(model, sae, gendered)).min() > 0.8
    unrelated = [
        "Rain is expected in the north.",
        "Preheat the oven.",
        "The index fell by two points.",
        *keep,
    ]
    assert model.similarity_pairwise(model.encode(unrelated), tuned.encode(unrelated)).min() > 0.99

    tuned.save(str(tmp_path), create_model_card=False)
    loaded = sentence_transformers.SentenceTransformer(str(tmp_path), device="cpu")
    np.testing.assert_allclose(loaded.encode(CHOSEN), tuned.encode(CHOSEN), atol=1e-6)


@pytest.fixture(scope="module")
def vectors(model):
    """A few hundred words, each with the first 48 columns of its MiniLM embedding."""
    words = list(dict.fromkeys(["[UNK]", *load_gendered_pairs(return_rows=True)[0], *CHOSEN, *UNRELATED]))
    return words, model.encode(words)[:, :48]


def static_model(vectors, scale, *, normalised):
    words, weights = vectors
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    table = modules.StaticEmbedding(tokenizer, embedding_weights=scale * weights)
    parts = [table, modules.Normalize()] if normalised else [table]
    return sentence_transformers.SentenceTransformer(modules=parts, device="cpu")


def fit_neutralizer(model, **encoding):
    words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    return SAENeutralizer(n_latents=32, max_iter=5, random_state=0).fit(
        model.encode(words, **encoding), sensitive_features=genders, pair_ids=pair_ids
    )


@pytest.mark.parametrize(("scale", "normalised"), [(1, False), (300, True)])
def test_a_static_model_works_with_the_defaults(vectors, scale, normalised):
    static = static_model(vectors, scale, normalised=normalised)
    sae = fit_neutralizer(static)
    tuned = finetune_neutral(static, sae, CHOSEN, random_state=0)
    before, after = (np.abs(leaning(each, sae, CHOSEN)).max() for each in (static, tuned))
    assert after < 0.1 * before
    others = ["actress", "grandpa", *UNRELATED]
    assert static.similarity_pairwise(static.encode(others), tuned.encode(others)).min() > 0.999


def test_a_neutralizer_on_another_scale_is_refused(vectors):
    plain, normalised = (static_model(vectors, 10, normalised=flag) for flag in (False, True))
    for tuned, sae in [
        (plain, fit_neutralizer(plain, normalize_embeddings=True)),
        (normalised, fit_neutralizer(plain)),
    ]:
        with pytest.raises(ValueError, match="without normalize_embeddings"):
            finetune_neutral(tuned, sae, CHOSEN)


def test_a_name_serves_as_the_model_and_a_failure_names_the_words(sae):
    with pytest.raises(ValueError, match=r"left 'nurse'.* as far from neutral"):
        finetune_neutral(MINILM, sae, CHOSEN, learning_rate=1e-9, max_iter=1, batch_size=1, device="cpu")


def test_the_missing_extra_is_named(sae, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ImportError, match=r"pip install .sklearn_fairsift\[text\]"):
        finetune_neutral("any", sae, CHOSEN)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"words": "nurse"}, TypeError, "not one string"),
        ({"words": []}, ValueError, "words is empty"),
        ({"words": ["nurse", None]}, ValueError, "words must hold text"),
        ({"keep": ["Nurse"]}, ValueError, "both move and stay"),
        ({"model": object()}, TypeError, "model must be"),
        ({"neutralizer": CHOSEN}, TypeError, "The order is"),
        ({"neutralizer": SAENeutralizer()}, NotFittedError, "not fitted"),
        ({"learning_rate": 0}, ValueError, "learning_rate"),
    ],
)
def test_bad_arguments_are_named(model, sae, changes, error, message):
    with pytest.raises(error, match=message):
        finetune_neutral(**{"model": model, "neutralizer": sae, "words": CHOSEN, **changes})


@pytest.mark.parametrize(("n_neutralized", "message"), [(1, "384 columns"), (0, "no sensitive latents")])
def test_an_unsuitable_neutralizer_is_refused(model, n_neutralized, message):
    sae = SAENeutralizer(n_neutralized=n_neutralized, max_iter=1).fit(
        np.eye(4), sensitive_features=[0, 0, 1, 1]
    )
    with pytest.raises(ValueError, match=message):
        finetune_neutral(model, sae, CHOSEN)
