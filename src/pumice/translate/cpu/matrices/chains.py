"""A block's matrix products. Those that add to one accumulator in turn are made together.

Such a chain works in the accumulator's own registers if nothing else needs what they held. It then
waits for the block's last guard, as all writes do. Chains that are due together share
the work on their factors.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import groupby

from pumice.semantics.dots.models import Adder
from pumice.semantics.ssa import BITS, Node, Op
from pumice.translate.cpu.frame import Frame
from pumice.translate.cpu.matrices import adders, steps, tiles
from pumice.translate.cpu.matrices.fused import Fmas
from pumice.translate.cpu.matrices.packing import Fused, Packed
from pumice.translate.cpu.matrices.places import (
    A,
    B,
    Chain,
    Operand,
    factors_of,
    operands,
    result_count,
)
from pumice.translate.cpu.matrices.ranges import are_ordinary_factors
from pumice.translate.cpu.matrices.vectors import Vectors
from pumice.translate.llvm import NAMES, Typed
from pumice.translate.requests import Host


@dataclass(eq=False)
class _Links:
    """A chain's nodes."""

    products: list[Node]
    is_in_place: bool = False
    result: Typed | None = None

    @property
    def sums(self) -> Sequence[Node]:
        return _sums(self.products[0])


class Chains:
    """`array` says where a node's lanes lie in memory."""

    def __init__(self, frame: Frame, nodes: Sequence[Node], array: Callable[[Node], Typed]) -> None:
        self._frame, self._ir, self._array = frame, frame.ir, array
        self._chains: dict[Node, _Links] = {}
        self._waiting: list[_Links] = []
        self.writes: set[Node] = set()  # that chains make needless
        if products := [node for node in nodes if node.op is Op.MATRIX]:  # most blocks have none
            self._uses = Counter(arg for node in nodes for arg in node.args)
            for node in products:
                self._link(node)
            self._find_those_in_place(nodes)

    def _link(self, node: Node) -> None:
        sums = _sums(node)
        earlier = sums[0].args[0] if sums[0].op is Op.ELEMENT else None
        if earlier and earlier.detail == node.detail and self._is_all_of(earlier, sums):
            self._chains[node] = self._chains[earlier]
        self._chains.setdefault(node, _Links([])).products.append(node)

    def _is_all_of(self, product: Node, values: Sequence[Node]) -> bool:
        """Whether they are its results, in order, and have only one use."""
        return self._uses[product] == len(values) and all(
            (each.op, each.args, each.detail, self._uses[each]) == (Op.ELEMENT, (product,), n, 1)
            for n, each in enumerate(values)
        )

    def _find_those_in_place(self, nodes: Sequence[Node]) -> None:
        writes = {node.args[0].constant: node for node in nodes if node.op is Op.WRITE_VECTOR}
        for last, chain in self._chains.items():
            are_registers = all(x.op is Op.READ_VECTOR and self._uses[x] == 1 for x in chain.sums)
            first = chain.sums[0].args[0].constant if are_registers else None
            if first is None or last is not chain.products[-1]:
                continue
            numbers = [each.args[0].constant for each in chain.sums]
            own = [writes[number] for number in numbers if number in writes]
            are_in_a_row = numbers == [*range(first, first + len(own))]
            if are_in_a_row and self._is_all_of(last, [each.args[1] for each in own]):
                chain.is_in_place = True
                self.writes.update(own)

    def add(self, node: Node) -> Typed:
        """Where the product's result will lie, once anything needs it."""
        chain = self._chains[node]
        size = BITS[node.type] // 8 * self._frame.wave_size * len(chain.sums)
        if not chain.result:
            chain.result = (
                self._array(chain.sums[0]) if chain.is_in_place else self._frame.allocate(size)
            )
        if node is chain.products[-1]:
            self._waiting.append(chain)
        return chain.result

    def make_arguments(self, node: Node) -> None:
        """Of a node outside the loops."""
        sources = (arg.args[0] for arg in node.args if arg.op is Op.ELEMENT)
        if self._waiting and any(self._chains[each] in self._waiting for each in sources):
            self.make(may_write_registers=False)

    def make(self, may_write_registers: bool) -> None:
        """Those that wait, as a loop is about to start."""
        ready = [each for each in self._waiting if may_write_registers or not each.is_in_place]
        self._waiting = [each for each in self._waiting if each not in ready]
        for _, alike in groupby(ready, lambda each: each.products[0].detail):
            with self._frame.briefly():
                self._multiply([*alike])

    def _multiply(self, alike: list[_Links]) -> None:
        array, first = cache(self._array), alike[0].products[0]

        def operand(node: Node, which: int) -> Operand:
            numbers = factors_of(node.detail, which).arguments
            return Operand(which, tuple(array(node.args[number]) for number in numbers))

        chains = [
            Chain(
                each.result,
                () if each.is_in_place else tuple(map(array, each.sums)),
                [(operand(node, A), operand(node, B)) for node in each.products],
            )
            for each in alike
            if each.result
        ]
        host, is_packed = self._frame.host, isinstance(first.detail, Packed)
        if isinstance(first.detail, Fused):
            Fmas(self._frame, first.detail).multiply(chains)
        elif is_packed and host.has(*tiles.FEATURES):
            self._with_tiles(first, chains)
        elif is_packed and first.detail.formats[A] == "bf16" and _has_quick_pairs(host):
            self._with_pairs(first, chains)
        else:
            self._vectors(first).multiply(chains)

    def _with_tiles(self, node: Node, chains: list[Chain]) -> None:
        unit = tiles.Tiles(self._frame, node.detail)
        is_possible = unit.prepare(chains)
        started = [each._replace(c=()) for each in chains]
        self._either(is_possible, unit, self._vectors(node, unit.adder), started)

    def _with_pairs(self, node: Node, chains: list[Chain]) -> None:
        ir, adder = self._ir, adders.for_pairs(node.detail.add)

        def check(*arrays: Typed) -> Typed:
            starts = range(0, 4 * self._frame.wave_size, 64)
            dwords = [ir.load("i32", ir.at(each, n), 16) for each in arrays for n in starts]
            return are_ordinary_factors(ir, dwords, "bf16")

        checks = [
            ir.invoke(("bf16", len(arrays)), check, *arrays) for _, arrays in operands(chains)
        ]
        step = steps.Pairs("i32", "i32", adder.length // 2, adder)
        quick, slow = Vectors(self._frame, node.detail, "float", step), self._vectors(node, adder)
        self._either(reduce(partial(ir.op, "and"), checks), quick, slow, chains)

    def _either(
        self, is_possible: Typed, quick: tiles.Tiles | Vectors, slow: Vectors, chains: list[Chain]
    ) -> None:
        """FMAs take over where the host's products cannot be used. They give the same bits
        wherever those would have been right, so no result depends on another row's numbers."""
        ir = self._ir
        first, second, done = (ir.fresh(name) for name in ("products", "fmas", "multiplied"))
        ir.branch(is_possible, first, second, likely=True)
        for label, unit in (first, quick), (second, slow):
            ir.begin(label)
            with self._frame.briefly():
                unit.multiply(chains)
            ir.do(f"br label %{done}")
        ir.begin(done)

    def _vectors(self, node: Node, adder: Adder | None = None) -> Vectors:
        product, source = node.detail, NAMES[node.args[-1].type]
        if not isinstance(product, Packed):
            step = steps.Step(source, source, product.length, product.add)
        elif product.is_integer:
            step = steps.Bytes(source, source, product.length // 2, product.add, product.formats)
        else:
            adder = adder or product.add
            element = "double" if adder.widens else "float"
            step = steps.Halves(source, element, adder.length, adder, product.formats[A])
        return Vectors(self._frame, product, NAMES[node.type], step)


def _has_quick_pairs(host: Host) -> bool:
    """Intel's `vdpbf16ps` is no quicker than two FMAs."""
    return host.has("avx512bf16") and host.cpu.startswith("znver")


def _sums(node: Node) -> Sequence[Node]:
    return node.args[: result_count(node.detail)]
