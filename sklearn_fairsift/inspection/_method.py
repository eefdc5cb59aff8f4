"""The page's account of its method, for a reader who does not have the manual."""

from typing import Any

from .._criteria import get_criterion
from .._report import Block, Facts, Heading, Method
from ._findings import Findings
from ._wording import RATE_NAMES, criterion_name

_RATES = (
    "The impact ratio is the lowest selection rate over the highest. Rates have Jeffreys intervals, and "
    "differences and ratios combine their margins. Each 95% interval allows for having searched every pair "
    "of groups for the widest, and takes the rows to be an independent sample."
)
_AMOUNTS = (
    "The gap is the Kolmogorov-Smirnov distance: the largest difference, at any cut-off, between the shares "
    "of two groups that are predicted above it. Its 95% interval allows for having searched every pair of "
    "groups and every cut-off, and takes the rows to be an independent sample. An error is the prediction "
    "less the true value."
)
_STATUS = (
    "A requirement passes if the whole interval meets it, fails if none of the interval does, and is "
    "otherwise inconclusive. Any estimate of the further rows needed supposes that the rates stay as they "
    "are."
)
_WEIGHTS = (
    "Weights enter the intervals through each figure's effective number of rows. Clusters and strata in a "
    "survey's design are not allowed for."
)
_PROBABILITIES = (
    "No row's group is known, so rates are estimated by regressing the outcome on the groups' probabilities. "
    "That is right if the probabilities are calibrated and say nothing about the outcome once the group is "
    "known. Weighting each row by its probabilities gives a second estimate, which tends to understate "
    "differences. Every interval covers both. Counts are expected values, and figures about scores use the "
    "weighting alone."
)
_LEAKAGE = (
    "Leakage is what fresh models, scored on rows that they did not see, can read about the groups from the "
    "model's embedding. It is a lower bound."
)


#: The options that a page states, where they are set.
_SETTINGS = (
    "constraint",
    "tolerance",
    "min_ratio",
    "pos_label",
    "threshold",
    "min_cell_size",
    "min_group_share",
)


def method(report: Findings, *own_paragraphs: str, **own_settings: Any) -> list[Block]:
    """The page's last section: the settings, then the paragraphs that apply."""
    settings = {name: getattr(report, name) for name in _SETTINGS} | own_settings
    compares = " ".join(map(_definition, report.gaps.index))
    rates = f"A gap is the largest difference in a rate between two groups. {compares} {_RATES}"
    paragraphs = [
        (True, _AMOUNTS if report.task == "regression" else rates),
        (report.status is not None, _STATUS),
        (report.is_weighted, _WEIGHTS),
        (report.from_probabilities, _PROBABILITIES),
        (report.leakage is not None, _LEAKAGE),
        (report.has_labels, "Errors are measured against the labels given, so unfair labels go unnoticed."),
        (True, "These are statistics, and not legal advice."),
    ]
    return [
        Heading("Method"),
        Facts({name: value for name, value in settings.items() if value is not None}),
        *map(Method, own_paragraphs),
        *(Method(paragraph) for applies, paragraph in paragraphs if applies),
    ]


def _definition(constraint: str) -> str:
    rates = (
        RATE_NAMES[rate] + f" ({rate.upper()})" * (rate != "selection_rate")
        for rate in get_criterion(constraint).rates
    )
    return f"{criterion_name(constraint).capitalize()} compares the {' and the '.join(rates)}."
