"""Convolutions with one filter for each channel, whose products would be too thin for a tile."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import TYPE_CHECKING

from samediff.graph.sizes import Shape, product
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.views import narrow, permute, regroup, window

if TYPE_CHECKING:
    from samediff.ops.primitives.convolve import Geometry

_MOST_TAPS = 81  # Each is an instruction of its own.


def is_depthwise(geometry: Geometry, kernel: Shape) -> bool:
    taps = product(kernel[2:])
    return kernel[:2] == (geometry.groups, 1) and isinstance(taps, int) and 0 < taps <= _MOST_TAPS


def sum_of_taps(x: SDVariable, kernel: SDVariable, geometry: Geometry) -> SDVariable:
    """As shifted views times weights, it copies no patches and fuses with what follows."""
    (channels, _, *size), order = kernel.sizes, geometry.in_order
    padded = geometry.to_memory(geometry.with_padding(x))
    shape = order(geometry.result_shape(x.sizes, kernel.sizes))
    # Flat, so that the weights of a tap lie side by side wherever the kernel comes from.
    weights = regroup(permute(kernel, [*range(1, x.rank), 0]), [product(kernel.sizes)])

    def term(number: int, tap: tuple[int, ...]) -> SDVariable:
        starts = 0, 0, *map(operator.mul, tap, geometry.dilations)
        shifted = window(padded, order(starts), order((1, 1, *geometry.strides)), shape)
        weight = narrow(weights, 0, number * channels, channels)
        return shifted * regroup(weight, order((1, channels, *[1] * len(size))))

    taps = itertools.product(*(range(x.graph.fixed(n)) for n in size))
    terms = itertools.starmap(term, enumerate(taps))
    return geometry.from_memory(functools.reduce(operator.add, terms))


def sum_over_places(x: SDVariable, y: SDVariable, geometry: Geometry, shape: Shape) -> SDVariable:
    """The adjoint in the kernel, with the channels last: each of them is a lane of a vector."""
    windows = geometry.to_memory(geometry.windows(x, shape[2:]))
    places = geometry.to_memory(regroup(y, (*y.sizes, *[1] * (y.rank - 2))))
    sums = reduce(windows * places, "sum", range(y.rank - 1))
    return permute(regroup(sums, (1, *shape[2:], shape[0])), [y.rank - 1, *range(y.rank - 1)])
