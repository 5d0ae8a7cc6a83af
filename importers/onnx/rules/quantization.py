"""Linear quantisation, in which a code stands for ``(code - zero) * scale``."""

from samediff.errors import DTypeError, ModelFormatError
from samediff.graph.dtypes import FLOAT32, FLOATS, INT32, UINT8, DType, is_integer, limits, widened
from samediff.graph.sizes import Size, ceil_divide, product
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.rules.casts import converted
from samediff.importers.onnx.rules.layer_inputs import wide
from samediff.ops import base
from samediff.ops.arranging.broadcasting import broadcast_axes
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.rounding import clip, round_to_even
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import with_size


def block_count(length: Size, block_size: int) -> Size:
    if block_size < 1:
        raise ModelFormatError(f"expected a block_size of 1 or more, got {block_size}")
    return ceil_divide(length, block_size)


def spread(parameter: SDVariable, x: SDVariable, axis: int, block_size: int = 0) -> SDVariable:
    """A scale or a zero point, for all of `x`, for each slice or for each block, to broadcast."""
    if not parameter.rank:
        return parameter
    is_single = x.graph.facts.equal(product(parameter.sizes), 1)
    if is_single or (is_single is None and not -x.rank <= axis < x.rank):
        return base.reshape(parameter, ())
    axis = normalize_axis(axis, x.rank)
    if block_size:
        length = x.sizes[axis]
        blocks = with_size(x.sizes, axis, block_count(length, block_size))
        require_shape("a value for each block", parameter, blocks)
        return take(parameter, iota.on(x.graph)(length) // block_size, axis)
    if parameter.rank == 1:
        parameter = base.expand_dims(parameter, [i for i in range(x.rank) if i != axis])
    broadcast_axes(parameter, x.sizes)
    return parameter


def centered(
    codes: SDVariable, zero: SDVariable | None, dtype: DType, axis: int = 1, block_size: int = 0
) -> SDVariable:
    """``codes - zero``, in a float dtype."""
    x = cast(codes, dtype)
    return x if zero is None else x - spread(cast(zero, dtype), x, axis, block_size)


def encoded(
    steps: SDVariable, zero: SDVariable | None, dtype: DType, saturate: int = 1
) -> SDVariable:
    """The codes for numbers that have been divided by their scale."""
    steps = wide(steps)
    if is_integer(dtype):
        steps = round_to_even(steps)
    if zero is not None:
        steps += cast(zero, steps.dtype)
    if not is_integer(dtype):
        return converted(steps, dtype, saturate)
    return cast(cast(clip(steps, limits(dtype).min, limits(dtype).max), INT32), dtype)


@ONNX.rule("QuantizeLinear", since=10)
@ONNX.rule("com.microsoft.QuantizeLinear")
def quantize(
    x: SDVariable,
    scale: SDVariable,
    zero: SDVariable | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> SDVariable:
    dtype = dtype_of(output_dtype) if output_dtype else UINT8 if zero is None else zero.dtype
    if zero is not None:
        if zero.dtype != dtype:
            raise DTypeError(f"expected a zero point of {dtype}, got {zero.dtype}")
        zero = spread(cast(zero, FLOAT32), x, axis, block_size)
    real = dtype_of(precision) if precision else scale.dtype if scale.dtype in FLOATS else FLOAT32
    steps = cast(x, real) / spread(cast(scale, real), x, axis, block_size)
    return encoded(steps, zero, dtype, saturate)


@ONNX.rule("DequantizeLinear", since=10)
@ONNX.rule("com.microsoft.DequantizeLinear")
def dequantize(
    codes: SDVariable,
    scale: SDVariable,
    zero: SDVariable | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> SDVariable:
    dtype = dtype_of(output_dtype) if output_dtype else scale.dtype
    FLOATS.require(dtype, "scales, or an output_dtype")
    steps = centered(codes, zero, widened(dtype), axis, block_size)
    return cast(steps * spread(cast(scale, steps.dtype), steps, axis, block_size), dtype)


@ONNX.rule("DynamicQuantizeLinear", since=11)
def quantize_dynamically(x: SDVariable) -> tuple[SDVariable, SDVariable, SDVariable]:
    low, high = minimum(base.min(x), 0), maximum(base.max(x), 0)
    # The codes pass no gradient, so one through their scale alone would only mislead.
    scale = base.stop_gradient(base.where(high == low, 1, (high - low) / limits(UINT8).max))
    zero = encoded(-low / scale, None, UINT8)
    return encoded(x / scale, zero, UINT8), scale, zero
