"""Devices, seeds and the rest of torch's global state."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeAlias

import numpy as np
import torch

Device: TypeAlias = str | torch.device

_GLOBAL_RNG_LOCK = threading.RLock()


def resolve_device(device: Device) -> torch.device:
    """The torch device to train on. ``"auto"`` is CUDA where there is one."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device must be 'cpu', 'cuda', 'auto' or a torch device; got {device!r}."
        ) from error
    if resolved.type == "cuda" and not torch.cuda.is_available():
        raise ValueError(f"device={device!r}, but torch finds no CUDA GPU. Use device='cpu' or 'auto'.")
    return resolved


def make_generator(seed: int, device: Device = "cpu") -> torch.Generator:
    """A private stream of random numbers, so that fits in different threads do not disturb each other."""
    return torch.Generator(device).manual_seed(seed)


@contextmanager
def standard_torch() -> Iterator[None]:
    """Work as if the caller had chosen no inference mode, no autocast and no default device.

    These belong to the thread. The default dtype belongs to the process, so our tensors state theirs.
    """
    # A device context slows every call, so it is entered only where it is needed.
    on_cpu = nullcontext() if torch.empty(0).is_cpu else torch.device("cpu")
    with torch.inference_mode(False), torch.autocast("cpu", enabled=False), on_cpu:
        yield


@contextmanager
def isolated_rng(seed: int, device: Device = "cpu") -> Iterator[None]:
    """Seed the global generators for code that is not ours, such as a user's module, then restore them."""
    device = torch.device(device)
    gpus = [device] if device.type == "cuda" else []
    with _GLOBAL_RNG_LOCK, torch.random.fork_rng(devices=gpus):
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
