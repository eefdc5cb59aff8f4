"""The base of the adjusters: reading the arguments of ``fit``, and showing the inner models."""

from dataclasses import replace
from numbers import Integral
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.validation import check_is_fitted

from .._base import FairEstimator
from .._criteria import favourable_class
from .._data import (
    AnyArray,
    Codes,
    Floats,
    Label,
    Sample,
    Table,
    UserData,
    class_weights,
    read_clusters,
    read_continuous,
)
from .._stats import ContingencyTable, Exclusion
from .._validation import check_number, check_option, listing, warn
from ._frozen import check_frozen_classes
from ._models import FoldModels
from ._problem import Problem
from ._routing import CV, Params, route, router


class Adjuster(FairEstimator):
    """Base of the estimators that adjust a model's outputs. A fitted one has its ``_models``."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"group_probabilities": True, "clusters": True}

    estimator: BaseEstimator | None
    group_estimator: BaseEstimator | None
    group_columns: UserData
    filter_input: bool
    missing_groups: str
    min_group_share: float
    cv: CV
    n_jobs: int | None
    _models: FoldModels

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The folds' models of the target. New rows get the mean of their predictions."""
        check_is_fitted(self)
        return self._models.public_task_models()

    @property
    def group_estimators_(self) -> list[BaseEstimator]:
        """The folds' models of the group, which predict positions in ``groups_``."""
        check_is_fitted(self)
        return self._models.public_group_models()

    def get_metadata_routing(self) -> MetadataRouter:
        """Get the routes of the arguments of ``fit``.

        Returns
        -------
        MetadataRouter
            What this estimator, its ``estimator`` and its ``cv`` request.
        """
        return router(self, self._refitted, self.cv)

    @property
    def _refitted(self) -> BaseEstimator | None:
        """The user's model, if ``fit`` fits it."""
        return None if isinstance(self.estimator, FrozenEstimator) else self.estimator

    def _as_table(self, X: UserData) -> Table:
        is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
        has_texts = is_flat and len(X) > 0 and isinstance(next(iter(X)), str)
        return Table(X, allow_nd=has_texts and self.estimator is not None)

    def _read_problem(
        self,
        X: UserData,
        y: UserData,
        params: Params,
        *,
        target: Literal["classes", "values"] | None,
        max_cells: int,
        **row_arguments: UserData,
    ) -> Problem:
        """Check the shared parameters and the arguments, and record the columns and ``groups_``."""
        intersectional = getattr(self, "intersectional", True)
        check_option("intersectional", intersectional, (True, False))
        check_option("filter_input", self.filter_input, (True, False))
        if isinstance(self.cv, Integral | float | str | None):
            check_number("cv", self.cv, low=2, integer=True)
        if isinstance(self.group_estimator, FrozenEstimator):
            raise ValueError(
                "group_estimator cannot be frozen. Pass its output as group_probabilities instead."
            )
        exclusion = Exclusion(min_group_share=self.min_group_share)

        sample = self._read_sample(
            X, y, needs_labels=target == "classes", overlapping=not intersectional, **row_arguments
        )
        ContingencyTable.from_rows(sample).check_groups()
        routed = route(self, self._refitted, row_arguments | {"sample_weight": sample.weights}, params)
        if sample.clusters is None:  # rows that a splitter keeps together are not independent either
            sample = replace(sample, clusters=read_clusters(routed.split.get("groups"), len(sample)))
        problem = Problem(
            sample,
            y=None if target is None else _read_target(y, sample),
            estimator=self.estimator,
            group_estimator=self.group_estimator,
            cv=self.cv,
            n_jobs=self.n_jobs,
            routed=routed,
            sensitive_columns=self.sensitive_indices_,
            feature_columns=self._feature_indices(),
            group_columns=self._read_group_columns(sample.X),
            has_own_group_columns=self.group_columns is not None,
            reads_groups=not self.filter_input and len(self.sensitive_indices_) > 0,
            allows_unknown=self.missing_groups == "ignore",
            by_class=self._criterion.needs_labels,
            intersectional=intersectional,
            exclusion=exclusion,
        )
        problem.check_size(max_cells)
        attributes = problem.attributes
        self.groups_ = attributes[0].labels
        if len(attributes) > 1:
            self.groups_ = [(own.names[0], label) for own in attributes for label in own.labels]
        return problem

    def _read_group_columns(self, table: Table) -> Codes:
        if self.group_columns is None:
            return self._feature_indices()
        columns = table.positions(self.group_columns, "group_columns")
        if len(both := np.intersect1d(columns, self.sensitive_indices_)):
            raise ValueError(
                f"group_columns has {listing(map(table.name, both))}, which holds the groups themselves. To "
                "let the rule read them, pass filter_input=False."
            )
        return columns

    def _read_new(self, X: UserData) -> Table:
        reads_groups = hasattr(self, "_models") and self._models.sensitive_columns is not None
        return self._read_table(X, needs_sensitive=reads_groups)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        models = [model for model in (self.estimator, self.group_estimator) if model is not None]
        given = [get_tags(model).input_tags for model in models]
        tags.input_tags.allow_nan = all(inner.allow_nan for inner in given)
        tags.input_tags.sparse = self.estimator is not None and all(inner.sparse for inner in given)
        return tags


def read_class_weights(problem: Problem, class_weight: UserData) -> Floats | None:
    """Check a classifier's classes, and give ``class_weight`` as an array whose mean over the rows is 1."""
    classes = problem.sample.classes
    totals = problem.sample.class_totals
    if np.count_nonzero(totals) < 2:
        raise ValueError(f"y has only one class, {classes[totals.argmax()]!r}. Pass rows of at least two.")
    check_frozen_classes(problem)
    if class_weight is None:
        return None
    weights = np.where(totals > 0, class_weights(class_weight, classes.tolist(), totals), 0)
    return weights / np.average(weights, weights=totals)


def explained_class(classes: AnyArray, pos_label: Label) -> int:
    """Of two classes, the one whose probability is shown and cut: the favourable one, or else the second."""
    favourable = favourable_class(classes.tolist(), pos_label)
    return 1 if favourable is None else favourable


def explanation(table: Table, before: Floats, after: Floats, **decisions: AnyArray) -> pd.DataFrame:
    """The frame that ``explain`` gives."""
    columns = {"model_score": before, "adjustment": after - before, "score": after}
    return pd.DataFrame(columns | decisions, index=table.index)


def _read_target(y: UserData, sample: Sample) -> AnyArray:
    """Each row's label, or one finite number a row if the sample has no classes."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    values = sample.classes[sample.labels] if len(sample.classes) else read_continuous(y, "y", len(sample))
    if isinstance(y, np.ndarray) and y.ndim == 2:
        warn("A column-vector y was passed when a 1d array was expected. Use ravel.", DataConversionWarning)
    return values
