"""Runs the fuzzers by turns, each turn in a new process, and says how to repeat each failure."""

import argparse
import collections
import importlib
import itertools
import os
import secrets
import subprocess
import sys
import tempfile
import time

from tests.fuzz import FUZZERS

SECONDS_PER_TURN = 120


def turn(name, seed, seconds, environment):
    """The outcomes of the trials from `seed` on. A crash or a hang is the last of them."""
    reading, writing = os.pipe()
    command = [sys.executable, "-m", "tests.fuzz.worker", name, *map(str, (seed, seconds, writing))]
    with subprocess.Popen(command, env=os.environ | environment, pass_fds=[writing]) as worker:
        os.close(writing)
        with os.fdopen(reading) as pipe:
            for outcome in map(str.strip, pipe):
                if not outcome:
                    return
                yield outcome
    print(f"the process ended with status {worker.returncode}")
    yield "FAILED"


def fuzz(names, seed, seconds):
    """The count of each outcome, by fuzzer."""
    modules = {name: importlib.import_module(f"tests.fuzz.{name}") for name in names}
    settings = {n: itertools.cycle(getattr(m, "ENVIRONMENTS", [{}])) for n, m in modules.items()}
    counts = {name: collections.Counter() for name in names}
    end, longest = time.monotonic() + seconds, min(SECONDS_PER_TURN, seconds / len(names))
    for name in itertools.cycle(names):
        # What the user has set holds, so that a failure can be repeated.
        environment = {k: os.environ.get(k, v) for k, v in next(settings[name]).items()}
        prefix = "".join(f"{key}={value} " for key, value in environment.items())
        for outcome in turn(name, seed, min(longest, end - time.monotonic()), environment):
            counts[name][outcome] += 1
            if outcome == "FAILED":
                print(f'FAILED: {prefix}make fuzz MINUTES=0 ARGS="{name} --seed {seed}"')
            seed += 1
        print(f"{prefix}{name}, so far: {dict(counts[name])}")
        if time.monotonic() >= end:
            break
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=FUZZERS, help=f"any of {FUZZERS}")
    parser.add_argument("--minutes", type=float, default=30, help="0 runs one trial")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**12), help="the first")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    print(f"from seed {options.seed}")
    with tempfile.TemporaryDirectory(prefix="samediff-fuzz-") as cache:
        os.environ["SAMEDIFF_CACHE_DIR"] = cache
        counts = fuzz(options.names, options.seed, 60 * options.minutes)
    total = sum(counts.values(), collections.Counter())
    print(f"{total.total()} trials in {options.minutes:g} minutes, {total['FAILED']} failed")
    return bool(total["FAILED"])


if __name__ == "__main__":
    sys.exit(main())
