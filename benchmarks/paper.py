"""The experiments of the IterativeSifting paper (Figures 5 to 8, Table 1), and an ablation of the default.

Each runs for ``from_paper()`` and for the default, with three seeds. On Adult, seed k tests on fold k.
"""

import argparse

import numpy as np
import pandas as pd
from _paper_runs import SEEDS, Study, summary
from _protocols import print_table
from _tasks import acs_task, adult_task

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer
from sklearn_fairsift.metrics import max_equalized_odds_difference

#: For each configuration: its constructor, and the parameters that give the model before any sifting. The
#: default's initialisation already has noise and pruning, so an ordinary network takes its place.
CONFIGURATIONS = {
    "from_paper()": (IterativeSifting.from_paper, {"max_iter": 0}),
    "default": (IterativeSifting, {"lambda_sift": 0}),
}
#: The baselines as the paper describes them, and as they come.
BASELINES = {
    "from_paper()": (
        SAENeutralizer(n_neutralized=1, keep_residual=False, guidance=0),
        EARTransformer(auxiliary="linear"),
    ),
    "default": (SAENeutralizer(), EARTransformer(constraint="equalized_odds")),
}
ABLATIONS = {
    "every term": {},
    "with the codebook term": {"codebook_weight": 0.2},
    "no kernel term": {"kernel_weight": 0},
    "no gap term": {"gap_weight": 0},
    "no bottleneck": {"bottleneck": 0},
    "no table encoding": {"n_bins": 0},
    "no cell sampling": {"balance_cells": False},
    "no conditioning": {"constraint": "demographic_parity"},
    "ordinary network": {"lambda_sift": 0},
}
UNFILTERED = {"filter_input": False}


def figure_5(study, name):
    make, before = CONFIGURATIONS[name]
    variants = [
        ("Original, before", UNFILTERED | before, "14.9"),
        ("Original, after", UNFILTERED, "7.46"),
        ("Filtered Input, before", {"filter_input": True} | before, "nearly 10"),
        ("Filtered Input, after", {"filter_input": True}, "under 7.46"),
        ("Unconstrained, after", UNFILTERED | {"train_head": False}, "under 4"),
    ]
    if "lambda_sift" not in before:
        variants.append(("Ordinary network", UNFILTERED | {"lambda_sift": 0}, ""))
    return [
        {"Variant": variant, **summary(study.sift(make, **params)), "Paper's MI": published}
        for variant, params, published in variants
    ]


def figure_6(study, name):
    make, before = CONFIGURATIONS[name]
    stages = {"before": before, "after": {}}
    rates = {when: study.pooled_rates(study.sift(make, **UNFILTERED, **p)) for when, p in stages.items()}
    table = pd.DataFrame({f"{rate} {when}": rates[when][rate] for rate in ("TPR", "FPR") for when in stages})
    table.loc["largest difference"] = table.max() - table.min()
    return table.reset_index(names="Group").to_dict("records")


def figures_7_and_8(study, name):
    (make, before), (sae, ear) = CONFIGURATIONS[name], BASELINES[name]
    plain, sifted = (study.sift(make, **UNFILTERED, **params) for params in (before, {}))
    methods = {
        "Before": plain,
        "SAE": study.erase(plain, sae),
        "EAR": study.erase(plain, ear),
        "Sifting": sifted,
        "Sifting, then SAE": study.erase(sifted, sae),
    }
    return [{"Method": method, **summary(runs)} for method, runs in methods.items()]


def readings(task):
    """What the paper leaves open about ACSIncome, with one seed, within the protocol's training rows."""
    train, validation = np.split(task.splits[0][0][:110_000], [40_000])
    y, groups, rows = task.y[validation], task.groups[validation], []
    stages = {"Before": {"max_iter": 0}, "lambda_sift=0.03": {"lambda_sift": 0.03}, "lambda_sift=1": {}}
    for codes, X in (("numbers", task.X.astype(int)), ("categories", task.X)):
        for is_filtered in (False, True):
            rows.append({"Codes as": codes, "Sex and race": "filtered" if is_filtered else "inputs"})
            for stage, params in stages.items():
                model = IterativeSifting.from_paper(
                    sensitive_columns=task.sensitive, filter_input=is_filtered, random_state=0, **params
                )
                predicted = model.fit(X.iloc[train], task.y[train]).predict(X.iloc[validation])
                gap = max_equalized_odds_difference(y, predicted, sensitive_features=groups)
                rows[-1][stage] = f"{np.mean(predicted == y):.3f} / {gap:.3f}"
    return rows


def table_1(study, name):
    make, before = CONFIGURATIONS[name]
    return [
        {"Model": model, **summary(study.sift(make, **UNFILTERED, **params))}
        | {"Paper's MI": information, "Paper's gap": gap}
        for model, params, information, gap in (("Before", before, 3.753, 0.117), ("After", {}, 2.317, 0.062))
    ]


def ablation(study):
    rows = []
    for name, params in ABLATIONS.items():
        runs = study.sift(IterativeSifting, **UNFILTERED, **params)
        width = np.mean([run.model.n_active_components_ for run in runs])
        rows.append({"Configuration": name, **summary(runs), "Live columns": round(width, 1)})
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["adult", "readings", "acs"], help="run one part")
    only = parser.parse_args().only
    if only in (None, "adult"):
        study = Study(adult_task())
        experiments = {"Figure 5": figure_5, "Figure 6": figure_6, "Figures 7 and 8": figures_7_and_8}
        for name in CONFIGURATIONS:
            for title, experiment in experiments.items():
                print_table(f"{title}, Adult, {name}", experiment(study, name))
        print_table("Ablation of the default, Adult", ablation(study))
    if only in (None, "readings"):
        print_table("Readings of ACSIncome: accuracy / gap on validation rows", readings(acs_task()))
    if only in (None, "acs"):
        task = acs_task()
        study = Study(task._replace(splits=task.splits * len(SEEDS)))
        for name in CONFIGURATIONS:
            print_table(f"Table 1, ACSIncome, {name}", table_1(study, name))


if __name__ == "__main__":
    main()
