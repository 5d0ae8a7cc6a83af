"""What an MPI launcher says in the environment, which can be read before MPI starts."""

from __future__ import annotations

import os
import signal
import stat
import sys
import time
import traceback
from types import TracebackType
from typing import NoReturn

_MOST_SECONDS_TO_BE_HEARD = 5


def _number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)


def launched_ranks() -> int:
    return _number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS") or 1


def is_mpi_job() -> bool:
    """Slurm's tasks alone do not count, as they may be independent."""
    return (_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE") or 1) > 1


def local_rank() -> int:
    """Among the ranks on this host."""
    return _number("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID") or 0


def _wait_until_heard() -> None:
    """An abort makes MPICH's launcher drop what it has not yet read from this rank's pipes."""
    if sys.platform != "win32":
        import fcntl  # noqa: PLC0415 - not on Windows
        import termios  # noqa: PLC0415

        deadline = time.monotonic() + _MOST_SECONDS_TO_BE_HEARD
        for pipe in (stream for stream in (1, 2) if stat.S_ISFIFO(os.fstat(stream).st_mode)):
            while any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))):
                if time.monotonic() > deadline:
                    return
                time.sleep(0.001)


def end_job(error: BaseException) -> NoReturn:
    """Say why, and end all ranks, as the others would wait for this one for ever."""
    mpi = sys.modules.get("mpi4py.MPI")
    world = mpi.COMM_WORLD if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None
    rank = world.rank if world else _number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
    sys.stdout.flush()
    cause = "".join(traceback.format_exception(error))
    print(f"Rank {rank} failed, so the job ends:\n{cause}", file=sys.stderr, flush=True)
    _wait_until_heard()
    if world:
        world.Abort(1)
    # Before MPI has started, MPICH's launcher takes notice only of death by a signal.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)
    raise SystemExit(1)


def _end_job_on(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
    end_job(error)


def end_job_on_errors() -> None:
    """From now on, unless the program has a hook of its own for errors that it does not catch."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _end_job_on
