"""
With fairlearn's MetricFrame
============================

The estimators take ``sensitive_features`` as fairlearn's do, and their predictions go into its tools as they
are. This compares the two constraints on the Adult census data. It needs ``fairlearn``.
"""

# %%
# Four groups: sex by race, for the two races that have enough high earners to measure. Even so the smallest
# cell has 132 rows, so every row gets an out-of-fold prediction and counts.
import matplotlib.pyplot as plt
import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.datasets import load_adult

table = load_adult().frame.query("race in ['White', 'Black']")
X, y = table.drop(columns=["income", "fnlwgt", "sex", "race"]), table["income"]
groups = table[["sex", "race"]]
folds = StratifiedKFold(3, shuffle=True, random_state=0)

models = {
    "ordinary": IterativeSifting(lambda_sift=0, random_state=0),
    "equalized odds": IterativeSifting(constraint="equalized_odds", random_state=0),
    "demographic parity": IterativeSifting(constraint="demographic_parity", random_state=0),
}
predictions = {
    name: cross_val_predict(model, X, y, cv=folds, params={"sensitive_features": groups})
    for name, model in models.items()
}

# %%
# ``MetricFrame`` splits any metric by group.
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import accuracy_score

rates = {"TPR": true_positive_rate, "FPR": false_positive_rate, "selection rate": selection_rate}
frames = {
    name: MetricFrame(metrics=rates, y_true=y, y_pred=predicted, sensitive_features=groups)
    for name, predicted in predictions.items()
}

figure, axes = plt.subplots(1, 3, figsize=(10, 4), sharey=True, layout="constrained")
for rate, ax in zip(rates, axes, strict=True):
    by_model = pd.DataFrame({name: frame.by_group[rate] for name, frame in frames.items()})
    by_model.plot.barh(ax=ax, title=rate, legend=False)
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
plt.show()

# %%
# Equalized odds narrows the differences in TPR and FPR, and demographic parity the one in selection rate.
# The groups' base rates differ, so no useful model can close all three. The larger of the first two is this
# package's gap.
from sklearn_fairsift.metrics import max_equalized_odds_difference

summary = pd.DataFrame({name: frame.difference() for name, frame in frames.items()}).T
for name, predicted in predictions.items():
    summary.loc[name, "gap"] = max_equalized_odds_difference(y, predicted, sensitive_features=groups)
    summary.loc[name, "accuracy"] = accuracy_score(y, predicted)
print(summary.round(3))
