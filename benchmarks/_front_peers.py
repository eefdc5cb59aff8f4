"""fairlearn's three mitigators, set up for the accuracy-against-gap front.

Each ``fit_*`` returns a function from rows and groups to the probability of predicting 1, since two of the
three predict at random.
"""

import math

import numpy as np
import torch
from _tasks import TREES
from fairlearn.adversarial import AdversarialFairnessClassifier
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import EqualizedOdds, ExponentiatedGradient
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

BATCH_SIZE = 512


def boosted_trees(**params):
    return clone(TREES).set_params(**params)


def fit_trees(X, y, groups, *, n_trees):
    model = boosted_trees(n_estimators=n_trees).fit(X, y)
    return lambda rows, _: model.predict(rows)


def fit_reduction(X, y, groups, *, bound, learning_rate):
    trees = boosted_trees(n_estimators=50, learning_rate=learning_rate)
    model = ExponentiatedGradient(trees, EqualizedOdds(difference_bound=bound))
    model.fit(X, y, sensitive_features=groups)
    mixture = [(weight, model.predictors_[i]) for i, weight in model.weights_.items() if weight > 0]
    return lambda rows, _: sum(weight * member.predict(rows) for weight, member in mixture)


def fit_thresholds(X, y, groups, *, n_trees):
    trees = boosted_trees(n_estimators=n_trees)
    model = ThresholdOptimizer(estimator=trees, constraints="equalized_odds", predict_method="predict_proba")
    model.fit(X, y, sensitive_features=groups)
    return lambda rows, row_groups: model._pmf_predict(rows, sensitive_features=row_groups)[:, 1]


def fit_adversarial(X, y, groups, *, alpha, steps, learning_rate=0.002, adversary_rate=0.03):
    """The adversary learns faster than the predictor, which otherwise outruns it."""
    numbers = list(X.select_dtypes("number"))
    one_hot = OneHotEncoder(
        min_frequency=20, handle_unknown="infrequent_if_exist", sparse_output=False, dtype=np.float32
    )
    encoder = make_column_transformer((StandardScaler(), numbers), remainder=one_hot).fit(X)

    def encode(rows):
        return encoder.transform(rows.astype(dict.fromkeys(numbers, np.float32)))

    def slow_down(model, step, **_):
        """Without a falling step size, the result is wherever the last swing of the game left it."""
        factor = min(1, 2 * (1 - step / steps))
        model.backendEngine_.predictor_optimizer.param_groups[0]["lr"] = learning_rate * factor
        return step >= steps

    model = AdversarialFairnessClassifier(
        backend="torch",
        predictor_model=[64, torch.nn.ReLU()],
        adversary_model=[16, torch.nn.ReLU()],
        constraints="equalized_odds",
        alpha=alpha,
        learning_rate=learning_rate,
        adversary_optimizer=lambda adversary: torch.optim.Adam(adversary.parameters(), adversary_rate),
        batch_size=BATCH_SIZE,
        epochs=math.ceil(steps * BATCH_SIZE / len(X)) + 1,
        shuffle=True,
        callbacks=slow_down,
        random_state=0,
    )
    model.fit(encode(X), y, sensitive_features=groups)
    return lambda rows, _: model.predict(encode(rows))
