"""Writing SavedModels byte by byte, with none of the reader's code."""

import struct

import google_crc32c
import numpy as np
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef
from tensorboard.compat.proto.trackable_object_graph_pb2 import TrackableObjectGraph

from tests.importers.tensorflow.support import dtype_number, node, shape_proto, strings


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(8 * number) + varint(value)
    return varint(8 * number + 2) + varint(len(value)) + value


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", (crc // 2**15 + crc * 2**17 + 0xA282EAD8) % 2**32)


def block(pairs):
    rows = (b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in pairs)
    return b"".join(rows) + struct.pack("<II", 0, 1)


def table(entries, compress=None):
    """Each entry gets a block of its own."""
    file, places = b"", []

    def append(contents):
        nonlocal file
        stored = compress(contents) + b"\1" if compress else contents + b"\0"
        place = varint(len(file)) + varint(len(stored) - 1)
        file += stored + masked_crc(stored)
        return place

    places += [(key, append(block([(key, entries[key])]))) for key in sorted(entries)]
    footer = append(block([])) + append(block(places))
    return file + footer.ljust(40, b"\0") + bytes.fromhex("57fb808b247547db")


def described(array):
    return field(1, dtype_number(array.dtype)) + field(
        2, shape_proto(array.shape).SerializeToString()
    )


def write_checkpoint(prefix, tensors, shards=1, extra=(), compress=None):
    """`tensors` are arrays, or bytes for a string. `extra` are entries that hold no data."""
    entries, files = {b"": field(1, shards), **dict(extra)}, [b""] * shards
    for i, (key, value) in enumerate(tensors.items()):
        if isinstance(value, bytes):
            length = struct.pack("<I", len(value))
            head, rest = field(1, 7), masked_crc(length) + value
            data, crc = varint(len(value)) + rest, masked_crc(length + rest)
        else:
            head, data, crc = described(value), value.tobytes(), masked_crc(value.tobytes())
        place = field(3, i % shards) + field(4, len(files[i % shards])) + field(5, len(data))
        entries[key if isinstance(key, bytes) else key.encode()] = head + place + b"\x35" + crc
        files[i % shards] += data
    prefix.parent.mkdir(exist_ok=True)
    prefix.with_name(f"{prefix.name}.index").write_bytes(table(entries, compress))
    for i, data in enumerate(files):
        prefix.with_name(f"{prefix.name}.data-{i:05}-of-{shards:05}").write_bytes(data)


def signature(inputs, outputs):
    """Both map keys to the names of tensors, which are float32 matrices."""

    def tensors(names):
        type = {"dtype": "DT_FLOAT", "tensor_shape": shape_proto([None, None])}
        return {key: {"name": name, **type} for key, name in names.items()}

    return {"inputs": tensors(inputs), "outputs": tensors(outputs)}


def restoring(keys, parts=None):
    """The nodes that fill variables from a checkpoint. `keys` has the key of each variable."""
    return [
        strings("prefix", "model"),
        strings("keys", *keys.values()),
        strings("parts", *(parts or [""] * len(keys))),
        node("RestoreV2", "stored", "prefix keys parts"),
        *(node("AssignVariableOp", f"fill{i}", f"{v} stored:{i}") for i, v in enumerate(keys)),
        node("NoOp", "restore", " ".join(f"^fill{i}" for i in range(len(keys)))),
    ]


def variable(name, value, op="VarHandleOp"):
    return node(op, name, dtype=value.dtype, shape=shape_proto(value.shape))


def meta_graph(nodes, functions=(), **fields):
    graph = {"node": nodes, "library": {"function": functions}, "versions": {"producer": 1000}}
    fields.setdefault("meta_info_def", {"tags": ["serve"]})
    return MetaGraphDef(graph_def=graph, saver_def={"restore_op_name": "restore"}, **fields)


def write_model(folder, *metas):
    folder.mkdir(exist_ok=True)
    data = field(1, 1) + b"".join(field(2, meta.SerializeToString()) for meta in metas)
    (folder / "saved_model.pb").write_bytes(data)


def write_objects(folder, nodes, functions, signatures, values, frozen=(), **checkpoint):
    """A model as TF2 saves it, in which keys say nothing of the variables' names."""
    keys = {name: f"layer-{i}/.ATTRIBUTES/VARIABLE_VALUE" for i, name in enumerate(values)}
    objects = [{"variable": {"name": name, "trainable": name not in frozen}} for name in values]
    stored = [{"attributes": [{"checkpoint_key": key}]} for key in keys.values()]
    nodes = [
        *(variable(name, np.asarray(v)) for name, v in values.items()),
        *nodes,
        *restoring(keys),
    ]
    meta = meta_graph(
        nodes, functions, signature_def=signatures, object_graph_def={"nodes": [{}, *objects]}
    )
    write_model(folder, meta)
    tensors = {keys[name]: value for name, value in values.items()}
    listing = TrackableObjectGraph(nodes=[{}, *stored]).SerializeToString()
    tensors["_CHECKPOINTABLE_OBJECT_GRAPH"] = listing
    write_checkpoint(folder / "variables" / "variables", tensors, **checkpoint)
