"""A trainer as JSON: its objective, its config, its updaters' state and its last run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import INT64, widened
from samediff.graph.registry import USERS_PREFIX
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType
from samediff.schedules import Schedule  # From here, so that the built-in ones are defined.
from samediff.storage.graphs import GraphReader, GraphWriter
from samediff.storage.values import Json, count, text
from samediff.training.config import TrainingConfig
from samediff.training.history import History
from samediff.training.objective import Objective
from samediff.training.optimizer import Slot
from samediff.training.run import Epoch, Progress
from samediff.training.trainer import Trainer
from samediff.training.tuning import Clock, Knob
from samediff.updaters import Updater

_RECORDS = (TrainingConfig, Updater, Schedule)


def _class_name(kind: type) -> str:
    is_built_in = kind.__module__.partition(".")[0] == "samediff"
    return kind.__name__ if is_built_in else USERS_PREFIX + kind.__name__


def _descendants(kind: type[Any]) -> Iterator[type]:
    yield kind
    for child in kind.__subclasses__():
        yield from _descendants(child)


def _class_named(name: str) -> Any:
    """Among those that this process has defined, the last, as when a notebook's cell runs again."""
    classes = {_class_name(kind): kind for base in _RECORDS for kind in _descendants(base)}
    if name not in classes:
        raise UnsupportedOpError(
            f"it needs the updater or schedule {name.removeprefix(USERS_PREFIX)!r}; "
            "import the code that defines it before loading it"
        )
    return classes[name]


def _encoded(writer: GraphWriter, setting: Any) -> Json:
    if isinstance(setting, tuple):
        return [_encoded(writer, item) for item in setting]
    if not isinstance(setting, _RECORDS):
        return writer.encoder.value(setting)
    if getattr(setting, "__dict__", None):
        raise UnsupportedOpError(
            f"expected {type(setting).__name__} to be an attrs.frozen class, in order to save it"
        )
    fields = {
        f.alias: _encoded(writer, getattr(setting, f.name)) for f in attrs.fields(type(setting))
    }
    return {"class": _class_name(type(setting)), "fields": fields}


def _decoded(reader: GraphReader, setting: Json) -> Any:
    match setting:
        case list():
            return tuple(_decoded(reader, item) for item in setting)
        case {"class": str(name), "fields": dict(fields)}:
            return _class_named(name)(**{k: _decoded(reader, v) for k, v in fields.items()})
    return reader.decoder.value(setting)


def write_trainer(writer: GraphWriter, trainer: Trainer) -> Json:
    def tensor(state: SDVariable | None) -> str:
        assert state is not None
        assert state.stored is not None
        return writer.tensor(state.stored)

    objective, optimizer, progress = trainer.objective, trainer.optimizer, trainer.progress
    slots = [
        {
            "variable": writer.numbers[variable],
            "updater": _class_name(slot.kind),
            "count": tensor(slot.count),
            "state": dict(zip(slot.kind.state_names, map(tensor, slot.tensors), strict=True)),
        }
        for variable, slot in optimizer.slots.items()
        if slot.count is not None
    ]
    return {
        "losses": writer.numbered(objective.losses),
        "variables": None if objective.variables is None else writer.numbered(objective.variables),
        "config": _encoded(writer, trainer.config),
        "steps": trainer.steps,
        "epochs": trainer.epochs,
        "schedule_starts": list(optimizer.tuning.starts.items()),
        "slots": slots,
        "run": progress and _write_progress(writer, progress),
    }


def _write_progress(writer: GraphWriter, progress: Progress) -> Json:
    def curves(named: Mapping[str, list[float]]) -> Json:
        return {name: writer.encoder.value(tuple(values)) for name, values in named.items()}

    history = attrs.asdict(progress.history)
    metrics = history.pop("metrics")
    return {
        "history": curves(history),
        "metrics": curves(metrics),
        "epoch": progress.epoch and attrs.asdict(progress.epoch),
        "best": [[writer.numbers[v], writer.tensor(value)] for v, value in progress.best.items()],
    }


def _epoch(layout: Json, seed: Json, batches: Json, examples: Json, weighted_loss: Json) -> Epoch:
    seed = None if seed is None else count(seed)
    return Epoch(text(layout), seed, count(batches), count(examples), float(weighted_loss))


class TrainerReader:
    """Restores a trainer, but for what `finish` adds once the tensors have been read."""

    def __init__(self, reader: GraphReader, trainer: Trainer, document: Json) -> None:
        self._reader, self._trainer = reader, trainer
        self._best: dict[SDVariable, SDVariable] = {}
        chosen = document["variables"]
        trainer.objective = Objective(
            tuple(reader.numbered(document["losses"])),
            None if chosen is None else tuple(reader.numbered(chosen)),
        )
        trainer.steps, trainer.epochs = count(document["steps"]), count(document["epochs"])
        if document["config"] is not None:
            trainer.config = _decoded(reader, document["config"])
        starts = trainer.optimizer.tuning.starts
        saved = {
            Knob(*knob): Clock(*map(count, clock)) for knob, clock in document["schedule_starts"]
        }
        starts.update({knob: saved[knob] for knob in starts})
        for fields in document["slots"]:
            variable = reader.variables[fields["variable"]]
            trainer.optimizer.slots[variable] = self._slot(variable, fields)
        if document["run"] is not None:
            trainer.progress = self._progress(document["run"])

    def _state(self, like: SDVariable, tensor: str, type: TensorType) -> SDVariable:
        if tensor not in self._reader.holders:
            self._reader.holders[tensor] = [SDVariable(like.graph, type, VariableType.VARIABLE)]
        if (state := self._reader.holders[tensor][0]).type != type:
            raise ValueError(f"two uses of the tensor {tensor}")
        return state

    def _slot(self, variable: SDVariable, fields: Json) -> Slot:
        kind, dtype = _class_named(fields["updater"]), widened(variable.dtype)
        shapes = {n: () if n in kind.scalar_names else variable.sizes for n in kind.state_names}
        tensors = [
            self._state(variable, fields["state"][name], TensorType(dtype, shape))
            for name, shape in shapes.items()
        ]
        return Slot(kind, tensors, self._state(variable, fields["count"], TensorType(INT64, ())))

    def _progress(self, fields: Json) -> Progress:
        def curves(named: Json) -> dict[str, Any]:
            return {k: [*map(float, self._reader.decoder.value(v))] for k, v in named.items()}

        for number, tensor in fields["best"]:
            variable = self._reader.variables[number]
            self._best[variable] = self._state(variable, tensor, variable.type)
        history = History(**curves(fields["history"]), metrics=curves(fields["metrics"]))
        return Progress(history, None if fields["epoch"] is None else _epoch(**fields["epoch"]))

    def finish(self) -> None:
        if self._trainer.progress is not None:
            self._trainer.progress.best = {v: state.value for v, state in self._best.items()}
