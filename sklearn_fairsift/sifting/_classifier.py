"""The IterativeSifting estimator: its parameters, and scikit-learn's methods."""

import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags

from .._base import FairEstimator, atomic_fit
from .._data import Floats, Rows, Sample, Table, row_slices
from .._maps import DenseNetwork, Pruning
from .._validation import warn
from ..exceptions import CollapseWarning
from ._design import Design
from ._membership import infer_unknown_groups
from ._parameters import PAPER, REUSABLE, check_parameters, class_weights

#: The parameters that may hold a user's torch module.
_NETWORKS = ("encoder", "head", "projection_network")
#: Blocks are sized as if a row held this many values for each of its inputs, which keeps them in the cache.
_WORK_PER_INPUT = 16
#: Every cell has two rows in each batch, so this bounds the size of a batch.
MAX_BATCH_CELLS = 5000


class IterativeSifting(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, FairEstimator):
    """A neural classifier whose decisions and embedding carry as little as possible about the groups.

    An encoder F maps a row to an embedding, and a head H predicts from that. A projection network G and a
    codebook learn to read the groups from the embedding. In :meth:`from_paper`, F learns to defeat them. In
    the default, it learns from terms that also defeat a fresh probe.

    It takes pandas and polars frames with strings and missing values, dense arrays and sparse matrices as
    they come. See :doc:`/methods/sifting` for the method.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        Names or positions of the columns of ``X`` that hold the groups. Several mean their intersections.
        Otherwise pass ``sensitive_features`` to :meth:`fit`.
    constraint : {"equalized_odds", "demographic_parity", "equal_opportunity"}, default="equalized_odds"
        Remove group information within each class of ``y``, altogether, or within the class ``pos_label``.
    pos_label : label, default=None
        The class that "equal_opportunity" is about. None means the greater of two.
    lambda_sift : float, default=1.0
        The one dial: it scales every fairness term. 0 is an ordinary network, and 0.1 to 3 is the range
        worth searching.
    class_weight : dict or "balanced", default=None
        Weights of the classes in the task loss. The groups are made equal at the decision that results, so
        use this, and not a threshold on ``predict_proba``, when a class is rare.
    missing_groups : {"error", "ignore"}, default="error"
        "ignore" trains on rows whose group is missing too, and infers their probable groups from the others.
    filter_input : bool, default=True
        Leave ``sensitive_columns`` out of the encoder's input. If False, ``predict`` needs them.
    n_components : int, default=8
        Width of the embedding.
    categorical_features : "from_dtype", list of str or int, or boolean mask, default="from_dtype"
        Columns to treat as categories although they hold numbers. Categoricals always are, and so is text,
        unless it is numbers with a mark such as "?" for the missing ones.
    random_state : int, RandomState or None, default=None
        Seeds the whole fit.

    Other Parameters
    ----------------
    lambda_align : float, default=0.1
        Weight of the loss that draws each projection to its group's code.
    lambda_margin : float, default=0.1
        Weight of the loss that keeps the codes apart.
    margin : float, default=1.0
        The distance that the codes keep.
    codebook_weight : float, default=0.0
        Weight of the paper's sifting loss, which makes a projection equally far from all codes. The kernel
        term does its work in the default.
    kernel_weight : float, default=3.0
        Weight of the term that gives the groups' embeddings one distribution.
    gap_weight : float, default=15.0
        Weight of the term that equalises the groups' rates.
    bottleneck : float, default=0.005
        Weight of the penalty that switches off dimensions that the task does not need. 0 also turns off
        the noise on the embedding and the pruning, which leaves a richer embedding that leaks more.
    train_head : bool, default=True
        If False, there are no updates of the head and no task loss after initialisation: the paper's
        Unconstrained variant.
    encoder : torch.nn.Module or callable, default=None
        F, as a module, or as a function of the input and output widths that returns one. A module is
        copied, never changed. Numeric ``X`` of any shape reaches it unchanged, except that floats take its
        precision. A table with strings or missing values reaches it encoded.
    head : torch.nn.Module or callable, default=None
        H, in the same way. It gives a logit for each class, or a single one for two classes.
    projection_network : torch.nn.Module or callable, default=None
        G, in the same way.
    hidden_layer_sizes : sequence of int, default=(64,)
        Hidden layers of the built-in encoder.
    n_bins : int, default=32
        The most quantile bins in a number's piecewise-linear code. Few rows or many columns get fewer.
        0 standardises only.
    input_noise : float, default=1.0
        Scales the noise on the built-in encoder's inputs in training, which prevents overfitting. The noise
        already shrinks as rows grow.
    alpha : float or "auto", default="auto"
        Weight decay, for each pass over the training rows. "auto" is 0.25 for each round with the built-in
        encoder on a table, and 0.01 for each pass otherwise. A label with little noise may do better at 0.01.
    batch_size : int or "auto", default="auto"
        Rows in a step. Each combination of class and group gets at least two. "auto" is 512, or up to 2,048
        with the built-in encoder on a narrow table.
    balance_cells : bool, default=True
        Draw more often from small groups, in batches and in held-out rows, and keep those with only a
        handful of rows from steering training.
    learning_rate : float, default=0.01
        AdamW's step size. It falls over the second half of the rounds.
    first_layer_rate : float or "auto", default="auto"
        Share of ``learning_rate`` that the built-in encoder's first layer keeps once sifting starts. At full
        speed it meets the fairness terms by learning a small group's rows by heart. "auto" slows it more the
        longer a round is.
    validation_fraction : float, None or "auto", default="auto"
        The most rows to hold out, as a share. They give ``history_``, drive the stopping rule and
        calibration, and correct the gap term for overfitting. With none, training rows stand in. "auto" is
        0.1, or none for a table that makes at most 128 inputs and has 20 rows for each.
    max_iter : int, default=12
        The most rounds of sifting and refinement. 0 stops after initialisation.
    n_iter_no_change : int or None, default=10
        Stop when the held-out nearest-code accuracy has not fallen for this many rounds since the ramp
        ended. An ordinary network watches its held-out loss instead.
    steps_per_round : int or "auto", default="auto"
        Sifting steps in a round; refinement takes a fifth as many. "auto" grows with the rows, to 300.
    init_rounds : int, default=12
        Length of the joint initialisation, in rounds.
    ramp_fraction : float, default=0.15
        Share of ``max_iter`` over which the fairness terms grow to their full weight.
    average : bool, default=True
        Keep a running average of the weights, and not those of the last step.
    keep_best : bool, default=True
        If held-out rows show that the last rounds overfitted, keep the last round before that.
    callbacks : list of skorch callbacks, default=None
        They run after the built-in ones, and an epoch is a round. See :doc:`/callbacks`.
    device : str or torch.device, default="cpu"
        Where to train: "cpu", "cuda", or "auto" for CUDA where there is one. A fitted model needs no GPU.
    verbose : int, default=0
        Show a progress bar.
    calibrate : bool, default=True
        Divide the logits by the temperature that gives the least held-out loss. No decision changes.
    reconstruction_weight : float, default=0.0
        Weight of the term that keeps the inputs in the embedding. Above 0, ``transform`` rounds its output.
        Use it through :meth:`for_embedding`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    history_ : list of dict
        A row for initialisation and one for each round, with ``round``, the held-out ``loss``,
        ``accuracy``, ``gap`` and ``code_accuracy``, and ``train_loss``. Training steers by those rows, so
        judge the model on others. Loss and accuracy use the weights of the rows and of the classes.
    n_iter_ : int
        Rounds run.
    kept_round_ : int
        The row of ``history_`` that describes the fitted model.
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
    sklearn_fairsift.audit : Judge the result on unseen rows.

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

    def __init__(
        self,
        *,
        sensitive_columns: Any = None,
        constraint: str = "equalized_odds",
        pos_label: Any = None,
        lambda_sift: float = 1.0,
        class_weight: Any = None,
        missing_groups: str = "error",
        calibrate: bool = True,
        lambda_align: float = 0.1,
        lambda_margin: float = 0.1,
        margin: float = 1.0,
        codebook_weight: float = 0.0,
        kernel_weight: float = 3.0,
        gap_weight: float = 15.0,
        bottleneck: float = 0.005,
        reconstruction_weight: float = 0.0,
        filter_input: bool = True,
        train_head: bool = True,
        n_components: int = 8,
        encoder: Any = None,
        head: Any = None,
        projection_network: Any = None,
        hidden_layer_sizes: Any = (64,),
        categorical_features: Any = "from_dtype",
        n_bins: int = 32,
        input_noise: float = 1.0,
        alpha: float | str = "auto",
        batch_size: int | str = "auto",
        balance_cells: bool = True,
        learning_rate: float = 0.01,
        first_layer_rate: float | str = "auto",
        validation_fraction: float | str | None = "auto",
        max_iter: int = 12,
        n_iter_no_change: int | None = 10,
        steps_per_round: int | str = "auto",
        init_rounds: int = 12,
        ramp_fraction: float = 0.15,
        average: bool = True,
        keep_best: bool = True,
        callbacks: Any = None,
        device: Any = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.pos_label = pos_label
        self.lambda_sift = lambda_sift
        self.class_weight = class_weight
        self.missing_groups = missing_groups
        self.calibrate = calibrate
        self.lambda_align = lambda_align
        self.lambda_margin = lambda_margin
        self.margin = margin
        self.codebook_weight = codebook_weight
        self.kernel_weight = kernel_weight
        self.gap_weight = gap_weight
        self.bottleneck = bottleneck
        self.reconstruction_weight = reconstruction_weight
        self.filter_input = filter_input
        self.train_head = train_head
        self.n_components = n_components
        self.encoder = encoder
        self.head = head
        self.projection_network = projection_network
        self.hidden_layer_sizes = hidden_layer_sizes
        self.categorical_features = categorical_features
        self.n_bins = n_bins
        self.input_noise = input_noise
        self.alpha = alpha
        self.batch_size = batch_size
        self.balance_cells = balance_cells
        self.learning_rate = learning_rate
        self.first_layer_rate = first_layer_rate
        self.validation_fraction = validation_fraction
        self.max_iter = max_iter
        self.n_iter_no_change = n_iter_no_change
        self.steps_per_round = steps_per_round
        self.init_rounds = init_rounds
        self.ramp_fraction = ramp_fraction
        self.average = average
        self.keep_best = keep_best
        self.callbacks = callbacks
        self.device = device
        self.verbose = verbose
        self.random_state = random_state

    @classmethod
    def from_paper(cls, **params: Any) -> Self:
        """Make the estimator that runs the paper's Algorithm 1 and nothing more.

        It hides the groups from its own codebook, and a fresh probe still reads them: it is for research.
        As in the paper, the sensitive columns are among the inputs. ``filter_input=True`` gives its
        Filtered Input variant, and ``train_head=False`` its Unconstrained one.

        Parameters
        ----------
        **params : dict
            Constructor parameters, which override the paper's.

        Returns
        -------
        IterativeSifting
            An unfitted estimator.
        """
        return cls(**(PAPER | params))

    @classmethod
    def for_embedding(cls, **params: Any) -> Self:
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
        return cls(**(REUSABLE | params))

    @atomic_fit
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        sample_weight: Any = None,
        group_probabilities: Any = None,
    ) -> Self:
        """Train the networks.

        Parameters
        ----------
        X : DataFrame, array-like or sparse matrix of shape (n_samples, n_features)
            The rows. With a custom ``encoder``, an array of any shape.
        y : array-like of shape (n_samples,)
            Class labels.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group, unless ``sensitive_columns`` is set.
        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight, in the task loss and in the groups' rates. Whole numbers that average at most
            10 count as repeats of the row. Any others, such as survey weights, only weigh rows against each
            other.
        group_probabilities : DataFrame of shape (n_samples, n_groups), default=None
            In place of the groups: each row's probability of each, with a column named for each group.

        Returns
        -------
        IterativeSifting
            This estimator.
        """
        check_parameters(self)
        sample = self._read_sample(
            X, y, sensitive_features, sample_weight=sample_weight, group_probabilities=group_probabilities
        )
        self._keep_labels(sample, y)
        weights = class_weights(self.class_weight, sample)
        _, is_constant = self._train(infer_unknown_groups(self, sample), weights)
        if is_constant:
            warn(
                "The model predicts one class for every row tried, so its gap of 0 says nothing. Lower "
                "lambda_sift or learning_rate; if the classes are very unequal, pass "
                "class_weight='balanced'.",
                CollapseWarning,
            )
        return self

    def predict(self, X: Any) -> NDArray[Any]:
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
        chosen = self._forward(X, logits=True).argmax(axis=1)
        return self.classes_[chosen]

    def predict_proba(self, X: Any) -> NDArray[Any]:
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
        return softmax(self._forward(X, logits=True), axis=1)

    def decision_function(self, X: Any) -> NDArray[Any]:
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
        logits = self._forward(X, logits=True)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def transform(self, X: Any) -> NDArray[Any]:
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
        embedding, step = self._forward(X, logits=False), self.resolution_
        return step * np.round(embedding / step) if step else embedding

    def _train(self, sample: Sample, class_weights: Floats) -> tuple[Rows, bool]:
        """Set the fitted state. Returns the encoded rows, and whether the model predicts only one class."""
        from ._reconstruction import DEVIATION
        from ._training import train

        used = self._feature_indices() if self.filter_input else np.arange(self.n_features_in_)
        self.design_ = Design.fit(self, sample, used)
        encoded = self.design_.encoding.rows(sample.X)
        trainer, monitor = train(self, self.design_, sample, encoded, class_weights)

        figures = ("loss", "accuracy", "gap", "code_accuracy", "train_loss")
        self.history_ = [
            {"round": i, **{k: row[k] for k in figures}} for i, row in enumerate(trainer.history)
        ]
        self.n_iter_, self.kept_round_ = trainer.round, monitor.kept.round
        self.weights_, (self.center_, self.components_) = monitor.kept.weights, monitor.kept.pruning
        self.n_active_components_ = int(self.components_.any(axis=1).sum())
        self.resolution_ = DEVIATION if self.reconstruction_weight else 0.0
        self.temperature_ = monitor.temperature() if self.calibrate else 1.0
        self._build_custom_network()
        return encoded, monitor.kept.is_constant

    def _forward(self, X: Any, *, logits: bool) -> NDArray[Any]:
        table = self._read_table(X, needs_sensitive=hasattr(self, "design_") and self.design_.needs_sensitive)
        return self._apply(self.design_.encoding.rows(table), table.float_dtype, logits=logits)

    def _apply(self, rows: Rows, dtype: Any, *, logits: bool) -> NDArray[Any]:
        """The calibrated logits of encoded rows, or their embedding."""
        pruning = Pruning(self.center_, self.components_)
        if self._custom_network is not None:
            output = self._custom_network.forward(rows, pruning, logits).astype(dtype)
        else:
            network = DenseNetwork(self.design_.encoding, self.weights_)  # type: ignore[arg-type]
            output = np.empty((len(rows), self.design_.n_classes if logits else len(self.center_)), dtype)
            for part in row_slices(
                len(rows), _WORK_PER_INPUT * (rows.row_size + len(self.weights_["encoder.0.bias"]))
            ):
                embedding = pruning.project(network.embed(rows[part]))
                output[part] = network.logits(pruning.restore(embedding)) if logits else embedding
        return output / self.temperature_ if logits else output

    def _keep_labels(self, sample: Sample, y: Any) -> None:
        self.classes_, self.groups_ = sample.classes, sample.groups.labels
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}. A classifier needs at least two.")
        if isinstance(y, np.ndarray) and y.ndim == 2:
            warn(
                "A column-vector y was passed when a 1d array was expected. Use ravel.", DataConversionWarning
            )
        if sample.cells.n_cells > MAX_BATCH_CELLS:
            n_classes, n_groups = sample.cells.shape
            raise ValueError(
                f"{n_classes} classes and {n_groups} groups make {n_classes * n_groups} cells, and the "
                f"limit is {MAX_BATCH_CELLS}. Merge rare classes or groups."
            )
        sample.groups.warn_if_many()

    def _as_table(self, X: Any) -> Table:
        return Table(X, allow_nd=self.encoder is not None)

    def _build_custom_network(self) -> None:
        self._custom_network = None
        if self.encoder is not None or self.head is not None:
            from ._inference import CustomNetwork

            self._custom_network = CustomNetwork(
                self.design_, self.weights_, self.encoder, self.head, self.device
            )

    def _migrate_from_1(self) -> None:
        self.design_ = Design.from_format_1(self.design_)  # type: ignore[arg-type]
        self.temperature_, self.resolution_, self.calibrate = 1.0, 0.0, False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_custom_network"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if hasattr(self, "weights_"):
            self._build_custom_network()

    def __sklearn_clone__(self) -> Self:
        """A user's modules are shared, since they are never changed, and some have no deep copy."""
        bare = copy.copy(self)
        bare.__dict__.update(dict.fromkeys(_NETWORKS))
        twin = super(IterativeSifting, bare).__sklearn_clone__()
        return twin.set_params(**{name: getattr(self, name) for name in _NETWORKS})

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
