"""Windows as tensors of their own, and further ops on each element's neighbours."""

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS, NUMBERS
from samediff.graph.op import composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Shape, product
from samediff.graph.types import describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.options import at_least
from samediff.ops.primitives.patches import patches_shape, unpatch
from samediff.ops.primitives.views import move_axis, permute, regroup
from samediff.ops.spatial.pooling_windows import Pool
from samediff.ops.spatial.sliding import (
    Padding,
    PerAxis,
    fitted_margins,
    from_channels_first,
    given_sizes,
    grown,
    per_axis,
    require_images,
    to_channels_first,
    without_margins,
)


def _sliding(
    x: SDVariable, space: Shape, kernel: Shape, stride: PerAxis, padding: Padding, dilation: PerAxis
) -> Pool:
    strides = per_axis(stride, len(space), "stride")
    dilations = per_axis(dilation, len(space), "dilation")
    margins = fitted_margins(x.graph.facts, padding, space, kernel, strides, dilations)
    return Pool(kernel, strides, dilations, margins)


def _swap_windows_and_places(x: SDVariable) -> SDVariable:
    middle = 1 + x.rank // 2
    return permute(x, [0, 1, *range(middle, x.rank), *range(2, middle)])


@composite(only_moves_data=True)
def im2col(
    x: Operand,
    size: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    name: Name = None,
) -> SDVariable:
    """What a convolution sees: (batch, channels, *space) as (batch, channels, *window, *places).

    `size` is that of the window, and the other arguments are as for `conv2d`.

    >>> SameDiff().cnn.im2col([[[1, 2, 3, 4]]], 2).eval().tolist()
    [[[[1, 2, 3], [2, 3, 4]]]]
    """
    space = to_channels_first(x, False).sizes[2:]
    pool = _sliding(x, space, per_axis(size, len(space), "size"), stride, padding, dilation)
    return _swap_windows_and_places(pool.windows(x))


@composite(dtypes=NUMBERS)
def col2im(
    columns: Operand,
    space: Indices,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    name: Name = None,
) -> SDVariable:
    """The adjoint of `im2col`: add each window to its place in (batch, channels, *space).

    >>> SameDiff().cnn.col2im([[[[1, 2, 3], [2, 3, 4]]]], [4]).eval().tolist()
    [[[1, 4, 6, 4]]]
    """
    facts, rank = columns.graph.facts, columns.rank // 2 - 1
    if rank < 1 or columns.rank % 2:
        raise ShapeError(
            "expected columns of shape (batch, channels, *window, *places), "
            f"got {describe(facts, columns.sizes)}"
        )
    lengths, kernel = given_sizes(space, rank, "space"), columns.sizes[2 : 2 + rank]
    pool = _sliding(columns, lengths, kernel, stride, padding, dilation)
    padded = grown((*columns.sizes[:2], *lengths), pool.margins)
    places = patches_shape(padded, kernel, pool.strides, pool.dilations)[2:-rank]
    require_shape("columns", columns, (*columns.sizes[:-rank], *places))
    windows = _swap_windows_and_places(columns)
    return without_margins(unpatch(windows, pool.strides, pool.dilations, padded), pool.margins)


@composite(tensorflow_name="ExtractImagePatches", only_moves_data=True)
def extract_patches(
    images: Operand,
    size: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    name: Name = None,
) -> SDVariable:
    """Each window of (..., height, width, channels) as one pixel.

    Its channels run through the window's rows, columns and channels. `size` is that of the window,
    and the other arguments are as for `conv2d`.

    >>> SameDiff().image.extract_patches([[[1], [2], [3]]], (1, 2)).eval().tolist()
    [[[1, 2], [2, 3]]]
    """
    require_images(images)
    kernel = per_axis(size, 2, "size")
    pool = _sliding(
        images, images.sizes[-3:-1], kernel, stride, padding, dilation
    ).before_channels()
    windows = move_axis(pool.windows(images), images.rank - 1, images.rank + 2)
    return regroup(windows, (*windows.sizes[:-4], product(windows.sizes[-4:])))


@composite(tensorflow_name="Dilation2D", dtypes=NUMBERS)
def dilation2d(
    x: Operand,
    kernel: Operand,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """Morphological dilation: the maximum of ``window + kernel``, in each channel on its own.

    `kernel` is (channels, height, width), and the other arguments are as for `conv2d`. The padding
    is never the maximum, and the gradient goes to the first one.

    >>> SameDiff().cnn.dilation2d([[[[1.0, 5.0, 2.0]]]], [[[0.0, 1.0]]]).eval().tolist()
    [[[[6.0, 5.0]]]]
    """
    x, facts = to_channels_first(x, channels_last, 2), x.graph.facts
    if kernel.rank != 3 or not may_be_equal(facts, kernel.sizes[:1], x.sizes[1:2]):
        raise ShapeError(
            f"expected a kernel of shape ({describe(facts, x.sizes)[1]}, height, width), "
            f"got {describe(facts, kernel.sizes)}"
        )
    pool = _sliding(x, x.sizes[2:], kernel.sizes[1:], stride, padding, dilation)
    offsets = regroup(kernel, (kernel.sizes[0], 1, 1, *pool.kernel))
    return from_channels_first(pool.max(x, offsets), channels_last)


@composite(onnx_name="LRN", dtypes=FLOATS)
def local_response_norm(
    x: Operand,
    size: int = 5,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """``x / (bias + alpha / size * squares) ** beta``, on (batch, channels, *space).

    `squares` is the sum of ``x ** 2`` over the `size` channels around each. An even size has one
    more after it than before. TensorFlow's `alpha` is this one's divided by the size.
    """
    size = at_least(1, size, "size")
    to_channels_first(x, channels_last)
    rest = 0 if channels_last else x.rank - 2
    ones, margins = (1,) * (1 + rest), (((size - 1) // 2, size // 2), *[(0, 0)] * rest)
    pool = Pool((size, *ones[1:]), ones, ones, margins)
    squares = pool.reduced(pool.windows(x * x), "sum")
    return x * (bias + alpha / size * squares) ** -beta
