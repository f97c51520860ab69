"""Read-modify-write operations: PTX's own, a loop of swaps, or a request to the host."""

from collections.abc import Callable, Sequence
from ctypes import sizeof
from functools import partial

from pumice.semantics.atomics import COMPOSITES
from pumice.semantics.ssa import Atomic
from pumice.semantics.values import F32, Value
from pumice.translate.cuda import abi
from pumice.translate.cuda.thread import Thread
from pumice.translate.llvm import Typed, integer

_NATIVE = {
    Atomic.SWAP: "exch.b",
    Atomic.COMPARE_SWAP: "cas.b",
    Atomic.ADD: "add.u",
    Atomic.SMIN: "min.s",
    Atomic.SMAX: "max.s",
    Atomic.UMIN: "min.u",
    Atomic.UMAX: "max.u",
    Atomic.AND: "and.b",
    Atomic.OR: "or.b",
    Atomic.XOR: "xor.b",
    Atomic.FADD: "add.f",
}
_NATIVE_FOR_DWORDS = _NATIVE | {Atomic.INCREMENT: "inc.u", Atomic.DECREMENT: "dec.u"}
# In global memory, PTX's f32 add flushes. From 2**-101 up, a term neither notices a denormal nor
# leaves one.
_LEAST_SAFE_TERM = 127 - 101 << 23

# Takes an operation, whether this thread wants it, and the data. Gives the old value.
_Perform = Callable[[Atomic, Typed, Sequence[Typed]], Typed]


def update(
    ir: Thread, atomic: Atomic, space: str, wanted: Typed, address: Typed, data: Sequence[Typed]
) -> Typed:
    """The old value."""
    element = data[0].element
    natives = _NATIVE_FOR_DWORDS if element == "i32" else _NATIVE

    def perform(atomic: Atomic, wanted: Typed, data: Sequence[Typed]) -> Typed:
        operands = "$3, $4" if len(data) == 2 else "$3"
        text = f"@$1 atom{space}.{natives[atomic]}{element[1:]} $0, [$2], {operands}"
        return ir.ptx(text, [element], wanted, address, *reversed(data))[0]

    if atomic is Atomic.SUB:
        atomic, data = Atomic.ADD, [ir.op("sub", integer(0, element), data[0])]
    if atomic not in natives:
        return _swap_in(ir, perform, COMPOSITES[atomic], wanted, data)
    if atomic is not Atomic.FADD or element != "i32" or space == ".shared":
        return perform(atomic, wanted, data)
    is_tiny = ir.both(
        wanted, ir.op("icmp ult", ir.op("and", data[0], 0x7FFFFFFF), _LEAST_SAFE_TERM)
    )
    old = perform(atomic, ir.both(wanted, ir.negate(is_tiny)), data)
    return ir.if_any(is_tiny, partial(_swap_in, ir, perform, _add_singles, is_tiny, data), old)


def _add_singles(old: Value, term: Value) -> Value:
    return (old.view(F32) + term.view(F32)).bits


def _swap_in(
    ir: Thread,
    perform: _Perform,
    combine: Callable[..., Value],
    wanted: Typed,
    data: Sequence[Typed],
) -> Typed:
    element = data[0].element
    slot = f"seen.{element}"
    ir.put(slot, integer(0, element))

    def attempt(is_trying: Typed) -> Typed:
        """An update that would change nothing has no need to win."""
        expected = ir.get(slot, element)
        new = ir.evaluate(combine, [expected, *data])
        seen = perform(Atomic.COMPARE_SWAP, is_trying, [new, expected])
        ir.put(slot, ir.select(is_trying, seen, expected))
        outcomes = expected, ir.evaluate(combine, [seen, *data])
        return ir.either(*(ir.op("icmp eq", seen, each) for each in outcomes))

    ir.repeat(wanted, attempt)
    return ir.get(slot, element)


def update_on_host(
    ir: Thread, atomic: Atomic, wanted: Typed, address: Typed, data: Sequence[Typed]
) -> Typed:
    """Over PCIe an NVIDIA GPU's atomics are not atomic for the CPU, which has to make them."""
    element = data[0].element

    def perform(atomic: Atomic, wanted: Typed, data: Sequence[Typed]) -> Typed:
        value, expected = (ir.cast("zext", each, "i64") for each in (data[0], data[-1]))
        args = wanted, address, value, expected, integer(atomic), integer(int(element[1:]) // 8)
        return ir.cast("trunc", ir.call_routine("ask", _ask_host, ["i64"], *args)[0], element)

    if atomic in COMPOSITES:
        return _swap_in(ir, perform, COMPOSITES[atomic], wanted, data)
    return perform(atomic, wanted, data)


def _ask_host(ir: Thread, wanted: Typed, *request: Typed) -> list[Typed]:
    """A warp's tickets follow each other, so none waits for a slot that another of them has."""

    def count(threads: Typed) -> Typed:
        return ir.cast("zext", ir.call("llvm.ctpop.i32", "i32", threads), "i64")

    def read(place: Typed, offset: int) -> Typed:
        return ir.ptx(f"@$1 ld.volatile.global.u64 $0, [$2+{offset}]", ["i64"], wanted, place)[0]

    def wait_for(place: Typed, offset: int, value: Typed) -> None:
        ir.repeat(wanted, lambda _: ir.op("icmp eq", read(place, offset), value))
        ir.ptx("fence.acq_rel.sys", [])

    def signal(place: Typed, offset: int, value: Typed) -> None:
        ir.ptx("fence.acq_rel.sys", [])
        ir.store_for_host(wanted, place, offset, value)

    tickets, asking = ir.operand(abi.Launch.tickets.offset), ir.ballot(wanted)
    is_first, text = ir.op("icmp eq", ir.lanes[0], 0), "@$1 atom.global.add.u64 $0, [$2], $3"
    (first,) = ir.ptx(text, ["i64"], is_first, tickets, count(asking))
    below = ir.op("and", asking, ir.op("sub", ir.op("shl", integer(1), ir.lanes[0]), 1))
    ticket = ir.op("add", ir.from_thread(first, integer(0)), count(below))
    slot, turn = (ir.op(each, ticket, abi.CALL_SLOTS) for each in ("urem", "udiv"))
    uses = ir.op("add", tickets, ir.op("shl", slot, 3))
    call = ir.op("add", ir.operand(abi.Launch.calls.offset), ir.op("mul", slot, sizeof(abi.Call)))

    wait_for(uses, abi.Tickets.uses.offset, turn)
    for name, word in zip(("address", "value", "expected", "atomic", "size"), request, strict=True):
        ir.store_for_host(wanted, call, getattr(abi.Call, name).offset, word)
    signal(call, abi.Call.asked.offset, number := ir.op("add", ticket, 1))
    wait_for(call, abi.Call.answered.offset, number)
    old = read(call, abi.Call.value.offset)
    signal(uses, abi.Tickets.uses.offset, ir.op("add", turn, 1))
    return [old]
