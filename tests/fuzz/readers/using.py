"""Loading and running a spoilt model, under caps on time and memory."""

import contextlib
import math
import signal
import traceback
import warnings
from unittest import mock

import numpy as np

from samediff import SameDiffError
from samediff.backends import interpreter
from samediff.graph import sizes
from samediff.graph.subgraph import Subgraph
from samediff.graph.walk import ancestors
from tests.fuzz.guards import EDGES, guarded

MOST_SECONDS_TO_LOAD_OR_PLAN = 20
MOST_SECONDS_TO_RUN = 0.5
MOST_ELEMENTS = 2**22


class TooSlow(BaseException):
    """Loading or planning hangs."""


class Laborious(BaseException):
    """A model may well ask for an endless loop or a huge tensor."""


@contextlib.contextmanager
def _within(seconds, error):
    """Counts the processor's time, so that a busy machine changes nothing."""

    def expire(*_):
        raise error

    handler = signal.signal(signal.SIGVTALRM, expire)
    left, _ = signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, left)
        signal.signal(signal.SIGVTALRM, handler)


def _require_small(results, values):
    for variable in ancestors(results):
        known = (n for n in variable.type.shape or () if values.keys() >= {*sizes.symbols(n)})
        if math.prod(sizes.evaluate(n, values) or 1 for n in known) > MOST_ELEMENTS:
            raise Laborious
        for body in variable.node.attributes.values() if variable.node else ():
            if isinstance(body, Subgraph):
                _require_small(body.results, values)


class _Plan(interpreter._Plan):
    """One kernel over a huge tensor could not be interrupted."""

    def __init__(self, computation, arrays, context):
        with _within(MOST_SECONDS_TO_LOAD_OR_PLAN, TooSlow):
            super().__init__(computation, arrays, context)
        found = self.specialization
        _require_small(found.lowered.results, found.match(computation.numbers(arrays)))


def require_plain(text):
    assert text.replace("\n", "").isprintable(), f"{text!r} would reach a terminal"


def _require_plain_trace(error):
    require_plain("".join(traceback.format_exception(error)))


def _feed(random, type, example):
    if type.element:
        item = _feed(random, type.element, None)
        return item if type.is_optional else [item]
    shape = [random.randrange(4)] * random.randrange(4) if type.shape is None else type.shape
    shape = [n if isinstance(n, int) and 0 <= n < 64 else random.randrange(4) for n in shape]
    is_whole = isinstance(example, np.ndarray) and random.random() < 0.8
    with np.errstate(all="ignore"):
        if is_whole:
            return example.astype(type.dtype)
        return np.resize([1, 0, 2, 1, 3], shape[:4]).astype(type.dtype)


def feeds_for(random, sd, examples):
    wanted = sd._graph.placeholders_for(sd._outputs)
    return {v.name: _feed(random, v.type, examples.get(v.name)) for v in wanted}


def loaded(load):
    """What `load` gives, or None if it refuses as it should."""
    try:
        with _within(MOST_SECONDS_TO_LOAD_OR_PLAN, TooSlow):
            return load()
    except SameDiffError as error:
        _require_plain_trace(error)
        return None


def outcome(random, load, examples, use=lambda sd, feeds: sd.output(feeds)):
    """`load` takes the name of a back end. Native code runs between guard pages."""
    backend = random.choice(["numpy", "native"])
    with guarded(random.choice(EDGES)), warnings.catch_warnings(action="ignore"):
        if (sd := loaded(lambda: load(backend))) is None:
            return "refused"
        require_plain(sd.summary() + repr(sd._graph.variables) + repr(sd.trainers))
        try:
            with (
                _within(MOST_SECONDS_TO_RUN, Laborious),
                mock.patch.object(interpreter, "_Plan", _Plan),
            ):
                for _ in range(2):  # The second feeds may reuse the plan for other sizes.
                    use(sd, feeds_for(random, sd, examples))
        except (Laborious, MemoryError):
            return "too large to run"
        except SameDiffError as error:
            _require_plain_trace(error)
            return "failed to run"
    return "ran"
