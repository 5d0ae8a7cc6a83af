from pathlib import Path

from samediff import SameDiff
from tests.cli.support import UNSUPPORTED, write_onnx, write_saved_model
from tests.importers.tensorflow.support import graph_pb2, node, placeholder


def test_an_onnx_model(samediff):
    assert samediff("inspect net.onnx") == (
        "format      ONNX\n"
        "producer    tests\n"
        "opsets      ai.onnx 21, acme 1\n"
        "parameters  9 in 2 tensors, 36 B of float32\n"
        "constants   none\n"
        "\ninputs\n  x  float32[batch, 2]\n"
        "\noutputs\n  y  float32[batch, 3]\n"
        "\nops (3 nodes)\n  Add     1\n  MatMul  1\n  Relu    1\n"
        "\nunsupported\n  none\n"
    )


def test_json_follows_cuts_and_shapes(samediff):
    report = samediff.json("inspect net.onnx --from product --to hidden --shape product=5x3")
    assert report["inputs"] == [{"name": "product", "dtype": "float32", "shape": [5, 3]}]
    assert report["outputs"] == [{"name": "hidden", "dtype": "float32", "shape": [5, 3]}]
    assert report["parameters"]["list"] == [{"name": "b", "dtype": "float32", "shape": [3]}]
    assert (report["ops"], report["unsupported"]) == ({"Add": 1}, [])


def test_all_that_is_unsupported_is_listed(samediff):
    write_onnx("odd.onnx", UNSUPPORTED)
    report = samediff.json("inspect odd.onnx")
    assert {each["problem"]: each["where"] for each in report["unsupported"]} == {
        "acme.Frobnicate": ["node 'first'", "node 'second'"],
        "acme.Twiddle": ["node 'third'"],
        "StringConcat": ["node 'concat'"],
        "the element type string": ["input 'words'"],
    }
    assert report["ops"] == {"acme.Frobnicate": 2, "acme.Twiddle": 1, "Relu": 1, "StringConcat": 1}
    assert [each["shape"] for each in report["inputs"] + report["outputs"]] == [["n", 2], None] * 2
    assert "node 'first', node 'second'" in samediff("inspect odd.onnx")
    assert samediff.json("inspect odd.onnx --from k --to y")["unsupported"] == []
    error = samediff.error("convert odd.onnx -o odd.samediff")
    assert all(part in error for part in ("--from", "Frobnicate", "Twiddle", "StringConcat"))


def test_ops_in_bodies_count(samediff):
    graph = """
        choice (bool c, float[2] x) => (float[2] y) {
            y = If(c) <
                then_branch = a () => (float[2] p) { [inner] p = acme.Hidden(x) },
                else_branch = b () => (float[2] q) { q = Neg(x) }
            >
        }
    """
    write_onnx("choice.onnx", graph)
    report = samediff.json("inspect choice.onnx")
    assert report["ops"] == {"If": 1, "Neg": 1, "acme.Hidden": 1}
    assert report["unsupported"] == [{"problem": "acme.Hidden", "where": ["node 'inner'"]}]


def test_a_saved_model(samediff):
    write_saved_model("saved")
    report = samediff.json("inspect saved")
    assert (report["signature"], report["signatures"]) == (
        "serving_default",
        ["linear", "serving_default"],
    )
    assert (report["parameters"]["count"], report["constants"]["count"]) == (6, 3)
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": [None, 3]}]
    assert "Identity" not in report["ops"]
    assert "Relu" not in samediff.json("inspect saved/saved_model.pb --signature linear")["ops"]


def test_a_frozen_graph_that_cannot_be_imported(samediff):
    text = node("Placeholder", "text")
    text.attr["dtype"].type = "DT_STRING"
    nodes = [text, placeholder("x"), node("DecodeJpeg", "image", "text")]
    graph = graph_pb2.GraphDef(node=[*nodes, node("Acme", "y", "image x")])
    Path("odd.pb").write_bytes(graph.SerializeToString())
    report = samediff.json("inspect odd.pb")
    assert {each["name"]: each["dtype"] for each in report["inputs"]} == {
        "x": "float32",
        "text": None,
    }
    assert {"DecodeJpeg", "Acme"} < {each["problem"] for each in report["unsupported"]}


def test_a_saved_graph(samediff):
    sd = SameDiff("numpy")
    x, w = sd.placeholder("x", (None, 2)), sd.var("w", shape=(2,))
    sd.placeholder("labels")
    total, _ = sd.scan(lambda carry, row: (sd.math.sin(carry) + row, row), w, x)
    sd.set_loss_variables(sd.sum(total.rename("total"), name="loss"))
    sd.save("model.samediff")
    report = samediff.json("inspect model.samediff")
    assert (report["losses"], report["outputs"]) == (["loss"], [])
    assert (report["ops"]["sin"], report["ops"]["reduce_sum"]) == (1, 1)
    assert [each["shape"] for each in report["inputs"]] == [[None, 2], None]
    part = samediff.json("inspect model.samediff --to total")
    assert ("reduce_sum" in part["ops"], len(part["inputs"])) == (False, 1)


def test_names_cannot_act_on_the_terminal(samediff):
    graph = "g (float[1] x) => (float[1] y) { y = Neg(x) }"
    write_onnx("named.onnx", graph, {"x": "\x1b[2J\nx", "y": "\x07y"})
    assert "\\x1b[2J\\nx  float32[1]" in samediff("inspect named.onnx")
    assert samediff(["run", "named.onnx", "\x1b[2J\nx=[1]"]).startswith("\\x07y")
    assert "\\x1b[2J\\nx" in samediff.error("run named.onnx")
