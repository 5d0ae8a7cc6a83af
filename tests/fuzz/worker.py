"""Runs trials in a process that may crash, and tells its parent of each through a pipe."""

import faulthandler
import importlib
import itertools
import os
import resource
import sys
import time
import traceback

MOST_BYTES = 6 * 2**30
MOST_SECONDS_PER_TRIAL = 180


def work(name, first_seed, seconds, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    trial, end = importlib.import_module(f"tests.fuzz.{name}").trial, time.monotonic() + seconds
    for seed in itertools.count(first_seed):
        faulthandler.dump_traceback_later(MOST_SECONDS_PER_TRIAL, exit=True)
        try:
            outcome = trial(seed) or "passed"
        except Exception:
            traceback.print_exc()
            outcome = "FAILED"
        os.write(pipe, f"{outcome}\n".encode())
        if time.monotonic() >= end:
            break
    os.write(pipe, b"\n")


if __name__ == "__main__":
    work(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
