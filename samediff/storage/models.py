"""Saving and loading all that a model consists of."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO

import attrs

from samediff.backends.runner import Runner
from samediff.backends.seeding import Keys
from samediff.errors import GraphError, ModelFormatError
from samediff.graph.collector import postponing_full_collections
from samediff.graph.dtypes import FLOATS, LIST
from samediff.graph.keys import MOST_SMALL_ELEMENTS
from samediff.graph.op import AnyOp
from samediff.graph.variable import SDVariable
from samediff.storage import archive, safetensors
from samediff.storage.graphs import GraphReader, GraphWriter
from samediff.storage.trainers import TrainerReader, write_trainer
from samediff.storage.values import Json, count, dtype_named
from samediff.training.trainer import Trainer


@attrs.frozen
class Contents:
    """The first trainer is the default one."""

    outputs: list[SDVariable]
    trainers: list[Trainer]


def save(path: str | os.PathLike[str], runner: Runner, contents: Contents) -> None:
    def write(_: None) -> None:
        document, writer = described(runner, contents)
        archive.write(path, document, writer.tensors)

    runner.lock.reading(write, None)  # No step on another thread comes in between.


@postponing_full_collections()
def described(runner: Runner, contents: Contents) -> tuple[Json, GraphWriter]:
    """The document, and the writer that holds the tensors and ops which it names."""
    graph = runner.graph
    if graph.current is not graph:
        raise GraphError("expected save to be called outside all bodies")
    writer = GraphWriter(graph)
    trainers = [write_trainer(writer, trainer) for trainer in contents.trainers]
    document = {
        "dtype": graph.default_float.name,
        "graph": writer.document(),
        "outputs": writer.numbered(contents.outputs),
        "trainers": trainers,
        "random": _random_state(runner.keys),
    }
    return document, writer


@postponing_full_collections()
def load(
    path: str | os.PathLike[str], runner: Runner, new_trainer: Callable[[], Trainer]
) -> Contents:
    with archive.opened(path) as (document, entries, weights):
        return restore(runner, new_trainer, document, entries, weights)


def restore(
    runner: Runner,
    new_trainer: Callable[[], Trainer],
    document: Json,
    entries: Sequence[safetensors.Entry],
    weights: IO[bytes],
    ops: Mapping[str, AnyOp] | None = None,
) -> Contents:
    """Fill the runner's graph, which is empty. `ops` go before those of the registry."""
    graph = runner.graph
    graph.default_float = dtype_named(document["dtype"])
    FLOATS.require(graph.default_float)
    reader = GraphReader(graph, document["graph"], ops or {})
    trainers = [new_trainer() for _ in document["trainers"]]
    if not trainers:
        raise ModelFormatError("it lacks the default trainer")
    readers = [
        TrainerReader(reader, *pair) for pair in zip(trainers, document["trainers"], strict=True)
    ]
    _read_tensors(runner, reader.holders, entries, weights)
    for trainer in readers:
        trainer.finish()
    _restore_random_state(runner.keys, document["random"])
    return Contents(reader.numbered(document["outputs"]), trainers)


def _read_tensors(
    runner: Runner,
    holders: Mapping[str, Sequence[SDVariable]],
    entries: Sequence[safetensors.Entry],
    file: IO[bytes],
) -> None:
    graph, backend = runner.graph, runner.backend
    if holders.keys() != {entry.name for entry in entries}:
        raise ModelFormatError("its tensors are not those that its graph names")
    for entry in entries:
        variables = holders[entry.name]
        for v in variables:
            declared = safetensors.code_of(v.dtype), v.type.shape
            if declared != (entry.code, entry.shape) or not v.dtype == variables[0].dtype != LIST:
                raise ModelFormatError(f"its tensor {entry.name!r} is not of the type {v.type}")
        array = safetensors.read_into(file, backend.host_buffer(entry.shape, variables[0].dtype))
        adopted = functools.cache(functools.partial(backend.adopt, array))
        for v in variables:
            # Plans fold small constants on the host, and place those of bodies themselves.
            is_folded = graph.is_fixed(v) and (
                v.graph is not graph or array.size <= MOST_SMALL_ELEMENTS
            )
            v.stored = array if is_folded else adopted()


def _random_state(keys: Keys) -> Json:
    """Numbers past 2**53 are hexadecimal text, which any JSON reader keeps whole."""
    state = keys.generator.bit_generator.state
    return {
        "first_keys": [*map(hex, keys.first)],
        "calls": keys.calls,
        "steps": keys.steps,
        "pcg64": {name: hex(value) for name, value in state["state"].items()},
        "spare_bits": state["uinteger"] if state["has_uint32"] else None,
    }


def _restore_random_state(keys: Keys, saved: Json) -> None:
    for_calls, for_steps = (int(text, 16) for text in saved["first_keys"])
    keys.first, keys.calls, keys.steps = (
        [for_calls, for_steps],
        count(saved["calls"]),
        count(saved["steps"]),
    )
    keys.generator.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {name: int(text, 16) for name, text in saved["pcg64"].items()},
        "has_uint32": saved["spare_bits"] is not None,
        "uinteger": saved["spare_bits"] or 0,
    }
