"""Runs the node tests of the ONNX standard: `python -m tests.importers.onnx.conformance [PATTERN]`.

It fails if a case gives a wrong result or any error but a refusal.
"""

import collections
import re
import sys
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from samediff import UnsupportedOpError
from samediff.importers import import_onnx

# Their answers are particular random draws, or lie beyond the precision of their own steps.
SKIPPED = re.compile("bernoulli|training_dropout(?!_zero)|small_log_probability_float16.*expanded")
# See docs/importing.md.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
LEAST_RELATIVE_TOLERANCE = {"float16": 2e-3, "bfloat16": 2**-6}


def as_value(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def assert_matches(actual, expected, case):
    if expected is None or isinstance(expected, list):
        assert type(actual) is type(expected)
        for pair in zip(actual or (), expected or (), strict=True):
            assert_matches(*pair, case)
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    relative = max(case.rtol, LEAST_RELATIVE_TOLERANCE.get(expected.dtype.name, 0))
    is_fourier = "dft" in case.name or "stft" in case.name  # These were computed in float64.
    absolute = max(case.atol, 1e-3 if is_fourier else 1e-6)
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), relative, absolute)


def verdict(case):
    try:
        sd = import_onnx(case.model)
        for inputs, outputs in case.data_sets:
            feeds = {
                v.name: as_value(x) for v, x in zip(case.model.graph.input, inputs, strict=False)
            }
            for actual, expected in zip(sd.output(feeds).values(), outputs, strict=True):
                assert_matches(actual, as_value(expected), case)
    except Exception as error:
        print(case.name, repr(error)[:300])
        if isinstance(error, UnsupportedOpError):
            return "refused"
        return "disputed" if case.name == DISPUTED else "failed"
    return "passed"


def main(pattern=""):
    warnings.simplefilter("ignore")
    cases = [case for case in load_model_tests(kind="node") if not SKIPPED.search(case.name)]
    tally = collections.Counter(verdict(case) for case in cases if re.search(pattern, case.name))
    print(f"{tally['passed'] / tally.total():.1%} of {tally.total()} pass: {dict(tally)}")
    return int(tally["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
