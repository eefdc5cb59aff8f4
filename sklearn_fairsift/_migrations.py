"""The steps that bring a saved estimator from each earlier format to the next.

A step edits the state as it is saved, where a ``Saved`` dataclass is a dict that names its ``__kind__``. It
uses nothing else in the package, so it keeps its meaning however the estimators change.

A pickle finds a class by its module, so classes that it names under an earlier name have aliases there: in
``metrics._scorers``, ``erasure._torch_maps`` and ``_data._typed``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

#: An estimator's attributes, or a ``Saved`` value's fields.
State = dict[str, Any]

#: Format 1 clips a table's values at this many standard deviations.
_CLIP_1 = 6.0
#: Format 3 counts distinct rows by this many of their lowest checksums.
_N_CHECKSUMS_3 = 8192


def migrate(estimator: type, state: State, version: int) -> None:
    """Take each step from the format ``version`` on. A subclass takes those of its base."""
    names = {base.__name__ for base in estimator.__mro__}
    if "IterativeSifting" in names and version < 3:
        _sifting_parameters_2(state)
    if not is_fitted(state):
        return
    for source, name, step in _STEPS:
        if source >= version and name in names:
            step(state)


def is_fitted(state: State) -> bool:
    return any(name.endswith("_") and not name.startswith("__") for name in state)


def _saved(kind: str, **fields: object) -> State:
    return {"__kind__": kind, **fields}


def _sifting_1(state: State) -> None:
    design = dict(state["design_"])
    encoding = _encoding_1(design.pop("input"))
    state["design_"] = _saved("sifting_design", encoding=encoding, **design)
    state["temperature_"] = 1.0
    state["resolution_"] = 0.0


def _encoding_1(plan: State) -> State:
    """Format 1 clips only a table's values, and does not count the missing ones."""
    if plan["kind"] == "raw":
        return _saved("raw_encoding", **_pick(plan, "columns", "row_shape"))
    if plan["kind"] == "sparse":
        return _saved("sparse_encoding", clip=np.inf, **_pick(plan, "columns", "scale", "token_counts"))
    may_be_missing = np.isinf(plan["scale"])
    may_be_missing[plan["flagged"]] = True
    numbers = _saved(
        "number_codes",
        missing_shares=may_be_missing.astype(np.float64),
        clip=_CLIP_1,
        **_pick(plan, "mean", "scale", "flagged", "binned", "edges", "bin_means"),
    )
    columns = _pick(plan, "numeric", "categorical", "categories", "token_counts")
    return _saved("table_encoding", numbers=numbers, marks=[], **columns)


def _sifting_parameters_2(state: State) -> None:
    """Formats 1 and 2 have a parameter for each setting that a recipe fixes. The nearest recipe is taken."""
    if state["codebook_weight"] and not state["kernel_weight"] and not state["gap_weight"]:
        state["recipe"] = "paper"
    elif state.get("reconstruction_weight"):
        state["recipe"] = "embedding"
    else:
        state["recipe"] = "default"
    retired = (
        "average balance_cells calibrate codebook_weight first_layer_rate gap_weight init_rounds input_noise "
        "keep_best kernel_weight n_bins n_iter_no_change ramp_fraction reconstruction_weight steps_per_round"
    )
    for name in retired.split():
        state.pop(name, None)


def _sifting_2(state: State) -> None:
    state["gap_"] = np.nan
    state["gap_interval_"] = (np.nan, np.nan)


def _projector_1(state: State) -> None:
    """Format 1 keeps one triangle of the scatter matrix. A ``partial_fit`` goes on without shrinkage."""
    running = state["moments_"]
    if running is None:
        return
    old = running["moments"]
    lower = np.tri(old["means"].shape[1], dtype=bool)
    scatter = np.empty(lower.shape)
    scatter[lower] = old["scatter"]
    scatter.T[lower] = old["scatter"]
    moments = _saved(
        "moments",
        cells=_saved("cell_means", **_pick(old, "weights", "means")),
        scatter=scatter,
        resolution=old["resolution"],
        squared_weights=old["weights"].sum(),
    )
    labels = _pick(running, "classes", "groups", "cell_classes", "cell_groups")
    state["moments_"] = _saved("running_moments", moments=moments, **labels)
    state["shrinkage"] = 0.0
    state["_is_partial"] = True
    state["_shortfall"] = running["shortfall"]


def _projector_2(state: State) -> None:
    state["_has_attributes"] = bool(state["groups_"] or state["n_components_"])
    running = state["moments_"]
    if running is None:
        return
    old = running["moments"]
    total = float(old["cells"]["weights"].sum())
    n_rows = total**2 / old["squared_weights"] if total else 0
    distinct = _evenly_spaced_checksums(n_rows, total)
    moments = _saved("cell_moments", distinct=distinct, **_pick(old, "cells", "scatter", "resolution"))
    state["moments_"] = running | {"moments": moments}
    _name_positive_class(state, running["classes"])


def _evenly_spaced_checksums(n_rows: float, total_weight: float) -> State:
    """The lowest checksums of ``n_rows`` distinct rows, as they would be on average."""
    count = max(round(n_rows), 1)
    keys = np.arange(min(count, _N_CHECKSUMS_3), dtype=np.uint64) * np.uint64((2**64 - 1) // count)
    weights = np.full(len(keys), total_weight / count)
    return _saved("distinct_rows", keys=keys[weights > 0], weights=weights[weights > 0])


def _eraser_3(state: State) -> None:
    """Format 3 has the furthest row's distance, which bounds each column, and the size of a large edit."""
    old = state.setdefault("reference_", None)
    if old is None:
        return
    furthest, _ = old["largest"]
    _, large_edit = old["ordinary"]
    reach = np.divide(
        furthest, old["inverse_scale"], out=np.zeros(len(old["center"])), where=old["inverse_scale"] > 0
    )
    state["reference_"] = _saved(
        "reference",
        low=old["center"] - reach,
        high=old["center"] + reach,
        edit_size=large_edit / 2,
        **_pick(old, "center", "inverse_scale", "checksums", "n_rows"),
    )


def _projector_3(state: State) -> None:
    """Format 3 nests the moments in four records, and has no range of the columns."""
    state["_unmeasured_indices"] = state["sensitive_indices_"]
    running = state["moments_"]
    if running is None:
        return
    old = running["moments"]
    unbounded = np.full(old["scatter"].shape[1], np.inf)
    bounds = state["reference_"] or {"low": -unbounded, "high": unbounded}
    state["moments_"] = _saved(
        "cell_moments",
        keys=old["distinct"]["keys"],
        key_weights=old["distinct"]["weights"],
        **_pick(running, "classes", "groups", "cell_classes", "cell_groups"),
        **_pick(old["cells"], "weights", "means"),
        **_pick(old, "scatter", "resolution"),
        **_pick(bounds, "low", "high"),
    )


def _editor_3(state: State) -> None:
    state["max_distortion"] = None
    state["distortion_"] = np.nan


def _name_positive_class(state: State, classes: list[object]) -> None:
    """Format 2 takes the last class as the positive one, where format 3 asks for it."""
    needs_one = state.get("constraint") in ("equal_opportunity", "false_positive_rate")
    if needs_one and state.get("pos_label") is None:
        state["pos_label"] = classes[-1]


def _autoencoder_1(state: State) -> None:
    state["erased_features_"] = np.empty(0, dtype=np.intp)


def _editor_2(state: State) -> None:
    state["max_advantage"] = None
    state["advantage_"] = np.nan


def _adjuster_2(state: State) -> None:
    """What the three adjusters of format 2 share: their inner models, and what those read."""
    for role in ("task", "group"):
        columns = state.pop(f"_{role}_columns")
        inputs = _saved("model_inputs", columns=columns, encoding=state.pop(f"_{role}_encoding"))
        state[f"_{role}_reader"] = None if columns is None else inputs
    group_models = state.pop("group_estimators_")
    state["_task_models"] = state.pop("estimators_")
    state["_group_models"] = [group_models] if group_models else []
    state["_levels"] = [state["groups_"]]
    shares = state.pop("_shares")
    class_calibration = state.pop("_class_calibration", None)
    group_calibrations = state.pop("_group_calibrations")
    state["_membership"] = _saved(
        "cell_membership",
        shares=shares[None],
        class_calibration=class_calibration if len(shares) > 1 else None,
        group_calibration=np.array([group_calibrations]) if group_calibrations else None,
    )
    del state["_has_one_input"]


def _classifier_2(state: State) -> None:
    class_weights = state.pop("_class_weights")
    if class_weights is None:
        shared = {"worth": np.ones(len(state["classes_"])), "calibration": None}
    else:
        shared = {"worth": class_weights, "calibration": state["_class_calibration"]}
    rules = [_saved("decision_rule", penalty=penalty, **shared) for penalty in state.pop("_penalties")]
    figures = dict(state["_front"])
    chosen = int(figures.pop("chosen").argmax())
    _adjuster_2(state)
    _front_2(state, rules, figures, chosen)
    _name_positive_class(state, state["classes_"].tolist())
    state["max_odds_shift"] = None


def _regressor_2(state: State) -> None:
    rule = _saved("rounding_rule", penalty=state.pop("_penalty", None), levels=state["levels_"])
    figures = {"tolerance": np.array([state["max_gap"]]), "gap": np.array([state["gap_"]])}
    _adjuster_2(state)
    _front_2(state, [rule], figures, chosen=0)


def _front_2(state: State, rules: list[State], figures: State, chosen: int) -> None:
    """Format 2 has figures from the rows that tuned the rules, with no intervals to pass or fail by."""
    unknown = np.full(len(rules), np.nan)
    figures = {"tolerance": unknown, "ratio": unknown} | figures
    figures |= dict.fromkeys(["gap_low", "gap_high", "low", "high", "bound"], unknown)
    if not state["groups_"]:
        figures |= {"gap": unknown, "ratio": unknown}
    by_ratio = state.get("min_ratio") is not None
    state["_front"] = _saved("tolerance_front", rules=rules, figures=figures, by_ratio=by_ratio)
    state["_chosen"] = chosen
    state["gap_"] = float(figures["gap"][chosen])
    state["ratio_"] = float(figures["ratio"][chosen])
    state["gap_interval_"] = (np.nan, np.nan)
    state["status_"] = "inconclusive" if state["groups_"] else None


def _quantizer_2(state: State) -> None:
    _adjuster_2(state)
    if state["groups_"]:
        state["gap_interval_"] = (0.0, state["certified_gap_"])
    else:
        state["certified_gap_"] = np.nan
        state["gap_interval_"] = (np.nan, np.nan)
    state["gap_"] = np.nan
    state["status_"] = None


def _adjuster_3(state: State) -> None:
    """Format 3 keeps each part of the inner models as an attribute."""
    state["_models"] = _saved(
        "fold_models",
        classes=state.pop("_labels"),
        task_inputs=state.pop("_task_reader"),
        task_models=state.pop("_task_models"),
        membership=state.pop("_membership"),
        levels=state.pop("_levels"),
        group_inputs=state.pop("_group_reader"),
        group_models=state.pop("_group_models"),
        tie_inputs=state.pop("_tie_reader", None),
        tie_models=state.pop("_tie_models", []),
        sensitive_columns=state["sensitive_indices_"] if state.pop("_reads_groups") else None,
        allows_unknown=state["missing_groups"] == "ignore",
    )
    if front := state.get("_front"):
        state["_front"] = front | {"reviews": [_saved("rule_review")] * len(front["rules"])}


def _pick(state: State, *names: str) -> State:
    return {name: state[name] for name in names}


#: The format that a step reads, the estimator, and the step, in the order in which they are taken.
_STEPS: list[tuple[int, str, Callable[[State], None]]] = [
    (1, "IterativeSifting", _sifting_1),
    (1, "SUPProjector", _projector_1),
    (1, "SAENeutralizer", _autoencoder_1),
    (2, "IterativeSifting", _sifting_2),
    (2, "SUPProjector", _projector_2),
    (2, "EARTransformer", _editor_2),
    (2, "FairClassifier", _classifier_2),
    (2, "FairRegressor", _regressor_2),
    (2, "FairQuantizer", _quantizer_2),
    (3, "Eraser", _eraser_3),
    (3, "SUPProjector", _projector_3),
    (3, "EARTransformer", _editor_3),
    (3, "Adjuster", _adjuster_3),
]
