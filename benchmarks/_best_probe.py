"""The best of scikit-learn's own classifiers at reading the groups. None of them is this package's code."""

import warnings

from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

TREES = HistGradientBoostingClassifier(random_state=0)
#: Each kind's figure is the best of its classifiers.
PROBES = {
    "Linear": [LogisticRegression(max_iter=1000), LinearDiscriminantAnalysis()],
    "Quadratic": [QuadraticDiscriminantAnalysis(reg_param=shrinkage) for shrinkage in (0.3, 0.7)],
    "MLP": [MLPClassifier((128,), max_iter=1000, random_state=0)],
    "SVM": [SVC()],
    "Trees": [TREES, make_pipeline(PCA(50, random_state=0), TREES)],
}


def probe_scores(Z, groups, train, test, kinds=PROBES):
    """Each kind's accuracy on the standardised rows, the best of them, and that of 15 nearest neighbours."""
    Z = StandardScaler().fit(Z[train]).transform(Z).astype(float)

    def score(model):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return clone(model).fit(Z[train], groups[train]).score(Z[test], groups[test])

    scores = {kind: max(map(score, PROBES[kind])) for kind in kinds}
    return scores | {"Best": max(scores.values()), "Vote": score(KNeighborsClassifier(15))}
