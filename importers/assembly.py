"""From what a reader found to a `SameDiff`, by the options that both importers take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import attrs

from samediff.errors import SameDiffError, VariableNotFoundError, suggest
from samediff.front import SameDiff
from samediff.graph.dtypes import DType
from samediff.importers.foreign import ForeignGraph
from samediff.importers.options import DeclaredShape, Options
from samediff.importers.rules import Format
from samediff.importers.translation import Translation


@attrs.frozen
class InputType:
    dtype: DType
    shape: DeclaredShape


def assemble(
    format: Format, model: ForeignGraph, type_of: Callable[[str], InputType], options: Options
) -> SameDiff:
    """`type_of` is asked about the model's inputs, and about the tensors at which it is cut."""
    model = model.cut(options.inputs, options.outputs)
    _require_inputs(options.input_shapes, model.inputs)
    sd = SameDiff(options.backend)
    inputs = {}
    for name in model.inputs:
        try:
            type = type_of(name)
        except SameDiffError as error:
            raise error.within(f"the input {name!r}") from None
        inputs[name] = sd.placeholder(name, options.input_shapes.get(name, type.shape), type.dtype)
    sd.outputs = Translation(format, sd._graph, model).run(inputs)
    return sd


def _require_inputs(shapes: Mapping[str, DeclaredShape], inputs: Sequence[str]) -> None:
    for name in shapes:
        if name not in inputs:
            raise VariableNotFoundError(
                f"expected inputs of the model in input_shapes, got {name!r}{suggest(name, inputs)}"
            )
