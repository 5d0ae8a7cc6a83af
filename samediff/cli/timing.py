"""`samediff bench`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from samediff.cli import feeds, models, values
from samediff.cli.messages import tell
from samediff.cli.printing import print_json, print_table, type_text
from samediff.errors import ArgumentError, FeedError, OutOfMemoryError, counted, suggest
from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.variable import SDVariable
from samediff.threads import thread_count

PURPOSE = "time a model"
DESCRIPTION = """\
Time loading a model, its first call, which plans and compiles, and later calls.
An input without a feed gets floats from 0 to 1, or ones if it holds no floats.
$SAMEDIFF_NUM_THREADS sets the native back end's threads."""
EXAMPLES = """\
samediff bench model.onnx images.npy
samediff bench bert.onnx --size batch_size=8 --size sequence_length=128
samediff bench frozen.pb --shape x=32,224,224,3 --backend numpy --json
"""
_LEAST_CALLS = 3


def declare(parser: argparse.ArgumentParser) -> None:
    models.declare(parser, runs=True)
    feeds.declare(parser)
    parser.add_argument(
        "--size",
        action="append",
        default=[],
        type=values.named_size,
        dest="sizes",
        metavar="NAME=N",
        help="an open size of the inputs without a feed (default: 1); may be repeated",
    )
    parser.add_argument(
        "--seconds",
        type=values.seconds,
        default=2.0,
        metavar="S",
        help=f"how long to keep calling, for {_LEAST_CALLS} calls at least (default: 2)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, with times in seconds")


def execute(options: argparse.Namespace) -> None:
    shapes = dict(options.shapes)
    if models.format_of(options) == "samediff":
        options.shapes = []  # A saved graph keeps its types, so these only shape its feeds.
    start = time.perf_counter()
    sd = models.load(options)
    loading = time.perf_counter() - start
    outputs = models.outputs_of(sd)
    given = feeds.Feeds.read(sd, outputs, options.feeds)
    if given.unused:  # A misspelled name must not be timed on made-up values.
        given.require_all()
    shaped = {sd[name]: shape for name, shape in shapes.items()}
    made_up = _made_up(given, shaped, dict(options.sizes))
    fed = {variable: given.converted(variable) for variable in given.values} | made_up

    start = time.perf_counter()
    function, arguments = sd.compile(list(fed), outputs), list(fed.values())
    function(*arguments)
    first = time.perf_counter() - start
    times = _times(function, arguments, options.seconds)
    fastest, median, slow = map(float, np.percentile(times, [0, 50, 90]))
    report = {
        "backend": sd.backend,
        "threads": thread_count() if sd.backend == "native" else None,
        "inputs": [_described(v, value, v in made_up) for v, value in fed.items()],
        "load": loading,
        "first_call": first,
        "calls": len(times),
        "fastest": fastest,
        "median": median,
        "percentile_90": slow,
    }
    given.mention_unused()
    (print_json if options.json else _print)(report)


def _made_up(
    given: feeds.Feeds, shapes: Mapping[SDVariable, values.Shape], chosen: Mapping[str, int]
) -> dict[SDVariable, Array]:
    """A named size is the one that was chosen, or else the one that a feed has."""
    wanted = {v: shapes.get(v, v.shape) for v in given.missing}
    labels = [size for shape in wanted.values() for size in shape or () if isinstance(size, str)]
    for name in chosen.keys() - labels:
        raise ArgumentError(
            f"no input without a feed has a size named {name!r}"
            f"{suggest(name, labels) or '; see --shape'}"
        )
    sizes: dict[Any, int] = {}
    for variable in (v for v in given.values if v.type.element is None):
        sizes.update(zip(variable.shape or (), given.converted(variable).shape, strict=False))
    sizes = {name: size for name, size in sizes.items() if isinstance(name, str)} | dict(chosen)

    arrays, random = {}, np.random.default_rng(0)
    guessed: dict[str, None] = {}
    for variable, shape in wanted.items():
        if shape is None or variable.type.element:
            lacking = "a feed" if variable.type.element else "a feed or a --shape"
            raise FeedError(f"expected {lacking} for {variable.name!r}, of type {variable.type}")
        for size in (n for n in shape if not isinstance(n, int) and n not in sizes):
            guessed[f"--size {size}=N" if size else f"--shape {variable.name}=SIZES"] = None
        full = [size if isinstance(size, int) else sizes.get(size, 1) for size in shape]
        try:
            array = random.random(full, "float32") if variable.dtype in FLOATS else np.ones(full)
        except (ValueError, MemoryError) as error:
            raise OutOfMemoryError.because(error) from None
        arrays[variable] = array.astype(variable.dtype, copy=False)
    if guessed:
        tell(f"note: open sizes are taken as 1; set them with {' '.join(guessed)}")
    return arrays


def _times(function: Callable[..., Any], arguments: Sequence[Any], seconds: float) -> list[float]:
    function(*arguments)  # The GPU captures its graph on the second call.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < _LEAST_CALLS:
        function(*arguments)
        times.append(time.perf_counter() - start)
    return times


def _described(variable: SDVariable, value: Any, is_made_up: bool) -> dict[str, Any]:
    type = variable.type.element or variable.type
    shape = value.shape if isinstance(value, np.ndarray) else None
    return {"name": variable.name, "dtype": type.dtype.name, "shape": shape, "made_up": is_made_up}


def _print(report: Mapping[str, Any]) -> None:
    inputs = [
        f"{each['name']} {type_text(each['dtype'], each['shape'])}{', made up' * each['made_up']}"
        for each in report["inputs"]
    ]
    threads = f", {counted(report['threads'], 'thread')}" if report["threads"] else ""
    spread = (
        f"median of {counted(report['calls'], 'call')}; "
        f"fastest {_duration(report['fastest'])}, 90% within {_duration(report['percentile_90'])}"
    )
    print_table(
        [
            ("back end", report["backend"] + threads),
            *(("input", text) for text in inputs),
            ("load", _duration(report["load"])),
            ("first call", _duration(report["first_call"])),
            ("each call", f"{_duration(report['median'])} ({spread})"),
        ]
    )


def _duration(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.4g} {unit}"
