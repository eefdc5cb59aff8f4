"""The four papers' estimators, with defaults, after each of scikit-learn's common transformers, with theirs.

Every pipeline goes through cross_validate with both scorers, on 300 and 3,000 rows of each table that has a
label. It must work, or its error must name a remedy, which is then applied inside the pipeline and must work.
Name some estimators, tables, transformers or sizes to run those only.
"""

import itertools
import re
import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from _protocols import print_table, read_table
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
#: A default encoder refuses a category that its fold lacks, so rarer ones than this are pooled.
MIN_CATEGORY_ROWS = 15
#: A column of numbers with no more values than this is taken for codes.
MAX_CODES = 8


class Source(NamedTuple):
    """``label`` and ``labelled`` are pandas expressions, for the label and for the rows that have one."""

    label: str
    sensitive: str
    not_features: str
    labelled: str | None = None


SOURCES = {
    "acs_excerpt_2019": Source(
        "PINCP > 50000", "SEX", "PINCP PINCP_DECILE POVPIP PWGTP WGTP INDP", labelled="PINCP > 0"
    ),
    "bank_marketing": Source("y == 'yes'", "marital", "y duration"),
    "cps_2008_earnings": Source("earnings > 20", "gender", "earnings"),
    "credit_default": Source("default == 1", "SEX", "default"),
    "german_credit": Source("`class-label` == 1", "sex", "class-label"),
    "hmda_high_priced": Source("high_priced == 1", "black", "high_priced"),
    "jury_strikes": Source(
        "struck_by == 'Struck by the state'",
        "race",
        "trial__id struck_by",
        labelled="race in ['Black', 'White']",
    ),
    "minneapolis_stops_2017": Source(
        "personSearch == 'YES'",
        "race",
        "idNum date personSearch vehicleSearch",
        labelled="race in ['Black', 'White'] and personSearch.notna()",
    ),
    "nlswork_panel": Source("union == 1", "race", "idcode union", labelled="race < 3 and union.notna()"),
    "resume_callbacks": Source("call == 'yes'", "ethnicity", "name call"),
}


def load(name, n_rows):
    """Complete features, labels and groups of that many rows."""
    source = SOURCES[name]
    table = read_table(name, na_values="N")
    if source.labelled:
        table = table.query(source.labelled)
    table = table.sample(min(n_rows, len(table)), random_state=0).reset_index(drop=True)
    X = table.drop(columns=[source.sensitive, *source.not_features.split()]).dropna(axis=1, how="all")
    for column in X:
        if pd.api.types.is_numeric_dtype(X[column]) and X[column].nunique() > MAX_CODES:
            X[column] = X[column].fillna(X[column].median()).astype(float)
        else:
            text = X[column].astype(object).fillna("missing").astype(str)
            is_common = text.map(text.value_counts()) >= MIN_CATEGORY_ROWS
            X[column] = text.where(is_common, text.mode()[0])
    return X, table.eval(source.label).to_numpy(int), table[source.sensitive]


def pipeline_of(X, transformer, estimator):
    """The transformer takes the columns of its kind. The others are scaled, or one-hot encoded."""
    numbers = X.select_dtypes("number").columns
    for_numbers = transformer if transformer in FOR_NUMBERS else preprocessing.StandardScaler
    for_categories = transformer if transformer in FOR_CATEGORIES else preprocessing.OneHotEncoder
    columns = make_column_transformer((for_numbers(), numbers), (for_categories(), X.columns.drop(numbers)))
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
        # A default TargetEncoder shuffles with the global generator.
        np.random.seed(0)  # noqa: NPY002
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


def outcome_of(remedies, error):
    if error:
        return "Fails"
    return "Works after its remedy" if remedies else "Works"


def main(words):
    warnings.simplefilter("ignore")
    results = []
    for table, n_rows in itertools.product(chosen(SOURCES, words), chosen(SIZES, words)):
        X, y, groups = load(table, n_rows)
        transformers = chosen(FOR_CATEGORIES + FOR_NUMBERS, words)
        for transformer, estimator in itertools.product(transformers, chosen(ESTIMATORS, words)):
            remedies, error = attempt(pipeline_of(X, transformer, estimator), X, y, groups)
            results.append({"Estimator": estimator.__name__, "outcome": outcome_of(remedies, error)})
            if remedies or error:
                print(table, n_rows, transformer.__name__, estimator.__name__, remedies, error or "")
    results = pd.DataFrame(results)
    counts = pd.crosstab(results["Estimator"], results["outcome"])
    counts = counts.reindex(columns=["Works", "Works after its remedy", "Fails"], fill_value=0)
    print_table("Pipelines", counts.reset_index().to_dict("records"))


if __name__ == "__main__":
    main(sys.argv[1:])
