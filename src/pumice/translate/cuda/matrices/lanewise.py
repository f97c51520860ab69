"""Matrix products, with each thread fetching the factors of its own results from the others."""

from collections.abc import Callable

from pumice.semantics.ssa import PLACES, Node, Product
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.matrices.exchange import Exchange
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import NAMES, Typed


class Matrix:
    """`element` gives the bits of an argument in one half of the wave."""

    def __init__(self, ir: Thread, node: Node, element: Callable[[Node, int], Typed]) -> None:
        self._ir = ir
        self._node = node
        self._element = element
        self._fetched: dict[tuple[int, ...], Typed] = {}
        self._exchange = Exchange(ir)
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
        if places not in self._fetched:
            source, values = self._exchange.table([place % WARP for place in places]), {}
            for register in sorted({place // WARP for place in places}):
                argument, half = divmod(register, PLACES // WARP)
                factor = self._element(self._node.args[argument], half)
                values[register] = self._ir.from_thread(factor, source)
            self._fetched[places] = self._exchange.choose(tuple(values[n // WARP] for n in places))
        return self._fetched[places]
