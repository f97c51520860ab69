"""Conversions to and from the narrow floats: packed, scaled, and with stochastic rounding."""

import math
from collections.abc import Iterator
from itertools import repeat

from pumice.isa.instruction import Kind, Slot
from pumice.isa.targets import Generation
from pumice.semantics.instructions.floating import exponent, ldexp
from pumice.semantics.instructions.integer import next_random
from pumice.semantics.minifloats import BFLOAT, minifloat, power_of_e8m0
from pumice.semantics.operands import SOURCES, Operands, UnsupportedError
from pumice.semantics.registry import define, lanewise
from pumice.semantics.ssa import Lanes, Op
from pumice.semantics.values import (
    BF16_BITS,
    F16,
    F16_BITS,
    F32,
    U16,
    U32,
    Value,
    pack,
    select,
    unpack,
)

_COUNTS = {"pk": 2, "pk8": 8, "pk16": 16, "pk32": 32, "2xpk16": 32}
# By op_sel: which 16 lanes have the scales, and which byte the lower and the upper lanes take. The
# first table is for 4 and 6 bits, the second for 8.
_SCALE_SELECTS = (
    [(row, *pair) for pair in ((0, 1), (2, 3), (0, 2), (1, 3)) for row in (0, 1)] * 2,
    [(row, byte, byte) for byte in (0, 2, 1, 3) for row in (0, 1)]
    + [(0, 0, 1), (0, 0, 1), (1, 2, 3), (1, 2, 3)],
)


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
    elif format.bits == bits == 16:
        dwords = [wave.read(Slot.SRC0, F16_BITS if name == "f16" else BF16_BITS)]
    else:
        inline = {"f16": F16_BITS, "bf16": BF16_BITS}.get(name, U32)
        is_inline = wave.form.kinds[Slot.SRC0] is Kind.FLOAT
        dwords = [wave.read(Slot.SRC0, inline if is_inline else U32) >> op_sel * bits % 32]
    return [format.decode(field) for field in unpack(dwords, format.bits, count)]


def finite(value: Value) -> Value:
    """With the largest F32 for an infinity."""
    largest = (value.bits - 1).view(F32)
    return select(abs(value).eq(math.inf), largest, value)


def _encode(wave: Operands, name: str, value: Value, random: Value | None = None) -> Value:
    if name in _WIDE and wave.modifiers.omod:
        raise UnsupportedError
    if name in _WIDE and wave.modifiers.clamp:
        value = wave.arithmetic(F32).clamped(value)
    heeds_mode = name != "bf16" or wave.target.generation >= Generation.GFX125
    saturates = wave.arithmetic(F16).clamps_overflow if heeds_mode else None
    return minifloat(wave.target, name).encode(value, saturates, random)


def to_bfloat(wave: Operands, value: Value) -> Value:
    return _encode(wave, "bf16", value)


def _random_bits(wave: Operands, seed: Value | None, count: int) -> Iterator[Value | None]:
    """For each element in turn. On gfx1250 two elements share a number, the lower half first."""
    is_shared = count > 1 and wave.target.generation >= Generation.GFX125
    while seed is not None:
        yield from (seed << 16, seed & 0xFFFF0000) if is_shared else (seed,)
        seed = next_random(seed)
    yield from repeat(None)


def _write(wave: Operands, name: str, values: list[Value], seed: Value | None) -> None:
    if name == "f32":
        dwords = [wave.encode(value, F32, flushes=False) for value in values]
    else:
        format, random = minifloat(wave.target, name), _random_bits(wave, seed, len(values))
        codes = [_encode(wave, name, value, next(random)) for value in values]
        dwords = pack(codes, format.bits)
        if (bits := format.bits * len(values)) < 32:
            at = 8 * (wave.modifiers.op_sel >> 2) // bits * bits
            dwords = [wave.insert(dwords[0] << at, at, bits)]
    if len(dwords) == 1:
        wave.write_raw(dwords[0])
    else:
        wave.set_registers(dwords)


def _block_scale(wave: Operands, width: int) -> Value:
    """Sixteen lanes of SRC1 have the scales of both halves of the wave, as for a WMMA."""
    try:
        row, lower, upper = _SCALE_SELECTS[width == 8][wave.modifiers.op_sel]
    except IndexError:
        raise UnsupportedError from None
    scales = wave.raw(Slot.SRC1, U32, Lanes.ALL).apply(Op.PERMUTE, (wave.lane & 15) + 16 * row)
    return power_of_e8m0(select(wave.lane < 16, *(scales.field(8 * n, 8) for n in (lower, upper))))


def _convert(wave: Operands, how: list[str], result: str, source: str) -> None:
    """The random bits follow the sources, and the scale comes last. Only its exponent counts."""
    count = _COUNTS.get(how[-1], 1) if how else 1
    is_split = source == "f32" and count in (2, 32) and ("sr" not in how or result in _WIDE)
    has_e5m3 = wave.target.generation >= Generation.GFX125 and "scale" not in wave.form.name
    if wave.modifiers.clamp and has_e5m3 and {result, source} == {"f32", "fp8"}:  # so it is chosen
        result, source = (each.replace("fp8", "e5m3") for each in (result, source))
        wave.modifiers = wave.modifiers._replace(clamp=False)
    values, others = _sources(wave, source, count, is_split), iter(SOURCES[1 + is_split :])
    random = wave.read(next(others), U32) if "sr" in how else None
    if "scalef32" in how:
        power = exponent(wave.read(next(others), F32, flush=False)) - 127
        values = [ldexp(value, power if result in _WIDE else -power) for value in values]
    elif "scale" in how:
        scale = _block_scale(wave, minifloat(wave.target, source).bits)
        values = [value * scale for value in values]
    _write(wave, result, values, random)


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
        packing = "pk16" if narrow.endswith("6") else "pk8"
        _define(f"scale {packing}", wide, narrow)
        _define(f"scalef32 {packing}", narrow, wide)
        _define(f"scalef32 sr {packing}", narrow, wide)
for half in ("f16", "bf16"):
    _define("pk", half, "f32")
    _define("sr", half, "f32")
    _define("sr pk", half, "f32")
lanewise("v_cvt_f32_bf16", F32, (U16,), lambda fp, a: BFLOAT.decode(a))
