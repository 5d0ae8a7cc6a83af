"""A program whose feeds and results may each be on the host or on the GPU."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import cupy
import numpy as np
from cupy.cuda import runtime

from samediff.backends.backend import Run
from samediff.backends.caching import remember
from samediff.backends.cuda.addresses import ALIGNMENT
from samediff.backends.cuda.device import Device
from samediff.backends.interpreter import MOST_BINDINGS, Function
from samediff.backends.program import Program
from samediff.compiler.specialization import feed_context
from samediff.errors import FeedError, SameDiffError, UnsupportedOpError
from samediff.graph import arrays
from samediff.graph.dtypes import LIST, Array, DType, as_dtype, is_narrow
from samediff.graph.sizes import ceil_divide
from samediff.graph.variable import SDVariable

if TYPE_CHECKING:
    from samediff.backends.cuda.backend import CudaBackend

_MOST_PACKED_BYTES = 32 * 1024


def refuse_narrow(dtypes: Iterable[DType]) -> None:
    if (dtype := next(filter(is_narrow, dtypes), None)) is not None:
        raise UnsupportedOpError(f"the CuPy back end cannot hold {dtype}; try backend='native'")


def send(source: Array, destination: Any, device: Device) -> None:
    """Unless the source is in pinned memory, it has been read when this returns."""
    runtime.memcpyAsync(
        destination.data.ptr,
        source.ctypes.data,
        source.nbytes,
        runtime.memcpyHostToDevice,
        device.stream,
    )


class _Upload:
    """Brings feeds of fixed shapes to the device. Small ones go together, to a fixed place."""

    def __init__(self, feeds: Sequence[Array], device: Device) -> None:
        self._device = device
        on_host = [
            i for i, feed in enumerate(feeds) if isinstance(feed, np.ndarray) and feed.dtype != LIST
        ]
        self.large = [i for i in on_host if feeds[i].nbytes > _MOST_PACKED_BYTES]
        starts, self._size = {}, 0
        for i in sorted(set(on_host) - set(self.large)):
            starts[i] = ceil_divide(self._size, ALIGNMENT) * ALIGNMENT
            self._size = starts[i] + feeds[i].nbytes
        self._parcel, self._inbox = np.empty(self._size, np.uint8), cupy.empty(self._size, np.uint8)
        self._copy = (
            self._inbox.data.ptr,
            self._parcel.ctypes.data,
            self._size,
            runtime.memcpyHostToDevice,
        )
        self._small = [
            (
                i,
                np.ndarray(feeds[i].shape, feeds[i].dtype, self._parcel, start),
                cupy.ndarray(feeds[i].shape, feeds[i].dtype, self._inbox.data + start),
            )
            for i, start in starts.items()
        ]

    def __call__(self, feeds: list[Array]) -> None:
        for i, packed, arrived in self._small:
            packed[...], feeds[i] = feeds[i], arrived
        if self._size:
            runtime.memcpyAsync(*self._copy, self._device.stream)
        for i in self.large:
            send(feeds[i], placed := cupy.empty(feeds[i].shape, feeds[i].dtype), self._device)
            feeds[i] = placed


class DeviceProgram(Program):
    """Results come back as NumPy arrays unless a feed is a CuPy array."""

    _backend: CudaBackend

    def _prepare(self) -> None:
        refuse_narrow(v.dtype for v in (*self._computation.inputs, *self._computation.outputs))
        self._device = self._backend.device
        self._functions = {
            to_host: Function(attrs.evolve(self._computation, to_host=to_host), self._context)
            for to_host in (False, True)
        }
        self._function = self._functions[True]
        self._entries: dict[Hashable, tuple[_Upload, Run] | None] = {}

    def __call__(self, values: Sequence[Any]) -> Sequence[Array]:
        to_host = self._computation.to_host or cupy.ndarray not in map(type, values)
        is_borrowed = False
        feeds: list[Array] = []
        kinds: list[Any] = [to_host]
        for position, variable, dtype in self._feeds:
            value = values[position]
            kind = type(value)
            is_here = kind is np.ndarray or (
                kind is cupy.ndarray and value.data.device_id == self._device.number
            )
            if not (is_here and value.dtype == dtype and value.flags.c_contiguous):
                is_borrowed |= kind is not cupy.ndarray and arrays.is_on_gpu(value)
                value = self._converted(variable, value)
            feeds.append(value)
            kinds += type(value), value.shape
        # Taken out while in use, as a user's NumPy function may call this program again.
        entry = self._entries.pop(key := tuple(kinds), None)
        upload = entry[0] if entry else _Upload(feeds, self._device)
        upload(feeds)
        inputs = (*feeds, *self._state)
        if entry is None:
            entry = upload, self._run_for(self._functions[to_host], inputs)
            remember(self._entries, key, None, MOST_BINDINGS)
        try:
            results = entry[1](inputs)
        finally:
            self._entries[key] = entry
        if is_borrowed or (upload.large and not to_host):
            # The caller may now change another library's tensor, or an array in pinned memory.
            self._device.wait()
        return (
            [r if type(r) is np.ndarray else _fetched(r) for r in results] if to_host else results
        )

    def _converted(self, variable: SDVariable, value: Any) -> Array:
        if variable.type.element or not arrays.is_on_gpu(value):
            return super()._converted(variable, value)
        try:
            array = value if isinstance(value, cupy.ndarray) else cupy.from_dlpack(value)
            if array.size and array.data.device_id != self._device.number:
                raise FeedError(
                    f"expected an array on GPU {self._device.number}, where the graph is, "
                    f"got one on GPU {array.data.device_id}"
                )
            as_dtype(array.dtype)
            return arrays.as_dense(array, variable.dtype)
        except BufferError as error:
            raise FeedError(str(error)).within(feed_context(variable)) from None
        except SameDiffError as error:
            raise error.within(feed_context(variable)) from None


def _fetched(result: Any) -> Any:
    return [*map(_fetched, result)] if isinstance(result, list) else arrays.on_host(result)
