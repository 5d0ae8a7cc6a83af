"""Small models that ask much of an import."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from samediff import ModelFormatError, SameDiffError, ShapeError
from samediff.importers import allowance, import_onnx
from tests.importers.onnx.support import Const, graph, model, node, one_node
from tests.importers.tensorflow import support as tf

X = np.ones(2, "float32")


def nested_loops(depth):
    """The innermost doubles the length of what all of them carry."""
    nodes = [node("Concat", f"v{depth} v{depth}", f"w{depth}", axis=0)]
    for i in range(depth, 0, -1):
        inputs = {f"i{i}": np.int64(0), f"c{i}": np.True_, f"v{i}": None}
        nodes = [
            node("Loop", f"n - v{i - 1}", f"w{i - 1}", body=graph(nodes, inputs, f"c{i} w{i}"))
        ]
    return model(nodes, {"v0": X, "n": np.int64(1)}, "w0")


def test_loops_whose_tracing_multiplies(monkeypatch):
    monkeypatch.setattr(allowance, "_NODES_FOR_ANY_MODEL", 0)
    monkeypatch.setattr(allowance, "_NODES_FOR_EACH_TENSOR", 200)
    sd = import_onnx(nested_loops(2), backend="numpy")
    assert sd._graph.nodes_left == np.inf
    assert sd.output({"v0": X, "n": 2})["w0"].shape == (32,)
    with pytest.raises(ModelFormatError, match="17 tensors takes more than 3,400 nodes"):
        import_onnx(nested_loops(16), backend="numpy")


ENDLESS = graph([node("Neg", "v", "w")], {"i": np.int64(0), "c": np.True_, "v": None}, "c w")


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Loop", "- yes zero", "found", body=ENDLESS)],
        [node("Range", "zero huge one", "all"), node("ReduceMin", "all", "found", keepdims=0)],
    ],
)
def test_an_import_computes_nothing_endless_or_huge(nodes):
    constants = {"yes": True, "zero": 0, "one": 1, "huge": 2**40}
    sd = import_onnx(model([*nodes, node("CumSum", "x found", "y")], {"x": X}, "y", constants))
    assert sd["y"].op.op_name == "imported"


def test_sparse_tensors_count_together():
    built = model([node("Add", "a b", "y")], {})
    for name in "ab":
        values, indices = numpy_helper.from_array(X, name), numpy_helper.from_array(np.arange(2))
        built.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2**28]))
    with pytest.raises(ModelFormatError, match="more than 1 GiB when they are dense"):
        import_onnx(built)


def test_functions_that_repeat_a_large_constant():
    def function(level, nodes):
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
        return helper.make_function("own", f"F{level}", ["x"], ["y"], nodes, opsets)

    large = [node("Constant", "", "c", value=np.ones(2**20, "float32")), node("Add", "x c", "y")]
    twice = ([node(f"own.F{i}", "x", "h"), node(f"own.F{i}", "h", "y")] for i in range(12))
    functions = [function(level, nodes) for level, nodes in enumerate([large, *twice])]
    with pytest.raises(ModelFormatError, match="expand to more than 128 MiB"):
        import_onnx(model([node("own.F12", "x", "y")], {"x": X}, functions=functions))


def test_a_huge_filter_bank():
    numbers = [Const(8), Const(2**31 - 1), Const(8000), Const(0, "float32"), Const(4000, "float32")]
    with pytest.raises(SameDiffError, match="8 bands over 2,147,483,647 samples"):
        import_onnx(one_node("MelWeightMatrix", *numbers)[0])


def test_a_long_name_for_many_results():
    many = tf.node("Unpack", "n" * 1000, "x", num=10**6)
    with pytest.raises(ModelFormatError, match="names of the model's tensors"):
        tf.load(tf.placeholder("x", None), many)


def test_a_huge_vector_of_sizes():
    inputs = tf.placeholder("x", (1, 2, 2, 1)), tf.placeholder("size", (2**40,), np.int32)
    with pytest.raises(ShapeError, match="100,000 sizes at most"):
        tf.load(*inputs, tf.node("ResizeBilinear", "y", "x size"))


def test_a_tensor_where_a_word_belongs():
    pool = tf.node("MaxPool", "y", "x", padding=X, ksize=[1] * 4, strides=[1] * 4)
    with pytest.raises(ModelFormatError, match="the model is malformed"):
        tf.load(tf.placeholder("x", (1, 2, 2, 1)), pool)
