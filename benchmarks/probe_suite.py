"""audit_embedding against other classifiers of scikit-learn, on the same rows, wherever groups may hide."""

import warnings

import numpy as np
import pandas as pd
from _protocols import adult, biographies, print_table
from _word_vectors import gendered_ends, load_vectors
from sklearn import discriminant_analysis, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize, scale

from sklearn_fairsift import EARTransformer, SUPProjector, audit_embedding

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
    eraser.fit(X[:n_fitted], sensitive_features=groups[:n_fitted])
    return eraser.transform(X[-N_ROWS:]), groups[-N_ROWS:]


def embeddings():
    rng, gentle = np.random.default_rng(0), EARTransformer(max_advantage=None, random_state=0)
    X, _, genders = biographies()
    yield "biographies after SUP", edited(SUPProjector(), X, genders, 3800)
    yield "biographies after the gentle EAR", edited(gentle, X, genders, 3800)
    X, is_male, parts = gendered_ends(*load_vectors("glove_6b_50d"))
    yield (
        "GloVe after the gentle EAR",
        edited(gentle, X[np.concatenate(parts)], is_male[np.concatenate(parts)], 9000),
    )
    table, _, sensitive = adult()
    X = scale(pd.get_dummies(table.drop(columns=sensitive)).to_numpy(float))
    yield "one-hot Adult after the gentle EAR", edited(gentle, X, table["sex"].to_numpy(), 5000)

    groups, noise = rng.integers(2, size=3000 + N_ROWS), rng.normal(size=(3000 + N_ROWS, 128))
    X = np.maximum(noise, 0)
    X[:, :3] = np.abs(noise[:, :3]) * groups[:, None]
    yield "three of 128 rectified columns, after SUP", edited(SUPProjector(), X, groups, 3000)
    groups, noise = groups[:N_ROWS], noise[:N_ROWS]
    yield (
        "a spread 10% wider in 128 columns",
        (noise * (1 + 0.1 * groups[:, None] * np.sign(noise[0])), groups),
    )
    yield "a shift in 2 of 128 columns", (noise + 0.7 * np.outer(groups, np.arange(128) < 2), groups)
    yield "the signs of 2 of 40 columns", (noise[:, :40], noise[:, 0] * noise[:, 1] > 0)
    yield "the signs of 3 of 8 columns", (noise[:, :8], noise[:, :3].prod(axis=1) > 0)
    yield (
        "a chequerboard in 2 of 6 columns",
        (noise[:, :6], np.floor(1.5 * noise[:, :2]).sum(axis=1) % 2 == 0),
    )
    lengths = np.exp(rng.normal(size=(N_ROWS, 1)))
    topics = rng.integers(150, size=N_ROWS)
    yield (
        "150 topics, at uneven lengths",
        (lengths * normalize(noise + 0.6 * noise[::-1][topics]), topics % 2),
    )


def main():
    warnings.simplefilter("ignore")
    rows, folds = [], StratifiedKFold(4, shuffle=True, random_state=0)
    for name, (Z, groups) in embeddings():
        report = audit_embedding(FunctionTransformer(), Z, sensitive_features=groups, random_state=0)
        scores = pd.Series(
            {
                rival: cross_val_score(model, scale(Z), groups, cv=folds, scoring="balanced_accuracy").mean()
                for rival, model in RIVALS.items()
            }
        )
        ours = {"Audit": report.probe_after, "Its probe": report.probes["after"].idxmax()}
        rows.append({"Embedding": name, **ours, "Best rival": scores.max(), "Which": scores.idxmax()})
        print(rows[-1], flush=True)
    print_table(f"Balanced accuracy on {N_ROWS} rows", rows)


if __name__ == "__main__":
    main()
