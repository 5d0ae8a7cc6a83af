"""The gates of recurrent layers, which ONNX stacks in another order than we do."""

from collections.abc import Sequence

from samediff import ops
from samediff.graph.variable import SDVariable

# For each of our gates, its place among ONNX's.
LSTM_GATES = (0, 2, 3, 1)  # ONNX has i, o, f, g.
PEEPHOLES = (0, 2, 1)  # ONNX has i, o, f.
GRU_GATES = (1, 0, 2)  # ONNX has z, r, n.


def in_our_order(x: SDVariable, places: Sequence[int]) -> SDVariable:
    """The gates lie along the first axis."""
    parts = ops.base.split(x, len(places))
    return ops.base.concat([parts[place] for place in places])


def in_onnx_order(x: SDVariable, places: Sequence[int]) -> SDVariable:
    return in_our_order(x, [places.index(place) for place in range(len(places))])
