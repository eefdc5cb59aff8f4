import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
import transformers

from sklearn_fairsift import SUPProjector
from sklearn_fairsift.text import collect_states, with_eraser

TEXTS = ["1 2 3", "4", "", "5 6 7 8 9"]


@pytest.fixture(scope="module")
def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(i): i for i in range(50)}, unk_token="0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words)


def hidden_states(model, layers):
    ids = [torch.tensor([[int(word) for word in text.split()]]) for text in TEXTS if text]
    outputs = [model(each, output_hidden_states=True).hidden_states for each in ids]
    return torch.cat([output[layer][0] for output in outputs for layer in layers])


def test_the_states_are_the_librarys_own_and_the_model_is_left_as_it_was(gpt, tokenizer):
    expected = hidden_states(gpt, [1])
    gpt.train().transformer.h[1].eval()
    before = [(part.training, len(part._forward_hooks)) for part in gpt.modules()]
    states, numbers = collect_states(gpt, tokenizer, pd.Series(TEXTS, [9, 8, 7, 6]), layer="transformer.h.0")
    np.testing.assert_allclose(states, expected, atol=1e-6)
    assert numbers.tolist() == [0, 0, 0, 1, 3, 3, 3, 3, 3]
    assert [(part.training, len(part._forward_hooks)) for part in gpt.modules()] == before


def test_a_shared_layer_a_pooled_one_and_an_encoder(tiny, tokenizer):
    albert = tiny(transformers.AlbertModel, embedding_size=8, intermediate_size=8).bfloat16()
    states, _ = collect_states(albert, tokenizer, TEXTS, layer="encoder.albert_layer_groups.0")
    np.testing.assert_allclose(states, hidden_states(albert, [1, 2]).float(), atol=1e-6)
    assert collect_states(albert, tokenizer, TEXTS, layer="pooler")[1].tolist() == [0, 1, 3]

    t5 = tiny(transformers.T5ForConditionalGeneration, d_ff=8, d_kv=8)
    states, _ = collect_states(t5, tokenizer, TEXTS, layer="encoder.final_layer_norm")
    np.testing.assert_allclose(states, hidden_states(t5.encoder, [-1]), atol=1e-6)
    with pytest.raises(ValueError, match="name one in the encoder"):
        collect_states(t5, tokenizer, TEXTS, layer="decoder.final_layer_norm")


def test_an_edited_layer_gives_states_with_equal_means(gpt, tokenizer):
    groups = np.arange(60) % 2
    texts = [
        " ".join(map(str, ids))
        for ids in np.random.default_rng(0).integers(25, size=(60, 6)) + 25 * groups[:, None]
    ]
    states, numbers = collect_states(gpt, tokenizer, texts, layer="transformer.h.0")
    edited = with_eraser(
        gpt, SUPProjector().fit(states, sensitive_features=groups[numbers]), layer="transformer.h.0"
    )
    after, _ = collect_states(edited, tokenizer, texts, layer="transformer.h.0")
    gaps = [
        np.ptp(pd.DataFrame(each).groupby(groups[numbers]).mean(), axis=0).max() for each in (states, after)
    ]
    assert gaps[1] < 1e-4 * gaps[0]


def test_a_long_text_is_cut_only_on_request(gpt, tokenizer):
    texts = ["1", "2 " * 9]
    with pytest.raises(ValueError, match=r"Text 1 has 9 tokens.*max_length=8"):
        collect_states(gpt, tokenizer, texts, layer="transformer.ln_f")
    assert collect_states(gpt, tokenizer, texts, layer="transformer.ln_f", max_length=2)[1].tolist() == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"texts": "1 2"}, TypeError, "not one string"),
        ({"texts": pd.DataFrame({"text": TEXTS})}, TypeError, "not a table"),
        ({"texts": ["1", np.nan]}, ValueError, "positions 1"),
        ({"texts": []}, ValueError, "no tokens"),
        ({"layer": "ln_f"}, ValueError, "nearest are 'transformer.ln_f'"),
        ({"model": "gpt2"}, TypeError, "model must be"),
    ],
)
def test_bad_arguments_are_named(gpt, tokenizer, changes, error, message):
    with pytest.raises(error, match=message):
        collect_states(
            **{"model": gpt, "tokenizer": tokenizer, "texts": TEXTS, "layer": "transformer"} | changes
        )
