"""Chains of products with AMX.

The host does not rename the registers of tiles, and a store of one holds up all that follows until
its sums are ready. So the work is staggered: while AMX makes one product, vectors lay out the
factors of the next, and the sums of the last are stored.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import count
from itertools import product as each_pair
from typing import NamedTuple

from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.matrices import adders
from pumice.translate.cpu.matrices.layouts import ROW, ROWS, TILE, Layout
from pumice.translate.cpu.matrices.packing import Packed
from pumice.translate.cpu.matrices.places import A, Chain, Operand, operands, result_count
from pumice.translate.cpu.matrices.ranges import are_ordinary_factors, are_ordinary_sums
from pumice.translate.llvm import Typed, integer

FEATURES = "avx512bw", "amx-tile", "amx-bf16", "amx-int8"
_FIRST_OF_A, _FIRST_OF_B = 4, 6  # the first four registers hold sums
_SIGNS = {"i8": "s", "u8": "u"}


class _Job(NamedTuple):
    result: Typed
    operands: tuple[Operand, Operand]
    is_first: bool  # of its chain
    is_last: bool


class Tiles:
    def __init__(self, frame: Frame, product: Packed) -> None:
        self._frame, self._ir, self._product = frame, frame.ir, product
        self.adder = adders.for_tiles(product.add, product.formats[A])
        self._layout = Layout(frame.ir, product, self.adder)
        self._corners = [*each_pair(range(self._layout.across), repeat=2)]
        self._instruction = "tdpbf16ps"
        if product.is_integer:
            self._instruction = f"tdpb{''.join(_SIGNS[each] for each in product.formats)}d"
        self._sums, self._steps = count(), count()  # so that each takes other registers
        self._later: dict[int, list[Callable[[], object]]] = defaultdict(list)  # by job
        self._laid_out: dict[Operand, Typed] = {}
        self._free: list[Typed] = []

    def prepare(self, chains: Sequence[Chain]) -> Typed:
        """Put each C into its result, and say whether AMX can do the rest."""
        ir, product = self._ir, self._product
        conditions = [ir.op("icmp ne", ir.call("pumice_prepare_tiles", "i32"), 0)]
        for which, arrays in () if product.is_integer else operands(chains):
            conditions.append(ir.invoke((product, which), partial(self._check, which), *arrays))
        for result, c, _ in chains:
            if c or self._adds_to_floats:
                conditions.append(ir.invoke((product, "C", bool(c)), self._start, result, *c))
        return reduce(partial(ir.op, "and"), conditions)

    @property
    def _adds_to_floats(self) -> bool:
        return not (self._product.is_integer or self.adder.finish)

    def _check(self, which: int, *arrays: Typed) -> Typed:
        dwords = [each for tile in self._layout.dwords(which, arrays) for each in tile]
        return are_ordinary_factors(self._ir, dwords, self._product.formats[which])

    def _start(self, result: Typed, *c: Typed) -> Typed:
        ir, size = self._ir, 4 * self._frame.wave_size

        def rows() -> Iterator[Typed]:
            for offset in range(0, size * result_count(self._product), ROW):
                target = ir.at(result, offset)
                row = ir.load("i32", ir.at(c[offset // size], offset % size) if c else target, 16)
                if c:
                    ir.store(row, target)
                yield row

        is_ordinary = are_ordinary_sums(ir, rows())
        return is_ordinary if self._adds_to_floats else integer(1, "i1")

    def multiply(self, chains: Sequence[Chain]) -> None:
        jobs = [
            _Job(result, pair, n == 0, n == len(products) - 1)
            for result, _, products in chains
            for n, pair in enumerate(products)
        ]
        uses = Counter(each for job in jobs for each in job.operands)
        dots = [self._frame.allocate(TILE) for _ in range(2 * bool(self.adder.finish))]
        first = 0
        for number, job in enumerate(jobs):
            for each in jobs[number : number + 2]:
                self._lay_out(each)
            if dots or job.is_first:
                first = next(self._sums) * len(self._corners) % _FIRST_OF_A
            if dots:
                self._sum_and_finish(number, job, first, dots[number % 2])
            else:
                self._accumulate(number, job, first)
            uses.subtract(job.operands)
            self._free += (self._laid_out.pop(each) for each in job.operands if not uses[each])
            self._catch_up(number)
        for number in sorted(self._later):
            self._catch_up(number)

    def _catch_up(self, number: int) -> None:
        for work in self._later.pop(number, ()):
            work()

    def _lay_out(self, job: _Job) -> None:
        for operand in job.operands:
            if operand not in self._laid_out:
                tiles = self._free.pop() if self._free else self._frame.allocate(self._layout.size)
                write = partial(self._layout.write, operand.which)
                self._ir.invoke(
                    (self._product, "tiles", operand.which), write, tiles, *operand.arrays
                )
                self._laid_out[operand] = tiles

    def _accumulate(self, number: int, job: _Job, first: int) -> None:
        def move_sums(name: str) -> None:
            stride = 4 * self._product.width
            for tile, (row, column) in enumerate(self._corners, first):
                pointer = self._ir.at(job.result, ROWS * row * stride + ROW * column)
                self._move(name, tile, pointer, stride)

        if job.is_first:
            if len(self._corners) == _FIRST_OF_A:
                self._catch_up(number)
            move_sums("tileloadd64")
        self._add(job, first)
        if job.is_last:
            self._later[number + 1].append(partial(move_sums, "tilestored64"))

    def _sum_and_finish(self, number: int, job: _Job, tile: int, dots: Typed) -> None:
        self._do("tilezero", tile)
        self._add(job, tile)
        self._later[number + 1].insert(0, partial(self._move, "tilestored64", tile, dots, ROW))
        key, firsts = (self._product, "finish"), (each.arrays[0] for each in job.operands)
        finish = partial(self._ir.invoke, key, self._finish, job.result, dots, *firsts)
        self._later[number + 2].append(finish)

    def _add(self, job: _Job, first: int) -> None:
        ir, across = self._ir, self._layout.across
        a, b = (self._laid_out[each] for each in job.operands)
        for step in range(self._layout.deep):
            other = next(self._steps) * across % 2
            for tile, (row, column) in enumerate(self._corners, first):
                left, right = _FIRST_OF_A + row + other, _FIRST_OF_B + column + other
                if not column:
                    pointer = ir.at(a, (step * across + row) * TILE)
                    self._move("tileloadd64", left, pointer, self._layout.stride_of_a)
                if not row:
                    self._move("tileloadd64", right, ir.at(b, (step * across + column) * TILE), ROW)
                self._do(self._instruction, tile, left, right)

    def _finish(self, result: Typed, dots: Typed, *factors: Typed) -> None:
        ir, finish = self._ir, self.adder.finish
        assert finish
        firsts = self._layout.first_products(*factors)
        for start in range(0, TILE, 4 * ROW):
            rows = range(start, start + 4 * ROW, ROW)
            cases = [
                [*(ir.load("float", ir.at(each, row), 16) for each in (result, dots)), next(firsts)]
                for row in rows
            ]
            for row, sums in zip(rows, ir.evaluate_each(finish, cases), strict=True):
                ir.store(sums, ir.at(result, row))

    def _move(self, name: str, tile: int, pointer: Typed, stride: int) -> None:
        self._ir.call(
            f"llvm.x86.{name}", "void", integer(tile, "i8"), pointer, integer(stride, "i64")
        )

    def _do(self, name: str, *tiles: int) -> None:
        self._ir.call(f"llvm.x86.{name}", "void", *(integer(each, "i8") for each in tiles))
