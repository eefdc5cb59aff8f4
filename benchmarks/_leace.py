"""concept-erasure's LEACE, with its defaults, on NumPy arrays."""

import numpy as np
import torch
from concept_erasure import LeaceEraser


def fit_leace(X, groups):
    """A function that erases the groups from rows. Neither step copies its input."""
    codes = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
    eraser = LeaceEraser.fit(torch.from_numpy(X), torch.nn.functional.one_hot(codes))
    return lambda rows: eraser(torch.from_numpy(rows)).numpy()
