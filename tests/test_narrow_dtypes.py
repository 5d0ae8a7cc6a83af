"""The dtypes that are only stored, moved and cast."""

import ml_dtypes
import numpy as np
import pytest

from samediff import DTypeError, SameDiff, UnsupportedOpError, ops
from tests.support import run_python

FLOATS = ["float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def all_values(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype="uint8").view(dtype)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_value_survives_a_round_trip(dtype):
    sd, values = SameDiff("numpy"), all_values(dtype)
    wide = sd.cast(sd.placeholder("x", (None,), dtype), "float32")
    found, back = sd.compile(["x"], [wide, sd.cast(wide, dtype)])(values)
    assert back.dtype == dtype
    for result in (found, back):
        np.testing.assert_array_equal(result.astype(float), values.astype(float))


@pytest.mark.parametrize("dtype", ["float8_e5m2", "int4"])
def test_they_move_between_compiled_work(cpu_sd, dtype):
    sd, table = cpu_sd, np.resize(np.arange(-4, 5), (600, 2))
    x = sd.placeholder("x", (None, 2))
    rows = sd.gather(sd.constant("table", table.astype(dtype)), sd.placeholder("i", (2,), "int64"))
    joined = sd.nn.pad(sd.concat([sd.cast(x * 2, dtype), rows]), 1)
    _, moved = sd.scan(lambda c, row: (c, row[::-1]), sd.cast(0, dtype), joined.T)
    outputs = [sd.reshape(moved, (-1,)), sd.cast(moved, "float32") + 1]
    flat, total = sd.compile([x, "i"], outputs)([[1, -2]], [599, 3])
    expected = np.pad(np.r_[[[2, -4]], table[[599, 3]]], 1).T[:, ::-1]
    assert flat.dtype == dtype
    assert flat.tolist() == expected.ravel().tolist()
    assert total.tolist() == (expected + 1).tolist()


def test_views_of_them_are_results_beside_compiled_ones(cpu_sd):
    sd = cpu_sd
    filled = sd.broadcast_to(sd.cast(1.5, "float8_e4m3fn"), (50, 50))
    values, _ = sd.compile(["x"], [filled.T, sd.placeholder("x", (2,)) * 2])([1, 2])
    assert values.tolist() == [[1.5] * 50] * 50


def test_casts_to_narrow_integers_behave_as_those_to_wide_ones(cpu_sd):
    sd = cpu_sd
    assert sd.cast([-9.0, -2.7, 2.7, 1e9, np.nan], "int4").eval().tolist() == [-8, -2, 2, 7, 0]
    assert sd.cast(sd.cast([9, 17, -1], "uint4"), "int4").eval().tolist() == [-7, 1, -1]
    assert sd.cast(sd.cast([0.0, 1.5], "float4_e2m1fn"), "bool").eval().tolist() == [False, True]


@pytest.mark.parametrize("dtype", ["float8_e5m2", "int4"])
@pytest.mark.parametrize(
    "compute",
    [
        lambda sd, x: x + x,
        lambda sd, x: x * 0.5,
        lambda sd, x: x * np.ones(2, "float32"),
        lambda sd, x: x @ x,
        lambda sd, x: x == 1,
        lambda sd, x: sd.sum(x),
        lambda sd, x: sd.math.exp(x),
        lambda sd, x: sd.math.nan_to_num(x),
        lambda sd, x: sd.nn.softmax(x),
    ],
)
def test_arithmetic_is_refused(dtype, compute):
    sd = SameDiff("numpy")
    with pytest.raises(DTypeError, match=f"got {dtype}.*sd.cast"):
        compute(sd, sd.placeholder("x", (2, 2), dtype))


def test_they_do_not_mix():
    sd = SameDiff("numpy")
    with pytest.raises(DTypeError, match="one dtype, got float32 and int4"):
        sd.concat([sd.placeholder("x", (2,), "int4"), np.ones(2, "float32")])


def test_feeds_round_floats_and_keep_integers():
    sd = SameDiff("numpy")
    real, whole = sd.placeholder("r", (1,), "float8_e4m3fn"), sd.placeholder("w", (1,), "int4")
    assert real.eval({real: [0.3]}).tolist() == [0.3125]
    assert real.eval({real: np.array([3], "int4")}).tolist() == [3]
    assert whole.eval({whole: [-8]}).tolist() == [-8]
    with pytest.raises(DTypeError, match="int4 can hold, got 8"):
        whole.eval({whole: [8]})


def test_they_are_saved(tmp_path):
    sd = SameDiff("numpy")
    sd.cast(sd.constant("codes", np.array([-3, 7], "int4")), "float8_e5m2", name="y")
    sd.save(tmp_path / "model")
    y = SameDiff.load(tmp_path / "model", "numpy")["y"].eval()
    assert (y.dtype, y.tolist()) == ("float8_e5m2", [-3, 7])


def test_bits_are_reinterpreted_only_at_the_same_width():
    reinterpret = ops.by_name("reinterpret").run
    assert reinterpret(np.array([-1], "int4"), dtype=np.dtype("uint4")).tolist() == [15]
    with pytest.raises(DTypeError, match="4 bits, got uint8"):
        reinterpret(np.array([-1], "int4"), dtype=np.dtype("uint8"))


@pytest.mark.cupy
@pytest.mark.usefixtures("cupy")
def test_the_gpu_refuses_them():
    sd = SameDiff("cupy")
    x, codes = sd.placeholder("x", (2,)), sd.placeholder("codes", (2,), "int4")
    for use in (
        lambda: sd.constant("c", np.zeros(2, "int4")),
        lambda: codes.eval({codes: [1, 2]}),
        lambda: sd.cast(sd.cast(x, "int4"), "float32").eval({x: [1, 2]}),
    ):
        with pytest.raises(UnsupportedOpError, match="CuPy back end cannot hold int4"):
            use()


def test_ml_dtypes_is_imported_only_once_it_is_named():
    source = """
        import sys
        from samediff import SameDiff
        sd = SameDiff("numpy")
        sd.cast([1.5], "int8").eval()
        print("ml_dtypes" in sys.modules, sd.cast([1.5], "uint2").eval().tolist())
    """
    assert run_python(source) == "False [1]"
