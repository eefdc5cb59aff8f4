"""The code in every guide page runs, and so do the commands. test_packaging.py runs the README's code."""

import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from sklearn_fairsift.cli import main

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
PAGES = {
    path.relative_to(ROOT / "docs").as_posix(): blocks
    for path in sorted([*ROOT.glob("docs/*.rst"), *ROOT.glob("docs/methods/*.rst")])
    if (blocks := re.findall(r"\.\. code-block:: python\n((?:\n|   .*\n)+)", path.read_text("utf-8")))
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


def run(blocks):
    names = {}
    exec("\n".join(textwrap.dedent(block) for block in blocks), names)
    return names


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*Any type hint is inferred")  # MLflow's own import
def test_the_guide(page):
    run(PAGES[page])


def test_the_commands(capsys):
    text = README + (ROOT / "docs" / "command.rst").read_text("utf-8")
    (save,) = set(re.findall(r'\$ python -c "(.*)"', text))
    subprocess.run([sys.executable, "-c", save], check=True)
    commands = re.findall(r"\$ fairsift (.*)", text)
    assert [main(shlex.split(command)) for command in commands] == [1, 1, 0, 0]
    assert "Selection rates by race" in capsys.readouterr().out
