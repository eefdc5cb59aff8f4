"""The recipe of the sufficient-projection appendix (A.2, A.5.1 and A.10), written out in NumPy."""

import numpy as np
from sklearn.linear_model import LogisticRegression

#: The words kept in each group, of a GloVe vocabulary that has ``FULL_VOCABULARY`` words in ``glove.6B``.
TOP_WORDS = {"gender": 75_000, "race": 75_000, "religion": 30_000}
FULL_VOCABULARY = 400_000
#: The appendix gives neither the grid of directions nor the number of slices.
GRID = [1, 2, 3, 5, 10, 20, 30, 50, 75, 100, *range(150, 751, 50)]
N_SLICES = 100


def pms_directions(X, groups):
    """Algorithm 2 on a logistic regression's probabilities: every eigenvector as a column, largest first."""
    probabilities = LogisticRegression(max_iter=2000).fit(X, groups).predict_proba(X)
    # BERT's last step is a layer norm, which leaves one direction constant, so there is no true inverse.
    inverse = np.linalg.pinv(np.cov(X, rowvar=False), rcond=1e-10, hermitian=True)
    pooled = np.zeros_like(inverse)
    for probability in probabilities.T:
        slices = np.minimum(probability * N_SLICES, N_SLICES - 1).astype(int)
        for each in np.unique(slices):
            mean = inverse @ X[slices == each].mean(axis=0, dtype=np.float64)
            pooled += np.mean(slices == each) * np.outer(mean, mean)
    return np.linalg.eigh(pooled).eigenvectors[:, ::-1]


def max_rank(n_groups):
    """The most directions that the slices determine. Two groups' probabilities give the same slices."""
    return N_SLICES if n_groups == 2 else N_SLICES * n_groups


def without(directions):
    """The orthogonal projection that removes these orthonormal columns."""
    return lambda X: X - X @ directions @ directions.T
