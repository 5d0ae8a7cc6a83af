"""Sequences and optional values."""

import numpy as np
import pytest
from onnx import helper

from samediff import FeedError, OutOfRangeError, SameDiff, ShapeError
from samediff.importers import import_onnx
from tests.importers.onnx.support import assert_same, compare, graph, model, node
from tests.support import assert_close, normal

X, Z = normal(2, 5, dtype="float32"), normal(2, 3, dtype="float32")
TENSOR = helper.make_tensor_type_proto(1, [2, None])
OPTIONAL = helper.make_optional_type_proto(TENSOR)


@pytest.mark.parametrize(("into", "out_of"), [(0, -1), (-1, 0), (2, 1), (1, -3)])
def test_insert_erase_and_join(into, out_of):
    nodes = [
        node("SequenceConstruct", "x z", "pair"),
        node("Tanh", "x", "t"),
        node("SequenceInsert", "pair t into", "three"),
        node("SequenceErase", "three out_of", "two"),
        node("ConcatFromSequence", "two", "y", axis=-1),
    ]
    feeds = {"x": X, "z": Z, "into": np.array(into), "out_of": np.array(out_of, "int32")}
    compare(model(nodes, feeds, "y three"), feeds, gradient=True, shapes=["fixed", "unknown"])


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize("split", [2, [1, 0, 4]])
def test_split(split, is_fed):
    nodes = [
        node("SplitToSequence", "x split", "parts", axis=1),
        node("SequenceAt", "parts i", "y"),
    ]
    feeds, constants = {"x": X}, {"i": -1}
    (feeds if is_fed else constants)["split"] = np.array(split)
    compare(model(nodes, feeds, "y parts", constants), feeds, gradient=True)


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axis", [0, 1, -1, -2])
def test_split_into_rows_and_stack(axis, keepdims):
    nodes = [
        node("SplitToSequence", "x", "rows", axis=axis, keepdims=keepdims),
        node("ConcatFromSequence", "rows", "y", axis=-1, new_axis=1),
    ]
    compare(model(nodes, {"x": X}, "y rows"), {"x": X}, shapes=["fixed", "unknown"])


def test_unbind_as_pytorch_writes_it():
    nodes = [node("SplitToSequence", "x one", "y", axis=1, keepdims=0)]
    compare(model(nodes, {"x": X}, constants={"one": 1}), {"x": X})


def test_a_sequence_of_known_length_leaves_no_list_in_the_plan(native_calls):
    nodes = [
        node("Tanh", "x", "t"),
        node("SplitToSequence", "t two", "parts", axis=1),
        node("SequenceAt", "parts two", "last"),
        node("Neg", "last", "y"),
    ]
    sd = import_onnx(model(nodes, {"x": X}, constants={"two": 2}), input_shapes={"x": (None, 5)})
    assert_close(sd.output({"x": X})["y"], -np.tanh(X[:, 4:]))
    assert len(native_calls) == 1


def mapping():
    body = graph([node("Mul", "a b", "p"), node("Add", "p c", "q")], dict.fromkeys("abc"), "q")
    nodes = [node("SequenceMap", "xs zs k", "y", body=body)]
    return model(nodes, {"xs": [X], "zs": [X], "k": np.float32(1)})


def test_lists_are_fed_and_mapped(backend):
    sd = import_onnx(mapping(), backend=backend)
    for xs in ([X, Z], []):
        assert_same(sd.output({"xs": xs, "zs": xs, "k": 1})["y"], [x * x + 1 for x in xs])


def test_the_gradient_by_a_fed_list():
    sd = import_onnx(mapping(), backend="numpy")
    (slope,) = sd.gradients(sd.lists.get(sd["y"], 0) + sd.sum(sd.lists.get(sd["y"], 1)), ["xs"])
    assert_same(slope.eval({"xs": [X, Z], "zs": [2 * X, Z], "k": 1}), [2 * X, X.size * Z])


def test_bad_lists_are_refused():
    sd = import_onnx(mapping(), input_shapes={"xs": (2, None)}, backend="numpy")
    for xs, error, problem in [
        (X, FeedError, "'xs'.*expected a list of arrays"),
        ([X.T], ShapeError, r"expected shape \(2, None\), got \(5, 2\)"),
        ([X, X], ShapeError, "sequences of one length"),
    ]:
        with pytest.raises(error, match=problem):
            sd.output({"xs": xs, "zs": [X], "k": 1})


@pytest.mark.parametrize("position", [-2, 2])
def test_a_position_out_of_range(position):
    feeds = {"xs": [X], "x": X, "i": np.array(position)}
    sd = import_onnx(model([node("SequenceInsert", "xs x i", "y")], feeds), backend="numpy")
    with pytest.raises(OutOfRangeError, match=f"index {position} is out of range"):
        sd.output(feeds)


def test_a_loop_fills_a_sequence():
    nodes = [node("Identity", "go", "again"), node("SequenceInsert", "items x", "more")]
    body = graph(nodes, {"i": np.array(0), "go": np.array(True), "items": [X]}, "again more")
    nodes = [
        node("SequenceEmpty", "", "none"),
        node("Loop", "n - none", "all", body=body),
        node("ConcatFromSequence", "all", "y", axis=0),
    ]
    feeds = {"x": X, "n": np.array(3)}
    compare(model(nodes, feeds), feeds, gradient=True)


def test_an_optional_input(backend):
    given = graph([node("OptionalGetElement", "bias", "b"), node("Add", "x b", "s")], {}, "s")
    absent = graph([node("Identity", "x", "same")], {}, "same")
    nodes = [
        node("OptionalHasElement", "bias", "has"),
        node("If", "has", "y", then_branch=given, else_branch=absent),
    ]
    sd = import_onnx(model(nodes, {"x": X, "bias": OPTIONAL}, "y bias"), backend=backend)
    assert_same(list(sd.output({"x": X, "bias": X}).values()), [2 * X, X])
    assert_same(list(sd.output({"x": X, "bias": None}).values()), [X, None])
    assert_same(list(sd.output({"x": X}).values()), [X, None])


def test_lists_and_optional_values_survive_saving(tmp_path):
    nodes = [node("OptionalHasElement", "bias", "has"), node("SequenceErase", "xs i", "y")]
    built = model(nodes, {"xs": [X], "bias": OPTIONAL}, "y has bias", {"i": 0})
    import_onnx(built, backend="numpy").save(tmp_path / "net.samediff")
    results = SameDiff.load(tmp_path / "net.samediff", "numpy").output({"xs": [X, Z]})
    assert_same(list(results.values()), [[Z], np.array(False), None])


def test_making_optional_values():
    nodes = [
        node("Optional", "", "none", type=TENSOR),
        node("Optional", "x", "some"),
        node("OptionalGetElement", "some", "y"),
        node("OptionalGetElement", "none", "fails"),
    ]
    compare(model(nodes, {"x": X}, "y some none"), {"x": X}, expected=[X, X, None], gradient=True)
    with pytest.raises(FeedError, match="expected the optional value to be given"):
        import_onnx(model(nodes, {"x": X}, "fails"), backend="numpy").output()
