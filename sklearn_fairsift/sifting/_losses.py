"""The losses: equations 1 to 5 of the paper, then the terms that the default adds.

Each takes row ``weights`` that sum to 1 where the paper takes an expectation.
"""

import torch
from torch import Tensor

from ._cells import Layout

#: Frequencies of the kernel term's random features, in units of the embedding's standard deviation.
KERNEL_SCALES = (0.5, 1.0, 2.0, 4.0)
#: The largest deviation that goes free. Past it, the kernel term would miss the other dimensions.
_FREE_DEVIATION = 20.0
#: Keeps the gradient of a square root finite at 0.
_TINY = 1e-12


def probabilities(logits: Tensor) -> Tensor:
    """The softmax of each row. With few classes it is several times as fast along the first axis."""
    return logits.T.softmax(0).T


def task_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Equation 1: the cross-entropy."""
    return torch.nn.functional.cross_entropy(logits, labels, reduction="none") @ weights


def align_loss(projected: Tensor, own_codes: Tensor, weights: Tensor) -> Tensor:
    """Equation 2: the squared distance from each projection to its own group's code."""
    return (projected - own_codes).square().sum(1) @ weights


def margin_loss(codes: Tensor, margin: float) -> Tensor:
    """Equation 3, for codes of shape (strata, groups, width): over ordered pairs, averaged over strata."""
    shortfall = (margin - torch.cdist(codes, codes)).relu()
    return (shortfall * (1 - torch.eye(codes.shape[1], dtype=codes.dtype, device=codes.device))).sum() / len(
        codes
    )


def sift_loss(distances: Tensor, code_weights: Tensor, weights: Tensor) -> Tensor:
    """Equations 4 and 5: the variance of each row's distances to the codes. Both are (rows, groups)."""
    mean = (distances * code_weights).sum(1, keepdim=True)
    return ((distances - mean).square() * code_weights).sum(1) @ weights


def bottleneck_loss(embedding: Tensor, weights: Tensor) -> Tensor:
    """A group lasso: the sum of the dimensions' standard deviations.

    The largest goes free. A weak signal might not pay for even one, which would leave a constant model.
    It is only kept from outgrowing the others so far that the kernel term, which is scale-free, misses them.
    """
    deviations = (weights @ (embedding - weights @ embedding).square() + _TINY).sqrt()
    largest = deviations.max()
    return deviations.sum() - largest + (largest - _FREE_DEVIATION).relu().square()


def kernel_loss(embedding: Tensor, frequencies: Tensor, layout: Layout) -> Tensor:
    """The variance, over groups, of the mean random Fourier features, less what sampling alone would give.

    Its expectation is 0 exactly when the groups' embeddings have one distribution within each stratum.
    """
    centred = embedding - embedding.mean(0)
    angles = centred @ (frequencies * (centred.square().sum() / len(centred) + _TINY).rsqrt())
    means = torch.cat([layout.cell_means(angles.cos()), layout.cell_means(angles.sin())], dim=2)
    n_features = frequencies.shape[1]  # the squared length of every row's features
    spread = layout.deviations(means).square().sum(2)
    noise = (n_features - means.square().sum(2, keepdim=True)) / (layout.counts - 1)
    if layout.class_shares is not None:
        noise = (layout.class_shares.square() * noise).sum(0, keepdim=True)
    return layout.mean(spread - (1 - layout.group_weights) * noise.squeeze(2)) / n_features


def gap_loss(predictions: Tensor, remembered: Tensor, layout: Layout) -> Tensor:
    """Has the gradient of the mean squared difference between each group's rates and their stratum's.

    One factor of the square comes from the batch's soft ``predictions``. The other, of shape (strata, groups,
    classes), is ``remembered`` from earlier batches: one batch's square would mostly be noise, and
    shrinking noise rewards a constant model.
    """
    deviations = layout.deviations(layout.cell_means(predictions))
    return layout.mean((deviations * remembered).sum(2))
