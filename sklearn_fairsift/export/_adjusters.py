"""An adjuster on symbolic columns: its folds' models, the groups that it reads, and then its own rule."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._data import UNKNOWN, Column, match_groups
from .._learning._trees import tree_matrix
from .._maps._adjustment import with_ties_broken
from .._spelling import is_no_answer
from ..adjustment import FairQuantizer
from ..adjustment._inner import places_of
from ..adjustment._inputs import CLASS_COLUMN, ModelInputs
from ._encoding import EncodedColumns
from ._frame import Field, Frame, Unconvertible, labels_at, refused, within

#: Converts a model: it gives the output of each method by its name.
Predict = Callable[[Any, Frame], dict[str, Any]]
#: The code of a group that ``fit`` never saw.
_UNSEEN = UNKNOWN - 1


def adjusted(model: Any, frame: Frame, predicted: Predict) -> dict[str, Any]:
    """The output of each method, by its name. This follows ``FoldModels.predict``."""
    models = model._models
    task = inferred = codes = None
    if models.task_inputs is not None:
        with within("estimator"):
            task = _mean(models.task_models, _read(models.task_inputs, frame), models.classes, predicted).T
    if models.tie_inputs is not None:
        finer = _mean(models.tie_models, _read(models.tie_inputs, frame), models.classes, predicted).T
        task = with_ties_broken(task, finer)
    if models.group_inputs is not None:
        _, n_classes, n_groups = models.membership.shares.shape
        with within("group_estimator"):
            rows = _for_each_class(_read(models.group_inputs, frame), n_classes)
            means = [_mean(own, rows, np.arange(n_groups), predicted) for own in models.group_models]
        inferred = np.transpose(np.stack(means).reshape(len(means), n_classes, -1, n_groups), (0, 1, 3, 2))
    if models.sensitive_columns is not None and models.levels:
        columns = frame.select(models.sensitive_columns)
        attributes = [columns] if len(models.levels) == 1 else [Frame([field]) for field in columns]
        pairs = zip(attributes, models.levels, strict=True)
        codes = np.concat([_group_codes(*pair, models.allows_unknown) for pair in pairs], axis=1).T
    block = [EncodedColumns(frame, model._encoding).compact()] if isinstance(model, FairQuantizer) else []
    outputs = dict(model._outputs(task, models.membership(task, inferred, codes), *block))
    if "predict" in outputs and hasattr(model, "classes_"):
        outputs["predict"] = labels_at(outputs["predict"], model.classes_)
    return outputs


def _read(inputs: ModelInputs, frame: Frame) -> Frame:
    if inputs.hashes_words:
        raise Unconvertible("It hashes words. Embed the texts, and fit on the embeddings.")
    if inputs.encoding is None:
        return frame.select(inputs.columns)
    columns = EncodedColumns(frame, inputs.encoding)
    if inputs.standardises:
        return Frame.of(columns.compact())
    matrix = tree_matrix(columns.numbers, [tokens[:, 0] for tokens in columns.tokens], inputs.encoding)
    is_computed = any(frame[j].source.dtype == np.float64 for j in inputs.encoding.numeric)
    return Frame.of(matrix if is_computed else matrix.astype(np.float32))


def _for_each_class(frame: Frame, n_classes: int) -> Frame:
    """All the rows once for each class, with that class as a last column."""
    if n_classes == 1:
        return frame
    sources = {id(field.source): field.source for field in frame}
    repeated = {key: np.concat([source] * n_classes) for key, source in sources.items()}
    codes = np.concat([np.full_like(frame[0].values, code, np.float32) for code in range(n_classes)])
    columns = [replace(field, matrix=repeated[id(field.source)]) for field in frame]
    return Frame([*columns, Field(CLASS_COLUMN, codes)])


def _mean(models: Sequence[Any], frame: Frame, labels: Any, predicted: Predict) -> Any:
    """The models' mean probability of each label, or their mean prediction, as (rows, columns)."""
    outputs = []
    for model in models:
        if labels is None:
            outputs.append(predicted(model, frame)["predict"].reshape(-1, 1))
        else:  # a fold may lack a rare label
            places, own = places_of(model.classes_, labels), predicted(model, frame)["predict_proba"]
            outputs.append(own if places == list(range(len(labels))) else own @ np.eye(len(labels))[places])
    return sum(outputs[1:], outputs[0].astype(np.float64)) / len(models)


def _group_codes(columns: Frame, levels: list[Any], allow_unknown: bool) -> Any:
    """Each row's place among the groups. The graph fails on a row that the model would refuse."""
    parts = [level if len(columns) > 1 else (level,) for level in levels]
    combined, keys, is_unknown, is_unseen = 0, np.zeros(len(parts), int), False, False
    for field, values in zip(columns, zip(*parts, strict=True), strict=True):
        distinct = list(dict.fromkeys(values))
        own = field.look_up(_spellings(field, distinct), unseen=_UNSEEN, missing=UNKNOWN)
        combined, keys = combined * len(distinct) + own, keys * len(distinct) + [*map(distinct.index, values)]
        is_unknown, is_unseen = is_unknown | (own == UNKNOWN), is_unseen | (own == _UNSEEN)
    places = dict(zip(keys.tolist(), range(len(keys)), strict=True))
    codes = Field("groups", combined).look_up(places, unseen=_UNSEEN, missing=_UNSEEN)
    codes = np.where(is_unknown, UNKNOWN, np.where(is_unseen, _UNSEEN, codes))
    problem = "sensitive_columns has a group that is missing, or that fit never saw"
    return refused(codes, codes == _UNSEEN if allow_unknown else codes < 0, problem)


def _spellings(field: Field, distinct: list[Any]) -> dict[Any, int]:
    """The place of each value, and of each other way in which X_sample writes one."""
    codes = {value: place for place, value in enumerate(distinct)}
    for text in set(field.seen) - {*codes, ""}:
        (place,), _ = match_groups(
            [Column(field.name, np.array([text], object))], distinct, allow_unknown=True
        )
        if place != UNKNOWN or is_no_answer(text):
            codes[text] = place
    return codes
