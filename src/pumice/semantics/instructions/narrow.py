"""Conversions to and from the narrow floats: packed, scaled, and with stochastic rounding."""

from pumice.isa.instruction import Kind, Slot
from pumice.isa.targets import Generation
from pumice.semantics.instructions.floating import exponent, ldexp
from pumice.semantics.instructions.integer import next_random
from pumice.semantics.minifloats import BFLOAT, minifloat
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import define, lanewise
from pumice.semantics.values import BF16_BITS, F16, F16_BITS, F32, U16, U32, Value, pack, unpack


def _sources(wave: Operands, name: str, count: int, is_split: bool) -> list[Value]:
    """`count` values as F32s: from SRC0 or, where `is_split`, in turn from SRC0 and SRC1."""
    if name == "f32" and count == 1 + is_split:
        return [wave.read(slot, F32) for slot in SOURCES[:count]]
    if name == "f32":
        parts = [wave.registers(slot, count >> is_split) for slot in SOURCES[: 1 + is_split]]
        return [dword.view(F32) for dwords in zip(*parts, strict=True) for dword in dwords]
    format, op_sel = minifloat(wave.target, name), wave.modifiers.op_sel
    bits = format.bits * count
    if bits > 32:
        dwords = wave.registers(Slot.SRC0, bits // 32)
    elif bits == 8 and wave.target.generation >= Generation.GFX12:  # the two bits are swapped
        dwords = [wave.read(Slot.SRC0, U32) >> 16 * (op_sel & 1) + 4 * (op_sel & 2)]
    else:
        inline = {"f16": F16_BITS, "bf16": BF16_BITS}.get(name, U32)
        is_inline = wave.form.kinds[Slot.SRC0] is Kind.FLOAT
        dwords = [wave.read(Slot.SRC0, inline if is_inline else U32) >> op_sel * bits % 32]
    return [format.decode(field) for field in unpack(dwords, format.bits, count)]


def _write(wave: Operands, name: str, values: list[Value], random: Value | None) -> None:
    if name == "f32":
        dwords = [wave.encode(value, F32, flushes=False) for value in values]
    else:
        format, codes = minifloat(wave.target, name), []
        for value in values:
            saturates = None if format is BFLOAT else wave.arithmetic(F16).clamps_overflow
            codes.append(format.encode(value, saturates, random))
            random = None if random is None else next_random(random)
        dwords = pack(codes, format.bits)
        if (bits := format.bits * len(values)) < 32:
            at = 8 * (wave.modifiers.op_sel >> 2) // bits * bits
            dwords = [wave.insert(dwords[0] << at, at, bits)]
    if len(dwords) == 1:
        wave.write_raw(dwords[0])
    else:
        wave.set_registers(dwords)


def _convert(wave: Operands, how: list[str], result: str, source: str) -> None:
    """The random bits follow the sources, and the scale comes last. Only its exponent counts."""
    count = 32 if {"pk32", "2xpk16"} & set(how) else 2 if "pk" in how else 1
    is_split = source == "f32" and count > 1 and "sr" not in how
    values = _sources(wave, source, count, is_split)
    if "scalef32" in how:
        scale = wave.read(Slot.SRC2 if is_split or "sr" in how else Slot.SRC1, F32, flush=False)
        power = exponent(scale) - 127
        values = [ldexp(value, power if result in _WIDE else -power) for value in values]
    _write(wave, result, values, wave.read(Slot.SRC1, U32) if "sr" in how else None)


def _define(how: str, result: str, source: str) -> None:
    name = "_".join(["v_cvt", *how.split(), result, source])
    define(name, _convert, how=how.split(), result=result, source=source)


_WIDE = ("f32", "f16", "bf16")
for narrow in ("fp8", "bf8", "fp6", "bf6", "fp4"):
    for wide in _WIDE:
        for scaled in ("", "scalef32"):
            for packing in ("", "pk", "pk32"):
                _define(f"{scaled} {packing}", wide, narrow)
                _define(f"{scaled} sr {packing}", narrow, wide)
            for packing in ("pk", "pk32", "2xpk16"):
                _define(f"{scaled} {packing}", narrow, wide)
for half in ("f16", "bf16"):
    _define("pk", half, "f32")
    _define("sr", half, "f32")
lanewise("v_cvt_f32_bf16", F32, (U16,), lambda fp, a: BFLOAT.decode(a))
