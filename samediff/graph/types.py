"""The static type of a variable, and the rules that many ops' types share."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from samediff.errors import ShapeError, UsageError
from samediff.graph import sizes
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import BOOL, FLOATS, INT32, INT64, LIST, Array, DType
from samediff.graph.facts import Facts
from samediff.graph.sizes import Expr, Shape, Size

PublicShape: TypeAlias = tuple[int | str | None, ...]
Axes: TypeAlias = int | Sequence[int] | None

_MOST_KNOWN_ELEMENTS = 64
_KNOWABLE = (BOOL, INT32, INT64)
_ANY_SIZE = sizes.open_size()


class UnknownRank(ShapeError):  # noqa: N818 - mostly a signal, which inference catches
    """A rule read the sizes of a variable whose rank is not known before it is fed."""


def _elements(array: Array | None) -> Shape | None:
    return None if array is None else tuple(array.flat)


@attrs.frozen
class TensorType:
    """A dtype and a shape, which is None where the rank is unknown.

    `known` holds the elements of a small integer or bool tensor as sizes, if they can be told.
    A list of tensors has the type of its items in `element`, and `is_empty` if it has none yet.
    An optional value is a list of one item at most, which users feed and get as that item or None.
    """

    dtype: DType
    shape: Shape | None
    known: Array | None = attrs.field(default=None, eq=_elements)
    element: TensorType | None = None
    is_empty: bool = False
    is_optional: bool = False

    @classmethod
    def list_of(
        cls, element: TensorType, facts: Facts | None = None, *, is_empty: bool = False
    ) -> TensorType:
        """Only the sizes that `facts` binds are kept: others may differ from item to item."""
        element = element.plain.map_sizes(lambda n: n if facts and facts.is_bound(n) else _ANY_SIZE)
        return cls(LIST, (), None, element, is_empty)

    @classmethod
    def optional(cls, element: TensorType, *, is_empty: bool = False) -> TensorType:
        return attrs.evolve(cls.list_of(element, is_empty=is_empty), is_optional=True)

    @property
    def row(self) -> TensorType:
        """The type of one slice along the first axis."""
        return TensorType(self.dtype, self.shape and self.shape[1:])

    @property
    def item(self) -> TensorType:
        """The type of one item of a list."""
        assert self.element is not None
        return self.element.map_sizes(lambda n: sizes.open_size() if n == _ANY_SIZE else n)

    @property
    def is_differentiable(self) -> bool:
        return self.dtype in FLOATS if self.element is None else self.element.is_differentiable

    def holds_same_as(self, other: TensorType) -> bool:
        """Whether the dtypes agree, or those of the lists' items."""
        if self.element is None or other.element is None:
            return self.dtype == other.dtype
        return self.element.holds_same_as(other.element)

    @classmethod
    def of(cls, array: Array) -> TensorType:
        could_be_sizes = array.dtype in _KNOWABLE and array.size <= _MOST_KNOWN_ELEMENTS
        known = on_host(array).astype(object) if could_be_sizes else None
        return cls(array.dtype, array.shape, known)

    @property
    def could_be_known(self) -> bool:
        if self.dtype not in _KNOWABLE or self.shape is None:
            return False
        is_fixed = all(isinstance(size, int) for size in self.shape)
        return is_fixed and sizes.typical(sizes.product(self.shape)) <= _MOST_KNOWN_ELEMENTS

    @property
    def plain(self) -> TensorType:
        """The type without what is known of the elements."""
        return self if self.known is None else attrs.evolve(self, known=None)

    @property
    def portable(self) -> TensorType:
        """The type without what only the plan that it comes from can know."""
        element = self.element and TensorType.list_of(self.element.portable).element
        return attrs.evolve(self, known=None, element=element)

    def knowing(self, elements: Any) -> TensorType:
        """The type with its elements known, unless one has grown too long or wraps around."""
        known = np.asarray(elements, dtype=object)
        is_long = any(size.is_long for size in sizes.nested_expressions(tuple(known.flat)))
        limit = 1 << 8 * self.dtype.itemsize - 1
        wraps = any(isinstance(n, int) and not -limit <= n < limit for n in known.flat)
        return self if is_long or wraps else attrs.evolve(self, known=known)

    def map_sizes(self, function: Callable[[Expr], Size]) -> TensorType:
        if not self.shape:
            return self
        shape = tuple([function(s) if isinstance(s, Expr) else s for s in self.shape])
        return self if shape == self.shape else attrs.evolve(self, shape=shape)

    def __str__(self) -> str:
        if self.element is not None:
            return f"{'optional' if self.is_optional else 'list'}[{self.element}]"
        return f"{self.dtype}{'(...)' if self.shape is None else public_shape(self.shape)}"


def public_shape(shape: Shape) -> PublicShape:
    """The shape as users write it: an open size is its name if it has one, else None."""

    def show(size: Size) -> int | str | None:
        if isinstance(size, int):
            return size
        return str(size) if all(symbol.name for symbol in sizes.symbols(size)) else None

    return tuple(map(show, shape))


def describe(facts: Facts, shape: Sequence[Size]) -> PublicShape:
    """The shape for a message, with the fed sizes where there are any."""
    return public_shape(tuple(map(facts.current, shape)))


def common_type(
    facts: Facts, a: TensorType, b: TensorType, already_open: Container[Size] = ()
) -> TensorType:
    """The type that says only what holds for both. Sizes in `already_open` say nothing."""
    if a.element is not None and b.element is not None:
        if a.is_empty or b.is_empty:
            common = a if b.is_empty else b
        else:
            common = TensorType.list_of(common_type(facts, a.element, b.element), facts)
        return attrs.evolve(common, is_optional=a.is_optional or b.is_optional)
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return TensorType(a.dtype, None)
    shape = (
        m if m in already_open or facts.equal(m, n) else sizes.open_size()
        for m, n in zip(a.shape, b.shape, strict=True)
    )
    return TensorType(a.dtype, tuple(shape))


def broadcast_shapes(facts: Facts, *shapes: Shape) -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape != result:
            pairs = itertools.zip_longest(reversed(result), reversed(shape), fillvalue=1)
            merged = [facts.broadcast(a, b) for a, b in pairs]
            if None in merged:
                shown = " and ".join(str(describe(facts, shape)) for shape in shapes)
                raise ShapeError(f"expected shapes that broadcast together, got {shown}")
            result = tuple(size for size in reversed(merged) if size is not None)
    return result


def may_be_equal(facts: Facts, a: Sequence[Size], b: Sequence[Size]) -> bool:
    """False only where the shapes are known to differ. While planning, all is known."""
    return len(a) == len(b) and all(
        facts.equal(m, n) is not False for m, n in zip(a, b, strict=True)
    )


def as_integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise UsageError(f"expected an integer for {what}, got {value!r}") from None


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= as_integer(axis, "an axis") < rank:
        raise ShapeError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def normalize_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """Axes counted from the front, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    result = tuple(
        normalize_axis(a, rank) for a in (axes if isinstance(axes, Sequence) else [axes])
    )
    if len(set(result)) < len(result):
        raise ShapeError(f"expected distinct axes, got {axes}")
    return result
