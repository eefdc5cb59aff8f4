"""What must be said of a rule before it is used: why it is refused, or what is doubtful about it."""

from dataclasses import dataclass
from typing import NamedTuple

from .._saving import Saved
from .._validation import listing
from ._problem import Problem

#: A rule is nearly constant if it departs from its commonest output for under this share of the rows.
MIN_VARYING_SHARE = 0.005
#: So it is if it does for under this share of the rows for which the unadjusted model does.
MIN_VARIATION_KEPT = 0.2


class Quality(NamedTuple):
    """How good a rule's outputs are on some rows."""

    #: The columns of ``front_``.
    figures: dict[str, float]
    #: Under the class weights. It is NaN for a continuous target.
    accuracy: float
    #: How much the outputs tell, which is 0 where they are constant or random.
    information: float


@dataclass(frozen=True)
class Review(Saved, kind="rule_review"):
    """Sentences about one rule. Each is empty if there is nothing to say."""

    #: Why the rule may not be used, though it may be within its tolerance.
    refusal: str = ""
    #: That it is fair only by being useless.
    collapse: str = ""
    #: That a group of few rows decides its gap or its ratio.
    small_cell: str = ""
    #: The groups that differ most, and what stands in the way of a stricter tolerance.
    widest_pair: str = ""
    obstacles: str = ""


def collapse_message(varying_before: float, varying_after: float) -> str:
    """A sentence for a rule that gives almost all rows one output, from the shares that get others."""
    if varying_after >= max(MIN_VARYING_SHARE, MIN_VARIATION_KEPT * varying_before):
        return ""
    return (
        f"The rule is nearly constant: it gives one output to {1 - varying_after:.1%} of the held-out rows "
        f"({1 - varying_before:.1%} before the adjustment), which looks fair and may be useless."
    )


def obstacles_of(problem: Problem, cap: float | None, *, is_unstable: bool = False) -> str:
    """What may stand between a rule and a stricter tolerance."""
    table = problem.sample.X
    found = []
    if is_unstable:
        found.append("The model gives too few distinct predictions for a threshold to be set between them.")
    if problem.columns_audited_alone:
        found.append(
            "The rule is tuned on the rows whose groups are all known, and each column is also judged "
            "alone, wherever it is known. intersectional=False tunes it for those comparisons."
        )
    if cap is not None:
        found.append(f"max_odds_shift={cap:g} limits how far a row may be moved: raise it, or pass None.")
    if problem.reads_groups:
        found.append(
            "A rule that reads the group treats rows with equal predictions alike, and a smaller gap may "
            "need random decisions. The blind rule of filter_input=True can come closer."
        )
        return " ".join(found)
    if problem.is_monotone:
        found.append(
            f"To keep the model monotone in {listing(map(table.name, problem.monotone_columns))}, the rule "
            "does not infer the group from them. FairClassifier(strategy='retrain') has no such limit."
        )
    if problem.has_own_group_columns:
        found.append("The rule may infer the group only from group_columns: add columns to it.")
    found.append(
        "A blind rule can move a group only as far as the other columns reveal it: filter_input=False lets "
        "it read sensitive_columns."
    )
    return " ".join(found)
