"""Random splits of the rows, even in every stratum, that never part the rows of one CV group."""

import numpy as np

from .._data import Codes, Floats


def deal_folds(strata: Codes, cv_groups: Codes | None, n_folds: int, rng: np.random.Generator) -> Codes:
    """Each row's fold. ``cv_groups`` is None where every row stands alone."""
    places = _places(strata, cv_groups, rng)
    if places.max() + 1 < n_folds:
        raise ValueError(
            f"{n_folds} folds need at least that many clusters or distinct rows, and there are "
            f"{places.max() + 1} (n_samples={len(strata)}). Pass more rows, or use fewer folds."
        )
    return places % n_folds


def hold_out(
    strata: Codes, cv_groups: Codes | None, share: float | Floats, rng: np.random.Generator
) -> tuple[Codes, Codes]:
    """The positions of the rows to fit on, and of about ``share`` of each stratum to keep from the fit.

    There may be a share for each row, the same within a CV group.
    """
    places = _places(strata, cv_groups, rng)
    is_held = np.floor(share * (places + 1)) > np.floor(share * places)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _places(strata: Codes, cv_groups: Codes | None, rng: np.random.Generator) -> Codes:
    """The place of each row's CV group in a queue that is sorted by stratum, then by size, then at random.

    A CV group counts in the rarest stratum that it has a row of, so that rare strata reach every side.
    """
    if cv_groups is None:
        cv_groups = np.arange(len(strata))
    _, cv_groups, sizes = np.unique(cv_groups, return_inverse=True, return_counts=True)
    _, strata, counts = np.unique(strata, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    rarest = np.full(len(sizes), len(counts))
    np.minimum.at(rarest, cv_groups, rarity[strata])
    queue = np.lexsort((rng.permutation(len(sizes)), np.log2(sizes).astype(np.intp), rarest))
    return np.argsort(queue)[cv_groups]
