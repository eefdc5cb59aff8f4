"""
Which lambda do I ship?
=======================

Search ``lambda_sift`` in a Pipeline on the Adult census data, take the most accurate model whose gap is
acceptable, and audit it on rows that the search never saw.
"""

# %%
# The table goes in as it comes, with strings and missing values. The first step only drops the survey's
# sampling weight, which says nothing about a person.
import matplotlib.pyplot as plt
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_fairsift import IterativeSifting, audit
from sklearn_fairsift.datasets import load_adult

X, y = load_adult(return_X_y=True)
X_train, X_test, y_train, y_test = X[:32_561], X[32_561:], y[:32_561], y[32_561:]  # Adult's own split

columns = ColumnTransformer(
    [("weight", "drop", ["fnlwgt"])], remainder="passthrough", verbose_feature_names_out=False
).set_output(transform="pandas")
sifting = IterativeSifting(sensitive_columns=["sex"], random_state=0)
pipeline = Pipeline([("columns", columns), ("sifting", sifting)])

# %%
# Each candidate is scored twice, and the ``refit`` rule chooses by both scores.
from sklearn_fairsift.inspection import TradeoffDisplay
from sklearn_fairsift.metrics import make_equalized_odds_scorer
from sklearn_fairsift.model_selection import most_accurate_within

search = GridSearchCV(
    pipeline,
    {"sifting__lambda_sift": [0, 0.1, 0.3, 1, 3]},
    scoring={"accuracy": "accuracy", "fairness": make_equalized_odds_scorer(sensitive_columns=["sex"])},
    refit=most_accurate_within(0.05),
    cv=2,
).fit(X_train, y_train)

TradeoffDisplay.from_estimator(search)
plt.show()

# %%
# The winner was chosen on the folds, so its figures there flatter it. The test rows give honest ones, here
# beside those of an ordinary network.
from sklearn.base import clone

from sklearn_fairsift.inspection import GroupRatesDisplay

ordinary = clone(pipeline).set_params(sifting__lambda_sift=0).fit(X_train, y_train)
models = {"ordinary": ordinary, "chosen": search}
GroupRatesDisplay.from_estimator(models, X_test, y_test, sensitive_features=X_test["sex"])
plt.show()

# %%
# The audit says whether what is left is more than noise. ``report.to_html("audit.html")`` saves it.
report = audit(search, X_test, y_test, sensitive_features=X_test["sex"], random_state=0)
print(report)
