"""The audit on real tables: its figures and CPU time beside fairlearn's MetricFrame."""

import numpy as np
from _protocols import adult, cpu_seconds, print_table, read_table, run_parts
from fairlearn import metrics as peer

from sklearn_fairsift import audit_predictions

RATES = {
    "selection_rate": peer.selection_rate,
    "tpr": peer.true_positive_rate,
    "fpr": peer.false_positive_rate,
}


def metric_frame(y, predicted, groups, weights=None):
    """The rates that the audit measures on these arguments, without intervals."""
    rates = RATES if y is not None else {"selection_rate": peer.selection_rate}
    params = None if weights is None else {name: {"sample_weight": weights} for name in rates}
    y = predicted if y is None else y
    return peer.MetricFrame(
        metrics=rates, y_true=y, y_pred=predicted, sensitive_features=groups, sample_params=params
    )


def disagreement(report, frame):
    """The largest difference between the two in any group's rate, in the gap or in the impact ratio."""
    rates = frame.by_group
    gaps = frame.difference()
    gap = max(gaps["tpr"], gaps["fpr"]) if report.has_labels else gaps["selection_rate"]
    return max(
        np.abs(report.by_group[rates.columns].to_numpy() - rates.to_numpy()).max(),
        abs(report.gap - gap),
        abs(report.impact_ratio - frame.ratio()["selection_rate"]),
    )


def agreement():
    table = read_table("acs_excerpt_2019", na_values="N").dropna(subset="PINCP")
    y = (table["PINCP"] > 50_000).astype(int)
    predicted = (table["EDU"] > 8).astype(int)
    race = table["RAC1P"].map({1: "White", 2: "Black", 6: "Asian"}).fillna("Other")
    groups = table[["SEX"]].assign(race=race)
    for name, weights in {"without weights": None, "with the survey's weights": table["PWGTP"]}.items():
        report = audit_predictions(y, predicted, sensitive_features=groups, sample_weight=weights)
        difference = disagreement(report, metric_frame(y, predicted, groups, weights))
        print(f"On the ACS excerpt {name}, the largest difference from MetricFrame is {difference:.1e}.")


def speed(n_rows=1_000_000, n_calls=5):
    X, y, sensitive = adult()
    drawn = np.random.default_rng(0).integers(len(y), size=n_rows)
    predicted = (X["education-num"] > 12).to_numpy(int)[drawn]
    groups = X[sensitive].iloc[drawn].reset_index(drop=True)
    rows = []
    for name, labels in {"decisions and labels": y[drawn], "decisions alone": None}.items():
        times = []
        for _ in range(n_calls):
            report, seconds = cpu_seconds(
                audit_predictions, labels, predicted, sensitive_features=groups, min_ratio=0.8
            )
            times.append(seconds)
        frame, peer_seconds = cpu_seconds(metric_frame, labels, predicted, groups)
        assert disagreement(report, frame) < 1e-12
        rows.append({"Log": name, "Ours (s)": np.median(times), "MetricFrame (s)": peer_seconds})
    print_table(f"{n_rows:,} rows resampled from Adult, by sex and race as strings", rows)


if __name__ == "__main__":
    run_parts(__doc__, agreement, speed)
