"""Attempts on ONNX models, on TensorFlow's graphs and on SavedModels."""

import copy
import functools

import numpy as np
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

from samediff.importers import import_onnx, import_tensorflow
from samediff.importers.tensorflow import messages, tables
from tests.fuzz.readers import mutations, using
from tests.importers.tensorflow import saving
from tests.importers.tensorflow.support import call, function, node, placeholder


def _changed(random, message, donor):
    message = copy.deepcopy(message)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        mutations.change_proto(random, message, donor)
    return message


def attempt(random, _folder, samples):
    sample, donor = random.choice(samples), random.choice(samples)
    is_tensorflow, chance = isinstance(sample.model, GraphDef), random.random()
    if chance < 0.05 and is_tensorflow:
        data = mutations.change_bytes(random, text_format.MessageToBytes(sample.model))
    elif chance < 0.15:
        data = mutations.change_bytes(random, sample.model.SerializeToString(deterministic=True))
    else:
        data = _changed(random, sample.model, donor.model).SerializeToString(deterministic=True)
    read = functools.partial(import_tensorflow if is_tensorflow else import_onnx, data)
    options = {"outputs": sample.outputs if is_tensorflow else None}
    options["trainable"] = random.random() < 0.2
    return using.outcome(random, lambda backend: read(backend=backend, **options), sample.feeds)


def _write_saved_model(folder, shards):
    layer = [
        node("ReadVariableOp", "read", "handle", dtype=np.float32),
        node("MatMul", "product", "x read:value:0"),
    ]
    saving.write_objects(
        folder,
        [placeholder("x", (None, 2)), call("y", "layer", "x kernel")],
        [function("layer", "x handle", layer, "product:product:0")],
        {"serving_default": saving.signature({"x": "x:0"}, {"y": "y:0"})},
        {"kernel": np.eye(2, dtype="float32"), "unused": np.arange(3)},
        shards=shards,
    )


def _changed_index(random, data):
    """With right checksums, of an entry or of the blocks that hold the entries."""
    entries = tables.read_table(data)
    if random.random() < 0.3:
        return saving.table(entries, lambda block: mutations.change_bytes(random, _snappy(block)))
    key = random.choice(sorted(entries))
    entry = (messages.Entry if key else messages.Header).FromString(entries[key])
    sliced = messages.Entry(slices=[{"extents": [{"start": 0, "length": 1}, {}]}])
    return saving.table(entries | {key: _changed(random, entry, sliced).SerializeToString()})


def _snappy(block):
    """As runs of new bytes only."""
    runs = (block[start : start + 60] for start in range(0, len(block), 60))
    return saving.varint(len(block)) + b"".join(bytes([4 * len(r) - 4]) + r for r in runs)


def attempt_bundle(random, folder):
    _write_saved_model(folder, shards=random.choice([1, 2]))
    graph, index = folder / "saved_model.pb", folder / "variables" / "variables.index"
    if (chance := random.random()) < 0.4:
        model = messages.SavedModel.FromString(graph.read_bytes())
        graph.write_bytes(_changed(random, model, model).SerializeToString(deterministic=True))
    elif chance < 0.8:
        index.write_bytes(_changed_index(random, index.read_bytes()))
    else:
        path = random.choice([graph, *sorted(index.parent.iterdir())])
        path.write_bytes(mutations.change_bytes(random, path.read_bytes()))
    options, feeds = {"trainable": random.random() < 0.5}, {"x": np.ones((3, 2))}
    return using.outcome(random, lambda b: import_tensorflow(folder, backend=b, **options), feeds)
