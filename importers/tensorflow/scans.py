"""Loops that count their passes and only fill their lists, as scans.

Recurrent layers, `tf.map_fn` and `tf.scan` are such loops. As scans they hold no lists, so they
are compiled as a whole, and their gradients need no second run.
"""

from __future__ import annotations

from collections import defaultdict

import attrs

from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.lists import GROWS
from samediff.importers.tensorflow.nodes import Index, all_nodes, make, with_bodies
from samediff.importers.tensorflow.values import Tensors, dtype_name

_STACKING = {"TensorListStack", "TensorListGather", "TensorListLength"}


def with_scans(graph: ForeignGraph) -> ForeignGraph:
    """The graph must be pruned, so that no list seems to have a use that it has not."""
    return _Scans(graph).convert(graph)


class _Scans:
    def __init__(self, graph: ForeignGraph) -> None:
        self._index = Index(graph)
        self._users: defaultdict[str, list[str]] = defaultdict(list)
        uses = [(name, "result") for name in graph.outputs]
        for node in all_nodes(graph):
            uses += [(name, "result") for body in node.bodies for name in body.outputs]
            uses += [(name, node.op_type) for name in node.inputs if node.op_type != "Identity"]
        for name, user in uses:
            self._users[self._index.origin(name)].append(user)

    def convert(self, graph: ForeignGraph) -> ForeignGraph:
        nodes = []
        for original in graph.nodes:
            node = with_bodies(original, self.convert)
            nodes += (node.op_type == "While" and self._scan(node)) or [node]
        return attrs.evolve(graph, nodes=nodes)

    def _is_integer(self, name: str, number: int) -> bool:
        node = self._index.maker(name, "Const")
        if node is None or node.attributes["value"].tensor_shape.dim:
            return False
        value = node.attributes["value"]
        is_integer = dtype_name(value.dtype) in ("DT_INT32", "DT_INT64")
        return is_integer and Tensors().read(value).item() == number

    def _counters(self, loop: ForeignNode, body: ForeignGraph) -> dict[str, str]:
        """The carried values that go up by one, each with its first value."""
        found: dict[str, str] = {}
        for name, first, later in zip(body.inputs, loop.inputs, body.outputs, strict=True):
            step = self._index.maker(later, "Add", "AddV2")
            if step and len(step.inputs) == 2 and self._is_integer(step.inputs[1], 1):
                found |= {name: first} if self._index.origin(step.inputs[0]) == name else {}
        return found

    def _bounds(self, cond: ForeignGraph, counters: dict[str, str]) -> list[str] | None:
        """A start and a limit for each counter, if the condition only compares those."""
        bounds, pending, seen = [], list(cond.outputs), set()
        while pending:
            node = self._index.maker(pending.pop(), "LogicalAnd", "Less")
            if node is None or len(node.inputs) != 2 or node in seen:
                return None
            seen.add(node)
            counter, limit = map(self._index.origin, node.inputs)
            if node.op_type == "LogicalAnd":
                pending += node.inputs
            elif counter in counters and limit not in cond.names:
                bounds += [counters[counter], limit]
            else:
                return None
        return bounds

    def _only_write(self, name: str, later: str, last: str) -> ForeignNode | None:
        """The one thing that a pass does with a list, if that is a write and it is then stacked."""
        write = self._index.maker(later, "TensorListSetItem")
        is_only = (
            write is not None
            and len(write.inputs) == 3
            and self._index.origin(write.inputs[0]) == name
            and (self._users[name], self._users[write.outputs[0]]) == ([write.op_type], ["result"])
            and _STACKING.issuperset(self._users[last])
        )
        return write if is_only else None

    def _scan(self, loop: ForeignNode) -> list[ForeignNode] | None:
        index, (cond, body) = self._index, loop.bodies
        counters = self._counters(loop, body)
        if (bounds := self._bounds(cond, counters)) is None:
            return None
        positions = {name for name, first in counters.items() if self._is_integer(first, 0)}
        passes = f"{loop.name}/passes"
        carried, stacked, after = [], {}, []
        for row in zip(loop.inputs, body.inputs, body.outputs, loop.outputs, strict=True):
            first, name, later, last = row
            new = index.maker(first, "TensorListReserve", "_Array")
            write = self._only_write(name, later, last)
            if not (new and new.inputs and write):
                carried.append(row)
                continue
            _, position, item = write.inputs
            grows, size, rows = write.attributes.get(GROWS, False), new.inputs[-1], f"{last}/rows"
            if index.origin(position) in positions:
                after.append(make("_ArrayOfFirstRows", last, [rows, size], grows=grows))
            elif grows:
                carried.append(row)
                continue
            else:
                stacked[f"{last}/positions"] = position
                after.append(make("_ArrayOfRows", last, [rows, f"{last}/positions", size]))
            stacked[rows] = item
        if not stacked:
            return None

        before, scanned = [make("_Passes", passes, bounds)], {f"{passes}/one": passes}
        nodes = []
        for node in body.nodes:
            if source := self._read_tensor(node, body, positions):
                rows = scanned[node.outputs[0]] = f"{node.name}/rows"
                before.append(make("_FirstRows", rows, [source, passes]))
            else:
                nodes.append(node)
        firsts, names, laters, lasts = zip(*carried, strict=True)
        step = ForeignGraph((*names, *scanned), (*laters, *stacked.values()), nodes)
        inputs, outputs = (*firsts, *scanned.values()), (*lasts, *stacked)
        attributes = {"bodies": (step,), "carried": len(carried)}
        return [*before, ForeignNode("_Scan", loop.name, inputs, outputs, attributes), *after]

    def _read_tensor(self, node: ForeignNode, body: ForeignGraph, positions: set[str]) -> str:
        """The tensor from outside whose row the node reads at the pass's own position, if any."""
        if node.op_type != "TensorListGetItem" or len(node.inputs) < 2:
            return ""
        source, position = map(self._index.origin, node.inputs[:2])
        is_tensor = self._index.maker(source, "TensorListFromTensor", "_ArrayOfRows")
        return source if is_tensor and source not in body.names and position in positions else ""
