"""The SameDiff class: a thin front to the graph, its ops, and the ways to run it."""

# ruff: noqa: PLC0415 - what only some programs use is imported by the method that needs it

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import DTypeLike

from samediff.backends import backend_named
from samediff.backends.runner import Runner
from samediff.distributed.shares import Shard
from samediff.distributed.team import ALONE, whole_team
from samediff.errors import GraphError, SameDiffError, UsageError
from samediff.graph import arrays
from samediff.graph.dtypes import FLOATS, Array, as_dtype
from samediff.graph.inference import as_tuple
from samediff.graph.named import NamedGraph, as_references
from samediff.graph.replacement import replace
from samediff.graph.variable import Feeds, SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.ops import derivatives, namespaces
from samediff.summary import in_a_line, summarize
from samediff.training import variables as declaration
from samediff.training.batches import Data
from samediff.training.config import TrainingConfig
from samediff.training.history import History
from samediff.training.initializers import Initializer
from samediff.training.objective import Objective
from samediff.training.trainer import FitOptions, Trainer

if TYPE_CHECKING:
    from samediff.debugging import Fault
    from samediff.evaluation import Classification, Evaluation
    from samediff.storage.copies import Snapshot
    from samediff.storage.models import Contents
    from samediff.storage.weights import LoadedWeights
    from samediff.viz.picture import Picture
    from samediff.viz.plan import Plan

Reference: TypeAlias = SDVariable | str
"""A variable, or its name."""
References: TypeAlias = Reference | Iterable[Reference]
E = TypeVar("E", bound="Evaluation[Any] | Sequence[Evaluation[Any]]")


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
        self._graph.model = self
        self._graph.runtime = self._runner = Runner(self._graph, backend_named(backend), seed)
        self._trainer = self._new_trainer()
        self._other_trainers: list[Trainer] = []
        self._unclaimed: list[Trainer] = []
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

    def __repr__(self) -> str:
        line = in_a_line(self._graph.variables, self.inputs, [v.name for v in self._ends])
        return f"<SameDiff on {self.backend}: {line}>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from samediff.viz.picture import for_notebook

        return for_notebook(self._graph, self._ends)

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
                value, sizes, wanted, init, self.dtype, lambda: self._runner.keys.generator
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
        return isinstance(name, str) and self._graph.names.get(name) is not None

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
        graph, losses = self._graph, self._trainer.objective.losses
        return summarize(graph.variables, losses, graph.draws.key, graph.further_scopes)

    def draw(
        self,
        outputs: References | None = None,
        *,
        depth: int | None = None,
        scope: str | None = None,
    ) -> Picture:
        """A picture of the graph, of what some outputs need, or of the inside of a name scope.

        Scopes are folded into boxes at `depth`, or else as far as it takes to be readable.
        """
        from samediff.viz.picture import draw

        if isinstance(outputs, str) and outputs.endswith(".svg") and outputs not in self:
            raise UsageError(f"expected outputs to draw; for a file, use draw().save({outputs!r})")
        wanted = None if outputs is None else self._graph.resolve_all(outputs)
        return draw(self._graph, wanted, self._ends, depth, scope)

    def explain(
        self,
        feeds: Feeds | None = None,
        outputs: References | None = None,
        *,
        training: bool = False,
    ) -> Plan:
        """How `output` would run: its kernels, stages and memory. Nothing is run or changed.

        With `training` and no outputs, it is the plan of `fit_batch`.
        """
        from samediff.viz.plan import explain_outputs

        if training and outputs is None and self.loss_variables:
            return self._trainer.explain(feeds)
        default = self._outputs or self._ends
        wanted = default if outputs is None else self._graph.resolve_all(outputs)
        return explain_outputs(self._runner, feeds, wanted, training=training)

    @property
    def _ends(self) -> list[SDVariable]:
        return list(dict.fromkeys([*self._outputs, *self._trainer.objective.losses]))

    def convert_to_variables(self, variables: References) -> None:
        """Make constants trainable."""
        self._graph.convert(self._graph.resolve_all(variables), VariableType.VARIABLE)

    def convert_to_constants(self, variables: References) -> None:
        """Freeze trainable variables."""
        self._graph.convert(self._graph.resolve_all(variables), VariableType.CONSTANT)

    def replace(self, old: Reference, new: Reference) -> None:
        """Make everything that used `old` use `new`, except what `new` itself is computed from.

        That includes the outputs and the losses. Declare gradients afterwards: those declared
        before know nothing of the ops between `old` and `new`.
        """
        old, new = self[old], self[new]
        replace(self._graph, old, new)
        self._outputs = [new if variable is old else variable for variable in self._outputs]
        for trainer in (self._trainer, *self._other_trainers):
            trainer.objective = trainer.objective.replacing(old, new)

    # Running

    def output(
        self,
        feeds: Feeds | None = None,
        outputs: References | None = None,
        *,
        training: bool = False,
    ) -> dict[str, Array]:
        """The values of the outputs by name. Only what they need is run, or has to be fed."""
        if outputs is None and not self._outputs:
            raise GraphError("expected outputs to compute; pass them, or assign sd.outputs")
        asked = self._outputs if outputs is None else as_references(outputs)
        results = self._runner.run(feeds, self._graph.resolve_all(asked), training=training)
        return _by_name(asked, results)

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
        asked = self.variables() if wrt is None else as_references(wrt)
        xs = self._graph.resolve_all(asked)
        return _by_name(asked, self._trainer.gradients(feeds, xs, training=training))

    def debug(
        self,
        feeds: Feeds | None = None,
        outputs: References | None = None,
        *,
        training: bool | None = None,
    ) -> Fault | None:
        """The op, feed or value from which a NaN or an infinity reaches the outputs, if one does.

        By default it looks at the losses of all trainers, in training mode, or else at
        `sd.outputs`. In training mode it looks at the gradients too.
        """
        from samediff.debugging import find_fault

        losses = [loss for trainer in self.trainers for loss in trainer.objective.losses]
        targets = losses or self._outputs if outputs is None else self._graph.resolve_all(outputs)
        training = outputs is None and bool(losses) if training is None else training
        return find_fault(self._runner, feeds, targets, training=training)

    # Training

    def set_loss_variables(self, *losses: References) -> None:
        """Choose what to minimise: the sum of all elements of these variables."""
        resolved = (v for loss in losses for v in self._graph.resolve_all(loss))
        self._trainer.objective = Objective(tuple(resolved))

    @property
    def loss_variables(self) -> list[str]:
        return [loss.name for loss in self._trainer.objective.losses]

    @property
    def training_config(self) -> TrainingConfig | None:
        return self._trainer.config

    @training_config.setter
    def training_config(self, config: TrainingConfig) -> None:
        self._trainer.config = config

    def fit_batch(self, feeds: Feeds | list[Feeds] | None = None) -> float:
        """Make one update, and return the loss before it. A list of batches counts as one."""
        return self._trainer.fit_batch(feeds)

    def fit(
        self,
        data: Data | Shard,
        epochs: int = 1,
        batch_size: int | None = 32,
        **options: Unpack[FitOptions],
    ) -> History:
        """Train on a dict of arrays, or on a re-iterable of batches. See `Trainer.fit`."""
        return self._trainer.fit(data, epochs, batch_size, **options)

    def trainer(
        self, loss: References, config: TrainingConfig, variables: References | None = None
    ) -> Trainer:
        """Another objective, with its own `fit`, `fit_batch` and updater state.

        It trains `variables`, or else all that the loss depends on. In a model that was loaded,
        the first call for a saved trainer's loss and variables gives that trainer.
        """
        chosen = None if variables is None else tuple(self._graph.resolve_all(variables))
        objective = Objective(tuple(self._graph.resolve_all(loss)), chosen)
        trainer = next((t for t in self._unclaimed if t.objective.is_like(objective)), None)
        if trainer is None:
            trainer = self._new_trainer(objective)
            trainer.config = config
            self._other_trainers.append(trainer)
        else:
            trainer.config = config
            self._unclaimed.remove(trainer)
        return trainer

    @property
    def trainers(self) -> list[Trainer]:
        """That of `fit`, and then the others in the order in which they were made."""
        return [self._trainer, *self._other_trainers]

    def _new_trainer(self, objective: Objective | None = None) -> Trainer:
        return Trainer(self, self._runner, objective or Objective())

    @overload
    def evaluate(
        self,
        data: Data | Shard,
        predictions: Reference,
        labels: Reference,
        *,
        batch_size: int | None = ...,
        distributed: bool = ...,
    ) -> Classification: ...
    @overload
    def evaluate(
        self,
        data: Data | Shard,
        predictions: Reference,
        labels: Reference,
        evaluation: E,
        *,
        batch_size: int | None = ...,
        distributed: bool = ...,
    ) -> E: ...
    def evaluate(
        self,
        data: Data | Shard,
        predictions: Reference,
        labels: Reference,
        evaluation: Any = None,
        *,
        batch_size: int | None = 256,
        distributed: bool = False,
    ) -> Any:
        """Add the data to an evaluation or a list of them, by default a new `Classification`.

        `data` and `distributed` are as for `fit`. `labels` is a variable or any key of the data.
        """
        from samediff.evaluation import Classification
        from samediff.evaluation.running import evaluate

        evaluation = Classification() if evaluation is None else evaluation
        team, runner = whole_team() if distributed else ALONE, self._runner
        with team.working(runner.backend):
            evaluate(
                runner, team, data, self[predictions], labels, as_tuple(evaluation), batch_size
            )
        return evaluation

    # Files

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph, its values, its trainers and its random state to one file."""
        from samediff.storage import models

        models.save(path, self._runner, self._contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str], backend: str | None = None) -> Self:
        """The model in a file that `save` wrote. No code from the file runs."""
        from samediff.storage import models

        sd = cls(backend)
        sd._contents = models.load(path, sd._runner, sd._new_trainer)
        sd._unclaimed = list(sd._other_trainers)
        return sd

    @property
    def _contents(self) -> Contents:
        from samediff.storage.models import Contents

        return Contents(self._outputs, self.trainers)

    @_contents.setter
    def _contents(self, contents: Contents) -> None:
        self._outputs, (self._trainer, *self._other_trainers) = contents.outputs, contents.trainers

    def __reduce__(self) -> tuple[Any, ...]:
        """Its attributes follow, a subclass's too. The graph's parts among them find the copy."""
        from samediff.storage.copies import Snapshot

        snapshot = Snapshot.of(self._runner, self._contents)
        return _restored, (type(self), self.backend, snapshot), vars(self)

    def __copy__(self) -> Self:
        """A deep copy, as two models cannot share a graph."""
        return copy.deepcopy(self)

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the variables and the named constants to a .safetensors file."""
        from samediff.storage import weights

        weights.save_weights(self._runner, path)

    def load_weights(self, path: str | os.PathLike[str], *, strict: bool = True) -> LoadedWeights:
        """Assign the tensors of a .safetensors file by name. With `strict`, all must match."""
        from samediff.storage import weights

        return weights.load_weights(self._graph, path, strict=strict)


def _restored(kind: type[SameDiff], backend: str, snapshot: Snapshot) -> SameDiff:
    sd = kind.__new__(kind)
    SameDiff.__init__(sd, backend)
    sd._contents = snapshot.restore(sd._runner, sd._new_trainer)
    return sd


def _by_name(asked: Sequence[Reference], results: Sequence[Array]) -> dict[str, Array]:
    pairs = zip(asked, results, strict=True)
    return {key if isinstance(key, str) else key.label: result for key, result in pairs}


@contextlib.contextmanager
def _declaring(what: str, name: object) -> Iterator[None]:
    try:
        yield
    except SameDiffError as error:
        raise error.within(f"{what} {name!r}").with_traceback(None) from None
