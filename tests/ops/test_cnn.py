"""Padding, ties and errors of convolution and pooling."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import ArgumentError, ShapeError
from tests.ops.records import cnn
from tests.support import assert_close, normal


@pytest.mark.parametrize(
    ("padding", "expected"),
    [("same", [6, 7]), ("same_lower", [3, 9]), ("valid", [6]), ((2, 0), [1, 6])],
)
def test_convolving_a_row(cpu_sd, padding, expected):
    y = cpu_sd.cnn.conv1d([[[1, 2, 3, 4]]], [[[1, 1, 1]]], stride=2, padding=padding)
    assert y.eval().tolist() == [[expected]]


@pytest.mark.parametrize("window", [1, 4])
def test_one_graph_pads_each_length(cpu_sd, window):
    x, kernel = cpu_sd.placeholder("x", (1, 1, None)), normal(1, 1, window, dtype="float32")
    moves = {"stride": 3, "padding": "same"}
    rounded = {"stride": 3, "padding": window // 2, "ceil_mode": True}
    run = cpu_sd.compile(
        [x],
        [
            cpu_sd.cnn.conv1d(x, kernel, **moves),
            cpu_sd.cnn.max_pool1d(x, window, **moves),
            cpu_sd.cnn.avg_pool1d(x, window, **rounded),
        ],
    )
    for length in range(1, 8):
        row = normal(1, 1, length)
        convolved, largest, mean = run(row)
        assert_close(convolved, cnn.conv(row, kernel, **moves))
        assert_close(largest, cnn.max_pool(row, window, **moves))
        assert_close(mean, cnn.avg_pool(row, window, **rounded))


def test_same_padding_keeps_named_sizes():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", ("n", "h", "w", 2))
    y = sd.cnn.conv2d(x, np.ones((5, 2, 2, 3), "float32"), padding="same", channels_last=True)
    assert y.shape == ("n", "h", "w", 5)


@pytest.mark.parametrize("padding", ["same", "same_lower", [(2, 0), (0, 1)], 1])
def test_a_transposed_convolution_is_the_gradient(cpu_sd, padding):
    x, kernel = cpu_sd.var("x", normal(1, 4, 6, 6)), normal(2, 2, 3, 3)
    moves = {"stride": 2, "padding": padding, "groups": 2}
    seed = cpu_sd.constant("seed", normal(1, 2, 3, 3))
    (slope,) = cpu_sd.gradients(cpu_sd.cnn.conv2d(x, kernel, **moves), [x], seed)
    extra = 0 if isinstance(padding, str) else 1 if padding == 1 else (1, 0)
    y = cpu_sd.cnn.conv_transpose2d(seed, kernel, output_padding=extra, **moves)
    assert_close(y.eval(), slope.eval())


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("space", "kernel_shape", "moves"),
    [
        ((6, 5), (4, 1, 3, 3), {"groups": 4, "padding": 1}),
        ((6, 5), (4, 1, 3, 2), {"groups": 4, "padding": "same", "stride": 2, "dilation": (2, 1)}),
        ((7,), (4, 1, 2), {"groups": 4, "padding": 2, "stride": 3}),
        ((5, 4), (8, 1, 2, 2), {"groups": 4}),
        ((8, 9), (6, 2, 2, 3), {"groups": 2, "padding": 1, "stride": (1, 2)}),
        ((6, 5), (3, 4, 1, 1), {"stride": 2}),
        ((9, 8), (300, 4, 2, 2), {}),  # The images share one packed copy of these filters.
        ((90, 50), (2, 4, 3, 3), {"padding": "same"}),  # Row by row.
    ],
)
def test_each_way_to_convolve(cpu_sd, channels_last, space, kernel_shape, moves):
    shape = (*space, 4) if channels_last else (4, *space)
    x, kernel = cpu_sd.placeholder("x", (None, *shape), "float64"), normal(*kernel_shape)
    w, moves = cpu_sd.var("w", kernel), {**moves, "channels_last": channels_last}
    y = getattr(cpu_sd.cnn, f"conv{len(space)}d")(x, w, **moves)
    run = cpu_sd.compile([x], [y, *cpu_sd.gradients(y * y / 2, [x, w])])
    for batch in (1, 2):
        images, other_images = normal(batch, *shape), normal(batch, *shape, seed=1)
        other_kernel = normal(*kernel_shape, seed=1)
        found, by_images, by_kernel = run(images)
        assert_close(found, cnn.conv(images, kernel, **moves))
        # It is linear in each, so a gradient predicts the change in any direction exactly.
        changes = cnn.conv(other_images, kernel, **moves), cnn.conv(images, other_kernel, **moves)
        assert_close(np.vdot(by_images, other_images), np.vdot(found, changes[0]))
        assert_close(np.vdot(by_kernel, other_kernel), np.vdot(found, changes[1]))


@pytest.mark.parametrize(
    "pool",
    [
        lambda sd, x: sd.cnn.max_pool2d(x, 2),
        lambda sd, x: sd.cnn.max_pool2d(x, 3, stride=2, padding=1),
        lambda sd, x: sd.cnn.max_pool3d(x[None], (1, 2, 2)),
        lambda sd, x: sd.cnn.max_pool_with_argmax(x, 3, padding=1)[0],
        lambda sd, x: sd.cnn.dilation2d(x, np.zeros((1, 2, 2), "float32")),
    ],
)
def test_the_first_maximum_takes_the_gradient(cpu_sd, pool):
    x = cpu_sd.placeholder("x", (1, 1, 2, 2))
    (slope,) = cpu_sd.gradients(pool(cpu_sd, x), [x])
    for values, first in [([1, 7, 7, 7], 1), ([-np.inf] * 4, 0), ([9, 1, np.nan, np.nan], 2)]:
        assert_close(slope.eval({x: np.reshape(values, x.shape)}).ravel(), np.eye(4)[first])


def test_a_window_of_nothing_but_padding(cpu_sd):
    moves = {"padding": 1, "dilation": 2}
    largest, index = cpu_sd.cnn.max_pool_with_argmax([[[3.0]]], 2, **moves)
    mean = cpu_sd.cnn.avg_pool1d([[[3.0]]], 2, count_include_pad=False, **moves)
    assert [v.eval().item() for v in (largest, index, mean)] == [-np.inf, -1, 0]


KERNEL = np.ones((2, 2, 3, 3), "float32")


@pytest.mark.parametrize(
    ("op", "args", "options", "error", "message"),
    [
        ("conv1d", [KERNEL], {}, ShapeError, "1 spatial axes"),
        ("conv2d", [KERNEL], {"padding": "full"}, ArgumentError, "'same_lower', got 'full'"),
        ("conv2d", [KERNEL], {"padding": [(1, -1), 0]}, ArgumentError, "from 0 up"),
        ("conv2d", [KERNEL], {"padding": (1, 1, 1)}, ArgumentError, "2 pairs"),
        ("conv2d", [KERNEL], {"channels_last": True}, ShapeError, "for 4 channels"),
        ("conv2d", [KERNEL], {"dilation": 2}, ShapeError, r"spans \(5, 5\)"),
        ("conv_transpose2d", [KERNEL[:1]], {}, ShapeError, "for 2 channels"),
        ("conv_transpose2d", [KERNEL, [1.0]], {}, ShapeError, "bias of shape"),
        ("conv_transpose2d", [KERNEL], {"output_padding": 1}, ArgumentError, "below the stride"),
        ("conv_transpose2d", [KERNEL], {"padding": 3}, ShapeError, "not empty"),
        ("max_pool2d", [2], {"padding": 2}, ShapeError, "narrower than"),
        ("avg_pool2d", [5], {}, ShapeError, "fits into"),
        ("col2im", [[4]], {}, ShapeError, r"columns of shape \(1, 2, 4, 1\)"),
        ("col2im", [[4, 4]], {}, ShapeError, "space as 1 numbers"),
        ("dilation2d", [KERNEL[0, :1]], {}, ShapeError, r"\(2, height, width\)"),
        ("local_response_norm", [0], {}, ArgumentError, "1 or more for size"),
        ("space_to_depth", [3], {}, ShapeError, "multiple of 3 along axis 2"),
        ("depth_to_space", [2], {}, ShapeError, "multiple of 4 along axis 1"),
        ("depth_to_space", [1], {"mode": "RCD"}, ArgumentError, "among .'DCR', 'CRD'"),
        ("batch_to_space", [1, 3], {}, ShapeError, "a crop within"),
        ("upsample", [0], {}, ArgumentError, "scale as 1 or 2 numbers"),
    ],
)
def test_mistakes_are_found_when_declaring(op, args, options, error, message):
    sd = SameDiff("numpy")
    with pytest.raises(error, match=message):
        getattr(sd.cnn, op)(sd.placeholder("x", (1, 2, 4, 4)), *args, **options)
