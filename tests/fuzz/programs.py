"""Random programs: lists of values, each an input or a step from the values before it."""

import math
from dataclasses import dataclass

import numpy as np

from samediff import SameDiff, SameDiffError
from samediff.graph.dtypes import FLOATS, as_dtype

SIZES = [1, 2, 3, 5, 16, 17, 64, 70, 300]
MOST_ELEMENTS = 200_000
MOST_AXES = 5
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan]


class Unfit(Exception):  # noqa: N818 - no error: another step is drawn
    """A step does not fit the values so far."""


@dataclass
class Input:
    array: np.ndarray
    is_constant: bool = False


def is_large(shape):
    return len(shape) > MOST_AXES or math.prod(size or 1 for size in shape) > MOST_ELEMENTS


class Program:
    """A step is a function of a graph and the values so far, and a maker gives one for a program.

    Attributes:
        entries: Inputs and steps.
        probes: Each entry's variable in a graph that never runs, for its shape and dtype.
    """

    def __init__(self, rng, dtypes=("float64",), sizes=SIZES, special=0.0):
        self.rng, self.dtypes, self.special = rng, [*map(as_dtype, dtypes)], special
        self.sizes = [int(size) for size in rng.choice(sizes, 3)]
        self._constants = self.choose(0.1, 0.3, 0.9)
        self.entries, self.probes, self._graph = [], [], self.graph("numpy")
        for _ in range(4):
            shape = [self.size() for _ in range(rng.choice(4, p=[0.1, 0.2, 0.55, 0.15]))]
            while is_large(shape):
                shape.pop()
            self.add_input(self.array(shape, self.choose(self.dtypes)))

    def graph(self, backend):
        return SameDiff(backend, dtype=self.dtypes[0], seed=0)

    def grow(self, makers, length):
        while length:
            count = len(self.entries)
            try:
                step = self.choose(makers)(self)
                probe = step(self._graph, self.probes)
                if probe.shape is None or is_large(probe.shape):
                    raise Unfit
            except (Unfit, SameDiffError):
                del self.entries[count:], self.probes[count:]
            else:
                self.entries.append(step)
                self.probes.append(probe)
                length -= 1
        return self

    @property
    def inputs(self):
        """The arrays that may be fed or trained, by position."""
        entries = enumerate(self.entries)
        return {i: e.array for i, e in entries if isinstance(e, Input) and not e.is_constant}

    def declare(self, sd, inputs):
        """All values, given what stands for each of `inputs`."""
        values = []
        for i, entry in enumerate(self.entries):
            if isinstance(entry, Input):
                values.append(inputs[i] if i in inputs else sd.constant(f"c{i}", entry.array))
            else:
                values.append(entry(sd, values))
        return values

    def some_positions(self):
        last = len(self.entries) - 1
        return [*(i for i in range(last) if self.chance(0.25)), last]

    def choose(self, *options):
        options = options[0] if len(options) == 1 else options
        return options[self.rng.integers(len(options))]

    def chance(self, probability=0.5):
        return bool(self.rng.random() < probability)

    def between(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def size(self):
        return self.choose(self.sizes)

    def shape(self, i):
        """With a guess for each size that depends on the data."""
        return tuple(2 if size is None else size for size in self.probes[i].shape)

    def array(self, shape, dtype):
        dtype = as_dtype(dtype)
        if is_large(shape):
            raise Unfit
        if dtype not in FLOATS:
            reach = 2**63 if self.chance(0.2) else 6
            numbers = self.rng.integers(-reach if dtype.kind == "i" else 0, reach, shape)
            return np.asarray(numbers % 2 if dtype.kind == "b" else numbers).astype(dtype)
        array = np.asarray(self.rng.normal(size=shape))
        if array.size and self.chance(self.special):
            count = self.choose(1, 3, array.size // 3)
            array.flat[self.rng.integers(array.size, size=count)] = self.rng.choice(SPECIAL, count)
        return array.astype(dtype)

    def add_input(self, array, *, is_constant=False):
        self.entries.append(Input(array, is_constant))
        name = f"x{self.rng.integers(2**62)}"
        self.probes.append(
            self._graph.constant(name, array)
            if is_constant
            else self._graph.placeholder(name, array.shape, array.dtype)
        )
        return len(self.entries) - 1

    def given(self, array):
        """The position of a new input, which may be a constant."""
        return self.add_input(np.asarray(array), is_constant=self.chance(self._constants))

    def pick(self, fits=lambda probe: True):
        """The position of a value that fits, more likely a recent one."""
        fitting = [i for i, probe in enumerate(self.probes) if fits(probe)]
        if not fitting:
            raise Unfit
        if self.chance():  # Or else a long program dwindles to single numbers.
            largest = max(math.prod(self.shape(i)) for i in fitting)
            fitting = [i for i in fitting if 20 * math.prod(self.shape(i)) >= largest]
        return fitting[-min(self.rng.geometric(0.35), len(fitting))]

    def operand(self, shape, dtype):
        """The position of a value of this type, which is a new input if there is none."""
        shape, dtype = tuple(shape), as_dtype(dtype)

        def fits(probe):
            return probe.shape == shape and probe.dtype == dtype

        if any(map(fits, self.probes)) and self.chance(0.8):
            return self.pick(fits)
        return self.given(self.array(shape, dtype))
