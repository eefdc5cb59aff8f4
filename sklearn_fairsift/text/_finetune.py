"""Fine-tuning a sentence-transformers model against a frozen sparse autoencoder."""

import copy
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from .._nn import CellSampler, Trainer, isolated_rng, make_generator, resolve_device, standard_torch
from .._spelling import spelling_key
from .._validation import check_number, draw_seed, listing
from ..datasets import load_gendered_pairs
from ..erasure import SAENeutralizer
from ..metrics._word_vectors import as_floats
from ._embeddings import check_fitted_on
from ._texts import read_texts

#: The fewest steps in a round, so that a handful of words is still trained for long enough.
_STEPS_PER_ROUND = 10
#: Weight of a chosen word's distance from neutral, against the change in the rest of its embedding.
_NEUTRAL_WEIGHT = 30.0
#: Random runs of words that are held in place: enough, and long enough, to cover the model's ordinary use.
_N_RANDOM_TEXTS = 400
_LONGEST_RANDOM_TEXT = 10
#: The usual step for fine-tuning a transformer, in which every weight shares the work of moving a word.
_TRANSFORMER_STEP = 5e-5
#: In a static model a word's own vector must make the whole move, so the step is a share of a typical entry.
_STATIC_STEP = 0.01
#: A word is neutral enough within this share of the distance at which the gendered words typically lie.
_NEAR_NEUTRAL = 0.1


@standard_torch()
def finetune_neutral(
    model: Any,
    neutralizer: SAENeutralizer,
    words: Iterable[str],
    *,
    keep: Iterable[str] | None = None,
    keep_weight: float = 10.0,
    batch_size: int = 16,
    learning_rate: float | str = "auto",
    max_iter: int = 12,
    device: Any = None,
    verbose: int = 0,
    random_state: Any = None,
) -> Any:
    """Fine-tune a copy of a language model, so that chosen words become neutral and other text stays put.

    The autoencoder is frozen. Each word's sensitive latents are trained towards their neutral values, while
    other texts are held to their old embeddings. Only the words given are corrected: this does not remove the
    attribute from the model. It needs the ``text`` extra. See :doc:`/methods/sae`.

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
    model_class = _sentence_transformer_class()
    _check_neutralizer(neutralizer)
    words, keep = _distinct_texts(words, "words"), _distinct_texts([] if keep is None else keep, "keep")
    if not words:
        raise ValueError("words is empty. Pass the words that should be neutral.")
    chosen = set(map(spelling_key, words))
    if both := [text for text in keep if spelling_key(text) in chosen]:
        raise ValueError(f"{listing(both)} cannot both move and stay. Take them out of words or of keep.")
    check_number("keep_weight", keep_weight)
    check_number("batch_size", batch_size, low=1, integer=True)
    check_number("learning_rate", learning_rate, strict=True, also=("auto",))
    check_number("max_iter", max_iter, low=1, integer=True)
    device, seed = None if device is None else resolve_device(device), draw_seed(random_state)

    with isolated_rng(seed):
        tuned = _own_copy(model, model_class).to(device).float()
    gendered = [word for pair in load_gendered_pairs() for word in pair]
    examples = tuned.encode(gendered, convert_to_tensor=True, show_progress_bar=False)
    check_fitted_on(examples, neutralizer)
    allowed = np.maximum(
        _distances_from_neutral(neutralizer, tuned.encode(words, show_progress_bar=False)) / 2,
        _NEAR_NEUTRAL * np.median(_distances_from_neutral(neutralizer, examples)),
    )
    built_in = [[t for t in texts if t not in chosen] for texts in (gendered, _random_texts(tuned, seed))]
    flags = [(parameter, parameter.requires_grad) for parameter in tuned.parameters()]
    # Gains and biases stay fixed. A step in one would swamp an output that the model keeps near zero.
    for parameter in tuned.parameters():
        parameter.requires_grad_(parameter.ndim > 1)
    _NeutralTrainer(
        tuned,
        neutralizer,
        [words, *filter(None, [*built_in, keep])],
        keep_weight,
        int(batch_size),
        seed,
        max_epochs=max_iter,
        steps_per_epoch=max(_STEPS_PER_ROUND, math.ceil(len(words) / batch_size)),
        lr=_default_step(tuned) if isinstance(learning_rate, str) else learning_rate,
        device=tuned.device,
        verbose=verbose,
    ).train()
    tuned.zero_grad()
    for parameter, flag in flags:
        parameter.requires_grad_(flag)
    left = _distances_from_neutral(neutralizer, tuned.encode(words, show_progress_bar=False))
    if stuck := [word for word, is_near in zip(words, left <= allowed, strict=True) if not is_near]:
        raise ValueError(
            f"Training left {listing(stuck)} over half as far from neutral as before. Raise max_iter or "
            "learning_rate, lower keep_weight, or leave out a word that shares its tokens with gendered ones."
        )
    return tuned


class _NeutralTrainer(Trainer):
    """Moves the first list of ``texts`` to neutral, and holds the other lists where they are."""

    def __init__(
        self,
        model: Any,
        neutralizer: SAENeutralizer,
        texts: Sequence[list[str]],
        keep_weight: float,
        batch_size: int,
        seed: int,
        **settings: Any,
    ) -> None:
        generator = make_generator(seed)
        draws = [CellSampler.uniform(torch.arange(len(each)), batch_size, generator) for each in texts]
        super().__init__(model, lambda n: zip(*(draw(n) for draw in draws), strict=True), **settings)
        self.texts, self.keep_weight = texts, keep_weight
        self.goals = [self._tensor(model.encode(each, show_progress_bar=False)) for each in texts]
        latents = neutralizer.sensitive_latents_
        self.center = self._tensor(neutralizer.center_)
        self.encoder, self.decoder = (
            self._tensor(w[latents]) for w in (neutralizer.encoder_, neutralizer.decoder_)
        )
        self.offsets = self._tensor(neutralizer.encoder_bias_[latents] - neutralizer.neutral_values_)
        self.goals[0] = self.goals[0] - self._leaning(self.goals[0])
        self.scale = self.goals[0].square().sum(dim=1).mean()

    def train_epoch(self) -> torch.Tensor:
        self.module_.eval()  # dropout would move the embeddings further than the training should
        return self.descend(self.batch_loss, self.batches(self.steps_per_epoch))

    def learning_rate_factor(self, epoch: int) -> float:
        """Falls a hundredfold over the second half, so that a word that began near neutral ends nearer."""
        return min(1.0, 0.01 ** (2 * (epoch + 1) / self.max_epochs - 1))

    def batch_loss(self, batch: Sequence[torch.Tensor]) -> torch.Tensor:
        batch = [positions.unique() for positions in batch]
        embeddings = [
            _embed(self.module_, [texts[i] for i in positions.tolist()])
            for texts, positions in zip(self.texts, batch, strict=True)
        ]
        moved, *kept = (
            (new - goals[positions]).square().sum(dim=1).mean()
            for new, goals, positions in zip(embeddings, self.goals, batch, strict=True)
        )
        leaning = self._leaning(embeddings[0]).square().sum(dim=1).mean()
        return (_NEUTRAL_WEIGHT * leaning + moved + self.keep_weight * sum(kept)) / self.scale

    def _leaning(self, embeddings: torch.Tensor) -> torch.Tensor:
        """The decoded distance from neutral. It is taken before the ReLU, so a silent latent can move."""
        return ((embeddings - self.center) @ self.encoder.T + self.offsets) @ self.decoder

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)


def _embed(model: Any, texts: list[str]) -> torch.Tensor:
    """What ``model.encode`` returns, with gradients."""
    features = model.preprocess(texts, prompt=model.prompts.get(model.default_prompt_name) or None)
    features = {name: v.to(model.device) if torch.is_tensor(v) else v for name, v in features.items()}
    return model(features)["sentence_embedding"][:, : model.truncate_dim]


def _random_texts(model: Any, seed: int) -> list[str]:
    """Runs of words from the model's vocabulary, which stand in for text of any subject."""
    vocabulary = sorted(token.lstrip("▁Ġ") for token in model.tokenizer.get_vocab())
    vocabulary = [token for token in vocabulary if token.isalpha()] or vocabulary
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, _LONGEST_RANDOM_TEXT + 1, size=_N_RANDOM_TEXTS)
    return [" ".join(vocabulary[i] for i in rng.integers(len(vocabulary), size=n)) for n in lengths]


def _distances_from_neutral(neutralizer: SAENeutralizer, embeddings: Any) -> Any:
    latents = neutralizer._edit.encode(as_floats(embeddings))[:, neutralizer.sensitive_latents_]
    return np.linalg.norm(latents - neutralizer.neutral_values_, axis=1)


def _default_step(model: Any) -> float:
    tables = [part for part in model.modules() if isinstance(part, torch.nn.EmbeddingBag)]
    if not tables:
        return _TRANSFORMER_STEP
    return _STATIC_STEP * float(tables[0].weight.detach().std(dim=1).median())


def _sentence_transformer_class() -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            'finetune_neutral needs sentence-transformers. Install it: pip install "sklearn_fairsift[text]"'
        ) from error
    return SentenceTransformer


def _own_copy(model: Any, model_class: Any) -> Any:
    if isinstance(model, str | os.PathLike):
        return model_class(os.fspath(model))
    if not isinstance(model, model_class):
        raise TypeError(
            f"model must be a SentenceTransformer, or its name or folder; got {type(model).__name__}."
        )
    return copy.deepcopy(model)


def _check_neutralizer(neutralizer: Any) -> None:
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
