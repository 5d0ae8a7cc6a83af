"""The settings of a training run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import attrs

from samediff.errors import ArgumentError, UsageError, suggest
from samediff.graph.variable import SDVariable
from samediff.settings import checked_by, count
from samediff.tunables import Tunable, as_tunable, tunable
from samediff.updaters import Updater

OPTIONAL_SETTINGS = ("l1", "l2", "weight_decay", "clip_value")
"""A step has ops for each of these only if it is not 0."""
_PER_VARIABLE = ("updater", "learning_rate", *OPTIONAL_SETTINGS)

Overrides: TypeAlias = tuple[tuple[str, tuple[tuple[str, Any], ...]], ...]


def _as_updater(_: str, updater: object) -> Updater:
    if not isinstance(updater, Updater):
        raise UsageError(f"expected an updater, such as Adam(1e-3), got {updater!r}")
    return updater


def _as_overrides(what: str, given: Any) -> Overrides:
    def checked(name: str, value: Any) -> tuple[str, Any]:
        if name not in _PER_VARIABLE:
            raise ArgumentError(
                f"expected settings among {', '.join(_PER_VARIABLE)} in {what}, "
                f"got {name!r}{suggest(str(name), _PER_VARIABLE)}"
            )
        return name, (_as_updater if name == "updater" else as_tunable)(name, value)

    pairs = given.items() if isinstance(given, Mapping) else given
    if not isinstance(given, Mapping | tuple) or not all(
        isinstance(key, str | SDVariable) and key != "" and isinstance(settings, Mapping | tuple)
        for key, settings in pairs
    ):
        raise ArgumentError(
            f'expected {what} in the form {{"*/bias": {{"weight_decay": 0}}}}, got {given!r}'
        )
    return tuple(
        (
            key if isinstance(key, str) else key.name,
            tuple(checked(*item) for item in dict(settings).items()),
        )
        for key, settings in pairs
    )


@attrs.frozen
class TrainingConfig:
    """How to train. A new config whose updater is of the same class keeps the updater's state.

    A gradient is clipped, then gains its penalties, and then goes to the updater.

    Attributes:
        l1, l2: Add ``l1 * sign(w) + l2 * w`` to the gradient.
        weight_decay: Subtract ``learning_rate * weight_decay * w`` too. None leaves it to AdamW.
        clip_value: The largest size of an element of a gradient.
        clip_norm: The largest Euclidean norm of all gradients together.
        accumulation_steps: How many batches `fit` takes as one, for each update.
        per_variable: Other settings for a variable, a name scope or a glob. Later entries win.
    """

    updater: Updater = checked_by(_as_updater)
    l1: Tunable | None = tunable(None)
    l2: Tunable | None = tunable(None)
    weight_decay: Tunable | None = tunable(None)
    clip_value: Tunable | None = tunable(None)
    clip_norm: Tunable | None = tunable(None)
    accumulation_steps: int = count(1)
    per_variable: Any = checked_by(_as_overrides, default=())

    @property
    def layers(self) -> dict[str, dict[str, Any]]:
        """The settings that are given, by pattern. That of the config's own is empty."""
        own = {name: getattr(self, name) for name in ("updater", *OPTIONAL_SETTINGS, "clip_norm")}
        given = {name: value for name, value in own.items() if value is not None}
        return {"": given} | {pattern: dict(settings) for pattern, settings in self.per_variable}
