"""Small ONNX models, and their comparison with ONNX Runtime or the reference evaluator."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from samediff.importers import import_onnx
from tests.support import assert_close, normal

onnxruntime.set_default_logger_severity(4)

SHAPES = {"fixed": np.shape, "open": lambda a: (None,) * np.ndim(a), "unknown": lambda _: None}
_OTHER_OPSETS = {"com.microsoft": 1, "ai.onnx.ml": 3}


class Const:
    """Marks an input of `check` as an initializer, where others are fed."""

    def __init__(self, value, dtype=None):
        self.value = np.asarray(value, dtype)


def node(op_type, inputs, outputs, **attributes):
    """Names are split at spaces, and "-" is one that is left out. "domain.Op" names a domain."""
    domain, _, op_type = op_type.rpartition(".")
    inputs, outputs = (
        ["" if n == "-" else n for n in names.split()] for names in (inputs, outputs)
    )
    attributes = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in attributes.items()
    }
    return helper.make_node(op_type, inputs, outputs, domain=domain, **attributes)


def value_info(name, example, shape_of=np.shape):
    """The example is an array, a list of them for a sequence, a TypeProto, or None for no type."""
    if example is None or isinstance(example, onnx.TypeProto):
        return onnx.ValueInfoProto(name=name, type=example)
    if isinstance(example, list):
        number = helper.np_dtype_to_tensor_dtype(example[0].dtype)
        return helper.make_tensor_sequence_value_info(name, number, None)
    number = helper.np_dtype_to_tensor_dtype(np.asarray(example).dtype)
    return helper.make_tensor_value_info(name, number, shape_of(example))


def graph(nodes, inputs, outputs, constants=(), shape_of=np.shape):
    """`inputs` holds an example for each name; see `value_info`."""
    return helper.make_graph(
        nodes,
        "graph",
        [value_info(name, example, shape_of) for name, example in inputs.items()],
        [value_info(name, None) for name in outputs.split()],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in dict(constants).items()],
    )


def model(nodes, inputs, outputs="y", constants=(), opset=21, opsets=(), functions=()):
    """`opsets` gives the versions of further domains."""
    used = {n.domain: _OTHER_OPSETS.get(n.domain, 1) for n in [*nodes, *functions]}
    imports = [helper.make_opsetid(*item) for item in (used | {"": opset} | dict(opsets)).items()]
    return helper.make_model(
        graph(nodes, inputs, outputs, constants),
        opset_imports=imports,
        ir_version=10,
        functions=functions,
    )


def one_node(op_type, *inputs, outputs=1, opset=21, opsets=(), **attributes):
    """A model and its feeds. An input is an array, a `Const` or None. Names are x0, y0 and on."""
    given = {f"x{i}": value for i, value in enumerate(inputs) if value is not None}
    constants = {name: v.value for name, v in given.items() if isinstance(v, Const)}
    feeds = {name: np.asarray(v) for name, v in given.items() if name not in constants}
    names = " ".join(f"x{i}" if f"x{i}" in given else "-" for i in range(len(inputs)))
    results = " ".join(f"y{i}" for i in range(outputs))
    only = node(op_type, names, results, **attributes)
    return model([only], feeds, results, constants, opset, opsets), feeds


def runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def evaluator(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def check(
    op_type,
    *inputs,
    reference=runtime,
    expected=None,
    tolerance=1e-5,
    gradient=False,
    shapes=SHAPES,
    backend="numpy",
    **keywords,
):
    """`compare` for `one_node`, which takes the other keywords."""
    built, feeds = one_node(op_type, *inputs, **keywords)
    return compare(built, feeds, reference, expected, tolerance, gradient, shapes, backend)


def compare(
    model,
    feeds,
    reference=runtime,
    expected=None,
    tolerance=1e-5,
    gradient=False,
    shapes=SHAPES,
    backend="numpy",
):
    """Require the list `expected`, or else the reference's results, however inputs are declared.

    With `gradient`, that by each float feed, or by each of a list of names, must match central
    differences. Returns the graph that was imported with the first kind of shapes.
    """
    expected = reference(model, feeds) if expected is None else expected
    graphs = []
    for kind in shapes:
        declared = {n: SHAPES[kind](v) for n, v in feeds.items() if isinstance(v, np.ndarray)}
        graphs.append(sd := import_onnx(model, input_shapes=declared, backend=backend))
        for actual, wanted in zip(sd.output(feeds).values(), expected, strict=True):
            assert_same(actual, wanted, tolerance)
        if gradient:
            floats = [n for n in declared if feeds[n].dtype.kind == "f"]
            _check_gradients(sd, feeds, floats if gradient is True else gradient)
    return graphs[0]


def assert_same(actual, expected, tolerance=1e-5):
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, tolerance)
    else:
        assert actual.dtype == expected.dtype
        assert_close(actual, expected, tolerance)


def _check_gradients(sd, feeds, names):
    """Along one random direction for each input, which costs two runs."""
    results = {n: v for n, v in sd.output(feeds).items() if sd[n].dtype.kind == "f"}
    weights = {n: normal(*v.shape, seed=1, dtype=v.dtype) for n, v in results.items()}
    total = sum(sd.sum(sd.cast(sd[n] * weights[n], "float64")) for n in results)
    for name, slope in zip(names, sd.gradients(total, names), strict=True):
        x = feeds[name]
        step, tolerance = (1e-6, 1e-5) if x.dtype == "float64" else (1e-3, 1e-2)
        direction = normal(*x.shape, seed=2, dtype=x.dtype)
        up, down = (total.eval(feeds | {name: x + s * direction}) for s in (step, -step))
        assert_close((slope.eval(feeds) * direction).sum(), (up - down) / (2 * step), tolerance)
