"""If, Loop and Scan."""

import numpy as np
import pytest

from samediff import ModelFormatError, UnsupportedOpError, ops
from samediff.importers import import_onnx, onnx_rule
from samediff.importers.onnx.reading import MOST_NESTED_BODIES
from tests.importers.onnx.support import compare, graph, model, node
from tests.support import assert_close, normal

X, W, XS = (normal(*shape, dtype="float32") for shape in [(3,), (1,), (4, 3)])
YES, NO, ZERO = np.array(True), np.array(False), np.array(0)


def branch(*nodes, constants=()):
    return graph(list(nodes), {}, nodes[-1].output[0], constants)


def choice(condition, result, if_true, if_false):
    return node("If", condition, result, then_branch=if_true, else_branch=if_false)


@pytest.mark.parametrize("flag", [YES, NO, np.array([True])])
def test_branches_use_outer_tensors_and_may_differ_in_shape(flag):
    first = branch(node("Mul", "x k", "a"), constants={"k": W})
    second = branch(node("Tanh", "x", "t"), node("Concat", "t x", "b", axis=0))
    feeds = {"flag": flag, "x": X}
    compare(model([choice("flag", "y", first, second)], feeds), feeds, gradient=True)


@pytest.mark.parametrize("x", [XS, XS[:, :1].copy()])
def test_a_branch_on_a_size_need_not_fit_other_sizes(x):
    nodes = [
        node("Shape", "x", "width", start=1),
        node("Equal", "width one", "is_thin"),
        choice(
            "is_thin", "y", branch(node("Squeeze", "x one", "a")), branch(node("Neg", "x", "b"))
        ),
    ]
    built, expected = model(nodes, {"x": x}, constants={"one": [1]}), x[:, 0] if x.size == 4 else -x
    sd = compare(built, {"x": x}, expected=[expected], gradient=True)
    assert sd["y"].shape == expected.shape


def growing_loop(inputs, stops, counter=ZERO):
    """It multiplies by `w`, collects the products plus the counter, and may stop at pass 2."""
    nodes = [
        node("Mul", "v w", "next"),
        node("Cast", "i", "f", to=1),
        node("Add", "next f", "row"),
        node("Less", "i two", "again") if stops else node("Identity", "go", "again"),
    ]
    body = graph(nodes, {"i": counter, "go": YES, "v": X}, "again next row", {"two": 2})
    return node("Loop", inputs + " x", "y rows", body=body)


@pytest.mark.parametrize(
    ("given", "stops"),
    [
        ({"n": np.array(4)}, False),
        ({"n": np.array(4), "c": YES}, False),
        ({"n": np.array([2]), "c": YES}, True),
        ({"n": np.array(2**63 - 1), "c": YES}, True),
        ({"c": YES}, True),
    ],
)
def test_loop(given, stops):
    loop = growing_loop(" ".join(name if name in given else "-" for name in "nc"), stops)
    feeds = {"x": X, "w": W} | given
    compare(model([loop], feeds, "y rows"), feeds, gradient=True, shapes=["fixed", "unknown"])


def test_a_loop_on_every_back_end(backend):
    feeds = {"x": X, "w": W, "c": YES}
    built = model([growing_loop("- c", True)], feeds, "y rows")
    compare(built, feeds, shapes=["open"], backend=backend)


@pytest.mark.parametrize("stops", [False, True])
@pytest.mark.parametrize(("n", "c"), [(0, True), (-1, True), (3, False)])
def test_a_loop_without_passes(n, c, stops):
    feeds = {"x": X, "w": W, "n": np.array(n), "c": np.array(c)}
    built = model([growing_loop("n c", stops)], feeds, "y rows")
    compare(built, feeds, expected=[X, XS[:0]], shapes=["fixed"])


def test_a_counted_loop_is_a_scan_and_ignores_the_condition_of_its_body():
    feeds = {"x": X, "w": W}
    sd = import_onnx(model([growing_loop("n -", True)], feeds, "y rows", {"n": 5}), backend="numpy")
    assert (sd["rows"].shape, sd["rows"].op) == ((5, 3), ops.by_name("scan"))
    assert_close(sd.output(feeds)["y"], X * W**5)


def test_a_body_may_declare_its_counter_a_vector():
    body = graph(
        [node("Identity", "go", "again"), node("Concat", "v i", "next", axis=0)],
        {"i": np.array([0]), "go": YES, "v": None},
        "again next",
    )
    feeds = {"n": np.array(3), "x": np.array([7])}
    compare(model([node("Loop", "n - x", "y", body=body)], feeds), feeds)


def running_sum(**attributes):
    nodes = [node("Mul", "a b", "p"), node("Add", "s p", "next"), node("Tanh", "next", "row")]
    body = graph(nodes, {"s": X, "a": X, "b": X}, "next row")
    return {"body": body, "num_scan_inputs": 2, **attributes}


@pytest.mark.parametrize(
    "attributes",
    [
        {"scan_input_axes": [0, 1]},
        {"scan_input_axes": [-2, -1], "scan_input_directions": [1, 0], "scan_output_axes": [-1]},
        {"scan_input_axes": [0, 1], "scan_output_directions": [1]},
    ],
)
def test_scan(attributes):
    feeds = {"x": X, "xs": XS, "zs": normal(3, 4, dtype="float32")}
    built = model([node("Scan", "x xs zs", "y ys", **running_sum(**attributes))], feeds, "y ys")
    compare(built, feeds, gradient=True)


@pytest.mark.parametrize("given", [{}, {"n": np.array([4, 2])}])
def test_scan_with_a_batch_axis(given):
    xs, zs = (normal(2, 4, 3, seed=seed, dtype="float32") for seed in (0, 1))
    feeds = {"x": XS[:2], "xs": xs, "zs": zs} | given
    inputs = f"{'n' if given else '-'} x xs zs"
    scan = node("Scan", inputs, "y ys", **running_sum(directions=[0, 1]))
    compare(model([scan], feeds, "y ys", opset=8), feeds, gradient=["xs"], shapes=["open"])


def test_a_body_with_too_few_outputs_is_refused():
    both = branch(node("Neg", "x", "a"))
    with pytest.raises(ModelFormatError, match="expected a body with 2 outputs, got 1"):
        import_onnx(model([choice("c", "y z", both, both)], {"c": YES, "x": X}))


def test_what_a_body_lacks_is_listed():
    odd = branch(node("acme.Odd", "x", "a"))
    nodes = [choice("c", "h", odd, branch(node("Neg", "x", "b"))), node("acme.Odder", "h", "y")]
    with pytest.raises(UnsupportedOpError, match=r"(?s)acme.Odder: node 'y'.*acme.Odd: node 'a'"):
        import_onnx(model(nodes, {"c": YES, "x": X}))


def test_nested_loops_that_collect_are_imported_in_polynomial_time():
    inner = node("test.Count", "v0", "r0")
    for k in range(12):
        given = {f"i{k}": ZERO, f"c{k}": YES, f"v{k}": X}
        body = graph([inner, node("Not", f"c{k}", f"stop{k}")], given, f"stop{k} r{k} r{k}")
        inner = node("Loop", f"- c v{k + 1}", f"r{k + 1} rows{k}", body=body)
    traced = []
    onnx_rule("test.Count")(lambda x: traced.append(x) or x)
    import_onnx(model([inner], {"c": YES, "v12": X}, "r12"), backend="numpy")
    assert len(traced) == 13


def test_nesting_up_to_the_limit():
    def nested(depth):
        inner = node("Tanh", "x", "v0")
        for i in range(depth):
            inner = choice("c", f"v{i + 1}", branch(inner), branch(node("Neg", "x", f"n{i}")))
        return model([inner], {"c": YES, "x": X}, f"v{depth}")

    compare(nested(MOST_NESTED_BODIES), {"c": YES, "x": X}, expected=[np.tanh(X)], shapes=["fixed"])
    with pytest.raises(UnsupportedOpError, match="nested more than 16 deep"):
        import_onnx(nested(MOST_NESTED_BODIES + 1))
