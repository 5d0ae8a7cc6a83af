"""Which nodes use a variable. Nodes point only at their inputs, so this is worked out on demand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from samediff.graph.node import Node
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for


class Users:
    """An index of a graph's nodes, with which a change costs only as much as it touches.

    Each node has a depth that is no less than those of its inputs. So a search for what depends
    on a variable can leave out all that is less deep.
    """

    def __init__(self) -> None:
        self._users: dict[SDVariable, dict[Node, None]] = defaultdict(dict)
        self._depths: dict[Node | None, int] = {None: 0}
        self._count = 0
        self._last: SDVariable | None = None

    def fits(self, variables: Sequence[SDVariable]) -> bool:
        """Whether none has been dropped of the variables that it has seen."""
        return self._count == 0 or (
            self._count <= len(variables) and variables[self._count - 1] is self._last
        )

    def catch_up(self, variables: Sequence[SDVariable]) -> None:
        depths = self._depths
        for node in nodes_for(variables[self._count :], lambda variable: variable.node in depths):
            depths[node] = 1 + max((depths[v.node] for v in node.inputs), default=0)
            for variable in node.inputs:
                self._users[variable][node] = None
        self._count, self._last = len(variables), variables[-1]

    def between(self, old: SDVariable, new: SDVariable) -> list[Node]:
        """Ancestors of `new`, among them all that depend on `old`."""
        least = min((self._depths[node] for node in self._users[old]), default=None)
        if least is None:
            return []
        return nodes_for([new], lambda v: v is old or self._depths[v.node] < least)

    def of(self, variable: SDVariable) -> list[Node]:
        return list(self._users[variable])

    def downstream(self, nodes: Iterable[Node]) -> list[Node]:
        """The nodes and all that depend on them, in an order that can run."""
        found = list(nodes)
        seen = set(found)
        for node in found:
            for output in node.outputs:
                further = [user for user in self._users[output] if user not in seen]
                seen.update(further)
                found += further
        return nodes_for((v for node in found for v in node.outputs), lambda v: v.node not in seen)

    def move(self, nodes: Sequence[Node], old: SDVariable, new: SDVariable) -> None:
        """Note that the nodes use `new` now, in place of `old`."""
        depths = self._depths
        least = min((depths[node] for node in nodes), default=depths[new.node])
        for ancestor in nodes_for([new], lambda variable: depths[variable.node] <= least):
            depths[ancestor] = least
        for node in nodes:
            del self._users[old][node]
            self._users[new][node] = None
