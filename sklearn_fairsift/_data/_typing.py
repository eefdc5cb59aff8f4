"""Names for the kinds of array that the package passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Singles: TypeAlias = NDArray[np.float32]
#: Positions of rows, or the code of each row's class, group or other level.
Codes: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
#: An array whose type follows the user's data.
AnyArray: TypeAlias = NDArray[Any]
#: What selects rows: a slice, or their positions.
RowIndex: TypeAlias = slice | Codes
#: An argument as the user passed it: a list, an array, a tensor, or a series or frame of any library.
UserData: TypeAlias = Any
#: A class, a group or a column's name: text, a number, or a tuple of those.
Label: TypeAlias = Any
