"""Accesses that the wave makes once, whatever EXEC is."""

from pumice.isa.instruction import Kind, Slot
from pumice.semantics.addressing import BufferDescriptor, displacement, scaled
from pumice.semantics.atomics import TWO_OPERANDS
from pumice.semantics.instructions.memory import ATOMICS, LOADS, Width
from pumice.semantics.operands import Operands
from pumice.semantics.registry import define
from pumice.semantics.ssa import Access, Atomic, Op, Space
from pumice.semantics.values import I32, U64, Value, select

_SCRATCH_UNIT = 64  # bytes, in which s_scratch's register counts its offset


def _access(
    wave: Operands, op: Op, access: Access, in_buffer: bool, data: list[Value]
) -> list[Value]:
    """A buffer's range is checked for each dword, or for an atomic as a whole."""
    unit = _SCRATCH_UNIT if wave.form.name.startswith("s_scratch") else 1
    offset = displacement(wave) + scaled(wave, wave.raw(Slot.EXTRA).to(U64) * unit, access.size)

    def perform(base: Value, size: int, wanted: Value, data: list[Value]) -> list[Value]:
        mask = select(wanted, wave.const(-1 if access.scalar else 1, wave.mask_format), 0)
        address = base + offset & -min(size, 4)
        return wave.access(op, access._replace(size=size), mask, address, wave.const(0), *data)

    if not in_buffer:
        return perform(wave.raw(Slot.BASE, U64), access.size, wave.truth(True), data)
    descriptor, dwords = BufferDescriptor(wave), []
    size = descriptor.records.to(U64) * descriptor.stride.max(1).to(U64)
    step = access.size if op is Op.ATOMIC else min(access.size, 4)
    for at in range(0, access.size, step):
        inside, part = offset + at < size, data if step == access.size else data[at // 4 :][:1]
        dwords += [select(inside, x, 0) for x in perform(descriptor.base + at, step, inside, part)]
    return dwords


def _registers(wave: Operands, count: int) -> list[Value]:
    return [wave.scalar(wave.operand(Slot.DST) + n) for n in range(count)]


def _set_registers(wave: Operands, dwords: list[Value]) -> None:
    if wave.form.kinds[Slot.DST] is Kind.SGPR:
        for n, dword in enumerate(dwords):
            wave.set_scalar(wave.operand(Slot.DST) + n, dword)


def _load(wave: Operands, in_buffer: bool, width: Width) -> None:
    dwords = _access(wave, Op.LOAD, Access(Space.GLOBAL, width.size, scalar=True), in_buffer, [])
    _set_registers(wave, [dwords[0].view(I32).field(0, 8 * width.size)] if width.signed else dwords)


def _store(wave: Operands, in_buffer: bool, size: int) -> None:
    """Lane 0 does it, as it does an atomic."""
    _access(wave, Op.STORE, Access(Space.GLOBAL, size), in_buffer, _registers(wave, size // 4))


def _atomic(wave: Operands, in_buffer: bool, atomic: Atomic, size: int) -> None:
    data = _registers(wave, size // 4 << (atomic in TWO_OPERANDS))
    old = _access(wave, Op.ATOMIC, Access(Space.GLOBAL, size, atomic=atomic), in_buffer, data)
    if wave.modifiers.glc:
        _set_registers(wave, [dword.apply(Op.READ_LANE, wave.const(0)) for dword in old])


_WIDTHS = {name: width for name, _, width in LOADS if width.half is None}
_WIDTHS |= {f"dwordx{count}": Width(4 * count) for count in (8, 16)}
for prefix, in_buffer in (("s", False), ("s_scratch", False), ("s_buffer", True)):
    for name, width in _WIDTHS.items():
        define(f"{prefix}_load_{name}", _load, in_buffer=in_buffer, width=width)
        define(f"{prefix}_store_{name}", _store, in_buffer=in_buffer, size=width.size)
    for atomic, (name, *_) in ATOMICS.items():
        for suffix, size in (("", 4), ("_x2", 8)):
            name_in_full = f"{prefix}_atomic_{name}{suffix}"
            define(name_in_full, _atomic, in_buffer=in_buffer, atomic=atomic, size=size)
