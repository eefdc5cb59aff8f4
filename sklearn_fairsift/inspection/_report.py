"""The result of an audit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from . import _html, _wording


class Comparison(NamedTuple):
    """Two groups, and the rate (``"tpr"`` or ``"fpr"``) of the class in which they differ."""

    rate: str
    label: Any
    higher: Any
    lower: Any


@dataclass(frozen=True, repr=False, eq=False)
class AuditReport:
    """What :func:`~sklearn_fairsift.audit` found. It prints as text, and shows itself in a notebook.

    Attributes
    ----------
    model_name : str
        The name of the model's class.
    accuracy : float
        The share of rows predicted rightly.
    majority_rate : float
        The accuracy of always predicting the most common class.
    gap : float
        The maximum equalized-odds difference. NaN if no two groups can be compared.
    gap_interval : tuple of float
        A 95% interval for the true gap. It starts at 0 unless some difference is more than noise.
    chance_gap : float
        The median gap that a perfectly fair model would show with cells of these sizes.
    gap_pair : named tuple or None
        What sets the gap: the ``rate`` (``"tpr"`` or ``"fpr"``), the class ``label``, and the groups with
        the ``higher`` and the ``lower`` value.
    established_pair : named tuple or None
        The same for the interval's lower end, or None if that is 0. Where a small cell sets the gap, this
        is often another pair.
    leakage : float or None
        What fresh probes read about the groups from the embedding, given the label, in nats. The embedding
        is the output of ``transform``, or what the last step of a Pipeline receives. None if there is none.
    max_leakage : float
        The leakage of an embedding that gives every row's group away.
    by_class : dict of DataFrame
        For each class, taken as the positive one, a table like ``by_group``.
    pos_label : label
        The class that ``by_group`` takes as the positive one.
    min_cell_size : int
        Rates that rest on fewer rows were left out of the gap.
    """

    model_name: str
    accuracy: float
    majority_rate: float
    gap: float
    gap_interval: tuple[float, float]
    chance_gap: float
    gap_pair: Comparison | None
    established_pair: Comparison | None
    leakage: float | None
    max_leakage: float
    by_class: dict[Any, pd.DataFrame]
    pos_label: Any
    min_cell_size: int
    _why_no_leakage: str

    @property
    def by_group(self) -> pd.DataFrame:
        """A DataFrame with a row for each group, and ``pos_label`` as the positive class.

        Its columns are ``count``, ``positives``, ``negatives``, ``accuracy``, ``selection_rate``, ``tpr``
        and ``fpr``, the ends of their 95% intervals (``tpr_low``, ``tpr_high``, ``fpr_low``, ``fpr_high``),
        and ``small``, which is true where a rate rests on under 30 rows.
        """
        return self.by_class[self.pos_label]

    @property
    def verdict(self) -> str:
        """The finding, in one sentence."""
        return _wording.verdict(self)

    def to_html(self, path: Any = None) -> str:
        """Render the report as one self-contained page, with no script and nothing to fetch.

        Parameters
        ----------
        path : str or path, default=None
            If given, the page is also written there.

        Returns
        -------
        str
            The page.
        """
        page = _html.page(self)
        if path is not None:
            Path(path).write_text(page, encoding="utf-8")
        return page

    def _repr_html_(self) -> str:
        return _html.fragment(self)

    def __repr__(self) -> str:
        return _wording.as_text(self)
