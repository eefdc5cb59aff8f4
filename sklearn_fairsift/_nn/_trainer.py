"""skorch's training loop, on whole batches and with nothing read back from the device between steps."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import torch
from skorch import NeuralNet
from skorch.callbacks import BatchScoring, Callback, EpochScoring, EpochTimer, LRScheduler, ProgressBar
from tqdm.auto import tqdm

from .._stopping import Stopper
from ..exceptions import DivergenceError


class StopTraining(Exception):
    """Raised by a callback to end training. skorch's own way, KeyboardInterrupt, would swallow Ctrl-C."""


class Trainer(NeuralNet):
    """Trains ``module`` with fused AdamW. A subclass gives :meth:`batch_loss`.

    ``batches(n)`` yields ``n`` batches of any kind. An epoch is ``steps_per_epoch`` of them, and leaves its
    mean ``train_loss`` in ``history``. ``user_callbacks`` run after ``callbacks``, and only they are told of
    each batch. A learning rate scheduler among them replaces :meth:`learning_rate_factor`.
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
        user_callbacks: Any = None,
    ) -> None:
        self.batches, self.steps_per_epoch = batches, steps_per_epoch
        self.user_callbacks = _check_callbacks(user_callbacks)
        own = [*callbacks, *([_RoundsBar()] if verbose else []), *([EpochTimer()] if user_callbacks else [])]
        if not any(isinstance(callback, LRScheduler) for callback in self.user_callbacks):
            own.append(LRScheduler("LambdaLR", lr_lambda=self.learning_rate_factor, event_name=None))
        super().__init__(
            module,
            criterion=torch.nn.Identity,
            optimizer=torch.optim.AdamW,
            optimizer__fused=True,
            optimizer__weight_decay=weight_decay,
            lr=lr,
            max_epochs=max_epochs,
            train_split=None,
            callbacks=[*own, *self.user_callbacks],
            device=device,
            verbose=int(bool(user_callbacks)),  # skorch's printing callbacks are silent at 0
        )

    def batch_loss(self, batch: Any) -> torch.Tensor:
        """The scalar to minimise."""
        raise NotImplementedError

    def train(self) -> Self:
        """Run the epochs, unless a callback stops them. Ends in eval mode."""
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
        optimizer, losses, is_watched = self.optimizer_, [], bool(self.user_callbacks)
        for batch in batches:
            if is_watched:
                self.notify("on_batch_begin", batch=batch, training=True)
            optimizer.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            if is_watched:
                self.notify(
                    "on_grad_computed", named_parameters=list(self.module_.named_parameters()), batch=batch
                )
            optimizer.step()
            losses.append(loss.detach())
            if is_watched:
                self.history.record_batch("train_loss", float(losses[-1]))
                self.notify("on_batch_end", batch=batch, training=True, loss=losses[-1])
        return torch.stack(losses).mean()

    def learning_rate_factor(self, epoch: int) -> float:
        """The share of ``lr`` in an epoch, counted from 0. It falls linearly over the second half."""
        return min(1.0, 2 * (self.max_epochs - epoch) / (self.max_epochs + 1))

    def record_loss(self, name: str, loss: float) -> None:
        """Add a loss to the history, with the flag for a new low that skorch's ``Checkpoint`` looks for."""
        self.history.record(f"{name}_best", all(loss < row[name] for row in list(self.history)[:-1]))
        self.history.record(name, loss)

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """Tell every callback, also those after one that ends training."""
        getattr(self, method_name)(self, **kwargs)
        stops = False
        for _, callback in self.callbacks_:
            try:
                getattr(callback, method_name)(self, **kwargs)
            except StopTraining:
                stops = True
            except KeyboardInterrupt:
                if not (callback in self.user_callbacks and method_name == "on_epoch_end"):
                    raise
                stops = True
        if stops:
            raise StopTraining

    def get_default_callbacks(self) -> list[Any]:
        return []

    def get_split_datasets(self, X: Any, y: Any = None, **fit_params: Any) -> tuple[Any, None]:
        return self.batches, None

    def get_iterator(self, dataset: Any, training: bool = False) -> Any:
        return dataset

    def run_single_epoch(self, iterator: Any, training: bool, prefix: str, step_fn: Any, **_: Any) -> None:
        if not training:
            return
        loss = float(self.train_epoch())
        if not math.isfinite(loss):
            raise DivergenceError(
                f"Training diverged: the loss is {loss}. Lower learning_rate, or rescale very large features."
            )
        self.record_loss("train_loss", loss)


class EarlyStopping(Callback):
    """Ends training when ``stopper`` has waited long enough for ``loss(net)`` to fall.

    The first ``skip`` epochs do not count. With ``restore``, training ends on the weights of the lowest loss.
    """

    def __init__(
        self, loss: Callable[[Any], float], stopper: Stopper, *, skip: int = 0, restore: bool = False
    ) -> None:
        self.loss, self.stopper, self.skip, self.restore = loss, stopper, skip, restore

    @torch.no_grad()
    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if len(net.history) > self.skip and self.stopper.is_best(float(self.loss(net))) and self.restore:
            self.best_ = copy.deepcopy(net.module_.state_dict())
        if self.stopper.exhausted:
            raise StopTraining

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if self.restore:
            net.module_.load_state_dict(self.best_)


class _RoundsBar(Callback):
    """One bar for the whole fit, showing the latest epoch's figures."""

    def on_train_begin(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_ = tqdm(total=net.max_epochs, unit="round")

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        figures = {name: value for name, value in net.history[-1].items() if isinstance(value, float)}
        self.bar_.set_postfix(figures, refresh=False)
        self.bar_.update()

    def on_train_end(self, net: NeuralNet, **kwargs: Any) -> None:
        self.bar_.close()


def _check_callbacks(given: Any) -> list[Callback]:
    """The callbacks in a list as skorch takes it, where each may come with a name."""
    if not isinstance(given, list | tuple | None):
        raise TypeError(f"callbacks must be a list of skorch callbacks; got {given!r}.")
    callbacks = [item[-1] if isinstance(item, tuple) else item for item in given or ()]
    for callback in callbacks:
        if not isinstance(callback, Callback):
            raise TypeError(f"callbacks must hold instances of skorch.callbacks.Callback; got {callback!r}.")
        if isinstance(callback, BatchScoring | EpochScoring | ProgressBar):
            raise TypeError(
                f"callbacks cannot hold a {type(callback).__name__}, which needs a skorch dataset, and "
                "batches are drawn by class and group. Read net.history in a callback of your own, or set "
                "verbose=1."
            )
    return callbacks
