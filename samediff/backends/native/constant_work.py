"""Work on constants alone, such as packing frozen weights, which is done once for all calls."""

from __future__ import annotations

import hashlib
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence

import attrs

from samediff.backends.native.codegen.machine import Register
from samediff.backends.native.pool import aligned_empty
from samediff.backends.native.tasks import Extent, Pointer, Task, Work
from samediff.backends.regions.buffers import Block, Buffer
from samediff.graph.dtypes import Array
from samediff.graph.node import Node
from samediff.graph.variable import SDVariable

# What is kept may be this many times as large as its sources, as decoded 4-bit weights are.
_MOST_GROWTH = 16
_FEW_BYTES = 4096


def constant_variables(inputs: Sequence[SDVariable], nodes: Sequence[Node]) -> set[SDVariable]:
    found = {variable for variable in inputs if variable.stored is not None}
    for node in nodes:
        if all(variable in found or variable.stored is not None for variable in node.inputs):
            found.update(node.outputs)
    return found


@attrs.define(eq=False)
class Kept:
    """A result. It holds the arrays whose identities are in its key, so that those stay theirs."""

    array: Array
    sources: Sequence[Array]


# Plans share them. A constant's array never changes: assigning to one gives it a new array.
_kept: weakref.WeakValueDictionary[Hashable, Kept] = weakref.WeakValueDictionary()
_keeping = threading.Lock()


def take_constant_work(
    block: Block[Work], given: Mapping[Buffer, Array], run: Callable[[Block[Work]], None]
) -> list[Kept]:
    """Run it now, if no other plan has. The rest of the block then reads the results in place."""
    tasks = _constant_tasks(block.work, given)
    block.work = [work for work in block.work if work not in tasks]
    keys, sources = _described(list(tasks), given)
    read = dict.fromkeys(p.buffer for work in block.work for p in work.pointers)
    results, missing = {}, set()
    for buffer in (buffer for buffer in read if buffer in keys and buffer not in given):
        if (kept := _kept.get(keys[buffer])) is None:
            array = aligned_empty((_bytes(buffer) // buffer.dtype.itemsize,), buffer.dtype)
            kept = Kept(array, [given[source] for source in sources[buffer]])
            missing.add(buffer)
        results[buffer], buffer.register, buffer.start = kept, Register.ZERO, kept.array.ctypes.data

    needed, work = set(missing), []
    for task in reversed(tasks):
        if any(pointer.writes and pointer.buffer in needed for pointer in task.pointers):
            needed.update(p.buffer for p in task.pointers if p.writes or p.buffer not in results)
            work.append(task)
    if work:
        run(Block([*reversed(work)]))
    with _keeping:
        _kept.update({keys[buffer]: results[buffer] for buffer in missing})
    return list(results.values())


def _bytes(buffer: Buffer) -> int:
    count = buffer.size + buffer.slack
    assert isinstance(count, int)
    return count * buffer.dtype.itemsize


def _constant_tasks(works: Sequence[Work], given: Mapping[Buffer, Array]) -> dict[Task, None]:
    """Those that touch only constants, and buffers that only such tasks write."""
    hosts = {p.buffer.storage for work in works for p in work.pointers if p.buffer.lives_in}

    def may_be_constant(pointer: Pointer) -> bool:
        buffer = pointer.buffer
        is_own = buffer.register is None and buffer.lives_in is None and buffer not in hosts
        return (buffer in given or is_own) and isinstance(buffer.size + buffer.slack, int)

    tasks: dict[Task, None] = {}
    users: dict[Buffer, list[Task]] = defaultdict(list)
    source_bytes = {buffer: _bytes(buffer) for buffer in given}
    others = []
    for work in works:
        if isinstance(work, Task) and _is_fixed(work) and all(map(may_be_constant, work.pointers)):
            read = sum(source_bytes.get(p.buffer, 0) for p in work.pointers if not p.writes)
            written = [pointer.buffer for pointer in work.pointers if pointer.writes]
            if all(_bytes(buffer) <= _MOST_GROWTH * read + _FEW_BYTES for buffer in written):
                tasks[work] = None
                source_bytes |= {buffer: min(read, _bytes(buffer)) for buffer in written}
                for pointer in work.pointers:
                    users[pointer.buffer].append(work)
                continue
        others.append(work)
    while others:
        for buffer in (pointer.buffer for pointer in others.pop().pointers if pointer.writes):
            spoiled = [task for task in dict.fromkeys(users.pop(buffer, ())) if task in tasks]
            for task in spoiled:
                del tasks[task]
            others += spoiled
    return tasks


def _is_fixed(task: Task) -> bool:
    """Also, it cannot fail, and sums in no order that the number of threads decides."""
    steps = (step for pointer in task.pointers for step in pointer.steps)
    numbers = [*_numbers(task), task.work, *steps, *(axis.extent for axis in task.axes)]
    return not task.may_stop and not task.preparations and all(isinstance(n, int) for n in numbers)


def _numbers(task: Task) -> list[object]:
    return [
        a.total if isinstance(a, Extent) else a.offset if isinstance(a, Pointer) else a
        for a in task.arguments
    ]


def _described(
    tasks: Sequence[Task], given: Mapping[Buffer, Array]
) -> tuple[dict[Buffer, Hashable], dict[Buffer, set[Buffer]]]:
    """For each buffer, a key that says how it is computed, and the constants that it is from."""
    keys: dict[Buffer, Hashable] = {buffer: id(array) for buffer, array in given.items()}
    sources = {buffer: {buffer} for buffer in given}
    for task in tasks:
        touched = [pointer.buffer for pointer in task.pointers]
        call = repr((task.kernel, _numbers(task), [(keys.get(b), _bytes(b)) for b in touched]))
        origins = set().union(*(sources.get(buffer, ()) for buffer in touched))
        for position, pointer in enumerate(task.pointers):
            if pointer.writes:
                keys[pointer.buffer] = hashlib.sha256(f"{position} {call}".encode()).digest()
                sources[pointer.buffer] = origins
    return keys, sources
