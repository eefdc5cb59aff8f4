"""scikit-learn's encoders and its imputer, which skl2onnx cannot convert for text with missing values."""

import copy
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.impute import SimpleImputer

from .._data import AnyArray, Codes, Floats, Label
from .._maps._arrays import Array
from ._frame import Field, Frame, Precision, codes_of, failing_where
from ._symbol import node
from ._test_rows import unseen_category


def encode(encoder: BaseEstimator, frame: Frame) -> Frame:
    """Each category looks up what the encoder itself gives for it. So its every option is followed."""
    stops = _output_widths(encoder).cumsum()
    encoded = Frame()
    for j, (field, categories) in enumerate(zip(frame, encoder.categories_, strict=True)):
        codes = codes_of(categories)
        missing = next((category for category in categories if pd.isna(category)), np.nan)
        field.note_categories(codes)
        if missing is None and field.domain is not None:  # an imputer leaves None as it is
            field.domain.missing = None
            field = replace(field, fill=None)

        # The table has a row for each category, then one for any unseen category, and one for a missing one.
        table = _transform_column(encoder, j, categories)
        assert table is not None
        places = field.look_up(codes, unseen=len(table), missing=len(table) + 1)[:, 0]
        for value in unseen_category(list(codes)), missing:
            row = _transform_column(encoder, j, [value])
            if row is None:
                problem = f"Column {field.name!r} has an unknown category"
                places = failing_where(places == len(table), places, problem)
            table = np.concat([table, table[:1] if row is None else row])
        encoded += Frame.from_matrix(places.index_into(table[:, len(encoded) : stops[j]]), Precision.EXACT)
    return encoded


def impute(imputer: SimpleImputer, frame: Frame) -> Frame:
    """The columns with their missing values filled, and then any flags for those."""
    marker = imputer.missing_values
    filled = Frame()
    flags = Frame()
    for field, fill in zip(frame, imputer.statistics_, strict=True):
        if not pd.isna(marker):
            is_missing = field.look_up({marker: 0}, unseen=1, missing=1) == 0
        elif field.is_text:
            is_missing = field.look_up({}, unseen=1, missing=0) == 0
        else:
            is_missing = np.isnan(field.values.astype(np.float64))
        flags.append(Field(len(flags), is_missing.astype(np.float64), precision=Precision.EXACT))

        if pd.isna(fill):  # it drops a column that had no value in fit
            continue
        if not field.is_text:
            values: Array = np.where(is_missing, float(fill), field.values.astype(np.float64))
            filled.append(replace(field, matrix=values, index=0))
        elif pd.isna(marker):  # the step that knows the categories decides whether "None" is one
            filled.append(replace(field, fill=fill))
        else:
            choices = [np.array(str(fill), object), field.values]
            values = node("Where", [is_missing, *choices], field.values.examples)
            filled.append(replace(field, matrix=values, index=0))
    return Frame(filled + flags.select(imputer.indicator_.features_)) if imputer.add_indicator else filled


def _output_widths(encoder: BaseEstimator) -> Codes:
    """The number of outputs of each input. The name of an output starts with that of its input."""
    n_inputs = encoder.n_features_in_
    numbered = copy.copy(encoder)
    numbered.feature_names_in_ = np.array([f"{j}_" for j in range(n_inputs)], dtype=object)
    numbered.feature_name_combiner = "concat"
    inputs = [int(name.partition("_")[0]) for name in numbered.get_feature_names_out()]
    return np.bincount(inputs, minlength=n_inputs)


def _transform_column(encoder: BaseEstimator, column: int, values: AnyArray | list[Label]) -> Floats | None:
    """The encoder's rows for those values in one column, or None if it refuses them."""
    rows = pd.DataFrame(index=range(len(values)))
    for j, known in enumerate(encoder.categories_):
        own = values if j == column else [known[0]] * len(values)
        rows[j] = pd.Series(own, dtype=object if known.dtype == object else None)
    rows.columns = getattr(encoder, "feature_names_in_", rows.columns)
    try:
        with warnings.catch_warnings(action="ignore"):
            outputs = encoder.transform(rows)
    except ValueError:
        return None
    return np.asarray(outputs.toarray() if sparse.issparse(outputs) else outputs, dtype=np.float64)
