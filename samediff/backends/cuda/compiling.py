"""From CUDA C to kernels on the device."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
from cupy.cuda import nvrtc

from samediff.backends.caching import remember
from samediff.backends.cuda import INSTALL_HINT
from samediff.backends.cuda.codegen.kernel import ENTRY, prelude
from samediff.backends.object_cache import ObjectCache
from samediff.errors import BackendError

_MOST_LOADED = 2048
# Without contraction, a formula gives the same bits wherever it is computed, as it does on the CPU.
_OPTIONS = ("--std=c++17", "--fmad=false")


def object_code(source: str, architecture: str, *options: str) -> bytes:
    """For "sm_90", say, machine code; for "compute_90", PTX, which the driver finishes."""
    program = nvrtc.createProgram(source, "samediff.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", *_OPTIONS, *options])
        code: bytes = (nvrtc.getCUBIN if architecture.startswith("sm") else nvrtc.getPTX)(program)
        return code
    except nvrtc.NVRTCError as error:
        raise BackendError(f"NVRTC failed: {error}\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


class Compiler:
    def __init__(self, capability: int) -> None:
        try:
            version, supported = nvrtc.getVersion(), nvrtc.getSupportedArchs()
        except (RuntimeError, OSError) as error:
            raise BackendError(
                f"the cupy back end cannot start, as NVRTC does not load: {error}; {INSTALL_HINT}"
            ) from error
        if capability < min(supported):
            raise BackendError(
                f"the cupy back end cannot start, as CUDA {version[0]} does not support a GPU of "
                f"compute capability {capability / 10}; use a CuPy for an older CUDA"
            )
        nearest = max(number for number in supported if number <= capability)
        self._architecture = f"{'sm' if nearest == capability else 'compute'}_{nearest}"
        self._origin = repr((version, self._architecture, _OPTIONS))
        self._disk = ObjectCache()
        self._loaded: dict[str, Any] = {}

    def load(self, sources: Sequence[str]) -> list[Any]:
        """A function for each source, which stays on the device for as long as it lives."""
        found = {source: self._loaded.get(source) for source in sources}
        if missing := [source for source, function in found.items() if function is None]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                for source, code in zip(missing, pool.map(self._object, missing), strict=True):
                    module = cupy.cuda.Module()
                    module.load(code)
                    found[source] = module.get_function(ENTRY)
                    remember(self._loaded, source, found[source], _MOST_LOADED)
        return [found[source] for source in sources]

    def _object(self, source: str) -> bytes:
        whole = prelude() + source
        code = self._disk.get(key := self._origin + whole)
        if code is None:
            code = object_code(whole, self._architecture)
            self._disk.put(key, code)
        return code
