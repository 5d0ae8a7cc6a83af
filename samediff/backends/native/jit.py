"""From a kernel's description to its address in this process."""

from __future__ import annotations

import collections
import functools
import hashlib
import itertools
import threading
import weakref
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from samediff.backends.native import codegen
from samediff.backends.native.codegen.kernel import ENTRY, Kernel
from samediff.backends.native.codegen.target import Target, host
from samediff.backends.object_cache import ObjectCache
from samediff.backends.regions import loops
from samediff.ops.primitives import reduce

_MOST_UNUSED = 256
# A linker keeps 9 KB for each library that it ever linked, so it has to go too in the end.
_LIBRARIES_IN_A_LINKER = 32


def object_code(kernel: Kernel, target: Target) -> bytes:
    module = llvm.parse_assembly(kernel.emit(target))
    module.triple = target.triple
    module.verify()
    code: bytes = _machine(target).emit_object(module)
    return code


@functools.cache
def _machine(target: Target) -> Any:
    features = [f"+{name}" for name in sorted(target.features)]
    if target.cpu == llvm.get_host_cpu_name():
        # A virtual machine may lack features that its CPU's name implies.
        absent = [name for name, present in llvm.get_host_cpu_features().items() if not present]
        features = [*(f"-{name}" for name in absent), *features]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=",".join(features), opt=2, reloc="pic", codemodel="small", jit=True
    )


class Loaded:
    """Machine code, which stays in memory for as long as this object lives."""

    def __init__(self, library: Any, linker: Any) -> None:
        self._library = library
        # The linker must outlive the library, and a collection finalizes in any order.
        weakref.finalize(self, lambda _: library.close(), linker).atexit = False

    def address(self, name: str = ENTRY) -> int:
        address: int = self._library[name]
        return address


class Jit:
    def __init__(self) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.target = host()
        self._linker: Any = None
        self._disk = ObjectCache()
        self._loaded: weakref.WeakValueDictionary[Kernel, Loaded] = weakref.WeakValueDictionary()
        self._recent: collections.deque[Loaded] = collections.deque(maxlen=_MOST_UNUSED)
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        # Code on disk is valid only for the generators, the LLVM and the CPU that made it.
        sources = [
            *sorted(Path(codegen.__file__).parent.glob("*.py")),
            *(Path(m.__file__ or "") for m in (loops, reduce)),
        ]
        generators = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
        cpu = self.target.triple, self.target.cpu, sorted(self.target.features)
        self._origin = repr((generators, llvm.llvm_version_info, cpu))

    def load(self, kernel: Kernel, *further_exports: str) -> Loaded:
        with self._lock:
            loaded = self._loaded.get(kernel)
            if loaded is None:
                loaded = self._link(self._object(kernel), ENTRY, *further_exports)
                self._loaded[kernel] = loaded
                self._recent.append(loaded)
            return loaded

    def _link(self, code: bytes, *exports: str) -> Loaded:
        number = next(self._numbers)
        if self._linker is None or number % _LIBRARIES_IN_A_LINKER == 0:
            # The older linker maps code and constants apart, and aborts if they land 2 GB apart.
            self._linker = llvm.create_lljit_compiler(use_jit_link=True)
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        return Loaded(builder.link(self._linker, f"k{number}"), self._linker)

    def _object(self, kernel: Kernel) -> bytes:
        key = f"{self._origin} {kernel!r}"
        code = self._disk.get(key)
        if code is None:
            code = object_code(kernel, self.target)
            self._disk.put(key, code)
        return code


@functools.cache
def shared_jit() -> Jit:
    return Jit()
