"""Neutralising the sensitive latents of a sparse autoencoder."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import StandardScaler

from .._base import atomic_fit
from .._data import (
    UNKNOWN,
    Floats,
    MappedRows,
    NumericRows,
    PickedRows,
    Rows,
    Sample,
    Table,
    dead_columns,
    drawn_by_weight,
)
from .._maps import AutoencoderEdit
from .._validation import check_number, check_option, draw_seed, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._base import Eraser, distinct_rows
from ._sae_contrasts import Attribute, choose_latents, find_attributes, mean_square, read_pair_ids
from ._training import Training

#: Rows that are enough to estimate the latents' variances.
_SAMPLE_ROWS = 4096


class SAENeutralizer(Eraser):
    """Find the latents of a sparse autoencoder that carry an attribute, and clamp them to a neutral value.

    The latents can be read as well as clamped: :meth:`activations` shows how far each row leans. It suits
    embeddings for which there are contrasting examples, such as "actor" and "actress". It removes a few
    directions, and a fresh probe usually still reads the groups from the rest. See :doc:`/methods/sae`.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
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
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", a row whose group is missing only trains the autoencoder, as an ``unlabeled`` one does.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights and the batches.

    Other Parameters
    ----------------
    batch_size : int, default=128
        Rows in a training step.
    learning_rate : float, default=0.003
        Adam's step size, which falls over the second half of the training.
    max_iter : int, default=20
        Rounds of training. A round is 50 steps, or fewer on under 400 rows.
    callbacks : list of skorch callbacks, default=None
        They follow the training, in which an epoch is a round. See :doc:`/callbacks`.
    device : str or torch.device, default="cpu"
        Where to train: ``"cpu"``, ``"cuda"`` or ``"auto"``. ``transform`` runs on the CPU.
    verbose : int, default=0
        Show the progress of training.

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
    erased_features_ : ndarray of int
        Output columns that are set to their centre, because they varied by rounding error only.
    loss_curve_ : list of float
        The mean loss in each round.
    n_iter_ : int
        Rounds run.
    reference_ : object or None
        A summary of the fitted rows, by which ``transform`` notices rows far from them, and
        :func:`~sklearn_fairsift.audit_embedding` recognises them. None for under 50 rows.
    sensitive_indices_ : ndarray of int
        Positions in ``X`` of ``sensitive_columns``, and of any other column that repeats the groups.
    n_features_in_ : int
        Number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    See Also
    --------
    sklearn_fairsift.text.finetune_neutral : Train a language model to give chosen words the neutral value.
    sklearn_fairsift.datasets.load_gendered_pairs : Contrasting words for gender.

    Notes
    -----
    The method of [1]_, Section 3.2, corresponds to ``guidance=0, n_neutralized=1, keep_residual=False``. The
    default's guided latents are not in that paper.

    References
    ----------
    .. [1] Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES.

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

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"pair_ids": True}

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
        missing_groups: str = "error",
        batch_size: int = 128,
        learning_rate: float = 3e-3,
        max_iter: int = 20,
        callbacks: Any = None,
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
        self.missing_groups = missing_groups
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.callbacks = callbacks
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
        sample_weight: Any = None,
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
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Only their proportions matter, and a pair has the mean of its two.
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
        from ._sae_network import Design, train_autoencoder

        self._check_parameters()
        whole = self._read_sample(
            X, y, sensitive_features, sample_weight=sample_weight, aligned_with={"pair_ids": pair_ids}
        )
        seed, ids = draw_seed(self.random_state), read_pair_ids(pair_ids, len(whole))
        every_row, self.groups_ = self._rows(whole.X), whole.groups.labels
        sample, rows, first = distinct_rows(whole, every_row, ids)
        others = [] if unlabeled is None else [self._read_unlabeled(unlabeled)]
        if len(unknown := np.flatnonzero(sample.groups.codes == UNKNOWN)):
            others.append(
                PickedRows(rows, unknown[drawn_by_weight(0 * unknown, sample.row_weights[unknown])])
            )
            known = np.flatnonzero(sample.groups.codes != UNKNOWN)
            sample, rows, first = (
                replace(sample, table=None).take(known),
                PickedRows(rows, known),
                first[known],
            )
        attributes = self._find_attributes(sample, ids[first], pair_ids is not None, seed)
        drawn = [drawn_by_weight(0 * first, sample.weights), *(np.arange(len(each)) for each in others)]

        self.center_, spread = _center_and_spread([rows, *others])
        for source in [rows, *others] if attributes else []:
            if extremes := self._find_extremes(whole.X, source, spread**2):
                raise extremes.error
        is_dead = dead_columns(spread)
        self.erased_features_, spread = np.flatnonzero(is_dead & bool(attributes)), spread * ~is_dead
        weights = (spread > 0) / np.where(spread > 0, spread, 1)
        standard = [MappedRows(source, lambda b: (b - self.center_) * weights) for source in (rows, *others)]
        positions = np.sort(np.random.default_rng(seed).permutation(drawn[0])[:_SAMPLE_ROWS])
        self.top_k_ = int(min(self.top_k, self.n_latents)) if self.sparsity == "topk" else None
        training = Training(
            int(self.batch_size),
            self.learning_rate,
            int(self.max_iter),
            self.callbacks,
            self.device,
            self.verbose,
        )
        design = Design(int(self.n_latents), self.top_k_, self.alpha, self.guidance)
        trainer = train_autoencoder(
            design, training, standard, drawn, attributes, standard[0][positions], seed
        )
        self.loss_curve_, self.n_iter_ = trainer.history[:, "train_loss"], len(trainer.history)
        encoder, self.encoder_bias_, decoder, bias = trainer.module_.export()
        self.encoder_, self.decoder_ = encoder * weights, decoder * spread
        self.decoder_bias_ = self.center_ + bias * spread
        self.sensitive_latents_, self.neutral_values_ = np.empty(0, dtype=np.intp), np.empty(0)

        self._measure([rows, *others], weights)
        self._choose(
            attributes, standard[0], MappedRows(rows, self._edit.encode), self.decoder_ * weights, positions
        )
        if self.groups_ and self.n_neutralized != 0:
            sample.groups.warn_if_many(len(self.sensitive_latents_))
            self._check_removal(rows[positions], weights)
        self._remember(every_row)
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
        rows = self._rows(self._read_table(X))
        return MappedRows(rows, self._edit.encode).to_array(rows.dtype)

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
        return self._apply_and_check(self._rows(self._read_table(X)))

    def _maps(self) -> list[Any]:
        return [self._edit]

    @property
    def _edit(self) -> AutoencoderEdit:
        layers = (
            self.center_,
            self.encoder_,
            self.encoder_bias_,
            self.top_k_,
            self.decoder_,
            self.decoder_bias_,
        )
        clamping = self.sensitive_latents_, self.neutral_values_, self.keep_residual, self.erased_features_
        return AutoencoderEdit(*layers, *clamping)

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

    def _find_attributes(
        self, sample: Sample, ids: NDArray[np.intp], has_ids: bool, seed: int
    ) -> list[Attribute]:
        if not sample.groups.labels:
            return []
        attributes = find_attributes(
            sample.groups, ids, sample.row_weights, seed, with_intersections=self.n_neutralized == "auto"
        )
        if has_ids and not any(attribute.is_paired for attribute in attributes):
            warn(
                "No id in pair_ids is shared by rows of different groups, so the latents are ranked by the "
                "groups' means. Give contrasting examples the same id, and keep them in the same fold.",
                WeakRemovalWarning,
            )
        return attributes

    def _read_unlabeled(self, unlabeled: Any) -> Rows:
        try:
            table = Table(unlabeled)
            is_bare = not (table.is_frame or table.is_sparse) and table.shape[1] == len(
                self._feature_indices()
            )
            rows = NumericRows(table.native) if is_bare else self._rows(self._read_table(table.native))
            rows.check_finite()
        except ValueError as error:
            raise ValueError(f"unlabeled must hold finite rows with the columns of X. {error}") from error
        return rows

    def _measure(self, sources: list[Rows], weights: Floats) -> None:
        error, fires = 0.0, np.zeros(len(self.encoder_), dtype=bool)
        for rows in sources:
            for part, latents in MappedRows(rows, self._edit.encode).chunks():
                fires |= latents.any(axis=0)
                error += (((self._edit.decode(latents) - rows[part]) * weights) ** 2).sum()
        self.unexplained_variance_ = float(
            error / sum(map(len, sources)) / max(int(np.count_nonzero(weights)), 1)
        )
        self.n_dead_latents_ = int((~fires).sum())

    def _choose(
        self,
        attributes: list[Attribute],
        rows: Rows,
        latents: Rows,
        decoder: Floats,
        sample: Any,
    ) -> None:
        count = None if self.n_neutralized == "auto" else int(self.n_neutralized)
        variances = latents[sample].var(axis=0)
        chosen: list[int] = []
        neutral: list[float] = []
        for attribute in attributes:
            means = attribute.group_means(latents)
            differences = attribute.contrasts(latents, means)
            more = choose_latents(attribute, rows, differences, decoder, variances, chosen, count)
            chosen.extend(more)
            neutral.extend(means.mean(axis=0)[more])
        self.sensitive_latents_ = np.array(chosen, dtype=np.intp)
        self.neutral_values_ = np.array(neutral, dtype=np.float64)

    def _check_removal(self, sample: Floats, weights: Floats) -> None:
        before, after = (block * weights for block in (sample, self._edit(sample)))
        if not weights.any():
            warn("X is constant, so nothing is removed.", WeakRemovalWarning)
        elif mean_square(after - before) == 0:
            raise ValueError(
                "No latent tells the groups apart, so nothing would be removed. Lower alpha, or raise "
                "n_latents or guidance."
            )
        elif after.var(axis=0).sum() < 0.01 * before.var(axis=0).sum():
            warn(
                "Clamping leaves under 1% of the variance of X. Use more features, fewer groups or a lower "
                "n_neutralized.",
                CollapseWarning,
            )


def _center_and_spread(sources: list[Rows]) -> tuple[Floats, Floats]:
    """Each column's mean and standard deviation, which is exactly 0 for a constant one."""
    scaler = StandardScaler()
    for rows in sources:
        for _, block in MappedRows(rows, np.asarray).chunks():
            scaler.partial_fit(block)
    spread = np.sqrt(scaler.var_)
    if not np.isfinite(spread).all():
        raise ValueError("X has values too large to square. Rescale it first.")
    return scaler.mean_, np.where(scaler.scale_ == spread, spread, 0.0)
