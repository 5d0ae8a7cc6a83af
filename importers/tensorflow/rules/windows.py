"""TensorFlow's attributes for sliding windows, which have an entry for each axis of a tensor."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypeVar

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.ops.spatial.sliding import Padding

T = TypeVar("T")

Numbers: TypeAlias = tuple[int, ...]
Implicit: TypeAlias = Literal["SAME", "VALID"]
AnyPadding: TypeAlias = Literal["SAME", "VALID", "EXPLICIT"]
Layout2D: TypeAlias = Literal["NHWC", "NCHW"]
Layout3D: TypeAlias = Literal["NDHWC", "NCDHW"]
Layout: TypeAlias = Literal["NHWC", "NCHW", "NDHWC", "NCDHW"]


def channel_axis(layout: str) -> int:
    return layout.index("C")


def has_channels_last(layout: str) -> bool:
    return layout.endswith("C")


def in_space(values: Sequence[T], layout: str) -> tuple[T, ...]:
    """The entries for the spatial axes, out of one for each letter of the layout."""
    if len(values) != len(layout):
        raise ModelFormatError(f"expected an entry for each axis of {layout}, got {list(values)}")
    return tuple(value for value, axis in zip(values, layout, strict=True) if axis not in "NC")


def spatial(what: str, values: Sequence[T], layout: str, plain: object = 1) -> tuple[T, ...]:
    """As `in_space`, where the others have to be `plain`."""
    found = in_space(values, layout)
    if values[0] != plain or values[channel_axis(layout)] != plain:
        raise UnsupportedOpError(f"{what}={list(values)}, which reach over the batch or channels")
    return found


def as_padding(padding: AnyPadding, layout: str, explicit: Numbers = ()) -> Padding:
    if padding == "EXPLICIT":
        pairs = [*zip(explicit[::2], explicit[1::2], strict=False)]
        return spatial("explicit_paddings", pairs, layout, (0, 0))
    if explicit:
        raise ModelFormatError(f"expected no explicit_paddings with the padding {padding}")
    return "same" if padding == "SAME" else "valid"
