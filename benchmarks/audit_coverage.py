"""How often the audit's intervals hold the truth, and how often its status is wrong."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from _protocols import print_table

from sklearn_fairsift import audit_predictions, compare

REPEATS = 500
N_ROWS = 4000
TWO, FOUR = [0.35, 0.65], [0.05, 0.15, 0.3, 0.5]


@dataclass
class Model:
    """The groups' shares, their shares of positives, and a model's true and false positive rates in them."""

    shares: list
    positives: list
    tpr: list
    fpr: list

    def truth(self):
        """The demographic parity gap, the equalized odds gap and the impact ratio."""
        selected = np.multiply(self.positives, self.tpr) + np.subtract(1, self.positives) * self.fpr
        odds = max(np.ptp(self.tpr), np.ptp(self.fpr))
        return np.round([np.ptp(selected), odds, selected.min() / selected.max()], 12)

    def people(self, n_rows, rng):
        """Calibrated probabilities of the groups, the groups themselves and the labels."""
        chances = rng.dirichlet(2 * np.array(self.shares), n_rows)
        groups = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
        return chances, groups, (rng.random(n_rows) < np.array(self.positives)[groups]) * 1

    def decide(self, groups, y, luck):
        return (luck < np.array([self.fpr, self.tpr])[y, groups]) * 1


UNFAIR = Model(TWO, [0.3, 0.5], [0.65, 0.85], [0.15, 0.15])
FAIR = Model(TWO, [0.3, 0.3], [0.7, 0.7], [0.1, 0.1])
UNEVEN = Model(FOUR, [0.2, 0.2, 0.3, 0.4], [0.45, 0.6, 0.7, 0.7], [0.05, 0.1, 0.1, 0.1])


def survey_weights(groups, predicted, rng):
    """Weights with a design effect near 3. They vary more in selected rows, about the same mean."""
    spread = 0.8 + 0.4 * predicted
    return rng.lognormal(-(spread**2) / 2, spread) * (1 + groups)


def summary(intervals, truth, names):
    low, high = np.moveaxis(intervals, -1, 0)
    covered = ((low <= truth + 1e-12) & (truth - 1e-12 <= high)).mean(axis=0)
    return dict(zip(names, covered, strict=True)) | {"Ratio's width": np.median(high - low, axis=0)[-1]}


def single(model, kind, rng):
    intervals = []
    for _ in range(REPEATS):
        chances, groups, y = model.people(N_ROWS, rng)
        predicted = model.decide(groups, y, rng.random(N_ROWS))
        given = {"sensitive_features": groups}
        if kind == "weighted":
            given["sample_weight"] = survey_weights(groups, predicted, rng)
        if kind in ("probabilities", "group only"):
            given = {"group_probabilities": pd.DataFrame(chances), "assume_group_only": kind == "group only"}
        report = audit_predictions(y, predicted, **given)
        intervals.append([*report.gaps[["low", "high"]].to_numpy()[:2], report.impact_ratio_interval])
    return summary(np.array(intervals), model.truth(), ["Parity gap", "Odds gap", "Ratio"])


def paired(first, second, weighted, rng):
    """The two models share their luck in nine rows of ten."""
    intervals = []
    for _ in range(REPEATS):
        _, groups, y = first.people(N_ROWS, rng)
        luck = rng.random(N_ROWS)
        other = np.where(rng.random(N_ROWS) < 0.9, luck, rng.random(N_ROWS))
        candidates = {"first": first.decide(groups, y, luck), "second": second.decide(groups, y, other)}
        weights = rng.lognormal(size=N_ROWS) if weighted else None
        row = compare(candidates, None, y, sensitive_features=groups, sample_weight=weights).table.iloc[1]
        intervals.append(
            [[row[f"{n}_difference_{end}"] for end in ("low", "high")] for n in ("gap", "impact_ratio")]
        )
    return summary(np.array(intervals), (second.truth() - first.truth())[1:], ["Odds gap", "Ratio"])


def statuses(gap, n_rows, repeats, rng):
    model, found = Model(TWO, [0.3, 0.3], [0.7 - gap, 0.7], [0.1, 0.1]), []
    for _ in range(repeats):
        _, groups, y = model.people(n_rows, rng)
        predicted = model.decide(groups, y, rng.random(n_rows))
        found.append(audit_predictions(y, predicted, sensitive_features=groups, tolerance=0.05).status)
    shares = {
        status.capitalize(): found.count(status) / repeats for status in ("pass", "inconclusive", "fail")
    }
    return {"True gap": gap, "Rows": n_rows, "Samples": repeats} | shares


def main():
    rng = np.random.default_rng(0)
    models = {"2 groups, ratio 0.6": UNFAIR, "2 groups, fair": FAIR, "4 groups, ratio 0.38": UNEVEN}
    rows = [
        {"Given": kind, "Model": name} | single(model, kind, rng)
        for kind in ("plain", "weighted", "probabilities")
        for name, model in models.items()
    ]
    print_table(f"Coverage of 95% intervals on {N_ROWS:,} rows, {REPEATS} samples", rows)

    milder = Model(TWO, UNFAIR.positives, [0.7, 0.85], UNFAIR.fpr)
    pairs = {
        "2 groups, a smaller gap": (UNFAIR, milder, False),
        "the same, weighted": (UNFAIR, milder, True),
        "2 groups, to no gap": (UNFAIR, Model(TWO, UNFAIR.positives, [0.75, 0.75], UNFAIR.fpr), False),
        "2 groups, both fair": (FAIR, FAIR, False),
        "4 groups, to no gap": (UNEVEN, Model(FOUR, UNEVEN.positives, [0.65] * 4, [0.1] * 4), False),
    }
    rows = [{"Change": name} | paired(*pair, rng) for name, pair in pairs.items()]
    print_table(f"Coverage of paired differences on {N_ROWS:,} rows, {REPEATS} samples", rows)

    cases = [
        (0.06, 1000, REPEATS),
        (0.06, 20_000, REPEATS),
        (0.06, 200_000, 50),
        (0, 20_000, 50),
        (0, 200_000, 50),
    ]
    print_table("Status at a tolerance of 0.05", [statuses(*case, rng) for case in cases])

    rows = [{"Model": name} | single(model, "group only", rng) for name, model in models.items()]
    print_table(f"Coverage with assume_group_only=True on {N_ROWS:,} rows, {REPEATS} samples", rows)


if __name__ == "__main__":
    main()
