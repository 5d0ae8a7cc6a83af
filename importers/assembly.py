"""From what a reader found to a `SameDiff`, by the options that both importers take."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from samediff.errors import SameDiffError, UnsupportedOpError, VariableNotFoundError, suggest
from samediff.front import SameDiff
from samediff.graph.collector import postponing_full_collections
from samediff.graph.named import NamedGraph
from samediff.graph.sizes import open_size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.foreign import ForeignGraph, InputType
from samediff.importers.formats import Format
from samediff.importers.options import DeclaredShape, Options
from samediff.importers.translation import Translation
from samediff.importers.weights import learned_weights


def assemble(
    format: Format, model: ForeignGraph, type_of: Callable[[str], InputType], options: Options
) -> SameDiff:
    """`type_of` is asked about the model's inputs, and about the tensors at which it is cut."""
    sd, translation = translated(format, model, type_of, options)
    translation.problems.require_none()
    return sd


@postponing_full_collections()
def translated(
    format: Format, model: ForeignGraph, type_of: Callable[[str], InputType], options: Options
) -> tuple[SameDiff, Translation]:
    """All that can be declared. The translation knows what could not."""
    model = model.cut(options.inputs, options.outputs)
    _require_inputs(options.input_shapes, model.inputs)
    sd = SameDiff(options.backend, model.seed if options.seed is None else options.seed)
    weights = learned_weights(model) if options.trainable else set()
    translation = Translation(format, sd._graph, model, weights)
    inputs = {}
    for name in model.inputs:
        try:
            inputs[name] = _placeholder(sd._graph, name, type_of(name), options.input_shapes)
        except UnsupportedOpError as error:
            translation.problems.note(error.problem, name, "input")
        except SameDiffError as error:
            raise error.within(f"the input {name!r}") from None
    sd.outputs = translation.run(inputs)
    return sd, translation


def _placeholder(
    graph: NamedGraph, name: str, declared: InputType, shapes: Mapping[str, DeclaredShape]
) -> SDVariable:
    if name in shapes:
        placeholder = graph.placeholder(name, shapes[name], declared.dtype)
    else:
        placeholder = graph.placeholder(name, None, declared.dtype)
        if declared.shape is not None:
            shape = (open_size(n) if isinstance(n, str | None) else n for n in declared.shape)
            placeholder.type = TensorType(declared.dtype, tuple(shape))
    if declared.is_list:
        placeholder.type = TensorType.list_of(placeholder.type)
    if declared.is_optional:
        placeholder.type = TensorType.optional(placeholder.type)
    return placeholder


def _require_inputs(shapes: Mapping[str, DeclaredShape], inputs: Sequence[str]) -> None:
    for name in shapes:
        if name not in inputs:
            raise VariableNotFoundError(
                f"expected inputs of the model in input_shapes, got {name!r}{suggest(name, inputs)}"
            )
