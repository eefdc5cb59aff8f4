"""The page's account of its settings and its method, for a reader who does not have the manual."""

from typing import Any

from .._criteria import get_criterion
from .._report import Block, Facts, Heading, Method
from ._findings import Findings
from ._wording import RATE_NAMES, criterion_name, listed

_RATES = (
    "The impact ratio is the lowest selection rate over the highest, or over the reference group's. Rates "
    "have Jeffreys intervals, and differences and ratios combine their margins. Each 95% interval allows for "
    "having searched every pair of groups for the widest."
)
_PREDICTIVE = (
    "Precision is the share of the selected rows that are in the class, and the negative predictive value "
    "(NPV) is the share of the others that are not. Errors are measured against the labels given, so unfair "
    "labels go unnoticed."
)
_DISTANCES = (
    "The gap is the Kolmogorov-Smirnov distance: the largest difference, at any cut-off, between the shares "
    "of two groups that are above it. Its 95% interval allows for having searched every pair of groups and "
    "every cut-off."
)
_MEANS = (
    "The gap is the largest difference between two groups' means, and the impact ratio is their least ratio."
)
_ERRORS = (
    "An error is the prediction less the true value. MAE and RMSE are its mean absolute and root mean square."
)
_STATUS = (
    "A requirement passes if the whole interval meets it, fails if none of the interval does, and is "
    "otherwise undecided. It cannot pass while a group has no rate, unless the group is under "
    "min_group_share. Any estimate of the further rows needed supposes that the rates stay as they are."
)
_VIEWS = (
    "Each sensitive column is also judged alone, on all the rows where it is known, and the worst table "
    "counts."
)
_OVERLAPPING = "Each column's groups are compared among themselves, and the worst column counts."
_ROWS = "The intervals take the rows to be an independent sample."
_CLUSTERS = (
    "The intervals take the clusters to be an independent sample, and allow for a cluster's rows being alike."
)
_WEIGHTS = "Weights enter the intervals through each figure's effective number of rows."
_CONTROLS = (
    "Adjusted figures compare rows that are alike in the controls, standardised to the whole population. A "
    "numeric control or outcome is allowed for by regression. Any unfairness in the controls themselves is "
    "adjusted away too, and shows only in the raw figures."
)
_PERIODS = (
    "The alarm is a sequential test of the requirement. It may be read after every period, and the chance of "
    "ever raising a false one is under 5%. A single period's status has no such guarantee."
)
_PROBABILITIES = (
    "Where no row's group is known, rates are estimated by regressing the outcome on the groups' "
    "probabilities. That is right if the probabilities are calibrated and say nothing about the outcome once "
    "the group is known. Weighting each row by its probabilities gives a second estimate, which tends to "
    "understate differences. Every interval covers both, and counts are expected values."
)
_BOUNDS = "A pass must also hold for the worst outcomes that calibrated probabilities allow each group."
_LEAKAGE = (
    "Leakage is what fresh models, scored on rows that they did not see, can read about the groups from the "
    "model's embedding. It is a lower bound."
)


def method(report: Findings, *own_paragraphs: str, **own_settings: Any) -> list[Block]:
    """The page's last section: the settings that have a value, then the paragraphs that apply."""
    names = "constraint tolerance min_ratio threshold reference min_cell_size min_group_share missing_groups"
    levels = [name for name in report.controls if name not in report.numeric_controls]
    settings = {name: getattr(report, name) for name in names.split()} | {
        "pos_label": report.pos_label if report.has_favourable_class else None,
        "controls, by level": listed(levels) if levels else None,
        "controls, as numbers": listed(report.numeric_controls) if report.numeric_controls else None,
        "intersectional": report.intersectional if len(report.views) > 1 else None,
        "assume_group_only": report.assume_group_only if report.from_probabilities else None,
    }
    is_amount, is_judged = report.task == "regression", report.status is not None
    compares = " ".join(map(_definition, report.gaps.index))
    paragraphs = [
        (not is_amount, f"A gap is the largest difference in a rate between two groups. {compares} {_RATES}"),
        (is_amount, _MEANS if report.controls else _DISTANCES),
        (report.has_labels, _ERRORS if is_amount else _PREDICTIVE),
        (is_judged, _STATUS),
        (is_judged and len(report.views) > 1, _VIEWS if report.intersectional else _OVERLAPPING),
        (True, _ROWS if report.n_clusters is None else _CLUSTERS),
        (report.is_weighted, _WEIGHTS),
        (report.controls, _CONTROLS),
        (is_judged and report.by_period is not None, _PERIODS),
        (report.from_probabilities, _PROBABILITIES),
        (is_judged and report.from_probabilities and not report.assume_group_only, _BOUNDS),
        (report.leakage is not None, _LEAKAGE),
        (True, "These are statistics, and not legal advice."),
    ]
    return [
        Heading("Method"),
        Facts({name: value for name, value in (settings | own_settings).items() if value is not None}),
        *map(Method, own_paragraphs),
        *(Method(paragraph) for applies, paragraph in paragraphs if applies),
    ]


def _definition(constraint: str) -> str:
    rates = (
        RATE_NAMES[rate] + f" ({rate.upper()})" * (rate != "selection_rate")
        for rate in get_criterion(constraint).rates
    )
    return f"The {criterion_name(constraint)} gap compares the {' and the '.join(rates)}."
