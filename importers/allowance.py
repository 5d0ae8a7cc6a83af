"""Limits on what a model may ask of an import, which a small file could otherwise make endless."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import attrs

from samediff.errors import MISFITS, ModelFormatError, OutOfMemoryError, SameDiffError
from samediff.graph.graph import Graph, TooManyNodes

MOST_FILLED_BYTES = 2**30
_NODES_FOR_ANY_MODEL, _NODES_FOR_EACH_TENSOR = 50_000, 1000


@attrs.define
class Allowance:
    """A running total, and the error for when it passes `most`."""

    most: float
    problem: str
    spent: int = 0

    def spend(self, amount: int) -> None:
        self.spent += amount
        if self.spent > self.most:
            raise ModelFormatError(self.problem)


def is_storable(shape: Sequence[int]) -> bool:
    """Whether NumPy can describe an array of the shape. It multiplies the sizes beside a 0 too."""
    return (
        len(shape) <= 64 and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) < 2**56
    )


@contextlib.contextmanager
def declaring_in_proportion(graph: Graph, tensor_count: int) -> Iterator[None]:
    """Trials count too. Loops whose shapes change multiply those with each level of nesting."""
    graph.nodes_left = most = _NODES_FOR_ANY_MODEL + _NODES_FOR_EACH_TENSOR * tensor_count
    try:
        yield
    except TooManyNodes:
        raise ModelFormatError(
            f"translating the model's {tensor_count:,} tensors takes more than {most:,} nodes"
        ) from None
    finally:
        graph.nodes_left = math.inf


@contextlib.contextmanager
def blaming_the_model() -> Iterator[None]:
    """Readers trust a model to follow its specification, as rules do."""
    try:
        yield
    except SameDiffError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError(f"the model does not fit in memory ({error})") from None
    except MISFITS as error:
        problem = ModelFormatError(f"the model is malformed: {error!r:.500}")
        raise problem.with_traceback(error.__traceback__) from None
