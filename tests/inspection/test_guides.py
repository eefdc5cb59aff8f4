"""The code in the guides to auditing runs."""

import re
import textwrap
from pathlib import Path

import pytest

plt = pytest.importorskip("matplotlib.pyplot")


@pytest.mark.parametrize(("page", "saved"), [("auditing", "hiring.html"), ("comparing", "comparison.html")])
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_guide(page, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text = (Path(__file__).parents[2] / "docs" / f"{page}.rst").read_text("utf-8")
    blocks = re.findall(r"\.\. code-block:: python\n((?:\n|   .*\n)+)", text)
    exec("\n".join(map(textwrap.dedent, blocks)), {})
    plt.close("all")
    assert "Female" in (tmp_path / saved).read_text("utf-8")
