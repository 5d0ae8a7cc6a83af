"""Rules, which say what a foreign op means, and the table of them for each format.

A rule is a function that declares ops. Its positional parameters are the node's inputs, with None
for one that is left out, and its keyword-only parameters are the attributes that it understands.
Any other attribute is refused, as is a value outside a `Literal` annotation.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import attrs

from samediff.graph.dtypes import Array, DType
from samediff.graph.graph import Graph, host_graph
from samediff.graph.op import AnyOp
from samediff.graph.registry import find_in
from samediff.graph.sizes import Size
from samediff.importers.foreign import ForeignNode

F = TypeVar("F", bound=Callable[..., Any])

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


@attrs.frozen(slots=False)
class Rule:
    """The meaning of an op from version `since` on.

    Attributes:
        dtypes: Gives those of the results from the input variables and the attributes, for when
            the rule cannot run before it is planned. By default they are the first input's.
    """

    function: Callable[..., Any]
    since: int = 0
    dtypes: Dtypes | None = None
    is_random: bool = False

    @property
    def is_built_in(self) -> bool:
        return str(self.function.__module__).partition(".")[0] == "samediff"

    @functools.cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function, eval_str=True).parameters.values())

    @functools.cached_property
    def keywords(self) -> dict[str, inspect.Parameter]:
        return {p.name: p for p in self._parameters if p.kind is p.KEYWORD_ONLY}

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


def _is_known(annotation: Any) -> bool:
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Annotated:
        return _KNOWN in arguments[1:]
    return any(map(_is_known, arguments))


@functools.cache
def _plain_rule(op: AnyOp) -> Rule:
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


class Format:
    """The rules of one format. Its built-in ones are in the modules of `package`.

    Attributes:
        is_implied: Whether an attribute, by its name and value, can go unread because it only
            restates what the inputs show or has no bearing on the result.
    """

    def __init__(
        self, name: str, package: str, is_implied: Callable[[str, Any], bool] = lambda *_: False
    ) -> None:
        self.name, self.is_implied, self._package = name, is_implied, package
        self._rules: dict[str, dict[int, Rule]] = {}
        self._is_loaded = False

    def rule(
        self, *op_types: str, since: int = 0, dtypes: Dtypes | None = None, is_random: bool = False
    ) -> Callable[[F], F]:
        """Decorate the rule for these ops. It replaces any earlier one with the same `since`."""
        self._load()

        def register(function: F) -> F:
            for op_type in op_types:
                self._rules.setdefault(op_type, {})[since] = Rule(
                    function, since, dtypes, is_random
                )
            return function

        return register

    def _load(self) -> None:
        if not self._is_loaded:
            self._is_loaded = True
            for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
                importlib.import_module(f"{self._package}.{module.name}")

    @property
    def translated(self) -> list[str]:
        """The ops that have a rule, rather than going by their name alone."""
        self._load()
        return sorted(self._rules)

    def find(self, op_type: str, version: int) -> Rule | None:
        self._load()
        if versions := self._rules.get(op_type):
            return versions.get(max((since for since in versions if since <= version), default=-1))
        op = find_in(self.name, op_type)
        return None if op is None else _plain_rule(op)

    def problems(self, node: ForeignNode) -> Iterator[str]:
        """What is unsupported, as far as that shows without the types of the inputs."""
        yield from node.problems
        if node.expansion or node.problems:
            return
        rule = self.find(node.op_type, node.version)
        if rule is None:
            is_version = node.op_type in self._rules
            yield f"{node.op_type} in version {node.version}" if is_version else node.op_type
            return
        for name, value in node.attributes.items():
            if name not in rule.keywords and not self.is_implied(name, value):
                yield f"{node.op_type} with the attribute {name!r}"
            elif name in rule.keywords and not rule.allows(name, value):
                yield f"{node.op_type} with {name}={value!r}"
        if not rule.is_variadic and any(node.inputs[len(rule.operands) :]):
            yield f"{node.op_type} with {len(node.inputs)} inputs"
