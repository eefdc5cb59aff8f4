"""audit_embedding against other classifiers of scikit-learn, on the same rows, wherever groups may hide."""

import warnings

import numpy as np
import pandas as pd
from _protocols import N_ERASER_ROWS, adult, biographies, print_table
from _word_vectors import GLOVE, gendered_ends, load_vectors
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize, scale

from sklearn_fairsift import EARTransformer, SUPProjector, audit_embedding

#: On this many rows, the standard error of a balanced accuracy is under 0.02.
N_ROWS = 1200
RIVALS = {
    "lasso": linear_model.SGDClassifier("log_loss", penalty="l1", alpha=0.01, random_state=0),
    "LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
    "QDA": discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.5),
    "Gaussian naive Bayes": naive_bayes.GaussianNB(),
    "Bernoulli naive Bayes": naive_bayes.BernoulliNB(),
    "1 neighbour": neighbors.KNeighborsClassifier(1),
    "15 neighbours by cosine": neighbors.KNeighborsClassifier(15, metric="cosine", weights="distance"),
    "quadratic SVM": svm.SVC(kernel="poly", degree=2, coef0=1, class_weight="balanced"),
    "whitened SVM": make_pipeline(PCA(0.999, whiten=True), svm.SVC(C=10)),
    "deep MLP": MLPClassifier((64, 64), max_iter=100, learning_rate_init=0.003, random_state=0),
    "tree": tree.DecisionTreeClassifier(min_samples_leaf=5, random_state=0),
    "random forest": ensemble.RandomForestClassifier(60, class_weight="balanced", random_state=0),
    "boosted trees": ensemble.HistGradientBoostingClassifier(max_iter=60, max_bins=63, random_state=0),
}


def edited(eraser, X, groups, n_fitted):
    """The first rows fit the eraser, and the last are edited."""
    eraser.fit(X[:n_fitted], sensitive_features=groups[:n_fitted])
    return eraser.transform(X[-N_ROWS:]), groups[-N_ROWS:]


def real_embeddings():
    """Each case's name, rows and groups."""
    gentle = EARTransformer(max_advantage=None, random_state=0)
    X, _, genders = biographies()
    yield "biographies after SUP", *edited(SUPProjector(), X, genders, N_ERASER_ROWS)
    yield "biographies after the gentle EAR", *edited(gentle, X, genders, N_ERASER_ROWS)
    X, is_male, (fit, train, test) = gendered_ends(*load_vectors(GLOVE))
    order = np.concatenate([fit, train, test])
    yield "GloVe after the gentle EAR", *edited(gentle, X[order], is_male[order], len(fit))
    table, _, sensitive = adult()
    X = scale(pd.get_dummies(table.drop(columns=sensitive)).to_numpy(float))
    yield "one-hot Adult after the gentle EAR", *edited(gentle, X, table["sex"].to_numpy(), n_fitted=5000)


def simulated_embeddings(n_fitted=3000):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_fitted + N_ROWS)
    noise = rng.normal(size=(len(groups), 128))
    X = np.maximum(noise, 0)
    X[:, :3] = np.abs(noise[:, :3]) * groups[:, None]
    yield "three of 128 rectified columns, after SUP", *edited(SUPProjector(), X, groups, n_fitted)

    groups = groups[:N_ROWS]
    noise = noise[:N_ROWS]
    signs = np.sign(noise[0])
    yield "scales that differ by 10% in 128 columns", noise * (1 + 0.1 * np.outer(groups, signs)), groups
    shifted = noise.copy()
    shifted[groups == 1, :2] += 0.7
    yield "a shift in 2 of 128 columns", shifted, groups
    yield "the signs of 2 of 40 columns", noise[:, :40], noise[:, :2].prod(axis=1) > 0
    yield "the signs of 3 of 8 columns", noise[:, :8], noise[:, :3].prod(axis=1) > 0
    squares = np.floor(1.5 * noise[:, :2])
    yield "a chequerboard in 2 of 6 columns", noise[:, :6], squares.sum(axis=1) % 2 == 0
    lengths = np.exp(rng.normal(size=(N_ROWS, 1)))
    topics = rng.integers(150, size=N_ROWS)
    centres = 0.6 * noise[::-1]
    yield "150 topics, at uneven lengths", lengths * normalize(noise + centres[topics]), topics % 2


def main():
    warnings.simplefilter("ignore")
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    rows = []
    for name, Z, groups in [*real_embeddings(), *simulated_embeddings()]:
        report = audit_embedding(FunctionTransformer(), Z, sensitive_features=groups, random_state=0)
        scores = {
            rival: cross_val_score(model, scale(Z), groups, cv=folds, scoring="balanced_accuracy").mean()
            for rival, model in RIVALS.items()
        }
        best = max(scores, key=scores.get)
        ours = {"Audit": report.probe_after, "Standard error": report.standard_error}
        rows.append({"Embedding": name, **ours, "Best rival": scores[best], "Which": best})
    print_table(f"Balanced accuracy on {N_ROWS} rows", rows)


if __name__ == "__main__":
    main()
