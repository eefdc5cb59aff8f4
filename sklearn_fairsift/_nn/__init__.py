"""Training, on skorch: batches, layers, the MMD, the loop and early stopping. No fitted model needs it."""

from ._batches import Batch, CellSampler, DeviceRows, as_tensors
from ._mmd import FourierKernel, MatrixKernel, squared_mmd
from ._modules import copy_module, floats, linear, load_weights, mlp, save_weights, uniform
from ._runtime import Device, isolated_rng, make_generator, resolve_device, standard_torch
from ._trainer import EarlyStopping, Trainer

__all__ = [
    "Batch",
    "CellSampler",
    "Device",
    "DeviceRows",
    "EarlyStopping",
    "FourierKernel",
    "MatrixKernel",
    "Trainer",
    "as_tensors",
    "copy_module",
    "floats",
    "isolated_rng",
    "linear",
    "load_weights",
    "make_generator",
    "mlp",
    "resolve_device",
    "save_weights",
    "squared_mmd",
    "standard_torch",
    "uniform",
]
