"""The registers that a wave starts with, as the C library sets them for the CPU."""

import math
from functools import partial, reduce

from pumice.isa.instruction import EXEC
from pumice.native.abi import INFO_FIRST_SHIFT, INFO_WAVE_SHIFT, NO_SGPR, PACKED_ID_BITS, Kernel
from pumice.semantics import state
from pumice.semantics.ssa import Op
from pumice.translate.cuda import abi
from pumice.translate.cuda.abi import WARP
from pumice.translate.cuda.graph import ThreadGraph
from pumice.translate.cuda.plan import Fact, Facts, Known, Register
from pumice.translate.cuda.thread import FALSE, GLOBAL, Thread
from pumice.translate.cuda.traits import Pointers, Traits
from pumice.translate.llvm import Typed, integer

_ONES = 0xFFFFFFFF
_SCRATCH_WORDS = (0, state.SCRATCH_DESCRIPTOR, _ONES, state.SCRATCH_ADDS_LANE)


def _copied(offset: int) -> Known:
    return Known(0, offset & ~7, Op.HIGH if offset & 4 else Op.LOW)


def in_packet(ir: Thread, offset: int) -> Typed:
    return ir.operand(abi.Launch.packet_copy.offset + offset, "i32")


def threads(kernel: Kernel, variant: abi.Variant) -> int:
    return WARP * -(-math.prod(variant.size) // int(kernel.wave_size))


def id_tables(kernel: Kernel, variant: abi.Variant) -> dict[Register, tuple[int, ...]]:
    """The registers that tell workitems apart, for each workitem."""
    (width, height, _), size = variant.size, kernel.wave_size
    numbers = range(threads(kernel, variant) // WARP * size)
    places = ((n % width, n // width % height, n // width // height) for n in numbers)
    ids = [each[: kernel.id_count] for each in places]
    if kernel.packs_ids:
        ids = [(sum(x << PACKED_ID_BITS * n for n, x in enumerate(each)),) for each in ids]
    tables = {Register(n, True): table for n, table in enumerate(zip(*ids, strict=True))}
    tables[Register(state.TTMP8)] = tuple(n // size << state.WAVE_NUMBER_SHIFT for n in numbers)
    return {} if variant.is_ragged or math.prod(variant.size) % size else tables


def of_wave(kernel: Kernel) -> list[Register]:
    """The scalar registers that tell a full workgroup's waves apart."""
    return [Register(state.TTMP8), Register(kernel.workgroup_info)]


def write_failure_check(ir: Thread, is_wanted: bool, may_fault: bool) -> None:
    """A kernel that was queued behind one that then failed must not run. One that may make the
    NVIDIA GPU fault says that it has started, since nothing else would tell which did."""

    def look() -> list[Typed]:
        failed = ir.cast("inttoptr", ir.operand(abi.Launch.failed.offset), GLOBAL)
        return [ir.in_any_thread(ir.op("icmp ne", ir.load("i32", failed, align=4), 0))]

    def tell() -> list[Typed]:
        ids = [ir.index, *(ir.special(f"ctaid.{axis}") for axis in "yz")]
        is_first = ir.op("icmp eq", reduce(partial(ir.op, "or"), ids), 0)
        tells = ir.both(is_first, ir.op("icmp ne", ir.operand(abi.Launch.follows_any.offset), 0))
        fault, serial = (
            ir.operand(abi.Launch.fault.offset),
            ir.operand(abi.Launch.serial.offset, "i32"),
        )
        ir.store_for_host(tells, fault, abi.Fault.running.offset, serial)
        return []

    ir.begin("check")
    if may_fault:
        ir.only_if(ir.op("icmp eq", ir.special("ctaid.x"), 0), tell, is_rare=True)
    is_needed = ir.op("icmp ne", ir.operand(abi.Launch.follows_fallible.offset, "i32"), 0)
    (has_failed,) = ir.only_if(is_needed if is_wanted else FALSE, look, [FALSE])
    ir.branch(has_failed, "return", "start")
    ir.begin("return")
    ir.do("ret void")


class Start:
    def __init__(
        self, ir: Thread, kernel: Kernel, variant: abi.Variant, pointers: Pointers
    ) -> None:
        self._ir = ir
        self._kernel = kernel
        self._variant = variant
        self._graph = ThreadGraph(pointers, kernel.wave_size)
        zero = Fact.of(self._graph, Known(0).node(self._graph))
        self.facts: Facts = {Register(number): zero for number in range(state.SCALAR_REGISTERS)}
        ir.assume_below(ir.index, threads(kernel, variant))
        ir.do("br label %check")
        ir.begin("start")
        self._set_user_sgprs()
        ids, sizes = self._workgroup()
        wave = ir.op("lshr", ir.index, 5)
        workitems = ir.op("mul", ir.op("mul", sizes[0], sizes[1]), sizes[2])
        waves = ir.op("udiv", ir.op("add", workitems, kernel.wave_size - 1), kernel.wave_size)
        if variant.is_ragged:
            ir.branch(ir.in_any_thread(ir.op("icmp uge", wave, waves)), "return", "exists")
            ir.begin("exists")
        self._set_system_sgprs(ids, wave, waves)
        for half, lane in enumerate(ir.lanes):
            self._start_lane(half, ir.op("or", ir.op("mul", wave, kernel.wave_size), lane), sizes)

    def _put(self, number: int, value: Typed) -> None:
        self._ir.put(f"s{number}", value)
        self._ir.put(f"m{number}", self._ir.own_bit(value))

    def _set(self, number: int, value: Typed) -> None:
        self._put(number, value)
        self.facts[Register(number)] = Fact()

    def _know(self, first: int, *values: Known) -> None:
        ir = self._ir
        for number, known in enumerate(values, first) if first != NO_SGPR else ():
            self.facts[Register(number)] = Fact.of(self._graph, known.node(self._graph))
            if known.operand is None:
                self._put(number, integer(known.constant))
            else:
                self._put(number, ir.dwords(ir.operand(known.operand))[known.half is Op.HIGH])

    def _set_user_sgprs(self) -> None:
        kernel = self._kernel
        self._know(kernel.scratch_descriptor, *map(Known, _SCRATCH_WORDS))
        for number, field in (
            (kernel.dispatch_pointer, abi.Launch.packet),
            (kernel.queue_pointer, abi.Launch.queue),
            (kernel.kernarg_pointer, abi.Launch.kernarg),
            (kernel.dispatch_id, abi.Launch.dispatch_id),
        ):
            self._know(number, _copied(field.offset), _copied(field.offset + 4))
        self._know(kernel.scratch_size, _copied(abi.Launch.packet_copy.offset + abi.PACKET_SCRATCH))
        first = abi.Launch.kernarg_copy.offset + 4 * kernel.preload_offset
        self._know(kernel.preload, *(_copied(first + 4 * n) for n in range(kernel.preload_count)))
        for number, value in state.split_mode(kernel.mode).items():
            self._know(number, Known(value))

    def _workgroup(self) -> tuple[list[Typed], list[Typed]]:
        """Its id, and its size, which the grid may cut short."""
        ir, variant = self._ir, self._variant
        ids = [ir.special(f"ctaid.{axis}") for axis in "xyz"]
        sizes = [integer(size) for size in variant.size]
        grid = [in_packet(ir, abi.PACKET_GRID + 4 * axis) for axis in range(3)]
        if variant.is_flat:
            for axis in range(2):
                count = ir.op("add", ir.op("udiv", ir.op("sub", grid[axis], 1), sizes[axis]), 1)
                ids[axis : axis + 2] = (ir.op(op, ids[axis], count) for op in ("urem", "udiv"))
        for axis in range(3) if variant.is_ragged else ():
            if variant.size[axis] > 1:
                rest = ir.op("sub", grid[axis], ir.op("mul", ids[axis], sizes[axis]))
                sizes[axis] = ir.call("llvm.umin.i32", "i32", sizes[axis], rest)
        return ids, sizes

    def _set_system_sgprs(self, ids: list[Typed], wave: Typed, waves: Typed) -> None:
        ir, kernel = self._ir, self._kernel
        is_first = ir.op("shl", ir.cast("zext", ir.op("icmp eq", wave, 0), "i32"), INFO_FIRST_SHIFT)
        values = dict(zip(kernel.workgroup_id, ids, strict=True))
        place = ir.op("or", ir.op("shl", wave, INFO_WAVE_SHIFT), waves)
        values[kernel.workgroup_info] = ir.op("or", is_first, place)
        values[state.TTMP8] = ir.op("shl", wave, state.WAVE_NUMBER_SHIFT)
        if kernel.has_ids_in_ttmps:
            z, y = ir.op("shl", ids[2], 16), ir.op("and", ids[1], 0xFFFF)
            values[state.TTMP7] = ir.op("or", z, y)
            values[state.TTMP9] = ids[0]
        for number, value in values.items():
            if number != NO_SGPR:
                self._set(number, value)

    def _start_lane(self, half: int, workitem: Typed, sizes: list[Typed]) -> None:
        ir, kernel, variant = self._ir, self._kernel, self._variant
        row = ir.op("udiv", workitem, sizes[0])
        x = ir.op("urem", workitem, sizes[0])
        ids = [x, ir.op("urem", row, sizes[1]), ir.op("udiv", row, sizes[1])]
        exists = ir.op("icmp ult", ids[2], sizes[2])
        if variant.size[1] * variant.size[2] == 1:
            exists, ids = ir.op("icmp ult", workitem, sizes[0]), [workitem, integer(0), integer(0)]
            most = threads(kernel, variant) * len(ir.halves) - 1
            self.facts[Register(0, True)] = Fact(Traits(most=most, is_common=True))
        if variant.is_ragged or math.prod(variant.size) % kernel.wave_size:
            ir.put(f"m{EXEC + half}", exists)
            self.facts[Register(EXEC + half)] = Fact(Traits(is_mask=True))
        else:
            self._know(EXEC + half, Known(_ONES))
        ids = ids[: kernel.id_count]
        while len(ids) > 1 and kernel.packs_ids:
            ids[-2:] = [ir.op("or", ids[-2], ir.op("shl", ids[-1], PACKED_ID_BITS))]
        for number, value in enumerate(ids):
            ir.put(f"v{number}.{half}", value)
