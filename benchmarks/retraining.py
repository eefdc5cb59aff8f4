"""FairClassifier's two strategies side by side: the Lending protocol, other tables and models, and speed."""

import argparse
import timeit
from functools import partial
from time import process_time

import numpy as np
import pandas as pd
from _protocols import cpu_seconds, gap_of, print_table
from _real_tables import bank_task, credit_task, excerpt_task, lending_task
from _tasks import acs_task, adult_task
from adjustment import SEEDS, TREES
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.metrics import impact_ratio

STRATEGIES = ("postprocess", "retrain")
DEBT = "debt_to_income_ratio_std"
SIGNS = {DEBT: -1, "loan_to_value_ratio_std": -1, "income_std": 1}
APPROVAL_RATE = 0.7


def fits(task, model, seed):
    """Each split's fitted model, its test rows without the sensitive columns, and the fit's CPU seconds."""
    for train, test in task.splits:
        own = clone(model).set_params(sensitive_columns=task.sensitive, random_state=seed)
        fitted, seconds = cpu_seconds(partial(own.fit, task.X.iloc[train], task.y[train]))
        yield fitted, task.X.iloc[test].drop(columns=task.sensitive), seconds


def mean_row(runs):
    return pd.DataFrame(runs).mean().to_dict()


def lending():
    task = lending_task()
    y = task.y[task.tested]
    signs = [SIGNS.get(name, 0) for name in task.X.columns.drop(task.sensitive)]
    inner = clone(TREES).set_params(n_estimators=80, num_leaves=15, monotone_constraints=signs)
    settings = {"unadjusted": {"min_ratio": 0}}
    for ratio in (0.8, 0.9):
        settings |= {f"{name}, {ratio}": {"strategy": name, "min_ratio": ratio} for name in STRATEGIES}
    rows = []
    for name, params in settings.items():
        model = FairClassifier(inner, selection_rate=APPROVAL_RATE, **params)
        runs = []
        for seed in SEEDS:
            approved = []
            n_reversals = 0
            for fitted, new, _ in fits(task, model, seed):
                approved.append(fitted.predict(new))
                n_reversals += np.sum(approved[-1] > fitted.predict(new.assign(**{DEBT: new[DEBT] - 0.5})))
            approved = np.concatenate(approved)
            ratio = impact_ratio(approved, sensitive_features=task.groups[task.tested])
            precision = y[approved == 1].mean()
            runs.append(
                {
                    "Approved": approved.mean(),
                    "Ratio": ratio,
                    "Precision": precision,
                    "Reversals": n_reversals,
                }
            )
        rows.append({"Strategy, min_ratio": name} | mean_row(runs))
    print_table("Lending", rows)


def compare(task, model, seeds=SEEDS):
    """A row for each strategy. Its time is that of the fit, over the rule's."""
    score = balanced_accuracy_score if model.class_weight else accuracy_score
    y = task.y[task.tested]
    rows = []
    for strategy in STRATEGIES:
        runs = []
        for seed in seeds:
            found = list(fits(task, clone(model).set_params(strategy=strategy), seed))
            predicted = np.concatenate([fitted.predict(new) for fitted, new, _ in found])
            runs.append(
                {
                    "Accuracy": score(y, predicted),
                    "Gap": gap_of(y, predicted, task.groups[task.tested]),
                    "gap_": np.mean([fitted.gap_ for fitted, _, _ in found]),
                    "Time": np.mean([seconds for _, _, seconds in found]),
                }
            )
        rows.append({"Strategy": strategy} | mean_row(runs))
    return [row | {"Time": row["Time"] / rows[0]["Time"]} for row in rows]


def tables():
    cases = [
        (adult_task, {"max_gap": 0.03}),
        (acs_task, {"max_gap": 0.05}),
        (bank_task, {"max_gap": 0.03, "class_weight": "balanced"}),
        (credit_task, {"max_gap": 0.02}),
        (excerpt_task, {"max_gap": 0.03}),
    ]
    rows = []
    for load, params in cases:
        task = load()
        label = {"Data": task.name, "max_gap": params["max_gap"]}
        rows += [label | row for row in compare(task, FairClassifier(TREES, **params))]
    print_table("Around LightGBM", rows, digits=4)


def models():
    """Adult by sex, with one seed."""
    task = adult_task()
    task = task._replace(X=task.X.drop(columns="race"), sensitive=["sex"])
    encode = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(
            min_frequency=0.01, handle_unknown="infrequent_if_exist", sparse_output=False
        ),
    )
    inner = {
        "XGBoost": XGBClassifier(n_estimators=60, max_depth=4, enable_categorical=True, n_jobs=1),
        "scikit-learn's boosting": HistGradientBoostingClassifier(max_iter=60),
        "random forest": make_pipeline(encode, RandomForestClassifier(30, min_samples_leaf=5)),
        "one tree": make_pipeline(encode, DecisionTreeClassifier(min_samples_leaf=50)),
        "logistic regression": make_pipeline(encode, LogisticRegression(max_iter=300)),
    }
    rows = []
    for name, model in inner.items():
        rows += [{"Model": name} | row for row in compare(task, FairClassifier(model), SEEDS[:1])]
    print_table("Adult by sex, at max_gap=0.03", rows)


def serving():
    """The time of predict over that of the retrained model's own, and of TreeSHAP for 10,000 people."""
    import shap

    task = lending_task()
    inner = clone(TREES).set_params(n_estimators=80, num_leaves=15)
    model = FairClassifier(inner, min_ratio=0.8, selection_rate=APPROVAL_RATE, strategy="retrain")
    fitted, new, _ = next(fits(task, model, seed=0))
    rows = []
    for n_rows in (1, 100, 20_000):
        ours, own = (
            min(timeit.repeat(partial(each.predict, new[:n_rows]), timer=process_time, number=1, repeat=30))
            for each in (fitted, fitted.estimator_)
        )
        rows.append({"Rows": n_rows, "LightGBM (ms)": 1000 * own, "Ratio": ours / own})
    print_table("predict", rows, digits=2)
    _, seconds = cpu_seconds(lambda: shap.TreeExplainer(fitted.estimator_)(new[:10_000]))
    print(f"\nTreeSHAP takes {seconds:.1f} s for 10,000 people.")


PARTS = {"lending": lending, "tables": tables, "models": models, "serving": serving}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of {', '.join(PARTS)}")
    for part in parser.parse_args().parts:
        PARTS[part]()
