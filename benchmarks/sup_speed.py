"""SUPProjector against concept-erasure on 200,000 x 768 float32 rows in four groups.

Both use the threads that the environment allows. Wall-clock figures need an otherwise idle machine.
"""

import time
import tracemalloc

import numpy as np
import torch
from _leace import fit_leace
from _protocols import cpu_seconds, print_table

from sklearn_fairsift import SUPProjector


def best_seconds(work, repeats=3):
    """The least wall-clock time and the least CPU time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        cpu = cpu_seconds(work)[1]
        times.append((time.perf_counter() - start, cpu))
    return np.min(times, axis=0)


def main():
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=200_000)
    X = rng.standard_normal((len(groups), 768), dtype=np.float32)
    X += rng.normal(scale=0.1, size=(4, 768)).astype(np.float32)[groups]

    tracemalloc.start()
    projector = SUPProjector().fit(X, sensitive_features=groups)
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    leace = fit_leace(X, groups)
    steps = {
        "fit": (lambda: SUPProjector().fit(X, sensitive_features=groups), lambda: fit_leace(X, groups)),
        "transform": (lambda: projector.transform(X), lambda: leace(X)),
    }
    rows = []
    for step, works in steps.items():
        for clock, ours, theirs in zip(("wall", "CPU"), *map(best_seconds, works), strict=True):
            rows.append(
                {
                    "Step": step,
                    "Clock": clock,
                    "SUPProjector (s)": ours,
                    "LEACE (s)": theirs,
                    "Times faster": theirs / ours,
                }
            )
    print_table(f"200,000 x 768 float32, threads: {torch.get_num_threads()}", rows)
    print(f"\nPeak extra memory in fit: {extra / 2**20:.0f} MiB, {extra / X.nbytes:.3f} of X")


if __name__ == "__main__":
    main()
