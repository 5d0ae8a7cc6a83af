"""Files, tensors, inputs and cuts."""

import contextlib
import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from samediff import (
    ModelFormatError,
    SameDiff,
    SameDiffError,
    ShapeError,
    UnsupportedOpError,
    UsageError,
)
from samediff.importers import import_onnx
from tests.importers.onnx.support import assert_same, compare, model, node
from tests.support import assert_close, normal

X, W = normal(2, 40, dtype="float32"), normal(40, 40, dtype="float32")


def layer():
    nodes = [node("MatMul", "x w", "h"), node("Tanh", "h", "y")]
    return model(nodes, {"x": X}, constants={"w": W})


def holding(tensor):
    built = model([node("Identity", "w", "y")], {})
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (built.graph.sparse_initializer if is_sparse else built.graph.initializer).append(tensor)
    return built


def value_of(source):
    return import_onnx(source, backend="numpy").output()["y"]


def test_every_kind_of_source(tmp_path):
    onnx.save(built := layer(), path := tmp_path / "net.onnx")
    for source in (built, path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        sd = import_onnx(source, backend="numpy")
        assert (sd.inputs, sd.outputs) == (["x"], ["y"])
        assert_close(sd.output({"x": X})["y"], np.tanh(X @ W))
    assert built == layer()
    with pytest.raises(FileNotFoundError):
        import_onnx(tmp_path / "none.onnx")
    with pytest.raises(ModelFormatError, match="got the folder"):
        import_onnx(tmp_path)
    with pytest.raises(UsageError, match="got a GraphProto"):
        import_onnx(built.graph)


@pytest.mark.parametrize("is_external", [False, True])
def test_weights_are_held_once(tmp_path, is_external):
    weights = {f"w{i}": np.full(100_000, i, "float32") for i in range(16)}
    built = model([node("Sum", " ".join(weights), "y")], {}, constants=weights)
    onnx.save(built, tmp_path / "net.onnx", save_as_external_data=is_external)
    import_onnx(layer(), backend="numpy")  # Loading the rules takes memory too.
    tracemalloc.start()
    sd = import_onnx(tmp_path / "net.onnx", backend="numpy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * sum(weight.nbytes for weight in weights.values())
    assert sd.output()["y"][0] == 120


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "web page"),
        (b"PK\x03\x04\x00\x00", "zip archive"),
        (b"\x08\x09", "holds no graph"),
        (layer().SerializeToString()[:-100], "cut short"),
        (onnx.ModelProto(graph=layer().graph).SerializeToString(), "names no opset"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model_is_named(tmp_path, data, cause):
    (tmp_path / "net.onnx").write_bytes(data)
    for source in (data, tmp_path / "net.onnx"):
        with pytest.raises(ModelFormatError, match=cause):
            import_onnx(source)


def test_a_changed_byte_gives_a_model_or_one_of_our_errors():
    nodes = [node("Gemm", "x w", "h", alpha=2.0), node("Constant", "", "k", value_ints=[-1])]
    nodes.append(node("Reshape", "h k", "y"))
    data = model(nodes, {"x": X[:, :2]}, constants={"w": W[:2, :1]}).SerializeToString()
    refused = 0
    for position in range(len(data)):
        for bit in (1, 128):
            changed = bytearray(data)
            changed[position] ^= bit
            refused += 1
            with contextlib.suppress(SameDiffError):
                import_onnx(changed, backend="numpy")
                refused -= 1
    assert len(data) < refused < 2 * len(data)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"value_float": 1.5}, np.float32(1.5)),
        ({"value_floats": [1.5, 2.0]}, np.float32([1.5, 2])),
        ({"value_int": 3}, np.int64(3)),
        ({"value_ints": [3]}, np.int64([3])),
        ({"value": np.array([True, False])}, np.array([True, False])),
    ],
)
def test_constant(attributes, expected):
    assert_same(value_of(model([node("Constant", "", "y", **attributes)], {})), expected)


@pytest.mark.parametrize("dtype", ["float16", "uint32", ml_dtypes.bfloat16, ml_dtypes.int4])
def test_raw_and_listed_elements(dtype):
    array = np.array([1, 2, 3]).astype(dtype)
    raw = numpy_helper.from_array(array, "w")
    for tensor in (raw, helper.make_tensor("w", raw.data_type, [3], array)):
        assert_same(value_of(holding(tensor)), array)


def sparse(indices, shape=(2, 3)):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), shape)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_tensors(indices):
    constant = model([node("Constant", "", "y", sparse_value=sparse(indices))], {})
    for built in (holding(sparse(indices)), constant):
        assert value_of(built).tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize(
    ("tensor", "problem"),
    [
        (TensorProto(name="w", data_type=1, dims=[2**40], raw_data=b"1234"), "got 4"),
        (TensorProto(name="w", data_type=22, dims=[2**40], int32_data=[1]), "got 1"),
        (TensorProto(name="w", data_type=1, dims=[-1], float_data=[1]), "shape of an array"),
        (TensorProto(name="w", float_data=[1]), "no element type"),
        (sparse([1, 6]), "an index within"),
    ],
)
def test_a_tensor_that_belies_its_shape(tensor, problem):
    with pytest.raises(ModelFormatError, match=f"the tensor 'w': .*{problem}"):
        import_onnx(holding(tensor))


def external(folder, location, **entries):
    tensor = TensorProto(name="w", data_type=1, dims=[2], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "net.onnx").write_bytes(holding(tensor).SerializeToString())
    return folder / "net.onnx"


def test_external_data_stays_in_the_models_folder(tmp_path):
    np.float32([1, 2]).tofile(outside := tmp_path / "data")
    (folder := tmp_path / "m").mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    for location in ("../data", outside, "link", "up/data"):
        with pytest.raises(ModelFormatError, match="outside the model's folder"):
            import_onnx(external(folder, location))


def test_a_model_and_its_data_may_be_links_into_one_cache(tmp_path):
    blob = external(tmp_path / "blobs", "net.data")
    np.float32([1, 2]).tofile(tmp_path / "blobs" / "1f")
    (tmp_path / "net.onnx").symlink_to(blob)
    (folder := tmp_path / "snapshot").mkdir()
    (folder / "net.onnx").symlink_to(blob)
    (folder / "net.data").symlink_to(tmp_path / "blobs" / "1f")
    assert value_of(folder / "net.onnx").tolist() == [1, 2]


def test_external_data_that_cannot_be_read(tmp_path):
    (tmp_path / "data").write_bytes(bytes(8))
    (tmp_path / "pointer").write_bytes(b"version https://git-lfs.github.com/spec/v1")
    for location, entries, problem in [
        ("data", {"offset": 4}, "expected 12 bytes .* only 8"),
        ("data", {"length": 4}, "expected 8 bytes of data, got 4"),
        ("data", {"offset": -4}, "an offset and a length"),
        ("pointer", {"offset": 4096}, "Git LFS pointer"),
        (".", {}, "no regular file"),
    ]:
        with pytest.raises(ModelFormatError, match=problem):
            import_onnx(external(tmp_path, location, **entries))
    with pytest.raises(ModelFormatError, match="import the model by its path"):
        import_onnx(external(tmp_path, "data").read_bytes())
    with pytest.raises(FileNotFoundError, match="lost"):
        import_onnx(external(tmp_path, "lost"))


def tensor_type(*shape):
    return helper.make_tensor_type_proto(1, shape)


def test_the_names_of_sizes_are_only_labels(tmp_path):
    types = {"a": tensor_type("n", -1, 0, "n + 1"), "b": tensor_type("n", 1, 1, 1)}
    built = model([node("Mul", "a b", "y")], types)
    import_onnx(built, backend="numpy").save(tmp_path / "net.samediff")
    sd = SameDiff.load(tmp_path / "net.samediff", "numpy")
    assert sd["a"].shape == sd["y"].shape == ("n", None, None, None)
    feeds = {"a": np.ones((3, 2, 1, 1)), "b": np.ones((1, 1, 1, 1))}
    assert sd.gradients("y", ["b"])[0].eval(feeds).tolist() == [[[[6]]]]
    tied = import_onnx(built, input_shapes={"a": ("n", 2, 1, 1), "b": ("n", 1, 1, 1)})
    with pytest.raises(ShapeError, match="the size 'n' to be 3"):
        tied.output(feeds)


def test_declared_shapes_of_results_are_not_trusted():
    built = layer()
    built.graph.output[0].type.CopyFrom(tensor_type(1, 7))
    built.graph.value_info.append(helper.make_value_info("h", tensor_type(9)))
    assert compare(built, {"x": X}, expected=[np.tanh(X @ W)])["y"].shape == X.shape
    sd = import_onnx(built, inputs=["h"], backend="numpy")
    assert (sd.inputs, sd["h"].shape, "w" in sd) == (["h"], X.shape, False)


def test_the_dtype_at_a_cut_below_an_unknown_op():
    nodes = [node("acme.Tokens", "text", "ids scale"), node("Gather", "w ids", "rows")]
    nodes.append(node("Mul", "rows scale", "y"))
    text = helper.make_tensor_type_proto(TensorProto.STRING, None)
    built = model(nodes, {"text": text}, constants={"w": W.astype("float64")})
    sd = import_onnx(built, inputs=["ids", "scale"], backend="numpy")
    assert [sd[name].dtype for name in sd.inputs] == ["int64", "float64"]
    assert_close(sd.output({"ids": [3], "scale": 2})["y"], 2 * W[[3]])


def test_unsupported_types_join_the_one_error():
    types = {"z": helper.make_tensor_type_proto(TensorProto.COMPLEX64, None)}
    types["m"] = helper.make_map_type_proto(TensorProto.INT64, tensor_type())
    nodes = [node("acme.Odd", "z m words", "y", name="odd")]
    with pytest.raises(UnsupportedOpError) as caught:
        import_onnx(model(nodes, types, constants={"words": np.array(["a"], object)}))
    assert str(caught.value).splitlines()[1:] == [
        "  acme.Odd: node 'odd'",
        "  the element type complex64: input 'z'",
        "  a map: input 'm'",
        "  the element type string: tensor 'words'",
    ]


def test_an_attribute_of_the_wrong_type():
    with pytest.raises(ModelFormatError, match="'axis' to be INT, got STRING\n.*node 'y'"):
        import_onnx(model([node("Softmax", "x", "y", axis="last")], {"x": X}))


def test_a_seed_makes_draws_repeatable():
    def draw(**seed):
        return value_of(model([node("RandomNormal", "", "y", shape=[4], **seed)], {})).tolist()

    assert draw(seed=0.0) == draw(seed=0.0) != draw(seed=1.0)
    assert draw() != draw()
