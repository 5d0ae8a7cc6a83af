"""Reading the elements of a tensor that follows from sizes and constants, whatever the ops.

Such elements become open sizes that are computed when a plan is bound. So a shape that takes a way
through floats, or through a comparison that algebra cannot decide, does not end the plan.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from samediff.graph import sizes
from samediff.graph.dtypes import Array
from samediff.graph.facts import Facts
from samediff.graph.node import Node
from samediff.graph.sizes import Size, SizeValues
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, nodes_for


def learn_elements(variable: SDVariable, is_computable: Callable[[Node], bool]) -> bool:
    """Make the elements known, if only computable nodes lead to them. Tells whether it did."""
    facts = variable.graph.facts
    if variable.type.known is not None or not variable.type.could_be_known:
        return False
    used = ancestors([variable], lambda v: _is_given(v) or not (v.node and is_computable(v.node)))
    given = {v: _given_elements(v) for v in used if _is_given(v)}
    if not all(v in given or (v.node and is_computable(v.node)) for v in used):
        return False
    nodes = nodes_for([variable], _is_given)

    def compute(values: SizeValues) -> Array:
        arrays = {v: _evaluate(elements, v, values) for v, elements in given.items()}
        with np.errstate(all="ignore"):
            for node in nodes:
                operands = (arrays[v] for v in node.inputs)
                result = node.op.compute(np, *operands, **node.attributes_for(values))
                arrays[node.output] = np.asarray(result)
        return arrays[variable]

    example = compute(facts.values)
    elements = [_signed(facts, compute, position) for position in range(example.size)]
    variable.type = variable.type.knowing(np.array(elements, object).reshape(example.shape))
    return True


def _is_given(variable: SDVariable) -> bool:
    return variable.type.known is not None or isinstance(variable.stored, np.ndarray)


def _given_elements(variable: SDVariable) -> Array:
    elements = variable.type.known if variable.stored is None else variable.stored
    assert elements is not None
    return elements


def _evaluate(elements: Array, variable: SDVariable, values: SizeValues) -> Array:
    if variable.stored is not None:
        return elements
    numbers = [sizes.evaluate(size, values) for size in elements.flat]
    return np.array(numbers, variable.dtype).reshape(elements.shape)


def _signed(facts: Facts, compute: Callable[[SizeValues], Array], position: int) -> Size:
    """A symbol is never negative, so the sign becomes a guard."""

    def part(sign: int, values: SizeValues) -> int:
        return max(sign * int(compute(values).flat[position]), 0)

    above, below = (facts.define(functools.partial(part, sign)) for sign in (1, -1))
    return above if facts.equal(below, 0) else -below
