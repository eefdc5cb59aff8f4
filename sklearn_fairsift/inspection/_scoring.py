"""Any scorer on several candidates, with intervals for their differences, from one pass of each model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from .._data import AnyArray, Codes, Label, Table, UserData, as_array
from ..metrics._embedding import predict_with_groups
from ._audit_data import AuditData, with_limits

Scorer = Callable[..., float]

#: The parts of the rows that are scored. A standard error from this many is right to about 7%.
N_PARTS = 100
#: A part has half of the rows, or about this many if that is fewer.
PART_ROWS = 20_000


@dataclass(repr=False, eq=False)
class Replay(BaseEstimator):
    """A candidate for a scorer. It is asked about ``X_part``, the ``rows`` of ``X``, and answers from memory.

    ``model`` is None where only the predictions are known.
    """

    model: BaseEstimator | None
    X: UserData
    sensitive_features: UserData
    seed: int
    classes: list[Label]
    responses: dict[str, AnyArray] = field(default_factory=dict)
    rows: Codes = field(default_factory=lambda: np.arange(0))
    X_part: UserData = None

    @property
    def classes_(self) -> AnyArray:
        return np.asarray(getattr(self.model, "classes_", self.classes))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classes:
            return replace(tags, estimator_type="classifier", classifier_tags=ClassifierTags())
        return replace(tags, estimator_type="regressor", regressor_tags=RegressorTags())

    def predict(self, X: UserData) -> AnyArray:
        return self._respond("predict", X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: UserData) -> AnyArray:
        return self._respond("predict_proba", X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: UserData) -> AnyArray:
        return self._respond("decision_function", X)

    def _respond(self, method: str, X: UserData) -> AnyArray:
        if X is not self.X_part:  # the scorer made its own version of the rows
            groups = self.sensitive_features
            groups = None if groups is None else Table(groups, allow_nd=True).take(self.rows)
            return predict_with_groups(self.model, X, groups, self.seed, method)
        if method not in self.responses:
            response = predict_with_groups(self.model, self.X, self.sensitive_features, self.seed, method)
            self.responses[method] = as_array(response)
        return self.responses[method][self.rows]


def score_columns(
    name: str,
    scoring: str | Scorer,
    data: Mapping[Label, AuditData],
    models: Mapping[Label, BaseEstimator],
    X: UserData,
    sensitive_features: UserData,
    *,
    seed: int,
    tail: float,
) -> dict[str, AnyArray]:
    """Each candidate's score, and its difference from the first's, with limits that leave ``tail`` each side.

    The standard errors come from scoring random parts of the rows, or of the clusters: a delete-d jackknife.
    """
    first = next(iter(data.values()))
    sample = first.sample
    assert first.true is not None

    def decoded(values: AnyArray) -> AnyArray:
        return np.array(first.classes)[values] if first.classes else values

    y = decoded(first.true)
    replays = {
        candidate: Replay(
            models.get(candidate),
            X,
            sensitive_features,
            seed,
            own.classes,
            {"predict": decoded(own.predicted)},
        )
        for candidate, own in data.items()
    }
    table = Table(X, allow_nd=True) if callable(scoring) and X is not None else None
    scorer = get_scorer(scoring)

    def scores_on(rows: Codes) -> list[float]:
        X_part = None if table is None else table.take(rows)
        weights = {} if sample.weights is None else {"sample_weight": sample.weights[rows]}
        scores = []
        for candidate, replay in replays.items():
            replay.rows = rows
            replay.X_part = X_part
            try:
                scores.append(float(scorer(replay, X_part, y[rows], **weights)))
            except AttributeError as error:
                raise ValueError(
                    f"scoring needs more than candidate {candidate!r} gives. Pass a model that has it, or a "
                    f"scorer of predictions. {error}"
                ) from error
        return scores

    whole = np.array(scores_on(np.arange(len(y))))
    clusters = np.arange(len(y)) if sample.clusters is None else sample.clusters
    n_clusters = clusters.max() + 1
    n_kept = max(int(n_clusters * min(PART_ROWS / len(y), 0.5)), 1)
    rng = np.random.default_rng(0)
    kept_clusters = (rng.permutation(n_clusters) < n_kept for _ in range(N_PARTS))
    parts = np.array([scores_on(np.flatnonzero(is_kept[clusters])) for is_kept in kept_clusters])
    errors = (parts - parts[:, :1]).std(axis=0, ddof=1) * np.sqrt(n_kept / max(n_clusters - n_kept, 1))

    n_independent = N_PARTS if sample.clusters is None else n_clusters
    degrees_of_freedom = 1 / (1 / (N_PARTS - 1) + 1 / max(n_independent - 1, 1))
    margins = -special.stdtrit(degrees_of_freedom, tail) * errors
    differences = np.append(np.nan, whole[1:] - whole[0])
    return {name: whole} | with_limits(
        f"{name}_difference", differences, differences - margins, differences + margins
    )
