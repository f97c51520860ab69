"""One lane's load or store. An AMD card takes any alignment, and an NVIDIA GPU only the natural."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pumice.semantics.ssa import Access, Node, Op
from pumice.translate.cuda import abi
from pumice.translate.cuda.graph import Site, ThreadGraph, without_constant
from pumice.translate.cuda.thread import FALSE, GLOBAL, TRUE, Thread
from pumice.translate.cuda.traits import WIDEST, Traits
from pumice.translate.llvm import Typed, integer

LDS = Typed("ptr addrspace(3)", "@lds")
LDS_OFFSET = "lds.offset"  # a variable, which is zero unless there is a second buffer
_POINTERS = {".global": GLOBAL, ".shared": LDS.element, "": "ptr"}


class Transfer(NamedTuple):
    """What all lanes of an access have in common."""

    op: Op
    access: Access
    site: Site
    traits: Traits  # of the address
    is_indexed: bool = True  # the address is more than a number in the launch and a constant
    displacement: int = 0  # what it adds to a lane's base

    @classmethod
    def of(cls, graph: ThreadGraph, node: Node) -> "Transfer":
        base, displacement = without_constant(address := node.args[1])
        known = graph.traits[address], base.op not in (Op.OPERAND, Op.CONST), displacement
        return cls(node.op, node.detail, graph.sites[node], *known)

    @property
    def dwords(self) -> int:
        return -(-self.access.size // 4)

    @property
    def is_aligned(self) -> bool:
        """Then it lies in one page, and a load may read what is out of a buffer's range."""
        return self.access.size.bit_count() == 1 and 1 << self.traits.zeros >= self.access.size

    @property
    def dwords_read(self) -> int:
        return 0 if self.op is Op.STORE else self.dwords


class Lane(NamedTuple):
    half: int
    is_active: Typed
    address: Typed
    base: Typed
    data: list[Typed]

    def in_range(self, transfer: Transfer) -> list[Typed]:
        """Whether it is wholly, and then the other conditions that `templates.py` has left."""
        if transfer.op is Op.ATOMIC:
            return [TRUE]
        return self.data[transfer.dwords - transfer.dwords_read :] or [TRUE]

    def dwords_in_range(self, ir: Thread, transfer: Transfer) -> Typed:
        is_whole, *partly = self.in_range(transfer)
        count = integer(0)
        for n, is_in_range in enumerate(partly, 1):
            count = ir.select(is_in_range, integer(n), count)
        return ir.select(is_whole, integer(transfer.dwords), count)


class Place(NamedTuple):
    """Where a lane's address lies on the NVIDIA GPU."""

    space: str  # in PTX's words
    base: Typed
    displacement: int = 0
    is_inside: Typed = TRUE
    is_unmapped: Typed = FALSE
    is_private: Typed = FALSE
    page: Typed | None = None


def lds_start(ir: Thread) -> Typed:
    return ir.op("add", ir.cast("ptrtoint", LDS, "i32"), ir.get(LDS_OFFSET))


def is_odd(ir: Thread, transfer: Transfer, lane: Lane, alignment: int) -> Typed:
    if 1 << transfer.traits.zeros >= alignment:
        return FALSE
    return ir.op("icmp ne", ir.op("and", ir.cast("trunc", lane.address, "i32"), alignment - 1), 0)


class Move:
    """Making one writes its usual case. `finish` adds the rare ones, and gives the dwords that it
    reads, which are zeros in an inactive lane."""

    def __init__(self, ir: Thread, transfer: Transfer, lane: Lane, place: Place) -> None:
        self._ir = ir
        self._transfer = transfer
        self._lane = lane
        self._place = place
        self._size = transfer.access.size
        self._alignment = min(1 << transfer.traits.zeros, WIDEST)
        self._is_whole, *self._partly = lane.in_range(transfer)
        self.dwords, self.is_rare = self._start()

    def _start(self) -> tuple[list[Typed], Typed]:
        ir, transfer, size, is_active = self._ir, self._transfer, self._size, self._lane.is_active
        zeros, unit = [integer(0)] * transfer.dwords_read, max(min(size, 4), self._alignment)
        if transfer.is_aligned and transfer.op is Op.LOAD and self._partly:
            return self._load_or_zeros(), FALSE
        if transfer.is_aligned and transfer.op is Op.LOAD:
            return ir.only_if(is_active, lambda: self._in_units(unit), zeros), FALSE
        if transfer.is_aligned:
            ir.only_if(ir.both(is_active, self._is_whole), lambda: self._in_units(unit))
            for n, is_in_range in enumerate(self._partly):
                place = self._place.base, self._place.displacement + 4 * n
                ir.only_if(
                    ir.both(is_active, is_in_range), partial(self._instruction, 4, *place, n)
                )
            return [], FALSE
        # An atomic load or store is an ordinary one that is aligned, and it must not be torn.
        may_be_atomic = transfer.site.may_change or transfer.op is Op.STORE
        is_worth_a_test = size == WIDEST or (size == 8 and (may_be_atomic or self._alignment < 4))
        if is_worth_a_test and self._place.space != ".local":
            unit = max(unit, size)
        is_usual = ir.both(self._is_whole, ir.negate(is_odd(ir, transfer, self._lane, unit)))
        dwords = ir.only_if(ir.both(is_active, is_usual), lambda: self._in_units(unit), zeros)
        return dwords, ir.both(is_active, ir.negate(is_usual))

    def _load_or_zeros(self) -> list[Typed]:
        """An idle lane reads the page table's leaf of zeros. Under a predicate, ptxas would copy
        the dwords that `within_range` may replace, and so wait for them."""
        ir, place = self._ir, self._place
        address = ir.op("add", place.base, place.displacement)
        address = ir.select(self._lane.is_active, address, ir.operand(abi.Launch.pages.offset))
        return self._instruction(self._size, address)

    def finish(self) -> list[Typed]:
        is_long = self._size >= 8 and self._place.space == ".global"
        write = self._call if is_long else self._in_pieces
        return self._ir.only_if(self.is_rare, write, self.dwords, is_rare=True)

    def _call(self) -> list[Typed]:
        """All of a kind share their code."""
        site, data = self._transfer.site.anywhere(), self._lane.data
        kind = Transfer(self._transfer.op, self._transfer.access, site, Traits())

        def write(ir: Thread, address: Typed, *data: Typed) -> list[Typed]:
            lane = Lane(0, FALSE, address, address, list(data))  # so the usual case is left out
            return Move(ir, kind, lane, Place(".global", address))._in_pieces()

        results, address = ["i32"] * kind.dwords_read, self._lane.address
        return self._ir.call_routine(("pieces", kind, len(data)), write, results, address, *data)

    def _in_pieces(self) -> list[Typed]:
        ir = self._ir
        if self._alignment >= 4 and self._is_whole == TRUE:
            return self._in_units(self._alignment)
        if self._size < 4 or self._place.space == ".local":
            return self._plainly(1)
        if self._transfer.op is Op.LOAD:
            return self._load_across_dwords()
        is_even = ir.both(self._is_whole, ir.negate(is_odd(ir, self._transfer, self._lane, 4)))
        is_even = is_even if self._size > 4 else FALSE
        ir.only_if(is_even, lambda: self._in_units(4))
        return ir.only_if(ir.negate(is_even), lambda: self._plainly(min(self._alignment, 4)))

    def _in_units(self, unit: int) -> list[Typed]:
        place, done, results = self._place, 0, []
        if place.space == ".local":
            return self._plainly(unit)
        while done < self._size:
            step = min(unit, 1 << (self._size - done).bit_length() - 1)
            results += self._instruction(step, place.base, place.displacement + done, done // 4)
            done += step
        return results

    def _instruction(self, size: int, base: Typed, offset: int = 0, first: int = 0) -> list[Typed]:
        """It stands behind a branch, which ptxas turns into a predicate. If they come predicated,
        ptxas 13.0 merges neighbouring loads whose predicates differ, and can lose one."""
        count = -(-size // 4)
        kind = f"{self._place.space}{f'.v{count}' * (count > 1)}.u{8 * min(size, 4)}"
        dwords = ", ".join(f"${n}" for n in range(count))
        dwords, where = f"{{{dwords}}}" if count > 1 else dwords, f"[${count}+{offset}]"
        if self._transfer.op is Op.STORE:
            data = self._lane.data[first : first + count]
            return self._ir.ptx(f"st{kind} {where}, {dwords}", [], *data, base)
        site = self._transfer.site
        order = ".volatile" if site.is_coherent else ".relaxed.cta" * site.is_polled
        return self._ir.ptx(f"ld{order}{kind} {dwords}, {where}", ["i32"] * count, base)

    def _load_across_dwords(self) -> list[Typed]:
        """From the aligned dwords that it touches, and no others."""
        ir, dwords = self._ir, self._transfer.dwords
        count = self._lane.dwords_in_range(ir, self._transfer)
        address = ir.op("add", self._place.base, self._place.displacement)
        skew = ir.op("and", ir.cast("trunc", address, "i32"), 3)
        last = ir.op("and", ir.op("add", ir.op("shl", count, 2), ir.op("sub", skew, 1)), -4)
        words, first = [], ir.op("and", address, -4)
        for n in range(dwords + 1):
            offset = ir.call("llvm.umin.i32", "i32", last, integer(4 * n))
            words += self._instruction(
                4, ir.op("add", first, ir.cast("zext", offset, first.element))
            )
        shift = ir.op("shl", skew, 3)
        values = (
            ir.call("llvm.fshr.i32", "i32", words[n + 1], words[n], shift) for n in range(dwords)
        )
        return [ir.select(ir.op("icmp ugt", count, n), x, integer(0)) for n, x in enumerate(values)]

    def _plainly(self, alignment: int) -> list[Typed]:
        """In LLVM's words, so that it can take the access apart, or keep scratch in registers."""
        ir, place, data = self._ir, self._place, self._lane.data
        pointer = place.base
        if place.space != ".local":
            address = ir.cast("zext", ir.op("add", pointer, place.displacement), "i64")
            pointer = ir.cast("inttoptr", address, _POINTERS[place.space])
        element, results = f"i{8 * min(self._size, 4)}", []
        how = "volatile" if self._transfer.site.may_change and place.space != ".local" else ""
        for n in range(self._transfer.dwords):
            there, align = ir.at(pointer, 4 * n), min(alignment, 4 * (n & -n) or alignment)
            if self._transfer.op is Op.LOAD:
                results.append(
                    ir.cast("zext", ir.load(element, there, how=how, align=align), "i32")
                )
                continue
            value = data[n]
            if n and self._is_whole != TRUE:  # in the place of one out of range, the first again
                is_in_range = ir.op("icmp ugt", self._lane.dwords_in_range(ir, self._transfer), n)
                there = ir.select(is_in_range, there, pointer)
                value = ir.select(is_in_range, value, data[0])
            ir.store(ir.cast("trunc", value, element), there, align=align)
        return results


def within_range(ir: Thread, transfer: Transfer, lane: Lane, index: int, dword: Typed) -> Typed:
    """One that a load has given, or zero."""
    is_whole, *partly = lane.in_range(transfer)
    if not partly or not transfer.is_aligned or partly[0] in partly[index : index + 1]:
        return dword
    return ir.select(ir.either(is_whole, *partly[index : index + 1]), dword, integer(0))


def finish_together(ir: Thread, loads: Sequence[Move]) -> list[list[Typed]]:
    """Behind one branch for all."""
    is_rare = ir.either(*(load.is_rare for load in loads))
    usual = [dword for load in loads for dword in load.dwords]
    dwords = iter(
        ir.only_if(
            is_rare, lambda: [x for load in loads for x in load.finish()], usual, is_rare=True
        )
    )
    return [[next(dwords) for _ in load.dwords] for load in loads]
