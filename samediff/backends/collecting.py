"""Freeing the graphs that were dropped, before they pile up.

A graph is a cycle of references, so only Python's collector frees it. That goes by the number of
objects and not by their bytes, and would leave gigabytes of weights lying through a whole search.
"""

from __future__ import annotations

import contextlib
import gc
import math
import mmap
from pathlib import Path

# Filling this much takes about as long as a collection does.
_GROWTH_BETWEEN_COLLECTIONS = 2**27


def resident_bytes() -> int:
    """The memory that the process holds, or 0 on a system that does not say."""
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    return 0


class _Collector:
    def __init__(self) -> None:
        self._least = math.inf

    def __call__(self) -> None:
        now = resident_bytes()
        self._least = min(self._least, now)
        if now > self._least + _GROWTH_BETWEEN_COLLECTIONS and gc.isenabled():
            gc.collect()
            self._least = resident_bytes()


collect_if_grown = _Collector()
