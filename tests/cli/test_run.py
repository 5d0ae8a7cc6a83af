import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from samediff import SameDiff
from tests.cli.support import (
    FROZEN,
    HIDDEN,
    PAIR,
    W,
    X,
    Y,
    arrays_in,
    files_here,
    write_onnx,
    write_saved_model,
)
from tests.support import assert_close


@pytest.mark.parametrize(
    "feed", ["x.npy", "x=x.npy", "named.npz", "x=other.npz", "bare.npz", "fortran.npy"]
)
def test_the_ways_to_feed_one_input(samediff, feed):
    np.savez_compressed("named.npz", x=X)
    np.savez("other.npz", images=X)
    np.savez("bare.npz", X)
    np.save("fortran.npy", np.asfortranarray(X, ">f8"))
    assert samediff(f"run net.onnx -o y.npy {feed}") == "y  float32[3, 3]\n"
    assert_close(np.load("y.npy"), Y)


def test_on_the_native_back_end_with_chosen_outputs(samediff):
    samediff("run net.onnx x.npy --backend native --to hidden --to y -o both.NPZ")
    found = arrays_in("both.NPZ")
    assert list(found) == ["hidden", "y"]
    assert_close([*found.values()], [HIDDEN, Y])


def test_values_are_printed(samediff):
    assert samediff("run net.onnx x=[[1,0]]") == "y  float32[1, 3]\n[[1.5, 2. , 2.5]]\n"


def test_tensorflow_models(samediff):
    write_saved_model("saved")
    samediff("run saved x.npy --signature linear -o z.npz")
    assert_close(arrays_in("z.npz")["z"], X @ W)
    Path("frozen.pbtxt").write_text(FROZEN)
    np.savez("feeds.npz", **{"in/x:0": X})
    for feed in ("feeds.npz", "in/x:0=x.npy"):
        samediff(f"run frozen.pbtxt {feed} --to halves:1 --to y -o out.npz")
        found = arrays_in("out.npz")
        assert_close([found["halves:1"], found["y"]], [X[:, 1], X.prod(1)])


@pytest.mark.parametrize(
    "names", [("a=b", "a", "/out/sum:0", "file"), ("in/x:0", "=", "k=v", "allow_pickle")]
)
def test_names_and_paths_with_any_characters(samediff, names):
    write_onnx("pair.onnx", PAIR, dict(zip(["a", "b", "sum", "difference"], names, strict=True)))
    np.save("lr=0.1.npy", [5.0])
    first, second, *outputs = names
    arguments = [f"{first}=lr=0.1.npy", f"{second}=[2]", "--shape", f"{first}=1"]
    samediff(["run", "pair.onnx", *arguments, "-o", "out.npz"])
    assert arrays_in("out.npz") == dict(zip(outputs, [7, 3], strict=True))


def test_a_path_with_an_equals_sign(samediff):
    np.save("seed=1.npy", X)
    samediff("run net.onnx seed=1.npy -o y.npy")
    np.save("x=x.npy", X)
    assert "several ways" in samediff.error("run net.onnx x=x.npy")
    samediff("run net.onnx ./x=x.npy")


def test_expected_results_beside_the_feeds_are_not_fed(samediff):
    np.savez("case.npz", x=X, y=Y + 1, notes={"pickled": True})
    code, _, err = samediff.run("run net.onnx case.npz -o y.npy")
    assert (code, "ignored 'y', 'notes'," in err) == (0, True)
    assert_close(np.load("y.npy"), Y)


def test_an_inner_tensor_can_be_fed(samediff):
    assert "[[0., 2., 0.]]" in samediff("run net.onnx hidden=[[-1,2,-3]]")


def test_lists_optional_values_and_narrow_dtypes(samediff):
    graph = """
        g (seq(float[n]) items, optional(float[1]) extra)
            => (seq(float[n]) same, optional(float[1]) nothing, bfloat16[n] narrow) {
            same = Identity(items)
            nothing = Identity(extra)
            joined = ConcatFromSequence<axis = 0>(items)
            narrow = Cast<to = 16>(joined)
        }
    """
    write_onnx("lists.onnx", graph)
    np.savez("items.npz", **{"items/0": [1.5], "items/1": [2, 3]})
    samediff("run lists.onnx items.npz -o out.npz")
    found = {name: array.tolist() for name, array in arrays_in("out.npz").items()}
    assert found == {"same/0": [1.5], "same/1": [2, 3], "narrow": [1.5, 2, 3]}
    assert "holds one tensor" in samediff.error("run lists.onnx items.npz --to same -o out.npy")


def test_a_graph_that_was_saved_without_outputs(samediff):
    sd = SameDiff("numpy")
    logits = sd.nn.relu(sd.placeholder("x") @ sd.var("w", W), name="logits")
    sd.set_loss_variables(sd.mean(logits - sd.placeholder("labels")))
    sd.save("model.samediff")
    assert samediff.error("run model.samediff x.npy").endswith("--to, such as 'logits'")
    samediff("run model.samediff x.npy --to logits -o y.npy")
    assert_close(np.load("y.npy"), np.maximum(X @ W, 0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx", "expected a feed for 'x'"),
        ("net.onnx x.npy x.npy", "needs no more feeds"),
        ("net.onnx x=x.npy x=x.npy", "'x' is fed twice"),
        ("net.onnx X=x.npy", "no tensor named 'X'; did you mean 'x'?"),
        ("net.onnx x=absent.npy", "absent.npy: No such file"),
        ("net.onnx x=[1,2]", "expected shape ('batch', 2), got (2,)"),
        ("net.onnx x=[[1,2],[3]]", "rectangular"),
        ("net.onnx words.npy", "expected numbers"),
        ("net.onnx others.npz", "expected a feed for 'x', got 'p', 'q'"),
        ("net.onnx x=others.npz", "expected 'x' or one array"),
        ("net.onnx net.onnx", "not written by np.save"),
        ("net.onnx short.npy", "cannot read short.npy"),
        ("net.onnx short.npz", "cannot read short.npz"),
        ("net.onnx .", "Is a directory"),
        ("net.onnx x.npy --to hiden", "did you mean 'hidden'"),
        ("net.onnx x.npy --shape y=1", "inputs of the model in --shape"),
        ("net.onnx x.npy --signature s", "--signature is for a SavedModel"),
        ("pair.onnx x.npy", "still needs 'a', 'b'"),
        ("pair.onnx a=[1] b=[1]", "holds one tensor"),
        ("pair.onnx a=[1,2] b=[1,2,3] --to sum", "(in 'sum' = add('a', 'b'))"),
    ],
)
def test_mistakes_leave_the_output_alone(samediff, arguments, message):
    write_onnx("pair.onnx", PAIR)
    np.savez("others.npz", p=X, q=X)
    np.save("words.npy", ["a"])
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    Path("short.npz").write_bytes(Path("others.npz").read_bytes()[:-40])
    Path("out.npy").write_text("earlier")
    before = files_here()
    assert message in samediff.error(f"run {arguments} -o out.npy")
    assert files_here() == before


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


@pytest.mark.parametrize("name", ["objects.npy", "objects.npz", "pickle.npy"])
def test_nothing_is_unpickled(samediff, name):
    np.save("objects.npy", np.array([Trap()]))
    np.savez("objects.npz", x=np.array([Trap()]))
    Path("pickle.npy").write_bytes(pickle.dumps(Trap()))
    assert f"cannot read {name}" in samediff.error(f"run net.onnx {name}")
    assert not Path("sprung").exists()


def test_rules_of_the_user(samediff, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_onnx("own.onnx", "g (float[1] x) => (float[1] y) { y = acme.CommandLineTriple(x) }")
    Path("rules.py").write_text(
        "from samediff.importers import onnx_rule\n"
        "onnx_rule('acme.CommandLineTriple')(lambda x: 3 * x)"
    )
    assert "--define" in samediff.error("run own.onnx x=[2]")
    assert "[6.]" in samediff("run own.onnx x=[2] --define rules.py")
