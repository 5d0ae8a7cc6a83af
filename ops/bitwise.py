"""Ops on the bits of integers."""

from samediff.graph.dtypes import INTEGERS
from samediff.graph.op import elementwise_type, scalar
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType


@scalar(tensorflow_name="LeftShift", dtypes=INTEGERS, ufunc="left_shift")
def left_shift(x: Operand, count: Operand, *, name: Name = None) -> TensorType:
    """``x << count``. A count that is negative, or the dtype's width or more, gives 0."""
    return elementwise_type(x, count)


@scalar(tensorflow_name="RightShift", dtypes=INTEGERS, ufunc="right_shift")
def right_shift(x: Operand, count: Operand, *, name: Name = None) -> TensorType:
    """``x >> count``, which keeps the sign. A count out of range shifts all bits out."""
    return elementwise_type(x, count)
