"""What there is to draw: ops, inputs and weights, each in its scope, with bodies laid open."""

from __future__ import annotations

import enum
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import attrs

from samediff.errors import VariableNotFoundError, suggest
from samediff.graph.node import Node
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import as_integer
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.ops.control.loops import while_op
from samediff.summary import without_keys

_MOST_LEVELS = 12
_MOST_ITEMS_WITH_BODIES = 2000  # Shared bodies that nest would multiply without end.


class Kind(enum.Enum):
    INPUT = "input"
    WEIGHT = "variable"
    CONSTANT = "constant"
    OP = "op"
    STATE = "state"
    SCOPE = "scope"
    GRADIENT = "gradient"


class Grouping(enum.Enum):
    SCOPE = enum.auto()
    BODY = enum.auto()
    RUN = enum.auto()
    """Neighbours that no scope holds together."""
    GRADIENT = enum.auto()
    """The ops that make up the gradient of one op."""


class Level(NamedTuple):
    """One step of a path. `key` tells apart those of one name."""

    name: str
    grouping: Grouping = Grouping.SCOPE
    key: object = None


Path: TypeAlias = tuple[Level, ...]


@attrs.define(eq=False, repr=False)
class Item:
    """One op, by its first result, or one variable that no op computes.

    Attributes:
        operands: What it reads. A loop's state also reads `next_value`, after the first pass.
    """

    variable: SDVariable
    kind: Kind
    name: str
    path: Path
    operands: list[Item] = attrs.Factory(list)
    next_value: Item | None = None
    is_output: bool = False


class _Body(NamedTuple):
    owner: Item
    label: str
    subgraph: Subgraph
    arguments: Sequence[Item | None]


_KINDS = {
    VariableType.PLACEHOLDER: Kind.INPUT,
    VariableType.VARIABLE: Kind.WEIGHT,
    VariableType.CONSTANT: Kind.CONSTANT,
}


def scope_of(name: str) -> Path:
    return tuple(map(Level, filter(None, name.split("/", _MOST_LEVELS)[:-1])))


def items_for(
    variables: Sequence[SDVariable], outputs: Sequence[SDVariable], key: SDVariable
) -> list[Item]:
    """The variables and what they depend on. Random keys are left out."""
    computed_first = sorted(variables, key=lambda variable: variable.node is None)
    found: dict[SDVariable, Item | None] = {}
    bodies: deque[_Body] = deque()
    items = [*_items(without_keys(ancestors(computed_first), key), (), found, bodies)]
    scopes = {item.path for item in items}
    for item in items:  # TensorFlow's parts of an op lie in a scope that has the op's name.
        if item.variable.node and (own := scope_of(f"{item.name}/")) in scopes:
            item.path = own
    for item in filter(None, map(found.get, outputs)):
        item.is_output = True
    while bodies and len(items) < _MOST_ITEMS_WITH_BODIES:
        owner = bodies[0].owner
        while bodies and bodies[0].owner is owner:
            items += _opened(bodies.popleft(), bodies)
    return items


def _items(
    variables: Sequence[SDVariable],
    around: Path,
    found: dict[SDVariable, Item | None],
    bodies: deque[_Body],
) -> Iterator[Item]:
    for variable in variables:
        if variable in found:
            continue
        if (node := variable.node) is None:
            path = around or scope_of(variable.name)
            found[variable] = item = Item(
                variable, _KINDS[variable.variable_type], variable.name, path
            )
            yield item
            continue
        is_copy = around and not node.is_gradient
        name = (node.declared if is_copy else node).outputs[0].name
        operands = [*map(found.get, node.inputs)]
        kind = Kind.GRADIENT if node.is_gradient else Kind.OP
        path = around or scope_of(name)
        item = Item(node.outputs[0], kind, name, path, [*filter(None, operands)])
        found.update(dict.fromkeys(node.outputs, item))
        if not node.is_gradient:
            bodies += _bodies(item, node, operands)
        yield item


def _bodies(item: Item, node: Node, operands: Sequence[Item | None]) -> list[_Body]:
    """A body's parameters are the last operands. One before them decides whether it runs."""
    subgraphs = {n: body for n, body in node.attributes.items() if isinstance(body, Subgraph)}
    return [
        _Body(item, name, body, operands[len(operands) - len(body.parameters) :])
        for name, body in subgraphs.items()
    ]


def _opened(body: _Body, bodies: deque[_Body]) -> list[Item]:
    """The body's items. Its owner moves in with them, and takes its results."""
    owner, subgraph, node = body.owner, body.subgraph, body.owner.variable.node
    assert node is not None
    level = Level(owner.name.rpartition("/")[2], Grouping.BODY, owner)
    if owner.path[-1:] != (level,):
        owner.path += (level,)
        deciding = len(node.inputs) - len(subgraph.parameters) + (node.op is while_op)
        del owner.operands[deciding:]
    path = owner.path if body.label == "body" else (*owner.path, Level(body.label, Grouping.BODY))
    found = dict(zip(subgraph.parameters, body.arguments, strict=False))
    roles = _roles(node, subgraph)
    results = dict(enumerate(subgraph.results))
    if node.op is while_op:  # The count of passes is there for the gradient.
        results.pop(1, None)
    used = ancestors([*results.values()])
    states, is_used = {}, set(used).__contains__
    for position, parameter in enumerate(subgraph.parameters):
        if position in roles and is_used(parameter) and (start := found.get(parameter)):
            states[position] = Item(parameter, Kind.STATE, roles[position], path, [start])
            found[parameter] = states[position]
    items = [*states.values(), *_items(used, path, found, bodies)]
    for position, state in states.items():
        if state.name == "state" and position in results:
            state.next_value = found.get(results[position])
    owner.operands += filter(None, map(found.get, results.values()))
    return items


def _roles(node: Node, body: Subgraph) -> dict[int, str]:
    """What the parameters that change from pass to pass are called, by position."""
    carried, scanned = (as_integer(node.attributes.get(n, 0), n) for n in ("carried", "scanned"))
    carried = len(body.results) if node.op is while_op else carried
    changing = range(min(carried + scanned, len(body.parameters)))
    return {position: "state" if position < carried else "row" for position in changing}


def within(items: Sequence[Item], scope: str) -> list[Item]:
    """The ops of a scope and the values in it, with what they read from outside as inputs."""
    prefix = scope_of(f"{scope}/")
    inside = [i for i in items if i.path[: len(prefix)] == prefix and i.kind is not Kind.GRADIENT]
    if not inside:
        scopes = {"/".join(level.name for level in item.path) for item in items}
        raise VariableNotFoundError(f"nothing is in the scope {scope!r}{suggest(scope, scopes)}")
    members = set(inside)
    read = {operand: None for item in inside for operand in item.operands if operand not in members}
    for item in items:
        if item not in members and item.kind is not Kind.GRADIENT:
            for operand in filter(members.__contains__, item.operands):
                operand.is_output = True
    for item in inside:
        item.path = item.path[len(prefix) :]
    for item in read:
        item.path, item.operands, item.is_output = (), [], False
        item.kind = Kind.INPUT if item.variable.node else item.kind
    return [*read, *inside]
