"""What a report is made of. Every string in a block is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from .._data import Label
from ._charts import Chart
from ._format import printable
from ._table import ReportTable

MAX_VERDICT_SENTENCES = 2


@dataclass(frozen=True)
class Title:
    """The first block. The page adds the date and the package's version."""

    text: str
    subtitle: str = ""
    details: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Verdict:
    """The finding and its caveats. They open the page, and end the text, which a terminal leaves in view."""

    finding: str
    status: str | None = None
    caveats: Sequence[str] = ()
    #: Whether a caveat weakens a pass, which the page then says beside it.
    has_reservations: bool = False

    @classmethod
    def from_sentences(
        cls, findings: Sequence[str], caveats: Sequence[str], status: str | None = None
    ) -> Self:
        """The first findings make the verdict, and any others join the caveats."""
        leading = " ".join(findings[:MAX_VERDICT_SENTENCES])
        return cls(leading, status, [*findings[MAX_VERDICT_SENTENCES:], *caveats])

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

    facts: Mapping[str, object]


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
class JsonValues:
    """Results at full precision, in the JSON only."""

    values: Mapping[str, object]


Block = (
    Title | Verdict | Figures | ReportTable | Listing | Note | Heading | Charts | Facts | Method | JsonValues
)


def retitled(
    blocks: Sequence[Block], title: str | None, details: Mapping[Label, object] | None
) -> list[Block]:
    """The blocks with a user's title above their own, and with the user's details."""
    if not isinstance(details, Mapping | None):
        raise TypeError(f"details must be a dict, such as {{'Auditor': 'A. Name'}}; got {details!r}.")
    own, *rest = blocks
    assert isinstance(own, Title)
    facts = {printable(name): " ".join(str(value).split()) for name, value in (details or {}).items()}
    if not title:
        return [Title(own.text, details=facts), *rest]
    return [Title(printable(title), own.text, facts), *rest]


def with_section(blocks: Sequence[Block], section: Sequence[Block]) -> list[Block]:
    """The blocks with more between the summary and the first section."""
    first = next(i for i, block in enumerate(blocks) if isinstance(block, Heading))
    return [*blocks[:first], *section, *blocks[first:]]
