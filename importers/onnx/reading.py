"""From ONNX's protobuf messages to plain records."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto

from samediff.importers.foreign import ForeignGraph, ForeignNode


class Reader:
    def __init__(self, model: ModelProto) -> None:
        self._opsets = {
            o.domain.replace("ai.onnx", "", o.domain == "ai.onnx"): o.version
            for o in model.opset_import
        }

    def graph(self, graph: GraphProto) -> ForeignGraph:
        constants = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        nodes = []
        for node in map(self._node, graph.node):
            if node.op_type == "Constant":
                ((kind, value),) = node.attributes.items()
                constants[node.outputs[0]] = np.asarray(
                    value, "float32" if "float" in kind else None
                )
            else:
                nodes.append(node)
        inputs = tuple(v.name for v in graph.input if v.name not in constants)
        return ForeignGraph(inputs, tuple(v.name for v in graph.output), nodes, constants)

    def _node(self, node: NodeProto) -> ForeignNode:
        domain = "" if node.domain == "ai.onnx" else node.domain
        return ForeignNode(
            f"{domain}.{node.op_type}" if domain else node.op_type,
            node.name or node.output[0],
            tuple(node.input),
            tuple(node.output),
            {a.name: self._attribute(a) for a in node.attribute},
            self._opsets[domain],
        )

    def _attribute(self, attribute: AttributeProto) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, GraphProto):
                return self.graph(value)
            if isinstance(value, onnx.TensorProto):
                return onnx.numpy_helper.to_array(value)
            return value.decode() if isinstance(value, bytes) else value

        value = onnx.helper.get_attribute_value(attribute)
        return tuple(map(plain, value)) if isinstance(value, list) else plain(value)
