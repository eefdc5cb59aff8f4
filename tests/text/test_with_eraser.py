import copy
import pickle

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sklearn.preprocessing import normalize
from torch import nn

from sklearn_fairsift import EARTransformer, SAENeutralizer, SUPProjector
from sklearn_fairsift.datasets import load_gendered_pairs
from sklearn_fairsift.text import with_eraser

WORDS, SEXES, _ = load_gendered_pairs(return_rows=True)
TEXTS = ["The nurse said that she was late.", "An engineer"]


@pytest.fixture(scope="module")
def embeddings(encoder):
    return encoder.encode(list(WORDS))


def projector(rows):
    rows = np.asarray(rows).reshape(-1, rows.shape[-1])
    return SUPProjector().fit(rows, sensitive_features=rows[:, 0] > np.median(rows[:, 0]))


@pytest.mark.parametrize(
    "eraser",
    [
        SUPProjector(),
        EARTransformer(max_advantage=None, max_iter=3, random_state=0),
        SAENeutralizer(max_iter=2, random_state=0),
    ],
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
    expected = normalize(eraser.transform(plain))
    assert np.abs(expected - plain).max() > 1e-3
    for model in (edited, SentenceTransformer(str(tmp_path), **options)):
        np.testing.assert_allclose(model.encode(TEXTS), expected, atol=1e-5)
    np.testing.assert_array_equal(encoder.encode(TEXTS), plain)


def test_only_an_encoder_of_unit_vectors_is_normalised_again(encoder):
    plain = SentenceTransformer(modules=list(encoder)[:2], device="cpu")
    eraser = projector(plain.encode(WORDS[:60]))
    expected = eraser.transform(plain.encode(TEXTS))
    np.testing.assert_allclose(with_eraser(plain, eraser).encode(TEXTS), expected, atol=1e-5)
    with pytest.raises(ValueError, match="without normalize_embeddings"):
        with_eraser(plain, projector(plain.encode(WORDS[:60], normalize_embeddings=True)))
    half = with_eraser(copy.deepcopy(encoder).bfloat16(), projector(encoder.encode(WORDS[:60])))
    np.testing.assert_allclose(np.linalg.norm(half.encode(TEXTS), axis=1), 1, atol=0.01)


def test_a_device_without_float64(encoder, embeddings, monkeypatch):
    class OnAppleGpu(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            result = super().__torch_function__(function, types, args, kwargs)
            if function is torch.Tensor.cpu:
                return result.as_subclass(torch.Tensor)
            assert not isinstance(result, cls) or result.as_subclass(torch.Tensor).dtype != torch.float64
            return result

    encode, eraser = SentenceTransformer.encode, projector(embeddings)
    with monkeypatch.context() as patch:
        patch.setattr(SentenceTransformer, "encode", lambda *a, **k: encode(*a, **k).as_subclass(OnAppleGpu))
        edited = with_eraser(encoder, eraser)
    assert torch.float64 not in {value.dtype for value in edited.state_dict().values()}


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.NoSensitiveFeaturesWarning")
def test_an_eraser_fitted_with_no_groups_is_refused(encoder, embeddings, gpt):
    with pytest.raises(ValueError, match=r"with_eraser.*no groups"):
        with_eraser(encoder, SUPProjector().fit(embeddings))
    with pytest.raises(ValueError, match=r"with_eraser.*no groups"):
        with_eraser(gpt, SUPProjector().fit(embeddings[:, :16]), layer="transformer.ln_f")


def test_an_eraser_fitted_on_other_embeddings_is_noticed(encoder, embeddings, monkeypatch):
    with pytest.raises(ValueError, match="384 columns, and the eraser was fitted on 100"):
        with_eraser(encoder, projector(embeddings[:, :100]))
    with pytest.raises(ValueError, match="length of about 1,"):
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


@pytest.mark.parametrize(
    ("layer", "index"), [("transformer.h.0", 1), ("transformer.ln_f", 2), ("transformer", 2)]
)
def test_hidden_states_are_edited_though_they_were_read_before(gpt, layer, index):
    ids = torch.arange(80).view(10, 8) % 50
    states = gpt(ids, output_hidden_states=True).hidden_states[index].view(80, 16).numpy()
    eraser = projector(states)
    found = with_eraser(gpt, eraser, layer=layer)(ids, output_hidden_states=True).hidden_states[index]
    np.testing.assert_allclose(found.view(80, 16), eraser.transform(states), atol=1e-5)


def test_an_edit_that_nothing_would_read_is_refused(tiny, encoder, embeddings):
    classifier = tiny(transformers.BertForSequenceClassification, intermediate_size=8)
    with pytest.raises(ValueError, match=r"would not read.*'bert.encoder'"):
        with_eraser(classifier, projector(embeddings[:, :16]), layer="bert")
    with pytest.raises(ValueError, match="would not read"):
        with_eraser(encoder, projector(embeddings), layer="0.model")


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
