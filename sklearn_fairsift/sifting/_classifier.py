"""The IterativeSifting estimator: its parameters, and scikit-learn's methods."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from .._base import CheckedClassifierMixin, FairEstimator, atomic_fit
from .._data import (
    Label,
    RawEncoding,
    Rows,
    Sample,
    Table,
    UserData,
    class_weights,
    classes_needed,
    row_slices,
)
from .._data._typing import AnyArray
from .._maps import DenseNetwork, Pruning
from .._maps._arrays import Array
from .._validation import draw_seed, warn
from ..exceptions import CollapseWarning
from ._settings import EMBEDDING_PARAMS, PAPER_PARAMS, RESOLUTION, Callbacks, Design, Network, Settings

if TYPE_CHECKING:
    import torch

    from ._networks import CustomNetwork

#: The parameters that may hold a user's torch module.
NETWORK_PARAMS = ("encoder", "head", "projection_network")
#: Blocks are sized as if a row held this many values for each of its inputs, which keeps them in the cache.
DENSE_WORK_PER_INPUT = 16
#: Every cell has two rows in each batch, so this bounds the size of a batch.
MAX_BATCH_CELLS = 5000


class IterativeSifting(
    ClassNamePrefixFeaturesOutMixin, CheckedClassifierMixin, TransformerMixin, FairEstimator
):
    """A neural classifier whose decisions and embedding carry as little as possible about the groups.

    An encoder F maps a row to an embedding, and a head H predicts from that. A projection network G and a
    codebook learn to read the groups from the embedding, and F learns to defeat them. The default adds terms
    that also defeat a fresh probe, and ends by making the groups' rates equal on rows that F never saw.

    It takes pandas and polars frames with strings and missing values, dense arrays and sparse matrices as
    they come. See :doc:`/sifting` for the guide, and :doc:`/methods/sifting` for the method.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        Names or positions of the columns of ``X`` that hold the groups. Several mean their intersections.
        Otherwise pass ``sensitive_features`` to :meth:`fit`.
    constraint : str, default="equalized_odds"
        Remove group information within each class of ``y`` ("equalized_odds"), altogether
        ("demographic_parity"), within the class ``pos_label`` ("equal_opportunity"), or outside it
        ("false_positive_rate").
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1.
    lambda_sift : float, default=1.0
        The fairness weight, which scales the sifting loss and every other fairness term. 0 is an ordinary
        network, and 0.1 to 3 is the range worth searching.
    class_weight : dict or "balanced", default=None
        Weights of the classes in the task loss. The groups are made equal at the decision that results, so
        use this, and not a threshold on ``predict_proba``, when a class is rare.
    missing_groups : {"error", "ignore"}, default="error"
        "ignore" trains on rows whose group is missing too, and infers their probable groups from the others.
    filter_input : bool, default=True
        Leave ``sensitive_columns`` out of the encoder's input. If False, ``predict`` needs them.
    n_components : int or "auto", default=8
        Width of the embedding. "auto" is one less than the number of classes.
    categorical_features : "from_dtype", list of str or int, or boolean mask, default="from_dtype"
        Columns to treat as categories although they hold numbers. Categoricals always are, and so is text
        that is neither numbers nor dates.
    random_state : int, RandomState or None, default=None
        Seeds the whole fit.

    Other Parameters
    ----------------
    recipe : {"default", "paper", "embedding"}, default="default"
        The losses and the schedule. :meth:`from_paper` and :meth:`for_embedding` set it, with the other
        parameters that suit it.
    lambda_align : float, default=0.1
        Weight of the loss that draws each projection to its group's code.
    lambda_margin : float, default=0.1
        Weight of the loss that keeps the codes apart.
    margin : float, default=1.0
        The distance that the codes keep.
    bottleneck : float, default=0.005
        Weight of the penalty that switches off dimensions that the task does not need. 0 also turns off
        the noise on the embedding and the pruning, which leaves a richer embedding that leaks more.
    train_head : bool, default=True
        If False, there are no updates of the head and no task loss after initialisation: the paper's
        Unconstrained variant.
    encoder : torch.nn.Module or callable, default=None
        F, as a module, or as a function of the input and output widths that returns one. A module is
        copied, never changed. Numeric ``X`` of any shape reaches it unchanged, except that floats take its
        precision, and so does a dict of tensors. A table with strings or missing values reaches it encoded.
    head : torch.nn.Module or callable, default=None
        H, in the same way. It gives a logit for each class, or a single one for two classes.
    projection_network : torch.nn.Module or callable, default=None
        G, in the same way.
    hidden_layer_sizes : sequence of int, default=(64,)
        Hidden layers of the built-in encoder.
    alpha : float or "auto", default="auto"
        Weight decay, for each pass over the training rows. "auto" is 0.25 for each round with the built-in
        encoder on a table, and 0.01 for each pass otherwise. A label with little noise may do better at 0.01.
    batch_size : int or "auto", default="auto"
        Rows in a step. Each combination of class and group gets at least two. "auto" is 512, or up to 2,048
        with the built-in encoder on a narrow table.
    learning_rate : float, default=0.01
        AdamW's step size. It falls over the second half of the rounds.
    validation_fraction : float, None or "auto", default="auto"
        The most rows to hold out, as a share. They correct the gap, calibrate the probabilities, and give
        ``gap_`` and ``history_``. "auto" is 0.1, or 0.2 with a custom encoder or more inputs than rows. With
        None, training rows stand in for them, and ``gap_`` is NaN.
    max_iter : int, default=12
        The most rounds of sifting and refinement. 0 leaves them out. :meth:`from_paper` usually stops
        sooner, by the paper's rule.
    callbacks : list of skorch callbacks, default=None
        They run after the built-in ones, and an epoch is a round. See :doc:`/callbacks`.
    device : str or torch.device, default="cpu"
        Where to train: "cpu", "cuda", or "auto" for CUDA where there is one. A fitted model needs no GPU.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    gap_ : float
        The gap under ``constraint`` on the held-out rows, each evaluated under a last layer that was
        corrected without it. It is NaN without groups, or without such rows.
    gap_interval_ : tuple of float
        Its 95% interval, as in an audit. Few rows are held out, so read this before ``gap_``.
    history_ : list of dict
        A row for initialisation and one for each round, with ``round``, the held-out ``loss``,
        ``accuracy``, ``gap`` and ``code_accuracy``, and ``train_loss``. They describe the network before its
        last layer is corrected. Loss and accuracy use the weights of the rows and of the classes.
    n_iter_ : int
        Rounds run.
    kept_round_ : int
        The row of ``history_`` whose network was kept: the last, unless a callback restored another.
    n_active_components_ : int
        Columns of the embedding that were not pruned. They come first.
    temperature_ : float
        What the head's logits are divided by.
    resolution_ : float
        The step to which ``transform`` rounds, or 0 if it does not.
    n_features_in_ : int
        Columns of ``X``, sensitive ones included.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had any.

    See Also
    --------
    sklearn_fairsift.audit : Evaluate the result on unseen rows.

    Notes
    -----
    Algorithm 1 of [1]_ is what :meth:`from_paper` runs. The terms that the default adds are not in that
    paper. One is a maximum mean discrepancy [2]_ between the groups, computed with random Fourier features
    [3]_.

    References
    ----------
    .. [1] Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES.
    .. [2] Gretton, A., Borgwardt, K. M., Rasch, M. J., Schölkopf, B. and Smola, A. (2012). A kernel
       two-sample test. Journal of Machine Learning Research.
    .. [3] Rahimi, A. and Recht, B. (2007). Random features for large-scale kernel machines. Advances in
       Neural Information Processing Systems.

    Examples
    --------
    >>> from sklearn_fairsift import IterativeSifting
    >>> from sklearn_fairsift.datasets import load_adult
    >>> X, y = load_adult(return_X_y=True)
    >>> model = IterativeSifting(sensitive_columns=["sex"], random_state=0).fit(X[:4000], y[:4000])
    >>> model.groups_
    ['Female', 'Male']
    >>> model.score(X[4000:].drop(columns="sex"), y[4000:]) > 0.83
    True
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"group_probabilities": True, "clusters": True}

    def __init__(
        self,
        *,
        sensitive_columns: UserData = None,
        constraint: str = "equalized_odds",
        pos_label: Label = None,
        lambda_sift: float = 1.0,
        class_weight: dict[Label, float] | str | None = None,
        missing_groups: str = "error",
        filter_input: bool = True,
        n_components: int | str = 8,
        categorical_features: UserData = "from_dtype",
        random_state: int | np.random.RandomState | None = None,
        recipe: str = "default",
        lambda_align: float = 0.1,
        lambda_margin: float = 0.1,
        margin: float = 1.0,
        bottleneck: float = 0.005,
        train_head: bool = True,
        encoder: Network = None,
        head: Network = None,
        projection_network: Network = None,
        hidden_layer_sizes: Sequence[int] = (64,),
        alpha: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float = 0.01,
        validation_fraction: float | str | None = "auto",
        max_iter: int = 12,
        callbacks: Callbacks = None,
        device: "str | torch.device" = "cpu",
        verbose: int = 0,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.pos_label = pos_label
        self.lambda_sift = lambda_sift
        self.class_weight = class_weight
        self.missing_groups = missing_groups
        self.filter_input = filter_input
        self.n_components = n_components
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.recipe = recipe
        self.lambda_align = lambda_align
        self.lambda_margin = lambda_margin
        self.margin = margin
        self.bottleneck = bottleneck
        self.train_head = train_head
        self.encoder = encoder
        self.head = head
        self.projection_network = projection_network
        self.hidden_layer_sizes = hidden_layer_sizes
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.callbacks = callbacks
        self.device = device
        self.verbose = verbose

    @classmethod
    def from_paper(cls, **params: UserData) -> Self:
        """Make the estimator that runs the paper's Algorithm 1 and nothing more.

        It hides the groups from its own codebook, and a fresh probe still reads them: it is for research.
        As in the paper, the sensitive columns are among the inputs, so ``X`` must hold them.
        ``filter_input=True`` gives its Filtered Input variant, and ``train_head=False`` its Unconstrained
        one.

        Parameters
        ----------
        **params : dict
            Constructor parameters, which override the paper's.

        Returns
        -------
        IterativeSifting
            An unfitted estimator.
        """
        return cls(**(PAPER_PARAMS | params))

    @classmethod
    def for_embedding(cls, **params: UserData) -> Self:
        """Make the estimator whose embedding can be reused for other labels.

        The default keeps only what ``y`` needs, which for two classes is one column. This one keeps all
        ``n_components`` columns, and fills them with what else the rows say apart from their groups.

        Parameters
        ----------
        **params : dict
            Constructor parameters, which override those of this setting.

        Returns
        -------
        IterativeSifting
            An unfitted estimator.
        """
        return cls(**(EMBEDDING_PARAMS | params))

    @atomic_fit
    def fit(
        self,
        X: UserData,
        y: UserData,
        *,
        sensitive_features: UserData = None,
        sample_weight: UserData = None,
        group_probabilities: UserData = None,
        clusters: UserData = None,
    ) -> Self:
        """Train the networks.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. With a custom ``encoder``, an array of any shape, or a dict of arrays or tensors with a
            row for each sample, such as a tokenizer's output.
        y : array-like of shape (n_samples,)
            Class labels.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group, unless ``sensitive_columns`` is set.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, in the task loss and in the groups' rates. Only their proportions matter.
        group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
            In place of the groups: each row's probability of each, with a column named for each group.
        clusters : array-like of shape (n_samples,), default=None
            An ID for each row, such as the person. A cluster is held out whole, and ``gap_interval_`` allows
            for it.

        Returns
        -------
        IterativeSifting
            This estimator.
        """
        from ._fitting import fit_networks

        settings = Settings.from_params(self.get_params(deep=False))
        with classes_needed("Bin a continuous y with pandas.cut, or use FairRegressor."):
            sample = self._read_sample(
                X,
                y,
                sensitive_features,
                sample_weight=sample_weight,
                group_probabilities=group_probabilities,
                clusters=clusters,
            )
        _check_sample(sample, y)
        self.classes_ = sample.classes
        self.groups_ = sample.groups.labels
        weights = class_weights(self.class_weight, sample.classes.tolist(), sample.class_totals)
        used = self._feature_indices() if self.filter_input else np.arange(self.n_features_in_)
        seed = draw_seed(self.random_state)
        self.design_ = Design.fit(settings, sample, used, self.sensitive_indices_, seed)

        fitted = fit_networks(settings, self.design_, sample, weights)
        self.weights_ = fitted.weights
        self.center_ = fitted.pruning.center
        self.components_ = fitted.pruning.components
        self.n_active_components_ = int(self.components_.any(axis=1).sum())
        self.temperature_ = fitted.temperature
        self.resolution_ = RESOLUTION if settings.recipe.reconstruction_weight else 0.0
        self.gap_ = float(fitted.gap.value)
        self.gap_interval_ = tuple(map(float, fitted.gap.interval))
        self.history_ = fitted.history
        self.n_iter_ = len(fitted.history) - 1
        self.kept_round_ = fitted.kept_round
        self._build_custom_network()
        if fitted.is_constant:
            warn(
                "The model predicts one class for every row tried, so its gap of 0 says nothing. Lower "
                "lambda_sift or learning_rate; if the classes are very unequal, pass "
                "class_weight='balanced'.",
                CollapseWarning,
            )
        return self

    def predict(self, X: UserData) -> AnyArray:
        """Predict each row's class.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A DataFrame may lack the ``sensitive_columns``, unless ``filter_input`` is False.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels, as they were given to ``fit``.
        """
        chosen = self._forward(X, as_logits=True).argmax(axis=1)
        return self.classes_[chosen]

    def predict_proba(self, X: UserData) -> AnyArray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``. With ``class_weight``, they are those of the weighted classes.
        """
        return softmax(self._forward(X, as_logits=True), axis=1)

    def decision_function(self, X: UserData) -> AnyArray:
        """Compute the logits.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of ``classes_[1]``.
        """
        logits = self._forward(X, as_logits=True)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def transform(self, X: UserData) -> AnyArray:
        """Compute the embedding from which ``predict`` decides.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows, as for :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Columns past ``n_active_components_`` are zero.
        """
        return self._forward(X, as_logits=False)

    def to_torch(self) -> "torch.nn.Module":
        """Give the trained encoder and head as one torch module.

        Returns
        -------
        torch.nn.Module
            A copy on the CPU, in eval mode. It takes what :meth:`predict` takes, and gives the calibrated
            logits with a column for each of ``classes_``. Its method ``embed`` gives what :meth:`transform`
            does. Tensors reach a custom encoder directly, so that gradients flow back to them.
        """
        from ._module import SiftedNetwork
        from ._networks import Predictor

        self._require_groups("to_torch")
        network = SiftedNetwork(
            Predictor.from_weights(self.design_, self.weights_, self.encoder, self.head),
            encoding=self.design_.encoding,
            read=copy.copy(self)._encode,
            pruning=Pruning(self.center_, self.components_),
            temperature=self.temperature_,
            resolution=self.resolution_,
        )
        return network.eval()

    def _read(self, X: UserData) -> Table:
        return self._read_table(X, needs_sensitive=hasattr(self, "design_") and self.design_.needs_sensitive)

    def _encode(self, X: UserData) -> Rows:
        return self.design_.encoding.rows(self._read(X))

    def _forward(self, X: UserData, *, as_logits: bool) -> AnyArray:
        """The calibrated logits of the rows, or their embedding, a block at a time."""
        table = self._read(X)
        rows = self.design_.encoding.rows(table)
        method = self._logits if as_logits else self._embedding
        width = self.design_.n_classes if as_logits else self.design_.n_components
        output = np.empty((len(rows), width), table.float_dtype)
        if self._custom_network is None:
            network = self._network()
            work_per_row = DENSE_WORK_PER_INPUT * (rows.row_size + len(self.weights_["encoder.0.bias"]))
            for block in row_slices(len(rows), work_per_row):
                output[block] = method(network, rows[block])
        else:
            with self._custom_network.running(rows) as blocks:
                for block in blocks:
                    output[block] = method(self._custom_network, rows[block])
        return output

    def _network(self) -> DenseNetwork:
        assert not isinstance(self.design_.encoding, RawEncoding)
        return DenseNetwork(self.design_.encoding, self.weights_)

    def _embedding(self, network: "DenseNetwork | CustomNetwork", block: Array) -> Array:
        """What ``transform`` gives for a block of encoded rows."""
        embedding = Pruning(self.center_, self.components_).project(network.embed(block))
        step = self.resolution_
        return step * np.round(embedding / step) if step else embedding

    def _logits(self, network: "DenseNetwork | CustomNetwork", block: Array) -> Array:
        """The calibrated logits of a block of encoded rows."""
        embedding = Pruning(self.center_, self.components_).prune(network.embed(block))
        return network.logits(embedding) / self.temperature_

    def _as_table(self, X: UserData) -> Table:
        return Table(X, allow_nd=self.encoder is not None)

    def _build_custom_network(self) -> None:
        self._custom_network = None
        if self.encoder is not None or self.head is not None:
            from ._networks import CustomNetwork

            self._custom_network = CustomNetwork(
                self.design_, self.weights_, self.encoder, self.head, self.device
            )

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_custom_network"}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        if hasattr(self, "weights_"):
            self._build_custom_network()

    def __sklearn_clone__(self) -> Self:
        """A user's modules are shared, since they are never changed, and some have no deep copy."""
        bare = copy.copy(self)
        bare.__dict__.update(dict.fromkeys(NETWORK_PARAMS))
        twin = super(IterativeSifting, bare).__sklearn_clone__()
        return twin.set_params(**{name: getattr(self, name) for name in NETWORK_PARAMS})

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_sample(sample: Sample, y: UserData) -> None:
    """Refuse labels and groups that cannot be trained on, and warn of those that may be a mistake."""
    if len(sample.classes) < 2:
        raise ValueError(f"y has only one class, {sample.classes[0]!r}. A classifier needs at least two.")
    if isinstance(y, np.ndarray) and y.ndim == 2:
        warn("A column-vector y was passed when a 1d array was expected. Use ravel.", DataConversionWarning)
    if sample.cells.n_cells > MAX_BATCH_CELLS:
        n_classes, n_groups = sample.cells.shape
        raise ValueError(
            f"{n_classes} classes and {n_groups} groups make {n_classes * n_groups} cells, and the "
            f"limit is {MAX_BATCH_CELLS}. Merge rare classes or groups."
        )
    sample.groups.warn_if_many()
