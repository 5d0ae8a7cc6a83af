"""The native loop that runs a schedule, and the loop of a worker thread.

A schedule is a table of 64-bit words. Its instructions start with an `Opcode`:

- STAGE: a `StageWord` header, then calls. A call is a kernel's address, the number of its
  arguments, and four words for each: ``registers[a] + b + counters[c] * d``.
- ASSIGN r, a, b: ``registers[r] = registers[a] + b``.
- JUMP_IF_FALSE target, a, b: jump if the byte at ``registers[a] + b`` is 0.
- JUMP_IF_ZERO target, a, 0: jump if ``registers[a]`` is 0.
- END.

The registers lie at the start of a call's arena. The first have the meanings of `Register`, and
the next hold the addresses of the call's arrays.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator

import attrs

from samediff.backends.native.codegen.ir import I1, I8, I32, I64, PTR, Function, Type, Value
from samediff.backends.native.codegen.kernel import ENTRY
from samediff.backends.native.codegen.target import Target

WORKER_ENTRY = "serve"
MOST_ARGUMENTS = 4096

# CPython's layouts: where a tuple's items begin, and where an ndarray keeps its data pointer.
TUPLE_ITEMS = tuple.__basicsize__
ARRAY_DATA = object.__basicsize__

_SPINS_BEFORE_YIELDING = 2_000
_SPINS_BEFORE_SLEEPING = 4_000
_WORK_BETWEEN_RETURNS = 4 * 10**9


class Opcode(enum.IntEnum):
    STAGE, ASSIGN, JUMP_IF_FALSE, JUMP_IF_ZERO, END = range(5)


class TableWord(enum.IntEnum):
    """The table's header. `POOL` is 0 if no stage has work for several lanes."""

    ARRAYS, POOL, CODE = range(3)


class StageWord(enum.IntEnum):
    """A stage covers `EXTENT` rows in `CHUNKS` chunks, each of which it cuts into blocks.

    The calls up to `BODY` run once for each chunk, and those from there to `END` for each block.
    Both are counted from the start of the stage.
    """

    OPCODE, END, BODY, WORK, LANES, CHUNKS, CHUNK_ROWS, BLOCK_ROWS, EXTENT, CALLS = range(10)


class Counter(enum.IntEnum):
    START, ROWS, LANE, CHUNK = range(4)


class Register(enum.IntEnum):
    """Where `STEPS` is not 0, the machine returns before each stage, so that it can be timed."""

    ZERO, FAILED, RESUME, STEPS, TABLE, ARENA, FIRST_ARRAY = range(7)


class Outcome(enum.IntEnum):
    """`PAUSED` lets Python see signals in a long loop. After it or `STEPPED`, calling resumes."""

    DONE, PAUSED, FAILED, STEPPED = range(4)


class PoolWord(enum.IntEnum):
    """The pool's header. Lane i's mailbox lies `MAILBOX_WORDS` * i words from its start."""

    OWNED, STOPPING, YIELD = range(3)


MAILBOX_WORDS = 16  # Two cache lines, as CPUs fetch them in pairs.


class _Mailbox(enum.IntEnum):
    STATE, STAGE, REGISTERS = range(3)


class _State(enum.IntEnum):
    IDLE, POSTED, RUNNING = range(3)


def _word(base: Value, index: Value | int, type: Type = I64) -> Value:
    return base.at("i64", index).load(type)


def _observe(base: Value, index: int) -> Value:
    return base.function.emit(I64, f"load atomic i64, {base.at('i64', index)} acquire, align 8")


def _publish(base: Value, index: int, value: int) -> None:
    base.function.line(f"store atomic i64 {int(value)}, {base.at('i64', index)} release, align 8")


def _exchange(base: Value, index: int, old: int, new: int) -> Value:
    """Whether the word held `old`, and so now holds `new`."""
    function, place = base.function, base.at("i64", index)
    pair = function.emit(I64, f"cmpxchg {place}, i64 {int(old)}, i64 {int(new)} acq_rel acquire")
    return function.emit(I1, f"extractvalue {{i64, i1}} {pair.text}, 1")


@contextlib.contextmanager
def _forever(function: Function, *carried: Value) -> Iterator[list[Value]]:
    """A loop that ends only by returning. Its body updates the list in place."""
    with function.loop(0, function.constant(I64, 1), 0, carried) as loop:
        yield loop.carried
    function.line("unreachable")


@attrs.frozen
class Machine:
    """Exports ``int64 entry(tuple arrays)`` and ``void serve(pool, int64 lane)``.

    The tuple holds the table, the arena, and then the call's arrays. Reading it here is safe
    without the GIL, as the caller keeps it alive, and far cheaper than asking for each address.
    """

    tuple_items: int = TUPLE_ITEMS
    array_data: int = ARRAY_DATA

    def emit(self, target: Target) -> str:
        functions = [_calls(), _lane(), _wait(target), _await_idle(), _stage(), _interpret()]
        return "\n".join(map(str, [*functions, self._entry(), _serve()]))

    def _entry(self) -> Function:
        function = Function(ENTRY, [PTR], I64)
        items = function.parameters[0].at("i8", self.tuple_items)

        def data(position: Value | int) -> Value:
            return _word(items, position, PTR).at("i8", self.array_data).load(PTR)

        table, registers = data(0), data(1)
        with function.loop(0, _word(table, TableWord.ARRAYS)) as loop:
            registers.at("i64", loop.index + Register.TABLE).store(data(loop.index))
        pool = _word(table, TableWord.POOL)
        with function.when(pool.differs(0), function.constant(I1, 0)) as owns:
            owns[0] = _exchange(pool.cast("inttoptr", "ptr"), PoolWord.OWNED, 0, 1)
        # A caller that finds the workers taken runs every lane itself, with the same result.
        workers = owns[0].select(pool, 0).cast("inttoptr", "ptr")
        outcome = function.call(I64, "interpret", table, registers, workers)
        with function.when(owns[0]):
            _publish(workers, PoolWord.OWNED, 0)
        function.leave(outcome)
        return function


def _interpret() -> Function:
    function = Function("interpret", [PTR, PTR, PTR], I64)
    table, registers, pool = function.parameters
    resume, zero = registers.at("i64", Register.RESUME), function.constant(I64, 0)
    start = resume.load(I64).intrinsic("smax", TableWord.CODE)
    resume.store(zero)
    with _forever(function, start, zero) as state:
        position, work = state
        here = table.at("i64", position)
        opcode = here.load(I64)
        with function.when(opcode.equals(Opcode.END)):
            function.leave_early(zero.like(Outcome.DONE))
        with function.when(opcode.equals(Opcode.STAGE), position + 4, work + 1000) as following:
            with function.when(_word(registers, Register.STEPS).differs(0) & work.differs(0)):
                resume.store(position)
                function.leave_early(zero.like(Outcome.STEPPED))
            function.call(None, "stage", here, registers, pool)
            with function.when(_word(registers, Register.FAILED).differs(0)):
                function.leave_early(zero.like(Outcome.FAILED))
            following[:] = position + _word(here, StageWord.END), work + _word(here, StageWord.WORK)
        with function.when(opcode.differs(Opcode.STAGE), following[0]) as after:
            operand, value = _word(here, 1), _word(registers, _word(here, 2)) + _word(here, 3)
            with function.when(opcode.equals(Opcode.ASSIGN)):
                registers.at("i64", operand).store(value)
            with function.when(opcode.equals(Opcode.JUMP_IF_FALSE), value) as tested:
                tested[0] = value.cast("inttoptr", "ptr").load(I8).cast("zext", "i64")
            jumps = opcode.differs(Opcode.ASSIGN) & tested[0].equals(0)
            with function.when(jumps & (operand < position) & (work > _WORK_BETWEEN_RETURNS)):
                resume.store(operand)
                function.leave_early(zero.like(Outcome.PAUSED))
            after[0] = jumps.select(operand, following[0])
        state[:] = after[0], following[1]
    return function


def _stage() -> Function:
    function = Function("stage", [PTR, PTR, PTR])
    stage, registers, pool = function.parameters
    lanes = _word(stage, StageWord.LANES)
    with function.when(lanes.equals(1) | pool.cast("ptrtoint", "i64").equals(0)):
        with function.loop(0, lanes) as loop:
            function.call(None, "lane", stage, registers, loop.index)
        function.leave_early()
    with function.loop(1, lanes) as loop:
        mailbox = pool.at("i64", loop.index * MAILBOX_WORDS)
        mailbox.at("i64", _Mailbox.STAGE).store(stage)
        mailbox.at("i64", _Mailbox.REGISTERS).store(registers)
        _publish(mailbox, _Mailbox.STATE, _State.POSTED)
    function.call(None, "lane", stage, registers, lanes.like(0))
    # Take back what no worker has started, so that a sleeping or descheduled one costs nothing.
    with function.loop(1, lanes) as loop:
        mailbox = pool.at("i64", loop.index * MAILBOX_WORDS)
        with function.when(_exchange(mailbox, _Mailbox.STATE, _State.POSTED, _State.IDLE)):
            function.call(None, "lane", stage, registers, loop.index)
    with function.loop(1, lanes) as loop:
        function.call(None, "await_idle", pool, pool.at("i64", loop.index * MAILBOX_WORDS))
    function.leave()
    return function


def _lane() -> Function:
    function = Function("lane", [PTR, PTR, I64])
    stage, registers, lane = function.parameters
    counters = function.emit(PTR, f"alloca i64, i64 {len(Counter)}")
    counters.at("i64", Counter.LANE).store(lane)
    first, body, end = (
        stage.at("i64", position)
        for position in (StageWord.CALLS, _word(stage, StageWord.BODY), _word(stage, StageWord.END))
    )
    chunk_rows, block_rows = _word(stage, StageWord.CHUNK_ROWS), _word(stage, StageWord.BLOCK_ROWS)
    with function.loop(
        lane, _word(stage, StageWord.CHUNKS), _word(stage, StageWord.LANES)
    ) as chunks:
        start = chunks.index * chunk_rows
        stop = (start + chunk_rows).intrinsic("smin", _word(stage, StageWord.EXTENT))
        counters.at("i64", Counter.CHUNK).store(chunks.index)
        counters.at("i64", Counter.START).store(start)
        with function.when(first.differs(body)):
            function.call(None, "calls", first, body, registers, counters)
        with function.loop(start, stop, block_rows) as blocks:
            counters.at("i64", Counter.START).store(blocks.index)
            counters.at("i64", Counter.ROWS).store(
                (stop - blocks.index).intrinsic("smin", block_rows)
            )
            function.call(None, "calls", body, end, registers, counters)
    function.leave()
    return function


def _calls() -> Function:
    function = Function("calls", [PTR, PTR, PTR, PTR])
    first, end, registers, counters = function.parameters
    arguments = function.emit(PTR, f"alloca i64, i64 {MOST_ARGUMENTS}")
    with _forever(function, first) as state:
        (call,) = state
        with function.when(call.equals(end)):
            function.leave_early()
        with function.loop(0, _word(call, 1), carried=[call.at("i64", 2)]) as loop:
            a, b, c, d = (_word(loop.carried[0], i) for i in range(4))
            arguments.at("i64", loop.index).store(_word(registers, a) + b + _word(counters, c) * d)
            loop.carried = [loop.carried[0].at("i64", 4)]
        function.call(None, call.load(PTR), arguments, registers.at("i64", Register.FAILED))
        state[:] = loop.carried
    return function


def _wait(target: Target) -> Function:
    """One short wait. After many, it offers the core to others, in case the machine is crowded."""
    function = Function("wait", [PTR, I64])
    pool, spins = function.parameters
    if target.is_x86:
        function.call(None, "llvm.x86.sse2.pause")
    with function.when(spins > _SPINS_BEFORE_YIELDING):
        function.call(I32, _word(pool, PoolWord.YIELD, PTR))
    function.leave()
    return function


def _await_idle() -> Function:
    function = Function("await_idle", [PTR, PTR])
    pool, mailbox = function.parameters
    with _forever(function, function.constant(I64, 0)) as spins:
        with function.when(_observe(mailbox, _Mailbox.STATE).equals(_State.IDLE)):
            function.leave_early()
        function.call(None, "wait", pool, spins[0])
        spins[0] += 1
    return function


def _serve() -> Function:
    """Runs what is posted for its lane, and returns when nothing has come for a while."""
    function = Function(WORKER_ENTRY, [PTR, I64])
    pool, lane = function.parameters
    mailbox = pool.at("i64", lane * MAILBOX_WORDS)
    with _forever(function, lane.like(0)) as spins:
        is_posted = _observe(mailbox, _Mailbox.STATE).equals(_State.POSTED)
        with function.when(is_posted, spins[0] + 1) as counted:
            with function.when(_exchange(mailbox, _Mailbox.STATE, _State.POSTED, _State.RUNNING)):
                job = (_word(mailbox, word, PTR) for word in (_Mailbox.STAGE, _Mailbox.REGISTERS))
                function.call(None, "lane", *job, lane)
                _publish(mailbox, _Mailbox.STATE, _State.IDLE)
            counted[0] = lane.like(0)
        with function.when(counted[0] > _SPINS_BEFORE_YIELDING):
            is_unused = _observe(pool, PoolWord.OWNED).equals(0) & (
                counted[0] > _SPINS_BEFORE_SLEEPING
            )
            with function.when(is_unused | _observe(pool, PoolWord.STOPPING).differs(0)):
                function.leave_early()
        function.call(None, "wait", pool, counted[0])
        spins[:] = counted
    return function
