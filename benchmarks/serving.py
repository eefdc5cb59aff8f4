"""One row in onnxruntime and in Python beside LightGBM's own, and the graphs' agreement on unseen rows."""

import time

import numpy as np
from _protocols import adult, cpu_seconds, folds, print_table
from lightgbm import LGBMClassifier

from sklearn_fairsift import FairClassifier, FairScoreClassifier, IterativeSifting
from sklearn_fairsift.export import to_onnx

CALLS = 200
SEEDS = 3
METHODS = {"probabilities": "predict_proba", "embedding": "transform", "score": "decision_function"}


def fastest(*calls):
    """Each call's least CPU time in microseconds. They take turns, so that a busy spell slows all alike."""
    best = np.full(len(calls), np.inf)
    for _ in range(CALLS // 20):
        for index, call in enumerate(calls):
            for _ in range(20):
                start = time.process_time()
                call()
                best[index] = min(best[index], time.process_time() - start)
    return 1e6 * best


def feed_of(X):
    feed = {name: X[[name]].to_numpy(np.float32) for name in X.select_dtypes("number")}
    return feed | {name: X[[name]].astype(object).fillna("").to_numpy() for name in X if name not in feed}


def measure(model, plain, new):
    graph, export_seconds = cpu_seconds(lambda: to_onnx(model, new[:5]))
    import onnxruntime  # after an export, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    decisions, *scores = session.run(None, feed_of(new))
    expected = [getattr(model, METHODS[output.name])(new) for output in session.get_outputs()[1:]]
    row = new[5:6]
    feed = feed_of(row)
    peer, served, python = fastest(
        lambda: plain.predict_proba(row), lambda: session.run(None, feed), lambda: model.predict(row)
    )
    return {
        "LightGBM (µs)": peer,
        "ONNX (µs)": served,
        "Times faster": peer / served,
        "Python, times slower": python / peer,
        "Same decisions (%)": 100 * np.mean(decisions == model.predict(new)),
        "Export (s)": export_seconds,
        "Largest difference": max(np.abs(a - b).max() for a, b in zip(scores, expected, strict=True)),
    }


def main():
    X, y, sensitive = adult()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    features = X.drop(columns=sensitive)
    runs = {}
    for seed, (train, test) in enumerate(folds(X[sensitive], y)[:SEEDS]):
        booster = LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1)
        settings = {"sensitive_columns": sensitive, "random_state": seed}
        models = {
            "FairClassifier(LightGBM)": FairClassifier(booster, **settings),
            "FairClassifier(LightGBM), retrained": FairClassifier(booster, strategy="retrain", **settings),
            "FairScoreClassifier(LightGBM)": FairScoreClassifier(booster, **settings),
            "FairClassifier": FairClassifier(**settings),
            "IterativeSifting": IterativeSifting(**settings),
        }
        plain = LGBMClassifier(**booster.get_params()).fit(features.iloc[train], y[train])
        for name, model in models.items():
            model.fit(X.iloc[train], y[train])
            runs.setdefault(name, []).append(measure(model, plain, features.iloc[test]))
    rows = []
    for name, own in runs.items():
        means = {key: np.mean([run[key] for run in own]) for key in own[0]}
        largest = max(run["Largest difference"] for run in own)
        rows.append({"Model": name} | means | {"Largest difference": f"{largest:.0e} "})
    print_table("Serving Adult", rows, digits=1)


if __name__ == "__main__":
    main()
