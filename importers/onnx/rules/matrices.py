"""Matrix products."""

from samediff import ops
from samediff.graph.dtypes import FLOATS
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import real


def _scaled(x: SDVariable, factor: float) -> SDVariable:
    return x if factor == 1 else real(x) * factor


@ONNX.rule("Gemm")
def gemm(
    a: SDVariable,
    b: SDVariable,
    c: SDVariable | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803 - ONNX's name
    transB: int = 0,  # noqa: N803
) -> SDVariable:
    a = ops.linalg.matrix_transpose(a) if transA and a.rank > 1 else a
    c = c if beta else None
    has_plain_bias = c is None or (b.type.shape and c.type.shape == b.sizes[:1])
    if transB and alpha == beta == 1 and a.dtype in FLOATS and has_plain_bias:
        return ops.nn.dense(a, b, c)
    result = _scaled(a @ (ops.linalg.matrix_transpose(b) if transB else b), alpha)
    return cast_to(result if c is None else result + _scaled(c, beta), a.dtype)
