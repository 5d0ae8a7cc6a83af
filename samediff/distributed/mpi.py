"""A team of all the ranks of an MPI job."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from samediff.distributed.team import Team
from samediff.errors import BackendError
from samediff.graph.dtypes import Array
from samediff.launcher import end_job, end_job_on_errors
from samediff.threads import allowed_cores, share_of_threads

if TYPE_CHECKING:
    from samediff.backends.backend import Backend

T = TypeVar("T")

# Large enough that a message's latency does not count, and far from MPI's limit of 2**31 elements.
_BUCKET_BYTES = 2**25


def _buckets(array: Array) -> Iterator[Array]:
    flat, length = array.reshape(-1), _BUCKET_BYTES // array.itemsize
    return (flat[start : start + length] for start in range(0, len(flat), length))


class MpiTeam(Team):
    def __init__(self) -> None:
        self.rank, self.size = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
        self._process = os.getpid()
        end_job_on_errors()

    @functools.cached_property
    def _ranks(self) -> MPI.Intracomm:
        """A communicator of its own keeps these messages apart from the program's.

        It is made late, so that one rank may ask for its number while the others do not.
        """
        ranks = MPI.COMM_WORLD.Dup()
        atexit.register(self._leave)
        return ranks

    @functools.cached_property
    def _objects(self) -> pkl5.Intracomm:
        return pkl5.Intracomm(self._ranks)

    def total(self, numbers: Array) -> Array:
        for bucket in _buckets(numbers):
            self._ranks.Allreduce(MPI.IN_PLACE, bucket)
        return numbers

    def summation(self, backend: Backend) -> Callable[[Array], object]:
        return backend.summation(self.rank, self.size, self.of_first) or self.total

    def gathered(self, value: T) -> list[T]:
        return self._objects.allgather(value)

    def of_first(self, value: T) -> T:
        first: T = self._objects.bcast(value)
        return first

    def scattered(self, values: Sequence[T] | None) -> T:
        own: T = self._objects.scatter(values)
        return own

    def overwrite_from_first(self, array: Array) -> None:
        for bucket in _buckets(array.reshape(-1).view(np.uint8)):
            self._ranks.Bcast(bucket)

    @contextlib.contextmanager
    def working(self, backend: Backend) -> Iterator[None]:
        try:
            if ended := [rank for rank, is_here in enumerate(self.gathered(True)) if not is_here]:
                raise BackendError(f"rank {ended[0]} has ended, and the others need it")
            backend.limit_threads(self._threads)
            yield
        except BaseException as error:
            end_job(error)

    @functools.cached_property
    def _threads(self) -> int:
        host = self._ranks.Split_type(MPI.COMM_TYPE_SHARED)
        try:
            return share_of_threads(host.allgather(allowed_cores()))
        finally:
            host.Free()

    def _leave(self) -> None:
        """Ranks that still expect this one learn that it has gone."""
        if os.getpid() == self._process and not MPI.Is_finalized():
            self.gathered(False)
