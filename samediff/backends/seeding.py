"""The key that each call of a graph with random ops is fed."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.backends.outline import Outline
from samediff.backends.program import Program
from samediff.graph.draws import KEY_DTYPE
from samediff.graph.dtypes import Array
from samediff.graph.variable import SDVariable
from samediff.settings import as_count


class Keys:
    """All of a graph's random state. Steps count apart, so no other call disturbs training."""

    def __init__(self, seed: int | None) -> None:
        # NumPy takes a sequence too, and would refuse a bad number only at the first draw.
        self.seed = seed if seed is None or np.ndim(seed) else as_count("seed", seed, least=0)
        self._counting = threading.Lock()
        self.calls = self.steps = 0

    @functools.cached_property
    def first(self) -> list[int]:
        """The keys of the first call and of the first step."""
        # The spawn key keeps them apart from the numbers that initialise and shuffle.
        sequence = np.random.SeedSequence(self.seed, spawn_key=(0,))
        return [*map(int, sequence.generate_state(2, np.uint64))]

    @functools.cached_property
    def generator(self) -> np.random.Generator:
        """For initial values and for shuffling."""
        return np.random.default_rng(self.seed)

    def for_call(self) -> Array:
        with self._counting:
            number, self.calls = self.calls, self.calls + 1
        return np.array((self.first[0] + number) % 2**64, KEY_DTYPE)

    def for_step(self, ahead: int = 0) -> Array:
        return np.array((self.first[1] + self.steps + ahead) % 2**64, KEY_DTYPE)


class SeededProgram:
    """Supplies the last feed of a program, which is its key."""

    def __init__(self, program: Program, keys: Keys, *, is_step: bool) -> None:
        self.revision = program.revision
        self._program, self._keys, self._is_step = program, keys, is_step

    def outline(self, values: Sequence[Any]) -> tuple[Outline, dict[SDVariable, Array]]:
        return self._program.outline((*values, np.zeros((), KEY_DTYPE)))

    def __call__(self, values: Sequence[Any]) -> Sequence[Array]:
        if not self._is_step:
            return self._program((*values, self._keys.for_call()))
        # Steps hold the write lock, and one that fails does not count.
        results = self._program((*values, self._keys.for_step()))
        self._keys.steps += 1
        return results
