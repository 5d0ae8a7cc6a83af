"""The safetensors format, streamed so that no tensor is held twice.

It is the length of a JSON header in 8 little-endian bytes, the header, and the tensors' bytes.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import IO, Any

import attrs
import numpy as np

from samediff.compiler.verification import MOST_AXES
from samediff.errors import DTypeError, ModelFormatError
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import BOOL, Array, DType, as_dtype

METADATA = "__metadata__"
MOST_HEADER_BYTES = 100_000_000  # As in the format's own library.
_BYTES_AT_ONCE = 2**22

_CODES = {
    "bool": "BOOL",
    **{
        f"{kind}{bits}": f"{kind[0].upper()}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
}
_NAMES = {code: name for name, code in _CODES.items()}


def code_of(dtype: DType) -> str:
    """Narrow dtypes that the format lacks go as one byte for each element."""
    return _CODES.get(dtype.name, "U8")


def _pieces(array: Array) -> Iterator[Array]:
    """Views of a dense array's bytes."""
    raw = array.reshape(-1).view(np.uint8)
    return (raw[start : start + _BYTES_AT_ONCE] for start in range(0, len(raw), _BYTES_AT_ONCE))


def write(file: IO[bytes], tensors: Mapping[str, Array]) -> None:
    # With the widest first, each tensor is aligned for readers that map the file.
    names = sorted(tensors, key=lambda name: -tensors[name].dtype.itemsize)
    header, start = {}, 0
    for name in names:
        tensor = tensors[name]
        offsets = [start, start := start + tensor.nbytes]
        header[name] = {
            "dtype": code_of(tensor.dtype),
            "shape": tensor.shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for name in names:
        for piece in _pieces(np.asarray(on_host(tensors[name]), order="C")):
            file.write(piece.data)


@attrs.frozen
class Entry:
    name: str
    code: str
    shape: tuple[int, ...]
    start: int
    end: int

    @property
    def dtype(self) -> DType:
        if self.code not in _NAMES:
            raise DTypeError(f"the tensor {self.name!r} has the unsupported dtype {self.code!r}")
        return as_dtype(_NAMES[self.code])


def read_header(file: IO[bytes], size: int) -> list[Entry]:
    """The tensors of a file of `size` bytes, in the order in which their bytes follow."""
    length = int.from_bytes(file.read(8), "little")
    if not 2 <= length <= min(size - 8, MOST_HEADER_BYTES):
        raise ModelFormatError("it does not start with a whole safetensors header")
    try:
        items = json.loads(file.read(length)).items()
        entries = [_entry(name, fields) for name, fields in items if name != METADATA]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ModelFormatError(f"its safetensors header is damaged ({error!r:.500})") from None
    entries.sort(key=lambda entry: (entry.start, entry.end))
    ends = [0, *(entry.end for entry in entries)]
    if [entry.start for entry in entries] != ends[:-1] or 8 + length + ends[-1] != size:
        raise ModelFormatError(
            f"its tensors do not add up to its {size:,} bytes, so it is cut short or damaged"
        )
    return entries


def _entry(name: str, fields: Any) -> Entry:
    entry = Entry(name, str(fields["dtype"]), tuple(fields["shape"]), *fields["data_offsets"])
    numbers = (*entry.shape, entry.start, entry.end, entry.end - entry.start)
    if len(entry.shape) > MOST_AXES or not all(type(n) is int and 0 <= n < 2**63 for n in numbers):
        raise ValueError(f"the sizes of {name}")
    if entry.code in _NAMES and math.prod(entry.shape) * entry.dtype.itemsize != numbers[-1]:
        raise ValueError(f"the shape of {name}")
    return entry


def read_into(file: IO[bytes], array: Array) -> Array:
    """Fill a dense array with the next tensor."""
    for piece in _pieces(array):
        raw = np.frombuffer(file.read(len(piece)), np.uint8)
        if len(raw) != len(piece):
            raise ModelFormatError("it is cut short")
        piece[:] = raw != 0 if array.dtype == BOOL else raw  # Generated code relies on 0 or 1.
    return array
