"""The driver that both importers share: from a foreign graph to named variables."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import attrs
import numpy as np

from samediff.backends.backend import NUMPY, Context
from samediff.backends.interpreter import Function
from samediff.compiler.specialization import Computation
from samediff.errors import ModelFormatError, SameDiffError, UnsupportedOpError
from samediff.graph.dtypes import Array
from samediff.graph.graph import UnknownValue
from samediff.graph.named import NamedGraph
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.importers.deferral import Call
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.rules import Format, Use
from samediff.ops.gradient_support import identity

Tensors = MutableMapping[str, SDVariable]


class _Skipped(UnsupportedOpError):  # noqa: N818 - a signal, which ends in one error for all
    """Something upstream is unsupported, and has been noted."""


@attrs.frozen(eq=False)
class Body:
    """What a rule gets for an attribute that is a graph. Each call declares its nodes anew."""

    source: ForeignGraph
    _translation: Translation
    _outer: Tensors

    def __call__(self, *inputs: SDVariable) -> list[SDVariable]:
        if len(inputs) != len(self.source.inputs):
            raise ModelFormatError(
                f"expected a body with {len(inputs)} inputs, got {len(self.source.inputs)}"
            )
        given = dict(zip(self.source.inputs, inputs, strict=True))
        return self._translation.declare(self.source, ChainMap(given, self._outer))


class Translation:
    """Declares one model in a graph. Each tensor of the model keeps its name."""

    def __init__(self, format: Format, graph: NamedGraph, model: ForeignGraph) -> None:
        self._format, self._graph, self._model = format, graph, model
        self._named: set[SDVariable] = set()
        self._constants: dict[tuple[ForeignGraph, str], SDVariable] = {}
        self._overridable: set[SDVariable] = set()
        self._problems: dict[str, list[str]] = {}
        self._note_problems(model, set())

    def run(self, inputs: Mapping[str, SDVariable]) -> list[SDVariable]:
        """The model's outputs, from a placeholder for each of its inputs."""
        if missing := self._model.captured:
            raise ModelFormatError(f"the model uses the tensor {missing[0]!r} and never defines it")
        self._named.update(inputs.values())
        with contextlib.suppress(_Skipped):
            outputs = self.declare(self._model, dict(inputs))
        if self._problems:
            lines = (
                f"\n  {problem}: node {nodes[0]!r}"
                + f" and {len(nodes) - 1} more" * (len(nodes) > 1)
                for problem, nodes in self._problems.items()
            )
            raise UnsupportedOpError(
                f"the {self._format.name} model needs what is not supported; register a rule, "
                f"or cut the model with inputs= and outputs={''.join(lines)}"
            )
        return outputs

    def _note_problems(self, graph: ForeignGraph, seen: set[ForeignGraph]) -> None:
        seen.add(graph)
        for node in graph.needed:
            for problem in self._format.problems(node):
                self._note(problem, node)
            for body in node.bodies:
                if body not in seen:
                    self._note_problems(body, seen)

    def _note(self, problem: str, node: ForeignNode) -> None:
        if node.name not in (nodes := self._problems.setdefault(problem, []))[-1:]:
            nodes.append(node.name)

    def declare(self, source: ForeignGraph, tensors: Tensors) -> list[SDVariable]:
        """The outputs of a graph, whose inputs and captured tensors are in `tensors`."""
        given = set(source.inputs)
        for name in source.used:
            if name in source.constants and name not in given:
                tensors[name] = self._constant(source, name)
        for node in source.needed:
            if any(name not in tensors for name in node.uses) or any(self._format.problems(node)):
                continue
            names = [name for name in node.outputs if name]
            try:
                results = self._declare_node(node, tensors)
            except _Skipped:
                continue
            except UnsupportedOpError as error:
                self._note(f"{node.op_type} ({error.problem})", node)
                continue
            except SameDiffError as error:
                raise error.at(
                    f"the {self._format.name} node {node.name!r} ({node.op_type})"
                ) from None
            for name, result in zip(names, results, strict=True):
                if name not in given:
                    tensors[name] = self._name(result, name, source)
        if any(name not in tensors for name in source.outputs):
            raise _Skipped("")
        return [tensors[name] for name in source.outputs]

    def _constant(self, source: ForeignGraph, name: str) -> SDVariable:
        """It is the root's even if a body declares it, so that it can be trained."""
        graph, found = self._graph, self._constants.get((source, name))
        if found is not None and found.graph is graph:  # A body that is traced again discards it.
            return found
        array = source.constants[name]
        if array.dtype.kind in "biu" and name not in source.overridable:
            constant = graph.literal(np.array(array, order="C"))
        else:
            constant = graph.adopt(graph.keeper_of(array, VariableType.CONSTANT))
        if name in source.overridable:
            self._overridable.add(constant)
        self._constants[source, name] = self._name(constant, name, source)
        return constant

    def _declare_node(self, node: ForeignNode, tensors: Tensors) -> list[SDVariable]:
        def bound(value: Any) -> Any:
            if isinstance(value, tuple) and value and isinstance(value[0], ForeignGraph):
                return tuple(map(bound, value))
            return Body(value, self, tensors) if isinstance(value, ForeignGraph) else value

        inputs = [tensors[name] if name else None for name in node.inputs]
        use = Use(node.version, tuple(map(bool, node.outputs)))
        attributes = {name: bound(value) for name, value in node.attributes.items()}
        call, graph = Call(self._format, node.op_type, use, inputs, attributes), self._graph.current
        _require_arguments(call)
        for variable in inputs:
            if (
                variable is not None
                and variable.stored is not None
                and variable.graph is self._graph
            ):
                self._graph.further_scopes.setdefault(variable, []).append(node.name)
        read: list[SDVariable] = []

        def value(variable: SDVariable) -> Array:
            read.append(variable)
            return self._value(variable)

        if any(node.bodies):
            results: list[SDVariable] | None = call.run(graph, value)
        else:
            with self._graph.names.scope(node.name or node.op_type):
                results = call.declare(graph, value)
                if results is None:
                    return call.defer(graph)
        assert results is not None
        self._graph.built_in.update(v for v in _sources(read) if v.graph is self._graph)
        return results

    def _value(self, variable: SDVariable) -> Array:
        """That of a constant, or of what follows from constants and fixed sizes."""
        sources, graph = _sources([variable]), self._graph.current
        if not self._overridable.isdisjoint(sources):
            raise UnknownValue("it may be fed")
        if _is_source(variable) or variable.type.known is not None:
            return graph.value(variable)
        leaves = {v: graph.value(v) for v in sources if _is_source(v) and v.stored is None}
        context = Context(NUMPY, graph.default_float, training=False)
        return Function(Computation(list(leaves), [variable]), context)(tuple(leaves.values()))[0]

    def _name(self, variable: SDVariable, name: str, source: ForeignGraph) -> SDVariable:
        graph = self._graph
        if variable in self._named:
            variable = identity.on(graph)(variable)
        self._named.add(variable)
        is_taken = name in graph.names and graph.names[name] in self._named
        may_take_it = source is self._model or not (is_taken or name in self._model.names)
        if variable.graph is not graph:
            variable.label = name
        elif variable.name != name and may_take_it:
            graph.names.vacate(name)
            graph.names.rename(variable, name)
        return variable


def _is_source(variable: SDVariable) -> bool:
    node = variable.node
    return node is None or (node.op.reads_only_shapes and variable.type.known is not None)


def _sources(variables: Sequence[SDVariable]) -> list[SDVariable]:
    """All that the values of the variables follow from."""
    return ancestors(variables, _is_source)


def _require_arguments(call: Call) -> None:
    rule = call.rule
    inputs = [*call.inputs, *[None] * len(rule.operands)]
    given = {p.name for p, v in zip(rule.operands, inputs, strict=False) if v is not None}
    for parameter in (*rule.operands, *rule.keywords.values()):
        is_keyword = parameter.kind is parameter.KEYWORD_ONLY
        is_given = parameter.name in ({*call.attributes, "node"} if is_keyword else given)
        if not is_given and parameter.default is parameter.empty:
            kind = "attribute" if is_keyword else "input"
            raise ModelFormatError(f"expected the {kind} {parameter.name!r}")
