"""Editing with an auxiliary regression."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._base import atomic_fit
from .._criteria import get_criterion
from .._data import MappedRows, Rows, Sample
from .._learning._probe_views import NARROW
from .._maps import LowRankEdit, NetworkEdit, PrototypeEdit, Transport
from .._validation import check_number, check_option, draw_seed, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._base import Eraser, distinct_rows
from ._ear_axes import PrincipalAxes
from ._ear_check import Check
from ._ear_prototypes import read_task
from ._ear_rows import CellRows
from ._ear_stages import Edit, TaskReader, checked_edit
from ._ear_transport import fit_transport
from ._moments import measure_moments
from ._projection import check_shrinkage, exact_in, group_directions, oblique, require_contrasts
from ._training import Training

#: The auxiliary has an output for each combination of a class and a group.
MAX_EDITED_CELLS = 2000


class EARTransformer(Eraser):
    """Edit rows, as little as possible, until fresh classifiers can hardly tell their group.

    The default also removes what a nonlinear model reads, which a projection leaves in place. It checks
    itself on held-out rows, and goes on until at most ``max_advantage`` is left. See :doc:`/methods/ear`.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        Columns of ``X`` that hold the groups, instead of ``sensitive_features``. The output lacks them.
    max_advantage : float or None, default=1/3
        The share of the best fresh probe's advantage over chance that may be left. If the gentle edit leaves
        more, ``fit`` drops the faintest principal components, or replaces each row by one of a few
        prototypes. If that fails too, it raises :class:`~sklearn_fairsift.exceptions.ToleranceError`. None
        makes only the gentle edit, as do the auxiliaries other than the default.
    constraint : str, default="demographic_parity"
        Hide the groups over all rows. "equalized_odds" hides them within each class of ``y``,
        "equal_opportunity" within the class ``pos_label``, and "false_positive_rate" within the others.
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1.
    auxiliary : {"transport", "mlp", "linear"}, default="transport"
        With ``"transport"``, a network guesses each row's group, and the row is moved as optimal transport
        moves that group to a common distribution. With ``"mlp"``, the guess steers a second network that
        learns the edit, which is slower and changes the rows more. ``"linear"`` edits until a linear
        regression predicts the group shares for every row, and ignores the parameters of training.
    strength : float, default=1.0
        How far the gentle edit goes. 0 leaves the input as it is, and 0.3 to 3 is the useful range. Above 1,
        transport also drops the faintest principal components. The linear edit is complete at 1. Below that
        it goes part of the way, which affects a trained model, but which a new one can undo.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", a row whose group is missing still describes the features, and is compared with none.
    max_iter : int, default=40
        Rounds of quantile matching, and the most rounds of training for each network. A round of training is
        50 steps, or fewer on under 10,000 rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the held-out rows, the networks, the probes and the directions of matching.

    Other Parameters
    ----------------
    shrinkage : "auto", float or None, default="auto"
        How far the correlations are shrunk towards 0, which keeps the edit of new rows small when ``X`` has
        few rows for its width. "auto" is columns / (rows + columns), and 0 or None is no shrinkage.
    n_hidden : int, default=256
        Hidden units of the editing network of ``auxiliary="mlp"``.
    batch_size : int, default=512
        Rows in a training step. More give ``"mlp"`` a cleaner edit, at a cost that grows with their square.
    learning_rate : float, default=0.0015
        AdamW's step size, which falls over the second half of the training.
    callbacks : list of skorch callbacks, default=None
        They follow the training of the guessing network, or under ``"mlp"`` of the editing one. An epoch is a
        round. See :doc:`/callbacks`.
    device : str or torch.device, default="cpu"
        Where to train the networks: ``"cpu"``, ``"cuda"`` or ``"auto"``. The rest runs on the CPU.
    verbose : int, default=0
        Show the progress of training.

    Attributes
    ----------
    advantage_ : float
        The share of the best probe's advantage that was left on the held-out rows. NaN if there was no check,
        if no probe read the groups before the edit, or if the rows were too few to tell.
    stage_ : {"gentle", "narrowed", "prototypes"}
        How far the edit had to go.
    groups_ : list
        The groups: values for one sensitive column, tuples for several.
    network_ : dict of ndarray, or None
        The weights of the nonlinear edit, if there is one.
    center_ : ndarray of shape (n_features_out,)
        The centre of the linear edit ``x - (x - center_) @ components_.T @ patterns_``, which comes last.
    components_ : ndarray of shape (n_directions, n_features_out)
        What the linear edit reads.
    patterns_ : ndarray of shape (n_directions, n_features_out)
        The directions in which it moves a row.
    erased_features_ : ndarray of int
        Output columns of which nothing is left. They are constant.
    loss_curve_ : list of float
        For transport, the mean squared distance between the groups' quantiles that each round found. For
        ``"mlp"``, the editing network's mean loss in each round, an unbiased estimate that can be negative.
    n_iter_ : int
        Rounds run. A fit with no rounds counts as one.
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
    SUPProjector : A linear projection with a guarantee against linear probes.

    Notes
    -----
    The name and the aim come from a baseline in [1]_, which edits by gradient ascent on a regression's loss.
    No ``auxiliary`` here does that. The default matches the groups' covariances and quantiles by Gaussian and
    one-dimensional optimal transport [2]_. ``auxiliary="linear"`` at full strength is the projection of LEACE
    [3]_.

    References
    ----------
    .. [1] Ge, A. (2025). Fairness in embedding-based machine learning models. MIT PRIMES.
    .. [2] Peyré, G. and Cuturi, M. (2019). Computational optimal transport. Foundations and Trends in Machine
       Learning.
    .. [3] Belrose, N., Schneider-Joseph, D., Ravfogel, S., Cotterell, R., Raff, E. and Biderman, S. (2023).
       LEACE: Perfect linear concept erasure in closed form. Advances in Neural Information Processing
       Systems.

    Examples
    --------
    Each group lies in two opposite quadrants, so their means are equal and a projection does nothing.

    >>> import numpy as np
    >>> from sklearn.svm import SVC
    >>> from sklearn_fairsift import EARTransformer
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> group = X[:, 0] * X[:, 1] > 0
    >>> ear = EARTransformer(random_state=0).fit(X[:1000], sensitive_features=group[:1000])
    >>> def probe(Z):
    ...     return SVC().fit(Z[1000:1500], group[1000:1500]).score(Z[1500:], group[1500:])
    >>> probe(X) > 0.85, probe(ear.transform(X)) < 0.65
    (True, True)
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"clusters": True}

    def __init__(
        self,
        *,
        sensitive_columns: Any = None,
        max_advantage: float | None = 1 / 3,
        constraint: str = "demographic_parity",
        pos_label: Any = None,
        auxiliary: str = "transport",
        strength: float = 1.0,
        shrinkage: float | str | None = "auto",
        missing_groups: str = "error",
        n_hidden: int = 256,
        batch_size: int = 512,
        learning_rate: float = 1.5e-3,
        max_iter: int = 40,
        callbacks: Any = None,
        device: Any = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.max_advantage = max_advantage
        self.constraint = constraint
        self.pos_label = pos_label
        self.auxiliary = auxiliary
        self.strength = strength
        self.shrinkage = shrinkage
        self.missing_groups = missing_groups
        self.n_hidden = n_hidden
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
        clusters: Any = None,
    ) -> Self:
        """Learn the edit.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Under demographic parity only prototypes read it, to keep it predictable, and it may
            then be an amount too.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Only their proportions matter.
        clusters : array-like of shape (n_samples,), default=None
            An ID for each row, such as the person or the text. A cluster is held out whole.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_parameters()
        sample = self._read_sample(X, y, sensitive_features, sample_weight=sample_weight, clusters=clusters)
        rows = self._rows(sample.X)
        self.groups_, self.n_iter_ = sample.groups.labels, 1
        self.advantage_ = np.nan
        self.network_: dict[str, Any] | None = None
        self.loss_curve_: list[float] = []
        self._linear_edit = LowRankEdit.identity(rows.shape[1])
        if self.groups_ and self.strength:
            self._fit_edit(sample, rows, y)
        else:
            rows.check_finite()
        self._remember(rows)
        return self

    def transform(self, X: Any) -> Any:
        """Edit the rows. The sensitive attributes are not needed.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows. A DataFrame may lack ``sensitive_columns``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The edited columns of ``X``, less ``sensitive_columns``.
        """
        return self._apply_and_check(self._rows(self._read_table(X)))

    @property
    def stage_(self) -> str:
        """How far the edit had to go."""
        network = self.network_ or {}
        return (
            "prototypes"
            if "prototypes" in network
            else "gentle"
            if network.get("keeps_rest", True)
            else "narrowed"
        )

    def _maps(self) -> list[Any]:
        if (network := self.network_) is None:
            return [self._linear_edit]
        kind = NetworkEdit if "editor" in network else PrototypeEdit if "prototypes" in network else Transport
        return [kind(**network), self._linear_edit]

    def _check_parameters(self) -> None:
        get_criterion(self.constraint)
        check_shrinkage(self.shrinkage)
        check_option("auxiliary", self.auxiliary, ("transport", "mlp", "linear"))
        check_number("max_advantage", self.max_advantage, high=1, strict=True, also=(None,))
        check_number("strength", self.strength)
        check_number("n_hidden", self.n_hidden, low=1, integer=True)
        check_number("batch_size", self.batch_size, low=8, integer=True)
        check_number("learning_rate", self.learning_rate, strict=True)
        check_number("max_iter", self.max_iter, low=1, integer=True)

    def _fit_edit(self, whole: Sample, rows: Rows, y: Any) -> None:
        sample, rows, first = distinct_rows(whole, rows)
        cells = sample.cells.occupied()
        if self.auxiliary != "linear" and cells.n_cells > MAX_EDITED_CELLS:
            raise ValueError(
                f"The classes and groups make {cells.n_cells} combinations, and the limit is "
                f"{MAX_EDITED_CELLS}. Use fewer sensitive columns, fewer classes, or auxiliary='linear'."
            )
        data = CellRows(sample, rows, cells, cells.strata(self._strata(sample.classes)), self.shrinkage)
        extremes = self._find_extremes(whole.X, rows, data.whitening.moments.variances)
        if extremes and not extremes.is_mild:
            raise extremes.error
        require_contrasts(data.whitening.moments, data.strata)
        if data.whitening.rank == 0:
            warn("X is constant, so nothing is removed.", WeakRemovalWarning)
            return
        rng = np.random.default_rng(draw_seed(self.random_state))
        if self.auxiliary == "linear":
            edit = self._fit_linear(data)
        elif self.auxiliary == "mlp":
            edit = self._fit_network(data, rng)
        else:
            task = partial(read_task, None if len(sample.classes) else y, len(whole), first)
            edit = self._fit_transport(data, task, rng)
        if extremes and np.isnan(self.advantage_):  # no probe has shown that the ordinary rows are erased
            raise extremes.error
        self.network_ = vars(edit.network) if edit.network else None
        self._linear_edit, self.loss_curve_, self.n_iter_ = edit.linear, edit.losses, max(len(edit.losses), 1)
        sample.groups.warn_if_many(len(self.components_) if self.auxiliary == "linear" else None)
        if len(self.components_) >= data.whitening.rank and (
            self.auxiliary != "linear" or self.strength >= 1
        ):
            warn(
                "The edit removes every direction in which X varies, so nothing is left of the rows. "
                "Use more features, fewer groups or a lower strength.",
                CollapseWarning,
            )

    @property
    def _training(self) -> Training:
        return Training(
            int(self.batch_size),
            self.learning_rate,
            int(self.max_iter),
            self.callbacks,
            self.device,
            self.verbose,
        )

    def _fit_linear(self, data: CellRows) -> Edit:
        before = data.whitening
        edit = exact_in(
            data.rows.dtype, oblique(group_directions(before.moments, data.strata, before), before)
        )
        if self.strength < 1:
            edit = replace(edit, patterns=self.strength * edit.patterns, erased=np.flatnonzero(before.dead))
        return Edit(None, edit, [])

    def _fit_network(self, data: CellRows, rng: np.random.Generator) -> Edit:
        from ._ear_network import train_editor

        axes = PrincipalAxes(data.whitening, data.strata, self.strength)
        network, losses = train_editor(data, axes, int(self.n_hidden), self._training, rng)
        edited = MappedRows(data.rows, network, network.work_width)
        moments = measure_moments(edited, data.cells.codes, data.sample.weights, n_cells=data.cells.n_cells)
        return Edit(network, axes.finish(moments), losses)

    def _fit_transport(self, data: CellRows, task: TaskReader, rng: np.random.Generator) -> Edit:
        if self.max_advantage is None:
            return Edit(*fit_transport(data, self.strength, self._training, rng))
        sample = data.sample
        check = Check.of(
            sample, data.rows, self._strata(sample.classes)[sample.labels], self.max_advantage, rng
        )
        if check is None and data.rows.shape[1] > max(len(sample), NARROW):
            raise ValueError(
                f"{len(sample)} rows are too few to hide the groups in {data.rows.shape[1]} columns, or to "
                "check it. Pass a few thousand, or set max_advantage=None for an unchecked edit."
            )
        if check is None or not check.is_readable:
            edit = Edit(*fit_transport(data, self.strength, self._training, rng))
        else:
            edit = checked_edit(data, check, self.strength, task, self._training, rng)
            self.advantage_ = check.advantage if check.advantage <= check.max_advantage else np.nan
        if np.isnan(self.advantage_) and (check is None or check.is_readable):
            warn(
                "The rows are too few to tell whether max_advantage holds, so advantage_ is NaN. Pass more "
                "rows, or check the edit on others with audit_embedding.",
                WeakRemovalWarning,
            )
        return edit
