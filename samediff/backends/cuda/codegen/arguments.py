"""The parameters of a kernel, collected while its code is written."""

from __future__ import annotations

import enum
from typing import TypeAlias

from samediff.backends.cuda.work import Row
from samediff.backends.regions.buffers import Buffer
from samediff.graph.sizes import Expr, Size, Symbol


class Failure(enum.Enum):
    """The places where kernels note a failed check."""

    FLAG = "int* failed"
    REPORT = "int64* report"


Argument: TypeAlias = Buffer | Expr | Failure


class Arguments:
    """Fixed sizes become constants of the code. `counter` is that of the scan being written."""

    def __init__(self) -> None:
        self.declarations: dict[Argument, str] = {}
        self.counter: Symbol | None = None

    def _name(self, argument: Argument, type: str, prefix: str) -> str:
        declaration = f"{type} {prefix}{len(self.declarations)}"
        return self.declarations.setdefault(argument, declaration).split()[-1]

    def size(self, size: Size) -> str:
        return str(size) if isinstance(size, int) else self._name(size, "index", "n")

    def pointer(self, buffer: Buffer) -> str:
        storage = buffer.storage
        name = self._name(storage, f"{storage.dtype}*", "p")
        # An overwritten input may have had another dtype of the same width.
        name = name if storage.dtype == buffer.dtype else f"({buffer.dtype}*){name}"
        if isinstance(storage, Row) and storage.counter is self.counter:
            return f"({name} + pass * {self.size(storage.step)})"
        return name

    def failure(self, place: Failure) -> str:
        return self.declarations.setdefault(place, place.value).split()[-1]
