"""The result of an audit."""

from typing import Any

from . import _html, _markup, _wording
from ._findings import Findings


class AuditReport(Findings):
    """What :func:`~sklearn_fairsift.audit` found. It prints as text, and shows itself in a notebook.

    Attributes
    ----------
    model_name : str
        The name of the model's class.
    accuracy : float
        The share of rows predicted rightly.
    majority_rate : float
        The accuracy of always predicting the most common class.
    balanced_accuracy : float
        The mean, over the classes, of the share of their rows predicted rightly.
    threshold : float or None
        The score at which the model decides, if it has a threshold of its own.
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
    left_out : list
        The groups with a rate that the gap does not cover, because it rests on too few rows or on none.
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

    @property
    def verdict(self) -> str:
        """The finding, and what limits it, in words."""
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
        return _markup.document(_wording.title(self), _html.fragment(self), path)

    def _repr_html_(self) -> str:
        return _html.fragment(self)

    def __repr__(self) -> str:
        return _wording.as_text(self)
