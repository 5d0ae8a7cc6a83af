"""Max and average pooling."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from samediff.graph.dtypes import FLOATS, NUMBERS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.memory_order import has_channels_last
from samediff.ops.spatial.pooling_windows import Pool
from samediff.ops.spatial.sliding import Padding, PerAxis, from_channels_first, to_channels_first


def _pooled(
    x: SDVariable,
    rank: int,
    channels_last: bool,
    settings: Sequence[Any],
    method: Callable[[Pool, SDVariable], SDVariable],
) -> SDVariable:
    first = to_channels_first(x, channels_last, rank)
    pool = Pool.over(first, *settings)
    if channels_last:
        return method(pool.before_channels(), x)
    if has_channels_last(x):
        return to_channels_first(method(pool.before_channels(), from_channels_first(x, True)), True)
    return method(pool, x)


@composite(dtypes=NUMBERS)
def max_pool1d(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `max_pool2d`, on (batch, channels, length)."""
    return _pooled(x, 1, channels_last, (size, stride, padding, dilation, ceil_mode), Pool.max)


@composite(onnx_name="MaxPool", tensorflow_name="MaxPool", dtypes=NUMBERS)
def max_pool2d(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """The maximum of each window of images of shape (batch, channels, height, width).

    The gradient goes to the first maximum in each window.

    Args:
        size: Of the window: one number, or a pair for height and width.
        stride: The size by default.
        padding: As for `conv2d`, and narrower than the window. It is never the maximum.
        ceil_mode: Keep a last window that runs over the end, unless it starts beyond the input.
        channels_last: `x` and the result are (batch, height, width, channels).

    >>> SameDiff().cnn.max_pool2d([[[[1.0, 7.0, 2.0], [4.0, 3.0, 9.0]]]], 2).eval().tolist()
    [[[[7.0]]]]
    """
    return _pooled(x, 2, channels_last, (size, stride, padding, dilation, ceil_mode), Pool.max)


@composite(tensorflow_name="MaxPool3D", dtypes=NUMBERS)
def max_pool3d(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `max_pool2d`, on (batch, channels, depth, height, width)."""
    return _pooled(x, 3, channels_last, (size, stride, padding, dilation, ceil_mode), Pool.max)


@composite(dtypes=NUMBERS)
def max_pool_with_argmax(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    channels_last: bool = False,
    name: Name = None,
) -> tuple[SDVariable, SDVariable]:
    """As `max_pool2d` for any number of spatial axes, and where each first maximum lies.

    An index counts through the spatial axes alone, as ``row * width + column``. It is -1 for a
    dilated window that holds nothing but padding.

    >>> _, index = SameDiff().cnn.max_pool_with_argmax([[[1.0, 7.0, 9.0, 9.0]]], 2)
    >>> index.eval().tolist()
    [[[1, 2]]]
    """
    x = to_channels_first(x, channels_last)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    largest = pool.max(x)
    index = pool.argmax(x, largest)
    return from_channels_first(largest, channels_last), from_channels_first(index, channels_last)


@composite(dtypes=FLOATS, converts_integers=True)
def avg_pool1d(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `avg_pool2d`, on (batch, channels, length).

    >>> SameDiff().cnn.avg_pool1d([[[1.0, 2.0, 6.0]]], 2, ceil_mode=True).eval().tolist()
    [[[1.5, 6.0]]]
    """
    mean = partial(Pool.mean, counts_padding=count_include_pad)
    return _pooled(x, 1, channels_last, (size, stride, padding, dilation, ceil_mode), mean)


@composite(
    onnx_name="AveragePool", tensorflow_name="AvgPool", dtypes=FLOATS, converts_integers=True
)
def avg_pool2d(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """The mean of each window, with the arguments of `max_pool2d`.

    The padding counts as zeros, as in PyTorch. Without `count_include_pad` it is left out, as in
    TensorFlow. What `ceil_mode` adds beyond the padding never counts.
    """
    mean = partial(Pool.mean, counts_padding=count_include_pad)
    return _pooled(x, 2, channels_last, (size, stride, padding, dilation, ceil_mode), mean)


@composite(tensorflow_name="AvgPool3D", dtypes=FLOATS, converts_integers=True)
def avg_pool3d(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """As `avg_pool2d`, on (batch, channels, depth, height, width)."""
    mean = partial(Pool.mean, counts_padding=count_include_pad)
    return _pooled(x, 3, channels_last, (size, stride, padding, dilation, ceil_mode), mean)
