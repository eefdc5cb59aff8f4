"""The four estimators on ten times the rows, on memory-mapped rows, on 200 groups, and past their limits.

Each case runs in a fresh process. It needs Linux, 3 GB of memory and 600 MB of temporary disk.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from _processes import in_fresh_process, measure
from _protocols import adult, cpu_seconds, distortion, group_codes, print_table
from _scale_limits import CAP_BYTES, CAP_SECONDS, refusals
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_fairsift import EARTransformer, IterativeSifting, SAENeutralizer, SUPProjector

SMALL, LARGE = 200_000, 2_000_000
MB = 10**6
ESTIMATORS = {
    make.__name__: make(random_state=0)
    for make in (IterativeSifting, SUPProjector, SAENeutralizer, EARTransformer)
}


class Figures(NamedTuple):
    """``applying`` is ``predict`` for the classifier, and ``transform`` otherwise. Sizes are in bytes."""

    fit_seconds: float
    applying_seconds: float
    input: int
    fit_extra: int
    applying_extra: int

    @property
    def peak(self):
        return self.input + max(self.fit_extra, self.applying_extra)


def table(n_rows):
    """Adult's rows as they come, resampled, with their labels and their sex and race."""
    X, y, sensitive = adult()
    drawn = _draw(len(X), n_rows)
    X = X.iloc[drawn].reset_index(drop=True)
    X["age"] += _jitter(n_rows)
    return X.drop(columns=sensitive), y[drawn], X[sensitive]


def matrix(n_rows):
    """The same rows standardised and one-hot encoded, in float32, with a code for each group."""
    X, y, sensitive = adult()
    encoder = make_column_transformer(
        (StandardScaler(), list(X.select_dtypes("number"))),
        remainder=OneHotEncoder(min_frequency=150, sparse_output=False),
    )
    encoded, drawn = encoder.fit_transform(X.drop(columns=sensitive)), _draw(len(X), n_rows)
    encoded = encoded.astype(np.float32)[drawn]
    encoded[:, 0] += _jitter(n_rows) / 10
    return encoded, y[drawn], group_codes(X[sensitive])[drawn]


def matrix_and_measurement(n_rows):
    """The matrix, with a continuous attribute: age with noise, so that every value is distinct."""
    X, y, _ = matrix(n_rows)
    return X, y, X[:, 0] + np.random.default_rng(0).normal(size=n_rows)


def _jitter(n_rows):
    """For the ages. Copies of a row would be merged, and the work would not grow."""
    return np.random.default_rng(1).uniform(-0.5, 0.5, n_rows)


def _draw(n_available, n_rows):
    return np.random.default_rng(0).integers(n_available, size=n_rows)


def costs(estimator, X, y, groups):
    """The figures, and the fitted model."""
    fit = measure(lambda: clone(estimator).fit(X, y, sensitive_features=groups))
    applied = measure(lambda: _applier(fit.result)(X))
    size = X.memory_usage(deep=True).sum() if isinstance(X, pd.DataFrame) else X.nbytes
    return Figures(fit.seconds, applied.seconds, size, fit.extra_bytes, applied.extra_bytes), fit.result


def in_memory(estimator, make, n_rows):
    return costs(estimator, *make(n_rows))[0]


def cases():
    """Each estimator's name, the estimator, and what makes its input."""
    for name, estimator in ESTIMATORS.items():
        yield name, estimator, table if is_classifier(estimator) else matrix


def fitting():
    times, memory = [], []
    continuous = "SUPProjector, continuous", ESTIMATORS["SUPProjector"], matrix_and_measurement
    for name, estimator, make in [*cases(), continuous]:
        small, large = (in_fresh_process(in_memory, estimator, make, n_rows) for n_rows in (SMALL, LARGE))
        times.append({"Estimator": name, **_ratio(small.fit_seconds, large.fit_seconds)})
        slope = (large.peak - small.peak) / (large.input - small.input)
        memory.append({"Estimator": name, **_megabytes(large), "Peak per input byte": round(slope, 2)})
    print_table("CPU time of fit at ten times the rows (target: a ratio of at most 12)", times)
    print_table("Memory at 2,000,000 rows, in MB (target: at most 3 for each byte of input)", memory)


def whole_and_tenths(estimator, make):
    """Applying takes seconds, so drift in the machine's speed would decide a ratio of separate runs.

    Half of the tenths are therefore timed before the whole, and half after it.
    """
    X, y, groups = make(LARGE)
    apply = _applier(clone(estimator).fit(X[:50_000], y[:50_000], sensitive_features=groups[:50_000]))

    def tenths(starts):
        return [cpu_seconds(lambda i=i: apply(X[i : i + SMALL]))[1] for i in starts]

    before = tenths(range(0, LARGE // 2, SMALL))
    whole = measure(lambda: apply(X))
    after = tenths(range(LARGE // 2, LARGE, SMALL))
    sizes = {"Adds (MB)": whole.extra_bytes // MB, "Output (MB)": whole.result.nbytes // MB}
    return _ratio(np.mean(before + after), whole.seconds) | sizes


def applying():
    rows = [{"Estimator": name, **in_fresh_process(whole_and_tenths, *case)} for name, *case in cases()]
    print_table("predict or transform at ten times the rows (target: a ratio of at most 12)", rows)


def from_disk(estimator, folder):
    X, y, groups = (np.load(folder / f"{i}.npy", mmap_mode="r") for i in range(3))
    X.max()  # the file's own pages are now resident, so whatever is added later is a copy
    return costs(estimator, X, np.array(y), np.array(groups))[0]


def memory_mapped():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for i, array in enumerate(matrix(LARGE)):
            np.save(folder / f"{i}.npy", array)
        results = {name: in_fresh_process(from_disk, e, folder) for name, e in ESTIMATORS.items()}
    rows = [
        {"Estimator": name, **_megabytes(f), "Apply adds": f.applying_extra // MB, **_seconds(f)}
        for name, f in results.items()
    ]
    print_table("2,000,000 memory-mapped rows, in MB", rows)


def with_200_groups(estimator):
    """Gaussian rows whose groups differ in eight directions, judged on 40,000 more."""
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=SMALL + 40_000)
    X = rng.standard_normal((len(groups), 256), dtype=np.float32)
    y = (X[:, :16].sum(axis=1) + rng.normal(size=len(X)) > 0).astype(int)
    X[:, :8] += rng.normal(scale=2, size=(200, 8)).astype(np.float32)[groups]
    figures, model = costs(estimator, X[:SMALL], y[:SMALL], groups[:SMALL])
    X, y, groups = X[SMALL:], y[SMALL:], groups[SMALL:]
    output = model.transform(X)
    cost = (
        f"accuracy {model.score(X, y):.3f}"
        if is_classifier(model)
        else f"distortion {distortion(X, output):.3f}"
    )
    shares = {"Between, in": _between(X, groups), "Between, out": _between(output, groups)}
    return _seconds(figures) | {"Fit adds (MB)": figures.fit_extra // MB, **shares, "Cost": cost}


def many_groups():
    rows = [{"Estimator": name, **in_fresh_process(with_200_groups, e)} for name, e in ESTIMATORS.items()]
    print_table(
        "200 groups in 200,000 x 256 rows: the share of variance between groups, on unseen rows", rows
    )


def limits():
    print_table(
        f"Input past a limit, capped at {CAP_BYTES // 2**20} MiB and {CAP_SECONDS} CPU seconds", refusals()
    )


def _applier(model):
    return model.predict if is_classifier(model) else model.transform


def _ratio(small, large):
    return {"200,000 (s)": small, "2,000,000 (s)": large, "Ratio": round(large / small, 1)}


def _between(X, groups):
    frame = pd.DataFrame(X, dtype=float)
    return frame.groupby(groups).transform("mean").var().sum() / frame.var().sum()


def _seconds(figures):
    return {"Fit (s)": figures.fit_seconds, "Apply (s)": figures.applying_seconds}


def _megabytes(figures):
    return {"Input": figures.input // MB, "Fit adds": figures.fit_extra // MB}


def main():
    parts = {part.__name__: part for part in (fitting, applying, memory_mapped, many_groups, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts), help="the parts to run")
    for name in parser.parse_args().only:
        parts[name]()


if __name__ == "__main__":
    main()
