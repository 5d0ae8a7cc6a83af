"""Which of an op's parameters are tensors and which are attributes, read from its annotations."""

from __future__ import annotations

import enum
import inspect
import typing
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Annotated, Any, TypeAlias

import attrs
import numpy as np

from samediff.errors import UsageError
from samediff.graph.draws import DRAW
from samediff.graph.variable import SDVariable


class Role(enum.Enum):
    PROMOTED = enum.auto()
    INDEPENDENT = enum.auto()
    INDICES = enum.auto()


# The union with Any lets callers pass numbers, arrays and names, while the body of the op, which
# only ever sees variables, is still checked against SDVariable.
Operand: TypeAlias = Annotated[SDVariable | Any, Role.PROMOTED]
"""A tensor that is converted to the dtype which it shares with the op's other operands."""
Independent: TypeAlias = Annotated[SDVariable | Any, Role.INDEPENDENT]
"""A tensor that keeps a dtype of its own."""
Indices: TypeAlias = Annotated[SDVariable | Any, Role.INDICES]
"""A tensor of integers."""
Name: TypeAlias = str | None


@attrs.frozen
class TensorParameter:
    name: str
    role: Role
    is_list: bool
    is_optional: bool


def _role(annotation: Any) -> Role | None:
    if annotation is SDVariable:
        return Role.PROMOTED
    if isinstance(annotation, Role):
        return annotation
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Annotated:
        arguments = arguments[1:]
    return next(filter(None, map(_role, arguments)), None)


def _annotation(parameter: inspect.Parameter) -> Any:
    """Without an annotation, a parameter is a tensor unless it has a default."""
    is_bare = parameter.annotation is parameter.empty and parameter.default is parameter.empty
    return SDVariable if is_bare else parameter.annotation


def taking_what_it_names(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, ignoring the keyword arguments that it has no parameter for."""
    names = inspect.signature(function).parameters
    return lambda **given: function(**{name: given[name] for name in names if name in given})


def _freeze(attribute: Any) -> Any:
    """The attribute as plain hashable Python, which no later change by the caller can reach."""
    if attribute is None or type(attribute) in (int, bool, str):
        return attribute
    if isinstance(attribute, np.ndarray | np.generic):
        attribute = attribute.tolist()
    if isinstance(attribute, list | tuple | range):
        return tuple(map(_freeze, attribute))
    if isinstance(attribute, SDVariable):
        raise UsageError(f"expected a plain value, got the variable {attribute.name!r}")
    if not isinstance(attribute, Hashable):
        raise UsageError(f"expected a number, a string or a list of them, got {attribute!r}")
    return attribute


class Signature:
    """Translates between a call's arguments and a node's flat inputs and attributes.

    An optional tensor that is left out is recorded as an attribute of None. Only the last tensor
    parameter may be a list. A random node's key and number are no arguments.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._python = inspect.signature(function, eval_str=True)
        self.tensors = tuple(
            TensorParameter(
                name, role, typing.get_origin(p.annotation) is Sequence, p.default is None
            )
            for name, p in self._python.parameters.items()
            if (role := _role(_annotation(p)))
        )
        others = {"name", *(tensor.name for tensor in self.tensors)}
        self.attribute_names = tuple(n for n in self._python.parameters if n not in others)
        self.returns_list = typing.get_origin(self._python.return_annotation) in (list, tuple)
        parameters = self._python.parameters.values()
        self._defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self._names = {p.name for p in parameters}

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """`inspect` is slow, so it gets only the calls that are not plainly right."""
        given = dict(zip(self._positional, args, strict=False), **kwargs)
        if len(given) == len(args) + len(kwargs) and len(args) <= len(self._positional):
            given = self._defaults | given
            if given.keys() == self._names:
                return given
        try:
            bound = self._python.bind(*args, **kwargs)
        except TypeError as error:
            raise UsageError(str(error)) from None
        bound.apply_defaults()
        return bound.arguments

    def bind(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[tuple[TensorParameter, Any]], dict[str, Any]]:
        """The operands, each with its parameter, and the attributes."""
        given = self._by_name(args, kwargs)
        attributes = {name: _freeze(given[name]) for name in self.attribute_names}
        operands: list[tuple[TensorParameter, Any]] = []
        for parameter in self.tensors:
            value = given[parameter.name]
            if value is None and parameter.is_optional:
                attributes[parameter.name] = None
            elif not parameter.is_list:
                operands.append((parameter, value))
            elif isinstance(value, list | tuple):
                operands += [(parameter, item) for item in value]
            else:
                raise UsageError(f"expected a list for {parameter.name}, got {value!r}")
        return operands, attributes

    def arguments(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for the op's body or one of its rules."""
        result = dict(attributes)
        rest = iter(inputs if result.pop(DRAW, None) is None else inputs[:-1])
        for parameter in self.tensors:
            if parameter.name not in attributes:
                result[parameter.name] = list(rest) if parameter.is_list else next(rest)
        return result

    def completed(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes of a saved node, with the defaults of any that the op has gained since."""
        defaults = {name: self._python.parameters[name].default for name in self.attribute_names}
        return {name: _freeze(value) for name, value in defaults.items()} | dict(attributes)

    def misfit(self, input_count: int, attributes: Mapping[str, Any]) -> str | None:
        """Why a saved node cannot be one of this op, if it cannot."""
        optional = (tensor.name for tensor in self.tensors if tensor.is_optional)
        if unknown := attributes.keys() - {*self.attribute_names, *optional, DRAW}:
            return f"it has no attribute {min(unknown)!r}"
        for name, value in self.completed(attributes).items():
            if value is inspect.Parameter.empty:
                return f"it needs the attribute {name!r}"
        given = [tensor for tensor in self.tensors if tensor.name not in attributes]
        spare = input_count - (DRAW in attributes) - sum(not tensor.is_list for tensor in given)
        fits = spare == 0 or (spare > 0 and any(tensor.is_list for tensor in given))
        return None if fits else f"it does not take {input_count} inputs"

    def flatten(self, per_parameter: Sequence[Any], attributes: Mapping[str, Any]) -> list[Any]:
        """From one item for each tensor parameter to one for each input of the node."""
        if len(per_parameter) != len(self.tensors):
            names = [parameter.name for parameter in self.tensors]
            raise UsageError(f"expected one gradient for each of {names}, got {len(per_parameter)}")
        result: list[Any] = []
        for parameter, item in zip(self.tensors, per_parameter, strict=True):
            if parameter.name not in attributes:
                result += item if parameter.is_list else [item]
        return [*result, None] if DRAW in attributes else result
