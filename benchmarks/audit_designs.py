"""The audit with clusters, controls and periods, and its intervals for scores and errors."""

import numpy as np
import statsmodels.formula.api as smf
from _protocols import print_table, read_table, run_parts
from scipy.special import expit, logit, ndtr

from sklearn_fairsift import audit_predictions

#: With this many runs, a coverage near 95% has a standard error of 0.015.
N_RUNS = 200
#: The four-fifths rule.
MIN_RATIO = 0.8
#: The probability of promotion rises with the control, from the first of these by up to the second.
BASE_PROMOTION = 0.2
PROMOTION_RISE = 0.5
#: Each group's figures on this many rows are taken as its true ones.
N_POPULATION = 500_000


def covers(interval, truth):
    low, high = interval
    return low <= truth <= high


def summary(reports, gap, ratio):
    """Coverage of the true gap and ratio, and the share of each status."""
    return {
        "Gap covered": np.mean([covers(report.gap_interval, gap) for report in reports]),
        "Ratio covered": np.mean([covers(report.impact_ratio_interval, ratio) for report in reports]),
        "Pass": np.mean([report.status == "pass" for report in reports]),
        "Fail": np.mean([report.status == "fail" for report in reports]),
    }


def audit_selection(selected, groups, **options):
    return audit_predictions(None, selected, sensitive_features=groups, min_ratio=MIN_RATIO, **options)


def clusters():
    """A person's probability of selection is uniform from 0 to 1, or in one group from 0 to the ratio."""
    rng = np.random.default_rng(0)
    rows = []
    for n_people, ratio in [(1000, 1), (1000, 0.7), (40, 1)]:
        person = np.arange(n_people).repeat(10)
        reports = {"no": [], "yes": []}
        for _ in range(N_RUNS):
            groups = rng.integers(2, size=n_people)
            probabilities = rng.beta(1, 1, n_people) * np.where(groups, ratio, 1)
            selected = rng.random(len(person)) < probabilities[person]
            reports["no"].append(audit_selection(selected, groups[person]))
            reports["yes"].append(audit_selection(selected, groups[person], clusters=person))
        for given, found in reports.items():
            label = {"People": n_people, "True ratio": ratio, "Clusters given": given}
            rows.append(label | summary(found, gap=(1 - ratio) / 2, ratio=ratio))
    print_table(f"People with 10 rows each, {N_RUNS} runs", rows)


def draw_control(n_levels, is_woman, rng):
    """A control on which women are lower, and the probability of promotion. It is a number without levels."""
    position = rng.normal(np.where(is_woman, -0.5, 0.5))
    if n_levels is None:
        return position, BASE_PROMOTION + PROMOTION_RISE * expit(3 * position)
    level = np.floor(ndtr(position) * n_levels)
    return level.astype(int).astype(str), BASE_PROMOTION + PROMOTION_RISE * level / (n_levels - 1)


def audit_promotions(gap, rng, n_levels, rows_each=1, n_rows=4000):
    n_people = n_rows // rows_each
    person = np.arange(n_people).repeat(rows_each)
    is_woman = rng.random(n_people) < 0.5
    control, probabilities = draw_control(n_levels, is_woman, rng)
    probabilities[is_woman] -= gap
    draws = np.where(rng.random(n_rows) < 0.5, rng.random(n_people)[person], rng.random(n_rows))
    promoted = draws < probabilities[person]
    return audit_selection(
        promoted, is_woman[person], controls=control[person], clusters=person if rows_each > 1 else None
    )


def controls():
    rng = np.random.default_rng(0)
    designs = {
        "5 grades": {"n_levels": 5},
        "200 job titles": {"n_levels": 200},
        "a number": {"n_levels": None},
        "5 grades, clusters": {"n_levels": 5, "rows_each": 5},
    }
    mens_rate = BASE_PROMOTION + PROMOTION_RISE / 2  # over everyone's values of the control
    rows = []
    for name, design in designs.items():
        for gap in (0, 0.15):
            reports = [audit_promotions(gap, rng, **design) for _ in range(N_RUNS)]
            raw_gap = np.mean([report.raw_gap for report in reports])
            label = {"Control": name, "True gap": gap, "Raw gap": raw_gap}
            rows.append(label | summary(reports, gap, ratio=1 - gap / mens_rate))
    print_table(f"4,000 rows with controls, {N_RUNS} runs", rows)


def periods(n_months=24, n_each=1000):
    """Two groups, of which the first is selected at 0.5. A panel has the same people in each month."""
    rng = np.random.default_rng(0)
    month, group, member = np.indices((n_months, 2, n_each)).reshape(3, -1)
    month += 1
    person = member + n_each * group
    second_rates = {"0.4 throughout": 0.4, "0.35 from month 13": np.where(month < 13, 0.5, 0.35)}
    rows = []
    for is_panel in (False, True):
        for name, rates in second_rates.items():
            alarms = np.empty(N_RUNS)
            for run in range(N_RUNS):
                draws = rng.random(len(month))
                if is_panel:
                    draws = np.where(rng.random(len(month)) < 0.5, rng.random(2 * n_each)[person], draws)
                selected = draws < np.where(group, rates, 0.5)
                report = audit_selection(
                    selected, group, periods=month, clusters=person if is_panel else None
                )
                alarms[run] = report.alarm or np.inf
            rows.append(
                {
                    "Second group's rate": name,
                    "Panel": is_panel,
                    "By month 12": np.mean(alarms <= 12),
                    "In months 13 to 17": np.mean((alarms > 12) & (alarms <= 17)),
                    "Ever": np.mean(alarms <= n_months),
                }
            )
    print_table(f"The share of {N_RUNS} runs with an alarm", rows)


def figures_by_group(n_each, shift, rng, prevalence=0.3):
    """Normal scores, as probabilities that are calibrated in group 0 and too high in group 1."""
    groups = np.arange(2 * n_each) % 2
    y = rng.random(len(groups)) < prevalence
    log_odds = shift * rng.normal(np.where(y, shift, 0)) - shift**2 / 2 + logit(prevalence)
    scores = expit(log_odds + 0.5 * groups)
    targets = rng.lognormal(0, 0.5, len(y))
    classified = audit_predictions(y, scores > 0.5, y_score=scores, sensitive_features=groups)
    regressed = audit_predictions(targets, np.full(len(y), 1.2), sensitive_features=groups, task="regression")
    return classified.by_group.combine_first(regressed.by_group)


def scores():
    rng = np.random.default_rng(0)
    rows = []
    for n_each, shift in [(100, 1), (100, 2.5), (2000, 1)]:
        truth = figures_by_group(N_POPULATION, shift, rng)
        truth.loc[0, "calibration_error"] = 0
        tables = [figures_by_group(n_each, shift, rng) for _ in range(N_RUNS)]
        row = {"Rows a group": n_each, "True AUC": ndtr(shift / np.sqrt(2))}
        for name in ("auc", "calibration_error", "precision", "npv", "mean_error", "mae"):
            covered = [truth[name].between(table[f"{name}_low"], table[f"{name}_high"]) for table in tables]
            row[name] = np.mean(covered)
        rows.append(row)
    print_table(f"Coverage of figures by group, {N_RUNS} runs", rows)


def pay_gap(table, pay, group, levels, numbers=(), cluster=None):
    """The adjusted gap and its interval, by the audit and by least squares with robust errors."""
    report = audit_predictions(
        None,
        table[pay],
        task="regression",
        sensitive_features=table[group],
        controls=table[[*numbers, *levels]],
        clusters=table.get(cluster),
    )
    terms = [group, *numbers, *(f"C({name})" for name in levels)]
    model = smf.ols(f"{pay} ~ {' + '.join(terms)}", table)
    if cluster:
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": table[cluster]})
    else:
        fit = model.fit(cov_type="HC1")
    term = next(term for term in fit.params.index if term.startswith(group))
    template = "{:.4f} [{:.4f}, {:.4f}]"
    return {
        "Raw gap": report.raw_gap,
        "Ours": template.format(report.gap, *report.gap_interval),
        "statsmodels": template.format(abs(fit.params[term]), *sorted(fit.conf_int().loc[term].abs())),
    }


def pay():
    cps = read_table("cps_2008_earnings")
    panel = read_table("nlswork_panel").query("race < 3").dropna(subset="grade")
    gaps = {
        "CPS, by gender": pay_gap(cps, "earnings", "gender", levels=["age", "education", "region"]),
        "NLS, by race": pay_gap(
            panel, "ln_wage", "race", levels=["grade"], numbers=["ttl_exp"], cluster="idcode"
        ),
    }
    print_table("Adjusted pay gaps", [{"Table": name} | figures for name, figures in gaps.items()])


if __name__ == "__main__":
    run_parts(__doc__, clusters, controls, periods, scores, pay)
