from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest


class People(NamedTuple):
    X: pd.DataFrame
    amount: np.ndarray
    y: np.ndarray
    sex: np.ndarray


def draw_people(n_rows, seed):
    """``proxy`` and ``habit`` follow the sex, and so does the outcome. ``skill`` does not."""
    rng = np.random.default_rng(seed)
    is_male = rng.random(n_rows) < 0.6
    X = pd.DataFrame(
        rng.normal(size=(n_rows, 3)) + np.outer(is_male, [0, 1, 2]), columns=["skill", "proxy", "habit"]
    )
    amount = (1.5 * X["skill"] + X["proxy"] + 0.5 * is_male + rng.logistic(size=n_rows)).to_numpy()
    return People(X, amount, (amount > 1.2).astype(int), np.where(is_male, "Male", "Female"))


@pytest.fixture(scope="session")
def draw():
    return draw_people


@pytest.fixture(scope="session")
def train():
    return draw_people(8000, seed=0)


@pytest.fixture(scope="session")
def unseen():
    return draw_people(40_000, seed=1)
