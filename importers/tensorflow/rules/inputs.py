"""What the rules on arrays and numbers share in handling their inputs."""

from samediff import ops
from samediff.graph.dtypes import DType
from samediff.graph.variable import SDVariable
from samediff.importers.rules import Dtypes
from samediff.ops.reducing.counting import not_negative


def fixed_elements(x: SDVariable) -> list[int] | None:
    """If all are fixed. A rule that takes them must not use `x` too, so that it is built in."""
    known = x.type.known
    is_fixed = known is not None and all(isinstance(element, int) for element in known.flat)
    return [*known.flat] if known is not None and is_fixed else None


def entry(vector: SDVariable, position: int) -> SDVariable | int:
    """An element of an integer vector: a number if the vector is fixed, and else a scalar."""
    elements = fixed_elements(vector) or ()
    return elements[position] if position < len(elements) else vector[position]


def from_front(indices: SDVariable) -> SDVariable:
    """Indices that TensorFlow does not count from the end, so that negative ones are an error."""
    known, facts = indices.type.known, indices.graph.facts
    is_safe = known is not None and all(facts.at_most(0, index) for index in known.flat)
    return indices if is_safe else not_negative(indices, "indices")


def with_gradient_of(carrier: SDVariable, value: SDVariable) -> SDVariable:
    """`value`, whose gradient goes to `carrier` as if they were the same."""
    nothing = carrier - ops.base.stop_gradient(carrier)
    return ops.base.stop_gradient(value) + ops.base.where(ops.math.isfinite(carrier), nothing, 0)


def dtype_of_input(position: int) -> Dtypes:
    return lambda inputs, attributes: [inputs[position].dtype] * attributes.get("num_split", 1)


def dtype_in(attribute: str, default: DType) -> Dtypes:
    return lambda _, attributes: [attributes.get(attribute, default)]
