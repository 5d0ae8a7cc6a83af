"""A graph as boxes with labels, arrows between them, and frames around them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

import attrs
import numpy as np

from samediff.autodiff.gradients import composite_gradient
from samediff.errors import ArgumentError, counted
from samediff.graph.variable import SDVariable
from samediff.summary import has_default_name, weights_in
from samediff.viz.folding import FEW_BOXES, fold
from samediff.viz.items import Grouping, Item, Kind, Path

MOST_BOXES = 300
_SHORT_LINE = 36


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
    items, held = _without_values(items)
    folded = fold(items, depth)
    groups: dict[Hashable, list[Item]] = defaultdict(list)
    for item, path in folded.items():
        groups[item if path is None else (path, item.kind is Kind.GRADIENT)].append(item)
    if len(groups) > MOST_BOXES:
        raise ArgumentError(
            f"expected a picture of {MOST_BOXES} boxes at most, got {len(groups):,}; "
            "give a smaller depth or none, or draw one scope or fewer outputs"
        )
    box_of: dict[Item, Box] = {}
    for members in groups.values():
        first, path = members[0], folded[members[0]]
        own = [*dict.fromkeys(value for item in members for value in held[item])]
        if path is None:
            box = _single(first, own, first.path)
        elif first.kind is Kind.GRADIENT:
            box = _folded_gradient(members, path)
        else:
            box = _folded(members, own, path) if members[1:] else _single(first, own, path[:-1])
        box.is_output = any(item.is_output for item in members)
        box_of.update(dict.fromkeys(members, box))
    boxes = [*dict.fromkeys(box_of.values())]
    _drop_idle_frames(boxes)
    return Diagram(boxes, _arrows(box_of))


def _without_values(items: Sequence[Item]) -> tuple[list[Item], dict[Item, list[Item]]]:
    """Constants that were given as operands, and in a large graph all values, get no boxes.

    It returns the other items, and the values that each of them is to name instead.
    """
    used = {operand for item in items for operand in item.operands}
    is_large = sum(not _is_operand(item) for item in items) > FEW_BOXES
    has_outputs = any(item.is_output for item in items)

    def is_hidden(item: Item) -> bool:
        if item.kind is Kind.CONSTANT and item not in used and has_outputs:
            return True  # An importer leaves those behind that became settings of ops.
        is_value = item.kind in (Kind.WEIGHT, Kind.CONSTANT)
        return _is_operand(item) or (is_value and is_large and item in used)

    hidden = {item for item in items if not item.is_output and is_hidden(item)}
    held = {i: [*filter(hidden.__contains__, i.operands)] for i in items if i not in hidden}
    return [*held], held


def _is_operand(item: Item) -> bool:
    """Whether it is a constant that was given in place of a variable."""
    return item.kind is Kind.CONSTANT and has_default_name(item.name, "constant")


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
    title = "/".join([*scopes, _last_part(item.name)])
    shapes = ", ".join(map(_shape, node.outputs if node else [variable]))
    details, tip = [shapes], f"{item.name}: {variable.type}"
    if node:
        tip += f" = {node.op.op_name}({', '.join(operand.name for operand in item.operands)})"
        if node.is_gradient and node.source:
            tip += f", for the gradient of {node.source.outputs[0].name}"
        op = node.op.op_name
        if node.op is composite_gradient:
            op = f"∇ through {_last_part(node.declared.outputs[0].name)}"
        if has_default_name(item.name, node.op.op_name):
            title = op if node.op is composite_gradient else title
        else:
            both = f"{op} → {shapes}"
            details = [both] if len(both) <= _SHORT_LINE else [op, shapes]
    if held and item.kind is not Kind.GRADIENT:
        word = "from" if item.kind is Kind.STATE else "with"
        details.append(f"{word} {', '.join(map(_value, held))}")
    return Box(item.kind, title, details, tip, _frames(around, item.kind))


def _folded(members: Sequence[Item], held: Sequence[Item], path: Path) -> Box:
    ops = sum(item.variable.node is not None for item in members)
    values = [item.variable for item in (*members, *held)]
    size = ", ".join(
        [counted(ops, "op") if ops else counted(len(members), "variable"), *weights_in(values)]
    )
    read = {operand for item in members for operand in item.operands}
    last = max(reversed(members), key=lambda item: (item.kind is Kind.OP, item not in read))
    title, details = path[-1].name, [size, f"→ {_shape(last.variable)}"]
    if path[-1].grouping is Grouping.RUN:
        title, details = _span(members[0].name, members[-1].name), [_census(members, 3), *details]
    tip = f"{_full_name(path) or title}: {_census(members)}"
    return Box(Kind.SCOPE, title, details, tip, _frames(path[:-1], Kind.SCOPE), is_folded=True)


def _folded_gradient(members: Sequence[Item], path: Path) -> Box:
    name = _full_name(path)
    if path[-1].grouping is Grouping.RUN:
        nodes = {item.variable.node.declared for item in members if item.variable.node}
        sources = sorted(nodes, key=lambda node: node.serial)
        name = _span(sources[0].outputs[0].name, sources[-1].outputs[0].name)
    size, frames = counted(len(members), "op"), _frames(path[:-1], Kind.GRADIENT)
    tip = f"gradient of {name}: {_census(members)}" if name else _census(members)
    title = f"∇ through {name}" if name else "gradient"
    return Box(Kind.GRADIENT, title, [size], tip, frames, is_folded=len(members) > 1)


def _full_name(path: Path) -> str:
    return "/".join(level.name for level in path if level.name)


def _last_part(name: str) -> str:
    return name.rpartition("/")[2]


def _span(first: str, last: str) -> str:
    return " … ".join(map(_last_part, dict.fromkeys([first, last])))


def _census(members: Sequence[Item], most: int | None = None) -> str:
    kinds = Counter(i.variable.op.op_name if i.variable.op else i.kind.value for i in members)
    shown = [f"{count} {name}" for name, count in kinds.most_common(most)]
    return ", ".join(shown + ["…"] * (len(shown) < len(kinds)))


def _shape(variable: SDVariable) -> str:
    """The dtype is named unless it is the graph's own."""
    if variable.type.element is not None or variable.shape is None:
        return str(variable.type)
    dtype = "" if variable.dtype == variable.graph.default_float else variable.dtype
    # A size that is a long formula of named ones would tell less than it takes room.
    sizes = tuple(None if isinstance(s, str) and "(" in s else s for s in variable.shape)
    return f"{dtype}{sizes or ''}".replace("'", "") or "scalar"


def _value(item: Item) -> str:
    stored = item.variable.stored
    if item.kind is Kind.CONSTANT and isinstance(stored, np.ndarray) and 0 < stored.size <= 4:
        numbers = ", ".join(
            f"{n:.4g}" if isinstance(n, float) else str(n) for n in stored.ravel().tolist()
        )
        return f"[{numbers}]" if stored.ndim else numbers
    return f"{item.kind.value} {_shape(item.variable)}"
