"""A sample of the first-tries benchmark: the estimators after the default transformers."""

import re

import numpy as np
import pytest
from sklearn import preprocessing
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import Pipeline

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector
from sklearn_fairsift.exceptions import ToleranceError
from sklearn_fairsift.metrics import make_equalized_odds_scorer, make_mutual_information_scorer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBERS, CATEGORIES = ["age", "hours-per-week", "education-num"], ["marital-status", "relationship"]
TRANSFORMERS = [
    (preprocessing.OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
    (preprocessing.TargetEncoder(), CATEGORIES),
    (preprocessing.SplineTransformer(), NUMBERS),
    (preprocessing.KBinsDiscretizer(), NUMBERS),
    (preprocessing.PolynomialFeatures(), NUMBERS),
    (PCA(), NUMBERS),
]
ESTIMATORS = [
    SUPProjector(),
    SAENeutralizer(max_iter=2, random_state=0),
    EARTransformer(max_iter=4, random_state=0),
    IterativeSifting(max_iter=2, random_state=0),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=lambda step: type(step[0]).__name__)
def test_a_first_pipeline_works_or_its_error_gives_a_remedy_that_does(adult, transformer, estimator):
    X, y = (part[:300] for part in adult)
    steps = [("columns", make_column_transformer(transformer)), ("fair", estimator)]
    pipeline = Pipeline(steps if is_classifier(estimator) else [*steps, ("model", LogisticRegression())])
    scoring = {
        "gap": make_equalized_odds_scorer(sensitive_columns=["sex"]),
        "leakage": make_mutual_information_scorer(sensitive_columns=["sex"]),
    }

    def scores(model):
        params = {"fair__sensitive_features": X["sex"]}
        return cross_validate(model, X, y, cv=2, scoring=scoring, params=params, error_score="raise")

    # The folds may each meet another limit.
    lifted = {}
    while True:
        try:
            found = scores(clone(pipeline).set_params(**lifted))
            break
        except ToleranceError as error:
            limit = "fair__" + re.search(r"raise a limit: (\w+)=None", str(error))[1]
            assert limit not in lifted
            lifted[limit] = None
    assert np.isfinite([found["test_gap"], found["test_leakage"]]).all()
