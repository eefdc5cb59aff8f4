"""Each group's shortfall, z and p-value, against SciPy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.proportion import proportions_ztest

from sklearn_fairsift import audit_predictions

SIZES = {"a": 400, "b": 150, "c": 12}
HIRED = {"a": 120, "b": 30, "c": 2}
GROUPS = np.repeat(list(SIZES), list(SIZES.values()))
DECISIONS = np.concatenate([np.arange(SIZES[group]) < HIRED[group] for group in SIZES])


@pytest.mark.parametrize("reference", [None, "b"])
def test_counts_get_the_pooled_z_and_fishers_exact_test(reference):
    report = audit_predictions(None, DECISIONS, sensitive_features=GROUPS, reference=reference)
    base = reference or "a"
    for group, row in report.by_group.drop(base).iterrows():
        hired, sizes = np.array([[HIRED[group], HIRED[base]], [SIZES[group], SIZES[base]]])
        assert row["shortfall"] == pytest.approx(sizes[0] * hired[1] / sizes[1] - hired[0])
        assert row["z"] == pytest.approx(proportions_ztest(hired, sizes)[0])
        assert row["p_value"] == pytest.approx(stats.fisher_exact([hired, sizes - hired]).pvalue)
        assert f"{row['z']:.2f}    {row['p_value']:.3f}" in str(report)
    assert report.by_group.loc[base, "shortfall"] == 0 and "Fisher" in report.to_html()


def test_without_a_favourable_class_there_is_no_shortfall():
    report = audit_predictions(None, np.where(DECISIONS, "yes", "no"), sensitive_features=GROUPS)
    assert "shortfall" not in report.by_group and "shortfall" not in report.to_html()


def test_repeated_rows_of_one_person_are_no_further_evidence():
    once = audit_predictions(None, DECISIONS, sensitive_features=GROUPS).by_group.loc["b"]
    person = np.arange(len(GROUPS)).repeat(9)
    report = audit_predictions(None, DECISIONS[person], sensitive_features=GROUPS[person], clusters=person)
    assert report.by_group.loc["b", "z"] == pytest.approx(once["z"], rel=0.1)
    assert (
        0.5 < report.by_group.loc["b", "p_value"] / once["p_value"] < 2 and "Fisher" not in report.to_html()
    )


def test_with_controls_the_test_is_the_regressions():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"sex": rng.choice(["f", "m"], 2000), "tenure": rng.normal(size=2000)})
    log["tenure"] += 0.5 * (log["sex"] == "m")
    log["pay"] = 50 + 5 * log["tenure"] + 0.4 * (log["sex"] == "m") + rng.normal(0, 4, 2000)
    fit = smf.ols("pay ~ sex + tenure", log).fit(cov_type="HC1")
    report = audit_predictions(
        None, log["pay"], task="regression", sensitive_features=log["sex"], controls=log["tenure"]
    )
    row = report.by_group.loc["f"]
    assert row["z"] == pytest.approx(-fit.tvalues["sex[T.m]"], rel=0.01)
    assert row["p_value"] == pytest.approx(fit.pvalues["sex[T.m]"], rel=0.05)
    assert row["shortfall"] == pytest.approx(fit.params["sex[T.m]"] * row["count"])
