"""What an eraser remembers of the rows of ``fit``: how far out they lay, and enough to recognise them."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._data import Floats, Rows, dead_columns
from .._saving import Saved

#: Rows of ``fit`` that are measured and remembered, and rows of each ``transform`` that are checked.
_N_REMEMBERED = 1024
_N_CHECKED = 64
#: Fewer rows do not show what is ordinary.
_LEAST_ROWS = 50
#: A row is out of range if it lies further out than this share of the fitted rows, and its edit is
#: ``_EDIT_FACTOR`` times the size that the same share of their edits stayed under.
_ORDINARY = 0.99
_EDIT_FACTOR = 2.0
#: Heavy tails put a few ordinary rows out of range, so it takes this share of a batch, and this many rows.
_LEAST_SHARE = 0.1
_LEAST_COUNT = 4
#: With this share out of range, the batch is of another kind than the fitted rows.
_GENERAL_SHARE = 0.5
#: A smaller batch must be wholly beyond this many times the furthest fitted row and the largest edit.
_LONE_FACTOR = 3.0
#: A row is recognised by six of its projections, rounded to this many standard deviations. So a text that is
#: encoded again, with other rounding errors, is still recognised.
_RESOLUTION = 0.005
_FREQUENCIES = np.sqrt([2, 3, 5, 7, 11, 13])
#: If rows that were all fitted would give fewer matches than this, no match says nothing.
_LEAST_MATCHES = 5
#: Matches count if they are this many standard errors above those that chance gives.
_CHANCE_ERRORS = 4


class Excess(NamedTuple):
    """The share of a batch that is out of range, and its edit's size over that of a large ordinary one."""

    share: float
    factor: float
    is_general: bool


@dataclass(frozen=True)
class Reference(Saved, kind="reference"):
    """A summary of the fitted rows, which holds none of them.

    ``ordinary`` and ``largest`` each hold a distance from ``center``, in standard deviations, and the length
    of an edit. ``checksums`` are those of a sample of the ``n_rows`` rows.
    """

    center: Floats
    inverse_scale: Floats
    ordinary: Floats
    largest: Floats
    checksums: NDArray[np.uint32]
    n_rows: int

    @classmethod
    def measure(
        cls, rows: Rows, edit: Callable[[Floats], Floats], earlier: "Reference | None" = None
    ) -> "Reference | None":
        """The summary of ``rows`` and of those in ``earlier``, or None if there are too few."""
        sample = np.asarray(rows[_spread_out(len(rows), _N_REMEMBERED)], dtype=np.float64)
        if earlier is None:
            if len(sample) < _LEAST_ROWS:
                return None
            scale = sample.std(axis=0)
            is_live = (scale > 1e-12 * np.abs(sample[0])) & ~dead_columns(scale)
            inverse_scale = is_live / np.where(is_live, scale, 1)
            earlier = cls(sample.mean(axis=0), inverse_scale, np.zeros(2), np.zeros(2), np.empty(0, "u4"), 0)
        sizes, n_rows = earlier._sizes(sample, edit(sample)), earlier.n_rows + len(rows)
        checksums = [
            part[_spread_out(len(part), round(_N_REMEMBERED * count / n_rows))]
            for part, count in ((earlier.checksums, earlier.n_rows), (earlier._checksums(sample), len(rows)))
        ]
        return replace(
            earlier,
            ordinary=np.maximum(earlier.ordinary, np.quantile(sizes, _ORDINARY, axis=0)),
            largest=np.maximum(earlier.largest, sizes.max(axis=0)),
            checksums=np.concatenate(checksums),
            n_rows=n_rows,
        )

    def excess(self, rows: Rows, edited: NDArray[Any]) -> Excess | None:
        """How far the rows are out of range, if they are."""
        checked = _spread_out(len(rows), _N_CHECKED)
        sizes = self._sizes(rows[checked], edited[checked])
        is_out = (sizes > self.ordinary * [1, _EDIT_FACTOR]).all(axis=1)
        is_many = is_out.sum() >= max(_LEAST_COUNT, _LEAST_SHARE * len(sizes))
        if self.ordinary[1] == 0 or not (is_many or (sizes > _LONE_FACTOR * self.largest).all()):
            return None
        factor = float(np.median(sizes[is_out, 1]) / self.ordinary[1])
        return Excess(float(is_out.mean()), factor, bool(is_many and is_out.mean() >= _GENERAL_SHARE))

    def fitted_share(self, rows: NDArray[Any]) -> float | None:
        """An estimate of the share of the rows that were fitted, or None if they are too few to tell."""
        checksums, sampled = self._checksums(rows), len(self.checksums) / self.n_rows
        # In a coarse table, other people have equal rows. They meet the checksums as often as those do.
        by_chance = _repeated_share(checksums) * max(len(self.checksums) / len(rows), 1)
        by_chance = min(by_chance, _repeated_share(self.checksums))
        doubt = _CHANCE_ERRORS * np.sqrt(2 * by_chance / min(len(self.checksums), len(rows)))
        excess = np.isin(checksums, self.checksums).mean() - by_chance
        if excess > doubt:
            return min(float(excess / sampled), 1.0)
        return 0.0 if len(rows) * sampled >= _LEAST_MATCHES and doubt < sampled / 2 else None

    def _sizes(self, before: NDArray[Any], after: NDArray[Any]) -> Floats:
        vectors = ((before - self.center) * self.inverse_scale, np.subtract(after, before, dtype=np.float64))
        return np.sqrt([np.einsum("ij,ij->i", each, each) for each in vectors]).T

    def _checksums(self, rows: NDArray[Any]) -> NDArray[np.uint32]:
        width = len(self.center)
        directions = np.cos(np.outer(np.arange(1, width + 1), _FREQUENCIES)) * np.sqrt(2 / width)
        rounded = np.rint((rows - self.center) * self.inverse_scale @ directions / _RESOLUTION) + 0.0
        return np.array([zlib.crc32(row.tobytes()) for row in rounded.astype("<f8")], dtype=np.uint32)


def _repeated_share(checksums: NDArray[np.uint32]) -> float:
    counts = np.unique(checksums, return_counts=True)[1]
    return float(counts[counts > 1].sum() / len(checksums))


def _spread_out(n_rows: int, most: int) -> NDArray[np.intp]:
    """At most ``most`` evenly spaced positions."""
    count = min(n_rows, most)
    return np.arange(count) * n_rows // max(count, 1)
