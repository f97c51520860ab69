"""A store's data is packed lane after lane in a block's last loop, and stored after that."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from math import gcd

from pumice.semantics.ssa import Node, Space
from pumice.translate.cpu.analysis.addresses import is_direct
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import Slice
from pumice.translate.cpu.memory import strided
from pumice.translate.cpu.memory.accesses import (
    GROUP_BITS,
    Accesses,
    Stride,
    element,
    is_full,
    is_spill,
)
from pumice.translate.cpu.memory.moves import load_lane
from pumice.translate.cpu.memory.prefetch import LINE
from pumice.translate.cpu.memory.scratch import store_dwords
from pumice.translate.cpu.memory.transposes import join_parts
from pumice.translate.llvm import Typed, integer

_WIDEST_WINDOW = 64  # dwords


class Stores:
    def __init__(self, accesses: Accesses) -> None:
        self._accesses = accesses
        self._frame = accesses.frame
        self._ir = accesses.frame.ir
        self._packed: dict[Node, Typed] = {}
        self._slices: dict[Node, list[Typed]] = {}  # data that is still in registers
        self._dwords: dict[Node, list[Typed]] = {}  # of spills

    def pack(self, node: Node, lanes: Slice, parts: list[Typed]) -> None:
        """Lay out a slice of a store's or an atomic's data, whose parts may also have 64 bits."""
        ir = self._ir
        if is_spill(node):
            if node not in self._dwords:
                size = 4 * self._frame.wave_size
                self._dwords[node] = [self._frame.allocate(size) for _ in parts]
            for dword, array in zip(parts, self._dwords[node], strict=True):
                lanes.store(dword, array)
            return
        part_size = 8 if parts[0].element == "i64" else 4
        lane_size = node.detail.size if len(parts) == 1 else part_size * len(parts)
        if node not in self._packed:
            self._packed[node] = self._frame.allocate(lane_size * self._frame.wave_size)
        if len(parts) in (2, 4) and not self._frame.has_masks:
            interleaved = join_parts(ir, parts)
        else:
            padded, width = parts + parts[:1] * (len(parts) == 3), lanes.width
            order = [n * width + lane for lane in range(width) for n in range(len(parts))]
            interleaved = ir.shuffle(ir.concatenate(padded), None, order)
        if part_size == 8:
            interleaved = ir.view(interleaved, "i32", 2 * interleaved.lanes)
        interleaved = ir.cast("trunc", interleaved, element(node))
        if lanes.is_unrolled:
            self._slices.setdefault(node, []).append(interleaved)
        else:
            ir.store(interleaved, lanes.within(self._packed[node], lane_size))

    def data(self, node: Node) -> Typed:
        """The buffer that holds a store's or an atomic's data."""
        buffer = self._packed[node]
        for n, data in enumerate(self._slices.get(node, ())):
            self._ir.store(data, self._ir.at(buffer, n * data.lanes * min(node.detail.size, 4)))
        return buffer

    def perform(self, node: Node) -> None:
        self._accesses.prefetch(node)
        mask = node.args[0]
        if is_spill(node):
            active = None if is_full(mask) else self._accesses.scalar(mask)
            store_dwords(
                self._frame, self._dwords[node], self._accesses.scalar(node.args[2]), active
            )
            return
        if not (is_direct(node) and self._in_place(node)):
            self._accesses.by_routine(node, self.data(node))

    def perform_past_caches(self, node: Node) -> None:
        """It fills whole lines; see `nontemporal.py`."""
        start, strides = self._accesses.address(node)
        self._accesses.mark(node)
        for _, data, target in self._groups(node, strides, self._accesses.pointer(start)):
            alignment = gcd(data.lanes * min(node.detail.size, 4), LINE)
            self._ir.do(f"store {data}, {target}, align {alignment}, !nontemporal !{{i32 1}}")

    def _in_place(self, node: Node) -> bool:
        """Whether that was possible. The routine still takes the waves that do not fit."""
        ir, size = self._ir, node.detail.size
        start, strides = self._accesses.address(node)
        way = self._way(node, strides)
        if not way or (node.detail.space is Space.LDS and _forward(strides) != strides):
            return False
        store, conditions = way
        if node.detail.space is Space.LDS:
            offset = ir.cast("zext", self._accesses.scalar(start), "i64")
            limit = ir.cast("zext", ir.load("i32", self._frame.field("lds_size"), align=4), "i64")
            end = ir.op("add", offset, sum(_forward(strides)) + size)
            conditions.append(ir.op("icmp ule", end, limit))
            pointer = ir.at(ir.load("ptr", self._frame.field("lds"), align=8), offset)
        else:
            pointer = self._accesses.pointer(start)
            self._accesses.mark(node)
        if not conditions:
            store(pointer)
            return True
        quick, slow, done = (ir.fresh(name) for name in ("copy", "scatter", "stored"))
        ir.branch(reduce(partial(ir.op, "and"), conditions), quick, slow, likely=True)
        ir.begin(slow)
        self._accesses.by_routine(node, self.data(node))
        ir.do(f"br label %{done}")
        ir.begin(quick)
        if node.detail.watch:
            shown = ir.fresh("shown")
            ir.branch(
                self._accesses.watch_lds_store(node, self.data(node)), shown, done, likely=True
            )
            ir.begin(shown)
        store(pointer)
        ir.do(f"br label %{done}")
        ir.begin(done)
        return True

    def _way(
        self, node: Node, strides: list[Stride]
    ) -> tuple[Callable[[Typed], None], list[Typed]] | None:
        """What stores at a pointer with these strides, and the conditions on the mask."""
        ir, frame, size = self._ir, self._frame, node.detail.size
        mask = None if is_full(node.args[0]) else self._accesses.scalar(node.args[0])
        some_active = [ir.op("icmp ne", mask, 0)] if mask else []
        if not any(strides):
            return partial(self._store_last, node), some_active
        has_groups = strided.dense_bits(strides, size) >= GROUP_BITS
        if frame.has_masks and has_groups:
            return partial(self._store_groups, node, strides, mask), []
        if frame.has_masks and _fills_window(strides[: frame.slice_bits], size):
            return partial(self._store_windows, node, strides, mask), []
        if has_groups:
            all_active = [ir.op("icmp eq", mask, -1)] if mask else []
            return partial(self._store_groups, node, strides, None), all_active
        if size in strided.SIZES:
            return partial(self._scatter, node, strides, mask), some_active
        return None

    def _scatter(
        self, node: Node, strides: Sequence[Stride], mask: Typed | None, pointer: Typed
    ) -> None:
        ir, common = self._ir, (self._frame, self.data(node), pointer, strides, node.detail.size)
        if mask is None:
            strided.scatter(*common)
            return
        full, part, done = map(ir.fresh, ("full", "part", "scattered"))
        ir.branch(ir.op("icmp eq", mask, -1), full, part)
        ir.begin(full)
        strided.scatter(*common)
        ir.do(f"br label %{done}")
        ir.begin(part)
        strided.scatter_active(*common, mask)
        ir.do(f"br label %{done}")
        ir.begin(done)

    def _store_last(self, node: Node, pointer: Typed) -> None:
        """Of lanes with one address, the last one's data stays."""
        ir, size, mask = self._ir, node.detail.size, self._accesses.scalar(node.args[0])
        if is_full(node.args[0]):
            ir.store(self._lanes(node, self._frame.wave_size - 1, 1), pointer)
            return
        lane = ir.cast("zext", ir.highest_bit(mask), "i64")
        source = ir.at(self.data(node), ir.op("mul", lane, size))
        ir.store(load_lane(ir, source, size), pointer)

    def _store_groups(
        self, node: Node, strides: Sequence[Stride], mask: Typed | None, pointer: Typed
    ) -> None:
        ir, size = self._ir, node.detail.size
        for first, data, target in self._groups(node, strides, pointer):
            if mask is None:
                ir.store(data, target)
            else:
                owners = [n // max(size // 4, 1) for n in range(data.lanes)]
                self._store_masked(data, target, ir.op("lshr", mask, first), owners)

    def _groups(
        self, node: Node, strides: Sequence[Stride], pointer: Typed
    ) -> Iterator[tuple[int, Typed, Typed]]:
        """Lanes that lie side by side: the first one's number, their data, and its place."""
        bits = min(strided.dense_bits(strides, node.detail.size), self._frame.slice_bits)
        for index, target in enumerate(self._ir.spread(pointer, strides[bits:])):
            yield index << bits, self._lanes(node, index << bits, 1 << bits), target

    def _store_windows(
        self, node: Node, strides: Sequence[Stride], mask: Typed | None, pointer: Typed
    ) -> None:
        """Slices whose dwords lie near each other are shuffled into place."""
        ir, bits, parts = self._ir, self._frame.slice_bits, node.detail.size // 4
        mask = mask or integer(-1, "i64")
        places = _dwords_in_window(_forward(strides[:bits]), node.detail.size)
        sources = [places.index(n) if n in places else None for n in range(max(places) + 1)]
        sources += [None] * (-len(sources) % self._frame.slice_width)
        owners = [None if each is None else each // parts for each in sources]
        for index, target in enumerate(ir.spread(pointer, strides[bits:])):
            data = self._lanes(node, index << bits, 1 << bits)
            window = ir.shuffle(data, None, [each or 0 for each in sources])
            self._store_masked(window, target, ir.op("lshr", mask, index << bits), owners)

    def _lanes(self, node: Node, first: int, count: int) -> Typed:
        """The data of some lanes of one slice."""
        ir, width, parts = self._ir, self._frame.slice_width, max(node.detail.size // 4, 1)
        if node in self._slices:
            order = range(first % width * parts, (first % width + count) * parts)
            return ir.shuffle(self._slices[node][first // width], None, order)
        source = ir.at(self._packed[node], first * node.detail.size)
        return ir.load(element(node), source, count * parts)

    def _store_masked(
        self, data: Typed, target: Typed, mask: Typed, owners: Sequence[int | None]
    ) -> None:
        """`owners` has the mask's bit for each element, or None where nothing is stored."""
        ir, width = self._ir, self._frame.slice_width
        active = ir.view(ir.cast("trunc", mask, f"i{width}"), "i1", width)
        order = [width if each is None else each for each in owners]
        active = ir.shuffle(active, integer(0, "i1", width), order)
        ir.call(f"llvm.masked.store.v{data.lanes}{data.element}.p0", "void", data, target, active)


def _dwords_in_window(strides: Sequence[int], size: int) -> list[int]:
    return [(offset + part) // 4 for offset in lane_offsets(strides) for part in range(0, size, 4)]


def _fills_window(strides: Sequence[Stride], size: int) -> bool:
    """Whether lanes take distinct dwords, and at least a quarter of those between them."""
    if _forward(strides) != strides or any(each % 4 for each in (size, *_forward(strides))):
        return False
    places = _dwords_in_window(_forward(strides), size)
    return len(set(places)) == len(places) and max(places) < min(4 * len(places), _WIDEST_WINDOW)


def _forward(strides: Sequence[Stride]) -> list[int]:
    return [each for each in strides if isinstance(each, int) and each >= 0]
