"""The command's flags. None is ever ignored: a list grows, and one that can have no effect is an error."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from .. import __version__

#: Local Law 144 lets an auditor exclude a group with under this share of the rows.
_MAX_LEGAL_EXCLUSION = 0.02
_ROLES = ("groups", "decision", "score", "label", "controls", "clusters", "periods", "weights", "by")
#: The flag for each argument of ``audit_predictions`` that its messages may name.
_FLAGS = {
    "y_true": "--label",
    "y_pred": "--decision",
    "y_score": "--score",
    "sensitive_features": "--groups",
    "sample_weight": "--weights",
    "pos_label": "--pos-label",
    "min_ratio": "--min-ratio",
    "missing_groups": "--missing-groups",
    "min_cell_size": "--min-cell-size",
    "min_group_share": "--min-group-share",
    "constraint": "--constraint",
    "reference": "--reference",
    "task": "--task",
    "selection_rate": "--selection-rate",
}
#: An argument outside quotes, with any value. Those that are ordinary words count only before "=".
_ARGUMENT = re.compile(
    r"""(?<![\w'"/.-])(?P<name>[a-z]+_[a-z_]+\b(?!['"])|[a-z]+(?==))(?:='?(?P<value>[\w.]*\w)'?|=)?"""
)


class _StoreOnce(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        given = vars(namespace).setdefault("_given", set())
        if self.dest in given:
            raise argparse.ArgumentError(self, "is given twice, and takes one value")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


def as_flags(message: str) -> str:
    """A message of the library, with its arguments spelt as flags."""

    def flag(match: re.Match[str]) -> str:
        if match["name"] not in _FLAGS:
            return match[0]
        return " ".join(filter(None, [_FLAGS[match["name"]], match["value"]]))

    return _ARGUMENT.sub(flag, message)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """The flags, with each named column's role in ``roles``. A mistake ends the program with status 2."""
    parser = argparse.ArgumentParser(
        prog="fairsift", description="Measure how decisions differ between groups."
    )
    parser.add_argument("--version", action="version", version=__version__)
    audit = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "audit",
        help="audit a log of decisions",
        description="Audit a log of decisions, with a row for each, and print the report.",
        epilog="Exit status: 0 pass, or no limit given; 1 fail; 2 error; 3 inconclusive.",
        allow_abbrev=False,
    )
    audit.register("action", None, _StoreOnce)
    audit.add_argument("file", type=Path, metavar="FILE", help="a CSV, Excel or Parquet file")
    _add_columns(audit.add_argument_group("columns of the file"))
    _add_rows(audit.add_argument_group("which rows"))
    _add_question(audit.add_argument_group("what to check"))
    _add_reading(audit.add_argument_group("reading the file"))
    _add_output(audit.add_argument_group("output"))
    flags = parser.parse_args(argv)
    try:
        flags.roles = _roles(flags)
        flags.keep = _kept_values(flags.keep)
        _check_outcome(flags)
        _check_reading(flags)
        _check_local_law(flags)
    except ValueError as error:
        audit.error(str(error))
    flags.missing_groups = flags.missing_groups or ("ignore" if flags.local_law_144 else "error")
    return flags


def _roles(flags: argparse.Namespace) -> dict[str, str]:
    """A control may also give the clusters, as a branch does whose rows are compared with each other."""
    roles: dict[str, str] = {}
    for role in _ROLES:
        names = getattr(flags, role)
        if role == "clusters" and names in flags.controls:
            continue
        for name in [names] if isinstance(names, str) else names or []:
            if roles.setdefault(name, role) != role or (isinstance(names, list) and names.count(name) > 1):
                raise ValueError(f"the column {name!r} is named twice: give each column one role")
    return roles


def _kept_values(conditions: list[list[str]]) -> dict[str, list[str]]:
    kept: dict[str, list[str]] = {}
    for name, *values in conditions:
        if not values:
            raise ValueError(f"--keep takes a column and then its values, and {name!r} has none")
        kept.setdefault(name, []).extend(values)
    return kept


def _threshold(text: str) -> float | str:
    try:
        return text if text == "median" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be a number, such as 0.85 for 85%, or median; got {text!r}"
        ) from None


def _check_outcome(flags: argparse.Namespace) -> None:
    if flags.decision is None and flags.score is None:
        raise ValueError("name the column to audit, with --decision or --score")
    ways = {
        "--decision": flags.decision,
        "--threshold": flags.threshold,
        "--selection-rate": flags.selection_rate,
    }
    given = [flag for flag, value in ways.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(given)} each say who is selected: give only one")
    flags.selects = bool(given) or flags.local_law_144
    if flags.task == "regression" and (flags.selects or flags.pos_label):
        raise ValueError(
            "--task regression compares a --score itself: drop --decision, --threshold, "
            "--selection-rate, --pos-label, --local-law-144"
        )
    if flags.task == "classification" and not flags.selects and flags.label is None:
        raise ValueError("--task classification needs --decision, --label, --threshold or --selection-rate")
    if flags.decision is not None:
        return
    if flags.pos_label and flags.label is None:
        raise ValueError(
            "--pos-label is a value of --decision or --label, and neither is given. A higher --score is "
            "always the favourable one, so negate a score of risk"
        )
    if flags.min_ratio is not None and not flags.selects and flags.task != "regression":
        raise ValueError(
            "say what --min-ratio is to compare: --threshold SCORE, --threshold median or --selection-rate "
            "SHARE for those who are selected, or --task regression for the mean of a quantity such as pay"
        )


def _check_reading(flags: argparse.Namespace) -> None:
    for name in flags.numeric:
        if flags.roles.get(name) not in ("controls", "label", "score", "weights"):
            raise ValueError(
                f"--numeric names {name!r}, which is not among --controls, --label, --score or --weights"
            )
    for name in flags.categorical:
        if flags.roles.get(name) in (None, "score", "weights", "periods") or name in flags.numeric:
            raise ValueError(f"--categorical names {name!r}, which has no role that takes categories")
    roles = set(flags.roles.values())
    if flags.date_order and not roles & {"periods", "controls"}:
        raise ValueError("--date-order is for --periods or --controls, and neither is given")
    if flags.decimal and not roles & {"score", "label", "controls", "weights"}:
        raise ValueError("--decimal is for --score, --label, --controls or --weights, and none is given")
    if len(dict(flags.detail)) < len(flags.detail):
        raise ValueError("two --detail lines have the same name")


def _check_local_law(flags: argparse.Namespace) -> None:
    if not flags.local_law_144:
        return
    if len(flags.groups) != 2:
        raise ValueError("--local-law-144 needs two columns as --groups: sex, and race or ethnicity")
    if flags.controls or flags.weights or flags.reference or flags.overlapping:
        raise ValueError(
            "--local-law-144 has its own comparisons: drop --controls, --weights, --reference, --overlapping"
        )
    if flags.min_group_share > _MAX_LEGAL_EXCLUSION or flags.min_cell_size > 1:
        raise ValueError(
            "--local-law-144 excludes only groups under 2% of the rows, with the auditor's justification: "
            f"pass at most --min-group-share {_MAX_LEGAL_EXCLUSION}, and no --min-cell-size"
        )


def _add_list(
    group: argparse._ArgumentGroup, flag: str, metavar: str, text: str, required: bool = False
) -> None:
    group.add_argument(
        flag, action="extend", nargs="+", default=[], metavar=metavar, help=text, required=required
    )


def _add_columns(group: argparse._ArgumentGroup) -> None:
    text = "such as sex and race: each is compared alone, and so are their intersections"
    _add_list(group, "--groups", "COLUMN", text, required=True)
    group.add_argument("--decision", metavar="COLUMN", help="what was decided, such as hired")
    group.add_argument(
        "--score", metavar="COLUMN", help="a score or a quantity, beside the decision or in its place"
    )
    group.add_argument("--label", metavar="COLUMN", help="the true outcome, if it is known")
    _add_list(
        group,
        "--controls",
        "COLUMN",
        "legitimate factors, such as grade, within which the groups are compared",
    )
    group.add_argument("--clusters", metavar="COLUMN", help="an ID, if a person has several rows")
    group.add_argument(
        "--periods", metavar="COLUMN", help="a date, which goes by month, or a label such as the quarter"
    )
    group.add_argument("--weights", metavar="COLUMN", help="survey weights")


def _add_rows(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    text = "audit only the rows where the column has one of the values"
    add("--keep", action="append", nargs="+", default=[], metavar=("COLUMN", "VALUE"), help=text)
    add(
        "--by",
        metavar="COLUMN",
        help="one audit for each of its values, such as the job; the worst status counts",
    )
    add(
        "--drop-incomplete",
        action="store_true",
        help="leave out rows that lack a value, and count them by group",
    )


def _add_question(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    constraints = ["demographic_parity", "equalized_odds", "equal_opportunity", "false_positive_rate"]
    _add_list(
        group, "--pos-label", "VALUE", "the favourable decisions; not needed for 0 and 1, or true and false"
    )
    add("--min-ratio", type=float, metavar="SHARE", help="the least impact ratio to accept, such as 0.8")
    add("--tolerance", type=float, metavar="SHARE", help="the largest gap to accept, such as 0.05")
    add("--constraint", choices=constraints, help="the rates whose gap counts")
    text = "select the rows whose --score is at least this or, with median, above the median"
    add("--threshold", type=_threshold, metavar="SCORE", help=text)
    text = "select this share of the rows, highest --score first, such as 0.3"
    add("--selection-rate", type=float, metavar="SHARE", help=text)
    add(
        "--task",
        choices=["classification", "regression"],
        help="with regression, --score is a quantity such as pay",
    )
    _add_list(group, "--reference", "GROUP", "take ratios against this group: a value for each of --groups")
    add(
        "--missing-groups",
        choices=["error", "ignore"],
        help="with ignore, rows of unknown group are only counted",
    )
    add("--min-cell-size", type=int, default=1, metavar="ROWS", help="compare no rate of fewer rows")
    add(
        "--min-group-share",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="excuse groups under this share of the rows",
    )
    add("--overlapping", action="store_true", help="compare each yes-or-no column with its complement")
    add("--local-law-144", action="store_true", help="add the tables of New York City's rule")


def _add_reading(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    _add_list(group, "--numeric", "COLUMN", "columns that hold a quantity, such as age")
    _add_list(group, "--categorical", "COLUMN", "columns whose numbers are codes, such as those of jobs")
    _add_list(group, "--na-values", "WORD", "further values that stand for no answer, such as -999")
    add("--sheet", metavar="NAME", help="the sheet of a workbook, if several have the columns")
    add(
        "--encoding", metavar="NAME", help="the encoding of a CSV file, such as cp1250, if accents look wrong"
    )
    add("--date-order", choices=["day-first", "month-first"], help="how to read 01/02/2024")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, to read 1,234 or 1.234")


def _add_output(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--html", type=Path, metavar="FILE", help="save the report as one page")
    add("--json", type=Path, metavar="FILE", help="save every figure")
    add("--title", help="the title of the report")
    text = "a line under the title, such as the auditor"
    add("--detail", nargs=2, action="append", default=[], metavar=("NAME", "TEXT"), help=text)
