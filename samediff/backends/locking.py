"""Lets many calls read a graph's variables at once, or one training step write them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from samediff.errors import GraphError

A = TypeVar("A")
R = TypeVar("R")

_CHANGED_WITHIN = "expected no variable to be changed from within a run of its graph"


class ReadWriteLock:
    """Takes functions, as a context manager would double the cost of a small call.

    A thread that holds it, as one in a user's NumPy function does, may read again but not write.
    """

    def __init__(self) -> None:
        self._gate = threading.Lock()
        self._readers: dict[int, threading.Lock] = {}
        self._writer: int | None = None

    def reading(self, function: Callable[[A], R], argument: A) -> R:
        thread = threading.get_ident()
        if thread == self._writer or thread in self._readers:
            return function(argument)
        with (reader := threading.Lock()):
            try:
                with self._gate:
                    self._readers[thread] = reader
                return function(argument)
            finally:
                self._readers.pop(thread, None)

    def writing(self, function: Callable[[A], R], argument: A) -> R:
        thread = threading.get_ident()
        if thread == self._writer or thread in self._readers:
            raise GraphError(_CHANGED_WITHIN)
        with self._gate:
            try:
                self._writer = thread
                for reader in self._readers.copy().values():
                    with reader:
                        pass
                return function(argument)
            finally:
                self._writer = None


class Turns:
    """The lock for a device that serves one call at a time, and so needs no other."""

    def __init__(self, serving: Callable[..., Any]) -> None:
        self._serving = serving
        self._is_held = False

    def reading(self, function: Callable[[A], R], argument: A) -> R:
        result: R = self._serving(self._holding, function, argument, False)
        return result

    def writing(self, function: Callable[[A], R], argument: A) -> R:
        result: R = self._serving(self._holding, function, argument, True)
        return result

    def _holding(self, function: Callable[[A], R], argument: A, writes: bool) -> R:
        if self._is_held:
            if writes:
                raise GraphError(_CHANGED_WITHIN)
            return function(argument)
        try:
            self._is_held = True
            return function(argument)
        finally:
            self._is_held = False
