"""A model's own functions, and the standard's definitions of ops."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, helper

from samediff import ModelFormatError, UnsupportedOpError, ops
from samediff.importers import import_onnx, onnx_rule
from samediff.importers.formats import ONNX
from samediff.importers.onnx import reading, schemas
from tests.importers.onnx.support import Const, check, compare, graph, model, node, one_node
from tests.support import assert_close, normal

X = normal(2, 3, dtype="float32")
OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]


def function(name, inputs, outputs, nodes, **keywords):
    return helper.make_function(
        "own", name, inputs.split(), outputs.split(), nodes, OPSETS, **keywords
    )


def referring(node, **references):
    for name, target in references.items():
        node.attribute.add(name=name, type=AttributeProto.FLOAT, ref_attr_name=target)
    return node


def test_attributes_pass_through_calls_or_take_their_defaults():
    inner = function(
        "Leak",
        "a",
        "b",
        [referring(node("LeakyRelu", "a", "b"), alpha="slope")],
        attribute_protos=[helper.make_attribute("slope", 0.25)],
    )
    nodes = [referring(node("own.Leak", "a", "h"), slope="rate"), node("Neg", "h", "b")]
    outer = function("Outer", "a", "b", nodes, attributes=["rate"])
    nodes = [node("own.Outer", "x", "y", rate=0.5, name="first"), node("own.Outer", "x", "z")]
    expected = [-np.maximum(X, slope * X) for slope in (0.5, 0.25)]
    built = model(nodes, {"x": X}, "y z", functions=[inner, outer])
    sd = compare(built, {"x": X}, expected=expected, gradient=True)
    assert_close(sd["first/h"].eval({"x": X}), -expected[0])


def test_overloads_omitted_inputs_and_inputs_as_outputs():
    functions = [
        function("F", "a low high", "b", [node("Clip", "a low high", "b")]),
        function("F", "a", "a b", [node("Neg", "a", "b")], overload="both"),
    ]
    nodes = [node("own.F", "x - top", "y"), node("own.F", "x", "same z", overload="both")]
    built = model(nodes, {"x": X}, "y same z", {"top": np.float32(0)}, functions=functions)
    compare(built, {"x": X}, expected=[np.minimum(X, 0), X, -X])


def test_a_body_in_a_function_sees_the_arguments():
    sides = {
        "then_branch": graph([node("Neg", "a", "x")], {}, "x"),
        "else_branch": graph([node("Abs", "a", "x")], {}, "x"),
    }
    functions = [function("Pick", "c a", "b", [node("If", "c", "b", **sides)])]
    nodes = [node("own.Pick", "no x", "h"), node("own.Pick", "yes h", "y")]
    feeds = {"x": X, "yes": np.array(True), "no": np.array(False)}
    compare(model(nodes, feeds, functions=functions), feeds, expected=[-abs(X)])


def test_a_users_rule_comes_before_a_function():
    onnx_rule("own.Replaced")(lambda x: ops.nn.tanh(x))  # noqa: PLW0108 - the parameters matter
    functions = [function("Replaced", "a", "b", [node("Neg", "a", "b")])]
    built = model([node("own.Replaced", "x", "y")], {"x": X}, functions=functions)
    compare(built, {"x": X}, expected=[np.tanh(X)])


def chain(length, calls, last):
    """Each function calls the next one so many times."""
    functions = [
        function(
            f"F{i}",
            "v0",
            f"v{calls}",
            [node(f"own.F{i + 1}", f"v{k}", f"v{k + 1}") for k in range(calls)],
        )
        for i in range(length)
    ]
    functions.append(function(f"F{length}", "a", "b", [node(last, "a", "b")]))
    return model([node("own.F0", "x", "y")], {"x": X}, functions=functions)


def test_recursion_and_runaway_expansion_are_refused(monkeypatch):
    with pytest.raises(ModelFormatError, match="'own.F0' calls itself"):
        import_onnx(chain(2, 1, "own.F0"))
    with pytest.raises(UnsupportedOpError, match="nested more than 64 deep"):
        import_onnx(chain(64, 1, "Neg"))
    monkeypatch.setattr(reading, "MOST_INLINED_NODES", 1000)
    with pytest.raises(UnsupportedOpError, match="more than 1,000 nodes"):
        import_onnx(chain(40, 2, "Neg"))


def test_an_attribute_that_a_function_lacks_is_refused():
    built = chain(0, 1, "Neg")
    built.graph.node[0].attribute.append(helper.make_attribute("fast", 1))
    with pytest.raises(UnsupportedOpError, match="own.F0 with the attribute 'fast'"):
        import_onnx(built)


@pytest.fixture
def without_rules(monkeypatch):
    find, hidden = ONNX.find, {"LeakyRelu", "LayerNormalization", "Softmax"}
    monkeypatch.setattr(ONNX, "find", lambda op, since: None if op in hidden else find(op, since))


@pytest.mark.usefixtures("without_rules")
def test_an_op_without_a_rule_is_expanded_as_the_standard_defines_it():
    check("LeakyRelu", X)
    check("Softmax", X, axis=0, gradient=True)
    check("LayerNormalization", X, Const(X[0]), outputs=2, shapes=["open"], gradient=True)
    with pytest.raises(UnsupportedOpError, match="LeakyRelu with the attribute 'beta'"):
        import_onnx(one_node("LeakyRelu", X, beta=1.0)[0])


def test_a_version_newer_than_the_rules_is_expanded_or_refused(monkeypatch):
    monkeypatch.setitem(schemas._NEWEST_READ, "", 21)
    assert check("Softsign", X, opset=21)["y0"].op is ops.nn.softsign
    assert check("Softsign", X, opset=22)["y0"].op is not ops.nn.softsign
    with pytest.raises(UnsupportedOpError, match="Sin in version 22"):
        import_onnx(one_node("Sin", X, opset=22)[0])


def test_opsets_out_of_range():
    with pytest.raises(UnsupportedOpError, match="upgrade it, or export the model at an older"):
        import_onnx(one_node("Tanh", X, opset=onnx.defs.onnx_opset_version() + 1)[0])
    with pytest.raises(UnsupportedOpError, match=r"Add in opset 6 \(the oldest is 7\)"):
        import_onnx(one_node("Add", X, X, opset=6)[0])
    check("Tanh", X, opset=6, expected=[np.tanh(X)])
