"""The ops that stand directly on a graph."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from samediff.graph.namespace import Namespace
from samediff.graph.signature import Name
from samediff.graph.variable import SDVariable
from samediff.ops import gradient_support
from samediff.ops.arranging import (
    broadcasting,
    creation,
    gathering,
    indexing,
    partitions,
    rearranging,
    scattering,
    shaping,
)
from samediff.ops.control import functions, tracing
from samediff.ops.elementwise import casting, logic
from samediff.ops.matrices import contractions
from samediff.ops.reducing import (
    counting,
    cumulative,
    norms,
    positions,
    reductions,
    sorting,
    statistics,
)


class BaseOps(Namespace, written_as="sd"):
    """The ops that stand directly on a graph, as in ``sd.sum``."""

    all = reductions.reduce_all
    any = reductions.reduce_any
    argmax = positions.argmax
    argmin = positions.argmin
    argsort = sorting.argsort
    bincount = counting.bincount
    broadcast_to = shaping.broadcast_to
    cast = casting.cast
    concat = shaping.concat
    count_nonzero = reductions.count_nonzero
    cumprod = cumulative.cumprod
    cumsum = cumulative.cumsum
    dot = norms.dot
    dynamic_partition = partitions.dynamic_partition
    expand_dims = shaping.expand_dims
    flatten = shaping.flatten
    flip = rearranging.flip
    full = creation.full
    gather = indexing.gather
    gather_nd = gathering.gather_nd
    identity = gradient_support.identity
    invert_permutation = sorting.invert_permutation
    linspace = creation.linspace
    max = reductions.reduce_max
    mean = reductions.reduce_mean
    min = reductions.reduce_min
    nonzero = indexing.nonzero
    norm1 = norms.reduce_norm1
    norm2 = norms.reduce_norm2
    norm_max = norms.reduce_norm_max
    one_hot = creation.one_hot
    ones = creation.ones
    ones_like = broadcasting.ones_like
    prod = cumulative.reduce_prod
    rank = shaping.rank_of
    repeat = partitions.repeat
    reshape = shaping.reshape
    reverse_sequence = gathering.reverse_sequence
    roll = rearranging.roll
    scatter = scattering.scatter
    scatter_nd = scattering.scatter_nd
    searchsorted = sorting.searchsorted
    segment_reduce = scattering.segment_reduce
    sequence_mask = creation.sequence_mask
    shape = shaping.shape_of
    size = shaping.size_of
    sort = sorting.sort
    split = rearranging.split
    squared_norm = norms.squared_norm
    squeeze = shaping.squeeze
    stack = shaping.stack
    std = statistics.std
    stop_gradient = gradient_support.stop_gradient
    sum = reductions.reduce_sum
    take_along_axis = gathering.take_along_axis
    tensordot = contractions.tensordot
    tile = rearranging.tile
    transpose = shaping.transpose
    unique = counting.unique
    unstack = rearranging.unstack
    variance = statistics.variance
    where = logic.where
    zeros = creation.zeros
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

    def arange(
        self,
        start: Any,
        stop: Any = None,
        step: Any = 1,
        dtype: DTypeLike | None = None,
        *,
        name: Name = None,
    ) -> SDVariable:
        """From `start` by `step` to before `stop`, as `np.arange`. Each may be a scalar variable.

        >>> SameDiff().arange(5, 0, -2).eval().tolist()
        [5, 3, 1]
        """
        return creation.arange(self._op_graph, start, stop, step, dtype, name)

    def einsum(self, equation: str, *operands: Any, name: Name = None) -> SDVariable:
        """A sum of products in NumPy's notation, such as ``sd.einsum("bij,bjk->bik", a, b)``."""
        return contractions.einsum.on(self._op_graph)(equation, operands, name=name)

    def vmap(self, fn: Callable[..., Any], xs: Any, *, name: Name = None) -> Any:
        """``fn(*rows)`` for each row of the variables in the list `xs`, as batched ops."""
        return functions.vmap(self._op_graph, fn, xs, name)

    def recompute(self, fn: Callable[..., Any], xs: Any, *, name: Name = None) -> Any:
        """``fn(*xs)``, of which gradients keep only the inputs: they compute the rest again."""
        return functions.recompute(self._op_graph, fn, xs, name)

    def function(self, fn: Callable[..., Any]) -> functions.SubFunction:
        """Make `fn` a sub-function, which is declared once and can be called many times."""
        return functions.SubFunction(self._op_graph, fn)

    def dynamic_stitch(
        self, indices: Sequence[Any], xs: Sequence[Any], *, name: Name = None
    ) -> SDVariable:
        """Merge tensors so that ``result[indices[m][i]] = xs[m][i]``: undo `dynamic_partition`.

        The shape of each `xs[m]` starts with that of `indices[m]`. The result has rows up to the
        largest index. The last slice wins where an index repeats, and rows without one are zero.

        >>> SameDiff().dynamic_stitch([[0, 2], [1]], [[1.0, 3.0], [2.0]]).eval().tolist()
        [1.0, 2.0, 3.0]
        """
        return partitions.dynamic_stitch(self._op_graph, indices, xs, name)
