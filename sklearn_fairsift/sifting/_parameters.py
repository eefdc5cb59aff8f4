"""The checks on IterativeSifting's parameters, and the paper's values for them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._criteria import get_criterion
from .._data import Table
from .._validation import check_number, check_option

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
    "ramp_fraction": 0.0,
    "average": False,
    "keep_best": False,
}

_AMOUNTS = ("lambda_sift", "lambda_align", "lambda_margin", "codebook_weight", "kernel_weight", "gap_weight")


def check_parameters(estimator: Any) -> None:
    """Refuse a bad value, by name."""
    params = estimator.get_params(deep=False)
    get_criterion(params["constraint"])
    for name in (*_AMOUNTS, "bottleneck", "input_noise", "alpha"):
        check_number(name, params[name])
    for name in ("margin", "learning_rate"):
        check_number(name, params[name], strict=True)
    for name in ("filter_input", "train_head", "balance_cells", "average", "keep_best"):
        check_option(name, params[name], (True, False))
    for name in ("n_components", "batch_size", "init_rounds"):
        check_number(name, params[name], low=1, integer=True)
    for name in ("n_bins", "max_iter"):
        check_number(name, params[name], integer=True)
    for size in np.atleast_1d(params["hidden_layer_sizes"]).tolist():
        check_number("Each of hidden_layer_sizes", size, low=1, integer=True)
    check_number("first_layer_rate", params["first_layer_rate"], also=["auto"])
    check_number("validation_fraction", params["validation_fraction"], high=1, also=[None])
    check_number("ramp_fraction", params["ramp_fraction"], high=1)
    check_number("n_iter_no_change", params["n_iter_no_change"], low=1, integer=True, also=[None])
    check_number("steps_per_round", params["steps_per_round"], low=1, integer=True, also=["auto"])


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
