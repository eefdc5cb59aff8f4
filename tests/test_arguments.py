"""Whatever takes groups takes the same arguments about the rows, and they mean the same."""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import sklearn_fairsift as fs
from sklearn_fairsift import inspection, metrics, text

ARGUMENTS = MISSING, PROBABLE, WEIGHTS, CLUSTERS = (
    "missing_groups",
    "group_probabilities",
    "sample_weight",
    "clusters",
)
POINT = {CLUSTERS: "It has no interval, and splits no rows."}
PROBED = {PROBABLE: "It is scored against each row's true group."}
DRAWN = POINT | {PROBABLE: "Each row is drawn in one group."}
ONE_BY_ONE = DRAWN | {WEIGHTS: "Rows are drawn one by one."}

#: What each public name does not take, and why.
LACKS = {
    "AdjustmentDisplay.from_estimator": DRAWN,
    "AdjustmentDisplay.from_explanation": DRAWN,
    "EmbeddingDisplay.from_embeddings": ONE_BY_ONE,
    "EmbeddingDisplay.from_estimator": ONE_BY_ONE,
    "LatentActivationDisplay.from_estimator": ONE_BY_ONE,
    "SAENeutralizer.fit": POINT,
    "SUPProjector.fit": POINT,
    "SUPProjector.partial_fit": POINT,
    "audit_embedding": PROBED,
    "fairness_gap": POINT,
    "find_proxies": PROBED,
    "find_subgroups": {PROBABLE: "Probabilities are not calibrated within a segment."},
    "impact_ratio": POINT,
    "make_equalized_odds_scorer": POINT,
    "make_fairness_scorer": POINT,
    "make_mutual_information_scorer": PROBED,
    "max_equalized_odds_difference": POINT,
    "mutual_information": PROBED,
}


def parameters(*functions):
    return {name for function in functions for name in inspect.signature(function).parameters}


def takers_of_groups():
    """The arguments of each public function and method that takes groups, with those of its owner."""
    for name, value in {n: getattr(m, n) for m in (fs, inspection, metrics, text) for n in m.__all__}.items():
        if name.endswith("_scorer"):
            yield name, parameters(value, value("demographic_parity") if "fairness" in name else value())
        elif inspect.isfunction(value) and "sensitive_features" in parameters(value):
            yield name, parameters(value)
        elif inspect.isclass(value):
            for method, function in inspect.getmembers(value, lambda m: inspect.isroutine(m) and callable(m)):
                is_own = not method.startswith(("_", "set_")) and method != "fit_transform"
                if is_own and name != "AssociationResult" and "sensitive_features" in parameters(function):
                    yield f"{name}.{method}", parameters(function) | (parameters(value) & {MISSING})


def test_each_name_takes_every_argument_or_has_a_reason():
    lacking = {name: set(ARGUMENTS) - taken for name, taken in takers_of_groups()}
    assert {name: lacks for name, lacks in lacking.items() if lacks} == {n: set(r) for n, r in LACKS.items()}
    assert {"audit", "compare", "FairClassifier.fit", "IterativeSifting.fit"} <= lacking.keys() - LACKS.keys()


@pytest.mark.parametrize("name", [name for name in fs.__all__ if hasattr(getattr(fs, name), "fit")])
def test_the_arguments_about_the_rows_are_requested_by_default(name):
    estimator, row_wise = getattr(fs, name)(), {"sensitive_features", "pair_ids", *ARGUMENTS}
    for method in (method for method in ("fit", "partial_fit") if hasattr(estimator, method)):
        taken = parameters(getattr(estimator, method)) & row_wise
        assert estimator.get_metadata_routing().consumes(method, taken) == taken >= {WEIGHTS}


def test_the_two_audits_take_the_same_options():
    of_a_model = {"estimator", "X", "y", "threshold", "selection_rate", "cv", "measure_leakage"}
    assert parameters(fs.audit) - of_a_model == parameters(fs.audit_predictions) - {
        "y_true",
        "y_pred",
        "y_score",
    }


def test_whatever_compares_rates_takes_overlapping_columns_and_compare_takes_the_audits_options():
    measures = metrics.fairness_gap, metrics.impact_ratio, metrics.max_equalized_odds_difference
    scorers = metrics.make_fairness_scorer, metrics.make_equalized_odds_scorer
    adjusters = fs.FairClassifier, fs.FairScoreClassifier, fs.FairRegressor
    assert all("intersectional" in parameters(each) for each in (*measures, *scorers, *adjusters))
    assert parameters(fs.audit_predictions) - parameters(fs.compare) == {"y_true", "y_pred", "y_score"}


def people(n_rows, rng):
    chances = rng.dirichlet([0.3] * 3, n_rows)
    groups = (rng.random((n_rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    X = rng.normal(size=(n_rows, 2)) + np.outer(groups, [0.4, 0])
    return X, (X.sum(axis=1) + rng.normal(size=n_rows) > 0.5) * 1, groups, chances


MODEL = LogisticRegression().fit(*people(500, np.random.default_rng(2**40))[:2])


@pytest.mark.filterwarnings("ignore::sklearn_fairsift.exceptions.SmallCellWarning")
@pytest.mark.usefixtures("short_front")
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 2**32), st.sampled_from(["equalized_odds", "demographic_parity", "false_positive_rate"])
)
@pytest.mark.parametrize(
    "kind", ["plain", "weighted and unknown", "probable, weighted and clustered", "overlapping"]
)
def test_metric_scorer_audit_comparison_and_adjuster_agree(kind, seed, constraint):
    rng = np.random.default_rng(seed)
    X, y, groups, chances = people(1500, rng)
    rows, by_cluster = {"sensitive_features": groups}, {}
    if "unknown" in kind:
        rows["sensitive_features"] = pd.Series(groups).where(rng.random(1500) < 0.8)
    if "probable" in kind:
        rows, by_cluster = {PROBABLE: chances}, {CLUSTERS: rng.integers(400, size=1500)}
    if "weighted" in kind:
        rows[WEIGHTS] = rng.lognormal(0, 0.5, 1500)
    if "overlapping" in kind:
        rows["sensitive_features"] = pd.DataFrame({"a": groups == 0, "b": chances[:, 2] > 0.2})
    grouping, predicted = {MISSING: "ignore", "intersectional": "overlapping" not in kind}, MODEL.predict(X)
    options = {"constraint": constraint, **grouping}
    audited = partial(fs.audit_predictions, y, predicted, tolerance=1, **options, **by_cluster)
    report = audited(**rows)
    adjuster = fs.FairClassifier(FrozenEstimator(MODEL), max_gap=1, random_state=0, **options)
    adjuster.fit(X, y, **rows, **by_cluster)
    compared = fs.compare({"one": predicted, "other": y}, None, y, **options, **rows, **by_cluster)
    gaps = [
        metrics.fairness_gap(y, predicted, **options, **rows),
        -metrics.make_fairness_scorer(constraint, **grouping)(MODEL, X, y, **rows),
        audited(**rows | {WEIGHTS: 1000 * rows.get(WEIGHTS, np.ones(1500))}).gap,
        compared.table.loc["one", "gap"],
        adjuster.gap_,
    ]
    assert gaps == pytest.approx([report.gap] * 5)
    assert adjuster.gap_interval_ == pytest.approx(report.gap_interval) and adjuster.status_ == report.status
    assert metrics.impact_ratio(predicted, **grouping, **rows) == pytest.approx(report.impact_ratio)
