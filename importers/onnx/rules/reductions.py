"""Reductions and running totals. Unlike ours, ONNX's keep the dtype of integers."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from samediff import ops
from samediff.graph.operands import cast_to
from samediff.graph.types import Axes
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import extreme_or_neutral, mean_in_dtype
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import real, wide
from samediff.importers.rules import Known
from samediff.importers.settings import integers, one_integer

Reducer: TypeAlias = Callable[[SDVariable, Axes, bool], SDVariable]


def _log_sum(x: SDVariable, axes: Axes, keepdims: bool) -> SDVariable:
    return ops.math.log(ops.base.sum(wide(real(x)), axes, keepdims))


_REDUCERS: dict[str, Reducer] = {
    "ReduceSum": ops.base.sum,
    "ReduceProd": ops.base.prod,
    "ReduceMean": mean_in_dtype,
    "ReduceMax": functools.partial(extreme_or_neutral, "max"),
    "ReduceMin": functools.partial(extreme_or_neutral, "min"),
    "ReduceL1": lambda x, *how: ops.base.sum(abs(x), *how),
    "ReduceL2": lambda x, *how: ops.base.norm2(real(x), *how),
    "ReduceSumSquare": lambda x, *how: ops.base.dot(x, x, *how),
    "ReduceLogSumExp": lambda x, *how: ops.math.logsumexp(real(x), *how),
    "ReduceLogSum": _log_sum,
}


def _register(op_type: str, reducer: Reducer) -> None:
    @ONNX.rule(op_type)
    def by_attribute(x: SDVariable, *, axes: Sequence[int] = (), keepdims: int = 1) -> SDVariable:
        return cast_to(reducer(x, axes or None, bool(keepdims)), x.dtype)

    @ONNX.rule(op_type, since=13 if op_type == "ReduceSum" else 18)
    def by_input(
        x: SDVariable,
        axes: Known | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> SDVariable:
        given = [] if axes is None else integers(axes)
        along = given if given or noop_with_empty_axes else None
        return cast_to(reducer(x, along, bool(keepdims)), x.dtype)


def _register_search(op_type: str, search: Callable[[SDVariable, int, bool], SDVariable]) -> None:
    @ONNX.rule(op_type)
    def position(
        x: SDVariable, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> SDVariable:
        if not select_last_index:
            return search(x, axis, bool(keepdims))
        return ops.base.size(x, axis) - 1 - search(ops.base.flip(x, axis), axis, bool(keepdims))


def _register_running(op_type: str, running: Callable[..., SDVariable]) -> None:
    @ONNX.rule(op_type)
    def totals(x: SDVariable, axis: Known, *, exclusive: int = 0, reverse: int = 0) -> SDVariable:
        result = running(
            x, one_integer(axis, "the axis"), exclusive=bool(exclusive), reverse=bool(reverse)
        )
        return cast_to(result, x.dtype)


for _op_type, _reducer in _REDUCERS.items():
    _register(_op_type, _reducer)
_register_search("ArgMax", ops.base.argmax)
_register_search("ArgMin", ops.base.argmin)
_register_running("CumSum", ops.base.cumsum)
_register_running("CumProd", ops.base.cumprod)
