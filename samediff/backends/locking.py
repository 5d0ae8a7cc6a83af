"""Lets many calls read a graph's variables at once, or one training step write them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TypeVar

A = TypeVar("A")
R = TypeVar("R")


class ReadWriteLock:
    """Takes functions, as a context manager would double the cost of a small call."""

    def __init__(self) -> None:
        self._gate = threading.Lock()
        self._readers: set[threading.Lock] = set()

    def reading(self, function: Callable[[A], R], argument: A) -> R:
        with (reader := threading.Lock()):
            try:
                with self._gate:
                    self._readers.add(reader)
                return function(argument)
            finally:
                self._readers.discard(reader)

    def writing(self, function: Callable[[A], R], argument: A) -> R:
        with self._gate:
            for reader in tuple(self._readers):
                with reader:
                    pass
            return function(argument)
