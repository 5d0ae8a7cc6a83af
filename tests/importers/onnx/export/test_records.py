"""Each op's record, exported and run in ONNX Runtime. All its cases share one model."""

import numpy as np
import pytest

from samediff import SameDiff, UnsupportedOpError
from samediff.graph.dtypes import FLOATS
from samediff.importers import export_onnx
from tests.importers.onnx.export.support import Exported
from tests.importers.onnx.support import assert_same
from tests.ops.records import RECORDS
from tests.ops.test_every_op import declare, expected_values, map_arrays

# These iterate until they converge, or are built on one that does.
WITHOUT_FORM = {
    *("svd", "svdvals", "singular_system", "pinv", "lstsq", "pseudo_invert"),
    *("eigh", "eigvalsh", "symmetric_eigensystem", "eig", "eigvals", "eigensystem"),
    "special_function",
}
GRADIENT_WITHOUT_FORM = {"cofactors"}  # The second derivative of a determinant takes an SVD.
# Their form depends on the size of an operand's last axis.
NEED_LAST_SIZE = {"gather_nd", "scatter_nd", "random_categorical"}
NEED_ALL_SIZES = {"unstack"}


def is_finite(array):
    return np.isfinite(array).all()


# What ONNX Runtime's own op for each needs of its operands to agree, as docs/exporting.md says.
LIMITS = {
    **dict.fromkeys(["softsign", "gelu", "precise_gelu", "swish", "hard_swish", "mish"], is_finite),
    **dict.fromkeys(["max_pool1d", "max_pool_with_argmax", "top_k"], is_finite),
    "reduce_sum": lambda a: a.dtype != "int64" or (abs(a.astype(float)) < 2**53).all(),
    "group_norm": np.size,
}

exportable = pytest.mark.parametrize("op_name", [n for n in RECORDS if n not in WITHOUT_FORM])


def within_limits(op_name, cases):
    def arrays_of(case):
        map_arrays((arrays := []).append, case)
        return arrays

    limit = LIMITS.get(op_name, lambda _: True)
    return [case for case in cases if all(map(limit, arrays_of(case)))]


def check(op_name, path, dtype, tolerance, shape_of=np.shape, differentiated=()):
    record, sd = RECORDS[op_name], SameDiff("numpy", dtype=dtype)
    feeds, expected, gradients = {}, {}, []
    for i, case in enumerate(within_limits(op_name, record.cases + record.edges)):
        with sd.name_scope(f"case{i}"):
            results, own = declare(sd, op_name, case, shape_of)
        feeds |= {variable.name: np.asarray(array) for variable, array in own.items()}
        for result, value in zip(results, expected_values(record, case, dtype), strict=True):
            with np.errstate(all="ignore"):
                expected[result.name] = value.astype(result.dtype)
        xs, ys = ([v for v in variables if v.dtype in FLOATS] for variables in (own, results))
        if case in differentiated and op_name not in GRADIENT_WITHOUT_FORM and xs and ys:
            gradients += sd.gradients(sum(sd.sum(sd.cast(y * (1 + y), dtype)) for y in ys), xs)
    found = Exported(sd, path, [*expected, *gradients], optimize=False).run(feeds)
    for name, value in expected.items():
        assert_same(found[name], value, tolerance)
    for name, value in sd.output(feeds, gradients).items() if gradients else ():
        assert_same(found[name], value, 10 * tolerance)


@exportable
def test_fixed_sizes(op_name, path):
    check(op_name, path, "float32", 2e-5, differentiated=RECORDS[op_name].cases)


@exportable
def test_open_sizes(op_name, path):
    record = RECORDS[op_name]

    def shape_of(array):
        holds_sizes = record.takes_sizes and array.dtype.kind == "i"
        is_fixed = record.needs_sizes or holds_sizes or op_name in NEED_ALL_SIZES
        fixed = array.ndim if is_fixed else op_name in NEED_LAST_SIZE
        return [None if i < array.ndim - fixed else n for i, n in enumerate(array.shape)]

    check(op_name, path, "float32", 2e-5, shape_of, record.cases)


@exportable
def test_float64(op_name, path):
    check(op_name, path, "float64", 1e-11)


@pytest.mark.parametrize("op_name", sorted(WITHOUT_FORM))
def test_ops_without_a_form_are_refused(op_name, sd, path):
    results, _ = declare(sd, op_name, RECORDS[op_name].cases[0])
    with pytest.raises(UnsupportedOpError, match="ONNX has no such op"):
        export_onnx(sd, path, results)
