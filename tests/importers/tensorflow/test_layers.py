"""TensorFlow's ops for networks, against references in NumPy."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, log_softmax, softmax

from samediff import ModelFormatError, ShapeError, UnsupportedOpError
from tests.importers.tensorflow.support import (
    const,
    import_op,
    load,
    node,
    open_sizes,
    placeholder,
    run_op,
)
from tests.ops.records import cnn
from tests.support import assert_close, normal

IMAGES, ONES = normal(2, 6, 5, 4), [1, 1, 1, 1]
PADDINGS = [
    ({"padding": "SAME"}, "same"),
    ({"padding": "VALID"}, "valid"),
    ({"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 0, 1, 0, 0]}, [(1, 0), (0, 1)]),
]


def convolve(x, filters, **moves):
    return cnn.conv(x, filters.transpose(3, 2, 0, 1), channels_last=True, **moves)


@pytest.mark.parametrize(("attributes", "padding"), PADDINGS)
def test_a_grouped_convolution_and_its_adjoint(attributes, padding):
    filters, attributes = normal(3, 2, 2, 6), {**attributes, "strides": [1, 2, 3, 1]}
    y = run_op("Conv2D", IMAGES, filters, **attributes)
    assert_close(y, convolve(IMAGES, filters, stride=(2, 3), padding=padding, groups=2))
    for shape in (list(IMAGES.shape), np.array(IMAGES.shape, "int32")):
        back = run_op("Conv2DBackpropInput", shape, filters, y, **attributes)
        assert_close(np.vdot(back, IMAGES), np.vdot(y, y))


def test_a_depthwise_convolution_keeps_each_channels_filters_together():
    filters = normal(2, 2, 4, 3)
    moves = {"strides": ONES, "dilations": [1, 2, 1, 1], "padding": "SAME"}
    each = [
        convolve(IMAGES[..., [c]], filters[:, :, [c]], dilation=(2, 1), padding="same")
        for c in range(4)
    ]
    assert_close(
        run_op("DepthwiseConv2dNative", IMAGES, filters, **moves), np.concatenate(each, -1)
    )


def test_channels_first():
    x, filters = normal(1, 2, 4, 3, 5), normal(2, 1, 3, 2, 3)
    y = run_op("Conv3D", x, filters, strides=[1, 1, 2, 1, 1], padding="SAME", data_format="NCDHW")
    assert_close(y, cnn.conv(x, filters.transpose(4, 3, 0, 1, 2), stride=(2, 1, 1), padding="same"))
    biased = run_op("BiasAdd", x, np.array([1.0, 2.0]), data_format="NCHW")
    assert_close(biased - x, np.broadcast_to(np.reshape([1, 2], (2, 1, 1, 1)), x.shape))


@pytest.mark.parametrize(
    ("attributes", "error", "message"),
    [
        ({"strides": [2, 1, 1, 1]}, UnsupportedOpError, "over the batch or channels"),
        ({"strides": [1, 1]}, ModelFormatError, "each axis of NHWC"),
        ({"data_format": "NCHW_VECT_C"}, UnsupportedOpError, "NCHW_VECT_C"),
        ({"explicit_paddings": [0] * 8}, ModelFormatError, "no explicit_paddings"),
    ],
)
def test_refused_windows(attributes, error, message):
    with pytest.raises(error, match=message):
        import_op(
            "MaxPool", IMAGES, ksize=ONES, **{"strides": ONES, "padding": "SAME", **attributes}
        )


@pytest.mark.parametrize("extra", [0, -1])
def test_a_transposed_convolution_to_open_sizes_keeps_its_rank(extra):
    filters = normal(3, 3, 5, 4)
    sd = load(
        placeholder("x", (None, None, None, 4), np.float64),
        *(const("scale", [1, 2, 2, 0]), const("shift", [0, extra, extra, 5]), const("w", filters)),
        node("Shape", "given", "x"),
        node("Mul", "scaled", "given scale"),
        node("AddV2", "shape", "scaled shift"),
        node("Conv2DBackpropInput", "y", "shape w x", strides=[1, 2, 2, 1], padding="SAME"),
    )
    assert sd["y"].shape == (None, None, None, 5)
    y, other = sd["y"].eval({"x": IMAGES}), normal(2, 12 + extra, 10 + extra, 5)
    forward = convolve(other, filters, stride=2, padding="same")
    assert_close(np.vdot(y, other), np.vdot(IMAGES, forward))


def test_a_transposed_convolution_checks_its_sizes():
    inputs = [2, 9, 5, 4], normal(1, 1, 4, 4), IMAGES
    with pytest.raises(ShapeError, match=r"makes of \(9, 5\), got \(6, 5\)"):
        import_op("Conv2DBackpropInput", *inputs, strides=ONES, padding="SAME")


def test_an_average_leaves_the_padding_out():
    row = np.reshape([1.0, 2.0, 6.0], (1, 1, 3, 1))
    y = run_op("AvgPool", row, ksize=[1, 1, 2, 1], strides=ONES, padding="SAME")
    assert y.ravel().tolist() == [1.5, 4, 6]


@pytest.mark.parametrize("counts_batch", [False, True])
def test_a_maximum_is_where_its_index_says(counts_batch):
    moves = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 2, 1], "padding": "SAME"}
    y, index = run_op(
        "MaxPoolWithArgmax", IMAGES, results=2, include_batch_in_index=counts_batch, **moves
    )
    assert_close(y, cnn.max_pool(IMAGES, (3, 2), stride=2, padding="same", channels_last=True))
    assert_close(y[1], (IMAGES if counts_batch else IMAGES[1]).ravel()[index[1]])


def test_blocks_go_to_the_batch_and_back():
    x, borders = np.arange(1, 7).reshape(1, 3, 2), np.array([[1, 0]], "int32")
    y = run_op("SpaceToBatchND", x, [2], borders)
    assert y.tolist() == [[[0, 0], [3, 4]], [[1, 2], [5, 6]]]
    assert run_op("BatchToSpaceND", y, [2], borders).tolist() == x.tolist()
    with pytest.raises(ShapeError, match="crops from 0 up"):
        import_op("BatchToSpaceND", y, [2], [[3, 2]])


def test_batch_norm_moves_its_statistics_by_the_unbiased_variance():
    vectors = [np.full(4, value) for value in (2.0, 1.0, 3.0, 5.0)]
    y, mean, variance = run_op(
        "FusedBatchNormV3", IMAGES, *vectors, results=3, exponential_avg_factor=0.25
    )
    rows = IMAGES.reshape(-1, 4)
    assert_close(y, 2 * (IMAGES - rows.mean(0)) / np.sqrt(rows.var(0) + 1e-4) + 1, 1e-6)
    assert_close(mean, 0.75 * 3 + 0.25 * rows.mean(0))
    assert_close(variance, 0.75 * 5 + 0.25 * rows.var(0, ddof=1))


def test_defaults_are_tensorflows():
    x = np.reshape([-1.0, 2.0], (1, 1, 1, 2))
    assert_close(run_op("LeakyRelu", x).ravel(), [-0.2, 2])
    assert_close(run_op("LRN", x), x / np.sqrt(1 + 5))
    assert run_op("Relu6", np.array([-1, 3, 9])).tolist() == [0, 3, 6]


def test_cross_entropies_give_their_gradients():
    logits, classes = normal(3, 4), np.array([2, 0, 3])
    labels = np.eye(4)[classes]
    for op, given in [("Softmax", labels), ("SparseSoftmax", classes)]:
        loss, slope = run_op(f"{op}CrossEntropyWithLogits", logits, given, results=2)
        assert_close(loss, -(labels * log_softmax(logits, 1)).sum(1))
        assert_close(slope, softmax(logits, 1) - labels)


def test_choosing_among_scores():
    scores = np.array([[1, 3, 3, 0], [1, 3, 3, 0], [9, 0, 0, np.nan], [9, 0, 0, 0]], "float32")
    assert run_op("InTopKV2", scores, [2, 0, 0, 4], 1).tolist() == [True, False, False, False]
    values, indices = run_op("TopKV2", scores[0], 3, results=2)
    assert (values.tolist(), indices.tolist(), indices.dtype) == ([3, 3, 1], [1, 2, 0], "int32")
    assert run_op("NthElement", scores[:2], np.array(1, "int32")).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("op", "order", "forget_bias", "clip"),
    [("BlockLSTM", "icfo", 1, 3), ("BlockLSTMV2", "ifco", 0, np.inf)],
)
def test_block_lstm(op, order, forget_bias, clip):
    x, cell, h = normal(3, 2, 2), 9 * normal(2, 3, seed=1), normal(2, 3, seed=2)
    w, peep, b = normal(5, 12), normal(3, 3, seed=3), normal(12)
    inputs = np.int64(2), x, cell, h, w, *peep, b
    *_, found = run_op(op, *inputs, results=7, use_peephole=True, declarations=[open_sizes])
    for t in range(2):
        gate = dict(zip(order, np.split(np.hstack([x[t], h]) @ w + b, 4, 1), strict=True))
        keep, add = (
            expit(gate["f"] + forget_bias + peep[1] * cell),
            expit(gate["i"] + peep[0] * cell),
        )
        cell = np.clip(keep * cell + add * np.tanh(gate["c"]), -clip, clip)
        h = expit(gate["o"] + peep[2] * cell) * np.tanh(cell)
        assert_close(found[t], h)
    assert not found[2].any()


@pytest.mark.parametrize(("op", "blank"), [("CTCLoss", 3), ("CTCLossV2", 0)])
@pytest.mark.parametrize(("collapses", "merges"), [(False, True), (True, False)])
def test_ctc_loss_sums_over_all_paths(op, blank, collapses, merges):
    logits, indices = normal(4, 1, 4), np.array([[0, 0], [0, 1], [0, 2]])
    settings = {"preprocess_collapse_repeated": collapses, "ctc_merge_repeated": merges}
    loss, slope = run_op(op, logits, indices, [1, 1, 2], [4], results=2, **settings)
    chances, visits = softmax(logits[:, 0], 1), np.zeros((4, 4))
    for path in itertools.product(range(4), repeat=4):
        runs = [c for c, _ in itertools.groupby(path)] if merges else path
        if [c for c in runs if c != blank] == ([1, 2] if collapses else [1, 1, 2]):
            visits[range(4), path] += chances[range(4), path].prod()
    assert_close(loss, -np.log([visits[0].sum()]))
    assert_close(slope[:, 0], chances - visits / visits[0].sum())


def test_ctc_labels_that_outnumber_the_frames():
    inputs = normal(1, 1, 3), np.array([[0, 0], [0, 1]]), [0, 1], [1]
    assert run_op("CTCLoss", *inputs, ignore_longer_outputs_than_inputs=True) == 0
    with pytest.raises(ShapeError, match="no more labels than frames, got 2"):
        run_op("CTCLoss", *inputs)


def test_greedy_decoding():
    logits = np.eye(3, dtype="float32")[[[0, 1], [0, 1], [2, 0], [0, 0]]]
    found = run_op("CTCGreedyDecoder", logits, [4, 2], results=4, merge_repeated=True)
    expected = [[[0, 0], [0, 1], [1, 0]], [0, 0, 1], [2, 2], [[-4], [-2]]]
    assert [result.tolist() for result in found] == expected
