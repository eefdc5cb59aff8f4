"""What a report is made of. Every string in a block is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._charts import Chart
from ._table import Table, printable


@dataclass(frozen=True)
class Title:
    """The first block. The page adds the date and the package's version."""

    text: str
    subtitle: str = ""
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    """The finding. It opens the page, and ends the text, where a terminal leaves it in view."""

    finding: str
    status: str | None = None
    has_limits: bool = False

    @property
    def text(self) -> str:
        if self.status is None:
            return self.finding
        return f"{self.status.capitalize()}: {self.finding[0].lower()}{self.finding[1:]}"


class Figure(NamedTuple):
    """An overall figure, and a line that says how to read it."""

    name: str
    value: str
    context: str


@dataclass(frozen=True)
class Figures:
    """The overall figures, as cards or as lines."""

    figures: Sequence[Figure]


@dataclass(frozen=True)
class Note:
    """A remark on what stands above it."""

    text: str


@dataclass(frozen=True)
class Heading:
    """Opens a section of the page."""

    text: str


@dataclass(frozen=True)
class Charts:
    """Charts side by side, on the page only."""

    charts: Sequence[Chart]


@dataclass(frozen=True)
class Facts:
    """Named values, such as the settings, on the page only."""

    facts: Mapping[str, Any]


@dataclass(frozen=True)
class Listing:
    """Named texts that are too long for a table's cells."""

    caption: str
    entries: Mapping[str, str]


@dataclass(frozen=True)
class Method:
    """A paragraph for a reader who does not have the manual, on the page only."""

    text: str


@dataclass(frozen=True)
class Values:
    """Results at full precision, in the JSON only."""

    values: Mapping[str, Any]


Block = Title | Verdict | Figures | Table | Listing | Note | Heading | Charts | Facts | Method | Values


def retitled(blocks: Sequence[Block], title: str | None, details: Mapping[Any, Any] | None) -> list[Block]:
    """The blocks with a user's title above their own, and with the user's details."""
    if not isinstance(details, Mapping | None):
        raise TypeError(f"details must be a dict, such as {{'Auditor': 'A. Name'}}; got {details!r}.")
    own, *rest = blocks
    assert isinstance(own, Title)
    facts = {printable(name): " ".join(str(value).split()) for name, value in (details or {}).items()}
    return [Title(printable(title), own.text, facts) if title else Title(own.text, details=facts), *rest]


def with_section(blocks: Sequence[Block], section: Sequence[Block]) -> list[Block]:
    """The blocks with more between the summary and the first section."""
    first = next(i for i, block in enumerate(blocks) if isinstance(block, Heading))
    return [*blocks[:first], *section, *blocks[first:]]
