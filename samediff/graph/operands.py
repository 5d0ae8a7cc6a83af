"""Turning the arguments of a call into variables whose dtypes agree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from samediff.errors import DTypeError
from samediff.graph import arrays, registry
from samediff.graph.dtypes import ALL, BOOL, FLOATS, INTEGERS, DType, is_narrow, promote
from samediff.graph.signature import Role, TensorParameter
from samediff.graph.sizes import Expr
from samediff.graph.variable import SDVariable

if TYPE_CHECKING:
    from samediff.graph.graph import Graph
    from samediff.graph.op import AnyOp


def as_variable(graph: Graph, value: Any) -> SDVariable:
    """A variable for a variable, a name, a size, or anything like an array."""
    resolved = _resolve(graph, value)
    if isinstance(resolved, SDVariable):
        return resolved
    return graph.literal(arrays.with_default_dtype(value, graph.default_float).copy())


def cast_to(variable: SDVariable, dtype: DType) -> SDVariable:
    if variable.dtype == dtype:
        return variable
    return variable.graph.current.apply(registry.by_name("cast"), [variable], {"dtype": dtype})[0]


def as_inputs(
    graph: Graph, op: AnyOp, operands: Sequence[tuple[TensorParameter, Any]]
) -> list[SDVariable]:
    resolved = [(parameter.role, _resolve(graph, value)) for parameter, value in operands]
    if (ready := _as_they_are(op, resolved)) is not None:
        return ready
    promoted = [value for role, value in resolved if role is Role.PROMOTED]
    dtype = _meeting_dtype(graph, op, promoted) if promoted else graph.default_float
    inputs = []
    for role, value in resolved:
        is_variable = isinstance(value, SDVariable)
        # Bools stay what they are: as a mask they mean something else than 0 and 1 do.
        is_numbers = arrays.names_no_dtype(value) and arrays.as_array(value).dtype != BOOL
        adapts = op.dtypes is FLOATS and is_numbers
        if role is Role.INDEPENDENT and not adapts:
            inputs.append(as_variable(graph, value))
        elif role is Role.INDICES:
            inputs.append(value if is_variable else graph.literal(arrays.as_indices(value).copy()))
            INTEGERS.require(inputs[-1].dtype, "indices")
        elif is_variable:
            inputs.append(cast_to(value, dtype))
        else:
            inputs.append(graph.literal(arrays.convert(value, dtype).copy()))
    return inputs


def _as_they_are(op: AnyOp, resolved: Sequence[tuple[Role, Any]]) -> list[SDVariable] | None:
    """The usual case: variables that need no conversion, of one dtype that the op takes."""
    inputs, dtype = [], None
    for role, value in resolved:
        if type(value) is not SDVariable or role is Role.INDICES:
            return None
        if role is Role.PROMOTED:
            if dtype is not None and value.type.dtype is not dtype:
                return None
            dtype = value.type.dtype
        inputs.append(value)
    return inputs if dtype is None or dtype in op.dtypes.members else None


def _resolve(graph: Graph, value: Any) -> Any:
    """A variable, if the value is one or stands for one. Otherwise the value itself."""
    if isinstance(value, SDVariable):
        return graph.require_visible(value)
    if isinstance(value, str):
        return graph.lookup(value)
    if isinstance(value, Expr):
        return registry.by_name("sizes").on(graph)(value)
    if isinstance(value, list | tuple) and any(map(_holds_variables, value)):
        return registry.by_name("stack").on(graph)(value)
    return value


def _holds_variables(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_variables, value))
    return isinstance(value, SDVariable | Expr)


def _meeting_dtype(graph: Graph, op: AnyOp, values: Sequence[Any]) -> DType:
    named: list[DType] = []
    adaptable: list[DType] = []
    for value in values:
        if isinstance(value, SDVariable) and value.type.element is not None:
            raise DTypeError(f"expected a tensor, got the list {value.name!r}; see sd.lists")
        dtype = value.dtype if isinstance(value, SDVariable) else arrays.as_array(value).dtype
        (adaptable if arrays.names_no_dtype(value) else named).append(dtype)
    if any(map(is_narrow, named or adaptable)):
        return _narrow_dtype(op, named or adaptable)
    if op.dtypes is FLOATS and not op.converts_integers:
        for dtype in named:
            FLOATS.require(dtype)
    if any(dtype in FLOATS for dtype in named):
        dtype = promote(named)
    elif any(dtype in FLOATS for dtype in adaptable):
        dtype = graph.default_float
    elif named and promote(named) != BOOL:
        dtype = promote(named)
    else:
        dtype = promote(named + adaptable)
    may_convert = op.converts_integers or not named
    if may_convert and dtype not in op.dtypes and graph.default_float in op.dtypes:
        return graph.default_float
    op.dtypes.require(dtype)
    return dtype


def _narrow_dtype(op: AnyOp, dtypes: Sequence[DType]) -> DType:
    if not (op.only_moves_data and op.dtypes is ALL):
        raise DTypeError(
            f"expected a dtype to compute in, got {next(filter(is_narrow, dtypes))}, "
            "which is only for storage; convert it with sd.cast"
        )
    return promote(dtypes)
