"""Blocks as plain JSON values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ._blocks import Block, JsonValues, Title, Verdict
from ._table import ReportTable


def render_json(blocks: Sequence[Block]) -> dict[str, Any]:
    """The verdict, the values and the tables that have a key, ready for ``json.dump``."""
    found: dict[str, object] = {}
    for block in blocks:
        match block:
            case Title(text, _, details):
                found["title"] = text
                if details:
                    found["details"] = details
            case Verdict():
                found |= {"verdict": block.text, "caveats": list(block.caveats)}
            case JsonValues(values):
                found |= values
            case ReportTable(key=str(key)):
                found[key] = block.frame
    return _plain(found)


def _plain(value: object) -> Any:
    """The value as dicts, lists, text, finite numbers, booleans and None.

    A table becomes a list of its rows, each with its index under ``"name"``.
    """
    if isinstance(value, pd.DataFrame):
        rows = zip(value.index, value.to_dict("records"), strict=True)
        return [_plain({"name": name} | row) for name, row in rows]
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
