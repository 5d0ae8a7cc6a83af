"""Choosing which groups of items are drawn as one box."""

from __future__ import annotations

import heapq
import itertools
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from samediff.viz.items import Grouping, Item, Kind, Level, Path, scope_of

FEW_BOXES = 48  # Up to here nothing is folded.
_FOLDED_BOXES = 24  # What folding aims at, gradients aside.
_MOST_ENTRIES = 60  # A scope that has to open is cut into runs if it has more.
_RUNS = 12
_FEW_INPUTS = 8
_NEARLY_ALL = 0.8


def fold(items: Sequence[Item], depth: int | None) -> dict[Item, Path | None]:
    """For each item, the path of the box that it is folded into, if any."""
    is_small = len(items) <= FEW_BOXES
    if depth is not None or is_small:
        _place_gradients(items)
        depth = depth or sys.maxsize
        return {item: _cut(item, depth, is_small) for item in items}
    forward = [item for item in items if item.kind is not Kind.GRADIENT]
    sides = 1 + (len(forward) < len(items))
    main = _main_scope(forward, _MOST_ENTRIES // sides)
    _place_gradients(items)
    opened = _opened(items, main, _FOLDED_BOXES * sides)
    return {i: next((p for p in _prefixes(i.path) if p not in opened), None) for i in items}


def _cut(item: Item, depth: int, is_small: bool) -> Path | None:
    levels = sum(level.grouping is not Grouping.GRADIENT for level in item.path)
    is_folded = levels >= depth or (levels < len(item.path) and not is_small)
    return item.path[:depth] if is_folded else None


def _prefixes(path: Path) -> list[Path]:
    return [path[:end] for end in range(1, len(path) + 1)]


def _entry(item: Item, scope: Path) -> Hashable:
    """What stands for the item when the scope is open, and all inside it is folded."""
    return item.path[len(scope)] if len(item.path) > len(scope) else item


def _place_gradients(items: Sequence[Item]) -> None:
    """A gradient goes with the op that it is the gradient of, wherever it was declared."""
    paths = {n.declared: i.path for i in items if i.kind is Kind.OP and (n := i.variable.node)}
    for item in items:
        node = item.variable.node
        if node is None or item.kind is not Kind.GRADIENT:
            continue
        if any(level.grouping is Grouping.BODY for level in item.path):
            continue
        name = node.source.outputs[0].name if node.source else ""
        around = paths.get(node.source, scope_of(name)) if node.source else ()
        outside = itertools.takewhile(lambda level: level.grouping is not Grouping.BODY, around)
        item.path = (*outside, Level(name.rpartition("/")[2], Grouping.GRADIENT, name))


def _opened(items: Sequence[Item], main: Path, room: int) -> set[Path]:
    """Open the largest group for as long as there is room. Numbered ones open all together."""
    entries: dict[Path, set[Hashable]] = defaultdict(set)
    sides: dict[Path, set[bool]] = defaultdict(set)
    children: dict[Path, dict[Path, None]] = defaultdict(dict)
    sizes: Counter[Path] = Counter()
    for item in items:
        is_gradient = item.kind is Kind.GRADIENT
        for scope in ((), *_prefixes(item.path)):
            entries[scope].add((is_gradient, _entry(item, scope)))
            sides[scope].add(is_gradient)
            sizes[scope] += 1
            children[scope[:-1]][scope] = None
    del children[()][()]

    opened: set[Path] = set()
    count, order = len(sides[()]), itertools.count()
    waiting: list[tuple[int, int, list[Path]]] = [(0, 0, [()])]
    while waiting:
        *_, scopes = heapq.heappop(waiting)
        count += sum(len(entries[scope]) - len(sides[scope]) for scope in scopes)
        if count > room and main[: len(scopes[0])] != scopes[0]:
            break
        opened.update(scopes)
        alike: dict[Hashable, list[Path]] = defaultdict(list)
        for child in (child for scope in scopes for child in children[scope]):
            name, grouping, _ = child[-1]
            is_main = main[: len(child)] == child
            alike[re.sub(r"[._]?\d+", "", name), grouping, is_main].append(child)
        for group in alike.values():
            heapq.heappush(waiting, (-max(map(sizes.__getitem__, group)), next(order), group))
    return opened


def _main_scope(items: Sequence[Item], room: int) -> Path:
    """The innermost that holds nearly all. If it has too many entries to open, it gets runs."""
    scope: Path = ()
    if sum(item.kind is Kind.INPUT for item in items) <= _FEW_INPUTS:
        items = [item for item in items if item.kind is not Kind.INPUT]
    least = _NEARLY_ALL * len(items)
    while items:
        sizes = Counter(_entry(item, scope) for item in items)
        if len(sizes) > max(room, _RUNS):
            _make_runs(items, scope, [*sizes])
            break
        ((largest, size),) = sizes.most_common(1)
        if size < least or not isinstance(largest, Level):
            break
        items = [item for item in items if _entry(item, scope) == largest]
        scope, room = (*scope, largest), room - len(sizes) + 1
    return scope


def _make_runs(items: Sequence[Item], scope: Path, entries: Sequence[Hashable]) -> None:
    position = {entry: i for i, entry in enumerate(entries)}
    places = {item: position[_entry(item, scope)] for item in items}
    starts = _cuts(places, len(position))
    runs = [*itertools.accumulate(i in starts for i in range(len(position)))]
    for item, place in places.items():
        item.path = (*scope, Level("", Grouping.RUN, runs[place]), *item.path[len(scope) :])


def _cuts(places: dict[Item, int], count: int) -> set[int]:
    """Places at about even distances, before which as few values as possible are still needed."""
    last_use = dict(places)
    for item, place in places.items():
        for operand in filter(places.__contains__, item.operands):
            last_use[operand] = max(last_use[operand], place)
    changes = [0] * (count + 1)
    for item, place in places.items():
        changes[place + 1] += 1
        changes[last_use[item] + 1] -= 1
    crossing, step = [*itertools.accumulate(changes)], count / _RUNS

    def best_near(even: float) -> int:
        near = range(int(even - step / 2) + 1, int(even + step / 2) + 1)
        return min(near, key=lambda place: (crossing[place], abs(place - even)))

    return {best_near(step * number) for number in range(1, _RUNS)}
