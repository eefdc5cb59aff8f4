"""A built wheel holds everything that the package needs outside the checkout."""

import configparser
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import sklearn_fairsift

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
FIGURE = r"-?\d+\.\d+"
OTHER_DATA = """
import sklearn_fairsift
assert sklearn_fairsift.datasets.load_weat(6) and sklearn_fairsift.datasets.load_gendered_pairs()
assert sklearn_fairsift.__file__.startswith(__import__("os").getcwd())
"""


@pytest.fixture
def site(tmp_path):
    """A folder with the contents of a newly built wheel."""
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
    return site


def test_the_readme_runs_from_a_wheel_and_prints_what_it_shows(site):
    code = "".join(re.findall(r"```python\n(.*?)```", README, re.DOTALL)) + OTHER_DATA
    shown = "".join(re.findall(r"```text\n(.*?)```", README, re.DOTALL))
    command = [sys.executable, "-W", "error::UserWarning", "-c", code]
    printed = subprocess.run(command, cwd=site, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert re.sub(FIGURE, "", printed).split() == re.sub(FIGURE, "", shown).split()
    # Training rounds differently on each processor, which moves a figure as another seed would.
    figures = [list(map(float, re.findall(FIGURE, text))) for text in (printed, shown)]
    assert figures[0] == pytest.approx(figures[1], abs=0.06)
    assert min(map(float, re.findall(f"accuracy ({FIGURE})", printed))) > 0.84
    assert "Female" in (site / "audit.html").read_text("utf-8")


def test_every_declared_requirement_is_pinned_within_its_range():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    declared = "\n".join([setup["options"]["install_requires"], *setup["options.extras_require"].values()])
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    for requirement in map(Requirement, filter(None, declared.splitlines())):
        assert requirement.specifier.contains(pins[canonicalize_name(requirement.name)], prereleases=True)
    assert f"torch=={pins['torch']}" in (ROOT / "Makefile").read_text()


def test_the_changelog_opens_with_this_version():
    headings = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    assert headings[0] == sklearn_fairsift.__version__
