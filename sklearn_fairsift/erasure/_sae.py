"""Neutralising the sensitive latents of a sparse autoencoder."""

from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from sklearn.preprocessing import StandardScaler

from .._base import atomic_fit
from .._data import (
    Codes,
    Floats,
    MappedRows,
    Mask,
    NumericRows,
    Rows,
    Table,
    UserData,
    dead_columns,
    drawn_by_weight,
    evenly_spaced,
)
from .._maps import AutoencoderEdit, EraserMap
from .._validation import RandomState, check_number, check_option, draw_seed, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._base import Eraser
from ._moments import ColumnSummary
from ._outliers import find_outliers, outlier_error, set_outliers_aside
from ._sae_contrasts import Attribute, choose_latents, find_attributes, mean_square, read_pair_ids
from ._samples import infer_unknown_groups, merge_duplicates
from ._training import Callbacks, Device, Training

if TYPE_CHECKING:
    from ._sae_training import Layers

#: Rows that are enough to estimate the variances of directions and of latents.
N_VARIANCE_ROWS = 4096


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
        With "ignore", the probabilities of a missing group are inferred from the rows whose group is known.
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
        sensitive_columns: UserData = None,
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
        callbacks: Callbacks = None,
        device: Device = "cpu",
        verbose: int = 0,
        random_state: RandomState = None,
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
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
        pair_ids: UserData = None,
        unlabeled: UserData = None,
    ) -> Self:
        """Train the autoencoder, and choose the latents to clamp.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : None
            Ignored.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group, under one or several attributes.
        group_probabilities : array-like or DataFrame of shape (n_samples, n_groups), default=None
            Each row's probability of each group, by which it counts in that group's mean.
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
        self._check_parameters()
        sample = self._read_sample(
            X,
            y,
            sensitive_features,
            group_probabilities=group_probabilities,
            sample_weight=sample_weight,
            aligned_with={"pair_ids": pair_ids},
        )
        self.groups_ = sample.groups.labels
        names = self._feature_names(sample.X)
        all_rows = self._rows(sample.X)
        ids = read_pair_ids(pair_ids, len(sample))
        sample, rows, positions = merge_duplicates(sample, all_rows, ids)
        sample = infer_unknown_groups(sample, rows)
        sources = [rows] if unlabeled is None else [rows, self._read_unlabeled(unlabeled)]
        columns = _summarize_columns(sources)
        is_dominated = np.zeros(rows.shape[1], dtype=bool)
        if self.groups_:
            sample, is_dominated = set_outliers_aside(sample, rows, columns, names)
            for others in sources[1:]:
                if found := list(find_outliers(others, columns, np.arange(len(others)))):
                    raise outlier_error(found, names, len(others))
        seed = draw_seed(self.random_state)

        # The paper's steps 1 and 2: pairs of embeddings that differ in the attribute.
        attributes = find_attributes(sample, ids[positions], seed, intersect=self.n_neutralized == "auto")
        if pair_ids is not None and attributes and not any(attribute.is_paired for attribute in attributes):
            warn(
                "No id in pair_ids is shared by rows of different groups, so the latents are ranked by the "
                "groups' means. Give contrasting examples the same id, and keep them in the same fold.",
                WeakRemovalWarning,
            )

        # Step 3: a sparse autoencoder, which is trained on the standardised columns.
        is_dead = dead_columns(columns.std)
        std = np.where(is_dead | is_dominated, 0, columns.std)
        inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
        standardized = [
            MappedRows(each, lambda block: (block - columns.mean) * inverse_std) for each in sources
        ]
        drawn = drawn_by_weight(np.zeros_like(sample.labels), sample.weights)
        some = drawn[evenly_spaced(len(drawn), N_VARIANCE_ROWS)]
        layers = self._train(standardized, drawn, some, attributes, seed)
        self.center_ = columns.mean
        self.encoder_ = layers.encoder * inverse_std
        self.encoder_bias_ = layers.encoder_bias
        self.decoder_ = layers.decoder * std
        self.decoder_bias_ = columns.mean + layers.decoder_bias * std
        self.erased_features_ = np.flatnonzero(is_dead if self.groups_ else [])

        # Steps 4 and 5: the latents that differ most within the pairs.
        self.sensitive_latents_ = np.empty(0, dtype=np.intp)
        self.neutral_values_ = np.empty(0)
        self._measure_reconstruction(sources, inverse_std)
        latents = MappedRows(rows, self._edit.encode)
        self.sensitive_latents_, self.neutral_values_ = choose_latents(
            attributes,
            standardized[0],
            latents,
            decoder=self.decoder_ * inverse_std,
            variances=latents[some].var(axis=0),
            count=None if self.n_neutralized == "auto" else int(self.n_neutralized),
        )
        if is_dominated.any():
            self._regress_columns(is_dominated, attributes, rows, latents)

        if self.groups_ and self.n_neutralized != 0:
            sample.groups.warn_if_many(len(self.sensitive_latents_))
            self._check_removal(rows[some], inverse_std)
        self.reference_ = self._measure_reference(all_rows, columns)
        return self

    def activations(self, X: UserData) -> Floats:
        """Get the latents, before any clamping.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows. A DataFrame may lack ``sensitive_columns``.

        Returns
        -------
        ndarray of shape (n_samples, n_latents)
            The latents. ``sensitive_latents_`` indexes the columns.
        """
        rows = self._rows(self._read_table(X))
        return MappedRows(rows, self._edit.encode).to_array(rows.dtype)

    @property
    def _edit(self) -> AutoencoderEdit:
        return AutoencoderEdit(
            center=self.center_,
            encoder=self.encoder_,
            encoder_bias=self.encoder_bias_,
            top_k=self.top_k_,
            decoder=self.decoder_,
            decoder_bias=self.decoder_bias_,
            clamped=self.sensitive_latents_,
            neutral=self.neutral_values_,
            keep_residual=self.keep_residual,
            erased=self.erased_features_,
        )

    def _maps(self) -> list[EraserMap]:
        return [self._edit]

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

    def _read_unlabeled(self, unlabeled: UserData) -> Rows:
        try:
            table = Table(unlabeled)
            has_features_alone = not table.is_frame and table.shape[1] == len(self._feature_indices())
            rows = (
                NumericRows(table.native)
                if has_features_alone
                else self._rows(self._read_table(table.native))
            )
            rows.check_finite()
        except ValueError as error:
            raise ValueError(f"unlabeled must hold finite rows with the columns of X. {error}") from error
        return rows

    def _train(
        self, sources: list[MappedRows], drawn: Codes, some: Codes, attributes: list[Attribute], seed: int
    ) -> "Layers":
        """Train on the ``drawn`` rows of the first source, and on all the rows of any other."""
        from ._sae_training import guide_latents, train_autoencoder

        self.top_k_ = int(min(self.top_k, self.n_latents)) if self.sparsity == "topk" else None
        max_guided = (int(self.top_k_ or self.n_latents) + 1) // 2
        layers, self.loss_curve_ = train_autoencoder(
            sources,
            [drawn, *(np.arange(len(others)) for others in sources[1:])],
            guide_latents(attributes if self.guidance else [], sources[0], some, max_guided),
            Training.from_estimator(self),
            n_latents=int(self.n_latents),
            top_k=self.top_k_,
            alpha=self.alpha,
            guidance=self.guidance,
            seed=seed,
        )
        self.n_iter_ = len(self.loss_curve_)
        return layers

    def _measure_reconstruction(self, sources: list[Rows], inverse_std: Floats) -> None:
        squared_error = 0.0
        fires = np.zeros(len(self.encoder_), dtype=bool)
        for rows in sources:
            for part, latents in MappedRows(rows, self._edit.encode).chunks():
                fires |= latents.any(axis=0)
                squared_error += np.square((self._edit.decode(latents) - rows[part]) * inverse_std).sum()
        n_values = sum(map(len, sources)) * max(int(np.count_nonzero(inverse_std)), 1)
        self.unexplained_variance_ = float(squared_error / n_values)
        self.n_dead_latents_ = int((~fires).sum())

    def _regress_columns(self, columns: Mask, attributes: list[Attribute], rows: Rows, latents: Rows) -> None:
        """Decode columns that outliers kept from the autoencoder, so that they lose their contrasts too."""
        clamped = self.sensitive_latents_
        of_latents = np.vstack([attribute.contrasts(latents)[:, clamped] for attribute in attributes])
        of_columns = np.vstack([attribute.contrasts(rows)[:, columns] for attribute in attributes])
        self.decoder_[np.ix_(clamped, columns)] = np.linalg.lstsq(of_latents, of_columns)[0]

    def _check_removal(self, block: Floats, inverse_std: Floats) -> None:
        before = block * inverse_std
        after = self._edit(block) * inverse_std
        if not inverse_std.any():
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


def _summarize_columns(sources: list[Rows]) -> ColumnSummary:
    """The summary of all those rows. The standard deviation of a constant column is exactly 0."""
    scaler = StandardScaler()
    extremes = []
    for rows in sources:
        for _, block in MappedRows(rows, np.asarray).chunks():
            scaler.partial_fit(block)
            extremes += [block.min(axis=0), block.max(axis=0)]
    std = np.sqrt(scaler.var_)
    if not np.isfinite(std).all():
        raise ValueError("X has values too large to square. Rescale it first.")
    std[scaler.scale_ != std] = 0
    return ColumnSummary(scaler.mean_, std, np.min(extremes, axis=0), np.max(extremes, axis=0))
