"""The built-in encoder's first layer, for encoded tables and for sparse rows, and the noise on its inputs.

Noise on an input acts as a ridge penalty on its weights. It also keeps training rows about as hard as unseen
ones, without which a network meets every fairness term by learning the small groups' rows by heart.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._nn import uniform
from ._table import Plan

#: The noise's strength, as the number of rows that it takes to outweigh it.
_TOKEN_ROWS, _NUMBER_ROWS = 100.0, 36.0
#: Past this many plain numbers, each one's weights learn more slowly, so that their sum moves no faster.
_FULL_SPEED_WIDTH = 16
_NOISE_RANK = 16


def _crowding(size: Any) -> Any:
    """From 0 to 1: the more numbers a row has, or categories a column, the less each can be worth."""
    return size / (size + 64)


class SpreadTable(nn.Module):
    """Turns the compact rows of ``TableRows`` into piecewise-linear codes, and tokens or one-hot columns."""

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.n_plain = len(plan["numeric"]) + len(plan["flagged"])
        self.n_numbers = self.n_plain + len(plan["binned"])
        self.n_tokens = len(plan["token_counts"])
        # Each output is a source column, shifted and clamped. A bin fills from 0 to 1, less its mean.
        bins = [(j, 0, -np.inf, np.inf) for j in range(self.n_plain)]
        for j, means in enumerate(plan["bin_means"], start=self.n_plain):
            bins += [(j, step + mean, -mean, 1 - mean) for step, mean in enumerate(means)]
        sources, *limits = np.array(bins).reshape(-1, 4).T
        self.sources = nn.Buffer(torch.tensor(sources, dtype=torch.int64), persistent=False)
        self.limits = nn.Buffer(torch.tensor(np.array(limits), dtype=torch.float32), persistent=False)

    def split(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The numbers, and the tokens."""
        numbers = rows[:, : self.n_plain]
        if self.n_numbers > self.n_plain:
            shift, low, high = self.limits
            numbers = rows.index_select(1, self.sources).sub_(shift).clamp_(low, high)
        return numbers, rows[:, self.n_numbers :].long()

    def forward(self, rows: Tensor) -> Tensor:
        numbers, tokens = self.split(rows)
        return torch.cat([numbers, rows.new_zeros(len(rows), self.n_tokens).scatter_(1, tokens, 1.0)], dim=1)


class FirstLayer(nn.Module):
    """Looks tokens up, so that their number costs little. It adds no noise before :meth:`add_noise`."""

    def __init__(
        self, plan: Plan, families: list[int], width: int, bound: float, generator: torch.Generator
    ) -> None:
        """``families`` counts the tokens of each column."""
        super().__init__()
        self.token_counts, self.families = plan["token_counts"], np.array(families, dtype=np.intp)
        self.tokens = uniform((len(self.token_counts), width), bound, generator)
        self.bias = uniform((width,), bound, generator)
        self.generator: torch.Generator | None = None

    def add_noise(self, strength: float, n_rows: int, generator: torch.Generator) -> None:
        """From now on, train with noise on the inputs: more on rare tokens, and less with more rows."""
        self.generator = generator
        prior_rows = (_TOKEN_ROWS * _crowding(self.families)).repeat(self.families)
        deviations = np.sqrt(prior_rows / np.maximum(self.token_counts, 1)).clip(max=3)
        self.token_noise = self.bias.new_tensor(strength * deviations)

    @property
    def is_noisy(self) -> bool:
        return self.training and self.generator is not None

    def normal(self, *shape: int) -> Tensor:
        return self.bias.new_empty(shape).normal_(generator=self.generator)

    def look_up(self, tokens: Tensor, offsets: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        if self.is_noisy:
            factors = self.normal(*tokens.shape).mul_(self.token_noise.take(tokens)).add_(1)
            weights = factors if weights is None else weights * factors
        return nn.functional.embedding_bag(
            tokens, self.tokens, offsets, mode="sum", per_sample_weights=weights
        )


class SparseLayer(FirstLayer):
    """A linear layer on sparse rows, given as tokens, offsets and weights."""

    def __init__(self, plan: Plan, width: int, generator: torch.Generator) -> None:
        n_in = len(plan["columns"])
        super().__init__(plan, [n_in], width, n_in**-0.5, generator)

    def forward(self, rows: tuple[Tensor, Tensor, Tensor]) -> Tensor:
        return self.look_up(*rows) + self.bias


class TableLayer(FirstLayer):
    """A linear layer on an encoded table."""

    def __init__(self, plan: Plan, width: int, generator: torch.Generator) -> None:
        n_plain = len(plan["numeric"]) + len(plan["flagged"])
        bound = 0.3 * (n_plain + len(plan["binned"]) + len(plan["categories"])) ** -0.5
        super().__init__(plan, [len(known) + 1 for known in plan["categories"]], width, bound, generator)
        self.spread = SpreadTable(plan)
        self.weight = uniform((len(self.spread.sources), width), bound, generator)
        self.gains = nn.Buffer(torch.ones(len(self.weight), 1))
        self.gains[:n_plain] = (_FULL_SPEED_WIDTH / max(n_plain, _FULL_SPEED_WIDTH)) ** 0.5
        # The token for rare and unseen categories may never be trained, so it starts neutral.
        self.tokens.data[self.families.cumsum() - self.families] = 0

    def add_noise(self, strength: float, n_rows: int, generator: torch.Generator) -> None:
        super().add_noise(strength, n_rows, generator)
        n_plain = self.spread.n_plain
        self.number_noise = strength * (_NUMBER_ROWS * _crowding(n_plain) * n_plain / n_rows) ** 0.5

    def forward(self, rows: Tensor) -> Tensor:
        numbers, tokens = self.spread.split(rows)
        weight, n_plain = self.weight * self.gains, self.spread.n_plain
        output = torch.addmm(self.bias, numbers, weight)
        if self.spread.n_tokens:
            output = output + self.look_up(tokens)
        if self.is_noisy and n_plain:
            # Noise of low rank has the same covariance, on average, for far fewer random numbers.
            noise = self.normal(_NOISE_RANK, n_plain) @ weight[:n_plain]
            size = self.number_noise / _NOISE_RANK**0.5
            output = output.addmm(self.normal(len(rows), _NOISE_RANK), noise, alpha=size)
        return output
