"""Building TensorFlow's protos, and running them."""

import numpy as np
from tensorboard.compat.proto import (
    attr_value_pb2,
    function_pb2,
    graph_pb2,
    node_def_pb2,
    tensor_pb2,
    types_pb2,
)
from tensorboard.compat.proto.tensor_shape_pb2 import TensorShapeProto

from samediff.importers import import_tensorflow

_RENAMED = {"float16": "half", "float32": "float", "float64": "double"}


def dtype_number(dtype):
    name = np.dtype(dtype).name
    return types_pb2.DataType.Value(f"DT_{_RENAMED.get(name, name).upper()}")


def shape_proto(sizes):
    """As an attribute, this tells a shape from a list of integers."""
    if sizes is None:
        return TensorShapeProto(unknown_rank=True)
    return TensorShapeProto(dim=[{"size": -1 if size is None else size} for size in sizes])


def as_array(value):
    """Python's numbers and lists become float32 and int32, as in TensorFlow."""
    array = np.asarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return array
    return array.astype({"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))


def tensor_proto(value):
    array = as_array(value)
    return tensor_pb2.TensorProto(
        dtype=dtype_number(array.dtype),
        tensor_shape=shape_proto(array.shape),
        tensor_content=array.tobytes(),
    )


def _field(value):
    if isinstance(value, np.dtype | type):
        return "type", dtype_number(value)
    if isinstance(value, np.ndarray):
        return "tensor", tensor_proto(value)
    if isinstance(value, str):
        return "s", value.encode()
    fields = {bool: "b", int: "i", float: "f", TensorShapeProto: "shape"}
    fields |= {tensor_pb2.TensorProto: "tensor", attr_value_pb2.NameAttrList: "func"}
    return fields[type(value)], value


def attribute(value):
    if isinstance(value, attr_value_pb2.AttrValue):
        return value
    if isinstance(value, list | tuple):
        items = [_field(item) for item in value]
        listed = {items[0][0]: [item for _, item in items]} if items else {}
        return attr_value_pb2.AttrValue(list=listed)
    return attr_value_pb2.AttrValue(**dict([_field(value)]))


def node(op, name, inputs="", /, **attributes):
    """Spaces separate the `inputs`. Give a dtype as `np.int32`, and a shape by `shape_proto`."""
    return node_def_pb2.NodeDef(
        op=op,
        name=name,
        input=inputs.split(),
        attr={k: attribute(v) for k, v in attributes.items()},
    )


def const(name, value, inputs=""):
    array = as_array(value)
    return node("Const", name, inputs, value=array, dtype=array.dtype)


def placeholder(name, shape=(), dtype=np.float32):
    return node("Placeholder", name, dtype=dtype, shape=shape_proto(shape))


def load(*nodes, functions=(), backend="numpy", **options):
    graph = graph_pb2.GraphDef(
        node=nodes, library={"function": functions}, versions={"producer": 1000}
    )
    return import_tensorflow(graph.SerializeToString(), backend=backend, **options)


def all_sizes(array):
    return array.shape


def open_sizes(array):
    return (None,) * array.ndim


def unknown_rank(_array):
    return None


DECLARATIONS = (all_sizes, open_sizes, unknown_rank)


def import_op(op, *inputs, results=1, declared=all_sizes, backend="numpy", **attributes):
    """The graph of one op, and its feeds.

    Arrays become the placeholders x0, x1 and so on, by position. Lists, Python's numbers and
    NumPy's scalars become constants. The outputs are y, y:1 and so on.
    """
    names = [f"x{i}" for i in range(len(inputs))]
    given = dict(zip(names, inputs, strict=True))
    feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    sources = [
        placeholder(name, declared(x), x.dtype) if name in feeds else const(name, x)
        for name, x in given.items()
    ]
    outputs = ["y", *(f"y:{i}" for i in range(1, results))]
    made = node(op, "y", " ".join(names), **attributes)
    return load(*sources, made, outputs=outputs, backend=backend), feeds


def run_op(op, *inputs, declarations=DECLARATIONS, **options):
    """The op's result, or a list of its `results`, which must not depend on what is declared."""
    found = []
    for declared in declarations:
        sd, feeds = import_op(op, *inputs, declared=declared, **options)
        found.append(list(sd.output(feeds).values()))
    for other in found[1:]:
        for got, want in zip(other, found[0], strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)
    return found[0] if "results" in options else found[0][0]


def function(name, inputs, nodes, results, runs=""):
    """Spaces separate the `inputs`, the `results`, and the nodes that it `runs` for effect."""
    returned = {f"result{i}": result for i, result in enumerate(results.split())}
    signature = {
        "name": name,
        "input_arg": [{"name": argument} for argument in inputs.split()],
        "output_arg": [{"name": key} for key in returned],
    }
    effects = {effect: effect for effect in runs.split()}
    return function_pb2.FunctionDef(
        signature=signature, node_def=nodes, ret=returned, control_ret=effects
    )


def named(function_name):
    """As an attribute, this refers to a function."""
    return attr_value_pb2.NameAttrList(name=function_name)


def call(name, function_name, inputs, results=1):
    types = [np.float32] * results
    return node("StatefulPartitionedCall", name, inputs, f=named(function_name), Tout=types)


def strings(name, *values):
    tensor = tensor_pb2.TensorProto(
        dtype="DT_STRING",
        tensor_shape=shape_proto([len(values)]),
        string_val=[value.encode() for value in values],
    )
    return node("Const", name, value=tensor, dtype=attr_value_pb2.AttrValue(type="DT_STRING"))
