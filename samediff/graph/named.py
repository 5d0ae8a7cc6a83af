"""The graph that a user declares: its variables have names, and some have values."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from samediff.errors import (
    ArgumentError,
    GraphError,
    SameDiffError,
    ShapeError,
    UsageError,
    VariableNotFoundError,
    suggest,
)
from samediff.graph import arrays
from samediff.graph.collector import postponing_full_collections
from samediff.graph.draws import Stream, open_key
from samediff.graph.dtypes import FLOATS, Array, DType
from samediff.graph.graph import Graph
from samediff.graph.names import Names
from samediff.graph.node import users_line
from samediff.graph.runtime import Runtime
from samediff.graph.sizes import Expr, Size, open_size
from samediff.graph.types import TensorType, as_integer
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors


def as_references(references: Any) -> list[Any]:
    is_single = isinstance(references, SDVariable | str) or not hasattr(references, "__iter__")
    return [references] if is_single else list(references)


class NamedGraph(Graph):
    """The root graph of a `SameDiff`.

    `revision` counts the changes after which earlier plans no longer apply. Adding nodes is not
    one of them. `draws` is the stream outside all bodies, whose key each call supplies.

    Attributes:
        further_scopes: For an imported weight, the names of the nodes that use it.
        model: The `SameDiff`. Whatever belongs to it is pickled or copied as a part of it.
        built_in: Variables whose values became settings of imported ops, and so cannot change.
    """

    runtime: Runtime
    model: object

    def __init__(self, default_float: DType) -> None:
        super().__init__(default_float)
        self.names = Names()
        self.variables: list[SDVariable] = []
        self.revision = 0
        self.stream = self.draws = Stream(open_key(self))
        self.further_scopes: dict[SDVariable, list[str]] = {}
        self.built_in: set[SDVariable] = set()
        self.named_sizes: dict[str, Expr] = {}
        self.reassigned: set[SDVariable] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.model, "_graph")

    def adopt(self, variable: SDVariable) -> SDVariable:
        variable.origin = users_line()
        self.names.add(variable)
        self.variables.append(variable)
        return variable

    def adopt_from_child(self, variable: SDVariable) -> None:
        source = variable.node.source if variable.node else None
        variable.origin = source.outputs[0].origin if source else users_line()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        start, drawn = len(self.variables), self.draws.count
        try:
            yield
        except BaseException:
            self.draws.count = drawn
            self._discard(start)
            raise

    def derive(self, what: str, declare: Callable[[], list[SDVariable]]) -> list[SDVariable]:
        """What `declare` returns. Of the variables that it adds, only the needed ones stay."""
        start = len(self.variables)
        try:
            with (
                self.transaction(),
                postponing_full_collections(),
                self.current.deriving_from(None, as_gradient=True),
            ):
                results = declare()
        except SameDiffError as error:
            raise error.within(what) from None
        self._discard(start, results)
        return results

    def _discard(self, start: int, keeping: Sequence[SDVariable] = ()) -> None:
        """Drop the variables from position `start` on, except those that `keeping` needs."""
        recent = self.variables[start:]
        if not recent:
            return
        is_recent = set(recent)
        needed = set(ancestors(keeping, stop=lambda variable: variable not in is_recent))
        for node in {variable.node for variable in needed if variable.node}:
            needed.update(node.outputs)
        self.variables[start:] = [variable for variable in recent if variable in needed]
        for variable in reversed(recent):
            if variable not in needed:
                self.names.remove(variable)
                variable.graph = Graph(self.default_float)  # Whoever kept it must not use it.

    def name_results(self, results: Sequence[SDVariable], name: str) -> None:
        full_name = self.names.scoped(name)
        for position, variable in enumerate(results):
            self.names.rename(variable, f"{full_name}:{position}" if position else full_name)

    def rename(self, variable: SDVariable, name: str) -> None:
        self.names.rename(variable, name)
        self.revision += 1

    def lookup(self, name: str) -> SDVariable:
        return self.names[name]

    def owner_of(self, variable: SDVariable) -> NamedGraph:
        return self

    def resolve(self, reference: object) -> SDVariable:
        """The variable that a user means by a variable or a name."""
        if isinstance(reference, SDVariable):
            return self.current.require_visible(reference)
        if not isinstance(reference, str):
            raise UsageError(f"expected a variable or its name, got a {type(reference).__name__}")
        return self.names[reference]

    def resolve_all(self, references: Any) -> list[SDVariable]:
        """As `resolve`, for a collection or for just one."""
        return [*map(self.resolve, as_references(references))]

    def placeholders_for(self, outputs: Iterable[SDVariable]) -> list[SDVariable]:
        """Those that the outputs need, in the order of their declaration."""
        used = set(ancestors(outputs))
        return [
            v for v in self.variables if v in used and v.variable_type is VariableType.PLACEHOLDER
        ]

    def is_in_scope(self, variable: SDVariable, scope: str) -> bool:
        prefix, names = f"{scope.strip('/')}/", [variable.name]
        if variable in self.further_scopes:  # Exporters write one path with dots and with slashes.
            names = [name.replace(".", "/") for name in (*names, *self.further_scopes[variable])]
            prefix = prefix.replace(".", "/")
        return any(name.lstrip("/").startswith(prefix) for name in names)

    def in_scope(self, scope: str) -> list[SDVariable]:
        found = [variable for variable in self.variables if self.is_in_scope(variable, scope)]
        if not found:
            scopes = {v.name.rpartition("/")[0] for v in self.variables} - {""}
            raise VariableNotFoundError(
                f"no variable is in the scope {scope!r}{suggest(scope, scopes)}"
            )
        return found

    def placeholder(self, name: str, shape: Sequence[Any] | None, dtype: DType) -> SDVariable:
        if shape is not None and (isinstance(shape, str) or not hasattr(shape, "__iter__")):
            shape = [shape]
        type = TensorType(dtype, None if shape is None else tuple(map(self._declared_size, shape)))
        return self._declare(name, SDVariable(self, type, VariableType.PLACEHOLDER))

    def _declared_size(self, size: Any) -> Size:
        if size is None:
            return open_size()
        if isinstance(size, str):
            return self.named_sizes.setdefault(size, open_size(size))
        if (number := as_integer(size, "a size")) < 0:
            raise ArgumentError(f"expected a size of 0 or more, or None if it is open, got {size}")
        return number

    def holding(self, name: str, value: Array, variable_type: VariableType) -> SDVariable:
        """A variable or a constant with a copy of `value`."""
        return self._declare(name, self.keeper_of(value, variable_type))

    def keeper_of(self, value: Array, variable_type: VariableType) -> SDVariable:
        """As `holding`, without a name or a place among the graph's variables."""
        type = TensorType(value.dtype, value.shape)
        return SDVariable(self, type, variable_type, None, self.runtime.store(value))

    def _declare(self, name: str, variable: SDVariable) -> SDVariable:
        with self.transaction():
            self.name_results([self.adopt(variable)], name)
        return variable

    def read(self, variable: SDVariable) -> Array:
        return self.runtime.read(self._stored(variable))

    def write(self, variable: SDVariable, value: Any) -> None:
        stored = self._stored(variable)
        self.require_changeable([variable])
        try:
            array = arrays.convert(value, variable.dtype)
            if array.shape != stored.shape:
                raise ShapeError(f"expected shape {stored.shape}, got {array.shape}")
        except SameDiffError as error:
            raise error.within(f"the new value of {variable.name!r}") from None
        self.let_change(variable)
        self.runtime.write(self._stored(variable), array)

    def require_changeable(self, variables: Iterable[SDVariable]) -> None:
        if variable := next((v.name for v in variables if v in self.built_in), None):
            raise GraphError(
                f"the value of {variable!r} became a setting of an imported op, so it cannot be "
                f"fed, assigned or trained; import the model with it among the inputs"
            )

    def let_change(self, variable: SDVariable) -> None:
        """Prepare a variable or a constant for being overwritten."""
        if self.is_fixed(variable):
            self._place(variable)
            self.reassigned.add(variable)
            variable.type = variable.type.plain
            self.revision += 1

    def _place(self, constant: SDVariable) -> None:
        """An array that was given as an operand is not in the back end's memory yet."""
        constant.stored = self.runtime.store(arrays.on_host(self._stored(constant)))

    def is_fixed(self, variable: SDVariable) -> bool:
        """Whether plans may fold the value in. A constant that changed once may change again."""
        return variable.variable_type is VariableType.CONSTANT and variable not in self.reassigned

    def convert(self, variables: Sequence[SDVariable], variable_type: VariableType) -> None:
        """Freeze or unfreeze."""
        for variable in variables:
            self._stored(variable)
            if variable_type is VariableType.VARIABLE:
                FLOATS.require(variable.dtype, f"values in the trainable {variable.name!r}")
                self.require_changeable([variable])
        for variable in variables:
            if self.is_fixed(variable):
                self._place(variable)
            variable.variable_type = variable_type
        self.revision += 1

    @staticmethod
    def _stored(variable: SDVariable) -> Array:
        if variable.stored is None:
            kind = "a placeholder" if variable.node is None else "computed by an op"
            raise GraphError(f"{variable.name!r} holds no value, as it is {kind}; see .eval(feeds)")
        return variable.stored
