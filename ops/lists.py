"""Lists of tensors with one dtype and any shapes. No op changes a list: each gives a new one."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from samediff.errors import DTypeError, ShapeError
from samediff.graph.dtypes import FLOATS, as_dtype
from samediff.graph.graph import Graph
from samediff.graph.op import composite
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import open_size
from samediff.graph.types import TensorType, as_integer
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives import items as primitives

_list_op = composite(only_moves_data=True)


def empty(
    graph: Graph, dtype: DTypeLike | None, shape: Sequence[int | None] | None, name: Name
) -> SDVariable:
    item = TensorType(graph.default_float if dtype is None else as_dtype(dtype), None)
    if shape is not None:
        sizes = (open_size() if size is None else as_integer(size, "a size") for size in shape)
        item = TensorType(item.dtype, tuple(sizes))
    return primitives.no_items.on(graph)(
        TensorType.list_of(item, is_empty=shape is None), name=name
    )


def _require_list(items: SDVariable) -> TensorType:
    if items.type.element is None:
        raise DTypeError(
            "expected a list of tensors; make one with sd.lists.empty or sd.lists.unstack"
        )
    return items.type.element


def _as_item(items: SDVariable, x: SDVariable) -> SDVariable:
    element = _require_list(items)
    if x.dtype.kind in "bi" and element.dtype in FLOATS:
        x = cast(x, element.dtype)
    if not x.type.holds_same_as(element):
        raise DTypeError(f"expected an item of {element.dtype}, got {x.dtype}; see sd.cast")
    return x


def _position(items: SDVariable, index: SDVariable | int) -> SDVariable:
    _require_list(items)
    if isinstance(index, SDVariable) and index.rank:
        raise ShapeError(f"expected a scalar index, got shape {index.shape}")
    return primitives.locate_item(items, index)


@_list_op
def list_length(items: Independent, *, name: Name = None) -> SDVariable:
    """The number of items, as int64."""
    _require_list(items)
    return primitives.count_items(items)


@_list_op
def list_append(items: Independent, x: Independent, *, name: Name = None) -> SDVariable:
    """The list with `x` after its last item.

    >>> sd = SameDiff()
    >>> items = sd.lists.append(sd.lists.append(sd.lists.empty(), [1.0]), [2.0, 3.0])
    >>> [item.tolist() for item in items.eval()]
    [[1.0], [2.0, 3.0]]
    """
    return primitives.write_item(items, list_length(items), _as_item(items, x))


@_list_op
def list_pop(items: Independent, *, name: Name = None) -> list[SDVariable]:
    """The list without its last item, and that item."""
    last = _position(items, -1)
    return [primitives.drop_item(items, last), primitives.read_item(items, last)]


@_list_op
def list_get(items: Independent, index: Indices, *, name: Name = None) -> SDVariable:
    """One item. A negative index counts from the end."""
    return primitives.read_item(items, _position(items, index))


@_list_op
def list_set(
    items: Independent, index: Indices, x: Independent, *, name: Name = None
) -> SDVariable:
    """The list with `x` in place of one of its items."""
    return primitives.write_item(items, _position(items, index), _as_item(items, x))


@_list_op
def list_stack(items: Independent, *, name: Name = None) -> SDVariable:
    """The items, which must have one shape, along a new first axis."""
    _require_list(items)
    return primitives.stack_items(items)


@_list_op
def list_unstack(x: Operand, *, name: Name = None) -> SDVariable:
    """The rows of a tensor, as a list."""
    return primitives.split_items(x)
