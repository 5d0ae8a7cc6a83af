"""Keeping the ranks of a run alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from samediff.backends.runner import Runner
from samediff.distributed.team import Team
from samediff.errors import ArgumentError
from samediff.graph.variable import SDVariable
from samediff.training.run import Listener, Run

if TYPE_CHECKING:
    from samediff.training.trainer import Trainer


def require_alike(team: Team, **settings: object) -> None:
    for name, values in zip(
        settings, zip(*team.gathered([*settings.values()]), strict=True), strict=True
    ):
        if rank := next((i for i, value in enumerate(values) if value != values[0]), 0):
            first, other = values[0], values[rank]
            if isinstance(first, list):
                first, other = next(
                    ((a, b) for a, b in zip(first, other, strict=False) if a != b),
                    (len(first), len(other)),
                )
            raise ArgumentError(
                f"expected the same {name.replace('_', ' ')} on all ranks, "
                f"got {first} on rank 0 and {other} on rank {rank}"
            )


def copy_from_first(team: Team, runner: Runner, variables: Iterable[SDVariable]) -> None:
    for variable in variables:
        own = runner.graph.read(variable)
        team.overwrite_from_first(first := own.copy())
        if team.rank and first.tobytes() != own.tobytes():  # Writing unfolds a constant.
            runner.graph.write(variable, first)


class Agreement(Listener):
    """Starts all ranks from the first one's state, and stops them together. It listens last."""

    def __init__(self, team: Team, runner: Runner, trainer: Trainer) -> None:
        self._team, self._runner, self._trainer = team, runner, trainer

    def align(self) -> None:
        team, keys, slots = self._team, self._runner.keys, self._trainer.optimizer.slots
        # Numbers and index tables are part of the ops, which the script declares alike.
        held = [
            v for v in self._runner.graph.variables if v.stored is not None and v.type.known is None
        ]
        require_alike(
            team,
            variables=[f"{variable.name!r} {variable.type}" for variable in held],
            trainable_variables=[variable.variable_type.value for variable in held],
            training_config=repr(self._trainer.config),
            count_of_steps=self._trainer.steps,
            variables_with_updater_state=[variable.name for variable in slots],
        )
        state = (tensor for slot in slots.values() for tensor in (*slot.tensors, slot.count))
        copy_from_first(team, self._runner, [*held, *(v for v in state if v is not None)])
        generator = keys.generator.bit_generator
        keys.first, keys.steps, generator.state = team.of_first(
            (keys.first, keys.steps, generator.state)
        )

    def align_statistics(self) -> None:
        """Each rank has moved them by its own examples."""
        trained = self._trainer.optimizer.slots
        rest = [variable for variable in self._trainer.state if variable not in trained]
        names = self._team.of_first([variable.name for variable in rest])
        copy_from_first(self._team, self._runner, self._runner.graph.resolve_all(names))

    def _agree(self, run: Run) -> None:
        run.is_stopping = bool(self._team.total(np.array([run.is_stopping], np.int64))[0])

    on_start = before_step = on_step = on_epoch_end = _agree

    def on_end(self, run: Run) -> None:
        self.align()
