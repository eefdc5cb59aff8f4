"""How much an embedding says about the groups."""

from typing import Any

import numpy as np

from .._data import read_sample
from .._validation import check_number, check_option, draw_seed
from ._probe_data import ProbeData, as_embedding, conditional_entropy
from ._probes import probed_information

#: Fewer rows cannot fill five folds with rows to train on, to stop by and to score.
MIN_ROWS = 20


def mutual_information(
    Z: Any,
    sensitive_features: Any,
    *,
    y: Any = None,
    method: str = "probe",
    max_samples: int | None = 20_000,
    random_state: Any = None,
) -> float:
    """Estimate the mutual information between an embedding and the groups, in nats.

    Fresh models are trained to read the groups from ``Z`` and are scored on rows that they did not see. The
    result is a lower bound, up to sampling noise: 0 means that none was found, not that there is none.
    Pass rows that the model behind ``Z`` was not fitted on, or the result is too low.

    Parameters
    ----------
    Z : array-like, DataFrame or sparse matrix of shape (n_samples, n_features) or (n_samples,)
        The embedding. Past 2,048 columns, its 256 leading singular directions are probed, with the
        256 columns that differ most by group. Copies of a row count once.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    y : array-like of shape (n_samples,), default=None
        Class labels. If given, the result is I(Z; S | Y): what ``Z`` says beyond the label. That is the
        quantity that ``constraint="equalized_odds"`` aims to remove.
    method : {"probe", "mine"}, default="probe"
        ``"probe"`` is the groups' entropy less the best cross-fitted log-loss of logistic regression, an
        ensemble of trees and a small network. ``"mine"`` is the mutual information neural estimator of
        Belghazi et al. (2018), and imports torch.
    max_samples : int or None, default=20000
        Use a random sample of this many rows if there are more. None uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, the folds and the models.

    Returns
    -------
    float
        From 0 to the entropy of the groups (given ``y``), which is at most 0.693 for two groups.

    Examples
    --------
    Neither column says anything alone, and together they give the group away:

    >>> import numpy as np
    >>> from sklearn_fairsift.metrics import mutual_information
    >>> Z = np.random.default_rng(0).integers(2, size=(1000, 2))
    >>> round(mutual_information(Z, Z[:, 0] ^ Z[:, 1], random_state=0), 2)
    0.69
    """
    check_option("method", method, ("probe", "mine"))
    check_number("max_samples", max_samples, low=MIN_ROWS, integer=True, also=[None])
    embedding = as_embedding(Z)
    n_rows = embedding.shape[0]
    sample = read_sample(
        None, y, sensitive_features, needs_labels=y is not None, n_rows=n_rows, aligned_with={"Z": Z}
    )
    groups, classes = sample.groups.codes, sample.labels
    if n_rows < MIN_ROWS:
        raise ValueError(f"Z has {n_rows} rows, too few to train and score a probe. Pass {MIN_ROWS} or more.")

    rng = make_rng(random_state)
    if max_samples is None or n_rows <= max_samples:
        rows = np.arange(n_rows)
    else:
        rows = np.sort(rng.choice(n_rows, max_samples, replace=False))
    data = ProbeData.from_embedding(embedding[rows], groups[rows], classes[rows], rng)
    if data.whitened.shape[1] == 0 or conditional_entropy(data.groups, data.classes) == 0:
        return 0.0
    if method == "mine":
        from ._mine import mine_information

        estimate = mine_information(data, rng)
    else:
        estimate = probed_information(data, rng)
    return float(np.clip(estimate, 0, conditional_entropy(groups, classes)))


def make_rng(random_state: Any) -> np.random.Generator:
    """A private generator. None draws fresh entropy, and leaves NumPy's global state alone."""
    return np.random.default_rng(draw_seed(random_state))
