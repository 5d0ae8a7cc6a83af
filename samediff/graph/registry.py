"""Every op, by each of its names and by its number."""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING

from samediff.errors import GraphError, NoOpNameFoundError, suggest

if TYPE_CHECKING:
    from samediff.graph.op import AnyOp


class Family(enum.StrEnum):
    """ND4J's families of ops. Each numbers its own; `CUSTOM` ops go by a hash of their name."""

    TRANSFORM_STRICT = enum.auto()
    TRANSFORM_SAME = enum.auto()
    TRANSFORM_FLOAT = enum.auto()
    TRANSFORM_BOOL = enum.auto()
    PAIRWISE = enum.auto()
    PAIRWISE_BOOL = enum.auto()
    SCALAR = enum.auto()
    REDUCE_FLOAT = enum.auto()
    REDUCE_SAME = enum.auto()
    REDUCE_BOOL = enum.auto()
    REDUCE_LONG = enum.auto()
    INDEX_REDUCE = enum.auto()
    REDUCE3 = enum.auto()
    SUMMARY_STATS = enum.auto()
    RANDOM = enum.auto()
    LOGIC = enum.auto()
    CUSTOM = enum.auto()


USERS_PREFIX = "user."
"""Tells what a user defined from anything built in that has the same name."""

_by_name: dict[str, dict[str, AnyOp]] = {"samediff": {}, "TensorFlow": {}, "ONNX": {}}
_by_family_and_number: dict[tuple[str, int], AnyOp] = {}


def register(op: AnyOp) -> None:
    """A user's op replaces an earlier one of its name, as when a notebook's cell runs again."""
    earlier = _by_name["samediff"].get(op.op_name)
    replaced = earlier if earlier and not earlier.is_built_in else None
    names = {"samediff": op.op_name, **op.foreign_names}
    for convention, name in names.items():
        if (other := _by_name[convention].get(name)) not in (None, replaced):
            raise GraphError(f"the {convention} op name {name!r} already belongs to {other}")
    number = None if op.family == Family.CUSTOM else (op.family, op.op_num)
    if number and (other := _by_family_and_number.get(number)) not in (None, replaced):
        raise GraphError(f"number {op.op_num} in {op.family} already belongs to {other}")
    if replaced:
        _by_family_and_number.pop((replaced.family, replaced.op_num), None)
        for convention, name in replaced.foreign_names.items():
            del _by_name[convention][name]
    if number:
        _by_family_and_number[number] = op
    for convention, name in names.items():
        _by_name[convention][name] = op


def add_name(op: AnyOp, convention: str, name: str) -> None:
    """One more foreign name that leads to the op. The op itself goes by its first."""
    if _by_name[convention].setdefault(name, op) is op:
        op.foreign_names.setdefault(convention, name)


def users_name(function_name: str) -> str:
    """A name that is free of built-in ops, so that a new one breaks no user's definition."""
    other = _by_name["samediff"].get(function_name)
    return USERS_PREFIX + function_name if other and other.is_built_in else function_name


def find_in(convention: str, name: str) -> AnyOp | None:
    return _by_name[convention].get(name)


def by_name_in(convention: str, name: str) -> AnyOp:
    names = _by_name[convention]
    if name not in names:
        raise NoOpNameFoundError(f"no op has the {convention} name {name!r}{suggest(name, names)}")
    return names[name]


def by_name(name: str) -> AnyOp:
    return by_name_in("samediff", name)


def by_tensorflow_name(name: str) -> AnyOp:
    return by_name_in("TensorFlow", name)


def by_onnx_name(name: str) -> AnyOp:
    return by_name_in("ONNX", name)


def by_number(op_num: int, family: str = Family.CUSTOM) -> AnyOp:
    for op in all_ops():
        if op.family == family and op.op_num == op_num:
            return op
    raise NoOpNameFoundError(f"no op has the number {op_num} in the family {str(family)!r}")


def all_ops() -> list[AnyOp]:
    return sorted(_by_name["samediff"].values(), key=lambda op: op.op_name)


_WORD = 2**64


@functools.cache
def _byte_codes() -> list[int]:
    state, codes = 0x544B2FBACAAF1684, []
    for _ in range(256):
        for _ in range(31):
            state ^= state >> 7
            state ^= (state << 11) % _WORD
            state ^= state >> 10
        codes.append(state)
    return codes


def name_hash(op_name: str) -> int:
    """ND4J's number for a custom op: all 64 bits, unsigned."""
    result = 0xBB40E64DA205B064
    for byte in op_name.encode():
        for code in (_byte_codes()[byte], _byte_codes()[0]):
            result = (result * 7664345821815920749 % _WORD) ^ code
    return result
