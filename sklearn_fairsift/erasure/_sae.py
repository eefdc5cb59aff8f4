"""Neutralising the sensitive latents of a sparse autoencoder."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from .._base import FairTransformer, atomic_fit
from .._columns import Column, as_table, is_frame
from .._groups import intersect
from .._nn import DeviceRows, RandomBatches, draw_seed, make_generator, resolve_device
from .._rows import NumericRows
from .._validation import check_number, check_option, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._mapped_rows import MappedRows
from ._moments import Floats
from ._sae_contrasts import Attribute, choose_latents, find_attributes, mean_square, read_pair_ids
from ._sae_network import AutoencoderTrainer, Guide, SparseAutoencoder, activate

_SAMPLE_ROWS = 4096


class SAENeutralizer(FairTransformer):
    """Find the latents of a sparse autoencoder that carry an attribute, and clamp them to a neutral value.

    The latents can be read as well as clamped: :meth:`activations` shows how far each row leans. It suits
    embeddings for which there are contrasting examples, such as "actor" and "actress". It reduces what a
    probe can read, with no guarantee. See :doc:`/methods/sae`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        Columns of ``X`` that hold the groups, instead of ``sensitive_features``. The output lacks them.
    n_latents : int, default=64
        Width of the autoencoder.
    n_neutralized : int or "auto", default="auto"
        Latents to clamp for each sensitive column; 1 is the paper's choice. ``"auto"`` goes down the ranking
        and takes those that remove enough of the groups' difference, for each column and then for their
        intersections.
    keep_residual : bool, default=True
        Add only the decoded change to the input. If False, return the decoding of the clamped latents, as
        the paper does, which also loses what the autoencoder does not explain.
    sparsity : {"l1", "topk"}, default="l1"
        Penalise the latents' sum, or keep only the largest ones of each row.
    alpha : float, default=0.15
        Weight of the L1 penalty, against the squared error, for standardised rows scaled to unit length.
    top_k : int, default=16
        The most latents that fire for one row under ``sparsity="topk"``.
    guidance : float, default=0.5
        Weight of a loss that gathers the groups' difference in a few latents. 0 is the paper's unsupervised
        autoencoder, which tends to scatter it over many.
    batch_size : int, default=128
        Rows in a training step.
    learning_rate : float, default=0.003
        Adam's step size, which falls over the second half of the training.
    max_iter : int, default=20
        Rounds of training. A round is 50 steps, or fewer on under 400 rows.
    device : str or torch.device, default="cpu"
        Where to train: ``"cpu"``, ``"cuda"`` or ``"auto"``. ``transform`` runs on the CPU.
    verbose : int, default=0
        Show the progress of training.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights and the batches.

    Attributes
    ----------
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    sensitive_latents_ : ndarray of int
        The clamped latents: those of the first sensitive column, best first, and then those of the next.
    neutral_values_ : ndarray of float
        For each of those, the mean of the groups' mean activations.
    unexplained_variance_ : float
        The share of the standardised variance of ``X`` that decoding loses.
    n_dead_latents_ : int
        Latents that fire for no training row.
    center_ : ndarray of shape (n_features_out,)
        The mean training row.
    encoder_ : ndarray of shape (n_latents, n_features_out)
        The latents are the positive parts of ``(x - center_) @ encoder_.T + encoder_bias_``.
    encoder_bias_ : ndarray of shape (n_latents,)
        See ``encoder_``.
    top_k_ : int or None
        How many of them a row keeps, or None for all.
    decoder_ : ndarray of shape (n_latents, n_features_out)
        The decoding is ``latents @ decoder_ + decoder_bias_``.
    decoder_bias_ : ndarray of shape (n_features_out,)
        See ``decoder_``.
    loss_curve_ : list of float
        The mean loss in each round.
    n_iter_ : int
        Rounds run.
    sensitive_indices_ : ndarray of int
        Positions of ``sensitive_columns`` in ``X``.
    n_features_in_ : int
        Number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    See Also
    --------
    sklearn_fairsift.text.finetune_neutral : Train a language model to give chosen words the neutral value.
    sklearn_fairsift.datasets.load_gendered_pairs : Contrasting words for gender.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_fairsift import SAENeutralizer
    >>> pair_ids, group = np.divmod(np.arange(200), 2)
    >>> X = np.random.default_rng(0).normal(size=(100, 16))[pair_ids] + group[:, None]
    >>> sae = SAENeutralizer(random_state=0).fit(X, sensitive_features=group, pair_ids=pair_ids)
    >>> len(sae.sensitive_latents_)
    1
    >>> Z = sae.transform(X)
    >>> bool(np.abs(Z[0] - Z[1]).max() < 0.1)
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True, "pair_ids": True}

    def __init__(
        self,
        *,
        sensitive_columns: Any = None,
        n_latents: int = 64,
        n_neutralized: int | str = "auto",
        keep_residual: bool = True,
        sparsity: str = "l1",
        alpha: float = 0.15,
        top_k: int = 16,
        guidance: float = 0.5,
        batch_size: int = 128,
        learning_rate: float = 3e-3,
        max_iter: int = 20,
        device: Any = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.n_latents = n_latents
        self.n_neutralized = n_neutralized
        self.keep_residual = keep_residual
        self.sparsity = sparsity
        self.alpha = alpha
        self.top_k = top_k
        self.guidance = guidance
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sensitive_features: Any = None,
        pair_ids: Any = None,
        unlabeled: Any = None,
    ) -> Self:
        """Train the autoencoder, and choose the latents to clamp.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : None
            Ignored.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group, under one or several attributes.
        pair_ids : array-like of shape (n_samples,), default=None
            An id that contrasting examples share, or -1 for none. A row whose partner is absent counts as
            having none. Without pairs, latents are ranked by the differences between the groups' means.
        unlabeled : array-like or DataFrame of shape (n_unlabeled, n_features), default=None
            More rows that only train the autoencoder. They may lack ``sensitive_columns``.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_parameters()
        device, seed = resolve_device(self.device), draw_seed(self.random_state)
        X, columns = self._read_fit_input(X, y, sensitive_features)
        rows = self._numeric_rows(X)
        attributes = self._read_attributes(columns, pair_ids, len(rows), seed)
        sources = [rows] if unlabeled is None else [rows, self._read_unlabeled(unlabeled, rows.shape[1])]

        self.center_, spread = _center_and_spread(sources)
        weights = (spread > 0) / np.where(spread > 0, spread, 1)
        standard = [MappedRows(source, lambda block: (block - self.center_) * weights) for source in sources]
        positions = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_SAMPLE_ROWS])
        module = self._train(standard, attributes, standard[0][positions], device, seed)
        encoder, self.encoder_bias_, decoder, bias = module.export()
        self.encoder_, self.decoder_ = encoder * weights, decoder * spread
        self.decoder_bias_ = self.center_ + bias * spread

        self._measure(sources, weights)
        self._choose(
            attributes, standard[0], MappedRows(rows, self._encode), self.decoder_ * weights, positions
        )
        self._check_removal(rows[positions], weights)
        return self

    def activations(self, X: Any) -> NDArray[Any]:
        """Get the latents, before any clamping.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows. A DataFrame may lack ``sensitive_columns``.

        Returns
        -------
        ndarray of shape (n_samples, n_latents)
            The latents. ``sensitive_latents_`` indexes the columns.
        """
        rows = self._numeric_rows(self._read_input(X))
        return MappedRows(rows, self._encode).to_array(rows.dtype)

    def transform(self, X: Any) -> Any:
        """Clamp the sensitive latents to their neutral values. The sensitive attributes are not needed.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows. A DataFrame may lack ``sensitive_columns``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The neutralised columns of ``X``, less ``sensitive_columns``.
        """
        rows = self._numeric_rows(self._read_input(X))
        return MappedRows(rows, self._neutralize, len(self.encoder_)).to_array(rows.dtype)

    def _encode(self, block: Floats) -> Floats:
        inputs = (block - self.center_) @ self.encoder_.T + self.encoder_bias_
        return activate(torch.from_numpy(inputs), self.top_k_).numpy()

    def _neutralize(self, block: Floats) -> Floats:
        latents, chosen = self._encode(block), self.sensitive_latents_
        start = block if self.keep_residual else latents @ self.decoder_ + self.decoder_bias_
        return start + (self.neutral_values_ - latents[:, chosen]) @ self.decoder_[chosen]

    def _check_parameters(self) -> None:
        for name in ("n_latents", "top_k", "batch_size", "max_iter"):
            check_number(name, getattr(self, name), low=1, integer=True)
        check_number(
            "n_neutralized", self.n_neutralized, high=self.n_latents + 1, integer=True, also=("auto",)
        )
        check_option("keep_residual", self.keep_residual, (True, False))
        check_option("sparsity", self.sparsity, ("l1", "topk"))
        check_number("alpha", self.alpha)
        check_number("guidance", self.guidance)
        check_number("learning_rate", self.learning_rate, strict=True)

    def _read_attributes(
        self, columns: list[Column] | None, pair_ids: Any, n_rows: int, seed: int
    ) -> list[Attribute]:
        ids = read_pair_ids(pair_ids, n_rows)
        self.groups_: list[Any] = []
        if columns is None:
            return []
        groups = intersect(columns)
        self.groups_ = groups.labels
        attributes = find_attributes(groups, ids, seed, with_intersections=self.n_neutralized == "auto")
        if pair_ids is not None and not any(attribute.is_paired for attribute in attributes):
            warn(
                "No id in pair_ids is shared by rows of different groups, so the latents are ranked by the "
                "groups' means. Give contrasting examples the same id, and keep them in the same fold.",
                WeakRemovalWarning,
            )
        return attributes

    def _read_unlabeled(self, unlabeled: Any, width: int) -> NumericRows:
        try:
            table = as_table(unlabeled)
            if is_frame(table) or table.shape[1] != width or sparse.issparse(table):
                rows = self._numeric_rows(self._read_input(table))
            else:
                rows = NumericRows(table)
            rows.check_finite()
        except ValueError as error:
            raise ValueError(f"unlabeled must hold finite rows with the columns of X. {error}") from error
        return rows

    def _train(
        self, sources: list[MappedRows], attributes: list[Attribute], sample: Floats, device: Any, seed: int
    ) -> SparseAutoencoder:
        self.top_k_ = int(min(self.top_k, self.n_latents)) if self.sparsity == "topk" else None
        most_guided = math.ceil((self.top_k_ or self.n_latents) / 2)
        guide = Guide.of(attributes if self.guidance else [], sources[0], sample, most_guided)
        generator, size = make_generator(seed, device), math.ceil(self.batch_size / len(sources))
        draws = [RandomBatches(torch.arange(len(rows), device=device), size, generator) for rows in sources]
        trainer = AutoencoderTrainer(
            SparseAutoencoder(int(self.n_latents), self.top_k_, guide, make_generator(seed)),
            [DeviceRows(rows, device) for rows in sources],
            guide,
            self.alpha * math.sqrt(sample.shape[1]) if self.sparsity == "l1" else 0.0,
            self.guidance,
            generator,
            batches=lambda n_steps: zip(*(draw(n_steps) for draw in draws), strict=True),
            max_epochs=self.max_iter,
            steps_per_epoch=min(50, math.ceil(sum(map(len, sources)) / 8)),
            lr=self.learning_rate,
            device=device,
            verbose=self.verbose,
        ).train()
        self.loss_curve_ = trainer.history[:, "train_loss"]
        self.n_iter_ = len(self.loss_curve_)
        return trainer.module_

    def _measure(self, sources: list[NumericRows], weights: Floats) -> None:
        error, fires = 0.0, np.zeros(len(self.encoder_), dtype=bool)
        for rows in sources:
            for part, latents in MappedRows(rows, self._encode).chunks():
                fires |= latents.any(axis=0)
                error += (((latents @ self.decoder_ + self.decoder_bias_ - rows[part]) * weights) ** 2).sum()
        self.unexplained_variance_ = float(
            error / sum(map(len, sources)) / max(int(np.count_nonzero(weights)), 1)
        )
        self.n_dead_latents_ = int((~fires).sum())

    def _choose(
        self,
        attributes: list[Attribute],
        rows: NumericRows,
        latents: NumericRows,
        decoder: Floats,
        sample: Any,
    ) -> None:
        count = None if self.n_neutralized == "auto" else int(self.n_neutralized)
        variances = latents[sample].var(axis=0)
        chosen: list[int] = []
        neutral: list[float] = []
        for attribute in attributes:
            more = choose_latents(attribute, rows, latents, decoder, variances, chosen, count)
            chosen.extend(more)
            neutral.extend(attribute.group_means(latents).mean(axis=0)[more])
        self.sensitive_latents_ = np.array(chosen, dtype=np.intp)
        self.neutral_values_ = np.array(neutral, dtype=np.float64)

    def _check_removal(self, sample: Floats, weights: Floats) -> None:
        if not self.groups_ or self.n_neutralized == 0:
            return
        before, after = (block * weights for block in (sample, self._neutralize(sample)))
        if mean_square(after - before) == 0:
            warn(
                "No latent tells the groups apart, so nothing is removed. If X is not constant, lower "
                "alpha or raise n_latents.",
                WeakRemovalWarning,
            )
        elif after.var(axis=0).sum() < 0.01 * before.var(axis=0).sum():
            warn(
                "Clamping leaves under 1% of the variance of X. Use more features, fewer groups or a lower "
                "n_neutralized.",
                CollapseWarning,
            )


def _center_and_spread(sources: list[NumericRows]) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, which is exactly 0 for a constant one."""
    scaler = StandardScaler()
    for rows in sources:
        for _, block in MappedRows(rows, np.asarray).chunks():
            scaler.partial_fit(block)
    spread = np.sqrt(scaler.var_)
    if not np.isfinite(spread).all():
        raise ValueError("X has values too large to square. Rescale it first.")
    return scaler.mean_, np.where(scaler.scale_ == spread, spread, 0.0)
