"""Event files for TensorBoard."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from samediff.errors import printable
from samediff.extras import require_extra
from samediff.graph.dtypes import Array
from samediff.listeners.reporting import Interval
from samediff.training.run import Run

_BUCKETS = 64


class TensorBoardListener(Interval):
    """Writes the loss, the learning rate and the speed every so many steps.

    After each epoch it adds the history's curves, and with `histograms` the variables' values.
    """

    def __init__(
        self, folder: str | os.PathLike[str], every: int = 10, *, histograms: bool = False
    ) -> None:
        super().__init__(every)
        self._folder, self._has_histograms = os.fspath(folder), histograms
        self._writers = require_extra("tensorboard", "tensorboard.summary.writer.event_file_writer")
        self._event = require_extra("tensorboard", "tensorboard.compat.proto.event_pb2").Event

    def on_start(self, run: Run) -> None:
        self._writer = self._writers.EventFileWriter(self._folder, flush_secs=10)
        run.cleanup.callback(self._writer.close)

    def report(self, run: Run, values: Mapping[str, float]) -> None:
        self._write(run, [{"tag": f"step/{k}", "simple_value": v} for k, v in values.items()])

    def on_epoch_end(self, run: Run) -> None:
        latest = run.history.latest
        self._write(run, [{"tag": f"epoch/{k}", "simple_value": v} for k, v in latest.items()])
        if self._has_histograms:
            held = run.trainer.state
            self._write(run, [{"tag": v.name, "histo": _histogram(v.value)} for v in held])
        self._writer.flush()

    def _write(self, run: Run, values: list[dict[str, Any]]) -> None:
        values = [value | {"tag": printable(value["tag"])} for value in values]
        event = self._event(wall_time=time.time(), step=run.step, summary={"value": values})
        self._writer.add_event(event)


def _histogram(array: Array) -> dict[str, Any]:
    values = array.astype(float).ravel()
    values = values[np.isfinite(values)]
    counts, edges = np.histogram(values, _BUCKETS)
    return {
        "min": edges[0],
        "max": edges[-1],
        "num": values.size,
        "sum": values.sum(),
        "sum_squares": values @ values,
        "bucket_limit": edges[1:],
        "bucket": counts,
    }
