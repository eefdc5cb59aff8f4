"""One row in onnxruntime and in Python beside LightGBM's own, and the graphs' agreement on unseen rows."""

import numpy as np
from _protocols import cpu_seconds, mean_rows, print_table
from _tasks import TREES, adult_task, seeded
from sklearn.base import clone

from sklearn_fairsift import FairClassifier, FairScoreClassifier, IterativeSifting
from sklearn_fairsift.export import to_onnx

#: The calls take turns, so that a busy spell slows all alike. Within a turn, the caches are warm.
N_TURNS = 10
CALLS_A_TURN = 20
MODELS = {
    "FairClassifier(LightGBM)": FairClassifier(TREES),
    "FairClassifier(LightGBM), retrained": FairClassifier(TREES, strategy="retrain"),
    "FairScoreClassifier(LightGBM)": FairScoreClassifier(TREES),
    "FairClassifier": FairClassifier(),
    "IterativeSifting": IterativeSifting(),
}


def least_seconds(*calls):
    times = {call: [] for call in calls}
    for _ in range(N_TURNS):
        for call in calls:
            for _ in range(CALLS_A_TURN):
                _, seconds = cpu_seconds(call)
                times[call].append(seconds)
    return [min(times[call]) for call in calls]


def onnx_inputs(X):
    numbers = {name: X[[name]].to_numpy(np.float32) for name in X.select_dtypes("number")}
    texts = {name: X[[name]].astype(object).fillna("").to_numpy() for name in X if name not in numbers}
    return numbers | texts


def measure(model, trees, X):
    graph = to_onnx(model, X[:5])
    import onnxruntime  # after an export, which turns its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    [decisions] = session.run(["prediction"], onnx_inputs(X))
    row = X[5:6]
    inputs = onnx_inputs(row)
    lightgbm, onnx, python = least_seconds(
        lambda: trees.predict_proba(row), lambda: session.run(None, inputs), lambda: model.predict(row)
    )
    return {
        "LightGBM (µs)": 1e6 * lightgbm,
        "ONNX (µs)": 1e6 * onnx,
        "ONNX, times faster": lightgbm / onnx,
        "Python, times slower": python / lightgbm,
        "Decisions that differ": np.count_nonzero(decisions != model.predict(X)),
    }


def main():
    task = adult_task()
    runs = []
    for seed, (train, test) in enumerate(task.splits):
        trees = clone(TREES).fit(task.blind.iloc[train], task.y[train])
        for name, model in MODELS.items():
            fitted = seeded(model, seed, sensitive_columns=task.sensitive).fit(
                task.X.iloc[train], task.y[train]
            )
            runs.append({"Model": name} | measure(fitted, trees, task.blind.iloc[test]))
    print_table("Serving Adult, means over its three folds", mean_rows(runs, "Model"), digits=1)


if __name__ == "__main__":
    main()
