"""Pooling, over windows and over all of space."""

from samediff import ops
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Shape, product
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import wide
from samediff.importers.onnx.rules.operands import Flag, Numbers
from samediff.importers.onnx.rules.windows import Pooling, Window, for_rank
from samediff.importers.rules import Use
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.options import require_number
from samediff.ops.primitives.sources import iota
from samediff.ops.spatial.pooling_windows import Pool
from samediff.ops.spatial.sliding import covered, given_sizes, grown, margins_for, per_axis


def _column_major(index: SDVariable, space: Shape) -> SDVariable:
    turned, index = index % space[-1], index // space[-1]
    for size in reversed(space[:-1]):
        turned, index = turned * size + index % size, index // size
    return turned


@ONNX.rule("MaxPool")
def max_pool(
    x: SDVariable, *, node: Use, window: Pooling, storage_order: Flag = 0
) -> list[SDVariable]:
    cnn, rank = ops.cnn, len(window.kernel_shape)
    if not any(node.outputs[1:]):
        op = for_rank(rank, [cnn.max_pool1d, cnn.max_pool2d, cnn.max_pool3d])
        return [op(x, **window.settings)]
    largest, index = cnn.max_pool_with_argmax(x, **window.settings)
    planes, space = x.sizes[:2], x.sizes[2:]
    plane = ops.base.reshape(iota.on(x.graph)(product(planes)), (*planes, *[1] * len(space)))
    if storage_order:
        index = _column_major(index, space)
    return [largest, index + plane * product(space)]


@ONNX.rule("AveragePool")
def average_pool(x: SDVariable, *, window: Pooling, count_include_pad: Flag = 0) -> SDVariable:
    cnn, rank = ops.cnn, len(window.kernel_shape)
    op = for_rank(rank, [cnn.avg_pool1d, cnn.avg_pool2d, cnn.avg_pool3d])
    return op(x, count_include_pad=bool(count_include_pad), **window.settings)


def _powers(x: SDVariable, p: int) -> SDVariable:
    require_number("p", p, above=0)
    return abs(wide(x)) ** p


def _root(total: SDVariable, p: int, like: SDVariable) -> SDVariable:
    """Its gradient at 0 is 0, as is that of our norms."""
    return cast_to(ops.base.where(total == 0, 0, total ** (1 / p)), like.dtype)


@ONNX.rule("LpPool", since=2)
def lp_pool(x: SDVariable, *, window: Pooling, p: int = 2) -> SDVariable:
    pool = Pool.over(x, **window.settings)
    return _root(pool.reduced(pool.windows(_powers(x, p)), "sum"), p, x)


def _space(x: SDVariable) -> list[int]:
    return [*range(2, x.rank)]


@ONNX.rule("GlobalAveragePool")
def global_average_pool(x: SDVariable) -> SDVariable:
    return ops.base.mean(x, _space(x), keepdims=True)


@ONNX.rule("GlobalMaxPool")
def global_max_pool(x: SDVariable) -> SDVariable:
    return ops.base.max(x, _space(x), keepdims=True)


@ONNX.rule("GlobalLpPool", since=2)
def global_lp_pool(x: SDVariable, *, p: int = 2) -> SDVariable:
    return _root(ops.base.sum(_powers(x, p), _space(x), keepdims=True), p, x)


@ONNX.rule("MaxUnpool")
def max_unpool(
    x: SDVariable,
    indices: SDVariable,
    output_shape: SDVariable | None = None,
    *,
    kernel_shape: Numbers,
    pads: Numbers = (),
    strides: Numbers = (),
) -> SDVariable:
    require_shape("indices", indices, x.sizes)
    if output_shape is None:
        space, window = x.sizes[2:], Window(pads=pads, strides=strides)
        kernel = per_axis(kernel_shape, len(space), "kernel_shape")
        steps, gaps = window.strides_and_dilations(len(space))
        reached = covered(space, kernel, steps, gaps)
        margins = margins_for(window.padding, space, kernel, steps)
        shape = grown((*x.sizes[:2], *reached), tuple((-a, -b) for a, b in margins))
    else:
        shape = given_sizes(output_shape, x.rank, "output_shape")
    zeros = ops.base.zeros([product(shape)], x.dtype)
    return ops.base.reshape(ops.base.scatter(zeros, indices, x), shape)
