"""What the three erasers share."""

import numpy as np

from .._base import FairTransformer
from .._data import Floats, Table, dead_columns
from .._maps import LowRankEdit
from .._validation import listing, warn
from ..exceptions import OutlierWarning

#: A standard deviation this many times the typical deviation is owed to a few values. A normal column has
#: 1.5, and amounts of money seldom reach 12.
_OUTLYING = 14.0


class Eraser(FairTransformer):
    """Base of the erasers. One whose map ends in a low-rank edit keeps that in ``_linear_edit``."""

    @property
    def _linear_edit(self) -> LowRankEdit:
        return LowRankEdit(self.center_, self.components_, self.patterns_, self.erased_features_)

    @_linear_edit.setter
    def _linear_edit(self, edit: LowRankEdit) -> None:
        self.center_, self.erased_features_ = edit.center, edit.erased
        self.components_, self.patterns_ = edit.filters, edit.patterns

    def _warn_of_outliers(self, table: Table, variances: Floats, deviations: Floats) -> None:
        """Extreme values set a column's mean and scale, so what is erased is not how ordinary rows differ."""
        spreads = np.sqrt(variances.clip(0))
        is_ruled = (spreads > _OUTLYING * deviations) & ~dead_columns(spreads)
        if is_ruled.any():
            warn(
                "A few extreme values outweigh the rest in these columns of X: "
                f"{listing(map(table.name, self._feature_indices()[is_ruled]))}. The groups may stay "
                "readable in ordinary rows. Replace any sentinel such as -999, or tame heavy tails with "
                "QuantileTransformer.",
                OutlierWarning,
            )
