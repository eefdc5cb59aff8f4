"""Numbers as people type them: with a currency, a percent sign, a unit or separators.

Texts arrive as ``category_key`` gives them, in lower case and with single spaces.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ._typing import Floats

_PLAIN = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_CURRENCY = r"[a-z]{0,2}[$¢£¥\u20a0-\u20c0]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|kr\.?|rs\.?"
_PARTS = re.compile(
    rf"^(?P<sign>[-+(]?) ?(?P<before>{_CURRENCY}|) ?(?P<inner_sign>[-+(]?)(?P<digits>[\d.,' ]*\d)"
    rf" ?(?P<after>{_CURRENCY}|%|[a-z°/]{{0,8}}) ?\)?$"
)
#: For each decimal mark, the digits that are well formed. Groups of two are India's.
_WELL_FORMED = {
    ".": r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.\d+)?",
    ",": r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{2,3})*[.' ]\d{3})(?:,\d+)?",
}
#: The suffix of "85k".
THOUSANDS = "k"


def parse_plain(texts: pd.Series | Sequence[str]) -> Floats:
    """Texts in Python's own syntax as numbers, with NaN for the others."""
    if not isinstance(texts, pd.Series):
        return np.array([float(text) if re.fullmatch(_PLAIN, text) else np.nan for text in texts])
    is_plain = texts.str.fullmatch(_PLAIN, na=False).to_numpy(bool)
    numbers = np.full(len(texts), np.nan)
    is_in_arrow = getattr(texts.dtype, "storage", None) == "pyarrow"  # whose own cast is 20 times as fast
    numbers[is_plain] = texts[is_plain].astype("float64[pyarrow]" if is_in_arrow else np.float64)
    return numbers


def split_numbers(texts: pd.Series) -> pd.DataFrame:
    """Each text's ``digits``, ``unit`` and ``sign``. The first two are NaN if it is nothing like a number."""
    parts = texts.str.replace("\u2212", "-").str.replace("\u2019", "'").str.extract(_PARTS)
    signs = parts["sign"].fillna("") + parts["inner_sign"].fillna("")
    sign = np.where(signs.str.contains("[-(]"), -1, 1)
    return pd.DataFrame({"digits": parts["digits"], "unit": parts["before"] + parts["after"], "sign": sign})


def parse_numbers(texts: pd.Series, decimal: str, unit: str) -> Floats:
    """Texts as numbers, with NaN for those in another format. The unit may be left out, and "12%" is 12."""
    parts = split_numbers(texts)
    digits = parts["digits"].fillna("")
    in_thousands = parts["unit"].isin([THOUSANDS, unit + THOUSANDS]) & (parts["unit"] != unit)
    fits = digits.str.fullmatch(_WELL_FORMED[decimal]) & (parts["unit"].isin([unit, ""]) | in_thousands)
    plain = digits.str.replace(rf"[^\d{decimal}]", "", regex=True).str.replace(",", ".")
    numbers = parse_plain(plain.mask(in_thousands, plain + "e3")) * parts["sign"].to_numpy()
    return np.where(fits, numbers, parse_plain(texts) if decimal == "." else np.nan)


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def commonest_unit(units: pd.Series) -> str:
    """The unit that most numbers have. A currency counts even if most leave it out."""
    counts = units.dropna().value_counts()
    for unit in counts.index:
        currency = unit if is_currency(unit) else unit.removesuffix(THOUSANDS)
        if is_currency(currency):
            return currency
    return "" if counts.empty or counts.index[0] == THOUSANDS else counts.index[0]


def infer_decimal_mark(digits: pd.Series, *, is_money: bool, prefers_dot: bool) -> str | None:
    """The mark with which most of the digits are well formed, or None if there are two readings.

    There can be two only if every mark has three digits after it, as in 1,234.
    """
    n_fitting = {mark: digits.str.fullmatch(pattern).sum() for mark, pattern in _WELL_FORMED.items()}
    used = [mark for mark in _WELL_FORMED if digits.str.contains(mark, regex=False).any()]
    if not used or min(n_fitting.values()) < len(digits):
        return max(n_fitting, key=n_fitting.__getitem__)
    # Fixed decimals would not leave any number without its mark.
    some_lack_it = digits.str.fullmatch(r"[1-9]\d{0,2}").any()
    if used == [","] and (some_lack_it or is_money):
        return "."
    if used == ["."] and is_money and some_lack_it:
        return ","
    if used == ["."] and prefers_dot and not is_money and not some_lack_it:
        return "."
    return None


def may_separate_thousands(plain_texts: pd.Series) -> bool:
    """Whether plain numbers are well formed with a decimal comma too, as 45.000 is."""
    unsigned = plain_texts.str.strip().str.lstrip("+-")
    return bool(
        unsigned.str.fullmatch(_WELL_FORMED[","]).all() and unsigned.str.contains(".", regex=False).any()
    )
