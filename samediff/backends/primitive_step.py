"""One node as a step of a plan, run by its array implementation."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from samediff import interrupts
from samediff.backends.backend import Backend, Run, Step
from samediff.backends.conformity import require_types
from samediff.backends.observing import current_observer
from samediff.backends.outline import Outline, Part
from samediff.errors import MISFITS, OutOfMemoryError, SameDiffError, misfit
from samediff.graph import sizes
from samediff.graph.dtypes import Array
from samediff.graph.node import Node
from samediff.graph.sizes import Expr, Size, SizeValues

# No memory holds this many, and from here on a count of their bytes may overflow.
_TOO_MANY_ELEMENTS = 2**56


def _where_bound(values: SizeValues) -> Callable[[Expr], Size]:
    return lambda size: sizes.substitute(size, lambda s: values.get(s, sizes.size_of(s)))


def _require_room(node: Node, values: SizeValues) -> None:
    """NumPy has several errors for a size that overflows, and none is a MemoryError."""
    for variable in node.outputs:
        type = variable.type.map_sizes(_where_bound(values))
        if math.prod(n for n in type.shape or () if isinstance(n, int)) >= _TOO_MANY_ELEMENTS:
            raise OutOfMemoryError(f"{type} is too large for any memory").at(node.declared)


class PrimitiveStep:
    """`bodies` has what runs each subgraph among the node's attributes."""

    def __init__(self, node: Node, backend: Backend, bodies: Mapping[str, Step]) -> None:
        self._node, self._backend, self._bodies = node, backend, bodies

    def outline(self, values: SizeValues) -> Outline:
        if self._node.op.is_view:
            return Outline([])
        bodies = [body.outline(values) for body in self._bodies.values()]
        parts = [part for body in bodies for part in body.parts]
        library = "NumPy" if self._backend.xp is np else "CuPy"
        return Outline(
            [Part("array", library, [self._node], parts)],
            arena=sum(body.arena for body in bodies),
            passed=max((body.passed + body.results for body in bodies), default=0),
        )

    def bind(self, values: SizeValues) -> Run:
        node, xp, place = self._node, self._backend.xp, self._backend.place
        attributes = node.attributes_for(values)
        attributes |= {name: body.bind(values) for name, body in self._bodies.items()}
        # The types of the others follow from what planning has verified.
        is_checked = not (node.op.is_elementwise or node.op.is_view)
        types = [v.type.map_sizes(_where_bound(values)) for v in node.outputs if is_checked]
        if node.op.wants_types:
            attributes["types"] = types
        compute, has_bodies = node.op.compute, bool(self._bodies)

        @interrupts.interruptible
        def run(arrays: tuple[Array, ...]) -> Sequence[Array]:
            if has_bodies:  # A Ctrl-C that is held already must not wait for an endless loop.
                interrupts.deliver()
            if (observer := current_observer()) is None:
                return computed(arrays)
            with observer.span(node.op.op_name, {"for": node.declared.outputs[0].name}):
                results = computed(arrays)
            observer.computed(node, arrays, results)
            return results

        def computed(arrays: tuple[Array, ...]) -> Sequence[Array]:
            # Bodies may hold regions, which take only contiguous arrays.
            operands = [place(array, "C") for array in arrays] if has_bodies else arrays
            try:
                result = compute(xp, *operands, **attributes)
                results = (
                    [*map(place, result)] if isinstance(result, (list, tuple)) else [place(result)]
                )
                if is_checked:
                    require_types(results, types)
            except SameDiffError as error:
                raise error.at(node.declared) from None
            except Exception as error:
                if not isinstance(error, MemoryError):
                    _require_room(node, values)
                # One with a note has come through here before: it is that of a user's op in a body.
                if (
                    node.op.is_built_in
                    and isinstance(error, MISFITS)
                    and not hasattr(error, "__notes__")
                ):
                    raise misfit(error).at(node.declared) from None
                error.add_note(f"  in {node.declared}")
                raise
            return results

        return run
