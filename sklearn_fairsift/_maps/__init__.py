"""What a fitted model computes, written once for NumPy and ONNX.

The erasers' maps also run on torch tensors, though nothing here imports torch.
"""

from ._autoencoder import AutoencoderEdit
from ._dense import DenseNetwork, Pruning
from ._editor import NetworkEdit
from ._low_rank import LowRankEdit
from ._prototypes import PrototypeEdit
from ._transport import Transport

#: The maps that an eraser's ``transform`` may apply.
EraserMap = LowRankEdit | Transport | NetworkEdit | PrototypeEdit | AutoencoderEdit

__all__ = [
    "AutoencoderEdit",
    "DenseNetwork",
    "EraserMap",
    "LowRankEdit",
    "NetworkEdit",
    "PrototypeEdit",
    "Pruning",
    "Transport",
]
