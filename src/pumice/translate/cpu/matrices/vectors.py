"""A matrix product as a function of its own, in which a row of the result is a vector.

Some rows of B stay in the host's registers while every row of the result takes its turn with them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import chain
from itertools import product as each_pair

from pumice.semantics.ssa import Product
from pumice.translate.cpu.frame import REGISTERS, Frame
from pumice.translate.cpu.matrices.places import A, B, Chain, factors_of, in_result
from pumice.translate.cpu.matrices.steps import BYTES, Cases, Step
from pumice.translate.llvm import Function, Lazy, Typed, integer

_ABREAST = 4  # vectors of sums that hide the latency of an FMA
_LONG_STEP = 8  # operations for each product, at which a step hides it alone
_RUN = 16  # lanes of a factor that are laid out together
_Row = tuple[int, int]  # where it starts in the result, and in A


class Vectors:
    def __init__(self, frame: Frame, product: Product, sums: str, step: Step) -> None:
        self._frame, self._ir = frame, frame.ir
        self._product, self._sums, self._step = product, sums, step

        in_vector = frame.vector_bits // (8 * BYTES[step.element])
        room, length = REGISTERS[frame.vector_bits] // 2 * in_vector, step.length
        vectors = 2 if 2 * in_vector * length <= room else 1
        self._lanes = min(product.width, vectors * in_vector)
        self._held, self._abreast = length, 1  # rows of B, and of the result
        if self._step_size() < _LONG_STEP * length:
            self._abreast = _ABREAST * in_vector // max(self._lanes, in_vector)
            depth = step.parts * len(product.steps)
            while 2 * self._held * self._lanes <= room and depth % (2 * self._held) == 0:
                self._held *= 2

    def _step_size(self) -> int:
        factors = [Typed(self._step.element, "poison", _RUN)] * 2 * self._step.length
        self._step.add(trial := Function(), [[Typed(self._sums, "poison", _RUN), *factors]])
        return len(trial.lines)

    def multiply(self, chains: Sequence[Chain]) -> None:
        laid_out = cache(lambda operand: self._lay_out(*operand))
        for result, c, products in chains:
            for number, operands in enumerate(products):
                pointers = [self._frame.array_of(c)] if c and not number else []
                key = self._product, self._step, "C" * len(pointers)
                self._ir.invoke(key, self._write, result, *map(laid_out, operands), *pointers)

    def _lay_out(self, which: int, arrays: Sequence[Typed]) -> Typed:
        """A or B in one buffer, as a step takes its elements."""
        ir, step, span = self._ir, self._step, self._span(which)

        def write(buffer: Typed, *arrays: Typed) -> None:
            for (number, array), lane in each_pair(enumerate(arrays), range(0, span, _RUN)):
                values = ir.load(step.source, self._nth(step.source, array, lane), _RUN)
                for n, part in enumerate(step.unpack(ir, values, which), step.parts * number):
                    ir.store(part, self._nth(step.element, buffer, n * span + lane))

        buffer = self._frame.allocate(len(arrays) * step.parts * span * BYTES[step.element])
        ir.invoke((self._product, step, which), write, buffer, *arrays)
        return buffer

    def _span(self, which: int) -> int:
        """The lanes that are used."""
        factors = factors_of(self._product, which)
        last = max(lane for _, lane in factors.steps) + max(factors.starts)
        return -(-(last + (self._product.width if which == B else 1)) // _RUN) * _RUN

    def _places(self, which: int) -> list[int]:
        """Of the first row's or column's elements in the buffer, along K."""
        parts, span = self._step.parts, self._span(which)
        steps = factors_of(self._product, which).steps
        return [(parts * number + n) * span + lane for number, lane in steps for n in range(parts)]

    def _blocks(self) -> dict[int, list[_Row]]:
        """The rows of each, by where its B starts."""
        blocks: dict[int, list[_Row]] = defaultdict(list)
        starts = (factors_of(self._product, which).starts for which in (A, B))
        for (place, _, _), a, b in zip(self._product.rows, *starts, strict=True):
            blocks[b].append((in_result(place, self._frame.wave_size), a))
        return blocks

    def _groups(self, rows: Sequence[_Row]) -> tuple[list[_Row], tuple[_Row, ...]]:
        """The first of each few that go abreast, and how all lie from that, which never varies."""
        groups = [rows[n : n + self._abreast] for n in range(0, len(rows), self._abreast)]
        (apart,) = {tuple((c - x[0][0], a - x[0][1]) for c, a in x) for x in groups}
        return [group[0] for group in groups], apart

    def _write(self, result: Typed, left: Typed, right: Typed, c: Typed | None = None) -> None:
        """A pass takes some steps, for some columns of a block. Those that are alike are a loop."""
        ir, element, blocks = self._ir, self._step.element, self._blocks()
        firsts, apart = self._groups([*chain(*blocks.values())])
        rows, in_block = ir.table("i64", [*chain(*firsts)]), 2 * len(firsts) // len(blocks)

        for number, (pattern, passes) in enumerate(self._loops([*blocks], in_block)):
            with self._each_row(passes) as (block, column, shift, *places):
                held = [ir.load(element, self._nth(element, right, n), self._lanes) for n in places]
                factors = self._nth(element, left, shift)
                with self._each(self._nth("i64", rows, block), in_block, 2) as (first, first_a):
                    index, row = ir.op("add", first, column), self._nth(element, factors, first_a)
                    target = self._nth(self._sums, result, index)
                    lefts = [self._nth(element, row, a) for _, a in apart]
                    sources = targets = [self._nth(self._sums, target, n) for n, _ in apart]
                    if c and not number:
                        sources = [self._in_c(c, ir.op("add", index, n)) for n, _ in apart]
                    self._add(sources, targets, lefts, pattern, held)

    def _loops(self, blocks: list[int], in_block: int) -> list[tuple[list[int], list[list[int]]]]:
        """Each has the pattern of A's elements, and its passes. A pass is a block's place in the
        table of rows, its first column, its first element of A, and then those of B."""
        loops: list[tuple[list[int], list[list[int]]]] = []
        columns = range(0, self._product.width, self._lanes)
        all_of_a, all_of_b = self._places(A), self._places(B)
        for first in range(0, len(all_of_a), self._held):
            of_a, of_b = (each[first : first + self._held] for each in (all_of_a, all_of_b))
            pattern = [each - of_a[0] for each in of_a]
            if len(loops) < 2 or loops[-1][0] != pattern:  # the first starts from C
                loops.append((pattern, []))
            loops[-1][1].extend(
                [number * in_block, lane, of_a[0], *(start + each + lane for each in of_b)]
                for (number, start), lane in each_pair(enumerate(blocks), columns)
            )
        return loops

    def _add(
        self,
        sources: list[Typed],
        targets: list[Typed],
        lefts: list[Typed],
        pattern: list[int],
        right: list[Typed],
    ) -> None:
        """For some rows of the result. The elements of a row of A lie as `pattern` says."""
        ir, length = self._ir, self._step.length
        totals = [ir.load(self._sums, source, self._lanes) for source in sources]
        for step in (slice(n, n + length) for n in range(0, len(pattern), length)):
            cases: Cases = [
                [total, *(self._broadcast(row, each) for each in pattern[step]), *right[step]]
                for total, row in zip(totals, lefts, strict=True)
            ]
            totals = self._step.add(ir, cases)
        for total, target in zip(totals, targets, strict=True):
            ir.store(total, target)

    def _broadcast(self, row: Typed, index: int) -> Lazy:
        ir, element = self._ir, self._step.element
        place = self._nth(element, row, index)
        return Lazy(element, lambda: ir.splat(ir.load(element, place), self._lanes))

    def _in_c(self, arrays: Typed, index: Typed) -> Typed:
        ir, lanes = self._ir, self._frame.wave_size
        array = ir.load("ptr", self._nth("ptr", arrays, ir.op("udiv", index, lanes)))
        return self._nth(self._sums, array, ir.op("urem", index, lanes))

    def _nth(self, element: str, array: Typed, index: Typed | int) -> Typed:
        index = integer(index) if isinstance(index, int) else index
        return self._ir.let("ptr", f"getelementptr {element}, {array}, {index}")

    @contextmanager
    def _each_row(self, rows: Sequence[Sequence[int]]) -> Iterator[list[Typed]]:
        if len(rows) == 1:
            yield [integer(each, "i64") for each in rows[0]]
            return
        numbers = [*chain(*rows)]
        with self._each(self._ir.table("i64", numbers), len(numbers), len(rows[0])) as row:
            yield row

    @contextmanager
    def _each(self, table: Typed, count: int, size: int) -> Iterator[list[Typed]]:
        """A loop over `count` numbers, `size` at a time."""
        ir = self._ir
        before, body, after, done = ir.label, ir.fresh("l"), ir.fresh("l"), ir.fresh("l")
        following = Typed("i64", f"%{body}.next")
        ir.do(f"br label %{body}")
        ir.begin(body)
        index = ir.let("i64", f"phi i64 [0, %{before}], [{following.name}, %{after}]")
        row = self._nth("i64", table, index)
        yield [ir.load("i64", ir.at(row, 8 * n)) for n in range(size)]
        ir.do(f"br label %{after}")
        ir.begin(after)
        ir.do(f"{following.name} = add {index}, {size}")
        ir.branch(ir.op("icmp ult", following, count), body, done)
        ir.begin(done)
