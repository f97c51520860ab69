"""Where the B of each `wgmma` lies in shared memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, product
from typing import NamedTuple

from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.matrices.banks import CHUNK, LINE, WIDEST_SWIZZLE, passes
from pumice.translate.cuda.matrices.stores import Piece

_PADDINGS = 0, CHUNK, 2 * CHUNK, 4 * CHUNK
_SWIZZLES = {1: 0, 8: 1, 4: 2, 2: 3}  # a descriptor's, by the chunks in a row
_STORES_HEEDED = 4


class Panel(NamedTuple):
    """For each tile and along k, the addresses in the LDS of the eight chunks of a fragment."""

    fragments: tuple[tuple[tuple[int, ...], ...], ...]
    is_transposed: bool

    @property
    def chunks(self) -> list[int]:
        return [each for tile in self.fragments for each in chain(*tile)]


class Place(NamedTuple):
    """The strides are from one fragment to the next. Each has a chunk in eight rows, and a few may
    share those, which are then swizzled."""

    start: int
    tile_stride: int
    k_stride: int
    in_row: int = 1

    def of_chunks(self, panel: Panel) -> dict[int, int]:
        starts = {
            chunks: self.start + self.tile_stride * tile + self.k_stride * k
            for tile, fragments in enumerate(panel.fragments)
            for k, chunks in enumerate(fragments)
        }
        rows = range(0, LINE * self.in_row, CHUNK * self.in_row)
        return {
            chunk: (start + row) ^ (start + row) // LINE % self.in_row * CHUNK
            for chunks, start in starts.items()
            for row, chunk in zip(rows, chunks, strict=True)
        }

    def descriptor(self, step: int) -> int:
        """PTX's, for 16 products, and counted from the start of shared memory."""
        strides = self.k_stride, self.tile_stride
        leading, stride = sorted(strides) if self.in_row > 1 else strides
        fields = self.start + 2 * step * self.k_stride, leading, stride
        addresses = sum(each // CHUNK << 16 * n for n, each in enumerate(fields))
        return addresses | _SWIZZLES[self.in_row] << 62


def are_apart(panels: Iterable[Panel]) -> bool:
    chunks = [chunk for panel in set(panels) for chunk in panel.chunks]
    return len(set(chunks)) == len(chunks)


def _places(panel: Panel, start: int) -> Iterator[Place]:
    tiles, depth = len(panel.fragments), len(panel.fragments[0])
    aligned = start + -start % WIDEST_SWIZZLE
    if panel.is_transposed and tiles in _SWIZZLES:
        yield Place(aligned, CHUNK, LINE * tiles, tiles)
    if not panel.is_transposed and depth in _SWIZZLES:
        yield Place(aligned, LINE * depth, CHUNK, depth)
    for gap, across, along in product((0, LINE // 2), _PADDINGS, _PADDINGS):
        length = depth * (LINE + along)
        yield Place(start + gap, length + (across - length) % LINE, LINE + along)


def _cost(store: Piece, moves: Mapping[int, int]) -> int:
    """`cp.async` takes a pass for each line, and a request to the cache."""
    chunks = (divmod(each, CHUNK) for each in store.addresses)
    moved = [moves[CHUNK * n] + offset if CHUNK * n in moves else None for n, offset in chunks]
    lines = {each // LINE for each in moved if each is not None}
    return passes(store.size, moved) + len(lines) * (store.size == CHUNK)


def _best_place(
    panel: Panel, start: int, stores: Sequence[Piece], earlier: Mapping[int, int]
) -> Place:
    def cost(place: Place) -> int:
        moves = {**earlier, **place.of_chunks(panel)}
        return sum(_cost(each, moves) for each in heeded)

    own = set(panel.chunks)
    heeded = [x for x in stores if not own.isdisjoint(x.addresses)][:_STORES_HEEDED]
    return min(_places(panel, start), key=cost)


def place(panels: Iterable[Panel], lds_size: int, stores: Sequence[Piece]) -> dict[Panel, Place]:
    """At the LDS's end, each in the way that suits the `stores` which fill it."""
    panels, firsts = sorted(set(panels)), range(0, len(stores[0].addresses) if stores else 0, WARP)
    of_warps = [x._replace(addresses=x.addresses[n : n + WARP]) for n in firsts for x in stores]
    start = lds_size - sum(CHUNK * len(each.chunks) for each in panels)
    places, moves = {}, dict[int, int]()
    for panel in panels:
        places[panel] = _best_place(panel, start, of_warps, moves)
        moves |= places[panel].of_chunks(panel)
        start = (max(moves.values()) + LINE) & -LINE
    return places
