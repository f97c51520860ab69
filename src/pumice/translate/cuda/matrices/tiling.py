"""A wave's matrix product as `mma` instructions, each for 16 of its columns by 8 of its rows.

The product is transposed, so `mma`'s A is the wave's B. Four threads in a row, a quad, share a row
of each fragment, and divide k or the other index among them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

from pumice.semantics.ssa import PLACES, Node, Op, Product, Type
from pumice.semantics.values import Value, pack, unpack
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.graph import ThreadGraph
from pumice.translate.cuda.matrices.groups import (
    TYPES,
    Group,
    Groups,
    Sum,
    careful_groups,
    most_joined,
)
from pumice.translate.cuda.traits import Pointers

OLDEST_CHIP = 80
QUAD = 4
ROUND_PAIR = "cvt.rn.f16x2.f32"  # of the high half's single, and then the low one's
Places = tuple[int, ...]  # for each thread: `PLACES` times the number of a node, plus a lane
_IN_DWORD = {"f16": 2, "bf16": 2, "tf32": 1, "f64": 1, "s8": 4, "u8": 4}


class Step(NamedTuple):
    a: list[Places]
    b: list[Places]
    quads: range  # the threads of each whose k takes part
    group: Group


class Tile(NamedTuple):
    sums: list[Places]
    steps: list[Step]


class Tiling:
    """The detail of a MATRIX whose arguments are C's elements, and then the factors in dwords."""

    def __init__(self, product: Product) -> None:
        self.types = [TYPES[each] for each in reversed(product.formats)]
        self.in_dword = _IN_DWORD[self.types[0]]
        self.results = max(c for c, _, _ in product.rows) // PLACES + 1
        self.product = product
        self.tiles = cache(self._tiles)
        tiles = self.tiles((Group(min(len(product.steps), 8 * self.in_dword), Sum.CARRIED),))
        self.sums = tuple(places for tile in tiles for places in tile.sums)
        steps = [step for tile in tiles for step in tile.steps]
        # In the order in which `mma` wants them in consecutive registers.
        operands = [step.a for step in steps] + [step.b for step in steps]
        self.factors = list(dict.fromkeys(places for each in operands for places in each))

    def _packed(self, place: int) -> int:
        element, lane = divmod(place, PLACES)
        return PLACES * (self.results + (element - self.results) // self.in_dword) + lane

    def _tiles(self, groups: Groups) -> list[Tile]:
        rows = self.product.rows
        return [
            self._tile(rows[row : row + 8], column, groups)
            for row in range(0, len(rows), 8)
            for column in range(0, self.product.width, 16)
        ]

    def _tile(self, rows: Sequence[tuple[int, int, int]], column: int, groups: Groups) -> Tile:
        def for_threads(place: Callable[..., int], *args: int) -> Places:
            return tuple(place(*divmod(thread, QUAD), *args) for thread in range(WARP))

        def along_k(dword: int) -> tuple[int, int]:
            return self.product.steps[min(dword, dwords - 1) * self.in_dword]

        def in_c(quad: int, thread: int, first: int, odd: int) -> int:
            return rows[2 * thread + odd][0] + first + quad

        def in_a(quad: int, thread: int, dword: int) -> int:
            return self._packed(rows[quad][1] + along_k(dword + thread)[0])

        def in_b(quad: int, thread: int, dword: int, first: int) -> int:
            return self._packed(rows[0][2] + first + quad + along_k(dword + thread)[1])

        dwords, firsts = len(self.product.steps) // self.in_dword, (column, column + 8)
        steps, start, repeated = [], 0, cycle(groups)
        while start < dwords:
            group = next(repeated)
            end = min(start + group.length // self.in_dword, dwords)
            rounds = range(start - start % QUAD, end, QUAD)
            a = [for_threads(in_b, dword, first) for dword in rounds for first in firsts]
            b = [for_threads(in_a, dword) for dword in rounds]
            steps.append(Step(a, b, range(start % QUAD, min(end - rounds[0], QUAD)), group))
            start = end
        return Tile([for_threads(in_c, first, odd) for first in firsts for odd in (0, 1)], steps)


def _joined(before: Node, product: Product) -> Product | None:
    """As one sum with an earlier MATRIX, whose factors come first among the arguments."""
    tiling, earlier = before.detail, before.detail.product
    if len(earlier.steps) + len(product.steps) > most_joined(product):
        return None
    skipped = PLACES * tiling.in_dword * (len(before.args) - tiling.results)
    steps = ((a + skipped, b + skipped) for a, b in product.steps)
    return product._replace(steps=(*earlier.steps, *steps))


_tiling = cache(Tiling)


def source_of(sums: Sequence[Node]) -> Node | None:
    """The product on tensor cores whose results these are."""
    if any(each.op is not Op.ELEMENT or each.detail != n for n, each in enumerate(sums)):
        return None
    product, *others = {each.args[0] for each in sums}
    is_whole = isinstance(product.detail, Tiling) and product.detail.results == len(sums)
    return product if is_whole and not others else None


def _rounded_pair(high: Node, low: Node) -> tuple[Node, Node] | None:
    """The singles of which these are the halves, each in its place in a register."""
    is_shifted = high.op is Op.SHL and high.args[1].constant == 16
    if is_shifted and high.args[0].op is low.op is Op.TO_HALF:
        return high.args[0].args[0], low.args[0]
    return None


class TilingGraph(ThreadGraph):
    """For the chips from `OLDEST_CHIP` on. It `is_quick` for a kernel that multiplies in a loop."""

    def __init__(self, pointers: Pointers, wave_size: int, is_quick: bool) -> None:
        super().__init__(pointers, wave_size)
        self._is_quick = is_quick
        self._lasts: dict[Node, Product] = {}  # of each MATRIX's instructions

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op is Op.MATRIX and careful_groups(detail):
            return self._multiply(type, detail, args)
        if op is Op.OR and (singles := _rounded_pair(*args) or _rounded_pair(*args[::-1])):
            return self.make(Op.NATIVE, type, *singles, detail=ROUND_PAIR)
        return super().make(op, type, *args, detail=detail)

    def _multiply(self, type: Type, product: Product, args: Sequence[Node]) -> Node:
        """One that adds to the product before it may take that in, as a longer sum."""
        tiling = _tiling(product)
        starts = range(tiling.results, len(args), tiling.in_dword)
        dwords = [self._pack(args[n : n + tiling.in_dword], tiling.types[0]) for n in starts]
        sums = args[: tiling.results]
        before = source_of(sums) if self._is_quick else None
        if before and self._lasts[before] == product and (joined := _joined(before, product)):
            tiling, dwords = _tiling(joined), [*before.args[len(sums) :], *dwords]
            sums = before.args[: len(sums)]
        node = self.intern(Op.MATRIX, type, (*sums, *dwords), tiling)
        self._lasts[node] = product
        return node

    def _pack(self, elements: Sequence[Node], kind: str) -> Node:
        """Most often they are the fields of a register."""
        fields = [self._field(each, kind) for each in elements]
        if len(fields) == 1:
            return fields[0].node
        width, whole = 32 // len(fields), fields[0].node
        while whole.op in (Op.AND, Op.SHL, Op.ASHR):
            is_signed, whole = fields[0].node.op is Op.ASHR, whole.args[0]
            found = unpack([Value(self, whole, is_signed)], width)
            if all(a.node is b.node for a, b in zip(found, fields, strict=True)):
                return whole
        return pack([each & (1 << width) - 1 for each in fields], width)[0].node

    def _field(self, element: Node, kind: str) -> Value:
        value = Value(
            self, element.args[0] if element.op is Op.FPEXT and kind != "f64" else element
        )
        if kind == "f16" and value.node.op is Op.FROM_HALF:
            return Value(self, value.node.args[0])
        if kind == "f16":
            return value.apply(Op.TO_HALF, to=Type.I32)
        bits = value.bits.node
        if kind == "bf16" and bits.op is Op.SHL and bits.args[1].constant == 16:
            return Value(self, bits.args[0])
        return value.bits >> 16 * (kind == "bf16")
