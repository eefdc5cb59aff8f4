"""The code in the README and in the guide runs."""

import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(blocks):
    assert blocks
    names = {}
    exec("\n".join(textwrap.dedent(block) for block in blocks), names)
    return names


def test_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = run(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL))[
        "report"
    ]
    assert report.accuracy > 0.85 and report.gap < 0.06 and report.status == "pass"
    assert "Female" in (tmp_path / "audit.html").read_text("utf-8")


@pytest.mark.parametrize("page", ["getting_started", "groups", "inputs", "callbacks", "saving"])
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / f"{page}.rst").read_text("utf-8")
    run(re.findall(r"\.\. code-block:: python\n((?:\n|   .*\n)+)", text))
