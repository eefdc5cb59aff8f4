"""Columns that a model can no longer use, because they have changed since ``fit``."""

import numpy as np
import pandas as pd
from scipy import special

from .._validation import listing, warn
from ..exceptions import ColumnDriftWarning
from ._columns import Column
from ._numbers import parse_plain
from ._typed import holds_numbers
from ._typing import Label

#: A change counts if chance would bring it about less often than this.
_SIGNIFICANCE = 1e-6
#: Any column may be missing or unseen in this share of the rows, even if it never was in fit.
_MIN_SHARE = 0.02
#: Fewer rows cannot reach that significance, so one row with a missing value is no drift.
MIN_DRIFT_ROWS = int(np.ceil(np.log(_SIGNIFICANCE) / np.log(_MIN_SHARE)))
#: More rows add nothing to the test.
DRIFT_SAMPLE_ROWS = 500


def warn_if_drifted(name: Label, n_unusable: int, n_rows: int, share_in_fit: float) -> None:
    """Name a column that is missing or unseen in most of the rows that should have a value."""
    if n_unusable / n_rows <= (1 + share_in_fit) / 2:
        return
    p_value = special.bdtrc(n_unusable - 1, n_rows, max(share_in_fit, _MIN_SHARE))
    if p_value < _SIGNIFICANCE:
        warn(
            f"Column {name!r} of X is missing or unseen in {n_unusable / n_rows:.0%} of these rows, far more "
            "than in fit, so the model cannot use it. Check its type and spelling.",
            ColumnDriftWarning,
        )


def refuse_if_recoded(column: Column, categories: list[str], unseen: list[Label], rare_share: float) -> None:
    """No value of the column is known. Chance cannot explain several, nor numbers in place of words."""
    known = [category for category in categories if category]
    has_enough_rows = pd.notna(column.values).sum() >= MIN_DRIFT_ROWS
    are_all_new = len(unseen) > 1 and has_enough_rows and rare_share < _MIN_SHARE
    are_encoded = len(known) > 1 and holds_numbers(column) and np.isnan(parse_plain(known)).all()
    if are_all_new or are_encoded:
        raise ValueError(
            f"{column} held {listing(known, 3)} in fit, and now it has none of them, but "
            f"{listing(unseen, 3)}. Write it as it was then, or set it to None if it is all new."
        )
