"""A GPU that is not there: it lets the CuPy back end run, unchanged, on the CPU.

Each CuPy function that the back end uses is replaced by one that first checks the call against the
installed CuPy's signature. Whatever is not replaced fails for want of a driver. NVRTC is the
real one, and compiles each kernel before the C++ compiler does so for the CPU.
"""

import importlib.util
import shutil

IS_AVAILABLE = bool(importlib.util.find_spec("cupy") and shutil.which("g++"))


def install(patch, folder):
    from tests.cuda.stand_in import arrays, kernels, libraries, streams  # noqa: PLC0415 - need CuPy

    for part in (arrays, streams, libraries):
        part.install(patch)
    kernels.install(patch, folder)
