"""One GPU, on which calls take turns."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from ctypes import c_void_p
from typing import Any, TypeVar

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from samediff.backends.cuda import INSTALL_HINT, libraries
from samediff.backends.cuda.compiling import Compiler
from samediff.backends.cuda.cublas import Cublas
from samediff.backends.cuda.cudnn import Cudnn
from samediff.errors import BackendError, DeviceMemoryError
from samediff.graph.dtypes import Array
from samediff.launcher import launched_ranks, local_rank

R = TypeVar("R")

LANES = 9
MAILBOX_BYTES = 64 * 1024
REPORT_BYTES = 16

_OUT_OF_MEMORY = 2  # The same number in the runtime's and the driver's errors.
_RECORD_EXTERNAL = 1
_SEVERAL = object()


class Device:
    """What all graphs on it share.

    Attributes:
        stream: The address of the caller's stream, on which all work goes.
        lanes: The streams on which graphs are captured.
        mailbox: Host memory that kernels write to: the report of a failed check, then results.
        failed: An integer on the device that is set once a check has failed.
        delivered: The event by which a graph says that its mail is complete.
    """

    def __init__(self, number: int) -> None:
        self.number, self.stream = number, 0
        self.processors: int = runtime.deviceGetAttribute(
            runtime.cudaDevAttrMultiProcessorCount, number
        )
        self.compiler = Compiler(int(cupy.cuda.Device(number).compute_capability))
        self.lanes = [cupy.cuda.Stream(non_blocking=True) for _ in range(LANES)]
        self._pinned = cupy.cuda.alloc_pinned_memory(MAILBOX_BYTES)
        self.mailbox: Array = np.frombuffer(self._pinned, np.uint8, MAILBOX_BYTES)
        self.mailbox_address: int = self._pinned.ptr
        self.failed = cupy.empty((), np.int32)
        self._report = self.mailbox[:REPORT_BYTES].view(np.int64).data
        self.delivered = cupy.cuda.Event(disable_timing=True)
        self._is_clear = False
        self._lock = threading.RLock()
        self._only_queue: object = None

    @functools.cached_property
    def cublas(self) -> Cublas:
        return Cublas()

    @functools.cached_property
    def cudnn(self) -> Cudnn | None:
        return Cudnn.if_installed()

    @functools.cached_property
    def _runtime(self) -> libraries.Library:
        if (functions := libraries.load("cudart")) is None:
            raise BackendError(f"replaying a step needs CUDA's runtime library; {INSTALL_HINT}")
        return libraries.Library(functions, "cudaGetErrorString", [_OUT_OF_MEMORY])

    def capture_delivery(self, stream: int) -> None:
        """CuPy can record events only for a graph's own use."""
        event = c_void_p(self.delivered.ptr)
        self._runtime("cudaEventRecordWithFlags", event, c_void_p(stream), _RECORD_EXTERNAL)

    def serving(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call the function once it is this thread's turn."""
        with self._lock:
            outer = self.stream
            try:
                if runtime.getDevice() != self.number:
                    with cupy.cuda.Device(self.number):
                        return self.serving(function, *arguments)
                stream = cupy.cuda.get_current_stream()
                self.stream = stream.ptr
                queue = stream, self.stream == runtime.streamPerThread and threading.get_ident()
                if queue == self._only_queue:
                    return function(*arguments)
                return self._serve_another(queue, function, arguments)
            except cupy.cuda.memory.OutOfMemoryError as error:
                raise DeviceMemoryError.because(error) from None
            except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
                if error.status == _OUT_OF_MEMORY:
                    raise DeviceMemoryError.because(error) from None
                raise BackendError(f"CUDA failed on GPU {self.number}: {error}") from error
            finally:
                self.stream = outer

    def _serve_another(self, queue: object, function: Callable[..., R], arguments: Any) -> R:
        """Only within a stream is work in order, so with several, none may be left running."""
        if self._only_queue is None:
            self._only_queue = queue
            return function(*arguments)
        if self._only_queue is not _SEVERAL:
            runtime.deviceSynchronize()
            self._only_queue = _SEVERAL
        try:
            return function(*arguments)
        finally:
            self.wait()

    def wait(self) -> None:
        runtime.streamSynchronize(self.stream)

    def expect_report(self) -> None:
        """Call it before work that has checks."""
        if not self._is_clear:  # The last such work failed, or was interrupted.
            runtime.memsetAsync(self.failed.data.ptr, 0, self.failed.nbytes, self.stream)
            self.wait()
            self._report[0] = 0
        self._is_clear = False

    def failed_check(self) -> int:
        """After waiting: the number of the check that failed, or 0."""
        number = self._report[0]
        self._is_clear = not number
        return number


@functools.cache
def _device(number: int) -> Device:
    return Device(number)


_starting = threading.Lock()


def current_device() -> Device:
    try:
        count = runtime.getDeviceCount()
        with _starting:
            is_unchosen = not _device.cache_info().currsize and runtime.getDevice() == 0
            if is_unchosen and launched_ranks() > 1:
                runtime.setDevice(local_rank() % count)
            return _device(runtime.getDevice())
    except runtime.CUDARuntimeError as error:
        if error.status == _OUT_OF_MEMORY:
            raise DeviceMemoryError.because(error) from None
        raise BackendError(
            f"the cupy back end cannot start, as CUDA finds no driver or no GPU that it can use "
            f"({error}); check `nvidia-smi` and CUDA_VISIBLE_DEVICES, install a driver that is as "
            "new as CuPy's CUDA, or use backend='native'"
        ) from error
