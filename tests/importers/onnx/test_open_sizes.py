"""The arithmetic that exporters write on open sizes keeps ranks known, and needs one plan."""

import numpy as np
import onnx
import pytest

from samediff.importers import import_onnx
from tests.importers.onnx.support import assert_same, runtime
from tests.support import counting_plans, normal

PREAMBLE = """
<ir_version: 10, opset_import: ["": 18]>
open_sizes (float[batch, time, 8] x) => (y)
<int64 zero = {0}, int64 one = {1}, int64 last = {-1}, int64[1] i0 = {0}, int64[1] i1 = {1},
 int64[1] i2 = {2}, int64[1] i4 = {4}, int64[1] rest = {-1}, int64[1] end = {9223372036854775807},
 int64[1] start = {-9223372036854775807}, int64[3] kept = {0, 0, 2}, int64[2] pairs = {-1, 2},
 float half = {0.5}>
{
    shape = Shape(x)
    b = Slice(shape, i0, i1)
    t = Shape<start = 1, end = 2>(x)
    length = Gather(shape, one)
"""

IDIOMS = {
    "heads": (
        "s = Concat<axis = 0>(kept, rest)  y = Reshape(x, s)",
        ("batch", "time", 2, 4),
    ),
    "rows": (
        """n = Mul(b, t)  w = Gather(shape, last)  w1 = Unsqueeze(w, i0)
        s = Concat<axis = 0>(n, w1)  y = Reshape(x, s)""",
        ("batch*time", 8),
    ),
    "count": (
        "n = ReduceProd(shape)  m = Div(n, i4)  s = Concat<axis = 0>(m, i4)  y = Reshape(x, s)",
        ("2*batch*time", 4),
    ),
    "through int32": (
        "narrow = Cast<to = 6>(shape)  s = Cast<to = 7>(narrow)  y = Reshape(x, s)",
        ("batch", "time", 8),
    ),
    "to the end": ("y = Slice(x, i0, end, i1)", ("batch", "time", 8)),
    "backwards": ("y = Slice(x, rest, start, i1, rest)", ("batch", "time", 8)),
    "expand": (
        """s = Concat<axis = 0>(b, i2, t, rest)  rank = Shape(s)
        ones = ConstantOfShape<value = int64[1] {1}>(rank)  minus = Mul(ones, last)
        is_kept = Equal(s, minus)  wanted = Where(is_kept, ones, s)
        more = Unsqueeze(x, i1)  y = Expand(more, wanted)""",
        ("batch", 2, "time", 8),
    ),
    "mask": (
        """steps = Range(zero, length, one)  column = Unsqueeze(steps, i1)
        s = Concat<axis = 0>(t, t)  square = ConstantOfShape<value = float[1] {1}>(s)
        lower = Trilu<upper = 0>(square, zero)  seen = Less(steps, column)
        y = Where(seen, lower, half)""",
        ("time", "time"),
    ),
    "positions": (
        """table = Concat<axis = 1>(x, x)  first = Slice(table, i0, t, i1)  y = Add(first, x)""",
        ("batch", "time", 8),
    ),
    "padding to a multiple": (
        """over = Mod(t, i4)  gap = Sub(i4, over)  fill = Mod(gap, i4)
        zeros = ConstantOfShape<value = int64[1] {0}>(i2)
        backwards = Concat<axis = 0>(i0, i0, i0, fill, zeros)  grid = Reshape(backwards, pairs)
        ordered = Slice(grid, rest, start, i0, rest)  sides = Transpose(ordered)
        pads = Reshape(sides, rest)  padded = Pad(x, pads)
        s = Concat<axis = 0>(b, rest, i4, i4, i2)  y = Reshape(padded, s)""",
        ("batch", ..., 4, 4, 2),
    ),
    "chunks": ("y, other = Split<axis = 1, num_outputs = 2>(x)", ("batch", ..., 8)),
    "through floats": (
        """real = Cast<to = 1>(t)  scaled = Mul(real, half)  whole = Ceil(scaled)
        n = Cast<to = 7>(whole)  back = Neg(n)  y = Slice(x, back, end, i1)""",
        ("batch", ..., 8),
    ),
    "undecided": (
        "is_long = Greater(t, i4)  n = Where(is_long, i4, i2)  y = Slice(x, i0, n, i1)",
        ("batch", ..., 8),
    ),
}


@pytest.mark.parametrize("idiom", IDIOMS)
def test_one_plan_serves_all_sizes(idiom):
    _check(idiom, "numpy")


@pytest.mark.parametrize("idiom", ["padding to a multiple", "through floats"])
def test_so_does_one_compiled_plan(idiom):
    _check(idiom, "native")


def _check(idiom, backend):
    nodes, shape = IDIOMS[idiom]
    model = onnx.parser.parse_model(f"{PREAMBLE}{nodes}}}")
    sd = import_onnx(model, backend=backend)
    for found, wanted in zip(sd["y"].shape, shape, strict=True):
        assert wanted in (found, ...)
    with counting_plans() as plans:
        for sizes in [(2, 7), (3, 4), (5, 5), (2, 18)]:
            feeds = {"x": normal(*sizes, 8, dtype=np.float32)}
            assert_same(sd.output(feeds)["y"], runtime(model, feeds)[0])
    assert len(plans) == 1
