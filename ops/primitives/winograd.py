"""3x3 convolutions by Winograd's F(2x2, 3x3): 16 products for a tile of four results, not 36.

Larger tiles would save more, but they lose digits, and carry a NaN past the windows that hold it.
All tensors here have their axes in the order of memory, with the channels last.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from samediff.graph.sizes import Shape, Size, product, typical
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.patches import patches
from samediff.ops.primitives.views import (
    join,
    narrow,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
)

if TYPE_CHECKING:
    from samediff.ops.primitives.convolve import Geometry

_Square: TypeAlias = Sequence[Sequence[SDVariable]]
_Transform: TypeAlias = Callable[..., Sequence[SDVariable]]

# With fewer, transforming the images or the kernel costs what the products save.
_LEAST_CHANNELS = 16
_LEAST_TILES = 48
_LEAST_SIDE = 4


def pays(geometry: Geometry, images: Shape, kernel: Shape) -> bool:
    is_plain = geometry.strides == geometry.dilations == (1, 1) and geometry.groups == 1
    if not (is_plain and geometry.channels_last and kernel[2:] == (3, 3)):
        return False
    sides = geometry.result_shape(images, kernel)[2:]
    return (
        min(map(typical, sides)) >= _LEAST_SIDE
        and max(geometry.padding) <= 2
        and min(map(typical, kernel[:2])) >= _LEAST_CHANNELS
        and typical(images[0] * product(_halves(sides))) >= _LEAST_TILES
    )


def convolve_by_tiles(x: SDVariable, kernel: SDVariable, padding: Sequence[int]) -> SDVariable:
    (count, *sides, channels), outputs = x.sizes, kernel.sizes[0]
    sides = [side + 2 * margin - 2 for side, margin in zip(sides, padding, strict=True)]
    down, across = tiles = _halves(sides)
    stored = regroup(permute(kernel, [2, 3, 1, 0]), [9 * channels * outputs])

    def tap(number: int) -> SDVariable:
        size = channels * outputs
        return regroup(narrow(stored, 0, number * size, size), (channels, outputs))

    filters = _both_ways(_from_taps, [[tap(3 * i + j) for j in range(3)] for i in range(3)])
    inputs = _both_ways(_from_inputs, _places(x, padding, tiles, 4))
    shape = (count, down, 1, across, 1, outputs)
    products = _each(lambda a, b: regroup(contract(_matrix(a), b), shape), inputs, filters)
    whole = join([join(row, 4) for row in _both_ways(_to_results, products)], 2)
    whole = regroup(whole, (count, 2 * down, 2 * across, outputs))
    return window(whole, [0] * 4, [1] * 4, (count, *sides, outputs))


def kernel_gradient_by_tiles(x: SDVariable, y: SDVariable, padding: Sequence[int]) -> SDVariable:
    """It transforms `y` just as the input's gradient does, so the two share that work."""
    tiles, margins = _halves(x.sizes[1:3]), [2 - margin for margin in padding]
    results = _both_ways(_from_results, _places(x, (0, 0), tiles, 2))
    inputs = _both_ways(_from_inputs, _places(y, margins, tiles, 4))
    sums = _each(lambda a, b: contract(swap_last_axes(_matrix(a)), _matrix(b)), results, inputs)
    taps = [tap for row in _both_ways(_to_taps, sums) for tap in row]
    return permute(regroup(join(taps[::-1], 0), (3, 3, *taps[0].sizes)), [3, 2, 0, 1])


def _halves(sides: Sequence[Size]) -> Shape:
    return tuple((side + 1) // 2 for side in sides)


def _places(x: SDVariable, margins: Sequence[int], tiles: Shape, side: int) -> _Square:
    """For each place in a tile of that side, its elements in all tiles. Tiles start 2 apart."""
    count, *_, channels = x.sizes
    room = (count, *(2 * n + side - 2 for n in tiles), channels)
    padded, shape = unwindow(x, (0, *margins, 0), [1] * 4, room), (count, *tiles, channels)
    return [
        [window(padded, (0, i, j, 0), (1, 2, 2, 1), shape) for j in range(side)]
        for i in range(side)
    ]


def _matrix(x: SDVariable) -> SDVariable:
    """As patches, its rows may be cut by images, in step with the transforms."""
    return regroup(patches(x, [1], [1], [1]), (product(x.sizes[:-1]), x.sizes[-1]))


def _each(function: Callable[..., SDVariable], a: _Square, b: _Square) -> _Square:
    return [[*map(function, *rows)] for rows in zip(a, b, strict=True)]


def _both_ways(transform: _Transform, square: _Square) -> _Square:
    for _ in range(2):
        square = [transform(*column) for column in zip(*square, strict=True)]
    return square


def _from_inputs(a: SDVariable, b: SDVariable, c: SDVariable, d: SDVariable) -> list[SDVariable]:
    return [a - c, b + c, c - b, d - b]


def _from_taps(a: SDVariable, b: SDVariable, c: SDVariable) -> list[SDVariable]:
    ends = a + c
    return [a, (ends + b) * 0.5, (ends - b) * 0.5, c]


def _to_results(a: SDVariable, b: SDVariable, c: SDVariable, d: SDVariable) -> list[SDVariable]:
    return [a + b + c, b - c + d]


def _from_results(a: SDVariable, b: SDVariable) -> list[SDVariable]:
    """The adjoint of `_to_results`."""
    return [a, a + b, a - b, b]


def _to_taps(a: SDVariable, b: SDVariable, c: SDVariable, d: SDVariable) -> list[SDVariable]:
    """The adjoint of `_from_taps`."""
    middle = (b + c) * 0.5
    return [a + middle, (b - c) * 0.5, middle + d]
