"""Guard pages around all memory that native code touches, so that a stray access faults.

A page guards one edge exactly, so a run has each buffer either start or end at one. Memory that
nothing has written yet is all ones, which reads as NaN.
"""

import contextlib
import ctypes
import functools
import math
import mmap
from unittest import mock

import numpy as np

from samediff.backends.native import arena, backend, constant_work, region, table
from samediff.compiler.memory import MemoryPlan
from samediff.graph import sizes

PAGE = mmap.PAGESIZE
EDGES = ["start", "end", None]  # Guards keep buffers from sharing memory, so some runs have none.
_NO_ACCESS = 0
_MOST_BYTES = 2**30

_mprotect = ctypes.CDLL(None, use_errno=True).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class TooLargeError(Exception):
    """Without sharing, the buffers would take too much memory."""


def _protect(pages, access):
    if _mprotect(pages.ctypes.data, len(pages), access):
        raise OSError(ctypes.get_errno(), "mprotect failed")


def _whole_pages(count):
    return sizes.ceil_divide(count, PAGE) * PAGE


def _pages(count, guards):
    if count > _MOST_BYTES:
        raise TooLargeError
    memory = np.frombuffer(mmap.mmap(-1, count, mmap.MAP_PRIVATE), np.uint8)
    memory[:] = 0xFF
    for offset in guards:
        _protect(memory[offset : offset + PAGE], _NO_ACCESS)
    return memory


def _room(count, edge):
    """For `count` bytes between two guards: where they start, and where the second guard does."""
    guard = PAGE + _whole_pages(count)
    return PAGE if edge == "start" else guard - count, guard


def _empty(shape, dtype, edge):
    start, guard = _room(math.prod(shape) * dtype.itemsize, edge)
    return np.ndarray(shape, dtype, _pages(guard + PAGE, [0, guard]), start)


def _read_only(array, edge):
    assert array.flags.c_contiguous
    copy = _empty(array.shape, array.dtype, edge)
    copy[...] = array
    _protect(copy.base[PAGE:-PAGE], mmap.PROT_READ)
    return copy


class _Plan(MemoryPlan):
    """Only a buffer that is written over its own input shares memory."""

    def __init__(self, lifetimes, edge):
        super().__init__(lifetimes)
        self.edge = edge

    def _choose(self, lifetime, free):
        return super()._choose(lifetime, [])

    def bind(self, values, start=0):
        self.guards = [_whole_pages(start)]
        for slot in self._slots:
            offset, guard = _room(max(sizes.evaluate(n, values) for n in slot.sizes), self.edge)
            values[slot.offset] = self.guards[-1] + offset
            self.guards.append(self.guards[-1] + guard)
        return self.guards[-1] + PAGE


class _Arena(arena.Arena):
    """Each stage has its own stretch of a lane's room, as their guards lie differently."""

    def bind(self, values, start):
        super().bind(values, start)
        room, in_a_room = 0, []
        for plan, _ in self._scratch:
            room = plan.bind(values, room)
            in_a_room += plan.guards
        values[self._room_bytes], first = room, values[self._rooms]
        lanes = max((values[count] for _, count in self._scratch), default=0)
        in_rooms = [first + lane * room + guard for lane in range(lanes) for guard in in_a_room]
        self.guards, self.size = [*self._plan.guards, *in_rooms], first + lanes * room
        return self.size


def _new_arena(table, size, guards=None):
    memory = _pages(size, guards or table._arena.guards)
    memory[: table.header_bytes] = 0
    return memory


class _Region(region.Region):
    def __init__(self, computation, edge):
        super().__init__(computation)
        self._is_updated = [variable in computation.updates for variable in computation.inputs]
        self._edge = edge

    def bind(self, values):
        run = super().bind(values)
        size, guards = self._table._arena.size, self._table._arena.guards

        def guarded_run(arrays):
            self._arenas[:] = [_new_arena(self._table, size, guards)]
            pairs = zip(arrays, self._is_updated, strict=True)
            return run(tuple(a if updated else _read_only(a, self._edge) for a, updated in pairs))

        return guarded_run


@contextlib.contextmanager
def guarded(edge):
    """Guards the graphs that are made and run meanwhile: feeds, variables, outputs and arenas."""
    if edge is None:
        yield
        return
    empty = functools.partial(_empty, edge=edge)
    with (
        mock.patch.multiple(arena, MemoryPlan=functools.partial(_Plan, edge=edge), LANE_GAP=0),
        mock.patch.multiple(table, Arena=_Arena),
        mock.patch.multiple(region, aligned_empty=empty, _new_arena=_new_arena, _LEAST_ALIGNED=0),
        mock.patch.multiple(constant_work, aligned_empty=empty),
        mock.patch.multiple(
            backend, aligned_empty=empty, Region=functools.partial(_Region, edge=edge)
        ),
    ):
        yield
