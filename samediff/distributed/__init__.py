"""Training on several processes, with ``fit(..., distributed=True)`` under an MPI launcher."""

from samediff.distributed.shares import Shard
from samediff.distributed.team import whole_team

__all__ = ["Shard", "rank", "size"]


def rank() -> int:
    """The number of this process, from 0."""
    return whole_team().rank


def size() -> int:
    """The number of processes, which is 1 without a launcher."""
    return whole_team().size
