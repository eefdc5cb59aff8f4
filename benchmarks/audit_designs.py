"""The audit with clusters, controls and periods, and its intervals for scores and errors."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from _protocols import data_dir, print_table
from scipy.special import expit, ndtr

from sklearn_fairsift import audit_predictions

RUNS = 200


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def summary(reports, gap, ratio):
    """Coverage of the true gap and ratio, and the share of each status."""
    statuses = [report.status for report in reports]
    return {
        "Gap covered": np.mean([holds(report.gap_interval, gap) for report in reports]),
        "Ratio covered": np.mean([holds(report.impact_ratio_interval, ratio) for report in reports]),
    } | {status.capitalize(): statuses.count(status) / len(reports) for status in ("pass", "fail")}


def clustered(rng):
    """Each person has one group, and a chance of selection that is uniform from 0 to their group's factor."""
    for n_people, factor in [(1000, 1), (1000, 0.7), (40, 1)]:
        person, reports = np.arange(n_people).repeat(10), {"no": [], "yes": []}
        for _ in range(RUNS):
            groups = rng.integers(2, size=n_people)
            chances = rng.beta(1, 1, n_people) * np.where(groups, factor, 1)
            selected = rng.random(len(person)) < chances[person]
            for name, clusters in (("no", None), ("yes", person)):
                options = {"sensitive_features": groups[person], "clusters": clusters, "min_ratio": 0.8}
                reports[name].append(audit_predictions(None, selected, **options))
        for name, found in reports.items():
            line = {"People": n_people, "True ratio": factor, "Clusters given": name}
            yield line | summary(found, (1 - factor) / 2, factor)


def controlled(rng):
    """Women are placed lower on a factor that raises the chance of promotion from 0.2 to 0.7."""

    def draw(n_levels, is_woman):
        position = rng.normal(np.where(is_woman, -0.5, 0.5))
        if n_levels:
            position = np.floor(ndtr(position) * n_levels)
            return position.astype(int).astype(str), 0.2 + 0.5 * position / (n_levels - 1)
        return position, 0.2 + 0.5 * expit(3 * position)

    designs = {
        "5 grades": (5, 1),
        "200 job titles": (200, 1),
        "a number": (0, 1),
        "5 grades, clusters": (5, 5),
    }
    for name, (n_levels, n_each) in designs.items():
        for penalty in (0, 0.15):
            person, reports = np.arange(4000 // n_each).repeat(n_each), []
            for _ in range(RUNS):
                is_woman = rng.random(4000 // n_each) < 0.5
                control, chance = draw(n_levels, is_woman)
                luck = np.where(rng.random(4000) < 0.5, rng.random(len(chance))[person], rng.random(4000))
                options = {"controls": control[person], "clusters": person if n_each > 1 else None}
                promoted = luck < (chance - penalty * is_woman)[person]
                reports.append(
                    audit_predictions(
                        None, promoted, sensitive_features=is_woman[person], min_ratio=0.8, **options
                    )
                )
            line = {"Control": name, "True gap": penalty, "Raw gap": np.mean([r.raw_gap for r in reports])}
            yield line | summary(reports, penalty, 1 - penalty / 0.45)


def monitored(rng):
    """Two groups of 1,000 rows a month for 24 months. In a panel, they are the same people each month."""
    month, group, person = np.indices((24, 2, 1000)).reshape(3, -1)
    person, drop = person + 1000 * group, np.where(month < 12, 0.5, 0.35)
    cases = [("0.4 throughout", 0.4, False), ("0.35 from month 13", drop, False)]
    for name, rates, is_panel in cases + [(f"{name}, a panel", rates, True) for name, rates, _ in cases]:
        alarms = []
        for _ in range(RUNS):
            luck = rng.random(len(month))
            if is_panel:
                luck = np.where(rng.random(len(month)) < 0.5, rng.random(2000)[person], luck)
            options = {"periods": month + 1, "clusters": person if is_panel else None, "min_ratio": 0.8}
            selected = luck < np.where(group, rates, 0.5)
            alarms.append(
                audit_predictions(None, selected, sensitive_features=group, **options).alarm or np.inf
            )
        alarms = np.array(alarms)
        yield {
            "Second group's rate": name,
            "By month 12": np.mean(alarms <= 12),
            "In months 13 to 17": np.mean((alarms > 12) & (alarms <= 17)),
            "Ever": np.mean(alarms <= 24),
        }


def scored(rng):
    """Normal scores, as probabilities that are calibrated in one group and too high in the other."""

    def draw(n_rows, shift):
        groups, y = np.arange(2 * n_rows) % 2, rng.random(2 * n_rows) < 0.3
        odds = shift * (rng.normal(size=len(y)) + shift * y) - shift**2 / 2 + np.log(3 / 7)
        scores, amounts = expit(odds + 0.5 * groups), rng.lognormal(0, 0.5, len(y))
        decided = audit_predictions(y, scores > 0.5, y_score=scores, sensitive_features=groups)
        estimated = audit_predictions(
            amounts, np.full(len(y), 1.2), sensitive_features=groups, task="regression"
        )
        return decided.by_group.combine_first(estimated.by_group)

    columns = {"auc": "AUC", "calibration_error": "Calibration", "precision": "Precision", "npv": "NPV"}
    columns |= {"mean_error": "Mean error", "mae": "MAE"}
    for n_rows, shift in [(100, 1), (100, 2.5), (2000, 1)]:
        truth, tables = draw(500_000, shift), [draw(n_rows, shift) for _ in range(RUNS)]
        truth.loc[0, "calibration_error"] = 0
        line = {"Rows a group": n_rows, "True AUC": ndtr(shift / np.sqrt(2))}
        for column, title in columns.items():
            inside = [
                truth[column].between(table[f"{column}_low"], table[f"{column}_high"]) for table in tables
            ]
            line[title] = np.mean(inside)
        yield line


def table(name):
    return pd.read_csv(data_dir() / "tables" / f"{name}.csv.gz")


def pay_gaps():
    cps, panel = table("cps_2008_earnings"), table("nlswork_panel").query("race < 3").dropna(subset="grade")
    cases = [
        (
            "CPS, by gender",
            cps,
            "earnings ~ gender + C(age) + C(education) + region",
            ["age", "education", "region"],
            None,
        ),
        ("NLS, by race", panel, "ln_wage ~ race + ttl_exp + C(grade)", ["ttl_exp", "grade"], "idcode"),
    ]
    for name, rows, formula, controls, cluster in cases:
        outcome, _, group, *_ = formula.split()
        options = {
            "sensitive_features": rows[group],
            "controls": rows[controls],
            "clusters": rows.get(cluster),
        }
        report = audit_predictions(None, rows[outcome], task="regression", **options)
        errors = (
            {"cov_type": "cluster", "cov_kwds": {"groups": rows[cluster]}} if cluster else {"cov_type": "HC1"}
        )
        fit = smf.ols(formula, rows).fit(**errors)
        term = next(term for term in fit.params.index if term.startswith(group))
        theirs = abs(fit.params[term]), *sorted(fit.conf_int().loc[term].abs())
        shown = "{:.4f} [{:.4f}, {:.4f}]".format
        yield {
            "Table": name,
            "Raw gap": report.raw_gap,
            "Ours": shown(report.gap, *report.gap_interval),
            "statsmodels": shown(*theirs),
        }


def real_logs():
    stops = table("minneapolis_stops_2017").dropna(subset="personSearch")
    panel = table("nlswork_panel").dropna(subset="union")
    options = {"missing_groups": "ignore", "min_group_share": 0.02, "min_ratio": 0.8}
    cases = {
        "Minneapolis, not searched": (stops["personSearch"] == "NO", stops["race"], stops["date"], None),
        "NLS, in a union": (panel["union"], panel["race"], panel["year"], None),
        "the same, with clusters": (panel["union"], panel["race"], panel["year"], panel["idcode"]),
    }
    for name, (decided, groups, periods, clusters) in cases.items():
        report = audit_predictions(
            None, decided, sensitive_features=groups, periods=periods, clusters=clusters, **options
        )
        ratio = "{:.3f} [{:.3f}, {:.3f}]".format(report.impact_ratio, *report.impact_ratio_interval)
        yield {"Log": name, "Periods": len(report.by_period), "Ratio": ratio, "Alarm": str(report.alarm)}


def main():
    simulations = {
        "People with 10 rows each": clustered,
        "4,000 rows with controls": controlled,
        "The share of runs with an alarm": monitored,
        "Coverage of figures by group": scored,
    }
    for title, simulate in simulations.items():
        print_table(f"{title}, {RUNS} runs", list(simulate(np.random.default_rng(0))))
    print_table("Adjusted pay gaps", list(pay_gaps()))
    print_table("Real logs by race, at min_ratio=0.8", list(real_logs()))


if __name__ == "__main__":
    main()
