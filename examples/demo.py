"""
Adult, without and with sifting
===============================

Train the same network twice on the Adult census data, and compare the two on rows that they never saw.
``make demo`` runs this.
"""

import numpy as np
from sklearn.model_selection import StratifiedKFold

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.datasets import load_adult
from sklearn_fairsift.metrics import max_equalized_odds_difference, mutual_information

X, y = load_adult(return_X_y=True)
# The other races have too few rows above 50,000 dollars for their error rates to be measured.
keep = X["race"].isin(["White", "Black"])
X, y = X[keep].drop(columns="fnlwgt"), y[keep].to_numpy()
groups = X[["sex", "race"]]

# %%
# Only 132 of these people are Black women above 50,000 dollars, so one test set would give a gap that is
# mostly noise. Three folds let every row be predicted once by a model that did not see it.
cells = groups["sex"] + groups["race"] + y.astype(str)
folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(X, cells))

print(f"Adult: {len(X):,} held-out rows, groups sex x race. The majority class scores {1 - y.mean():.3f}.\n")
print(f"{'':<18}{'accuracy':>10}{'equalized-odds gap':>22}{'mutual information given y':>30}")
for name, lambda_sift in [("without sifting", 0), ("with sifting", 1)]:
    predicted, leakage = np.empty_like(y), []
    for train, test in folds:
        model = IterativeSifting(sensitive_columns=["sex", "race"], lambda_sift=lambda_sift, random_state=0)
        predicted[test] = model.fit(X.iloc[train], y[train]).predict(X.iloc[test])
        embedding = model.transform(X.iloc[test])
        leakage.append(mutual_information(embedding, groups.iloc[test], y=y[test], random_state=0))
    gap = max_equalized_odds_difference(y, predicted, sensitive_features=groups)
    print(f"{name:<18}{np.mean(predicted == y):>10.3f}{gap:>22.3f}{np.mean(leakage):>25.3f} nats")
