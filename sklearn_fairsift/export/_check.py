"""The comparison of a graph with the model that it was made from, at its outputs and at every inner model."""

import inspect
import warnings
from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from .._data import AnyArray, Mask, Table, UserData
from ._conversion import Checkpoint
from ._domain import Domain
from ._errors import Unconvertible
from ._inputs import Inputs
from ._runtime import Session, differing_rows
from ._test_rows import make_test_rows

#: The name of each method's output.
OUTPUT_NAMES = {
    "predict": "prediction",
    "predict_proba": "probabilities",
    "transform": "embedding",
    "decision_function": "score",
}
#: Rounding may carry a row over a split or a threshold. So a row counts only if it also differs when its
#: numbers are moved by this share of their range, and this share of the rows may still differ.
NUDGE = 1e-4
MAX_DIFFERING_SHARE = 0.001
#: An exporter can fix the number of rows by mistake, so these rows of the sample are run as batches.
OTHER_BATCHES = ([0], [-1, 0, -1])
#: What a message calls the user's own rows.
SAMPLE = "rows of X_sample"


class Mismatch(NamedTuple):
    """Where a graph is wrong, and on how many of which rows."""

    checkpoint: Checkpoint
    rows: str

    def refusal(self) -> Unconvertible:
        options = _changed_options(self.checkpoint.model)
        remedy = (
            f"See whether one of its options is the cause: {options}. Or replace" if options else "Replace"
        )
        return Unconvertible(
            f"Its graph differs from {self.checkpoint.method} on {self.rows}, which the converter does not "
            f"treat as the model does. {remedy} this step.",
            self.checkpoint.path,
        )


class Run:
    """Some rows, and what the graph gave for them at each checkpoint."""

    def __init__(self, X: UserData, values: dict[Checkpoint, AnyArray]) -> None:
        self.X = X
        self.values = values
        self._expected: dict[Hashable, UserData] = {}

    def expected(self, checkpoint: Checkpoint) -> UserData:
        """What Python gives. An output is also the checkpoint of the last step, and is computed once."""
        call = (id(checkpoint.model), checkpoint.method, checkpoint.step_input)
        if call not in self._expected:
            self._expected[call] = checkpoint.in_python(self.X)
        return self._expected[call]

    def differing(self, checkpoint: Checkpoint) -> Mask:
        differing = differing_rows(self.values[checkpoint], self.expected(checkpoint))
        # A model of the group is given all the rows once for each class.
        by_class = differing.reshape(-1, len(Table(self.X, allow_nd=True)))
        return np.asarray(by_class.any(axis=0))


class GraphCheck:
    """The ``graph`` of those ``outputs``, ready to be compared. The ``inner`` checkpoints are in order."""

    def __init__(self, inputs: Inputs, outputs: list[Checkpoint], inner: list[Checkpoint]) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.inner = inner
        taken = {symbol.name for symbol in inputs.symbols}
        named = {}
        for checkpoint in outputs:
            name = OUTPUT_NAMES[checkpoint.method]
            while name in taken:
                name += "_"
            named[name] = checkpoint.values
        self.graph = inputs.graph.model(inputs.symbols, named)
        self.session = Session(self.graph)
        # More outputs change how onnxruntime optimises a graph, so they get one of their own.
        numbered = {f"{inputs.graph.prefix}_inner_{index}": own.values for index, own in enumerate(inner)}
        self.inner_session = Session(inputs.graph.model(inputs.symbols, numbered)) if inner else None

    def first_mismatch(self, domains: Sequence[Domain], *, with_sample: bool = True) -> Mismatch | None:
        """None if every prediction is right, and otherwise the first step that is not.

        A transformer is judged only then, since an error that no prediction shows does no harm.
        """

        @cache
        def runs(nudge: float) -> dict[str, Run]:
            tables = make_test_rows(self.inputs.table, domains, self._accepts, nudge)
            if with_sample:
                tables[SAMPLE] = self.inputs.sample
            return {description: self._run(X) for description, X in tables.items()}

        def mismatch_at(checkpoint: Checkpoint) -> Mismatch | None:
            differing = {description: run.differing(checkpoint) for description, run in runs(0).items()}
            if _are_many(differing):
                for description in differing.keys() & runs(NUDGE).keys():
                    differing[description] &= runs(NUDGE)[description].differing(checkpoint)
            return Mismatch(checkpoint, _described(differing)) if _are_many(differing) else None

        self._check_batches()
        predictions = [own for own in self.inner if own.method != "transform"]
        with warnings.catch_warnings(action="ignore"):  # of drift, and of rows out of range
            if not any(map(mismatch_at, [*predictions, *self.outputs])):
                return None
            return next(filter(None, map(mismatch_at, [*self.inner, *self.outputs])))

    def _accepts(self, X: UserData) -> bool:
        """Whether the model and the graph both take the rows. To refuse them is no wrong answer."""
        try:
            self.outputs[0].in_python(X)
            self.session.run(self.inputs.feed(X))
        except Exception:  # a model may refuse with an error of any type
            return False
        return True

    def _run(self, X: UserData) -> Run:
        feed = self.inputs.feed(X)
        values = self.session.run(feed)
        if self.inner_session is not None:
            values += self.inner_session.run(feed)
        return Run(X, dict(zip([*self.outputs, *self.inner], values, strict=True)))

    def _check_batches(self) -> None:
        feed = self.inputs.feed(self.inputs.sample)
        whole = self.session.run(feed)
        for rows in OTHER_BATCHES:
            batch = self.session.run({name: values[rows] for name, values in feed.items()})
            if any(differing_rows(own, output[rows]).any() for own, output in zip(batch, whole, strict=True)):
                raise Unconvertible(
                    "Its graph gives a row other outputs in another batch.", self.outputs[0].path
                )


def _are_many(differing: dict[str, Mask]) -> bool:
    """Among all the rows or, since the made-up rows far outnumber them, among the user's own."""
    all_rows = np.concatenate(list(differing.values()))
    return any(rows.mean() > MAX_DIFFERING_SHARE for rows in (all_rows, differing.get(SAMPLE, all_rows)))


def _described(differing: dict[str, Mask]) -> str:
    """The first table that has more than a few differing rows. Later ones are made from the first."""
    name = next(name for name, rows in differing.items() if rows.mean() > MAX_DIFFERING_SHARE)
    return f"{differing[name].sum()} of {len(differing[name])} {name}"


def _changed_options(model: BaseEstimator) -> str:
    """The model's own settings that are not at their defaults."""
    parameters = inspect.signature(type(model)).parameters
    return ", ".join(
        f"{name}={value!r}"
        for name, value in model.get_params(deep=False).items()
        if np.isscalar(value) and not (name in parameters and value == parameters[name].default)
    )
