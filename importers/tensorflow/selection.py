"""The part of a model that a signature, `inputs` and `outputs` select."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import attrs

from samediff.errors import ModelFormatError, VariableNotFoundError, suggest
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.inlining import Inliner
from samediff.importers.tensorflow.interface import FED, Signature, loose_ends
from samediff.importers.tensorflow.nodes import data, make, producers_of, upstream
from samediff.importers.tensorflow.reading import Reader


def flattened(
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
    wanted = [name for name in asked if name in top.names]
    if not (signature.outputs or is_cut):
        wanted += [node.outputs[0] for node in top.nodes if node.op_type in FED]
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


def cut(
    whole: ForeignGraph, inputs: tuple[str, ...], outputs: Sequence[str] | None
) -> ForeignGraph:
    """The nodes between these tensors, with those of the model's inputs that they still reach."""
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
