"""skorch's training loop, on whole batches and with nothing read back from the device between steps."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

import torch
from skorch import NeuralNet
from skorch.callbacks import BatchScoring, Callback, EpochScoring, EpochTimer, LRScheduler, ProgressBar
from tqdm.auto import tqdm

from .._stopping import Stopper
from ..exceptions import DivergenceError
from ._batches import Batch
from ._runtime import Device


class StopTraining(Exception):
    """Raised by a callback to end training. skorch's own way, KeyboardInterrupt, would swallow Ctrl-C."""


class Trainer(NeuralNet):
    """Trains ``module`` with fused AdamW.

    A subclass gives :meth:`batch_loss` and is run by :meth:`train`. A caller with a loop of its own calls
    :meth:`descend` within :meth:`fitting` and :meth:`epoch`.

    ``batches(n)`` yields ``n`` batches of any kind. An epoch is ``steps_per_epoch`` of them, and leaves its
    mean ``train_loss`` in ``history``. ``user_callbacks`` run after ``callbacks``, and only they are told of
    each batch. A learning rate scheduler among them replaces :meth:`learning_rate_factor`.
    """

    def __init__(
        self,
        module: torch.nn.Module,
        batches: Callable[[int], Iterable[Batch]],
        *,
        max_epochs: int,
        steps_per_epoch: int,
        lr: float,
        weight_decay: float = 0.0,
        device: Device = "cpu",
        verbose: int = 0,
        callbacks: Sequence[Callback] = (),
        user_callbacks: object = None,
    ) -> None:
        self.batches = batches
        self.steps_per_epoch = steps_per_epoch
        self.user_callbacks = _check_callbacks(user_callbacks)
        own = list(callbacks)
        if verbose:
            own.append(_RoundsBar())
        if self.user_callbacks:
            own.append(EpochTimer())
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
            verbose=1 if self.user_callbacks else 0,  # skorch's printing callbacks are silent at 0
        )

    def batch_loss(self, batch: Batch) -> torch.Tensor:
        """The scalar to minimise."""
        raise NotImplementedError

    def train(self) -> Self:
        """Run the epochs, unless a callback stops them. Ends in eval mode."""
        with self.fitting():
            for _ in range(self.max_epochs):
                with self.epoch():
                    self.record_train_loss(self.train_epoch())
        return self

    @contextmanager
    def fitting(self) -> Iterator[None]:
        """Surrounds all the epochs. A callback that stops training leaves this block."""
        self.initialize()
        self.notify("on_train_begin")
        with suppress(StopTraining), torch.enable_grad():
            yield
        self.module_.eval()
        self.notify("on_train_end")

    @contextmanager
    def epoch(self) -> Iterator[None]:
        """Surrounds the steps of one row of ``history``."""
        self.notify("on_epoch_begin", dataset_train=self.batches, dataset_valid=None)
        yield
        self.notify("on_epoch_end", dataset_train=self.batches, dataset_valid=None)

    def train_epoch(self) -> torch.Tensor:
        """Do one epoch's steps and return their mean loss."""
        self.module_.train()
        return self.descend(self.batch_loss, self.batches(self.steps_per_epoch))

    def descend(self, loss_of: Callable[[Batch], torch.Tensor], batches: Iterable[Batch]) -> torch.Tensor:
        """Take a step on each batch and return the mean loss. Parameters with no gradient do not move."""
        is_watched = bool(self.user_callbacks)
        losses = []
        for batch in batches:
            if is_watched:
                self.notify("on_batch_begin", batch=batch, training=True)
            self.optimizer_.zero_grad()
            loss = loss_of(batch)
            loss.backward()
            if is_watched:
                self.notify(
                    "on_grad_computed", named_parameters=list(self.module_.named_parameters()), batch=batch
                )
            self.optimizer_.step()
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

    def record_train_loss(self, loss: torch.Tensor) -> None:
        """Add the epoch's mean loss to the history, unless training has diverged."""
        value = float(loss)
        if not math.isfinite(value):
            raise DivergenceError(
                f"Training diverged: the loss is {value}. Lower learning_rate, or rescale very large "
                "features."
            )
        self.record_loss("train_loss", value)

    def notify(self, method_name: str, **kwargs: object) -> None:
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

    def get_default_callbacks(self) -> list[Callback]:
        return []


class EarlyStopping(Callback):
    """Ends training when ``stopper`` has waited long enough for ``loss(net)`` to fall.

    With ``restore``, training ends on the weights of the lowest loss.
    """

    def __init__(
        self, loss: Callable[[NeuralNet], float], stopper: Stopper, *, restore: bool = False
    ) -> None:
        self.loss = loss
        self.stopper = stopper
        self.restore = restore

    @torch.no_grad()
    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        is_best = self.stopper.update(float(self.loss(net)))
        if is_best and self.restore:
            self.best_ = copy.deepcopy(net.module_.state_dict())
        if self.stopper.exhausted:
            raise StopTraining

    def on_train_end(self, net: NeuralNet, **kwargs: object) -> None:
        if self.restore:
            net.module_.load_state_dict(self.best_)


class _RoundsBar(Callback):
    """One bar for the whole fit, showing the latest epoch's figures."""

    def on_train_begin(self, net: NeuralNet, **kwargs: object) -> None:
        self.bar_ = tqdm(total=net.max_epochs, unit="round")

    def on_epoch_end(self, net: NeuralNet, **kwargs: object) -> None:
        figures = {name: value for name, value in net.history[-1].items() if isinstance(value, float)}
        self.bar_.set_postfix(figures, refresh=False)
        self.bar_.update()

    def on_train_end(self, net: NeuralNet, **kwargs: object) -> None:
        self.bar_.close()


def _check_callbacks(given: object) -> list[Callback]:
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
