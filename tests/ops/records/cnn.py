"""Convolution, pooling and the rearrangements of pixels."""

import functools

import numpy as np

from tests.ops.records.common import SPECIAL, Case, Record, ints
from tests.ops.records.core import adjoint, correlate
from tests.support import normal


def in_either_layout(reference):
    @functools.wraps(reference)
    def wrapped(x, *args, channels_last=False, **kwargs):
        if not channels_last:
            return reference(x, *args, **kwargs)
        y = reference(np.moveaxis(x, -1, 1), *args, **kwargs)
        return [np.moveaxis(v, 1, -1) for v in y] if isinstance(y, list) else np.moveaxis(y, 1, -1)

    return wrapped


def each(rank, *values):
    return (np.broadcast_to(value, rank) for value in values)


def pairs(padding, space, reach=None, stride=None):
    if padding in ("same", "same_lower"):
        total = np.maximum(reach - 1 - (np.array(space) - 1) % stride, 0)
        return np.stack([total // 2, total - total // 2], 1)[:, :: 1 if padding == "same" else -1]
    padding = 0 if padding == "valid" else padding
    given = [padding] * len(space) if isinstance(padding, int) else padding
    return np.array([np.broadcast_to(pair, 2) for pair in given])


@in_either_layout
def conv(x, kernel, bias=None, stride=1, padding=0, dilation=1, groups=1):
    reach = (np.array(kernel.shape[2:]) - 1) * dilation + 1
    x = np.pad(x, [(0, 0), (0, 0), *pairs(padding, x.shape[2:], reach, stride)])
    return correlate(x, kernel, bias, stride, 0, dilation, groups)


@in_either_layout
def conv_transpose(
    x, kernel, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1
):
    space, outputs = np.array(x.shape[2:]), kernel.shape[1]
    reach = (np.array(kernel.shape[2:]) - 1) * dilation + 1
    if padding in ("same", "same_lower"):
        size = space * stride
        cut = pairs(padding, size, reach + output_padding, stride)
    else:
        cut = pairs(padding, space)
        size = (space - 1) * stride + reach + output_padding - cut.sum(1)
    y = np.zeros((len(x), outputs * groups, *size))
    for c, *place in np.ndindex(x.shape[1:]):
        for f, *offset in np.ndindex(kernel.shape[1:]):
            at = np.multiply(place, stride) + np.multiply(offset, dilation) - cut[:, 0]
            if ((at >= 0) & (at < size)).all():
                channel = c // (len(kernel) // groups) * outputs + f
                y[:, channel, *at] += x[:, c, *place] * kernel[c, f, *offset]
    return y if bias is None else y + bias.reshape(-1, *[1] * len(size))


def windows(space, size, stride, padding, dilation, ceil_mode=False):
    """The grid's shape, and for each place its points within the input and how many are padded."""
    size, stride, dilation = each(len(space), size, stride, dilation)
    reach = (size - 1) * dilation + 1
    before, after = pairs(padding, space, reach, stride).T
    grid = (np.ceil if ceil_mode else np.floor)((space + before + after - reach) / stride) + 1
    grid = tuple((grid - ceil_mode * ((grid - 1) * stride >= space + before)).astype(int))
    found = {}
    for place in np.ndindex(grid):
        points = {k: place * stride + k * dilation - before for k in np.ndindex(*size)}
        inside = {k: tuple(p) for k, p in points.items() if ((p >= 0) & (p < space)).all()}
        found[place] = inside, sum((p < space + after).all() for p in points.values())
    return grid, found


@in_either_layout
def max_pool_with_argmax(x, size, stride=None, padding=0, dilation=1, ceil_mode=False):
    grid, found = windows(x.shape[2:], size, stride or size, padding, dilation, ceil_mode)
    y, index = np.zeros(x.shape[:2] + grid, x.dtype), np.zeros(x.shape[:2] + grid, np.int64)
    for place, (inside, _) in found.items():
        points = tuple(np.transpose([*inside.values()]))
        y[..., *place] = x[..., *points].max(-1)
        index[..., *place] = np.ravel_multi_index(points, x.shape[2:])[x[..., *points].argmax(-1)]
    return [y, index]


def max_pool(*args, **kwargs):
    return max_pool_with_argmax(*args, **kwargs)[0]


@in_either_layout
def avg_pool(x, size, stride=None, padding=0, dilation=1, ceil_mode=False, count_include_pad=True):
    grid, found = windows(x.shape[2:], size, stride or size, padding, dilation, ceil_mode)
    y = np.zeros(x.shape[:2] + grid)
    for place, (inside, padded) in found.items():
        total = sum(x[..., *point].astype(float) for point in inside.values())
        y[..., *place] = total / (padded if count_include_pad else len(inside))
    return y


def im2col(x, size, stride=1, padding=0, dilation=1):
    grid, found = windows(x.shape[2:], size, stride, padding, dilation)
    y = np.zeros((*x.shape[:2], *np.broadcast_to(size, len(grid)), *grid), x.dtype)
    for place, (inside, _) in found.items():
        for offset, point in inside.items():
            y[..., *offset, *place] = x[..., *point]
    return y


def col2im(columns, space, **moves):
    size = columns.shape[2 : 2 + len(space)]
    return adjoint(lambda x: im2col(x, size, **moves), columns, (*columns.shape[:2], *space))


def extract_patches(images, size, **moves):
    x = np.moveaxis(images.reshape(-1, *images.shape[-3:]), -1, 1)
    y = im2col(x, size, **moves).transpose(0, 4, 5, 2, 3, 1)
    return y.reshape(*images.shape[:-3], *y.shape[1:3], -1)


@in_either_layout
def dilation2d(x, kernel, stride=1, padding=0, dilation=1):
    grid, found = windows(x.shape[2:], kernel.shape[1:], stride, padding, dilation)
    y = np.zeros(x.shape[:2] + grid, x.dtype)
    for place, (inside, _) in found.items():
        y[..., *place] = np.max([x[..., *p] + kernel[:, *k] for k, p in inside.items()], 0)
    return y


@in_either_layout
def local_response_norm(x, size=5, alpha=1e-4, beta=0.75, bias=1.0):
    y = np.zeros_like(x)
    for c in range(x.shape[1]):
        around = x[:, max(0, c - (size - 1) // 2) : c + size // 2 + 1]
        y[:, c] = x[:, c] / (bias + alpha / size * np.square(around).sum(1)) ** beta
    return y


def phases(x, block):
    block = np.broadcast_to(block, x.ndim - 2)
    return [x[..., *map(slice, at, [None] * len(at), block)] for at in np.ndindex(*block)]


@in_either_layout
def space_to_depth(x, block, mode="DCR"):
    y = np.stack(phases(x, block), 1 if mode == "DCR" else 2)
    return y.reshape(len(x), y.shape[1] * y.shape[2], *y.shape[3:])


@in_either_layout
def space_to_batch(x, block, padding=0):
    return np.concatenate(phases(np.pad(x, [(0, 0), (0, 0), *pairs(padding, x.shape[2:])]), block))


@in_either_layout
def depth_to_space(x, block, mode="DCR"):
    (block,) = each(x.ndim - 2, block)
    shape = (len(x), x.shape[1] // block.prod(), *(block * x.shape[2:]))
    return adjoint(lambda y: space_to_depth(y, block, mode), x, shape)


@in_either_layout
def batch_to_space(x, block, crop=0):
    (block,) = each(x.ndim - 2, block)
    space = block * x.shape[2:] - pairs(crop, block).sum(1)
    shape = (len(x) // block.prod(), x.shape[1], *space)
    return adjoint(lambda y: space_to_batch(y, block, crop), x, shape)


@in_either_layout
def upsample(x, scale):
    return np.kron(x, np.ones((1, 1, *np.broadcast_to(scale, x.ndim - 2)), x.dtype))


LAST = {"channels_last": True}
BYTES = ints(-128, -128, 5, -7, 127, 0, dtype="int8").reshape(1, 1, 2, 3)

RECORDS = {
    "conv1d": Record(
        conv,
        [
            Case(
                normal(2, 6, 2),
                normal(4, 1, 3),
                normal(4),
                stride=2,
                padding="same",
                groups=2,
                **LAST,
            )
        ],
        [Case(normal(1, 2, 5), normal(1, 2, 2), padding=[(2, 0)], dilation=2)],
    ),
    "conv3d": Record(
        conv, [Case(normal(1, 2, 2, 3, 3), normal(2, 2, 2, 1, 2) / 2, padding="same_lower")]
    ),
    "conv_transpose1d": Record(
        conv_transpose,
        [
            Case(
                normal(2, 3, 2),
                normal(2, 2, 3),
                normal(4),
                stride=2,
                padding="same",
                groups=2,
                **LAST,
            )
        ],
        [
            Case(normal(1, 1, 3), normal(1, 2, 2), stride=3, padding="same_lower"),
            Case(normal(1, 1, 3), normal(1, 1, 2), dilation=2, output_padding=1, padding=1),
        ],
    ),
    "conv_transpose2d": Record(
        conv_transpose,
        [Case(normal(1, 2, 2, 3), normal(2, 3, 3, 2), stride=2, padding=1, output_padding=(1, 0))],
        [Case(normal(0, 2, 2, 2), normal(2, 1, 2, 2))],
    ),
    "conv_transpose3d": Record(
        conv_transpose,
        [
            Case(
                normal(1, 2, 2, 1, 2),
                normal(2, 1, 2, 2, 1),
                padding=[(1, 0), 0, 0],
                dilation=(2, 1, 1),
            )
        ],
    ),
    "max_pool1d": Record(
        max_pool,
        [Case(normal(2, 8, 2), 2, padding=[(1, 1)], dilation=2, stride=3, ceil_mode=True, **LAST)],
        [Case(SPECIAL[None, None], 2, padding="same"), Case(BYTES[0], 2, padding=1)],
    ),
    "max_pool3d": Record(max_pool, [Case(normal(1, 2, 3, 2, 4), 2, padding="same")]),
    "max_pool_with_argmax": Record(
        max_pool_with_argmax,
        [Case(normal(1, 4, 5, 2), (3, 2), stride=2, padding=1, **LAST)],
        [Case(SPECIAL[None, None], 3, stride=1), Case(BYTES, (1, 2), padding=(0, 1))],
    ),
    "avg_pool1d": Record(
        avg_pool,
        [Case(normal(2, 2, 6), 3, stride=2, padding=1, ceil_mode=True)],
        [Case(BYTES[0], 2), Case(normal(1, 1, 5), 2, padding=1, ceil_mode=True)],
    ),
    "avg_pool2d": Record(
        avg_pool,
        [Case(normal(1, 4, 5, 2), 3, stride=2, padding="same", count_include_pad=False, **LAST)],
        [Case(normal(0, 1, 2, 2), 2)],
    ),
    "avg_pool3d": Record(avg_pool, [Case(normal(1, 2, 2, 3, 4), (2, 2, 1), dilation=(1, 2, 1))]),
    "im2col": Record(
        im2col,
        [Case(normal(2, 2, 3, 4), (2, 3), stride=(1, 2), padding=[(0, 1), 1])],
        [Case(BYTES[0], 2, dilation=2)],
    ),
    "col2im": Record(
        col2im,
        [Case(normal(1, 2, 2, 3, 3, 2), (3, 4), stride=(1, 2), padding=[(0, 1), 1])],
        [Case(normal(1, 1, 2, 3), ints(5), dilation=2)],
        takes_sizes=True,
    ),
    "extract_patches": Record(
        extract_patches,
        [Case(normal(2, 3, 4, 2), 2, stride=(1, 2), padding="same")],
        [Case(BYTES[0] > 0, (1, 2))],
    ),
    "dilation2d": Record(
        dilation2d,
        [Case(normal(2, 3, 4, 2), normal(2, 2, 2), padding="same", dilation=(1, 2), **LAST)],
        [Case(BYTES // 2, ints(1, -2, dtype="int8").reshape(1, 1, 2), stride=2)],
    ),
    "local_response_norm": Record(
        local_response_norm,
        [Case(normal(2, 5, 3), 3, alpha=0.8)],
        [Case(normal(1, 2, 2, 5), 4, alpha=2.0, beta=0.5, bias=2.0, **LAST)],
    ),
    "space_to_depth": Record(
        space_to_depth,
        [Case(normal(1, 2, 4, 6), (2, 3))],
        [Case(normal(2, 2, 4, 3), 2, mode="CRD", **LAST), Case(normal(0, 1, 2), 2)],
    ),
    "depth_to_space": Record(
        depth_to_space,
        [Case(normal(1, 2, 1, 8), 2, **LAST)],
        [Case(normal(1, 12, 2, 1), (2, 3), mode="CRD")],
    ),
    "space_to_batch": Record(
        space_to_batch,
        [Case(normal(2, 3, 4, 2), (2, 3), [(1, 0), 1], **LAST)],
        [Case(BYTES, (2, 1))],
    ),
    "batch_to_space": Record(
        batch_to_space,
        [Case(normal(8, 1, 2, 2), 2, [(1, 0), (0, 2)])],
        [Case(normal(3, 2, 2), 3, 1, **LAST)],
    ),
    "upsample": Record(
        upsample,
        [Case(normal(2, 2, 2, 3), (2, 3))],
        [Case(normal(1, 2, 1, 2, 3), 2, **LAST), Case(BYTES, 2)],
    ),
}
