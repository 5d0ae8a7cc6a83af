"""The code by which a block of threads does its share of one sweep."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from samediff.backends.cuda.codegen import scalars
from samediff.backends.cuda.codegen.arguments import Arguments, Failure
from samediff.backends.cuda.tiling import Tile
from samediff.backends.regions.loops import REDUCERS, Instruction, Operand
from samediff.graph.dtypes import FLOAT64, FLOATS, INT32, DType
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, product
from samediff.ops.primitives.reduce import Reduction, neutral_element

_WARP = 32
_LONGEST_UNROLLED = 12


def _merger(kind: Reduction, dtype: DType) -> str:
    merged = scalars.apply(REDUCERS[kind], ["a", "b"], dtype)
    return f"[]({dtype} a, {dtype} b) -> {dtype} {{ return {merged}; }}"


def _atomically(kind: Reduction, dtype: DType, address: str, value: str) -> str:
    if kind == "sum" and dtype in (FLOAT64, INT32):
        return f"atomicAdd({address}, {value})"
    bits = 8 * dtype.itemsize
    types = f"uint{bits}, uint{max(bits, 32)}"
    return f"merge_atomically<{types}>({address}, {value}, {_merger(kind, dtype)})"


class SweepWriter:
    """In the code, `o` counts outputs, `r` the points behind one, and `v` those in a vector."""

    def __init__(
        self,
        tile: Tile,
        threads: int,
        arguments: Arguments,
        checks: Mapping[Node, int],
        number: int,
    ) -> None:
        self._tile, self._sweep, self._loop = tile, tile.sweep, tile.sweep.loop
        self._arguments, self._checks = arguments, checks
        self._held = f"held{number}"
        self._slots = threads // tile.lanes
        self._axis = (
            len(self._loop.space) - 1 if tile.is_along_reduced else self._sweep.kept_rank - 1
        )
        self._kept_width = 1 if tile.is_along_reduced else tile.width
        self._gap = 1 if tile.is_along_reduced else self._slots
        self._operands = {f"m{i}": operand for i, operand in enumerate(self._loop.operands)}
        self._totals = {n: o for n, o in self._operands.items() if o.reduction and not o.indexing}
        crosses_warps = tile.lanes > 1 and tile.lanes * self._gap > _WARP
        widest = max((self._accumulator(o).itemsize for o in self._totals.values()), default=0)
        self.scratch_bytes = crosses_warps * threads * self._kept_width * widest

    def _accumulator(self, operand: Operand) -> DType:
        assert operand.reduction
        return self._sweep.accumulator(operand.reduction, operand.value)

    def lasting(self) -> Iterator[str]:
        """The declarations of what outlives a pass."""
        if self._tile.held:
            operand, count = self._tile.held
            yield f"Pack<{operand.buffer.dtype}, {self._tile.width}> {self._held}[{count}];"

    def lines(self) -> Iterator[str]:
        tile, size = self._tile, self._arguments.size
        share, outputs = size(tile.share), size(product(self._sweep.kept))
        slot = f"threadIdx.x / {tile.lanes}" if self._gap == 1 else f"threadIdx.x % {self._slots}"
        # All threads make all rounds, as they have to meet in order to merge their totals.
        yield "#pragma unroll 1"
        yield f"for (count done = 0; done < {share}; done += {self._slots * self._kept_width}) {{"
        yield f"const count own = done + {slot} * {self._kept_width}, o = block * {share} + own;"
        yield f"const bool is_active = own < {share} && o < {outputs};"
        yield f"const count lane = threadIdx.x / {self._gap} % {tile.lanes};"
        yield from self._coordinates("o", self._sweep.kept, 0)
        for name, operand in self._totals.items():
            assert operand.reduction
            dtype = self._accumulator(operand)
            neutral = np.array(neutral_element(operand.reduction, dtype), dtype).tobytes()
            start = ", ".join([scalars.constant(neutral, dtype)] * self._kept_width)
            yield f"Pack<{dtype}, {self._kept_width}> total_{name} = {{{{{start}}}}};"
        yield "if (is_active) {"
        yield from self._reduction() if self._sweep.reduced else self._vector()
        yield "}"
        for name, operand in self._totals.items():
            yield from self._finish(name, operand)
        yield "}"

    def _coordinates(self, number: str, extents: Shape, first: int) -> Iterator[str]:
        for axis in reversed(range(len(extents))):
            extent = f"(count){self._arguments.size(extents[axis])}" if axis else ""
            yield f"const index i{first + axis} = {number}{extent and ' % ' + extent};"
            number = f"{number} / {extent}"

    def _reduction(self) -> Iterator[str]:
        sweep, size = self._sweep, self._arguments.size
        width = self._tile.width // self._kept_width
        start, end = "0", size(product(sweep.reduced))
        if sweep.chunk is not None:
            start = f"i0 * {size(sweep.chunk)}"
            end = f"minimum<count>((count){start} + {size(sweep.chunk)}, {end})"
        depth = self._tile.depth
        first, step = f"{start} + lane * {width * depth}", self._tile.lanes * width * depth
        point = [*self._coordinates("r", sweep.reduced, sweep.kept_rank), *self._vector()]
        if depth > 1:
            left, along = self._loop.operands[0], f"i{sweep.kept_rank}"
            pack = f"Pack<{left.buffer.dtype}, {depth}>"
            row = f"const {pack} row = *({pack}*)({self._address(left, sweep.kept_rank)} + r);"
            each = f"for (int u = 0; u < {depth}; ++u) {{", f"const index {along} = r + u;"
            point = [row, "#pragma unroll", *each, *self._vector(), "}"]
        if self._tile.held:
            # Only a loop that is unrolled in full can index registers.
            yield "#pragma unroll"
            yield f"for (int step = 0; step < ({end} + {step - 1}) / {step}; ++step) {{"
            yield from (
                f"const count r = {first} + step * {step};",
                f"if (r < {end}) {{",
                *point,
                "}",
            )
        else:
            is_wide = self._tile.width > 1 or depth > 1
            unrolled = 1 if len(self._loop.code) >= _LONGEST_UNROLLED else 4 if is_wide else 8
            yield f"#pragma unroll {unrolled}"
            yield from (f"for (count r = {first}; r < {end}; r += {step}) {{", *point)
        yield "}"

    def _address(self, operand: Operand, axes: int | None = None, *, is_lane: bool = False) -> str:
        layout, size = operand.view.layout, self._arguments.size
        terms = [f"i{a} * {size(s)}" for a, s in enumerate(layout.strides[:axes]) if s != 0]
        terms += [size(layout.offset)] * (layout.offset != 0)
        if is_lane and self._tile.width > 1:
            terms.append(f"(index)v * {size(layout.strides[self._axis])}")
        if operand.indexing:
            terms.append(f"x{operand.indexing.index} * {size(operand.indexing.stride)}")
        return f"{self._arguments.pointer(operand.buffer)} + ({' + '.join(terms) or 0})"

    def _is_in_range(self, operand: Operand) -> str:
        """After a failed check the run goes on, so a bad index must do no harm."""
        assert operand.indexing
        return (
            f"(uint64)x{operand.indexing.index} < {self._arguments.size(operand.indexing.length)}"
        )

    def _each_lane(self, width: int, statement: str) -> Iterator[str]:
        yield "#pragma unroll"
        yield f"for (int v = 0; v < {width}; ++v) {statement}"

    def _vector(self) -> Iterator[str]:
        """All loads precede all stores, so it can work in place."""
        width = self._tile.width
        plain = {n: o for n, o in self._operands.items() if not o.reduction and not o.indexing}
        for name, operand in plain.items():
            yield f"Pack<{operand.buffer.dtype}, {width}> {name};"
            if not operand.writes:
                yield from self._load(name, operand)
        yield from self._each_lane(width, "{")
        for number, instruction in enumerate(self._loop.code):
            yield f"const {instruction.dtype} x{number} = {self._value(number, instruction)};"
        for name, operand in self._operands.items():
            if operand.writes:
                yield self._keep(name, operand)
        yield "}"
        for name, operand in plain.items():
            if operand.writes:
                yield from self._move(name, operand, width)

    def _load(self, name: str, operand: Operand) -> Iterator[str]:
        tile = self._tile
        if tile.depth > 1 and operand is self._loop.operands[0]:
            yield from self._each_lane(tile.width, f"{name}.at[v] = row.at[u];")
        elif tile.held and operand is tile.held[0]:
            count, number = tile.held[1], f"(step * {tile.depth} + u)" if tile.depth > 1 else "step"
            held = f"{self._held}[{number} % {count}]"
            yield f"if ({number} >= {count} || pass == 0) {{"
            yield from self._move(name, operand, tile.width)
            yield from (f"if ({number} < {count}) {held} = {name};", "}")
            yield f"if ({number} < {count}) {name} = {held};"
        else:
            yield from self._move(name, operand, tile.width)

    def _move(
        self, name: str, operand: Operand, width: int, axes: int | None = None
    ) -> Iterator[str]:
        """Between memory and the pack of that name, in the operand's direction."""
        form = "{0} = {1};" if operand.writes else "{1} = {0};"
        if width > 1 and operand in self._tile.packed:
            memory = f"*(Pack<{operand.buffer.dtype}, {width}>*)({self._address(operand, axes)})"
            yield form.format(memory, name)
        else:
            memory = f"*({self._address(operand, axes, is_lane=width > 1)})"
            yield from self._each_lane(width, form.format(memory, f"{name}.at[v]"))

    def _value(self, number: int, instruction: Instruction) -> str:
        operands = [f"x{operand}" for operand in instruction.operands]
        dtypes = [self._loop.code[operand].dtype for operand in instruction.operands]
        if isinstance(instruction.detail, bytes):
            return scalars.constant(instruction.detail, instruction.dtype)
        if instruction.op_name == "load":
            operand = self._loop.operands[instruction.detail]
            if not operand.indexing:
                return f"m{instruction.detail}.at[v]"
            return f"{self._is_in_range(operand)} ? *({self._address(operand, is_lane=True)}) : 0"
        if instruction.op_name == "position":
            return "o + v"
        if instruction.op_name == "convert":
            return scalars.convert(operands[0], dtypes[0], instruction.dtype)
        if instruction.op_name == "checked":
            where = (
                str(self._checks[self._loop.checks[number]]),
                *map(self._arguments.failure, Failure),
            )
            return f"checked({', '.join([*operands, *where])})"
        return scalars.apply(instruction.op_name, operands, dtypes[-1])

    def _keep(self, name: str, operand: Operand) -> str:
        value, instruction = f"x{operand.value}", self._loop.code[operand.value]
        if operand.indexing:
            assert operand.reduction
            address = self._address(operand, is_lane=True)
            update = _atomically(operand.reduction, instruction.dtype, address, value)
            return f"if ({self._is_in_range(operand)}) {update};"
        if not operand.reduction:
            return f"{name}.at[v] = {value};"
        total, dtype = f"total_{name}.at[v % {self._kept_width}]", self._accumulator(operand)
        if self._sweep.is_product and dtype in FLOATS:
            return "{0} = fma(x{1}, x{2}, {0});".format(total, *instruction.operands)
        value = scalars.convert(value, instruction.dtype, dtype)
        return f"{total} = {scalars.apply(REDUCERS[operand.reduction], [total, value], dtype)};"

    def _finish(self, name: str, operand: Operand) -> Iterator[str]:
        assert operand.reduction
        dtype, width = self._accumulator(operand), self._kept_width
        if self._tile.lanes > 1:
            merge = _merger(operand.reduction, dtype)
            yield f"merge_lanes<{self._tile.lanes}, {self._gap}>(total_{name}, scratch, {merge});"
        yield "if (is_active && lane == 0) {"
        yield f"Pack<{operand.buffer.dtype}, {width}> {name};"
        yield from self._each_lane(width, f"{name}.at[v] = total_{name}.at[v];")
        yield from self._move(name, operand, width, self._sweep.kept_rank)
        yield "}"
