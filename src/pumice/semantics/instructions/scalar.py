"""The scalar ALU."""

from collections.abc import Callable
from functools import reduce
from operator import or_

from pumice.isa.instruction import EXEC, M0, VCC, Slot
from pumice.semantics.instructions.integer import (
    LOGIC,
    bit_field,
    first_one,
    leading_sign_bits,
    leading_zeros,
    low_bits,
    multiply_high,
)
from pumice.semantics.operands import SOURCES, Operands
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Op
from pumice.semantics.values import I32, I64, U32, U64, Format, Value, halves, select

_Function = Callable[..., Value]
_WITH_IMMEDIATE = (Slot.DST, Slot.IMMEDIATE)


def _nonzero(result: Value, *_: Value) -> Value:
    return result.ne(0)


def _alu(
    names: str,
    sources: tuple[Format, ...],
    function: _Function,
    scc: _Function | None = None,
    slots: tuple[Slot, ...] = SOURCES,
) -> None:
    """`scc` gives SCC from the result and the sources. Without it SCC stays as it is."""

    def meaning(wave: Operands) -> None:
        values = [wave.read(*each) for each in zip(slots, sources, strict=False)]
        result = function(*values)
        wave.write_raw(result)
        if scc:
            wave.scc = scc(result, *values)

    define(names, meaning)


def _sum_overflows(total: Value, a: Value, b: Value) -> Value:
    return (total ^ a) & (total ^ b) < 0


_alu("s_add_u32", (U32, U32), lambda a, b: a + b, lambda _, a, b: a.carry(b))
_alu("s_sub_u32", (U32, U32), lambda a, b: a - b, lambda _, a, b: b > a)
_alu("s_add_i32", (I32, I32), lambda a, b: a + b, _sum_overflows)
_alu("s_addk_i32", (I32, I32), lambda a, b: a + b, _sum_overflows, _WITH_IMMEDIATE)
_alu("s_sub_i32", (I32, I32), lambda a, b: a - b, lambda d, a, b: _sum_overflows(a, d, b))
_alu("s_mul_i32", (I32, I32), lambda a, b: a * b)
_alu("s_add_nc_u64", (U64, U64), lambda a, b: a + b)
_alu("s_sub_nc_u64", (U64, U64), lambda a, b: a - b)
_alu("s_mul_u64", (U64, U64), lambda a, b: a * b)
_alu("s_mulk_i32", (I32, I32), lambda a, b: a * b, slots=_WITH_IMMEDIATE)
_alu("s_movk_i32", (I32,), lambda a: a, slots=(Slot.IMMEDIATE,))
_alu("s_abs_i32", (I32,), abs, _nonzero)
_alu("s_absdiff_i32", (I32, I32), lambda a, b: abs(a - b), _nonzero)
_alu("s_sext_i32_i8", (I32,), lambda a: a.field(0, 8))
_alu("s_sext_i32_i16", (I32,), lambda a: a.field(0, 16))
_alu("s_pack_ll_b32_b16", (U32, U32), halves)
_alu("s_pack_lh_b32_b16", (U32, U32), lambda a, b: halves(a, b >> 16))
_alu("s_pack_hl_b32_b16", (U32, U32), lambda a, b: halves(a >> 16, b))
_alu("s_pack_hh_b32_b16", (U32, U32), lambda a, b: halves(a >> 16, b >> 16))
_alu("s_flbit_i32", (I32,), leading_sign_bits)
_alu("s_flbit_i32_i64", (I64,), leading_sign_bits)
_alu(
    "s_bitreplicate_b64_b32",
    (U32,),
    lambda a: reduce(or_, (a.field(bit, 1).to(U64) * 3 << 2 * bit for bit in range(32))),
)

for t in (U32, I32):
    _alu(f"s_min_{t.name}", (t, t), Value.min, lambda _, a, b: a < b)
    _alu(f"s_max_{t.name}", (t, t), Value.max, lambda _, a, b: a >= b)
    _alu(f"s_mul_hi_{t.name}", (t, t), multiply_high)

for n in (1, 2, 3, 4):
    _alu(
        f"s_lshl{n}_add_u32",
        (U32, U32),
        lambda a, b, n=n: (a << n) + b,
        lambda _, a, b, n=n: ((a.to(U64) << n) + b.to(U64)).high.ne(0),
    )

for t in (U32, I32, U64, I64):
    _alu(f"s_bfe_{t.name}", (t, U32), lambda a, b: bit_field(a, b, b.field(16, 7)), _nonzero)


@instruction("s_addc_u32")
def _add_with_carry(wave: Operands) -> None:
    a, b = wave.raw(Slot.SRC0), wave.raw(Slot.SRC1)
    wave.write_raw(a + b + wave.scc.to(U32))
    wave.scc = a.carry(b, wave.scc)


@instruction("s_subb_u32")
def _subtract_with_borrow(wave: Operands) -> None:
    a, b = wave.raw(Slot.SRC0), wave.raw(Slot.SRC1)
    wave.write_raw(a - b - wave.scc.to(U32))
    wave.scc = ~a.carry(~b, ~wave.scc)


def _select(wave: Operands, format: Format, slots: tuple[Slot, Slot]) -> None:
    wave.write_raw(select(wave.scc, *(wave.raw(slot, format) for slot in slots)))


def _combine_with_exec(wave: Operands, format: Format, function: _Function, save: bool) -> None:
    old = wave.scalar(EXEC, format.bits)
    new = function(wave.raw(Slot.SRC0, format), old)
    wave.write_raw(old if save else new)
    wave.set_scalar(EXEC, new)
    wave.scc = new.ne(0)


def _move_relative(wave: Operands, format: Format, source: bool) -> None:
    number = (wave.operand(Slot.SRC0 if source else Slot.DST) + wave.scalar(M0)).min(VCC - 2)
    if source:
        wave.write_raw(wave.scalar(number, format.bits))
    else:
        wave.set_scalar(number, wave.raw(Slot.SRC0, format))


@instruction("s_movrelsd_2_b32")
def _move_both_relative(wave: Operands) -> None:
    source, destination = (
        (wave.operand(slot) + wave.scalar(M0).field(at, 10)).min(VCC - 1)
        for slot, at in ((Slot.SRC0, 0), (Slot.DST, 16))
    )
    wave.set_scalar(destination, wave.scalar(source))


def _quads(a: Value) -> Value:
    """The lowest bit of each group of four says whether any of the four is set."""
    return (a | a >> 1 | a >> 2 | a >> 3) & 0x1111111111111111


def _quad_mask(a: Value) -> Value:
    return reduce(or_, (_quads(a) >> 3 * quad & 1 << quad for quad in range(a.width // 4)))


define("s_cmovk_i32", _select, format=U32, slots=(Slot.IMMEDIATE, Slot.DST))
for t, signed in ((U32, I32), (U64, I64)):
    b = f"b{t.bits}"
    _alu(f"s_mov_{b}", (t,), lambda a: a)
    _alu(f"s_not_{b}", (t,), lambda a: ~a, _nonzero)
    _alu(f"s_lshl_{b}", (t, U32), lambda a, n: a << n, _nonzero)
    _alu(f"s_lshr_{b}", (t, U32), lambda a, n: a >> n, _nonzero)
    _alu(f"s_ashr_{signed.name}", (signed, U32), lambda a, n: a >> n, _nonzero)
    _alu(f"s_bfm_{b}", (U32, U32), lambda width, at, t=t: low_bits(width.to(t)) << at)
    _alu(f"s_brev_{b}", (t,), lambda a: a.apply(Op.BITREVERSE))
    _alu(f"s_bcnt0_i32_{b}", (t,), lambda a: (~a).apply(Op.CTPOP).to(U32), _nonzero)
    _alu(f"s_bcnt1_i32_{b}", (t,), lambda a: a.apply(Op.CTPOP).to(U32), _nonzero)
    _alu(f"s_ff0_i32_{b}", (t,), lambda a: first_one(~a))
    _alu(f"s_ff1_i32_{b}", (t,), first_one)
    _alu(f"s_flbit_i32_{b}", (t,), leading_zeros)
    _alu(f"s_wqm_{b}", (t,), lambda a: _quads(a) * 15, _nonzero)
    _alu(f"s_quadmask_{b}", (t,), _quad_mask, _nonzero)
    on_destination = (Slot.DST, Slot.SRC0)
    _alu(f"s_bitset0_{b}", (t, U32), lambda d, n: d & ~(d.like(1) << n), slots=on_destination)
    _alu(f"s_bitset1_{b}", (t, U32), lambda d, n: d | d.like(1) << n, slots=on_destination)
    define(f"s_cselect_{b}", _select, format=t, slots=(Slot.SRC0, Slot.SRC1))
    define(f"s_cmov_{b}", _select, format=t, slots=(Slot.SRC0, Slot.DST))
    define(f"s_movrels_{b}", _move_relative, format=t, source=True)
    define(f"s_movreld_{b}", _move_relative, format=t, source=False)
    for name, logic in LOGIC.items():
        _alu(f"s_{name}_{b}", (t, t), logic, _nonzero)
        define(f"s_{name}_saveexec_{b}", _combine_with_exec, format=t, function=logic, save=True)
        define(f"s_{name}_wrexec_{b}", _combine_with_exec, format=t, function=logic, save=False)
