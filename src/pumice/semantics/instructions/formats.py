"""Typed buffers, and how converted components lie in registers."""

from pumice.isa.instruction import Slot
from pumice.isa.targets import Generation
from pumice.semantics.addressing import BufferDescriptor, BufferPlace
from pumice.semantics.mode import from_half, to_half
from pumice.semantics.operands import Operands
from pumice.semantics.registry import define
from pumice.semantics.texels import IDENTITY, TexelFormat
from pumice.semantics.values import F32, I32, Value, pack, select, unpack


def _narrow(format: TexelFormat, component: Value) -> Value:
    return select(format.is_whole, component & 0xFFFF, to_half(component.view(F32)))


def write_components(wave: Operands, format: TexelFormat, values: list[Value], d16: bool) -> None:
    """Halves go two to a register, except on gfx8."""
    values = [_narrow(format, value) for value in values] if d16 else values
    if d16 and wave.target.generation is not Generation.GFX8:
        is_odd, values = len(values) % 2, pack(values, 16)
        if is_odd and not wave.target.sramecc:
            values[-1] |= wave.registers(Slot.DST, len(values))[-1] & 0xFFFF0000
    wave.set_registers(values)


def read_components(wave: Operands, format: TexelFormat, count: int, d16: bool) -> list[Value]:
    if not d16:
        return wave.registers(Slot.DST, count)
    if wave.target.generation is Generation.GFX8:
        return [_widen(format, each & 0xFFFF) for each in wave.registers(Slot.DST, count)]
    halves = unpack(wave.registers(Slot.DST, -(-count // 2)), 16, count)
    return [_widen(format, each) for each in halves]


def _widen(format: TexelFormat, half: Value) -> Value:
    signed = half.view(I32).field(0, 16).unsigned
    whole = select(format.is_signed, signed, half)
    return select(format.is_whole, whole, from_half(half).bits)


def _element(wave: Operands) -> tuple[TexelFormat, Value, Value, Value]:
    """Its format, the buffer's address, its offset from that, and whether it is in range."""
    descriptor, generation = BufferDescriptor(wave), wave.target.generation
    wave.require(~descriptor.swizzled)
    code, selectors = descriptor.format, descriptor.words[3]
    if wave.form.name.startswith("tbuffer"):
        code, selectors = wave.const(wave.modifiers.selector), wave.const(IDENTITY)
        code = code & 15 | code >> 4 << 6 if generation < Generation.GFX10 else code
    format, place = TexelFormat(wave, code, selectors), BufferPlace(wave, descriptor)
    return format, place.base, place.offset, place.is_in_range(format.size)


def _load(wave: Operands, count: int, d16: str) -> None:
    format, *place = _element(wave)
    components = format.arrange(format.decode(format.load(*place)))[:count]
    if d16.endswith("hi"):
        wave.load_half(_narrow(format, components[0]), 16)
    else:
        write_components(wave, format, components, bool(d16))


def _store(wave: Operands, count: int, d16: str) -> None:
    format, base, offset, inside = _element(wave)
    components = read_components(wave, format, count, bool(d16))
    if d16.endswith("hi"):
        components = [_widen(format, wave.raw(Slot.DST) >> 16)]
    format.store(base, offset, inside, format.encode(components + [wave.const(0)] * (4 - count)))


for family in ("buffer", "tbuffer"):
    for verb, meaning in (("load", _load), ("store", _store)):
        for d16 in ("", "_d16", "_d16_hi"):
            for count in range(1, 5):
                name = f"{family}_{verb}_format{d16}_{'xyzw'[:count]}"
                define(name, meaning, count=count, d16=d16)
