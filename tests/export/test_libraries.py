"""Each converter of our own is needed: the library's is wrong, or missing, where ours is right."""

import numpy as np
import onnxmltools
import pandas as pd
import pytest
import skl2onnx
from lightgbm import LGBMClassifier, LGBMRegressor
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier

RNG = np.random.default_rng(0)
NUMBERS = np.where(RNG.random((600, 3)) < 0.2, 0, RNG.normal(size=(600, 3))).astype(np.float32)
NUMBERS[:, 2] = RNG.integers(6, size=600)
SCORE = NUMBERS[:, 0] + 2 * (NUMBERS[:, 1] == 0) + NUMBERS[:, 2] % 2 + RNG.normal(size=600)
NUMBERS[RNG.random(600) < 0.1, 0] = np.nan
TEXTS = pd.DataFrame(
    {"job": np.array(["a", "b", "c", np.nan, "None", "d"], object)[NUMBERS[:, 2].astype(int)]}
)
QUIET = {"n_estimators": 8, "verbose": -1, "n_jobs": 1}


def behind(*steps):
    return make_pipeline(make_column_transformer((make_pipeline(*steps), ["job"])), LogisticRegression())


CASES = {
    "zero_as_missing": (LGBMClassifier(zero_as_missing=True, **QUIET), NUMBERS),
    "reg_sqrt": (LGBMRegressor(reg_sqrt=True, **QUIET), NUMBERS),
    "XGBoost's forest": (XGBRFClassifier(n_estimators=5), NUMBERS),
    "reg:logistic": (XGBRegressor(n_estimators=8, objective="reg:logistic"), NUMBERS),
    "dart": (XGBClassifier(n_estimators=8, booster="dart", rate_drop=0.3), NUMBERS),
    "a forest's missing values": (RandomForestClassifier(5, random_state=0), NUMBERS),
    "categorical splits": (HistGradientBoostingClassifier(max_iter=8, categorical_features=[2]), NUMBERS),
    "calibration": (CalibratedClassifierCV(XGBClassifier(n_estimators=8), cv=2), NUMBERS),
    "a threshold": (FixedThresholdClassifier(LogisticRegression(), threshold=0.3), NUMBERS[:, 1:]),
    "a constant": (DummyClassifier(), NUMBERS),
    "one-hot": (behind(OneHotEncoder(handle_unknown="ignore")), TEXTS),
    "ordinal": (behind(OrdinalEncoder(encoded_missing_value=-2)), TEXTS),
    "target": (behind(TargetEncoder()), TEXTS),
    "an imputer": (behind(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), TEXTS),
}


def by_library(model, X):
    library = type(model).__module__.partition(".")[0]
    types = [("X", FloatTensorType([None, X.shape[1]]))]
    if library == "xgboost":
        return onnxmltools.convert_xgboost(model, initial_types=types)
    if library == "lightgbm":
        return onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)
    return skl2onnx.to_onnx(model, X[:1].astype(object if X is TEXTS else "f4"), options={"zipmap": False})


@pytest.mark.parametrize("name", CASES)
def test_ours_is_right_where_the_librarys_is_not(name, serve, assert_served):
    model, X = CASES[name]
    is_binary = name in ("reg:logistic", "a threshold")
    model.fit(X, (SCORE > 1).astype(int) if is_binary else np.digitize(SCORE, [0, 1.5]))
    assert_served(model, X, X)

    expected = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)[:, None]
    try:
        outputs = serve(by_library(model, X), X)
    except Exception:
        return
    assert not np.allclose(outputs[-1], expected, atol=1e-3), "The library's converter can replace ours."
