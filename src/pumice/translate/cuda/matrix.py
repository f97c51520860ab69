"""Matrix products, with each thread fetching the factors of its own results from the others."""

from collections.abc import Callable, Sequence

from pumice.semantics.ssa import BITS, PLACES, Node, Product
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import NAMES, Typed, integer


class Matrix:
    """`element` gives the bits of an argument in one half of the wave."""

    def __init__(self, ir: Thread, node: Node, element: Callable[[Node, int], Typed]) -> None:
        self._ir = ir
        self._node = node
        self._element = element
        self._fetched: dict[tuple[int, ...], Typed] = {}
        self._tables: dict[tuple[int, ...], Typed] = {}
        product: Product = node.detail
        self._product = product
        self._factors = {
            c + column: (a, b + column)
            for c, a, b in product.rows
            for column in range(product.width)
        }

    def result(self, index: int, half: int) -> Typed:
        ir, type = self._ir, self._node.type
        first = PLACES * index + WARP * half
        factors = [self._factors[first + thread] for thread in range(WARP)]
        bits = self._element(self._node.args[index], half)
        total = ir.cast("bitcast", bits, NAMES[type])
        steps, length = self._product.steps, self._product.length
        for start in range(0, len(steps), length):
            args = [
                self._fetch(tuple(each[n] + step[n] for each in factors))
                for n in range(2)
                for step in steps[start : start + length]
            ]
            total = self._step(total, *args)
        return ir.cast("bitcast", total, bits.element)

    def _step(self, *args: Typed) -> Typed:
        """A model's step is too long to repeat for each element. LLVM inlines the short ones."""
        ir, types = self._ir, [each.element for each in args]
        step = self._product.step
        function = ir.subroutine(
            (self._product.add, *types), types, lambda *each: ir.evaluate(step, each)
        )
        return ir.let(types[0], f"call {types[0]} {function.name}({', '.join(map(str, args))})")

    def _fetch(self, places: tuple[int, ...]) -> Typed:
        """For each thread, what is at its place."""
        ir = self._ir
        if places not in self._fetched:
            least = min(place % WARP for place in places)
            source = ir.op("add", self._table([place % WARP - least for place in places]), least)
            value = None
            for register in sorted({place // WARP for place in places}):
                argument, half = divmod(register, PLACES // WARP)
                factor = self._node.args[argument]
                bits = ir.cast("bitcast", self._element(factor, half), f"i{BITS[factor.type]}")
                dwords = ir.dwords(bits)
                low, *high = (ir.from_thread(dword, source) for dword in dwords)
                there = ir.pair(low, *high) if high else low
                wanted = self._is_among([place // WARP == register for place in places])
                value = ir.select(wanted, there, value) if value else there
            assert value
            self._fetched[places] = ir.cast("bitcast", value, NAMES[factor.type])
        return self._fetched[places]

    def _is_among(self, threads: Sequence[int]) -> Typed:
        return self._ir.own_bit(integer(sum(each << n for n, each in enumerate(threads))))

    def _table(self, numbers: Sequence[int]) -> Typed:
        """A small number for each thread."""
        ir, key = self._ir, tuple(numbers)
        if key not in self._tables:
            value = integer(0)
            for bit in range(max(numbers).bit_length()):
                is_set = self._is_among([number >> bit & 1 for number in numbers])
                value = ir.op("or", value, ir.op("shl", ir.cast("zext", is_set, "i32"), bit))
            self._tables[key] = value
        return self._tables[key]
