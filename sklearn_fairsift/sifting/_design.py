"""What a fitted classifier keeps besides its weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import (
    Encoding,
    NumberCodes,
    RawEncoding,
    Sample,
    SparseEncoding,
    Table,
    TableEncoding,
    fit_encoding,
)
from .._saving import Saved
from .._validation import draw_seed
from ._entries import repeats_of
from ._parameters import declared_categories

#: A weighted table of up to this many values is copied, so that its encoding is that of its repeated rows.
_MOST_COPIED_VALUES = 2**24


@dataclass(frozen=True)
class Design(Saved, kind="sifting_design"):
    """How rows are read, and the shapes and seed from which the networks can be built again."""

    encoding: Encoding
    hidden_layer_sizes: list[int]
    n_components: int
    n_classes: int
    needs_sensitive: bool
    seed: int

    @classmethod
    def fit(cls, estimator: Any, sample: Sample, used: Any) -> "Design":
        """The design that the estimator's parameters ask for, on the ``used`` columns of the sample."""
        table, is_custom = sample.X, estimator.encoder is not None
        declared = declared_categories(table, estimator.categorical_features)
        if sample.weights is not None:
            repeats, _ = repeats_of(sample)
            size = table.native.size if table.is_sparse else np.prod(table.shape)
            if size * len(repeats) / len(table) <= _MOST_COPIED_VALUES:
                table = Table(table.take(repeats), allow_nd=is_custom)
        return cls(
            fit_encoding(table, used, declared, estimator.sensitive_indices_, estimator.n_bins, is_custom),
            hidden_layer_sizes=[int(size) for size in np.atleast_1d(estimator.hidden_layer_sizes)],
            n_components=int(estimator.n_components),
            n_classes=len(sample.classes),
            needs_sensitive=not estimator.filter_input,
            seed=draw_seed(estimator.random_state),
        )

    @classmethod
    def from_format_1(cls, design: dict[str, Any]) -> "Design":
        """That format has dicts, cuts only a table's values, and does not count missing ones."""
        plan = design["input"]
        encoding: Encoding
        if plan["kind"] == "raw":
            encoding = RawEncoding(plan["columns"], plan["row_shape"])
        elif plan["kind"] == "sparse":
            encoding = SparseEncoding(plan["columns"], plan["scale"], plan["token_counts"], clip=np.inf)
        else:
            may_be_missing = np.isinf(plan["scale"]) | np.isin(np.arange(len(plan["mean"])), plan["flagged"])
            kept = {name: plan[name] for name in ("mean", "scale", "flagged", "binned", "edges", "bin_means")}
            numbers = NumberCodes(missing_shares=may_be_missing * 1.0, clip=6.0, **kept)
            categories = plan["categorical"], plan["categories"], plan["token_counts"]
            encoding = TableEncoding(plan["numeric"], numbers, [], *categories)
        return cls(encoding, **{name: value for name, value in design.items() if name != "input"})
