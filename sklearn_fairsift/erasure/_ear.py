"""Editing with an auxiliary regression."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._base import atomic_fit
from .._criteria import get_criterion
from .._data import MappedRows, Occupied, Rows, Sample
from .._maps import LowRankEdit, NetworkEdit, Transport
from .._validation import check_number, check_option, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._base import Eraser
from ._ear_axes import PrincipalAxes
from ._ear_transport import fit_transport
from ._moments import Moments, measure_moments
from ._projection import Whitening, check_shrinkage, group_directions, oblique, require_contrasts

#: The auxiliary has an output for each combination of a class and a group.
MAX_EDITED_CELLS = 2000


class EARTransformer(Eraser):
    """Edit rows, as little as possible, until an auxiliary model cannot tell their group.

    The default also removes what a nonlinear model such as an MLP or a kernel machine reads, which a
    projection leaves in place. It comes with no guarantee: check it on unseen rows with
    :func:`~sklearn_fairsift.audit_embedding`. See :doc:`/methods/ear`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        Columns of ``X`` that hold the groups, instead of ``sensitive_features``. The output lacks them.
    constraint : {"demographic_parity", "equalized_odds", "equal_opportunity"}, default="demographic_parity"
        Remove all group information, that within each class of ``y``, or that within the class ``pos_label``.
    pos_label : label, default=None
        The class that "equal_opportunity" is about. None means the greater of two.
    auxiliary : {"transport", "mlp", "linear"}, default="transport"
        With ``"transport"``, a network guesses each row's group, and the row is moved as optimal transport
        moves that group to a common distribution. With ``"mlp"``, the guess steers a second network that
        learns the edit, which is slower and changes the rows more. ``"linear"`` edits until a linear
        regression predicts the group shares for every row, and ignores the parameters of training.
    strength : float, default=1.0
        How much change is accepted to hide more. 0 leaves the input as it is, and 0.3 to 3 is the useful
        range. Above 1, transport also drops the faintest principal components. The linear edit is complete at
        1. Below that it goes part of the way, which affects a trained model, but which a new one can undo.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", a row whose group is missing still describes the features, and is compared with none.
    max_iter : int, default=40
        Rounds of quantile matching, and the most rounds of training for each network. A round of training is
        50 steps, or fewer on under 10,000 rows.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the batches and the directions of matching.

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
        Positions of ``sensitive_columns`` in ``X``.
    n_features_in_ : int
        Number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    See Also
    --------
    SUPProjector : A linear projection with a guarantee against linear probes.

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

    def __init__(
        self,
        *,
        sensitive_columns: Any = None,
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
    def fit(self, X: Any, y: Any = None, *, sensitive_features: Any = None) -> Self:
        """Learn the edit.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            Numeric features, and ``sensitive_columns`` of any type.
        y : array-like of shape (n_samples,), default=None
            Class labels. Not read under demographic parity.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_parameters()
        sample = self._read_sample(X, y, sensitive_features)
        rows = self._rows(sample.X)
        self.groups_, self.n_iter_ = sample.groups.labels, 1
        self.network_: dict[str, Any] | None = None
        self.loss_curve_: list[float] = []
        self._linear_edit = LowRankEdit.identity(rows.shape[1])
        if self.groups_ and self.strength:
            self._fit_edit(sample, rows)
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

    def _maps(self) -> list[Any]:
        if self.network_ is None:
            return [self._linear_edit]
        kind = NetworkEdit if "editor" in self.network_ else Transport
        return [kind(**self.network_), self._linear_edit]

    def _check_parameters(self) -> None:
        get_criterion(self.constraint)
        check_shrinkage(self.shrinkage)
        check_option("auxiliary", self.auxiliary, ("transport", "mlp", "linear"))
        check_number("strength", self.strength)
        check_number("n_hidden", self.n_hidden, low=1, integer=True)
        check_number("batch_size", self.batch_size, low=8, integer=True)
        check_number("learning_rate", self.learning_rate, strict=True)
        check_number("max_iter", self.max_iter, low=1, integer=True)

    def _fit_edit(self, sample: Sample, rows: Rows) -> None:
        cells = sample.cells.occupied()
        strata = cells.strata(self._strata(sample.classes))
        if self.auxiliary != "linear" and cells.n_cells > MAX_EDITED_CELLS:
            raise ValueError(
                f"The classes and groups make {cells.n_cells} combinations, and the limit is "
                f"{MAX_EDITED_CELLS}. Use fewer sensitive columns, fewer classes, or auxiliary='linear'."
            )
        moments = measure_moments(rows, cells.codes, n_cells=cells.n_cells)
        before = Whitening(moments, self.shrinkage)
        require_contrasts(moments, strata)
        self._refuse_extreme_values(sample, rows, moments.variances)
        if before.rank == 0:
            warn("X is constant, so nothing is removed.", WeakRemovalWarning)
            return
        if self.auxiliary == "transport":
            transport, edit, self.loss_curve_ = fit_transport(self, rows, cells, strata, moments, before)
            self.network_ = vars(transport) if transport else None
            self.n_iter_ = max(len(self.loss_curve_), 1)
        elif self.auxiliary == "mlp":
            edit = self._fit_network(rows, cells, strata, moments, before)
        else:
            edit = oblique(group_directions(moments, strata, before), before)
        is_partial = self.auxiliary == "linear" and self.strength < 1
        if is_partial:
            edit = replace(edit, patterns=self.strength * edit.patterns, erased=np.flatnonzero(before.dead))
        self._linear_edit = edit
        sample.groups.warn_if_many(len(edit.filters) if self.auxiliary == "linear" else None)
        if len(edit.filters) >= before.rank and not is_partial:
            warn(
                "The edit removes every direction in which X varies, so nothing is left of the rows. "
                "Use more features, fewer groups or a lower strength.",
                CollapseWarning,
            )

    def _fit_network(
        self, rows: Rows, cells: Occupied, strata: NDArray[np.intp], moments: Moments, whitening: Whitening
    ) -> LowRankEdit:
        """Train the nonlinear edit, and return the linear one that follows it."""
        from ._ear_network import train_editor

        axes = PrincipalAxes(whitening, strata, self.strength)
        network, self.loss_curve_ = train_editor(
            self, rows, cells.codes, axes, axes.cheap_differences(moments)
        )
        self.network_, self.n_iter_ = vars(network), len(self.loss_curve_)
        edited = MappedRows(rows, network, network.work_width)
        return axes.finish(measure_moments(edited, cells.codes, n_cells=cells.n_cells))
