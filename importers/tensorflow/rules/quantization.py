"""Rounding floats to the levels of a quantised type, as training for quantisation does.

Gradients pass as if there were no rounding.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOAT32, limits
from samediff.graph.operands import as_variable
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import extreme_or_neutral
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, here
from samediff.importers.settings import one_integer
from samediff.importers.tensorflow.rules.inputs import with_gradient_of


def _round_half_up(x: SDVariable) -> SDVariable:
    return ops.math.floor(x + 0.5)


@TENSORFLOW.rule("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(
    x: SDVariable,
    low: SDVariable,
    high: SDVariable,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> SDVariable:
    """The range is nudged so that 0 is a level. What lies beyond an end gives that its gradient."""
    if not 2 <= num_bits <= 16:
        raise ArgumentError(f"expected from 2 to 16 bits, got {num_bits}")
    first, last = int(narrow_range), 2**num_bits - 1
    step, density = (high - low) / (last - first), (last - first) / (high - low)
    zero = _round_half_up(ops.math.clip(first - low / step, first, last))
    bottom, top = (first - zero) * step, (last - zero) * step
    shifted = (ops.math.clip(x, bottom, top) - bottom) * density
    rounded = _round_half_up(shifted - _round_half_up(-bottom * density)) * step
    carrier = ops.base.where(x < bottom, low, ops.base.where(x > top, high, x))
    return with_gradient_of(carrier, ops.base.where((low == 0) & (high == 0), 0, rounded))


@TENSORFLOW.rule("FakeQuantWithMinMaxArgs")
def fake_quantize_in_range(
    x: SDVariable,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> SDVariable:
    if not min < max:
        raise ArgumentError(f"expected min to be below max, got {min} and {max}")
    low, high = (as_variable(here(), np.array(end, FLOAT32)) for end in (min, max))
    return fake_quantize(x, low, high, num_bits=num_bits, narrow_range=narrow_range)


def _register_symmetric(op_type: str, clips_gradient: bool) -> Callable[..., SDVariable]:
    @TENSORFLOW.rule(op_type)
    def rule(
        x: SDVariable,
        low: SDVariable,
        high: SDVariable,
        *,
        signed_input: bool = True,
        num_bits: int = 8,
        range_given: bool = False,
        round_mode: Literal["HALF_TO_EVEN", "HALF_UP"] = "HALF_TO_EVEN",
        narrow_range: bool = False,
        axis: int = -1,
    ) -> SDVariable:
        """Without a zero point. An `axis` of -1 stands for none: one range serves all."""
        if not 0 < num_bits < 63 - signed_input:
            raise ArgumentError(f"expected from 1 to {62 - signed_input} bits, got {num_bits}")
        others = [i for i in range(x.rank) if axis == -1 or i != normalize_axis(axis, x.rank)]
        if not range_given:
            low, high = (extreme_or_neutral(kind, x, others, True) for kind in ("min", "max"))
        elif axis != -1:
            low, high = ops.base.expand_dims(low, others), ops.base.expand_dims(high, others)
        last = 2.0 ** (num_bits - signed_input) - 1
        first = -(last + (not narrow_range)) if signed_input else 0.0
        # The end that needs the wider steps sets them, and the other end moves to suit.
        by_low = ops.base.where(
            first * low > 0, first / low, np.array(limits(x.dtype).max, x.dtype)
        )
        by_high = ops.base.where(
            last * high > 0, last / high, np.array(limits(x.dtype).max, x.dtype)
        )
        is_low = by_low < by_high
        step = ops.base.where(is_low, low / first, high / last)
        ends = ops.base.where(is_low, low, first * step), ops.base.where(is_low, last * step, high)
        scaled = (ops.math.clip(x, *ends) if range_given else x) * ops.math.minimum(by_low, by_high)
        levels = _round_half_up(scaled) if round_mode == "HALF_UP" else ops.math.round(scaled)
        carrier = ops.base.where((x >= low) & (x <= high), x, 0) if clips_gradient else x
        return with_gradient_of(carrier, levels * step)

    return rule


_register_symmetric("QuantizeAndDequantizeV4", clips_gradient=True)
_symmetric = _register_symmetric("QuantizeAndDequantizeV2", clips_gradient=False)


@TENSORFLOW.rule("QuantizeAndDequantizeV3")
def with_bits_as_input(
    x: SDVariable,
    low: SDVariable,
    high: SDVariable,
    num_bits: Known,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> SDVariable:
    return _symmetric(
        x,
        low,
        high,
        signed_input=signed_input,
        num_bits=one_integer(num_bits, "num_bits"),
        range_given=range_given,
        narrow_range=narrow_range,
        axis=axis,
    )
