import json
from typing import NamedTuple

import pandas as pd
import pytest

from sklearn_fairsift.cli import main


class Result(NamedTuple):
    status: int
    text: str
    error: str
    figures: dict | None


@pytest.fixture
def run(tmp_path, capsys):
    """Audits a frame, text, bytes, or what a function saves."""

    def run(content, *flags, name="log.csv"):
        path, output = tmp_path / name, tmp_path / "figures.json"
        if callable(content):
            content(path)
        else:
            content = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        output.write_text("null")
        try:
            status = main(["audit", str(path), "--json", str(output), *flags])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr(), json.loads(output.read_text("utf-8")))

    return run
