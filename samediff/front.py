"""The SameDiff class: a thin front to the graph, its ops, and the ways to run it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from samediff.backends import backend_named
from samediff.backends.runner import Runner
from samediff.errors import GraphError, SameDiffError
from samediff.graph import arrays
from samediff.graph.dtypes import FLOATS, Array, as_dtype
from samediff.graph.inference import as_tuple
from samediff.graph.named import NamedGraph
from samediff.graph.replacement import replace
from samediff.graph.variable import Feeds, SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.ops import derivatives, namespaces
from samediff.summary import summarize
from samediff.training import variables as declaration
from samediff.training.batches import Data, batches_of
from samediff.training.config import TrainingConfig
from samediff.training.fitting import History, fit
from samediff.training.initializers import Initializer
from samediff.training.trainer import Trainer

Reference: TypeAlias = SDVariable | str
"""A variable, or its name."""
References: TypeAlias = Reference | Iterable[Reference]


class SameDiff(namespaces.BaseOps):
    """A graph of tensor ops that can be run, differentiated and trained.

    Args:
        backend: "native", "numpy" or "cupy". None reads ``SAMEDIFF_BACKEND``, else is "native".
        seed: Makes initial values, shuffling and random ops repeatable.
        dtype: The float dtype of whatever names none.
    """

    def __init__(
        self, backend: str | None = None, seed: int | None = None, dtype: DTypeLike = "float32"
    ) -> None:
        FLOATS.require(as_dtype(dtype), "values as the graph's dtype")
        self._graph = NamedGraph(as_dtype(dtype))
        self._graph.runtime = self._runner = Runner(self._graph, backend_named(backend), seed)
        self._trainer = Trainer(self._runner)
        self._seed = seed
        self._outputs: list[SDVariable] = []
        super().__init__(self._graph)
        self.math = namespaces.Math(self._graph)
        self.nn = namespaces.NN(self._graph)
        self.cnn = namespaces.CNN(self._graph)
        self.rnn = namespaces.RNN(self._graph)
        self.loss = namespaces.Loss(self._graph)
        self.linalg = namespaces.Linalg(self._graph)
        self.fft = namespaces.FFT(self._graph)
        self.random = namespaces.Random(self._graph)
        self.image = namespaces.Image(self._graph)
        self.bitwise = namespaces.Bitwise(self._graph)
        self.lists = namespaces.Lists(self._graph)

    @property
    def backend(self) -> str:
        return self._runner.backend.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._graph.default_float

    @functools.cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seed)

    def __repr__(self) -> str:
        return f"<SameDiff: {len(self._graph.variables)} variables, on {self.backend}>"

    # Declaring

    def placeholder(
        self,
        name: str,
        shape: Sequence[int | str | None] | None = None,
        dtype: DTypeLike | None = None,
    ) -> SDVariable:
        """An input. In `shape`, None is an open size, and a string is an open size with a name."""
        with _declaring("placeholder", name):
            return self._graph.placeholder(
                name, shape, self.dtype if dtype is None else as_dtype(dtype)
            )

    def var(
        self,
        name: str,
        value: Any = None,
        *,
        shape: int | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        init: str | Initializer | None = None,
        reuse: bool = False,
    ) -> SDVariable:
        """A trainable variable: a copy of `value`, or a tensor of `shape` filled by `init`.

        `init` is a name such as "xavier", or a function of the shape and a NumPy generator. With
        `reuse`, the variable of that name is returned if there is one.
        """
        with _declaring("var", name):
            sizes = None if shape is None else declaration.fixed_shape(shape)
            wanted = None if dtype is None else as_dtype(dtype)
            full_name = self._graph.names.scoped(name)
            if reuse and full_name in self._graph.names:
                sizes = sizes if value is None or not np.ndim(value) else np.shape(value)
                declaration.require_reusable(self[full_name], sizes, wanted)
                return self[full_name]
            self._graph.names.require_free(full_name)
            array = declaration.initial_value(
                value, sizes, wanted, init, self.dtype, lambda: self._rng
            )
            return self._graph.holding(name, array, VariableType.VARIABLE)

    def constant(self, name: str, value: Any) -> SDVariable:
        """A copy of `value` that is not trained."""
        with _declaring("constant", name):
            array = arrays.with_default_dtype(value, self.dtype)
            return self._graph.holding(name, array, VariableType.CONSTANT)

    def name_scope(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Prefix the names that are declared inside the ``with`` block with ``name/``."""
        return self._graph.names.scope(name)

    # Looking up

    def __getitem__(self, name: Reference) -> SDVariable:
        return self._graph.resolve(name)

    def __contains__(self, name: object) -> bool:
        return name in self._graph.names

    def find(self, pattern: str) -> list[SDVariable]:
        """The variables whose names match a glob, in the order of their declaration."""
        matching = self._graph.names.matching(pattern)
        return [variable for variable in self._graph.variables if variable in matching]

    def variables(
        self, scope: str | None = None, *, upstream_of: References | None = None
    ) -> list[SDVariable]:
        """The trainable variables: all, those in a name scope, or those that others depend on."""
        found = self._graph.variables if scope is None else self._graph.in_scope(scope)
        if upstream_of is not None:
            upstream = set(ancestors(self._graph.resolve_all(upstream_of)))
            found = [variable for variable in found if variable in upstream]
        return [variable for variable in found if variable.variable_type is VariableType.VARIABLE]

    @property
    def inputs(self) -> list[str]:
        """The names of the placeholders."""
        return [
            v.name for v in self._graph.variables if v.variable_type is VariableType.PLACEHOLDER
        ]

    @property
    def outputs(self) -> list[str]:
        """The names of what `output` computes by default. Assign to it to choose them."""
        return [variable.name for variable in self._outputs]

    @outputs.setter
    def outputs(self, outputs: References) -> None:
        self._outputs = self._graph.resolve_all(outputs)

    def summary(self) -> str:
        """A table of all variables, with their types and where they come from."""
        return summarize(self._graph.variables, self._trainer.losses, self._graph.draws.key)

    def convert_to_variables(self, variables: References) -> None:
        """Make constants trainable."""
        self._graph.convert(self._graph.resolve_all(variables), VariableType.VARIABLE)

    def convert_to_constants(self, variables: References) -> None:
        """Freeze trainable variables."""
        self._graph.convert(self._graph.resolve_all(variables), VariableType.CONSTANT)

    def replace(self, old: Reference, new: Reference) -> None:
        """Make everything that used `old` use `new`, except what `new` itself is computed from.

        That includes the outputs and the loss. Declare gradients afterwards: those declared
        before know nothing of the ops between `old` and `new`.
        """
        old, new = self[old], self[new]
        replace(self._graph, old, new)
        self._outputs = [new if variable is old else variable for variable in self._outputs]
        self._trainer.losses = [new if loss is old else loss for loss in self._trainer.losses]

    # Running

    def output(
        self,
        feeds: Feeds | None = None,
        outputs: References | None = None,
        *,
        training: bool = False,
    ) -> dict[str, Array]:
        """The values of the outputs by name. Only what they need is run, or has to be fed."""
        wanted = self._outputs if outputs is None else self._graph.resolve_all(outputs)
        if outputs is None and not wanted:
            raise GraphError("expected outputs to compute; pass them, or assign sd.outputs")
        results = self._runner.run(feeds, wanted, training=training)
        return {variable.label: result for variable, result in zip(wanted, results, strict=True)}

    def compile(
        self, inputs: References, outputs: References, *, training: bool = False
    ) -> Callable[..., tuple[Array, ...]]:
        """A function from the inputs' arrays to a tuple of the outputs, at the least overhead."""
        fed, wanted = self._graph.resolve_all(inputs), self._graph.resolve_all(outputs)
        return self._runner.function(fed, wanted, training=training)

    # Differentiating

    def gradients(self, y: Reference, xs: References, grad_y: Any = None) -> list[SDVariable]:
        """The gradient of the sum of `y`, or of ``y * grad_y``, with respect to each of `xs`.

        They are ordinary variables, so they can be differentiated again.
        """
        wanted = self._graph.resolve_all(xs)
        return self._graph.derive("gradients", lambda: derivatives.vjp(self[y], wanted, grad_y))

    def jvp(self, y: Reference, xs: References, tangents: Any) -> SDVariable:
        """The derivative of `y`, in its shape, as each of `xs` moves along its tangent."""
        wanted = self._graph.resolve_all(xs)
        given = [tangents] if isinstance(xs, SDVariable | str) else as_tuple(tangents)
        return self._graph.derive("jvp", lambda: [derivatives.jvp(self[y], wanted, given)])[0]

    def jacobian(self, y: Reference, x: Reference) -> SDVariable:
        """All first derivatives, in the shape of `y` followed by that of `x`."""
        return self._graph.derive("jacobian", lambda: [derivatives.jacobian(self[y], self[x])])[0]

    def hessian(self, y: Reference, x: Reference) -> SDVariable:
        """All second derivatives, in the shape of `y` followed twice by that of `x`."""
        return self._graph.derive("hessian", lambda: [derivatives.hessian(self[y], self[x])])[0]

    def calculate_gradients(
        self, feeds: Feeds | None = None, wrt: References | None = None, *, training: bool = False
    ) -> dict[str, Array]:
        """The gradients of the loss by name: for `wrt`, or else for all trainable variables."""
        xs = self.variables() if wrt is None else self._graph.resolve_all(wrt)
        results = self._trainer.gradients(feeds, xs, training=training)
        return {variable.name: result for variable, result in zip(xs, results, strict=True)}

    # Training

    def set_loss_variables(self, *losses: References) -> None:
        """Choose what to minimise: the sum of all elements of these variables."""
        self._trainer.losses = [v for loss in losses for v in self._graph.resolve_all(loss)]

    @property
    def loss_variables(self) -> list[str]:
        return [loss.name for loss in self._trainer.losses]

    @property
    def training_config(self) -> TrainingConfig | None:
        return self._trainer.config

    @training_config.setter
    def training_config(self, config: TrainingConfig) -> None:
        self._trainer.config = config

    def fit_batch(self, feeds: Feeds | None = None) -> float:
        """Make one update, and return the loss before it."""
        return self._trainer.fit_batch(feeds)

    def fit(
        self,
        data: Data,
        epochs: int = 1,
        batch_size: int | None = 32,
        *,
        shuffle: bool = True,
        validation_data: Data | None = None,
    ) -> History:
        """Train on a dict of arrays, or on a re-iterable of feed dicts that are the batches.

        `batch_size` and `shuffle` apply to a dict of arrays. A `batch_size` of None is all of it.
        """
        batches = batches_of(data, batch_size, self._rng if shuffle else None)
        validation = (
            None if validation_data is None else batches_of(validation_data, batch_size, None)
        )
        return fit(self._trainer, batches, epochs, validation)


@contextlib.contextmanager
def _declaring(what: str, name: object) -> Iterator[None]:
    try:
        yield
    except SameDiffError as error:
        raise error.within(f"{what} {name!r}").with_traceback(None) from None
