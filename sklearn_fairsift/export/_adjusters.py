"""An adjuster on symbolic columns: its folds' models, the groups that it reads, and then its own rule."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.base import BaseEstimator

from .._data import UNKNOWN, AnyArray, Column, Label, match_groups
from .._learning._trees import tree_matrix
from .._maps._adjustment import with_ties_broken
from .._maps._arrays import Array
from .._spelling import is_no_answer
from ..adjustment import FairQuantizer
from ..adjustment._base import Adjuster
from ..adjustment._inner import places_of
from ..adjustment._inputs import CLASS_COLUMN, ModelInputs, with_each_class
from ..adjustment._models import FoldModels
from ._converter import Converter
from ._encoding import EncodedColumns
from ._errors import Unconvertible
from ._frame import Field, Frame, Precision, Stage, failing_where, labels_at

#: The code of a group that ``fit`` never saw.
UNSEEN = UNKNOWN - 1


def adjuster_outputs(model: Adjuster, stage: Stage, converter: Converter) -> dict[str, Array]:
    """The output of each method, by its name. This follows ``FoldModels.predict``."""
    models = model._models
    table = stage.then(stage.frame, model._read_new)
    task = None
    if models.task_inputs is not None:
        with converter.within("estimator"):
            task = _mean(models.task_models, _read(models.task_inputs, table), models.classes, converter).T
    if models.tie_inputs is not None:
        finer = _mean(models.tie_models, _read(models.tie_inputs, table), models.classes, converter).T
        task = with_ties_broken(task, finer)
    inferred = None
    if models.group_inputs is not None:
        with converter.within("group_estimator"):
            inferred = _inferred_groups(models, _read(models.group_inputs, table), converter)
    codes = None
    if models.sensitive_columns is not None and models.levels:
        codes = _known_groups(models, stage.frame.select(models.sensitive_columns))

    joint = models.membership(task, inferred, codes)
    if isinstance(model, FairQuantizer):
        return model._outputs(task, joint, EncodedColumns(stage.frame, model._encoding).compact())
    outputs = model._outputs(task, joint)
    if hasattr(model, "classes_"):
        outputs["predict"] = labels_at(outputs["predict"], model.classes_)
    return outputs


def _read(inputs: ModelInputs, table: Stage) -> Stage:
    """What an inner model is given."""
    if inputs.hashes_words:
        raise Unconvertible("It hashes words. Embed the texts, and fit on the embeddings.")
    if inputs.encoding is None:
        return table.then(table.frame.select(inputs.columns), inputs)
    columns = EncodedColumns(table.frame, inputs.encoding)
    if inputs.standardises:
        return table.then(Frame.from_matrix(columns.compact()), inputs)
    matrix = tree_matrix(columns.numbers, [tokens[:, 0] for tokens in columns.tokens], inputs.encoding)
    frame = Frame.from_matrix(matrix, Precision.EXACT)
    for j, field in enumerate(columns.numeric):
        frame[j] = replace(field, matrix=matrix, index=j)
    return table.then(frame, inputs)


def _mean(
    models: Sequence[BaseEstimator], stage: Stage, labels: AnyArray | None, converter: Converter
) -> Array:
    """The models' mean probability of each label, or their mean prediction, as (rows, columns)."""
    outputs = []
    for model in models:
        if labels is None:
            outputs.append(converter.predict(model, stage, ["predict"])["predict"].reshape(-1, 1))
            continue
        probabilities = converter.predict(model, stage, ["predict_proba"])["predict_proba"]
        places = places_of(model.classes_, labels)
        if places != list(range(len(labels))):  # a fold may lack a rare label
            probabilities = probabilities @ np.eye(len(labels))[places]
        outputs.append(probabilities)
    return sum(outputs[1:], outputs[0].astype(np.float64)) / len(models)


def _inferred_groups(models: FoldModels, stage: Stage, converter: Converter) -> Array:
    """The groups' probabilities: (attributes, classes, groups, rows)."""
    _, n_classes, n_groups = models.membership.shares.shape
    if n_classes > 1:
        stage = _for_each_class(stage, n_classes)
    means = [_mean(own, stage, np.arange(n_groups), converter) for own in models.group_models]
    return np.transpose(np.stack(means).reshape(len(means), n_classes, -1, n_groups), (0, 1, 3, 2))


def _for_each_class(stage: Stage, n_classes: int) -> Stage:
    """All the rows once for each class, with that class as a last column."""
    sources = {id(field.source): field.source for field in stage.frame}
    repeated = {key: np.concat([source] * n_classes) for key, source in sources.items()}
    frame = Frame(replace(field, matrix=repeated[id(field.source)]) for field in stage.frame)
    codes = np.concat([np.full_like(stage.frame[0].values, code, np.float64) for code in range(n_classes)])
    frame.append(Field(CLASS_COLUMN, codes, precision=Precision.EXACT))
    return stage.then(frame, partial(with_each_class, n_classes=n_classes))


def _known_groups(models: FoldModels, columns: Frame) -> Array:
    """Each row's place among each attribute's groups: (attributes, rows)."""
    attributes = [columns] if len(models.levels) == 1 else [Frame([field]) for field in columns]
    codes = []
    for own, levels in zip(attributes, models.levels, strict=True):
        places = _group_codes(own, levels)
        is_refused = places == UNSEEN if models.allows_unknown else places < 0
        problem = "sensitive_columns has a group that is missing, or that fit never saw"
        codes.append(failing_where(is_refused, places, problem))
    return np.concat(codes, axis=1).T


def _group_codes(columns: Frame, levels: list[Label]) -> Array:
    """Each row's place among groups that may be intersections, whose parts are digits of one number."""
    parts = [level if len(columns) > 1 else (level,) for level in levels]
    of_rows = 0
    of_levels: AnyArray = np.zeros(len(levels), dtype=np.intp)
    is_unknown = False
    is_unseen = False
    for field, values in zip(columns, zip(*parts, strict=True), strict=True):
        distinct = list(dict.fromkeys(values))
        field.note_categories(distinct)
        digits = field.look_up(_spellings(field, distinct), unseen=UNSEEN, missing=UNKNOWN)
        of_rows = of_rows * len(distinct) + digits
        of_levels = of_levels * len(distinct) + [distinct.index(value) for value in values]
        is_unknown = is_unknown | (digits == UNKNOWN)
        is_unseen = is_unseen | (digits == UNSEEN)
    places = {number: place for place, number in enumerate(of_levels.tolist())}
    codes = Field("groups", of_rows).look_up(places, unseen=UNSEEN, missing=UNSEEN)
    return np.where(is_unknown, UNKNOWN, np.where(is_unseen, UNSEEN, codes))


def _spellings(field: Field, distinct: list[Label]) -> dict[Label, int]:
    """The place of each value, and of each other way in which X_sample writes one."""
    codes = {value: place for place, value in enumerate(distinct)}
    for text in set(field.sample_texts) - {*codes, ""}:
        column = Column(field.name, np.array([text], object))
        [place], _ = match_groups([column], distinct, allow_unknown=True)
        if place != UNKNOWN or is_no_answer(text):
            codes[text] = place
    return codes
