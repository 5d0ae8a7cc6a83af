"""A graph that turns whatever is declared in it into ONNX operations."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samediff.compiler import rewrites
from samediff.errors import UnsupportedOpError
from samediff.graph import inference, sizes
from samediff.graph.draws import KeyNeeded
from samediff.graph.dtypes import FLOATS, HALVES, INTEGERS, Array, DType, widened
from samediff.graph.graph import UnknownValue, ValueNeeded
from samediff.graph.keys import MOST_SMALL_ELEMENTS, exactly
from samediff.graph.op import AnyOp
from samediff.graph.operands import cast_to
from samediff.graph.types import TensorType, UnknownRank
from samediff.graph.variable import SDVariable, VariableType
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.deciding import NO_FORM, decide
from samediff.importers.onnx.export.forms import form_of
from samediff.importers.onnx.export.questions import Question
from samediff.importers.onnx.export.values import Value
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.sources import structural_zero
from samediff.ops.primitives.views import expand

UNKNOWN_RANK = "the rank of an operand is not known"
_NOT_CONSTANT = "its form depends on a size or a value that is not constant"
_PROBLEMS: dict[type, str] = {
    UnknownRank: UNKNOWN_RANK,
    inference.UnknownLength: UNKNOWN_RANK,
    UnknownValue: _NOT_CONSTANT,
}


class ExportGraph(OnnxGraph):
    """An op takes its ONNX form if it has one that fits. Otherwise a composite is expanded."""

    def __init__(self, default_float: DType) -> None:
        super().__init__(default_float)
        self._from_weights: set[SDVariable] = set()

    def weight(self, array: Array, *, is_fixed: bool) -> SDVariable:
        """An initializer of its own, which is not folded into others."""
        stored = array if is_fixed else None
        type = TensorType(array.dtype, array.shape)
        variable = SDVariable(self, type, VariableType.CONSTANT, None, stored)
        self.values[variable] = Value(array.dtype, array=array)
        self._from_weights.add(variable)
        return variable

    def apply(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        key = (op, *map(id, inputs), exactly(tuple(attributes.items())))
        if (found := self.scope.find(key)) is None:
            try:
                results = decide(self, functools.partial(self._lower, op, inputs, attributes))
            except KeyNeeded:
                raise
            except NO_FORM as error:
                problem = _PROBLEMS.get(type(error), error.problem)
                types = self._types(op, inputs, attributes)
                values = self.missing(_title(op, attributes), problem, inputs, _dtypes(types))
                results = [*map(self.typed, values, types)]
            found = self.scope.computed[key] = tuple(results)
        return tuple(found)

    def _lower(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> Sequence[SDVariable]:
        while True:
            inputs = [*map(self._respelt, inputs)]
            attributes = {k: sizes.map_nested(v, self.facts.resolve) for k, v in attributes.items()}
            try:
                return self._translate(op, inputs, attributes)
            except ValueNeeded as needed:
                self._read_as_sizes(needed.variable)

    def _respelt(self, variable: SDVariable) -> SDVariable:
        """A twin whose type uses the equalities found so far, which may hold only in this body."""
        type = variable.type.map_sizes(self.facts.resolve)
        if type is variable.type:
            return variable
        if (twin := self.scope.find(key := (id(variable), type))) is None:
            twin = SDVariable(self, type, variable.variable_type, variable.node, variable.stored)
            self.values[twin], self.scope.computed[key] = self.values[variable], twin
        assert isinstance(twin, SDVariable)
        return twin

    def _read_as_sizes(self, variable: SDVariable) -> None:
        type = variable.type
        count = sizes.product(variable.sizes)
        if type.dtype not in INTEGERS or variable not in self.values or type.known is not None:
            raise UnsupportedOpError(_NOT_CONSTANT)
        if not isinstance(count, int):
            with self.child(may_plan=False):
                is_single = self.facts.resolve(count) != 1 and self.facts.equal(count, 1)
            if not is_single:
                raise UnsupportedOpError("it takes a vector of sizes whose length is open")
            self.facts.learn(Question(count, 1, is_equality=True), True)
            return
        elements = [self.facts.element(self.values[variable], i) for i in range(count)]
        shape = [*map(self.fixed, variable.sizes)]
        variable.type = type.knowing(np.array(elements, object).reshape(shape))

    def _translate(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> Sequence[SDVariable]:
        if op.is_primitive and not op.wants_types and op.is_built_in:
            simpler = self._simplified(op, inputs, attributes)
            if simpler is not None:
                return [simpler]
        # Runtimes refuse much that is empty, which costs nothing to spell out.
        is_empty = any(0 in (variable.type.shape or ()) for variable in inputs)
        form = None if is_empty and op.is_built_in and not op.is_primitive else form_of(op)
        formed = form and form(self, **op.signature.arguments(inputs, attributes))
        if formed is not None:
            return self._results(op, inputs, attributes, inference.as_tuple(formed))
        if not op.only_moves_data and any(variable.dtype in HALVES for variable in inputs):
            wide = self.apply(op, [cast_to(v, widened(v.dtype)) for v in inputs], attributes)
            return [*map(cast_to, wide, _dtypes(self._types(op, inputs, attributes)))]
        if op.is_primitive:
            raise UnsupportedOpError("ONNX has no such op")
        return op.expand(inputs, attributes)

    def _types(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[TensorType, ...]:
        with self.child(may_plan=False) as trial:
            return inference.infer(trial, op, inputs, attributes)

    def _simplified(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> SDVariable | None:
        type, *others = self._types(op, inputs, attributes)
        if others or any(v.type.shape is None for v in inputs):
            return None
        if self._from_weights.isdisjoint(inputs):
            if (array := _folded(op, inputs, attributes, type)) is not None:
                return self.literal(array)
            if type.known is not None and type.dtype in INTEGERS:
                return self._from_sizes(type)
        # A product with a vector is still best written as a product.
        return None if op is contract else rewrites.simplify(op, inputs, attributes, type)

    def _from_sizes(self, type: TensorType) -> SDVariable:
        assert type.known is not None
        known = [*map(self.facts.resolve, type.known.flat)]
        if all(isinstance(size, int) for size in known):
            return self.literal(np.array(known).astype(type.dtype).reshape(type.known.shape))
        value = self.scalar(known[0]) if type.shape == () else self.vector(known)
        if type.known.ndim > 1:
            value = self.node("Reshape", value, type.known.shape)
        return self.typed(self.cast(value, type.dtype), type)

    def _results(
        self,
        op: AnyOp,
        inputs: Sequence[SDVariable],
        attributes: Mapping[str, Any],
        formed: Sequence[Tensor],
    ) -> Sequence[SDVariable]:
        """Variables for what a form gave. Their node lets rewrites see what they are."""
        if variables := [result for result in formed if isinstance(result, SDVariable)]:
            assert len(variables) == len(formed)
            return variables
        values = [*map(self.value_of, formed)]
        types = [*map(self.bound, values, self._types(op, inputs, attributes))]
        results = self.add_node(op, inputs, attributes, types)
        self.values.update(zip(results, values, strict=True))
        if op.is_primitive and op.is_built_in and not op.wants_types and len(results) == 1:
            # An imported op may need the elements of what was not folded.
            results[0].stored = _folded(op, inputs, attributes, types[0])
            if results[0].stored is not None:
                results[0].variable_type = VariableType.CONSTANT
                self._from_weights.update(results)
        return results


def _folded(
    op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any], type: TensorType
) -> Array | None:
    count = None if type.shape is None else sizes.product(type.shape)
    arrays = [variable.stored for variable in inputs]
    if (
        op in (expand, structural_zero)
        or not isinstance(count, int)
        or count > MOST_SMALL_ELEMENTS
        or not all(isinstance(array, np.ndarray) for array in arrays)
        or inference.holds_open_sizes(attributes)
    ):
        return None
    with np.errstate(all="ignore"):
        return np.array(op.compute(np, *arrays, **attributes), type.dtype, order="C")


def _dtypes(types: Sequence[TensorType]) -> list[DType]:
    return [type.dtype for type in types]


def _title(op: AnyOp, attributes: Mapping[str, Any]) -> str:
    """An imported op, or one of the special functions, goes by its own name."""
    own = attributes.get("op_type") or attributes.get("function")
    return str(own) if own and op.is_built_in else op.op_name


def is_weight(variable: SDVariable) -> bool:
    """Whether it keeps its name. Single numbers and small integer tensors are mere settings."""
    assert variable.stored is not None
    if variable.variable_type is VariableType.VARIABLE:
        return True
    return variable.stored.size > (1 if variable.dtype in FLOATS else MOST_SMALL_ELEMENTS)
