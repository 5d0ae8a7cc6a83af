"""Where random ops get their keys.

A node that draws has one more input, the key of the stream in which it was declared, and one more
attribute, its number in that stream. So the graph stays pure: the same key gives the same draws.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import numpy as np

from samediff.errors import UnsupportedOpError
from samediff.graph import registry
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType

if TYPE_CHECKING:
    from samediff.graph.graph import Graph

KEY_DTYPE = np.dtype("uint64")
DRAW = "draw number"
"""The attribute's name, which no parameter can have."""


class KeyNeeded(UnsupportedOpError):  # noqa: N818 - mostly a signal to declare the op with a key
    """A random op was declared in the definition of an op that has no key."""


@attrs.define(eq=False)
class Stream:
    """A key, and how many nodes draw from it."""

    key: SDVariable
    count: int = 0


def open_key(graph: Graph) -> SDVariable:
    """A key without a name, whose value a call or an enclosing construct will supply."""
    key = SDVariable(graph.root, TensorType(KEY_DTYPE, ()), VariableType.PLACEHOLDER)
    key.label = "random key"
    return key


def next_draw(graph: Graph) -> tuple[SDVariable, int]:
    """A key and a number that no other node has together."""
    if graph.stream is None:
        raise KeyNeeded(
            "expected random ops only outside gradient rules, and in an op's definition only if "
            "it always uses them or is defined with is_random=True"
        )
    graph.stream.count += 1
    return graph.stream.key, graph.stream.count


def split(key: SDVariable, index: SDVariable | int) -> SDVariable:
    """Another key for each index."""
    result: SDVariable = registry.by_name("split_key")(key, index)
    return result


def next_key(graph: Graph) -> SDVariable:
    return split(*next_draw(graph))
