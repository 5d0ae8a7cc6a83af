"""The processes that train together. A process on its own is a team of one."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from samediff.errors import BackendError
from samediff.extras import require_extra
from samediff.graph.dtypes import Array
from samediff.launcher import launched_ranks

if TYPE_CHECKING:
    from samediff.backends.backend import Backend

T = TypeVar("T")


class Team:
    """All ranks must call the same methods in the same order."""

    rank, size = 0, 1

    def total(self, numbers: Array) -> Array:
        """The sum over the ranks of a dense array on the host. It may be overwritten."""
        return numbers

    def summation(self, backend: Backend) -> Callable[[Array], object]:
        """What makes each rank's vector, in the back end's memory, the sum of them all."""
        return self.total

    def gathered(self, value: T) -> list[T]:
        return [value]

    def of_first(self, value: T) -> T:
        return value

    def scattered(self, values: Sequence[T] | None) -> T:
        """This rank's item of the first rank's values."""
        assert values is not None
        return values[0]

    def overwrite_from_first(self, array: Array) -> None:
        """For a dense array on the host."""

    def working(self, backend: Backend) -> contextlib.AbstractContextManager[None]:
        """Meanwhile an error on one rank ends them all."""
        return contextlib.nullcontext()


ALONE = Team()


@functools.cache
def whole_team() -> Team:
    launched = launched_ranks()
    if launched == 1 and importlib.util.find_spec("mpi4py") is None:
        return ALONE
    found: int = require_extra("mpi", "mpi4py.MPI").COMM_WORLD.size
    if found == 1 < launched:
        raise BackendError(
            f"the launcher started {launched} ranks, but MPI sees only one; launch with the "
            "mpiexec of the MPI that mpi4py uses, or give srun the --mpi option that suits it"
        )
    if found == 1:
        return ALONE
    from samediff.distributed.mpi import MpiTeam  # noqa: PLC0415 - importing it starts MPI

    return MpiTeam()
