"""Reading a rule's settings: its `Known` inputs, and answers about sizes."""

from samediff.errors import ShapeError
from samediff.graph.dtypes import Array
from samediff.graph.graph import UnknownValue
from samediff.graph.variable import SDVariable


def one_integer(value: Array, what: str) -> int:
    if value.size != 1:
        raise ShapeError(f"expected one number for {what}, got shape {value.shape}")
    return int(value.item())


def integers(value: Array) -> list[int]:
    return [*value.ravel().tolist()]


def decided(answer: bool | None) -> bool:
    """An answer about sizes on which a rank depends. While it is open, the rule has to wait."""
    if answer is None:
        raise UnknownValue("expected sizes that are known before the graph runs")
    return answer


def axes_of_one(x: SDVariable) -> list[int]:
    return [axis for axis, size in enumerate(x.sizes) if decided(x.graph.facts.equal(size, 1))]
