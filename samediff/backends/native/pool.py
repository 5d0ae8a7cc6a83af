"""The worker threads, and the entry to the native machine."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import math
import os
import sys
import threading
from collections.abc import Callable

import numpy as np

from samediff.backends.native.codegen import machine
from samediff.backends.native.codegen.machine import MAILBOX_WORDS, PoolWord
from samediff.backends.native.jit import shared_jit
from samediff.compiler.memory import ALIGNMENT
from samediff.errors import BackendError, OutOfMemoryError
from samediff.graph.dtypes import Array, DType
from samediff.threads import thread_count


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize + ALIGNMENT
    if size > sys.maxsize:  # NumPy would call it a ValueError.
        raise OutOfMemoryError(f"{size:,} bytes are too large for any memory")
    raw = np.empty(size, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % ALIGNMENT)


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _require_known_layouts() -> None:
    array = np.zeros(1)
    holder = (array,)
    item = ctypes.c_size_t.from_address(id(holder) + machine.TUPLE_ITEMS).value
    if (
        item != id(array)
        or ctypes.c_size_t.from_address(item + machine.ARRAY_DATA).value != array.ctypes.data
    ):
        raise BackendError(
            "the native back end cannot start: it does not know this Python's arrays"
        )


class Pool:
    """Python threads that serve in native code while there is work, and sleep in Python otherwise.

    Lane 0 is the caller's own. Workers start at the first call that has work for them, and end
    if `lanes` is lowered.
    """

    def __init__(self) -> None:
        _require_known_layouts()
        self.lanes = thread_count()
        self._code = shared_jit().load(machine.Machine(), machine.WORKER_ENTRY)
        self.run: Callable[[tuple[Array, ...]], int] = ctypes.CFUNCTYPE(
            ctypes.c_int64, ctypes.py_object
        )(self._code.address())
        self._serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(
            self._code.address(machine.WORKER_ENTRY)
        )
        self._words = aligned_empty((MAILBOX_WORDS * self.lanes,), np.dtype("int64"))
        self.address = self._words.ctypes.data
        self._reset()
        atexit.register(self._stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._words[:] = 0
        self._words[PoolWord.YIELD] = _yield_address()
        self._threads: list[threading.Thread] = []
        self._wakers: list[Callable[[], None]] = [
            functools.partial(self._start, lane) for lane in range(1, self.lanes)
        ]

    def wake(self) -> None:
        while self._wakers:
            try:
                waker = self._wakers.pop()
            except IndexError:  # Another caller was quicker.
                return
            waker()

    def _start(self, lane: int) -> None:
        if lane >= self.lanes:
            return
        thread = threading.Thread(
            target=self._work, args=(lane,), name=f"samediff-{lane}", daemon=True
        )
        # Where there is no room for another thread, callers take back its share.
        with contextlib.suppress(RuntimeError):
            thread.start()
            self._threads.append(thread)

    def _work(self, lane: int) -> None:
        alarm = threading.Semaphore(0)
        while lane < self.lanes:
            self._serve(self.address, lane)
            self._wakers.append(alarm.release)
            if self._words[PoolWord.STOPPING]:
                return
            alarm.acquire()

    def _stop(self) -> None:
        """No worker may be left in native code when Python frees it."""
        self._words[PoolWord.STOPPING] = 1
        if self._threads:
            self.wake()
        for thread in self._threads:
            thread.join()


@functools.cache
def shared_pool() -> Pool:
    return Pool()
