"""Rules, which say what a foreign op means.

A rule is a function that declares ops. Its positional parameters are the node's inputs, with None
for one that is left out, and its keyword-only parameters are the attributes that it understands.
Any other attribute is refused, as is a value outside a `Literal` annotation.
"""

from __future__ import annotations

import functools
import inspect
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import attrs

from samediff.graph.dtypes import Array, DType
from samediff.graph.graph import Graph, host_graph
from samediff.graph.op import AnyOp
from samediff.graph.sizes import Size

_KNOWN = "known"
Known: TypeAlias = Annotated[Array, _KNOWN]
"""An input that a rule takes as an array. If it is no constant, each value gets its own plan."""

Dtypes: TypeAlias = Callable[[Sequence[Any], Mapping[str, Any]], Sequence[DType]]


def here() -> Graph:
    """The graph in which the running rule declares."""
    graph = host_graph()
    assert graph is not None
    return graph.current


def fixed(size: Size) -> int:
    """A size as a number, for a rule that cannot do with an expression."""
    return here().fixed(size)


@attrs.frozen
class Use:
    """What a rule gets if it has a keyword-only parameter named `node`."""

    version: int
    outputs: tuple[bool, ...]  # Whether each is asked for.


class AttributeGroup:
    """The base of records that hold the attributes which several ops have in common.

    A rule's keyword-only parameter that is annotated with such a record stands for its fields.
    """

    __slots__ = ()


@attrs.frozen(slots=False)
class Rule:
    """The meaning of an op.

    Attributes:
        dtypes: Gives those of the results from the input variables and the attributes, for when
            the rule cannot run before it is planned. By default they are the first input's.
    """

    function: Callable[..., Any]
    dtypes: Dtypes | None = None
    is_random: bool = False

    @property
    def is_built_in(self) -> bool:
        return str(self.function.__module__).partition(".")[0] == "samediff"

    @functools.cached_property
    def _parameters(self) -> Collection[inspect.Parameter]:
        return _parameters_of(self.function).values()

    @functools.cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        """One for each attribute that it understands."""
        found: dict[str, inspect.Parameter] = {}
        for p in self._parameters:
            if p.kind is p.KEYWORD_ONLY:
                found |= _fields_of(p.annotation) if _is_group(p.annotation) else {p.name: p}
        return found

    def keyword_arguments(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        found = {}
        for p in self._parameters:
            if _is_group(p.annotation):
                given = attributes.keys() & _fields_of(p.annotation)
                found[p.name] = p.annotation(**{name: attributes[name] for name in given})
            elif p.kind is p.KEYWORD_ONLY and p.name in attributes:
                found[p.name] = attributes[p.name]
        return found

    @functools.cached_property
    def operands(self) -> list[inspect.Parameter]:
        return [p for p in self._parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    @functools.cached_property
    def is_variadic(self) -> bool:
        return any(p.kind is p.VAR_POSITIONAL for p in self._parameters)

    @functools.cached_property
    def known_positions(self) -> frozenset[int]:
        return frozenset(i for i, p in enumerate(self.operands) if _is_known(p.annotation))

    def allows(self, attribute: str, value: Any) -> bool:
        annotation = self.keywords[attribute].annotation
        return typing.get_origin(annotation) is not Literal or value in typing.get_args(annotation)


def _parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function, eval_str=True).parameters


_fields_of = functools.cache(_parameters_of)


def _is_group(annotation: Any) -> bool:
    return AttributeGroup in getattr(annotation, "__mro__", ())


def _is_known(annotation: Any) -> bool:
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Annotated:
        return _KNOWN in arguments[1:]
    return any(map(_is_known, arguments))


@functools.cache
def plain_rule(op: AnyOp) -> Rule:
    """For an op that means the same in both: inputs go in order, and attributes by name."""
    tensors = op.signature.tensors

    def declare(*inputs: Any, **attributes: Any) -> Any:
        fixed_count = len(tensors) - tensors[-1].is_list
        given = (
            [*inputs[:fixed_count], list(inputs[fixed_count:])] if tensors[-1].is_list else inputs
        )
        return op(**{t.name: value for t, value in zip(tensors, given, strict=False)}, **attributes)

    own, parameter = inspect.signature(op.__wrapped__).parameters, inspect.Parameter  # type: ignore[attr-defined]
    kinds: dict[str, Any] = {t.name: parameter.POSITIONAL_OR_KEYWORD for t in tensors}
    kinds |= {t.name: parameter.VAR_POSITIONAL for t in tensors if t.is_list}
    kinds |= dict.fromkeys(op.signature.attribute_names, parameter.KEYWORD_ONLY)
    declare.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [parameter(name, kind, default=own[name].default) for name, kind in kinds.items()]
    )
    declare.__module__ = op.__module__
    return Rule(declare, is_random=op.is_random)
