"""No primitive enters a plan unless it is safe to run.

Back ends trust a node's dtypes, shapes and attributes. A model file can name any primitive with
any of those, and the attributes of an imported node reach primitives by way of many rules.
"""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs
import numpy as np

from samediff.compiler.contracts import CONTRACTS
from samediff.errors import ArgumentError, DTypeError, GraphError, ShapeError
from samediff.graph import sizes
from samediff.graph.dtypes import ALL, BOOL, INT64, LIST, DType, is_narrow
from samediff.graph.facts import Facts
from samediff.graph.op import AnyOp
from samediff.graph.signature import Role
from samediff.graph.sizes import SizeValues
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import may_be_equal
from samediff.graph.variable import SDVariable
from samediff.ops.checks import checked
from samediff.ops.control.branches import cond_op
from samediff.ops.control.loops import scan_rows, while_op
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand

MOST_AXES = 64  # As in NumPy.

_OPERAND_DTYPES = {
    checked: (1, BOOL),
    cond_op: (0, BOOL),
    while_op: (0, BOOL),
    take: (1, INT64),
    untake: (1, INT64),
}


@attrs.frozen
class Requirement:
    """The contract of a node with open sizes, which each binding of its plan must meet."""

    test: Callable[..., bool]
    arguments: tuple[tuple[str, Any], ...]

    def holds(self, values: SizeValues) -> bool:
        return self.test(**dict(sizes.evaluate_nested(self.arguments, values)))


def verify(
    facts: Facts, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
) -> Requirement | None:
    """Raise unless the node is sound for the feeds at hand. Other feeds must meet the result."""
    _require_bound(facts, op, tuple(attributes.values()))
    if not op.is_built_in:
        return None
    _verify_form(op, tuple(variable.dtype for variable in inputs), tuple(attributes))
    for name, fits in _attribute_tests(op).items():
        if not fits(attributes[name]):
            raise ArgumentError(f"{op.op_name} cannot take {attributes[name]!r} for {name!r}")
    arguments = op.signature.arguments(inputs, attributes)
    if op in (cond_op, while_op, scan_rows):
        _verify_control(op, **arguments)
    return _verify_shapes(facts, op, arguments) if op in CONTRACTS else None


def _require_bound(facts: Facts, op: AnyOp, arguments: tuple[Any, ...]) -> None:
    if not all(map(facts.is_bound, sizes.nested_expressions(arguments))):
        raise ShapeError(f"expected sizes that follow from the feeds in {op.op_name}")


@functools.cache
def _attribute_tests(op: AnyOp) -> dict[str, Callable[[Any], bool]]:
    parameters = inspect.signature(inspect.unwrap(op), eval_str=True).parameters
    return {name: _test_for(parameters[name].annotation) for name in op.signature.attribute_names}


def _test_for(annotation: Any) -> Callable[[Any], bool]:
    """Whether a value is of the annotated kind."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return lambda value: value in parts
    if origin in (types.UnionType, typing.Union):
        options = [*map(_test_for, parts)]
        return lambda value: any(fits(value) for fits in options)
    if origin in (Sequence, tuple):
        fits = _test_for(parts[0])
        return lambda value: isinstance(value, tuple) and all(map(fits, value))
    if origin is np.dtype:
        return lambda value: isinstance(value, np.dtype) and value != LIST
    if annotation is int:
        return lambda value: type(value) is int
    kind = {bool: int, float: int | float}.get(annotation, annotation)
    return lambda value: isinstance(value, kind)


@functools.lru_cache(1024)
def _verify_form(op: AnyOp, dtypes: tuple[DType, ...], attribute_names: tuple[str, ...]) -> None:
    attributes = dict.fromkeys(attribute_names)
    if problem := op.signature.misfit(len(dtypes), attributes):
        raise GraphError(f"{op.op_name} is misused: {problem}")
    arguments = op.signature.arguments(dtypes, attributes)
    shared: set[DType] = set()
    for parameter in op.signature.tensors:
        given = arguments[parameter.name]
        if parameter.role is Role.PROMOTED and given is not None:
            shared.update(given if parameter.is_list else [given])
    may_be_narrow = op.only_moves_data and op.dtypes is ALL
    if len(shared) > 1 or not all(
        d in op.dtypes or (may_be_narrow and is_narrow(d)) for d in shared
    ):
        shown = " and ".join(sorted(map(str, shared)))
        raise DTypeError(f"{op.op_name} cannot take operands of {shown}")
    if op in _OPERAND_DTYPES:
        position, dtype = _OPERAND_DTYPES[op]
        if dtypes[position] != dtype:
            raise DTypeError(f"expected {dtype} in {op.op_name}, got {dtypes[position]}")


def _verify_control(
    op: AnyOp,
    operands: Sequence[SDVariable],
    carried: int = 0,
    scanned: int = 0,
    totals: Sequence[int] = (),
    **others: Any,
) -> None:
    if op is scan_rows:
        body: Subgraph = others["body"]
        fits = 0 <= carried <= len(body.results) and 0 < scanned <= len(operands) - carried
        if not fits or others["length"] is not None or not set(totals) <= set(range(carried)):
            raise GraphError("expected a scan whose counts fit its operands and its body")
    elif any(size != 1 for size in operands[0].sizes):
        raise ShapeError(f"expected one condition, got shape {operands[0].shape}")


def _verify_shapes(facts: Facts, op: AnyOp, arguments: Mapping[str, Any]) -> Requirement | None:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(plain, value))
        return value.sizes if isinstance(value, SDVariable) else value

    requirement = Requirement(CONTRACTS[op], tuple((k, plain(v)) for k, v in arguments.items()))
    _require_bound(facts, op, requirement.arguments)
    if len(arguments.get("shape", ())) > MOST_AXES:
        raise ShapeError(f"expected {MOST_AXES} axes at most, got {len(arguments['shape'])}")
    if not requirement.holds(facts.values):
        shown = sizes.evaluate_nested(requirement.arguments, facts.values)
        listed = ", ".join(f"{name}={value}" for name, value in shown)
        raise ShapeError(f"expected shapes and attributes that fit, got {op.op_name}({listed})")
    if op is expand:
        # Whether an axis repeats is built into the code, so the plan must hold for one answer only.
        for own, wanted in zip(arguments["x"].sizes[::-1], arguments["shape"][::-1], strict=False):
            if own != 1 and not facts.equal(own, wanted):
                facts.equal(own, 1)
    return requirement if [*sizes.nested_expressions(requirement.arguments)] else None


def require_alike(facts: Facts, a: SDVariable, b: SDVariable) -> None:
    """For a value that takes the place of another in memory."""
    if a.dtype != b.dtype or not may_be_equal(facts, a.sizes, b.sizes):
        raise ShapeError(f"expected a new value of {a.type}, got {b.type}")
