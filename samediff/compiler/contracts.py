"""What each primitive takes for granted about shapes, as a test on plain numbers.

A test takes the shapes of the op's tensors, and its attributes. Elementwise primitives need none,
as their type rules broadcast, nor do those that only NumPy's own functions run.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from samediff.graph.dtypes import INTEGERS, DType
from samediff.graph.op import AnyOp
from samediff.ops.matrices.determinants import cofactors, determinant, signed_log_determinant
from samediff.ops.matrices.factorizations import cholesky_factor
from samediff.ops.matrices.solvers import eliminate, invert_matrix, substitute
from samediff.ops.matrices.spectra import eigensystem, symmetric_eigensystem
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.patches import patches, unpatch
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.running import accumulate, recurrence
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand, join, permute, regroup, unwindow, window

Numbers: TypeAlias = tuple[int, ...]
Test = TypeVar("Test", bound=Callable[..., bool])

CONTRACTS: dict[AnyOp, Callable[..., bool]] = {}


def _contract_of(*ops: AnyOp) -> Callable[[Test], Test]:
    def register(test: Test) -> Test:
        CONTRACTS.update(dict.fromkeys(ops, test))
        return test

    return register


def _is_shape(shape: Numbers) -> bool:
    return min(shape, default=0) >= 0


def _without(shape: Numbers, axis: int) -> Numbers:
    return shape[:axis] + shape[axis + 1 :]


@_contract_of(iota)
def _iota(length: int, dtype: DType) -> bool:
    return length >= 0 and dtype in INTEGERS


@_contract_of(regroup)
def _regroup(x: Numbers, shape: Numbers) -> bool:
    return _is_shape(shape) and math.prod(x) == math.prod(shape)


@_contract_of(permute)
def _permute(x: Numbers, axes: Numbers) -> bool:
    return sorted(axes) == [*range(len(x))]


@_contract_of(expand)
def _expand(x: Numbers, shape: Numbers) -> bool:
    pairs = zip(reversed(x), reversed(shape), strict=False)
    return _is_shape(shape) and len(x) <= len(shape) and all(m in (1, n) for m, n in pairs)


@_contract_of(window)
def _window(x: Numbers, starts: Numbers, steps: Numbers, shape: Numbers) -> bool:
    if not len(x) == len(starts) == len(steps) == len(shape) or 0 in steps or not _is_shape(shape):
        return False
    return 0 in shape or all(
        0 <= start < size and 0 <= start + (length - 1) * step < size
        for size, start, step, length in zip(x, starts, steps, shape, strict=True)
    )


@_contract_of(unwindow)
def _unwindow(x: Numbers, starts: Numbers, steps: Numbers, shape: Numbers) -> bool:
    return _is_shape(shape) and _window(shape, starts, steps, x)


@_contract_of(join)
def _join(xs: Sequence[Numbers], axis: int) -> bool:
    return all(0 <= axis < len(x) and _without(x, axis) == _without(xs[0], axis) for x in xs)


@_contract_of(reduce)
def _reduce(x: Numbers, axes: Numbers, **_: object) -> bool:
    return len(set(axes).intersection(range(len(x)))) == len(axes)


@_contract_of(contract)
def _contract(a: Numbers, b: Numbers) -> bool:
    return len(a) == len(b) >= 2 and a[:-2] == b[:-2] and a[-1] == b[-2]


@_contract_of(cholesky_factor, cofactors, determinant, eigensystem, invert_matrix)
@_contract_of(signed_log_determinant, symmetric_eigensystem)
def _square(a: Numbers, **_: object) -> bool:
    return len(a) >= 2 and a[-1] == a[-2]


@_contract_of(eliminate, substitute)
def _system(a: Numbers, b: Numbers, **_: object) -> bool:
    return _square(a) and _contract(a, b)


@_contract_of(take)
def _take(x: Numbers, indices: Numbers, axis: int) -> bool:
    """Generated code checks each index itself."""
    return 0 <= axis < len(x) and len(indices) == 1


@_contract_of(untake)
def _untake(x: Numbers, indices: Numbers, axis: int, length: int, **_: object) -> bool:
    return _take(x, indices, axis) and indices[0] == x[axis] and length >= 0


@_contract_of(accumulate)
def _accumulate(x: Numbers, axis: int, **_: object) -> bool:
    return 0 <= axis < len(x)


@_contract_of(recurrence)
def _recurrence(terms: Numbers, links: Numbers, axis: int, **_: object) -> bool:
    return _join([terms, links], axis) and links[axis] == max(terms[axis] - 1, 0)


@_contract_of(patches)
def _patches(x: Numbers, kernel: Numbers, strides: Numbers, dilations: Numbers) -> bool:
    if not 0 < len(kernel) == len(strides) == len(dilations) <= len(x):
        return False
    return all(
        size >= 0 and stride > 0 and dilation > 0 and room + stride > (size - 1) * dilation
        for room, size, stride, dilation in zip(
            x[-len(kernel) :], kernel, strides, dilations, strict=True
        )
    )


@_contract_of(unpatch)
def _unpatch(x: Numbers, strides: Numbers, dilations: Numbers, shape: Numbers) -> bool:
    count = len(strides)
    if len(x) != len(shape) + count or not _is_shape(shape):
        return False
    places, kernel = x[-2 * count : -count], x[-count:]
    if not _patches(shape, kernel, strides, dilations) or x[: -2 * count] != shape[:-count]:
        return False
    axes = zip(shape[-count:], places, kernel, strides, dilations, strict=True)
    return all(
        (n - 1) * stride + (size - 1) * dilation < room for room, n, size, stride, dilation in axes
    )
