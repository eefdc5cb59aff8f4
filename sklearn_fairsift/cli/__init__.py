"""The ``fairsift`` command. Nothing heavy is imported until its arguments have been read."""

import sys
import warnings
from collections.abc import Sequence

from ..exceptions import FairsiftWarning
from ._arguments import as_flags, parse_arguments

#: The exit status for each status of an audit. None means that there was no requirement.
_EXIT_STATUS = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}
#: As argparse exits for a wrong command line.
_ERROR = 2


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    arguments = parse_arguments(argv)
    try:
        from ._audit import run_audit

        with warnings.catch_warnings(record=True, action="always", category=FairsiftWarning) as caught:
            text, status = run_audit(arguments)
        notes = [str(each.message) for each in caught if issubclass(each.category, FairsiftWarning)]
        for message in dict.fromkeys(notes):
            print(f"fairsift: note: {as_flags(message)}", file=sys.stderr)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    except Exception as error:  # uncaught, it would exit with 1, which means that the audit failed
        print(f"fairsift: error: {as_flags(str(error) or type(error).__name__)}", file=sys.stderr)
        return _ERROR
    return _EXIT_STATUS[status]
