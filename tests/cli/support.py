"""Small models in each format, and what they should give."""

from pathlib import Path

import numpy as np
import onnx

from tests.importers.tensorflow import saving
from tests.importers.tensorflow.support import node, placeholder

X = np.array([[1, -2], [0.5, 3], [-1, 0]], "float32")
W, B = np.array([[1, 2, 3], [4, 5, 6]], "float32"), np.array([0.5, 0, -0.5], "float32")
HIDDEN = X @ W + B
Y = np.maximum(HIDDEN, 0)

NETWORK = """
    net (float[batch, 2] x) => (float[batch, 3] y)
    <float[2, 3] w = {1, 2, 3, 4, 5, 6}, float[3] b = {0.5, 0, -0.5}> {
        product = MatMul(x, w)
        hidden = Add(product, b)
        y = Relu(hidden)
    }
"""
PAIR = """
    pair (float[n] a, float[n] b) => (float[n] sum, float[n] difference) {
        sum = Add(a, b)
        difference = Sub(a, b)
    }
"""
UNSUPPORTED = """
    odd (float[n, 2] x, string[n] words) => (float[n, 2] y, string[n] joined) {
        [first] h = acme.Frobnicate(x)
        [second] g = acme.Frobnicate(h)
        [third] k = acme.Twiddle(g)
        y = Relu(k)
        [concat] joined = StringConcat(words, words)
    }
"""
FROZEN = """\
node { name: "in/x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "halves" op: "Unpack" input: "in/x" attr { key: "num" value { i: 2 } }
       attr { key: "axis" value { i: 1 } } }
node { name: "y" op: "Mul" input: "halves:0" input: "halves:1" }
"""


def write_onnx(path, graph, renamed=None):
    header = '<ir_version: 10, opset_import: ["": 21, "acme": 1], producer_name: "tests">'
    model = onnx.parser.parse_model(header + graph)
    renamed = renamed or {}
    for value in (*model.graph.input, *model.graph.output):
        value.name = renamed.get(value.name, value.name)
    for names in (names for each in model.graph.node for names in (each.input, each.output)):
        names[:] = [renamed.get(name, name) for name in names]
    onnx.save(model, path)


def write_saved_model(folder):
    """Its default signature is `NETWORK`, and "linear" stops before the bias."""
    nodes = [
        placeholder("images", [None, 2]),
        node("ReadVariableOp", "read_w", "w"),
        node("ReadVariableOp", "read_b", "b"),
        node("MatMul", "product", "images read_w"),
        node("AddV2", "hidden", "product read_b"),
        node("Relu", "relu", "hidden"),
    ]
    signatures = {
        "serving_default": saving.signature({"x": "images:0"}, {"y": "relu:0"}),
        "linear": saving.signature({"x": "images:0"}, {"z": "product:0"}),
    }
    saving.write_objects(Path(folder), nodes, (), signatures, {"w": W, "b": B}, frozen=["b"])


def arrays_in(path):
    with np.load(path) as archive:
        return dict(archive)


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
