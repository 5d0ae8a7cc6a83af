"""The interpreter, and the back ends that it runs plans on."""

from __future__ import annotations

import os

from samediff.backends.backend import NUMPY, Backend
from samediff.backends.cuda import INSTALL_HINT
from samediff.errors import BackendError


def backend_named(name: str | None) -> Backend:
    """None reads ``SAMEDIFF_BACKEND``, and otherwise means the native back end."""
    source = "" if name is not None else " in SAMEDIFF_BACKEND"
    name = name if name is not None else os.environ.get("SAMEDIFF_BACKEND") or "native"
    if name == "numpy":
        return NUMPY
    if name == "native":
        try:
            from samediff.backends.native.backend import NativeBackend  # noqa: PLC0415 - loads LLVM
        except (ImportError, OSError) as error:
            raise BackendError(
                f"the native back end cannot start, as llvmlite does not load: {error}; "
                "reinstall llvmlite, or use backend='numpy'"
            ) from error
        return NativeBackend()
    if name == "cupy":
        try:
            from samediff.backends.cuda.backend import CudaBackend  # noqa: PLC0415 - loads CuPy
        except ImportError as error:
            raise BackendError(
                f"the cupy back end cannot start, as CuPy does not load: {error}; {INSTALL_HINT}"
            ) from error
        return CudaBackend()
    raise BackendError(f"expected the back end 'native', 'numpy' or 'cupy'{source}, got {name!r}")
