"""The ops under the names that users type."""

from samediff.graph.namespace import Namespace
from samediff.graph.op import AnyOp, Op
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
    "calls",
]


def calls() -> dict[str, AnyOp]:
    """The public ops by how they are written, such as "sd.nn.relu"."""
    return {
        f"{namespace._written_as}.{name}": op
        for namespace in Namespace.__subclasses__()
        for name, op in vars(namespace).items()
        if isinstance(op, Op)
    }
