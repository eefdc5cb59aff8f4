import numpy as np
import pytest
from scipy import sparse

from sklearn_fairsift import IterativeSifting
from sklearn_fairsift.export import to_onnx

QUICK = {"max_iter": 2, "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def test_a_raw_table(people, assert_served):
    X, score, new = people
    model = IterativeSifting(sensitive_columns=["sex"], **QUICK).fit(X, np.where(score > 6, "yes", "no"))
    assert model.design_.encoding.numbers.ranked and model.design_.encoding.numbers.binned
    assert_served(model, X, new)
    assert_served(model, X.drop(columns="sex"), new.drop(columns="sex"))


def test_three_classes_a_rounded_embedding_and_codes_as_categories(people, assert_served):
    X, score, new = people
    model = IterativeSifting.for_embedding(
        sensitive_columns=["sex"], categorical_features=["site", "remote"], **QUICK
    )
    X, new = (rows.astype({"site": float}) for rows in (X, new))
    assert_served(model.fit(X, np.digitize(score, [5, 7])), X, new)


def test_sparse_rows_are_served_dense(serve):
    X = sparse.random_array((300, 20), density=0.2, format="csr", random_state=0)
    model = IterativeSifting(**QUICK).fit(
        X, X[:, :5].sum(axis=1) > 0.4, sensitive_features=np.arange(300) % 2
    )
    labels, probabilities, _ = serve(to_onnx(model, X[:5]), X.toarray())
    assert labels.dtype == bool
    np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=1e-5)
