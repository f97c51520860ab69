"""Loads, stores and atomics on the CPU.

A load becomes a view: a pointer, and how far apart the lanes' data lie from it. For a simple ramp
that is the memory itself. Otherwise `strided.py` or a routine in `native/wave/routines/access.c`
packs the data, lane after lane, into a temporary. Stores and atomics are packed in the same way
before they are made.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce

from pumice.isa.instruction import signed
from pumice.native import abi
from pumice.semantics.atomics import COMPOSITES, TWO_OPERANDS
from pumice.semantics.ssa import ONES, Access, Node, Op, Space, Type, Watch
from pumice.translate.cpu import strided
from pumice.translate.cpu.analysis.ramps import lane_offsets
from pumice.translate.cpu.frame import WAVE, Frame, Slice
from pumice.translate.cpu.prefetch import prefetch
from pumice.translate.cpu.schedule import array_arguments
from pumice.translate.cpu.scratch import dwords_at, store_dwords
from pumice.translate.llvm import NAMES, Typed, integer

_GROUP_BITS = 3  # at least eight lanes are read with one access
_WIDEST_WINDOW = 128
_NULL = Typed("ptr", "null")
_Stride = int | Typed


@dataclass
class _View:
    pointer: Typed
    strides: Sequence[_Stride]  # those within a group are constants
    may_fault: bool = False
    group_bits: int = _GROUP_BITS
    windows: dict[tuple[Slice, int], list[Typed]] = field(default_factory=dict)


class Accesses:
    def __init__(
        self,
        frame: Frame,
        scalar: Callable[[Node], Typed],
        array: Callable[[Node], Typed],
        places: dict[Node, int],
        require: Callable[[Typed], None],
    ) -> None:
        self._require = require
        self._frame = frame
        self._ir = frame.ir
        self._scalar = scalar
        self._array = array
        self._places = places
        self._lane_bits = frame.wave_size.bit_length() - 1
        self._views: dict[Node, _View] = {}
        self._packed: dict[Node, Typed] = {}
        self._slices: dict[Node, list[Typed]] = {}  # data to store that is still in registers
        self._dwords: dict[Node, list[Typed]] = {}
        self._words: dict[Node, Typed] = {}
        self._clamped: dict[Node | None, Typed] = {}

    def perform(self, node: Node) -> None:
        if _is_spill(node):
            self._spill(node)
            return
        if node.detail.in_place and node.args[1].varying:
            start, strides = self._address(node)
            prefetch(self._frame, self._scalar(start), strides, writes=node.op is Op.STORE)
        if node.op is Op.LOAD and not node.varying:
            self._load_uniform(node)
        elif node.op is Op.LOAD:
            view = self._view_in_place(node)
            if view and node.detail.watch:
                self._routine(node, self._buffer(node), Watch.IN_PLACE)
            self._views[node] = view or self._gather(node)
        elif node.op is Op.ATOMIC:
            self._views[node] = _View(self._routine(node, self._data(node)), self._dense(node))
        else:
            self._store(node)

    def _spill(self, node: Node) -> None:
        frame, mask, offset = self._frame, node.args[0], self._scalar(node.args[2])
        if node.op is Op.LOAD:
            self._dwords[node] = dwords_at(frame, offset, node.detail.size // 4)
        else:
            active = None if _is_full(mask) else self._scalar(mask)
            store_dwords(frame, self._dwords[node], offset, active)

    def is_stable(self, load: Node) -> bool:
        """Whether no other thread may write what a uniform load has read."""
        return load.detail.space is Space.LDS or bool(load.detail.scalar)

    def uniform_part(self, part: Node) -> Typed:
        ir, load = self._ir, part.args[0]
        if load in self._words:
            word = self._words[load]
            return ir.cast("trunc", ir.op("lshr", word, 32 * part.detail), "i32")
        pointer = ir.at(self._views[load].pointer, 4 * part.detail)
        return ir.cast("zext", ir.load(_element(load), pointer), "i32")

    def varying_part(self, part: Node, lanes: Slice) -> Typed:
        ir, load = self._ir, part.args[0]
        if _is_spill(load):
            return lanes.load("i32", self._dwords[load][part.detail])
        view, element, unit = self._views[load], _element(load), min(load.detail.size, 4)
        if part.type is Type.I64:
            element, unit = "i64", 8
        near = [each for each in view.strides[: view.group_bits] if isinstance(each, int)]
        offsets = lane_offsets(near)
        start = min(offsets)
        if (lanes, unit) not in view.windows:
            length = (max(offsets) - start + load.detail.size) // unit
            if view.may_fault and not lanes.offset:
                self.mark(load)
            # Volatile, so that LLVM cannot tear a 64-bit value by loading its halves apart.
            how = "volatile" if view.may_fault and any(offsets) else ""
            view.windows[lanes, unit] = [
                ir.load(element, ir.at(pointer, start), length, how)
                for pointer in self._groups(view, lanes)
            ]
        order = [(offset - start + 4 * part.detail) // unit for offset in offsets]
        groups = [ir.shuffle(window, None, order) for window in view.windows[lanes, unit]]
        return ir.cast("zext", ir.concatenate(groups), NAMES[part.type])

    def pack(self, node: Node, lanes: Slice, dwords: list[Typed]) -> None:
        """Lay out a slice of a store's or an atomic's data."""
        ir = self._ir
        if _is_spill(node):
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
        interleaved = ir.cast("trunc", interleaved, _element(node))
        if lanes.is_unrolled:
            self._slices.setdefault(node, []).append(interleaved)
        else:
            ir.store(interleaved, lanes.within(self._packed[node], lane_size))

    def _data(self, node: Node) -> Typed:
        """The buffer that holds a store's or an atomic's data."""
        buffer = self._packed[node]
        for n, data in enumerate(self._slices.get(node, ())):
            self._ir.store(data, self._ir.at(buffer, n * data.lanes * min(node.detail.size, 4)))
        return buffer

    def mark(self, node: Node) -> None:
        """Say which instruction is at work, in case it faults. In the first tier, C does."""
        if node in self._places:
            self._ir.store(integer(self._places[node]), self._frame.field("pc"), "volatile", 4)

    def _dense(self, node: Node) -> list[_Stride]:
        return [node.detail.size << bit for bit in range(self._lane_bits)]

    def _address(self, node: Node) -> tuple[Node, list[_Stride]]:
        """An affine access's first address, and its strides."""
        address = node.args[1 if _is_wide(node) else 2]
        if address.op is not Op.RAMP:
            return address, [0] * self._lane_bits
        return address.args[0], [
            self._ir.cast("sext", self._scalar(stride), "i64")
            if stride.constant is None
            else signed(stride.detail, 64 if _is_wide(node) else 32)
            for stride in address.args[1:]
        ]

    def _routine(self, node: Node, buffer: Typed, flags: int = 0) -> Typed:
        ir, frame, access = self._ir, self._frame, node.detail
        self.mark(node)
        kind = integer(abi.access_kind(access.space, access.size, access.atomic))
        common = WAVE, kind, frame.mask(self._scalar(node.args[0])), buffer
        form, address = self._routine_address(node)
        if not access.watch:
            return ir.call(f"pumice_{node.op}_{form}", "ptr", *common, *address)
        if form == "ramp" and all(isinstance(each, int) for each in self._address(node)[1]):
            flags |= Watch.FIXED
        how = integer(access.watch | int(flags))
        result = ir.call(f"pumice_watch_{form}", "ptr", *common, *address, how)
        if node.op is Op.LOAD:
            self._require(ir.op("icmp ne", result, _NULL))
        return result

    def _routine_address(self, node: Node) -> tuple[str, list[Typed]]:
        """Which of the routines takes this kind of access, and its arguments for it."""
        ir = self._ir
        if node.op is Op.LOAD and not node.varying:
            offset = ir.pair(*map(self._scalar, node.args[2:4]))
            return "uniform", [ir.op("add", self._scalar(node.args[1]), offset)]
        if node.detail.affine:
            start, strides = self._address(node)
            if all(isinstance(stride, int) for stride in strides):
                table = ir.table("i64", [each for each in strides if isinstance(each, int)])
            else:
                table = self._frame.array_of([_typed(stride) for stride in strides])
            return "ramp", [ir.cast("zext", self._scalar(start), "i64"), table]
        low, high = [*map(self._array, array_arguments(node)), _NULL][:2]
        address = [self._scalar(node.args[1]), low, high]
        if node.op is Op.ATOMIC:
            return "update", [*address, self._composite(node.detail)]
        return "lanes", address

    def _composite(self, access: Access) -> Typed:
        ir, atomic, element = self._ir, access.atomic, f"i{8 * access.size}"
        if atomic not in COMPOSITES:
            return _NULL

        def compute(*words: Typed) -> Typed:
            args = words if atomic in TWO_OPERANDS else words[:2]
            new = ir.evaluate(COMPOSITES[atomic], [ir.cast("trunc", x, element) for x in args])
            return ir.cast("zext", new, "i64")

        return ir.subroutine((atomic, element), ["i64"] * 3, compute)

    def _buffer(self, node: Node) -> Typed:
        return self._frame.allocate(node.detail.size * self._frame.wave_size)

    def _gather(self, node: Node) -> _View:
        return _View(self._routine(node, self._buffer(node)), self._dense(node), may_fault=True)

    def _load_uniform(self, node: Node) -> None:
        ir, access, mask = self._ir, node.detail, node.args[0]
        view = self._view_in_place(node)
        if view is None:
            buffer = self._frame.allocate(access.size)
            if access.in_place:
                nobody = ir.op("icmp eq", self._scalar(mask), 0)
                pointer = ir.select(nobody, buffer, self._global(node.args[1]))
            else:
                pointer = self._routine(node, buffer)
            view = _View(pointer, [])
        self._views[node] = view
        if access.space is not Space.LDS and access.size == 8 and not access.scalar:
            self._words[node] = ir.load("i64", view.pointer, how="volatile")  # it may be atomic

    def _global(self, address: Node) -> Typed:
        return self._ir.cast("inttoptr", self._scalar(address), "ptr")

    def _view_in_place(self, node: Node) -> _View | None:
        access = node.detail
        if not _is_direct(node):
            return None
        start, strides = self._address(node)
        most = self._frame.slice_width.bit_length() - 1
        bits = next((n for n in (most, _GROUP_BITS) if _fits_window(strides[:n], access.size)), 0)
        known = _pattern(strides, access.size)
        if not bits and not known:
            return None
        is_global = access.space is Space.GLOBAL
        if is_global:
            pointer = self._global(start) if _is_full(node.args[0]) else None
        else:
            pointer = self._lds(start, strides)
        if pointer is None or bits:
            return pointer and _View(pointer, strides, is_global, bits)
        if is_global:
            self.mark(node)
        strided.gather(self._frame, buffer := self._buffer(node), pointer, known, access.size)
        dense = self._dense(node)
        bits = most if _fits_window(dense[:most], access.size) else _GROUP_BITS
        return _View(buffer, dense, group_bits=bits)

    def _lds(self, start: Node, strides: Sequence[_Stride]) -> Typed | None:
        """LDS reads zeros out of range. It lies between zeroed margins, so a clamp will do."""
        ir = self._ir
        variable: Node | None = start
        shift = 0
        if start.op is Op.CONST:
            variable, shift = None, signed(start.detail, 32)
        elif start.op is Op.ADD and start.args[1].op is Op.CONST:
            variable, shift = start.args[0], signed(start.args[1].detail, 32)
        reach = sum(abs(each) if isinstance(each, int) else abi.LDS_MARGIN for each in strides)
        if abs(shift) + reach + _WIDEST_WINDOW > abi.LDS_MARGIN // 3:
            return None
        if variable not in self._clamped:
            pointer = ir.load("ptr", self._frame.field("lds"), align=8)
            if variable:
                limit = abi.LDS_MARGIN * 2 // 3
                offset = ir.call("llvm.smin.i32", "i32", self._scalar(variable), integer(limit))
                pointer = ir.at(pointer, ir.call("llvm.smax.i32", "i32", offset, integer(-limit)))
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
            for bit in range(step_bits, self._lane_bits):
                is_set = ir.op("and", ir.op("lshr", lanes.start, bit), 1)
                pointer = ir.at(pointer, ir.op("mul", is_set, view.strides[bit]))
        for bit in range(slice_bits, step_bits):
            pointer = ir.at(pointer, view.strides[bit]) if lanes.offset >> bit & 1 else pointer
        return ir.spread(pointer, view.strides[view.group_bits : slice_bits])

    def _store(self, node: Node) -> None:
        """In place where the strides allow it and the lanes are in range; else by the routine."""
        ir, access, mask = self._ir, node.detail, node.args[0]
        if not _is_direct(node):
            self._routine(node, self._data(node))
            return
        start, strides = self._address(node)
        forward = [each for each in strides if isinstance(each, int) and each >= 0]
        in_lds, known = access.space is Space.LDS, _pattern(strides, access.size)
        dense = strided.dense_bits(strides, access.size)
        if (dense < _GROUP_BITS and not known) or (in_lds and forward != strides):
            self._routine(node, self._data(node))
            return
        takes_mask = dense >= _GROUP_BITS and self._frame.has_masks and not _is_full(mask)
        conditions = (
            [] if takes_mask or _is_full(mask) else [ir.op("icmp eq", self._scalar(mask), -1)]
        )
        if in_lds:
            offset = ir.cast("zext", self._scalar(start), "i64")
            size = ir.cast("zext", ir.load("i32", self._frame.field("lds_size"), align=4), "i64")
            conditions += [
                ir.op("icmp ule", ir.op("add", offset, sum(forward) + access.size), size)
            ]
            pointer = ir.at(ir.load("ptr", self._frame.field("lds"), align=8), offset)
        else:
            pointer = self._global(start)
            self.mark(node)
        quick, slow, done = (ir.fresh(name) for name in ("copy", "scatter", "stored"))
        if conditions:
            ir.branch(reduce(partial(ir.op, "and"), conditions), quick, slow, likely=True)
            ir.begin(slow)
            self._routine(node, self._data(node))
            ir.do(f"br label %{done}")
            ir.begin(quick)
        if dense >= _GROUP_BITS:
            self._store_groups(node, pointer, strides, self._scalar(mask) if takes_mask else None)
        else:
            strided.scatter(self._frame, self._data(node), pointer, known, access.size)
        if conditions:
            ir.do(f"br label %{done}")
            ir.begin(done)

    def _store_groups(
        self, node: Node, pointer: Typed, strides: Sequence[_Stride], mask: Typed | None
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
                data = ir.load(_element(node), source, lanes * parts)
            if mask is None:
                ir.store(data, target)
                continue
            own = ir.cast("trunc", ir.op("lshr", mask, first), f"i{lanes}")
            active = ir.let("i1", f"bitcast {own} to <{lanes} x i1>", lanes)
            active = ir.shuffle(active, None, [n // parts for n in range(data.lanes)])
            ir.call(
                f"llvm.masked.store.v{data.lanes}{data.element}.p0", "void", data, target, active
            )


def _fits_window(strides: Sequence[_Stride], size: int) -> bool:
    """Whether these lanes can be loaded as one piece of memory, and then shuffled."""
    known = [stride for stride in strides if isinstance(stride, int)]
    is_aligned = not any(stride % min(size, 4) for stride in known)
    return known == strides and is_aligned and sum(map(abs, known)) + size <= _WIDEST_WINDOW


def _pattern(strides: Sequence[_Stride], size: int) -> list[int]:
    """The strides if `strided.py` can take them, or else none."""
    known = [stride for stride in strides if isinstance(stride, int)]
    return known if known == strides and size in strided.SIZES else []


def _element(access: Node) -> str:
    return f"i{8 * min(access.detail.size, 4)}"


def _is_spill(access: Node) -> bool:
    return bool(access.detail.in_place and access.detail.space is Space.PRIVATE)


def _is_direct(access: Node) -> bool:
    detail = access.detail
    is_free = not detail.watch or (detail.watch & ~Watch.SECOND == Watch.LOAD and access.varying)
    return bool(detail.in_place or (detail.affine and detail.space is Space.LDS and is_free))


def _is_wide(access: Node) -> bool:
    return access.detail.space in (Space.GLOBAL, Space.FLAT)


def _is_full(mask: Node) -> bool:
    return mask.constant == ONES[mask.type]


def _typed(stride: _Stride) -> Typed:
    return integer(stride, "i64") if isinstance(stride, int) else stride
