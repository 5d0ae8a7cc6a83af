"""The kernel that calls others again and again."""

from __future__ import annotations

import attrs

from samediff.backends.native.codegen.ir import I64, PTR, Value
from samediff.backends.native.codegen.kernel import KernelFunction
from samediff.backends.native.codegen.target import Target


@attrs.frozen
class RepeatKernel:
    """Makes passes over a list of calls, some of whose arguments move on after each pass.

    Arguments: the numbers of passes, of calls and of moves; for each move, the position of an
    argument from the first call's start, and what to add to it; for each call, the kernel's
    address, the number of its arguments, and those.
    """

    def emit(self, target: Target) -> str:
        function = KernelFunction()
        passes, calls, moves = function.integers(3)
        first_move = function.rest()
        first_call = first_move.at("i64", 2 * moves)

        def advance(times: Value | int) -> None:
            with function.loop(0, moves) as loop:
                move = first_move.at("i64", 2 * loop.index)
                argument = first_call.at("i64", move.load(I64))
                argument.store(argument.load(I64) + move.at("i64", 1).load(I64) * times)

        with function.loop(0, passes):
            with function.loop(0, calls, carried=[first_call]) as loop:
                (call,) = loop.carried
                arguments = call.at("i64", 2)
                function.call(None, call.load(PTR), arguments, function.failed)
                loop.carried = [arguments.at("i64", call.at("i64", 1).load(I64))]
            advance(1)
        advance(-passes)  # A loop around this one calls it with the same list again.
        return function.finish()
