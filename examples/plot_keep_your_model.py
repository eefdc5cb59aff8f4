"""
Keep your LightGBM model
========================

Wrap LightGBM in :class:`~sklearn_fairsift.FairClassifier` on the Adult census data, see what each tolerance
costs, and check the result on rows that the fit never saw.
"""

# %%
# The frame reaches LightGBM as it is, without the sensitive column, so its text columns become categories
# first.
import matplotlib.pyplot as plt
from lightgbm import LGBMClassifier

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.datasets import load_adult

X, y = load_adult(return_X_y=True)
X = X.drop(columns="fnlwgt").astype({name: "category" for name in X.select_dtypes(exclude="number")})
X_train, X_test, y_train, y_test = X[:32_561], X[32_561:], y[:32_561], y[32_561:]  # Adult's own split

trees = LGBMClassifier(n_estimators=50, n_jobs=1, verbose=-1)
model = FairClassifier(trees, sensitive_columns=["sex"], max_gap=0.03, random_state=0).fit(X_train, y_train)

# %%
# That one fit has also measured every other tolerance, on held-out rows.
from sklearn_fairsift.inspection import TradeoffDisplay

print(model.front_.round(3))
TradeoffDisplay.from_estimator(model)
plt.show()

# %%
# Neither model is given ``sex`` to predict. The adjusted one infers it from the other columns, and uses that
# inference to even out the error rates.
from sklearn_fairsift.metrics import fairness_gap

blind = X_test.drop(columns="sex")
models = {"LightGBM": trees.fit(X_train.drop(columns="sex"), y_train), "adjusted": model}
for name, fitted in models.items():
    gap = fairness_gap(y_test, fitted.predict(blind), sensitive_features=X_test["sex"])
    print(f"{name}: accuracy {fitted.score(blind, y_test):.3f}, gap {gap:.3f}")

# %%
# A model that is already fitted can be frozen. It is then adjusted on rows that it has never seen, here until
# women are selected at least four-fifths as often as men.
from sklearn.frozen import FrozenEstimator

from sklearn_fairsift.metrics import impact_ratio

frozen = FairClassifier(
    FrozenEstimator(trees),
    sensitive_columns=["sex"],
    constraint="demographic_parity",
    min_ratio=0.8,
    random_state=0,
).fit(X_test[:8000], y_test[:8000])
ratio = impact_ratio(frozen.predict(blind[8000:]), sensitive_features=X_test["sex"][8000:])
print(f"frozen: accuracy {frozen.score(blind[8000:], y_test[8000:]):.3f}, impact ratio {ratio:.2f}")
