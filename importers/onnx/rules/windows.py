"""The attributes that all of ONNX's ops with a sliding window have."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.ops.spatial.sliding import Padding

T = TypeVar("T")

AutoPad: TypeAlias = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]
Numbers: TypeAlias = tuple[int, ...]
Flag: TypeAlias = Literal[0, 1]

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


def pairs(pads: Numbers) -> tuple[tuple[int, int], ...]:
    """ONNX lists what lies before each axis, and then what lies after each."""
    if len(pads) % 2:
        raise ModelFormatError(f"expected two pads for each spatial axis, got {pads}")
    return tuple(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def sliding(
    auto_pad: AutoPad, pads: Numbers, strides: Numbers, dilations: Numbers
) -> dict[str, Any]:
    """As keywords of our ops. Some exporters write `pads` that `auto_pad` overrides."""
    padding = _AUTOMATIC.get(auto_pad) or pairs(pads) or 0
    return {"stride": strides or 1, "padding": padding, "dilation": dilations or 1}
