"""The ops under the names that users type."""

from samediff.ops.namespaces.base import BaseOps
from samediff.ops.namespaces.containers import Lists
from samediff.ops.namespaces.networks import CNN, NN, RNN, Image, Loss
from samediff.ops.namespaces.numeric import FFT, Bitwise, Linalg, Math, Random
from samediff.ops.namespaces.tensorflow_names import add_tensorflow_names

add_tensorflow_names()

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
