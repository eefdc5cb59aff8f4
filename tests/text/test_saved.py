"""An edited model comes back whole or not at all. The files in ``saved`` were written by a release."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from sklearn_fairsift import SAENeutralizer, SUPProjector
from sklearn_fairsift.exceptions import ModelFormatError
from sklearn_fairsift.text import load_edited, with_eraser

SAVED = Path(__file__).parent / "saved"
IDS = torch.arange(80).view(10, 8) % 50


def fitted(eraser, width=16):
    rows = np.random.default_rng(0).normal(size=(200, width))
    return eraser.fit(rows, sensitive_features=rows[:, :4].sum(axis=1) > 0)


@pytest.fixture
def edited(gpt):
    """Three erasers, of which two share a layer and do not commute."""
    for eraser, layer in [
        (SUPProjector(), "transformer.h.0"),
        (SAENeutralizer(max_iter=1, random_state=0), "transformer.h.0"),
        (SUPProjector(), "transformer.ln_f"),
    ]:
        gpt = with_eraser(gpt, fitted(eraser), layer=layer)
    return gpt


@pytest.mark.parametrize("name", ["sup", "ear", "sae"])
def test_a_released_sentence_encoder_keeps_its_output(name):
    model = SentenceTransformer(str(SAVED / name), device="cpu", trust_remote_code=name != "sup")
    expected = np.load(SAVED / "outputs.npz")[name]
    np.testing.assert_allclose(model.encode(["a c d", "b e f g", "k"]), expected, atol=1e-6)


def test_a_released_language_model_keeps_its_output():
    model = load_edited(SAVED / "gpt")
    np.testing.assert_allclose(model(IDS[:2]).logits.detach(), np.load(SAVED / "gpt.npy"), atol=1e-5)


def test_a_released_pickle_keeps_its_output():
    model = pickle.loads((SAVED / "hooked.pickle").read_bytes())
    np.testing.assert_allclose(model(torch.eye(6)), np.load(SAVED / "outputs.npz")["hooked"], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"max_shard_size": "10KB"}])
def test_a_language_model_comes_back_whole_or_not_at_all(gpt, edited, options, tmp_path):
    gpt.save_pretrained(tmp_path, **options)  # weights that must not be loaded afterwards
    edited.save_pretrained(tmp_path, **options)
    for loader in (transformers.AutoModelForCausalLM, transformers.AutoModel, type(gpt)):
        with pytest.raises(ValueError, match="load_edited"):
            loader.from_pretrained(tmp_path)
    with pytest.raises(OSError, match="no file named"):
        type(gpt).from_pretrained(tmp_path, config=gpt.config)

    loaded = load_edited(tmp_path)
    assert type(loaded) is type(gpt) and (edited(IDS).logits - gpt(IDS).logits).abs().max() > 0.01
    torch.testing.assert_close(loaded(IDS).logits, edited(IDS).logits)
    loaded.save_pretrained(tmp_path / "again")
    again = load_edited(tmp_path / "again", dtype=torch.float64)
    torch.testing.assert_close(again(IDS).logits, edited(IDS).logits.double(), atol=1e-5, rtol=0)

    gpt.save_pretrained(tmp_path, **options)
    with pytest.raises(ValueError, match="not saved with an eraser"):
        load_edited(tmp_path)


@pytest.mark.parametrize("options", [{}, {"max_shard_size": "10KB"}])
def test_a_save_over_another_can_be_cut_off_at_any_point(gpt, edited, options, tmp_path, monkeypatch):
    """A copy of the folder is taken before each change to it, as a process that is killed would leave it."""
    folder = tmp_path / "model"
    edited.save_pretrained(folder, **options)
    (folder / "eraser_notes.txt").write_text("mine")
    other = with_eraser(gpt, fitted(SUPProjector()), layer="transformer.h.1")
    other.get_input_embeddings().weight.mul_(2)
    copies = []

    def copying_first(change):
        def changed(*arguments, **keywords):
            copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
            return change(*arguments, **keywords)

        return changed

    with monkeypatch.context() as patch:
        for name in "replace", "unlink", "write_text":
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        other.save_pretrained(folder, **options)

    found = []
    for copied in [*copies, folder]:
        logits = load_edited(copied)(IDS).logits
        [model] = [model for model in (edited, other) if torch.allclose(model(IDS).logits, logits)]
        found.append(model)
    assert found[0] is edited and found[-1] is other
    edited.save_pretrained(copies[-1])
    torch.testing.assert_close(load_edited(copies[-1])(IDS).logits, edited(IDS).logits)
    assert sorted(path.name for path in folder.glob("eraser*")) == ["eraser_b_0", "eraser_notes.txt"]


def test_a_copy_or_a_part_saves_its_own_weights_and_erasers(edited, tmp_path):
    copies = [copy.deepcopy(edited), pickle.loads(pickle.dumps(edited)), edited.transformer]
    for number, model in enumerate(copies, 1):
        model.get_input_embeddings().weight.mul_(number + 1)
        model.save_pretrained(tmp_path / str(number))
        torch.testing.assert_close(load_edited(tmp_path / str(number))(IDS)[0], model(IDS)[0])


def test_a_class_of_your_own_is_asked_for(tiny, tmp_path):
    class Own(transformers.GPT2Model):
        pass

    model = with_eraser(tiny(Own), fitted(SUPProjector()), layer="ln_f")
    model.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="pass it as model_class"):
        load_edited(tmp_path)
    torch.testing.assert_close(load_edited(tmp_path, model_class=Own)(IDS)[0], model(IDS)[0])


def test_a_missing_or_newer_eraser_is_an_error(edited, tmp_path):
    edited.save_pretrained(tmp_path)
    (tmp_path / "eraser_2" / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelFormatError, match="Upgrade"):
        load_edited(tmp_path)
    (tmp_path / "eraser_2" / "config.json").unlink()
    with pytest.raises(FileNotFoundError, match="eraser_2"):
        load_edited(tmp_path)
    with pytest.raises(FileNotFoundError, match="not a folder"):
        load_edited(tmp_path / "other")


def test_an_edited_layer_of_a_sentence_encoder(encoder, tmp_path):
    model = with_eraser(encoder, fitted(SUPProjector(), 384), layer="0.model.encoder.layer.4")
    model.save(str(tmp_path), create_model_card=False)
    with pytest.raises(ValueError, match="load_edited"):
        SentenceTransformer(str(tmp_path))
    assert np.abs(model.encode("a nurse") - encoder.encode("a nurse")).max() > 1e-3
    np.testing.assert_allclose(
        load_edited(tmp_path, device="cpu").encode("a nurse"), model.encode("a nurse"), atol=1e-6
    )


def test_a_format_with_no_place_for_the_eraser_is_refused(tmp_path):
    class Shareable(torch.nn.Sequential):
        def save_pretrained(self, path):
            (path / "weights").touch()

    encoder = SentenceTransformer(str(SAVED / "sup"), device="cpu")
    for model, layer in [(Shareable(torch.nn.Identity()), "0"), (encoder, "2.linear")]:
        with pytest.raises(ValueError, match="would load unedited"):
            with_eraser(model, fitted(SUPProjector(), 6), layer=layer).save_pretrained(tmp_path)
    assert not list(tmp_path.iterdir())
