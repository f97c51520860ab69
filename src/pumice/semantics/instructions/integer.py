"""Vector integer arithmetic and bit operations."""

from collections.abc import Callable
from functools import reduce
from operator import add, or_, sub

from pumice.isa.instruction import Slot
from pumice.semantics.operands import SOURCES, Operands, UnsupportedError
from pumice.semantics.registry import LANEWISE, define, instruction, lanewise
from pumice.semantics.ssa import Op
from pumice.semantics.values import (
    I16,
    I32,
    I64,
    U16,
    U32,
    U64,
    Format,
    Value,
    halves,
    pack,
    pair,
    select,
    unpack,
)

LOGIC: dict[str, Callable[[Value, Value], Value]] = {
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "nand": lambda a, b: ~(a & b),
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "andn1": lambda a, b: ~a & b,
    "andn2": lambda a, b: a & ~b,
    "orn1": lambda a, b: ~a | b,
    "orn2": lambda a, b: a | ~b,
}


def low_bits(count: Value) -> Value:
    return (count.like(1) << count) - 1


def bit_field(a: Value, offset: Value, width: Value) -> Value:
    """`width` bits of `a` from `offset` up, extended by `a`'s sign."""
    shifted = a >> offset
    if a.signed:
        field = select(width.eq(0), 0, shifted << -width >> -width)
    else:
        field = shifted & low_bits(width.to(U64 if a.width == 64 else U32))
    return select(width >= a.width, shifted, field)


def multiply_high(a: Value, b: Value) -> Value:
    return (a.to(U64) * b.to(U64)).high


def leading_zeros(a: Value) -> Value:
    return select(a.eq(0), -1, a.apply(Op.CTLZ).to(U32))


def leading_sign_bits(a: Value) -> Value:
    return leading_zeros(a ^ a >> a.width - 1)


def first_one(a: Value) -> Value:
    return select(a.eq(0), -1, a.apply(Op.CTTZ).to(U32))


def _permute_bytes(a: Value, b: Value, selectors: Value) -> Value:
    """Selectors 0 to 7 take a byte of {a, b}, 8 to 11 spread a short's sign, 12 is 0, more 255."""

    def byte(selector: Value) -> Value:
        plain = select(selector < 4, b, a) >> selector * 8 & 0xFF
        sign = select(select(selector < 10, b, a).bit(15 + selector * 16), 0xFF, 0)
        constant = select(selector.eq(12), 0, 0xFF)
        return select(selector < 8, plain, select(selector < 12, sign, constant))

    result = reduce(or_, (byte(selectors.field(at, 8)) << at for at in range(0, 32, 8)))
    return result.apply(Op.NAMED, a, b, selectors, detail="perm")


def _align(high: Value, low: Value, amount: Value) -> Value:
    return low >> amount | high << 1 << ~amount


def _distance(a: Value, b: Value) -> Value:
    return a.max(b) - a.min(b)


def _fields(a: Value, b: Value, width: int) -> list[tuple[Value, Value]]:
    a, b = a.unsigned, b.unsigned
    return [(a.field(at, width), b.field(at, width)) for at in range(0, 32, width)]


def _sum_of_distances(a: Value, b: Value, width: int) -> Value:
    return reduce(add, (_distance(x, y) for x, y in _fields(a, b, width)))


def _masked_distances(a: Value, b: Value, c: Value) -> Value:
    return sum((select(y.eq(0), 0, _distance(x, y)) for x, y in _fields(a, b, 8)), c)


def _average_bytes(a: Value, b: Value, c: Value) -> Value:
    pairs = enumerate(_fields(a, b, 8))
    return reduce(or_, (x + y + c.field(8 * n, 1) >> 1 << 8 * n for n, (x, y) in pairs))


def next_random(a: Value) -> Value:
    """A step of a linear feedback shift register."""
    return a << 1 ^ select(a.bit(31), 197, 0)


def _low24(a: Value, format: Format) -> Value:
    return a.view(format if a.width == 32 else I64 if format.signed else U64).field(0, 24)


_TWO, _THREE = (U32, U32), (U32, U32, U32)
for name in ("and", "or", "xor", "xnor"):
    lanewise(f"v_{name}_b32", U32, _TWO, LOGIC[name])
    lanewise(f"v_{name}_b16", U16, (U16, U16), LOGIC[name])
for t in (U16, U32, U64):
    lanewise(f"v_mov_b{t.bits}", t, (t,), lambda a: a)
    lanewise(f"v_not_b{t.bits}", t, (t,), lambda a: ~a)
lanewise("v_cvt_i32_i16", I32, (I16,), lambda a: a)
lanewise("v_cvt_u32_u16", U32, (U16,), lambda a: a)
lanewise("v_prng_b32", U32, (U32,), next_random)
lanewise("v_lshl_add_u64", U64, (U64, U32, U64), lambda a, n, c: (a << (n & 7)) + c)
lanewise("v_bfrev_b32", U32, (U32,), lambda a: a.apply(Op.BITREVERSE))
lanewise("v_ffbh_u32", U32, (U32,), leading_zeros)
lanewise("v_ffbh_i32", U32, (I32,), leading_sign_bits)
lanewise("v_ffbl_b32", U32, (U32,), first_one)
lanewise("v_bcnt_u32_b32", U32, _TWO, lambda a, b: a.apply(Op.CTPOP) + b)
lanewise("v_bfm_b32", U32, _TWO, lambda width, offset: low_bits(width) << offset)
lanewise("v_bfi_b32", U32, _THREE, lambda mask, a, b: mask & a | ~mask & b)
lanewise("v_perm_b32", U32, _THREE, _permute_bytes)
lanewise("v_alignbit_b32", U32, (U32, U32, U16), _align)
lanewise("v_alignbyte_b32", U32, (U32, U32, U16), lambda a, b, n: _align(a, b, n * 8))
lanewise("v_mul_lo_u32 v_mul_lo_i32", U32, _TWO, lambda a, b: a * b)
lanewise("v_add3_u32", U32, _THREE, lambda a, b, c: a + b + c)
lanewise("v_or3_b32", U32, _THREE, lambda a, b, c: a | b | c)
lanewise("v_xor3_b32", U32, _THREE, lambda a, b, c: a ^ b ^ c)
lanewise("v_xad_u32", U32, _THREE, lambda a, b, c: (a ^ b) + c)
lanewise("v_and_or_b32", U32, _THREE, lambda a, b, c: a & b | c)
lanewise("v_lshl_or_b32", U32, _THREE, lambda a, n, c: a << n | c)
lanewise("v_lshl_add_u32", U32, _THREE, lambda a, n, c: (a << n) + c)
lanewise("v_add_lshl_u32", U32, _THREE, lambda a, b, n: a + b << n)
lanewise("v_lerp_u8", U32, _THREE, _average_bytes)
for name, distance in {
    "v_sad_u8": lambda a, b, c: _sum_of_distances(a, b, 8) + c,
    "v_sad_hi_u8": lambda a, b, c: (_sum_of_distances(a, b, 8) << 16) + c,
    "v_sad_u16": lambda a, b, c: _sum_of_distances(a, b, 16) + c,
    "v_sad_u32": lambda a, b, c: _distance(a, b) + c,
    "v_msad_u8": _masked_distances,
}.items():
    lanewise(name, U32, _THREE, distance, saturates=True)

for t, signed in ((U16, I16), (U32, I32), (U64, I64)):
    n = t.bits - 1
    amount = U16 if t is U16 else U32
    lanewise(f"v_lshlrev_b{t.bits}", t, (amount, t), lambda by, a, n=n: a << (by & n))
    lanewise(f"v_lshrrev_b{t.bits}", t, (amount, t), lambda by, a, n=n: a >> (by & n))
    lanewise(f"v_ashrrev_i{t.bits}", t, (amount, signed), lambda by, a, n=n: a >> (by & n))

for t in (U16, I16, U32, I32):
    for name, function in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "subrev": lambda a, b: b - a,
    }.items():
        names = f"v_{name}_{t.name} v_{name}_nc_{t.name}"
        lanewise(names, t, (t, t), function, saturates=True, keeps_high_half=t is I16)
    lanewise(f"v_min_{t.name}", t, (t, t), Value.min)
    lanewise(f"v_max_{t.name}", t, (t, t), Value.max)
    for name, of_three in {
        "min3": lambda a, b, c: a.min(b).min(c),
        "max3": lambda a, b, c: a.max(b).max(c),
        "minmax": lambda a, b, c: a.min(b).max(c),
        "maxmin": lambda a, b, c: a.max(b).min(c),
        "med3": lambda a, b, c: a.min(b).max(a.max(b).min(c)),
    }.items():
        lanewise(f"v_{name}_{t.name}", t, (t, t, t), of_three, keeps_high_half=True)


def _mad(a: Value, b: Value, c: Value) -> Value:
    return a * b + c


def _add_then(extremum: Callable[[Value, Value], Value], format: Format) -> Callable[..., Value]:
    """The sum always saturates."""
    return lambda a, b, c: extremum((a.to(I64) + b.to(I64)).saturate(format).to(format), c)


def rectified(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *values: function(*values).max(0)


for t in (U16, I16, U32, I32):
    for name, extremum in (("min", Value.min), ("max", Value.max)):
        both = _add_then(extremum, t)
        lanewise(f"v_add_{name}_{t.name}", t, (t, t, t), both, clamped=rectified(both))
for t, narrow in ((U64, U32), (I64, I32)):
    lanewise(f"v_min_{t.name}", t, (t, t), Value.min)
    lanewise(f"v_max_{t.name}", t, (t, t), Value.max)
    name = f"v_mad_nc_{t.name}_{narrow.name}"
    lanewise(name, t, (narrow, narrow, t), lambda a, b, c, t=t: a.to(t) * b.to(t) + c)
lanewise("v_add_nc_u64", U64, (U64, U64), add, clamped=lambda a, b: a + b.min(~a))
lanewise("v_sub_nc_u64", U64, (U64, U64), sub, clamped=lambda a, b: a - b.min(a))
lanewise("v_mul_u64", U64, (U64, U64), lambda a, b: a * b)
lanewise("v_mad_u32", U32, _THREE, _mad)
lanewise("v_mul_lo_u16", U16, (U16, U16), lambda a, b: a * b, saturates=True)
for short, t in ((U16, U32), (I16, I32)):
    lanewise(f"v_mad_{short.name}", short, (short,) * 3, _mad, saturates=True, keeps_high_half=True)
    lanewise(f"v_mad_legacy_{short.name}", short, (short,) * 3, _mad, saturates=True)
    lanewise(f"v_mad_{t.name}_{short.name}", t, (short, short, t), _mad, saturates=True)
    lanewise(f"v_mul_hi_{t.name}", t, (t, t), multiply_high)
    lanewise(f"v_bfe_{t.name}", t, (t, U32, U32), lambda a, at, n: bit_field(a, at, n & 31))
    of24 = f"{t.name}_{t.name[0]}24"
    for name, sources, function24 in (
        ("mul", (t, t), lambda a, b, t=t: _low24(a, t) * _low24(b, t)),
        ("mad", (t, t, t), lambda a, b, c, t=t: _low24(a, t) * _low24(b, t) + c),
        ("mul_hi", (t, t), lambda a, b, t=t: multiply_high(_low24(a, t), _low24(b, t))),
    ):
        lanewise(f"v_{name}_{of24}", t, sources, function24, saturates=name != "mul_hi")


def _add_with_carry(wave: Operands, carry_in: bool, subtract: bool, reverse: bool) -> None:
    a, b = wave.read(Slot.SRC0, U32), wave.read(Slot.SRC1, U32)
    a, b = (b, a) if reverse else (a, b)
    carry = wave.read_mask(Slot.SRC2) if carry_in else wave.truth(False)
    if subtract:
        result, carry_out = a - b - carry.to(U32), ~a.carry(~b, ~carry)
    else:
        result, carry_out = a + b + carry.to(U32), a.carry(b, carry)
    if wave.modifiers.clamp:
        result = select(carry_out, 0 if subtract else -1, result)
    wave.write(result, U32)
    wave.write_mask(carry_out)


for name, gfx9_name in (("add", "addc"), ("sub", "subb"), ("subrev", "subbrev")):
    how = {"subtract": name != "add", "reverse": name == "subrev"}
    define(f"v_{name}_co_u32", _add_with_carry, carry_in=False, **how)
    define(f"v_{name}_co_ci_u32 v_{gfx9_name}_co_u32", _add_with_carry, carry_in=True, **how)


def _wide_mad(wave: Operands, narrow: Format, wide: Format) -> None:
    """The mask gets bit 64 of the exact result."""
    if wave.modifiers.clamp:
        raise UnsupportedError
    product = wave.read(Slot.SRC0, narrow).to(wide) * wave.read(Slot.SRC1, narrow).to(wide)
    addend = wave.read(Slot.SRC2, wide)
    wave.write(product + addend, wide)
    carry = product.carry(addend)
    wave.write_mask(carry ^ (product ^ addend < 0) if wide.signed else carry)


define("v_mad_u64_u32", _wide_mad, narrow=U32, wide=U64)
define("v_mad_i64_i32", _wide_mad, narrow=I32, wide=I64)


def _conditional_move(wave: Operands, format: Format) -> None:
    sources = wave.read(Slot.SRC1, format), wave.read(Slot.SRC0, format)
    wave.write(select(wave.read_mask(Slot.SRC2), *sources), format)


def _look_up(table: int, a: Value, b: Value, c: Value) -> Value:
    rows = [x & y & z for x in (~a, a) for y in (~b, b) for z in (~c, c)]
    return reduce(or_, (row for number, row in enumerate(rows) if table >> number & 1), a.like(0))


@instruction("v_bitop2_b32")
def _truth_table_of_two(wave: Operands) -> None:
    """Compilers write AND, OR and XOR so, and address analysis needs to see them as that."""
    a, b, table = wave.raw(Slot.SRC0), wave.raw(Slot.SRC1), wave.modifiers.selector & 0x55
    plain = {0x40: a & b, 0x54: a | b, 0x14: a ^ b}
    wave.write_raw(plain[table] if table in plain else _look_up(table, a, b, a.like(0)))


def _truth_table(wave: Operands, format: Format) -> None:
    """The table takes the place of the modifiers."""
    modifiers = wave.modifiers
    table = modifiers.omod << 6 | modifiers.abs << 3 | modifiers.neg
    wave.modifiers = modifiers._replace(omod=0, abs=0, neg=0)
    sources = (wave.read(slot, format) for slot in SOURCES)
    wave.write(_look_up(table, *sources), format, keeps_high_half=True)


def _shift_and_pack(low: int, high: int) -> Callable[[Value, Value, Value], Value]:
    return lambda a, b, by: (a >> by).max(low).min(high) & 0xFF | (b >> by).max(low).min(high) << 8


for t in (U16, U32):
    define(f"v_cndmask_b{t.bits}", _conditional_move, format=t)
    define(f"v_bitop3_b{t.bits}", _truth_table, format=t)
for name, limits in (("i8", (-128, 127)), ("u8", (0, 255))):
    both = _shift_and_pack(*limits)
    lanewise(f"v_ashr_pk_{name}_i32", U16, (I32, I32, U32), both, keeps_high_half=True)


def _to_nibbles(low: int, high: int) -> Callable[[Value], Value]:
    return lambda a: pack([byte.max(low).min(high) & 15 for byte in unpack([a], 8)], 4)[0]


def _look_up_nibbles(wave: Operands, width: int) -> None:
    """Each nibble of SRC2 picks from a table of sixteen, which starts in SRC1 and ends in SRC0."""
    low = wave.raw(Slot.SRC1, U64 if width > 4 else U32)
    high = wave.raw(Slot.SRC0, U64 if width > 6 else U32)
    table = unpack([*low.dwords, *high.dwords], width)

    def entry(index: Value, entries: list[Value]) -> Value:
        if not (half := len(entries) // 2):
            return entries[0]
        lower, upper = entry(index, entries[:half]), entry(index, entries[half:])
        return select((index & half).ne(0), upper, lower)

    indices = unpack(wave.raw(Slot.SRC2, U64).dwords, 4)
    wave.set_registers(pack([entry(index, table) for index in indices], width))


lanewise("v_sat_pk4_i4_i8", U16, (I32,), _to_nibbles(-8, 7))
lanewise("v_sat_pk4_u4_u8", U16, (U32,), _to_nibbles(0, 15))
for width in (4, 6, 8):
    define(f"v_perm_pk16_b{width}_u4", _look_up_nibbles, width=width)


def _sliding_distances(wave: Operands, name: str, width: int) -> None:
    """SRC1 against the four places where it fits in SRC0, each added to its own sum."""
    window, reference = wave.read(Slot.SRC0, U64), wave.read(Slot.SRC1, U32)
    if width == 32:
        sums = wave.registers(Slot.SRC2, 4)
    else:
        sums = [each.field(at, 16) for each in wave.raw(Slot.SRC2, U64).dwords for at in (0, 16)]
    sums = [
        LANEWISE[name].compute(wave, [(window >> 8 * n).low, reference, each])
        for n, each in enumerate(sums)
    ]
    if width == 16:
        sums = [each.min(0xFFFF) if wave.modifiers.clamp else each for each in sums]
        sums = [halves(*sums[:2]), halves(*sums[2:])]
    wave.set_registers(sums)


define("v_qsad_pk_u16_u8", _sliding_distances, name="v_sad_u8", width=16)
define("v_mqsad_pk_u16_u8", _sliding_distances, name="v_msad_u8", width=16)
define("v_mqsad_u32_u8", _sliding_distances, name="v_msad_u8", width=32)


def _count_lanes_below(wave: Operands, high: bool) -> None:
    below = low_bits(pair(wave.lane, 0))
    bits = wave.read(Slot.SRC0, U32) & (below.high if high else below.low)
    count = bits.apply(Op.CTPOP)
    # With every bit set, which is how a kernel asks for its lane number, the count is plain.
    plain = wave.lane.max(32) - 32 if high else wave.lane.min(32)
    count = select(wave.read(Slot.SRC0, U32).eq(-1), plain, count)
    wave.write(count + wave.read(Slot.SRC1, U32), U32)


define("v_mbcnt_lo_u32_b32", _count_lanes_below, high=False)
define("v_mbcnt_hi_u32_b32", _count_lanes_below, high=True)
