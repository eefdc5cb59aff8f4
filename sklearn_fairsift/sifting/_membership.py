"""Each row's probability of each group, where the groups are unknown or only probable."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from .._criteria import UNCOMPARED
from .._data import SMALL_CELL, UNKNOWN, Floats, RawEncoding, Rows, Sample, TableEncoding, row_slices
from .._learning._folds import deal_folds
from .._nn import DeviceRows, isolated_rng, make_generator
from ._design import Design, blocks_of
from ._entries import Entries
from ._last_layer import find_last_layer, recording
from ._networks import Predictor, try_predictor
from ._settings import Settings

#: The group model learns from at most this many rows.
_MOST_ROWS = 5000
#: Its ridge is the weakest of these inverse strengths before the log-loss of held-out rows stops falling.
_INVERSE_RIDGES = (1e-3, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
_FOLDS = 4
#: Given probabilities raise the fairness terms' weights by at most the inverse of this.
_LEAST_CERTAINTY = 0.2


def certainty(sample: Sample) -> float:
    """The share of the groups' variance that their given probabilities explain: 1 if the groups are known.

    Weighting rows by probabilities can shrink every difference between groups by this factor.
    """
    groups = sample.groups
    if groups.probabilities is None:
        return 1.0
    weights = (groups.codes != UNKNOWN) * sample.row_weights
    shares, squares = (np.average(groups.probabilities**k, axis=0, weights=weights) for k in (1, 2))
    total = 1 - shares @ shares
    return max(float((squares.sum() - shares @ shares) / total), _LEAST_CERTAINTY) if total > 0 else 1.0


def evidence(training: Entries, strata: NDArray[np.intp]) -> float:
    """From 0 to 1: how far the rows of known group can be trusted to speak for the others. 1 without others.

    Groups that are inferred from a handful of rows have rates that are far off, and making those equal
    would open a true gap. A stratum's evidence is its second largest cell, and the weaker strata decide.
    """
    if not training.sizes[:, -1].any():
        return 1.0
    by_stratum = [
        training.sizes[strata == s, :-1].sum(axis=0) for s in np.unique(strata[strata != UNCOMPARED])
    ]
    size = np.quantile(np.sort(by_stratum, axis=1)[:, -2], 0.25, method="lower")
    return float(size**2 / (size**2 + SMALL_CELL**2))


def memberships(sample: Sample, training: Entries, clues: Callable[[NDArray[np.intp]], Any]) -> Floats | None:
    """The probabilities, (rows, groups), or None if every group is known. What was given stays as it is.

    A logistic regression learns the group from the label and from the ``clues`` to the ``training`` rows
    whose group is known. Where those show nothing, it gives every row the same probabilities, and then the
    fairness terms have nothing to act on.
    """
    groups, n_classes = sample.groups, len(sample.classes)
    unknown = np.flatnonzero(groups.codes == UNKNOWN)
    if not len(unknown):
        return groups.probabilities
    known = training.take(training.groups < groups.n_groups).thinned(_MOST_ROWS)
    if len(np.unique(known.groups)) < 2:
        raise ValueError(
            "The rows whose group is known, and whose weight is not 0, must come from at least two groups."
        )

    def features(rows: NDArray[np.intp]) -> sparse.csr_array:
        labels = sparse.eye_array(n_classes, format="csr")[sample.labels[rows]]
        return sparse.hstack([sparse.csr_array(clues(rows)), labels], format="csr", dtype=np.float64)

    X = features(known.rows)
    model = _group_model(X, known)
    probabilities = (
        np.eye(groups.n_groups)[groups.codes] if groups.probabilities is None else groups.probabilities.copy()
    )
    probabilities[unknown] = 0
    for part in row_slices(len(unknown), X.nnz // X.shape[0] + groups.n_groups):
        probabilities[np.ix_(unknown[part], model.classes_)] = model.predict_proba(features(unknown[part]))
    return probabilities


def _group_model(X: sparse.csr_array, known: Entries) -> LogisticRegression:
    weights = known.weights / known.weights.mean()
    n_folds = min(_FOLDS, len(np.unique(known.units)))
    folds = deal_folds(known.groups, known.units, n_folds, np.random.default_rng(0))

    def fit(inverse_ridge: float, rows: Any) -> LogisticRegression:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return LogisticRegression(C=inverse_ridge).fit(X[rows], known.groups[rows], weights[rows])

    def loss(inverse_ridge: float) -> float:
        total = 0.0
        for is_held in (folds == fold for fold in range(n_folds)):
            if len(np.unique(known.groups[~is_held])) > 1:
                model = fit(inverse_ridge, ~is_held)
                is_own = known.groups[is_held, None] == model.classes_
                total -= weights[is_held] @ (model.predict_log_proba(X[is_held]).clip(-30) * is_own).sum(
                    axis=1
                )
        return total

    best, least = _INVERSE_RIDGES[0], np.inf
    for inverse_ridge in _INVERSE_RIDGES:
        if (current := loss(inverse_ridge)) >= least:
            break
        best, least = inverse_ridge, current
    return fit(best, slice(None))


def clues_of(
    settings: Settings, design: Design, encoded: Rows, device: torch.device
) -> Callable[[NDArray[np.intp]], Any]:
    """What a linear model may read of some rows: their numbers and categories, or an encoder's features."""
    encoding = design.encoding

    def of_table(rows: NDArray[np.intp]) -> Any:
        assert isinstance(encoding, TableEncoding)
        block = encoded[rows]
        tokens = block[:, encoding.n_numbers :].astype(np.intp)
        parts = np.ones(tokens.size), tokens.ravel(), tokens.shape[1] * np.arange(len(rows) + 1)
        one_hot = sparse.csr_array(parts, shape=(len(rows), len(encoding.token_counts)))
        return sparse.hstack([block[:, : encoding.numbers.n_plain], one_hot])

    def of_encoder(rows: NDArray[np.intp]) -> Any:
        with isolated_rng(design.seed, device), torch.no_grad():
            predictor = Predictor(design, settings.encoder, settings.head, make_generator(0)).to(device)
            source = DeviceRows(encoded, device, predictor.input_dtype, keep=False)
            chosen = torch.as_tensor(rows, device=device)
            try_predictor(predictor, source[chosen[:2]], design.n_classes)
            with recording(predictor.get_submodule(find_last_layer(predictor, source[chosen[:2]]))) as calls:
                for block in blocks_of(encoded, len(rows)):
                    predictor.embed(source[chosen[block]])
        return torch.cat(calls).cpu().numpy()

    if isinstance(encoding, TableEncoding):
        return of_table
    if isinstance(encoding, RawEncoding) and (
        encoding.keys or len(encoded.shape) != 2 or encoded.dtype.kind != "f"
    ):
        return of_encoder
    return encoded.__getitem__
