"""The ways to show a report, for any class that lists its blocks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._data import Label
from ._blocks import Block, Verdict, retitled
from ._html import render_html
from ._json import render_json
from ._text import render_text


class Report(ABC):
    """It prints as text, shows itself in a notebook, and can be saved as a page or as JSON."""

    @abstractmethod
    def _verdict(self) -> Verdict: ...

    @abstractmethod
    def _blocks(self) -> list[Block]:
        """The content, from its :class:`Title` on."""

    @property
    def verdict(self) -> str:
        """The finding, in words."""
        return self._verdict().text

    @property
    def caveats(self) -> list[str]:
        """What else bears on the verdict, a sentence each."""
        return list(self._verdict().caveats)

    def to_dict(self) -> dict[str, Any]:
        """Give the verdict and every attribute as plain JSON values.

        NaN becomes None. A table becomes a list of rows, each with its group or other index under ``"name"``.

        Returns
        -------
        dict
            Ready for ``json.dump``.
        """
        return render_json(self._blocks())

    def to_html(
        self,
        path: str | Path | None = None,
        *,
        title: str | None = None,
        details: Mapping[Label, object] | None = None,
    ) -> str:
        """Render the report as one self-contained page, with no script and nothing to fetch.

        The page states today's date, the package's version and the settings.

        Parameters
        ----------
        path : str or path, default=None
            If given, the page is also written there.
        title : str, default=None
            The page's title. None describes the rows.
        details : dict, default=None
            Facts to list under the title, such as the auditor, the tool and the source of the data.

        Returns
        -------
        str
            The page.
        """
        page = render_html(retitled(self._blocks(), title, details))
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return render_html(self._blocks(), whole_page=False)

    def __repr__(self) -> str:
        return render_text(self._blocks())
