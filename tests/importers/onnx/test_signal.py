"""Fourier transforms, mel filters, and the random ops."""

import numpy as np
import pytest

from samediff import ArgumentError
from samediff.importers import import_onnx
from tests.importers.onnx.support import Const, check, evaluator, one_node
from tests.support import assert_close, normal

COMPLEX = normal(2, 6, 3, 2, dtype="float32")
REAL = COMPLEX[..., :1]


@pytest.mark.parametrize("length", [None, Const(4), np.array(9)])
@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        (REAL, {}),
        (REAL, {"onesided": 1}),
        (COMPLEX, {"inverse": 1}),
        (COMPLEX, {"inverse": 1, "onesided": 1}),
    ],
)
def test_dft(x, length, attributes):
    check(
        "DFT",
        x,
        length,
        opset=17,
        reference=evaluator,
        shapes=["open"],
        gradient=True,
        **attributes,
    )


def test_the_axis_of_a_dft_is_an_input_since_version_20():
    check("DFT", COMPLEX, opset=20, tolerance=1e-4)
    check("DFT", COMPLEX, None, np.array(-4), opset=20, tolerance=1e-4)


@pytest.mark.parametrize("onesided", [0, 1])
def test_stft(onesided):
    signal, window = normal(2, 20, 1, dtype="float32"), normal(6, dtype="float32")
    check("STFT", signal, Const(4), window, onesided=onesided, tolerance=1e-4, gradient=True)
    check("STFT", signal[..., 0], np.array(3), None, np.array(8), onesided=onesided, tolerance=1e-4)


@pytest.mark.parametrize("given", [np.array, Const])
@pytest.mark.parametrize(("bands", "length"), [(8, 16), (40, 400)])
def test_mel_filters(given, bands, length):
    edges = given(20, "float32"), given(7600, "float32")
    inputs = given(bands), given(length), given(16000), *edges
    check("MelWeightMatrix", *inputs, output_datatype=11, shapes=["fixed"])


def test_mel_filters_end_at_half_the_sample_rate():
    inputs = *map(Const, (8, 16, 8000)), Const(0, "float32"), Const(5000, "float32")
    with pytest.raises(ArgumentError, match="half the sample rate"):
        import_onnx(one_node("MelWeightMatrix", *inputs)[0])


LIKE = np.full((40, 100), 0.25)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "dtype", "mean", "deviation"),
    [
        ("RandomUniform", [], {"shape": LIKE.shape, "low": 1.0, "high": 4.0}, "f4", 2.5, 0.866),
        ("RandomUniformLike", [LIKE], {}, "f8", 0.5, 0.289),
        ("RandomNormal", [], {"shape": LIKE.shape, "mean": 2.0, "dtype": 11}, "f8", 2, 1),
        ("RandomNormalLike", [LIKE], {"scale": 0.5, "dtype": 10}, "f2", 0, 0.5),
        ("Bernoulli", [LIKE], {"dtype": 9}, "bool", 0.25, 0.433),
        ("Multinomial", [np.log([[1, 3]] * 40)], {"sample_size": 100}, "i4", 0.75, 0.433),
    ],
)
def test_random_ops_draw_afresh(op_type, inputs, attributes, dtype, mean, deviation):
    built, feeds = one_node(op_type, *inputs, seed=3.0, **attributes)
    sd = import_onnx(built, input_shapes=dict.fromkeys(feeds), backend="numpy")
    first, second = (sd.output(feeds)["y0"] for _ in range(2))
    assert (first.shape, first.dtype) == (LIKE.shape, dtype)
    assert (first != second).any()
    assert_close(
        np.array([first.mean(dtype=float), first.std(dtype=float)]),
        np.array([mean, deviation]),
        0.08,
    )
