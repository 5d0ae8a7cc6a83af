"""The CPU that code is generated for."""

from __future__ import annotations

import functools
import os

import attrs
import llvmlite.binding as llvm

from samediff.errors import BackendError
from samediff.graph.dtypes import DType

LINE_BYTES = 64

# What SAMEDIFF_CPU may ask for, and the features that the host must have for it.
_LEVELS = {
    "avx2": ("haswell", ("avx", "avx2", "fma", "f16c", "bmi2")),
    "sse4": ("nehalem", ("sse4.2",)),
}


@attrs.frozen
class Target:
    triple: str
    cpu: str
    features: frozenset[str]

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_cheap_masks(self) -> bool:
        """Whether a masked load or store costs no more than a plain one."""
        return {"avx512f", "avx512bw", "avx512vl"} <= self.features

    @property
    def converts_float16(self) -> bool:
        return not self.is_x86 or "f16c" in self.features

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_cheap_masks else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has_cheap_masks else 32

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


@functools.cache
def host() -> Target:
    features = frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
    level = os.environ.get("SAMEDIFF_CPU")
    if not level:
        return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
    usable = [name for name, (_, needed) in _LEVELS.items() if features.issuperset(needed)]
    if level not in usable:
        raise BackendError(f"expected one of {usable} in SAMEDIFF_CPU on this CPU, got {level!r}")
    cpu, needed = _LEVELS[level]
    return Target(llvm.get_process_triple(), cpu, frozenset(needed))
