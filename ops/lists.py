"""Lists of tensors with one dtype and any shapes. No op changes a list: each gives a new one."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from samediff.errors import DTypeError, OutOfRangeError, ShapeError
from samediff.graph.dtypes import FLOATS, INT64, as_dtype
from samediff.graph.graph import Graph
from samediff.graph.op import composite
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import minimum, open_size
from samediff.graph.types import TensorType, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.rearranging import split
from samediff.ops.arranging.shaping import concat, stack
from samediff.ops.checks import checked
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.options import at_least
from samediff.ops.primitives import item_runs
from samediff.ops.primitives import items as primitives
from samediff.ops.primitives.sources import iota, sizes
from samediff.ops.primitives.views import move_axis

_list_op = composite(only_moves_data=True)
_MOST_PLANNED_ITEMS = 64


def empty(
    graph: Graph, dtype: DTypeLike | None, shape: Sequence[int | None] | None, name: Name
) -> SDVariable:
    item = TensorType(graph.default_float if dtype is None else as_dtype(dtype), None)
    if shape is not None:
        lengths = (open_size() if size is None else at_least(0, size, "a size") for size in shape)
        item = TensorType(item.dtype, tuple(lengths))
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


def _planned_items(items: SDVariable) -> Sequence[SDVariable]:
    """The tensors from which a plan makes the list, if so. It can then do without the list."""
    node = items.node
    is_made = items.graph.current.is_planning and node and node.op is item_runs.make_items
    return node.inputs if node and is_made else ()


@_list_op
def list_length(items: Independent, *, name: Name = None) -> SDVariable:
    """The number of items, as int64."""
    _require_list(items)
    if xs := _planned_items(items):
        return cast.on(items.graph)(len(xs), INT64)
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
    xs, known = _planned_items(items), index.type.known
    if known is not None and known.shape == () and known.item() in range(-len(xs), len(xs)):
        return xs[int(known.item())]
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


@_list_op
def list_insert(items: Independent, index: Indices, x: Independent) -> SDVariable:
    """The list with `x` before the item at the index, which may also be the list's length."""
    length, index = list_length(items), cast(index, INT64)
    is_inside = (-length <= index) & (index <= length)
    problem = "index {value} is out of range for an insertion into the list"
    index = checked(index, is_inside, OutOfRangeError.__name__, problem)
    position = where(index < 0, index + length, index)
    opened = item_runs.shift_items(items, position, 1)
    return primitives.write_item(opened, position, _as_item(items, x))


@_list_op
def list_remove(items: Independent, index: Indices) -> SDVariable:
    """The list without one of its items."""
    position = _position(items, index)
    return item_runs.shift_items(primitives.drop_item(items, position), position, -1)


@_list_op
def list_concat(items: Independent, axis: int = 0, new_axis: bool = False) -> SDVariable:
    """The items, joined along an axis that they have, or along a new one."""
    _require_list(items)
    if xs := _planned_items(items):
        return (stack if new_axis else concat)(xs, axis)
    if new_axis:
        return moveaxis(primitives.stack_items(items), 0, axis)
    return item_runs.join_items(items, axis)


@_list_op
def list_split(x: Operand, lengths: Indices, axis: int = 0) -> SDVariable:
    """The parts of these lengths along an axis, as a list."""
    if lengths.type.shape is not None and lengths.rank != 1:
        raise ShapeError(f"expected a vector of lengths, got shape {lengths.shape}")
    known = lengths.type.known
    if known is not None and known.size:
        return item_runs.make_items(split(x, lengths, axis))
    return item_runs.cut_items(x, lengths, axis)


@_list_op
def moveaxis(x: Operand, source: int, destination: int) -> SDVariable:
    """As `np.moveaxis`, for one axis."""
    return move_axis(x, normalize_axis(source, x.rank), normalize_axis(destination, x.rank))


@composite()
def part_lengths(total: Indices, parts: Indices) -> SDVariable:
    """A vector as it is. For a scalar, parts of that length and a last one with the rest."""
    parts = cast(parts, INT64)
    if parts.rank:
        return parts
    graph = total.graph.current
    (length,), (step,) = graph.elements(total), graph.elements(parts)
    if graph.facts.at_most(1, step) is False:
        raise ShapeError(
            f"expected parts of a length of 1 or more, got {graph.facts.current(step)}"
        )
    count = (length + step - 1) // step
    if isinstance(count, int) and count <= _MOST_PLANNED_ITEMS:
        return sizes.on(graph)(tuple(minimum(step, length - i * step) for i in range(count)))
    starts = iota.on(graph)(count) * parts
    return where(starts + parts <= total, parts, total - starts)
