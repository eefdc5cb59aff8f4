"""What the three erasers share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags, assert_all_finite

from .._base import FairTransformer
from .._data import (
    Codes,
    Floats,
    Label,
    NumericRows,
    Rows,
    Sample,
    Table,
    UserData,
    classes_needed,
    evenly_spaced,
    looks_continuous,
    row_slices,
)
from .._maps import EraserMap, LowRankEdit
from ._moments import ColumnSummary
from ._reference import N_REMEMBERED_ROWS, Reference

if TYPE_CHECKING:
    from ._torch_maps import TorchEraser

#: The output is dense, and the covariance is a square of this side whose eigenvectors take cubic time.
MAX_FEATURES = 10_000


class Eraser(FairTransformer):
    """Base of the erasers. A subclass fits some maps, and lists them in ``_maps``."""

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"group_probabilities": True}

    reference_: Reference | None

    def transform(self, X: UserData) -> UserData:
        """Edit the rows. The sensitive attributes are not needed.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_samples, n_features)
            The rows. A DataFrame may lack ``sensitive_columns``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            The edited columns of ``X``, less ``sensitive_columns``. ``SUPProjector`` turns a Dask array into
            another, lazily.
        """
        return self._edit_rows(self._rows(self._read_table(X)))

    def to_torch(self) -> "TorchEraser":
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
        from ._torch_maps import TorchEraser

        self._require_groups("to_torch")
        return TorchEraser.from_maps(self._maps(), self.n_features_in_, self._feature_indices().tolist())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _maps(self) -> list[EraserMap]:
        """The maps that ``transform`` applies, in order."""
        raise NotImplementedError

    def _edit_rows(self, rows: Rows) -> UserData:
        """The edited features, unless most are out of range. A lazy result is not checked."""
        edited = apply_maps(self._maps(), rows)
        if self.reference_ is not None and isinstance(edited, np.ndarray):
            self.reference_.check_range(rows, edited)
        return edited

    def _read_sample(self, X: UserData, y: UserData, sensitive_features: UserData, **options: Any) -> Sample:
        reason = None
        if self._criterion.needs_labels:
            reason = (
                f"constraint={self._criterion.name!r} compares the groups within the classes of y. Bin a "
                "continuous y, or use constraint='demographic_parity'."
            )
        with classes_needed(reason):
            sample = super()._read_sample(X, y, sensitive_features, **options)
        if looks_continuous(sample.labels, sample.classes) and not options.get("partial"):
            raise ValueError(
                f"y has {len(sample.classes)} distinct whole numbers, and looks continuous. {reason} If "
                "they are classes, pass them as text."
            )
        return sample

    def _rows(self, table: Table, columns: Codes | None = None) -> Rows:
        rows = super()._rows(table, columns)
        if rows.shape[1] > MAX_FEATURES:
            raise ValueError(
                f"X has {rows.shape[1]} features, and the limit is {MAX_FEATURES}, because the output is "
                f"dense. Put TruncatedSVD before {type(self).__name__}, to reduce them."
            )
        return rows

    def _feature_names(self, table: Table) -> list[Label]:
        """What a message calls each feature."""
        return [table.name(position) for position in self._feature_indices()]

    def _measure_reference(self, rows: Rows, columns: ColumnSummary) -> Reference | None:
        """The summary of the fitted rows, once the maps are fitted."""
        block = np.asarray(rows[evenly_spaced(len(rows), N_REMEMBERED_ROWS)], dtype=np.float64)
        changes = apply_maps(self._maps(), NumericRows(block)) - block
        return Reference.from_rows(rows, columns, float(np.sqrt(np.square(changes).sum(axis=1).mean())))


def apply_maps(maps: Sequence[EraserMap], rows: Rows) -> UserData:
    """The edited rows, in their own float type. NaN and infinity are refused."""
    first = maps[0]
    if isinstance(first, LowRankEdit):
        return rows.apply(first)
    edited = np.empty(rows.shape, dtype=rows.dtype)
    for part in row_slices(len(rows), max(first.work_width, rows.shape[1])):
        block = rows[part]
        if not np.isfinite(block).all():
            assert_all_finite(block, input_name="X")
        edited[part] = edit_block(maps, block)
    return edited


def edit_block(maps: Sequence[EraserMap], block: Floats) -> Floats:
    for each in maps:
        block = each(block)
    return block
