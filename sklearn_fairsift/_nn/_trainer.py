"""skorch's training loop, on whole batches and with nothing read back from the device between steps."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import torch
from skorch import NeuralNet
from skorch.callbacks import Callback
from tqdm.auto import tqdm

from ..exceptions import DivergenceError


class StopTraining(Exception):
    """Raised by a callback to end training. skorch's own way, KeyboardInterrupt, would swallow Ctrl-C."""


class Trainer(NeuralNet):
    """Trains ``module`` with fused AdamW. A subclass gives :meth:`batch_loss`.

    ``batches(n)`` yields ``n`` batches of any kind. An epoch is ``steps_per_epoch`` of them, and leaves its
    mean ``train_loss`` in ``history``. The learning rate falls linearly over the second half of the epochs.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        batches: Callable[[int], Iterable[Any]],
        *,
        max_epochs: int,
        steps_per_epoch: int,
        lr: float,
        weight_decay: float = 0.0,
        device: Any = "cpu",
        verbose: int = 0,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        super().__init__(
            module,
            criterion=torch.nn.Identity,
            optimizer=torch.optim.AdamW,
            optimizer__fused=True,
            optimizer__weight_decay=weight_decay,
            lr=lr,
            max_epochs=max_epochs,
            train_split=None,
            callbacks=[*callbacks, *([ProgressBar()] if verbose else [])],
            device=device,
            verbose=0,
        )
        self.batches = batches
        self.steps_per_epoch = steps_per_epoch

    def batch_loss(self, batch: Any) -> torch.Tensor:
        """The scalar to minimise."""
        raise NotImplementedError

    def train(self) -> Self:
        """Run the epochs, unless a callback raises :class:`StopTraining`. Ends in eval mode."""
        self.initialize()
        self.notify("on_train_begin")
        try:
            with torch.enable_grad():
                self.fit_loop(None)
        except StopTraining:
            pass
        self.module_.eval()
        self.notify("on_train_end")
        return self

    def train_epoch(self) -> torch.Tensor:
        """Do one epoch's steps and return their mean loss."""
        self.module_.train()
        return self.descend(self.batch_loss, self.batches(self.steps_per_epoch))

    def descend(self, loss_of: Callable[[Any], torch.Tensor], batches: Iterable[Any]) -> torch.Tensor:
        """Take a step on each batch and return the mean loss. Parameters with no gradient do not move."""
        optimizer, losses = self.optimizer_, []
        for batch in batches:
            optimizer.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean()

    def learning_rate_factor(self) -> float:
        """The share of ``lr`` to use in the current epoch."""
        return min(1.0, 2 * (self.max_epochs - len(self.history) + 1) / (self.max_epochs + 1))

    def get_default_callbacks(self) -> list[Any]:
        return []

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> tuple[Any, None]:
        return self.batches, None

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        return dataset

    def run_single_epoch(self, iterator: Any, training: bool, prefix: str, step_fn: Any, **_: Any) -> None:
        if not training:
            return
        for group in self.optimizer_.param_groups:
            group["lr"] = self.lr * self.learning_rate_factor()
        loss = float(self.train_epoch())
        if not math.isfinite(loss):
            raise DivergenceError(
                f"Training diverged: the loss is {loss}. Lower learning_rate, or rescale very large features."
            )
        self.history.record("train_loss", loss)


class ProgressBar(Callback):
    """One bar for the whole fit, showing the latest epoch's figures."""

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, unit="round")

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        figures = {name: value for name, value in net.history[-1].items() if isinstance(value, float)}
        self.bar_.set_postfix(figures, refresh=False)
        self.bar_.update()

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_.close()
