import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import FunctionTransformer

from sklearn_fairsift import SUPProjector, audit_embedding

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
NOISE, GROUPS, Y = (
    RNG.normal(size=(2600, 8)),
    (RNG.random(2600) < 0.3).astype(int),
    RNG.integers(2, size=2600),
)
X = NOISE + np.outer(2 * GROUPS, np.eye(8)[0]) + np.outer(3 * Y, np.eye(8)[1])
FIT, NEW = slice(2000), slice(2000, None)


def audit(X, groups=GROUPS, y=None, rows=NEW, **parameters):
    eraser = SUPProjector(**parameters).fit(
        X[FIT], None if y is None else y[FIT], sensitive_features=groups[FIT]
    )
    y = None if y is None else y[rows]
    return audit_embedding(eraser, X[rows], sensitive_features=groups[rows], y=y, random_state=0)


@pytest.fixture(scope="module")
def report():
    return audit(X, np.array(["<script>x</script>", "b"])[GROUPS], Y)


def test_the_figures_are_those_of_two_gaussians(report):
    assert report.chance == pytest.approx(0.5)
    assert report.probe_before == pytest.approx(stats.norm.cdf(1), abs=0.04)
    assert report.probe_after == pytest.approx(0.5, abs=2.5 * report.standard_error)
    assert 0.02 < report.standard_error < 0.035
    assert report.distortion == pytest.approx(X[:, 0].var() / X.var(axis=0).sum(), abs=0.02)
    assert [report.accuracy_before, report.accuracy_after] == pytest.approx(
        [stats.norm.cdf(1.5)] * 2, abs=0.03
    )
    assert 0.3 < report.neighbors_kept < 0.8
    assert report.fitted_share == 0
    assert report.verdict.startswith("The groups are hidden")


def test_the_page_has_two_pictures_and_keeps_names_as_text(report, tmp_path):
    page = report.to_html(tmp_path / "audit.html")
    assert page == (tmp_path / "audit.html").read_text("utf-8")
    assert page.count("<svg") == 2 and page.count("<circle") == 2 * len(report.point_groups) == 1200
    assert "<script" not in page and "&lt;script&gt;" in page
    assert f"{report.probe_after:.3f}" in page and f"{report.probe_after:.3f}" in str(report)
    apart = {
        when: abs(np.corrcoef(xy[:, 0], report.point_groups)[0, 1]) for when, xy in report.points.items()
    }
    assert apart["after"] < 0.25 < 0.5 < apart["before"]


def test_what_a_projection_leaves_to_nonlinear_probes_is_found():
    report = audit(NOISE * (1 + 2 * GROUPS[:, None]))
    assert report.probes.loc["logistic regression", "after"] < 0.65 < 0.9 < report.probe_after
    assert "still readable" in report.verdict and "nonlinear" in report.verdict


def hiding_places():
    noise, groups = np.random.default_rng(1).normal(size=(600, 60)), GROUPS[:600]
    along = np.ones(60) / 60**0.5
    shrunk = noise + np.outer(1e-3 * (noise @ along + 4 * groups) - noise @ along, along)
    rectified = np.maximum(noise, 0)
    rectified[:, :3] = np.abs(noise[:, :3]) * groups[:, None]
    mixed = noise + groups[:, None] * noise @ np.random.default_rng(2).normal(0, 0.06, (60, 60))
    return [
        (shrunk, LinearDiscriminantAnalysis()),
        (
            SUPProjector().fit_transform(rectified, sensitive_features=groups),
            HistGradientBoostingClassifier(max_iter=20),
        ),
        (mixed, QuadraticDiscriminantAnalysis(reg_param=0.3, priors=[0.5, 0.5])),
    ]


@pytest.mark.parametrize(
    ("Z", "rival"), hiding_places(), ids=["shrunk direction", "single columns", "covariances"]
)
def test_the_classifier_that_suits_a_hiding_place_does_not_beat_the_audit(Z, rival):
    theirs = cross_val_score(rival, Z, GROUPS[:600], scoring="balanced_accuracy").mean()
    report = audit_embedding(FunctionTransformer(), Z, sensitive_features=GROUPS[:600], random_state=0)
    assert 0.7 < theirs < report.probe_after + 0.04


def test_weights_and_missing_groups_choose_the_rows_that_count():
    Z, groups = X[:600, :2].copy(), GROUPS[:600].astype(float)
    Z[:200, 0], groups[200:250] = -Z[:200, 0], np.nan
    report = audit_embedding(
        FunctionTransformer(lambda rows: rows * [0, 1]),
        Z,
        sensitive_features=groups,
        sample_weight=np.where(np.arange(600) < 200, 1e-3, 50),
        missing_groups="ignore",
        random_state=0,
    )
    assert report.probe_before == pytest.approx(stats.norm.cdf(1), abs=0.05) and report.left_out == []
    assert report.distortion == pytest.approx(np.mean(Z[200:, 0] ** 2) / Z[200:].var(axis=0).sum(), rel=1e-3)


def test_fitted_rows_are_noticed_in_any_order_and_precision():
    eraser = SUPProjector().fit(X[FIT], sensitive_features=GROUPS[FIT])
    rows = np.random.default_rng(0).permutation(np.arange(1850, 2150))
    with pytest.raises(ValueError, match=r"About [45]\d% of the rows of X were among those"):
        audit_embedding(eraser, X[rows].round(5).astype(np.float32), sensitive_features=GROUPS[rows])


def test_other_peoples_equal_rows_are_not_taken_for_fitted_ones():
    assert not audit(NOISE.round().clip(-1, 1)[:, :7], rows=slice(2000, 2300)).fitted_share


def test_any_transformer_is_audited_and_the_audit_says_what_it_cannot_tell():
    same, narrower = (
        audit_embedding(each.fit(X[FIT]), X[-150:], sensitive_features=GROUPS[-150:], random_state=0)
        for each in (FunctionTransformer(), PCA(2))
    )
    assert (same.distortion, same.neighbors_kept, same.probe_after) == (0, 1, same.probe_before)
    assert np.isnan(narrower.distortion) and "n/a" in str(narrower)
    assert same.fitted_share is None and "cannot tell" in same.caveats[0]


def test_under_equalized_odds_the_label_is_not_counted_as_a_leak():
    y = np.where(NOISE[:, 7] > 1, 1 - GROUPS, GROUPS)
    rows = (X + np.outer(6 * y, np.eye(8)[2]))[:, :7]
    report = audit(rows, y=y, constraint="equalized_odds")
    assert report.within_classes and report.chance == pytest.approx(0.5)
    assert report.probe_after < 0.6 < 0.7 < report.probe_before
    assert report.overall_after == pytest.approx(stats.norm.cdf(1), abs=0.04)
    assert (report.within_before, report.within_after) == (report.probe_before, report.probe_after)


@pytest.mark.parametrize("constraint", ["demographic_parity", "equal_opportunity"])
def test_what_only_the_class_unlocks_is_reported_under_any_constraint(constraint):
    # In class 0 the groups lie two deviations apart, and in class 1 they are alike.
    rows, eraser = NOISE[:1500, :3] + np.outer(2 * GROUPS * (1 - Y), [1, 0, 0])[:1500], FunctionTransformer()
    eraser.constraint = constraint
    report = audit_embedding(eraser, rows, sensitive_features=GROUPS[:1500], y=Y[:1500], random_state=0)
    assert report.within_after == pytest.approx((stats.norm.cdf(1) + 0.5) / 2, abs=0.04)
    assert report.within_before == report.within_after == report.to_dict()["within_after"]
    assert report.within_chance == pytest.approx(0.5)
    assert f"classes of y, the best probe scores {report.within_after:.2f}" in report.verdict
    assert all(
        f"best probe; {report.within_before:.3f} before" in page for page in (str(report), report.to_html())
    )


def test_without_classes_that_hold_two_groups_there_is_no_figure_within_them():
    for y in (None, GROUPS[:200]):
        report = audit_embedding(FunctionTransformer(), X[:200], sensitive_features=GROUPS[:200], y=y)
        assert report.within_before is report.within_after is report.to_dict()["within_after"] is None
        assert any("No class of y" in caveat for caveat in report.caveats) == (y is not None)


def test_repeated_rows_do_not_invent_a_leak():
    report = audit(NOISE, rows=np.tile(np.arange(2000, 2100), 4))
    assert report.probe_before < 0.65 and "too few rows" in report.verdict


def test_a_small_group_is_named_and_sensitive_columns_are_not_probed():
    frame = pd.DataFrame(NOISE).add_prefix("x").assign(sex=np.array(["f", "m"])[GROUPS])
    frame.loc[[0, 1, 2598, 2599], "sex"] = "x"
    eraser, new = SUPProjector(sensitive_columns=["sex"]).fit(frame[FIT]), frame[-300:]
    report = audit_embedding(eraser, new, sensitive_features=new["sex"], random_state=0)
    assert report.probe_before < 0.62
    assert report.left_out == ["x"] and "Too few rows to probe: x." in report.caveats
    with pytest.raises(ValueError, match="at least 12 rows each"):
        audit_embedding(eraser, new[:15], sensitive_features=new["sex"][:15])


@pytest.mark.parametrize(
    ("kept", "y", "harm"),
    [
        ([0, 0, 0, 0, 0, 0, 0, 1], None, "distortion is"),
        ([1, 0, 1, 1, 1, 1, 1, 1], Y[NEW], "task loses"),
        ([0, 1, 1, 1, 1, 1, 1, 1], Y[NEW], None),
    ],
)
def test_the_verdict_opens_with_great_damage(kept, y, harm):
    eraser, rows = FunctionTransformer(lambda rows: rows * kept), (X - X.mean(axis=0))[NEW]
    report = audit_embedding(eraser, rows, sensitive_features=GROUPS[NEW], y=y, random_state=0)
    opening = report.verdict.split(". ")[0]
    assert harm in opening if harm else "damage" not in report.verdict
    assert "The groups are" in report.verdict and report.verdict.count(". ") == 1


def test_sparse_rows_give_the_figures_of_dense_ones():
    rows, groups = np.maximum(X[:200], 0), GROUPS[:200]
    eraser = SUPProjector().fit(np.maximum(X[200:], 0), sensitive_features=GROUPS[200:])
    for each in (eraser, FunctionTransformer()):
        dense, compressed = (
            audit_embedding(each, given, sensitive_features=groups, random_state=0)
            for given in (rows, sparse.csr_matrix(rows))
        )
        assert compressed.probe_before == dense.probe_before
        assert compressed.distortion == pytest.approx(dense.distortion)
    with pytest.raises(ValueError, match="TruncatedSVD"):
        audit_embedding(FunctionTransformer(), sparse.eye_array(200, 5000), sensitive_features=groups)


def test_the_neighbours_are_those_of_scikit_learn():
    rows, shrink = X[:200], FunctionTransformer(lambda rows: rows[:, 2:])
    before, after = (kneighbors_graph(Z, 10, metric="cosine") for Z in (rows, shrink.transform(rows)))
    report = audit_embedding(shrink, rows, sensitive_features=GROUPS[:200], random_state=0)
    assert report.neighbors_kept == pytest.approx(before.multiply(after).sum() / before.sum())


def test_a_continuous_y_is_refused_with_the_constraint():
    eraser = SUPProjector(constraint="equalized_odds").fit(X[FIT], Y[FIT], sensitive_features=GROUPS[FIT])
    with pytest.raises(ValueError, match=r"continuous.*constraint='equalized_odds'"):
        audit_embedding(eraser, X[NEW], sensitive_features=GROUPS[NEW], y=NOISE[NEW, 0])


def test_overlapping_columns_are_each_probed_against_their_complement():
    rng = np.random.default_rng(1)
    flags = pd.DataFrame(rng.random((900, 3)) < 0.4, columns=["erased", "<kept>", "absent"])
    flags["rare"] = np.arange(900) < 3
    rows = NOISE[:900, :3] + flags.to_numpy()[:, :3] * [3, 2, 0]
    report = audit_embedding(
        FunctionTransformer(lambda rows: rows * [0, 1, 1]),
        rows,
        sensitive_features=flags,
        y=Y[:900],
        intersectional=False,
        random_state=0,
    )
    expected = stats.norm.cdf([[1.5, 0], [1, 1], [0, 0]])
    for columns in (["probe_before", "probe_after"], ["within_before", "within_after"]):
        np.testing.assert_allclose(report.by_group[columns], expected, atol=0.07)
        assert [getattr(report, name) for name in columns] == report.by_group[columns].max().tolist()
    assert report.chance == pytest.approx(0.5) and report.left_out == ["rare"]
    assert report.group_names == ["<kept>=False", "<kept>=True"]
    assert "Against the other rows, a probe clearly reads <kept>." in report.caveats
    assert [row["name"] for row in report.to_dict()["by_group"]] == ["erased", "<kept>", "absent"]
    assert "absent" in str(report) and "absent" in report.to_html() and "<kept>" not in report.to_html()


def test_each_value_of_a_column_with_several_is_probed_against_the_rest():
    columns = {"race": np.array(["a", "b", "c", None])[np.arange(400) % 4], "sex": GROUPS[:400]}
    options = {"missing_groups": "ignore", "intersectional": False, "random_state": 0}
    rows = NOISE[:400, :2] + 8 * np.isin(np.arange(400) % 4, [0, 3])[:, None]
    report = audit_embedding(FunctionTransformer(), rows, sensitive_features=columns, **options)
    assert report.by_group.index.tolist() == ["race=a", "race=b", "race=c", "sex"]
    assert report.by_group.loc["race=a", "probe_after"] > 0.99 and "within_after" not in report.by_group
    alone = audit_embedding(FunctionTransformer(), rows, sensitive_features=columns["race"], **options)
    assert alone.by_group is None and alone.group_names == ["a", "b", "c"]
