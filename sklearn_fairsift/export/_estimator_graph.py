"""The graph of an estimator: convert it, check it, and widen the inputs that need it."""

from collections.abc import Collection
from dataclasses import replace

import onnx
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._data import Label, UserData
from .._validation import listing, warn
from ..adjustment import FairClassifier
from ..exceptions import FairsiftWarning
from ..sifting import IterativeSifting
from ._check import GraphCheck
from ._conversion import Conversion, unwrapped
from ._errors import Unconvertible
from ._inputs import Inputs


def estimator_graph(model: BaseEstimator, X_sample: UserData) -> onnx.ModelProto:
    """The checked graph. Its numbers are float32, but for the columns that make it fail the check."""
    check_is_fitted(model)
    model = unwrapped(model)
    methods = _served_methods(model)
    getattr(model, methods[0])(X_sample)  # the model has the best words for rows that it cannot take

    check = _converted(model, methods, X_sample, wide=())
    domains = check.inputs.domains
    mismatch = check.first_mismatch(domains)
    if mismatch is None:
        return check.graph
    coarse = [domain.name for domain in domains if domain.is_coarse_in_float32]
    if not coarse:
        raise mismatch.refusal()

    check = _converted(model, methods, X_sample, wide=coarse)
    mismatch = check.first_mismatch(domains)
    if mismatch is None:
        warn(
            f"The model needs more digits of {listing(coarse)} than float32 has, so the graph takes float64 "
            "there.",
            FairsiftWarning,
        )
        return check.graph
    # If the graph also fails on small numbers, precision is not the cause.
    near_zero = [
        replace(own, points=[0, 1], probes=[], categories=[]) if own.name in coarse else own
        for own in domains
    ]
    if other_mismatch := check.first_mismatch(near_zero, with_sample=False):
        raise other_mismatch.refusal()
    raise Unconvertible(
        f"It needs more digits of {listing(coarse)} than onnxruntime keeps in this step. Subtract an offset "
        "from those numbers, or put StandardScaler before the step, and fit again.",
        mismatch.checkpoint.path,
    )


def _served_methods(model: BaseEstimator) -> list[str]:
    """The methods that the graph has an output for, in order."""
    if not hasattr(model, "predict"):
        return ["transform"]
    last = model
    while isinstance(last, Pipeline):
        last = unwrapped(last[-1])
    methods = ["predict"]
    if hasattr(model, "predict_proba"):
        methods.append("predict_proba")
    if isinstance(last, IterativeSifting):
        methods.append("transform")
    if isinstance(last, FairClassifier):
        methods.append("decision_function")
    return methods


def _converted(
    model: BaseEstimator, methods: list[str], X_sample: UserData, wide: Collection[Label]
) -> GraphCheck:
    inputs = Inputs(X_sample, wide)
    conversion = Conversion(inputs.sample)
    outputs = conversion.outputs(model, inputs.stage, methods)
    return GraphCheck(inputs, outputs, conversion.checkpoints)
