"""Where the time of each step goes, as a Chrome trace."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from samediff.backends.observing import Observer, observed_by
from samediff.files import replacing
from samediff.settings import as_count
from samediff.training.run import Listener, Run


class _Trace(Observer):
    def __init__(self) -> None:
        self.events: list[dict[str, Any]] = []

    def add(self, name: str, start: float, details: Mapping[str, object]) -> None:
        """Times are in microseconds."""
        span = {"ts": start * 1e6, "dur": (time.perf_counter() - start) * 1e6}
        self.events.append({"name": name, "ph": "X", "pid": 0, "tid": 0, **span, "args": details})

    @contextlib.contextmanager
    def span(self, name: str, details: Mapping[str, object]) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add(name, start, details)


class ProfilingListener(Listener):
    """Traces `steps` steps after the first `skip`, for chrome://tracing or Perfetto.

    It shows the time between steps, planning and compiling, validation, each op that runs on
    NumPy or CuPy, and each stage of native code. A traced stage takes some microseconds longer.
    """

    only_on_first_rank = True

    def __init__(self, path: str | os.PathLike[str], steps: int = 20, skip: int = 1) -> None:
        self._path = path
        self._first = as_count("skip", skip, least=0)
        self._end = self._first + as_count("steps", steps)

    def on_start(self, run: Run) -> None:
        self._trace, self._count, self._since = _Trace(), 0, time.perf_counter()
        self._write()  # A path that will not do shows now.
        self._tracing = run.cleanup.enter_context(contextlib.ExitStack())

    def before_step(self, run: Run) -> None:
        if self._count == self._first:
            self._tracing.callback(self._write)
            self._tracing.enter_context(observed_by(self._trace))
        self._note("data and listeners", {})

    def on_step(self, run: Run) -> None:
        self._note("step", {"step": run.step, "examples": run.examples})
        self._count += 1
        if self._count == self._end:
            self._tracing.close()

    def _note(self, name: str, details: Mapping[str, object]) -> None:
        if self._first <= self._count < self._end:
            self._trace.add(name, self._since, details)
        self._since = time.perf_counter()

    def _write(self) -> None:
        with replacing(self._path) as file:
            file.write(json.dumps({"traceEvents": self._trace.events}).encode())
