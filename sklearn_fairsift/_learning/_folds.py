"""Random splits of the rows, even in every stratum, that never part the rows of one unit."""

import numpy as np
from numpy.typing import NDArray

from .._data import Codes


def deal_folds(strata: Codes, units: Codes | None, n_folds: int, rng: np.random.Generator) -> Codes:
    """Each row's fold. ``units`` are ``Sample.cv_groups``, or None where every row stands alone."""
    places = _places(strata, units, rng)
    if places.max() + 1 < n_folds:
        raise ValueError(
            f"{n_folds} folds need at least that many clusters or distinct rows, and there are "
            f"{places.max() + 1} (n_samples={len(strata)}). Pass more rows, or use fewer folds."
        )
    return places % n_folds


def hold_out(
    strata: Codes, units: Codes | None, share: float | NDArray[np.float64], rng: np.random.Generator
) -> tuple[Codes, Codes]:
    """The positions of the rows to fit on, and of about ``share`` of each stratum to keep from the fit.

    There may be a share for each row, the same within a unit.
    """
    places = _places(strata, units, rng)
    is_held = np.floor(share * (places + 1)) > np.floor(share * places)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _places(strata: Codes, units: Codes | None, rng: np.random.Generator) -> Codes:
    """The place of each row's unit in a queue that is sorted by stratum, then by size, then at random.

    A unit counts in the rarest stratum that it has a row of, so that rare strata reach every side.
    """
    units = np.arange(len(strata)) if units is None else np.unique(units, return_inverse=True)[1]
    _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
    sizes, rarity = np.bincount(units), np.argsort(np.argsort(counts, kind="stable"))
    rarest = np.full(len(sizes), len(counts))
    np.minimum.at(rarest, units, rarity[strata])
    queue = np.lexsort((rng.permutation(len(sizes)), np.log2(sizes).astype(np.intp), rarest))
    return np.argsort(queue)[units]
