"""Convolutions on cuDNN."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import c_float, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

from samediff.backends.cuda import libraries
from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.work import Convolution
from samediff.compiler.layout import Layout
from samediff.errors import BackendError
from samediff.graph.dtypes import FLOAT64, Array

_MOST_WORKSPACE = 256 * 1024 * 1024
_MOST_ALGORITHMS = 16
_DEVICE_ALLOCATION_FAILED = 4004
_FLOAT, _DOUBLE = 0, 1
_NCHW, _CROSS_CORRELATION = 0, 1
_DEFAULT_MATH, _FMA_MATH = 0, 3


class _Direction(NamedTuple):
    name: str
    operands: tuple[int, int]  # Among (input, kernel, output), in the order that cuDNN takes them.


_DIRECTIONS = (
    _Direction("ConvolutionBackwardData", (1, 2)),
    _Direction("ConvolutionBackwardFilter", (0, 2)),
    _Direction("ConvolutionForward", (0, 1)),
)


class Candidate(ctypes.Structure):
    _fields_ = (
        ("algorithm", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("is_deterministic", c_int),
        ("math", c_int),
        ("reserved", c_int * 3),
    )


class Cudnn:
    def __init__(self, functions: Any) -> None:
        self.call = libraries.Library(functions, "cudnnGetErrorString", [_DEVICE_ALLOCATION_FAILED])
        self._handles: dict[int, c_void_p] = {}

    def handle(self, lane: int) -> c_void_p:
        """A handle has resources of its own, which calls that run side by side must not share."""
        if lane not in self._handles:
            self._handles[lane] = self.call.create("cudnnCreate")
        return self._handles[lane]

    @classmethod
    def if_installed(cls) -> Cudnn | None:
        functions = libraries.load("cudnn")
        return None if functions is None else cls(functions)


def _ints(numbers: Sequence[Any]) -> Any:
    return (c_int * len(numbers))(*numbers)


class Convolve:
    """Takes the addresses of the input, the kernel and the output.

    The algorithm comes from heuristics, not from timing, so that each run gives the same bits.
    """

    def __init__(
        self, cudnn: Cudnn, work: Convolution, sizing: Sizing, lane: int, allows_tf32: bool
    ) -> None:
        if (
            largest := max(sizing(view.buffer.size) for view in work.tensors)
        ) > libraries.LARGEST_INT:
            raise BackendError(
                f"cuDNN takes fewer than 2**31 elements, got {largest}; use a smaller batch"
            )
        self._handle = cudnn.handle(lane)
        self._cudnn = cudnn
        self._direction = _DIRECTIONS[work.computed]
        self._result = work.computed
        call, geometry, dtype = cudnn.call, work.geometry, work.result.buffer.dtype
        self._factors = libraries.one_and_zero(dtype)
        number = _DOUBLE if dtype == FLOAT64 else _FLOAT
        missing = max(2 - len(geometry.strides), 0)  # cuDNN has no convolution along one axis.

        self._tensors = []
        for role, view in enumerate(work.tensors):
            shape = [*map(sizing, view.layout.shape), *[1] * missing]
            if role == 1:
                tensor = call.create("cudnnCreateFilterDescriptor", self)
                call("cudnnSetFilterNdDescriptor", tensor, number, _NCHW, len(shape), _ints(shape))
            else:
                tensor = call.create("cudnnCreateTensorDescriptor", self)
                strides = Layout.dense(shape).strides
                call(
                    "cudnnSetTensorNdDescriptor",
                    tensor,
                    number,
                    len(shape),
                    _ints(shape),
                    _ints(strides),
                )
            self._tensors.append(tensor)

        self._geometry = call.create("cudnnCreateConvolutionDescriptor", self)
        moves = (geometry.padding, 0), (geometry.strides, 1), (geometry.dilations, 1)
        arrays = [_ints([*numbers, *[usual] * missing]) for numbers, usual in moves]
        call(
            "cudnnSetConvolutionNdDescriptor",
            self._geometry,
            len(arrays[0]),
            *arrays,
            _CROSS_CORRELATION,
            number,
        )
        call("cudnnSetConvolutionGroupCount", self._geometry, geometry.groups)
        call(
            "cudnnSetConvolutionMathType",
            self._geometry,
            _DEFAULT_MATH if allows_tf32 else _FMA_MATH,
        )
        self._algorithm, self.workspace = self._choose()

    def _choose(self) -> tuple[int, int]:
        call, name = self._cudnn.call, self._direction.name
        operands = (self._tensors[role] for role in self._direction.operands)
        problem = self._handle, *operands, self._geometry, self._tensors[self._result]
        count, found = c_int(), (Candidate * _MOST_ALGORITHMS)()
        call(f"cudnnGet{name}Algorithm_v7", *problem, len(found), ctypes.pointer(count), found)
        usable = [candidate for candidate in found[: count.value] if not candidate.status]
        if not usable:
            raise BackendError("cuDNN has no algorithm for this convolution; try a smaller batch")
        best = min(usable, key=lambda c: (max(c.memory, _MOST_WORKSPACE), not c.is_deterministic))
        call(
            f"cudnnGet{name}WorkspaceSize",
            *problem,
            best.algorithm,
            ctypes.pointer(size := c_size_t()),
        )
        return best.algorithm, size.value

    def __call__(self, words: Array, stream: int, workspace: int) -> None:
        call, handle, (one, zero) = self._cudnn.call, self._handle, self._factors
        roles = *self._direction.operands, self._result
        a, b, result = ((self._tensors[role], c_void_p(int(words[role]))) for role in roles)
        how = self._geometry, self._algorithm, c_void_p(workspace), c_size_t(self.workspace)
        call("cudnnSetStream", handle, c_void_p(stream))
        call(f"cudnn{self._direction.name}", handle, one, *a, *b, *how, zero, *result)
