"""The coordinates in which ``EARTransformer``'s network works, and the linear steps around it."""

import numpy as np
from numpy.typing import NDArray

from .._data import Floats
from .._maps import LowRankEdit
from ._moments import Moments
from ._projection import Whitening, count_contrasts

#: A nonlinear edit moves this many principal components at most. The linear step covers them all.
MAX_EDITED_COMPONENTS = 1024
#: A direction left with less than this share of its variance has been shrunk to hide it.
_FAINT = 0.03
#: What ``strength=1`` weighs the groups' share of a direction's variance by, against the cost of removing it.
_LINEAR_WEIGHT = 10.0
#: A share of a variance that is taken for rounding error.
_ROUNDING = 1e-11


class PrincipalAxes:
    """The principal components of the standardised rows, smallest first, without those that do not vary.

    ``(x - center) @ filters.T`` has unit covariance, ``patterns`` maps it back, and ``spreads`` are the
    components' standard deviations. An edit made here cannot hide anything in a direction that the rows do
    not use, where a probe would magnify it.
    """

    def __init__(self, whitening: Whitening, strata: NDArray[np.intp], strength: float) -> None:
        """``strata`` are those of the cells."""
        self.whitening, self.strata, self.strength = whitening, strata, strength
        self.center, varying = whitening.mean, whitening.varying
        self.variances = whitening.moments.variances
        #: What shrinkage multiplies each coordinate by. It damps those that new rows would blow up.
        self.damping = np.sqrt(whitening.variances)
        self.filters = whitening.matrix[:, : whitening.rank].T / self.damping[:, None]
        self.patterns = whitening.moments.covariances(self.filters) * varying
        self.spreads = np.sqrt((self.patterns[:, varying] ** 2 / self.variances[varying]).sum(axis=1))

    def cheap_differences(self, moments: Moments) -> Floats:
        """The orthonormal directions of the cells' mean differences that are worth their squared change."""
        identity = np.eye(len(self.filters))
        return self._differences(moments, identity, np.ones(len(identity)))

    def finish(self, edited: Moments) -> LowRankEdit:
        """The projection that follows the network, which can shrink a direction but not remove it.

        It removes the faint directions, and the remaining mean differences that are worth it.
        """
        covariance, shrinkage = edited.covariances(self.filters) @ self.filters.T, self.whitening.shrinkage
        variances, axes = np.linalg.eigh(covariance)
        is_faint = variances < _FAINT
        faint, kept, scales = axes.T[is_faint], axes.T[~is_faint], np.sqrt(variances[~is_faint])
        removed = np.vstack([faint, self._differences(edited, kept, scales) * scales @ kept])
        shrunk = (1 - shrinkage) * covariance + np.diag(shrinkage / self.spreads**2 + _ROUNDING)
        readouts = np.linalg.solve(shrunk, removed.T).T
        filters, patterns = (
            np.linalg.solve(readouts @ removed.T, readouts) @ self.filters,
            removed @ self.patterns,
        )
        remaining = kept * scales[:, None] @ self.patterns
        remaining -= remaining @ filters.T @ patterns
        is_erased = self.whitening.varying & ((remaining**2).sum(axis=0) < _ROUNDING * self.variances)
        return LowRankEdit(
            edited.cells.mean, filters, patterns, np.flatnonzero(is_erased | self.whitening.dead)
        )

    def _differences(self, moments: Moments, axes: Floats, scales: Floats) -> Floats:
        """Directions among ``axes``, each divided by its standard deviation in ``scales``."""
        contrasts = moments.cells.contrasts(self.strata) @ self.filters.T @ axes.T / scales
        _, sizes, directions = np.linalg.svd(contrasts, full_matrices=False)
        costs = ((directions * scales @ axes * self.spreads) ** 2).sum(axis=1) / (self.spreads**2).sum()
        return directions[is_worth_removing(sizes**2, costs, moments, self.strata, len(axes), self.strength)]


def is_worth_removing(
    shares: Floats, costs: Floats, moments: Moments, strata: NDArray[np.intp], rank: int, strength: float
) -> NDArray[np.bool_]:
    """Which directions the cells explain enough of. ``costs`` are their shares of the total variance."""
    # Sampling noise in many cells' means spreads over many directions: this is its largest share of one.
    n_contrasts = count_contrasts(moments, strata)
    chance = (n_contrasts**0.5 + min(n_contrasts, rank) ** 0.5) ** 2 / moments.total
    return _LINEAR_WEIGHT * strength * (shares - chance) > costs
