"""The CPU time of the gap on a million rows, beside fairlearn."""

from functools import partial

import numpy as np
from _protocols import adult, cpu_seconds, group_codes, print_table
from fairlearn.metrics import equalized_odds_difference

from sklearn_fairsift.metrics import max_equalized_odds_difference

N_ROWS = 1_000_000


def main():
    X, y, sensitive = adult()
    drawn = np.random.default_rng(0).integers(len(y), size=N_ROWS)
    y, predicted = y[drawn], (X["education-num"] > 12).to_numpy(int)[drawn]
    strings = X[sensitive].iloc[drawn].reset_index(drop=True)
    forms = {
        "integers": group_codes(strings),
        "two string columns": strings,
        "two columns of Python strings": strings.astype(object),
    }
    rows = []
    for name, groups in forms.items():
        ours = partial(max_equalized_odds_difference, y, predicted, sensitive_features=groups)
        gaps, times = zip(*(cpu_seconds(ours) for _ in range(5)), strict=True)
        peer_gap, peer_time = cpu_seconds(
            partial(equalized_odds_difference, y, predicted, sensitive_features=groups)
        )
        np.testing.assert_allclose(gaps, peer_gap)
        time = np.median(times)
        rows.append(
            {"Groups": name, "Ours (s)": time, "fairlearn (s)": peer_time, "Ratio": round(peer_time / time)}
        )
    print_table(f"The gap on {N_ROWS:,} rows resampled from Adult, in 4 groups", rows)


if __name__ == "__main__":
    main()
