"""Fourier transforms, and the ops that lead from their complex results to real ones."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

from samediff import ops
from samediff.graph.dtypes import BOOL, FLOATS, INT32, Array, DType
from samediff.graph.inference import as_tuple
from samediff.graph.registry import by_name_in
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, plain_rule
from samediff.importers.settings import integers
from samediff.importers.tensorflow.nodes import complex_name

# Their rules have to be there before they are extended.
from samediff.importers.tensorflow.rules import elementwise, indexing, reductions, shapes, slices  # noqa: F401

_LINEAR = (
    "Add AddN AddV2 ConcatV2 ExpandDims Mean Neg Pack Pad Reshape ReverseV2 Roll SelectV2 Slice "
    "Split SplitV Squeeze StridedSlice Sub Sum Tile Transpose Unpack ZerosLike"
)


@TENSORFLOW.rule(complex_name("Const", "dtype"))
def constant(*, pairs: Array, shape: tuple[int, ...]) -> SDVariable:
    places = ops.math.minimum(ops.base.arange(math.prod(shape)), len(pairs) - 1)
    return ops.base.gather(pairs, ops.base.reshape(places, shape))


@TENSORFLOW.rule("Complex")
def from_parts(real: SDVariable, imaginary: SDVariable) -> SDVariable:
    return ops.base.where([True, False], real[..., None], imaginary[..., None])


@TENSORFLOW.rule("Real")
def real_part(z: SDVariable) -> SDVariable:
    return z[..., 0]


@TENSORFLOW.rule("Imag")
def imaginary_part(z: SDVariable) -> SDVariable:
    return z[..., 1]


@TENSORFLOW.rule("ComplexAbs")
def magnitude(z: SDVariable) -> SDVariable:
    return ops.math.hypot(real_part(z), imaginary_part(z))


@TENSORFLOW.rule("Angle")
def angle(z: SDVariable) -> SDVariable:
    return ops.math.atan2(imaginary_part(z), real_part(z))


@TENSORFLOW.rule("Conj")
def conjugate(z: SDVariable) -> SDVariable:
    return z * [1, -1]


@TENSORFLOW.rule(complex_name("Cast", "DstT"))
def cast_to_complex(x: SDVariable, *, DstT: DType, Truncate: Literal[False] = False) -> SDVariable:
    return ops.base.where([True, False], ops.base.cast(x, DstT)[..., None], 0)


@TENSORFLOW.rule(complex_name("Cast", "DstT", "SrcT"))
def cast_parts(z: SDVariable, *, DstT: DType, Truncate: Literal[False] = False) -> SDVariable:
    return ops.base.cast(z, DstT)


@TENSORFLOW.rule(complex_name("Cast", "SrcT"))
def cast_to_real(z: SDVariable, *, DstT: DType, Truncate: Literal[False] = False) -> SDVariable:
    return ops.base.any(z, -1) if DstT == BOOL else ops.base.cast(real_part(z), DstT)


@TENSORFLOW.rule(complex_name("Shape", "T"))
def shape_of(z: SDVariable, *, out_type: DType = INT32) -> SDVariable:
    return shapes.shape_of(z, out_type=out_type)[:-1]


@TENSORFLOW.rule(complex_name("Size", "T"))
def size_of(z: SDVariable, *, out_type: DType = INT32) -> SDVariable:
    return shapes.size_of(z, out_type=out_type) // 2


@TENSORFLOW.rule(complex_name("Rank", "T"))
def rank_of(z: SDVariable) -> SDVariable:
    return shapes.rank_of(z) - 1


@TENSORFLOW.rule(complex_name("Mul", "T"))
def multiply(a: SDVariable, b: SDVariable) -> SDVariable:
    return a[..., :1] * b + a[..., 1:] * conjugate(b)[..., ::-1]


@TENSORFLOW.rule(complex_name("RealDiv", "T"))
def divide(a: SDVariable, b: SDVariable) -> SDVariable:
    length = magnitude(b)[..., None]
    return multiply(a, conjugate(b) / length) / length


@TENSORFLOW.rule(complex_name("Exp", "T"))
def exp(z: SDVariable) -> SDVariable:
    turn = imaginary_part(z)
    return ops.math.exp(z[..., :1]) * from_parts(ops.math.cos(turn), ops.math.sin(turn))


def _extend_linear(op_type: str, attribute: str = "T") -> None:
    """Such an op works on the real parts of its complex inputs, and on the imaginary ones."""
    rule = TENSORFLOW.registered.find(op_type, 0) or plain_rule(
        by_name_in(TENSORFLOW.name, op_type)
    )

    @TENSORFLOW.rule(complex_name(op_type, attribute), dtypes=rule.dtypes)
    @functools.wraps(rule.function)
    def by_parts(*inputs: Any, **attributes: Any) -> list[SDVariable]:
        def of_part(part: Callable[[SDVariable], SDVariable]) -> tuple[SDVariable, ...]:
            given = (part(x) if x.dtype in FLOATS else x for x in inputs)
            return as_tuple(rule.function(*given, **attributes))

        return [*map(from_parts, of_part(real_part), of_part(imaginary_part))]


for _op_type in _LINEAR.split():
    _extend_linear(_op_type)
_extend_linear("GatherV2", "Tparams")


def _register_transforms(suffix: str, axes: range) -> None:
    TENSORFLOW.rule(f"FFT{suffix}")(lambda z: ops.fft.fft(z, axis=axes))
    TENSORFLOW.rule(f"IFFT{suffix}")(lambda z: ops.fft.ifft(z, axis=axes))

    @TENSORFLOW.rule(f"RFFT{suffix}")
    def from_real(x: SDVariable, lengths: Known) -> SDVariable:
        return ops.fft.rfft(x, integers(lengths), axes)

    @TENSORFLOW.rule(f"IRFFT{suffix}")
    def to_real(z: SDVariable, lengths: Known) -> SDVariable:
        return ops.fft.irfft(z, integers(lengths), axes)


for _count, _suffix in enumerate(["", "2D", "3D"], 1):
    _register_transforms(_suffix, range(-_count, 0))
