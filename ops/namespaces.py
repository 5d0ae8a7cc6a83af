"""The ops under the names that users type."""

from collections.abc import Callable
from typing import Any

from samediff.graph.op import Namespace
from samediff.graph.signature import Name
from samediff.graph.variable import SDVariable
from samediff.ops import (
    activations,
    arithmetic,
    broadcasting,
    casting,
    elementary,
    gradient_support,
    indexing,
    layers,
    linalg,
    logic,
    losses,
    reductions,
    shaping,
)
from samediff.ops.control import tracing


class BaseOps(Namespace):
    """The ops that stand directly on a graph, as in ``sd.sum``."""

    all = reductions.reduce_all
    any = reductions.reduce_any
    argmax = reductions.argmax
    broadcast_to = shaping.broadcast_to
    cast = casting.cast
    concat = shaping.concat
    expand_dims = shaping.expand_dims
    gather = indexing.gather
    identity = gradient_support.identity
    max = reductions.reduce_max
    mean = reductions.reduce_mean
    min = reductions.reduce_min
    nonzero = indexing.nonzero
    norm2 = reductions.reduce_norm2
    ones_like = broadcasting.ones_like
    reshape = shaping.reshape
    shape = shaping.shape_of
    squeeze = shaping.squeeze
    stack = shaping.stack
    stop_gradient = gradient_support.stop_gradient
    sum = reductions.reduce_sum
    transpose = shaping.transpose
    where = logic.where
    zeros_like = broadcasting.zeros_like

    def while_loop(
        self, cond: Callable[..., Any], body: Callable[..., Any], init: Any, *, name: Name = None
    ) -> list[SDVariable]:
        """Replace the state by ``body(*state)`` for as long as ``cond(*state)`` holds.

        `init` is the list of initial values. Their dtypes are fixed, but their shapes may change.

        >>> sd = SameDiff()
        >>> count, power = sd.while_loop(lambda n, p: p < 100, lambda n, p: [n + 1, p * 3], [0, 1])
        >>> count.eval().item(), power.eval().item()
        (5, 243)
        """
        return tracing.while_loop(self._op_graph, cond, body, init, name)


class Math(Namespace):
    """``sd.math``: elementwise functions, and the operators by name."""

    abs = arithmetic.absolute
    add = arithmetic.add
    cos = elementary.cos
    divide = arithmetic.divide
    equal = logic.equal
    erf = elementary.erf
    exp = elementary.exp
    expm1 = elementary.expm1
    floor = arithmetic.floor
    floor_divide = arithmetic.floor_divide
    greater = logic.greater
    greater_equal = logic.greater_equal
    isnan = logic.isnan
    less = logic.less
    less_equal = logic.less_equal
    log = elementary.log
    log1p = elementary.log1p
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    mod = arithmetic.mod
    multiply = arithmetic.multiply
    negative = arithmetic.negative
    not_equal = logic.not_equal
    pow = arithmetic.power
    sign = arithmetic.sign
    sin = elementary.sin
    sqrt = elementary.sqrt
    square = arithmetic.square
    subtract = arithmetic.subtract
    tanh = activations.tanh


class NN(Namespace):
    """``sd.nn``: activations and layers."""

    dense = layers.dense
    dot_product_attention = layers.dot_product_attention
    gelu = activations.gelu
    layer_norm = layers.layer_norm
    linear = layers.linear
    log_softmax = activations.log_softmax
    rational_tanh = activations.rational_tanh
    relu = activations.relu
    sigmoid = activations.sigmoid
    softmax = activations.softmax
    softplus = activations.softplus
    softsign = activations.softsign
    tanh = activations.tanh


class Loss(Namespace):
    """``sd.loss``: losses, each the mean by default."""

    mean_squared_error = losses.mean_squared_error
    sigmoid_cross_entropy = losses.sigmoid_cross_entropy
    softmax_cross_entropy = losses.softmax_cross_entropy
    sparse_softmax_cross_entropy = losses.sparse_softmax_cross_entropy


class Linalg(Namespace):
    """``sd.linalg``: linear algebra."""

    matmul = linalg.matmul
