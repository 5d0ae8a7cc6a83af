"""`import_tensorflow`, as a row of steps that each leave a plainer graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterator

import attrs

from samediff.errors import SameDiffError
from samediff.front import SameDiff
from samediff.graph.dtypes import FLOATS, Array
from samediff.importers.assembly import assemble
from samediff.importers.foreign import ForeignGraph, InputType
from samediff.importers.formats import TENSORFLOW
from samediff.importers.options import Options
from samediff.importers.survey import Survey, survey
from samediff.importers.tensorflow import lists
from samediff.importers.tensorflow.complex_numbers import require_real_outputs
from samediff.importers.tensorflow.effects import VARIABLES, without_effects
from samediff.importers.tensorflow.interface import (
    FED,
    Signature,
    choose_signature,
    declared_outputs,
    input_type,
    signature_names,
)
from samediff.importers.tensorflow.nodes import Index, all_nodes, refusal, tensor_name
from samediff.importers.tensorflow.pruning import pruned
from samediff.importers.tensorflow.reading import Reader
from samediff.importers.tensorflow.scans import with_scans
from samediff.importers.tensorflow.selection import cut, flattened
from samediff.importers.tensorflow.sources import Source, open_source
from samediff.importers.tensorflow.variables import Variables

_UNSTORED = "a variable without a stored value (freeze the graph, or import its SavedModel)"


@attrs.frozen
class _Prepared:
    """`selected` has the nodes as the file states them, and `model` those that rules take."""

    signature: Signature
    selected: ForeignGraph
    model: ForeignGraph
    type_of: Callable[[str], InputType]
    options: Options


def import_model(
    source: str | os.PathLike[str] | bytes, signature: str | None, options: Options
) -> SameDiff:
    ready = _prepared(open_source(source), signature, options)
    return assemble(TENSORFLOW, ready.model, ready.type_of, ready.options)


def survey_model(
    source: str | os.PathLike[str] | bytes, signature: str | None, options: Options
) -> Survey:
    found = open_source(source)
    ready = _prepared(found, signature, options)
    surveyed = survey(
        TENSORFLOW,
        ready.model,
        ready.type_of,
        ready.options,
        ops=_stated_ops(ready),
        declared=declared_outputs(found.meta, ready.signature),
        details={"signature": ready.signature.name, "signatures": signature_names(found.meta)},
    )
    refused = {
        node.name: None
        for node in ready.selected.nodes
        if node.problems and (node.op_type in FED or node.name in ready.signature.inputs)
    }
    return attrs.evolve(surveyed, inputs={**surveyed.inputs, **refused})


def _stated_ops(ready: _Prepared) -> Iterator[str]:
    """Without constants, and without the `Identity` that ties a signature's key to its tensor."""
    inputs, outputs = ready.signature.inputs, ready.signature.outputs
    for node in all_nodes(ready.selected):
        renames_input = any(inputs.get(name, name) != name for name in node.inputs)
        is_tie = renames_input or outputs.get(node.name, node.name) != node.name
        if node.op_type != "Const" and not (node.op_type == "Identity" and is_tie):
            yield node.op_type.split()[0]  # That of a complex op has more words.


def _prepared(found: Source, signature: str | None, options: Options) -> _Prepared:
    chosen = choose_signature(found.meta, signature, is_needed=options.outputs is None)
    inputs = tuple(dict.fromkeys(map(tensor_name, options.inputs or ())))
    outputs = None if options.outputs is None else tuple(map(tensor_name, options.outputs))
    reader = Reader(found)
    top = reader.graph(
        [*inputs, *(outputs or ()), *chosen.inputs.values(), *chosen.outputs.values()]
    )
    whole, old_names = flattened(reader, top, chosen, inputs, outputs)
    selected = cut(whole, inputs, outputs)
    model = lists.with_arrays_as_lists(without_effects(selected))
    if outputs is None and not chosen.outputs:
        model = _without_lists_as_outputs(model)
    model = lists.with_lists_of_one_kind(with_scans(pruned(model)))
    require_real_outputs(model)

    variables = Variables(found, reader, top)
    held = {n.outputs[0]: old_names.get(n.name, "") for n in model.nodes if n.op_type in VARIABLES}
    model = _with_constants(model, reader, variables, held)
    flags = {name: variables.is_trainable(held[name]) for name in held if options.trainable}
    if flags and None not in flags.values():
        floats = (name for name, value in model.constants.items() if value.dtype in FLOATS)
        model = attrs.evolve(model, trainable=[name for name in floats if flags.get(name)])
    shapes = {tensor_name(name): shape for name, shape in options.input_shapes.items()}
    settings = attrs.evolve(options, inputs=None, outputs=None, input_shapes=shapes)
    return _Prepared(chosen, selected, model, functools.partial(input_type, whole), settings)


def _without_lists_as_outputs(model: ForeignGraph) -> ForeignGraph:
    unwanted = lists.list_names(model)
    return attrs.evolve(model, outputs=tuple(n for n in model.outputs if n not in unwanted))


def _with_constants(
    model: ForeignGraph, reader: Reader, variables: Variables, held: dict[str, str]
) -> ForeignGraph:
    """Constants and variables give way to their values. `held` has the variables' first names."""
    constants: dict[str, Array] = {}
    nodes = []
    for node in model.nodes:
        name = node.outputs[0]
        if node.problems or node.op_type not in ("Const", *VARIABLES):
            nodes.append(node)
        elif node.op_type == "Const":
            try:
                constants[name] = reader.tensors.read(node.attributes["value"])
            except SameDiffError as error:
                raise error.within(f"the constant {name!r}") from None
        elif held[name] and (value := variables.value(held[name])) is not None:
            constants[name] = value
        else:
            nodes.append(refusal(name, _UNSTORED))
    index = Index(model)
    defaults = (n.inputs for n in all_nodes(model) if n.op_type == "PlaceholderWithDefault")
    overridable = {index.origin(name) for names in defaults for name in names}
    return ForeignGraph(model.inputs, model.outputs, nodes, constants, overridable)
