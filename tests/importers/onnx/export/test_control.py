"""Branches, loops, lists and sub-functions, and their gradients."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from samediff import UnsupportedOpError
from samediff.importers import import_onnx
from tests.importers.onnx.export.support import Exported
from tests.importers.onnx.export.test_sizes import floats
from tests.importers.onnx.support import model, node


def test_a_branch_runs_only_if_it_is_taken(sd, export):
    x, i = sd.placeholder("x", (None,)), sd.placeholder("i", (), "int64")
    y = sd.cond(i < sd.size(x), lambda: sd.gather(x, i) * x, lambda: sd.concat([x, x]))
    exported = export([y, *sd.gradients(y * y, x)])
    for index in 1, 99:
        exported.check(x=floats(3), i=np.array(index))


def test_branches_may_give_their_inputs_and_constants(sd, export):
    x = sd.placeholder("x", (2,))
    exported = export(sd.cond(sd.sum(x) > 0, lambda: [x, x, 1.0], lambda: [-x, x, 2.0]))
    for sign in 1, -1:
        exported.check(x=np.full(2, sign, "float32"))


def test_what_a_branch_implies_about_sizes_holds_only_there(sd, export):
    a, b = sd.placeholder("a", (None,)), sd.placeholder("b", (None,))
    y = sd.cond(sd.size(a) == sd.size(b), lambda: sd.sum(sd.stack([a, b])), lambda: 0.0)
    exported = export([y, sd.size(a) - sd.size(b) + sd.cast(y, "int64")])
    for length in 2, 5:
        exported.check(a=floats(2), b=floats(length))


def test_a_while_loop_and_its_second_gradient(sd, export):
    x, count = sd.placeholder("x", (None, 3)), sd.placeholder("count", (), "int64")
    w = sd.var("w", floats(3, 3))
    _, y = sd.while_loop(
        lambda i, _: i < count, lambda i, h: [i + 1, sd.nn.tanh(h @ w) + x], [0, x]
    )
    first = sd.gradients(y, [x, w])
    exported = export([y, *first, *sd.gradients(first[0] ** 2, w)])
    for passes in 0, 1, 4:
        exported.check(1e-4, x=floats(2, 3), count=np.array(passes))


def test_a_loop_whose_state_grows(sd, export):
    x = sd.placeholder("x", (None,))
    (y,) = sd.while_loop(lambda v: sd.size(v) < 9, lambda v: [sd.concat([v, v * v])], [x])
    exported = export([y, *sd.gradients(y, x)])
    for length in 1, 4, 9:
        exported.check(x=floats(length))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_of_any_length(sd, export, reverse):
    xs, w = sd.placeholder("xs", ("time", "batch", 3)), sd.var("w", floats(3, 3))

    def step(h, x):
        h = sd.nn.tanh(h @ w + x)
        return h, h * 2

    last, ys = sd.scan(step, sd.zeros((sd.shape(xs)[1], 3)), xs, reverse=reverse)
    exported = export([last, ys, *sd.gradients(sd.sum(ys * ys) + sd.sum(last), [xs, w])])
    for time, batch in (4, 2), (1, 1), (0, 2):
        exported.check(xs=floats(time, batch, 3))


def test_nested_control_flow(sd, export):
    x = sd.placeholder("x", (None, None))

    def row(total, values):
        inner, _ = sd.scan(
            lambda t, v: (sd.cond(v > 0, lambda: t * v, lambda: t - v), None), total, values
        )
        return inner, inner

    _, ys = sd.scan(row, 1.0, x)
    export([ys, *sd.gradients(ys, x)]).check(x=floats(3, 4))


def test_a_loop_that_fills_a_list(sd, export):
    x, count = sd.placeholder("x", (None,)), sd.placeholder("count", (), "int64")

    def step(h, items):
        return [sd.math.sin(h) * x, sd.lists.append(items, h)]

    start = [x, sd.lists.empty(shape=(None,))]
    _, items = sd.while_loop(lambda _, items: sd.lists.length(items) < count, step, start)
    y = sd.lists.stack(items)
    exported = export([items, y, *sd.gradients(y * y, x)])
    for passes in 1, 3:
        exported.check(x=floats(2), count=np.array(passes))


def test_reading_and_replacing_items(sd, export):
    x, i = sd.placeholder("x", (None, 2)), sd.placeholder("i", (), "int64")
    items = sd.lists.unstack(x)
    rest, last = sd.lists.pop(sd.lists.set(items, i, sd.lists.get(items, 0) ** 2))
    y = sd.sum(sd.lists.stack(rest)) * sd.sum(last) + sd.sum(sd.lists.get(rest, -1) ** 2)
    exported = export([rest, y, *sd.gradients(y, x)])
    for index in 0, 1, -1:
        exported.check(x=floats(4, 2), i=np.array(index))


def test_a_gradient_that_needs_a_list_of_lists_is_refused(sd, export):
    x = sd.placeholder("x", (None, 2))

    def step(items, row):
        return sd.scan(lambda inner, v: (sd.lists.append(inner, v), None), items, row)[0], None

    y = sd.lists.stack(sd.scan(step, sd.lists.empty(shape=()), x)[0])
    export(y).check(x=floats(3, 2))
    with pytest.raises(UnsupportedOpError, match="lists of lists"):
        export(sd.gradients(y, x))


def test_per_example_gradients_and_jacobians(sd, export):
    x, w = sd.placeholder("x", ("batch", 3)), sd.var("w", floats(2, 3))
    each = sd.vmap(lambda row: sd.gradients(sd.nn.softmax(w @ row)[0], w)[0], [x])
    y = sd.nn.tanh(sd.nn.linear(x, w))
    exported = export([each, sd.jacobian(y, w), sd.hessian(sd.sum(y * y), x)])
    for batch in 1, 7:
        exported.check(x=floats(batch, 3))


def test_sub_functions(sd, export):
    x, w = sd.placeholder("x", (None, 3)), sd.var("w", floats(3, 3))
    layer = sd.function(lambda h: sd.nn.gelu(h @ w))
    y = sd.recompute(lambda h: layer(layer(h)), x)
    export([y, *sd.gradients(y * y, [x, w])]).check(x=floats(2, 3))


def test_imported_sequences_and_optionals(path):
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
    types = {"maybe": helper.make_optional_type_proto(tensor), "items": [floats(2)]}
    nodes = [
        node("OptionalHasElement", "maybe", "is_given"),
        node("Identity", "maybe", "same"),
        node("SequenceErase", "items", "fewer"),
    ]
    sd = import_onnx(model(nodes, types, "is_given same fewer"), backend="numpy")
    exported = Exported(sd, path)
    for maybe in floats(2), None:
        exported.check(maybe=maybe, items=[floats(2), floats(2, seed=1)])
