"""`export_onnx`: choosing what to export, and giving it its names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from samediff.errors import GraphError, SameDiffError, ShapeError, UnsupportedOpError
from samediff.graph import sizes
from samediff.graph.draws import KEY_DTYPE
from samediff.graph.dtypes import FLOAT64
from samediff.graph.named import NamedGraph
from samediff.graph.sizes import Size, Symbol
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors, nodes_for, replay
from samediff.importers.onnx.export.forms.item_runs import as_optional, from_optional
from samediff.importers.onnx.export.forms.lists import NO_NESTING
from samediff.importers.onnx.export.lowering import UNKNOWN_RANK, ExportGraph, is_weight
from samediff.importers.onnx.export.questions import Dimension
from samediff.importers.onnx.export.values import OPTIONAL, Body, Value, all_operations
from samediff.importers.onnx.export.writing import write_model

if TYPE_CHECKING:
    from samediff.front import References, SameDiff

_MOST_NAMED = 5


def export_model(sd: SameDiff, path: str | os.PathLike[str], outputs: References | None) -> None:
    wanted = _default_outputs(sd) if outputs is None else sd._graph.resolve_all(outputs)
    if not wanted:
        raise GraphError("expected outputs to export; pass them, or assign sd.outputs")

    def export(results: Sequence[SDVariable]) -> None:
        graph = _translated(sd._graph, results)
        _require_forms(graph)
        write_model(graph, path)

    # The weights are written from where they lie, so no step may change them meanwhile.
    sd._runner.lock.reading(export, list(dict.fromkeys(wanted)))


def _default_outputs(sd: SameDiff) -> list[SDVariable]:
    exported = set(sd.variables(upstream_of=sd.outputs))
    losses = [loss for trainer in sd.trainers for loss in trainer.objective.losses]
    left_out = [v.name for v in sd.variables(upstream_of=losses) if v not in exported]
    if sd.outputs and left_out:
        more = f" and {len(left_out) - _MOST_NAMED} more" * (len(left_out) > _MOST_NAMED)
        raise GraphError(
            f"sd.outputs leaves out the trained {', '.join(map(repr, left_out[:_MOST_NAMED]))}"
            f"{more}; pass the outputs to export, or assign sd.outputs"
        )
    return [sd[name] for name in sd.outputs]


def _translated(source: NamedGraph, outputs: Sequence[SDVariable]) -> Body:
    onnx, needed = ExportGraph(source.default_float), set(ancestors(outputs))
    leaves = [v for v in source.variables if v in needed and v.node is None]
    inputs = {v: _input(v) for v in leaves if v.variable_type is VariableType.PLACEHOLDER}
    open_sizes: dict[Symbol, Size] = {}
    copies = {v: _fed(onnx, value, v.type, open_sizes) for v, value in inputs.items()}
    for variable in leaves:
        if variable.stored is not None and is_weight(variable):
            is_fixed = variable.variable_type is VariableType.CONSTANT
            copies[variable] = onnx.weight(variable.stored, is_fixed=is_fixed)
    if source.draws.key in needed:
        copies[source.draws.key] = _random_key(onnx)
    declared = [*leaves, *(v for node in nodes_for(outputs) for v in node.outputs)]
    try:
        copies = dict(zip(declared, replay(onnx, declared, copies), strict=True))
    except SameDiffError as error:
        raise error.within("export_onnx") from None

    results: dict[Value, TensorType] = {}
    for variable in outputs:
        copy = copies.pop(variable)
        value = inputs.get(variable) or _output(onnx, variable, copy)
        results[value] = _output_type(onnx, variable, copy)
    for variable, copy in copies.items():
        if onnx.values[copy].name is None and variable not in inputs:
            onnx.values[copy].name = variable.name
    return Body([(value, v.type) for v, value in inputs.items()], [*results.items()], 0)


def _input(variable: SDVariable) -> Value:
    _require_writable(variable.type, f"the input {variable.name!r}, declared at {variable.origin}")
    return Value(OPTIONAL if variable.type.is_optional else variable.dtype, name=variable.name)


def _fed(
    onnx: ExportGraph, value: Value, type: TensorType, found: dict[Symbol, Size]
) -> SDVariable:
    """A size that inputs share is read from the first of them."""
    if type.element:
        return onnx.typed(from_optional(onnx, value, type) if type.is_optional else value, type)
    shape = []
    for axis, size in enumerate(type.shape or ()):
        if (symbol := sizes.as_symbol(size)) and symbol not in found:
            found[symbol] = onnx.facts.size_from(Dimension(value, axis), symbol.name)
        shape.append(found[symbol] if symbol else size)
    return onnx.shaped(value, shape)


def _output(onnx: ExportGraph, variable: SDVariable, copy: SDVariable) -> Value:
    """A value that can take the variable's name."""
    value = as_optional(onnx, copy) if variable.type.is_optional else onnx.values[copy]
    if value.operation is None or value.name is not None:
        (value,) = onnx.operation("Identity", [value], [value.dtype])
    value.name = variable.name
    return value


def _random_key(onnx: ExportGraph) -> SDVariable:
    """Drawn anew in each run. All random ops follow from it, so gradients share their draws."""
    draw = onnx.operation("RandomUniform", [], [FLOAT64], dtype=FLOAT64, shape=[1], high=2.0**53)
    return onnx.shaped(onnx.node("Reshape", onnx.cast(draw[0], KEY_DTYPE), []), ())


def _output_type(onnx: ExportGraph, declared: SDVariable, copy: SDVariable) -> TensorType:
    """Each size as it was declared, if that has a name, and else as the export found it."""
    type = copy.type.map_sizes(onnx.facts.resolve)
    if type.shape is None or declared.type.shape is None or type.element:
        return type if type.shape is not None else declared.type
    triples = zip(declared.shape or (), declared.sizes, type.shape, strict=True)
    return TensorType(type.dtype, tuple(b if shown is None else a for shown, a, b in triples))


def _require_forms(graph: Body) -> None:
    problems: dict[tuple[str, str], object] = {}
    for operation in all_operations(graph):
        if operation.problem is not None:
            node = operation.attributes.get("node")
            problems.setdefault((operation.op_type, operation.problem), node)
    # An unknown rank mostly follows from another problem.
    shown = {k: node for k, node in problems.items() if k[1] != UNKNOWN_RANK} or problems
    lines = [f"\n  {what}: {problem}, in {node}" for (what, problem), node in shown.items()]
    if lines:
        raise UnsupportedOpError(f"cannot export to ONNX:{''.join(lines)}")
    for value, type in graph.results:
        _require_writable(type, f"the output {value.name!r}")


def _require_writable(type: TensorType, what: str) -> None:
    if type.element and type.element.element:
        raise UnsupportedOpError(f"cannot export {what}: {NO_NESTING}")
    if type.shape is None:
        raise ShapeError(
            f"ONNX needs the rank of {what}; give it a shape, with None for each open size"
        )
