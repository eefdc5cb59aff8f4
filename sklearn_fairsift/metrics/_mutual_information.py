"""How much an embedding says about the groups."""

import numpy as np
from scipy import sparse

from .._data import UNKNOWN, Codes, Sample, Table, UserData, classes_needed, read_sample
from .._learning._folds import hold_out
from .._learning._probe_views import Matrix
from .._learning._probes import ProbeTask, conditional_entropy, probe_information
from .._validation import check_number, check_option, draw_seed
from ._probe_data import MAX_WIDTH, Embedding, as_embedding, dense, reduce_width

#: This share of the rows choose the columns of a very wide embedding, which leaves most for the probes.
SCREENING_SHARE = 0.25
#: With this many test rows, the standard error is near 0.005 nats.
MIN_TEST_ROWS = 5000
#: Fewer rows cannot fill the folds with rows to train on and to score.
MIN_ROWS = 20


def mutual_information(
    Z: UserData,
    sensitive_features: UserData,
    *,
    y: UserData = None,
    sample_weight: UserData = None,
    clusters: UserData = None,
    missing_groups: str = "error",
    method: str = "probe",
    max_samples: int | None = 20_000,
    random_state: int | np.random.RandomState | None = None,
) -> float:
    """Estimate the mutual information between an embedding and the groups, in nats.

    Fresh models are trained to read the groups from ``Z`` and are scored on rows that they did not see. The
    result is a lower bound, up to sampling noise: 0 means that none was found, not that there is none.
    Pass rows that the model behind ``Z`` was not fitted on, or the result is too low.

    Parameters
    ----------
    Z : array-like, DataFrame or sparse matrix of shape (n_samples, n_features) or (n_samples,)
        The embedding. Past 2,048 columns, its 256 leading singular directions are probed, with the
        256 columns that differ most by group. No probe is scored on a copy of a row that trained it.
    sensitive_features : array-like, DataFrame or dict of columns
        Each row's group. Several columns mean their intersections.
    y : array-like of shape (n_samples,), default=None
        Class labels. If given, the result is I(Z; S | Y): what ``Z`` says beyond the label. That is the
        quantity that ``constraint="equalized_odds"`` aims to remove.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows. Only their proportions matter.
    clusters : array-like of shape (n_samples,), default=None
        An ID for each row, such as the person. A probe is scored only on clusters that it did not see.
    missing_groups : {"error", "ignore"}, default="error"
        With "ignore", rows whose group is missing are left out.
    method : {"probe", "mine"}, default="probe"
        ``"probe"`` is the groups' entropy less the cross-fitted log-loss of the probes of
        :func:`~sklearn_fairsift.audit_embedding`, stacked into one classifier. ``"mine"`` is the mutual
        information neural estimator of Belghazi et al. (2018), and imports torch.
    max_samples : int or None, default=20000
        Use a random sample of this many rows if there are more. None uses all.
    random_state : int, RandomState instance or None, default=None
        Seeds the sample, the folds and the models.

    Returns
    -------
    float
        From 0 to the entropy of the groups (given ``y``), which is at most 0.693 for two groups.

    Notes
    -----
    The probes give the variational lower bound of [1]_. ``method="mine"`` follows [2]_, but sums over the
    groups where the original shuffles them, and is scored on held-out rows.

    References
    ----------
    .. [1] Barber, D. and Agakov, F. (2003). The IM algorithm: A variational approach to information
       maximization. Advances in Neural Information Processing Systems.
    .. [2] Belghazi, M. I. et al. (2018). Mutual information neural estimation. International Conference on
       Machine Learning.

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
    reason = (
        "The information is measured within its classes, as the constraint 'equalized_odds' asks. Bin a "
        "continuous y, or leave it out, which in the scorer is conditional=False."
    )
    with classes_needed(None if y is None else reason):
        sample = read_sample(
            Table(embedding if sparse.issparse(embedding) else embedding.source),
            y,
            sensitive_features,
            sample_weight=sample_weight,
            clusters=clusters,
            missing_groups=missing_groups,
            needs_labels=y is not None,
            aligned_with={"Z": Z},
        )
    weights = sample.row_weights
    rows = np.flatnonzero((sample.groups.codes != UNKNOWN) & (weights > 0))
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Z has {len(rows)} rows with a group and a weight, too few to train and score a probe. Pass "
            f"{MIN_ROWS} or more."
        )
    ceiling = conditional_entropy(sample.groups.codes[rows], sample.labels[rows], weights[rows])
    rng = np.random.default_rng(draw_seed(random_state))
    task, probed = _task_and_rows(embedding, sample, np.sort(rng.permutation(rows)[:max_samples]), rng)
    if ceiling == 0:
        return 0.0
    if method == "mine":
        from ._mine import mine_information

        return float(np.clip(mine_information(task, probed, rng), 0, ceiling))
    return min(probe_information(task, probed), ceiling)


def _task_and_rows(
    embedding: Embedding, sample: Sample, rows: Codes, rng: np.random.Generator
) -> tuple[ProbeTask, Matrix]:
    """The probes' task, and its rows of the embedding, in at most ``MAX_WIDTH`` columns."""

    def task_on(rows: Codes) -> ProbeTask:
        return ProbeTask.from_sample(
            sample, sample.labels, rows, rng, max_rows=len(rows), min_test_rows=MIN_TEST_ROWS
        )

    if embedding.shape[1] <= MAX_WIDTH:
        task = task_on(rows)
        return task, dense(embedding[task.rows])
    sampled = sample.take(rows)
    probed, held_out = hold_out(sampled.cells.codes, sampled.cv_groups, SCREENING_SHARE, rng)
    task = task_on(rows[probed])
    screening = rows[held_out]
    return task, reduce_width(
        embedding[task.rows], embedding[screening], sample.groups.codes[screening], task.seed
    )
