"""The coordinates in which ``EARTransformer``'s network works, and the linear steps around it."""

import numpy as np

from ._cells import Cells
from ._moments import Floats, Moments
from ._projection import Projection, Whitening

#: A direction left with less than this share of its variance has been shrunk to hide it.
_FAINT = 0.03
#: What ``strength=1`` weighs the groups' share of a direction's variance by, against the cost of removing it.
_LINEAR_WEIGHT = 10.0


class PrincipalAxes:
    """The principal components of the standardised rows, smallest first, without those that do not vary.

    ``(x - center) @ filters.T`` has unit covariance, ``patterns`` maps it back, and ``spreads`` are the
    components' standard deviations. An edit made here cannot hide anything in a direction that the rows do
    not use, where a probe would magnify it.
    """

    def __init__(self, whitening: Whitening) -> None:
        self.center, self.varying = whitening.mean, whitening.varying
        self.variances = whitening.covariance.diagonal()
        self.filters = whitening.matrix[:, : whitening.rank].T
        self.patterns = self.filters @ whitening.covariance * self.varying
        self.spreads = np.sqrt(
            (self.patterns[:, self.varying] ** 2 / self.variances[self.varying]).sum(axis=1)
        )

    def cheap_differences(self, moments: Moments, cells: Cells, strength: float) -> Floats:
        """The orthonormal directions of the cells' mean differences that are worth their squared change."""
        identity = np.eye(len(self.filters))
        return self._differences(moments, cells, strength, identity, np.ones(len(identity)))

    def finish(self, edited: Moments, cells: Cells, strength: float) -> Projection:
        """The projection that follows the network, which can shrink a direction but not remove it.

        It removes the faint directions, and the remaining mean differences that are worth it.
        """
        variances, axes = np.linalg.eigh(self.filters @ edited.covariance @ self.filters.T)
        is_faint = variances < _FAINT
        faint, kept, scales = axes.T[is_faint], axes.T[~is_faint], np.sqrt(variances[~is_faint])
        differences = self._differences(edited, cells, strength, kept, scales)
        filters = np.vstack([faint, differences / scales @ kept]) @ self.filters
        patterns = np.vstack([faint, differences * scales @ kept]) @ self.patterns
        remaining = kept * scales[:, None] @ self.patterns
        remaining -= differences.T @ (differences @ remaining)
        is_erased = self.varying & ((remaining**2).sum(axis=0) < 1e-11 * self.variances)
        return Projection(edited.cells.mean, filters, patterns, np.flatnonzero(is_erased))

    def _differences(
        self, moments: Moments, cells: Cells, strength: float, axes: Floats, scales: Floats
    ) -> Floats:
        """Directions among ``axes``, each divided by its standard deviation in ``scales``."""
        contrasts = moments.cells.contrasts(cells.classes) @ self.filters.T @ axes.T / scales
        _, sizes, directions = np.linalg.svd(contrasts, full_matrices=False)
        costs = ((directions * scales @ axes * self.spreads) ** 2).sum(axis=1) / (self.spreads**2).sum()
        # Sampling noise in many cells' means spreads over many directions: this is its largest share of one.
        n_contrasts = len(cells) - len(np.unique(cells.classes))
        chance = (n_contrasts**0.5 + min(n_contrasts, len(axes)) ** 0.5) ** 2 / len(cells.codes)
        return directions[_LINEAR_WEIGHT * strength * (sizes**2 - chance) > costs]
