"""The definition of an op, and the decorators that make one."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import (
    Any,
    ClassVar,
    Generic,
    ParamSpec,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from samediff.errors import (
    ArgumentError,
    NoOpNameFoundError,
    SameDiffError,
    UnsupportedOpError,
    UsageError,
)
from samediff.graph import draws, operands, registry
from samediff.graph.dtypes import ALL, Array, DTypeSet
from samediff.graph.graph import Graph, host_graph
from samediff.graph.inference import as_tuple
from samediff.graph.namespace import Namespace
from samediff.graph.node import Node
from samediff.graph.registry import Family
from samediff.graph.runtime import Derivations
from samediff.graph.schema import Schema, schema_of
from samediff.graph.signature import Signature, TensorParameter, taking_what_it_names
from samediff.graph.sizes import Shape
from samediff.graph.types import TensorType, broadcast_shapes
from samediff.graph.variable import SDVariable

P = ParamSpec("P")
R = TypeVar("R")
Rule = TypeVar("Rule", bound=Callable[..., Any])

Gradients: TypeAlias = tuple[SDVariable | Sequence[SDVariable | None] | None, ...]
"""What a `do_diff` rule gives: an entry for each tensor parameter, None where it is zero."""


class OpOptions(TypedDict, total=False):
    """The keywords of `primitive`, `formula` and `composite`."""

    op_name: str  # The function's name by default.
    family: Family
    op_num: int  # Goes with `family`. Custom ops are numbered by their name.
    tensorflow_name: str
    onnx_name: str
    dtypes: DTypeSet  # What the `Operand` parameters may be.
    converts_integers: bool  # Integer operands become floats, rather than being refused.
    keeps_dtype: bool  # False if the result's dtype is not that of the operands.
    only_moves_data: bool  # So 16-bit floats need not be widened for it.
    is_elementwise: bool
    is_view: bool  # The result shares the memory of the input.
    is_random: bool  # A composite that draws. A user's is mostly found out without this.
    is_random_with: str  # An attribute that makes it draw, unless that is 0.
    works_on_sizes: bool  # The array implementation also computes on symbolic sizes.
    may_fail: bool  # It can raise an error, so it runs only where it was declared.
    reads_only_shapes: bool  # The result does not depend on the elements of the operands.
    wants_types: bool  # The array implementation also takes its results' `types`.
    ufunc: str  # The function of the array module that implements a primitive.


class Op(Generic[P, R]):
    """An op's definition. Calling it declares a node."""

    derivations: ClassVar[Derivations]

    def __init__(self, body: Callable[P, Any], is_primitive: bool, options: OpOptions) -> None:
        functools.update_wrapper(self, body)
        self._body: Callable[..., Any] = body
        self.is_primitive = is_primitive
        self.is_built_in = str(body.__module__).partition(".")[0] == "samediff"
        usual_name = body.__name__ if self.is_built_in else registry.users_name(body.__name__)
        self.op_name = options.get("op_name", usual_name)
        self.family = Family(options.get("family", Family.CUSTOM))
        self._op_num = options.get("op_num")
        if (self._op_num is None) != (self.family == Family.CUSTOM):
            raise ArgumentError(f"{self.op_name}: give both family and op_num, or neither")
        foreign = {"TensorFlow": options.get("tensorflow_name"), "ONNX": options.get("onnx_name")}
        self.foreign_names = {convention: name for convention, name in foreign.items() if name}
        self.dtypes = options.get("dtypes", ALL)
        self.converts_integers = options.get("converts_integers", False)
        self.keeps_dtype = options.get("keeps_dtype", True)
        self.is_elementwise = options.get("is_elementwise", False)
        self.is_view = options.get("is_view", False)
        self.is_random = options.get("is_random", False)
        self._is_random_with = options.get("is_random_with", "")
        self.only_moves_data = options.get("only_moves_data", self.is_view)
        self.works_on_sizes = options.get("works_on_sizes", False)
        self.reads_only_shapes = options.get("reads_only_shapes", False)
        self.wants_types = options.get("wants_types", False)
        self.may_fail = options.get("may_fail", self.wants_types)
        self.type_rule: Callable[..., Any] | None = body if is_primitive else None
        self.gradient_rule: Callable[..., Gradients] | None = None
        self._implementation: Callable[..., Any] | None = None
        if ufunc := options.get("ufunc"):
            self._implementation = lambda xp, *arrays: getattr(xp, ufunc)(*arrays)
        registry.register(self)

    def __repr__(self) -> str:
        return f"<op {self.op_name}>"

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """As a function is pickled: by its name, and the module that defines it."""
        if registry.by_name(self.op_name) is not self:
            raise UnsupportedOpError(f"{self.op_name} was defined again, so it cannot be pickled")
        return _defined_in, (self._body.__module__, self.op_name)

    @property
    def op_num(self) -> int:
        return registry.name_hash(self.op_name) if self._op_num is None else self._op_num

    @property
    def tensorflow_name(self) -> str:
        return self._foreign_name("TensorFlow")

    @property
    def onnx_name(self) -> str:
        return self._foreign_name("ONNX")

    def _foreign_name(self, convention: str) -> str:
        if convention not in self.foreign_names:
            raise NoOpNameFoundError(f"{self.op_name} has no {convention} name")
        return self.foreign_names[convention]

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self._body)

    @functools.cached_property
    def schema(self) -> Schema:
        return schema_of(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._declare(None, args, kwargs)

    def on(self, graph: Graph) -> Callable[P, R]:
        """The op bound to a graph, so that none of its operands need be a variable."""

        @functools.wraps(self._body)
        def bound(*args: P.args, **kwargs: P.kwargs) -> R:
            return self._declare(graph, args, kwargs)

        return bound

    @overload
    def __get__(self, instance: Namespace, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: Node | SDVariable | None, owner: type) -> Self: ...
    def __get__(self, instance: object, owner: type) -> Callable[P, R] | Self:
        graph = (host_graph() or instance._own_graph) if isinstance(instance, Namespace) else None
        return self if graph is None else self.on(graph)

    def _declare(self, graph: Graph | None, args: Sequence[Any], kwargs: dict[str, Any]) -> R:
        given: list[tuple[TensorParameter, Any]] = []
        name = kwargs.pop("name", None)
        try:
            given, attributes = self.signature.bind(args, kwargs)
            graph = (graph or _graph_of(given)).current
            with graph.transaction():
                results = self._apply(graph, operands.as_inputs(graph, self, given), attributes)
                if name is not None:
                    graph.name_results(results, name)
        except SameDiffError as error:
            shown = ", ".join(f"{parameter.name}={_describe(value)}" for parameter, value in given)
            # Dropping the inner frames leaves the user's line at the end of the traceback.
            raise error.within(f"{self.op_name}({shown})").with_traceback(None) from None
        packed: Any = self.packed(results)
        return packed  # type: ignore[no-any-return]

    def _apply(
        self, graph: Graph, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        """Add the node, with a key if it draws."""
        if not self.is_random and not attributes.get(self._is_random_with):
            try:
                return graph.apply(self, inputs, attributes)
            except draws.KeyNeeded:
                if self.is_built_in:
                    raise
        key, number = draws.next_draw(graph)
        return graph.apply(self, [*inputs, key], {**attributes, draws.DRAW: number})

    def packed(self, results: Sequence[Any]) -> Any:
        """One item for each result, in the form in which the op returns its results."""
        return list(results) if self.signature.returns_list or len(results) != 1 else results[0]

    def expand(
        self, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        """Declare the ops that a formula or a composite consists of."""
        arguments = self.signature.arguments(inputs, attributes)
        number = attributes.get(draws.DRAW)
        if self.is_built_in and number is None:
            return as_tuple(self._body(**arguments))
        graph, key = inputs[0].graph.current, draws.split(inputs[-1], number) if number else None
        with graph.hosting(), graph.drawing_from(key):
            results = self._body(**arguments)
        if not all(isinstance(result, SDVariable) for result in as_tuple(results)):
            raise UsageError(f"expected the op's function to return variables, got {results!r}")
        return as_tuple(results)

    def compute(self, xp: Any, *arrays: Any, **attributes: Any) -> Any:
        """Run a primitive with the array module `xp`."""
        if self._implementation is None:
            raise UnsupportedOpError(f"{self.op_name} has no array implementation")
        return self._implementation(xp, *arrays, **attributes)

    def computes(self, implementation: Rule) -> Rule:
        """Decorate a primitive's ``implementation(xp, *arrays, **attributes)``.

        Unless the op is a view, it must give new arrays and leave its inputs alone.
        """
        self._implementation = implementation
        return implementation

    def infers(self, rule: Rule) -> Rule:
        """Decorate a rule for a composite's types, which otherwise come from expanding it."""
        self.type_rule = rule
        return rule

    @overload
    def do_diff(self, rule: Rule, /) -> Rule: ...
    @overload
    def do_diff(self, *args: Any, grad: Any, **kwargs: Any) -> list[SDVariable | None]: ...
    def do_diff(self, *args: Any, **kwargs: Any) -> Any:
        """As a decorator, set the gradient rule. On the op's arguments and `grad`, apply it.

        A rule takes the op's arguments, with its result as `out` and the incoming gradient as
        `grad`, and the positions of the inputs whose gradients are needed as `wanted`. It may
        leave out any of them. It need not undo broadcasting or restore dtypes.
        """
        if "grad" not in kwargs:
            (rule,) = args
            self.gradient_rule = taking_what_it_names(rule)
            return rule
        grad, out = kwargs.pop("grad"), kwargs.pop("out", None)
        node = as_tuple(self._declare(None, args, kwargs) if out is None else out)[0].node
        return self.derivations.input_gradients(node, as_tuple(grad))

    def run(self, *arrays: Any, out: Array | None = None, **attributes: Any) -> Any:
        """Compute at once on arrays. The result goes to `out` if given, which may be an input."""
        return self.derivations.run(self, arrays, attributes, out)


AnyOp: TypeAlias = Op[..., Any]


def _defined_in(module: str, op_name: str) -> AnyOp:
    importlib.import_module(module)
    return registry.by_name(op_name)


def _graph_of(given: Sequence[tuple[TensorParameter, Any]]) -> Graph:
    for _, value in given:
        if isinstance(value, SDVariable):
            return value.graph
    raise UsageError("no operand is a variable; call the op through a graph, or use its .run")


def _describe(value: Any) -> str:
    if isinstance(value, SDVariable):
        return f"{value.name!r} {value.type}"
    if isinstance(value, int | float | str | None):
        return repr(value)
    if hasattr(value, "dtype") and hasattr(value, "shape"):
        return f"array {value.dtype}{tuple(value.shape)}"
    return type(value).__name__


class PrimitiveDecorator:
    def __init__(self, options: OpOptions) -> None:
        self._options = options

    @overload
    def __call__(self, type_rule: Callable[P, TensorType]) -> Op[P, SDVariable]: ...
    @overload
    def __call__(self, type_rule: Callable[P, list[TensorType]]) -> Op[P, list[SDVariable]]: ...
    def __call__(self, type_rule: Callable[P, Any]) -> Op[P, Any]:
        return Op(type_rule, True, self._options)


def primitive(**options: Unpack[OpOptions]) -> PrimitiveDecorator:
    """Define an op that the back ends implement. The function checks operands and gives types."""
    return PrimitiveDecorator(options)


def scalar(**options: Unpack[OpOptions]) -> PrimitiveDecorator:
    """Define an elementwise primitive. Code generators have a table of these."""
    return PrimitiveDecorator({**options, "is_elementwise": True})


def composite(**options: Unpack[OpOptions]) -> Callable[[Callable[P, R]], Op[P, R]]:
    """Define an op by other ops. It stays one node, and the function expands it when planning."""
    return lambda body: Op(body, False, options)


def formula(**options: Unpack[OpOptions]) -> Callable[[Callable[P, R]], Op[P, R]]:
    """Define an elementwise op by other elementwise ops."""
    return lambda body: Op(body, False, {**options, "is_elementwise": True})


def elementwise_type(*inputs: SDVariable, dtype: Any = None) -> TensorType:
    """The inputs' broadcast shape, with `dtype` or else that of the first."""
    shapes: list[Shape] = [v.type.shape for v in inputs if v.type.shape is not None]
    shape = broadcast_shapes(inputs[0].graph.facts, *shapes) if shapes else None
    result_dtype = inputs[0].dtype if dtype is None else dtype
    return TensorType(result_dtype, shape if len(shapes) == len(inputs) else None)
