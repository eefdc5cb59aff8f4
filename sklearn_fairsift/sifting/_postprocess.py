"""After training: correct the encoder's last layer until the groups' rates are equal, then calibrate.

A network can meet every fairness term by overfitting its training rows. What is fitted here is too small for
that. A ridge regression on the last layer's inputs estimates each cell's membership. A combination of these
*group estimates* is added to the embedding, and since it is linear in those inputs it becomes part of the
layer.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize

from .._data import Floats, Mask
from .._data._typing import AnyArray
from .._learning._calibration import fit_log_calibration
from .._learning._folds import deal_folds
from .._nn import floats
from ._batches import Layout, Subset
from ._networks import Predictor, head_logits

#: The ridge of the group estimates, as a share of the inputs' mean variance. Dead units make them singular.
RIDGE = 0.01
#: The cells of a stratum differ in one direction fewer than their number. The rest is this much rounding.
RANK_TOLERANCE = 1e-4
#: Decisions are the softmax of the calibrated logits over this, since harder ones follow a few rows' noise.
MIN_TEMPERATURE = 0.5
#: They soften up to this as the rates come to rest on the few validation rows alone.
MAX_TEMPERATURE = 1.2
#: A cell's rate on its training rows is taken to be off by at least this much.
MIN_TRAINING_BIAS = 0.02
#: With this bias, the training rates count for nearly nothing beside even a few validation rows.
FULL_TRAINING_BIAS = 0.2
#: The bias is this multiple of the mean excess of validation errors, since small cells overfit the most.
BIAS_PER_ERROR = 7.0
#: In that mean, a cell with this many validation rows counts half as much as a large one.
HALF_WEIGHT_ROWS = 100
#: A typical variance of one decision: that of a rate of about 0.3 or 0.7.
DECISION_VARIANCE = 0.2
#: Each validation row is evaluated under a correction that was fitted without its fold.
N_FOLDS = 3
#: The rates are known to about a point, so a rough optimum is enough.
SOLVER_OPTIONS = {"maxiter": 40, "ftol": 1e-5}
#: Label smoothing adds this many rows with a random label, as Platt did, so that a few rows prove little.
SMOOTHING_ROWS = 2
#: Calibration scales the logits by at most this factor, so that separable classes leave them finite.
MAX_LOGIT_SCALE = 10.0
#: Keeps a division finite where the features are constant.
TINY = 1e-12


class Outputs(NamedTuple):
    """Some rows, with the inputs of the last layer, the pruned embedding and the logits of each."""

    rows: Subset
    features: AnyArray
    embedding: AnyArray
    logits: AnyArray

    def take(self, chosen: Mask) -> "Outputs":
        return Outputs(
            self.rows.take(chosen), self.features[chosen], self.embedding[chosen], self.logits[chosen]
        )


class Correction(NamedTuple):
    """What is added to the last layer's parameters, and the outputs with the logits that result."""

    weight: Floats
    bias: Floats
    training: Outputs
    validation: Outputs


@dataclass(frozen=True)
class CorrectionProblem:
    """Minimise the divergence from the trained model's probabilities, plus ``weight`` times the gap term."""

    predictor: Predictor
    layout: Layout
    weight: float
    class_weights: Floats
    temperature: float
    #: The directions of the embedding that pruning keeps, to which the correction is confined.
    directions: Floats
    #: The effective size of each cell in all the training rows, of which the outputs are a sample.
    training_sizes: Floats


def correct_last_layer(problem: CorrectionProblem, training: Outputs, validation: Outputs) -> Correction:
    """The correction. Each validation row's logits come from one that the row had no part in."""
    slopes, intercepts = fit_group_estimates(training, problem.layout, problem.class_weights)

    def with_estimates(outputs: Outputs) -> Outputs:
        return outputs._replace(features=outputs.features @ slopes + intercepts)

    def corrected_logits(outputs: Outputs, update: Floats) -> AnyArray:
        embedding = outputs.embedding + outputs.features @ update
        return head_logits(problem.predictor, embedding, problem.layout.device)

    training = with_estimates(training)
    validation = with_estimates(validation)
    rows = validation.rows
    cross_fitted = validation.logits.copy()
    if n_folds := min(N_FOLDS, len(np.unique(rows.cv_groups))):
        folds = deal_folds(rows.given_cells, rows.cv_groups, n_folds, np.random.default_rng(0))
        for fold in range(n_folds):
            update = solve_update(problem, training, validation.take(folds != fold))
            cross_fitted[folds == fold] = corrected_logits(validation.take(folds == fold), update)
    update = solve_update(problem, training, validation)
    return Correction(
        weight=(slopes @ update).T,
        bias=intercepts @ update,
        training=training._replace(logits=corrected_logits(training, update)),
        validation=validation._replace(logits=cross_fitted),
    )


def fit_group_estimates(training: Outputs, layout: Layout, class_weights: Floats) -> tuple[Floats, Floats]:
    """The slopes and intercepts of uncorrelated group estimates of unit variance, and then of a constant."""
    weights = training.rows.task_weights(class_weights)
    mean = weights @ training.features
    centred = training.features - mean
    covariance = (centred.T * weights) @ centred

    cell_means = floats(training.rows.cell_means(centred), layout.device)
    contrasts = (layout.deviations(cell_means) * layout.group_weights[..., None]).flatten(0, 1).cpu().numpy()
    _, singular_values, basis = np.linalg.svd(contrasts, full_matrices=False)
    basis = basis[singular_values > RANK_TOLERANCE * singular_values[0]]

    ridge = RIDGE * covariance.diagonal().mean() + TINY
    slopes = np.linalg.solve(covariance + ridge * np.eye(len(mean)), basis.T)
    variances, rotation = np.linalg.eigh(slopes.T @ covariance @ slopes)
    slopes = slopes @ rotation / np.sqrt(variances.clip(TINY))
    return np.column_stack([slopes, np.zeros(len(mean))]), np.append(-mean @ slopes, 1)


def solve_update(problem: CorrectionProblem, training: Outputs, validation: Outputs) -> Floats:
    """The matrix that takes a row's ``features`` to what is added to its embedding."""
    layout = problem.layout
    device = layout.device

    # Each cell's rate is the blend of its validation rate and its training rate that errs least.
    bias = training_bias(training, validation)
    odds = validation.rows.sizes * (bias**2 / DECISION_VARIANCE + 1 / problem.training_sizes.clip(1))
    validation_shares = (odds / (1 + odds)).ravel()
    seen = training.rows.membership
    unseen = validation.rows.membership
    rows = np.r_[seen.rows, len(training.rows) + unseen.rows]
    cells = np.r_[seen.cells, unseen.cells]
    shares = np.r_[
        seen.shares * (1 - validation_shares[seen.cells]), unseen.shares * validation_shares[unseen.cells]
    ]
    cell_weights = (training.rows.totals * problem.class_weights[:, None]).ravel()
    row_weights = np.bincount(rows, shares * cell_weights[cells]) / cell_weights.sum()
    softening = np.interp(bias, [MIN_TRAINING_BIAS, FULL_TRAINING_BIAS], [MIN_TEMPERATURE, MAX_TEMPERATURE])

    # From here on, logits are (classes, rows), along whose first axis a softmax is several times as fast.
    features = floats(np.vstack([training.features, validation.features]), device)
    embedding = floats(np.vstack([training.embedding, validation.embedding]), device)
    trained_logits = floats(np.vstack([training.logits, validation.logits]).T / problem.temperature, device)
    targets = trained_logits.softmax(dim=0) * floats(row_weights, device)
    directions = floats(problem.directions, device)
    member_rows = torch.as_tensor(rows, device=device)
    member_cells = torch.as_tensor(cells, device=device)
    member_shares = floats(shares, device)

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        coefficients = floats(flat.reshape(-1, len(directions)), device).requires_grad_()
        corrected = embedding + features @ (coefficients @ directions)
        logits = problem.predictor.logits(corrected).T / problem.temperature
        divergence = -(targets * logits.log_softmax(dim=0)).sum()
        decisions = (logits / softening).softmax(dim=0).index_select(1, member_rows) * member_shares
        rates = decisions.new_zeros(len(decisions), odds.size).index_add(1, member_cells, decisions)
        gap_term = layout.mean(layout.excesses(rates.T.reshape(*odds.shape, -1)).square().sum(dim=2)) / 2
        loss = divergence + problem.weight * gap_term
        [gradient] = torch.autograd.grad(loss, coefficients)
        return loss.item(), gradient.double().cpu().numpy().ravel()

    start = np.zeros(features.shape[1] * len(directions))
    with torch.enable_grad():
        result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=SOLVER_OPTIONS)
    return result.x.reshape(-1, len(directions)) @ problem.directions


def training_bias(training: Outputs, validation: Outputs) -> float:
    """How far a cell's rate on its training rows may be from its rate on new ones.

    It grows with the excess of the validation errors over the training errors, beyond two standard errors.
    """
    if not len(validation.rows):
        return MIN_TRAINING_BIAS
    sizes = validation.rows.sizes
    weights = sizes / (sizes + HALF_WEIGHT_ROWS)
    weights /= weights.sum()
    excess = np.sum(weights * (_error_rates(validation) - _error_rates(training)))
    standard_error = np.sqrt(np.sum(weights**2 * DECISION_VARIANCE / sizes.clip(1)))
    proven_excess = max(excess - 2 * standard_error - MIN_TRAINING_BIAS, 0)
    return float(np.hypot(MIN_TRAINING_BIAS, BIAS_PER_ERROR * proven_excess))


def fit_temperature(training: Outputs, validation: Outputs, class_weights: Floats) -> float:
    """What the logits must be divided by for the least log-loss, on the validation rows if there are any."""
    outputs = validation if len(validation.rows) else training
    logits = outputs.logits.T.astype(np.float64)
    n_classes = len(logits)
    smoothing = SMOOTHING_ROWS / (SMOOTHING_ROWS + outputs.rows.effective_size(class_weights))
    is_own_class = outputs.rows.sample.labels == np.arange(n_classes)[:, None]
    targets = np.where(is_own_class, 1 - smoothing, 0) + smoothing / n_classes
    weights = outputs.rows.task_weights(class_weights)
    bounds = (1 / MAX_LOGIT_SCALE, MAX_LOGIT_SCALE)
    slope, *_ = fit_log_calibration(logits, targets, weights, slopes=bounds, biased=False)
    return float(1 / slope)


def _error_rates(outputs: Outputs) -> Floats:
    is_wrong = outputs.logits.argmax(axis=1) != outputs.rows.sample.labels
    return outputs.rows.cell_means(is_wrong.astype(np.float64))
