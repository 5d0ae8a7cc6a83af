"""Which op has which form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from onnx import defs

from samediff.graph.op import AnyOp
from samediff.graph.registry import by_name
from samediff.graph.signature import taking_what_it_names
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.export.values import Value

Form: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Form)

_FORMS: dict[AnyOp, Form] = {}


def form(*op_names: str) -> Callable[[_F], _F]:
    """Decorate ``function(onnx, ...)``, which names those of the op's arguments that it needs."""

    def register(function: _F) -> _F:
        selective = taking_what_it_names(function)
        for name in op_names:
            _FORMS[by_name(name)] = lambda onnx, **arguments: selective(onnx=onnx, **arguments)
        return function

    return register


def plain(*op_names: str) -> None:
    """These ops are the same as those of their `onnx_name`."""
    for op in map(by_name, op_names):
        _FORMS[op] = functools.partial(same_op, op)


def same_op(op: AnyOp, onnx: OnnxGraph, /, **arguments: Any) -> Value | None:
    """The op of its `onnx_name`, with its operands in their order and its attributes by name."""
    operands = []
    for parameter in op.signature.tensors:
        given = arguments.pop(parameter.name)
        operands += given if parameter.is_list else [given]
    if not has_kernel(op.onnx_name, operands[0].dtype):
        return None
    schema = defs.get_schema(op.onnx_name)
    is_float = defs.OpSchema.AttrType.FLOAT
    attributes = {
        name: float(value) if schema.attributes[name].type == is_float else value
        for name, value in arguments.items()
    }
    gives_bools = {t.type_param_str: t.allowed_type_strs for t in schema.type_constraints}.get(
        schema.outputs[0].type_str
    ) == ["tensor(bool)"]
    make = onnx.compare if gives_bools else onnx.node
    return make(op.onnx_name, *operands, **attributes)


def form_of(op: AnyOp) -> Form | None:
    if op.is_built_in or not op.is_primitive:
        return _FORMS.get(op)
    # A user's NumPy op may say which ONNX op it is.
    name = op.foreign_names.get("ONNX", "")
    is_same = defs.has(name) and set(op.signature.attribute_names) <= set(
        defs.get_schema(name).attributes
    )
    return functools.partial(same_op, op) if is_same else None
