"""Holding Ctrl-C back for the moment in which a step and its bookkeeping are half done.

The handler reads the stack, where the innermost marked function decides. So marks cost nothing.
"""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_holds: dict[CodeType, bool] = {}
pending: list[Callable[[], object]] = []


def atomic(function: F) -> F:
    """Under `holding`, Ctrl-C waits for the function. Its caller must then call `deliver`."""
    _holds[function.__code__] = True
    return function


def interruptible(function: F) -> F:
    """For what may take long inside an atomic function, and changes nothing."""
    _holds[function.__code__] = False
    return function


def deliver() -> None:
    if pending and threading.current_thread() is threading.main_thread():
        pending.pop()()


@contextlib.contextmanager
def holding() -> Iterator[None]:
    outer = signal.getsignal(signal.SIGINT)
    if not callable(outer) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        marked = frame
        while marked is not None and marked.f_code not in _holds:
            marked = marked.f_back
        pending[:] = [lambda: outer(number, frame)]
        if marked is None or not _holds[marked.f_code]:
            deliver()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, outer)
        deliver()
