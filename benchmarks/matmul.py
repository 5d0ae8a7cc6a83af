"""Time matrix products beside OpenBLAS, on the host's vectors and with both held to AVX2."""

import sys

import numpy as np

from benchmarks.harness import Result, in_process, median_ms, print_result, report, summarize

SHAPES = [(128, 784, 512), (512, 512, 512), (777, 1001, 333), (2048, 2048, 2048)]
LEVELS = {"host": {}, "avx2": {"SAMEDIFF_CPU": "avx2", "OPENBLAS_CORETYPE": "Haswell"}}


def measure(engine: str, dtype: str, *sizes: str) -> Result:
    rng, (m, k, n) = np.random.default_rng(0), map(int, sizes)
    a, b = rng.standard_normal((m, k), dtype), rng.standard_normal((k, n), dtype)
    multiply = np.matmul
    if engine == "samediff":
        from samediff import SameDiff  # noqa: PLC0415 - a process imports only its engine

        sd = SameDiff(dtype=dtype)
        left, right = sd.placeholder("a", a.shape), sd.placeholder("b", b.shape)
        multiply = sd.compile([left, right], [left @ right])
    corner = np.ravel(multiply(a, b))[-100:].tolist()
    return {"ms": median_ms(lambda: multiply(a, b), 0.6), "values": corner}


def agree(run: Result, reference: Result) -> bool:
    return bool(np.allclose(run["values"], reference["values"], atol=1e-3))


def main() -> None:
    for level, environment in LEVELS.items():
        for dtype in ("float32", "float64"):
            ratios = []
            for shape in SHAPES:
                runs = {
                    e: in_process("benchmarks.matmul", e, dtype, *map(str, shape), **environment)
                    for e in ("numpy", "samediff")
                }
                ratios.append(report(f"{level} {dtype} {shape}", runs, agree))
            summarize(ratios)


if __name__ == "__main__":
    if sys.argv[1:]:
        print_result(measure(*sys.argv[1:]))
    else:
        main()
