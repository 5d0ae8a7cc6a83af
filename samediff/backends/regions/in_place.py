"""Writing new values over old ones, as soon as nothing else needs those."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import TYPE_CHECKING

from samediff.backends.regions.buffers import Buffer, View, W, Work
from samediff.backends.regions.loops import Loop

if TYPE_CHECKING:
    from samediff.backends.regions.builder import Builder


def update(builder: Builder[W], new_values: Mapping[Buffer, View]) -> None:
    """Make each buffer's contents end up in the dense view that it maps to.

    The work that computes a value writes it there directly, if all readers of the old value can go
    first, and where the builder `protects` also all that may stop the run. Otherwise it is copied
    at the end.
    """
    block, protects = builder.block, builder.protects
    writers: dict[Buffer, list[W]] = defaultdict(list)
    readers: dict[Buffer, list[W]] = defaultdict(list)
    late: dict[W, int] = {}
    tainted: set[Buffer] = set()
    for work in block.work:
        written = {pointer.buffer for pointer in work.pointers if pointer.writes}
        touched = {pointer.buffer for pointer in work.pointers}
        if not new_values.keys().isdisjoint(written) or not tainted.isdisjoint(touched):
            late[work] = len(late)
            tainted |= written
        for buffer in touched:
            (writers if buffer in written else readers)[buffer].append(work)

    can_wait = not protects or not any(work.may_stop for work in late)
    copies: list[W] = []
    for new, destination in new_values.items():
        (writer, *others), old = writers[new], destination.buffer
        is_last_reader = all(late.get(reader, -1) <= late[writer] for reader in readers[old])
        is_safe = can_wait and builder.can_hold_back(writer)
        if is_safe and not others and is_last_reader and _may_overwrite(writer, old, new):
            new.lives_in = old
        else:
            copies += builder.work_for(Loop.copying(View(new, destination.layout), destination))
    block.work = [*(work for work in block.work if work not in late), *late, *copies]
    block.protected.update(view.buffer for view in new_values.values() if protects)


def _may_overwrite(writer: Work, old: Buffer, new: Buffer) -> bool:
    safe = {id(read) for read, written in writer.overwritable if written.buffer is new}
    return all(id(pointer) in safe for pointer in writer.pointers if pointer.buffer is old)
