"""The best of scikit-learn's own classifiers at reading the groups. None of them is this package's code."""

import warnings

from _protocols import distortion
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

_TREES = HistGradientBoostingClassifier(random_state=0)
#: Each kind's figure is the best of its classifiers.
PROBES = {
    "Linear": [LogisticRegression(max_iter=1000), LinearDiscriminantAnalysis()],
    "Quadratic": [QuadraticDiscriminantAnalysis(reg_param=shrinkage) for shrinkage in (0.3, 0.7)],
    "MLP": [MLPClassifier((128,), max_iter=1000, random_state=0)],
    "SVM": [SVC()],
    "Trees": [_TREES, make_pipeline(PCA(50, random_state=0), _TREES)],
}


def probe_accuracy(probes, Z, groups, train, test):
    """The best accuracy of these classifiers on the standardised rows."""
    Z = StandardScaler().fit(Z[train]).transform(Z).astype(float)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = [clone(probe).fit(Z[train], groups[train]) for probe in probes]
    return max(probe.score(Z[test], groups[test]) for probe in fitted)


def erasure_figures(X, Z, groups, train, test, kinds=PROBES):
    """What these kinds of probe read from Z, which is the edit of X, and the edit's distortion."""
    accuracies = {kind: probe_accuracy(PROBES[kind], Z, groups, train, test) for kind in kinds}
    return {
        "linear probe": accuracies["Linear"],
        "best probe": max(accuracies.values()),
        "distortion": distortion(X[test], Z[test]),
    }
