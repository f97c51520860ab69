"""Loads, stores and atomics, with the checks that make NVIDIA's behave as AMD's.

An AMD card takes any alignment, and ignores an access outside the LDS. An NVIDIA GPU ends the
process's whole context for either, as it does for an unmapped address, and does not say where. So
what is not known to be safe is checked first.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pumice.isa.instruction import signed
from pumice.native.abi import ADDRESS_BITS, PAGE_BITS, Fault
from pumice.semantics.ssa import Access, Atomic, Node, Op, Space
from pumice.semantics.state import PRIVATE_APERTURE, SHARED_APERTURE
from pumice.translate.cuda import abi, atomics
from pumice.translate.cuda.graph import Site, ThreadGraph, Traits, without_constant
from pumice.translate.cuda.thread import FALSE, GLOBAL, TRUE, Thread
from pumice.translate.llvm import Typed, integer

LDS = Typed("ptr addrspace(3)", "@lds")
_WIDEST = 16
_LARGEST_DISPLACEMENT = 1 << 22
_POINTERS = {".global": GLOBAL, ".shared": LDS.element, "": "ptr"}


class Transfer(NamedTuple):
    """What all lanes of an access have in common."""

    op: Op
    access: Access
    site: Site
    traits: Traits  # of the address
    constant: int | None  # the address, if it is one
    displacement: int  # what it adds to a lane's base

    @classmethod
    def of(cls, graph: ThreadGraph, node: Node) -> "Transfer":
        address = node.args[1]
        known = graph.traits[address], address.constant, without_constant(address)[1]
        return cls(node.op, node.detail, graph.sites[node], *known)

    @property
    def dwords_read(self) -> int:
        return 0 if self.op is Op.STORE else -(-self.access.size // 4)


class Lane(NamedTuple):
    half: int
    is_active: Typed
    address: Typed
    base: Typed
    data: list[Typed]


class _Place(NamedTuple):
    """Where a lane's address lies on the NVIDIA GPU."""

    space: str  # in PTX's words
    base: Typed
    displacement: int = 0
    is_inside: Typed = TRUE
    is_unmapped: Typed = FALSE
    is_private: Typed = FALSE
    page: Typed | None = None


class Memory:
    def __init__(
        self, ir: Thread, lds_size: Typed, scratch: list[Typed], scratch_size: int, calls_host: bool
    ) -> None:
        """`scratch` has each half's."""
        self.lds_size = lds_size
        self.scratch = scratch
        self.checks_pages = False
        self._ir = ir
        self._scratch_size = scratch_size
        self._calls_host = calls_host

    def elsewhere(self, ir: Thread, lds_size: Typed, scratch: list[Typed]) -> "Memory":
        return Memory(ir, lds_size, scratch, self._scratch_size, self._calls_host)

    def is_checked(self, transfer: Transfer) -> bool:
        """Whether it needs more code than a test of its alignment or of the LDS's size."""
        match transfer.access.space:
            case Space.LDS:
                return False
            case Space.PRIVATE:
                return transfer.constant is None
        return not transfer.traits.is_trusted or self._is_for_host(transfer)

    def access(self, transfer: Transfer, offset: Typed, lanes: Sequence[Lane]) -> list[list[Typed]]:
        """The dwords that each lane reads."""
        ir, op = self._ir, transfer.op
        places = [self._locate(transfer, lane) for lane in lanes]

        def check(kind: Fault, conditions: Sequence[Typed]) -> None:
            faulting = [ir.both(a.is_active, b) for a, b in zip(lanes, conditions, strict=True)]
            ir.fail_if(kind, offset, faulting, [lane.address for lane in lanes])

        if op is Op.ATOMIC:
            odd = (self._is_odd(transfer, lane, transfer.access.size) for lane in lanes)
            illegal = [ir.either(a, b.is_private) for a, b in zip(odd, places, strict=True)]
            check(Fault.MISALIGNED, illegal)
        check(Fault.UNMAPPED, [place.is_unmapped for place in places])
        if op is Op.STORE:
            check(Fault.SCRATCH, [ir.both(p.is_private, ir.negate(p.is_inside)) for p in places])
        results = []
        for lane, place in zip(lanes, places, strict=True):
            lane = lane._replace(is_active=ir.both(lane.is_active, place.is_inside))
            dwords = (self._update if op is Op.ATOMIC else self._move)(transfer, lane, place)
            if place.is_inside != TRUE:
                dwords = [ir.select(place.is_inside, each, integer(0)) for each in dwords]
            results.append(dwords)
        return results

    def _is_odd(self, transfer: Transfer, lane: Lane, alignment: int) -> Typed:
        if 1 << transfer.traits.zeros >= alignment:
            return FALSE
        low = self._ir.cast("trunc", lane.address, "i32")
        return self._ir.op("icmp ne", self._ir.op("and", low, alignment - 1), 0)

    def _fits(self, offset: Typed, size: int, limit: Typed) -> Typed:
        room = self._ir.call("llvm.usub.sat.i32", "i32", limit, integer(size - 1))
        return self._ir.op("icmp ult", offset, room)

    def _page(self, address: Typed) -> Typed:
        """Its byte in the table that `native/cuda/pages.c` keeps."""
        ir, self.checks_pages = self._ir, True
        table = ir.cast("inttoptr", ir.operand(abi.Launch.pages.offset), GLOBAL)
        beyond = integer(1 << ADDRESS_BITS - abi.LEAF_BITS, "i64")
        index = ir.call("llvm.umin.i64", "i64", ir.op("lshr", address, abi.LEAF_BITS), beyond)
        root = ir.at(ir.at(table, abi.ROOT_OFFSET), ir.op("shl", index, 3))
        leaf = ir.at(table, ir.load("i64", root, align=8))
        page = ir.op("lshr", ir.op("and", address, (1 << abi.LEAF_BITS) - 1), PAGE_BITS)
        return ir.load("i8", ir.at(leaf, page))

    def _is_for_host(self, transfer: Transfer) -> bool:
        """A hostcall buffer's stacks are the one place where both sides make atomic changes."""
        access = transfer.access
        is_swap = transfer.op is Op.ATOMIC and access.atomic is Atomic.COMPARE_SWAP
        return self._calls_host and is_swap and access.size == 8

    def _locate(self, transfer: Transfer, lane: Lane) -> _Place:
        ir, size = self._ir, transfer.access.size
        base, displacement = lane.base, signed(transfer.displacement, int(lane.base.element[1:]))
        if abs(displacement) >= _LARGEST_DISPLACEMENT:
            base, displacement = lane.address, 0
        match transfer.access.space:
            case Space.LDS:
                start = ir.op("add", ir.cast("ptrtoint", LDS, "i32"), base)
                fits = self._fits(lane.address, size, self.lds_size)
                return _Place(".shared", start, displacement, fits)
            case Space.PRIVATE:
                if transfer.constant is None:
                    fits = self._fits(lane.address, size, integer(self._scratch_size))
                else:
                    fits = TRUE if transfer.constant + size <= self._scratch_size else FALSE
                pointer = ir.at(self.scratch[lane.half], ir.cast("zext", lane.address, "i64"))
                return _Place(".local", pointer, 0, fits, is_private=TRUE)
            case Space.GLOBAL if not self.is_checked(transfer):
                return _Place(".global", base, displacement)
            case Space.GLOBAL:
                page = self._page(lane.address)
                is_unmapped = ir.op("icmp eq", page, 0)
                return _Place(".global", base, displacement, TRUE, is_unmapped, page=page)
        return self._locate_flat(lane, size)

    def _locate_flat(self, lane: Lane, size: int) -> _Place:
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
        return _Place(
            "",
            ir.select(is_global, lane.address, near),
            is_inside=ir.either(is_global, self._fits(low, size, limit)),
            is_unmapped=ir.both(is_global, ir.op("icmp eq", page, 0)),
            is_private=is_private,
            page=page,
        )

    def _move(self, transfer: Transfer, lane: Lane, place: _Place) -> list[Typed]:
        ir, size = self._ir, transfer.access.size
        # An atomic load or store is an ordinary one that is aligned, and it must not be torn.
        may_be_atomic = size in (8, _WIDEST) and place.space != ".local"
        least = size if may_be_atomic and transfer.site.is_coherent else min(size, 4)
        unit = max(least, min(1 << transfer.traits.zeros, _WIDEST))
        is_odd = self._is_odd(transfer, lane, least)
        wanted = ir.both(lane.is_active, ir.negate(is_odd))
        plainly = partial(self._move_plainly, transfer, lane, place)
        zeros = [integer(0)] * transfer.dwords_read
        aligned = partial(self._move_aligned, transfer, lane, place)
        move = plainly if place.space == ".local" else aligned
        if may_be_atomic and transfer.op is Op.STORE and unit < size:
            is_split = self._is_odd(transfer, lane, size)
            ir.only_if(ir.both(wanted, ir.negate(is_split)), partial(move, size))
            wanted = ir.both(wanted, is_split)
        dwords = ir.only_if(wanted, partial(move, unit), zeros)
        is_rest = ir.both(lane.is_active, is_odd)
        return ir.only_if(is_rest, partial(plainly, 1), dwords, is_rare=True)

    def _move_aligned(
        self, transfer: Transfer, lane: Lane, place: _Place, unit: int
    ) -> list[Typed]:
        """These stand behind a branch, which ptxas turns into a predicate. If they come predicated,
        ptxas 13.0 merges neighbouring loads whose predicates differ, and can lose one."""
        ir, size, done, results = self._ir, transfer.access.size, 0, []
        while done < size:
            step = min(unit, 1 << (size - done).bit_length() - 1)
            count = -(-step // 4)
            kind = f"{place.space}{f'.v{count}' * (count > 1)}.u{8 * min(step, 4)}"
            dwords = ", ".join(f"${n}" for n in range(count))
            dwords = f"{{{dwords}}}" if count > 1 else dwords
            where = f"[${count}+{place.displacement + done}]"
            if transfer.op is Op.LOAD:
                text = f"ld{'.volatile' * transfer.site.is_coherent}{kind} {dwords}, {where}"
                results += ir.ptx(text, ["i32"] * count, place.base)
            else:
                data = lane.data[done // 4 :][:count]
                ir.ptx(f"st{kind} {where}, {dwords}", [], *data, place.base)
            done += step
        return results

    def _move_plainly(
        self, transfer: Transfer, lane: Lane, place: _Place, alignment: int
    ) -> list[Typed]:
        """In LLVM's words, so that it can take the access apart, or keep scratch in registers."""
        ir, size, pointer = self._ir, transfer.access.size, place.base
        if place.space != ".local":
            address = ir.cast("zext", ir.op("add", pointer, place.displacement), "i64")
            pointer = ir.cast("inttoptr", address, _POINTERS[place.space])
        element, results = f"i{8 * min(size, 4)}", []
        how = "volatile" if transfer.site.is_coherent and place.space != ".local" else ""
        for at in range(0, size, 4):
            align = min(alignment, at & -at or alignment)
            if transfer.op is Op.LOAD:
                value = ir.load(element, ir.at(pointer, at), how=how, align=align)
                results.append(ir.cast("zext", value, "i32"))
            else:
                value = ir.cast("trunc", lane.data[at // 4], element)
                ir.store(value, ir.at(pointer, at), align=align)
        return results

    def _update(self, transfer: Transfer, lane: Lane, place: _Place) -> list[Typed]:
        ir, size = self._ir, transfer.access.size
        if place.space == ".local":  # the wave has failed
            return [integer(0)] * (size // 4)
        data = lane.data
        if size == 8:
            data = [ir.pair(*data[at : at + 2]) for at in range(0, len(data), 2)]
        is_for_host = FALSE
        if place.page and self._is_for_host(transfer):
            is_for_host = ir.op("icmp eq", place.page, abi.PAGE_OF_HOST)
        address = ir.op("add", place.base, place.displacement)
        here = ir.both(lane.is_active, ir.negate(is_for_host))
        old = atomics.update(ir, transfer.access.atomic, place.space, here, address, data)
        there = ir.both(lane.is_active, is_for_host)

        def ask_host() -> list[Typed]:
            return [ir.select(there, atomics.swap_on_host(ir, there, address, *data), old)]

        return ir.dwords(ir.only_if(ir.in_any_thread(there), ask_host, [old])[0])
