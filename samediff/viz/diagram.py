"""A graph as boxes with labels, arrows between them, and frames around them."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import attrs
import numpy as np

from samediff.autodiff.gradients import composite_gradient
from samediff.errors import ArgumentError, counted
from samediff.graph.variable import SDVariable
from samediff.summary import parameter_count
from samediff.viz.folding import FEW_BOXES, fold
from samediff.viz.items import Grouping, Item, Kind, Path

MOST_BOXES = 300
_HELD = (Kind.WEIGHT, Kind.CONSTANT)


@attrs.define(eq=False)
class Box:
    """`frames` are those around it, from the outside in. `tip` shows under the pointer."""

    kind: Kind
    title: str
    details: Sequence[str]
    tip: str
    frames: Path
    is_output: bool = False
    is_folded: bool = False


@attrs.frozen
class Arrow:
    """With `is_next_pass`, it leads back to the top of a loop."""

    tail: Box
    head: Box
    is_next_pass: bool = False

    @property
    def feeds_gradient(self) -> bool:
        return self.head.kind is Kind.GRADIENT and self.tail.kind is not Kind.GRADIENT


@attrs.frozen
class Diagram:
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]


def diagram_of(items: Sequence[Item], depth: int | None) -> Diagram:
    held = _held_by_users(items)
    inside = {item for own in held.values() for item in own}
    items = [i for i in items if i.is_output or not (i in inside or _is_operand(i))]
    groups: dict[Hashable, list[Item]] = defaultdict(list)
    folded = fold(items, depth)
    for item, path in folded.items():
        groups[item if path is None else (path, item.kind is Kind.GRADIENT)].append(item)
    if len(groups) > MOST_BOXES:
        raise ArgumentError(
            f"expected a picture of {MOST_BOXES} boxes at most, got {len(groups):,} at depth "
            f"{depth}; leave out the depth, or draw one scope or fewer outputs"
        )
    box_of: dict[Item, Box] = {}
    for members in groups.values():
        first, path = members[0], folded[members[0]]
        own = [*dict.fromkeys(value for item in members for value in held.get(item, ()))]
        if path is None or len(members) == 1:
            box = _single(first, own, first.path if path is None else path[:-1])
        else:
            box = _folded(members, own, path)
        box.is_output = any(item.is_output for item in members)
        box_of.update(dict.fromkeys(members, box))
    boxes = [*dict.fromkeys(box_of.values())]
    _drop_idle_frames(boxes)
    return Diagram(boxes, _arrows(box_of))


def _held_by_users(items: Sequence[Item]) -> dict[Item, list[Item]]:
    """The values that are named in their users' boxes. In a small graph, only plain operands."""
    is_large = sum(not _is_operand(item) for item in items) > FEW_BOXES
    return {
        item: [
            operand
            for operand in item.operands
            if operand.kind in _HELD and not operand.is_output
            if is_large or _is_operand(operand)
        ]
        for item in items
    }


def _is_operand(item: Item) -> bool:
    """Whether it is a constant that was given in place of a variable."""
    return item.kind is Kind.CONSTANT and _has_default_name(item.name, "constant")


def _has_default_name(name: str, stem: str) -> bool:
    return re.fullmatch(rf"{re.escape(stem)}(_\d+)?", name.rpartition("/")[2]) is not None


def _arrows(box_of: Mapping[Item, Box]) -> list[Arrow]:
    arrows = [
        Arrow(box_of[operand], box, is_next_pass)
        for item, box in box_of.items()
        for is_next_pass, operands in ((False, item.operands), (True, [item.next_value]))
        for operand in operands
        if operand in box_of and operand is not None and box_of[operand] is not box
    ]
    return [*dict.fromkeys(arrows)]


def _drop_idle_frames(boxes: Sequence[Box]) -> None:
    """A frame around one box says no more than its name would."""
    sizes = Counter(box.frames[:end] for box in boxes for end in range(1, len(box.frames) + 1))
    for box in boxes:
        while box.frames and sizes[box.frames] == 1 and box.frames[-1].grouping is Grouping.SCOPE:
            box.title, box.frames = f"{box.frames[-1].name}/{box.title}", box.frames[:-1]


def _frames(path: Path, kind: Kind) -> Path:
    if kind is Kind.GRADIENT:
        return path if any(level.grouping is Grouping.BODY for level in path) else ()
    return tuple(level for level in path if level.grouping is not Grouping.RUN)


def _single(item: Item, held: Sequence[Item], around: Path) -> Box:
    variable, node = item.variable, item.variable.node
    scopes = [level.name for level in item.path[len(around) :] if level.grouping is Grouping.SCOPE]
    title = "/".join([*scopes, item.name.rpartition("/")[2]])
    shapes = ", ".join(map(_shape, node.outputs if node else [variable]))
    details, tip = [shapes], f"{item.name}: {variable.type}"
    if node:
        tip += f" = {node.op.op_name}({', '.join(operand.name for operand in item.operands)})"
        if node.is_gradient and node.source:
            tip += f", for the gradient of {node.source.outputs[0].name}"
        if not _has_default_name(item.name, node.op.op_name):
            details = [node.op.op_name, shapes]
        elif node.op is composite_gradient:
            title = f"∇ {node.declared.outputs[0].name.rpartition('/')[2]}"
    if held and item.kind is not Kind.GRADIENT:
        word = "from" if item.kind is Kind.STATE else "with"
        details.append(f"{word} {', '.join(map(_value, held))}")
    return Box(item.kind, title, details, tip, _frames(around, item.kind))


def _folded(members: Sequence[Item], held: Sequence[Item], path: Path) -> Box:
    nodes = [item.variable.node for item in members if item.variable.node]
    ops = Counter(node.op.op_name for node in nodes)
    census = ", ".join(f"{count} {name}" for name, count in ops.most_common())
    name = "/".join(level.name for level in path if level.name)
    size = counted(len(nodes), "op") if nodes else counted(len(members), "variable")
    if members[0].kind is Kind.GRADIENT:
        title = f"∇ {name}" if name else "∇"
        tip = f"gradient of {name}: {census}" if name else f"gradient: {census}"
        return Box(
            Kind.GRADIENT, title, [size], tip, _frames(path[:-1], Kind.GRADIENT), is_folded=True
        )
    if count := parameter_count(item.variable for item in (*members, *held)):
        size += f", {counted(count, 'parameter')}"
    title, details = path[-1].name, [size, f"→ {_shape(members[-1].variable)}"]
    if path[-1].grouping is Grouping.RUN:
        first, last = (members[i].name.rpartition("/")[2] for i in (0, -1))
        title, details = f"{first} … {last}", [census, *details]
    frames = _frames(path[:-1], Kind.SCOPE)
    return Box(Kind.SCOPE, title, details, f"{name or title}: {census}", frames, is_folded=True)


def _shape(variable: SDVariable) -> str:
    """The dtype is named unless it is the graph's own."""
    if variable.type.element is not None or variable.shape is None:
        return str(variable.type)
    dtype = "" if variable.dtype == variable.graph.default_float else variable.dtype
    return f"{dtype}{variable.shape or ''}".replace("'", "") or "scalar"


def _value(item: Item) -> str:
    stored = item.variable.stored
    if item.kind is Kind.CONSTANT and isinstance(stored, np.ndarray) and 0 < stored.size <= 4:
        numbers = ", ".join(
            f"{n:.4g}" if isinstance(n, float) else str(n) for n in stored.ravel().tolist()
        )
        return f"[{numbers}]" if stored.ndim else numbers
    return f"{'weight' if item.kind is Kind.WEIGHT else 'constant'} {_shape(item.variable)}"
