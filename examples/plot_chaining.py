"""
Chaining two erasers under metadata routing
===========================================

After a step that encodes the table there is no column to name, so ``sensitive_columns`` cannot help. With
metadata routing, one ``sensitive_features`` argument reaches every step and scorer that needs it, and is
sliced with the folds.
"""

# %%
# The features leave sex out, but columns such as ``relationship`` stand in for it. ``SUPProjector`` removes
# what a linear model can read of it, and ``EARTransformer`` goes after the rest.
import matplotlib.pyplot as plt
import pandas as pd
import sklearn
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_fairsift import EARTransformer, SUPProjector
from sklearn_fairsift.datasets import load_adult

table = load_adult().frame.sample(16_000, random_state=0)
X, y, sex = table.drop(columns=["income", "fnlwgt", "sex"]), table["income"], table["sex"]

encode = make_column_transformer(
    (StandardScaler(), make_column_selector(dtype_include="number")),
    remainder=OneHotEncoder(min_frequency=0.02, handle_unknown="infrequent_if_exist", sparse_output=False),
)
sup = SUPProjector(constraint="equalized_odds")
# Hiding the groups in one-hot columns takes a larger edit than max_distortion allows by default.
ear = EARTransformer(constraint="equalized_odds", max_distortion=None, random_state=0)
classify = LogisticRegression(max_iter=1000)
pipelines = {
    "nothing removed": make_pipeline(encode, classify),
    "SUP": make_pipeline(encode, sup, classify),
    "SUP, then EAR": make_pipeline(encode, sup, ear, classify),
}

# %%
# The erasers and the scorers request the groups by default, so there is no ``set_fit_request`` to write. The
# second scorer probes what the classifier receives.
from sklearn_fairsift.metrics import make_equalized_odds_scorer, make_mutual_information_scorer

scoring = {
    "accuracy": "accuracy",
    "gap": make_equalized_odds_scorer(),
    "leakage": make_mutual_information_scorer(conditional=True),
}
split = ShuffleSplit(1, test_size=0.4, random_state=0)
with sklearn.config_context(enable_metadata_routing=True):
    results = {
        name: cross_validate(
            pipeline,
            X,
            y,
            params={"sensitive_features": sex},
            scoring=scoring,
            cv=split,
            return_estimator=True,
        )
        for name, pipeline in pipelines.items()
    }

# Scorers return the negative of a gap or a leakage, so that greater is better.
scores = {name: {key: abs(result[f"test_{key}"][0]) for key in scoring} for name, result in results.items()}
print(pd.DataFrame(scores).T.round(3))

# %%
# Equal group means, which is all that a linear eraser gives, need not narrow the gap, and in one-hot columns
# a tree finds what it leaves. ``EARTransformer`` notices that, and replaces the rows by prototypes.
#
# The held-out rows, as each classifier sees them. Neither ``transform`` nor ``predict`` needs the groups.
from sklearn_fairsift.inspection import EmbeddingDisplay

_, test = next(split.split(X))
fitted = {name: result["estimator"][0] for name, result in results.items()}
EmbeddingDisplay.from_estimator(fitted, X.iloc[test], sensitive_features=sex.iloc[test], random_state=0)
plt.show()
