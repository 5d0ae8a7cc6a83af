"""A checkpoint: an index, and shards that hold the tensors' bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.graph.dtypes import Array
from samediff.importers.damage import HEAD_LENGTH, what_it_is_instead
from samediff.importers.tensorflow.messages import Entry, Header, parse
from samediff.importers.tensorflow.tables import Cursor, checksum, read_table
from samediff.importers.tensorflow.values import read_dtype, read_fixed_shape

_WHOLE = -1  # The length of a slice that takes all of an axis.


class Checkpoint:
    """Reads only the tensors that are asked for, and verifies each."""

    def __init__(self, prefix: Path) -> None:
        self._prefix, index = prefix, Path(f"{prefix}.index")
        data = index.read_bytes()
        try:
            self._entries = read_table(data)
        except ModelFormatError as error:
            reason = what_it_is_instead(data) or error.problem
            raise ModelFormatError(f"{index} is damaged: {reason}") from None
        header = parse(Header, self._entries.get(b"", b""), str(index))
        if header.endianness:
            raise UnsupportedOpError(f"{index} was written on a big-endian machine")
        self._shard_count = header.shard_count

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._entries

    def tensor(self, key: str) -> Array:
        entry = self._entry(key.encode(), key)
        return self._joined(entry, key) if entry.slices else self._array(entry, key)

    def string(self, key: str) -> bytes:
        """A scalar. Its checksum takes its length as four bytes, rather than as it is stored."""
        entry = self._entry(key.encode(), key)
        data = self._bytes(entry, key)
        cursor = Cursor(data)
        length = (cursor.number() % 2**32).to_bytes(4, "little")
        self._verify(length + data[cursor.position :], entry, key)
        return data[cursor.position + 4 :]

    def _entry(self, stored_key: bytes, key: str) -> Any:
        if stored_key not in self._entries:
            raise ModelFormatError(f"the checkpoint {self._prefix} lacks {key!r}")
        return parse(Entry, self._entries[stored_key], f"the checkpoint's entry for {key!r}")

    def _shard(self, entry: Any) -> Path:
        return Path(f"{self._prefix}.data-{entry.shard:05}-of-{self._shard_count:05}")

    def _bytes(self, entry: Any, key: str) -> bytes:
        path = self._shard(entry)
        if not path.exists():
            raise ModelFormatError(f"the model's variables are in {path}, which is missing")
        with path.open("rb") as file:
            if not 0 <= entry.offset <= entry.offset + entry.size <= path.stat().st_size:
                raise self._damage(entry, f"it ends before {key!r} does")
            file.seek(entry.offset)
            return file.read(entry.size)

    def _verify(self, data: bytes, entry: Any, key: str) -> None:
        if checksum(data) != entry.checksum:
            raise self._damage(entry, f"the checksum of {key!r} does not match")

    def _damage(self, entry: Any, symptom: str) -> ModelFormatError:
        with self._shard(entry).open("rb") as file:
            cause = what_it_is_instead(file.read(HEAD_LENGTH))
        return ModelFormatError(
            f"{self._shard(entry)} is damaged: {symptom}" + f"; it seems that {cause}" * bool(cause)
        )

    def _array(self, entry: Any, key: str) -> Array:
        dtype, shape = read_dtype(entry.dtype), read_fixed_shape(entry.shape)
        if math.prod(shape) * dtype.itemsize != entry.size:
            raise ModelFormatError(f"expected {key!r} of shape {shape}, got {entry.size} bytes")
        data = self._bytes(entry, key)
        self._verify(data, entry, key)
        return np.frombuffer(data, dtype).reshape(shape)

    def _joined(self, entry: Any, key: str) -> Array:
        """A tensor that was saved in slices, each under a key of its own."""
        shape, parts = read_fixed_shape(entry.shape), {}
        for piece in entry.slices:
            extents = tuple(
                (e.start, e.length if e.HasField("length") else _WHOLE) for e in piece.extents
            )
            if extents not in parts:
                parts[extents] = self._array(self._entry(slice_key(key, extents), key), key)
        misfit = ModelFormatError(f"the slices of {key!r} do not make up its shape {shape}")
        if sum(part.size for part in parts.values()) != math.prod(shape):
            raise misfit
        whole, is_set = np.empty(shape, read_dtype(entry.dtype)), np.zeros(shape, bool)
        for extents, part in parts.items():
            place = as_slices(extents)
            if len(place) != len(shape) or whole[place].shape != part.shape:
                raise misfit
            whole[place], is_set[place] = part, True
        if not is_set.all():
            raise misfit
        return whole


def as_slices(extents: Sequence[tuple[int, int]]) -> tuple[slice, ...]:
    """From a start and a length for each axis."""
    return tuple(slice(start, None if n == _WHOLE else start + n) for start, n in extents)


def slice_key(key: str, extents: Sequence[tuple[int, int]]) -> bytes:
    """A zero, the name, the rank and the extents, in a code that keeps their order."""
    name = key.encode().replace(b"\0", b"\0\xff")
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"".join([b"\0", name, b"\0\1", rank, *(_ordered(n) for pair in extents for n in pair)])


def _ordered(number: int) -> bytes:
    """Two's complement, with as many of the leading bits inverted as there are bytes."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    marks = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ marks).to_bytes(size, "big")
