"""The settings of a training run."""

from __future__ import annotations

import attrs

from samediff.errors import UsageError
from samediff.updaters import Updater


@attrs.frozen
class TrainingConfig:
    """How to train. A new config whose updater is of the same class keeps the updater's state."""

    updater: Updater = attrs.field()

    @updater.validator
    def _require_updater(self, _: object, updater: object) -> None:
        if not isinstance(updater, Updater):
            raise UsageError(f"expected an updater, such as Adam(1e-3), got {updater!r}")
