"""The ops under the names that users type."""

from samediff.ops.namespaces.base import BaseOps
from samediff.ops.namespaces.containers import Lists
from samediff.ops.namespaces.networks import CNN, NN, RNN, Image, Loss
from samediff.ops.namespaces.numeric import FFT, Bitwise, Linalg, Math, Random

__all__ = [
    "CNN",
    "FFT",
    "NN",
    "RNN",
    "BaseOps",
    "Bitwise",
    "Image",
    "Linalg",
    "Lists",
    "Loss",
    "Math",
    "Random",
]
