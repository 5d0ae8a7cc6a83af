"""The ops under the names that users type."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from samediff.graph.op import Namespace
from samediff.graph.signature import Name
from samediff.graph.variable import SDVariable
from samediff.ops import (
    activations,
    algebra,
    arithmetic,
    attention,
    batch_normalization,
    bitwise,
    broadcasting,
    casting,
    contractions,
    convolutions,
    counting,
    creation,
    ctc,
    cumulative,
    determinants,
    diagonals,
    distance_losses,
    discrete_distributions,
    distributions,
    elementary,
    factorizations,
    floats,
    fourier,
    gamma,
    gathering,
    gradient_support,
    hyperbolic,
    image_boxes,
    image_colours,
    image_resizing,
    indexing,
    layer_norms,
    layers,
    linalg,
    lists,
    logic,
    losses,
    merging,
    neighbourhoods,
    norms,
    padding,
    partitions,
    pooling,
    rearranging,
    rectifiers,
    recurrent,
    recurrent_cells,
    reductions,
    rounding,
    scattering,
    regularizers,
    shaping,
    solvers,
    sorting,
    space_blocks,
    spectra,
    statistics,
    transposed_convolutions,
    trigonometry,
)
from samediff.ops.control import functions, tracing


class BaseOps(Namespace):
    """The ops that stand directly on a graph, as in ``sd.sum``."""

    all = reductions.reduce_all
    any = reductions.reduce_any
    argmax = reductions.argmax
    argmin = reductions.argmin
    argsort = sorting.argsort
    bincount = counting.bincount
    broadcast_to = shaping.broadcast_to
    cast = casting.cast
    concat = shaping.concat
    count_nonzero = reductions.count_nonzero
    cumprod = cumulative.cumprod
    cumsum = cumulative.cumsum
    dot = norms.dot
    dynamic_partition = partitions.dynamic_partition
    expand_dims = shaping.expand_dims
    flatten = shaping.flatten
    flip = rearranging.flip
    full = creation.full
    gather = indexing.gather
    gather_nd = gathering.gather_nd
    identity = gradient_support.identity
    linspace = creation.linspace
    invert_permutation = sorting.invert_permutation
    max = reductions.reduce_max
    mean = reductions.reduce_mean
    min = reductions.reduce_min
    nonzero = indexing.nonzero
    norm1 = norms.reduce_norm1
    norm2 = reductions.reduce_norm2
    one_hot = creation.one_hot
    ones = creation.ones
    ones_like = broadcasting.ones_like
    rank = shaping.rank_of
    reshape = shaping.reshape
    reverse_sequence = gathering.reverse_sequence
    roll = rearranging.roll
    scatter = scattering.scatter
    scatter_nd = scattering.scatter_nd
    segment_reduce = scattering.segment_reduce
    sequence_mask = creation.sequence_mask
    shape = shaping.shape_of
    size = shaping.size_of
    split = rearranging.split
    norm_max = norms.reduce_norm_max
    ones_like = broadcasting.ones_like
    prod = cumulative.reduce_prod
    repeat = partitions.repeat
    reshape = shaping.reshape
    searchsorted = sorting.searchsorted
    shape = shaping.shape_of
    sort = sorting.sort
    squared_norm = norms.squared_norm
    squeeze = shaping.squeeze
    stack = shaping.stack
    std = statistics.std
    stop_gradient = gradient_support.stop_gradient
    sum = reductions.reduce_sum
    take_along_axis = gathering.take_along_axis
    tile = rearranging.tile
    tensordot = contractions.tensordot
    transpose = shaping.transpose
    unstack = rearranging.unstack
    unique = counting.unique
    variance = statistics.variance
    where = logic.where
    zeros = creation.zeros
    zeros_like = broadcasting.zeros_like

    def while_loop(
        self, cond: Callable[..., Any], body: Callable[..., Any], init: Any, *, name: Name = None
    ) -> list[SDVariable]:
        """Replace the state by ``body(*state)`` for as long as ``cond(*state)`` holds.

        `init` is the list of initial values. Their dtypes are fixed, but their shapes may change.

        >>> sd = SameDiff()
        >>> count, power = sd.while_loop(lambda n, p: p < 100, lambda n, p: [n + 1, p * 3], [0, 1])
        >>> count.eval().item(), power.eval().item()
        (5, 243)
        """
        return tracing.while_loop(self._op_graph, cond, body, init, name)

    def cond(
        self,
        pred: Any,
        if_true: Callable[[], Any],
        if_false: Callable[[], Any],
        *,
        name: Name = None,
    ) -> Any:
        """The variable or list from the branch that `pred` chooses. The other never runs."""
        return tracing.cond(self._op_graph, pred, if_true, if_false, name)

    def scan(
        self,
        body: Callable[..., Any],
        init: Any,
        xs: Any,
        *,
        reverse: bool = False,
        name: Name = None,
    ) -> tuple[Any, Any]:
        """Run ``carry, y = body(carry, x)`` on each row of `xs`. Gives the last carry and all ys.

        `init`, `xs` and `y` are each a variable or a list of them. `init` and `y` may be None.
        With `reverse` the rows are taken from last to first, and each y keeps its row's place.

        >>> sd = SameDiff()
        >>> total, before = sd.scan(lambda total, x: (total + x, total), 0.0, [1.0, 2.0, 3.0])
        >>> total.eval().item(), before.eval().tolist()
        (6.0, [0.0, 1.0, 3.0])
        """
        return tracing.scan(self._op_graph, body, init, xs, reverse, name)

    def arange(
        self,
        start: Any,
        stop: Any = None,
        step: Any = 1,
        dtype: DTypeLike | None = None,
        *,
        name: Name = None,
    ) -> SDVariable:
        """From `start` by `step` to before `stop`, as `np.arange`. Each may be a scalar variable.

        >>> SameDiff().arange(5, 0, -2).eval().tolist()
        [5, 3, 1]
        """
        return creation.arange(self._op_graph, start, stop, step, dtype, name)

    def einsum(self, equation: str, *operands: Any, name: Name = None) -> SDVariable:
        """A sum of products in NumPy's notation, such as ``sd.einsum("bij,bjk->bik", a, b)``."""
        return contractions.einsum.on(self._op_graph)(equation, operands, name=name)

    def vmap(self, fn: Callable[..., Any], xs: Any, *, name: Name = None) -> Any:
        """``fn(*rows)`` for each row of the variables in the list `xs`, as batched ops."""
        return functions.vmap(self._op_graph, fn, xs, name)

    def recompute(self, fn: Callable[..., Any], xs: Any, *, name: Name = None) -> Any:
        """``fn(*xs)``, of which gradients keep only the inputs: they compute the rest again."""
        return functions.recompute(self._op_graph, fn, xs, name)

    def function(self, fn: Callable[..., Any]) -> functions.SubFunction:
        """Make `fn` a sub-function, which is declared once and can be called many times."""
        return functions.SubFunction(self._op_graph, fn)

    def dynamic_stitch(
        self, indices: Sequence[Any], xs: Sequence[Any], *, name: Name = None
    ) -> SDVariable:
        """Merge tensors so that ``result[indices[m][i]] = xs[m][i]``: undo `dynamic_partition`.

        The shape of each `xs[m]` starts with that of `indices[m]`. The result has rows up to the
        largest index. The last slice wins where an index repeats, and rows without one are zero.

        >>> SameDiff().dynamic_stitch([[0, 2], [1]], [[1.0, 3.0], [2.0]]).eval().tolist()
        [1.0, 2.0, 3.0]
        """
        return partitions.dynamic_stitch(self._op_graph, indices, xs, name)


class Math(Namespace):
    """``sd.math``: elementwise functions, and the operators by name."""

    abs = arithmetic.absolute
    acos = trigonometry.acos
    acosh = hyperbolic.acosh
    add = arithmetic.add
    add_n = merging.add_n
    argmax_n = merging.argmax_n
    asin = trigonometry.asin
    asinh = hyperbolic.asinh
    atan = trigonometry.atan
    atan2 = trigonometry.atan2
    atanh = hyperbolic.atanh
    ceil = rounding.ceil
    clip = rounding.clip
    copysign = floats.copysign
    cos = elementary.cos
    cosh = hyperbolic.cosh
    cube = algebra.cube
    digamma = gamma.digamma
    divide = arithmetic.divide
    divide_no_nan = algebra.divide_no_nan
    equal = logic.equal
    erf = elementary.erf
    erfc = elementary.erfc
    exp = elementary.exp
    expm1 = elementary.expm1
    eye = creation.eye
    clip_by_average_norm = norms.clip_by_average_norm
    clip_by_norm = norms.clip_by_norm
    confusion_matrix = counting.confusion_matrix
    cos = elementary.cos
    cosine_distance = norms.cosine_distance
    cosine_similarity = norms.cosine_similarity
    divide = arithmetic.divide
    entropy = statistics.entropy
    equal = logic.equal
    erf = elementary.erf
    euclidean_distance = norms.euclidean_distance
    exp = elementary.exp
    expm1 = elementary.expm1
    first_index = reductions.first_index
    floor = arithmetic.floor
    floor_divide = arithmetic.floor_divide
    fmod = rounding.fmod
    greater = logic.greater
    greater_equal = logic.greater_equal
    hypot = algebra.hypot
    isclose = floats.isclose
    isfinite = floats.isfinite
    isinf = floats.isinf
    hamming_distance = norms.hamming_distance
    is_max = reductions.is_max
    is_non_decreasing = sorting.is_non_decreasing
    is_strictly_increasing = sorting.is_strictly_increasing
    isnan = logic.isnan
    jaccard_distance = norms.jaccard_distance
    last_index = reductions.last_index
    less = logic.less
    less_equal = logic.less_equal
    lgamma = gamma.lgamma
    log = elementary.log
    log1p = elementary.log1p
    log_base = elementary.log_base
    logaddexp = algebra.logaddexp
    logical_and = logic.logical_and
    logical_not = logic.logical_not
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
    list_diff = counting.list_diff
    log = elementary.log
    log1p = elementary.log1p
    logsumexp = statistics.logsumexp
    manhattan_distance = norms.manhattan_distance
    maximum = arithmetic.maximum
    maximum_n = merging.maximum_n
    mean_n = merging.mean_n
    meshgrid = creation.meshgrid
    minimum = arithmetic.minimum
    mod = arithmetic.mod
    moments = statistics.moments
    multiply = arithmetic.multiply
    nan_to_num = floats.nan_to_num
    negative = arithmetic.negative
    normalize_moments = statistics.normalize_moments
    not_equal = logic.not_equal
    polygamma = gamma.polygamma
    pow = arithmetic.power
    reciprocal = algebra.reciprocal
    round = rounding.round_to_even
    rsqrt = algebra.rsqrt
    sign = arithmetic.sign
    sin = elementary.sin
    sinh = hyperbolic.sinh
    sqrt = elementary.sqrt
    square = arithmetic.square
    squared_difference = algebra.squared_difference
    step = rounding.step
    standardize = statistics.standardize
    subtract = arithmetic.subtract
    tan = trigonometry.tan
    tanh = activations.tanh
    trunc = rounding.trunc
    truncate_divide = rounding.truncate_divide


class NN(Namespace):
    """``sd.nn``: activations and layers."""

    crelu = rectifiers.crelu
    dense = layers.dense
    dot_product_attention = attention.dot_product_attention
    elu = rectifiers.elu
    batch_norm = batch_normalization.batch_norm
    dense = layers.dense
    dot_product_attention = layers.dot_product_attention
    dropout = regularizers.dropout
    gelu = activations.gelu
    hard_sigmoid = rectifiers.hard_sigmoid
    hard_swish = rectifiers.hard_swish
    hard_tanh = rectifiers.hard_tanh
    group_norm = layer_norms.group_norm
    instance_norm = layer_norms.instance_norm
    layer_norm = layer_norms.layer_norm
    leaky_relu = rectifiers.leaky_relu
    linear = layers.linear
    log_sigmoid = rectifiers.log_sigmoid
    log_softmax = activations.log_softmax
    mish = rectifiers.mish
    prelu = rectifiers.prelu
    pad = padding.pad
    multi_head_attention = attention.multi_head_attention
    rational_tanh = activations.rational_tanh
    rectified_tanh = rectifiers.rectified_tanh
    relu = activations.relu
    relu6 = rectifiers.relu6
    selu = rectifiers.selu
    rms_norm = layer_norms.rms_norm
    sigmoid = activations.sigmoid
    softmax = activations.softmax
    softplus = activations.softplus
    softsign = activations.softsign
    swish = rectifiers.swish
    tanh = activations.tanh
    top_k = sorting.top_k


class CNN(Namespace):
    """``sd.cnn``: convolution and pooling."""

    avg_pool1d = pooling.avg_pool1d
    avg_pool2d = pooling.avg_pool2d
    avg_pool3d = pooling.avg_pool3d
    batch_to_space = space_blocks.batch_to_space
    col2im = neighbourhoods.col2im
    conv1d = convolutions.conv1d
    conv2d = convolutions.conv2d
    conv3d = convolutions.conv3d
    conv_transpose1d = transposed_convolutions.conv_transpose1d
    conv_transpose2d = transposed_convolutions.conv_transpose2d
    conv_transpose3d = transposed_convolutions.conv_transpose3d
    depth_to_space = space_blocks.depth_to_space
    dilation2d = neighbourhoods.dilation2d
    im2col = neighbourhoods.im2col
    local_response_norm = neighbourhoods.local_response_norm
    max_pool1d = pooling.max_pool1d
    max_pool2d = pooling.max_pool2d
    max_pool3d = pooling.max_pool3d
    max_pool_with_argmax = pooling.max_pool_with_argmax
    space_to_batch = space_blocks.space_to_batch
    space_to_depth = space_blocks.space_to_depth
    upsample = space_blocks.upsample


class RNN(Namespace):
    """``sd.rnn``: recurrent layers."""

    bidirectional_gru = recurrent.bidirectional_gru
    bidirectional_lstm = recurrent.bidirectional_lstm
    gru = recurrent.gru
    gru_cell = recurrent_cells.gru_cell
    lstm = recurrent.lstm
    lstm_cell = recurrent_cells.lstm_cell
    sru = recurrent.sru
    sru_cell = recurrent_cells.sru_cell


class Loss(Namespace):
    """``sd.loss``: losses, each the mean by default."""

    absolute_difference = distance_losses.absolute_difference
    cosine_distance = distance_losses.cosine_distance
    ctc_loss = ctc.ctc_loss
    hinge_loss = distance_losses.hinge_loss
    huber_loss = distance_losses.huber_loss
    kl_divergence = losses.kl_divergence
    l2_loss = distance_losses.l2_loss
    log_loss = losses.log_loss
    log_poisson = losses.log_poisson
    mean_pairwise_squared_error = distance_losses.mean_pairwise_squared_error
    mean_squared_error = losses.mean_squared_error
    sigmoid_cross_entropy = losses.sigmoid_cross_entropy
    softmax_cross_entropy = losses.softmax_cross_entropy
    sparse_softmax_cross_entropy = losses.sparse_softmax_cross_entropy


class Linalg(Namespace):
    """``sd.linalg``: linear algebra."""

    band_part = diagonals.band_part
    cholesky = factorizations.cholesky
    cross = linalg.cross
    det = determinants.det
    diag_embed = diagonals.diag_embed
    diagonal = diagonals.diagonal
    eig = spectra.eig
    eigh = spectra.eigh
    eigvals = spectra.eigvals
    eigvalsh = spectra.eigvalsh
    inv = solvers.inv
    logdet = determinants.logdet
    lstsq = solvers.lstsq
    lu = factorizations.lu
    matmul = linalg.matmul
    matrix_transpose = linalg.matrix_transpose
    pinv = solvers.pinv
    qr = factorizations.qr
    set_diagonal = diagonals.set_diagonal
    slogdet = determinants.slogdet
    solve = solvers.solve
    solve_triangular = solvers.solve_triangular
    svd = spectra.svd
    svdvals = spectra.svdvals
    trace = diagonals.trace
    tri = diagonals.tri
    tril = diagonals.tril
    triu = diagonals.triu


class FFT(Namespace):
    """``sd.fft``: discrete Fourier transforms."""

    fft = fourier.fft
    ifft = fourier.ifft
    irfft = fourier.irfft
    rfft = fourier.rfft


class Random(Namespace):
    """``sd.random``: tensors that are drawn afresh on each call."""

    bernoulli = discrete_distributions.bernoulli
    binomial = discrete_distributions.binomial
    categorical = discrete_distributions.categorical
    exponential = distributions.exponential
    integers = discrete_distributions.integers
    log_normal = distributions.log_normal
    normal = distributions.normal
    truncated_normal = distributions.truncated_normal
    uniform = distributions.uniform


class Image(Namespace):
    """``sd.image``: resizing, cropping, colours and boxes."""

    adjust_contrast = image_colours.adjust_contrast
    adjust_hue = image_colours.adjust_hue
    adjust_saturation = image_colours.adjust_saturation
    crop_and_resize = image_boxes.crop_and_resize
    extract_patches = neighbourhoods.extract_patches
    hsv_to_rgb = image_colours.hsv_to_rgb
    non_max_suppression = image_boxes.non_max_suppression
    resize = image_resizing.resize
    rgb_to_hsv = image_colours.rgb_to_hsv
    rgb_to_yiq = image_colours.rgb_to_yiq
    rgb_to_yuv = image_colours.rgb_to_yuv
    yiq_to_rgb = image_colours.yiq_to_rgb
    yuv_to_rgb = image_colours.yuv_to_rgb
    random_crop = regularizers.random_crop


class Bitwise(Namespace):
    """``sd.bitwise``: ops on the bits of integers."""

    and_ = logic.and_
    hamming_distance = bitwise.hamming_distance
    left_shift = bitwise.left_shift
    not_ = logic.not_
    or_ = logic.or_
    popcount = bitwise.popcount
    right_shift = bitwise.right_shift
    rotate_left = bitwise.rotate_left
    rotate_right = bitwise.rotate_right
    xor = logic.xor


class Lists(Namespace):
    """``sd.lists``: lists of tensors."""

    append = lists.list_append
    get = lists.list_get
    length = lists.list_length
    pop = lists.list_pop
    set = lists.list_set
    stack = lists.list_stack
    unstack = lists.list_unstack

    def empty(
        self,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | None] | None = None,
        *,
        name: Name = None,
    ) -> SDVariable:
        """A list without items. `shape` is what `stack` takes theirs to be while it stays empty."""
        return lists.empty(self._op_graph, dtype, shape, name)
