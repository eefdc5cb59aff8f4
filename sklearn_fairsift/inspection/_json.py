"""Results as plain JSON values."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd


def plain(value: Any) -> Any:
    """The value as dicts, lists, text, finite numbers, booleans and None.

    A table becomes a list of its rows, each with its index under ``"name"``.
    """
    if isinstance(value, pd.DataFrame):
        rows = zip(value.index, value.to_dict("records"), strict=True)
        return [plain({"name": name} | row) for name, row in rows]
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
