"""The four papers' estimators, with defaults, after each of scikit-learn's common transformers, with theirs.

Every pipeline goes through cross_validate with both scorers, on 300 and 3,000 rows of each table that has a
label. It must work, or its error must name a remedy, which is then applied inside the pipeline and must work.
Name some estimators, tables, transformers or sizes to run those only.
"""

import itertools
import re
import sys
import warnings

import numpy as np
import pandas as pd
from _protocols import data_dir, print_table
from sklearn import preprocessing
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import Pipeline

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift.metrics import make_equalized_odds_scorer, make_mutual_information_scorer

ESTIMATORS = SUPProjector, SAENeutralizer, EARTransformer, IterativeSifting
FOR_CATEGORIES = preprocessing.OneHotEncoder, preprocessing.OrdinalEncoder, preprocessing.TargetEncoder
FOR_NUMBERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.KBinsDiscretizer,
    preprocessing.PolynomialFeatures,
    PCA,
)
SIZES = 300, 3000
#: For each table, the rows that have a label, the label, the sensitive column, and the columns that are no
#: features.
TABLES = {
    "acs_excerpt_2019": ("PINCP > 0", "PINCP > 50000", "SEX", "PINCP PINCP_DECILE POVPIP PWGTP WGTP INDP"),
    "bank_marketing": (None, "y == 'yes'", "marital", "y duration"),
    "cps_2008_earnings": (None, "earnings > 20", "gender", "earnings"),
    "credit_default": (None, "default == 1", "SEX", "default"),
    "german_credit": (None, "`class-label` == 1", "sex", "class-label"),
    "hmda_high_priced": (None, "high_priced == 1", "black", "high_priced"),
    "jury_strikes": (
        "race in ['Black', 'White']",
        "struck_by == 'Struck by the state'",
        "race",
        "trial__id struck_by",
    ),
    "minneapolis_stops_2017": (
        "race in ['Black', 'White'] and personSearch.notna()",
        "personSearch == 'YES'",
        "race",
        "idNum date personSearch vehicleSearch",
    ),
    "nlswork_panel": ("race < 3 and union.notna()", "union == 1", "race", "idcode union"),
    "resume_callbacks": (None, "call == 'yes'", "ethnicity", "name call"),
}
#: A default encoder refuses a category that its fold lacks, so rarer ones than this are pooled.
MIN_CATEGORY_ROWS = 15


def load(name, n_rows):
    """Complete features, labels and groups of that many rows."""
    labelled, label, sensitive, others = TABLES[name]
    table = pd.read_csv(data_dir() / "tables" / f"{name}.csv.gz", na_values="N")
    table = table.query(labelled) if labelled else table
    table = table.sample(min(n_rows, len(table)), random_state=0).reset_index(drop=True)
    X = table.drop(columns=[sensitive, *others.split()]).dropna(axis=1, how="all")
    for column in X:
        if pd.api.types.is_numeric_dtype(X[column]) and X[column].nunique() > 8:
            X[column] = X[column].fillna(X[column].median()).astype(float)
        else:
            text = X[column].astype(object).fillna("missing").astype(str)
            is_common = text.map(text.value_counts()) >= MIN_CATEGORY_ROWS
            X[column] = text.where(is_common, text.mode()[0])
    return X, table.eval(label).to_numpy(int), table[sensitive]


def pipeline_of(X, transformer, estimator):
    """The transformer takes the columns of its kind. The others are scaled, or one-hot encoded."""
    numbers = X.select_dtypes("number").columns
    columns = make_column_transformer(
        (transformer() if transformer in FOR_NUMBERS else preprocessing.StandardScaler(), numbers),
        (
            transformer() if transformer in FOR_CATEGORIES else preprocessing.OneHotEncoder(),
            X.columns.drop(numbers),
        ),
    )
    steps = [("columns", columns), ("remedy", "passthrough"), ("fair", estimator(random_state=0))]
    if not is_classifier(estimator()):
        steps.append(("model", LogisticRegression()))
    return Pipeline(steps)


def remedy_in(message):
    """The change to the pipeline that an error names, if it names one."""
    if "QuantileTransformer" in message:
        return {"remedy": preprocessing.QuantileTransformer()}
    lifted = re.findall(r"(max_\w+)=None", message)
    return {f"fair__{lifted[-1]}": None} if lifted else {}


def attempt(pipeline, X, y, groups):
    """The remedies that it took, and the error that remained, if any."""
    X = X.assign(group=groups)  # for the scorers, since the first step drops it
    scoring = {
        "gap": make_equalized_odds_scorer(sensitive_columns=["group"]),
        "leakage": make_mutual_information_scorer(sensitive_columns=["group"]),
    }
    folds = list(StratifiedKFold(2, shuffle=True, random_state=0).split(X, y))
    remedies = {}
    while True:
        try:
            model = clone(pipeline).set_params(**remedies)
            params = {"fair__sensitive_features": groups}
            scores = cross_validate(
                model, X, y, cv=folds, scoring=scoring, params=params, error_score="raise"
            )
        except (TypeError, ValueError) as error:
            remedy = remedy_in(str(error))
            if remedy.keys() <= remedies.keys():
                return remedies, str(error)
            remedies |= remedy
        else:
            is_finite = np.isfinite([scores["test_gap"], scores["test_leakage"]]).all()
            return remedies, None if is_finite else "A score is not finite."


def chosen(options, words):
    named = [option for option in options if str(getattr(option, "__name__", option)) in words]
    return named or options


def main(words):
    warnings.simplefilter("ignore")
    results = []
    for table, n_rows in itertools.product(chosen(TABLES, words), chosen(SIZES, words)):
        X, y, groups = load(table, n_rows)
        transformers = chosen(FOR_CATEGORIES + FOR_NUMBERS, words)
        for transformer, estimator in itertools.product(transformers, chosen(ESTIMATORS, words)):
            remedies, error = attempt(pipeline_of(X, transformer, estimator), X, y, groups)
            outcome = "Fails" if error else "Works after its remedy" if remedies else "Works"
            results.append({"Estimator": estimator.__name__, "outcome": outcome})
            if remedies or error:
                print(
                    table, n_rows, transformer.__name__, estimator.__name__, remedies, error or "", flush=True
                )
    results = pd.DataFrame(results)
    counts = pd.crosstab(results["Estimator"], results["outcome"])
    counts = counts.reindex(columns=["Works", "Works after its remedy", "Fails"], fill_value=0)
    print_table("Pipelines", counts.reset_index().to_dict("records"))


if __name__ == "__main__":
    main(sys.argv[1:])
