"""Keeping Python's garbage collector from going over a large graph again and again as it grows."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_NEVER = 2**30


@contextlib.contextmanager
def postponing_full_collections() -> Iterator[None]:
    """Young garbage is still collected, and a full collection that falls due follows afterwards."""
    young, middle, oldest = gc.get_threshold()
    if oldest == _NEVER:  # An outer use, or one on another thread, will put it back.
        yield
        return
    try:
        gc.set_threshold(young, middle, _NEVER)
        yield
    finally:
        gc.set_threshold(young, middle, oldest)
