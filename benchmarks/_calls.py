"""The calls that every_call.py times, with their data.

A suite yields its calls in order, and each runs before the next is made, so ``predict`` finds a fitted model.
"""

import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import _call_peers as peers
import numpy as np
import pandas as pd
from _protocols import adult
from fairlearn import metrics as fairlearn_metrics
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx as skl2onnx
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.inspection import permutation_importance
from sklearn.metrics import make_scorer
from sklearn.neural_network import MLPClassifier

import sklearn_fairsift as fairsift
from sklearn_fairsift import inspection, metrics
from sklearn_fairsift.export import to_onnx

WIDE_COLUMNS = 768
EMBEDDING_COLUMNS = 128
BATCH_ROWS = 256
#: Tolerances do not change the work, and a fit on 500 rows could refuse a strict one.
MAX_GAP = 0.1
PANDAS_WITH_FAIRLEARN = """
import sys, pandas
from fairlearn.metrics import MetricFrame, selection_rate
log = pandas.read_csv(sys.argv[1])
frame = MetricFrame(
    metrics=selection_rate, y_true=log["hired"], y_pred=log["hired"], sensitive_features=log[["sex", "race"]]
)
print(frame.by_group, frame.ratio())
"""


class Call(NamedTuple):
    """``ours`` and ``theirs`` are functions without arguments, or the arguments of a Python process."""

    name: str
    ours: Callable | list
    peer: str = ""
    theirs: Callable | list | None = None


class Suite(NamedTuple):
    """``calls(n_rows, is_wide)`` yields the calls at one size."""

    calls: Callable
    usual_rows: int = 20_000
    wide_rows: int = 5000


@cache
def _adult():
    X, y, sensitive = adult()
    features = X.drop(columns=sensitive)
    features = features.astype(dict.fromkeys(features.select_dtypes(exclude="number"), "category"))
    return features, y, (X["sex"] == "Male").to_numpy(int)


def embedding(n_rows, is_wide):
    """Gaussian float32 rows whose means and eight spreads depend on the group, a label, and the groups."""
    rng = np.random.default_rng(0)
    width = WIDE_COLUMNS if is_wide else EMBEDDING_COLUMNS
    groups = rng.integers(2, size=n_rows)
    X = rng.standard_normal((n_rows, width), dtype=np.float32)
    X[:, :8] *= rng.uniform(0.7, 1.3, size=(2, 8)).astype(np.float32)[groups]
    X += rng.normal(scale=0.1, size=(2, width)).astype(np.float32)[groups]
    y = X[:, :16].sum(axis=1) + 2 * groups + rng.normal(scale=2, size=n_rows) > 1
    return X, y.astype(int), groups


def table(n_rows, is_wide):
    """Rows drawn from Adult with their labels and sexes, or the wide embedding as a frame."""
    if is_wide:
        X, y, groups = embedding(n_rows, is_wide)
        return pd.DataFrame(X).add_prefix("x"), y, groups
    X, y, groups = _adult()
    rng = np.random.default_rng(0)
    drawn = rng.integers(len(X), size=n_rows)
    X = X.iloc[drawn].reset_index(drop=True)
    X["age"] += rng.uniform(-0.5, 0.5, n_rows)  # duplicate rows would be merged, and the work would not grow
    return X, y[drawn], groups[drawn]


def fit(name, model, X, y, groups, peer="", theirs=None):
    return Call(f"{name}.fit", partial(model.fit, X, y, sensitive_features=groups), peer, theirs)


def all_rows_and_one(name, ours, X, peer, theirs):
    yield Call(name, partial(ours, X), peer, partial(theirs, X))
    yield Call(f"{name}, one row", partial(ours, X[:1]), peer, partial(theirs, X[:1]))


def export_adjuster(name, model, X, inner):
    """The peer converts one copy of the inner model."""
    ours = partial(to_onnx, model, X[:5])
    if type(inner).__module__.startswith("lightgbm"):
        types = [("X", FloatTensorType([None, X.shape[1]]))]
        theirs = partial(convert_lightgbm, inner, initial_types=types)
    else:
        theirs = partial(skl2onnx, inner, X[:5].to_numpy())
    return Call(f"to_onnx({name})", ours, "onnxmltools", theirs)


def fair_classifier(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    name = "FairClassifier"
    model = fairsift.FairClassifier(peers.classifier(is_wide), max_gap=MAX_GAP, random_state=0)
    peer = peers.OxonFair(is_wide)
    yield fit(name, model, X, y, groups, "OxonFair", partial(peer.fit, X, y, groups))
    yield from all_rows_and_one(f"{name}.predict", model.predict, X, "OxonFair", peer.predict)
    for method in (model.decision_function, model.explain):
        yield Call(
            f"{name}.{method.__name__}", partial(method, X), "OxonFair", partial(peer.predict_proba, X)
        )
    yield Call(
        f"{name}.with_tolerance",
        partial(model.with_tolerance, 0.12),
        "OxonFair",
        partial(peer.set_tolerance, 0.12),
    )
    yield export_adjuster(name, model, X, model.estimators_[0])


def retrained_classifier(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    inner = peers.classifier(is_wide)
    model = fairsift.FairClassifier(inner, strategy="retrain", max_gap=MAX_GAP, random_state=0)
    peer = ExponentiatedGradient(inner, EqualizedOdds(difference_bound=MAX_GAP / 2))

    def fit_peer():
        nonlocal peer
        peer = clone(peer).fit(X, y, sensitive_features=groups)  # it refuses to be fitted twice

    name = "FairClassifier(retrain)"
    yield fit(name, model, X, y, groups, "fairlearn reduction", fit_peer)
    yield from all_rows_and_one(f"{name}.predict", model.predict, X, "fairlearn reduction", peer.predict)


def score_adjuster(name, model, methods, X, y, groups):
    peer = peers.EquiPy(model.estimator)
    yield fit(name, model, X, y, groups, "EquiPy", partial(peer.fit, X, y, groups))
    for method in methods:
        yield Call(
            f"{name}.{method}", partial(getattr(model, method), X), "EquiPy", partial(peer.predict, X, groups)
        )
    yield export_adjuster(name, model, X, model.estimators_[0])


def fair_score_classifier(n_rows, is_wide):
    model = fairsift.FairScoreClassifier(
        peers.classifier(is_wide), constraint="demographic_parity", max_gap=MAX_GAP, random_state=0
    )
    methods = ["predict", "predict_proba", "explain"]
    yield from score_adjuster("FairScoreClassifier", model, methods, *table(n_rows, is_wide))


def fair_regressor(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    target = y + np.random.default_rng(1).normal(scale=0.3, size=n_rows)
    model = fairsift.FairRegressor(peers.regressor(is_wide), max_gap=MAX_GAP, random_state=0)
    yield from score_adjuster("FairRegressor", model, ["predict", "explain"], X, target, groups)


def fair_quantizer(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    model = fairsift.FairQuantizer(estimator=peers.classifier(is_wide), random_state=0)
    yield fit("FairQuantizer", model, X, y, groups)
    yield Call("FairQuantizer.transform", partial(model.transform, X))
    yield Call("FairQuantizer.explain", partial(model.explain, X))
    yield Call("FairQuantizer.certify", partial(model.certify, X, sensitive_features=groups))
    yield export_adjuster("FairQuantizer", model, X, model.estimators_[0])


def iterative_sifting(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    name = "IterativeSifting"
    model = fairsift.IterativeSifting(random_state=0)
    peer = peers.Adversarial()
    peer_name = "fairlearn adversarial"
    yield fit(name, model, X, y, groups, peer_name, partial(peer.fit, X, y, groups))
    yield from all_rows_and_one(f"{name}.predict", model.predict, X, peer_name, peer.predict)
    for method in (model.predict_proba, model.decision_function, model.transform):
        yield Call(f"{name}.{method.__name__}", partial(method, X), peer_name, partial(peer.predict, X))
    yield Call(f"{name}.to_torch", model.to_torch)
    encoded = peers.table_encoder().fit_transform(X[:500])
    network = MLPClassifier([64], max_iter=1).fit(encoded, y[:500])
    yield Call(
        f"to_onnx({name})",
        partial(to_onnx, model, X[:5]),
        "skl2onnx",
        partial(skl2onnx, network, encoded[:5]),
    )


def eraser(model, X, groups):
    name = type(model).__name__
    peer = peers.Leace()
    yield fit(name, model, X, None, groups, "LEACE", partial(peer.fit, X, groups))
    yield from all_rows_and_one(f"{name}.transform", model.transform, X, "LEACE", peer.transform)
    yield Call(f"{name}.to_torch", model.to_torch)
    pca = PCA().fit(X[:500])
    yield Call(f"to_onnx({name})", partial(to_onnx, model, X[:5]), "skl2onnx", partial(skl2onnx, pca, X[:5]))


def sup_projector(n_rows, is_wide):
    X, _, groups = embedding(n_rows, is_wide)
    yield from eraser(fairsift.SUPProjector(), X, groups)
    batches = [slice(start, start + BATCH_ROWS) for start in range(0, n_rows, BATCH_ROWS)]

    def stream():
        model = fairsift.SUPProjector()
        for rows in batches:
            model.partial_fit(X[rows], sensitive_features=groups[rows])
        model.transform(X[:1])  # the projection is solved on first use

    yield Call("SUPProjector.partial_fit", stream, "LEACE", partial(peers.Leace().fit, X, groups, batches))


def sae_neutralizer(n_rows, is_wide):
    X, _, groups = embedding(n_rows, is_wide)
    model = fairsift.SAENeutralizer(random_state=0)
    yield from eraser(model, X, groups)
    yield Call("SAENeutralizer.activations", partial(model.activations, X))


def ear_transformer(n_rows, is_wide):
    X, _, groups = embedding(n_rows, is_wide)
    model = fairsift.EARTransformer(max_distortion=None, random_state=0)  # the default refuses the 500 rows
    yield from eraser(model, X, groups)


def two_models(X, y, is_wide):
    """Classifiers to audit. They are fitted on few rows, to save time."""
    return {
        name: peers.classifier(is_wide).fit(X[:n_rows], y[:n_rows])
        for name, n_rows in [("old", 400), ("new", 2000)]
    }


def with_report(call):
    """A call that returns a report, and then that report's exports."""
    reports = []
    yield call._replace(ours=lambda: reports.append(call.ours()))
    report = reports[-1]
    for method in (report.to_dict, report.to_html):
        yield Call(f"{type(report).__name__}.{method.__name__}", method)


def rate_metrics(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    model = two_models(X, y, is_wide)["new"]
    odds_difference = partial(fairlearn_metrics.equalized_odds_difference, sensitive_features=groups)
    theirs = partial(make_scorer(odds_difference), model, X, y)
    for make, arguments in [
        (metrics.make_fairness_scorer, ["equalized_odds"]),
        (metrics.make_equalized_odds_scorer, []),
    ]:
        ours = partial(make(*arguments), model, X, y, sensitive_features=groups)
        yield Call(make.__name__, ours, "fairlearn", theirs)
    if is_wide:  # the others take no X
        return
    predicted = model.predict(X)
    for metric in (metrics.fairness_gap, metrics.max_equalized_odds_difference):
        ours = partial(metric, y, predicted, sensitive_features=groups)
        yield Call(metric.__name__, ours, "fairlearn", partial(odds_difference, y, predicted))
    yield Call(
        "impact_ratio",
        partial(metrics.impact_ratio, predicted, sensitive_features=groups),
        "fairlearn",
        partial(fairlearn_metrics.demographic_parity_ratio, y, predicted, sensitive_features=groups),
    )


def audits(n_rows, is_wide):
    X, y, groups = table(n_rows, is_wide)
    models = two_models(X, y, is_wide)
    model = models["new"]
    options = {"sensitive_features": groups, "random_state": 0}

    def frame_of(model):
        return peers.metric_frame(y, model.predict(X), groups)

    if not is_wide:  # it takes no X
        predicted = model.predict(X)
        ours = partial(fairsift.audit_predictions, y, predicted, **options)
        yield Call(
            "audit_predictions", ours, "MetricFrame", partial(peers.metric_frame, y, predicted, groups)
        )
    ours = partial(fairsift.audit, model, X, y, **options)
    yield from with_report(Call("audit", ours, "MetricFrame", partial(frame_of, model)))
    ours = partial(fairsift.compare, models, X, y, **options)
    yield from with_report(Call("compare", ours, "MetricFrame", lambda: list(map(frame_of, models.values()))))


def searches(n_rows, is_wide):
    if is_wide:  # past both functions' limits
        return
    X, y, groups = table(n_rows, is_wide)
    predicted = two_models(X, y, is_wide)["new"].predict(X)
    yield Call(
        "find_subgroups",
        partial(inspection.find_subgroups, y, predicted, X, sensitive_features=groups, random_state=0),
        "MetricFrame",
        partial(peers.gaps_by_column, y, predicted, X, groups),
    )

    def importances():
        half = n_rows // 2
        model = peers.classifier(is_wide).fit(X[:half], groups[:half])
        return permutation_importance(model, X[half:], groups[half:], n_repeats=3, random_state=0)

    ours = partial(inspection.find_proxies, X, sensitive_features=groups, random_state=0)
    yield Call("find_proxies", ours, "permutation_importance", importances)


def probes(n_rows, is_wide):
    X, _, groups = embedding(2 * n_rows, is_wide)
    projector = fairsift.SUPProjector().fit(X[:n_rows], sensitive_features=groups[:n_rows])
    X = X[n_rows:]
    groups = groups[n_rows:]

    def before():
        return peers.probe_losses(X, groups)

    def after():
        return peers.probe_losses(projector.transform(X), groups)

    ours = partial(metrics.mutual_information, X, groups, random_state=0)
    yield Call("mutual_information", ours, "two probes", before)
    ours = partial(metrics.make_mutual_information_scorer(), projector, X, None, sensitive_features=groups)
    yield Call("make_mutual_information_scorer", ours, "two probes", after)
    ours = partial(fairsift.audit_embedding, projector, X, sensitive_features=groups, random_state=0)
    yield from with_report(Call("audit_embedding", ours, "two probes", lambda: (before(), after())))


def association_tests(n_rows, is_wide):
    vectors, _, _ = embedding(n_rows, is_wide)
    sets = np.split(vectors, 4)
    theirs = partial(peers.scipy_weat, *sets)
    yield Call("weat", partial(metrics.weat, *sets, random_state=0), "SciPy", theirs)
    words = np.array([f"word{i}" for i in range(n_rows)])
    test = dict(zip(["targ1", "targ2", "attr1", "attr2"], words.reshape(4, -1).tolist(), strict=True))
    vocabulary = dict(zip(words.tolist(), vectors, strict=True))
    yield Call("seat", partial(metrics.seat, test, vocabulary, random_state=0), "SciPy", theirs)


def command(n_rows, is_wide):
    rng = np.random.default_rng(0)
    levels = {
        "sex": ["Female", "Male"],
        "race": ["Asian", "Black", "Hispanic", "White", "Other"],
        "hired": [0, 1],
    }
    if is_wide:
        levels |= {f"x{j}": range(1000) for j in range(WIDE_COLUMNS - len(levels))}
    log = pd.DataFrame(
        {
            name: pd.Categorical.from_codes(rng.integers(len(own), size=n_rows), own)
            for name, own in levels.items()
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        log.to_csv(path, index=False)
        ours = ["-m", "sklearn_fairsift", "audit", path, "--decision", "hired", "--groups", "sex", "race"]
        yield Call("fairsift audit", ours, "pandas, MetricFrame", ["-c", PANDAS_WITH_FAIRLEARN, path])


SUITES = {
    "FairClassifier": Suite(fair_classifier),
    "retrain": Suite(retrained_classifier),
    "FairScoreClassifier": Suite(fair_score_classifier),
    "FairRegressor": Suite(fair_regressor),
    "FairQuantizer": Suite(fair_quantizer),
    "IterativeSifting": Suite(iterative_sifting),
    "SUPProjector": Suite(sup_projector),
    "SAENeutralizer": Suite(sae_neutralizer),
    "EARTransformer": Suite(ear_transformer),
    "metrics": Suite(rate_metrics),
    "audits": Suite(audits),
    "searches": Suite(searches),
    "probes": Suite(probes, usual_rows=5000),
    "weat": Suite(association_tests, usual_rows=100, wide_rows=100),
    "command": Suite(command, usual_rows=1_000_000),
}
