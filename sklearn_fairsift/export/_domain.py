"""What a model knows of one input column. Each step adds to it as it is converted."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._data import Floats, Label

#: From here on, float32 cannot hold every whole number.
MAX_WHOLE_FLOAT32 = 2**24
#: Steps of this share of a column's range can carry 0.1% of its rows over one of a booster's 255 splits, or
#: move a smooth model's output by 1e-4.
MAX_RELATIVE_SPACING = 1e-5
#: Boosters write "every number goes left" as a split beyond this.
MAX_POINT = 1e30


@dataclass(eq=False)
class Domain:
    """The values that are worth trying in a column. ``sample`` is the column of ``X_sample``."""

    name: Label
    sample: pd.Series
    is_text: bool
    #: Numbers that show where its values lie, such as splits and means.
    points: list[float] = field(default_factory=list)
    #: Numbers to be tried exactly, such as a value on a split.
    probes: list[float] = field(default_factory=list)
    categories: list[Label] = field(default_factory=list)
    #: An encoder tells None from NaN.
    missing: Label = np.nan
    takes_unseen: bool = True

    @property
    def is_integer(self) -> bool:
        return self.sample.dtype.kind in "iu"

    @property
    def sample_texts(self) -> list[str]:
        """The texts that ``X_sample`` holds or, in their order, that its type declares."""
        if isinstance(self.sample.dtype, pd.CategoricalDtype):
            return [str(category) for category in self.sample.dtype.categories]
        return [str(value) for value in self.sample.dropna().unique()] if self.is_text else []

    @property
    def known_numbers(self) -> Floats:
        """The sorted points. Where the model gave none, the numbers of ``X_sample`` have to do."""
        numbers = np.array(self.points or self.categories or self.sample.dropna(), dtype=np.float64)
        numbers = np.unique(numbers[np.abs(numbers) < MAX_POINT])
        return numbers if len(numbers) else np.zeros(1)

    @property
    def is_coarse_in_float32(self) -> bool:
        """Whether rounding to float32 could matter to a model."""
        if self.is_text or self.sample.dtype in (bool, np.float32):
            return False
        numbers = self.known_numbers
        largest = np.abs(numbers).max()
        if largest >= MAX_WHOLE_FLOAT32:
            return True
        spacing = np.spacing(np.float32(largest))
        return not self.is_integer and bool(spacing > MAX_RELATIVE_SPACING * (np.ptp(numbers) or 1))
