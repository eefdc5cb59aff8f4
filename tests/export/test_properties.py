"""Over inner models and their options, a graph equals Python on new rows, or the export says why not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, TargetEncoder
from xgboost import XGBClassifier

from sklearn_fairsift import FairClassifier
from sklearn_fairsift.export import to_onnx

NUMBERS = ["spend", "score", "day"]
JOBS = ["clerk", "None", "nan", "pilot", "Nurse"]
#: The options that have no graph, and the models that go to skl2onnx. Any other refusal is a fault.
OBSTACLES = ("linear_tree", "> GaussianNB", "> KNeighborsClassifier", "> GradientBoostingClassifier")


def options(kind, fixed, **choices):
    return st.builds(
        lambda chosen: kind(**fixed, **chosen),
        st.fixed_dictionaries({}, optional={name: st.sampled_from(own) for name, own in choices.items()}),
    )


BOOSTERS = st.one_of(
    options(
        LGBMClassifier,
        {"n_estimators": 6, "verbose": -1, "n_jobs": 1, "min_data_per_group": 10},
        zero_as_missing=[True],
        use_missing=[False],
        boosting_type=["dart", "goss"],
        sigmoid=[2.0],
        max_cat_to_onehot=[1],
        linear_tree=[False, False, True],
    ),
    options(
        XGBClassifier,
        {"n_estimators": 4, "max_depth": 4, "enable_categorical": True, "n_jobs": 1},
        missing=[0.0],
        booster=["dart"],
        num_parallel_tree=[2],
        max_cat_to_onehot=[1, 9],
        base_score=[0.3],
    ),
    options(HistGradientBoostingClassifier, {"max_iter": 6}, max_bins=[16], class_weight=["balanced"]),
)
OF_NUMBERS = st.one_of(
    BOOSTERS,
    options(RandomForestClassifier, {"n_estimators": 5}, min_samples_leaf=[5], bootstrap=[False]),
    options(ExtraTreesClassifier, {"n_estimators": 5, "min_samples_leaf": 3}),
    options(LogisticRegression, {}, fit_intercept=[False]),
)
OF_THE_LIBRARY = st.sampled_from(
    [GradientBoostingClassifier(n_estimators=5), GaussianNB(), KNeighborsClassifier()]
)
ENCODERS = st.builds(
    lambda scaler, encoder, threshold: make_column_transformer(
        (make_pipeline(SimpleImputer(), scaler), NUMBERS), (encoder, ["job"]), sparse_threshold=threshold
    ),
    st.sampled_from([StandardScaler(), MinMaxScaler(clip=True)]),
    st.sampled_from([OneHotEncoder(handle_unknown="ignore"), TargetEncoder(cv=2)]),
    st.sampled_from([0, 1]),
)
MODELS = BOOSTERS | st.builds(make_pipeline, ENCODERS, OF_NUMBERS | OF_THE_LIBRARY)
CALIBRATED = st.builds(
    CalibratedClassifierCV, MODELS, cv=st.just(2), method=st.sampled_from(["sigmoid", "isotonic"])
)


def table(seed, n_classes):
    """Zeros that matter, missing values, short decimals, dates as integers, and categories like None."""
    rng = np.random.default_rng(seed)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=1400), "D")
    X = pd.DataFrame(
        {
            "spend": np.where(rng.random(1400) < 0.3, 0, rng.normal(size=1400)),
            "score": rng.integers(990, 1010, 1400) / 10,
            "day": days.strftime("%Y%m%d").astype(int),
            "job": pd.Categorical(rng.choice(JOBS, 1400)),
        }
    )
    signal = X["spend"] + (X["spend"] == 0) + X["score"] - 100 + (days.day > 15) + X["job"].cat.codes % 2
    y = pd.qcut(signal + rng.normal(size=1400), n_classes, labels=False).to_numpy()
    for name in "spend", "job":
        X[name] = X[name].mask(rng.random(1400) < 0.1)
    return X, y, rng.choice(["F", "M"], 1400)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=20, deadline=None, derandomize=True, phases=[Phase.generate])
@given(inner=MODELS | CALIBRATED, n_classes=st.sampled_from([2, 3]), seed=st.integers(0, 99))
def test_the_graph_equals_python_on_new_rows_or_the_export_raises(inner, n_classes, seed, serve):
    X, y, sex = table(seed, n_classes)
    model = FairClassifier(inner, max_gap=1, cv=2, random_state=0)
    try:
        model.fit(X[:600], y[:600], sensitive_features=sex[:600])
    except TypeError as error:
        assume("dense data is required" not in str(error))
        raise
    try:
        graph = to_onnx(model, X[:1])
    except ValueError as error:
        assert any(obstacle in str(error) for obstacle in OBSTACLES)
        return
    decisions, scores = serve(graph, X[600:])
    assert (decisions != model.predict(X[600:])).mean() <= 0.005
    assert (np.abs(scores - model.decision_function(X[600:])) > 1e-3).mean() <= 0.005
