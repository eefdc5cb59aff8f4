import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairsift.metrics import make_equalized_odds_scorer
from sklearn_fairsift.model_selection import most_accurate_within


def results(accuracies, gaps):
    params = [{"lambda_sift": i} for i in range(len(gaps))]
    return {"params": params, "mean_test_accuracy": accuracies, "mean_test_fairness": -np.array(gaps)}


@pytest.mark.parametrize("container", [dict, pd.DataFrame])
@pytest.mark.parametrize(
    ("accuracies", "gaps", "expected"),
    [
        ([0.9, 0.8, 0.7], [0.4, 0.2, 0.1], 1),
        ([0.9, 0.8], [0.1 + 0.2, 0.0], 0),
        ([0.8, 0.8], [0.2, 0.1], 1),
        ([0.9, np.nan, 0.7], [np.nan, 0.0, 0.1], 2),
    ],
    ids=["within the limit", "at the limit", "tied", "failed candidates"],
)
def test_choice(accuracies, gaps, expected, container):
    assert most_accurate_within(0.3)(container(results(accuracies, gaps))) == expected


@pytest.mark.parametrize(
    ("cv_results", "message"),
    [
        (results([0.9, 0.8, np.nan], [0.2, 0.125, 0.0]), r"best gap is 0.125, with \{'lambda_sift': 1\}"),
        (results([0.9], [-0.02]), "greater_is_better=False"),
        ({"mean_test_score": [0.9]}, "which are 'score'"),
    ],
)
def test_refusals(cv_results, message):
    with pytest.raises(ValueError, match=message):
        most_accurate_within(0.05)(cv_results)


@pytest.mark.parametrize("max_gap", [-0.05, np.nan, "0.05"])
def test_bad_limit(max_gap):
    with pytest.raises(ValueError, match="max_gap"):
        most_accurate_within(max_gap)


def search(scorer):
    """A stump reads column 1 and is fair. A deeper tree also finds column 2, which helps one group only."""
    rng = np.random.default_rng(0)
    s, y = rng.integers(2, size=(2, 4000))
    X = np.column_stack([s, y ^ (rng.random(4000) < 0.15), np.where(s, y, 0.5)])
    rule = most_accurate_within(0.08, accuracy="right", fairness="even")
    model = DecisionTreeClassifier(random_state=0)
    scoring = {"right": "accuracy", "even": scorer}
    return GridSearchCV(model, {"max_depth": [4, 1]}, scoring=scoring, refit=rule, cv=2).fit(X, y)


def test_in_a_search_that_is_then_pickled():
    fitted = pickle.loads(pickle.dumps(search(make_equalized_odds_scorer(sensitive_columns=[0]))))
    assert fitted.cv_results_["rank_test_right"].tolist() == [1, 2]
    assert fitted.best_params_ == {"max_depth": 1}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_scorer_without_groups_stops_the_search():
    with pytest.raises(ValueError, match=r"NaN.*sensitive_columns=.*enable_metadata_routing"):
        search(make_equalized_odds_scorer())
