"""Pipelines, the errors, and the reading of columns."""

import dataclasses
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_fairsift import IterativeSifting, SUPProjector
from sklearn_fairsift.exceptions import NoSensitiveFeaturesWarning
from sklearn_fairsift.export import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
GROUP = np.arange(300) % 2
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)) + GROUP[:, None], columns=list("abcd"))
X["sex"], y = np.array(["F", "M"])[GROUP], (X["a"] > X["b"]).to_numpy().astype(int)


def sifting():
    return IterativeSifting(sensitive_columns=["sex"], max_iter=2, random_state=0)


def eraser():
    return SUPProjector(sensitive_columns=["sex"])


@pytest.fixture(scope="module")
def sifted(people):
    X, score, _ = people
    X = X.assign(hours=(X["age"] * 1.5).astype(str).mask(X.index % 9 == 0, "?"))
    return sifting().fit(X, score > 6), X


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(eraser(), StandardScaler(), LogisticRegression()),
        make_pipeline(sifting(), LogisticRegression()),
        make_pipeline(ColumnTransformer([("fair", sifting(), list(X))]), LogisticRegression()),
    ],
    ids=["eraser", "classifier as a transformer", "in columns"],
)
def test_a_pipeline(model, assert_served):
    assert_served(model.fit(X, y), X, X)


def test_an_export_changes_nothing_in_skl2onnx():
    from skl2onnx._parse import sklearn_parsers_map
    from skl2onnx._supported_operators import sklearn_operator_name_map

    to_onnx(eraser().fit(X), X[:5])
    registered = [*sklearn_parsers_map.values(), *sklearn_operator_name_map]
    assert not [each for each in registered if each.__module__.startswith("sklearn_fairsift")]


def test_without_the_extra_every_name_imports_and_an_export_says_what_to_install():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['onnx', 'onnxruntime', 'skl2onnx']));"
        "from sklearn_fairsift import *; export.to_onnx(SUPProjector(), None)"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert error.splitlines()[-1].endswith("Install sklearn_fairsift[onnx].")


def test_a_search_a_polars_sample_and_a_file(tmp_path, serve):
    search = GridSearchCV(
        make_pipeline(eraser(), LogisticRegression()), {"logisticregression__C": [1, 9]}, cv=2
    )
    graph = to_onnx(search.fit(X, y), pl.from_pandas(X[:5]), tmp_path / "model.onnx")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [graph.SerializeToString()]
    assert [value.name for value in graph.graph.input] == list(X)
    np.testing.assert_array_equal(serve(graph, X)[0], search.predict(X))


def test_a_step_without_a_converter_is_named_and_nothing_is_written(tmp_path):
    model = Pipeline(
        [("fair", eraser()), ("squash", FunctionTransformer(np.tanh)), ("model", LogisticRegression())]
    )
    with pytest.raises(ValueError, match=r"Cannot export step 'squash' > FunctionTransformer\. skl2onnx"):
        to_onnx(model.fit(X, y), X[:5], tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_step_whose_graph_differs_is_named_and_the_old_file_stays(tmp_path, monkeypatch):
    model = Pipeline([("fair", eraser()), ("scale", StandardScaler()), ("model", LogisticRegression())]).fit(
        X, y
    )
    monkeypatch.setattr(model["scale"], "transform", lambda rows: rows)
    (path := tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(ValueError, match=r"step 'scale' > StandardScaler\. Its graph differs from transform"):
        to_onnx(model, X[:5], path)
    assert path.read_bytes() == b"old"


def test_a_model_that_removes_nothing_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(eraser(), X)
    numbers = X.drop(columns="sex")
    with pytest.warns(NoSensitiveFeaturesWarning):
        model = make_pipeline(SUPProjector(), LogisticRegression()).fit(numbers, y)
    with pytest.raises(ValueError, match="fitted with no groups"):
        to_onnx(model, numbers[:5])


def test_plain_numbers_as_text_are_read_and_other_text_fails(sifted, assert_served, serve):
    model, rows = sifted
    assert_served(model, rows, rows)
    with pytest.raises(Exception, match="'hours' holds text that is not a plain number"):
        serve(to_onnx(model, rows[:5]), rows[:1].assign(hours="1,200"))


def test_typed_numbers_are_refused_as_text_and_served_as_numbers(assert_served):
    amounts = (X["c"].abs() * 5000).round(2)
    model = sifting().fit(X.assign(c=amounts.map("${:,.2f}".format)), y)
    with pytest.raises(ValueError, match=r"column 'c' as X_sample writes it. Pass it as numbers"):
        to_onnx(model, X.assign(c="$5.00")[:5])
    assert_served(model, X.assign(c=amounts), X.assign(c=amounts))


def test_percentages_and_iso_dates_are_read(assert_served, serve):
    times = pd.Timestamp("1965-02-27") + pd.to_timedelta((X["a"] * 2e8).round(), "s")
    rows = X.assign(
        a=times.mask(X.index == 7), b=X["b"].map("{:.1%}".format), c=times[::-1].dt.date.to_numpy()
    )
    rows["d"] = times.dt.strftime("%Y-%m-%dT%H:%M:%SZ")
    model = sifting().fit(rows, y)
    assert len(model.design_.encoding.numeric) == 4
    assert_served(model, rows, rows)
    graph = to_onnx(model, rows[:5])
    for text in "03/04/2020", "2020-04-03T25:00:00Z":
        with pytest.raises(Exception, match="'d' holds text that is not an ISO date"):
            serve(graph, rows.assign(d=text))
    for text in "2023-02-29", "2024-04-31":
        with pytest.raises(Exception, match="a day that its month lacks"):
            serve(graph, rows.assign(d=text))
    assert serve(graph, rows.assign(d="2024-02-29"))


def test_an_older_model_takes_its_spellings_from_the_sample(sifted, serve, monkeypatch):
    model, rows = sifted
    encoding = dataclasses.replace(model.design_.encoding, spellings=[])
    monkeypatch.setattr(model, "design_", dataclasses.replace(model.design_, encoding=encoding))
    with pytest.raises(ValueError, match=r"X_sample lacks .*'hr'.* in column 'job'"):
        to_onnx(model, rows[rows["job"] == "Tech"])
    np.testing.assert_allclose(serve(to_onnx(model, rows), rows)[1], model.predict_proba(rows), atol=1e-4)
