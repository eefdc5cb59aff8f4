"""What the default and ``for_embedding`` add to the losses of Algorithm 1. None of it is in the paper."""

from dataclasses import dataclass

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from torch import Tensor, nn

from .._data import Encoding, SparseEncoding, TableEncoding
from .._nn import Batch, FourierKernel, copy_module, linear, squared_mmd
from ._algorithm import Objective
from ._batches import Layout
from ._first_layer import SparseLayer, TableLayer
from ._networks import Predictor
from ._settings import RESOLUTION, Settings

#: Below this ``lambda_sift``, the noise, the pruning and the probe fade out, so that 0 is no special case.
FULL_STRENGTH_LAMBDA = 0.1
#: The further terms reach their full weight in this round. At once, they cost a hard label some accuracy.
RAMP_ROUNDS = 2
#: Rounds of more steps than this mean more rows, whose rates are precise enough to repay a stronger gap term.
SHORT_ROUND_STEPS = 25
#: The gap term grows with the square of a longer round's length, by up to this factor.
MAX_GAP_GROWTH = 8
#: With fewer rows of a cell in a batch, its rates are mostly noise, and the gap term fades with their square.
RELIABLE_CELL_ROWS = 8
#: The newest batch's share in the running rates, which therefore rest on about ten batches.
RUNNING_RATE = 0.2
#: The MMD's bandwidths are an octave apart, from twice the embedding's standard deviation to a quarter of it.
FREQUENCY_SCALES = (0.5, 1.0, 2.0, 4.0)
#: Frequencies at each scale. They are drawn afresh at every step, so a few are enough.
N_FREQUENCIES = 8
#: The gap term's decisions are the softmax of the logits over this. Fully hard ones jump when many rows lie
#: near the threshold, and the rates then swing without settling.
DECISION_TEMPERATURE = 0.1
#: The probe reads the groups as points in at most this many dimensions, so that many groups cost little.
MAX_PROBE_WIDTH = 8
#: Keeps the probe's loss finite when each stratum has only one group.
MIN_PROBE_VARIANCE = 1e-3
#: A random projection of this width stands in for a row's inputs, however many they are.
SKETCH_WIDTH = 64
#: The average looks back over this share of the steps so far: several swings, and little of the start.
AVERAGE_WINDOW = 0.25
#: The first layer keeps its full learning rate in rounds of up to this many steps.
FULL_RATE_STEPS = 16
#: Keeps a ratio, or the gradient of a square root, finite at 0.
TINY = 1e-12


def mmd_loss(z: Tensor, frequencies: Tensor, layout: Layout) -> Tensor:
    """The squared MMD between each group's embeddings and those of its stratum."""
    _, n_groups = layout.group_weights.shape
    kernel = FourierKernel(z, frequencies, n_sets=layout.group_weights.numel())
    cells = layout.strata * n_groups + layout.groups
    return squared_mmd(kernel, cells, layout.strata, layout.fairness_weights)


def gap_loss(probabilities: Tensor, rates: Tensor, layout: Layout) -> Tensor:
    """A surrogate for half the mean squared difference between each group's rates and their stratum's.

    One factor of the square comes from the batch's ``probabilities``, and carries the gradient. The other
    comes from the cells' running ``rates``. One batch's square would hold its noise, and shrinking that
    rewards a constant model.
    """
    excesses = layout.excesses(rates)
    deviations = layout.deviations(layout.cell_means(probabilities))
    return layout.mean((excesses * deviations).sum(dim=2))


def bottleneck_loss(z: Tensor, weights: Tensor) -> Tensor:
    """A group lasso: the sum of the columns' standard deviations.

    The largest goes free. A weak signal might not pay for even one, which would leave a constant model.
    """
    deviations = (weights @ (z - weights @ z).square() + TINY).sqrt()
    return deviations.sum() - deviations.max()


def reconstruction_loss(z: Tensor, target: Tensor, layout: Layout) -> Tensor:
    """The share of the target's variance that no linear map of z explains, plus z's distance from white.

    Both are centred in each cell first, so that nothing is gained by encoding the group. White matters
    because the MMD cannot see into a faint direction, and a probe can.
    """

    def centred(values: Tensor) -> Tensor:
        """Less their cells' means, and scaled so that a sum of products is a weighted mean."""
        means = layout.cell_means(values).flatten(0, 1).index_select(0, layout.cells)
        return (values - means) * layout.row_weights.sqrt()[:, None]

    z = centred(z) / RESOLUTION
    target = centred(target)
    identity = torch.eye(z.shape[1], dtype=z.dtype, device=z.device)
    covariance = z.T @ z
    cross_covariance = z.T @ target
    slopes = torch.linalg.solve(covariance + identity / RESOLUTION**2, cross_covariance)
    explained = (cross_covariance * slopes).sum() / (target.square().sum() + TINY)
    return 1 - explained + (covariance - identity).square().sum() / len(identity)


def make_sketch(encoding: Encoding, generator: torch.Generator) -> nn.Module:
    """A fixed random projection of the inputs: the target of :func:`reconstruction_loss`."""
    sketch: nn.Module
    if isinstance(encoding, TableEncoding):
        sketch = TableLayer(encoding, SKETCH_WIDTH, generator)
    elif isinstance(encoding, SparseEncoding):
        sketch = SparseLayer(encoding, SKETCH_WIDTH, generator)
    elif encoding.keys:
        raise ValueError("for_embedding needs X as a table or an array, and X is a dict. Use the default.")
    else:
        sketch = linear(encoding.width, SKETCH_WIDTH, generator)
    return sketch.requires_grad_(False)


class AuxiliaryProbe(nn.Module):
    """Keeps the groups linearly readable in the inputs of ``layer``, for the last-layer correction."""

    def __init__(self, layer: nn.Linear, layout: Layout, generator: torch.Generator) -> None:
        super().__init__()
        _, n_groups = layout.group_weights.shape
        width = min(n_groups, MAX_PROBE_WIDTH)
        points = torch.linalg.qr(torch.randn(n_groups, width, generator=generator, dtype=torch.float32)).Q
        self.map = linear(layer.in_features, width, generator).to(layout.device)
        self.strata = layout.strata
        is_in_stratum = nn.functional.one_hot(layout.strata).T
        self.stratum_shares = nn.functional.normalize(is_in_stratum * layout.fairness_weights, p=1)
        self.targets = self._centred(points.to(layout.device)[layout.groups])
        variance = self.targets.square().sum(dim=1) @ layout.fairness_weights
        self.weights = layout.fairness_weights / variance.clamp(min=MIN_PROBE_VARIANCE)
        layer.register_forward_pre_hook(self._keep_inputs)

    def forward(self) -> Tensor:
        """The share of the groups' variance within the strata that it misses, in the layer's last batch."""
        errors = self._centred(self.map(self.inputs.float())) - self.targets
        return errors.square().sum(dim=1) @ self.weights

    def _keep_inputs(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        self.inputs = inputs[0]

    def _centred(self, values: Tensor) -> Tensor:
        return values - (self.stratum_shares @ values).index_select(0, self.strata)


def regularisation_strength(settings: Settings) -> float:
    """From 0 to 1: how much there is of what sifting brings besides its losses."""
    return min(1.0, settings.lambda_sift / FULL_STRENGTH_LAMBDA)


@dataclass
class RegularisedObjective(Objective):
    """Equations 6 to 8 with the further terms.

    ``certainty`` is the factor by which sharing rows among their probable groups shrinks the differences
    between groups. ``generator`` is its own, so that the other draws are the same for every ``lambda_sift``.
    """

    steps_per_round: int
    certainty: float
    generator: torch.Generator
    probe: AuxiliaryProbe | None
    sketch: nn.Module | None

    def __post_init__(self) -> None:
        self.strength = regularisation_strength(self.settings)
        self.n_sifting_steps = 0
        n_classes, n_groups, _ = self.layout.counts.shape
        self.rates = self.layout.counts.new_zeros(n_classes, n_groups, n_classes)

        length = max(1, self.steps_per_round / SHORT_ROUND_STEPS)
        fullness = len(self.layout.cells) / len(self.layout.cells.unique()) / RELIABLE_CELL_ROWS
        growth = min(length**2, MAX_GAP_GROWTH, fullness, fullness**2)
        self.mmd_weight = self.settings.recipe.mmd_weight / self.certainty
        self.gap_weight = self.settings.recipe.gap_weight * growth / self.certainty
        # The bottleneck grows too, or the gap term could pay for a column that carries the groups.
        self.bottleneck_weight = self.settings.bottleneck * length
        self.scales = self.layout.counts.new_tensor(FREQUENCY_SCALES).repeat(N_FREQUENCIES)

    def initialisation_loss(self, x: Batch) -> Tensor:
        z = self.predictor.embed(x)
        # The codebook pulls on the encoder only with that strength, so lambda_sift=0 is an ordinary network.
        codebook_terms = self.codebook_terms(z.detach().lerp(z, self.strength))
        return self.task_term(self._noisy_logits(z)) + codebook_terms + self._read_out_terms(x, z)

    def sifting_loss(self, x: Batch) -> Tensor:
        current_round = self.n_sifting_steps // self.steps_per_round + 1
        self.n_sifting_steps += 1
        lambda_sift = self.settings.lambda_sift * min(1, current_round / RAMP_ROUNDS)

        z = self.predictor.embed(x)
        logits = self._noisy_logits(z)
        loss = self.sifting_term(z) + self._read_out_terms(x, z)
        if self.settings.train_head:
            loss = loss + self.task_term(logits)
        if weight := lambda_sift * self.mmd_weight:
            frequencies = self._normal(z.shape[1], len(self.scales)) * self.scales
            loss = loss.add(mmd_loss(z, frequencies, self.layout), alpha=weight)
        if weight := lambda_sift * self.gap_weight:
            with torch.no_grad():
                decisions = _softmax(self.predictor.logits(z) / DECISION_TEMPERATURE)
                self.rates.lerp_(self.layout.cell_means(decisions), RUNNING_RATE)
            loss = loss.add(gap_loss(_softmax(logits), self.rates, self.layout), alpha=weight)
        if weight := lambda_sift * self.bottleneck_weight:
            loss = loss.add(bottleneck_loss(z, self.layout.row_weights), alpha=weight)
        return loss

    def refinement_loss(self, x: Batch) -> Tensor:
        z = self.predictor.embed(x)
        if not self.settings.train_head:
            return self.codebook_terms(z)
        return self.task_term(self._noisy_logits(z)) + self.codebook_terms(z)

    def _noisy_logits(self, z: Tensor) -> Tensor:
        """With a bottleneck the head sees unit noise, so that a column cannot be both faint and useful."""
        if self.settings.bottleneck:
            z = z.add(self._normal(*z.shape), alpha=self.strength)
        return self.predictor.logits(z)

    def _read_out_terms(self, x: Batch, z: Tensor) -> Tensor | float:
        """The terms that keep something readable: the groups before the last layer, and the inputs in z."""
        recipe = self.settings.recipe
        loss: Tensor | float = 0.0
        if self.probe is not None:
            loss = loss + self.strength * recipe.probe_weight * self.probe()
        if self.sketch is not None:
            target = self.sketch(x.reshape(len(x), -1).float() if isinstance(x, Tensor) else x)
            loss = loss + recipe.reconstruction_weight * reconstruction_loss(z, target, self.layout)
        return loss

    def _normal(self, *shape: int) -> Tensor:
        return self.scales.new_empty(shape).normal_(generator=self.generator)


class WeightAverage(Callback):
    """Keeps ``average``, a copy of ``predictor`` in eval mode that follows it over the rounds.

    The fairness terms and the network chase each other, so the groups' rates swing by several points from one
    step to the next. The average sits at the centre of those swings. torch's ``AveragedModel`` takes several
    times as long a step.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        self.average = copy_module(predictor).eval().requires_grad_(False)
        pairs = zip(self.average.parameters(), predictor.parameters(), strict=True)
        self.pairs = [(mean.detach(), live.detach()) for mean, live in pairs if live.requires_grad]
        self.n_steps = 0

    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        if len(net.history) == 1:  # the average starts where the initialisation ends
            self.update()
            net.optimizer_.register_step_post_hook(self.update)
        with torch.no_grad():
            for mean, live in zip(self.average.buffers(), self.predictor.buffers(), strict=True):
                mean.copy_(live)

    def update(self, *hook_arguments: object) -> None:
        self.n_steps += 1
        rate = min(1.0, 1 / (AVERAGE_WINDOW * self.n_steps))
        for mean, live in self.pairs:
            mean.lerp_(live, rate)


class SlowFirstLayer(Callback):
    """Lowers the learning rate of the optimiser's first group of parameters after the initialisation.

    The rate falls with the square of a round's length, so that more rows move the layer less in all.
    """

    def __init__(self, steps_per_round: int, strength: float) -> None:
        self.factor = 1 + strength * (min(1, FULL_RATE_STEPS / steps_per_round) ** 2 - 1)

    def on_epoch_begin(self, net: NeuralNet, **kwargs: object) -> None:
        first_layer = net.optimizer_.param_groups[0]
        self.scheduled_rate_ = first_layer["lr"]
        if len(net.history) > 1:
            first_layer["lr"] *= self.factor

    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        net.optimizer_.param_groups[0]["lr"] = self.scheduled_rate_


def _softmax(logits: Tensor) -> Tensor:
    """Of each row. With few classes it is several times as fast along the first axis."""
    return logits.T.softmax(dim=0).T
