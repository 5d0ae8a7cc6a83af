"""The attributes that all of ONNX's ops with a sliding window have."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import attrs

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.importers.onnx.rules.operands import Flag, Numbers
from samediff.importers.rules import AttributeGroup
from samediff.ops.spatial.sliding import Padding, per_axis

T = TypeVar("T")

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]

_AUTOMATIC: dict[str, Padding] = {
    "VALID": "valid",
    "SAME_UPPER": "same",
    "SAME_LOWER": "same_lower",
}


def for_rank(rank: int, ops: Sequence[T]) -> T:
    """Among the ops for one, two and three spatial axes."""
    if not 1 <= rank <= len(ops):
        raise UnsupportedOpError(f"{rank} spatial axes")
    return ops[rank - 1]


def _pairs(pads: Numbers) -> tuple[tuple[int, int], ...]:
    """ONNX lists what lies before each axis, and then what lies after each."""
    if len(pads) % 2:
        raise ModelFormatError(f"expected two pads for each spatial axis, got {pads}")
    return tuple(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


@attrs.frozen(kw_only=True)
class Window(AttributeGroup):
    auto_pad: AutoPad = "NOTSET"
    dilations: Numbers = ()
    pads: Numbers = ()
    strides: Numbers = ()

    @property
    def padding(self) -> Padding:
        """Some exporters write `pads` that `auto_pad` overrides."""
        return _AUTOMATIC.get(self.auto_pad) or _pairs(self.pads) or 0

    @property
    def settings(self) -> dict[str, Any]:
        """As keywords of our ops."""
        stride, dilation = self.strides or 1, self.dilations or 1
        return {"stride": stride, "padding": self.padding, "dilation": dilation}

    def strides_and_dilations(self, rank: int) -> tuple[Numbers, Numbers]:
        strides = per_axis(self.strides or 1, rank, "strides")
        return strides, per_axis(self.dilations or 1, rank, "dilations")


@attrs.frozen(kw_only=True)
class Convolution(Window):
    group: int = 1
    kernel_shape: Numbers = ()


@attrs.frozen(kw_only=True)
class Pooling(Window):
    kernel_shape: Numbers
    ceil_mode: Flag = 0

    @property
    def settings(self) -> dict[str, Any]:
        """With automatic padding, the standard's sizes are the same in both modes."""
        ceil_mode = bool(self.ceil_mode) and self.auto_pad not in _AUTOMATIC
        return super().settings | {"size": self.kernel_shape, "ceil_mode": ceil_mode}
