"""What the three erasers share."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base import FairTransformer
from .._data import Codes, Floats, MappedRows, NumericRows, PickedRows, Rows, Sample, Table
from .._maps import LowRankEdit
from .._validation import warn
from ..exceptions import OutOfRangeWarning
from ._extremes import Extremes
from ._reference import Reference

#: Under this share of copies changes no fit by much, so the rows are then read in their own order.
_FEW_COPIES = 0.01


class Eraser(FairTransformer):
    """Base of the erasers. One whose map ends in a low-rank edit keeps that in ``_linear_edit``.

    A subclass with other maps lists them in ``_maps``, and its ``fit`` ends with ``_remember``.
    """

    #: None also for a model that was saved without one.
    reference_: Reference | None = None

    def to_torch(self) -> Any:
        """Get the fitted edit as a torch module.

        Returns
        -------
        torch.nn.Module
            It computes ``transform`` on the last axis of a tensor, which may lack ``sensitive_columns``, and
            passes gradients. Its output has the type of its input. It holds float64 buffers and no
            parameters, and follows ``.to(...)``. It does not check for NaN or for rows out of range.

        See Also
        --------
        sklearn_fairsift.text.with_eraser : Put the module inside a model.
        """
        self._require_groups("to_torch")
        from ._torch_maps import TorchEraser

        return TorchEraser.of(self._maps(), self.n_features_in_, self._feature_indices().tolist())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _maps(self) -> list[Any]:
        """The maps of ``sklearn_fairsift._maps`` that ``transform`` applies, in order."""
        return [self._linear_edit]

    def _apply(self, rows: Rows) -> Any:
        """The edited rows."""
        maps = self._maps()
        if isinstance(maps[0], LowRankEdit):
            return rows.apply(maps[0])

        def edit(block: Floats) -> Floats:
            for each in maps:
                block = each(block)
            return block

        return MappedRows(rows, edit, maps[0].work_width).to_array(rows.dtype)

    def _apply_and_check(self, rows: Rows) -> Any:
        """The edited rows, unless most are out of range. A lazy result is not checked."""
        edited = self._apply(rows)
        reference = self.reference_ if isinstance(edited, np.ndarray) else None
        if excess := reference and reference.excess(rows, edited):
            message = (
                f"About {excess.share:.0%} of these rows lie far from the rows of fit, and their edit is "
                f"{excess.factor:.3g} times as large as a large one was there. Check that they come from the "
                "same encoder and scaling, with no code such as -999, or fit on rows like them."
            )
            if excess.is_general:
                raise ValueError(message)
            warn(message, OutOfRangeWarning)
        return edited

    def _remember(self, rows: Rows, earlier: Reference | None = None) -> None:
        """Summarise the fitted rows. Distributed ones are not read again for that."""
        self.reference_ = None
        if isinstance(rows, NumericRows):
            self.reference_ = Reference.measure(rows, lambda block: self._apply(NumericRows(block)), earlier)

    @property
    def _linear_edit(self) -> LowRankEdit:
        return LowRankEdit(self.center_, self.components_, self.patterns_, self.erased_features_)

    @_linear_edit.setter
    def _linear_edit(self, edit: LowRankEdit) -> None:
        self.center_, self.erased_features_ = edit.center, edit.erased
        self.components_, self.patterns_ = edit.filters, edit.patterns

    def _find_extremes(
        self, table: Table, rows: Rows, variances: Floats, weights: Floats | None = None
    ) -> Extremes | None:
        positions = self._feature_indices()
        return Extremes.find(rows, variances, weights, lambda j: table.name(positions[j]))


def distinct_rows(sample: Sample, rows: Rows, *per_row: Any) -> tuple[Sample, Rows, Codes]:
    """The sample and its features with copies as weights, so that the two train alike, and their positions.

    The weights add up to the number of unweighted rows that they are worth.
    """
    if sample.weights is None and sample.duplicates.max() + 1 > (1 - _FEW_COPIES) * len(sample):
        return sample, rows, np.arange(len(sample))
    rows.check_finite()
    first, weights = sample.distinct(*per_row)
    merged = replace(sample, table=None, clusters=sample.cv_groups).take(first)
    return replace(merged, weights=weights / np.mean(weights**2)), PickedRows(rows, first), first
