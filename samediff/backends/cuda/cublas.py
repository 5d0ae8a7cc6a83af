"""Matrix products on cuBLAS."""

from __future__ import annotations

from ctypes import c_longlong, c_size_t, c_void_p
from typing import Any, NamedTuple

import cupy

from samediff.backends.cuda import INSTALL_HINT, libraries
from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.work import Product
from samediff.backends.regions.buffers import View
from samediff.compiler.layout import runs
from samediff.errors import BackendError
from samediff.graph.dtypes import FLOAT64, Array

_WORKSPACE_BYTES = 32 * 1024 * 1024  # With less, it takes up to three times as long on an H100.
_ALLOC_FAILED = 3
_REAL_32, _REAL_64 = 0, 1
_COMPUTE_32, _COMPUTE_64, _COMPUTE_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1


class Matrices(NamedTuple):
    is_transposed: bool
    leading: int
    batch_stride: int


def matrices(view: View, sizing: Sizing) -> Matrices | None:
    """The view in the terms of cuBLAS, if it has any for it."""
    (*batch, rows, columns), (*steps, down, across) = (
        [*map(sizing, part)] for part in (view.layout.shape, view.layout.strides)
    )
    moving = [(size, step) for size, step in zip(batch, steps, strict=True) if size != 1]
    shape, strides = zip(*moving or [(1, 0)], strict=True)
    if len(runs(shape, [strides])) > 1 or strides[-1] < 0:
        return None
    if across == 1 and columns <= down <= libraries.LARGEST_INT:
        return Matrices(False, down, strides[-1])
    if down == 1 and rows <= across <= libraries.LARGEST_INT:
        return Matrices(True, across, strides[-1])
    return None


def extents(work: Product, sizing: Sizing) -> tuple[int, int, int, int]:
    """The number of products, and their rows, columns and depth."""
    *batch, rows, columns = work.result.layout.shape
    depth = work.operands[0].layout.shape[-1]
    return sizing.count(batch), sizing(rows), sizing(columns), sizing(depth)


class Cublas:
    def __init__(self) -> None:
        if (functions := libraries.load("cublas")) is None:
            raise BackendError(f"a matrix product needs cuBLAS; {INSTALL_HINT}")
        self.call = libraries.Library(functions, "cublasGetStatusName", [_ALLOC_FAILED])
        self.handle = self.call.create("cublasCreate_v2")
        self._workspaces: dict[int, Any] = {}

    def workspace(self, lane: int) -> c_void_p:
        if lane not in self._workspaces:
            self._workspaces[lane] = cupy.empty(_WORKSPACE_BYTES, "uint8")
        return c_void_p(self._workspaces[lane].data.ptr)


class Gemm:
    """Takes the addresses of the two operands' buffers, and of the result's."""

    workspace = 0  # It has one for each lane, which all graphs share.

    def __init__(
        self, cublas: Cublas, work: Product, sizing: Sizing, lane: int, allows_tf32: bool
    ) -> None:
        self._cublas, views, dtype = cublas, [*work.operands, work.result], work.result.buffer.dtype
        self._workspace = cublas.workspace(lane)
        self._extents = extents(work, sizing)
        self._matrices = [found for view in views if (found := matrices(view, sizing))]
        self._offsets = [sizing(view.layout.offset) * dtype.itemsize for view in views]
        self._factors = libraries.one_and_zero(dtype)
        self._type = _REAL_64 if dtype == FLOAT64 else _REAL_32
        self._compute = (
            _COMPUTE_64 if dtype == FLOAT64 else _COMPUTE_TF32 if allows_tf32 else _COMPUTE_32
        )

    def __call__(self, words: Array, stream: int, workspace: int) -> None:
        call, handle = self._cublas.call, self._cublas.handle
        (batch, rows, columns, depth), (one, zero) = self._extents, self._factors
        a, b, c = (
            (c_void_p(address + offset), self._type, each.leading, c_longlong(each.batch_stride))
            for address, offset, each in zip(
                words.tolist(), self._offsets, self._matrices, strict=True
            )
        )
        call("cublasSetStream_v2", handle, c_void_p(stream))
        call("cublasSetWorkspace_v2", handle, self._workspace, c_size_t(_WORKSPACE_BYTES))
        # cuBLAS reads by columns, so to it this is the product of the transposes in reverse.
        shape = (
            self._matrices[1].is_transposed,
            self._matrices[0].is_transposed,
            columns,
            rows,
            depth,
        )
        settings = batch, self._compute, _DEFAULT_ALGORITHM
        call("cublasGemmStridedBatchedEx", handle, *shape, one, *b, *a, zero, *c, *settings)
