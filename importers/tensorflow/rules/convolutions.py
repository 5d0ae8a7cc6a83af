"""Convolutions. TensorFlow's filters are (*window, channels of a group, outputs)."""

import itertools
from collections.abc import Callable
from typing import Any, Literal

import attrs

from samediff import ops
from samediff.errors import ShapeError, UnsupportedOpError
from samediff.graph.dtypes import FLOAT64, FLOATS
from samediff.graph.sizes import Shape, Size, product
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import AttributeGroup, fixed, here
from samediff.importers.tensorflow.rules.inputs import dtype_of_input
from samediff.importers.tensorflow.rules.windows import (
    AnyPadding,
    Implicit,
    Layout2D,
    Layout3D,
    Numbers,
    as_padding,
    channel_axis,
    has_channels_last,
    in_space,
    spatial,
)
from samediff.ops.arranging.shaping import sizes_in
from samediff.ops.primitives.patches import span
from samediff.ops.primitives.views import regroup
from samediff.ops.ranks import require_axes
from samediff.ops.spatial.sliding import (
    Margins,
    Padding,
    covered,
    grown,
    margins_for,
    with_margins,
    without_margins,
)


@attrs.frozen
class _Sliding:
    layout: str
    strides: Numbers
    dilations: Numbers
    padding: Padding

    @classmethod
    def of(
        cls,
        layout: str,
        strides: Numbers,
        dilations: Numbers,
        padding: AnyPadding,
        explicit: Numbers = (),
    ) -> "_Sliding":
        return cls(
            layout,
            spatial("strides", strides, layout),
            spatial("dilations", dilations or (1,) * len(layout), layout),
            as_padding(padding, layout, explicit),
        )

    def channels_of(self, x: SDVariable) -> Size:
        return require_axes("the input", x, *self.layout)[channel_axis(self.layout)]

    def kernel(self, filters: SDVariable) -> SDVariable:
        """The filters in our order of axes."""
        rank = len(self.strides)
        require_axes("a filter", filters, *in_space(self.layout, self.layout), "in", "out")
        return ops.base.transpose(filters, (rank + 1, rank, *range(rank)))

    def apply(
        self, op: Callable[..., SDVariable], x: SDVariable, kernel: SDVariable, **options: Any
    ) -> SDVariable:
        dtype = x.dtype
        if dtype not in FLOATS:  # Float64 holds the sums of int32 exactly.
            x, kernel = ops.base.cast(x, FLOAT64), ops.base.cast(kernel, FLOAT64)
        options |= {"stride": self.strides, "dilation": self.dilations}
        y = op(x, kernel, channels_last=has_channels_last(self.layout), **options)
        return y if dtype in FLOATS else ops.base.cast(y, dtype)

    def convolve(self, x: SDVariable, filters: SDVariable, groups: int = 0) -> SDVariable:
        kernel = self.kernel(filters)
        op = [ops.cnn.conv1d, ops.cnn.conv2d, ops.cnn.conv3d][len(self.strides) - 1]
        groups = groups or _groups(self.channels_of(x), kernel)
        return self.apply(op, x, kernel, padding=self.padding, groups=groups)

    def transpose(self, shape: Shape, filters: SDVariable, y: SDVariable) -> SDVariable:
        """The adjoint of `convolve` for an input of the shape, or with only those spatial sizes."""
        kernel, rank = self.kernel(filters), len(self.strides)
        space = shape if len(shape) == rank else in_space(shape, self.layout)
        groups = 1 if len(shape) == rank else _groups(shape[channel_axis(self.layout)], kernel)
        reach = tuple(map(span, kernel.sizes[2:], self.dilations))
        margins = margins_for(self.padding, space, reach, self.strides)
        places = in_space(require_axes("out_backprop", y, *self.layout), self.layout)
        reached = covered(places, kernel.sizes[2:], self.strides, self.dilations)
        unreached = [n - r for n, r in zip(grown(space, margins), reached, strict=True)]
        facts, pairs = here().facts, zip(unreached, self.strides, strict=True)
        if any(facts.at_most(n, -1) or facts.at_most(stride, n) for n, stride in pairs):
            raise ShapeError(
                f"expected out_backprop to have the sizes that the convolution makes of "
                f"{describe(facts, space)}, got {describe(facts, places)}"
            )
        op = ops.cnn.conv_transpose2d if rank == 2 else ops.cnn.conv_transpose3d
        if all(isinstance(n, int) for n in itertools.chain(unreached, *margins)):
            fitting = {"padding": margins, "output_padding": unreached}
            return self.apply(op, y, kernel, groups=groups, **fitting)
        # Open sizes cannot be arguments of the op, and so its whole result is cut to fit.
        channels: Margins = ((0, 0),) * has_channels_last(self.layout)
        whole = self.apply(op, y, kernel, groups=groups)
        padded = with_margins(whole, (*((0, n) for n in unreached), *channels))
        return without_margins(padded, margins + channels)


@attrs.frozen(kw_only=True)
class _Window2D(AttributeGroup):
    strides: Numbers
    padding: AnyPadding
    explicit_paddings: Numbers = ()
    data_format: Layout2D = "NHWC"
    dilations: Numbers = ()

    @property
    def sliding(self) -> _Sliding:
        return _Sliding.of(
            self.data_format, self.strides, self.dilations, self.padding, self.explicit_paddings
        )


@attrs.frozen(kw_only=True)
class _Window3D(AttributeGroup):
    strides: Numbers
    padding: Implicit
    data_format: Layout3D = "NDHWC"
    dilations: Numbers = ()

    @property
    def sliding(self) -> _Sliding:
        return _Sliding.of(self.data_format, self.strides, self.dilations, self.padding)


def _groups(channels: Size, kernel: SDVariable) -> int:
    return max(fixed(channels) // max(fixed(kernel.sizes[1]), 1), 1)


def _one_group_each(filters: SDVariable) -> SDVariable:
    """Those of a depthwise convolution, as those of one with a group for each channel."""
    height, width, channels, multiplier = require_axes("a filter", filters, *"HWCM")
    return regroup(filters, (height, width, 1, channels * multiplier))


@TENSORFLOW.rule("Conv2D")
def conv2d(
    x: SDVariable, filters: SDVariable, *, window: _Window2D, use_cudnn_on_gpu: bool = True
) -> SDVariable:
    return window.sliding.convolve(x, filters)


@TENSORFLOW.rule("DepthwiseConv2dNative")
def depthwise_conv2d(x: SDVariable, filters: SDVariable, *, window: _Window2D) -> SDVariable:
    return window.sliding.convolve(x, _one_group_each(filters), fixed(filters.sizes[2]))


@TENSORFLOW.rule("Conv3D")
def conv3d(x: SDVariable, filters: SDVariable, *, window: _Window3D) -> SDVariable:
    return window.sliding.convolve(x, filters)


@TENSORFLOW.rule("Conv")
def conv(
    x: SDVariable,
    filters: SDVariable,
    *,
    strides: Numbers,
    padding: AnyPadding,
    explicit_paddings: Numbers = (),
    data_format: Literal["CHANNELS_FIRST", "CHANNELS_LAST"] = "CHANNELS_LAST",
    dilations: Numbers = (),
    batch_dims: int = 1,
    groups: int = 1,
) -> SDVariable:
    if not 3 <= len(strides) <= 5:
        raise UnsupportedOpError(f"{len(strides) - 2} spatial axes")
    space = "DHW"[5 - len(strides) :]
    layout = f"N{space}C" if data_format == "CHANNELS_LAST" else f"NC{space}"
    sliding = _Sliding.of(layout, strides, dilations, padding, explicit_paddings)
    if batch_dims == 1:
        return sliding.convolve(x, filters, groups)
    batch, rest = x.sizes[:batch_dims], x.sizes[batch_dims:]
    y = sliding.convolve(regroup(x, (product(batch), *rest)), filters, groups)
    return regroup(y, (*batch, *y.sizes[1:]))


@TENSORFLOW.rule("Conv2DBackpropInput", dtypes=dtype_of_input(1))
def conv2d_backprop_input(
    shape: SDVariable,
    filters: SDVariable,
    y: SDVariable,
    *,
    window: _Window2D,
    use_cudnn_on_gpu: bool = True,
) -> SDVariable:
    return window.sliding.transpose(sizes_in(shape), filters, y)


@TENSORFLOW.rule("DepthwiseConv2dNativeBackpropInput", dtypes=dtype_of_input(1))
def depthwise_conv2d_backprop_input(
    shape: SDVariable, filters: SDVariable, y: SDVariable, *, window: _Window2D
) -> SDVariable:
    return window.sliding.transpose(sizes_in(shape), _one_group_each(filters), y)


@TENSORFLOW.rule("Conv3DBackpropInputV2", dtypes=dtype_of_input(1))
def conv3d_backprop_input(
    shape: SDVariable, filters: SDVariable, y: SDVariable, *, window: _Window3D
) -> SDVariable:
    return window.sliding.transpose(sizes_in(shape), filters, y)
