"""Ops on the bits of integers."""

from samediff.graph.dtypes import INT64, INTEGERS
from samediff.graph.op import composite, elementwise_type, formula, scalar
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.types import Axes, TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.reducing.reductions import reduce_sum


@scalar(tensorflow_name="LeftShift", dtypes=INTEGERS, ufunc="left_shift")
def left_shift(x: Operand, count: Operand, *, name: Name = None) -> TensorType:
    """``x << count``. A count that is negative, or the dtype's width or more, gives 0."""
    return elementwise_type(x, count)


@scalar(tensorflow_name="RightShift", dtypes=INTEGERS, ufunc="right_shift")
def right_shift(x: Operand, count: Operand, *, name: Name = None) -> TensorType:
    """``x >> count``, which keeps the sign. A count out of range shifts all bits out."""
    return elementwise_type(x, count)


def _unsigned(x: SDVariable) -> SDVariable:
    """The same bits, into which a shift to the right brings zeros."""
    return cast(x, f"u{x.dtype.itemsize}")


@formula(dtypes=INTEGERS)
def rotate_left(x: Operand, count: Indices, *, name: Name = None) -> SDVariable:
    """Shift left, with the bits that leave coming back in on the right.

    The result has the dtype of `x`, and the count is taken modulo its width.

    >>> sd = SameDiff()
    >>> sd.bitwise.rotate_left(sd.cast(0b10000011, "uint8"), [1, -1]).eval().tolist()
    [7, 193]
    """
    bits, width = _unsigned(x), 8 * x.dtype.itemsize
    places = cast(count, bits.dtype) & (width - 1)
    return cast((bits << places) | (bits >> (width - places)), x.dtype)


@formula(dtypes=INTEGERS)
def rotate_right(x: Operand, count: Indices, *, name: Name = None) -> SDVariable:
    """The inverse of `rotate_left`."""
    return rotate_left(x, -count)


@formula(tensorflow_name="PopulationCount", dtypes=INTEGERS)
def popcount(x: Operand, *, name: Name = None) -> SDVariable:
    """The number of bits that are set, in the dtype of `x`. Negative numbers are two's complement.

    >>> SameDiff().bitwise.popcount([0, 7, -1]).eval().tolist()
    [0, 3, 64]
    """
    bits, size = _unsigned(x), x.dtype.itemsize
    each_byte = int.from_bytes(bytes([1] * size))
    pairs = bits - ((bits >> 1) & 0x55 * each_byte)
    nibbles = (pairs & 0x33 * each_byte) + ((pairs >> 2) & 0x33 * each_byte)
    octets = (nibbles + (nibbles >> 4)) & 0x0F * each_byte
    # The product gathers the sum of all bytes in the highest.
    return cast((octets * each_byte) >> 8 * (size - 1), x.dtype)


@composite(op_name="bits_hamming_distance", dtypes=INTEGERS, keeps_dtype=False)
def hamming_distance(
    a: Operand, b: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The number of bits in which `a` and `b` differ, summed along the axes, as int64."""
    return reduce_sum(cast(popcount(a ^ b), INT64), axis, keepdims)
