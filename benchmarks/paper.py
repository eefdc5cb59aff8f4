"""The experiments of the IterativeSifting paper, with ``from_paper()``."""

import warnings

from _protocols import leakage, mean_row, print_table, run_parts
from _tasks import acs_task, adult_task, evaluate, fit_splits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer
from sklearn_fairsift.exceptions import FairsiftWarning

BEFORE = {"max_iter": 0}
ORDINARY = {"lambda_sift": 0}


def over_seeds(task, n_seeds, **params):
    """The mean figures of the pooled test rows, and the range of the gap."""
    model = IterativeSifting.from_paper(**params)
    runs = []
    for seed in range(n_seeds):
        figures, _ = evaluate(task, model, seed)
        runs.append(figures)
    gaps = [run["gap"] for run in runs]
    return {"seeds": n_seeds, **mean_row(runs), "range": f"{min(gaps):.3f} to {max(gaps):.3f}"}


def adult():
    """Figure 6: the gap before and after sifting."""
    task = adult_task()
    rows = [
        {"model": "Before", **over_seeds(task, n_seeds=10, **BEFORE)},
        {"model": "After", **over_seeds(task, n_seeds=10)},
        {"model": "Ordinary network", **over_seeds(task, n_seeds=3, **ORDINARY)},
    ]
    print_table("Adult", rows)


def census():
    """Table 1, with sex and race among the inputs and without them, and with a stronger sifting loss."""
    task = acs_task()
    stages = {
        "Before": BEFORE,
        "After": {},
        "After, lambda_sift=3": {"lambda_sift": 3},
        "Ordinary network": ORDINARY,
    }
    for filter_input in (False, True):
        rows = [
            {"model": stage, **over_seeds(task, n_seeds=2, filter_input=filter_input, **params)}
            for stage, params in stages.items()
        ]
        print_table(f"ACSIncome, filter_input={filter_input}", rows)


def variants():
    """Figures 5, 7 and 8 on Adult's first fold: the variants, and two erasers on the unsifted embedding."""
    task = adult_task()
    task = task._replace(splits=task.splits[:1])
    [(train, test)] = task.splits
    settings = {
        "Original, before": BEFORE,
        "Original, after": {},
        "Filtered Input, before": {"filter_input": True, **BEFORE},
        "Filtered Input, after": {"filter_input": True},
        "Unconstrained, after": {"train_head": False},
        "Ordinary network": ORDINARY,
        "Eight columns, before": {"n_components": 8, **BEFORE},
        "Eight columns, after": {"n_components": 8},
    }
    erasers = {
        "Eight columns, SAE": SAENeutralizer(
            n_neutralized=1, keep_residual=False, guidance=0, random_state=0
        ),
        "Eight columns, EAR": EARTransformer(auxiliary="linear", random_state=0),
    }
    embeddings = {}
    predictions = {}
    for name, params in settings.items():
        [model] = fit_splits(task, IterativeSifting.from_paper(**params), seed=0)
        embeddings[name] = model.transform(task.X)
        predictions[name] = model.predict(task.X.iloc[test])
    unsifted = embeddings["Eight columns, before"]
    for name, eraser in erasers.items():
        eraser.fit(unsifted[train], sensitive_features=task.X[task.sensitive].iloc[train])
        Z = eraser.transform(unsifted)
        head = make_pipeline(StandardScaler(), LogisticRegression()).fit(Z[train], task.y[train])
        embeddings[name] = Z
        predictions[name] = head.predict(Z[test])
    rows = []
    for name, Z in embeddings.items():
        nats = leakage(Z, task.groups, task.y, train, test)
        rows.append({"variant": name, **task.figures(predictions[name]), "leakage": nats})
    print_table("Variants and baselines", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FairsiftWarning)  # Unconstrained collapses, which its accuracy shows
    run_parts(__doc__, adult, census, variants)
