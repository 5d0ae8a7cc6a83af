"""Calling NVIDIA's libraries directly: CuPy wraps no cuDNN, and refuses cuBLAS while capturing."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from cuda import pathfinder

from samediff.errors import BackendError, DeviceMemoryError
from samediff.graph.dtypes import FLOAT64, Array, DType

LARGEST_INT = 2**31 - 1


class Call(Protocol):
    """Puts work on a stream. It takes the values of its arguments, and `workspace` bytes."""

    workspace: int

    def __call__(self, words: Array, stream: int, workspace: int) -> None: ...


def load(name: str) -> Any:
    """The shared library, from a wheel or the system, or None if it is not installed."""
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except pathfinder.DynamicLibNotFoundError:
        return None


class Library:
    """Python's integers pass as C's int, and all else has to be a ctypes value."""

    def __init__(self, functions: Any, describer: str, out_of_memory: Sequence[int]) -> None:
        self._functions, self._out_of_memory = functions, out_of_memory
        self._describe = getattr(functions, describer)
        self._describe.restype = ctypes.c_char_p

    def __call__(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._functions, name)(*arguments):
            problem = f"{name} failed with {self._describe(status).decode()}"
            if status in self._out_of_memory:
                raise DeviceMemoryError.because(problem)
            raise BackendError(problem)

    def create(self, name: str, owner: object = None) -> ctypes.c_void_p:
        """A new handle, which is destroyed along with its owner."""
        self(name, ctypes.pointer(handle := ctypes.c_void_p()))
        if owner is not None:
            weakref.finalize(owner, self, name.replace("Create", "Destroy"), handle).atexit = False
        return handle


def one_and_zero(dtype: DType) -> tuple[Any, Any]:
    """The factors for the new result and for what its memory held."""
    number = ctypes.c_double if dtype == FLOAT64 else ctypes.c_float
    return ctypes.pointer(number(1)), ctypes.pointer(number(0))
