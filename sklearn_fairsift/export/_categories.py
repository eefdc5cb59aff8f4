"""scikit-learn's encoders and its imputer, which skl2onnx cannot convert for text with missing values."""

import copy
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ._frame import Field, Frame, codes_of, refused
from ._symbol import node

UNSEEN = "a category that fit never saw"


def encoded(model: Any, frame: Frame) -> Frame:
    """Each category looks up what the encoder itself gives for it. So its every option is followed."""
    # The name of an output starts with that of its input.
    named = copy.copy(model)
    named.feature_names_in_ = np.array([f"{j}_" for j in range(len(frame))], dtype=object)
    widths = np.bincount(
        [int(name.split("_")[0]) for name in named.get_feature_names_out()], minlength=len(frame)
    )
    columns: list[Field] = []
    for j, (field, categories) in enumerate(zip(frame, model.categories_, strict=True)):
        codes = codes_of(categories)
        missing = next((category for category in categories if pd.isna(category)), np.nan)
        unseen = UNSEEN if categories.dtype.kind in "OU" else max(codes, default=0) + 1
        outputs = [_outputs(model, j, values) for values in (categories, [unseen], [missing])]
        table = np.concat([outputs[0][:1] if each is None else each for each in outputs])
        places = field.look_up(codes, unseen=len(categories), missing=len(categories) + 1)[:, 0]
        for place, each in enumerate(outputs[1:], start=len(categories)):
            if each is None:
                places = refused(places, places == place, f"Column {field.name!r} has an unknown category")
        width = widths[j]
        columns += Frame.of(places.index_into(table[:, len(columns) : len(columns) + width]))
    return Frame(columns)


def imputed(model: Any, frame: Frame) -> Frame:
    """The columns with their missing values filled, and then any flags for those."""
    columns, flags = Frame(), Frame()
    for field, fill in zip(frame, model.statistics_, strict=True):
        marker = model.missing_values
        if pd.isna(marker) and not field.is_text:
            is_missing = np.isnan(field.values.astype(np.float64))
        else:
            is_missing = field.look_up(codes_of([marker]), unseen=1, missing=int(not pd.isna(marker))) == 0
        flags.append(Field(len(flags), is_missing.astype(np.float32)))
        if field.is_text and not pd.isna(fill):
            values = node(
                "Where", [is_missing, np.array(str(fill), object), field.values], field.values.examples
            )
            columns.append(Field(field.name, values, 0, (*field.seen, str(fill))))
        elif not pd.isna(fill):
            columns.append(Field(field.name, np.where(is_missing, float(fill), field.values)))
    return Frame(columns + ([flags[j] for j in model.indicator_.features_] if model.add_indicator else []))


def _outputs(model: Any, column: int, values: Any) -> Any:
    """The encoder's rows for those values in one column, or None if it refuses them."""
    rows = pd.DataFrame(index=range(len(values)))
    for j, known in enumerate(model.categories_):
        own = values if j == column else [known[0]] * len(values)
        rows[j] = pd.Series(own, dtype=object if known.dtype == object else None)
    rows.columns = getattr(model, "feature_names_in_", rows.columns)
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = model.transform(rows)
    except ValueError:
        return None
    return np.asarray(outputs.toarray() if sparse.issparse(outputs) else outputs, dtype=np.float64)
