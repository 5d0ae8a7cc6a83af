"""What the graph needs from the layers above it. The package supplies both."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import attrs

from samediff.graph.dtypes import Array

if TYPE_CHECKING:
    from samediff.graph.node import Node
    from samediff.graph.op import AnyOp
    from samediff.graph.variable import Feeds, SDVariable


class Runtime(Protocol):
    """Runs one graph, and keeps its values where its back end wants them."""

    def evaluate(self, variable: SDVariable, feeds: Feeds | None, *, training: bool) -> Array: ...

    def store(self, array: Array) -> Array:
        """A copy in the back end's memory."""

    def read(self, stored: Array) -> Array:
        """A copy in the host's memory, taken between steps."""

    def write(self, stored: Array, array: Array) -> None:
        """Overwrite a stored value between calls."""


@attrs.frozen
class Derivations:
    """What follows from any op's definition: its eager form and its gradient."""

    run: Callable[[AnyOp, Sequence[Any], Mapping[str, Any], Array | None], Any]
    input_gradients: Callable[[Node, Sequence[Any]], list[SDVariable | None]]
