"""Arithmetic that the compiled tests do not reach, against NumPy versions of the manuals' text."""

import numpy as np
import pytest

from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()


def elements(registers, kind):
    """By register, element and lane. Integers are widened, so that nothing wraps early."""
    if kind in ("i4bits", "u4bits"):
        values = (registers[:, None] >> 4 * np.arange(8)[:, None] & 15).astype("i8")
        return values - (values & 8) * 2 * (kind[0] == "i")
    values = registers.view(kind).reshape(*registers.shape, -1).transpose(0, 2, 1)
    return values.astype("f8" if kind[0] == "f" else "i8")


def vector(assembly, kinds, result, function, target="gfx1030"):
    """v0 becomes a function of v1, v2 and v3, each an array by element and lane. Floats are small,
    so that results are exact, and the bits that the result does not fill are left aside."""
    kinds, result = kinds.split(), np.dtype(result)

    def prepare(state, random):
        for register, kind in zip(state.v[1:], kinds, strict=False):
            if kind[0] == "f":
                register.view(kind)[:] = random.integers(-20, 20, len(register.view(kind))) / 8
        state.v[0] = state.v[3]

    def expect(state):
        sources = (elements(state.v[n : n + 1], kind)[0] for n, kind in enumerate(kinds, 1))
        values = np.atleast_2d(function(*sources)).astype(result).view(f"u{result.itemsize}")
        state.v[0] = 0
        state.set_fields(0, 8 * result.itemsize, values)

    if " " not in assembly:
        assembly += f" v0, {', '.join(f'v{n + 1}' for n in range(len(kinds)))}"
    width = np.atleast_2d(function(*(elements(np.ones((1, 2), "u4"), each)[0] for each in kinds)))
    mask = (1 << 8 * result.itemsize * len(width)) - 1
    SNIPPETS.add(target, f"{assembly}; v_and_b32 v0, {mask:#x}, v0", expect, prepare)


def low(function):
    return lambda *sources: function(*(each[0] for each in sources))


def signed(value, bits):
    return (value & (1 << bits) - 1 ^ 1 << bits - 1) - (1 << bits - 1)


def differences(a, b):
    return abs(a - b).sum(0)


def dot(a, b, c):
    return (a * b).sum(0) + c[0]


def legacy(a, b):
    """Zero times anything is +0."""
    return np.where((a == 0) | (b == 0), 0, a * b)


def normalised(x, most, least):
    return np.rint(x.clip(least, 1) * most)


for name, kind in {
    "i32": "i4",
    "u32": "u4",
    "f32": "f4",
    "i16": "i2",
    "u16": "u2",
    "f16": "f2",
}.items():
    for rank, which in enumerate(("min", "med", "max")):
        ranked = low(lambda *x, rank=rank: np.sort(x, 0)[rank])
        vector(f"v_{which}3_{name}", f"{kind} {kind} {kind}", kind, ranked)

vector("v_alignbyte_b32", "u4 u4 u4", "u4", lambda a, b, c: (a << 32 | b) >> 8 * (c & 3))
vector("v_bfm_b32", "u4 u4", "u4", lambda a, b: (1 << (a & 31)) - 1 << (b & 31))
vector("v_lerp_u8", "u1 u1 u1", "u1", lambda a, b, c: a + b + (c & 1) >> 1)
vector("v_sad_u8", "u1 u1 u4", "u4", lambda a, b, c: differences(a, b) + c)
vector("v_sad_hi_u8", "u1 u1 u4", "u4", lambda a, b, c: (differences(a, b) << 16) + c)
vector("v_sad_u16", "u2 u2 u4", "u4", lambda a, b, c: differences(a, b) + c)
vector("v_sad_u32", "u4 u4 u4", "u4", lambda a, b, c: differences(a, b) + c)
vector("v_msad_u8", "u1 u1 u4", "u4", lambda a, b, c: differences(a * (b != 0), b) + c)
vector("v_mul_hi_u32_u24", "u4 u4", "u4", lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF) >> 32)
vector("v_mul_lo_i32", "i4 i4", "i4", lambda a, b: a * b, "gfx1010")
vector("v_mad_i32_i24", "i4 i4 i4", "i4", lambda a, b, c: signed(a, 24) * signed(b, 24) + c)
vector("v_mad_i16", "i2 i2 i2", "i2", low(lambda a, b, c: a * b + c))
vector("v_mad_legacy_i16", "i2 i2 i2", "i2", low(lambda a, b, c: a * b + c), "gfx90a")
vector("v_mad_i32_i16", "i2 i2 i4", "i4", low(lambda a, b, c: a * b + c))
vector("v_mad_u32_u16", "u2 u2 u4", "u4", low(lambda a, b, c: a * b + c))
vector("v_sub_nc_i16", "i2 i2", "i2", low(lambda a, b: a - b))
vector("v_sub_i16", "i2 i2", "i2", low(lambda a, b: a - b), "gfx90a")
vector("v_sat_pk_u8_i16", "i2", "u1", lambda a: a.clip(0, 255))
vector("v_pack_b32_f16", "f2 f2", "f2", low(lambda a, b: [a, b]))

for n in range(4):
    vector(f"v_cvt_f32_ubyte{n}", "u1", "f4", lambda a, n=n: a[n])
vector("v_cvt_flr_i32_f32", "f4", "i4", np.floor)
vector("v_cvt_rpi_i32_f32", "f4", "i4", lambda a: np.floor(a + 0.5))
vector("v_cvt_off_f32_i4", "i4bits", "f4", low(lambda a: a / 16))
vector("v_cvt_pk_i16_i32", "i4 i4", "i2", low(lambda *x: np.clip(x, -32768, 32767)))
vector("v_cvt_pk_u16_u32", "u4 u4", "u2", low(lambda *x: np.clip(x, 0, 65535)))
vector("v_cvt_pkrtz_f16_f32", "f4 f4", "f2", low(lambda a, b: [a, b]))
for name, kind, limits in (("i16", "i2", (32767, -1)), ("u16", "u2", (65535, 0))):
    scaled = low(lambda *x, limits=limits: normalised(np.array(x), *limits))
    vector(f"v_cvt_norm_{name}_f16", "f2", kind, scaled)
    vector(f"v_cvt_pknorm_{name}_f16", "f2 f2", kind, scaled)
    vector(f"v_cvt_pknorm_{name}_f32", "f4 f4", kind, scaled)

for name, kinds in {
    "v_dot2_f32_f16": "f2 f2 f4",
    "v_dot2_i32_i16": "i2 i2 i4",
    "v_dot2_u32_u16": "u2 u2 u4",
    "v_dot4_i32_i8": "i1 i1 i4",
    "v_dot4_u32_u8": "u1 u1 u4",
    "v_dot8_i32_i4": "i4bits i4bits i4",
    "v_dot8_u32_u4": "u4bits u4bits u4",
    "v_dot2c_f32_f16 v0, v1, v2": "f2 f2 f4",
    "v_dot2c_i32_i16 v0, v1, v2": "i2 i2 i4",
    "v_dot4c_i32_i8 v0, v1, v2": "i1 i1 i4",
    "v_dot8c_i32_i4 v0, v1, v2": "i4bits i4bits i4",
}.items():
    vector(name, kinds, kinds[-2:], dot, "gfx90a")
vector("v_dot8_i32_iu4 v0, v1, v2, v3 neg_lo:[1,0,0]", "i4bits u4bits i4", "i4", dot, "gfx1100")

for name, function in {
    "add": np.add,
    "sub": np.subtract,
    "min": np.minimum,
    "max": np.maximum,
    "mad": lambda a, b, c: a * b + c,
}.items():
    for letter in "iu":
        sources = f"{letter}2 " * (3 if name == "mad" else 2)
        vector(f"v_pk_{name}_{letter}16", sources, f"{letter}2", function)
vector("v_pk_lshlrev_b16", "u2 u2", "u2", lambda a, b: b << (a & 15))
vector("v_pk_lshrrev_b16", "u2 u2", "u2", lambda a, b: b >> (a & 15))
vector("v_pk_ashrrev_i16", "u2 i2", "i2", lambda a, b: b >> (a & 15))
for name, function in {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}.items():
    vector(f"v_pk_{name}_f16", "f2 f2", "f2", function)
vector("v_pk_fmac_f16 v0, v1, v2", "f2 f2 f2", "f2", lambda a, b, c: a * b + c)
for name, function in {"minimum": np.minimum, "maximum": np.maximum}.items():
    vector(f"v_pk_{name}_f16", "f2 f2", "f2", function, "gfx1200")
    vector(f"v_{name}_f32", "f4 f4", "f4", function, "gfx1200")
    vector(f"v_{name}_f16 v0.l, v1.l, v2.l", "f2 f2", "f2", low(function), "gfx1200")
    of_three = lambda *x, function=function: function.reduce(x)  # noqa: E731
    vector(f"v_pk_{name}3_f16", "f2 f2 f2", "f2", of_three, "gfx950")

vector("v_max_f16", "f2 f2", "f2", low(np.maximum))
vector("v_subrev_f16", "f2 f2", "f2", low(lambda a, b: b - a))
vector("v_trunc_f16", "f2", "f2", low(np.trunc))
vector("v_fract_f16", "f2", "f2", low(lambda a: a - np.floor(a)))
vector("v_frexp_mant_f16", "f2", "f2", low(lambda a: np.frexp(a)[0]))
vector("v_frexp_exp_i16_f16", "f2", "i2", low(lambda a: np.frexp(a)[1]))
vector("v_ldexp_f16 v0, v1, 3", "f2", "f2", low(lambda a: 8 * a))
vector("v_fmamk_f16 v0, v1, 0x4200, v2", "f2 f2", "f2", low(lambda a, b: 3 * a + b))
for name in ("v_mad_f16", "v_mad_legacy_f16", "v_fma_legacy_f16", "v_mac_f16 v0, v1, v2"):
    vector(name, "f2 f2 f2", "f2", low(lambda a, b, c: a * b + c), "gfx900")
vector("v_madmk_f16 v0, v1, 0x4200, v2", "f2 f2", "f2", low(lambda a, b: 3 * a + b), "gfx900")
vector("v_madak_f16 v0, v1, v2, 0x4200", "f2 f2", "f2", low(lambda a, b: a * b + 3), "gfx900")
vector("v_madak_f32 v0, v1, v2, 0x40400000", "f4 f4", "f4", lambda a, b: a * b + 3, "gfx900")
vector(
    "v_cvt_pk_u8_f32 v0, v1, 2, v2",
    "f4 u1",
    "u1",
    lambda a, b: [*b[:2], np.rint(a[0].clip(0)), b[3]],
)
vector("v_dot2_f16_f16 v0.l, v1, v2, v3.l", "f2 f2 f2", "f2", dot, "gfx1100")
for name, function in {
    "minmax": lambda a, b, c: np.maximum(np.minimum(a, b), c),
    "maxmin": lambda a, b, c: np.minimum(np.maximum(a, b), c),
}.items():
    vector(f"v_{name}_f16 v0.l, v1.l, v2.l, v3.l", "f2 f2 f2", "f2", low(function), "gfx1100")
for name, target in (("fma", "gfx1030"), ("mad", "gfx900")):
    mixed = f"v_{name}_mixlo_f16 v0, v1, v2, v3; v_{name}_mixhi_f16 v0, v1, v3, v2"
    vector(mixed, "f4 f4 f4", "f2", low(lambda a, b, c: [a * b + c, a * c + b]), target)
vector("v_mul_legacy_f32", "f4 f4", "f4", legacy)
for name, target in {
    "v_fma_legacy_f32": "gfx1030",
    "v_fmac_legacy_f32 v0, v1, v2": "gfx1030",
    "v_mad_legacy_f32": "gfx1010",
    "v_mac_legacy_f32 v0, v1, v2": "gfx1010",
}.items():
    vector(name, "f4 f4 f4", "f4", lambda a, b, c: legacy(a, b) + c, target)


def scalar(name, sizes, function, sets_scc=False, target="gfx1030"):
    """s24 on becomes a function of s26 and s28, as Python's integers, and s30 is SCC, once 1."""
    sizes = list(map(int, sizes.split()))
    operands = (f"s[{24 + 2 * n}:{23 + 2 * n + size // 32}]" for n, size in enumerate(sizes))

    def expect(state):
        pairs = zip(state.s.view("u8")[1:].tolist(), sizes[1:], strict=False)
        value = function(*(each % (1 << size) for each, size in pairs)) % (1 << sizes[0])
        state.s.view(f"u{sizes[0] // 8}")[0] = value
        state.s[6] = value != 0 or not sets_scc

    lines = "s_cmp_eq_u32 0, 0", f"{name} {', '.join(operands)}", "s_cselect_b32 s30, 1, 0"
    SNIPPETS.add(target, "; ".join(lines), expect)


def add_mask_operation(name, bits, function):
    """EXEC is s28 before it, and is in s30 afterwards."""
    old, source, before, after = (f"s[{n}:{n + bits // 32 - 1}]" for n in (24, 26, 28, 30))
    mask, move = "exec" if bits == 64 else "exec_lo", f"s_mov_b{bits}"
    lines = f"{move} {mask}, {before}", f"{name} {old}, {source}", f"{move} {after}, {mask}"

    def expect(state):
        s = state.s.view(f"u{bits // 8}")[:: 64 // bits]
        s[3] = function(s[1], s[2])
        s[0] = s[3] if "wrexec" in name else s[2]

    target = "gfx90a" if bits == 64 else "gfx1030"
    SNIPPETS.add(target, "; ".join([*lines, f"{move} {mask}, -1"]), expect)


LOGIC = {"nand": lambda a, b: ~(a & b), "nor": lambda a, b: ~(a | b), "xnor": lambda a, b: ~(a ^ b)}
MASK_LOGIC = {"andn1": lambda a, b: ~a & b, "andn2": lambda a, b: a & ~b}
MASK_LOGIC |= {"orn1": lambda a, b: ~a | b, "orn2": lambda a, b: a | ~b, "xor": lambda a, b: a ^ b}


def add_scalars(n):
    def digits(value):
        return f"{value:0{n}b}"

    def quads(value):
        return [value >> at & 15 != 0 for at in range(0, n, 4)]

    for name, function in LOGIC.items():
        scalar(f"s_{name}_b{n}", f"{n} {n} {n}", function, True)
    for name, function in (LOGIC | MASK_LOGIC).items():
        add_mask_operation(f"s_{name}_saveexec_b{n}", n, function)
    for name in ("andn1", "andn2"):
        add_mask_operation(f"s_{name}_wrexec_b{n}", n, MASK_LOGIC[name])
    scalar(f"s_not_b{n}", f"{n} {n}", lambda a: ~a, True)
    scalar(f"s_cmov_b{n}", f"{n} {n}", lambda a: a)
    scalar(f"s_brev_b{n}", f"{n} {n}", lambda a: int(digits(a)[::-1], 2))
    scalar(f"s_bcnt0_i32_b{n}", f"32 {n}", lambda a: digits(a).count("0"), True)
    scalar(f"s_ff0_i32_b{n}", f"32 {n}", lambda a: digits(a)[::-1].find("0"))
    scalar(f"s_flbit_i32_b{n}", f"32 {n}", lambda a: digits(a).find("1"))
    signs = "s_flbit_i32" + "_i64" * (n == 64)
    scalar(signs, f"32 {n}", lambda a: digits(a).find(str(1 - (a >> n - 1))))
    scalar(f"s_bfm_b{n}", f"{n} 32 32", lambda a, b: (1 << a % n) - 1 << b % n)
    scalar(f"s_ashr_i{n}", f"{n} {n} 32", lambda a, b: signed(a, n) >> b % n, True)
    scalar(
        f"s_wqm_b{n}",
        f"{n} {n}",
        lambda a: sum(15 * q << 4 * i for i, q in enumerate(quads(a))),
        True,
    )
    scalar(
        f"s_quadmask_b{n}", f"{n} {n}", lambda a: sum(q << i for i, q in enumerate(quads(a))), True
    )


add_scalars(32)
add_scalars(64)
scalar("s_abs_i32", "32 32", lambda a: abs(signed(a, 32)), True)
scalar("s_absdiff_i32", "32 32 32", lambda a, b: abs(signed(a - b, 32)), True)
scalar("s_bfe_u64", "64 64 32", lambda a, b: a >> b % 64 & (1 << (b >> 16 & 127)) - 1, True)
scalar("s_bitreplicate_b64_b32", "64 32", lambda a: int("".join(2 * x for x in f"{a:b}"), 2))
for first, second in ("ll", "lh", "hl", "hh"):
    scalar(
        f"s_pack_{first}{second}_b32_b16",
        "32 32 32",
        lambda a, b, x=16 * (first == "h"), y=16 * (second == "h"): a >> x & 0xFFFF | b >> y << 16,
        target="gfx1100",
    )


def add_scalar_float(name, dtype, function):
    def prepare(state, random):
        state.s[:3] = np.array([0.75, -2.5, 1.25], dtype).view(f"u{dtype[1]}")

    def expect(state):
        old, a, b = state.s[:3].astype(f"u{dtype[1]}").view(dtype)
        sources = (a, b)[: function.nin] if isinstance(function, np.ufunc) else (a, b, old)
        state.s[0] = function(*sources).view(f"u{dtype[1]}")

    count = function.nin if isinstance(function, np.ufunc) else 2
    SNIPPETS.add("gfx1200", f"{name} s24, {', '.join(['s25', 's26'][:count])}", expect, prepare)


FLOATS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "fmac": lambda a, b, c: a * b + c}
FLOATS |= {"min_num": np.fmin, "max_num": np.fmax, "minimum": np.minimum, "maximum": np.maximum}
FLOATS |= {"ceil": np.ceil, "floor": np.floor, "trunc": np.trunc, "rndne": np.rint}
for name, function in FLOATS.items():
    add_scalar_float(f"s_{name}_f32", "f4", function)
    add_scalar_float(f"s_{name}_f16", "f2", function)


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_an_instruction_does_what_the_manual_says(snippet):
    SNIPPETS.check(snippet)
