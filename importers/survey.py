"""What a model holds, which can be told even if it cannot be imported."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from samediff.graph.variable import SDVariable
from samediff.importers.assembly import translated
from samediff.importers.foreign import ForeignGraph, InputType
from samediff.importers.formats import Format
from samediff.importers.options import Options


@attrs.frozen
class Survey:
    """A type is None where it is unsupported, or follows from something that is.

    Attributes:
        details: What only this format has, as plain data.
        tensors: The weights, as variables, and the other constants.
        ops: How many nodes have each op, by the format's own names.
        unsupported: For each obstacle to an import, where it is.
    """

    format: str
    details: Mapping[str, Any]
    inputs: Mapping[str, InputType | None]
    outputs: Mapping[str, InputType | None]
    tensors: Sequence[SDVariable]
    ops: Counter[str]
    unsupported: Mapping[str, Sequence[str]] = attrs.Factory(dict)


def survey(
    format: Format,
    model: ForeignGraph,
    type_of: Callable[[str], InputType],
    options: Options,
    *,
    ops: Iterable[str],
    declared: Mapping[str, InputType],
    details: Mapping[str, Any],
) -> Survey:
    """`declared` has the types that the file states for outputs. Inferred ones come first."""
    sd, translation = translated(format, model, type_of, options)
    part = model.cut(options.inputs, options.outputs)

    def found(name: str) -> InputType | None:
        inferred = InputType.of(sd[name].type) if translation.has_declared(name) else None
        return _completed(inferred, declared[name]) if name in declared else inferred

    return Survey(
        format.name,
        details,
        {name: found(name) for name in part.inputs},
        {name: found(name) for name in part.outputs},
        translation.constants,
        Counter(ops),
        translation.problems.places,
    )


def _completed(inferred: InputType | None, declared: InputType) -> InputType:
    """Of declared sizes it takes only the names, as the numbers are often those of one trace."""
    if inferred is None or inferred.shape is None:
        return declared
    if declared.shape is None or len(declared.shape) != len(inferred.shape):
        return inferred
    pairs = zip(inferred.shape, declared.shape, strict=True)
    shape = [said if size is None and isinstance(said, str) else size for size, said in pairs]
    return attrs.evolve(inferred, shape=shape)
