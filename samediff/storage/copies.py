"""A model as `pickle` and `copy` take it: what its file would hold, kept in memory."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Mapping

import attrs

from samediff.backends.runner import Runner
from samediff.graph.op import AnyOp
from samediff.storage import models, safetensors
from samediff.training.config import TrainingConfig
from samediff.training.trainer import Trainer


@attrs.frozen
class Snapshot:
    """Flat, so that no graph is too deep for `pickle`.

    Attributes:
        ops, configs: The document only names the user's ops, updaters and schedules. Unpickling
            these imports the modules that define them.
    """

    document: str
    weights: bytes
    ops: Mapping[str, AnyOp]
    configs: list[TrainingConfig | None]

    @classmethod
    def of(cls, runner: Runner, contents: models.Contents) -> Snapshot:
        def take(_: None) -> Snapshot:
            document, writer = models.described(runner, contents)
            safetensors.write(weights := io.BytesIO(), writer.tensors)
            ops = {name: op for name, op in writer.encoder.ops.items() if not op.is_built_in}
            configs = [trainer.config for trainer in contents.trainers]
            return cls(json.dumps(document), weights.getvalue(), ops, configs)

        return runner.lock.reading(take, None)

    def restore(self, runner: Runner, new_trainer: Callable[[], Trainer]) -> models.Contents:
        """Fill the runner's graph, which is empty."""
        document, weights = json.loads(self.document), io.BytesIO(self.weights)
        entries = safetensors.read_header(weights, len(self.weights))
        return models.restore(runner, new_trainer, document, entries, weights, self.ops)
