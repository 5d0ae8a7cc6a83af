"""The ops under the names that users type."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from samediff.graph.op import Namespace
from samediff.graph.signature import Name
from samediff.graph.variable import SDVariable
from samediff.ops import (
    activations,
    arithmetic,
    batch_normalization,
    bitwise,
    broadcasting,
    casting,
    convolutions,
    discrete_distributions,
    distributions,
    elementary,
    gradient_support,
    indexing,
    layers,
    linalg,
    lists,
    logic,
    losses,
    recurrent,
    reductions,
    regularizers,
    shaping,
)
from samediff.ops.control import functions, tracing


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

    def cond(
        self,
        pred: Any,
        if_true: Callable[[], Any],
        if_false: Callable[[], Any],
        *,
        name: Name = None,
    ) -> Any:
        """The variable or list from the branch that `pred` chooses. The other never runs."""
        return tracing.cond(self._op_graph, pred, if_true, if_false, name)

    def scan(
        self,
        body: Callable[..., Any],
        init: Any,
        xs: Any,
        *,
        reverse: bool = False,
        name: Name = None,
    ) -> tuple[Any, Any]:
        """Run ``carry, y = body(carry, x)`` on each row of `xs`. Gives the last carry and all ys.

        `init`, `xs` and `y` are each a variable or a list of them. `init` and `y` may be None.
        With `reverse` the rows are taken from last to first, and each y keeps its row's place.

        >>> sd = SameDiff()
        >>> total, before = sd.scan(lambda total, x: (total + x, total), 0.0, [1.0, 2.0, 3.0])
        >>> total.eval().item(), before.eval().tolist()
        (6.0, [0.0, 1.0, 3.0])
        """
        return tracing.scan(self._op_graph, body, init, xs, reverse, name)

    def vmap(self, fn: Callable[..., Any], xs: Any, *, name: Name = None) -> Any:
        """``fn(*rows)`` for each row of the variables in the list `xs`, as batched ops."""
        return functions.vmap(self._op_graph, fn, xs, name)

    def recompute(self, fn: Callable[..., Any], xs: Any, *, name: Name = None) -> Any:
        """``fn(*xs)``, of which gradients keep only the inputs: they compute the rest again."""
        return functions.recompute(self._op_graph, fn, xs, name)

    def function(self, fn: Callable[..., Any]) -> functions.SubFunction:
        """Make `fn` a sub-function, which is declared once and can be called many times."""
        return functions.SubFunction(self._op_graph, fn)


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

    batch_norm = batch_normalization.batch_norm
    dense = layers.dense
    dot_product_attention = layers.dot_product_attention
    dropout = regularizers.dropout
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


class CNN(Namespace):
    """``sd.cnn``: convolution and pooling."""

    conv2d = convolutions.conv2d
    max_pool2d = convolutions.max_pool2d


class RNN(Namespace):
    """``sd.rnn``: recurrent layers."""

    lstm = recurrent.lstm


class Loss(Namespace):
    """``sd.loss``: losses, each the mean by default."""

    mean_squared_error = losses.mean_squared_error
    sigmoid_cross_entropy = losses.sigmoid_cross_entropy
    softmax_cross_entropy = losses.softmax_cross_entropy
    sparse_softmax_cross_entropy = losses.sparse_softmax_cross_entropy


class Linalg(Namespace):
    """``sd.linalg``: linear algebra."""

    matmul = linalg.matmul


class FFT(Namespace):
    """``sd.fft``: discrete Fourier transforms."""


class Random(Namespace):
    """``sd.random``: tensors that are drawn afresh on each call."""

    bernoulli = discrete_distributions.bernoulli
    binomial = discrete_distributions.binomial
    categorical = discrete_distributions.categorical
    exponential = distributions.exponential
    integers = discrete_distributions.integers
    log_normal = distributions.log_normal
    normal = distributions.normal
    truncated_normal = distributions.truncated_normal
    uniform = distributions.uniform


class Image(Namespace):
    """``sd.image``: resizing, cropping, colours and boxes."""

    random_crop = regularizers.random_crop


class Bitwise(Namespace):
    """``sd.bitwise``: ops on the bits of integers."""

    left_shift = bitwise.left_shift
    right_shift = bitwise.right_shift


class Lists(Namespace):
    """``sd.lists``: lists of tensors."""

    append = lists.list_append
    get = lists.list_get
    length = lists.list_length
    pop = lists.list_pop
    set = lists.list_set
    stack = lists.list_stack
    unstack = lists.list_unstack

    def empty(
        self,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | None] | None = None,
        *,
        name: Name = None,
    ) -> SDVariable:
        """A list without items. `shape` is what `stack` takes theirs to be while it stays empty."""
        return lists.empty(self._op_graph, dtype, shape, name)
