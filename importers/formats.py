"""The tables of rules of the two formats."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterator, KeysView
from typing import Any, TypeVar

import numpy as np

from samediff.graph.registry import find_in
from samediff.importers.foreign import ForeignNode
from samediff.importers.rules import Dtypes, Rule, plain_rule

F = TypeVar("F", bound=Callable[..., Any])
_DTYPES_OF_INPUTS = ("Index", "SrcT", "index_type", "shape_type", "S", "R")


class RuleTable:
    """Rules by op, and by the first version for which each holds."""

    def __init__(self) -> None:
        self._rules: dict[str, dict[int, Rule]] = {}

    @property
    def op_types(self) -> KeysView[str]:
        return self._rules.keys()

    def rule(
        self, *op_types: str, since: int = 0, dtypes: Dtypes | None = None, is_random: bool = False
    ) -> Callable[[F], F]:
        """Decorate the rule for these ops. It replaces any earlier one with the same `since`."""

        def register(function: F) -> F:
            for op_type in op_types:
                self._rules.setdefault(op_type, {})[since] = Rule(function, dtypes, is_random)
            return function

        return register

    def find(self, op_type: str, version: int) -> Rule | None:
        versions = self._rules.get(op_type, {})
        return versions.get(max((since for since in versions if since <= version), default=-1))


class Format:
    """The rules of one format. The modules of `package` register the built-in ones with `rule`.

    Attributes:
        users: The rules that come before all others.
        registered: The built-in rules of the modules that have been imported so far.
        is_implied: Whether an attribute, by its name and value, can go unread because it only
            restates what the inputs show or has no bearing on the result.
    """

    def __init__(
        self, name: str, package: str, is_implied: Callable[[str, Any], bool] = lambda *_: False
    ) -> None:
        self.name, self.is_implied, self._package = name, is_implied, package
        self.users, self.registered = RuleTable(), RuleTable()
        self.rule = self.registered.rule

    @functools.cached_property
    def built_in(self) -> RuleTable:
        """All of them. Python's locks on modules keep a second thread from seeing only some."""
        for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
            importlib.import_module(f"{self._package}.{module.name}")
        return self.registered

    def find(self, op_type: str, version: int) -> Rule | None:
        if rule := self.users.find(op_type, version):
            return rule
        if op_type in self.built_in.op_types:
            return self.built_in.find(op_type, version)
        op = find_in(self.name, op_type)
        return None if op is None else plain_rule(op)

    def problems(self, node: ForeignNode) -> Iterator[str]:
        """What is unsupported, as far as that shows without the types of the inputs."""
        yield from node.problems
        if node.expansion or node.problems:
            return
        rule = self.find(node.op_type, node.version)
        if rule is None:
            is_version = node.op_type in self.built_in.op_types | self.users.op_types
            yield f"{node.op_type} in version {node.version}" if is_version else node.op_type
            return
        for name, value in node.attributes.items():
            if name not in rule.keywords and not self.is_implied(name, value):
                yield f"{node.op_type} with the attribute {name!r}"
            elif name in rule.keywords and not rule.allows(name, value):
                yield f"{node.op_type} with {name}={value!r}"
        if not rule.is_variadic and any(node.inputs[len(rule.operands) :]):
            yield f"{node.op_type} with {len(node.inputs)} inputs"


def _is_implied_in_tensorflow(name: str, value: Any) -> bool:
    """Internal attributes start with "_", and those with the inputs' dtypes mostly with "T"."""
    dtypes = value if isinstance(value, tuple) else (value,)
    is_named_so = name.startswith("T") or name in _DTYPES_OF_INPUTS
    is_dtype = is_named_so and all(isinstance(item, np.dtype) for item in dtypes)
    return is_dtype or name.startswith("_") or name == "N"


ONNX = Format("ONNX", "samediff.importers.onnx.rules")
TENSORFLOW = Format("TensorFlow", "samediff.importers.tensorflow.rules", _is_implied_in_tensorflow)
FORMATS = {format.name: format for format in (ONNX, TENSORFLOW)}
