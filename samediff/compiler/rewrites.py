"""Simplifications, tried on each primitive as it is added to a plan.

A rule takes the op's arguments, and returns a variable with the same values or None. No rule
changes what happens to NaN or infinity.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from samediff.autodiff.gradients import is_structural_zero
from samediff.compiler.channels_last import in_memory_order
from samediff.graph.dtypes import FLOAT32, FLOATS, HALVES, DType
from samediff.graph.op import AnyOp
from samediff.graph.sizes import Shape, never_negative
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import add, divide, multiply, negative, power, subtract
from samediff.ops.elementwise.casting import convert
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.primitives.contract import contract, is_transposed
from samediff.ops.primitives.patches import unpatch
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.sources import structural_zero
from samediff.ops.primitives.views import (
    expand,
    join,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
    with_size,
    without_ones,
)

Rewrite: TypeAlias = Callable[..., SDVariable | None]
_R = TypeVar("_R", bound=Rewrite)

_RULES: dict[AnyOp, list[Rewrite]] = defaultdict(list)
_LARGEST_UNROLLED_POWER = 4
_MOST_PARTS_SEARCHED = 64

# For each op, the operands in which it is linear: a structural zero there makes the result one.
_LINEAR_IN: dict[AnyOp, tuple[int, ...]] = {
    **dict.fromkeys([regroup, negative, convert, reduce, unwindow, unpatch], (0,)),
    chain: (0, 1),
}


def simplify(
    op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any], result: TensorType
) -> SDVariable | None:
    """Something simpler than a node of the op, whose type would be `result`."""
    if op.is_elementwise and not op.may_fail and any(variable.op is expand for variable in inputs):
        # Compute on the small operands, and broadcast afterwards.
        (small,) = inputs[0].graph.apply(op, [*map(_unexpanded, inputs)], attributes)
        return expand(small, result.shape or ())
    is_linear = op is not reduce or attributes["kind"] == "sum"
    if is_linear and any(is_structural_zero(inputs[i]) for i in _LINEAR_IN.get(op, ())):
        return expand(structural_zero.on(inputs[0].graph)(result.dtype), result.shape or ())
    if op.is_view and op is not expand and _is_one_repeated_value(inputs[0]):
        return expand(regroup(_unexpanded(inputs[0]), ()), result.shape or ())
    for rule in _RULES[op]:
        if (replacement := rule(**op.signature.arguments(inputs, attributes))) is not None:
            return expand(replacement, result.shape or ()) if op.is_elementwise else replacement
    is_wanted = bool(inputs) and inputs[0].graph.root.multiplies_in_place
    return in_memory_order(op, inputs, attributes, result) if is_wanted else None


def _rewrites(*ops: AnyOp) -> Callable[[_R], _R]:
    def register(rule: _R) -> _R:
        for op in ops:
            _RULES[op].append(rule)
        return rule

    return register


def _input_of(op: AnyOp, x: SDVariable) -> SDVariable | None:
    return x.node.inputs[0] if x.node and x.op is op else None


def _unexpanded(x: SDVariable) -> SDVariable:
    return x.node.inputs[0] if x.node and x.op is expand else x


def _is_one_repeated_value(x: SDVariable) -> bool:
    return x.op is expand and not without_ones(_unexpanded(x).sizes)


def _number(x: SDVariable) -> Any:
    """The value of a constant with one element, else None."""
    return x.stored.item() if x.stored is not None and x.is_number else None


@_rewrites(regroup, expand)
def _drop_same_shape(x: SDVariable, shape: Shape) -> SDVariable | None:
    return x if x.sizes == shape else None


@_rewrites(window, unwindow)
def _drop_whole_window(
    x: SDVariable, starts: Shape, steps: Shape, shape: Shape
) -> SDVariable | None:
    is_whole = x.sizes == shape and set(starts) <= {0} and set(steps) <= {1}
    return x if is_whole else None


@_rewrites(join)
def _drop_join_of_one(xs: list[SDVariable], axis: int) -> SDVariable | None:
    return xs[0] if len(xs) == 1 else None


@_rewrites(window)
def _window_of_one_part(
    x: SDVariable, starts: Shape, steps: Sequence[int], shape: Shape
) -> SDVariable | None:
    """So that a small vector which is stacked and taken apart again stays in registers."""
    if x.node is None or x.op is not join or len(x.node.inputs) > _MOST_PARTS_SEARCHED:
        return None
    axis = x.node.attributes["axis"]
    start, step = starts[axis], steps[axis]
    for part in x.node.inputs if step > 0 else ():
        room = part.sizes[axis] - (start + (shape[axis] - 1) * step + 1)
        if never_negative(start) and never_negative(room):
            return window(part, with_size(starts, axis, start), steps, shape)
        start -= part.sizes[axis]
    return None


@_rewrites(regroup)
def _merge_regroups(x: SDVariable, shape: Shape) -> SDVariable | None:
    inner = _input_of(regroup, x)
    return None if inner is None else regroup(inner, shape)


@_rewrites(expand)
def _merge_expands(x: SDVariable, shape: Shape) -> SDVariable | None:
    inner = _input_of(expand, x)
    return None if inner is None else expand(inner, shape)


@_rewrites(expand)
def _expand_by_ones(x: SDVariable, shape: Shape) -> SDVariable | None:
    only_adds_ones = x.op is not structural_zero and without_ones(x.sizes) == without_ones(shape)
    return regroup(x, shape) if only_adds_ones else None


@_rewrites(permute)
def _merge_permutes(x: SDVariable, axes: tuple[int, ...]) -> SDVariable | None:
    if x.node is None or x.op is not permute:
        return None
    return permute(x.node.inputs[0], [x.node.attributes["axes"][axis] for axis in axes])


@_rewrites(permute)
def _permute_of_ones(x: SDVariable, axes: tuple[int, ...]) -> SDVariable | None:
    moved = [axis for axis in axes if x.sizes[axis] != 1]
    return regroup(x, [x.sizes[axis] for axis in axes]) if moved == sorted(moved) else None


@_rewrites(reduce)
def _skip_axes_of_one(x: SDVariable, kind: Reduction, axes: tuple[int, ...]) -> SDVariable | None:
    longer = tuple(axis for axis in axes if x.sizes[axis] != 1)
    if not longer:
        return x
    return None if longer == axes else reduce(x, kind, longer)


@_rewrites(contract)
def _product_with_a_vector(a: SDVariable, b: SDVariable) -> SDVariable | None:
    """Thin products gain nothing from a tile, while as elementwise work they fuse."""
    (*batch, rows, inner), columns = a.sizes, b.sizes[-1]
    if inner == 1:
        return a * b
    if rows != 1 and columns != 1:
        return None
    matrix, vector = (a, swap_last_axes(b)) if columns == 1 else (swap_last_axes(b), a)
    if is_transposed(matrix):
        sums = reduce(swap_last_axes(matrix) * swap_last_axes(vector), "sum", [len(batch)])
    else:
        sums = reduce(matrix * vector, "sum", [len(batch) + 1])
    return regroup(sums, (*batch, rows, columns))


@_rewrites(contract)
def _plan_one_example_apart(a: SDVariable, b: SDVariable) -> None:
    """Threads share out the first axis. Asking lets them share a single example's heads."""
    if a.rank > 3 and a.graph.root.multiplies_in_place:
        a.graph.facts.equal(a.sizes[0], 1)


@_rewrites(convert)
def _drop_conversions(x: SDVariable, dtype: DType) -> SDVariable | None:
    if x.dtype == dtype:
        return x
    inner = _input_of(convert, x)
    is_round_trip = inner is not None and inner.dtype == dtype
    return inner if is_round_trip and dtype in HALVES and x.dtype == FLOAT32 else None


def _is_nothing(x: SDVariable) -> bool:
    """A float zero is something: adding it makes -0.0 positive."""
    return is_structural_zero(x) or (x.dtype.kind in "iu" and _number(x) == 0)


@_rewrites(add)
def _add_nothing(a: SDVariable, b: SDVariable) -> SDVariable | None:
    return a if _is_nothing(b) else b if _is_nothing(a) else None


@_rewrites(subtract)
def _subtract_nothing(a: SDVariable, b: SDVariable) -> SDVariable | None:
    return a if _is_nothing(b) else None


@_rewrites(multiply)
def _multiply_by_one(a: SDVariable, b: SDVariable) -> SDVariable | None:
    return a if _number(b) == 1 else b if _number(a) == 1 else None


@_rewrites(divide)
def _divide_by_one(a: SDVariable, b: SDVariable) -> SDVariable | None:
    return a if _number(b) == 1 else None


@_rewrites(negative)
def _negate_twice(x: SDVariable) -> SDVariable | None:
    return _input_of(negative, x)


@_rewrites(chain)
def _chain_as_product(gradient: SDVariable, slope: SDVariable) -> SDVariable | None:
    is_safe = bool(_number(gradient)) or (
        _number(slope) is not None and math.isfinite(_number(slope))
    )
    return gradient * slope if is_safe else None


@_rewrites(where)
def _choose_early(condition: SDVariable, a: SDVariable, b: SDVariable) -> SDVariable | None:
    if _number(condition) is not None:
        return a if _number(condition) else b
    if a is b:
        return a
    for zero, other in ((a, b), (b, a)):
        if is_structural_zero(zero) and _number(other) == 0:
            return zero
    return None


@_rewrites(power)
def _small_power(a: SDVariable, b: SDVariable) -> SDVariable | None:
    exponent, is_float = _number(b), a.dtype in FLOATS
    if exponent is None or not abs(exponent) <= _LARGEST_UNROLLED_POWER:
        return None
    if exponent == 0.5:
        return sqrt(a)  # As NumPy does, although pow differs at -0 and at -inf.
    if exponent % 1 or (exponent < 0 and not is_float):
        return None
    if exponent == 0:
        return b + 1
    result = base = a if exponent > 0 else 1 / a
    for _ in range(int(abs(exponent)) - 1):
        result = result * base
    return result
