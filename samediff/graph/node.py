"""One use of an op in a graph."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from types import FrameType
from typing import TYPE_CHECKING, Any

import attrs

from samediff.graph.draws import DRAW
from samediff.graph.sizes import SizeValues, evaluate_nested

if TYPE_CHECKING:
    from samediff.graph.op import AnyOp
    from samediff.graph.variable import SDVariable


def users_line() -> str:
    """The innermost line on the stack that is not the library's own, as ``file:line``."""
    frame: FrameType = sys._getframe(1)
    while frame.f_globals.get("__name__", "")[:9] == "samediff." and (caller := frame.f_back):
        frame = caller
    return sys.intern(f"{frame.f_code.co_filename}:{frame.f_lineno}")


@attrs.define(eq=False, repr=False)
class Node:
    """An op with its inputs and attributes.

    `source` is the node that the user declared, for a node that the library derived from it.
    `is_gradient` says that it came of differentiating, which matters only to how it is shown.
    """

    op: AnyOp
    inputs: tuple[SDVariable, ...]
    attributes: Mapping[str, Any]
    source: Node | None = None
    is_gradient: bool = False
    outputs: tuple[SDVariable, ...] = ()
    serial: int = attrs.Factory(itertools.count().__next__)

    @property
    def output(self) -> SDVariable:
        (only,) = self.outputs
        return only

    @property
    def declared(self) -> Node:
        """The node that errors should name."""
        return self.source or self

    def attributes_for(self, values: SizeValues) -> dict[str, Any]:
        """The attributes, with numbers in place of their sizes."""
        return {name: evaluate_nested(value, values) for name, value in self.attributes.items()}

    @property
    def call(self) -> str:
        """The op with the names of its operands."""
        shown = self.inputs[:-1] if DRAW in self.attributes else self.inputs
        return f"{self.op.op_name}({', '.join(repr(variable.name) for variable in shown)})"

    def __repr__(self) -> str:
        result = self.outputs[0]
        return f"{result.name!r} = {self.call}, declared at {result.origin}"
