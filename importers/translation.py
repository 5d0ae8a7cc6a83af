"""The driver that both importers share: from a foreign graph to named variables."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Collection, Mapping, MutableMapping
from typing import Any

import attrs
import numpy as np

from samediff.errors import MISFITS, ModelFormatError, SameDiffError, UnsupportedOpError, printable
from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.graph import UnknownValue
from samediff.graph.keys import MOST_SMALL_ELEMENTS
from samediff.graph.named import NamedGraph
from samediff.graph.variable import SDVariable, VariableType
from samediff.importers.allowance import declaring_in_proportion
from samediff.importers.deferral import Call
from samediff.importers.folding import Folding
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.formats import Format
from samediff.importers.problems import Problems
from samediff.importers.rules import Use
from samediff.importers.weights import Place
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

    def known(self, tensor: SDVariable | str) -> Array | None:
        """The value, if it follows from constants and fixed sizes. It can then no longer change.

        A name is that of a tensor as the body sees it.
        """
        if isinstance(tensor, str):
            if tensor in self.source.constants:
                return self.source.constants[tensor]
            if tensor in self.source.names:
                return None
            tensor = self._outer[tensor]
        try:
            value = self._translation.folding.value(tensor)
        except UnknownValue:
            return None
        self._translation.folding.build_in([tensor])
        return value


class Translation:
    """Declares one model in a graph. Each tensor of the model keeps its name."""

    def __init__(
        self, format: Format, graph: NamedGraph, model: ForeignGraph, weights: Collection[Place]
    ) -> None:
        self._format, self._graph, self._model, self._weights = format, graph, model, weights
        self.problems, self.folding = Problems(format.name), Folding(graph)
        self._named: set[SDVariable] = set()
        self._constants: dict[Place, SDVariable] = {}
        self._scopes: dict[SDVariable, dict[ForeignNode, str]] = {}
        self._refused: set[ForeignNode] = set()
        self._note_problems(model)

    def run(self, inputs: Mapping[str, SDVariable]) -> list[SDVariable]:
        """The model's outputs, from a placeholder for each input. Empty if `problems` stop it."""
        if missing := self._model.captured:
            raise ModelFormatError(f"the model uses the tensor {missing[0]!r} and never defines it")
        self._named.update(inputs.values())
        count = sum(len(node.outputs) for graph in self._model.nested for node in graph.needed)
        outputs = []
        with contextlib.suppress(_Skipped), declaring_in_proportion(self._graph, count):
            outputs = self.declare(self._model, dict(inputs))
        # What a body declared before it was traced again has left the graph.
        graph = self._graph
        graph.built_in.intersection_update(graph.variables)
        graph.further_scopes.update(
            (v, list(scopes.values())) for v, scopes in self._scopes.items() if v.graph is graph
        )
        return outputs

    @property
    def constants(self) -> list[SDVariable]:
        """The model's own tensors, as far as they have been declared."""
        return list(self._constants.values())

    def has_declared(self, name: str) -> bool:
        """Whether the variable of that name is the model's tensor, and not a part of some rule."""
        return name in self._graph.names and self._graph.names[name] in self._named

    def _note_problems(self, source: ForeignGraph) -> None:
        for node in (node for graph in source.nested for node in graph.needed):
            for problem in self._format.problems(node):
                self.problems.note(problem, node.name)
                self._refused.add(node)

    def declare(self, source: ForeignGraph, tensors: Tensors) -> list[SDVariable]:
        """The outputs of a graph, whose inputs and captured tensors are in `tensors`."""
        given = set(source.inputs)
        for name in source.used:
            if name in source.constants and name not in given:
                try:
                    tensors[name] = self._constant(source, name)
                except UnsupportedOpError as error:
                    self.problems.note(error.problem, name, "tensor")
        for node in source.needed:
            if node in self._refused or any(name not in tensors for name in node.uses):
                continue
            try:
                results = self._declare_node(node, tensors)
            except _Skipped:
                continue
            except UnsupportedOpError as error:
                self.problems.note(f"{node.op_type} ({error.problem})", node.name)
                continue
            except SameDiffError as error:
                raise error.at(self._describe(node)) from None
            except MISFITS as error:
                # Rules trust a node to follow its specification.
                problem = f"cannot use the node's inputs and attributes: {error!r:.500}"
                refusal = ModelFormatError(problem).with_traceback(error.__traceback__)
                raise refusal.at(self._describe(node)) from None
            for name, result in zip(filter(None, node.outputs), results, strict=True):
                if name not in given:
                    tensors[name] = self._name(result, name, source)
            if any(result.dtype in FLOATS for result in results):
                for name in filter(None, node.inputs):
                    if (scopes := self._scopes.get(tensors[name])) is not None:
                        scopes[node] = node.scope or node.name
        if any(name not in tensors for name in source.outputs):
            raise _Skipped("")
        return [tensors[name] for name in source.outputs]

    def _describe(self, node: ForeignNode) -> str:
        return f"the {self._format.name} node {node.name!r} ({printable(node.op_type)})"

    def _constant(self, source: ForeignGraph, name: str) -> SDVariable:
        """It is the root's even if a body declares it, so that it can be trained."""
        graph, found = self._graph, self._constants.get((source, name))
        if found is not None and found.graph is graph:  # A body that is traced again discards it.
            return found
        array, is_overridable = source.constants[name], name in source.overridable
        if array.dtype.kind in "biu" and array.size <= MOST_SMALL_ELEMENTS and not is_overridable:
            constant = graph.literal(np.array(array, order="C"))
        else:
            is_weight = (source, name) in self._weights and array.dtype in FLOATS
            kind = VariableType.VARIABLE if is_weight else VariableType.CONSTANT
            constant = graph.adopt(graph.keeper_of(array, kind))
        if is_overridable:
            self.folding.overridable.add(constant)
        if constant.dtype in FLOATS:
            self._scopes[constant] = {}
        self._constants[source, name] = self._name(constant, name, source)
        return constant

    def _declare_node(self, node: ForeignNode, tensors: Tensors) -> list[SDVariable]:
        def bound(value: Any) -> Any:
            if isinstance(value, tuple) and value and isinstance(value[0], ForeignGraph):
                return tuple(map(bound, value))
            return Body(value, self, tensors) if isinstance(value, ForeignGraph) else value

        inputs = [tensors[name] if name else None for name in node.inputs]
        if node.expansion:
            definition = node.expansion([None if v is None else v.type for v in inputs])
            self._note_problems(definition)
            return Body(definition, self, tensors)()
        use = Use(node.version, tuple(map(bool, node.outputs)))
        attributes = {name: bound(value) for name, value in node.attributes.items()}
        call, graph = Call(self._format, node.op_type, use, inputs, attributes), self._graph.current
        _require_arguments(call)
        read: list[SDVariable] = []

        def value(variable: SDVariable) -> Array:
            read.append(variable)
            return self.folding.value(variable)

        with self._graph.names.scope(node.name or node.op_type):
            results = call.run(graph, value) if any(node.bodies) else call.declare(graph, value)
            if results is None:
                return call.defer(graph)
        self.folding.build_in([*read, *(() if any(node.bodies) else call.absorbed(results))])
        return results

    def _name(self, variable: SDVariable, name: str, source: ForeignGraph) -> SDVariable:
        graph = self._graph
        if variable in self._named:
            variable = identity.on(graph)(variable)
        self._named.add(variable)
        is_taken = self.has_declared(name)
        may_take_it = source is self._model or not (is_taken or name in self._model.names)
        if variable.graph is not graph:
            variable.label = name
        elif variable.name != name and may_take_it:
            graph.names.vacate(name)
            graph.names.rename(variable, name)
        return variable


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
