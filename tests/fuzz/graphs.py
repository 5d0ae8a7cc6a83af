"""Random graphs give the same results on each back end, and with rewrites on or off."""

import numpy as np

from samediff import OutOfMemoryError, SameDiffError
from tests.fuzz import guards, runs, steps
from tests.fuzz.comparing import require_agreement, with_tiles_if_finite, without_rewrites
from tests.fuzz.control_steps import control
from tests.fuzz.programs import SIZES, Program
from tests.fuzz.smooth_steps import smooth
from tests.ops.records.common import INTEGER_DTYPES

ENVIRONMENTS = [
    {"SAMEDIFF_NUM_THREADS": threads, "SAMEDIFF_CPU": cpu}
    for threads, cpu in [("2", ""), ("1", "avx2"), ("1", ""), ("2", "avx2"), ("3", "sse4")]
]
MAKERS = [
    *[steps.recorded] * 3,
    *[steps.elementwise, smooth] * 2,
    steps.with_number,
    steps.reduction,
    steps.view,
    steps.product,
    steps.gather_or_scatter,
    steps.shape_arithmetic,
    steps.sliding,
    steps.slope,
    control,
]
NETWORK = [*[steps.sliding] * 4, steps.view, steps.elementwise, smooth, steps.reduction]
FLOATS = ["float32"] * 4 + ["float64"] * 4 + ["float16", "bfloat16"]


def random_program(rng, longest):
    others = rng.choice([*FLOATS, *INTEGER_DTYPES, "bool", "bool"], rng.choice([0, 0, 1, 3]))
    odd, large = [0, 1, *rng.integers(1, 40, 12), rng.integers(5000)], rng.integers(30, 440, 3)
    sizes = [SIZES, odd, odd, [*large, 4]][rng.integers(4)]
    p = Program(rng, [rng.choice(FLOATS), *others], sizes, special=rng.choice([0, 0, 0.4]))
    # A program that draws on few kinds of step goes deeper into each.
    makers = [p.choose(smooth, steps.elementwise), *(maker for maker in MAKERS if p.chance(0.4))]
    makers = NETWORK if p.chance(0.15) else makers
    return p.grow(makers, p.between(1, p.choose(8, 8, longest)))


def check(seed, backend, longest=8):
    p = random_program(np.random.default_rng(seed), longest)
    use = p.choose("values", "values", "gradients", "gradients", "training")
    if use == "training":
        run, run_with_fixed_sizes = runs.training(p), None
    else:
        run, run_with_fixed_sizes = runs.calling(p, with_gradients=use == "gradients")
    edge = p.choose(guards.EDGES) if backend == "native" else None
    plain_backend = p.choose("numpy", "numpy", backend)
    try:
        expected = run("numpy")
    except SameDiffError:
        return "refused"
    with guards.guarded(edge):
        found = {backend: with_tiles_if_finite(run, backend)}
        found[f"{plain_backend} without rewrites"] = with_tiles_if_finite(
            without_rewrites, run, plain_backend, expected
        )
    if run_with_fixed_sizes and p.chance():
        found["numpy with fixed sizes"] = run_with_fixed_sizes(expected)
    on_numpy = [expected, *(found[what] for what in found if what.startswith("numpy"))]
    if any(isinstance(outcome, OutOfMemoryError) for each in on_numpy for outcome in each):
        return "too large for NumPy"  # It holds each intermediate tensor whole.
    took_noise = [
        require_agreement(f"{use} on {what}", outcomes, expected, lambda: run("numpy"))
        for what, outcomes in found.items()
    ]
    if isinstance(expected[0], Exception):
        return "all raised"
    return "agreed within noise" if any(took_noise) else "agreed"


def trial(seed):
    try:
        return check(seed, "native", longest=30)
    except guards.TooLargeError:
        return "too large to guard"
