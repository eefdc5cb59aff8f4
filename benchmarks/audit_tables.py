"""The audit on real tables: its figures and CPU time beside fairlearn's MetricFrame."""

from functools import partial

import numpy as np
import pandas as pd
from _protocols import adult, cpu_seconds, data_dir, print_table
from fairlearn import metrics as peer

from sklearn_fairsift import audit_predictions

N_ROWS = 1_000_000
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
    rates, gaps = frame.by_group, frame.difference()
    return max(
        np.abs(report.by_group[rates.columns].to_numpy() - rates.to_numpy()).max(),
        abs(report.gap - (gaps.drop("selection_rate") if report.has_labels else gaps).max()),
        abs(report.impact_ratio - frame.ratio()["selection_rate"]),
    )


def survey():
    table = pd.read_csv(data_dir() / "tables" / "acs_excerpt_2019.csv.gz", na_values="N").dropna(
        subset="PINCP"
    )
    y, predicted = (table["PINCP"] > 50_000) * 1, (table["EDU"] > 8) * 1
    groups = table[["SEX"]].assign(
        race=table["RAC1P"].map({1: "White", 2: "Black", 6: "Asian"}).fillna("Other")
    )
    for name, weights in (("none", None), ("PWGTP", table["PWGTP"])):
        report = audit_predictions(y, predicted, sensitive_features=groups, sample_weight=weights)
        difference = disagreement(report, metric_frame(y, predicted, groups, weights))
        yield {
            "Weights": name,
            "Gap": report.gap,
            "Ratio": report.impact_ratio,
            "Largest difference": f"under 1e{int(np.log10(max(difference, 1e-16))):d}",
        }


def speed():
    X, y, sensitive = adult()
    drawn = np.random.default_rng(0).integers(len(y), size=N_ROWS)
    predicted, groups = (
        (X["education-num"] > 12).to_numpy(int)[drawn],
        X[sensitive].iloc[drawn].reset_index(drop=True),
    )
    for name, labels in (("decisions and labels", y[drawn]), ("decisions alone", None)):
        ours = partial(audit_predictions, labels, predicted, sensitive_features=groups, min_ratio=0.8)
        reports, times = zip(*(cpu_seconds(ours) for _ in range(5)), strict=True)
        frame, peer_time = cpu_seconds(partial(metric_frame, labels, predicted, groups))
        assert disagreement(reports[0], frame) < 1e-12
        time = np.median(times)
        yield {"Log": name, "Ours (s)": time, "MetricFrame (s)": peer_time, "Ratio": round(peer_time / time)}


def at_the_limits():
    rng = np.random.default_rng(0)
    y, guesses, groups = rng.integers(1000, size=(3, 200_000))
    predicted = np.where(rng.random(len(y)) < 0.7, y, guesses)
    return cpu_seconds(partial(audit_predictions, y, predicted, sensitive_features=groups))[1]


def main():
    print_table("Beside MetricFrame on the ACS excerpt, by sex and race", list(survey()))
    print_table(f"{N_ROWS:,} rows resampled from Adult, by sex and race as strings", list(speed()))
    print(f"1,000 classes and 1,000 groups on 200,000 rows: {at_the_limits():.1f} CPU seconds")


if __name__ == "__main__":
    main()
