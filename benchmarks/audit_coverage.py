"""How often the audit's intervals hold the truth, and how often its status is wrong."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from _protocols import mean_row, print_table

from sklearn_fairsift import audit_predictions, compare

#: With this many samples, a coverage near 95% has a standard error of 0.01.
N_SAMPLES = 500
N_ROWS = 4000
#: An interval that misses the truth by no more than this holds it.
ROUNDING = 1e-12
#: Two models that are compared share their random draw in this share of the rows.
SHARED_DRAWS = 0.9


@dataclass
class Model:
    """The groups' shares, their shares of positives, and a model's true and false positive rates in them."""

    shares: list[float]
    positives: list[float]
    tpr: list[float]
    fpr: list[float]

    def truth(self):
        positives = np.array(self.positives)
        selected = positives * self.tpr + (1 - positives) * self.fpr
        return {
            "Parity gap": np.ptp(selected),
            "Odds gap": max(np.ptp(self.tpr), np.ptp(self.fpr)),
            "Ratio": selected.min() / selected.max(),
        }

    def people(self, n_rows, rng):
        """Calibrated probabilities of the groups, the groups themselves and the labels."""
        probabilities = rng.dirichlet(2 * np.array(self.shares), n_rows)
        groups = (rng.random((n_rows, 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
        y = rng.random(n_rows) < np.array(self.positives)[groups]
        return probabilities, groups, y.astype(int)

    def decide(self, groups, y, uniform_draws):
        return (uniform_draws < np.array([self.fpr, self.tpr])[y, groups]).astype(int)


UNFAIR = Model(shares=[0.35, 0.65], positives=[0.3, 0.5], tpr=[0.65, 0.85], fpr=[0.15, 0.15])
FAIR = Model(shares=[0.35, 0.65], positives=[0.3, 0.3], tpr=[0.7, 0.7], fpr=[0.1, 0.1])
UNEVEN = Model(
    shares=[0.05, 0.15, 0.3, 0.5],
    positives=[0.2, 0.2, 0.3, 0.4],
    tpr=[0.45, 0.6, 0.7, 0.7],
    fpr=[0.05, 0.1, 0.1, 0.1],
)
MODELS = {"2 groups, ratio 0.6": UNFAIR, "2 groups, fair": FAIR, "4 groups, ratio 0.38": UNEVEN}


def survey_weights(groups, predicted, rng):
    """Weights with a design effect near 3. They vary more in selected rows, about the same mean."""
    sigma = 0.8 + 0.4 * predicted
    return rng.lognormal(-(sigma**2) / 2, sigma) * (1 + groups)


def coverage(intervals, truth):
    """``intervals`` has a dict for each sample, from each figure's name to its limits."""
    runs = [
        {name: low - ROUNDING <= truth[name] <= high + ROUNDING for name, (low, high) in sample.items()}
        for sample in intervals
    ]
    return mean_row(runs) | {"Ratio's width": np.median([np.ptp(sample["Ratio"]) for sample in intervals])}


def single(model, kind, rng):
    intervals = []
    for _ in range(N_SAMPLES):
        probabilities, groups, y = model.people(N_ROWS, rng)
        predicted = model.decide(groups, y, rng.random(N_ROWS))
        if kind == "plain":
            given = {"sensitive_features": groups}
        elif kind == "weighted":
            given = {"sensitive_features": groups, "sample_weight": survey_weights(groups, predicted, rng)}
        else:
            given = {
                "group_probabilities": pd.DataFrame(probabilities),
                "assume_group_only": kind == "group only",
            }
        report = audit_predictions(y, predicted, **given)
        limits = report.gaps[["low", "high"]]
        intervals.append(
            {
                "Parity gap": limits.loc["demographic_parity"],
                "Odds gap": limits.loc["equalized_odds"],
                "Ratio": report.impact_ratio_interval,
            }
        )
    return coverage(intervals, model.truth())


def paired(first, second, rng, weighted=False):
    intervals = []
    for _ in range(N_SAMPLES):
        _, groups, y = first.people(N_ROWS, rng)
        draws = rng.random(N_ROWS)
        other_draws = np.where(rng.random(N_ROWS) < SHARED_DRAWS, draws, rng.random(N_ROWS))
        candidates = {
            "first": first.decide(groups, y, draws),
            "second": second.decide(groups, y, other_draws),
        }
        weights = rng.lognormal(size=N_ROWS) if weighted else None
        table = compare(candidates, None, y, sensitive_features=groups, sample_weight=weights).table
        row = table.loc["second"]
        intervals.append(
            {
                "Odds gap": (row["gap_difference_low"], row["gap_difference_high"]),
                "Ratio": (row["impact_ratio_difference_low"], row["impact_ratio_difference_high"]),
            }
        )
    return coverage(intervals, pd.Series(second.truth()) - pd.Series(first.truth()))


def statuses(gap, n_rows, n_samples, rng):
    model = replace(FAIR, tpr=[0.7 - gap, 0.7])
    found = []
    for _ in range(n_samples):
        _, groups, y = model.people(n_rows, rng)
        predicted = model.decide(groups, y, rng.random(n_rows))
        found.append(audit_predictions(y, predicted, sensitive_features=groups, tolerance=0.05).status)
    shares = {status: found.count(status) / n_samples for status in ("pass", "inconclusive", "fail")}
    return {"True gap": gap, "Rows": n_rows, "Samples": n_samples} | shares


def main():
    rng = np.random.default_rng(0)
    size = f"on {N_ROWS:,} rows, {N_SAMPLES} samples"
    rows = [
        {"Given": kind, "Model": name} | single(model, kind, rng)
        for kind in ("plain", "weighted", "probabilities")
        for name, model in MODELS.items()
    ]
    print_table(f"Coverage of 95% intervals {size}", rows)

    milder = replace(UNFAIR, tpr=[0.7, 0.85])
    changes = {
        "2 groups, a smaller gap": paired(UNFAIR, milder, rng),
        "the same, weighted": paired(UNFAIR, milder, rng, weighted=True),
        "2 groups, to no gap": paired(UNFAIR, replace(UNFAIR, tpr=[0.75, 0.75]), rng),
        "2 groups, both fair": paired(FAIR, FAIR, rng),
        "4 groups, to no gap": paired(UNEVEN, replace(UNEVEN, tpr=[0.65] * 4, fpr=[0.1] * 4), rng),
    }
    rows = [{"Change": name} | figures for name, figures in changes.items()]
    print_table(f"Coverage of paired differences {size}", rows)

    rows = [
        statuses(gap=0.06, n_rows=1000, n_samples=N_SAMPLES, rng=rng),
        statuses(gap=0.06, n_rows=20_000, n_samples=N_SAMPLES, rng=rng),
        statuses(gap=0.06, n_rows=200_000, n_samples=50, rng=rng),
        statuses(gap=0, n_rows=20_000, n_samples=50, rng=rng),
        statuses(gap=0, n_rows=200_000, n_samples=50, rng=rng),
    ]
    print_table("Status at a tolerance of 0.05", rows)

    rows = [{"Model": name} | single(model, "group only", rng) for name, model in MODELS.items()]
    print_table(f"Coverage with assume_group_only=True {size}", rows)


if __name__ == "__main__":
    main()
