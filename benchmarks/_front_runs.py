"""One method's run over a task's splits, and the on-disk record of it."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from _protocols import cpu_seconds
from sklearn.datasets import get_data_home


def run(task, fit, **settings):
    """Each tested row's chance of being predicted 1, and the mean CPU seconds of a fit."""
    X, y, groups = task.X, task.y, task.groups
    chances, seconds = [], []
    for train, test in task.splits:
        predict, spent = cpu_seconds(lambda rows=train: fit(X.iloc[rows], y[rows], groups[rows], **settings))
        chances.append(predict(X.iloc[test], groups[test]))
        seconds.append(spent)
    return np.concatenate(chances).astype(float), float(np.mean(seconds))


def run_or_recall(task, fit, *, fresh=False, **settings):
    """As :func:`run`, kept in scikit-learn's data home for these rows, settings and versions of the peers."""
    rows = int(pd.util.hash_pandas_object(task.X.assign(label=task.y).iloc[task.tested]).sum())
    key = repr((rows, sorted(settings.items()), version("fairlearn"), version("lightgbm")))
    name = f"front-{task.name}-{fit.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.npz"
    path = Path(get_data_home()) / "fairsift_benchmarks" / name
    if fresh or not path.exists():
        chances, seconds = run(task, fit, **settings)
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial.npz")
        np.savez_compressed(partial, chances=chances, seconds=seconds)
        partial.replace(path)
    with np.load(path) as kept:
        return kept["chances"], float(kept["seconds"])
