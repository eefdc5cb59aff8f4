import copy
import json
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.exceptions import ModelFormatError, OutOfRangeWarning
from sklearn_fairsift.text import with_eraser

sentence_transformers = pytest.importorskip("sentence_transformers")
transformers = pytest.importorskip("transformers")

WORDS, SEXES, _ = load_gendered_pairs(return_rows=True)
TEXTS = ["The nurse said that she was late.", "An engineer"]


@pytest.fixture(scope="module")
def encoder():
    try:
        return sentence_transformers.SentenceTransformer(
            "sentence-transformers/all-MiniLM-L6-v2", device="cpu"
        )
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def embeddings(encoder):
    return encoder.encode(list(WORDS))


@pytest.fixture(scope="module")
def gpt():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = transformers.GPT2Config(vocab_size=50, n_embd=16, n_layer=2, n_head=2, n_positions=8)
        return transformers.GPT2LMHeadModel(config).eval().requires_grad_(False)


def projector(rows):
    rows = np.asarray(rows).reshape(-1, rows.shape[-1])
    return SUPProjector().fit(rows, sensitive_features=rows[:, 0] > np.median(rows[:, 0]))


@pytest.mark.parametrize(
    "eraser",
    [SUPProjector(), EARTransformer(max_iter=3, random_state=0), SAENeutralizer(max_iter=2, random_state=0)],
    ids=["sup", "ear", "sae"],
)
def test_a_sentence_encoder_keeps_its_eraser_when_saved(encoder, embeddings, eraser, tmp_path):
    plain, random_state = encoder.encode(TEXTS), torch.get_rng_state()
    edited = with_eraser(encoder, eraser.fit(embeddings, sensitive_features=SEXES))
    assert torch.equal(torch.get_rng_state(), random_state)
    edited.save(str(tmp_path), create_model_card=False)
    (folder,) = tmp_path.glob("3_*")
    assert sorted(path.name for path in folder.iterdir()) == ["config.json", "model.safetensors"]
    options = {"device": "cpu", "trust_remote_code": not isinstance(eraser, SUPProjector)}
    expected = eraser.transform(plain)
    assert np.abs(expected - plain).max() > 1e-3
    for model in (edited, sentence_transformers.SentenceTransformer(str(tmp_path), **options)):
        np.testing.assert_allclose(model.encode(TEXTS), expected, atol=1e-5)
    np.testing.assert_array_equal(encoder.encode(TEXTS), plain)
    if options["trust_remote_code"]:
        (folder / "config.json").write_text(json.dumps({"format_version": 99}))
        with pytest.raises(ModelFormatError, match="Upgrade"):
            type(edited[-1]).load(folder)


def test_an_eraser_fitted_on_other_embeddings_is_noticed(encoder, embeddings, monkeypatch):
    with pytest.raises(ValueError, match="384 columns, and the eraser was fitted on 100"):
        with_eraser(encoder, projector(embeddings[:, :100]))
    with pytest.warns(OutOfRangeWarning):
        with_eraser(encoder, projector(embeddings / 1000))
    monkeypatch.setattr(encoder, "truncate_dim", 100)
    with pytest.raises(ValueError, match="truncate_dim"):
        with_eraser(encoder, projector(embeddings[:, :100]))


def test_a_language_model_reads_the_edited_layer(gpt):
    ids = torch.arange(80).view(10, 8) % 50
    states, logits = gpt.transformer(ids).last_hidden_state, gpt(ids).logits
    eraser = projector(states)
    expected = gpt.lm_head(torch.from_numpy(eraser.transform(states.view(80, 16).numpy())).view(10, 8, 16))
    assert (expected - logits).abs().max() > 0.01
    for layer in ("transformer.ln_f", "transformer"):  # a tensor, and a dict
        edited = with_eraser(gpt, eraser, layer=layer)
        for model in (edited, pickle.loads(pickle.dumps(edited)), copy.deepcopy(edited).double()):
            torch.testing.assert_close(model(ids).logits.float(), expected, atol=1e-5, rtol=0)
        assert set(gpt.state_dict()) < set(edited.state_dict())
    assert torch.equal(gpt(ids).logits, logits)


def test_generation_with_a_cache_edits_every_token(gpt):
    ids = torch.arange(80).view(10, 8) % 50
    eraser = projector(gpt.transformer(ids, output_hidden_states=True).hidden_states[1])
    options = {
        "max_new_tokens": 3,
        "output_logits": True,
        "return_dict_in_generate": True,
        "pad_token_id": 49,
    }
    edited = with_eraser(gpt, eraser, layer="transformer.h.0")
    generated = edited.generate(ids[:1, :4], **options)
    torch.testing.assert_close(generated.logits[-1], edited(generated.sequences[:, :-1]).logits[:, -1])
    assert (generated.logits[0] - gpt(ids[:1, :4]).logits[:, -1]).abs().max() > 1e-3


def test_containers_and_tuples_are_edited_once_for_each_eraser():
    x = torch.tensor(np.random.default_rng(0).normal(size=(100, 4)), dtype=torch.float32)
    halfway = EARTransformer(auxiliary="linear", strength=0.5).fit(x.numpy(), sensitive_features=x[:, 0] > 0)
    once = with_eraser(nn.Sequential(nn.Sequential(nn.Identity())), halfway, layer="0")
    twice = with_eraser(once, halfway, layer="0")
    np.testing.assert_allclose(once(x), halfway.transform(x.numpy()), atol=1e-5)
    np.testing.assert_allclose(twice(x), halfway.transform(once(x).numpy()), atol=1e-5)
    recurrent = nn.Sequential(nn.GRU(4, 4)).requires_grad_(False)
    output, state = with_eraser(recurrent, halfway, layer="0")(x)
    np.testing.assert_allclose(output, halfway.transform(recurrent(x)[0].numpy()), atol=1e-5)
    assert torch.equal(state, recurrent(x)[1])


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (None, "pass layer="),
        ("ln_f", "nearest are 'transformer.ln_f'"),
        ("transformer.h", "that the model calls"),
    ],
)
def test_a_wrong_layer_is_refused_with_the_right_names(gpt, layer, message):
    with pytest.raises(ValueError, match=message):
        with_eraser(gpt, projector(np.eye(16) + np.arange(16)[:, None]), layer=layer)
