"""The namespaces of mathematics."""

from samediff.graph.namespace import Namespace
from samediff.ops.arranging import creation
from samediff.ops.elementwise import (
    activations,
    algebra,
    arithmetic,
    bitwise,
    elementary,
    floats,
    gamma,
    hyperbolic,
    logic,
    merging,
    rounding,
    trigonometry,
)
from samediff.ops.matrices import (
    determinants,
    diagonals,
    factorizations,
    fourier,
    linalg,
    solvers,
    spectra,
)
from samediff.ops.reducing import counting, norms, positions, sorting, statistics
from samediff.ops.stochastic import discrete_distributions, distributions


class Math(Namespace, written_as="sd.math"):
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
    clip_by_average_norm = norms.clip_by_average_norm
    clip_by_norm = norms.clip_by_norm
    confusion_matrix = counting.confusion_matrix
    copysign = floats.copysign
    cos = elementary.cos
    cosh = hyperbolic.cosh
    cosine_distance = norms.cosine_distance
    cosine_similarity = norms.cosine_similarity
    cube = algebra.cube
    digamma = gamma.digamma
    divide = arithmetic.divide
    divide_no_nan = algebra.divide_no_nan
    entropy = statistics.entropy
    equal = logic.equal
    erf = elementary.erf
    erfc = elementary.erfc
    euclidean_distance = norms.euclidean_distance
    exp = elementary.exp
    expm1 = elementary.expm1
    eye = creation.eye
    first_index = positions.first_index
    floor = arithmetic.floor
    floor_divide = arithmetic.floor_divide
    fmod = rounding.fmod
    greater = logic.greater
    greater_equal = logic.greater_equal
    hamming_distance = norms.hamming_distance
    hypot = algebra.hypot
    is_max = positions.is_max
    is_non_decreasing = sorting.is_non_decreasing
    is_strictly_increasing = sorting.is_strictly_increasing
    isclose = floats.isclose
    isfinite = floats.isfinite
    isinf = floats.isinf
    isnan = logic.isnan
    jaccard_distance = norms.jaccard_distance
    last_index = positions.last_index
    less = logic.less
    less_equal = logic.less_equal
    lgamma = gamma.lgamma
    list_diff = counting.list_diff
    log = elementary.log
    log1p = elementary.log1p
    log_base = elementary.log_base
    logaddexp = algebra.logaddexp
    logical_and = logic.logical_and
    logical_not = logic.logical_not
    logical_or = logic.logical_or
    logical_xor = logic.logical_xor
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
    standardize = statistics.standardize
    step = rounding.step
    subtract = arithmetic.subtract
    tan = trigonometry.tan
    tanh = activations.tanh
    trunc = rounding.trunc
    truncate_divide = rounding.truncate_divide


class Linalg(Namespace, written_as="sd.linalg"):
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


class FFT(Namespace, written_as="sd.fft"):
    """``sd.fft``: discrete Fourier transforms."""

    fft = fourier.fft
    ifft = fourier.ifft
    irfft = fourier.irfft
    rfft = fourier.rfft


class Random(Namespace, written_as="sd.random"):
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


class Bitwise(Namespace, written_as="sd.bitwise"):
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
