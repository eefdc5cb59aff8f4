"""The checks on IterativeSifting's parameters, and the paper's values for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._criteria import get_criterion
from .._data import Floats, Sample, Table
from .._validation import check_number, check_option, listing

#: Algorithm 1 alone. The paper gives no sizes, weights or schedule, so those are ours.
PAPER: dict[str, Any] = {
    "constraint": "demographic_parity",
    "lambda_align": 1.0,
    "lambda_margin": 1.0,
    "codebook_weight": 30.0,
    "kernel_weight": 0.0,
    "gap_weight": 0.0,
    "bottleneck": 0.0,
    "filter_input": False,
    "n_bins": 0,
    "input_noise": 0.0,
    "balance_cells": False,
    "first_layer_rate": 1.0,
    "max_iter": 20,
    "init_rounds": 8,
    "ramp_fraction": 0.0,
    "average": False,
    "keep_best": False,
    "calibrate": False,
    "alpha": 0.01,
    "validation_fraction": 0.1,
    "batch_size": 512,
}

#: An embedding for other tasks. With eight live columns the kernel term sees each one faintly, so it needs
#: far more weight, and the first layer must neither learn the groups at the start nor be slowed in unlearning
#: them.
REUSABLE: dict[str, Any] = {
    "reconstruction_weight": 0.3,
    "bottleneck": 0.0,
    "kernel_weight": 50.0,
    "lambda_align": 0.0,
    "first_layer_rate": 1.0,
}

_AMOUNTS = ("lambda_sift", "lambda_align", "lambda_margin", "codebook_weight", "kernel_weight", "gap_weight")


def check_parameters(estimator: Any) -> None:
    """Refuse a bad value, by name."""
    params = estimator.get_params(deep=False)
    get_criterion(params["constraint"])
    for name in (*_AMOUNTS, "bottleneck", "reconstruction_weight", "input_noise"):
        check_number(name, params[name])
    for name in ("margin", "learning_rate"):
        check_number(name, params[name], strict=True)
    for name in ("filter_input", "train_head", "balance_cells", "average", "keep_best", "calibrate"):
        check_option(name, params[name], (True, False))
    for name in ("n_components", "init_rounds"):
        check_number(name, params[name], low=1, integer=True)
    for name in ("n_bins", "max_iter"):
        check_number(name, params[name], integer=True)
    for size in np.atleast_1d(params["hidden_layer_sizes"]).tolist():
        check_number("Each of hidden_layer_sizes", size, low=1, integer=True)
    for name in ("first_layer_rate", "alpha"):
        check_number(name, params[name], also=["auto"])
    check_number("validation_fraction", params["validation_fraction"], high=1, also=[None, "auto"])
    check_number("ramp_fraction", params["ramp_fraction"], high=1)
    check_number("n_iter_no_change", params["n_iter_no_change"], low=1, integer=True, also=[None])
    for name in ("steps_per_round", "batch_size"):
        check_number(name, params[name], low=1, integer=True, also=["auto"])


def class_weights(class_weight: Any, sample: Sample) -> Floats:
    """The weight of each class in the task loss."""
    if not isinstance(class_weight, Mapping):
        check_option("class_weight, unless it is a dict,", class_weight, (None, "balanced"))
    totals = np.bincount(sample.labels, sample.weights, len(sample.classes))
    weights = np.ones(len(totals))
    if class_weight == "balanced":
        np.divide(totals.sum(), totals, out=weights, where=totals > 0)
    elif class_weight is not None:
        classes = sample.classes.tolist()
        for label, weight in class_weight.items():
            check_number(f"class_weight[{label!r}]", weight)
            if label in classes:
                weights[classes.index(label)] = weight
        # A fold may lack a class that the dict names, but then the dict names all of the others.
        if (strange := set(class_weight) - set(classes)) and set(classes) - set(class_weight):
            raise ValueError(f"class_weight names {listing(list(strange))}, and y has {listing(classes)}.")
    if np.count_nonzero(totals * weights) < 2:
        raise ValueError(
            "sample_weight and class_weight leave weight on only one class, or none. Two are needed."
        )
    return weights


def declared_categories(X: Table, categorical_features: Any) -> NDArray[np.intp]:
    """The positions that ``categorical_features`` names."""
    wanted = categorical_features
    if isinstance(wanted, str) and wanted == "from_dtype":
        wanted = None
    elif np.asarray(wanted).dtype == bool:
        if np.shape(wanted) != X.shape[1:]:
            raise ValueError("categorical_features, as a mask, needs one entry for each column of X.")
        wanted = np.flatnonzero(wanted)
    return X.positions(wanted, "categorical_features")
