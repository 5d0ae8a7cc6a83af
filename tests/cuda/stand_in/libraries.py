"""cuBLAS and cuDNN as their manuals define them, on NumPy."""

import ctypes
import itertools
import types
from functools import partial

import numpy as np

from samediff.backends.cuda import libraries
from samediff.backends.cuda.device import current_device
from tests.cuda.stand_in import streams

DTYPES = [np.dtype("float32"), np.dtype("float64")]

calls = []
"""The name of each computation, with the setting that decides whether it may use TF32."""


def array_at(address, dtype, shape, strides):
    size = 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (size * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [stride * dtype.itemsize for stride in strides])


def library(**functions):
    """Like a C library, it sees only 32 bits of a plain integer, and returns 0 for success."""

    def value(argument):
        assert not isinstance(argument, int) or -(2**31) <= argument < 2**31
        return getattr(argument, "value", argument) or 0

    def in_c(function):
        return lambda *arguments: function(*map(value, arguments)) and 0

    return types.SimpleNamespace(**{name: in_c(function) for name, function in functions.items()})


class Handles(dict):
    _numbers = itertools.count(1)

    def create(self, place):
        place[0] = number = next(self._numbers)
        self[number] = types.SimpleNamespace()

    def setting(self, *names):
        def assign(handle, *values):
            copies = (list(v) if isinstance(v, ctypes.Array) else v for v in values)
            vars(self[handle]).update(zip(names, copies, strict=True))

        return assign


def cublas():
    handles = Handles()

    def matrices(transposed, rows, columns, batch, address, type, leading, step):
        assert leading >= (columns if transposed else rows)
        strides = (step, leading, 1) if transposed else (step, 1, leading)
        return array_at(address, DTYPES[type], (batch, rows, columns), strides)

    def gemm(handle, turns_a, turns_b, m, n, k, alpha, *rest):
        a, b, beta, c, (batch, compute, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        assert (alpha[0], beta[0], handles[handle].workspace % 256) == (1, 0, 0)
        assert (compute == 70) == (c[1] == 1)
        calls.append(("gemm", compute))
        a, b = matrices(turns_a, m, k, batch, *a), matrices(turns_b, k, n, batch, *b)
        c, used = matrices(False, m, n, batch, *c), (handles[handle].workspace, 0xFF, 4096)
        streams.put(
            handles[handle].stream, lambda: (ctypes.memset(*used), np.matmul(a, b, c, dtype=float))
        )

    return library(
        cublasGetStatusName=None,
        cublasCreate_v2=handles.create,
        cublasSetStream_v2=handles.setting("stream"),
        cublasSetWorkspace_v2=handles.setting("workspace", "size"),
        cublasGemmStridedBatchedEx=gemm,
    )


def convolve(result, x, w, y, geometry):
    """Computes the one of x, w and y that is named, a tap at a time."""
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in geometry.padding)])
    {"x": padded, "w": w, "y": y}[result][...] = 0
    space = "ijk"[: x.ndim - 2]
    axes = {"x": f"ngc{space}", "w": "gfc", "y": f"ngf{space}"}
    for tap in np.ndindex(w.shape[2:]):
        moves = zip(tap, geometry.dilations, geometry.strides, y.shape[2:], strict=True)
        under = padded[(..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in moves))]
        parts = {
            "x": under.reshape(len(x), geometry.groups, -1, *y.shape[2:]),
            "w": w[(..., *tap)].reshape(geometry.groups, -1, w.shape[1]),
            "y": y.reshape(len(y), geometry.groups, -1, *y.shape[2:]),
        }
        total, given = parts.pop(result), ",".join(axes[name] for name in parts)
        total += np.einsum(f"{given}->{axes[result]}", *parts.values())
    if result == "x":
        x[...] = padded[(..., *map(slice, geometry.padding, np.add(geometry.padding, x.shape[2:])))]


def cudnn():
    handles, needed = Handles(), 1000

    def tensor(handle, address):
        found = handles[handle]
        assert found.rank == len(found.shape) >= 4
        dense = [int(np.prod(found.shape[axis + 1 :])) for axis in range(found.rank)]
        return array_at(address, DTYPES[found.type], found.shape, getattr(found, "strides", dense))

    def rank_algorithms(*arguments):
        *_, count, found = arguments
        count[0], found[0].status, found[1].algorithm, found[1].is_deterministic = 2, 3000, 1, 1

    def direction(name, order):
        def run(handle, alpha, a, a_at, b, b_at, geometry, algorithm, space, size, beta, c, c_at):
            assert (alpha[0], beta[0], algorithm, size, handles[geometry].mode) == (
                1,
                0,
                1,
                needed,
                1,
            )
            calls.append((name, handles[geometry].math))
            tensors = dict(zip(order, map(tensor, (a, b, c), (a_at, b_at, c_at)), strict=True))

            def work():
                ctypes.memset(space, 0xFF, size)
                convolve(order[2], geometry=handles[geometry], **tensors)

            streams.put(handles[handle].stream, work)

        return {
            f"cudnnConvolution{name}": run,
            f"cudnnGetConvolution{name}Algorithm_v7": rank_algorithms,
            f"cudnnGetConvolution{name}WorkspaceSize": lambda *given: given[6].__setitem__(
                0, needed
            ),
        }

    kinds = "TensorDescriptor", "FilterDescriptor", "ConvolutionDescriptor"
    return library(
        cudnnGetErrorString=None,
        **{f"cudnnCreate{kind}": handles.create for kind in ("", *kinds)},
        **{f"cudnnDestroy{kind}": handles.pop for kind in kinds},
        cudnnSetStream=handles.setting("stream"),
        cudnnSetTensorNdDescriptor=handles.setting("type", "rank", "shape", "strides"),
        cudnnSetFilterNdDescriptor=handles.setting("type", "format", "rank", "shape"),
        cudnnSetConvolutionNdDescriptor=handles.setting(
            "rank", "padding", "strides", "dilations", "mode", "type"
        ),
        cudnnSetConvolutionGroupCount=handles.setting("groups"),
        cudnnSetConvolutionMathType=handles.setting("math"),
        **direction("Forward", "xwy"),
        **direction("BackwardData", "wyx"),
        **direction("BackwardFilter", "xyw"),
    )


def record_event(event, stream, flags):
    """The host may read its mail from here on, so none may come later."""
    assert (event, flags) == (current_device().delivered.ptr, 1)
    mailbox = current_device().mailbox
    streams.put(
        stream, lambda: streams.on_event.append(partial(np.array_equal, mailbox, mailbox.copy()))
    )


def install(patch):
    cudart = library(cudaGetErrorString=None, cudaEventRecordWithFlags=record_event)
    patch.setattr(libraries, "load", {"cublas": cublas(), "cudnn": cudnn(), "cudart": cudart}.get)
