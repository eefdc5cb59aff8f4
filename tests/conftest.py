import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from sklearn_fairsift.adjustment import _postprocessing
from sklearn_fairsift.datasets import load_adult

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the garbage collector from searching every imported library again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of data that is not bundled."""
    folder = os.environ.get("FAIRSIFT_DATA")
    if not folder:
        pytest.skip("set FAIRSIFT_DATA to the folder of data that is not bundled")
    return Path(folder)


@pytest.fixture(scope="session")
def adult():
    """Adult as (X, y). Shared between tests: never change it."""
    return load_adult(return_X_y=True)


@pytest.fixture
def short_front(monkeypatch):
    """Solve for no tolerance but the one asked for, where the others are not the point."""
    for kind in ("DECISION", "SCORE"):
        monkeypatch.setattr(_postprocessing, f"{kind}_GAPS", (1.0,))
        monkeypatch.setattr(_postprocessing, f"{kind}_RATIOS", (0.0,))
