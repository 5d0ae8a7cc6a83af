"""Ops that stand for a whole subgraph, which plans inline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.autodiff.gradients import through_expansion
from samediff.graph.dtypes import Array
from samediff.graph.op import Gradients, composite, primitive
from samediff.graph.signature import Independent, Operand
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable


def _inlined(operands: Sequence[SDVariable], body: Subgraph) -> list[SDVariable]:
    return body.inline(operands[0].graph.current, operands)


@composite(only_moves_data=True)
def call(operands: Sequence[Independent], body: Subgraph) -> list[SDVariable]:
    """The results of a sub-function."""
    return _inlined(operands, body)


@composite(op_name="recompute", only_moves_data=True)
def recompute_op(operands: Sequence[Independent], body: Subgraph) -> list[SDVariable]:
    """As `call`, except that gradients compute the body again and so need nothing kept from it."""
    return _inlined(operands, body)


@call.infers
@recompute_op.infers
def _call_types(operands: Sequence[SDVariable], body: Subgraph) -> list[TensorType]:
    return body.result_types(operands[0].graph.current, [operand.type for operand in operands])


@recompute_op.do_diff
def _recompute_diff(
    operands: list[SDVariable], body: Subgraph, grad: list[SDVariable | None], wanted: Sequence[int]
) -> Gradients:
    signal = next((g for g in grad if g is not None and g.type.element is None), None)

    def delayed(x: SDVariable) -> SDVariable:
        is_activation = x.stored is None and x.type.known is None and x.type.element is None
        return after(x, signal) if is_activation and signal is not None else x

    again = call([*map(delayed, operands)], body)[0].node
    assert again is not None
    return (through_expansion(again, grad, wanted),)


@primitive(only_moves_data=True)
def after(x: Operand, signal: Independent) -> TensorType:
    """A copy of `x`, taken once `signal` has been computed. No rewrite sees through it."""
    return x.type.plain


@after.computes
def _after(xp: Any, x: Array, signal: Array) -> Array:
    return x.copy()


@after.do_diff
def _after_diff(grad: SDVariable) -> Gradients:
    return grad, None
