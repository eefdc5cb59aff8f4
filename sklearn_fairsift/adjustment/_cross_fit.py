"""Cross-fitting: a model of the task and one of the groups for each fold, and their held-out predictions."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._data import UNKNOWN, AnyArray, Cells, Codes, Floats, Table, UserData, equal_rows
from .._learning._calibration import fit_calibration, identity_calibration
from .._maps._adjustment import Membership, with_ties_broken
from ._defaults import Target, fit_default
from ._frozen import refuse_if_trained_on
from ._held_out import UNTESTED, Fold, HeldOut, fold_codes, make_folds, tuning_weights
from ._inner import fit_classifier_on_rows, fit_on_rows, own_threshold, predict_with, take_rows
from ._inputs import ModelInputs, default_inputs, group_inputs_for, read_inputs, task_inputs_for, with_class
from ._models import FoldModels, Predictions, joint_of, predict_groups
from ._problem import Problem
from ._routing import Params, are_unequal, model_weights, select_within, weight_argument

#: The group model need only be roughly right, and learns from at most this many rows.
MAX_GROUP_ROWS = 50_000
#: Where this many different people have equal rows, no one's label moves a model's prediction for them.
MANY_ALIKE = 20
#: Predictions are coarse if this share of the rows have the same one.
MAX_TIED_SHARE = 0.02


@dataclass(frozen=True)
class CrossFit:
    """The result of cross-fitting."""

    models: FoldModels
    folds: list[Fold]
    #: For every row of ``fit``. They mean nothing for a row that no fold predicted.
    predictions: Predictions
    #: The rows that tune the rule.
    held: HeldOut
    #: The probability of the second of two classes above which the user's model predicts it.
    threshold: float


class FoldFit(NamedTuple):
    """One fold's model, and its predictions for the fold's test rows."""

    model: BaseEstimator
    predictions: Floats
    threshold: float = 0.5


@dataclass(frozen=True)
class Learner:
    """A model, or None for the default, with all the rows in the form that it takes."""

    estimator: BaseEstimator | None
    inputs: ModelInputs
    X: UserData
    y: AnyArray
    #: None for a continuous target.
    classes: AnyArray | None
    #: These are for the default. The user's model gets any weights in ``params``.
    weights: Floats
    params: Params
    seed: int

    def fit(self, rows: Codes) -> BaseEstimator:
        is_regression = self.classes is None
        if self.estimator is None:
            target: Target = "values" if is_regression else "classes"
            return fit_default(target, self.inputs, self.X, self.y, self.weights, rows, self.seed)
        fit = fit_on_rows if is_regression else fit_classifier_on_rows
        return fit(self.estimator, self.X, self.y, self.params, rows, self.seed)

    def predict(self, model: BaseEstimator, rows: Codes) -> Floats:
        return predict_with(model, take_rows(self.X, rows), self.classes)


def cross_fit(
    problem: Problem,
    rng: np.random.Generator,
    *,
    kept_out: Codes | None = None,
    breaks_ties: bool = False,
    calibrates_classes: bool = True,
    predicts_all: bool = False,
) -> CrossFit:
    """Fit the models on the folds of all rows but those ``kept_out``, and calibrate their predictions.

    With ``breaks_ties``, a model whose predictions are coarse gets a second one that orders them. Without
    ``calibrates_classes``, the joint probabilities take the model's own as they are. A large table's folds
    predict only the rows that tune the rule, unless ``predicts_all`` asks that of the task's models.
    """
    sample = problem.sample
    seed = int(rng.integers(2**31 - 1))
    task_inputs = task_inputs_for(problem)
    group_inputs = group_inputs_for(problem, task_inputs)
    task_X, group_X = read_inputs(sample.X, task_inputs, group_inputs)

    usable = np.setdiff1d(np.flatnonzero(sample.row_weights), [] if kept_out is None else kept_out)
    whole_folds = make_folds(problem, usable, rng)
    codes = fold_codes(whole_folds, len(sample))
    weights = tuning_weights(problem, np.flatnonzero(codes != UNTESTED), rng)
    tuning_folds = [Fold(fold.train, fold.test[weights[fold.test] > 0]) for fold in whole_folds]
    folds = whole_folds if predicts_all else tuning_folds

    models = FoldModels(
        problem.classes,
        task_inputs,
        task_models=[],
        membership=Membership.without_groups(),
        levels=[attribute.labels for attribute in problem.attributes],
        group_inputs=group_inputs,
        sensitive_columns=problem.sensitive_columns if problem.reads_groups else None,
        allows_unknown=problem.allows_unknown,
    )
    task = np.empty((0, len(sample)))
    threshold = 0.5
    if task_inputs is not None:
        fits, task = _cross_fit_task(problem, task_learner(problem, task_inputs, task_X, seed), folds)
        models = replace(models, task_models=[fit.model for fit in fits])
        threshold = float(np.mean([fit.threshold for fit in fits]))
        if problem.is_frozen:
            refuse_if_trained_on(problem, task_X, usable, rng)
        if breaks_ties and problem.estimator is not None and _is_coarse(problem, task, weights):
            models, task = _break_ties(problem, models, task, folds, seed)
    inferred = None
    if group_inputs is not None:
        group_models, inferred = _cross_fit_groups(problem, group_inputs, group_X, tuning_folds, seed, rng)
        models = replace(models, group_models=group_models)

    membership = _fit_membership(problem.cells, task, inferred, weights, calibrates_classes)
    models = replace(models, membership=membership)
    known = np.array([own.codes for own in problem.attributes]) if problem.reads_groups else None
    predictions = Predictions(task, joint_of(membership, task, inferred, known))
    predictions = _align_equal_rows(problem, models, predictions)
    is_subsampled = np.any(weights[codes != UNTESTED] == 0)
    tuning = sample.reweighted(weights) if is_subsampled else sample
    return CrossFit(
        models, folds, predictions, HeldOut.from_rows(tuning, problem.y, predictions, codes), threshold
    )


def task_learner(problem: Problem, inputs: ModelInputs, X: UserData, seed: int) -> Learner:
    assert problem.y is not None
    table = problem.sample.X
    params = {name: select_within(value, table, inputs.columns) for name, value in problem.routed.fit.items()}
    weights = problem.sample.row_weights
    return Learner(problem.estimator, inputs, X, problem.y, problem.classes, weights, params, seed)


def _cross_fit_task(problem: Problem, learner: Learner, folds: list[Fold]) -> tuple[list[FoldFit], Floats]:
    """The folds' models, or the frozen one alone, and the held-out predictions."""
    if problem.is_frozen and learner.estimator is not None:
        tested = np.unique(np.concatenate([fold.test for fold in folds]))
        folds = [Fold(tested[:0], tested)]
        fits = [_test_task_model(learner, learner.estimator, tested)]
    else:
        fits = Parallel(n_jobs=problem.n_jobs)(delayed(_fit_task_fold)(learner, fold) for fold in folds)
    return fits, gather([fit.predictions for fit in fits], folds, len(learner.y))


def _fit_task_fold(learner: Learner, fold: Fold) -> FoldFit:
    return _test_task_model(learner, learner.fit(fold.train), fold.test)


def _test_task_model(learner: Learner, model: BaseEstimator, rows: Codes) -> FoldFit:
    X = take_rows(learner.X, rows)
    predictions = predict_with(model, X, learner.classes)
    if learner.estimator is None or learner.classes is None or len(learner.classes) != 2:
        return FoldFit(model, predictions)
    return FoldFit(model, predictions, own_threshold(model, X, predictions[1], learner.classes))


def _is_coarse(problem: Problem, task: Floats, weights: Floats) -> bool:
    """Whether many different people have one prediction."""
    rows = np.flatnonzero(weights)
    _, codes, counts = np.unique(task[-1, rows], return_inverse=True, return_counts=True)
    n_people = len(np.unique(problem.sample.cv_groups[rows[codes == counts.argmax()]]))
    return n_people >= max(MANY_ALIKE, MAX_TIED_SHARE * len(rows))


def _break_ties(
    problem: Problem, models: FoldModels, task: Floats, folds: list[Fold], seed: int
) -> tuple[FoldModels, Floats]:
    """Mix in the default model's predictions. It reads no column in which the model must stay monotone."""
    assert models.task_inputs is not None
    columns = models.task_inputs.columns
    columns = columns[~np.isin(columns, problem.monotone_columns)]
    if not len(columns):
        return models, task
    inputs = default_inputs(problem, columns)
    learner = replace(task_learner(problem, inputs, inputs(problem.sample.X), seed), estimator=None)
    fits, finer = _cross_fit_task(problem, learner, folds)
    models = replace(models, tie_inputs=inputs, tie_models=[fit.model for fit in fits])
    return models, with_ties_broken(task, finer)


def _cross_fit_groups(
    problem: Problem, inputs: ModelInputs, X: UserData, folds: list[Fold], seed: int, rng: np.random.Generator
) -> tuple[list[list[BaseEstimator]], Floats]:
    """Each attribute's models, and their held-out probabilities: (attributes, classes, groups, rows)."""
    weights = problem.sample.row_weights
    estimator = problem.group_estimator
    # The model need not take the weights, since its calibration does.
    name = weight_argument(estimator) if estimator is not None and are_unequal(weights) else None
    params = {} if name is None else {name: model_weights(weights)}
    jobs = []
    for attribute, cells in zip(problem.attributes, problem.cells, strict=True):
        codes = attribute.drawn(rng).codes
        learner = Learner(estimator, inputs, X, codes, np.arange(cells.shape[1]), weights, params, seed)
        for fold in folds:
            known = fold.train[codes[fold.train] != UNKNOWN]
            train = np.sort(rng.permutation(known)[:MAX_GROUP_ROWS])
            jobs.append(delayed(_fit_group_fold)(learner, cells, Fold(train, fold.test)))
    fits = Parallel(n_jobs=problem.n_jobs)(jobs)
    by_attribute = [fits[start : start + len(folds)] for start in range(0, len(fits), len(folds))]
    inferred = [gather([fit.predictions for fit in own], folds, len(weights)) for own in by_attribute]
    return [[fit.model for fit in own] for own in by_attribute], np.array(inferred)


def _fit_group_fold(learner: Learner, cells: Cells, fold: Fold) -> FoldFit:
    """A model of the group given the row and its class."""
    n_classes, n_groups = cells.shape
    X = with_class(learner.X, cells.labels) if n_classes > 1 else learner.X
    if learner.estimator is None:
        model = fit_default("groups", learner.inputs, X, learner.y, learner.weights, fold.train, learner.seed)
    else:
        with config_context(enable_metadata_routing=False):
            model = replace(learner, X=X).fit(fold.train)
    return FoldFit(model, predict_groups([model], take_rows(learner.X, fold.test), n_classes, n_groups))


def gather(predictions: list[Floats], folds: list[Fold], n_rows: int) -> Floats:
    """The folds' predictions in the order of the rows. A row that was tested again has its last."""
    gathered = np.zeros((*predictions[0].shape[:-1], n_rows))
    for own, fold in zip(predictions, folds, strict=True):
        gathered[..., fold.test] = own
    return gathered


def _fit_membership(
    attributes: list[Cells], task: Floats, inferred: Floats | None, weights: Floats, calibrates_classes: bool
) -> Membership:
    """Calibrate the held-out probabilities, since the solver predicts each cell's rate from them."""
    n_classes, _ = attributes[0].shape
    is_class = attributes[0].labels == np.arange(n_classes)[:, None]
    totals = np.array([cells.totals() for cells in attributes])
    shares = totals / np.maximum(totals.sum(axis=2, keepdims=True), np.finfo(float).tiny)

    of_classes = None
    if n_classes > 1:
        of_classes = (
            fit_calibration(task, is_class, weights)
            if calibrates_classes
            else identity_calibration(n_classes)
        )
    if inferred is None:
        return Membership(shares, of_classes, None)
    of_groups = [
        _calibrate_groups(cells, probabilities, weights)
        for cells, probabilities in zip(attributes, inferred, strict=True)
    ]
    return Membership(shares, of_classes, np.array(of_groups))


def _calibrate_groups(cells: Cells, inferred: Floats, weights: Floats) -> list[Floats]:
    """The coefficients of one attribute's probabilities within each class."""
    n_classes, n_groups = cells.shape
    observed = cells.groups == np.arange(n_groups)[:, None]
    if cells.probabilities is not None:
        observed = cells.probabilities.T
    weights = np.where(cells.groups == UNKNOWN, 0, weights)
    return [
        fit_calibration(inferred[code], observed, np.where(cells.labels == code, weights, 0))
        for code in range(n_classes)
    ]


def _align_equal_rows(problem: Problem, models: FoldModels, predictions: Predictions) -> Predictions:
    """Give common rows their final predictions, or a rule could use the folds' differences to split them."""
    sample = problem.sample
    read = (
        sample.X if problem.reads_groups else Table(sample.X.select(problem.feature_columns), allow_nd=True)
    )
    kinds = equal_rows(read)
    _, one_of_each_person = np.unique(sample.cv_groups, return_index=True)
    n_people = np.bincount(kinds[one_of_each_person], minlength=kinds.max() + 1)
    rows = np.flatnonzero(n_people[kinds] >= MANY_ALIKE)
    if len(rows) < MAX_TIED_SHARE * len(sample):
        return predictions
    _, first, places = np.unique(kinds[rows], return_index=True, return_inverse=True)
    final = models.predict(sample.take(rows[first]).X)
    return predictions.replaced(rows, final.take(places))
