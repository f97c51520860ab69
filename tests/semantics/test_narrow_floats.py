"""Conversions of narrow floats, against ml_dtypes."""

import re
from functools import partial

import ml_dtypes
import numpy as np
import pytest

from pumice.isa.opcodes import opcode_table
from tests.semantics.snippets import Snippets

SNIPPETS = Snippets()
OCP = {"fp8": "float8_e4m3fn", "bf8": "float8_e5m2", "fp6": "float6_e2m3fn", "bf6": "float6_e3m2fn"}
OCP |= {"fp4": "float4_e2m1fn", "bf16": "bfloat16"}
FNUZ = {"fp8": "float8_e4m3fnuz", "bf8": "float8_e5m2fnuz"}
COUNTS = {"pk": 2, "pk8": 8, "pk16": 16, "pk32": 32, "2xpk16": 32}
RESULT, FIRST, SECOND, RANDOM, SCALE = 32, 0, 16, 62, 63


def dtype_of(target, name):
    names = OCP | FNUZ if target == "gfx942" else OCP
    return getattr(ml_dtypes, names[name]) if name in names else np.dtype(f"f{int(name[1:]) // 8}")


def width(name):
    return int(name.lstrip("bfp"))


def values_in(state, target, first, name, count):
    dtype = np.dtype(dtype_of(target, name))
    return state.fields(first, width(name), count).astype(f"u{dtype.itemsize}").view(dtype)


def add(target, opcode, result, source):
    how = opcode.name.split("_")
    count = next((COUNTS[each] for each in how if each in COUNTS), 1)
    is_split = source == "f32" and count in (2, 32) and ("sr" not in how or width(result) == 16)
    to, of = np.dtype(dtype_of(target, result)), np.dtype(dtype_of(target, source))
    is_narrowing = width(result) < width(source)
    # A result of 32 registers changes places with the source.
    at = 0 if count * width(result) > 900 else RESULT
    first = 32 if at == 0 else FIRST

    def prepare(state, random):
        """Zeros, and magnitudes from below the narrower format's least up to near its most."""
        info = ml_dtypes.finfo(to if is_narrowing else of)
        low, high = np.log2(float(info.smallest_subnormal)) - 2, min(np.log2(float(info.max)), 15)
        shape = count, len(state.lane)
        values = 2 ** random.uniform(max(low, -130), high - 3, shape) * random.choice(
            [-1, 1], shape
        )
        values[:, :2] *= 0
        bits = values.astype(of).view(f"u{of.itemsize}")
        for register, part in (
            ((first, bits[::2]), (SECOND, bits[1::2])) if is_split else ((first, bits),)
        ):
            state.set_fields(register, width(source), part)
        state.v[SCALE] = random.integers(125, 130, shape[1]) << 23 | random.integers(
            1 << 23, size=shape[1]
        )
        state.v[RANDOM] = 0  # which always rounds toward zero

    def expect(state):
        values = values_in(state, target, first, source, count >> is_split).astype("f8")
        if is_split:
            others = values_in(state, target, SECOND, source, count // 2)
            values = np.stack([values, others], 1).reshape(count, -1)
        if "scalef32" in how:
            values *= 2.0 ** (
                ((state.v[SCALE] >> 23).astype(int) - 127) * (-1 if is_narrowing else 1)
            )
        rounded = values.astype("f4").astype(to)
        bits = rounded.view(f"u{to.itemsize}")
        if "sr" in how:
            bits = bits - (abs(rounded.astype("f8")) > abs(values))
            bits = np.where((bits == 0x80) & (target == "gfx942"), 0, bits)
        state.set_fields(at, width(result), bits)

    def registers(number, bits):
        if bits == 16:
            return f"v{number}.l"
        return f"v{number}" if bits == 32 else f"v[{number}:{number + bits // 32 - 1}]"

    numbers = [at, first, *[SECOND] * is_split, *[RANDOM] * ("sr" in how), SCALE]
    operands = (registers(n, bits) for n, (_, bits) in zip(numbers, opcode.operands, strict=False))
    SNIPPETS.add(target, f"{opcode.name} {', '.join(operands)}", expect, prepare)


for target in ("gfx942", "gfx950", "gfx1200", "gfx1250"):
    for name, opcode in {each.name: each for each in opcode_table(target).values()}.items():
        match = re.fullmatch(r"v_cvt_(?:\w+_)?(b?f16|f32|[bf][fp]\d)_(b?f16|f32|[bf][fp]\d)", name)
        if target == "gfx1250" and re.search("_scale_|bf[68]|pk(8|16)_fp._f16", name):
            continue  # the first are below, and the others differ only in a format
        if match and (set(match.groups()) - {"f16", "f32"} or re.search("_(pk|sr)_f16", name)):
            add(target, opcode, *match.groups())


def add_scaled(result, source, selector, lanes, lower, upper):
    """The scales are in the 16 lanes from `lanes` on, in one byte for each half of the wave."""
    count = 16 if width(source) == 6 else 8

    def prepare(state, random):
        codes = random.integers(1 << width(source), size=(count, 32))
        state.set_fields(FIRST, width(source), codes & ~4 if width(source) == 8 else codes)
        state.set_fields(SCALE, 8, random.integers(125, 130, (4, 32)))

    def expect(state):
        scales = state.fields(SCALE, 8, 4)[[lower, upper], lanes : lanes + 16].ravel()
        values = values_in(state, "gfx1250", FIRST, source, count).astype("f8")
        scaled = (values * 2.0 ** (scales - 127.0)).astype(dtype_of("gfx1250", result))
        state.set_fields(RESULT, width(result), scaled.view(f"u{scaled.itemsize}"))

    def registers(first, name):
        last = first + count * width(name) // 32 - 1
        return f"v[{first}:{last}]" if last > first else f"v{first}"

    operands = f"{registers(RESULT, result)}, {registers(FIRST, source)}, v{SCALE}"
    assembly = f"v_cvt_scale_pk{count}_{result}_{source} {operands} scale_sel:{selector}"
    SNIPPETS.add("gfx1250", assembly, expect, prepare)


# Tables 36 and 37 of the CDNA 5 manual.
add_scaled("f32", "fp4", 0, 0, 0, 1)
add_scaled("bf16", "fp4", 1, 16, 0, 1)
add_scaled("f16", "fp6", 2, 0, 2, 3)
add_scaled("f32", "bf6", 4, 0, 0, 2)
add_scaled("f16", "fp4", 7, 16, 1, 3)
add_scaled("f32", "fp8", 1, 16, 0, 0)
add_scaled("f16", "fp8", 4, 0, 1, 1)
add_scaled("bf16", "fp8", 8, 0, 0, 1)


def nearly_halfway(state, random):
    state.v[:2] = np.float32(1 + 3 / 1024).view("u4")


@SNIPPETS.of("gfx1250", "v_cvt_sr_pk_bf16_f32 v3, v0, v1, v2", nearly_halfway)
def _(state):
    low, high = state.v[0] + (state.v[2] & 0xFFFF), state.v[1] + (state.v[2] >> 16)
    state.v[3] = low >> 16 | high & 0xFFFF0000


def every_byte(state, random):
    state.v[:8] = (np.arange(8)[:, None] * 32 + state.lane % 32) * 0x01010101 ^ 0x11223300


def byte_to_float(state, target, name, byte):
    values = (state.v[:8] >> 8 * byte).astype("u1").view(dtype_of(target, name)).astype("f4")
    state.v[8:16] = np.where(np.isnan(values), 0, values).view("u4")


for name in ("fp8", "bf8"):
    for target, byte, form in (
        ("gfx942", 2, "_sdwa v{}, v{} src0_sel:BYTE_2"),
        ("gfx1200", 1, "_e64 v{}, v{} byte_sel:1"),
        ("gfx1200", 2, "_e64 v{}, v{} byte_sel:2"),
    ):
        vcc = "vcc" if target == "gfx942" else "vcc_lo"
        lines = (
            f"v_cvt_f32_{name}{form.format(8 + n, n)}; v_cmp_o_f32 {vcc}, v{8 + n}, v{8 + n}; "
            f"v_cndmask_b32 v{8 + n}, 0, v{8 + n}, {vcc}"
            for n in range(8)
        )
        expect = partial(byte_to_float, target=target, name=name, byte=byte)
        SNIPPETS.add(target, "; ".join(lines), expect, every_byte)


def extremes(state, random):
    state.v[0, :8] = np.array([1e9, -1e9, np.inf, 0.0, -0.0, 239, 465, -1e-9], "f4").view("u4")
    state.v[0, 8:] = state.v[1] = 0


def to_high_word(state, target, name, saturates):
    dtype, values = dtype_of(target, name), state.v[0].view("f4")
    largest = float(ml_dtypes.finfo(dtype).max)
    if saturates:
        values = np.where(np.isinf(values), values, values.clip(-largest, largest))
    state.v[2] = state.v[2] & 0xFFFF | values.astype(dtype).view("u1").astype("u4") << 16


for target in ("gfx942", "gfx950"):
    for name in ("fp8", "bf8"):
        for saturates in (0, 1):
            assembly = (
                f"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), {saturates}; "
                f"v_cvt_pk_{name}_f32 v2, v0, v1 op_sel:[0,0,1]"
            )
            expect = partial(to_high_word, target=target, name=name, saturates=saturates)
            SNIPPETS.add(target, assembly, expect, extremes)


def a_quarter_up(state, random):
    state.v[0] = np.float32(1 + 1 / 32).view("u4")


@SNIPPETS.of("gfx942", "v_cvt_sr_fp8_f32 v2, v0, v1 op_sel:[0,0,1,1]", a_quarter_up)
def _(state):
    state.v[2] = state.v[2] & 0xFFFFFF | (0x40 + (state.v[1] >= 3 << 30)) << 24


@pytest.mark.parametrize("snippet", SNIPPETS.parameters())
def test_a_conversion_matches_ml_dtypes(snippet):
    SNIPPETS.check(snippet)
