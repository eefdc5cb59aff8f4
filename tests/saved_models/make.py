"""Save small models of each kind, with their output, in the current format.

A file that exists is left alone: the models of a released format are never made again.
"""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from torch import nn

from sklearn_fairsift import (
    EARTransformer,
    FairClassifier,
    FairQuantizer,
    FairRegressor,
    FairScoreClassifier,
    IterativeSifting,
    SAENeutralizer,
    SUPProjector,
)
from sklearn_fairsift._saving import FORMAT_VERSION
from sklearn_fairsift.metrics import (
    make_equalized_odds_scorer,
    make_fairness_scorer,
    make_mutual_information_scorer,
)
from sklearn_fairsift.model_selection import most_accurate_within

METHODS = ("transform", "predict", "predict_proba", "decision_function", "activations")
RNG = np.random.default_rng(0)
SEX = RNG.choice(["F", "M"], 1000)
NUMBERS = (RNG.normal(size=(1000, 3)) + np.outer(SEX == "M", [1, 0, 2])).round(2)
Y = np.where(NUMBERS[:, 0] + NUMBERS[:, 1] > 0.5, "yes", "no")
PLAIN = pd.DataFrame(NUMBERS, columns=["a", "b", "c"]).assign(sex=SEX)
TABLE = PLAIN.assign(job=RNG.choice(["clerk", "nurse", "pilot"], 1000), b=PLAIN["b"].mask(PLAIN["c"] > 3))
CODED = np.c_[NUMBERS, SEX == "M"]
NAMED = {"sensitive_columns": ["sex"], "random_state": 0}
PLACED = {"sensitive_columns": [3], "random_state": 0}
SMALL = {"hidden_layer_sizes": (8,)}


def ordinary_cases():
    return {
        "sifting_table": (IterativeSifting(**NAMED, **SMALL).fit(TABLE, Y), TABLE),
        "sifting_paper": (IterativeSifting.from_paper(**NAMED, **SMALL).fit(TABLE, Y), TABLE),
        "sifting_sparse": (IterativeSifting(**PLACED, **SMALL).fit(sparse.csr_array(CODED), Y), CODED),
        "sifting_custom": (IterativeSifting(**PLACED, encoder=nn.Linear).fit(CODED, Y), CODED),
        "sup": (SUPProjector(**NAMED).fit(PLAIN), PLAIN),
        "sup_partial": (SUPProjector(**NAMED).partial_fit(PLAIN), PLAIN),
        "sae": (SAENeutralizer(**NAMED, n_latents=8).fit(PLAIN), PLAIN),
        "ear": (EARTransformer(max_distortion=None, **NAMED, n_hidden=8).fit(PLAIN), PLAIN),
    }


def awkward_tables():
    """A table to fit on, and later rows with missing values, unseen categories and values out of range."""
    towns = ["Zürich", "Zu\u0308rich", "São\u00a0Paulo", "São Paulo", "東京", "Straße", None]
    table = TABLE.assign(
        town=RNG.choice(np.array(towns), 1000),
        children=RNG.choice(["0", "1", "2", "3", "N"], 1000),
        debt=RNG.lognormal(0, 3, 1000).round(2),
        flag=RNG.random(1000) < 0.1,
        constant=1.5,
    )
    later = table[:40].copy()
    later.loc[:3, "town"] = ["Łódź", " ZÜRICH", "STRASSE", ""]
    later.loc[4:5, "job"], later.loc[6:7, "children"] = [None, "astronaut"], ["7", None]
    later.loc[8:11, "a"], later.loc[12:14, "debt"] = [np.nan, -999, 1e12, 7], [np.nan, -5, 1e30]
    later.loc[15, "constant"] = 9.0
    return table, later


def classifier_cases():
    table, later = awkward_tables()
    days = pd.Series(pd.to_datetime(RNG.integers(19_000, 20_000, 1000), unit="D"))
    typed = PLAIN.assign(
        a=(1000 * PLAIN["a"]).map("${:,.2f}".format),
        b=PLAIN["b"].map("{:.0%}".format),
        day=days.dt.strftime("%d/%m/%Y"),
    )
    three = np.digitize(NUMBERS[:, 0] + NUMBERS[:, 1], [-0.3, 1])
    search = GridSearchCV(
        IterativeSifting(**NAMED, **SMALL, max_iter=2),
        {"lambda_sift": [0, 1]},
        scoring={
            "accuracy": "accuracy",
            "fairness": make_equalized_odds_scorer(sensitive_columns=["sex"], min_cell_size=5),
            "leakage": make_mutual_information_scorer(sensitive_columns=["sex"], conditional=True),
        },
        refit=most_accurate_within(0.5),
        cv=2,
    )
    deep = IterativeSifting(**NAMED, hidden_layer_sizes=(8, 6), constraint="demographic_parity")
    return {
        "sifting_awkward": (IterativeSifting(**NAMED, **SMALL).fit(table, Y), later),
        "sifting_multiclass": (deep.fit(table, three), later),
        "sifting_unfiltered": (IterativeSifting(**NAMED, **SMALL, filter_input=False).fit(table, Y), later),
        "sifting_linear": (IterativeSifting(**NAMED, hidden_layer_sizes=()).fit(table, Y), later),
        "sifting_custom_table": (IterativeSifting(**NAMED, encoder=nn.Linear).fit(table, Y), later),
        "sifting_custom_head": (
            IterativeSifting(**NAMED, **SMALL, head=nn.Linear(8, 1)).fit(table, Y),
            later,
        ),
        "sifting_typed": (IterativeSifting(**NAMED, **SMALL).fit(typed, Y), typed),
        "sifting_reusable": (IterativeSifting.for_embedding(**NAMED, **SMALL).fit(table, Y), later),
        "search": (search.fit(TABLE, Y), TABLE),
    }


def eraser_cases():
    wide = PLAIN.assign(d=RNG.normal(size=1000) * np.where(SEX == "M", 2, 0.5), constant=3.0)
    later = wide[:40].copy()
    later.loc[:2, "a"] = [-999, 1e4, 30]
    one_hot = pd.get_dummies(
        pd.DataFrame(np.digitize(NUMBERS, [-1, 0, 1, 2]).astype(str)), dtype=float
    ).assign(sex=SEX)
    diffuse = RNG.normal(size=(280, 300)) / np.arange(1, 301) ** 0.5 + 3 * (SEX[:280, None] == "M") / 300**0.5
    by_class = {"constraint": "equalized_odds", **NAMED}
    topk = SAENeutralizer(**NAMED, n_latents=8, sparsity="topk", top_k=3, keep_residual=False)
    return {
        "sae_topk": (topk.fit(wide), later),
        "ear_nonlinear": (
            EARTransformer(max_distortion=None, **by_class, n_hidden=8, max_iter=10).fit(wide, Y),
            later,
        ),
        "ear_mlp": (
            EARTransformer(max_distortion=None, **NAMED, auxiliary="mlp", n_hidden=8, max_iter=10).fit(wide),
            later,
        ),
        "ear_linear": (
            EARTransformer(max_distortion=None, **NAMED, auxiliary="linear", strength=0.5).fit(wide),
            later,
        ),
        "ear_prototypes": (EARTransformer(max_distortion=None, **NAMED, max_iter=8).fit(one_hot, Y), one_hot),
        "ear_narrowed": (
            EARTransformer(max_distortion=None, max_iter=8, random_state=0).fit(
                diffuse, sensitive_features=SEX[:280]
            ),
            diffuse[:5],
        ),
        "sup_orthogonal": (SUPProjector(**NAMED, projection="orthogonal", n_components=2).fit(wide), later),
        "sup_midway": (SUPProjector(**by_class).partial_fit(wide[40:70], Y[40:70]), later),
    }


def adjuster_cases():
    """The inner models are ones whose saved state is the same in every supported scikit-learn."""
    shared = {"group_estimator": GaussianNB(), **NAMED}
    parity = {"constraint": "demographic_parity", "max_gap": 0.3, **shared}
    given = FairClassifier(GaussianNB(), **PLACED, filter_input=False, class_weight="balanced")
    return {
        "fair_classifier": (FairClassifier(GaussianNB(), **shared, max_gap=0.15).fit(PLAIN, Y), PLAIN),
        "fair_classifier_given": (given.fit(CODED, Y), CODED),
        "fair_classifier_rate": (
            FairClassifier(GaussianNB(), **parity, selection_rate=0.3, pos_label="yes").fit(PLAIN, Y),
            PLAIN,
        ),
        "fair_classifier_retrained": (
            FairClassifier(GaussianNB(), **parity, strategy="retrain").fit(PLAIN, Y),
            PLAIN,
        ),
        "fair_score_classifier": (FairScoreClassifier(GaussianNB(), **parity).fit(PLAIN, Y), PLAIN),
        "fair_regressor": (
            FairRegressor(LinearRegression(), **shared, max_gap=0.3).fit(PLAIN, NUMBERS.sum(axis=1)),
            PLAIN,
        ),
        "fair_quantizer": (
            FairQuantizer(n_clusters=4, estimator=GaussianNB(), **shared).fit(PLAIN, Y),
            PLAIN,
        ),
    }


def typed_cases():
    """Every form of text that is read as numbers or as codes, and later rows that are typed otherwise."""
    rng = np.random.default_rng(1)
    days = pd.Series(pd.to_datetime(rng.integers(19_000, 20_000, 1000), unit="D"))
    euros = (1000 * PLAIN["a"]).map("{:_.2f} €".format).str.replace(".", ",").str.replace("_", ".")
    numbers = PLAIN.assign(
        a=euros,
        b=PLAIN["b"].map("{:.1%}".format),
        c=PLAIN["c"].map("{:.1f} kg".format),
        day=days.dt.strftime("%m/%d/%Y"),
        month=days.dt.strftime("%b %Y"),
        clock=[f"{hour}:{minute:02d}" for hour, minute in rng.integers([24, 60], size=(1000, 2))],
        count=rng.integers(2000, size=1000).astype(str),
    )
    table = numbers.assign(
        count=numbers["count"].mask(rng.random(1000) < 0.1, rng.choice(["?", "N", "pending"], 1000)),
        zip=rng.choice(["02139", "10001", "94110"], 1000),
        grade=rng.choice(["1", "2", "3"], 1000),
    )
    later = table[:40].assign(zip=table["zip"][:40].astype(int))
    later.loc[:3, "count"] = ["unheard of", "7", None, "n/a"]
    later.loc[4, "a"], later.loc[5, "day"], later.loc[6, "grade"] = "40", "2024-02-29", "4"
    return {
        "sifting_forms": (IterativeSifting(**NAMED, **SMALL).fit(table, Y), later),
        "sup_forms": (SUPProjector(**NAMED).fit(numbers), numbers),
    }


def continued_cases():
    """Projectors that are saved between two calls of ``partial_fit``."""
    weights = np.random.default_rng(2).uniform(0.5, 2, 200)
    flags = PLAIN.assign(old=PLAIN["c"] > 1)
    overlapping = SUPProjector(sensitive_columns=["sex", "old"], intersectional=False)
    one_group = PLAIN[40:][PLAIN["sex"][40:] == "F"]
    return {
        "sup_midway_weighted": (
            SUPProjector(**NAMED).partial_fit(PLAIN[40:240], sample_weight=weights),
            PLAIN,
        ),
        "sup_midway_overlapping": (overlapping.partial_fit(flags[40:240]), flags),
        "sup_midway_one_group": (SUPProjector(**NAMED).partial_fit(one_group), PLAIN),
    }


def stage_cases():
    """An EARTransformer that ended in each of its stages."""
    rng = np.random.default_rng(3)
    spreads = np.where(SEX[:, None] == "M", *rng.uniform(0.6, 1.4, (2, 60))) / np.arange(1, 61) ** 0.5
    diffuse = rng.normal(size=(1000, 60)) * spreads
    one_hot = pd.get_dummies(pd.DataFrame(np.digitize(NUMBERS, [-1, 0, 1, 2]).astype(str))).to_numpy(float)
    rows = {"gentle": (NUMBERS, 0.5), "narrowed": (diffuse, 0.2), "prototypes": (one_hot, 0.3)}
    cases = {}
    for stage, (X, limit) in rows.items():
        ear = EARTransformer(max_advantage=limit, max_distortion=None, n_hidden=8, max_iter=8, random_state=0)
        cases[f"ear_stage_{stage}"] = ear.fit(X, sensitive_features=SEX), X
    return cases


def explained_cases():
    shared = {"group_estimator": GaussianNB(), "max_gap": 0.3, **NAMED}
    regressor = FairRegressor(LinearRegression(), **shared)
    three = np.digitize(NUMBERS[:, 0] + NUMBERS[:, 1], [-0.3, 1])
    search = GridSearchCV(
        make_pipeline(FairClassifier(GaussianNB(), group_estimator=GaussianNB(), pos_label="yes", **NAMED)),
        {"fairclassifier__min_ratio": [0.5, 0.8]},
        scoring={
            "accuracy": "accuracy",
            "fairness": make_fairness_scorer("impact_ratio", sensitive_columns=["sex"], pos_label="yes"),
        },
        refit=most_accurate_within(min_ratio=0.7),
        cv=2,
    )
    return {
        "explained_classifier": (
            FairClassifier(GaussianNB(), **shared | {"max_gap": 0.1}).fit(PLAIN, Y),
            PLAIN,
        ),
        "explained_multiclass": (FairClassifier(GaussianNB(), **shared).fit(PLAIN, three), PLAIN),
        "explained_scores": (FairScoreClassifier(GaussianNB(), **shared).fit(PLAIN, Y), PLAIN),
        "explained_regressor": (regressor.fit(PLAIN, NUMBERS.sum(axis=1)), PLAIN),
        "search_by_ratio": (search.fit(PLAIN, Y), PLAIN),
    }


def record_of(name, model, X):
    """The model as it is saved, some rows, and what it gives for them."""
    record = {
        "model": pickle.loads(pickle.dumps(model)),
        "X": X.to_dict("list") if isinstance(X, pd.DataFrame) else X.tolist(),
        "y": Y[:40].tolist(),
        "outputs": {},
    }
    if name != "sup_midway_one_group":  # which cannot transform yet
        record["outputs"] = {m: getattr(model, m)(X).tolist() for m in METHODS if hasattr(model, m)}
    if name == "search":
        record["gap"] = -model.scorer_["fairness"](model, X, Y[:40])
    if name == "search_by_ratio":
        record["ratio"] = model.scorer_["fairness"](model, X, Y[:40])
    if name.startswith("sup_midway"):
        record["continued"] = model.partial_fit(X[3:], Y[3:40]).transform(X).tolist()
    if name.startswith("explained"):
        record["explanation"] = model.explain(X).to_dict("list")
        record["front"] = model.front_.to_dict("list")
        record["loosened"] = model.with_tolerance(0.35).explain(X).to_dict("list")
    return record


def torch_record(cases):
    """The modules that ``to_torch`` gives, each with an input and its output."""
    names = "sup", "sae_topk", "ear_mlp", "ear_stage_gentle", "ear_stage_narrowed", "ear_stage_prototypes"
    record = {}
    for name in (*names, "sifting_custom"):
        model, X = cases[name]
        rows = torch.tensor(pd.DataFrame(X[:8]).drop(columns=["sex"], errors="ignore").to_numpy("float32"))
        rows = rows[:, :3] if name == "sifting_custom" else rows
        module = model.to_torch()
        record[name] = module, rows.tolist(), module(rows).tolist()
    model, X = cases["sifting_forms"]
    module = model.to_torch()
    record["sifting_forms"] = module, X[:8].to_dict("list"), module(X[:8]).tolist()
    return record


def main():
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    cases = ordinary_cases() | classifier_cases() | eraser_cases() | adjuster_cases()
    cases |= typed_cases() | continued_cases() | stage_cases() | explained_cases()
    records = {f"{name}.pickle": record_of(name, model, X[:40]) for name, (model, X) in cases.items()}
    records["modules.torch"] = torch_record(cases)
    for name, record in records.items():
        if not (folder / name).exists():
            (folder / name).write_bytes(pickle.dumps(record, protocol=4))


if __name__ == "__main__":
    main()
