"""Choosing which groups of items are drawn as one box."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from samediff.viz.items import Grouping, Item, Kind, Level, Path, scope_of

FEW_BOXES = 48  # Up to here nothing is folded.
_FOLDED_BOXES = 36
_RUNS = 12
_FEW_INPUTS = 8


def fold(items: Sequence[Item], depth: int | None) -> dict[Item, Path | None]:
    """For each item, the path of the box that it is folded into, if any."""
    if depth is None and len(items) > FEW_BOXES:
        _make_runs([item for item in items if item.kind is not Kind.GRADIENT])
    _place_gradients(items)
    if depth is not None:
        return {item: item.path[:depth] if _levels(item.path) >= depth else None for item in items}
    if len(items) <= FEW_BOXES:
        return dict.fromkeys(items)
    opened = _opened(items)
    return {
        item: next((p for p in _prefixes(item.path) if p not in opened), None) for item in items
    }


def _levels(path: Path) -> int:
    return sum(level.grouping is not Grouping.GRADIENT for level in path)


def _prefixes(path: Path) -> list[Path]:
    return [path[:end] for end in range(1, len(path) + 1)]


def _entry(item: Item, scope: Path) -> Hashable:
    """What stands for the item when the scope is open, and all inside it is folded."""
    return item.path[len(scope)] if len(item.path) > len(scope) else item


def _place_gradients(items: Sequence[Item]) -> None:
    """A gradient goes with the op that it is the gradient of, wherever it was declared."""
    paths = {item.variable.node: item.path for item in items if item.kind is not Kind.GRADIENT}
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


def _opened(items: Sequence[Item]) -> set[Path]:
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
    count, order = 1, itertools.count()
    room = _FOLDED_BOXES + _RUNS * (len(sides[()]) - 1)
    waiting: list[tuple[int, int, list[Path]]] = [(0, 0, [()])]
    while waiting:
        *_, scopes = heapq.heappop(waiting)
        count += sum(len(entries[scope]) - len(sides[scope]) for scope in scopes)
        if opened and count > room:
            break
        opened.update(scopes)
        alike: dict[Hashable, list[Path]] = defaultdict(list)
        for child in (child for scope in scopes for child in children[scope]):
            name, grouping, _ = child[-1]
            alike[re.sub(r"[._]?\d+", "", name), grouping].append(child)
        for group in alike.values():
            heapq.heappush(waiting, (-max(map(sizes.__getitem__, group)), next(order), group))
    return opened


def _make_runs(items: Sequence[Item]) -> None:
    """Cut up the scope that holds most of the graph, if it has too many entries to open."""
    scope: Path = ()
    inputs = [item for item in items if item.kind is Kind.INPUT]
    if len(inputs) <= _FEW_INPUTS:
        items = [item for item in items if item.kind is not Kind.INPUT]
    half, room = len(items) / 2, _FOLDED_BOXES - min(len(inputs), _FEW_INPUTS)
    while items:
        sizes = Counter(_entry(item, scope) for item in items)
        if len(sizes) > max(room, _RUNS):
            break
        ((largest, size),) = sizes.most_common(1)
        if size <= half or not isinstance(largest, Level):
            return
        items = [item for item in items if _entry(item, scope) == largest]
        scope, room = (*scope, largest), room - len(sizes) + 1
    else:
        return
    position = {entry: i for i, entry in enumerate(sizes)}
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
