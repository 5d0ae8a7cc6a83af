"""Checks and types for operands that can have only one rank."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from samediff.errors import ShapeError
from samediff.graph.draws import open_key
from samediff.graph.inference import as_tuple
from samediff.graph.op import AnyOp
from samediff.graph.sizes import Shape, open_size
from samediff.graph.types import TensorType, describe
from samediff.graph.variable import SDVariable

Composite = TypeVar("Composite", bound=AnyOp)


def require_axes(what: str, x: SDVariable, *axes: str) -> Shape:
    """The sizes of `x`, which must have as many axes as are named."""
    if x.rank != len(axes):
        raise ShapeError(
            f"expected {what} of shape ({', '.join(axes)}), got {describe(x.graph.facts, x.sizes)}"
        )
    return x.sizes


def with_ranks(**ranks: int) -> Callable[[Composite], Composite]:
    """Give each operand of a composite the rank to assume while its own is unknown.

    Inference would otherwise search the combinations of ranks, of which there are too many.
    """

    def decorate(op: Composite) -> Composite:
        @op.infers
        def _types(**arguments: Any) -> list[TensorType]:
            given = {name: arguments[name] for name in ranks if arguments[name] is not None}
            graph = next(iter(given.values())).graph.current
            with graph.child() as trial, trial.drawing_from(open_key(trial)):
                for name, operand in given.items():
                    if operand.type.shape is None:
                        shape = tuple(open_size() for _ in range(ranks[name]))
                        arguments[name] = trial.parameter(TensorType(operand.dtype, shape))
                return [result.type for result in as_tuple(inspect.unwrap(op)(**arguments))]

        return op

    return decorate
