"""Keeping images channels-last from one convolution to the next.

A convolution gives a permuted view of such memory. An op on that view becomes the same view of the
op on the memory, so nothing is transposed until something needs the channels first.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from samediff.graph.op import AnyOp
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.memory_order import has_channels_last
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand, join, move_axis, regroup, unwindow, window

_STRUCTURAL = (reduce, join, window, unwindow, take, untake)


def in_memory_order(
    op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any], result: TensorType
) -> SDVariable | None:
    rank = len(result.shape or ())
    if rank < 3 or not (op.is_elementwise or op in _STRUCTURAL):
        return None
    images = inputs[:1] if op in (take, untake) else inputs
    if op.is_elementwise:
        whole = [v for v in images if v.sizes == result.shape]
        # With three axes it may be any transposition, and beside a plain tensor neither order wins.
        if not whole or not (any if rank > 3 else all)(map(has_channels_last, whole)):
            return None
    elif not any(map(has_channels_last, images)):
        return None

    order = (0, *range(2, rank), 1)
    moved = dict(attributes)
    for name in {"starts", "steps", "shape"} & moved.keys():
        moved[name] = tuple(moved[name][axis] for axis in order)
    if "axes" in moved:
        moved["axes"] = tuple(sorted(map(order.index, moved["axes"])))
    if "axis" in moved:
        moved["axis"] = order.index(moved["axis"])
    operands = [*(_stored(v, rank) for v in images), *inputs[len(images) :]]
    if any(map(has_channels_last, operands)):  # Permuted twice, it would go round for ever.
        return None
    return move_axis(inputs[0].graph.apply(op, operands, moved)[0], rank - 1, 1)


def _stored(x: SDVariable, rank: int) -> SDVariable:
    if x.node and x.op is expand:
        small = _stored(x.node.inputs[0], rank)
        return expand(small, (x.sizes[0], *x.sizes[2:], x.sizes[1]))
    return move_axis(regroup(x, (*[1] * (rank - x.rank), *x.sizes)), 1, rank - 1) if x.rank else x
