"""A few seeds of the readers' fuzzer, on models that need no collecting."""

import collections
import functools
import random

import numpy as np
import pytest
from tensorboard.compat.proto.graph_pb2 import GraphDef

from tests.fuzz.readers import imported, saved
from tests.fuzz.readers.corpus import Sample
from tests.importers.onnx.support import graph, model, node
from tests.importers.tensorflow import support as tf

IMAGE = np.ones((1, 2, 4, 4), "float32")


def onnx_sample():
    body = graph([node("Tanh", "v", "w")], {"i": np.int64(0), "c": np.True_, "v": None}, "c w")
    nodes = [
        node("Conv", "x kernel", "a", pads=[1, 0, 1, 0], strides=[1, 2]),
        node("Slice", "a start end", "b"),
        node("Transpose", "b", "d", perm=[0, 3, 1, 2]),
        node("Loop", "n - d", "y", body=body),
    ]
    constants = {"kernel": IMAGE[..., :2, :2], "start": [0, 0, 1], "end": [1, 1, 3], "n": 2}
    return Sample(model(nodes, {"x": IMAGE}, "y", constants), None, {"x": IMAGE})


def tensorflow_sample():
    window = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 2, 1], "padding": "SAME"}
    inner = tf.function("pool", "v", [tf.node("MaxPool", "p", "v", **window)], "p:output:0")
    nodes = [tf.placeholder("x", (None, 2, 4, 4)), tf.call("a", "pool", "x")]
    nodes += [tf.const("shape", [-1, 4]), tf.node("Reshape", "y", "a shape")]
    return Sample(GraphDef(node=nodes, library={"function": [inner]}), ["y"], {"x": IMAGE})


@pytest.mark.parametrize(
    ("attempt", "count"),
    [
        (saved.attempt_op, 150),
        (saved.attempt_training, 8),
        (saved.attempt_weights, 100),
        (functools.partial(imported.attempt, samples=[onnx_sample()]), 60),
        (functools.partial(imported.attempt, samples=[tensorflow_sample()]), 60),
        (imported.attempt_bundle, 60),
    ],
    ids=["saved op", "saved training", "weights", "ONNX", "TensorFlow", "SavedModel"],
)
def test_a_spoilt_model_gives_a_result_or_our_error(attempt, count, tmp_path):
    outcomes = collections.Counter(attempt(random.Random(seed), tmp_path) for seed in range(count))
    assert 0 < outcomes["refused"] < count
