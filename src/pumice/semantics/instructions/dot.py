"""Dot products of the fields of two registers."""

from collections.abc import Sequence
from itertools import product

from pumice.isa.instruction import Slot
from pumice.isa.targets import Generation
from pumice.semantics.dots.choice import Sources, cdna_version, dot_adder
from pumice.semantics.instructions.packed import element
from pumice.semantics.minifloats import BFLOAT, minifloat
from pumice.semantics.mode import flush
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import define
from pumice.semantics.values import (
    BF16_BITS,
    F16,
    F32,
    F64,
    I32,
    I64,
    U16,
    U32,
    Format,
    Value,
    unpack,
)


def _addend(wave: Operands, slot: Slot) -> Value:
    """In VOP3P, neg_hi stands for its abs."""
    modifiers = wave.modifiers
    absolute, negate = (modifiers.abs | modifiers.neg_hi) & 4, modifiers.neg & 4
    return wave.decode(wave.fetch(slot, F32), F32, bool(absolute), bool(negate), flush=False)


def _sum(
    wave: Operands, result: str, sources: Sources, factors: Sequence[list[Value]], c: Value
) -> None:
    """MODE has no say in rounding or in denormals."""
    adder = dot_adder(wave.target, result, sources, len(factors[0]))
    a, b = ([x.to(F64 if adder.widens else F32) for x in each] for each in factors)
    total = adder(a, b, c)
    if result == "bf16":
        wave.write(total.bits >> 16, U16)
    else:
        wave.write(total, F32 if result == "f32" else F16, flushes=False)


def _float_dot(wave: Operands, result: str, source: str, accumulator: Slot) -> None:
    def factor(slot: Slot, upper: bool) -> Value:
        if source == "f16":
            return element(wave, slot, F16, upper, flush=False)
        return BFLOAT.decode(element(wave, slot, BF16_BITS, upper))

    factors = [[factor(slot, upper) for upper in (False, True)] for slot in SOURCES[:2]]
    if result == "f32":
        c = _addend(wave, accumulator)
    elif result == "f16":
        c = wave.read(accumulator, F16, flush=False)
    else:
        c = BFLOAT.decode(wave.read(accumulator, BF16_BITS))
    if wave.target.generation is Generation.GFX9 and cdna_version(wave.target) == 2:
        factors, c = [[flush(x, F16) for x in each] for each in factors], flush(c, F32)
    _sum(wave, result, (source, source), factors, c)


def _byte_dot(wave: Operands, names: Sources) -> None:
    factors = [
        [*map(minifloat(wave.target, name).decode, unpack([wave.fetch(slot)], 8))]
        for slot, name in zip(SOURCES, names, strict=False)
    ]
    _sum(wave, "f32", names, factors, _addend(wave, Slot.SRC2))


def _integer_dot(wave: Operands, format: Format, width: int, accumulator: Slot) -> None:
    a, b, total = (wave.fetch(slot).view(format) for slot in (Slot.SRC0, Slot.SRC1, accumulator))
    if "_iu" in wave.form.name:  # `neg` says which factors have a sign
        a, b = (
            each.view(I32 if wave.modifiers.neg >> n & 1 else U32) for n, each in enumerate((a, b))
        )
    exact = I64 if wave.modifiers.clamp else format
    total = total.to(exact)
    for at in range(0, 32, width):
        total += a.field(at, width).to(exact) * b.field(at, width).to(exact)
    wave.write((total.saturate(format) if wave.modifiers.clamp else total).to(format), format)


for suffix, accumulator in (("", Slot.SRC2), ("c", Slot.DST)):
    for source in ("f16", "bf16"):
        for result in ("f32", source):
            name = f"v_dot2{suffix}_{result}_{source}"
            define(name, _float_dot, result=result, source=source, accumulator=accumulator)
    for t, letters in ((I32, "i"), (U32, "u"), (I32, "iu")):
        for width in (4, 8, 16):
            name = f"v_dot{32 // width}{suffix}_{t.name}_{letters}{width}"
            define(name, _integer_dot, format=t, width=width, accumulator=accumulator)
for names in product(("fp8", "bf8"), repeat=2):
    define(f"v_dot4_f32_{'_'.join(names)}", _byte_dot, names=names)
