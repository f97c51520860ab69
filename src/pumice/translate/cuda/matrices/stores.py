"""Stores to the LDS that follow each other, joined into the widest that shared memory has."""

from collections.abc import Container, Iterator
from itertools import chain, groupby
from typing import NamedTuple

from pumice.semantics.ssa import ONES, Node, Op
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.matrices.banks import CHUNK, Pattern
from pumice.translate.cuda.matrices.lds import Lds, traits_of
from pumice.translate.cuda.plan import Body
from pumice.translate.cuda.tables import Table

Dword = tuple[Node, int]  # with the half of the wave


class Piece(NamedTuple):
    """What each thread stores with one instruction."""

    addresses: Table
    dwords: tuple[Dword, ...]

    @property
    def size(self) -> int:
        return 4 * len(self.dwords)

    @property
    def pattern(self) -> Pattern:
        return Pattern.of(self.size, self.addresses[:WARP])


class Run(NamedTuple):
    """Stores by every lane. No two meet and none is a flag, so their order does not matter."""

    stores: list[Node]
    pieces: list[Piece]


def find_runs(body: Body, lds: Lds, flags: Container[Node]) -> Iterator[Run]:
    def is_plain(node: Node) -> bool:
        if node.op is not Op.STORE or node in flags or not lds.holds_dwords(node):
            return False
        return node.args[0].constant == ONES[node.args[0].type]

    for are_plain, alike in groupby(body.graph.effects, is_plain):
        stores = list(alike)
        dwords = [x for store in stores if are_plain for x in _dwords(body, lds, store)]
        addresses = [*chain.from_iterable(table for table, _ in dwords)]
        if addresses and len(set(addresses)) == len(addresses):
            yield Run(stores, list(_joined(dict(dwords))))


def _moved(addresses: Table, offset: int) -> Table:
    return tuple(each + offset for each in addresses)


def _dwords(body: Body, lds: Lds, store: Node) -> Iterator[tuple[Table, Dword]]:
    for half in range(body.wave_size // WARP):
        pieces = lds.pieces(store, half)
        tables = (_moved(x.addresses, offset) for x in pieces for offset in range(0, x.size, 4))
        yield from zip(tables, ((each, half) for each in store.args[2:]), strict=True)


def _joined(dwords: dict[Table, Dword]) -> Iterator[Piece]:
    for size in CHUNK, 8, 4:
        for first in [each for each in dwords if 1 << traits_of(each).zeros >= size]:
            tables = [_moved(first, offset) for offset in range(0, size, 4)]
            if all(each in dwords for each in tables):
                yield Piece(first, tuple(map(dwords.pop, tables)))
