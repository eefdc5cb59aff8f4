"""Editing with an auxiliary regression."""

from dataclasses import replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from .._base import atomic_fit
from .._criteria import UNCOMPARED, get_criterion
from .._data import UNKNOWN, Floats, Label, Mask, NumericRows, Rows, Sample, UserData, evenly_spaced
from .._maps import EraserMap, LowRankEdit, NetworkEdit, PrototypeEdit, Transport
from .._validation import RandomState, check_number, check_option, draw_seed, listing, warn
from ..exceptions import CollapseWarning, ToleranceError, WeakRemovalWarning
from ._base import Eraser, apply_maps
from ._ear_check import MIN_VALIDATION_ROWS, LeakageCheck, distortion
from ._ear_linear import regression_edit
from ._ear_prototypes import read_task
from ._ear_rows import FitData
from ._ear_stages import Candidates, TaskReader, checked_edit, gentle_edit
from ._ear_transport import Edit
from ._outliers import set_outliers_aside
from ._projection import Shrinkage, check_shrinkage, exact_in
from ._samples import infer_unknown_groups, merge_duplicates
from ._sir import require_contrasts
from ._training import Callbacks, Device, Training

#: Rows that are too few to check are refused if they are also fewer than the columns, and those over this
#: many.
MAX_UNCHECKED_COLUMNS = 32
#: The auxiliary has an output for each combination of a class and a group.
MAX_EDITED_CELLS = 2000

TOO_FEW_ROWS = (
    "The rows or clusters are too few to tell whether max_advantage holds, so advantage_ is NaN. Pass more "
    "rows, or check the edit on others with audit_embedding."
)


class EARTransformer(Eraser):
    """Edit rows, as little as possible, until fresh classifiers can hardly tell their group.

    The default also removes what a nonlinear model reads, which a projection leaves in place. It checks
    itself on held-out rows, and goes on until at most ``max_advantage`` is left, at a cost of at most
    ``max_distortion``. See :doc:`/methods/ear`.

    Parameters
    ----------
    sensitive_columns : list of str or int, or callable, default=None
        Columns of ``X`` that hold the groups, instead of ``sensitive_features``. The output lacks them.
    max_advantage : float or None, default=1/3
        The share of the best fresh probe's advantage over chance that may be left. If the gentle edit leaves
        more, ``fit`` drops the faintest principal components, or replaces each row by one of a few
        prototypes. If that fails too, it raises :class:`~sklearn_fairsift.exceptions.ToleranceError`. None
        makes only the gentle edit, as do the auxiliaries other than the default.
    max_distortion : float or None, default=0.5
        The most that the default auxiliary's edit may cost: the mean squared change over the total variance.
        If no edit meets both limits, the :class:`~sklearn_fairsift.exceptions.ToleranceError` lists the pairs
        that can be had. An unchecked edit that costs more only warns. None lifts the limit.
    constraint : str, default="demographic_parity"
        Hide the groups over all rows. "equalized_odds" hides them within each class of ``y``,
        "equal_opportunity" within the class ``pos_label``, and "false_positive_rate" within the others.
    pos_label : label, default=None
        The positive, or favourable, class. It must be given where the result depends on it, unless the labels
        are True and False, 0 and 1, or -1 and 1.
    auxiliary : {"transport", "mlp", "linear"}, default="transport"
        With ``"transport"``, a network estimates each row's group, and the row is moved as optimal transport
        moves that group to a common distribution. With ``"mlp"``, a second network learns the edit from
        that estimate, which is slower and changes the rows more. ``"linear"`` edits until a linear
        regression predicts the group shares for every row, and ignores the parameters of training.
    strength : float, default=1.0
        How far the gentle edit goes. 0 leaves the input as it is, and 0.3 to 3 is the useful range. Above 1,
        transport also drops the faintest principal components. The linear edit is complete at 1. Below that
        it goes part of the way, which affects a trained model, but which a new one can undo.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", the probabilities of a missing group are inferred from the rows whose group is known.
    max_iter : int, default=40
        The most rounds of quantile matching, and of training for each network. A round of training is
        25 steps for the auxiliary and 50 for the editing network, or fewer on few rows.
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
        They follow the training of the auxiliary network, or under ``"mlp"`` of the editing one. An epoch is
        a round. See :doc:`/callbacks`.
    device : str or torch.device, default="cpu"
        Where to train the networks: ``"cpu"``, ``"cuda"`` or ``"auto"``. The rest runs on the CPU.
    verbose : int, default=0
        Show the progress of training.

    Attributes
    ----------
    advantage_ : float
        The share of the best probe's advantage that was left on the held-out rows. NaN if no check was asked
        for. Also NaN, with a warning that gives the reason, if no probe read the groups before the edit, or
        if the rows were too few to tell.
    distortion_ : float
        The mean squared change over the total variance, on the held-out rows. An edit that was not checked
        holds no rows out, and is measured on the fitted ones.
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
        sensitive_columns: UserData = None,
        max_advantage: float | None = 1 / 3,
        max_distortion: float | None = 0.5,
        constraint: str = "demographic_parity",
        pos_label: Label = None,
        auxiliary: str = "transport",
        strength: float = 1.0,
        shrinkage: Shrinkage = "auto",
        missing_groups: str = "error",
        n_hidden: int = 256,
        batch_size: int = 512,
        learning_rate: float = 1.5e-3,
        max_iter: int = 40,
        callbacks: Callbacks = None,
        device: Device = "cpu",
        verbose: int = 0,
        random_state: RandomState = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.max_advantage = max_advantage
        self.max_distortion = max_distortion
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
        X: UserData,
        y: UserData = None,
        *,
        sensitive_features: UserData = None,
        group_probabilities: UserData = None,
        sample_weight: UserData = None,
        clusters: UserData = None,
    ) -> Self:
        """Learn the edit.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Under demographic parity only prototypes read it, to keep it predictable, and it may
            then be continuous too.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.
        group_probabilities : array-like or DataFrame of shape (n_samples, n_groups), default=None
            Each row's probability of each group. The networks and the check see a group drawn from them.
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
        sample = self._read_sample(
            X,
            y,
            sensitive_features,
            group_probabilities=group_probabilities,
            sample_weight=sample_weight,
            clusters=clusters,
        )
        self.groups_ = sample.groups.labels
        self.advantage_ = np.nan
        self.distortion_ = np.nan
        names = self._feature_names(sample.X)
        all_rows = self._rows(sample.X)
        sample, rows, positions = merge_duplicates(sample, all_rows)
        data = FitData(
            sample, rows, self._strata(sample.classes), self.shrinkage, np.zeros(len(names), dtype=bool)
        )
        if self.groups_ and self.strength:
            task = partial(read_task, None if len(sample.classes) else y, len(all_rows), positions)
            edit = self._fit_edit(data, names, task)
        else:
            edit = Edit(None, LowRankEdit.identity(len(names)), [])

        linear = exact_in(rows.dtype, edit.linear)
        self.network_ = None if edit.network is None else vars(edit.network)
        self.center_ = linear.center
        self.components_ = linear.filters
        self.patterns_ = linear.patterns
        self.erased_features_ = linear.erased
        self.loss_curve_ = edit.losses
        self.n_iter_ = max(len(edit.losses), 1)
        self.reference_ = self._measure_reference(all_rows, data.moments.columns)
        if np.isnan(self.distortion_):
            self._measure_unchecked_distortion(data)
        return self

    @property
    def stage_(self) -> str:
        """How far the edit had to go."""
        first = self._maps()[0]
        if isinstance(first, PrototypeEdit):
            return "prototypes"
        if isinstance(first, Transport) and not first.keeps_rest:
            return "narrowed"
        return "gentle"

    def _maps(self) -> list[EraserMap]:
        linear = LowRankEdit(self.center_, self.components_, self.patterns_, self.erased_features_)
        if self.network_ is None:
            return [linear]
        if "editor" in self.network_:
            return [NetworkEdit(**self.network_), linear]
        if "prototypes" in self.network_:
            return [PrototypeEdit(**self.network_), linear]
        return [Transport(**self.network_), linear]

    def _check_parameters(self) -> None:
        get_criterion(self.constraint)
        check_shrinkage(self.shrinkage)
        check_option("auxiliary", self.auxiliary, ("transport", "mlp", "linear"))
        check_number("max_advantage", self.max_advantage, high=1, strict=True, also=(None,))
        check_number("max_distortion", self.max_distortion, strict=True, also=(None,))
        check_number("strength", self.strength)
        check_number("n_hidden", self.n_hidden, low=1, integer=True)
        check_number("batch_size", self.batch_size, low=8, integer=True)
        check_number("learning_rate", self.learning_rate, strict=True)
        check_number("max_iter", self.max_iter, low=1, integer=True)

    def _fit_edit(self, data: FitData, names: list[Label], read_task: TaskReader) -> Edit:
        n_cells = len(data.moments.weights)
        if self.auxiliary != "linear" and n_cells > MAX_EDITED_CELLS:
            raise ValueError(
                f"The classes and groups make {n_cells} combinations, and the limit is {MAX_EDITED_CELLS}. "
                "Use fewer sensitive columns, fewer classes, or auxiliary='linear'."
            )
        require_contrasts(data.moments, data.strata)
        rng = np.random.default_rng(draw_seed(self.random_state))
        is_known = data.sample.groups.codes != UNKNOWN
        sample = infer_unknown_groups(data.sample, data.rows)
        sample = replace(sample, groups=sample.groups.drawn(rng))
        is_checked = self.auxiliary == "transport" and self.max_advantage is not None
        ordinary, is_dominated = set_outliers_aside(
            sample, data.rows, data.moments.columns, names, is_checked=is_checked
        )
        if ordinary is not data.sample:
            data = replace(data, sample=ordinary, is_dominated=is_dominated)
        if data.whitening.rank == 0:
            warn("X is constant, so nothing is removed.", WeakRemovalWarning)
            return Edit(None, LowRankEdit.identity(len(names)), [])

        training = Training.from_estimator(self)
        if self.auxiliary == "linear":
            edit = Edit(None, regression_edit(data, self.strength), [])
        elif self.auxiliary == "mlp":
            from ._ear_network import fit_network

            edit = fit_network(data, self.strength, int(self.n_hidden), training, rng)
        elif check := self._make_check(sample, data.rows, is_known, rng):
            candidates = Candidates(check, self.max_advantage or 1, self.max_distortion)
            edit, result = checked_edit(data, sample, candidates, self.strength, read_task, training, rng)
            self.distortion_ = result.distortion
            if result.advantage <= candidates.max_advantage:
                self.advantage_ = result.advantage
            else:
                warn(TOO_FEW_ROWS, WeakRemovalWarning)
        else:
            edit = gentle_edit(data, self.strength, training, rng)

        n_removed = len(edit.linear.filters)
        sample.groups.warn_if_many(n_removed if self.auxiliary == "linear" else None)
        is_partial = self.auxiliary == "linear" and self.strength < 1
        if n_removed >= data.whitening.rank and not is_partial:
            warn(
                "The edit removes every direction in which X varies, so nothing is left of the rows. "
                "Use more features, fewer groups or a lower strength.",
                CollapseWarning,
            )
        return edit

    def _make_check(
        self, sample: Sample, rows: Rows, is_known: Mask, rng: np.random.Generator
    ) -> LeakageCheck | None:
        """The check, if one is asked for. If none can be made, a warning says why."""
        if self.max_advantage is None:
            return None
        strata = self._strata(sample.classes)[sample.labels]
        check = LeakageCheck.from_sample(sample, rows, strata, is_known, rng)
        if check is None:
            if rows.shape[1] > max(len(sample), MAX_UNCHECKED_COLUMNS):
                raise ValueError(
                    f"{len(sample)} rows are too few to hide the groups in {rows.shape[1]} columns, or to "
                    "check it. Pass a few thousand, or set max_advantage=None for an unchecked edit."
                )
            warn(TOO_FEW_ROWS, WeakRemovalWarning)
            return None
        if self.max_advantage < check.finest_advantage:
            raise ToleranceError(
                f"max_advantage={self.max_advantage:.3g} is less than {len(check.block)} held-out rows can "
                f"show. Pass more rows, or raise it above {check.finest_advantage:.2g}."
            )
        if not check.is_readable:
            warn(
                f"No probe reads the groups from {len(check.block)} held-out rows before the edit, so there "
                "is no advantage to reduce, and advantage_ is NaN. More rows may show one.",
                WeakRemovalWarning,
            )
            return None
        is_compared = (strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN)
        unprobed = np.setdiff1d(sample.groups.codes[is_compared], sample.groups.codes[check.task.rows])
        if len(unprobed):
            warn(
                f"advantage_ says nothing of the groups {listing(self.groups_[code] for code in unprobed)}, "
                "which have too few rows to check. They may stay readable. Pass more of their rows.",
                WeakRemovalWarning,
            )
        if not is_known[check.task.rows].all():
            warn(
                f"Only {is_known.sum()} rows have a known group, so advantage_ rests on inferred groups. "
                "Check the edit with audit_embedding, on other rows whose group is known.",
                WeakRemovalWarning,
            )
        return check

    def _measure_unchecked_distortion(self, data: FitData) -> None:
        """Without held-out rows the fitted ones serve, which if anything understate it."""
        positions = evenly_spaced(len(data.rows), MIN_VALIDATION_ROWS)
        block: Floats = data.rows[positions]
        self.distortion_ = distortion(
            block, apply_maps(self._maps(), NumericRows(block)), data.sample.row_weights[positions]
        )
        if self.auxiliary == "transport" and self.distortion_ > (self.max_distortion or np.inf):
            warn(
                f"The unchecked edit has a distortion of {self.distortion_:.2f}, which is over "
                f"max_distortion={self.max_distortion}. Use more features or a lower strength.",
                CollapseWarning,
            )
