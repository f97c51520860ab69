"""A store's data is packed lane after lane in a block's last loop, and stored after that."""

from collections.abc import Sequence
from functools import partial, reduce

from pumice.semantics.ssa import Node, Space
from pumice.translate.cpu.frame import Slice
from pumice.translate.cpu.memory import strided
from pumice.translate.cpu.memory.accesses import (
    GROUP_BITS,
    Accesses,
    Stride,
    element,
    is_direct,
    is_full,
    is_spill,
)
from pumice.translate.cpu.memory.scratch import store_dwords
from pumice.translate.llvm import Typed


class Stores:
    def __init__(self, accesses: Accesses) -> None:
        self._accesses = accesses
        self._frame = accesses.frame
        self._ir = accesses.frame.ir
        self._packed: dict[Node, Typed] = {}
        self._slices: dict[Node, list[Typed]] = {}  # data that is still in registers
        self._dwords: dict[Node, list[Typed]] = {}  # of spills

    def pack(self, node: Node, lanes: Slice, dwords: list[Typed]) -> None:
        """Lay out a slice of a store's or an atomic's data."""
        ir = self._ir
        if is_spill(node):
            if node not in self._dwords:
                size = 4 * self._frame.wave_size
                self._dwords[node] = [self._frame.allocate(size) for _ in dwords]
            for dword, array in zip(dwords, self._dwords[node], strict=True):
                lanes.store(dword, array)
            return
        lane_size = node.detail.size if len(dwords) == 1 else 4 * len(dwords)
        if node not in self._packed:
            self._packed[node] = self._frame.allocate(lane_size * self._frame.wave_size)
        padded = dwords + dwords[:1] * (len(dwords) == 3)
        order = [n * lanes.width + lane for lane in range(lanes.width) for n in range(len(dwords))]
        interleaved = ir.shuffle(ir.concatenate(padded), None, order)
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
        if is_direct(node):
            start, strides = self._accesses.address(node)
            size = node.detail.size
            has_groups = strided.dense_bits(strides, size) >= GROUP_BITS
            is_bounded = node.detail.space is not Space.LDS or _forward(strides) == strides
            if is_bounded and (has_groups or strided.pattern(strides, size)):
                self._in_place(node, start, strides, has_groups)
                return
        self._accesses.by_routine(node, self.data(node))

    def _in_place(self, node: Node, start: Node, strides: list[Stride], has_groups: bool) -> None:
        """The routine still takes waves that reach beyond LDS, or whose mask is in the way."""
        ir, size, conditions = self._ir, node.detail.size, []
        mask = None if is_full(node.args[0]) else self._accesses.scalar(node.args[0])
        if mask and not (has_groups and self._frame.has_masks):
            conditions.append(ir.op("icmp eq", mask, -1))
            mask = None
        if node.detail.space is Space.LDS:
            offset = ir.cast("zext", self._accesses.scalar(start), "i64")
            limit = ir.cast("zext", ir.load("i32", self._frame.field("lds_size"), align=4), "i64")
            end = ir.op("add", offset, sum(_forward(strides)) + size)
            conditions.append(ir.op("icmp ule", end, limit))
            pointer = ir.at(ir.load("ptr", self._frame.field("lds"), align=8), offset)
        else:
            pointer = self._accesses.pointer(start)
            self._accesses.mark(node)
        quick, slow, done = (ir.fresh(name) for name in ("copy", "scatter", "stored"))
        if conditions:
            ir.branch(reduce(partial(ir.op, "and"), conditions), quick, slow, likely=True)
            ir.begin(slow)
            self._accesses.by_routine(node, self.data(node))
            ir.do(f"br label %{done}")
            ir.begin(quick)
        if has_groups:
            self._store_groups(node, pointer, strides, mask)
        else:
            strided.scatter(
                self._frame, self.data(node), pointer, strided.pattern(strides, size), size
            )
        if conditions:
            ir.do(f"br label %{done}")
            ir.begin(done)

    def _store_groups(
        self, node: Node, pointer: Typed, strides: Sequence[Stride], mask: Typed | None
    ) -> None:
        ir, size, width = self._ir, node.detail.size, self._frame.slice_width
        bits = min(strided.dense_bits(strides, size), width.bit_length() - 1)
        lanes, parts = 1 << bits, max(size // 4, 1)
        for index, target in enumerate(ir.spread(pointer, strides[bits:])):
            first = index * lanes
            if node in self._slices:
                order = range(first % width * parts, (first % width + lanes) * parts)
                data = ir.shuffle(self._slices[node][first // width], None, order)
            else:
                source = ir.at(self._packed[node], first * size)
                data = ir.load(element(node), source, lanes * parts)
            if mask is None:
                ir.store(data, target)
                continue
            own = ir.cast("trunc", ir.op("lshr", mask, first), f"i{lanes}")
            active = ir.let("i1", f"bitcast {own} to <{lanes} x i1>", lanes)
            active = ir.shuffle(active, None, [n // parts for n in range(data.lanes)])
            ir.call(
                f"llvm.masked.store.v{data.lanes}{data.element}.p0", "void", data, target, active
            )


def _forward(strides: Sequence[Stride]) -> list[int]:
    return [each for each in strides if isinstance(each, int) and each >= 0]
