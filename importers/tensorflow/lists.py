"""Tensor lists, and TF1's tensor arrays as such lists.

To the rules a list is either a tensor, whose rows are its items, or one of `sd.lists`. It is the
first wherever that is possible, as only then can a loop be compiled as a whole.
"""

from __future__ import annotations

import re

import attrs

from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.nodes import Index, make, refused, with_bodies

GROWS = "resize_if_index_out_of_bounds"
_ARRAY_OP = re.compile(r"TensorArray(Read|Write|Gather|Scatter|Concat|Split|Size)(V2|V3)?")
_MAKERS = re.compile(
    r"_Array.*|EmptyTensorList"
    r"|TensorList(Reserve|FromTensor|SetItem|PushBack|PopBack|Scatter.*|Split|Resize)"
)


def with_arrays_as_lists(graph: ForeignGraph) -> ForeignGraph:
    """An array's *flow*, a number that orders the ops on it, becomes the list itself."""
    index = Index(graph)

    def convert(body: ForeignGraph) -> ForeignGraph:
        nodes = [_as_list_op(with_bodies(node, convert), index) for node in body.nodes]
        return attrs.evolve(body, nodes=nodes)

    return convert(graph)


def _as_list_op(node: ForeignNode, index: Index) -> ForeignNode:
    if node.op_type == "TensorArrayV3":
        kept = {k: v for k, v in node.attributes.items() if k in ("dtype", "element_shape")}
        return attrs.evolve(node, op_type="_Array", outputs=node.outputs[1:2], attributes=kept)
    if not (match := _ARRAY_OP.fullmatch(node.op_type)) or len(node.inputs) < 2:
        return node
    handle, *operands, flow = node.inputs
    array = index.maker(handle, "TensorArrayV3")
    if array is None:
        return refused(node, "on anything but a TensorArrayV3")
    grows = array.attributes.get("dynamic_size", False)
    op_type, inputs, attributes = {
        "Read": ("TensorListGetItem", [flow, *operands], {}),
        "Write": ("TensorListSetItem", [flow, *operands], {GROWS: grows}),
        "Gather": ("TensorListGather", [flow, *operands], {}),
        "Scatter": ("_ArrayScatter", [flow, *operands[::-1]], {"grows": grows}),
        "Concat": ("TensorListConcat", [flow], {}),
        "Split": ("_ArraySplit", operands, {}),
        "Size": ("TensorListLength", [flow], {}),
    }[match[1]]
    if match[1] == "Scatter" and not grows and index.origin(flow) == array.outputs[1]:
        op_type, inputs, attributes = "_ArrayOfRows", [*operands[::-1], *array.inputs], {}
    return attrs.evolve(node, op_type=op_type, inputs=tuple(inputs), attributes=attributes)


def list_names(graph: ForeignGraph) -> set[str]:
    """The tensors that are lists."""
    found: set[str] = set()
    _find_lists(graph, found)
    return found


def _find_lists(graph: ForeignGraph, found: set[str]) -> None:
    for node in graph.nodes:
        bodies = list(node.bodies)
        for body in bodies:
            found.update(b for a, b in zip(node.inputs, body.inputs, strict=False) if a in found)
            _find_lists(body, found)
        if bodies or node.op_type == "Identity":
            sources = bodies[-1].outputs if bodies else node.inputs
            found.update(b for a, b in zip(sources, node.outputs, strict=False) if a in found)
        elif _MAKERS.fullmatch(node.op_type):
            found.update(node.outputs[:1])


def with_lists_of_one_kind(graph: ForeignGraph) -> ForeignGraph:
    """What loops carry and branches give cannot be now a tensor and now one of `sd.lists`."""
    lists = list_names(graph)

    def boxed(names: tuple[str, ...], where: str, nodes: list[ForeignNode]) -> tuple[str, ...]:
        new = {name: f"{where}/{name}/list" for name in names if name in lists}
        nodes += [make("_AsList", new[name], [name]) for name in new]
        return tuple(new.get(name, name) for name in names)

    def convert(old: ForeignGraph) -> list[ForeignNode]:
        nodes: list[ForeignNode] = []
        for node in old.nodes:
            bodies = []
            for i, body in enumerate(node.bodies):
                inner = convert(body)
                outputs = boxed(body.outputs, f"{node.name}/{i}", inner)
                bodies.append(ForeignGraph(body.inputs, outputs, inner))
            if bodies:
                inputs = boxed(node.inputs, node.name, nodes)
                attributes = {**node.attributes, "bodies": tuple(bodies)}
                nodes.append(attrs.evolve(node, inputs=inputs, attributes=attributes))
            else:
                nodes.append(node)
        return nodes

    return attrs.evolve(graph, nodes=convert(graph)) if lists else graph
