"""Pools, and other ops on the neighbourhood of each pixel."""

from typing import Any

from samediff import ops
from samediff.graph.dtypes import INT64, DType
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.settings import integers
from samediff.importers.tensorflow.rules.windows import (
    AnyPadding,
    Implicit,
    Layout2D,
    Layout3D,
    Numbers,
    as_padding,
    has_channels_last,
    spatial,
)


def _pool(
    layout: str, ksize: Numbers, strides: Numbers, padding: AnyPadding, explicit: Numbers = ()
) -> dict[str, Any]:
    return {
        "size": spatial("ksize", ksize, layout),
        "stride": spatial("strides", strides, layout),
        "padding": as_padding(padding, layout, explicit),
        "channels_last": has_channels_last(layout),
    }


@TENSORFLOW.rule("MaxPool")
def max_pool(
    x: SDVariable,
    *,
    ksize: Numbers,
    strides: Numbers,
    padding: AnyPadding,
    explicit_paddings: Numbers = (),
    data_format: Layout2D = "NHWC",
) -> SDVariable:
    if data_format == "NHWC" and ksize[3:] > (1,):
        # To pool over the channels, make them a third spatial axis.
        settings = _pool("NDHWC", (*ksize, 1), (*strides, 1), padding, explicit_paddings)
        return ops.cnn.max_pool3d(ops.base.expand_dims(x, -1), **settings)[..., 0]
    return ops.cnn.max_pool2d(x, **_pool(data_format, ksize, strides, padding, explicit_paddings))


@TENSORFLOW.rule("MaxPoolV2")
def max_pool_v2(
    x: SDVariable,
    ksize: Known,
    strides: Known,
    *,
    padding: Implicit,
    data_format: Layout2D = "NHWC",
) -> SDVariable:
    size, stride = (tuple(integers(values)) for values in (ksize, strides))
    return max_pool(x, ksize=size, strides=stride, padding=padding, data_format=data_format)


@TENSORFLOW.rule("MaxPool3D")
def max_pool3d(
    x: SDVariable,
    *,
    ksize: Numbers,
    strides: Numbers,
    padding: Implicit,
    data_format: Layout3D = "NDHWC",
) -> SDVariable:
    return ops.cnn.max_pool3d(x, **_pool(data_format, ksize, strides, padding))


@TENSORFLOW.rule("MaxPoolWithArgmax")
def max_pool_with_argmax(
    x: SDVariable,
    *,
    ksize: Numbers,
    strides: Numbers,
    padding: Implicit,
    include_batch_in_index: bool = False,
    Targmax: DType = INT64,
) -> tuple[SDVariable, SDVariable]:
    """An index counts through the rows, the columns and the channels, and maybe the batch."""
    largest, pixel = ops.cnn.max_pool_with_argmax(x, **_pool("NHWC", ksize, strides, padding))
    if include_batch_in_index:
        images = ops.base.expand_dims(ops.base.arange(ops.base.size(x, 0)), (1, 2, 3))
        pixel = pixel + images * ops.base.size(x, (1, 2))
    channels = ops.base.size(x, 3)
    return largest, ops.base.cast(pixel * channels + ops.base.arange(channels), Targmax)


@TENSORFLOW.rule("AvgPool")
def avg_pool(
    x: SDVariable,
    *,
    ksize: Numbers,
    strides: Numbers,
    padding: Implicit,
    data_format: Layout2D = "NHWC",
) -> SDVariable:
    settings = _pool(data_format, ksize, strides, padding)
    return ops.cnn.avg_pool2d(x, count_include_pad=False, **settings)


@TENSORFLOW.rule("AvgPool3D")
def avg_pool3d(
    x: SDVariable,
    *,
    ksize: Numbers,
    strides: Numbers,
    padding: Implicit,
    data_format: Layout3D = "NDHWC",
) -> SDVariable:
    settings = _pool(data_format, ksize, strides, padding)
    return ops.cnn.avg_pool3d(x, count_include_pad=False, **settings)


@TENSORFLOW.rule("Dilation2D")
def dilation2d(
    x: SDVariable, filters: SDVariable, *, strides: Numbers, rates: Numbers, padding: Implicit
) -> SDVariable:
    return ops.cnn.dilation2d(
        x,
        ops.base.transpose(filters, (2, 0, 1)),
        stride=spatial("strides", strides, "NHWC"),
        padding=as_padding(padding, "NHWC"),
        dilation=spatial("rates", rates, "NHWC"),
        channels_last=True,
    )


@TENSORFLOW.rule("ExtractImagePatches")
def extract_image_patches(
    images: SDVariable, *, ksizes: Numbers, strides: Numbers, rates: Numbers, padding: Implicit
) -> SDVariable:
    return ops.image.extract_patches(
        images,
        spatial("ksizes", ksizes, "NHWC"),
        stride=spatial("strides", strides, "NHWC"),
        padding=as_padding(padding, "NHWC"),
        dilation=spatial("rates", rates, "NHWC"),
    )


@TENSORFLOW.rule("ExtractVolumePatches")
def extract_volume_patches(
    x: SDVariable, *, ksizes: Numbers, strides: Numbers, padding: Implicit
) -> SDVariable:
    columns = ops.cnn.im2col(
        ops.base.transpose(x, (0, 4, 1, 2, 3)),
        spatial("ksizes", ksizes, "NDHWC"),
        stride=spatial("strides", strides, "NDHWC"),
        padding=as_padding(padding, "NDHWC"),
    )
    return ops.base.flatten(ops.base.transpose(columns, (0, 5, 6, 7, 2, 3, 4, 1)), 4)
