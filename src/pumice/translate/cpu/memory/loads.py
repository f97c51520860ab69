"""A load becomes a view: a pointer, and how far apart the lanes' data lie from it.

For a simple ramp that is the memory itself. Otherwise `strided.py` or a routine packs the data,
lane after lane, into a temporary.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from pumice.native import abi
from pumice.semantics.ssa import Node, Op, Space, Type
from pumice.translate.cpu.analysis.addresses import is_direct
from pumice.translate.cpu.analysis.ramps import lane_offsets, split_constant
from pumice.translate.cpu.frame import Slice
from pumice.translate.cpu.memory import strided
from pumice.translate.cpu.memory.accesses import (
    GROUP_BITS,
    Accesses,
    Stride,
    element,
    is_full,
    is_prefetched,
    is_spill,
)
from pumice.translate.cpu.memory.pages import require_ramp
from pumice.translate.cpu.memory.prefetch import is_burst, prefetch_slice
from pumice.translate.cpu.memory.scratch import dwords_at
from pumice.translate.cpu.memory.transposes import HALF, take_part
from pumice.translate.llvm import NAMES, Typed, integer

_WIDEST_WINDOW, _SHARED = 128, 16


@dataclass
class _View:
    pointer: Typed
    strides: Sequence[Stride]  # those within a group are constants
    size: int  # of a lane's data
    may_fault: bool = False
    group_bits: int = GROUP_BITS
    ahead: Typed | None = None  # how far, if each slice is to prefetch for itself
    windows: dict[tuple[Slice, int], list[Typed]] = field(default_factory=dict)


class Loads:
    def __init__(self, accesses: Accesses, nodes: Sequence[Node]) -> None:
        self._accesses = accesses
        self._frame = accesses.frame
        self._ir = accesses.frame.ir
        self._views: dict[Node, _View] = {}
        self._spills: dict[Node, list[Typed]] = {}
        self._unannounced: list[Node] = []
        self._words: dict[Node, Typed] = {}
        self._sharers = Counter(map(_shared_bytes, nodes))
        self._shared: dict[Hashable, _View] = {}
        self._first_parts: dict[Node, int] = {}  # of the loads that have such a view
        self._clamped: dict[Node | None, Typed] = {}
        # Narrower loads have several slices in a line, and a loop would prefetch it for each.
        wide = [x for x in nodes if x.op is Op.LOAD and is_prefetched(x) and x.detail.size >= 4]
        self._in_burst = {*wide} if is_burst(self._frame, [x.detail.size for x in wide]) else set()

    def perform(self, node: Node) -> None:
        ahead = self._accesses.prefetch(node, may_defer=self._prefetches_by_slice(node))
        if is_spill(node):
            offset = self._accesses.scalar(node.args[2])
            self._spills[node] = dwords_at(self._frame, offset, node.detail.size // 4)
        elif not node.varying:
            self.announce()
            self._load_uniform(node)
        elif view := self._view_in_place(node):
            if node.detail.watch:
                self._unannounced.append(node)
            self._views[node], view.ahead = view, ahead
        elif self._accesses.is_compiled(node) and _may_be_mapped(node):
            self._views[node] = self._dense_view(
                node.detail.size, self._load_if_mapped(node), may_fault=True
            )
        else:
            self.announce()
            data = self._accesses.by_routine(node, self._buffer(node))
            self._views[node] = self._dense_view(node.detail.size, data, may_fault=True)

    def announce(self) -> None:
        """Show the observer the loads that are read in place, before it sees anything else."""
        for _, loads in groupby(self._unannounced, lambda load: load.args[0]):
            self._accesses.watch_lds_loads(list(loads))
        self._unannounced = []

    def update(self, atomic: Node, data: Typed) -> None:
        """An atomic's result is read as a load's is."""
        self._views[atomic] = self._dense_view(
            atomic.detail.size, self._accesses.by_routine(atomic, data)
        )

    def is_stable(self, load: Node) -> bool:
        """Whether nothing may write what a uniform load has read."""
        access = load.detail
        return bool(access.scalar or (access.space is Space.LDS and not access.is_ordered))

    def uniform_part(self, part: Node) -> Typed:
        ir, load = self._ir, part.args[0]
        if load in self._words:
            word = self._words[load]
            return ir.cast("trunc", ir.op("lshr", word, 32 * part.detail), "i32")
        pointer = ir.at(self._views[load].pointer, 4 * part.detail)
        if part.type is Type.I64:
            return ir.load("i64", pointer)
        return ir.cast("zext", ir.load(element(load), pointer), "i32")

    def varying_part(self, part: Node, lanes: Slice) -> Typed:
        ir, load = self._ir, part.args[0]
        if is_spill(load):
            return lanes.load("i32", self._spills[load][part.detail])
        view, name, unit = self._views[load], element(load), min(load.detail.size, 4)
        if part.type is Type.I64:
            name, unit = "i64", 8
        near = [each for each in view.strides[: view.group_bits] if isinstance(each, int)]
        offsets, size = lane_offsets(near), view.size
        place = 4 * (part.detail + self._first_parts.get(load, 0))
        starts, length = [min(offsets)], max(offsets) - min(offsets) + size
        if in_halves := size > unit and self._is_transposed(near, size):
            starts, length = offsets[:: HALF // size], HALF
        if (lanes, unit) not in view.windows:
            if view.may_fault and not lanes.offset:
                self._accesses.mark(load)
            # Volatile, so that LLVM cannot tear a 64-bit value by loading its halves apart.
            how = "volatile" if view.may_fault and any(offsets) else ""
            pointers = self._groups(view, lanes)
            if view.ahead:
                prefetch_slice(self._frame, lanes, pointers, view.strides, view.ahead)
            view.windows[lanes, unit] = [
                ir.load(name, ir.at(pointer, start), length // unit, how)
                for pointer in pointers
                for start in starts
            ]
        if in_halves:
            return take_part(ir, view.windows[lanes, unit], size // unit, place // unit)
        order = [(offset - starts[0] + place) // unit for offset in offsets]
        groups = [ir.shuffle(window, None, order) for window in view.windows[lanes, unit]]
        return ir.cast("zext", ir.concatenate(groups), NAMES[part.type])

    def _prefetches_by_slice(self, load: Node) -> bool:
        if load not in self._in_burst or not is_full(load.args[0]):
            return False
        return bool(self._group_bits(self._accesses.address(load)[1], load))

    def _group_bits(self, strides: Sequence[Stride], load: Node) -> int:
        """How many of the lane number's bits one piece of memory serves; none if too few."""
        most, size = self._frame.slice_bits, load.detail.size
        if size == HALF and self._is_transposed(strides[:most], size):
            return most
        return next((n for n in (most, GROUP_BITS) if _fits_window(strides[:n], size)), 0)

    def _is_transposed(self, strides: Sequence[Stride], size: int) -> bool:
        """Whether a slice with these strides is loaded as halves of vectors."""
        known = [stride for stride in strides if isinstance(stride, int)]
        if self._frame.has_masks or known != strides or sum(map(abs, known)) + size <= 2 * HALF:
            return False
        return size == HALF or size == known[0] == HALF // 2

    def _dense_view(self, size: int, data: Typed, may_fault: bool = False) -> _View:
        most = self._frame.slice_bits
        strides = [size << bit for bit in range(self._frame.lane_bits)]
        bits = most if _fits_window(strides[:most], size) else GROUP_BITS
        return _View(data, strides, size, may_fault, bits)

    def _buffer(self, node: Node) -> Typed:
        return self._frame.allocate(node.detail.size * self._frame.wave_size)

    def _load_if_mapped(self, node: Node) -> Typed:
        """A ramp that has lost its guard. Mostly that is for a few waves at an array's ends, whose
        inactive lanes lie outside, and only those need the routine."""
        ir, size, buffer = self._ir, node.detail.size, self._buffer(node)
        start, strides = self._accesses.address(node)
        slow, done = ir.fresh("unmapped"), ir.fresh("loaded")
        require_ramp(self._frame, self._accesses.scalar(start), strides, size, slow)
        self._accesses.mark(node)
        strided.gather(self._frame, buffer, self._accesses.pointer(start), strides, size)
        quick = ir.label
        ir.do(f"br label %{done}")
        ir.begin(slow)
        other = self._accesses.by_routine(node, buffer)
        ir.do(f"br label %{done}")
        ir.begin(done)
        return ir.let("ptr", f"phi ptr [{buffer.name}, %{quick}], [{other.name}, %{slow}]")

    def _load_uniform(self, node: Node) -> None:
        ir, access, mask = self._ir, node.detail, node.args[0]
        view = self._view_in_place(node)
        if view is None:
            buffer = self._frame.allocate(access.size)
            if access.in_place:
                nobody = ir.op("icmp eq", self._accesses.scalar(mask), 0)
                pointer = ir.select(nobody, buffer, self._accesses.pointer(node.args[1]))
            else:
                pointer = self._accesses.by_routine(node, buffer)
            view = _View(pointer, [], access.size)
        self._views[node] = view
        if access.in_place:  # its parts may be read much later, so let it fault here
            self._accesses.mark(node)
            ir.load("i8", view.pointer, how="volatile")
        if access.space is not Space.LDS and access.size == 8 and not access.scalar:
            self._words[node] = ir.load("i64", view.pointer, how="volatile")  # it may be atomic

    def _view_in_place(self, node: Node) -> _View | None:
        access = node.detail
        if not is_direct(node):
            return None
        start, strides = self._accesses.address(node)
        bits = self._group_bits(strides, node)
        if not bits and access.size not in strided.SIZES:
            return None
        is_global = access.space is Space.GLOBAL
        if is_global:
            pointer = self._accesses.pointer(start) if is_full(node.args[0]) else None
        else:
            pointer = self._lds(start, strides)
        if pointer is None or bits:
            return pointer and _View(pointer, strides, access.size, is_global, bits)
        if is_global:
            self._accesses.mark(node)
        elif (key := _shared_bytes(node)) and self._sharers[key] > 1:
            return self._shared_view(node, key, pointer, strides)
        strided.gather(self._frame, buffer := self._buffer(node), pointer, strides, access.size)
        return self._dense_view(node.detail.size, buffer)

    def _shared_view(
        self, load: Node, key: Hashable, pointer: Typed, strides: Sequence[Stride]
    ) -> _View:
        """Gathering 16 bytes of each lane takes no longer than gathering four."""
        within = split_constant(load.args[2].args[0])[1] % _SHARED
        self._first_parts[load] = within // 4
        if key not in self._shared:
            buffer = self._frame.allocate(_SHARED * self._frame.wave_size)
            strided.gather(self._frame, buffer, self._ir.at(pointer, -within), strides, _SHARED)
            self._shared[key] = self._dense_view(_SHARED, buffer)
        return self._shared[key]

    def _lds(self, start: Node, strides: Sequence[Stride]) -> Typed | None:
        """LDS reads zeros out of range. It lies between zeroed margins, so a clamp will do."""
        ir = self._ir
        variable, shift = split_constant(start)
        reach = sum(abs(each) if isinstance(each, int) else abi.LDS_MARGIN for each in strides)
        if abs(shift) + reach + _WIDEST_WINDOW > abi.LDS_MARGIN // 3:
            return None
        if variable not in self._clamped:
            pointer = ir.load("ptr", self._frame.field("lds"), align=8)
            if variable:
                limit = abi.LDS_MARGIN * 2 // 3
                raised = ir.op("add", self._accesses.scalar(variable), limit)
                offset = ir.call("llvm.umin.i32", "i32", raised, integer(2 * limit))
                pointer = ir.at(ir.at(pointer, ir.cast("zext", offset, "i64")), -limit)
            self._clamped[variable] = pointer
        return ir.at(self._clamped[variable], shift)

    def _groups(self, view: _View, lanes: Slice) -> list[Typed]:
        """The address of the first lane of each group in a slice."""
        ir, pointer = self._ir, view.pointer
        slice_bits, step_bits = lanes.width.bit_length() - 1, lanes.step.bit_length() - 1
        first, *others = view.strides[step_bits:] or [0]
        is_even = isinstance(first, int) and others == [first << n + 1 for n in range(len(others))]
        if is_even and not lanes.is_unrolled:
            pointer = ir.at(pointer, ir.op("mul", ir.op("lshr", lanes.start, step_bits), first))
        else:
            for bit in range(step_bits, self._frame.lane_bits):
                is_set = ir.op("and", ir.op("lshr", lanes.start, bit), 1)
                pointer = ir.at(pointer, ir.op("mul", is_set, view.strides[bit]))
        for bit in range(slice_bits, step_bits):
            pointer = ir.at(pointer, view.strides[bit]) if lanes.offset >> bit & 1 else pointer
        return ir.spread(pointer, view.strides[view.group_bits : slice_bits])


def _shared_bytes(node: Node) -> Hashable:
    """The same for loads from LDS that lie within the same 16 bytes in each lane."""
    if node.op is not Op.LOAD or node.args[2].op is not Op.RAMP:
        return None
    access, (base, *strides) = node.detail, node.args[2].args
    origin, shift = split_constant(base)
    is_plain = access.space is Space.LDS and not access.watch and not access.is_ordered
    is_part = access.size in (4, 8) and not shift % access.size
    return (origin, shift // _SHARED, *strides) if is_plain and is_part else None


def _may_be_mapped(load: Node) -> bool:
    access = load.detail
    is_plain = access.space is Space.GLOBAL and access.affine and not access.watch
    return is_plain and access.size in strided.SIZES and not is_full(load.args[0])


def _fits_window(strides: Sequence[Stride], size: int) -> bool:
    """Whether these lanes can be loaded as one piece of memory, and then shuffled."""
    known = [stride for stride in strides if isinstance(stride, int)]
    is_aligned = not any(stride % min(size, 4) for stride in known)
    return known == strides and is_aligned and sum(map(abs, known)) + size <= _WIDEST_WINDOW
