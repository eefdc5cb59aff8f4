"""What probes read about the groups from a model's embedding."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from .._criteria import UNCOMPARED, get_criterion
from .._data import UNKNOWN, Sample, UserData
from .._learning._probes import conditional_entropy
from ..metrics._embedding import embedding_of, opaque_wrapper, transformers_in
from ..metrics._mutual_information import MIN_ROWS, mutual_information
from ..metrics._probe_data import as_embedding
from ._models import next_seed
from ._result import AuditResult


class Leakage(NamedTuple):
    """In nats, within the classes that the constraint compares."""

    maximum: float = np.nan
    value: float | None = None
    #: Why an embedding that the model has was not probed.
    obstacle: str = ""


def probe_leakage(
    estimator: BaseEstimator | None,
    X: UserData,
    sample: Sample,
    report: AuditResult,
    rng: np.random.Generator,
) -> Leakage:
    """Without an estimator, only the maximum is found. Probes need one known group for each row."""
    if sample.groups.probabilities is not None or len(report._leading) > 1:
        return Leakage()
    strata = get_criterion(report.constraint).strata(sample.classes.tolist(), report.pos_label)[sample.labels]
    rows = np.flatnonzero((strata != UNCOMPARED) & (sample.groups.codes != UNKNOWN))
    compared = sample.take(rows)
    groups = compared.groups.codes
    maximum = conditional_entropy(groups, strata[rows], compared.weights) if len(rows) else np.nan
    if estimator is None:
        return Leakage(maximum)
    if (wrapper := opaque_wrapper(estimator)) is not None:
        return Leakage(maximum, obstacle=f"the embedding inside {type(wrapper).__name__} cannot be reached")
    if not transformers_in(estimator):
        return Leakage(maximum)
    n_independent = len(rows) if compared.clusters is None else compared.clusters.max(initial=0) + 1
    if n_independent < max(MIN_ROWS, 2 * sample.groups.n_groups) or np.ptp(groups) == 0:
        return Leakage(maximum, obstacle="there are too few rows to train a probe")
    embedding = embedding_of(estimator, X)
    try:
        checked = as_embedding(embedding)
    except (TypeError, ValueError):
        return Leakage(maximum, obstacle="the model's input is not a table of finite numbers")
    value = mutual_information(
        embedding if len(rows) == len(sample) else checked[rows],
        pd.Categorical(groups),
        y=strata[rows],
        sample_weight=compared.weights,
        clusters=compared.clusters,
        random_state=next_seed(rng),
    )
    return Leakage(maximum, value)
