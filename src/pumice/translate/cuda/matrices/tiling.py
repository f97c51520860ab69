"""A wave's matrix product as `mma` instructions, each for 16 of its columns by 8 of its rows.

The product is transposed, so `mma`'s A is the wave's B. Four threads in a row, a quad, share a row
of each fragment, and divide k or the other index among them.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

from pumice.semantics.dots import approximations as adders
from pumice.semantics.dots.models import Adder
from pumice.semantics.ssa import PLACES, Node, Op, Product, Type
from pumice.semantics.values import Value, pack, unpack
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.graph import ThreadGraph
from pumice.translate.cuda.traits import Pointers

OLDEST_CHIP = 80
QUAD = 4
Places = tuple[int, ...]  # for each thread: `PLACES` times the number of a node, plus a lane

# What a tensor core takes each format as. Every 8-bit float is a half too.
_TYPES = dict.fromkeys(("f16", "fp8", "bf8"), "f16") | {"bf16": "bf16", "xf32": "tf32"}
_TYPES |= {"i8": "s8", "i4": "s8", "u8": "u8", "u4": "u8", "f64": "f64"}
_IN_DWORD = {"f16": 2, "bf16": 2, "tf32": 1, "f64": 1, "s8": 4, "u8": 4}


class Sum(Enum):
    """How a group of products joins the accumulator. A tensor core cuts its sums short."""

    CARRIED = auto()  # by the tensor core, and so with a bias toward zero
    ADDED = auto()  # from zero, and then rounded to nearest
    REFINED = auto()  # likewise, with what was cut off
    CORRECTED = auto()  # likewise, but what was cut off joins the next group
    LOWERED = auto()  # from zero, and then with a bias downward of a quarter of the last place
    CUT = auto()  # from zero, and then rounded toward zero
    FINISHED = auto()  # from zero, and then with the loss that RDNA 3's adder has on the CPU


_Groups = tuple[tuple[int, Sum], ...]  # the length of each; they repeat along k
_UNBIASED: dict[type, Sum] = {
    adders.Grouped: Sum.REFINED,
    adders.Wide: Sum.REFINED,
    adders.NearlyExact: Sum.REFINED,
    adders.Paired: Sum.ADDED,  # whose own groups are as rough
}
_CAREFUL: dict[type, _Groups] = {
    adders.Rdna3Half: ((16, Sum.FINISHED),),
    adders.Rdna3Bfloat: ((16, Sum.FINISHED),),
    adders.Rdna4Half: ((8, Sum.LOWERED), (8, Sum.REFINED)),
}
# On terms of both signs, these have about as much bias as RDNA 3's adders. Where one choice has too
# much and another too little, a chain of products takes them in turn. A loop may repeat its first
# instruction for a long time, and that needs the larger bias.
_BIASED: dict[type, list[_Groups]] = {
    adders.Rdna3Half: [
        ((8, Sum.CARRIED), (4, Sum.CARRIED), (4, Sum.CARRIED)),
        *[((8, Sum.CARRIED),)] * 3,
    ],
    adders.Rdna3Bfloat: [((16, Sum.CUT),), ((16, Sum.CARRIED),)],
}
_MOST_JOINED = 4  # of the card's groups, in one MATRIX
_LONG_SUM = 128  # products


class _Chain(NamedTuple):
    """The instructions of a region that have added to one accumulator before a MATRIX."""

    products: int = 0
    is_from_zero: bool = False

    @property
    def is_short(self) -> bool:
        return self.is_from_zero and self.products < _LONG_SUM


class Step(NamedTuple):
    a: list[Places]
    b: list[Places]
    quads: range  # the threads of each whose k takes part
    how: Sum


class Tile(NamedTuple):
    sums: list[Places]
    steps: list[Step]


class Tiling:
    """The detail of a MATRIX whose arguments are C's elements, and then the factors in dwords.

    `short_groups` are for a sum that is still so short that the quicker `groups` would show.
    """

    def __init__(self, product: Product, groups: _Groups, short_groups: _Groups) -> None:
        self.types = [_TYPES[each] for each in reversed(product.formats)]
        self.in_dword = _IN_DWORD[self.types[0]]
        self.results = max(c for c, _, _ in product.rows) // PLACES + 1
        self.product = product
        self.minds_short_sums = short_groups != groups
        self.tiles = self._tiles(groups)
        self.short_tiles = self._tiles(short_groups) if self.minds_short_sums else self.tiles
        self.sums = tuple(places for tile in self.tiles for places in tile.sums)
        steps = [step for tile in self.tiles for step in tile.steps]
        # In the order in which `mma` wants them in consecutive registers.
        operands = [step.a for step in steps] + [step.b for step in steps]
        self.factors = list(dict.fromkeys(places for each in operands for places in each))

    def _packed(self, place: int) -> int:
        element, lane = divmod(place, PLACES)
        return PLACES * (self.results + (element - self.results) // self.in_dword) + lane

    def _tiles(self, groups: _Groups) -> list[Tile]:
        rows = self.product.rows
        return [
            self._tile(rows[row : row + 8], column, groups)
            for row in range(0, len(rows), 8)
            for column in range(0, self.product.width, 16)
        ]

    def _tile(self, rows: Sequence[tuple[int, int, int]], column: int, groups: _Groups) -> Tile:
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
            length, how = next(repeated)
            end = min(start + length // self.in_dword, dwords)
            rounds = range(start - start % QUAD, end, QUAD)
            a = [for_threads(in_b, dword, first) for dword in rounds for first in firsts]
            b = [for_threads(in_a, dword) for dword in rounds]
            steps.append(Step(a, b, range(start % QUAD, min(end - rounds[0], QUAD)), how))
            start = end
        return Tile([for_threads(in_c, first, odd) for first in firsts for odd in (0, 1)], steps)


def _groups(product: Product) -> _Groups:
    """No group, if tensor cores cannot have the card's error."""
    adder, depth = type(product.add), len(product.steps)
    if product.width < 16 or product.formats[0] not in _TYPES:
        return ()
    if adder is Adder:  # integers and doubles, which come out the same
        return ((min(depth, 4 if product.formats[0] == "f64" else 32), Sum.CARRIED),)
    if adder in _UNBIASED:
        return ((product.length, _UNBIASED[adder]),)
    return _CAREFUL.get(adder, ())


def _can_join(product: Product) -> bool:
    """Whether one `mma` can take two of the card's groups."""
    most = 2 * QUAD * _IN_DWORD[_TYPES[product.formats[0]]]
    return _UNBIASED.get(type(product.add)) is Sum.REFINED and 2 * product.length <= most


def _joined(before: Node, product: Product) -> Product | None:
    """As one sum with an earlier MATRIX, whose factors come first among the arguments."""
    tiling, earlier = before.detail, before.detail.product
    groups = sum(len(each.steps) // each.length for each in (earlier, product))
    if groups > _MOST_JOINED or not _can_join(product):
        return None
    skipped = PLACES * tiling.in_dword * (len(before.args) - tiling.results)
    steps = ((a + skipped, b + skipped) for a, b in product.steps)
    return product._replace(steps=(*earlier.steps, *steps))


def _quick_groups(product: Product, chain: _Chain, how: Sum) -> _Groups:
    """`how` takes the place of REFINED. A long sum's error comes from rounding, and three roundings
    for the card's four give 0.87 of it."""
    adder, length = type(product.add), product.length
    if choices := _BIASED.get(adder):
        if adder is adders.Rdna3Half and chain.is_short:  # so the bias has not added up
            return choices[-1]
        return choices[chain.products // len(product.steps) % len(choices)]
    if not _can_join(product):
        return tuple((n, how if each is Sum.REFINED else each) for n, each in _groups(product))
    if chain.is_short:
        return (2 * length, how), (2 * length, Sum.ADDED)
    return (length, how), (length, how), (2 * length, how)


_tiling = cache(Tiling)


def _careful_tiling(product: Product) -> Tiling:
    return _tiling(product, _groups(product), _groups(product))


def _quick_tiling(product: Product, chain: _Chain) -> Tiling:
    """The first instruction of a chain minds a short sum. RDNA 3's f16 has bias enough."""
    groups, adder = _quick_groups(product, chain, Sum.ADDED), type(product.add)
    if chain.products or adder is adders.Rdna3Half:
        return _tiling(product, groups, groups)
    if adder is adders.Rdna3Bfloat:
        return _tiling(product, groups, _groups(product))
    return _tiling(product, groups, _quick_groups(product, chain, Sum.CORRECTED))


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
        self._chains: dict[Node, tuple[_Chain, Product]] = {}  # with its last instruction's

    def make(self, op: Op, type: Type, *args: Node, detail: Any = None) -> Node:
        if op is Op.MATRIX and _groups(detail):
            return self._multiply(type, detail, args)
        if op is Op.OR and (singles := _rounded_pair(*args) or _rounded_pair(*args[::-1])):
            return self.make(Op.NATIVE, type, *singles, detail="cvt.rn.f16x2.f32")
        return super().make(op, type, *args, detail=detail)

    def _multiply(self, type: Type, product: Product, args: Sequence[Node]) -> Node:
        """One that adds to the product before it may take that in, as a longer sum."""
        tiling = _careful_tiling(product)
        starts = range(tiling.results, len(args), tiling.in_dword)
        dwords = [self._pack(args[n : n + tiling.in_dword], tiling.types[0]) for n in starts]
        sums = args[: tiling.results]
        whole, chain = product, _Chain(0, all(each.constant == 0 for each in sums))
        if before := self._source_of(sums):
            chain, last = self._chains[before]
            if self._is_quick and last == product and (joined := _joined(before, product)):
                whole, dwords = joined, [*before.args[len(sums) :], *dwords]
                sums = before.args[: len(sums)]
            else:
                chain = chain._replace(products=chain.products + len(before.detail.product.steps))
        if self._is_quick:
            tiling = _quick_tiling(whole, chain)
        node = self.intern(Op.MATRIX, type, (*sums, *dwords), tiling)
        self._chains[node] = chain, product
        return node

    def _source_of(self, sums: Sequence[Node]) -> Node | None:
        """The product whose results these are."""
        if any(each.op is not Op.ELEMENT or each.detail != n for n, each in enumerate(sums)):
            return None
        product, *others = {each.args[0] for each in sums}
        is_whole = product in self._chains and product.detail.results == len(sums)
        return product if is_whole and not others else None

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
