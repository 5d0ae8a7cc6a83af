"""The network and image ops against TensorFlow's own kernels, over their attributes."""

import inspect
from itertools import product

import numpy as np
import pytest

from tests.importers.tensorflow.support import DECLARATIONS, as_array, import_op, open_sizes, run_op

tf = pytest.importorskip("tensorflow")

RANDOM = np.random.default_rng(0)
BOTH, PADDINGS = (False, True), ("SAME", "VALID")
EXPLICIT = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]}
ALL_PADDINGS = [{"padding": "SAME"}, {"padding": "VALID"}, EXPLICIT]
ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def normal(*shape):
    return RANDOM.standard_normal(shape, "float32")


def uniform(*shape):
    return np.asarray(RANDOM.random(shape, "float32"))


def ints(*values, dtype="int32"):
    return np.array(values, dtype)


def in_tensorflow(op, inputs, attributes):
    function = getattr(tf.raw_ops, op)
    names = list(inspect.signature(function).parameters)[: len(inputs)]
    results = function(**dict(zip(names, inputs, strict=True)), **attributes)
    return list(results) if isinstance(results, tuple | list) else [results]


def compare(op, *inputs, results=None, by=(), tolerance=2e-5, **attributes):
    """The results, and the gradients of the first one's summed cubes `by` those inputs."""
    tensors = [tf.constant(as_array(value)) for value in inputs]
    with tf.GradientTape() as tape:
        tape.watch([tensors[i] for i in by])
        expected = in_tensorflow(op, tensors, attributes)[:results]
        loss = tf.reduce_sum(expected[0] ** 3) if by else None
    for declared in DECLARATIONS:
        found = run_op(op, *inputs, results=len(expected), declarations=[declared], **attributes)
        for got, want in zip(found, expected, strict=True):
            np.testing.assert_allclose(got, want.numpy(), tolerance, tolerance, strict=True)
    if by:
        sd, feeds = import_op(op, *inputs, declared=open_sizes, **attributes)
        ours = sd.gradients(sd["y"] ** 3, [f"x{i}" for i in by])
        for got, want in zip(ours, tape.gradient(loss, [tensors[i] for i in by]), strict=True):
            scale = np.abs(want).max()
            np.testing.assert_allclose(got.eval(feeds), want, 0, 5 * tolerance * scale)


def compare_layouts(op, *inputs, images=(0,), **attributes):
    """On a CPU TensorFlow has few kernels for channels first, so those get its results moved."""
    compare(op, *inputs, **attributes)
    attributes.pop("by", None)
    want = in_tensorflow(op, [*map(as_array, inputs)], attributes)[0].numpy()
    order = [0, want.ndim - 1, *range(1, want.ndim - 1)]

    def moved(value):
        if isinstance(value, np.ndarray):
            return value.transpose(order)
        return np.reshape(value, (want.ndim, -1))[order].ravel().tolist()

    inputs = [moved(value) if i in images else value for i, value in enumerate(inputs)]
    attributes = {k: moved(v) if isinstance(v, list) else v for k, v in attributes.items()}
    attributes["data_format"] = "NCHW" if want.ndim == 4 else "NCDHW"
    got = run_op(op, *inputs, declarations=[open_sizes], **attributes)
    np.testing.assert_allclose(got, moved(want), 2e-5, 2e-5, strict=True)


SLIDINGS = [
    {"strides": [1, s, s, 1], "dilations": [1, d, 1, 1], **padding}
    for (s, d), padding in product([(1, 1), (2, 1), (4, 1), (1, 2)], ALL_PADDINGS)
]


@pytest.mark.parametrize("sliding", SLIDINGS)
def test_convolutions(sliding):
    x, by = normal(2, 8, 7, 4), (0, 1) if sliding["dilations"][1] == 1 else ()
    compare_layouts("Conv2D", x, normal(3, 3, 4, 5), by=by, **sliding)
    compare_layouts("Conv2D", x, normal(2, 3, 2, 6), **sliding)
    if by:  # TensorFlow's own kernel ignores a depthwise dilation.
        compare_layouts("DepthwiseConv2dNative", x, normal(3, 3, 4, 1), by=by, **sliding)
        compare_layouts("DepthwiseConv2dNative", x, normal(2, 3, 4, 2), by=by, **sliding)


@pytest.mark.parametrize("sliding", SLIDINGS[:9])
@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
def test_transposed_convolutions(op, sliding):
    x, filters = normal(2, 8, 7, 4), normal(3, 3, 4, 2)
    y = in_tensorflow(op, [x, filters], sliding)[0].numpy()
    inputs = list(x.shape), filters, y
    compare_layouts(f"{op}BackpropInput", *inputs, images=(0, 2), by=(1, 2), **sliding)
    compare(f"{op}BackpropInput", ints(*x.shape), filters, y, by=(1, 2), **sliding)


@pytest.mark.parametrize("padding", PADDINGS)
def test_convolutions_in_three_dimensions(padding):
    x, filters = normal(2, 5, 6, 4, 3), normal(2, 3, 3, 3, 2)
    sliding = {"strides": [1, 2, 1, 2, 1], "padding": padding}
    compare_layouts("Conv3D", x, filters, by=(0, 1), **sliding)
    y = in_tensorflow("Conv3D", [x, filters], sliding)[0].numpy()
    compare_layouts("Conv3DBackpropInputV2", list(x.shape), filters, y, images=(0, 2), **sliding)
    compare("Conv", x, filters, **sliding)
    compare("Conv", x, filters[0], strides=[1, 1, 2, 1], padding=padding, batch_dims=2)


@pytest.mark.parametrize(("padding", "stride"), [*product(PADDINGS, [1, 2, 4])])
def test_pools_and_patches(padding, stride):
    x, volume = normal(2, 8, 7, 4), normal(2, 5, 6, 4, 3)
    flat = {"strides": [1, stride, 2, 1], "padding": padding}
    deep = {"strides": [1, stride, 1, 2, 1], "padding": padding}
    for op in ("MaxPool", "AvgPool"):
        compare_layouts(op, x, ksize=[1, 3, 2, 1], by=[0], **flat)
        compare_layouts(f"{op}3D", volume, ksize=[1, 3, 2, 3, 1], by=[0], **deep)
    compare("MaxPoolV2", x, [1, 3, 2, 1], ints(1, stride, 2, 1), padding=padding)
    for counts in BOTH:
        compare("MaxPoolWithArgmax", x, ksize=[1, 3, 2, 1], include_batch_in_index=counts, **flat)
    compare("Dilation2D", x, normal(3, 2, 4), rates=[1, 2, 1, 1], by=(0, 1), **flat)
    compare("ExtractImagePatches", x, ksizes=[1, 2, 3, 1], rates=[1, 2, 1, 1], **flat)
    compare("ExtractVolumePatches", volume, ksizes=[1, 2, 3, 2, 1], **deep)


def test_max_pools_with_explicit_padding_and_over_channels():
    x, along_channels = normal(2, 8, 7, 4), [1, 1, 1, 2]
    compare_layouts("MaxPool", x, ksize=[1, 2, 3, 1], strides=[1, 2, 1, 1], by=[0], **EXPLICIT)
    compare("MaxPool", x, ksize=along_channels, strides=along_channels, padding="VALID")


def test_blocks():
    compare_layouts("SpaceToDepth", normal(2, 4, 6, 3), block_size=2, by=[0])
    compare_layouts("DepthToSpace", normal(2, 2, 3, 8), block_size=2, by=[0])
    borders = [[1, 2], [0, 3]]
    for given in (borders, ints(*borders), ints(*borders, dtype="int64")):
        compare("SpaceToBatchND", normal(2, 3, 6, 2, 2), [2, 3], given, by=[0])
        compare("BatchToSpaceND", normal(12, 3, 2), [2, 3], given, by=[0])
        compare("SpaceToBatch", normal(2, 3, 5, 2), given, block_size=2)
        compare("BatchToSpace", normal(8, 3, 4, 2), given, block_size=2)


@pytest.mark.parametrize(("is_training", "factor"), [*product(BOTH, [1.0, 0.25])])
def test_batch_norm(is_training, factor):
    vectors = normal(4), normal(4), normal(4), uniform(4)
    settings = {"is_training": is_training, "exponential_avg_factor": factor, "results": 3}
    x = normal(2, 4, 3, 4)
    compare("FusedBatchNorm", x, *vectors, by=(0, 1, 2), **settings)
    compare("FusedBatchNormV2", x.astype("float16"), *vectors, tolerance=4e-3, **settings)
    compare("FusedBatchNormV3", x, *vectors, data_format="NCHW", epsilon=0.1, **settings)
    compare("FusedBatchNormV3", x[None], *vectors, data_format="NDHWC", **settings)


def test_layers():
    x = 4 * normal(2, 3, 4, 7)
    for op in (
        "Relu",
        "Relu6",
        "LeakyRelu",
        "Elu",
        "Selu",
        "Softplus",
        "Softsign",
        "L2Loss",
        "LRN",
    ):
        compare(op, x, by=[0])
    for op in ("Relu", "Relu6"):
        compare(op, x.astype("int32"))
    compare("LRN", x, depth_radius=1, bias=2.0, alpha=0.3, beta=0.75, by=[0])
    compare_layouts("BiasAdd", x, normal(7), by=(0, 1))
    compare("BiasAdd", x[0], normal(4), data_format="NCHW")
    labels = RANDOM.dirichlet(np.ones(7), 4).astype("float32")
    compare("SoftmaxCrossEntropyWithLogits", x[0, 0], labels, by=(0, 1))
    compare("SoftmaxCrossEntropyWithLogits", x[0, 0], labels[:1])
    compare("SparseSoftmaxCrossEntropyWithLogits", x[0, 0], ints(6, 0, 3, 3), by=[0])


def test_choosing_among_scores():
    x = RANDOM.integers(0, 4, (6, 7)).astype("float32")
    compare("TopKV2", x, 3, by=[0])
    compare("TopKV2", x, np.array(0, "int64"), index_type=np.int64)
    for reverse in BOTH:
        compare("NthElement", normal(2, 3, 5), np.array(3, "int32"), reverse=reverse, by=[0])
    x[4, 2], x[5, 1] = np.inf, np.nan
    compare("InTopKV2", x, ints(0, 7, -1, 3, 2, 1), 2)
    compare("InTopK", x[:4], ints(1, 2, 3, 4), k=3)


@pytest.mark.parametrize(("peeps", "clip"), [*product(BOTH, [-1.0, 0.4])])
def test_block_cells(peeps, clip):
    x, state = normal(4, 2, 5), (normal(2, 3), normal(2, 3))
    weights = normal(8, 12), normal(3), normal(3), normal(3), normal(12)
    settings = {"use_peephole": peeps, "cell_clip": clip}
    compare("LSTMBlockCell", x[0], *state, *weights, **settings)
    compare("BlockLSTM", np.int64(4), x, *state, *weights, forget_bias=0.5, **settings)
    compare("BlockLSTMV2", np.array(4), x, *state, *weights, **settings)
    compare("GRUBlockCell", x[0], state[0], normal(8, 6), normal(8, 3), normal(6), normal(3))


@pytest.mark.parametrize(("collapses", "merges"), [*product(BOTH, BOTH)])
def test_ctc_loss(collapses, merges):
    indices = ints([0, 0], [0, 1], [0, 2], [1, 0], [2, 0], [2, 1], [2, 2], [3, 0], dtype="int64")
    inputs = normal(6, 4, 5), indices, ints(1, 1, 3, 3, 2, 1, 2, 1), ints(6, 3, 2, 0)
    settings = {"preprocess_collapse_repeated": collapses, "ctc_merge_repeated": merges}
    settings["ignore_longer_outputs_than_inputs"] = True
    compare("CTCLoss", *inputs, by=[0], **settings)


@pytest.mark.parametrize(("merges", "blank"), [*product(BOTH, [-1, 0])])
def test_ctc_greedy_decoder(merges, blank):
    inputs = normal(9, 3, 3), ints(9, 0, 5)
    compare("CTCGreedyDecoder", *inputs, merge_repeated=merges, blank_index=blank)


@pytest.mark.parametrize("size", [[3, 20], [1, 7], [28, 1], [26, 41]])
@pytest.mark.parametrize("shape", [(2, 14, 9, 3), (1, 1, 2, 1)])
def test_resizing(shape, size):
    x = normal(*shape)
    for alignment in ALIGNMENTS:
        compare("ResizeNearestNeighbor", x, size, by=[0], **alignment)
        compare("ResizeBilinear", x, ints(*size), by=[0], **alignment)
        compare("ResizeBicubic", x, size, by=[0], **alignment)
    for aligns in BOTH:
        compare("ResizeArea", (10 * x).astype("int8"), size, align_corners=aligns, tolerance=1e-4)


@pytest.mark.parametrize("antialias", BOTH)
@pytest.mark.parametrize(
    "kernel",
    [
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    ],
)
def test_scale_and_translate(kernel, antialias):
    x, settings = normal(2, 14, 9, 3), {"kernel_type": kernel, "antialias": antialias}
    compare("ScaleAndTranslate", x, [5, 20], [5 / 14, 20 / 9], [0.0, 0.0], by=[0], **settings)
    compare("ScaleAndTranslate", x, [7, 9], uniform(2) + 0.4, 2 * normal(2), **settings)


def test_colours_and_crops():
    x = uniform(2, 6, 5, 3)
    for op in ("RGBToHSV", "HSVToRGB"):
        compare(op, x)
    for op, amount in product(["AdjustContrastv2", "AdjustHue", "AdjustSaturation"], [0.3, 1.8]):
        compare(op, x, amount)
    boxes, images = 1.4 * uniform(5, 4) - 0.2, ints(1, 0, 0, 1, 1)
    compare("CropAndResize", x, boxes, images, [4, 3], by=(0, 1), extrapolation_value=2.0)
    compare("CropAndResize", (255 * x).astype("uint8"), boxes, images, [1, 5], method="nearest")


def some_boxes(*shape):
    corners = uniform(*shape, 2) - 0.2
    return np.concatenate([corners, corners + 0.6 * uniform(*shape, 2)], -1)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_drawing_boxes(channels):
    x, boxes = uniform(2, 19, 23, channels), some_boxes(2, 12)
    compare("DrawBoundingBoxes", x, boxes)
    compare("DrawBoundingBoxes", x, boxes[:, :0])
    compare("DrawBoundingBoxesV2", x, boxes, uniform(3, 4))
    compare("DrawBoundingBoxesV2", x, boxes, uniform(0, 4))


@pytest.mark.parametrize("count", [0, 5, np.array(50, "int32")])
def test_suppression(count):
    boxes, scores = some_boxes(40), uniform(40)
    compare("NonMaxSuppression", boxes, scores, count, iou_threshold=0.2)
    compare("NonMaxSuppressionV2", boxes, scores, count, uniform())
    compare("NonMaxSuppressionV3", boxes, scores, count, 0.2, 0.3)
    compare("NonMaxSuppressionWithOverlaps", uniform(40, 40), scores, count, 0.8, 0.3)
    for pads in BOTH:
        inputs = boxes, scores, count, 0.2, 0.3
        compare("NonMaxSuppressionV4", *inputs, pad_to_max_output_size=pads)
        compare("NonMaxSuppressionV5", *inputs, 0.0, pad_to_max_output_size=pads)
        compare("NonMaxSuppressionV5", *inputs, 0.25, pad_to_max_output_size=pads)
    compare("NonMaxSuppressionV5", boxes[:0], scores[:0], count, 0.2, 0.3, 0.25)


@pytest.mark.parametrize(("sets", "pads", "count"), [*product([1, 3], BOTH, [5, 20])])
def test_combined_suppression(sets, pads, count):
    inputs = some_boxes(2, 12, sets), uniform(2, 12, 3), 4, count, 0.1, 0.6
    compare("CombinedNonMaxSuppression", *inputs, pad_per_class=pads, clip_boxes=pads)
