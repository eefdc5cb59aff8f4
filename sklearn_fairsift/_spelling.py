"""Which values are one value spelt in two ways, and which words stand for no value."""

import re
import unicodedata
from typing import TypeVar

Value = TypeVar("Value")

#: A leading zero marks a code, and past 15 digits a float no longer tells two IDs apart.
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_TRUTH = {"true": 1, "false": 0}
#: What programs write for a missing value, and spreadsheets for an error. No class is called so.
_BLANK = re.compile(r"|\?|n/a|n\.a\.|nan|<na>|null|#n/?[avd]|#\S+[!?]")

#: "I do not identify as a veteran" is an answer.
_IDENTIFY = "(self )?identify(?! as | with )"
#: What follows a refusal, such as "to answer this question".
_TELL = f"( to)? (answer|say|state|specify|disclose|respond|report|provide|share|{_IDENTIFY})( .*)?"
#: What forms write for no answer, once punctuation has become spaces. "None" and "Other" are answers.
_PHRASE = (
    "n a|na|unk|missing|blank|withheld|dk|(do not|don t|dont) know"
    "|(un|not )(known|sure|specified|disclosed|reported|recorded|stated|answered|available|identified)"
    "|not (applicable|given|provided|collected|declared|indicated|obtained|listed|asked)|undeclared"
    "|no (answer|response|data|information)( given| provided| available)?|non ?response"
    "|not on file|undetermined|unable to (answer|determine|obtain)"
    f"|(declin|refus)(e|ed|es)({_TELL})?"
    f"|(i )?(would |d )?(prefers?|preferred|rather|chooses?|chose) (not|to not){_TELL}"
    f"|(i )?(do not|does not|did not|don t|dont)( wish| want)?{_TELL}"
)
#: Words that may stand beside such a phrase. They name the question or the person, and never an answer.
_SUBJECT = (
    "race|ethnicity|ethnic (group|origin)|sex|gender|age|religion|disability|status"
    "|information|info|data|answer|response|value|patient|applicant|client|and|or|is|was"
)
_NO_ANSWER = re.compile(f"(({_SUBJECT}) )*({_PHRASE})( ({_SUBJECT}|{_PHRASE}))*( by .*)?")
_PUNCTUATION = re.compile(r"[\s\-\u2010-\u2015\u2019_.,;:?!'()\[\]/]+")


def spelling_key(value: Value) -> Value | str:
    """What two spellings of one category share: text loses its Unicode form, case and extra spaces."""
    if not isinstance(value, str):
        return value
    return " ".join(unicodedata.normalize("NFKC", value).casefold().split())


def category_key(value: object) -> str:
    """A value as text without its spelling and type, so that 1, 1.0 and " 1" agree."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return spelling_key(str(value))


def value_key(value: Value) -> Value | str | float:
    """What two spellings of one group or label share.

    Text equals the number or truth value that it spells: ``"1.0"`` is 1, and ``"TRUE"`` is True. A fraction
    with a trailing zero stays text, since the codes ``"1.1"`` and ``"1.10"`` differ.
    """
    key = spelling_key(value)
    if not isinstance(key, str):
        return key
    if _NUMBER.fullmatch(key) and (float(key).is_integer() or not key.endswith("0")):
        return float(key)
    return _TRUTH.get(key, key)


def is_blank(value: object) -> bool:
    """Whether it is text that stands for a missing label."""
    return isinstance(value, str) and _BLANK.fullmatch(spelling_key(value)) is not None


def is_no_answer(value: object) -> bool:
    """Whether it is text that stands for a missing group or number, such as "Race Not Available"."""
    if not isinstance(value, str):
        return False
    words = _PUNCTUATION.sub(" ", spelling_key(value)).strip()
    return is_blank(value) or not words or _NO_ANSWER.fullmatch(words) is not None
