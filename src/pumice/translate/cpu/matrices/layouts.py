"""A and B as AMX takes them, in tiles of 16 rows of 64 bytes.

A row of a tile of B has a dword of factors for each column, as the GPU's registers do. A row of a
tile of A has the dwords of one row, so A is transposed. An f16 is split into two bf16s.
"""

from collections.abc import Iterator, Sequence
from itertools import product as each_pair

from pumice.translate.cpu.matrices import adders
from pumice.translate.cpu.matrices.packing import Packed
from pumice.translate.cpu.matrices.places import A, B, factors_of
from pumice.translate.cpu.matrices.steps import as_elements, widened
from pumice.translate.llvm import Function, Typed, integer

ROWS, ROW = 16, 64
TILE = ROWS * ROW
_ZEROS = integer(0, "i32", 16)


class Layout:
    """An operand's tiles follow each other along its rows or columns, and then along K."""

    def __init__(self, ir: Function, product: Packed, adder: adders.Tiled) -> None:
        self._ir, self._product, self._adder = ir, product, adder
        # The rows, in the order that the result has them.
        self._order = sorted(range(len(product.rows)), key=product.rows.__getitem__)
        self._dwords = min(len(product.steps), ROWS) if product.is_integer else adder.depth // 2
        self.across = product.width // ROWS
        self.deep = len(product.steps) // self._dwords
        self.size = self.across * self.deep * TILE
        # Short rows of A overlap. What a row then has beyond its own meets zeros in B.
        self.stride_of_a = ROW if adder.are_halves else 4 * self._dwords

    def dwords(self, which: int, arrays: Sequence[Typed]) -> Iterator[list[Typed]]:
        """For each tile, vectors of its 16 rows or columns."""
        ir, steps = self._ir, factors_of(self._product, which).steps
        for step, part in each_pair(range(self.deep), range(self.across)):
            places = steps[step * self._dwords : (step + 1) * self._dwords]
            yield [
                ir.load("i32", ir.at(arrays[n], 4 * lane + ROW * part), 16) for n, lane in places
            ]

    def write(self, which: int, tiles: Typed, *arrays: Typed) -> None:
        are_halves = self._adder.are_halves
        for number, dwords in enumerate(self.dwords(which, arrays)):
            if which == B:
                rows = self._split_b(dwords) if are_halves else _padded(dwords, ROWS)
            else:
                vectors = self._transposed(dwords, number % self.across)
                rows = self._split_a(vectors) if are_halves else _padded(vectors, 1)
            for offset, data in rows:
                self._ir.store(data, self._ir.at(tiles, number * TILE + offset))

    def first_products(self, *arrays: Typed) -> Iterator[Typed]:
        """For each row of a result of one tile. It takes the first argument of A and that of B."""
        ir, format = self._ir, self._product.formats[A]
        a, b = (widened(ir, ir.load("i32", each, ROWS), format)[0] for each in arrays)
        return (ir.op("fmul", ir.shuffle(a, None, [row] * ROWS), b) for row in self._order)

    def _transposed(self, dwords: list[Typed], part: int) -> list[Typed]:
        """The rows come in the order in which the result has them."""
        ir, order = self._ir, self._order[ROWS * part :][:ROWS]
        vectors = [ir.shuffle(each, None, [n - ROWS * part for n in order]) for each in dwords]
        for _ in range(len(vectors).bit_length() - 1):
            pairs = zip(vectors, vectors[len(vectors) // 2 :], strict=False)
            vectors = [
                ir.shuffle(a, b, [first + n // 2 + n % 2 * 16 for n in range(16)])
                for a, b in pairs
                for first in (0, 8)
            ]
        return vectors

    def _split_a(self, vectors: list[Typed]) -> Iterator[tuple[int, Typed]]:
        """A row has both parts of each element side by side, and then all that again."""
        ir = self._ir
        for number, (vector, first) in enumerate(each_pair(vectors, (0, 8))):
            halves = as_elements(ir, ir.shuffle(vector, None, range(first, first + 8)), "half")
            pairs = ir.evaluate(self._adder.left_pair, [ir.cast("fpext", halves, "float")])
            for n in (0, 1):
                row = ir.shuffle(pairs, None, [*range(8 * n, 8 * n + 8)] * 2)
                yield (2 * number + n) * ROW, row

    def _split_b(self, dwords: list[Typed]) -> Iterator[tuple[int, Typed]]:
        """The upper parts have the first eight rows. Each part is there twice."""
        ir, twice = self._ir, [n | 1 for n in range(32)]
        for k, singles in enumerate(x for each in dwords for x in widened(ir, each, "f16")):
            lower = ir.evaluate(lambda value: adders.split_right(value)[1], [singles])
            for row, values in (k, singles), (k + adders.HALVES_IN_TILE, lower):
                yield row * ROW, ir.shuffle(as_elements(ir, values, "i16"), None, twice)


def _padded(vectors: list[Typed], zeros: int) -> Iterator[tuple[int, Typed]]:
    return zip(range(0, TILE, ROW), [*vectors, *[_ZEROS] * zeros], strict=False)
