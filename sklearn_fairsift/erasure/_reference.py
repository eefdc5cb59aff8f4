"""What an eraser remembers of the rows of ``fit``: their range, and enough to recognise them."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, Rows, dead_columns, evenly_spaced
from .._saving import Saved
from .._validation import warn
from ..exceptions import OutOfRangeWarning
from ._moments import ColumnSummary

#: The rows of ``fit`` that are remembered by a checksum. Under ``MIN_ROWS``, nothing is remembered.
N_REMEMBERED_ROWS = 1024
MIN_ROWS = 50
#: A checksum is that of six projections of a row, rounded to this many standard deviations. So a text that is
#: encoded again, with other rounding errors, is still recognised.
CHECKSUM_RESOLUTION = 0.005
CHECKSUM_FREQUENCIES = np.sqrt([2, 3, 5, 7, 11, 13])
#: If rows that were all fitted would give fewer matches than this, no match says nothing.
MIN_EXPECTED_MATCHES = 5
#: Matches count if they are this many standard errors above those that chance gives.
MIN_STANDARD_ERRORS = 4

#: The rows of each ``transform`` that are checked.
N_CHECKED_ROWS = 64
#: A row is out of range if a value lies outside its column's fitted range by this share of that range, and
#: the row's edit is this many times the usual one.
RANGE_MARGIN = 0.05
MAX_EDIT_FACTOR = 4.0
#: Heavy tails put a few ordinary rows out of range, so a warning takes this many rows, and this share of
#: them.
MIN_COUNT_OUT_OF_RANGE = 4
MIN_SHARE_OUT_OF_RANGE = 0.1
#: A smaller batch must be wholly outside by this many times the range.
LONE_ROW_MARGIN = 3.0


@dataclass(frozen=True)
class Reference(Saved, kind="reference"):
    """A summary of the ``n_rows`` fitted rows, which holds none of them.

    ``center`` and ``inverse_scale`` standardise a row for its checksum. ``low`` and ``high`` bound every
    fitted row, and ``edit_size`` is the root mean square length of their edits.
    """

    center: Floats
    inverse_scale: Floats
    checksums: NDArray[np.uint32]
    n_rows: int
    low: Floats
    high: Floats
    edit_size: float

    @classmethod
    def from_rows(cls, rows: Rows, columns: ColumnSummary, edit_size: float) -> Self | None:
        """The summary, or None if the rows are too few to show what is ordinary."""
        if len(rows) < MIN_ROWS:
            return None
        is_live = (columns.std > 1e-12 * np.abs(columns.mean)) & ~dead_columns(columns.std)
        inverse_scale = np.divide(1, columns.std, out=np.zeros(len(is_live)), where=is_live)
        empty = cls(
            columns.mean, inverse_scale, np.empty(0, np.uint32), 0, columns.low, columns.high, edit_size
        )
        return empty.with_checksums_of(rows)

    def with_checksums_of(self, rows: Rows) -> Self:
        """Remember more rows. The old and the new share the checksums in proportion to their numbers."""
        n_rows = self.n_rows + len(rows)
        old = self.checksums[
            evenly_spaced(len(self.checksums), round(N_REMEMBERED_ROWS * self.n_rows / n_rows))
        ]
        new = self._checksums(rows[evenly_spaced(len(rows), round(N_REMEMBERED_ROWS * len(rows) / n_rows))])
        return replace(self, checksums=np.concatenate([old, new]), n_rows=n_rows)

    def check_range(self, rows: Rows, edited: Floats) -> None:
        """Warn of some rows out of range, and raise if most are. A fitted row never is."""
        checked = evenly_spaced(len(rows), N_CHECKED_ROWS)
        block = rows[checked]
        edit_sizes = np.linalg.norm(np.subtract(edited[checked], block, dtype=np.float64), axis=1)
        has_large_edit = edit_sizes > MAX_EDIT_FACTOR * self.edit_size
        if self.edit_size == 0 or not has_large_edit.any():
            return
        excess = np.maximum(self.low - block, block - self.high)
        width = self.high - self.low
        is_out = has_large_edit & (excess > RANGE_MARGIN * width).any(axis=1)
        is_many = is_out.sum() >= max(MIN_COUNT_OUT_OF_RANGE, MIN_SHARE_OUT_OF_RANGE * len(block))
        is_far = is_out & (excess > LONE_ROW_MARGIN * width)[:, width > 0].any(axis=1)
        if not (is_many or is_far.all()):
            return
        message = (
            f"About {is_out.mean():.0%} of these rows lie far from the rows of fit, and their edit is "
            f"{np.median(edit_sizes[is_out]) / self.edit_size:.3g} times as large as was usual there. Check "
            "that they come from the same encoder and scaling, with no code such as -999, or fit on rows "
            "like them."
        )
        if is_many and is_out.mean() >= 0.5:
            raise ValueError(message)
        warn(message, OutOfRangeWarning)

    def fitted_share(self, rows: Floats) -> float | None:
        """An estimate of the share of the rows that were fitted, or None if they are too few to tell."""
        checksums = self._checksums(rows)
        remembered_share = len(self.checksums) / self.n_rows
        # In a coarse table, other people have equal rows. They meet the checksums as often as those do.
        by_chance = _repeated_share(checksums) * max(len(self.checksums) / len(rows), 1)
        by_chance = min(by_chance, _repeated_share(self.checksums))
        margin = MIN_STANDARD_ERRORS * np.sqrt(2 * by_chance / min(len(self.checksums), len(rows)))
        excess = np.isin(checksums, self.checksums).mean() - by_chance
        if excess > margin:
            return min(float(excess / remembered_share), 1.0)
        is_conclusive = len(rows) * remembered_share >= MIN_EXPECTED_MATCHES and margin < remembered_share / 2
        return 0.0 if is_conclusive else None

    def _checksums(self, rows: Floats) -> NDArray[np.uint32]:
        width = len(self.center)
        directions = np.cos(np.outer(np.arange(1, width + 1), CHECKSUM_FREQUENCIES)) * np.sqrt(2 / width)
        projections = (rows - self.center) * self.inverse_scale @ directions
        rounded = np.rint(projections / CHECKSUM_RESOLUTION) + 0.0  # -0.0 becomes 0.0
        return np.array([zlib.crc32(row.tobytes()) for row in rounded.astype("<f8")], dtype=np.uint32)


def _repeated_share(checksums: NDArray[np.uint32]) -> float:
    counts = np.unique(checksums, return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(checksums))
