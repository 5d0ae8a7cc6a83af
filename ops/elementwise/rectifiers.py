"""The relatives of `relu` and `sigmoid`: leaky, smooth, clipped and gated. All take floats."""

from samediff.graph.dtypes import FLOATS, widened
from samediff.graph.op import Gradients, composite, formula
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import concat
from samediff.ops.elementwise.activations import relu, sigmoid, softplus, tanh
from samediff.ops.elementwise.arithmetic import minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, expm1
from samediff.ops.elementwise.logic import where
from samediff.ops.elementwise.rounding import clip
from samediff.ops.gradient_support import chain


@formula(onnx_name="PRelu", dtypes=FLOATS)
def prelu(x: Operand, alpha: Operand, *, name: Name = None) -> SDVariable:
    """`x` where it is positive, and else ``alpha * x``, with slopes that can be learned.

    `alpha` broadcasts as in NumPy: one slope for each channel of NCHW has the shape (C, 1, 1).
    """
    return where(x > 0, x, alpha * x)


@formula(
    op_name="leakyrelu",
    family=Family.SCALAR,
    op_num=35,
    onnx_name="LeakyRelu",
    tensorflow_name="LeakyRelu",
    dtypes=FLOATS,
)
def leaky_relu(x: Operand, alpha: float = 0.01, *, name: Name = None) -> SDVariable:
    """`x` where it is positive, and else ``alpha * x``. Its gradient at 0 is `alpha`."""
    return prelu(x, alpha) if alpha else relu(x)


@formula(family=Family.SCALAR, op_num=40, tensorflow_name="Relu6", dtypes=FLOATS)
def relu6(x: Operand, *, name: Name = None) -> SDVariable:
    """`x` clipped to the range from 0 to 6. Its gradient at both ends is 0."""
    return clip(x, 0, 6)


@relu6.do_diff
def _relu6_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (where((x <= 0) | (x >= 6), 0, grad),)


@composite(dtypes=FLOATS)
def crelu(x: Operand, axis: int = -1, *, name: Name = None) -> SDVariable:
    """``relu(x)`` followed by ``relu(-x)`` along the axis, which doubles in size.

    >>> SameDiff().nn.crelu([2.0, -3.0]).eval().tolist()
    [2.0, 0.0, 0.0, 3.0]
    """
    return concat([relu(x), relu(-x)], axis)


@formula(onnx_name="Elu", tensorflow_name="Elu", dtypes=FLOATS)
def elu(x: Operand, alpha: float = 1.0, *, name: Name = None) -> SDVariable:
    """`x` where it is positive, and else ``alpha * (exp(x) - 1)``."""
    return where(x > 0, x, alpha * expm1(x))


@formula(
    family=Family.TRANSFORM_STRICT,
    op_num=42,
    onnx_name="Selu",
    tensorflow_name="Selu",
    dtypes=FLOATS,
)
def selu(x: Operand, *, name: Name = None) -> SDVariable:
    """``1.0507 * elu(x, 1.6733)``, which keeps a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@formula(family=Family.TRANSFORM_STRICT, op_num=38, dtypes=FLOATS)
def rectified_tanh(x: Operand, *, name: Name = None) -> SDVariable:
    """``max(tanh(x), 0)``. Its gradient at 0 is 0."""
    return relu(tanh(x))


@formula(op_name="hardtanh", family=Family.TRANSFORM_STRICT, op_num=33, dtypes=FLOATS)
def hard_tanh(x: Operand, *, name: Name = None) -> SDVariable:
    """`x` clipped to the range from -1 to 1. Its gradient at both ends is 1."""
    return clip(x, -1, 1)


@formula(family=Family.TRANSFORM_STRICT, op_num=36, onnx_name="HardSigmoid", dtypes=FLOATS)
def hard_sigmoid(
    x: Operand, alpha: float = 0.2, beta: float = 0.5, *, name: Name = None
) -> SDVariable:
    """``alpha * x + beta`` clipped to the range from 0 to 1. Its gradient at both ends is `alpha`.

    PyTorch's function of this name has ``alpha=1/6``.
    """
    # Adding last keeps a fused multiply-add from moving the ends.
    return clip(alpha * x, -beta, 1 - beta) + beta


@formula(op_name="logsigmoid", family=Family.TRANSFORM_STRICT, op_num=49, dtypes=FLOATS)
def log_sigmoid(x: Operand, *, name: Name = None) -> SDVariable:
    """The logarithm of `sigmoid`, without its underflow."""
    return -softplus(-x)


# The rest multiply x by a gate. They do so with `chain`, which gives 0 at minus infinity.


@formula(family=Family.TRANSFORM_STRICT, op_num=43, dtypes=FLOATS)
def swish(x: Operand, *, name: Name = None) -> SDVariable:
    """``x * sigmoid(x)``, also known as SiLU."""
    return chain(sigmoid(x), x)


@swish.do_diff
def _swish_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    gate = sigmoid(x)
    return (chain(grad, gate + chain(gate * (1 - gate), x)),)


@formula(onnx_name="HardSwish", dtypes=FLOATS)
def hard_swish(x: Operand, *, name: Name = None) -> SDVariable:
    """``x * relu6(x + 3) / 6``."""
    return chain(relu6(x + 3) / 6, x)


_MISH_FLAT = 22  # Beyond it, the gate is 1 in every dtype.


def _mish_gate(x: SDVariable) -> SDVariable:
    """``tanh(softplus(x))``, with one exponential for its three functions."""
    grown = exp(minimum(x, _MISH_FLAT))
    excess = grown * (grown + 2)
    return excess / (excess + 2)


@formula(family=Family.TRANSFORM_STRICT, op_num=57, onnx_name="Mish", dtypes=FLOATS)
def mish(x: Operand, *, name: Name = None) -> SDVariable:
    """``x * tanh(softplus(x))``."""
    return chain(_mish_gate(x), x)


@mish.do_diff
def _mish_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    # A rule is not widened as a formula is, and the gate's square overflows 16 bits early.
    gate = cast(_mish_gate(cast(x, widened(x.dtype))), x.dtype)
    return (chain(grad, gate + chain((1 - gate * gate) * sigmoid(x), x)),)
