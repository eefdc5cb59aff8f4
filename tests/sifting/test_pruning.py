import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.stats import ortho_group

from sklearn_fairsift._maps import Pruning


@pytest.mark.parametrize(
    ("deviations", "n_kept"),
    [
        ([3, 0.9, 0.4], 2),
        ([0.3, 0.2, 0.1], 1),  # the first stays, however faint
        ([3, 0.9, 0.8], 3),
    ],
)
def test_which_directions_are_kept(deviations, n_kept):
    columns = hadamard(4)[:, 1:] * deviations  # uncorrelated, with exactly these standard deviations
    embedding = columns @ ortho_group.rvs(3, random_state=0) + 7
    pruning = Pruning.from_embedding(embedding, np.full(4, 0.25))
    projected = pruning.project(embedding)
    assert projected.std(axis=0) == pytest.approx([*deviations[:n_kept], *[0] * (3 - n_kept)])
    lost = np.square(pruning.prune(embedding) - embedding).sum(axis=1).mean()
    assert lost == pytest.approx(np.square(deviations[n_kept:]).sum())
