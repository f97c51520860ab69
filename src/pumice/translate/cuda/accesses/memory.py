"""Loads, stores and atomics, with the checks that make NVIDIA's behave as AMD's.

An AMD card takes any alignment, and ignores an access outside the LDS. An NVIDIA GPU ends the
process's whole context for either, as it does for an unmapped address, and does not say where. So
what is not known to be safe is checked first.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial

from pumice.isa.instruction import signed
from pumice.native.abi import ADDRESS_BITS, LDS_GRANULE, PAGE_BITS, Fault
from pumice.semantics.ssa import Op, Space
from pumice.semantics.state import PRIVATE_APERTURE, SHARED_APERTURE
from pumice.translate.cuda import abi
from pumice.translate.cuda.accesses import atomics
from pumice.translate.cuda.accesses.moves import LDS, Lane, Move, Place, Transfer, is_odd, lds_start
from pumice.translate.cuda.thread import FALSE, GLOBAL, TRUE, Thread
from pumice.translate.cuda.traits import Pointers
from pumice.translate.llvm import Typed, integer

_LARGEST_DISPLACEMENT = 1 << 22


@dataclass
class Needs:
    """What the accesses so far ask of the launcher."""

    checks_pages: bool = False
    calls_host: bool = False
    may_fault: bool = False  # so that the NVIDIA GPU itself is the one to notice


def _page(ir: Thread, address: Typed) -> Typed:
    """Its byte in the table that `native/cuda/pages.c` keeps."""
    table = ir.cast("inttoptr", ir.operand(abi.Launch.pages.offset), GLOBAL)
    beyond = integer(1 << ADDRESS_BITS - abi.LEAF_BITS, "i64")
    index = ir.call("llvm.umin.i64", "i64", ir.op("lshr", address, abi.LEAF_BITS), beyond)
    root = ir.at(ir.at(table, abi.ROOT_OFFSET), ir.op("shl", index, 3))
    leaf = ir.at(table, ir.load("i64", root, align=8))
    page = ir.op("lshr", ir.op("and", address, (1 << abi.LEAF_BITS) - 1), PAGE_BITS)
    return ir.load("i8", ir.at(leaf, page))


def _check_stray(ir: Thread, offset: Typed, lane: Typed, first: Typed, size: Typed) -> list[Typed]:
    """An access that has left its allocation, or its page, may have reached another."""
    last = ir.op("add", first, ir.cast("zext", ir.op("sub", size, 1), "i64"))
    starts_well = ir.op("icmp ne", _page(ir, first), 0)
    ir.branch(ir.both(starts_well, ir.op("icmp ne", _page(ir, last), 0)), "mapped", "unmapped")
    ir.begin("unmapped")
    address = ir.select(starts_well, ir.op("and", last, -1 << PAGE_BITS), first)
    ir.report(TRUE, kind=integer(Fault.UNMAPPED), lane=lane, offset=offset, address=address)
    ir.begin("mapped")
    return []


class Memory:
    def __init__(
        self,
        ir: Thread,
        variant: abi.Variant,
        pointers: Pointers,
        lds_size: Typed,
        scratch: list[Typed],
    ) -> None:
        """`scratch` has each half's."""
        self.lds_size = lds_size
        self.scratch = scratch
        self.needs = Needs()
        self._ir = ir
        self._pointers = pointers
        self._scratch_size = variant.scratch_size
        is_fixed = variant.lds_size != abi.ANY_SIZE
        self.least_lds = variant.lds_size + -variant.lds_size % LDS_GRANULE if is_fixed else 0

    def elsewhere(self, ir: Thread, lds_size: Typed, scratch: list[Typed]) -> "Memory":
        other = copy(self)
        other._ir, other.lds_size, other.scratch = ir, lds_size, scratch
        return other

    def is_checked(self, transfer: Transfer) -> bool:
        """Whether it needs more code than a test of its alignment or of its bounds."""
        address, pointers = transfer.traits, self._pointers
        match transfer.access.space:
            case Space.LDS:
                return False
            case Space.PRIVATE:
                return bool(address.most + transfer.access.size > self._scratch_size)
        if not address.pointers or (transfer.op is Op.ATOMIC and pointers.may_be_on_host(address)):
            return True
        return (
            pointers.may_overrun(address, transfer.is_indexed) and pointers.bounds(address) is None
        )

    def access(self, transfer: Transfer, offset: Typed, lanes: Sequence[Lane]) -> list[list[Typed]]:
        """The dwords that each lane reads."""
        ir, op = self._ir, transfer.op
        places = [self._locate(transfer, lane) for lane in lanes]

        def check(kind: Fault, conditions: Sequence[Typed]) -> None:
            faulting = [ir.both(a.is_active, b) for a, b in zip(lanes, conditions, strict=True)]
            ir.fail_if(kind, offset, faulting, [lane.address for lane in lanes])

        if op is Op.ATOMIC:
            odd = (is_odd(ir, transfer, lane, transfer.access.size) for lane in lanes)
            illegal = [ir.either(a, b.is_private) for a, b in zip(odd, places, strict=True)]
            check(Fault.MISALIGNED, illegal)
        check(Fault.UNMAPPED, [place.is_unmapped for place in places])
        results = []
        for lane, place in zip(lanes, places, strict=True):
            if op is Op.STORE:
                self._check_scratch(offset, lane, place)
            lane = lane._replace(is_active=ir.both(lane.is_active, place.is_inside))
            if place.page:
                self._check_end(transfer, offset, lane, place.page)
            elif place.space == ".global":
                self.check_bounds(transfer, offset, lane)
            if op is Op.ATOMIC:
                old = self._update(transfer, lane, place)
                results.append([ir.select(place.is_inside, each, integer(0)) for each in old])
            else:
                results.append(Move(ir, transfer, lane, place).finish())
        return results

    def start_load(self, transfer: Transfer, lane: Lane) -> Move:
        """One from global memory that is not `is_checked`."""
        self.check_bounds(transfer, self._ir.offset(transfer.site.offset), lane)
        return Move(self._ir, transfer, lane, self._locate(transfer, lane))

    def load_plainly(self, transfer: Transfer, lane: Lane) -> list[Typed]:
        """Likewise, if it is aligned, and the lane is active, in range and in bounds."""
        lane = lane._replace(is_active=TRUE, data=[])
        return Move(self._ir, transfer, lane, self._locate(transfer, lane)).dwords

    def _check_scratch(self, offset: Typed, lane: Lane, place: Place) -> None:
        """Each thread for itself, so that it can stand in a lane loop."""
        ir, is_outside = self._ir, self._ir.both(place.is_private, self._ir.negate(place.is_inside))
        args = offset, ir.lanes[lane.half], lane.address
        ir.fail_alone_if(ir.both(lane.is_active, is_outside), Fault.SCRATCH, *args)

    def leaves_bounds(self, transfer: Transfer, lane: Lane) -> Typed:
        ir, size = self._ir, transfer.access.size
        at, self.needs.may_fault = self._pointers.bounds(transfer.traits), True
        if at is None or not self._pointers.may_overrun(transfer.traits, transfer.is_indexed):
            return FALSE
        start, length = (
            ir.operand(at + each.offset) for each in (abi.Bounds.start, abi.Bounds.size)
        )
        return ir.op("icmp ugt", ir.op("sub", lane.address, start), ir.op("sub", length, size))

    def check_bounds(self, transfer: Transfer, offset: Typed, lane: Lane) -> None:
        """Likewise."""
        if (is_outside := self.leaves_bounds(transfer, lane)) != FALSE:
            self._check_pages_if(is_outside, transfer, offset, lane)

    def _check_end(self, transfer: Transfer, offset: Typed, lane: Lane, page: Typed) -> None:
        """Likewise. One that is not aligned can start in a mapped `page` and end in the next."""
        if transfer.is_aligned or transfer.op is Op.ATOMIC:
            return
        ir, size = self._ir, 1 << PAGE_BITS
        within = ir.op("and", ir.cast("trunc", lane.address, "i32"), size - 1)
        crosses = ir.op("icmp ugt", within, size - transfer.access.size)
        self._check_pages_if(ir.both(crosses, ir.op("icmp ne", page, 0)), transfer, offset, lane)

    def _check_pages_if(
        self, condition: Typed, transfer: Transfer, offset: Typed, lane: Lane
    ) -> None:
        ir, size = self._ir, transfer.access.size
        touched = integer(size) if size < 4 else ir.op("shl", lane.dwords_in_range(ir, transfer), 2)
        args = offset, ir.lanes[lane.half], lane.address, touched
        check = partial(ir.call_routine, "stray", _check_stray, [], *args)
        ir.only_if(ir.both(lane.is_active, condition), check, is_rare=True)

    def _fits(self, offset: Typed, size: int, limit: Typed) -> Typed:
        room = self._ir.call("llvm.usub.sat.i32", "i32", limit, integer(size - 1))
        return self._ir.op("icmp ult", offset, room)

    def _page(self, address: Typed) -> Typed:
        self.needs.checks_pages = True
        return _page(self._ir, address)

    def _locate(self, transfer: Transfer, lane: Lane) -> Place:
        ir, size = self._ir, transfer.access.size
        base, displacement = lane.base, signed(transfer.displacement, int(lane.base.element[1:]))
        if abs(displacement) >= _LARGEST_DISPLACEMENT:
            base, displacement = lane.address, 0
        match transfer.access.space:
            case Space.LDS:
                start = ir.op("add", lds_start(ir), base)
                is_known = transfer.traits.most + size <= self.least_lds
                fits = TRUE if is_known else self._fits(lane.address, size, self.lds_size)
                return Place(".shared", start, displacement, fits)
            case Space.PRIVATE:
                limit = integer(self._scratch_size)
                fits = self._fits(lane.address, size, limit) if self.is_checked(transfer) else TRUE
                pointer = ir.at(self.scratch[lane.half], ir.cast("zext", lane.address, "i64"))
                return Place(".local", pointer, 0, fits, is_private=TRUE)
            case Space.GLOBAL if not self.is_checked(transfer):
                return Place(".global", base, displacement)
            case Space.GLOBAL:
                page = self._page(lane.address)
                is_unmapped = ir.op("icmp eq", page, 0)
                return Place(".global", base, displacement, TRUE, is_unmapped, page=page)
        return self._locate_flat(lane, size)

    def _locate_flat(self, lane: Lane, size: int) -> Place:
        ir = self._ir
        low, high = ir.dwords(lane.address)
        is_lds, is_private = (
            ir.op("icmp eq", high, n >> 32) for n in (SHARED_APERTURE, PRIVATE_APERTURE)
        )
        is_global = ir.negate(ir.either(is_lds, is_private))
        window = ir.select(is_lds, ir.cast("addrspacecast", LDS, "ptr"), self.scratch[lane.half])
        near = ir.op("add", ir.cast("ptrtoint", window, "i64"), ir.cast("zext", low, "i64"))
        limit = ir.select(is_lds, self.lds_size, integer(self._scratch_size))
        page = self._page(lane.address)
        return Place(
            "",
            ir.select(is_global, lane.address, near),
            is_inside=ir.either(is_global, self._fits(low, size, limit)),
            is_unmapped=ir.both(is_global, ir.op("icmp eq", page, 0)),
            is_private=is_private,
            page=page,
        )

    def _update(self, transfer: Transfer, lane: Lane, place: Place) -> list[Typed]:
        ir, size = self._ir, transfer.access.size
        if place.space == ".local":  # the wave has failed
            return [integer(0)] * (size // 4)
        data = lane.data
        if size == 8:
            data = [ir.pair(*data[at : at + 2]) for at in range(0, len(data), 2)]
        atomic, there = transfer.access.atomic, FALSE
        if place.page:
            self.needs.calls_host = True
            there = ir.both(lane.is_active, ir.op("icmp eq", place.page, abi.PAGE_OF_HOST))
        address = ir.op("add", place.base, place.displacement)
        here = ir.both(lane.is_active, ir.negate(there))
        old = atomics.update(ir, atomic, place.space, here, address, data)
        ask_host = partial(atomics.update_on_host, ir, atomic, there, address, data)
        return ir.dwords(ir.if_any(there, ask_host, old))
