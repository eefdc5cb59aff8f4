"""The built-in encoder's first layer, for encoded tables and for sparse rows, and the noise on its inputs.

Noise on an input acts as a ridge penalty on its weights. It also keeps training rows about as hard as unseen
ones, without which a network meets every fairness term by overfitting the small groups' rows.
"""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from .._data import Codes, Floats, SparseEncoding, TableEncoding
from .._data._typing import AnyArray
from .._nn import floats, uniform

#: The noise on a token is as large as its signal when the token is in this many rows.
TOKEN_PRIOR_ROWS = 100.0
#: The noise on a number is as large as its signal when there are this many rows for each number.
NUMBER_PRIOR_ROWS = 36.0
#: The noise has half of that strength with this many numbers in a row, or categories in a column.
HALF_STRENGTH_INPUTS = 64
#: In standard deviations. More noise would drown a signal that is spread over more columns than rows.
MAX_NOISE = 3
#: Noise of this rank has the same covariance as full noise, on average, for far fewer random numbers.
NOISE_RANK = 16
#: Past this many plain numbers, each one's weights learn more slowly, so that their sum moves no faster.
FULL_SPEED_WIDTH = 16
#: A table's first layer starts this much smaller than torch's would, since its bins repeat one another.
TABLE_INIT_SCALE = 0.3


def _prior_strength(n_inputs: int | AnyArray) -> Floats:
    """From 0 to 1: the more numbers a row has, or categories a column, the less each can matter."""
    return np.divide(n_inputs, n_inputs + HALF_STRENGTH_INPUTS)


class SpreadTable(nn.Module):
    """Turns the compact rows of ``TableRows`` into piecewise-linear codes, and tokens or one-hot columns."""

    def __init__(self, encoding: TableEncoding) -> None:
        super().__init__()
        sources, limits = encoding.bins
        self.n_plain = encoding.numbers.n_plain
        self.n_numbers = encoding.n_numbers
        self.n_tokens = len(encoding.token_counts)
        self.sources = nn.Buffer(torch.tensor(sources), persistent=False)
        self.limits = nn.Buffer(floats(limits), persistent=False)

    def split(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The numbers, and the tokens."""
        numbers = rows[:, : self.n_plain]
        if self.n_numbers > self.n_plain:
            shift, low, high = self.limits
            numbers = rows.index_select(1, self.sources).sub_(shift).clamp_(low, high)
        return numbers, rows[:, self.n_numbers :].long()

    def forward(self, rows: Tensor) -> Tensor:
        numbers, tokens = self.split(rows)
        one_hot = rows.new_zeros(rows.shape[0], self.n_tokens).scatter_(1, tokens, 1.0)
        return torch.cat([numbers, one_hot], dim=1)


class FirstLayer(nn.Module):
    """Looks tokens up, so that their number costs little. It adds no noise before :meth:`add_noise`."""

    def __init__(
        self, token_counts: Codes, families: list[int], width: int, bound: float, generator: torch.Generator
    ) -> None:
        """``families`` counts the tokens of each column."""
        super().__init__()
        self.token_counts = token_counts
        self.families = np.array(families, dtype=np.intp)
        self.tokens = uniform((len(self.token_counts), width), bound, generator)
        self.bias = uniform((width,), bound, generator)
        self.generator: torch.Generator | None = None

    def add_noise(self, strength: float, n_rows: int, generator: torch.Generator) -> None:
        """From now on, train with noise on the inputs: more on rare tokens, and less with more rows."""
        self.generator = generator
        prior_rows = (TOKEN_PRIOR_ROWS * _prior_strength(self.families)).repeat(self.families)
        deviations = np.sqrt(prior_rows / np.maximum(self.token_counts, 1)).clip(max=MAX_NOISE)
        self.token_noise = self.bias.new_tensor(strength * deviations)

    @property
    def is_noisy(self) -> bool:
        return self.training and self.generator is not None

    def normal(self, *shape: int) -> Tensor:
        return self.bias.new_empty(shape).normal_(generator=self.generator)

    def look_up(self, tokens: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        """Each row's weighted sum of its tokens' vectors. A row's tokens start at its offset."""
        if self.is_noisy:
            weights = self.normal(len(tokens)).mul_(self.token_noise.take(tokens)).add_(1).mul_(weights)
        if tokens.is_cpu:
            return _HostLookUp.apply(self.tokens, tokens, offsets, weights)
        return _bag(self.tokens, tokens, offsets, weights)


def _bag(vectors: Tensor, tokens: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
    return nn.functional.embedding_bag(tokens, vectors, offsets, mode="sum", per_sample_weights=weights)


class _HostLookUp(torch.autograd.Function):
    """The same with SciPy's sparse product as its gradient, which on a CPU is ten times as fast."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, tokens: Tensor, offsets: Tensor, weights: Tensor) -> Tensor:
        ctx.entries = (weights, tokens, offsets)
        ctx.shape = (len(vectors), len(offsets))
        return _bag(vectors.detach(), tokens, offsets, weights)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weights, tokens, offsets = (values.numpy() for values in ctx.entries)
        matrix = sparse.csc_array((weights, tokens, np.append(offsets, len(tokens))), ctx.shape)
        return torch.from_numpy(matrix @ gradient.numpy()), None, None, None


class SparseLayer(FirstLayer):
    """A linear layer on sparse rows, given as tokens, offsets and weights."""

    def __init__(self, encoding: SparseEncoding, width: int, generator: torch.Generator) -> None:
        super().__init__(encoding.token_counts, [encoding.width], width, encoding.width**-0.5, generator)

    def forward(self, rows: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        return self.look_up(*rows) + self.bias


class TableLayer(FirstLayer):
    """A linear layer on an encoded table."""

    def __init__(self, encoding: TableEncoding, width: int, generator: torch.Generator) -> None:
        n_plain = encoding.numbers.n_plain
        families = [len(known) + 1 for known in encoding.categories]
        bound = TABLE_INIT_SCALE * (encoding.n_numbers + len(families)) ** -0.5
        super().__init__(encoding.token_counts, families, width, bound, generator)
        self.spread = SpreadTable(encoding)
        self.weight = uniform((len(self.spread.sources), width), bound, generator)
        self.gains = nn.Buffer(self.weight.new_ones(len(self.weight), 1))
        self.gains[:n_plain] = (FULL_SPEED_WIDTH / max(n_plain, FULL_SPEED_WIDTH)) ** 0.5
        # The token for rare and unseen categories may never be trained, so it starts neutral.
        self.tokens.data[encoding.first_tokens] = 0

    def add_noise(self, strength: float, n_rows: int, generator: torch.Generator) -> None:
        super().add_noise(strength, n_rows, generator)
        n_plain = self.spread.n_plain
        prior_rows = NUMBER_PRIOR_ROWS * float(_prior_strength(n_plain)) * n_plain
        self.number_noise = min(strength * (prior_rows / n_rows) ** 0.5, MAX_NOISE)

    def forward(self, rows: Tensor) -> Tensor:
        numbers, tokens = self.spread.split(rows)
        n_plain = self.spread.n_plain
        weight = self.weight * self.gains
        output = torch.addmm(self.bias, numbers, weight)
        if self.spread.n_tokens:
            offsets = torch.arange(0, tokens.numel(), tokens.shape[1], device=rows.device)
            output = output.add_(self.look_up(tokens.ravel(), offsets, rows.new_ones(tokens.numel())))
        if self.is_noisy and n_plain:
            noise = self.normal(NOISE_RANK, n_plain) @ weight[:n_plain]
            size = self.number_noise / NOISE_RANK**0.5
            output = output.addmm_(self.normal(len(rows), NOISE_RANK), noise, alpha=size)
        return output
