"""A built wheel holds everything that the package needs outside the checkout."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
JOB = """
import sklearn_fairsift as fairsift
X, y = fairsift.datasets.load_adult(return_X_y=True)
model = fairsift.FairClassifier(sensitive_columns=["sex"], random_state=0).fit(X[:2000], y[:2000])
X, y = X[-2000:], y[-2000:]
report = fairsift.audit(model, X, y, sensitive_features=X["sex"], measure_leakage=False)
assert report.accuracy > 0.8 and "Female" in report.to_html()
assert fairsift.datasets.load_weat(6) and fairsift.datasets.load_gendered_pairs()
print(fairsift.__file__)
"""


def test_the_main_job_runs_from_a_wheel(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT / "sklearn_fairsift", source / "sklearn_fairsift", ignore=shutil.ignore_patterns("__py*")
    )
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)

    def files(root):
        return {path.relative_to(root) for path in (root / "sklearn_fairsift").rglob("*")}

    assert files(site) == files(source)
    result = subprocess.run(
        [sys.executable, "-c", JOB], cwd=site, check=True, stdout=subprocess.PIPE, text=True
    )
    assert Path(result.stdout.strip()).is_relative_to(site.resolve())
