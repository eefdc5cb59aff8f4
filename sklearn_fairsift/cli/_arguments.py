"""The command's flags."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from .. import __version__

#: The arguments of ``audit_predictions`` that its messages may name, where the flag is spelt otherwise.
_FLAGS = {
    "y_true": "--label",
    "y_pred": "--decision",
    "y_score": "--score",
    "sensitive_features": "--groups",
    "sample_weight": "--weights",
}
_SAME = "pos_label|min_ratio|missing_groups|min_cell_size|min_group_share"
_NAMED = re.compile(
    rf"""(?<![\w'"/.-])(?:({"|".join(_FLAGS)}|{_SAME})\b(?!['"])|(constraint|reference|task)(?==))(?:='?([\w.]*\w)'?|=)?"""
)


def as_flags(message: str) -> str:
    """A message of the library, with its arguments spelt as flags."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1] or match[2], match[3]
        return _FLAGS.get(name, f"--{name.replace('_', '-')}") + (f" {value}" if value else "")

    return _NAMED.sub(flag, message)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """The flags, checked against each other. A mistake ends the program with status 2."""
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
    audit.add_argument("file", type=Path, metavar="FILE", help="a CSV, Excel or Parquet file")
    _add_columns(audit.add_argument_group("columns of the file"))
    _add_question(audit.add_argument_group("what to check"))
    _add_reading(audit.add_argument_group("reading the file"))
    _add_output(audit.add_argument_group("output"))
    given = parser.parse_args(argv)
    if given.decision is None and given.score is None:
        audit.error("name the column to audit, with --decision or --score")
    if given.threshold is not None and (given.decision or given.score is None):
        audit.error("--threshold makes the decisions from --score, so it takes the place of --decision")
    if given.local_law_144 and len(given.groups) != 2:
        audit.error("--local-law-144 needs two columns as --groups: sex, and race or ethnicity")
    if given.local_law_144 and (
        given.controls or given.weights or given.reference or not given.intersectional
    ):
        audit.error(
            "--local-law-144 has its own comparisons: drop --controls, --weights, --reference, --overlapping"
        )
    return given


def _add_columns(group: argparse._ArgumentGroup) -> None:
    def add(flag: str, text: str, *, several: bool = False, required: bool = False) -> None:
        group.add_argument(
            flag, metavar="COLUMN", help=text, nargs="+" if several else None, required=required
        )

    add(
        "--groups",
        "such as sex and race: each is compared alone, and so are their intersections",
        several=True,
        required=True,
    )
    add("--decision", "what was decided, such as hired")
    add("--score", "a score or an amount, beside the decision or in its place")
    add("--label", "the true outcome, if it is known")
    add("--controls", "legitimate factors, such as grade, within which the groups are compared", several=True)
    add("--clusters", "an ID, if a person has several rows")
    add("--periods", "a date, which goes by month, or a label such as the quarter")
    add("--weights", "survey weights")


def _add_question(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add(
        "--pos-label",
        metavar="VALUE",
        help="the favourable decision; not needed for 0 and 1, or true and false",
    )
    add("--min-ratio", type=float, metavar="SHARE", help="the least impact ratio to accept, such as 0.8")
    add("--tolerance", type=float, metavar="SHARE", help="the largest gap to accept, such as 0.05")
    add(
        "--constraint",
        choices=["demographic_parity", "equalized_odds", "equal_opportunity", "false_positive_rate"],
        help="the rates whose gap counts",
    )
    add("--threshold", type=float, metavar="SCORE", help="select the rows whose --score is at least this")
    add(
        "--reference",
        nargs="+",
        metavar="GROUP",
        help="take ratios against this group: a value for each of --groups",
    )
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
    add(
        "--overlapping",
        dest="intersectional",
        action="store_false",
        help="compare each yes-or-no column with its complement",
    )
    add("--local-law-144", action="store_true", help="add the tables of New York City's rule")


def _add_reading(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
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
    add(
        "--detail",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "TEXT"),
        help="a line under the title, such as the auditor",
    )
