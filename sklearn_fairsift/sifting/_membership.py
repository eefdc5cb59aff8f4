"""Rows whose group is unknown or only probable: their probabilities, and how hard they can be sifted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._criteria import UNCOMPARED
from .._data import UNKNOWN, Codes, Encoding, Mask, RawEncoding, Sample, TableEncoding
from .._learning._group_model import Matrix, infer_groups
from .._nn import DeviceRows
from ._batches import Subset, reliability
from ._networks import Predictor, embed_with_features

#: Vague probabilities raise the fairness terms' weights by at most the inverse of this.
MIN_CERTAINTY = 0.2
#: With many classes, one with few known rows should not stop the sifting of all, so a low quantile decides.
SUPPORT_QUANTILE = 0.25


def with_inferred_groups(rows: Subset, is_training: Mask, features: Callable[[Codes], Matrix]) -> Subset:
    """The rows, with probabilities for those of unknown group. What was given stays as it is.

    The group model reads a row's label, and the ``features`` at its position in ``X``.
    """
    sample = rows.sample
    groups = sample.groups
    is_unknown = groups.codes == UNKNOWN
    if not is_unknown.any():
        return rows

    def features_and_label(chosen: Codes) -> sparse.csr_array:
        labels = sparse.eye_array(len(sample.classes), format="csr")[sample.labels[chosen]]
        matrix = sparse.csr_array(features(rows.positions[chosen]))
        return sparse.hstack([matrix, labels], format="csr", dtype=np.float64)

    weights = np.where(is_training, rows.weights, 0)
    probabilities = infer_groups(features_and_label, groups.codes, weights, rows.cv_groups, groups.n_groups)
    if groups.probabilities is not None:
        probabilities[~is_unknown] = groups.probabilities[~is_unknown]
    return replace(rows, sample=replace(sample, groups=replace(groups, probabilities=probabilities)))


def linear_features(
    encoding: Encoding, X: DeviceRows, predictor: Predictor, last_layer: str | None, positions: Codes
) -> Matrix:
    """What a linear model can read of some rows: their numbers and categories, or an encoder's features."""
    encoded = X.source
    if isinstance(encoding, TableEncoding):
        block = encoded[positions]
        tokens = block[:, encoding.n_numbers :].astype(np.intp)
        row_starts = tokens.shape[1] * np.arange(len(positions) + 1)
        shape = (len(positions), len(encoding.token_counts))
        one_hot = sparse.csr_array((np.ones(tokens.size), tokens.ravel(), row_starts), shape=shape)
        return sparse.hstack([block[:, : encoding.numbers.n_plain], one_hot])
    is_float_matrix = len(encoded.shape) == 2 and encoded.dtype.kind == "f"
    if isinstance(encoding, RawEncoding) and (encoding.keys or not is_float_matrix):
        _, features = embed_with_features(predictor, X, positions, last_layer)
        return features
    return encoded[positions]


def certainty(sample: Sample) -> float:
    """The share of the groups' variance that their given probabilities explain: 1 if the groups are known.

    Weighting rows by probabilities can shrink every difference between groups by this factor.
    """
    probabilities = sample.groups.probabilities
    if probabilities is None:
        return 1.0
    weights = np.where(sample.groups.codes == UNKNOWN, 0, sample.row_weights)
    shares = np.average(probabilities, axis=0, weights=weights)
    total = 1 - shares @ shares
    explained = np.average(probabilities**2, axis=0, weights=weights).sum() - shares @ shares
    return max(float(explained / total), MIN_CERTAINTY) if total > 0 else 1.0


def support(training: Subset, strata: Codes) -> float:
    """From 0 to 1: how far the rows of known group can speak for the others. It is 1 if there are no others.

    Groups that are inferred from a handful of rows have rates that are far off, and making those equal would
    open a true gap. A comparison needs two groups, so a stratum is as reliable as its second largest cell.
    """
    is_known = training.sample.groups.codes != UNKNOWN
    if is_known.all():
        return 1.0
    sizes = training.take(is_known).sizes
    by_stratum = [sizes[strata == stratum].sum(axis=0) for stratum in np.unique(strata[strata != UNCOMPARED])]
    second_largest = np.sort(by_stratum, axis=1)[:, -2]
    return float(np.quantile(reliability(second_largest), SUPPORT_QUANTILE, method="lower"))
