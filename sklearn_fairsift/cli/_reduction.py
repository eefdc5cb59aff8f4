"""A long log as its distinct rows, so that the audit needs little memory."""

from typing import Any

import numpy as np
import pandas as pd

from ..inspection._dask_log import MAX_DISTINCT, stand_ins

#: A shorter log is audited as it is.
_LONG = 500_000
_ROW_WISE = ("y_true", "y_pred", "sensitive_features", "controls", "periods")


def reduced(arguments: dict[str, Any]) -> dict[str, Any]:
    """Arguments of ``audit_predictions`` that give the same report. Scores and clusters need every row."""
    n_rows, weights = len(arguments["y_pred"]), arguments.get("sample_weight")
    needs_rows = any(arguments.get(name) is not None for name in ("y_score", "clusters"))
    if n_rows < _LONG or needs_rows or arguments.get("task") == "regression":
        return arguments
    given = {name: arguments[name] for name in _ROW_WISE if arguments.get(name) is not None}
    kinds = np.zeros(n_rows, dtype=np.int64)
    for column in (c for v in given.values() for c in (v.values() if isinstance(v, dict) else [v])):
        is_date = isinstance(column, np.ndarray) and column.dtype.kind == "M"
        codes, values = pd.factorize(column.astype("datetime64[M]") if is_date else column)
        kinds *= len(values) + 1
        kinds += codes + 1
        kinds = pd.factorize(kinds)[0]
        if kinds.max() > MAX_DISTINCT:
            return arguments
    examples = np.empty(kinds.max() + 1, dtype=np.intp)
    examples[kinds] = np.arange(n_rows)
    sums = [None] if weights is None else [weights > 0, weights, weights**2]
    frame, amounts = stand_ins(pd.DataFrame({"row": examples}), *(np.bincount(kinds, s) for s in sums))

    def pick(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: pick(column) for name, column in value.items()}
        return getattr(value, "array", value)[frame["row"].to_numpy()]

    return arguments | {name: pick(value) for name, value in given.items()} | {"sample_weight": amounts}
