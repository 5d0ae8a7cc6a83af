"""The maxima and means of windows that may hang over the edges."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import attrs
import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import INT32
from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Operand
from samediff.graph.sizes import Shape, Size, ceil_divide, minimum, positive_part, product
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import maximum
from samediff.ops.elementwise.logic import isnan, where
from samediff.ops.gradient_support import stop_gradient
from samediff.ops.primitives.patches import patches, patches_shape, span, unpatch
from samediff.ops.primitives.reduce import Reduction, neutral_element, reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import expand, move_axis, regroup, unwindow, window
from samediff.ops.spatial.sliding import (
    Margins,
    Padding,
    PerAxis,
    grown,
    is_bare,
    margins_for,
    per_axis,
    require_fit,
    with_margins,
    without_margins,
)

_MOST_TAPS = 27
_LONGEST_STRIDE = 4


def _overhang(length: Size, margin: tuple[Size, Size], reach: Size, stride: int) -> Size:
    """How far beyond the padding the last window ends, when their number is rounded up."""
    padded = length + margin[0] + margin[1]
    last = minimum(ceil_divide(padded - reach, stride), (margin[0] + length - 1) // stride)
    return positive_part(last * stride + reach - padded)


@attrs.frozen
class Pool:
    """Windows over the last axes. `margins` are the padding and, after it, any `overhang`."""

    kernel: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    margins: Margins
    overhang: Margins = ()

    @classmethod
    def over(
        cls,
        x: SDVariable,
        size: PerAxis,
        stride: PerAxis | None,
        padding: Padding,
        dilation: PerAxis,
        ceil_mode: bool,
    ) -> Pool:
        facts, space = x.graph.facts, x.sizes[2:]
        kernel = per_axis(size, len(space), "size")
        strides = kernel if stride is None else per_axis(stride, len(space), "stride")
        dilations = per_axis(dilation, len(space), "dilation")
        reach = tuple(map(span, kernel, dilations))
        margins = margins_for(padding, space, reach, strides)
        if any(facts.at_most(r, n) for r, pair in zip(reach, margins, strict=True) for n in pair):
            raise ShapeError(
                f"expected padding narrower than the window's {describe(facts, reach)}, "
                f"got {padding}"
            )
        extra = [*map(_overhang, space, margins, reach, strides)] if ceil_mode else [0] * len(space)
        margins = tuple((a, b + e) for (a, b), e in zip(margins, extra, strict=True))
        require_fit(facts, grown(space, margins), reach)
        return cls(kernel, strides, dilations, margins, tuple((0, e) for e in extra))

    def before_channels(self) -> Pool:
        """For a tensor whose channels come last. Sliding over them too spares a transposition."""
        margins, overhang = ((*pairs, (0, 0)) for pairs in (self.margins, self.overhang))
        return Pool((*self.kernel, 1), (*self.strides, 1), (*self.dilations, 1), margins, overhang)

    def windows(self, x: SDVariable) -> SDVariable:
        return patches(with_margins(x, self.margins), self.kernel, self.strides, self.dilations)

    def reduced(self, windows: SDVariable, kind: Reduction) -> SDVariable:
        kept = windows.rank - len(self.kernel)
        return regroup(reduce(windows, kind, range(kept, windows.rank)), windows.sizes[:kept])

    def taps(self, x: SDVariable, outside: float) -> list[SDVariable] | None:
        """A view for each place in a small window, with a value for the margins.

        Elementwise work on them makes one pass. That pays unless vectors have to be gathered.
        """
        count = product(self.kernel)
        is_small = isinstance(count, int) and 0 < count <= _MOST_TAPS
        is_close = self.strides[-1] <= _LONGEST_STRIDE
        if not (is_small and is_close and x.graph.root.multiplies_in_place):
            return None

        def views(padded: SDVariable) -> list[SDVariable]:
            kept = padded.rank - len(self.kernel)
            shape = patches_shape(padded.sizes, self.kernel, self.strides, self.dilations)
            places = itertools.product(*(range(x.graph.fixed(size)) for size in self.kernel))
            starts = ((*[0] * kept, *map(operator.mul, place, self.dilations)) for place in places)
            steps = (*[1] * kept, *self.strides)
            return [window(padded, start, steps, shape[: padded.rank]) for start in starts]

        taps = views(with_margins(x, self.margins))
        if is_bare(self.margins) or outside == 0:
            return taps
        *space, last = self._space(x)
        slides = (self.kernel[-1], self.strides[-1], *self.margins[-1]) != (1, 1, 0, 0)
        inside = expand.on(x.graph)(np.array(True), (*space, last if slides else 1))
        masks = views(with_margins(inside, self.margins))
        return [where(mask, tap, outside) for mask, tap in zip(masks, taps, strict=True)]

    def spread(self, y: SDVariable) -> SDVariable:
        """A value for each window, so that it broadcasts against them."""
        return regroup(y, (*y.sizes, *[1] * len(self.kernel)))

    def _space(self, x: SDVariable) -> Shape:
        return x.sizes[-len(self.kernel) :]

    def _is_inside(self, x: SDVariable) -> SDVariable:
        return self.windows(expand.on(x.graph)(np.array(True), self._space(x)))

    def candidates(self, x: SDVariable, offsets: SDVariable | None = None) -> SDVariable:
        """The windows plus the offsets, with the lowest value in the margins."""
        windows = self.windows(x) if offsets is None else self.windows(x) + offsets
        if is_bare(self.margins):
            return windows
        return where(self._is_inside(x), windows, neutral_element("max", x.dtype))

    def is_maximum(
        self, x: SDVariable, largest: SDVariable, offsets: SDVariable | None = None
    ) -> SDVariable:
        windows = self.candidates(x, offsets)
        found: SDVariable = (windows == self.spread(largest)) | isnan(windows)
        # The margins tie with an input that has the lowest value itself.
        return found if is_bare(self.margins) else found & self._is_inside(x)

    def max(self, x: SDVariable, offsets: SDVariable | None = None) -> SDVariable:
        return window_max(x, self.kernel, self.strides, self.dilations, self.margins, offsets)

    def argmax(self, x: SDVariable, largest: SDVariable) -> SDVariable:
        count = product(self._space(x))
        places = self.windows(regroup(iota.on(x.graph)(count), self._space(x)))
        first = self.reduced(where(self.is_maximum(x, largest), places, count), "min")
        return where(first == count, -1, first)

    def mean(self, x: SDVariable, counts_padding: bool) -> SDVariable:
        total = window_sum(x, self.kernel, self.strides, self.dilations, self.margins)
        left_out = self.overhang if counts_padding else self.margins
        if is_bare(left_out):
            return total / product(self.kernel)
        ones = expand.on(x.graph)(np.ones((), x.dtype), grown(self._space(x), self.margins))
        counted = attrs.evolve(self, margins=left_out).windows(without_margins(ones, left_out))
        return total / maximum(self.reduced(counted, "sum"), 1)


def _pool(
    kernel: Sequence[Size], strides: Sequence[int], dilations: Sequence[int], margins: Margins
) -> Pool:
    return Pool(tuple(kernel), tuple(strides), tuple(dilations) or (1,) * len(kernel), margins)


@composite()
def window_sum(
    x: Operand,
    kernel: Sequence[Size],
    strides: Sequence[int],
    dilations: Sequence[int] = (),
    margins: Margins = (),
) -> SDVariable:
    """The sum of each patch."""
    pool = _pool(kernel, strides, dilations, margins)
    if taps := pool.taps(x, 0):
        return functools.reduce(operator.add, taps)
    return pool.reduced(pool.windows(x), "sum")


@window_sum.do_diff
def _window_sum_diff(
    x: SDVariable,
    kernel: Sequence[Size],
    strides: Sequence[int],
    dilations: Sequence[int],
    margins: Margins,
    grad: SDVariable,
) -> Gradients:
    # Through the taps, each would get a whole tensor of its own.
    pool = _pool(kernel, strides, dilations, margins)
    repeated = expand(pool.spread(grad), (*grad.sizes, *kernel))
    padded = unpatch(repeated, strides, pool.dilations, grown(x.sizes, margins))
    return (without_margins(padded, margins),)


@composite()
def window_max(
    x: Operand,
    kernel: Sequence[Size],
    strides: Sequence[int],
    dilations: Sequence[int] = (),
    margins: Margins = (),
    offsets: Operand | None = None,
) -> SDVariable:
    """The maximum of each patch plus the offsets. The first one takes the whole gradient."""
    pool = _pool(kernel, strides, dilations, margins)
    if offsets is None and (taps := pool.taps(x, neutral_element("max", x.dtype))):
        return functools.reduce(maximum, taps)
    return pool.reduced(pool.candidates(x, offsets), "max")


@window_max.do_diff
def _window_max_diff(
    x: SDVariable,
    kernel: Sequence[Size],
    strides: Sequence[int],
    dilations: Sequence[int],
    margins: Margins,
    offsets: SDVariable | None,
    out: SDVariable,
    grad: SDVariable,
) -> Gradients:
    pool, count = _pool(kernel, strides, dilations, margins), product(kernel)
    place = regroup(iota.on(x.graph)(count, INT32), kernel)
    # NaN in the margins equals nothing, and NaN in the input is told from it by a second view.
    taps = None if offsets is not None else pool.taps(stop_gradient(x), math.nan)
    if taps:
        first = expand.on(x.graph)(np.array(len(taps), INT32), out.sizes)
        plain = pool.taps(stop_gradient(x), 0) or []
        for number, (tap, own) in reversed(list(enumerate(zip(taps, plain, strict=True)))):
            first = where((tap == out) | isnan(own), number, first)
        if tuple(strides) == tuple(kernel) and set(pool.dilations) == {1}:
            return _side_by_side(pool, x, place, first, grad), None
    else:
        is_maximum = pool.is_maximum(stop_gradient(x), out, offsets)
        first = pool.reduced(where(is_maximum, place, count), "min")
    # An axis along which no window reaches, such as the channels, stays the last in memory.
    last = x.rank + len(kernel) - 1
    inner = x.rank - 1 if kernel[-1] == 1 else last
    operands = regroup(place, (*[1] * x.rank, *kernel)), pool.spread(first), pool.spread(grad)
    place, first, grad = (move_axis(v, inner, last) for v in operands)
    chosen = move_axis(where(place == first, grad, 0), last, inner)
    padded = unpatch(chosen, strides, pool.dilations, grown(x.sizes, margins))
    return without_margins(padded, margins), chosen


def _side_by_side(
    pool: Pool, x: SDVariable, place: SDVariable, first: SDVariable, grad: SDVariable
) -> SDVariable:
    """The gradient of windows that tile `x`, computed in the order in which `x` lies."""
    kept, space = grad.sizes[: -place.rank], grad.sizes[-place.rank :]

    def interleaved(outer: Shape, inner: Shape) -> Shape:
        return tuple(itertools.chain(*zip(outer, inner, strict=True)))

    ones = (1,) * place.rank
    first, grad = (regroup(v, (*kept, *interleaved(space, ones))) for v in (first, grad))
    chosen = where(regroup(place, interleaved(ones, pool.kernel)) == first, grad, 0)
    tiled = regroup(chosen, (*kept, *map(operator.mul, space, pool.kernel)))
    padded = unwindow(tiled, [0] * x.rank, [1] * x.rank, grown(x.sizes, pool.margins))
    return without_margins(padded, pool.margins)
