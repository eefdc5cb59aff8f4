"""What the package adds to the cost of its arithmetic: in a training step, and on import."""

import ast
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from _protocols import adult, cpu_seconds, print_table
from lightgbm import LGBMClassifier
from torch import nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.sifting import _fitting
from sklearn_fairsift.sifting._regularizers import WeightAverage
from sklearn_fairsift.sifting._settings import RECIPES

REPEATS = 5
BATCH, STEPS = 512, 100
PAPER = RECIPES["paper"]
#: Few enough rounds that the stopping rule cannot end the fit sooner.
ROUNDS = PAPER.patience
ROUND_STEPS = PAPER.steps_per_round
INIT_STEPS = PAPER.init_rounds * PAPER.steps_per_round
LIGHT_IMPORT = (
    "from sklearn_fairsift import SUPProjector, audit; "
    "from sklearn_fairsift.metrics import max_equalized_odds_difference, mutual_information, weat, "
    "make_equalized_odds_scorer"
)


def medians(*timers):
    """Each timer's median. They take turns, so that a busy spell on the machine slows all alike."""
    return [
        statistics.median(t)
        for t in zip(*([timer() for timer in timers] for _ in range(REPEATS)), strict=True)
    ]


def step_row(name, ours, bare, n_steps):
    ours, bare = medians(lambda: cpu_seconds(ours)[1], lambda: cpu_seconds(bare)[1])
    return {
        "Work": name,
        "Ours (ms)": 1000 * ours / n_steps,
        "Bare (ms)": 1000 * bare / n_steps,
        "Ratio": ours / bare,
    }


def descend(optimizer, losses):
    for loss in losses:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


def default_step():
    """The trainer's sifting steps on Adult, against the same loss and optimiser on ready batches."""
    X, y, sensitive = adult()
    with patch.object(_fitting, "iterative_sifting", wraps=_fitting.iterative_sifting) as algorithm:
        IterativeSifting(sensitive_columns=sensitive, random_state=0).fit(X, y)
    objective, trainer, _ = algorithm.call_args.args
    n_steps = 3 * STEPS
    batches = list(trainer.batches(n_steps))
    objective.predictor.train()
    objective.codebook.requires_grad_(False)
    optimizer = torch.optim.AdamW(objective.predictor.parameters(), 1e-3, fused=True)
    return step_row(
        "default: a sifting step",
        lambda: trainer.descend(objective.sifting_loss, trainer.batches(n_steps)),
        lambda: descend(optimizer, map(objective.sifting_loss, batches)),
        n_steps,
    )


def network(n_in, n_hidden, n_out):
    return nn.Sequential(nn.Linear(n_in, n_hidden), nn.ReLU(), nn.Linear(n_hidden, n_out))


def bare_algorithm_1(X, y, groups, networks):
    """The paper's algorithm in plain torch, sharing no code with the package."""
    (F, H, G), codes = networks, nn.Parameter(torch.rand(4, 8))
    parts = {"F": list(F.parameters()), "H": list(H.parameters()), "G": [*G.parameters(), codes]}
    optimizer = torch.optim.AdamW([p for part in parts.values() for p in part], 0.01, fused=True)

    def fit_codes(projected, rows):
        align = (projected - codes[groups[rows]]).square().sum(1).mean()
        return align + 2 * (1 - torch.pdist(codes)).relu().sum()

    def sift(projected, rows):
        return torch.cdist(projected, codes).var(1, correction=0).mean()

    def loss(term, rows):
        Z = F(X[rows])
        return nn.functional.cross_entropy(H(Z), y[rows]) + term(G(Z), rows)

    phases = [
        ("FHG", fit_codes, INIT_STEPS),
        *[("FH", sift, ROUND_STEPS), ("HG", fit_codes, ROUND_STEPS)] * ROUNDS,
    ]
    for learners, term, n_steps in phases:
        for name, part in parts.items():
            for parameter in part:
                parameter.requires_grad_(name in learners)
        descend(optimizer, (loss(term, rows) for rows in torch.randint(len(X), (n_steps, BATCH))))


def whole_fit():
    """``from_paper().fit``, with its checks and its held-out figures, against :func:`bare_algorithm_1`."""
    rng = np.random.default_rng(0)
    X, groups = rng.standard_normal((30_000, 100), dtype=np.float32), rng.integers(4, size=30_000)
    y = (X[:, 0] + rng.normal(size=len(X)) > 0).astype(int)
    X[:, 1] += groups
    shapes = {"encoder": (100, 64, 8), "head": (8, 16, 2), "projection_network": (8, 32, 8)}
    networks = {name: network(*shape) for name, shape in shapes.items()}
    model = IterativeSifting.from_paper(
        **networks, n_components=8, filter_input=True, batch_size=BATCH, max_iter=ROUNDS, random_state=0
    )
    tensors = [torch.from_numpy(array) for array in (X, y, groups)]
    return step_row(
        "from_paper(): all of fit, for each step",
        lambda: model.fit(X, y, sensitive_features=groups),
        lambda: bare_algorithm_1(*tensors, [network(*shape) for shape in shapes.values()]),
        INIT_STEPS + 2 * ROUNDS * ROUND_STEPS,
    )


def averaging():
    """Our update of the averaged weights, against that of torch's ``AveragedModel`` as the bare one."""
    model = nn.Sequential(network(100, 64, 8), network(8, 16, 2))
    ours, theirs = WeightAverage(model), AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    return step_row(
        "averaging the weights",
        lambda: [ours.update() for _ in range(10 * STEPS)],
        lambda: [theirs.update_parameters(model) for _ in range(10 * STEPS)],
        10 * STEPS,
    )


def serving():
    """``predict_proba`` on a frame of Adult, beside LightGBM's: the fastest of the calls."""
    X, y, sensitive = adult()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    ours = IterativeSifting(sensitive_columns=sensitive, random_state=0).fit(X, y)
    theirs = LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1).fit(X, y)
    rows = []
    for frame, n_calls in ((X[:1], 200), (X, REPEATS)):
        calls = [
            [cpu_seconds(partial(m.predict_proba, frame))[1] for m in (ours, theirs)] for _ in range(n_calls)
        ]
        first, second = 1000 * np.min(calls, axis=0)
        rows.append(
            {"Rows": len(frame), "Ours (ms)": first, "LightGBM (ms)": second, "Ratio": first / second}
        )
    return rows


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def import_seconds(statement):
    return float(
        run_python(f"import time; t = time.process_time(); {statement}; print(time.process_time() - t)")
    )


def sklearn_imports(statement):
    """The imports from scikit-learn at the top of each file of ours that the statement loads."""
    listing = "[print(m.__file__) for name, m in sys.modules.items() if name.startswith('sklearn_fairsift')]"
    files = run_python(f"import sys; {statement}; {listing}").splitlines()
    nodes = [node for file in files for node in ast.parse(Path(file).read_text()).body]
    ours = (node for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 0)
    return "; ".join(sorted({ast.unparse(node) for node in ours if node.module.split(".")[0] == "sklearn"}))


def imports():
    statements = {
        "import sklearn_fairsift": "import sklearn_fairsift",
        "SUPProjector, audit and metrics": LIGHT_IMPORT,
    }
    timed = [*statements.values(), sklearn_imports(LIGHT_IMPORT)]
    *seconds, theirs = medians(*(lambda s=s: import_seconds(s) for s in timed))
    return [
        {"Import": name, "Ours (s)": ours, "scikit-learn (s)": theirs, "Ratio": ours / theirs}
        for name, ours in zip(statements, seconds, strict=True)
    ]


def main():
    torch.set_num_threads(1)
    print_table(
        "CPU time of training (target: a ratio of at most 1.25)", [default_step(), whole_fit(), averaging()]
    )
    print_table("CPU time of predict_proba (target: a ratio of at most 1)", serving())
    print_table("CPU time of importing (target: a ratio of at most 1.2)", imports())


if __name__ == "__main__":
    main()
