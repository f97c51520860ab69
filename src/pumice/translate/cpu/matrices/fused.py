"""Products of f32s or f64s, whose every step is one FMA.

A part of the result stays in the host's registers through all products of a chain. The factors are
read where they lie, and doubles lie as pairs of registers do (`analysis/pairs.py`).
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from itertools import product as each_pair

from pumice.semantics.ssa import PLACES
from pumice.translate.cpu.frame import REGISTERS, Frame
from pumice.translate.cpu.matrices.packing import Fused
from pumice.translate.cpu.matrices.places import A, B, Chain, factors_of, words_of
from pumice.translate.llvm import Typed

_MOST_VECTORS = 2  # of a row, which share a broadcast
_Sum = tuple[int, int]  # the row and the first column of a vector of the result


class Fmas:
    def __init__(self, frame: Frame, product: Fused) -> None:
        self._frame, self._ir, self._product = frame, frame.ir, product
        self._words = words_of(product)
        self._element = "float" if self._words == 1 else "double"
        self._lanes = min(product.width, frame.slice_width // self._words)
        self._left, self._right = (factors_of(product, which) for which in (A, B))

    def multiply(self, chains: Sequence[Chain]) -> None:
        frame = self._frame
        for result, c, products in chains:
            arrays = [array for pair in products for each in pair for array in each.arrays]
            table = frame.array_of(arrays)
            pointers = (
                table,
                self._ir.at(table, 8 * len(arrays)),
                *([frame.array_of(c)] if c else []),
            )
            self._ir.invoke((self._product, bool(c)), self._write, result, *pointers)

    def _parts(self) -> Iterator[list[_Sum]]:
        """Each takes half of the registers, and its rows have the same B."""
        columns = range(0, self._product.width, self._lanes)
        across = min(len(columns), _MOST_VECTORS)
        down = REGISTERS[self._frame.vector_bits] // 2 // across
        for _, block in groupby(range(len(self._product.rows)), self._right.starts.__getitem__):
            rows = [*block]
            for top, left in each_pair(range(0, len(rows), down), range(0, len(columns), across)):
                yield [*each_pair(rows[top : top + down], columns[left : left + across])]

    def _write(self, result: Typed, first: Typed, end: Typed, c: Typed | None = None) -> None:
        ir, size = self._ir, 4 * self._frame.wave_size
        for part in self._parts():
            places = (divmod(self._product.rows[row][0] + column, PLACES) for row, column in part)
            homes = [self._home(self._words * number, lane) for number, lane in places]
            sums = []
            for n, offset in homes:
                array = ir.load("ptr", ir.at(c, 8 * n)) if c else ir.at(result, size * n)
                sums.append(ir.load(self._element, ir.at(array, offset), self._lanes))
            for total, (n, offset) in zip(
                self._add_all(part, sums, first, end), homes, strict=True
            ):
                ir.store(total, ir.at(result, size * n + offset))

    def _add_all(
        self, part: list[_Sum], sums: list[Typed], first: Typed, end: Typed
    ) -> list[Typed]:
        """`first` and `end` bound a table with the arrays of each product's A and B."""
        ir = self._ir
        count = len(self._left.arguments) + len(self._right.arguments)

        def add(arrays: Typed, *sums: Typed) -> tuple[Typed, list[Typed]]:
            totals, following = self._add(part, [*sums], arrays), ir.at(arrays, 8 * count)
            return ir.op("icmp ne", following, end), [following, *totals]

        return [*ir.do_while(add, first, *sums)[1:]]

    def _add(self, part: list[_Sum], sums: list[Typed], arrays: Typed) -> list[Typed]:
        ir, element, lanes = self._ir, self._element, self._lanes
        array = cache(lambda number: ir.load("ptr", ir.at(arrays, 8 * number)))
        fma = f"llvm.fma.v{lanes}f{32 * self._words}"

        @cache
        def factor(which: int, argument: int, lane: int) -> Typed:
            number, offset = self._home(argument + which * len(self._left.arguments), lane)
            place = ir.at(array(number), offset)
            if which == A:
                return ir.splat(ir.load(element, place), lanes)
            return ir.load(element, place, lanes)

        for (of_a, in_a), (of_b, in_b) in zip(self._left.steps, self._right.steps, strict=True):
            for n, (row, column) in enumerate(part):
                b = factor(B, of_b, in_b + self._right.starts[row] + column)
                a = factor(A, of_a, in_a + self._left.starts[row])
                sums[n] = ir.call(fma, element, a, b, sums[n], lanes=lanes)
        return sums

    def _home(self, argument: int, lane: int) -> tuple[int, int]:
        """Which array has a lane of the number that starts at `argument`, and at what offset."""
        width = self._frame.slice_width
        piece, within = divmod(lane % width * self._words, width)
        return argument + piece, 4 * (lane - lane % width + within)
