"""Labels that are spelt in several ways, rows out of order, and arguments in the wrong place."""

import copy
import unicodedata

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

from sklearn_fairsift import (
    EARTransformer,
    IterativeSifting,
    SAENeutralizer,
    SUPProjector,
    audit,
    audit_predictions,
)
from sklearn_fairsift.exceptions import (
    AlignmentWarning,
    AmbiguousInputWarning,
    LabelWarning,
    ManyGroupsWarning,
    MergedSpellingsWarning,
    SensitiveColumnWarning,
    UndefinedRateWarning,
)
from sklearn_fairsift.inspection import GroupRatesDisplay
from sklearn_fairsift.metrics import fairness_gap, impact_ratio, make_fairness_scorer, mutual_information

N = 400
RNG = np.random.default_rng(0)
SEX, Y = RNG.choice(["f", "m"], N), RNG.integers(2, size=N)
X = pd.DataFrame(RNG.normal(size=(N, 30)) + (SEX == "m")[:, None]).add_prefix("x")
ESTIMATORS = [
    IterativeSifting(max_iter=0, init_rounds=1, random_state=0),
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
    [(["<=50K.", ">50K."], ["<=50K", ">50K"]), (["bad", "good"], ["no", "yes"]), ([2, 3], [0, 1])],
)
def test_labels_that_share_nothing_are_refused(judge, true, predicted):
    with pytest.raises(ValueError, match=f"{true[1]!r}.*{predicted[1]!r}"):
        judge(np.array(true)[Y], np.array(predicted)[Y])


def test_a_predicted_label_that_never_occurs_is_named(judge):
    with pytest.warns(LabelWarning, match="labels 1, 2 and y_pred has 0, 1"):
        judge(Y + 1, Y)


def test_respelt_labels_warn_and_stay_apart():
    with pytest.warns(LabelWarning, match="'Yes', 'yes '"):
        model = clone(ESTIMATORS[0]).fit(X, np.tile(["Yes", "yes ", "No", "No"], N // 4), SEX)
    assert len(model.classes_) == 3


def test_predictions_in_another_order_warn(judge):
    with pytest.warns(AlignmentWarning, match="y_pred.* is a reordering"):
        judge(pd.Series(Y), shuffled(Y))


def test_any_two_arguments_in_another_order_warn_once_and_are_matched_by_position(estimator):
    with pytest.warns(AlignmentWarning, match="index of y is a reordering of the index of X") as caught:
        output = estimator.fit(X, shuffled(Y), sensitive_features=SEX).transform(X)
    assert sum(w.category is AlignmentWarning for w in caught) == 1
    assert np.array_equal(
        output, estimator.fit(X, shuffled(Y).to_numpy(), sensitive_features=SEX).transform(X)
    )


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda s: SUPProjector().fit(X, sensitive_features=SEX, sample_weight=s + 1), "sample_weight"),
        (lambda s: impact_ratio(pd.Series(Y), sensitive_features=SEX, sample_weight=s + 1), "sample_weight"),
        (lambda s: SAENeutralizer(max_iter=1).fit(X, sensitive_features=SEX, pair_ids=s), "pair_ids"),
        (lambda s: mutual_information(0 * X, SEX, y=s), "Z"),
    ],
)
def test_weights_and_pair_ids_in_another_order_warn(call, name):
    with pytest.warns(AlignmentWarning, match=name):
        call(shuffled(Y))


@pytest.mark.parametrize("constraint", ["equalized_odds", "equal_opportunity", "demographic_parity"])
def test_a_rate_under_min_cell_size_is_named(constraint):
    groups = np.where(np.arange(N) < 20, "never approved", SEX)
    with pytest.warns(UndefinedRateWarning, match="min_cell_size=30.*'never approved'"):
        fairness_gap(Y, Y, sensitive_features=groups, constraint=constraint, min_cell_size=30)


@pytest.mark.parametrize("other", [unicodedata.normalize("NFD", "Métis A"), "Métis\u00a0A", "\u202fmétis a"])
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
    with pytest.warns(AmbiguousInputWarning, match="position, so 2 means the column named 3"):
        estimator.set_params(sensitive_columns=[2]).fit(frame, Y)
    assert estimator.groups_ == ["f", "m"]
    assert np.array_equal(estimator.transform(frame.drop(columns=3)), estimator.transform(frame))
    with pytest.raises(ValueError, match="4 features"):
        estimator.transform(frame.drop(columns=4))
    with pytest.warns(AmbiguousInputWarning, match="read by position"):
        estimator.transform(frame[[2, 1, 3, 4, 5]])


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_groups_that_are_also_among_the_features_are_named(estimator, container):
    name = 30 if container is np.asarray else "male"
    with pytest.warns(SensitiveColumnWarning, match=rf"sensitive_columns=\[{name!r}\]"):
        estimator.fit(container(X.assign(male=(SEX == "m") * 1.0)), Y, sensitive_features=SEX == "m")


@pytest.mark.parametrize(
    "weights", [np.where(Y, 2.5, 1.0), np.where(Y, 3, 1), pd.Series(np.arange(N) % 3 + 1, name="weight")]
)
def test_weights_in_the_place_of_groups_warn(weights):
    with pytest.warns(AmbiguousInputWarning, match="sample_weight"):
        clone(ESTIMATORS[0]).fit(X, Y, weights)


def test_many_weights_there_are_refused_and_groups_there_still_work():
    with pytest.raises(ValueError, match="sample weights"):
        clone(ESTIMATORS[0]).fit(X, Y, RNG.random(N))
    assert clone(ESTIMATORS[0]).fit(X, Y, np.arange(N) % 2 + 1).groups_ == [1, 2]


def test_an_integer_regression_target_warns():
    with pytest.warns(LabelWarning, match="regression target"):
        clone(ESTIMATORS[0]).fit(X, 18 + np.arange(N) % 40, SEX)
    with pytest.warns(LabelWarning, match="task='regression'"):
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
