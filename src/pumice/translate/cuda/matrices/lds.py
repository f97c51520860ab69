"""Accesses to the LDS whose addresses are known for each thread."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from enum import Enum, auto
from functools import cache, partial, reduce
from operator import or_, sub, xor
from typing import NamedTuple

from pumice.semantics.ssa import ACCESSES, PLACES, Node, Op, Space
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.accesses.moves import lds_start
from pumice.translate.cuda.matrices.banks import CHUNK, Pattern, Swizzle, best_swizzle
from pumice.translate.cuda.matrices.tiling import QUAD, Places
from pumice.translate.cuda.tables import Table, at
from pumice.translate.cuda.thread import Thread
from pumice.translate.cuda.traits import Traits
from pumice.translate.llvm import Typed

_ROWS = 8  # of a matrix that `ldmatrix` loads


class Shape(Enum):
    SCATTERED = auto()
    ROWS = auto()  # each quad reads a chunk
    COLUMNS = auto()  # and here gets one half-word of each of eight chunks


class Reading(NamedTuple):
    """How a fragment is loaded. Unless it is scattered, every eight threads name its chunks."""

    shape: Shape
    size: int
    addresses: Table

    @property
    def pattern(self) -> Pattern:
        if self.shape is Shape.SCATTERED:
            return Pattern.of(self.size, self.addresses[:WARP])
        return Pattern.of(CHUNK, self.chunks(0))

    @property
    def waves(self) -> range:
        return range(len(self.addresses) // WARP)

    def chunks(self, wave: int) -> tuple[int, ...]:
        return self.addresses[WARP * wave : WARP * wave + _ROWS]


def is_lds_access(node: Node) -> bool:
    return node.op in ACCESSES and node.detail.space is Space.LDS


@cache
def traits_of(addresses: Table) -> Traits:
    bits = reduce(or_, addresses, CHUNK)
    return Traits((bits & -bits).bit_length() - 1, most=max(addresses))


def _by_thread(ir: Thread, table: Table, op: str) -> Typed:
    """Most often `op` and a constant lead from warp to warp, and then this takes no choice."""
    warp, without = ir.op("lshr", ir.index, 5), xor if op == "xor" else sub
    warps = [table[first : first + WARP] for first in range(0, len(table), WARP)]
    firsts = [own[0] if op == "xor" else min(own) for own in warps]
    rows = [[without(x, first) for x in own] for own, first in zip(warps, firsts, strict=True)]
    value = ir.look_up(rows[0], ir.lanes[0])
    for n, row in enumerate(rows):
        if row != rows[0]:
            value = ir.select(ir.op("icmp eq", warp, n), ir.look_up(row, ir.lanes[0]), value)
    return ir.op(op, value, ir.look_up(firsts, warp))


class Lds:
    """For a whole kernel. `size` is how much of the LDS it is sure to have.

    If every access is known, the LDS's bytes can lie anywhere. Chunks are then swizzled, unless
    they have a fixed place, and the dwords of each are put in the order in which a quad wants them.
    """

    def __init__(self, tables: Mapping[Node, Table], waves: int, wave_size: int, size: int) -> None:
        self.waves = waves
        self.size = size
        self.extent = size  # with the padding of the fixed chunks
        self.buffers = 1  # of that extent, which become the LDS in turn
        self._swizzle = Swizzle()
        self._fixed: Mapping[int, int] = {}
        self._padded: Set[int] = set()
        self._displaced: dict[int, int] = {}
        self._tables = tables
        self._firsts = range(0, waves * wave_size, wave_size)
        self.is_movable = self._may_reorder = False
        self._orders: dict[int, int] = {}  # for each chunk, what its addresses are xored with
        self.by_lane = cache(self._by_lane)
        self.knows = cache(self._knows)

    def survey(self, effects: Iterable[Node]) -> None:
        spaces = Space.LDS, Space.FLAT
        accesses = [node for node in effects if node.op in ACCESSES and node.detail.space in spaces]
        self.is_movable = all(map(self.knows, accesses))
        self._may_reorder = self.is_movable and all(map(self._is_divisible, accesses))

    def _is_divisible(self, access: Node) -> bool:
        size, alignment = access.detail.size, 1 << traits_of(self._tables[access.args[1]]).zeros
        return not alignment % size and (access.op is not Op.ATOMIC or size == 4)

    def _by_lane(self, node: Node) -> Table:
        """Its values, if they are known and the same in every wave."""
        table, size = self._tables.get(node, ()), self._firsts.step
        is_same = all(each == table[n % size] for n, each in enumerate(table))
        return tuple(at(table, lane) for lane in range(size)) if table and is_same else ()

    def _knows(self, access: Node) -> bool:
        """Whether it has the addresses, and no lane's bytes leave their chunk."""
        table = self._tables.get(access.args[1], ()) if is_lds_access(access) else ()
        return bool(table) and all(each % CHUNK + access.detail.size <= CHUNK for each in table)

    def holds_dwords(self, access: Node) -> bool:
        """Whether it knows that it is of aligned dwords, which all lie inside."""
        if not self.knows(access):
            return False
        traits, size = traits_of(self._tables[access.args[1]]), access.detail.size
        return not size % 4 and traits.zeros >= 2 and traits.most + size <= self.size

    def dwords(self, accesses: Iterable[Node]) -> set[int]:
        """The numbers of those that they touch."""
        places = {(self._tables[each.args[1]], each.detail.size) for each in accesses}
        ends = {(first // 4, (first + size + 3) // 4) for table, size in places for first in table}
        return {number for each in ends for number in range(*each)}

    def traits(self, access: Node, otherwise: Traits) -> Traits:
        return traits_of(self._tables[access.args[1]]) if self.knows(access) else otherwise

    def pieces(self, access: Node, half: int) -> list[Reading]:
        """Of one half of a wave's access, which the order of a chunk's dwords may cut up."""
        table, lanes = self._tables[access.args[1]], range(WARP * half, WARP * half + WARP)
        addresses = [at(table, first + lane) for first in self._firsts for lane in lanes]
        bits = reduce(or_, (self._orders.get(each // CHUNK, 0) for each in addresses), CHUNK)
        size = min(bits & -bits, access.detail.size)
        return [
            self.as_laid_out(Reading(Shape.SCATTERED, size, tuple(x + offset for x in addresses)))
            for offset in range(0, access.detail.size, size)
        ]

    def as_laid_out(self, reading: Reading) -> Reading:
        if reading.shape is not Shape.SCATTERED:
            return reading
        addresses = (each ^ self._orders.get(each // CHUNK, 0) for each in reading.addresses)
        return reading._replace(addresses=tuple(addresses))

    def _gather(self, parts: Sequence[Node], places: Places) -> Table:
        sources = [(self._tables[part.args[0].args[1]], 4 * part.detail) for part in parts]
        wanted = [(*sources[place // PLACES], place % PLACES) for place in places]
        return tuple(
            at(table, first + lane) + offset
            for first in self._firsts
            for table, offset, lane in wanted
        )

    def _as_chunks(self, shape: Shape, starts: Sequence[int]) -> Reading | None:
        """`starts` has eight for each wave: the address of what must come first in a chunk."""
        orders = dict(divmod(each, CHUNK) for each in starts)
        for chunk, order in (divmod(each, CHUNK) for each in starts):
            is_possible = not order or (self._may_reorder and shape is Shape.ROWS)
            is_agreed = order == orders[chunk] == self._orders.get(chunk, order)
            if not is_possible or not is_agreed or CHUNK * chunk + CHUNK > self.size:
                return None
        self._orders |= orders
        starts = [each & -CHUNK for each in starts]
        threads = range(WARP * len(self._firsts))
        return Reading(shape, CHUNK, tuple(starts[n // WARP * _ROWS + n % _ROWS] for n in threads))

    def reading(self, parts: Sequence[Node], places: Places) -> Reading:
        addresses, size = self._gather(parts, places), min(parts[0].args[0].detail.size, 4)
        in_rows = all(x == addresses[n - n % QUAD] ^ n % QUAD * 4 for n, x in enumerate(addresses))
        rows = self._as_chunks(Shape.ROWS, addresses[::QUAD]) if in_rows and size == 4 else None
        return rows or Reading(Shape.SCATTERED, size, addresses)

    def reading_of_pairs(
        self, lows: Sequence[Node], highs: Sequence[Node], places: Places
    ) -> Reading | None:
        """Of half-words."""
        both = self._gather(lows, places), self._gather(highs, places)
        for addresses in both:
            for n, address in enumerate(addresses):
                if address != addresses[n - n % WARP + n % QUAD] + n % WARP // QUAD * 2:
                    return None
        firsts = (n for n in range(len(both[0])) if n % WARP < QUAD)
        return self._as_chunks(Shape.COLUMNS, [each[n] for n in firsts for each in both])

    def choose_swizzle(self, patterns: Counter[Pattern]) -> None:
        if patterns and self.is_movable:
            self._swizzle = best_swizzle(patterns)

    def fix(self, places: Mapping[int, int], padded: Set[int], extent: int) -> None:
        """Give some chunks their places at its end. Those that were there take theirs."""
        end = range(self.size - CHUNK * len(places), self.size, CHUNK)
        vacated = sorted(places.keys() - end)
        self._fixed, self._padded, self.extent = places, padded, extent
        self._displaced = dict(zip((x for x in end if x not in places), vacated, strict=True))

    def has_padded(self, addresses: Table) -> bool:
        return bool(self._padded) and any(each & -CHUNK in self._padded for each in addresses)

    def has_fixed(self, addresses: Table) -> bool:
        return bool(self._fixed) and any(each & -CHUNK in self._fixed for each in addresses)

    def move(self, address: int) -> int:
        chunk, offset = address & -CHUNK, address % CHUNK
        if chunk in self._fixed:
            return self._fixed[chunk] + offset
        if address >= self.size:
            return address + self.extent - self.size
        return self._swizzle.move(self._displaced.get(chunk, chunk)) + offset


class Addresses:
    """For one region."""

    def __init__(self, ir: Thread, layout: Lds | Swizzle) -> None:
        self._ir = ir
        self._layout = layout
        self._by_thread = cache(partial(_by_thread, ir))

    def locate(self, addresses: Table) -> tuple[Typed, int]:
        """A base and a displacement, such that many accesses have the same base."""
        table = tuple(map(self._layout.move, addresses))
        if isinstance(self._layout, Lds) and self._layout.has_padded(addresses):
            least = min(table)
            return self._by_thread(tuple(each - least for each in table), "add"), least
        varying = reduce(or_, (each ^ table[0] for each in table))
        base = self._by_thread(tuple(each ^ table[0] for each in table), "xor")
        return self._ir.op("xor", base, table[0] & varying), table[0] & ~varying

    def load_matrices(self, readings: Sequence[Reading]) -> list[Typed]:
        """One, two or four of one shape."""
        ir, count, threads = self._ir, len(readings), range(len(readings[0].addresses))
        rows = tuple(readings[n // _ROWS % count].addresses[n] for n in threads)
        base, displacement = self.locate(rows)
        form = f"x{count}{'.trans' * (readings[0].shape is Shape.COLUMNS)}"
        results = ", ".join(f"${n}" for n in range(count))
        text = (
            f"ldmatrix.sync.aligned.m8n8.{form}.shared.b16 {{{results}}}, [${count}+{displacement}]"
        )
        start = ir.op("add", lds_start(ir), base)
        return ir.ptx(text, ["i32"] * count, start, how="warp effect")
