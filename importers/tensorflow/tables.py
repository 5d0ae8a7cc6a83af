"""The sorted table in which a checkpoint keeps its index. The layout is LevelDB's."""

from __future__ import annotations

from collections.abc import Iterator

import google_crc32c

from samediff.errors import ModelFormatError

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_SIZE = 48
_KEY_LIMIT = 4096  # Keys share prefixes, so longer ones could outgrow the file quadratically.


def checksum(data: bytes) -> int:
    """CRC-32C, scrambled as it is stored."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


class Cursor:
    """Reads bytes in order."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self._data, self.position = data, position

    def take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if self.position > len(self._data):
            raise ModelFormatError("it ends too soon")
        return self._data[start : self.position]

    def fixed(self, count: int) -> int:
        return int.from_bytes(self.take(count), "little")

    def number(self) -> int:
        """Seven bits to a byte, lowest first."""
        value = 0
        for shift in range(0, 64, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ModelFormatError("a number in it has no end")


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _FOOTER_SIZE or not data.endswith(MAGIC):
        raise ModelFormatError("it does not end as an index does")
    footer = Cursor(data, len(data) - _FOOTER_SIZE)
    *_, start, size = (footer.number() for _ in range(4))
    table: dict[bytes, bytes] = {}
    end = 0
    for _, place in _block(data, start, size):
        cursor = Cursor(place)
        start, size = cursor.number(), cursor.number()
        if start < end:
            raise ModelFormatError("its blocks overlap")
        table.update(_block(data, start, size))
        end = start + size
    return table


def _block(data: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    whole = Cursor(data, start)
    block = whole.take(size + 1)
    if checksum(block) != whole.fixed(4):
        raise ModelFormatError("a block's checksum does not match")
    block = _decompressed(block[:-1]) if block[-1] else block[:-1]
    # The block ends with a table for searching it, and that table's length.
    end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    cursor, key = Cursor(block), b""
    while cursor.position < end:
        shared, own, value_size = cursor.number(), cursor.number(), cursor.number()
        key = key[:shared] + cursor.take(own)
        if len(key) > _KEY_LIMIT:
            raise ModelFormatError(f"it has a name of more than {_KEY_LIMIT} bytes")
        yield key, cursor.take(value_size)


def _decompressed(block: bytes) -> bytes:
    """Snappy, which early versions used: runs of new bytes, and repeats of earlier ones."""
    cursor, plain = Cursor(block), bytearray()
    length = cursor.number()
    while len(plain) < length:
        tag, kind = divmod(cursor.fixed(1), 4)
        if not kind:
            plain += cursor.take(1 + (tag if tag < 60 else cursor.fixed(tag - 59)))
            continue
        if kind == 1:
            count, distance = 4 + tag % 8, tag // 8 * 256 + cursor.fixed(1)
        else:
            count, distance = 1 + tag, cursor.fixed(2 * kind - 2)
        if not 0 < distance <= len(plain):
            raise ModelFormatError("a compressed block repeats what it does not hold")
        start = len(plain) - distance
        plain += (plain[start : start + count] * (count // distance + 1))[:count]
    return bytes(plain)
