"""Read-modify-write operations: PTX's own, a loop of swaps, or a request to the host."""

from collections.abc import Sequence
from ctypes import sizeof
from typing import Any

from pumice.semantics.atomics import COMPOSITES
from pumice.semantics.ssa import Atomic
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
_NATIVE_FOR_DWORDS = {Atomic.INCREMENT: "inc.u", Atomic.DECREMENT: "dec.u"}


def update(
    ir: Thread, atomic: Atomic, space: str, wanted: Typed, address: Typed, data: Sequence[Typed]
) -> Typed:
    """The old value."""
    element = data[0].element
    if atomic is Atomic.SUB:
        atomic, data = Atomic.ADD, [ir.op("sub", integer(0, element), data[0])]
    if name := (_NATIVE | _NATIVE_FOR_DWORDS if element == "i32" else _NATIVE).get(atomic):
        operands = "$3, $4" if len(data) == 2 else "$3"
        text = f"@$1 atom{space}.{name}{element[1:]} $0, [$2], {operands}"
        return ir.ptx(text, [element], wanted, address, *reversed(data))[0]
    slot = f"seen.{element}"
    ir.put(slot, integer(0, element))

    def attempt(is_trying: Typed) -> Typed:
        expected = ir.get(slot, element)
        new = ir.evaluate(COMPOSITES[atomic], [expected, *data])
        text = f"@$1 atom{space}.cas.b{element[1:]} $0, [$2], $3, $4"
        (seen,) = ir.ptx(text, [element], is_trying, address, expected, new)
        ir.put(slot, ir.select(is_trying, seen, expected))
        return ir.op("icmp eq", seen, expected)

    ir.repeat(wanted, attempt)
    return ir.get(slot, element)


def swap_on_host(ir: Thread, wanted: Typed, address: Typed, value: Typed, expected: Typed) -> Typed:
    """Over PCIe an NVIDIA GPU's atomics are not atomic for the CPU, which has to make this one."""
    tickets = ir.operand(abi.Launch.tickets.offset)
    (ticket,) = ir.ptx("@$1 atom.global.add.u64 $0, [$2], 1", ["i64"], wanted, tickets)
    place = ir.op("mul", ir.op("urem", ticket, abi.CALL_SLOTS), sizeof(abi.Call))
    call = ir.op("add", ir.operand(abi.Launch.calls.offset), place)
    first_turn = ir.op("mul", ir.op("udiv", ticket, abi.CALL_SLOTS), abi.CALL_STEPS)

    def read(field: Any) -> Typed:
        text = f"@$1 ld.volatile.global.u64 $0, [$2+{field.offset}]"
        return ir.ptx(text, ["i64"], wanted, call)[0]

    def wait_for(step: int) -> None:
        turn = ir.op("add", first_turn, step)
        ir.repeat(wanted, lambda _: ir.op("icmp eq", read(abi.Call.turn), turn))
        ir.ptx("fence.acq_rel.sys", [])

    def pass_on(step: int) -> None:
        ir.ptx("fence.acq_rel.sys", [])
        ir.store_for_host(wanted, call, abi.Call.turn.offset, ir.op("add", first_turn, step))

    wait_for(abi.CALL_FREE)
    for name, word in {"address": address, "expected": expected, "value": value}.items():
        ir.store_for_host(wanted, call, getattr(abi.Call, name).offset, word)
    pass_on(abi.CALL_ASKED)
    wait_for(abi.CALL_ANSWERED)
    old = read(abi.Call.value)
    pass_on(abi.CALL_STEPS)
    return old
