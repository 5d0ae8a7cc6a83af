"""A graph as JSON: a list of steps, each of which gives one or more variables the next numbers."""

from __future__ import annotations

import functools
import ntpath
from collections.abc import Iterable, Mapping, Sequence

from samediff.errors import SameDiffError, UnsupportedOpError, printable
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.named import NamedGraph
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.registry import USERS_PREFIX
from samediff.graph.sizes import Expr
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.storage.safetensors import METADATA
from samediff.storage.values import Decoder, Encoder, Json, count, op_named, text

_LEAVES = {name: VariableType(name) for name in ("placeholder", "constant", "variable")}


class GraphWriter:
    """Attributes: tensors: The arrays that the JSON names."""

    def __init__(self, graph: NamedGraph) -> None:
        self._graph = graph
        self.encoder = Encoder(self._body_number)
        self.tensors: dict[str, Array] = {}
        self._tensor_names: dict[int, str] = {}
        self._body_numbers: dict[Subgraph, int] = {}
        self._bodies: list[Json] = []
        self.numbers: dict[SDVariable, int] = {}
        self._steps = self._listed([graph.draws.key], graph.variables, self.numbers)

    def tensor(self, array: Array, name: str | None = None) -> str:
        """A variable's value has the variable's name, so that other tools can read the weights."""
        if name is None and id(array) in self._tensor_names:
            return self._tensor_names[id(array)]
        key = f"#{len(self.tensors)}" if name in (None, METADATA) else str(name)
        while key != name and key in self._graph.names:
            key = f"#{key}"
        self.tensors[key], self._tensor_names[id(array)] = array, key
        return key

    def numbered(self, variables: Iterable[SDVariable]) -> list[int]:
        return [self.numbers[variable] for variable in variables]

    def document(self) -> dict[str, Json]:
        graph, declared = self._graph, self._graph.variables
        scopes = [
            [self.numbers[v], graph.further_scopes[v]]
            for v in declared
            if v in graph.further_scopes
        ]
        named_sizes = {name: self.encoder.value(size) for name, size in graph.named_sizes.items()}
        return {
            "ops": list(self.encoder.ops),
            "symbols": [symbol.name for symbol in self.encoder.symbols],
            "named_sizes": named_sizes,
            "bodies": self._bodies,
            "steps": self._steps,
            "declared": self.numbered(declared),
            "reassigned": self.numbered(v for v in declared if v in graph.reassigned),
            "built_in": self.numbered(v for v in declared if v in graph.built_in),
            "further_scopes": scopes,
            "draws": graph.draws.count,
        }

    def _body_number(self, body: Subgraph) -> int:
        if body not in self._body_numbers:
            numbers: dict[SDVariable, int] = {}
            steps = self._listed(body.parameters, body.results, numbers)
            self._body_numbers[body] = len(self._bodies)
            results = [numbers[variable] for variable in body.results]
            self._bodies.append(
                {"parameters": len(body.parameters), "steps": steps, "results": results}
            )
        return self._body_numbers[body]

    def _listed(
        self,
        parameters: Sequence[SDVariable],
        results: Sequence[SDVariable],
        numbers: dict[SDVariable, int],
    ) -> list[Json]:
        steps = [self._variable(variable) | {"kind": "placeholder"} for variable in parameters]
        numbers.update({variable: number for number, variable in enumerate(parameters)})
        total, is_given = len(parameters), set(parameters).__contains__
        # In the order of declaration, which plans follow, as far as `replace` has left that valid.
        used = sorted(ancestors(results, is_given), key=lambda v: v.node.serial if v.node else -1)
        for variable in ancestors(used, is_given):
            if variable not in numbers:
                node = variable.node
                steps.append(self._node(node, numbers) if node else self._leaf(variable))
                for output in node.outputs if node else [variable]:
                    numbers.setdefault(output, total)
                    total += 1
        return steps

    def _variable(self, variable: SDVariable) -> dict[str, Json]:
        node = variable.node
        is_copy = node and node.source and variable.graph is not self._graph
        # A body's errors name what the user declared. Folders would tell of the user's machine.
        shown = node.declared.outputs[0] if node and is_copy else variable
        origin = ntpath.basename(shown.origin)
        return {"name": shown.name, "type": self.encoder.type(variable.type), "origin": origin}

    def _leaf(self, variable: SDVariable) -> Json:
        fields = self._variable(variable) | {"kind": variable.variable_type.value}
        if variable.stored is not None:
            name = variable.name if variable.graph is self._graph else None
            fields["tensor"] = self.tensor(variable.stored, name)
        return fields

    def _node(self, node: Node, numbers: Mapping[SDVariable, int]) -> Json:
        try:
            attributes = {
                name: self.encoder.value(value) for name, value in node.attributes.items()
            }
        except SameDiffError as error:
            raise error.at(node.declared) from None
        fields: dict[str, Json] = {
            "op": self.encoder.op(node.op),
            "inputs": [numbers[variable] for variable in node.inputs],
            "attributes": attributes,
            "outputs": [*map(self._variable, node.outputs)],
        }
        if node.is_gradient:
            fields["is_gradient"] = True
        source = numbers.get(node.source.outputs[0]) if node.source else None
        return fields if source is None else fields | {"source": source}


class GraphReader:
    """Fills an empty graph. Its values are missing until `holders` have been given theirs.

    Attributes:
        holders: The variables that each tensor is the value of.
    """

    def __init__(self, graph: NamedGraph, document: Json, given: Mapping[str, AnyOp]) -> None:
        self._graph = graph
        self.holders: dict[str, list[SDVariable]] = {}
        ops = {name: given.get(name) or op_named(name) for name in document["ops"]}
        if missing := [name.removeprefix(USERS_PREFIX) for name, op in ops.items() if op is None]:
            raise UnsupportedOpError(
                f"it needs ops that are not registered: {', '.join(map(repr, missing))}; "
                "import the code that defines them before loading it"
            )
        bodies: list[Subgraph] = []
        self.decoder = Decoder(document["symbols"], {n: op for n, op in ops.items() if op}, bodies)
        with graph.child(may_plan=False) as inner:
            for body in document["bodies"]:
                found = self._listed(inner, body["steps"], [])
                bodies.append(_closed(found, count(body["parameters"]), body["results"]))
        self.variables = self._listed(graph, document["steps"][1:], [graph.draws.key])

        graph.variables = self.numbered(document["declared"])
        for variable in graph.variables:
            graph.names.require_free(variable.name)
            graph.names.add(variable)
        graph.named_sizes = {k: self.decoder.value(v) for k, v in document["named_sizes"].items()}
        if not all(isinstance(size, Expr) for size in graph.named_sizes.values()):
            raise ValueError("a named size that is not open")
        graph.reassigned = set(self.numbered(document["reassigned"]))
        graph.built_in = set(self.numbered(document["built_in"]))
        graph.further_scopes = {
            self.variables[n]: [*map(text, names)] for n, names in document["further_scopes"]
        }
        graph.draws.count = count(document["draws"])

    def numbered(self, numbers: Iterable[int]) -> list[SDVariable]:
        return [self.variables[number] for number in numbers]

    def _listed(
        self, graph: Graph, steps: Sequence[Json], found: list[SDVariable]
    ) -> list[SDVariable]:
        for step in steps:
            if "op" not in step:
                found.append(self._variable(graph, None, step))
                if found[-1].variable_type is not VariableType.PLACEHOLDER:
                    self.holders.setdefault(step["tensor"], []).append(found[-1])
                continue
            op, inputs = self.decoder.ops[step["op"]], tuple(found[n] for n in step["inputs"])
            attributes = {k: self.decoder.value(value) for k, value in step["attributes"].items()}
            if problem := op.signature.misfit(len(inputs), attributes):
                raise UnsupportedOpError(f"it was saved with another {op.op_name}: {problem}")
            source = found[step["source"]].node if "source" in step else None
            node = Node(
                op, inputs, op.signature.completed(attributes), source, "is_gradient" in step
            )
            node.outputs = tuple(
                map(functools.partial(self._variable, graph, node), step["outputs"])
            )
            if not node.outputs:
                raise ValueError("a node without results")
            found += node.outputs
        return found

    def _variable(self, graph: Graph, node: Node | None, fields: Json) -> SDVariable:
        type = self.decoder.type(fields["type"])
        made = VariableType.ARRAY if type.element is None else VariableType.SEQUENCE
        variable = SDVariable(graph, type, made if node else _LEAVES[fields["kind"]], node)
        variable.label, variable.origin = text(fields["name"]), printable(text(fields["origin"]))
        return variable


def _closed(variables: Sequence[SDVariable], given: int, results: Iterable[int]) -> Subgraph:
    parameters = [v for v in variables if v.variable_type is VariableType.PLACEHOLDER]
    if len(parameters) != given or set(parameters) != set(variables[:given]):
        raise ValueError("a body whose placeholders are not its parameters")
    return Subgraph(tuple(parameters), tuple(variables[number] for number in results))
