"""The skorch glue under the neural estimators."""

from ._data import DeviceRows, RandomBatches
from ._modules import linear, load_weights, mlp, save_weights, uniform
from ._runtime import draw_seed, isolated_rng, make_generator, resolve_device
from ._trainer import StopTraining, Trainer

__all__ = [
    "DeviceRows",
    "RandomBatches",
    "StopTraining",
    "Trainer",
    "draw_seed",
    "isolated_rng",
    "linear",
    "load_weights",
    "make_generator",
    "mlp",
    "resolve_device",
    "save_weights",
    "uniform",
]
