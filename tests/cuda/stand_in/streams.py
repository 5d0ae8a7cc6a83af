"""Streams, which run work at once, and graphs, which run it in an awkward order that they allow."""

import ctypes
import itertools
import random
import types
import weakref

import cupy
import numpy as np
from cupy.cuda import runtime

from tests.cuda.stand_in.signatures import replace, standing_in_for

PROCESSORS = 4  # Few, so that small tensors are shared out as large ones are on a real GPU.

log = []
"""What has happened: "launch", "graph", "upload", "copy", "wait" or "wait for mail"."""

on_event = []

_numbers = itertools.count(16)
_streams, _graphs = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()


@standing_in_for(cupy.cuda.Graph)
class Graph:
    graphExec = property(id)  # noqa: N815

    def __init__(self):
        self._needs = {}
        self._shuffling = random.Random(0)
        _graphs[id(self)] = self

    def _run(self):
        log.append("graph")
        done, pending = set(), list(self._needs)
        while pending:
            # Going deep into one branch finds more missing edges than an even choice does.
            ready = [work for work in pending if self._needs[work] <= done]
            work = ready[-1] if self._shuffling.random() < 0.8 else self._shuffling.choice(ready)
            work()
            done.add(work)
            pending.remove(work)


@standing_in_for(cupy.cuda.Stream)
class Stream:
    def __init__(self, non_blocking=False):
        self.ptr, self._graph, self._last = next(_numbers), None, frozenset()
        _streams[self.ptr] = self

    def begin_capture(self):
        self._graph, self._last = Graph(), frozenset()

    def is_capturing(self):
        return self._graph is not None

    def record(self):
        return self._graph, self._last

    def wait_event(self, event):
        self._graph, self._last = event[0], self._last | event[1]

    def end_capture(self):
        graph, joined = self._graph, set(self._last)
        for work in reversed(graph._needs):
            assert work in joined, "a branch of the capture was not joined"
            joined |= graph._needs[work]
        for stream in _streams.values():
            stream._graph, stream._last = None, frozenset()
        return graph


@standing_in_for(cupy.cuda.Event)
class Event:
    def __init__(self, disable_timing):
        self.ptr = next(_numbers)

    def synchronize(self):
        log.append("wait for mail")
        assert on_event.pop()(), "mail came after the event"


def put(stream, work):
    stream = _streams.get(stream)
    if stream and stream._graph:
        stream._graph._needs[work], stream._last = stream._last, frozenset([work])
    else:
        log.append("launch")
        work()


def _send(destination, source, size, kind, stream):
    assert kind == runtime.memcpyHostToDevice
    log.append("upload")
    ctypes.memmove(destination, source, size)


class Pinned(np.ndarray):
    ptr = property(lambda self: self.ctypes.data)


def install(patch):
    assert hasattr(cupy.cuda.Device, "compute_capability")
    assert hasattr(cupy.cuda.PinnedMemoryPointer, "ptr")
    replace(patch, cupy.cuda, Device=lambda _: types.SimpleNamespace(compute_capability="90"))
    patch.setattr(cupy.cuda, "Stream", Stream)
    patch.setattr(cupy.cuda, "Event", Event)
    replace(
        patch,
        cupy.cuda,
        get_current_stream=lambda: types.SimpleNamespace(ptr=0),
        alloc_pinned_memory=lambda size: np.full(size, 0xFF, np.uint8).view(Pinned),
    )
    replace(
        patch,
        runtime,
        getDeviceCount=lambda: 1,
        getDevice=lambda: 0,
        setDevice=lambda _: None,
        deviceGetAttribute=lambda which, _: {runtime.cudaDevAttrMultiProcessorCount: PROCESSORS}[
            which
        ],
        deviceSynchronize=lambda: log.append("wait"),
        streamSynchronize=lambda _: log.append("wait"),
        memcpyAsync=_send,
        memsetAsync=lambda address, value, size, _: ctypes.memset(address, value, size),
        graphLaunch=lambda graph, _: _graphs[graph]._run(),
    )
