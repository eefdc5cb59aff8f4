import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, sparse, stats

from sklearn_fairsift.exceptions import MergedSpellingsWarning
from sklearn_fairsift.metrics import mutual_information

N = 3000
LN2 = np.log(2)
both_methods = pytest.mark.parametrize("method", ["probe", "mine"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def entropy(p):
    return stats.entropy([p, 1 - p])


def independent(rng, s):
    return rng.normal(size=(N, 8)), 0.0


def rotated_xor(rng, s):
    bit = rng.integers(2, size=N)
    Z = np.column_stack([bit, bit ^ s, rng.normal(size=(N, 4))]) + rng.normal(0, 0.05, (N, 6))
    return Z @ stats.ortho_group.rvs(6, random_state=0), LN2


def noisy_channel(rng, s):
    return s ^ (rng.random(N) < 0.1), LN2 - entropy(0.1)


def copied_columns(rng, s):
    Z, truth = noisy_channel(rng, s)
    return np.tile(Z[:, None], 10), truth


def shifted_gaussian(rng, s):
    def density(z):
        return (stats.norm.pdf(z) + stats.norm.pdf(z - 2)) / 2

    mixture_entropy = integrate.quad(lambda z: -density(z) * np.log(density(z)), -10, 12)[0]
    return 2 * s + rng.normal(size=N), mixture_entropy - stats.norm.entropy()


def faint_direction(rng, s):
    loud = rng.normal(size=N)
    return np.column_stack([loud, loud + 1e-5 * s]), LN2


@both_methods
@pytest.mark.parametrize(
    "case", [independent, rotated_xor, noisy_channel, copied_columns, shifted_gaussian, faint_direction]
)
def test_known_values(case, method, rng):
    s = rng.integers(2, size=N)
    Z, truth = case(rng, s)
    estimate = mutual_information(Z, s, method=method, random_state=0)
    assert estimate == pytest.approx(truth, abs=0.035 if truth else 0.003)
    assert 0 <= estimate <= entropy(s.mean()) + 1e-12


@both_methods
def test_given_y_discounts_what_the_label_says(method, rng):
    s = rng.integers(2, size=N)
    y = s ^ (rng.random(N) < 0.1)
    Z = np.column_stack([y + rng.normal(0, 0.1, N), rng.normal(size=N)])
    assert mutual_information(Z, s, method=method, random_state=0) > 0.33
    assert mutual_information(Z, s, y=y, method=method, random_state=0) < 0.003


@both_methods
def test_given_y_finds_what_only_the_label_unlocks(method, rng):
    s, y = rng.integers(2, size=(2, N))
    assert mutual_information(s ^ y, s, method=method, random_state=0) < 0.003
    assert mutual_information(s ^ y, s, y=y, method=method, random_state=0) == pytest.approx(LN2, abs=0.01)


def test_intersections_and_many_groups(rng):
    a, b = rng.integers(4, size=(2, 1500))
    Z = np.column_stack([a, b]) + rng.normal(0, 0.05, (1500, 2))
    assert mutual_information(Z, {"a": a, "b": b}, random_state=0) == pytest.approx(np.log(16), abs=0.05)


def test_more_columns_than_rows(rng):
    s, Z = rng.integers(2, size=150), rng.normal(size=(150, 200))
    assert mutual_information(Z, s, random_state=0) < 0.03
    Z[:, 17] = s
    assert mutual_information(Z, s, random_state=0) > 0.6


def test_very_wide_sparse_input(rng):
    s = rng.integers(2, size=120)
    Z = sparse.hstack([sparse.random_array((120, 50_000), density=1e-4, random_state=0), 5.0 * s[:, None]])
    assert mutual_information(Z, s, random_state=0) > 0.5


@pytest.mark.parametrize("value", [0, 0.1])
def test_the_order_of_very_wide_rows_is_not_read(value):
    assert mutual_information(np.full((100, 2100), value, dtype=np.float32), np.arange(100) // 50) == 0


@both_methods
def test_groups_of_one_row(method, rng):
    s = np.r_[np.zeros(200), np.ones(200), 2, 3]
    assert mutual_information(rng.normal(size=(402, 2)), s, method=method, random_state=0) < 0.02


@both_methods
def test_weights_are_proportions_and_unknown_groups_are_left_out(method, rng):
    s = rng.integers(2, size=900)
    is_flipped = rng.random(900) < 0.5  # unweighted, Z says nothing
    weights, known = np.where(is_flipped, 1, 9), np.where(np.arange(900) % 9, s, np.nan)
    options = {"missing_groups": "ignore", "method": method, "random_state": 0}
    whole, scaled = (
        mutual_information(s ^ is_flipped, known, sample_weight=w, **options) for w in (weights, weights / 64)
    )
    assert whole == scaled == pytest.approx(LN2 - entropy(0.1), abs=0.06)


def test_knowing_a_person_again_is_not_knowing_the_group(rng):
    people = np.arange(600) // 6
    Z, s = rng.normal(size=(100, 6))[people] + rng.normal(0, 0.01, (600, 6)), people % 2
    assert (
        mutual_information(Z, s, clusters=people, random_state=0)
        < 0.05
        < 0.5
        < mutual_information(Z, s, random_state=0)
    )


def test_nothing_to_read(rng):
    s = rng.integers(2, size=100)
    assert mutual_information(np.full((100, 3), 0.1), s) == 0
    assert mutual_information(s, s, y=s) == 0


def test_a_sample_of_a_memory_mapped_file(rng, tmp_path):
    s = np.repeat([0, 1], 25_000)
    np.save(tmp_path / "Z.npy", np.column_stack([s * 1e5, s * 0]).astype(np.float32))
    Z = np.load(tmp_path / "Z.npy", mmap_mode="r")
    assert mutual_information(Z, s, max_samples=500, random_state=0) == pytest.approx(LN2, abs=0.01)


def test_containers_and_spellings_give_one_result(rng):
    s = rng.integers(2, size=200)
    Z, names = rng.normal(size=(200, 2)) + s[:, None], np.array(["Female", "Male"])[s]
    expected = mutual_information(Z, s, random_state=0)
    assert expected > 0.1
    for table in (pd.DataFrame(Z), pl.DataFrame(Z), sparse.csr_array(Z)):
        assert mutual_information(table, pl.Series(names), random_state=0) == pytest.approx(expected)
    with pytest.warns(MergedSpellingsWarning):
        assert mutual_information(Z, [f" {names[0]}", *names[1:]], random_state=0) == expected


@both_methods
def test_repeatable_and_global_states_untouched(method, rng):
    import torch

    def states():
        return random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().numpy()  # noqa: NPY002

    s = rng.integers(2, size=200)
    Z, before = rng.normal(size=200) + 2 * s, states()
    first, second, _ = (mutual_information(Z, s, method=method, random_state=seed) for seed in (1, 1, None))
    assert first == second > 0
    np.testing.assert_equal(states(), before)


def test_the_probe_does_not_import_torch():
    code = (
        "import sys; from sklearn_fairsift.metrics import mutual_information as mi;"
        "mi([0, 1] * 20, [0, 1] * 20); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"Z": np.r_[np.nan, np.zeros(39)]}, "Z contains NaN"),
        ({"Z": np.r_[np.inf, np.zeros(39)]}, "Z contains infinity"),
        ({"Z": ["a"] * 40}, "Z must be a table of numbers"),
        ({"Z": np.zeros((0, 2))}, "0 sample"),
        ({"Z": [0, 1] * 4, "sensitive_features": [0, 1] * 4}, "too few"),
        ({"sensitive_features": [0] * 40}, "only one group"),
        ({"sensitive_features": [0, 1]}, "has length 2"),
        ({"sensitive_features": np.linspace(18, 80, 40)}, "Bin it"),
        ({"sensitive_features": pd.Series([0, 1] * 20)[::-1]}, "reordering"),
        ({"y": [0, 1]}, "inconsistent"),
        ({"method": "knn"}, "method must be one of"),
    ],
)
def test_bad_input(change, message):
    arguments = {"Z": pd.Series(np.arange(40.0)), "sensitive_features": [0, 1] * 20}
    with pytest.raises(ValueError, match=message):
        mutual_information(**arguments | change)
