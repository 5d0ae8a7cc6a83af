"""The keywords that both importers take."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import attrs

DeclaredShape: TypeAlias = Sequence[int | str | None] | None
Names: TypeAlias = str | Iterable[str] | None


def _as_names(names: Names) -> tuple[str, ...] | None:
    return None if names is None else (names,) if isinstance(names, str) else tuple(names)


def _as_shapes(shapes: Mapping[str, DeclaredShape] | None) -> dict[str, DeclaredShape]:
    return dict(shapes or {})


@attrs.frozen
class Options:
    inputs: tuple[str, ...] | None = attrs.field(converter=_as_names)
    outputs: tuple[str, ...] | None = attrs.field(converter=_as_names)
    input_shapes: Mapping[str, DeclaredShape] = attrs.field(converter=_as_shapes)
    trainable: bool
    backend: str | None
    seed: int | None = None
