"""Generated kernels, compiled for the CPU and run on a grid of coroutines."""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import cupy
from cupy.cuda import driver

from samediff.backends.cuda import compiling
from tests.cuda.stand_in import streams
from tests.cuda.stand_in.signatures import replace, standing_in_for

HERE = Path(__file__).parent
# The GPU faults on a misaligned vector, so the CPU must too.
CHECKS = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-ffp-contract=off"]

sources = []
"""All that has been compiled."""
is_thorough = False
"""Whether NVRTC optimises and assembles too, which takes three times as long."""
_functions = {}


def parameter_types(source):
    return [part.rpartition(" ")[0] for part in re.search(r"entry\((.*)\)", source)[1].split(", ")]


def shared_object(source, folder, *options):
    with tempfile.NamedTemporaryFile(dir=folder, suffix=".so", delete=False) as file:
        command = [
            "g++",
            "-xc++",
            "-",
            "-pipe",
            "-shared",
            "-fPIC",
            "-w",
            *options,
            "-o",
            file.name,
        ]
        done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr + source
    return file.name


@standing_in_for(cupy.cuda.Function)
class Function:
    ptr = property(id)

    def __init__(self, path):
        library = ctypes.CDLL(path)
        self._entry, self._count = library.call, ctypes.c_int.in_dll(library, "arity").value
        _functions[id(self)] = self


@standing_in_for(cupy.cuda.Module)
class Module:
    def load(self, cubin):
        self._path = cubin.decode()

    def get_function(self, name):
        assert name == "entry"
        return Function(self._path)


def install(patch, folder):
    path = shared_object((HERE / "grid.cpp").read_text("utf-8"), folder, "-O2")
    grid, for_gpu = ctypes.CDLL(path, ctypes.RTLD_GLOBAL), compiling.object_code
    grid.launch.restype = ctypes.c_bool

    def object_code(source, architecture):
        if is_thorough:
            assert for_gpu(source, architecture).startswith(b"\x7fELF")
        else:
            assert b".entry entry" in for_gpu(source, "compute_90", "--Ofast-compile=max")
        sources.append(source)
        types = parameter_types(source)
        assert 8 * len(types) <= 4096
        taken = ", ".join(f"*({type}*)given[{i}]" for i, type in enumerate(types))
        caller = (
            f'extern "C" void call(void** given) {{ entry({taken}); }} int arity = {len(types)};'
        )
        options = "-include", HERE / "grid.h", "-nostdlib", *CHECKS, "-lgcc"
        return shared_object(source + caller, folder, *options).encode()

    def launch(function, blocks, y, z, threads, rows, layers, shared, stream, parameters, extra):
        assert (y, z, rows, layers, shared, extra) == (1, 1, 1, 1, 0, 0)
        assert 0 < blocks < 2**31
        assert 0 < threads <= 1024
        function = _functions[function]
        given = (ctypes.POINTER(ctypes.c_int64) * function._count).from_address(parameters)
        copies = (type(given))(*(ctypes.pointer(ctypes.c_int64(word[0])) for word in given))

        def run():
            assert grid.launch(function._entry, copies, blocks, threads), "threads missed a barrier"

        streams.put(stream, run)

    patch.setattr(compiling, "object_code", object_code)
    patch.setattr(cupy.cuda, "Module", Module)
    replace(patch, driver, launchKernel=launch)
