"""`import_tensorflow`, as a row of steps that each leave a plainer graph."""

from __future__ import annotations

import functools
import os
from collections.abc import Collection, Sequence

import attrs

from samediff.errors import ModelFormatError, SameDiffError, VariableNotFoundError, suggest
from samediff.front import SameDiff
from samediff.graph.dtypes import FLOATS, Array
from samediff.importers.assembly import assemble
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.formats import TENSORFLOW
from samediff.importers.options import Options
from samediff.importers.tensorflow import lists
from samediff.importers.tensorflow.effects import VARIABLES, without_effects
from samediff.importers.tensorflow.inlining import Inliner
from samediff.importers.tensorflow.interface import (
    FED,
    Signature,
    choose_signature,
    input_type,
    loose_ends,
)
from samediff.importers.tensorflow.nodes import (
    Index,
    all_nodes,
    data,
    make,
    producers_of,
    refusal,
    tensor_name,
    upstream,
)
from samediff.importers.tensorflow.pruning import pruned
from samediff.importers.tensorflow.reading import Reader
from samediff.importers.tensorflow.scans import with_scans
from samediff.importers.tensorflow.sources import open_source
from samediff.importers.tensorflow.variables import Variables

_UNSTORED = "a variable without a stored value (freeze the graph, or import its SavedModel)"


def import_model(
    source: str | os.PathLike[str] | bytes, signature: str | None, options: Options
) -> SameDiff:
    found = open_source(source)
    chosen = choose_signature(found.meta, signature, is_needed=options.outputs is None)
    inputs = tuple(dict.fromkeys(map(tensor_name, options.inputs or ())))
    outputs = None if options.outputs is None else tuple(map(tensor_name, options.outputs))
    reader = Reader(found)
    top = reader.graph(
        [*inputs, *(outputs or ()), *chosen.inputs.values(), *chosen.outputs.values()]
    )
    whole, old_names = _flattened(reader, top, chosen, inputs, outputs)
    model = _cut(whole, inputs, outputs)
    model = lists.with_arrays_as_lists(without_effects(model))
    if outputs is None and not chosen.outputs:
        model = _without_lists_as_outputs(model)
    model = lists.with_lists_of_one_kind(with_scans(pruned(model)))

    variables = Variables(found, reader, top)
    held = {n.outputs[0]: old_names.get(n.name, "") for n in model.nodes if n.op_type in VARIABLES}
    model = _with_constants(model, reader, variables, held)
    flags = {name: variables.is_trainable(held[name]) for name in held if options.trainable}
    if flags and None not in flags.values():
        floats = (name for name, value in model.constants.items() if value.dtype in FLOATS)
        model = attrs.evolve(model, trainable=[name for name in floats if flags.get(name)])
    shapes = {tensor_name(name): shape for name, shape in options.input_shapes.items()}
    settings = attrs.evolve(options, inputs=None, outputs=None, input_shapes=shapes)
    return assemble(TENSORFLOW, model, functools.partial(input_type, whole), settings)


def _flattened(
    reader: Reader,
    top: ForeignGraph,
    signature: Signature,
    inputs: Sequence[str],
    outputs: Sequence[str] | None,
) -> tuple[ForeignGraph, dict[str, str]]:
    """What the request may need, without calls, and the names that its outermost tensors had.

    Its inputs are all that the model can be fed.
    """
    keys = {**signature.inputs, **signature.outputs}
    ends = list(signature.outputs.values()) or loose_ends(top)
    asked = [keys.get(name, name) for name in (*inputs, *(outputs or ()))]
    # Only the model's own outputs lead to the tensors inside its functions.
    if outputs is not None and all(name in top.names for name in asked):
        ends = []
    is_cut = bool(inputs) or outputs is not None
    fed = (
        [] if signature.outputs or is_cut else [n.outputs[0] for n in top.nodes if n.op_type in FED]
    )
    wanted = [name for name in (*asked, *fed) if name in top.names]
    graph = ForeignGraph(_stops(signature.inputs.values()), (*ends, *wanted), top.nodes)
    if missing := [name for name in keys.values() if name not in top.names]:
        raise ModelFormatError(
            f"the signature uses the tensor {missing[0]!r}, which is not defined"
        )
    nodes, names = Inliner(reader, [key for key in keys if keys[key] != key]).flatten(graph)

    given = {names[tensor] for tensor in signature.inputs.values()}
    nodes = [
        *signature.placeholders,
        *(make("Identity", names[t], [k]) for k, t in signature.inputs.items() if k != t),
        *(_without(node, given) for node in nodes),
        *(
            make("Identity", k, [names[t]])
            for k, t in signature.outputs.items()
            if k != t and t in names
        ),
    ]
    order = {name: i for i, name in enumerate([*signature.inputs, *top.names])}
    fed = [name for node in nodes if node.op_type in FED for name in data(node.outputs)]
    results = tuple(signature.outputs) or tuple(names[name] for name in ends if name in names)
    whole = ForeignGraph(tuple(sorted(fed, key=lambda name: order.get(name, 0))), results, nodes)
    return whole, {new: old for old, new in names.items()}


def _stops(fed: Collection[str]) -> tuple[str, ...]:
    """Nothing has to wait for the node of a tensor that is fed."""
    return (*fed, *(f"^{name}" for name in fed))


def _without(node: ForeignNode, given: set[str]) -> ForeignNode:
    """The node, less the results that are fed instead."""
    if given.isdisjoint(node.outputs):
        return node
    return attrs.evolve(
        node, outputs=tuple(f"{n}/unfed" if n in given else n for n in node.outputs)
    )


def _cut(
    whole: ForeignGraph, inputs: tuple[str, ...], outputs: Sequence[str] | None
) -> ForeignGraph:
    for name in (*inputs, *(outputs or ())):
        if name not in whole.names:
            raise VariableNotFoundError(
                f"the model has no tensor named {name!r} outside its loops and branches"
                f"{suggest(name, data(whole.names))}"
            )
    results = whole.outputs if outputs is None else tuple(outputs)
    if not results:
        raise ModelFormatError("the graph has no result that nothing uses; name some in outputs=")
    needed = set(upstream(producers_of(whole.nodes, but=_stops(inputs)), results))
    is_cut = bool(inputs) or outputs is not None
    makers = {name: whole.producers[name] for name in whole.inputs}
    # One that cannot be fed stays a node, which is an obstacle only if it is needed.
    own = [n for n, node in makers.items() if not node.problems and (node in needed or not is_cut)]
    nodes = [node for node in whole.nodes if node in needed]
    return ForeignGraph(tuple(dict.fromkeys([*inputs, *own])), results, nodes)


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
