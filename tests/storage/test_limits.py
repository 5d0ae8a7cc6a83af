"""Small files that ask for much."""

import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

from samediff import ModelFormatError, SameDiff, UnsupportedOpError
from tests.fuzz.readers.saved import packed, unpacked


@pytest.fixture
def parts(tmp_path):
    """Of a model with a sub-function."""
    sd = SameDiff("numpy")
    sd.constant("flags", [True, False])
    sd.outputs = [sd.function(lambda v: -v)(sd.placeholder("x", (None,)))]
    return unpacked(sd, tmp_path)


@pytest.fixture
def load(tmp_path):
    def loaded(data, backend="numpy"):
        (path := tmp_path / "model.samediff").write_bytes(data)
        return SameDiff.load(path, backend)

    return loaded


def with_calls(graph, depth, calls):
    """Each further body calls the one before it so many times."""
    call, first = graph["steps"][-1], graph["bodies"][0]
    for inner in range(depth):
        steps = [
            call | {"inputs": [i], "attributes": {"body": {"body": inner}}} for i in range(calls)
        ]
        graph["bodies"].append(first | {"steps": [first["steps"][0], *steps], "results": [calls]})
    call["attributes"] = {"body": {"body": depth}}


def test_bodies_that_nest_to_the_limit_run(parts, load):
    with_calls(parts[0]["graph"], 47, 1)
    assert load(packed(*parts)).output({"x": [2]})["call"] == -2


def with_shape(graph, *shape):
    graph["symbols"] = [None] * 40
    next(step for step in graph["steps"] if step.get("name") == "x")["type"]["shape"] = shape


def pair(i):
    return ["floor_divide", {"size": [[1, i], [1, i + 1]]}, 1]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda g: with_calls(g, 48, 1), "nested more than 48 deep"),
        (lambda g: with_calls(g, 40, 2), "expand to more than 2,000,000 nodes"),
        (lambda g: g["bodies"][0]["steps"][1].update(attributes={"a": {"body": 0}}), "malformed"),
        (lambda g: g["steps"][-1].update(inputs=[len(g["steps"]) - 1]), "malformed"),
        (lambda g: g["bodies"][0].update(parameters=0), "not its parameters"),
        (lambda g: with_shape(g, {"size": [[1, *map(pair, range(0, 40, 2))]]}), "too long"),
        (lambda g: with_shape(g, *[1] * 65), "65 axes"),
        (lambda g: g["steps"][1]["type"].update(shape=[2**40]), "not of the type"),
        (lambda g: g["steps"][1]["type"].update(dtype="(2,)i1,("), "the dtype"),
        (lambda g: g.update(draws=1e400), "for a count"),
    ],
)
def test_a_graph_beyond_the_limits(parts, load, spoil, message):
    spoil(parts[0]["graph"])
    with pytest.raises(ModelFormatError, match=message):
        load(packed(*parts))


def test_a_division_of_sizes_that_would_not_end(parts, load):
    total = {"size": [[1, symbol] for symbol in range(40)]}
    with_shape(
        parts[0]["graph"], {"size": [[1, ["floor_divide", {"size": [[1, *[39] * 50]]}, total]]]}
    )
    assert load(packed(*parts))["x"].shape == (None,)


def test_what_would_not_load_is_not_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("samediff.storage.limits.MOST_NESTED_BODIES", 1)
    sd = SameDiff("numpy")
    sd.function(sd.function(abs))(sd.placeholder("x", ()))
    with pytest.raises(UnsupportedOpError, match="cannot save .* nested more than 1 deep"):
        sd.save(tmp_path / "model.samediff")


def test_json_that_nests_without_end(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "model.samediff", "w") as archive:
        archive.writestr("model.json", "[" * 10**6)
    with pytest.raises(ModelFormatError, match="nests too deeply"):
        SameDiff.load(path)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_member_that_unzips_to_more_than_it_says(load, method):
    data = bytearray(packed(" " * 2**24, b"", method))
    struct.pack_into("<I", data, data.index(b"PK\1\2") + 24, 100)
    tracemalloc.start()
    with pytest.raises(ModelFormatError, match="Bad CRC|another method"):
        load(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_any_byte_but_zero_is_true(parts, load):
    document, weights = parts
    flags = load(packed(document, weights[:-2] + b"\2\0"))["flags"].value
    assert flags.view(np.uint8).tolist() == [1, 0]
