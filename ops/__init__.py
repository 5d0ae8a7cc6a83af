"""The op catalogue, the registry in which to look ops up, and the means to define more."""

from samediff.graph.dtypes import FLOATS, INTEGERS, NUMBERS
from samediff.graph.op import composite, formula
from samediff.graph.registry import (
    Family,
    all_ops,
    by_name,
    by_number,
    by_onnx_name,
    by_tensorflow_name,
)
from samediff.graph.signature import Independent, Indices, Operand
from samediff.ops import derivatives, namespaces
from samediff.ops.custom import numpy_function
from samediff.ops.elementwise import special  # noqa: F401 - no namespace holds its op
from samediff.ops.gradient_support import chain

# The namespaces, for use in the definition of an op.
base, math, nn, loss = namespaces.BaseOps(), namespaces.Math(), namespaces.NN(), namespaces.Loss()
cnn, rnn, image = namespaces.CNN(), namespaces.RNN(), namespaces.Image()
linalg, fft = namespaces.Linalg(), namespaces.FFT()
random, bitwise = namespaces.Random(), namespaces.Bitwise()

__all__ = [
    "FLOATS",
    "INTEGERS",
    "NUMBERS",
    "Family",
    "Independent",
    "Indices",
    "Operand",
    "all_ops",
    "base",
    "bitwise",
    "by_name",
    "by_number",
    "by_onnx_name",
    "by_tensorflow_name",
    "chain",
    "cnn",
    "composite",
    "derivatives",
    "fft",
    "formula",
    "image",
    "linalg",
    "loss",
    "math",
    "namespaces",
    "nn",
    "numpy_function",
    "random",
    "rnn",
]
