"""Ops that give one tensor the shape of another, however open that shape is."""

from collections.abc import Sequence

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import TensorType, describe
from samediff.graph.variable import SDVariable
from samediff.ops.gradient_support import no_gradient
from samediff.ops.primitives.items import empty_gradient
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import structural_zero
from samediff.ops.primitives.views import expand, regroup


def broadcast_axes(x: SDVariable, shape: Sequence[Size]) -> list[int]:
    """The axes of `shape` along which `x` repeats. It is an error if `x` does not fit."""
    facts, extra = x.graph.facts, len(shape) - x.rank
    if extra >= 0:
        axes = [
            i
            for i, size in enumerate(x.sizes, extra)
            if size == 1 or facts.equal(size, shape[i]) is False
        ]
        if all(facts.equal(x.sizes[i - extra], 1) is not False for i in axes):
            return [*range(extra), *axes]
    raise ShapeError(
        f"expected a shape that broadcasts to {describe(facts, shape)}, "
        f"got {describe(facts, x.sizes)}"
    )


def broadcast(x: SDVariable, shape: Sequence[Size]) -> SDVariable:
    broadcast_axes(x, shape)
    return expand(x, shape)


@composite(only_moves_data=True)
def broadcast_like(x: Operand, like: Independent, *, name: Name = None) -> SDVariable:
    """`x` broadcast to the shape of `like`."""
    return broadcast(x, like.sizes)


@broadcast_like.do_diff
def _broadcast_like_diff(grad: SDVariable) -> Gradients:
    return grad, None


@composite()
def sum_like(x: Operand, like: Independent, *, name: Name = None) -> SDVariable:
    """`x` summed down to the shape of `like`, which undoes broadcasting."""
    return regroup(reduce(x, "sum", broadcast_axes(like, x.sizes)), like.sizes)


@sum_like.infers
def _sum_like_type(x: SDVariable, like: SDVariable) -> TensorType:
    return TensorType(x.dtype, like.type.shape)


@sum_like.do_diff
def _sum_like_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return broadcast_like(grad, x), None


def _filled_like(x: SDVariable, value: int) -> SDVariable:
    return expand.on(x.graph)(np.array(value, x.dtype), x.sizes)


@composite(tensorflow_name="ZerosLike", only_moves_data=True, reads_only_shapes=True)
def zeros_like(x: Operand, *, name: Name = None) -> SDVariable:
    """Zeros with the dtype and shape of `x`."""
    return _filled_like(x, 0)


@composite(tensorflow_name="OnesLike", only_moves_data=True, reads_only_shapes=True)
def ones_like(x: Operand, *, name: Name = None) -> SDVariable:
    """Ones with the dtype and shape of `x`."""
    return _filled_like(x, 1)


@composite(only_moves_data=True, reads_only_shapes=True)
def zero_gradient(x: Independent, *, name: Name = None) -> SDVariable:
    """The gradient with respect to `x` of something that does not depend on it."""
    if x.type.element is not None:
        return empty_gradient(x)
    return expand(structural_zero.on(x.graph)(x.dtype), x.sizes)


zeros_like.do_diff(no_gradient)
ones_like.do_diff(no_gradient)
zero_gradient.do_diff(no_gradient)
