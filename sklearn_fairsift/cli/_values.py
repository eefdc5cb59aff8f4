"""A file's columns as labels, groups, amounts or dates. A value that does not fit is named with its line."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from .._data import AmbiguousDatesError, AmbiguousNumbersError, Column, _dates, _typed
from .._spelling import is_blank, is_no_answer, value_key
from ._files import Sheet

#: This many first values show whether a long column holds plain numbers.
_HEAD = 10_000
#: A date that has lost its format in a spreadsheet is a count of days. These span 1955 to 2091.
_SERIAL_DATES = (20_000, 70_000)


@dataclass(frozen=True)
class Values:
    """Reads a sheet's columns. None leaves the ``decimal`` mark or the order of dates to the values."""

    sheet: Sheet
    decimal: str | None
    day_first: bool | None

    def labels(self, name: str) -> pd.Series:
        """Decisions, outcomes or periods, of which none may be missing."""
        return self._categories(name, is_blank, "Fill it in, or delete the row.")

    def groups(self, name: str, *, allow_unknown: bool) -> pd.Series:
        remedy = "Pass --missing-groups ignore to count such rows apart from the groups."
        return self._categories(name, is_no_answer, None if allow_unknown else remedy)

    def ids(self, name: str) -> NDArray[np.intp]:
        codes, values = self._distinct(name)
        self._refuse(name, codes, values, values.map(is_blank), "is missing. Give each row an ID.")
        return pd.factorize(values.map(lambda value: str(value).strip()))[0][codes]

    def amounts(self, name: str) -> NDArray[np.float64]:
        """Finite numbers, however they are typed. A percentage keeps its size."""
        column = self.sheet.columns[name]
        if (
            self.decimal != ","
            and self._form(name, self._keys(self._distinct(name, _HEAD)[1])) == _typed.Form()
        ):
            with suppress(pa.ArrowException):  # the values are then read one by one
                if np.isfinite(numbers := column.cast(pa.float64()).to_numpy()).all():
                    return numbers
        codes, values = self._distinct(name)
        keys = self._keys(values)
        numbers = _typed.parse_typed(keys, self._form(name, keys), name)
        self._refuse(
            name, codes, values, keys.map(_typed.is_mark), "is missing. Fill it in, or delete the row."
        )
        self._refuse(
            name, codes, values, ~np.isfinite(numbers), "is not a number like the others. Correct it."
        )
        return numbers[codes]

    def holds_amounts(self, name: str, most_levels: int) -> bool:
        """Whether the column has more than so many values, which are mostly numbers."""
        keys = self._keys(self._distinct(name, _HEAD)[1]).drop_duplicates()
        return len(keys) > most_levels and _typed.split_typed(keys)["digits"].notna().mean() > 0.5

    def periods(self, name: str) -> Any:
        """Dates if the column holds them, and otherwise labels."""
        codes, values = self._distinct(name)
        if _dates.time_kind(Column(name, pd.array(values[:-1].infer_objects()))) == "date":
            self._refuse(name, codes, values, values.map(is_blank), "is missing. Give each row a date.")
            return self.sheet.columns[name].to_pandas()
        texts = self._keys(values)
        serials = pd.Series(_typed.parse_plain(texts.str.replace(",", ".")))
        if serials[texts != ""].between(*_SERIAL_DATES).all():
            texts = pd.to_datetime(serials, unit="D", origin="1899-12-30").dt.strftime("%Y-%m-%d").fillna("")
        texts = texts.astype(object).str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
        if _dates.typed_time_kind(texts[texts != ""]) != "date":
            return self.labels(name)
        try:
            dates = _dates.parse_local_dates(texts, self.day_first, name)
        except AmbiguousDatesError:
            problem = (
                "may have its day or its month first. Say which with --date-order day-first or month-first."
            )
            self._refuse(name, codes, values, texts.str.match(r"\d\d?\D\d\d?\D\d"), problem)
            raise
        self._refuse(name, codes, values, dates.isna(), "is not a date like the others. Correct it.")
        return dates.to_numpy()[codes]

    def _categories(self, name: str, is_missing: Callable[[Any], bool], remedy: str | None) -> pd.Series:
        """Text stays text, unless all of it spells numbers, or true and false."""
        codes, values = self._distinct(name)
        missing = values.map(is_missing).to_numpy(bool)
        if remedy:
            self._refuse(name, codes, values, missing, f"is missing or no answer. {remedy}")
        given = values[~missing].map(
            lambda value: " ".join(value.split()) if isinstance(value, str) else value
        )
        keys = given.map(
            lambda value: value_key(value.replace(",", ".")) if isinstance(value, str) else value
        )
        if given.map(lambda value: str(value).casefold() in ("true", "false")).all():
            given = keys.astype(bool)
        elif pd.api.types.is_numeric_dtype(keys) and not given.astype(str).str.contains(r",\d{3}$").any():
            given = keys.astype(np.int64) if (keys % 1 == 0).all() else keys
        places, levels = pd.factorize(given)
        recode = np.full(len(values), -1, dtype=np.min_scalar_type(-len(values)))
        recode[~missing] = places
        return pd.Series(pd.Categorical.from_codes(recode[codes], levels), name=name)

    def _distinct(self, name: str, most_rows: int | None = None) -> tuple[NDArray[Any], pd.Series]:
        """Each row's code, and the values. The last, at -1, is blank and stands for a null."""
        column = self.sheet.columns[name][:most_rows].to_pandas()
        if not isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype("category")
        codes, values = column.cat.codes.to_numpy(), np.array(column.cat.categories.tolist(), dtype=object)
        occurs = np.zeros(len(values) + 1, dtype=bool)
        occurs[codes] = True
        return codes, pd.Series(np.where(occurs, np.append(values, ""), ""), dtype=object)

    def _keys(self, values: pd.Series) -> pd.Series:
        return values.map(_typed.category_key).astype(object)

    def _form(self, name: str, keys: pd.Series) -> _typed.Form:
        """The form of the column, or else the likeliest, so that the odd value can be found."""
        parts = _typed.split_typed(keys).dropna()
        units = parts["unit"][parts["unit"] != ""]
        unit = units.mode()[0] if len(units) > len(parts) / 2 else ""
        if self.decimal:
            return _typed.Form(self.decimal, unit)
        try:
            found = _typed.find_form(keys[parts.index[parts["unit"].isin([unit, ""])]], name)
        except AmbiguousNumbersError:
            codes, values = self._distinct(name)
            problem = (
                "may have a decimal mark or a separator of thousands. Name the decimal mark with --decimal."
            )
            self._refuse(name, codes, values, self._keys(values).str.contains(r"[.,]\d{3}"), problem)
            raise
        return found if found and not found.time else _typed.Form(".", unit)

    def _refuse(self, name: str, codes: NDArray[Any], values: pd.Series, is_wrong: Any, problem: str) -> None:
        rows = np.flatnonzero(np.asarray(is_wrong, dtype=bool)[codes])
        if len(rows):
            value = values.iloc[codes[rows[0]]]
            shown = (
                repr(value[:60] if isinstance(value, str) else value) if str(value).strip() else "the value"
            )
            others = f" {len(rows):,} rows have such a value." if len(rows) > 1 else ""
            raise ValueError(f"{self.sheet.place(rows[0], name)}: {shown} {problem}{others}")
