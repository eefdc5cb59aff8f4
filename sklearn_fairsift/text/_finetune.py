"""Fine-tuning a sentence-transformers model against a frozen sparse autoencoder.

Let e(t) be the embedding of a text, and e0(t) that before training. Let s(e) be the *sensitive part* of an
embedding: the decoding of its sensitive latents' distance from their neutral values. For the chosen words w,
and for each set of texts t that are to be kept in place, training minimises

    NEUTRAL_WEIGHT * mean |s(e(w))|^2
    + mean |e(w) - (e0(w) - s(e0(w)))|^2
    + keep_weight * sum over the sets of mean |e(t) - e0(t)|^2.

The first term stands for the paper's loss. The others are ours.
"""

import copy
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from .._data import Floats, Singles
from .._nn import (
    CellSampler,
    Device,
    Trainer,
    floats,
    isolated_rng,
    make_generator,
    resolve_device,
    standard_torch,
)
from .._spelling import spelling_key
from .._validation import RandomState, check_number, draw_seed, listing
from ..datasets import load_gendered_pairs
from ..erasure import SAENeutralizer
from ..metrics._word_vectors import as_floats
from ._embeddings import check_fitted_on
from ._texts import read_texts

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer

#: A handful of words is still trained for this many steps in a round.
MIN_STEPS_PER_ROUND = 10
#: Weight of a chosen word's sensitive part, against the change in the rest of its embedding.
NEUTRAL_WEIGHT = 30.0
#: This many random runs of words are kept in place, which covers the model's ordinary use.
N_RANDOM_TEXTS = 400
#: The longest of those runs is about a sentence.
MAX_RANDOM_WORDS = 10
#: The usual learning rate for fine-tuning a transformer, in which all weights share in moving a word.
TRANSFORMER_LEARNING_RATE = 5e-5
#: In a static model only a word's own vector can move it, so the rate is this share of a typical weight.
STATIC_LEARNING_RATE = 0.01
#: The learning rate ends at this share of its start, so that a word that began near neutral ends nearer.
FINAL_RATE_SHARE = 0.01
#: A word is neutral enough within this share of the distance at which the gendered words typically lie.
NEAR_NEUTRAL = 0.1
#: What SentencePiece and byte-level tokenizers put before a token that starts a word.
WORD_START_MARKS = "▁Ġ"


@standard_torch()
def finetune_neutral(
    model: "SentenceTransformer | str | os.PathLike[str]",
    neutralizer: SAENeutralizer,
    words: Iterable[str],
    *,
    keep: Iterable[str] | None = None,
    keep_weight: float = 10.0,
    batch_size: int = 16,
    learning_rate: float | str = "auto",
    max_iter: int = 12,
    device: Device | None = None,
    verbose: int = 0,
    random_state: RandomState = None,
) -> "SentenceTransformer":
    """Fine-tune a copy of a language model, so that chosen words become neutral and other text stays put.

    The autoencoder is frozen. As in [1]_, each word's sensitive latents are trained towards their neutral
    values. Other texts are held to their old embeddings. Only the words given are corrected: this does not
    remove the attribute from the model. It needs the ``text`` extra. See :doc:`/methods/sae`.

    Parameters
    ----------
    model : SentenceTransformer, str or path
        The model, which is not changed, or a name or folder to load it from. It may be a transformer or a
        static embedding, and may normalise its output.
    neutralizer : SAENeutralizer
        Fitted on what ``model.encode`` returns with its default arguments. It is refused if its rows were
        normalised and the model's are not, or the other way round.
    words : list of str
        The words or phrases that should be neutral.
    keep : list of str, default=None
        Texts of your own domain that should stay where they are. The bundled gendered words, and random runs
        of the model's vocabulary, are always held in place.
    keep_weight : float, default=10.0
        Weight of the squared change in those texts.
    batch_size : int, default=16
        Texts in a training step from each source: ``words``, ``keep`` and the two built-in ones.
    learning_rate : float or "auto", default="auto"
        Adam's step size, which falls over the second half of the training. ``"auto"`` is 5e-5 for a
        transformer, and 1% of the size of a typical weight for a static embedding.
    max_iter : int, default=12
        Rounds of training. A round is 10 steps, or one pass over ``words`` if that is more.
    device : str or torch.device, default=None
        Where to train and leave the copy: ``"cpu"``, ``"cuda"`` or ``"auto"``. None is where the model is.
    verbose : int, default=0
        Show the progress of training.
    random_state : int, RandomState instance or None, default=None
        Seeds the batches and the random texts.

    Returns
    -------
    SentenceTransformer
        The fine-tuned copy, in float32. Save it with its ``save`` method.

    Raises
    ------
    ValueError
        If a word ends more than half as far from neutral as it began, and over a tenth as far as the bundled
        gendered words typically lie.

    References
    ----------
    .. [1] Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES.

    Examples
    --------
    This downloads a model and trains it for about a minute.

    >>> from sentence_transformers import SentenceTransformer  # doctest: +SKIP
    >>> from sklearn_fairsift import SAENeutralizer
    >>> from sklearn_fairsift.datasets import load_gendered_pairs
    >>> from sklearn_fairsift.text import finetune_neutral
    >>> words, genders, pair_ids = load_gendered_pairs(return_rows=True)
    >>> model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")  # doctest: +SKIP
    >>> X = model.encode(words)  # doctest: +SKIP
    >>> sae = SAENeutralizer().fit(X, sensitive_features=genders, pair_ids=pair_ids)  # doctest: +SKIP
    >>> finetune_neutral(model, sae, ["engineer", "nurse"]).save("neutral-model")  # doctest: +SKIP
    """
    _check_neutralizer(neutralizer)
    words = _distinct_texts(words, "words")
    keep = [] if keep is None else _distinct_texts(keep, "keep")
    _check_words(words, keep)
    check_number("keep_weight", keep_weight)
    check_number("batch_size", batch_size, low=1, integer=True)
    check_number("learning_rate", learning_rate, strict=True, also=("auto",))
    check_number("max_iter", max_iter, low=1, integer=True)
    device = None if device is None else resolve_device(device)
    seed = draw_seed(random_state)

    with isolated_rng(seed):
        tuned = _copy_or_load(model).to(device).float()
    gendered_words, _, _ = load_gendered_pairs(return_rows=True)
    gendered_embeddings = tuned.encode(gendered_words, convert_to_tensor=True, show_progress_bar=False)
    check_fitted_on(gendered_embeddings, neutralizer)
    before = _distances_from_neutral(neutralizer, _encode(tuned, words))
    typical = np.median(_distances_from_neutral(neutralizer, gendered_embeddings))

    kept_sets = [_without(gendered_words, words), _without(_random_texts(tuned, seed), words), keep]
    with _only_matrices_trainable(tuned):
        _NeutralTrainer(
            tuned,
            neutralizer,
            words,
            [texts for texts in kept_sets if texts],
            keep_weight=keep_weight,
            batch_size=int(batch_size),
            seed=seed,
            max_epochs=max_iter,
            steps_per_epoch=max(MIN_STEPS_PER_ROUND, math.ceil(len(words) / batch_size)),
            lr=_default_learning_rate(tuned) if isinstance(learning_rate, str) else learning_rate,
            device=tuned.device,
            verbose=verbose,
        ).train()

    after = _distances_from_neutral(neutralizer, _encode(tuned, words))
    is_neutral = after <= np.maximum(before / 2, NEAR_NEUTRAL * typical)
    if stuck := [words[position] for position in np.flatnonzero(~is_neutral)]:
        raise ValueError(
            f"Training left {listing(stuck)} over half as far from neutral as before. Raise max_iter or "
            "learning_rate, lower keep_weight, or leave out a word that shares its tokens with gendered ones."
        )
    return tuned


class _TextSet(NamedTuple):
    """Some texts, and the embedding that each should have."""

    texts: list[str]
    targets: Tensor

    def take(self, positions: Tensor) -> "_TextSet":
        """The distinct texts at those positions."""
        positions = positions.unique()
        return _TextSet([self.texts[position] for position in positions.tolist()], self.targets[positions])


class _NeutralTrainer(Trainer):
    """Minimises the loss above. A batch has positions in ``words``, and then in each of ``kept_sets``."""

    def __init__(
        self,
        model: "SentenceTransformer",
        neutralizer: SAENeutralizer,
        words: list[str],
        kept_sets: Sequence[list[str]],
        *,
        keep_weight: float,
        batch_size: int,
        seed: int,
        **settings: Any,
    ) -> None:
        generator = make_generator(seed)
        sizes = [len(texts) for texts in (words, *kept_sets)]
        samplers = [CellSampler.uniform(torch.arange(size), batch_size, generator) for size in sizes]

        def batches(count: int) -> Iterator[tuple[Tensor, ...]]:
            return zip(*(sampler(count) for sampler in samplers), strict=True)

        super().__init__(model, batches, **settings)
        self.keep_weight = keep_weight
        latents = neutralizer.sensitive_latents_
        self.center = floats(neutralizer.center_, self.device)
        self.encoder = floats(neutralizer.encoder_[latents], self.device)
        self.decoder = floats(neutralizer.decoder_[latents], self.device)
        self.offsets = floats(neutralizer.encoder_bias_[latents] - neutralizer.neutral_values_, self.device)

        embeddings = floats(_encode(model, words), self.device)
        self.words = _TextSet(words, embeddings - self._sensitive_part(embeddings))
        self.kept_sets = [_TextSet(texts, floats(_encode(model, texts), self.device)) for texts in kept_sets]
        #: The loss is divided by this, so that it does not depend on the embeddings' length.
        self.scale = _mean_square(self.words.targets)

    def train_epoch(self) -> Tensor:
        self.module_.eval()  # dropout would move the embeddings further than the training should
        return self.descend(self.batch_loss, self.batches(self.steps_per_epoch))

    def learning_rate_factor(self, epoch: int) -> float:
        """It is 1 over the first half of the epochs, and then falls exponentially."""
        progress = 2 * (epoch + 1) / self.max_epochs - 1
        return min(1.0, FINAL_RATE_SHARE**progress)

    def batch_loss(self, batch: Sequence[Tensor]) -> Tensor:
        word_positions, *kept_positions = batch
        words = self.words.take(word_positions)
        embeddings = _embed(self.module_, words.texts)
        neutral_loss = _mean_square(self._sensitive_part(embeddings))
        word_loss = _mean_square(embeddings - words.targets)
        kept_sets = map(_TextSet.take, self.kept_sets, kept_positions)
        keep_loss = sum(_mean_square(_embed(self.module_, kept.texts) - kept.targets) for kept in kept_sets)
        return (NEUTRAL_WEIGHT * neutral_loss + word_loss + self.keep_weight * keep_loss) / self.scale

    def _sensitive_part(self, embeddings: Tensor) -> Tensor:
        """s(e). The latents are taken before the ReLU, so that an inactive one has a gradient too."""
        return ((embeddings - self.center) @ self.encoder.T + self.offsets) @ self.decoder


def _mean_square(rows: Tensor) -> Tensor:
    return rows.square().sum(dim=1).mean()


@contextmanager
def _only_matrices_trainable(model: nn.Module) -> Iterator[None]:
    """Freeze the scales and biases. A step in one would swamp an output that the model keeps near zero."""
    was_trainable = {parameter: parameter.requires_grad for parameter in model.parameters()}
    for parameter in model.parameters():
        parameter.requires_grad_(parameter.ndim > 1)
    yield
    model.zero_grad()
    for parameter, requires_grad in was_trainable.items():
        parameter.requires_grad_(requires_grad)


def _encode(model: "SentenceTransformer", texts: list[str]) -> Singles:
    return model.encode(texts, show_progress_bar=False)


def _embed(model: "SentenceTransformer", texts: list[str]) -> Tensor:
    """What ``model.encode`` returns, with gradients."""
    prompt = model.prompts.get(model.default_prompt_name) or None
    features = {
        name: value.to(model.device) if torch.is_tensor(value) else value
        for name, value in model.preprocess(texts, prompt=prompt).items()
    }
    return model(features)["sentence_embedding"][:, : model.truncate_dim]


def _random_texts(model: "SentenceTransformer", seed: int) -> list[str]:
    """Runs of words from the model's vocabulary, which stand in for text of any subject."""
    tokens = sorted(token.lstrip(WORD_START_MARKS) for token in model.tokenizer.get_vocab())
    vocabulary = [token for token in tokens if token.isalpha()] or tokens
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, MAX_RANDOM_WORDS + 1, size=N_RANDOM_TEXTS)
    return [" ".join(vocabulary[i] for i in rng.integers(len(vocabulary), size=n)) for n in lengths]


def _without(texts: list[str], words: list[str]) -> list[str]:
    keys = set(map(spelling_key, words))
    return [text for text in texts if spelling_key(text) not in keys]


def _distances_from_neutral(neutralizer: SAENeutralizer, embeddings: Singles | Tensor) -> Floats:
    latents = neutralizer._edit.encode(as_floats(embeddings))[:, neutralizer.sensitive_latents_]
    return np.linalg.norm(latents - neutralizer.neutral_values_, axis=1)


def _default_learning_rate(model: nn.Module) -> float:
    tables = [part for part in model.modules() if isinstance(part, nn.EmbeddingBag)]
    if not tables:
        return TRANSFORMER_LEARNING_RATE
    typical_weight = tables[0].weight.detach().std(dim=1).median()
    return STATIC_LEARNING_RATE * float(typical_weight)


def _copy_or_load(model: object) -> "SentenceTransformer":
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            'finetune_neutral needs sentence-transformers. Install it: pip install "sklearn_fairsift[text]"'
        ) from error
    if isinstance(model, str | os.PathLike):
        return SentenceTransformer(os.fspath(model))
    if not isinstance(model, SentenceTransformer):
        raise TypeError(
            f"model must be a SentenceTransformer, or its name or folder; got {type(model).__name__}."
        )
    return copy.deepcopy(model)


def _check_words(words: list[str], keep: list[str]) -> None:
    if not words:
        raise ValueError("words is empty. Pass the words that should be neutral.")
    keys = set(map(spelling_key, words))
    if both := [text for text in keep if spelling_key(text) in keys]:
        raise ValueError(f"{listing(both)} cannot both move and stay. Take them out of words or of keep.")


def _check_neutralizer(neutralizer: object) -> None:
    if not isinstance(neutralizer, SAENeutralizer):
        raise TypeError(
            f"neutralizer must be a fitted SAENeutralizer; got {type(neutralizer).__name__}. "
            "The order is finetune_neutral(model, neutralizer, words)."
        )
    check_is_fitted(neutralizer)
    if len(neutralizer.sensitive_latents_) == 0:
        raise ValueError(
            "neutralizer has no sensitive latents. Fit it with groups, and n_neutralized above 0."
        )


def _distinct_texts(texts: Iterable[str], name: str) -> list[str]:
    texts = read_texts(texts, name)
    if not all(map(str.strip, texts)):
        raise ValueError(f"{name} must hold text, and has blank entries. Drop them.")
    return list(dict.fromkeys(texts))
