"""Which values are one value spelt in two ways, and which words stand for no value."""

import re
import unicodedata
from typing import Any

#: A leading zero marks a code, and past 15 digits a float no longer tells two IDs apart.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_TRUTH = {"true": 1, "false": 0}
#: What programs and spreadsheets write for a missing value. No class is called so.
_BLANKS = frozenset(["", "?", "n/a", "n.a.", "#n/a", "nan", "<na>", "null"])
_TELL = "( to)? (answer|say|state|specify|disclose|respond|report|provide|share|(self )?identify)( .*)?"
#: What forms write for no answer, once punctuation has become spaces. "None" and "Other" are answers.
_NO_ANSWER = re.compile(
    "|n a|na|unk|missing|blank|withheld|dk|(do not|don t|dont) know"
    "|(un|not )(known|sure|specified|disclosed|reported|recorded|stated|answered|available|identified)"
    "|not (applicable|given|provided|collected|declared|indicated|obtained|listed|asked)|undeclared"
    "|no (answer|response|data|information)|non ?response"
    f"|(patient |applicant )?(declin|refus)(e|ed|es)({_TELL})?"
    f"|(i )?(would |d )?(prefers?|preferred|rather|chooses?|chose) (not|to not){_TELL}"
    f"|(i )?(do not|does not|did not|don t|dont)( wish| want)?{_TELL}"
)


def spelling_key(value: Any) -> Any:
    """What two spellings of one category share: text loses its Unicode form, case and extra spaces."""
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


def value_key(value: Any) -> Any:
    """What two spellings of one group or label share. Besides, ``"1"`` is 1, and ``"TRUE"`` is True."""
    key = spelling_key(value)
    if not isinstance(key, str):
        return key
    return float(key) if _NUMBER.fullmatch(key) else _TRUTH.get(key, key)


def is_blank(value: Any) -> bool:
    """Whether it is text that stands for a missing label."""
    return isinstance(value, str) and spelling_key(value) in _BLANKS


def is_no_answer(value: Any) -> bool:
    """Whether it is text that stands for a missing group or number, such as "Unknown/Declined"."""
    if not isinstance(value, str):
        return False
    key = spelling_key(value)
    parts = (
        " ".join(re.split(r"[\s\-\u2010-\u2015\u2019_.,;:?!'()\[\]]+", p)).strip()
        for p in re.split("/| or ", key)
    )
    return key in _BLANKS or all(map(_NO_ANSWER.fullmatch, parts))
