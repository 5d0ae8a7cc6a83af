"""Telling, while planning, how an image lies in memory."""

from samediff.graph.variable import SDVariable
from samediff.ops.gradient_support import identity
from samediff.ops.primitives.views import permute


def has_channels_last(x: SDVariable) -> bool:
    """Whether `x`, of shape (batch, channels, *space), is a view of memory in which they are."""
    while x.node and x.op is identity:
        (x,) = x.node.inputs
    if x.node is None or x.op is not permute or not x.graph.root.multiplies_in_place:
        return False
    return x.rank > 2 and x.node.attributes["axes"] == (0, x.rank - 1, *range(1, x.rank - 1))
