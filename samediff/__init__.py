"""Declare, differentiate and train tensor graphs, on generated native code."""

import importlib as _importlib
import typing as _typing

from samediff import distributed, importers, ops, updaters
from samediff import launcher as _launcher
from samediff.autodiff.gradients import input_gradients as _input_gradients
from samediff.backends import eager as _eager
from samediff.errors import (
    ArgumentError,
    BackendError,
    DeviceMemoryError,
    DTypeError,
    FeedError,
    GradientCheckError,
    GraphError,
    MissingExtraError,
    ModelFormatError,
    NoOpNameFoundError,
    NotFiniteError,
    OutOfMemoryError,
    OutOfRangeError,
    SameDiffError,
    ShapeError,
    UnsupportedOpError,
    UsageError,
    VariableNotFoundError,
)
from samediff.front import SameDiff
from samediff.gradient_check import check_gradients
from samediff.graph.op import Op
from samediff.graph.runtime import Derivations as _Derivations
from samediff.graph.variable import SDVariable, VariableType
from samediff.training.config import TrainingConfig
from samediff.training.history import History
from samediff.training.trainer import Trainer

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "BackendError",
    "DTypeError",
    "DeviceMemoryError",
    "FeedError",
    "GradientCheckError",
    "GraphError",
    "History",
    "MissingExtraError",
    "ModelFormatError",
    "NoOpNameFoundError",
    "NotFiniteError",
    "Op",
    "OutOfMemoryError",
    "OutOfRangeError",
    "SDVariable",
    "SameDiff",
    "SameDiffError",
    "ShapeError",
    "Trainer",
    "TrainingConfig",
    "UnsupportedOpError",
    "UsageError",
    "VariableNotFoundError",
    "VariableType",
    "check_gradients",
    "distributed",
    "evaluation",
    "importers",
    "listeners",
    "ops",
    "schedules",
    "updaters",
]

_ON_FIRST_USE = ("evaluation", "listeners", "schedules")

if _typing.TYPE_CHECKING:
    from samediff import evaluation, listeners, schedules
else:

    def __getattr__(name: str) -> object:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _importlib.import_module(f"{__name__}.{name}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_ON_FIRST_USE})


Op.derivations = _Derivations(run=_eager.run, input_gradients=_input_gradients)

if _launcher.is_mpi_job():
    _launcher.end_job_on_errors()
