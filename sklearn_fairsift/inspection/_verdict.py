"""An audit's verdict and its caveats. ``templates/verdict.txt`` has the sentences."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._data import Label
from .._report import Verdict
from ._audit_data import MAX_UNMATCHED_SHARE
from ._names import group_name, headline_view, surest_view, wording
from ._result import AuditResult

#: Decisions are lopsided if those of all the other classes are at most this share of the rows.
MAX_RARE_SHARE = 0.01
#: They are up to this share too, if nearly all are selected, or if the labels give the others twice as many.
MAX_UNUSUAL_SHARE = 0.05
#: The verdict asks for more rows only if it takes at most this many times those at hand.
MAX_GROWTH_TO_ASK = 25


class Lopsided(NamedTuple):
    """The class that nearly every row is given, and how many rows are not."""

    label: Label
    is_favourable: bool
    n_others: float
    n_rows: float


def audit_verdict(report: AuditResult) -> Verdict:
    limitations = limitations_of(report)
    view = headline_view(report)
    one_class = lopsided(report)
    findings = _WORDING.statements("findings", report, view, one_class)
    caveats = [*_WORDING.statements("context", report, view, one_class), *limitations]
    verdict = Verdict.from_sentences(findings, caveats, report.status)
    return replace(verdict, has_reservations=bool(limitations or one_class))


def limitations_of(report: AuditResult) -> list[str]:
    """What weakens any finding."""
    views = report.views if report.intersectional else [report.deciding_view, *report.views]
    left_out = [group_name(group, view._index.names) for view in views for group in view.left_out]
    return _WORDING.statements("limitations", report, list(dict.fromkeys(left_out)), _lacks_skill(report))


def lopsided(report: AuditResult) -> Lopsided | None:
    view = report.views[0] if len(report._leading) > 1 else report.views[-1]
    if not view.by_class:
        return None
    selected = view._rates["selected"].to_numpy().reshape(len(view.by_class), -1).sum(axis=1)
    label = list(view.by_class)[selected.argmax()]
    table = view.by_class[label]
    n_rows = table["count"].sum()
    n_others = selected.sum() - selected.max()
    is_favourable = report.has_favourable_class and label == report.pos_label
    is_unlike_labels = report.has_labels and n_others <= table["negatives"].sum() / 2
    max_share = MAX_UNUSUAL_SHARE if is_favourable or is_unlike_labels else MAX_RARE_SHARE
    if n_rows == 0 or n_others > max_share * n_rows:
        return None
    return Lopsided(label, is_favourable, n_others, n_rows)


def is_constant(report: AuditResult) -> bool:
    one_class = lopsided(report)
    return one_class is not None and one_class.n_others == 0


def _unmatched_groups(report: AuditResult) -> list[str]:
    """Those of which too much has no counterpart for a pass, each with that share."""
    if not report.controls:
        return []
    return [
        f"{group_name(group, view._index.names)} ({share:.0%})"
        for view in report.views
        for group, share in view.table["unmatched_share"].items()
        if share > MAX_UNMATCHED_SHARE and (group in view.uncovered or group not in view.left_out)
    ]


def _lacks_skill(report: AuditResult) -> bool:
    """A model that weighs a rare class's errors more gives up plain accuracy on purpose.

    So a classifier's balanced accuracy must also be within two standard errors of chance.
    """
    if report.task == "regression":
        return report.r2 <= 0
    if not report.accuracy <= report.majority_rate or is_constant(report):
        return False
    sizes = np.array([table["positives"].sum() for table in report.by_class.values()])
    sizes = sizes[sizes > 0]
    chance = 1 / len(sizes)
    standard_error = chance * np.sqrt(chance * (1 - chance) * (1 / sizes).sum())
    return report.balanced_accuracy <= chance + 2 * standard_error


_WORDING = wording(
    "verdict",
    surest_view=surest_view,
    MAX_GROWTH_TO_ASK=MAX_GROWTH_TO_ASK,
    is_constant=is_constant,
    unmatched_groups=_unmatched_groups,
)
