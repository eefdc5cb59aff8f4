"""FairClassifier's two strategies and FairRegressor around other models, on unseen rows."""

import numpy as np
import pandas as pd
from _protocols import SEEDS, comment_texts, folds, mean_row, mean_rows, print_table, run_parts
from _real_tables import bank_task, credit_task, excerpt_task, lending_task
from _tasks import (
    REGRESSION_TREES,
    TREES,
    acs_task,
    adult_by_sex_in_one_split,
    adult_task,
    evaluate,
    fit_splits,
    predict_splits,
)
from scipy.stats import ks_2samp
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_fairsift import FairClassifier, FairRegressor
from sklearn_fairsift.metrics import impact_ratio

STRATEGIES = ("postprocess", "retrain")
DEBT = "debt_to_income_ratio_std"
#: The directions in which a lender's model must be monotone.
MONOTONE_SIGNS = {DEBT: -1, "loan_to_value_ratio_std": -1, "income_std": 1}
APPROVAL_RATE = 0.7
#: No approval may be lost when debt-to-income falls by this many standard deviations.
DEBT_FALL = 0.5
#: A term's false positive rate is too noisy to equalise if fewer harmless comments mention it.
MIN_HARMLESS_MENTIONS = 50


def fit_blind(task, model):
    """A copy of an ordinary model for each split, which never sees the sensitive columns."""
    return [clone(model).fit(task.blind.iloc[train], task.y[train]) for train, _ in task.splits]


def strategy_rows(task, model, strategies=STRATEGIES, seeds=SEEDS):
    """The mean figures of each strategy. Its time is that of the fit, over that of the first strategy."""
    runs = []
    for strategy in strategies:
        for seed in seeds:
            figures, seconds = evaluate(task, clone(model).set_params(strategy=strategy), seed)
            runs.append({"strategy": strategy, **figures, "time": seconds})
    rows = mean_rows(runs, "strategy")
    return [row | {"time": row["time"] / rows[0]["time"]} for row in rows]


def decisions():
    def report(task, max_gap, class_weight=None, strategies=STRATEGIES):
        plain = fit_blind(task, clone(TREES).set_params(class_weight=class_weight))
        figures = task.figures(predict_splits(task, plain, task.blind), balanced=class_weight is not None)
        model = FairClassifier(TREES, max_gap=max_gap, class_weight=class_weight)
        rows = [{"strategy": "LightGBM", **figures}, *strategy_rows(task, model, strategies)]
        print_table(f"{task.name}, max_gap={max_gap}", rows)

    report(adult_task(), max_gap=0.03)
    report(acs_task(), max_gap=0.05)
    report(acs_task(), max_gap=0.02, strategies=["postprocess"])
    report(bank_task(), max_gap=0.03, class_weight="balanced")
    report(credit_task(), max_gap=0.02)
    report(excerpt_task(), max_gap=0.03)


def models():
    """Both strategies around other models than LightGBM."""
    from xgboost import XGBClassifier

    task = adult_task()
    task = task._replace(X=task.X.drop(columns="race"), sensitive=["sex"])
    one_hot = OneHotEncoder(min_frequency=0.01, handle_unknown="infrequent_if_exist", sparse_output=False)
    numbers = make_column_selector(dtype_include="number")
    encode = make_column_transformer((StandardScaler(), numbers), remainder=one_hot)
    inner = {
        "XGBoost": XGBClassifier(n_estimators=60, max_depth=4, enable_categorical=True, n_jobs=1),
        "scikit-learn's boosting": HistGradientBoostingClassifier(max_iter=60),
        "random forest": make_pipeline(encode, RandomForestClassifier(30, min_samples_leaf=5)),
        "one tree": make_pipeline(encode, DecisionTreeClassifier(min_samples_leaf=50)),
        "logistic regression": make_pipeline(encode, LogisticRegression(max_iter=300)),
    }
    rows = []
    for name, model in inner.items():
        rows += [{"model": name} | row for row in strategy_rows(task, FairClassifier(model), seeds=[0])]
    print_table("Adult by sex, at max_gap=0.03, one seed", rows)


def lending_figures(task, model, seed):
    fitted = fit_splits(task, model, seed)
    approved = predict_splits(task, fitted, task.blind) == 1
    less_indebted = task.blind.assign(**{DEBT: task.X[DEBT] - DEBT_FALL})
    still_approved = predict_splits(task, fitted, less_indebted) == 1
    return {
        "approved": approved.mean(),
        "impact ratio": impact_ratio(approved, sensitive_features=task.groups[task.tested]),
        "precision": task.y[task.tested][approved].mean(),
        "reversals": np.sum(approved & ~still_approved),
    }


def lending():
    task = lending_task()
    signs = [MONOTONE_SIGNS.get(name, 0) for name in task.blind]
    inner = clone(TREES).set_params(n_estimators=80, num_leaves=15, monotone_constraints=signs)
    settings = [{"strategy": "postprocess", "min_ratio": 0}]  # which adjusts nothing
    settings += [{"strategy": name, "min_ratio": ratio} for ratio in (0.8, 0.9) for name in STRATEGIES]
    rows = []
    for params in settings:
        model = FairClassifier(inner, selection_rate=APPROVAL_RATE, **params)
        rows.append(params | mean_row([lending_figures(task, model, seed) for seed in SEEDS]))
    print_table("Lending", rows)


def toxicity():
    """Equal false positive rates for each common identity term."""
    texts, y, mentions = comment_texts()
    is_harmless = y == 0
    terms = mentions.loc[:, mentions[is_harmless].sum() >= MIN_HARMLESS_MENTIONS]
    tf_idf = TfidfVectorizer(min_df=2, sublinear_tf=True)
    inner = make_pipeline(tf_idf, LogisticRegression(C=3, class_weight="balanced"))
    model = FairClassifier(inner, constraint="false_positive_rate", intersectional=False, random_state=0)
    explanations = []
    for train, test in folds(terms.any(axis=1), y):
        model.fit(texts[train], y[train], sensitive_features=terms.iloc[train])
        explanations.append(model.explain(texts[test]))
    explained = pd.concat(explanations).sort_index()
    rows = []
    for name, column in {"unadjusted": "model_decision", "FairClassifier": "decision"}.items():
        flagged = explained[column]
        rates = [flagged[terms[term] & is_harmless].mean() for term in terms]
        accuracy = (flagged == y).mean()
        rows.append({"model": name, "lowest": min(rates), "highest": max(rates), "accuracy": accuracy})
    print_table(f"False positive rates in {len(y)} comments, for {', '.join(terms)}", rows)


def hours_task():
    task = adult_by_sex_in_one_split()
    return task._replace(X=task.X.drop(columns="hours-per-week"), y=task.X["hours-per-week"].to_numpy())


def regression_figures(task, fitted):
    """R^2, and the Kolmogorov-Smirnov distance between the two groups' predictions."""
    predicted = predict_splits(task, fitted, task.blind)
    groups = task.groups[task.tested]
    return {
        "R^2": r2_score(task.y[task.tested], predicted),
        "gap": ks_2samp(predicted[groups == 0], predicted[groups == 1]).statistic,
    }


def fair_regression_figures(task, seed):
    return regression_figures(task, fit_splits(task, FairRegressor(REGRESSION_TREES, max_gap=0.02), seed))


def hours():
    task = hours_task()
    rows = [
        {"model": "LightGBM"} | regression_figures(task, fit_blind(task, REGRESSION_TREES)),
        {"model": "FairRegressor"} | mean_row([fair_regression_figures(task, seed) for seed in SEEDS]),
    ]
    print_table("Adult's hours a week, by sex", rows)


if __name__ == "__main__":
    run_parts(__doc__, decisions, models, lending, toxicity, hours)
