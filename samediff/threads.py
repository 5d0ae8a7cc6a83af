"""How many threads to use."""

from __future__ import annotations

import contextlib
import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from samediff.errors import BackendError


def thread_count() -> int:
    """``SAMEDIFF_NUM_THREADS``, or else as many as affinity and cgroup quotas allow."""
    setting = os.environ.get("SAMEDIFF_NUM_THREADS", "").strip()
    if setting and not (setting.isdecimal() and int(setting) > 0):
        raise BackendError(f"expected a positive integer in SAMEDIFF_NUM_THREADS, got {setting!r}")
    if setting:
        return int(setting)
    return max(1, math.ceil(min(len(allowed_cores()), _own_quota())))


def allowed_cores() -> set[int]:
    has_affinity = hasattr(os, "sched_getaffinity")
    return os.sched_getaffinity(0) if has_affinity else set(range(os.cpu_count() or 1))


def share_of_threads(cores_by_process: Sequence[set[int]]) -> int:
    """As `thread_count`, for one of several processes on a host, which may use these cores."""
    if os.environ.get("SAMEDIFF_NUM_THREADS", "").strip():
        return thread_count()
    users = Counter(core for cores in cores_by_process for core in cores)
    share = math.fsum(1 / users[core] for core in allowed_cores())
    return max(1, int(min(share + 1e-9, _own_quota() / len(cores_by_process))))


def _own_quota() -> float:
    return cpu_quota(Path("/sys/fs/cgroup"), _own_cgroup())


def _own_cgroup() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                return line.removeprefix("0::/")
    return ""


def cpu_quota(root: Path, cgroup: str) -> float:
    """The number of cores' worth of time that the cgroup and those above it allow."""
    version_2 = [[root / folder / "cpu.max"] for folder in (Path(cgroup), *Path(cgroup).parents)]
    version_1 = [root / "cpu" / "cpu.cfs_quota_us", root / "cpu" / "cpu.cfs_period_us"]
    quota = math.inf
    for files in (*version_2, version_1):
        with contextlib.suppress(OSError, ValueError):  # No such file, or "max" for no limit.
            allowed, period = map(int, " ".join(file.read_text() for file in files).split())
            quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota
