"""Any scorer on several candidates, with intervals for their differences, from one pass of each model."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if

from .._data import Floats, Sample, Table, as_array

#: The parts of the rows that are scored. A standard error from this many is right to about 7%.
N_PARTS = 100
#: A part has half of the rows, or about this many if that is fewer.
PART_ROWS = 20_000


@dataclass(repr=False, eq=False)
class Replay(BaseEstimator):
    """A candidate for a scorer. It is asked about ``X_part``, the ``rows`` of ``X``, and answers from memory.

    ``model`` is None where only the predictions are known.
    """

    model: Any
    X: Any
    classes: list[Any] | None
    responses: dict[str, Any] = field(default_factory=dict)
    rows: Any = None
    X_part: Any = None

    @property
    def classes_(self) -> Any:
        return np.asarray(getattr(self.model, "classes_", self.classes))

    def __sklearn_tags__(self) -> Tags:
        if self.classes is None:
            return replace(
                super().__sklearn_tags__(), estimator_type="regressor", regressor_tags=RegressorTags()
            )
        return replace(
            super().__sklearn_tags__(), estimator_type="classifier", classifier_tags=ClassifierTags()
        )

    def predict(self, X: Any) -> Any:
        return self._respond("predict", X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        return self._respond("predict_proba", X)

    @available_if(lambda self: hasattr(self.model, "decision_function"))
    def decision_function(self, X: Any) -> Any:
        return self._respond("decision_function", X)

    def _respond(self, method: str, X: Any) -> Any:
        if X is not self.X_part:  # the scorer made rows of its own
            return getattr(self.model, method)(X)
        if method not in self.responses:
            self.responses[method] = as_array(getattr(self.model, method)(self.X))
        return self.responses[method][self.rows]


def scores_and_errors(
    scorer: Callable[..., float], candidates: dict[Any, Replay], X: Any, y: Any, sample: Sample
) -> tuple[Floats, Floats]:
    """Each candidate's score, and the standard error of its difference from the first's.

    The errors come from scoring random parts of the rows, or of the clusters: a delete-d jackknife.
    """
    table = None if X is None else Table(X, allow_nd=True)

    def scores(rows: Any) -> list[float]:
        part, found = None if table is None else table.take(rows), []
        weights = {} if sample.weights is None else {"sample_weight": sample.weights[rows]}
        for name, candidate in candidates.items():
            candidate.rows, candidate.X_part = rows, part
            try:
                found.append(float(scorer(candidate, part, y[rows], **weights)))
            except AttributeError as error:
                raise ValueError(
                    f"scoring needs more than candidate {name!r} gives. Pass a model that has it, or a "
                    f"scorer of predictions. {error}"
                ) from error
        return found

    units = np.arange(len(y)) if sample.clusters is None else sample.clusters
    n_units, rng = units.max() + 1, np.random.default_rng(0)
    n_kept = max(int(n_units * min(PART_ROWS / len(y), 0.5)), 1)
    whole = np.array(scores(np.arange(len(y))))
    parts = np.array(
        [scores(np.flatnonzero((rng.permutation(n_units) < n_kept)[units])) for _ in range(N_PARTS)]
    )
    return whole, (parts - parts[:, :1]).std(axis=0, ddof=1) * np.sqrt(n_kept / max(n_units - n_kept, 1))
