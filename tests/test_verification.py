"""Primitives with arguments that no public op gives them, as a model file may hold."""

import numpy as np
import pytest

from samediff import SameDiff, SameDiffError, ShapeError, ops
from samediff.backends.native.builder import TaskBuilder
from samediff.compiler.contracts import CONTRACTS
from samediff.graph.dtypes import LIST
from samediff.graph.sizes import open_size
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType

F32, F64 = np.dtype("float32"), np.dtype("float64")
MATRIX, VECTOR = np.ones((2, 3), F32), np.ones(4, F32)
INDICES, YES = np.arange(2), np.array(True)


def unchecked(sd, op_name, inputs, claimed=None, **attributes):
    """The result of a node that nothing has looked at, like one from a file."""
    op = ops.by_name(op_name)
    types = [claimed or inputs[0].type]
    return sd._graph.add_node(op, inputs, op.signature.completed(attributes), types)[0]


def fed(sd, *arrays):
    return {sd.placeholder(f"x{i}", a.shape, a.dtype): a for i, a in enumerate(arrays)}


@pytest.mark.parametrize(
    ("op_name", "arrays", "attributes"),
    [
        ("regroup", [MATRIX], {"shape": (10**6,)}),
        ("regroup", [MATRIX], {"shape": (-2, -3)}),
        ("regroup", [MATRIX], {"shape": ("6; ret",)}),
        ("expand", [MATRIX], {"shape": (10**6, 3)}),
        ("permute", [MATRIX], {"axes": (1, 1)}),
        ("window", [VECTOR], {"starts": (-1,), "steps": (1,), "shape": (2,)}),
        ("window", [VECTOR], {"starts": (1,), "steps": (3,), "shape": (2,)}),
        ("unwindow", [VECTOR], {"starts": (1,), "steps": (1,), "shape": (4,)}),
        ("patches", [VECTOR], {"kernel": (2,), "strides": (1,), "dilations": (-9,)}),
        ("unpatch", [MATRIX], {"strides": (9,), "dilations": (1,), "shape": (4,)}),
        ("join", [MATRIX, MATRIX.T], {"axis": 0}),
        ("contract", [MATRIX, MATRIX], {}),
        ("contract", [MATRIX.astype(F64), MATRIX.T], {}),
        ("reduce", [MATRIX], {"kind": "tofile", "axes": (0,)}),
        ("reduce", [MATRIX], {"kind": "sum", "axes": (-1,)}),
        ("take", [MATRIX, INDICES.astype("int8")], {"axis": 0}),
        ("untake", [MATRIX, INDICES], {"axis": 1, "length": 2}),
        ("accumulate", [MATRIX], {"kind": "sum", "axis": 0, "exclusive": "}", "reverse": False}),
        ("recurrence", [VECTOR, VECTOR[:1]], {"axis": 0, "reverse": False}),
        ("substitute", [MATRIX, MATRIX], {"lower": True}),
        ("ranking", [VECTOR], {"count": 10**6}),
        ("convert", [VECTOR], {"dtype": LIST}),
        ("exp", [INDICES], {}),
        ("checked", [VECTOR, VECTOR], {"error": "ShapeError", "problem": ""}),
        ("checked", [VECTOR, ~YES], {"error": "printable", "problem": ""}),
        ("fourier_transform", [MATRIX], {"kind": "os", "axes": (0,), "length": 2, "norm": "ortho"}),
        ("softmax", [MATRIX], {"axis": ((),)}),
        ("dynamic_partition", [VECTOR[:2], INDICES], {"num_partitions": 10**9}),
        ("gates", [VECTOR], {"count": 10**9}),
    ],
)
def test_an_unsound_node_is_refused(cpu_sd, op_name, arrays, attributes):
    feeds = fed(cpu_sd, *arrays)
    result = unchecked(cpu_sd, op_name, list(feeds), **attributes)
    with pytest.raises(SameDiffError, match=f"in '{op_name}' = "):
        result.eval(feeds)


def test_a_size_that_no_feed_gives_is_refused(cpu_sd):
    stray = unchecked(cpu_sd, "sizes", [], TensorType(INDICES.dtype, ()), value=open_size())
    with pytest.raises(ShapeError, match="sizes that follow from the feeds in sizes"):
        (stray * 2).eval()


def test_counting_in_floats_is_refused(cpu_sd):
    counted = unchecked(cpu_sd, "iota", [], TensorType(F32, (5000,)), length=5000, dtype=F32)
    with pytest.raises(SameDiffError, match="dtype=float32"):
        (counted * 2).eval()


def test_a_plan_is_not_reused_for_sizes_that_it_would_overrun(cpu_sd):
    x = cpu_sd.placeholder("x", (None,))
    y = unchecked(cpu_sd, "window", [x], starts=(2,), steps=(1,), shape=(3,)) * 2
    assert y.eval({x: np.arange(6)}).tolist() == y.eval({x: np.arange(5)}).tolist() == [4, 6, 8]
    with pytest.raises(ShapeError, match=r"window\(.*x=\(4,\)"):
        y.eval({x: np.arange(4)})


def test_an_open_size_repeats_only_while_it_is_one(cpu_sd):
    x = cpu_sd.placeholder("x", (None,))
    y = unchecked(cpu_sd, "expand", [x], shape=(3,)) * 2
    assert [y.eval({x: v}).tolist() for v in ([1], [1, 2, 3])] == [[2, 2, 2], [2, 4, 6]]


def body(sd, types, declare):
    with sd._graph.child() as inner:
        parameters = [*map(inner.parameter, types)]
        return Subgraph(tuple(parameters), tuple(declare(*parameters)))


def test_a_branch_gives_what_its_types_say(cpu_sd):
    p, x = feeds = fed(cpu_sd, YES, VECTOR)
    lying = body(cpu_sd, [x.type], lambda v: [v[cpu_sd.nonzero(v)[0]]])
    lying.results[0].type = TensorType(F32, (10**6,))
    y = unchecked(cpu_sd, "cond", [p, x], x.type, if_true=lying, if_false=lying)
    with pytest.raises(ShapeError, match=r"expected a result of float32\(1000000,\), got"):
        cpu_sd.sum(y).eval(feeds)


def test_a_body_gets_the_dtypes_that_it_was_made_for(cpu_sd):
    p, x = feeds = fed(cpu_sd, YES, VECTOR)
    wide = body(cpu_sd, [TensorType(F64, (4,))], lambda v: [v[cpu_sd.nonzero(v)[0]] * 2])
    y = unchecked(cpu_sd, "cond", [p, x], x.type, if_true=wide, if_false=wide)
    with pytest.raises(SameDiffError, match="for a body's parameters"):
        y.eval(feeds)


def test_an_update_fits_its_variable(cpu_sd):
    w, x = cpu_sd.var("w", [1.0]), cpu_sd.placeholder("x", (1000,))
    product = w * x
    program = cpu_sd._runner.program([x], [], {w: product}, training=True)
    with pytest.raises(ShapeError, match=r"a new value of float32\(1,\)"):
        program([np.ones(1000, F32)])
    assert w.value == 1


def test_a_users_own_error_keeps_its_class_inside_a_body():
    @ops.numpy_function()
    def always_failing(x):
        raise ZeroDivisionError

    sd = SameDiff("numpy")
    p, x = feeds = fed(sd, YES, VECTOR)
    with pytest.raises(ZeroDivisionError):
        sd.cond(p, lambda: always_failing(x), lambda: x).eval(feeds)


def test_all_that_gets_generated_code_has_a_contract():
    built = {op for op in ops.all_ops() if TaskBuilder.builds(op) and op.is_primitive}
    others = {op.op_name for op in built - CONTRACTS.keys() if not op.is_elementwise}
    assert others == {"after", "cond", "scan_rows", "while"}
