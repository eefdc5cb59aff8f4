"""Labels that are spelt in several ways, rows out of order, and arguments in the wrong place."""

import copy
import unicodedata

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_selector
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import TargetEncoder

from sklearn_fairsift import (
    EARTransformer,
    FairClassifier,
    IterativeSifting,
    SAENeutralizer,
    SUPProjector,
    audit,
    audit_predictions,
)
from sklearn_fairsift.exceptions import (
    LabelWarning,
    ManyGroupsWarning,
    MergedSpellingsWarning,
    UndefinedRateWarning,
)
from sklearn_fairsift.inspection import GroupRatesDisplay
from sklearn_fairsift.metrics import fairness_gap, impact_ratio, make_fairness_scorer, mutual_information

N = 400
RNG = np.random.default_rng(0)
SEX, Y = RNG.choice(["f", "m"], N), RNG.integers(2, size=N)
X = pd.DataFrame(RNG.normal(size=(N, 30)) + (SEX == "m")[:, None]).add_prefix("x")
ESTIMATORS = [
    IterativeSifting(max_iter=1, random_state=0),
    SUPProjector(constraint="equalized_odds"),
    EARTransformer(constraint="equalized_odds", auxiliary="linear"),
    SAENeutralizer(max_iter=1, random_state=0),
]

pytestmark = pytest.mark.filterwarnings(
    "error::sklearn_fairsift.exceptions.FairsiftWarning",
    "ignore::sklearn_fairsift.exceptions.CollapseWarning",
    "ignore::sklearn_fairsift.exceptions.SmallCellWarning",
    "ignore::sklearn_fairsift.exceptions.UndefinedRateWarning",
)


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


class Logged:
    def __init__(self, decisions):
        self.decisions = decisions

    def predict(self, X):
        return self.decisions


@pytest.fixture(
    params=[
        lambda y, decisions: fairness_gap(y, decisions, sensitive_features=SEX),
        lambda y, decisions: make_fairness_scorer("equalized_odds")(
            Logged(decisions), X, y, sensitive_features=SEX
        ),
        lambda y, decisions: audit(Logged(decisions), X, y, sensitive_features=SEX),
        lambda y, decisions: GroupRatesDisplay.from_predictions(y, decisions, sensitive_features=SEX),
    ],
    ids=["metric", "scorer", "audit", "display"],
)
def judge(request):
    return request.param


def shuffled(values):
    return pd.Series(values).sample(frac=1, random_state=0)


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        (["<=50K.", ">50K."], ["<=50K", ">50K"]),
        (["bad", "good"], ["no", "yes"]),
        ([2, 3], [0, 1]),
        ([1, 2], [0, 1]),
    ],
)
def test_labels_in_another_coding_are_refused(judge, true, predicted):
    with pytest.raises(ValueError, match=f"{true[1]!r}.*{predicted[1]!r}"):
        judge(np.array(true)[Y], np.array(predicted)[Y])


def test_a_predicted_label_that_never_occurs_is_named(judge):
    with pytest.warns(LabelWarning, match="labels 0, 1 and y_pred has 0, 1, 2"):
        judge(Y, np.r_[2, Y[1:]])


@pytest.mark.parametrize(
    "spellings", [["Yes", "yes ", "No", "No"], [1, "1", 0, " 0.0"], [True, "TRUE", False, False]]
)
def test_respelt_labels_are_one_class(spellings):
    with pytest.warns(MergedSpellingsWarning, match="Merged spellings in y"):
        model = clone(ESTIMATORS[0]).fit(X, spellings * (N // 4), sensitive_features=SEX)
    assert model.classes_.tolist() == [spellings[2], spellings[0]]


@pytest.mark.parametrize(
    ("true", "predicted"),
    [(["No", "Yes"], [" NO", "yes"]), ([0, 1], ["0", "1"]), (["False", "True"], [False, True])],
)
def test_predictions_may_be_spelt_otherwise_than_the_labels(true, predicted):
    decided = Y * ((SEX == "m") | (np.arange(N) % 2))
    gap = fairness_gap(np.array(true)[Y], np.array(predicted)[decided], sensitive_features=SEX)
    assert gap == pytest.approx(1 - decided[(SEX == "f") & (Y == 1)].mean())


@pytest.mark.parametrize("blank", ["", " ", "\u00a0", "N/A", "?", None])
def test_a_blank_decision_is_missing(judge, blank):
    labels = np.array(["Declined", "Hired"], dtype=object)[Y]
    with pytest.raises(ValueError, match=r"y_pred.* in 3 rows"):
        judge(labels, np.r_[[blank] * 3, labels[3:]])


def test_predictions_in_another_order_are_refused(judge):
    with pytest.raises(ValueError, match=r"y_pred.* is a reordering"):
        judge(pd.Series(Y), shuffled(Y))


def test_labels_in_another_order_are_refused(estimator):
    with pytest.raises(ValueError, match="index of y is a reordering of the index of X"):
        estimator.fit(X, shuffled(Y), sensitive_features=SEX)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda s: SUPProjector().fit(X, sensitive_features=SEX, sample_weight=s + 1), "sample_weight"),
        (lambda s: impact_ratio(pd.Series(Y), sensitive_features=SEX, sample_weight=s + 1), "sample_weight"),
        (lambda s: SAENeutralizer(max_iter=1).fit(X, sensitive_features=SEX, pair_ids=s), "pair_ids"),
        (lambda s: mutual_information(0 * X, SEX, y=s), "Z"),
    ],
)
def test_weights_and_pair_ids_in_another_order_are_refused(call, name):
    with pytest.raises(ValueError, match=f"reordering.*{name}|{name}.*reordering"):
        call(shuffled(Y))


@pytest.mark.parametrize("constraint", ["equalized_odds", "equal_opportunity", "demographic_parity"])
def test_a_rate_under_min_cell_size_is_named(constraint):
    groups = np.where(np.arange(N) < 20, "never approved", SEX)
    with pytest.warns(UndefinedRateWarning, match="min_cell_size=30.*'never approved'"):
        fairness_gap(Y, Y, sensitive_features=groups, constraint=constraint, min_cell_size=30)


@pytest.mark.parametrize(
    "other", [unicodedata.normalize("NFD", "Métis A"), "Métis\u00a0A", "\u202fmétis a", "Métis  A"]
)
def test_unicode_forms_are_one_group(other):
    groups = np.tile(["Métis A", "Métis A", other, "b"], N // 4)
    with pytest.warns(MergedSpellingsWarning):
        assert SUPProjector().fit(X, sensitive_features=groups).groups_ == ["b", "Métis A"]


def test_ages_from_zero_warn_with_the_directions_and_the_remedy(estimator):
    estimator.set_params(**({"constraint": "demographic_parity"} if hasattr(estimator, "constraint") else {}))
    with pytest.warns(ManyGroupsWarning, match=r"25 groups.*\d+ directions.*pandas.cut"):
        estimator.fit(X, Y, sensitive_features=np.arange(N) % 25)


def test_overlapping_flags_warn_and_the_remedy_takes_one_direction_each():
    flags = (np.random.default_rng(0).random((N, 6)) < 0.1) * 1
    with pytest.warns(ManyGroupsWarning, match="6 yes-or-no columns"):
        assert SUPProjector().fit(X, sensitive_features=flags).n_components_ > 12
    projector = SUPProjector(sensitive_type="continuous").fit(X, sensitive_features=flags)
    assert projector.n_components_ == 6
    assert np.abs((flags - flags.mean(axis=0)).T @ projector.transform(X)).max() < 1e-9


def test_integer_column_names(estimator):
    frame = pd.DataFrame({1: X["x0"], 2: X["x1"], 3: SEX, 4: X["x2"], 5: X["x3"]})
    with pytest.raises(
        ValueError, match=r"Position 3 is the column named 4\. The column named 3 is at position 2"
    ):
        estimator.set_params(sensitive_columns=[3]).fit(frame, Y)
    assert estimator.set_params(sensitive_columns=[-3]).fit(frame, Y).groups_ == ["f", "m"]
    assert np.array_equal(estimator.transform(frame.drop(columns=3)), estimator.transform(frame))
    with pytest.raises(ValueError, match="yet now missing:\n- 4"):
        estimator.transform(frame.drop(columns=4))
    with pytest.raises(ValueError, match="same order"):
        estimator.transform(frame[[2, 1, 3, 4, 5]])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_groups_that_are_also_among_the_features_are_not_read(estimator, container):
    table = X.assign(male=(SEX == "m") * 1.0)
    output = estimator.fit(container(table), Y, sensitive_features=SEX).transform(container(table))
    assert np.array_equal(estimator.transform(container(table.assign(male=1 - table["male"]))), output)
    assert np.allclose(estimator.fit(X, Y, sensitive_features=SEX).transform(X), output, atol=1e-5)


RACE, AGE = RNG.choice(["a", "b", "c"], N), pd.Series(RNG.integers(18, 80, N), name="age")


@pytest.mark.parametrize(
    ("table", "groups", "found"),
    [
        (X.assign(sex=np.where(Y, SEX, np.char.upper(SEX))), SEX == "m", [30]),
        (X.assign(sex=SEX), np.where(np.arange(N) % 3, None, SEX), [30]),
        (X.assign(sex=SEX, race=RACE), np.char.add(SEX, RACE), [30, 31]),
        (sparse.csr_array(np.c_[pd.get_dummies(RACE) * 0.3, X]), RACE, [0, 1, 2]),
        (X.assign(age=AGE), AGE > 40, [30]),
        (X.assign(nearly=np.r_[SEX[:-1] == "m", SEX[-1] == "f"], constant=1), SEX, [30]),
        (X.assign(male=np.where(np.arange(N) % 50, SEX == "m", np.nan)).to_numpy(), SEX, [30]),
        (X.assign(female=np.where(SEX == "f", "Y", None)), SEX, [30]),
        (X.assign(coded=np.where(np.arange(N) % 10, SEX, "U")), SEX, [30]),
        (X.assign(filled=np.where(np.arange(N) % 10, SEX == "m", -1)), SEX, [30]),
        (X.assign(count=np.where(np.arange(N) % 10, 2 * (SEX == "m"), 1)), SEX, []),
        (X.assign(encoded=TargetEncoder().fit_transform(SEX[:, None], Y)), SEX, [30]),
        (X.assign(both=np.char.add(SEX, RACE)), {"s": SEX, "r": RACE}, [30]),
        (X.assign(proxy=(SEX == "m") ^ (np.arange(N) % 10 == 0), far=X["x0"] + 500 * (SEX == "m")), SEX, []),
    ],
    ids=[
        "respelt",
        "partly known",
        "intersected",
        "one-hot",
        "binned",
        "one row corrected",
        "a few NaN",
        "a flag or nothing",
        "placeholders",
        "filled with -1",
        "a count",
        "target-encoded",
        "the intersection",
        "proxies",
    ],
)
def test_the_groups_are_found_among_the_features_in_any_form(table, groups, found):
    model = IterativeSifting(max_iter=1, missing_groups="ignore").fit(table, Y, sensitive_features=groups)
    assert model.sensitive_indices_.tolist() == found


def test_the_other_dummy_of_a_sensitive_column_is_not_read(estimator):
    table = pd.get_dummies(X.assign(sex=SEX), dtype=float)
    estimator.set_params(sensitive_columns=["sex_m"]).fit(table, Y)
    assert estimator.sensitive_indices_.tolist() == [31, 30]
    assert np.array_equal(
        estimator.transform(table.assign(sex_f=0.0)), estimator.transform(table.assign(sex_f=1.0))
    )


def test_a_measurement_is_found_with_a_row_corrected():
    table = X.assign(months=12.0 * AGE.mask(AGE.index == 3, 99), older=AGE + X["x0"])
    assert SUPProjector().fit(table, sensitive_features=AGE).sensitive_indices_.tolist() == [30]


def test_sensitive_columns_may_be_a_selector(estimator):
    table, selector = X.assign(sex=SEX), make_column_selector("^sex$")
    assert estimator.set_params(sensitive_columns=selector).fit(table, Y).groups_ == ["f", "m"]
    named, selected = (
        make_fairness_scorer("demographic_parity", sensitive_columns=c) for c in (["sex"], selector)
    )
    assert selected(Logged(Y), table, Y) == named(Logged(Y), table, Y)
    with pytest.raises(ValueError, match="selector in sensitive_columns matches no column"):
        estimator.fit(X, Y)


@pytest.mark.parametrize("name", ["remainder__sex", "Sex ", "onehot__sex_m"])
def test_a_column_that_is_named_otherwise_is_suggested(name):
    with pytest.raises(ValueError, match=f"Did you mean '{name.strip()}'"):
        SUPProjector(sensitive_columns=["sex"]).fit(X.assign(essex=1, **{name: SEX}))


def test_a_measurement_is_found_only_as_a_multiple_of_itself():
    people = X.iloc[np.arange(N) // 4, :3].assign(visit=np.arange(N) % 4).to_numpy()
    projector = SUPProjector().fit(people, sensitive_features=40 + 10 * people[:, 1])
    assert projector.sensitive_indices_.tolist() == [1]


@pytest.mark.parametrize(
    "model", [ESTIMATORS[0], FairClassifier(LogisticRegression(), max_gap=1, random_state=0)]
)
def test_a_model_that_is_to_read_the_groups_needs_them_in_the_table(model):
    model, table = clone(model).set_params(filter_input=False), X.assign(male=(SEX == "m") * 1)
    with pytest.raises(ValueError, match="sensitive_columns"):
        model.fit(X, Y, sensitive_features=SEX)
    named = clone(model).set_params(sensitive_columns=["male"]).fit(table, Y)
    assert np.array_equal(model.fit(table, Y, sensitive_features=SEX).predict(table), named.predict(table))


def test_a_third_positional_argument_is_neither_groups_nor_weights():
    with pytest.raises(TypeError, match="positional"):
        clone(ESTIMATORS[0]).fit(X, Y, np.arange(N) % 2 + 1)


def test_an_integer_regression_target_is_named():
    with pytest.warns(LabelWarning, match="regression target"):
        clone(ESTIMATORS[0]).fit(X, 18 + np.arange(N) % 40, sensitive_features=SEX)
    with pytest.raises(ValueError, match="task="):
        audit_predictions(None, 18 + np.arange(N) % 40, sensitive_features=SEX)


@pytest.mark.parametrize(
    ("table", "message"),
    [(pl.from_pandas(X).lazy(), r"lazy.*collect\(\)"), (X.to_dict("list"), "dict.*DataFrame")],
)
def test_unsupported_containers_say_what_to_pass(estimator, table, message):
    with pytest.raises(TypeError, match=message):
        estimator.fit(table, Y, sensitive_features=SEX)


def test_dask_frames_are_refused_as_features_and_gathered_as_groups():
    frame = dask.array.from_array(X.to_numpy()).to_dask_dataframe(list(X))
    with pytest.raises(TypeError, match=r"lazy dask.*compute\(\)"):
        SUPProjector().fit(frame, sensitive_features=SEX)
    assert SUPProjector().fit(X, sensitive_features=frame["x0"] > 0).groups_ == [False, True]


@pytest.mark.parametrize("frame", [X.assign(empty=None), pl.from_pandas(X).with_columns(empty=None)])
def test_a_column_of_none_is_named(frame):
    with pytest.raises(ValueError, match=r"only None.*'empty'"):
        SUPProjector().fit(frame, sensitive_features=SEX)
    with pytest.raises(ValueError, match=f"'empty' has {N} missing values"):
        SUPProjector().fit(X, sensitive_features=frame["empty"])


def test_a_copy_of_a_fitted_projector_can_continue():
    first = SUPProjector().fit(X[:200], sensitive_features=SEX[:200])
    continued = copy.deepcopy(first).partial_fit(X[200:], sensitive_features=SEX[200:])
    assert np.allclose(continued.transform(X), SUPProjector().fit_transform(X, sensitive_features=SEX))
    assert not np.allclose(continued.transform(X), first.transform(X))
