"""Editing with an auxiliary regression."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from .._base import FairTransformer, atomic_fit
from .._groups import intersect
from .._nn import DeviceRows, draw_seed, resolve_device, save_weights
from .._rows import NumericRows
from .._validation import CONSTRAINTS, check_number, check_option, warn
from ..exceptions import CollapseWarning, WeakRemovalWarning
from ._cells import Cells
from ._ear_axes import PrincipalAxes
from ._ear_network import Editor, train_editor
from ._mapped_rows import MappedRows
from ._moments import Floats, measure_moments
from ._projection import Projection, Whitening, group_directions

#: The network edits this many principal components at most. The linear step covers them all.
MAX_EDITED_COMPONENTS = 1024
#: The auxiliary has an output for each combination of a class and a group.
MAX_EDITED_CELLS = 2000


class EARTransformer(FairTransformer):
    """Edit rows, as little as possible, until an auxiliary model cannot tell their group.

    The default also removes what a nonlinear model such as an MLP or a kernel machine reads, which a
    projection leaves in place. It comes with no guarantee: check it with a fresh probe on unseen rows.
    See :doc:`/methods/ear`.

    Parameters
    ----------
    sensitive_columns : list of str or int, default=None
        Columns of ``X`` that hold the groups, instead of ``sensitive_features``. The output lacks them.
    constraint : {"demographic_parity", "equalized_odds"}, default="demographic_parity"
        Remove all group information, or that within each class of ``y``.
    auxiliary : {"mlp", "linear"}, default="mlp"
        With ``"mlp"``, a network guesses each row's group and steers an edit that makes the groups'
        distributions alike. ``"linear"`` edits until a linear regression predicts the group shares for every
        row. It has a closed form, and ignores the parameters of training.
    strength : float, default=1.0
        The weight of what is left to read against the squared change. 0 leaves the input as it is; 0.3 to 3
        is the useful range. The linear edit is complete at 1. Below that it goes part of the way, which
        affects a model that is already trained, but which a new one can undo.
    n_hidden : int, default=256
        Hidden units of the editing network.
    batch_size : int, default=512
        Rows in a training step. More give a cleaner edit, at a cost that grows with their square.
    learning_rate : float, default=0.0015
        AdamW's step size, which falls over the second half of the training.
    max_iter : int, default=40
        Rounds of training. A round is 50 steps, or fewer on under 10,000 rows.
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
        The editing network's mean loss in each round. It is an unbiased estimate, and can be negative.
    n_iter_ : int
        Rounds run. A fit with no network counts as one.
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
    >>> ear = EARTransformer(batch_size=256, random_state=0).fit(X[:1000], sensitive_features=group[:1000])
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
        auxiliary: str = "mlp",
        strength: float = 1.0,
        n_hidden: int = 256,
        batch_size: int = 512,
        learning_rate: float = 1.5e-3,
        max_iter: int = 40,
        device: Any = "cpu",
        verbose: int = 0,
        random_state: Any = None,
    ) -> None:
        self.sensitive_columns = sensitive_columns
        self.constraint = constraint
        self.auxiliary = auxiliary
        self.strength = strength
        self.n_hidden = n_hidden
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_iter = max_iter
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
            Class labels. Read only under ``constraint="equalized_odds"``.
        sensitive_features : array-like, DataFrame or dict of columns, default=None
            Each row's group. Several columns mean their intersections.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._check_parameters()
        device = resolve_device(self.device)
        X, columns = self._read_fit_input(X, y, sensitive_features)
        rows = self._numeric_rows(X)
        classes = self._class_codes(y, len(rows))
        self.groups_: list[Any] = []
        self.network_: dict[str, Any] | None = None
        self.loss_curve_: list[float] = []
        self.n_iter_ = 1
        self._store(Projection(np.zeros(rows.shape[1]), *np.empty((2, 0, rows.shape[1]))))
        if columns is not None:
            groups = intersect(columns)
            self.groups_ = groups.labels
        if columns is None or self.strength == 0:
            rows.check_finite()
        else:
            self._fit_edit(rows, Cells.of(classes, groups.codes), device)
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
        rows = self._numeric_rows(self._read_input(X))
        projection = Projection(self.center_, self.components_, self.patterns_, self.erased_features_)
        if self.network_ is None:
            return projection.apply(rows)
        return self._edited(rows, lambda block: projection.apply(NumericRows(block))).to_array(rows.dtype)

    def _check_parameters(self) -> None:
        check_option("constraint", self.constraint, CONSTRAINTS)
        check_option("auxiliary", self.auxiliary, ("mlp", "linear"))
        check_number("strength", self.strength)
        check_number("n_hidden", self.n_hidden, low=1, integer=True)
        check_number("batch_size", self.batch_size, low=8, integer=True)
        check_number("learning_rate", self.learning_rate, strict=True)
        check_number("max_iter", self.max_iter, low=1, integer=True)

    def _fit_edit(self, rows: NumericRows, cells: Cells, device: torch.device) -> None:
        if self.auxiliary == "mlp" and len(cells) > MAX_EDITED_CELLS:
            raise ValueError(
                f"The classes and groups make {len(cells)} combinations, and the limit is "
                f"{MAX_EDITED_CELLS}. Use fewer sensitive columns, fewer classes, or auxiliary='linear'."
            )
        moments = measure_moments(rows, cells.codes, n_cells=len(cells))
        before = Whitening(moments)
        if before.rank == 0 or len(cells) == len(np.unique(cells.classes)):
            cause = "X is constant" if before.rank == 0 else "No class of y holds two groups"
            warn(f"{cause}, so nothing is removed. Check X, y and the groups.", WeakRemovalWarning)
            return
        if self.auxiliary == "linear":
            directions, share = group_directions(moments, cells.classes, before), min(self.strength, 1)
            projection = Projection.oblique(directions, before)
            if share < 1:
                projection = Projection(projection.center, projection.filters, share * projection.patterns)
            is_collapsed = share == 1 and len(directions) >= before.rank
        else:
            axes = PrincipalAxes(before)
            self._fit_network(
                rows, cells, axes, axes.cheap_differences(moments, cells, self.strength), device
            )
            moments = measure_moments(self._edited(rows), cells.codes, n_cells=len(cells))
            projection = axes.finish(moments, cells, self.strength)
            is_collapsed = len(projection.filters) >= before.rank
        self._store(projection)
        if is_collapsed:
            warn(
                "The edit removes every direction in which X varies, so nothing is left of the rows. "
                "Use more features, fewer groups or a lower strength.",
                CollapseWarning,
            )

    def _fit_network(
        self, rows: NumericRows, cells: Cells, axes: PrincipalAxes, erased: Floats, device: torch.device
    ) -> None:
        edited = slice(-MAX_EDITED_COMPONENTS, None)
        filters, spreads = axes.filters[edited], axes.spreads[edited]
        trainer = train_editor(
            DeviceRows(rows, device, lambda block: ((block - axes.center) @ filters.T).astype(np.float32)),
            cells,
            spreads / np.sqrt(np.mean(spreads**2)),
            erased[:, edited],
            strength=self.strength,
            n_hidden=int(self.n_hidden),
            batch_size=min(int(self.batch_size), max(len(rows) // 2, 32)),
            seed=draw_seed(self.random_state),
            max_epochs=self.max_iter,
            steps_per_epoch=math.ceil(min(50, math.sqrt(len(rows)) / 2, len(rows) / 30)),
            learning_rate=self.learning_rate,
            verbose=self.verbose,
        )
        self.network_ = {
            "center": axes.center,
            "filters": filters.copy(),
            "patterns": axes.patterns[edited].copy(),
            "editor": save_weights(trainer.module_),
        }
        self.loss_curve_ = trainer.history[:, "train_loss"]
        self.n_iter_ = len(self.loss_curve_)

    def _edited(self, rows: NumericRows, then: Callable[[Floats], Floats] = np.asarray) -> MappedRows:
        """The rows after the nonlinear edit."""
        network: Any = self.network_
        editor = Editor.from_weights(network["editor"])

        def edit(block: Floats) -> Floats:
            whitened = torch.from_numpy((block - network["center"]) @ network["filters"].T)
            return then(block + editor(whitened, editor.guess(whitened)).numpy() @ network["patterns"])

        return MappedRows(rows, edit, 4 * editor.output.in_features)

    def _store(self, projection: Projection) -> None:
        self.center_, self.erased_features_ = projection.center, projection.erased
        self.components_, self.patterns_ = projection.filters, projection.patterns
