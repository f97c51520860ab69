"""A matrix product as a function of its own, in which a row of the result is a vector.

Some rows of B stay in the host's registers while every row of the result takes its turn with them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from itertools import product as each_pair

from pumice.semantics.ssa import BITS, PLACES, Node, Product
from pumice.translate.cpu.frame import REGISTERS, Frame
from pumice.translate.llvm import NAMES, Function, Typed, integer

_ABREAST = 4  # vectors of sums that hide the latency of an FMA
_LONG_STEP = 8  # operations for each product, at which a step hides it alone


def multiplier(frame: Frame, node: Node) -> Typed:
    """It takes where the result goes, which may be where C is, and a pointer to each argument."""
    key = node.detail, node.type, node.args[-1].type
    return frame.ir.subroutine(
        key, ["ptr", "ptr"], lambda *pointers: _Multiplier(frame, node, *pointers).write()
    )


def result_count(product: Product) -> int:
    return max(c for c, _, _ in product.rows) // PLACES + 1


class _Multiplier:
    def __init__(self, frame: Frame, node: Node, result: Typed, arguments: Typed) -> None:
        self._ir, self._wave_size = frame.ir, frame.wave_size
        self._product: Product = node.detail
        self._result, self._arguments = result, arguments
        self._sums, self._factors = NAMES[node.type], NAMES[node.args[-1].type]

        in_vector = frame.vector_bits // BITS[node.args[-1].type]
        room, length = REGISTERS[frame.vector_bits] // 2 * in_vector, self._product.length
        vectors = 2 if 2 * in_vector * length <= room else 1
        self._lanes = min(self._product.width, vectors * in_vector)
        self._held, self._abreast = length, 1  # rows of B, and of the result
        if self._step_size() < _LONG_STEP * length:
            self._abreast = _ABREAST * in_vector // max(self._lanes, in_vector)
            depth = len(self._product.steps)
            while 2 * self._held * self._lanes <= room and depth % (2 * self._held) == 0:
                self._held *= 2

    def _step_size(self) -> int:
        factors = [Typed(self._factors, "poison")] * 2 * self._product.length
        (trial := Function()).evaluate(self._product.step, [Typed(self._sums, "poison"), *factors])
        return len(trial.lines)

    def write(self) -> None:
        """A pass takes some steps, for some columns of a block. Those that are alike are a loop."""
        product, left = self._product, self._copy_of_a()
        blocks: dict[int, list[int]] = defaultdict(list)
        for c, a, b in product.rows:
            blocks[b] += c, a
        rows = self._ir.table("i64", [*chain(*blocks.values())])
        in_block = 2 * len(product.rows) // len(blocks)
        columns = range(0, product.width, self._lanes)

        loops: list[tuple[list[int], list[list[int]]]] = []
        for first in range(0, len(product.steps), self._held):
            of_a, of_b = zip(*product.steps[first : first + self._held], strict=True)
            pattern = [each - of_a[0] for each in of_a]
            if len(loops) < 2 or loops[-1][0] != pattern:  # the first starts from C
                loops.append((pattern, []))
            loops[-1][1].extend(
                [number * in_block, lane, of_a[0], *(start + each + lane for each in of_b)]
                for (number, start), lane in each_pair(enumerate(blocks), columns)
            )

        for number, (pattern, passes) in enumerate(loops):
            with self._each_row(passes) as (block, column, shift, *places):
                right = [self._load(self._factors, place) for place in places]
                factors = self._nth(self._factors, left, shift)
                with self._each(self._nth("i64", rows, block), in_block, 2 * self._abreast) as some:
                    sums = [self._ir.op("add", c, column) for c in some[::2]]
                    lefts = [self._nth(self._factors, factors, a) for a in some[1::2]]
                    self._add(sums, lefts, pattern, right, starts_from_c=not number)

    def _copy_of_a(self) -> Typed:
        """Its arguments side by side, so that a place is an index."""
        ir, product = self._ir, self._product
        places = {a + step for _, a, _ in product.rows for step, _ in product.steps}
        first, last = min(places) // PLACES, max(places) // PLACES
        size = PLACES * (last + 1 - first)
        copy = ir.let("ptr", f"alloca [{size} x {self._factors}], align 64")
        copy = self._nth(self._factors, copy, -PLACES * first)
        for number in sorted({place // PLACES for place in places}):
            values = ir.load(self._factors, self._argument(integer(number)), self._wave_size)
            ir.store(values, self._nth(self._factors, copy, PLACES * number))
        return copy

    def _add(
        self,
        places: list[Typed],
        lefts: list[Typed],
        pattern: list[int],
        right: list[Typed],
        starts_from_c: bool,
    ) -> None:
        """For some rows of the result. The elements of a row of A lie as `pattern` says."""
        ir, length = self._ir, self._product.length
        targets = [self._nth(self._sums, self._result, place) for place in places]
        if starts_from_c:
            totals = [self._load(self._sums, place) for place in places]
        else:
            totals = [ir.load(self._sums, target, self._lanes) for target in targets]
        for step in (slice(n, n + length) for n in range(0, len(pattern), length)):
            cases = [
                [total, *(self._broadcast(row, each) for each in pattern[step]), *right[step]]
                for total, row in zip(totals, lefts, strict=True)
            ]
            totals = ir.evaluate_each(self._product.step, cases)
        for total, target in zip(totals, targets, strict=True):
            ir.store(total, target)

    def _broadcast(self, row: Typed, index: int) -> Typed:
        element = self._ir.load(self._factors, self._nth(self._factors, row, index))
        return self._ir.splat(element, self._lanes)

    def _load(self, element: str, place: Typed) -> Typed:
        ir = self._ir
        array = self._argument(ir.op("udiv", place, PLACES))
        return ir.load(
            element, self._nth(element, array, ir.op("urem", place, PLACES)), self._lanes
        )

    def _argument(self, number: Typed) -> Typed:
        return self._ir.load("ptr", self._nth("ptr", self._arguments, number))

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
