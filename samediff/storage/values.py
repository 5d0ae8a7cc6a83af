"""Attributes, types and sizes as JSON. What JSON has no form for is an object of one key."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from samediff.compiler.verification import MOST_AXES
from samediff.errors import UnsupportedOpError
from samediff.graph import registry, sizes
from samediff.graph.dtypes import LIST, DType, as_dtype
from samediff.graph.op import AnyOp, Op
from samediff.graph.registry import USERS_PREFIX
from samediff.graph.sizes import Expr, Size, Symbol
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType
from samediff.ops.primitives.convolve import Geometry

Json = Any

_DTYPE_NAME = re.compile(r"bool|u?int\d+|b?float\w+", re.ASCII)  # NumPy parses far more.
_LONGEST_SIZE = 4096  # In characters of its key. Declaring abbreviates far shorter ones.
_SIZE_FUNCTIONS: dict[str, Callable[..., Size]] = {
    "floor_divide": sizes.floor_divide,
    "positive_part": sizes.positive_part,
}


def count(value: Json) -> int:
    if type(value) is not int or not 0 <= value < 2**63:
        raise ValueError(f"{value!r} for a count")
    return value


def text(value: Json) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{value!r} for a name")
    return value


def dtype_named(name: str) -> DType:
    if not _DTYPE_NAME.fullmatch(name):
        raise ValueError(f"the dtype {name!r}")
    return as_dtype(name)


def _short(size: object) -> Size:
    """Products of sums grow exponentially, so each step of making a size is checked."""
    if isinstance(size, Expr):
        if len(size.key) <= _LONGEST_SIZE:
            return size
    elif type(size) is int and size.bit_length() <= _LONGEST_SIZE:
        return size
    raise ValueError("a size that is no integer, or is too long")


def name_of(op: AnyOp) -> str:
    """A user's op is marked, so that no later built-in op of its name is taken for it."""
    return op.op_name if op.is_built_in else USERS_PREFIX + op.op_name.removeprefix(USERS_PREFIX)


def op_named(name: str) -> AnyOp | None:
    bare = name.removeprefix(USERS_PREFIX)
    own = name if bare == name else registry.users_name(bare)
    found = (registry.find_in("samediff", spelling) for spelling in (own, name))
    return next((op for op in found if op and name_of(op) == name), None)


class Encoder:
    """Attributes: symbols, ops: Those that were met, for the tables of the file."""

    def __init__(self, body_number: Callable[[Subgraph], int]) -> None:
        self._body_number = body_number
        self.symbols: dict[Symbol, int] = {}
        self.ops: dict[str, AnyOp] = {}

    def op(self, op: AnyOp) -> str:
        if self.ops.setdefault(name_of(op), op) is not op:
            raise UnsupportedOpError(
                f"expected one op named {op.op_name!r}, so that it can be saved, got two; "
                "give each its own op_name"
            )
        return name_of(op)

    def value(self, value: Any) -> Json:
        match value:
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case np.generic():
                return self.value(value.item())
            case tuple():
                return [*map(self.value, value)]
            case bytes():
                return {"bytes": value.hex()}
            case np.dtype():
                return {"dtype": value.name}
            case type() if issubclass(value, np.generic | int | float):
                return self.value(as_dtype(value))
            case Expr():
                terms = value.terms.items()
                return {"size": [[factor, *map(self._atom, atoms)] for atoms, factor in terms]}
            case TensorType():
                return {"type": self.type(value)}
            case Geometry():
                return {"geometry": {k: self.value(v) for k, v in attrs.asdict(value).items()}}
            case Op():
                return {"op": self.op(value)}
            case Subgraph():
                return {"body": self._body_number(value)}
        raise UnsupportedOpError(
            f"expected attributes that are numbers, strings, dtypes or lists of them, so that "
            f"they can be saved, got {value!r}"
        )

    def _atom(self, atom: Any) -> Json:
        if isinstance(atom, Symbol):
            return self.symbols.setdefault(atom, len(self.symbols))
        return [atom.function.__name__, *map(self.value, atom.arguments)]

    def type(self, type: TensorType) -> Json:
        if type.element is not None:
            kind = "optional" if type.is_optional else "list_of"
            return {kind: self.type(type.element), "is_empty": type.is_empty}
        fields = {"dtype": type.dtype.name, "shape": self.value(type.shape)}
        return (
            fields if type.known is None else fields | {"known": self.value(tuple(type.known.flat))}
        )


class Decoder:
    def __init__(
        self, symbols: Sequence[str | None], ops: dict[str, AnyOp], bodies: Sequence[Subgraph]
    ) -> None:
        self.sizes = [sizes.open_size(None if name is None else text(name)) for name in symbols]
        self.ops, self._bodies = ops, bodies

    def value(self, value: Json) -> Any:
        match value:
            case list():
                return tuple(map(self.value, value))
            case {"float": "nan" | "inf" | "-inf" as word}:
                return float(word)
            case {"bytes": str(digits)}:
                return bytes.fromhex(digits)
            case {"dtype": str(name)}:
                return LIST if name == LIST.name else dtype_named(name)
            case {"size": list(terms)}:
                return self._size(terms)
            case {"type": fields}:
                return self.type(fields)
            case {"geometry": dict(fields)}:
                return self._geometry(**fields)
            case {"op": str(name)}:
                return self.ops[name]
            case {"body": int(number)}:
                return self._bodies[number]
            case dict():
                raise ValueError(f"a value of an unknown kind, {list(value)}")
        return value

    def _size(self, terms: Json) -> Size:
        total: Size = 0
        for factor, *atoms in terms:
            term = _short(factor)
            for atom in atoms:
                term = _short(term * self._atom(atom))
            total = _short(total + term)
        return total

    def _atom(self, atom: Json) -> Size:
        if isinstance(atom, int):
            return self.sizes[atom]
        return _short(_SIZE_FUNCTIONS[atom[0]](*(_short(self.value(a)) for a in atom[1:])))

    def _geometry(self, groups: Json = 1, channels_last: Json = False, **by_axis: Json) -> Geometry:
        counts = {name: tuple(map(count, numbers)) for name, numbers in by_axis.items()}
        return Geometry(**counts, groups=count(groups), channels_last=bool(channels_last))

    def type(self, fields: Json) -> TensorType:
        for kind, holding in (("list_of", TensorType.list_of), ("optional", TensorType.optional)):
            if kind in fields:
                return holding(self.type(fields[kind]), is_empty=bool(fields["is_empty"]))
        shape = self.value(fields["shape"])
        if shape is not None:
            shape = tuple(map(_short, shape))
            if len(shape) > MOST_AXES:
                raise ValueError(f"a shape of {len(shape)} axes")
        type = TensorType(dtype_named(fields["dtype"]), shape)
        if "known" not in fields:
            return type
        known = [n if isinstance(n, bool) else _short(n) for n in self.value(fields["known"])]
        return type.knowing(np.array(known, object).reshape(type.shape))
