"""What a fitted classifier keeps besides its weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._data import Encoding, NumberCodes, RawEncoding, SparseEncoding, TableEncoding
from .._saving import Saved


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
