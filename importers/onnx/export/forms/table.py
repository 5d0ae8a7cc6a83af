"""Which op has which form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from onnx import defs

from samediff.graph.dtypes import HALVES
from samediff.graph.op import AnyOp
from samediff.graph.registry import by_name
from samediff.graph.signature import taking_what_it_names
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.export.values import Value

Form: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Form)

_FORMS: dict[AnyOp, Form] = {}


def form(*op_names: str, in_halves: bool = True) -> Callable[[_F], _F]:
    """Decorate ``function(onnx, ...)``, which names those of the op's arguments that it needs.

    Without `in_halves` it is too inexact for 16-bit floats, which are widened first.
    """

    def register(function: _F) -> _F:
        selective = taking_what_it_names(function)

        def apply(onnx: OnnxGraph, /, **arguments: Any) -> Any:
            dtypes = (x.dtype for x in arguments.values() if isinstance(x, SDVariable))
            fits = in_halves or not any(dtype in HALVES for dtype in dtypes)
            return selective(onnx=onnx, **arguments) if fits else None

        _FORMS.update(dict.fromkeys(map(by_name, op_names), apply))
        return function

    return register


def plain(*op_names: str) -> None:
    """These ops are the same as those of their `onnx_name`."""
    for op in map(by_name, op_names):
        _FORMS[op] = functools.partial(_same_op, op)


def _same_op(op: AnyOp, onnx: OnnxGraph, /, **arguments: Any) -> Value | None:
    """The op of its `onnx_name`, with its operands in their order and its attributes by name."""
    operands: list[SDVariable] = []
    for parameter in op.signature.tensors:
        given = arguments[parameter.name]
        operands += given if parameter.is_list else [given]
    if op.is_built_in and not has_kernel(op.onnx_name, operands[0].dtype):
        return None
    declared = defs.get_schema(op.onnx_name).attributes
    attributes: dict[str, Any] = {}
    for name in op.signature.attribute_names:
        is_float = declared[name].type == defs.OpSchema.AttrType.FLOAT
        attributes[name] = float(arguments[name]) if is_float else arguments[name]
    with onnx.child(may_plan=False):
        dtype = op(**arguments).dtype
    is_kept = op.keeps_dtype and dtype == operands[0].dtype
    return onnx.node(op.onnx_name, *operands, dtype=None if is_kept else dtype, **attributes)


def form_of(op: AnyOp) -> Form | None:
    if op.is_built_in or not op.is_primitive:
        return _FORMS.get(op)
    # A user's NumPy op may say which ONNX op it is.
    name = op.foreign_names.get("ONNX", "")
    if defs.has(name) and set(op.signature.attribute_names) <= {*defs.get_schema(name).attributes}:
        return functools.partial(_same_op, op)
    return None
