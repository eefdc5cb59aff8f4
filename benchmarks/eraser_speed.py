"""The erasers' CPU time beside concept-erasure's LEACE, in one process.

It uses public names only, so it also times another checkout that comes first on the path.
"""

import sys
import tracemalloc
import warnings

import numpy as np
import torch
from _leace import fit_leace
from _protocols import biographies, cpu_seconds, print_table
from _word_vectors import gendered_ends, load_vectors
from concept_erasure import LeaceFitter
from ear_curves import one_hot_rows

from sklearn_fairsift import EARTransformer, SUPProjector

BATCH_ROWS = 256


def best_seconds(work, repeats=3):
    return min(cpu_seconds(work)[1] for _ in range(repeats))


def simulated(n_rows, n_groups):
    """768 float32 columns, whose means and spreads depend on the group."""
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=n_rows)
    X = rng.standard_normal((n_rows, 768), dtype=np.float32)
    X[:, :8] *= rng.uniform(0.7, 1.3, size=(n_groups, 8)).astype(np.float32)[groups]
    X += rng.normal(scale=0.1, size=(n_groups, 768)).astype(np.float32)[groups]
    return X, groups


def projector_times():
    X, groups = simulated(200_000, n_groups=4)
    tracemalloc.start()
    projector = SUPProjector().fit(X, sensitive_features=groups)
    print(f"Peak extra memory in fit: {tracemalloc.get_traced_memory()[1] / 2**20:.0f} MiB")
    tracemalloc.stop()
    leace = fit_leace(X, groups)
    batches = [slice(start, start + BATCH_ROWS) for start in range(0, 200 * BATCH_ROWS, BATCH_ROWS)]

    def stream():
        streamed = SUPProjector()
        for rows in batches:
            streamed.partial_fit(X[rows], sensitive_features=groups[rows])
        streamed.transform(X[:1])

    def stream_leace():
        fitter = LeaceFitter(768, 4, dtype=torch.float32)
        for rows in batches:
            fitter.update(torch.from_numpy(X[rows]), torch.eye(4)[groups[rows]])
        fitter.eraser(torch.from_numpy(X[:1]))

    calls = {
        "fit, 200,000 rows": (
            lambda: SUPProjector().fit(X, sensitive_features=groups),
            lambda: fit_leace(X, groups),
        ),
        "transform, 200,000 rows": (lambda: projector.transform(X), lambda: leace(X)),
        "partial_fit, 200 batches of 256": (stream, stream_leace),
    }
    rows = []
    for name, works in calls.items():
        ours, theirs = map(best_seconds, works)
        rows.append({"Call": name, "SUPProjector (s)": ours, "LEACE (s)": theirs, "Ratio": ours / theirs})
    print_table("768 float32 columns in four groups", rows, digits=2)


def editor_data():
    X, _, genders = biographies()
    yield "biographies", X[:3800], genders[:3800]
    for name, n_each in (("glove_6b_50d", 7500), ("word2vec_googlenews_300d", 7171)):
        X, is_male, (fit, _, _) = gendered_ends(*load_vectors(name), n_each)
        yield name.partition("_")[0], X[fit], is_male[fit]
    X, _, is_male, (fit, _, _) = one_hot_rows()
    yield "one-hot Adult", X[fit], is_male[fit]
    yield "simulated", *simulated(10_000, n_groups=2)


def editor_times():
    rows = []
    for name, X, groups in editor_data():
        EARTransformer(max_advantage=None, max_iter=1).fit(
            X[::20], sensitive_features=groups[::20]
        )  # imports
        ear = EARTransformer(random_state=0)
        fit = best_seconds(
            lambda X=X, groups=groups, ear=ear: ear.fit(X, sensitive_features=groups), repeats=2
        )
        leace = fit_leace(X, groups)
        many = np.resize(X, (20_000, X.shape[1]))
        ours, theirs = (
            best_seconds(lambda edit=edit, many=many: edit(many)) for edit in (ear.transform, leace)
        )
        one_row = best_seconds(lambda X=X, ear=ear: [ear.transform(X[:1]) for _ in range(100)]) * 10
        rows.append(
            {
                "Rows": f"{name}, {len(X):,} x {X.shape[1]}",
                "Stage": ear.stage_,
                "fit (s)": fit,
                "transform (s)": ours,
                "Over LEACE's": ours / theirs,
                "One row (ms)": one_row,
            }
        )
    print_table("EARTransformer, with transform on 20,000 rows", rows, digits=2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["sup", "ear"]:
        {"sup": projector_times, "ear": editor_times}[part]()
