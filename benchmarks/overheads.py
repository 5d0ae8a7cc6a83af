"""Time all but the arithmetic: importing, compiling, binding new sizes, and calling."""

# ruff: noqa: PLC0415 - the import is among the things timed

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _first_loop_gradient(trips: int) -> float:
    import numpy as np

    from samediff import SameDiff

    sd = SameDiff()
    x = sd.placeholder("x", (4,))
    end, _ = sd.scan(lambda v, _: (sd.nn.tanh(v * x), None), x, np.arange(trips))
    run = sd.compile([x], sd.gradients(end, [x]))
    return _seconds(lambda: run(np.ones(4))) - _seconds(lambda: run(np.ones(4)))


def measure() -> dict[str, float]:
    """In seconds. The process must be a new one."""
    figures = {"import samediff, with NumPy": _seconds(lambda: __import__("samediff"))}

    import numpy as np

    from benchmarks.engines import samediff_model
    from benchmarks.harness import median_ms
    from benchmarks.workloads import build
    from samediff import SameDiff

    work, start = build("mlp-small"), time.perf_counter()
    model = samediff_model(work)
    model.fit_batch(work.batch)
    figures["declaring mlp-small, and its first step"] = time.perf_counter() - start

    data = {name: np.concatenate([array] * 200) for name, array in work.batch.items()}
    batches = [{name: array[:size] for name, array in data.items()} for size in range(33, 133)]
    steps = [_seconds(lambda batch=batch: model.fit_batch(batch)) for batch in batches]
    figures["its step at a new batch size, median"] = float(np.median(steps))
    figures["its step at a new batch size, worst of 100"] = max(steps)
    fit = partial(model.fit, data, progress_bar=False)
    figures["its step by fit_batch"] = median_ms(lambda: model.fit_batch(work.batch)) / 1e3
    figures["its step within fit"] = median_ms(fit) / 1e3 / 200

    sd, value = SameDiff(), np.ones(4, "float32")
    x = sd.placeholder("x", (None,))
    y, feeds = x * 2 + 1, {"x": value}
    run = sd.compile([x], [y])
    figures["a compiled call on a tiny graph"] = median_ms(lambda: run(value)) / 1e3
    figures["output on it"] = median_ms(lambda: sd.output(feeds, [y])) / 1e3

    _first_loop_gradient(10)  # Its kernels are the same for any length.
    for trips in (100, 100_000):
        figures[f"planning the gradient of a scan of {trips:,} rows"] = _first_loop_gradient(trips)
    return figures


def main() -> None:
    from benchmarks.harness import in_process

    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (
            in_process("benchmarks.overheads", "--once", SAMEDIFF_CACHE_DIR=cache) for _ in range(2)
        )
    if not cold or not warm:
        sys.exit(1)
    print(f"{'in ms':52}{'cold cache':>12}{'warm cache':>12}")
    for name in cold:
        print(f"{name:52}{cold[name] * 1e3:12.4g}{warm[name] * 1e3:12.4g}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--once"]:
        print(json.dumps(measure()))
    else:
        main()
