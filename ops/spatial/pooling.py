"""Max and average pooling."""

from samediff.graph.dtypes import FLOATS, NUMBERS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.variable import SDVariable
from samediff.ops.spatial.pooling_windows import Pool
from samediff.ops.spatial.sliding import Padding, PerAxis, from_channels_first, to_channels_first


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
    x = to_channels_first(x, channels_last, 1)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    return from_channels_first(pool.max(x), channels_last)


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
    x = to_channels_first(x, channels_last, 2)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    return from_channels_first(pool.max(x), channels_last)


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
    x = to_channels_first(x, channels_last, 3)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    return from_channels_first(pool.max(x), channels_last)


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
    x = to_channels_first(x, channels_last, 1)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    return from_channels_first(pool.mean(x, count_include_pad), channels_last)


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
    x = to_channels_first(x, channels_last, 2)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    return from_channels_first(pool.mean(x, count_include_pad), channels_last)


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
    x = to_channels_first(x, channels_last, 3)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    return from_channels_first(pool.mean(x, count_include_pad), channels_last)
