"""Models are served by processes that can import only what the manual says to install."""

import importlib.metadata
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from packaging.requirements import Requirement

from sklearn_fairsift import FairClassifier, IterativeSifting
from sklearn_fairsift.export import to_onnx

ROOT = Path(__file__).parents[2]
SERVER = """
import importlib.util, pathlib, pickle
import numpy as np, onnxruntime
assert not any(map(importlib.util.find_spec, ["sklearn_fairsift", "sklearn", "pandas", "torch", "lightgbm"]))
feed = pickle.loads(pathlib.Path("feed").read_bytes())
for path in list(pathlib.Path().glob("*.onnx")):
    session = onnxruntime.InferenceSession(path)
    batches = slice(0, 1), slice(1, 8), slice(8, None)
    parts = [session.run(None, {name: values[rows] for name, values in feed.items()}) for rows in batches]
    path.with_suffix(".out").write_bytes(pickle.dumps([np.concatenate(each) for each in zip(*parts)]))
"""
PREDICTOR = """
import pathlib, pickle, sys
import numpy as np, pandas as pd
sys.path.append({root!r})
saved = pathlib.Path({root!r}).glob("tests/saved_models/*/*.pickle")
paths = [path for path in saved if "custom" not in path.stem]
for path in paths:
    record = pickle.loads(path.read_bytes())
    X = pd.DataFrame(record["X"]) if isinstance(record["X"], dict) else np.array(record["X"])
    for method in record["outputs"]:
        getattr(record["model"], method)(X)
assert len(paths) > 30
"""


def run_with_only(packages, code, folder):
    """Run the code in an interpreter that has those packages, what they require, and nothing else."""
    site, waiting = folder / "site", list(packages)
    site.mkdir()
    for name in waiting:
        distribution = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
        needs = map(Requirement, distribution.requires or [])
        waiting += {n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})} - set(waiting)
    code = f"import sys; sys.path.append({str(site)!r})\n{code}"
    subprocess.run([sys.executable, "-I", "-S", "-c", code], cwd=folder, check=True)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_unseen_adult_rows_with_onnxruntime_alone(adult, tmp_path):
    X, y = adult
    texts, groups = X.select_dtypes(exclude="number").columns, ["sex"]
    X = X.astype(dict.fromkeys(texts, "category"))
    booster = LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1)
    models = {
        "rule": FairClassifier(booster, sensitive_columns=groups, max_gap=0.1, random_state=0),
        "sifting": IterativeSifting(sensitive_columns=groups, max_iter=3, random_state=0),
    }
    new = X[-5000:].drop(columns=groups)
    for name, model in models.items():
        to_onnx(model.fit(X[:4000], y[:4000]), X[:5].drop(columns=groups), tmp_path / f"{name}.onnx")
    feed = {name: new[[name]].to_numpy(np.float32) for name in new if name not in texts}
    feed |= {name: new[[name]].astype(object).fillna("").to_numpy() for name in new if name in texts}
    (tmp_path / "feed").write_bytes(pickle.dumps(feed))
    run_with_only(["onnxruntime"], SERVER, tmp_path)

    outputs = {name: pickle.loads((tmp_path / f"{name}.out").read_bytes()) for name in models}
    for name, model in models.items():
        assert len(set(outputs[name][0])) == 2
        assert (outputs[name][0] == model.predict(new)).mean() >= 0.999
    assert np.isclose(outputs["rule"][1], models["rule"].decision_function(new), atol=1e-4).mean() >= 0.999
    np.testing.assert_allclose(outputs["sifting"][1], models["sifting"].predict_proba(new), atol=1e-4)
    np.testing.assert_allclose(outputs["sifting"][2], models["sifting"].transform(new), atol=1e-4)


def test_the_manuals_install_without_torch_runs_every_saved_model(tmp_path):
    listed = re.search(r"pip install (scikit-learn .*)", (ROOT / "docs" / "saving.rst").read_text("utf-8"))
    run_with_only(listed[1].split(), PREDICTOR.format(root=str(ROOT)), tmp_path)
