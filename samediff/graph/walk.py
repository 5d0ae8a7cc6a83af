"""Walks over a graph. None of them recurses, as graphs can be very deep."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from samediff.errors import MISFITS, SameDiffError, misfit
from samediff.graph.node import Node
from samediff.graph.variable import SDVariable

if TYPE_CHECKING:
    from samediff.graph.graph import Graph


def ancestors(
    outputs: Iterable[SDVariable], stop: Callable[[SDVariable], bool] = lambda _: False
) -> list[SDVariable]:
    """The outputs and all that they depend on, inputs first. It looks no further up than `stop`."""
    order: list[SDVariable] = []
    seen: set[SDVariable] = set()
    entered: set[Node] = set()
    stack: list[SDVariable | None] = [*outputs]  # None marks that a node's inputs are done.
    stack.reverse()
    waiting: list[SDVariable] = []
    while stack:
        variable = stack.pop()
        if variable is None:
            order.append(waiting.pop())
        elif variable not in seen:
            seen.add(variable)
            node = variable.node
            if node is None or stop(variable) or node in entered:
                order.append(variable)
            else:
                entered.add(node)
                waiting.append(variable)
                stack.append(None)
                stack += node.inputs[::-1]
    return order


def nodes_for(
    outputs: Iterable[SDVariable], stop: Callable[[SDVariable], bool] = lambda _: False
) -> list[Node]:
    """The nodes that compute the outputs from where `stop` holds, in an order that can run."""
    return list(dict.fromkeys(v.node for v in ancestors(outputs, stop) if v.node and not stop(v)))


def replay(
    graph: Graph, outputs: Sequence[SDVariable], given: dict[SDVariable, SDVariable]
) -> list[SDVariable]:
    """Declare in `graph` what computes the outputs from the keys of `given`, on its values."""
    copies = dict(given)

    def copy_of(variable: SDVariable) -> SDVariable:
        if variable not in copies:
            assert variable.stored is not None, f"{variable} must be given"
            copies[variable] = graph.literal(variable.stored)
        return copies[variable]

    for node in nodes_for(outputs, given.__contains__):
        try:
            with graph.deriving_from(node):
                results = graph.apply(node.op, [*map(copy_of, node.inputs)], node.attributes)
            pairs = list(zip(node.outputs, results, strict=True))
        except SameDiffError as error:
            raise error.plainly().at(node.declared).with_traceback(None) from None
        except MISFITS as error:
            if not node.op.is_built_in:
                raise
            raise misfit(error).at(node.declared) from None
        for original, copy in pairs:
            copies.setdefault(original, copy)
    return [*map(copy_of, outputs)]
