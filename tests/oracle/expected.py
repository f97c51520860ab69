"""What a form does to a wave: the pseudocode, with the manual's rules for operands around it."""

import math
import re
from dataclasses import dataclass

import numpy as np

from tests.oracle import forms, prose
from tests.oracle.language import program, variables
from tests.oracle.operations import field, with_field
from tests.oracle.values import F16, F32, FNUZ, OCP, Mode, Value

FIRST_SCALAR = 36  # a wave's scalars are s36 to s51
CASE, MODE, SCC, VCC, EXEC = 36, 37, 38, 40, 42


@dataclass
class Wave:
    v: list  # by lane, as one long number
    s: int

    def scalar(self, number, bits=32):
        return self.s >> 32 * (number - FIRST_SCALAR) & (1 << bits) - 1

    def set_scalar(self, number, bits, value):
        at = 32 * (number - FIRST_SCALAR)
        self.s = self.s & ~((1 << bits) - 1 << at) | value % (1 << bits) << at

    def read(self, operand, lane):
        size = max(operand.bits, 32)
        if operand.kind == "constant":
            return operand.constant
        if operand.kind == "v":
            return self.v[lane] >> 32 * forms.VGPRS[operand.place] & (1 << size) - 1
        return self.scalar(VCC if operand.kind == "mask" else forms.SGPRS[operand.place], size)

    def write(self, operand, lane, value):
        size = max(operand.bits, 32)
        if operand.kind == "v":
            change = self.read(operand, lane) ^ value % (1 << size)
            self.v[lane] ^= change << 32 * forms.VGPRS[operand.place]
        else:
            self.set_scalar(
                VCC if operand.kind == "mask" else forms.SGPRS[operand.place], size, value
            )


def selected(select):
    """The offset and the width of SDWA's field."""
    return (8 * select, 8) if select < 4 else (16 * (select - 4), 16) if select < 6 else (0, 32)


def _signed(bits, width, absolute, negate):
    top = 1 << width - 1
    return bits & ~(top * absolute) ^ top * negate


def _source(form, operand, bits):
    width, text = operand.element[1], form.pseudocode
    if "_mix" in form.name:
        at = 16 * operand.high if operand.upper_high else 16
        bits = _signed(bits, at + 16, operand.abs, operand.neg)
    elif form.encoding == "vop3p" and "PK2" in operand.format and "OPSEL" not in text:
        low, high = (
            bits >> width * each & (1 << width) - 1 for each in (operand.high, operand.upper_high)
        )
        bits = (
            _signed(low, width, False, operand.neg)
            | _signed(high, width, False, operand.upper_neg) << width
        )
    elif "NEG" not in text.replace("NEG_ZERO", "") and form.name != "v_pk_mov_b32":
        if operand.select < 6 and "SDWA" not in text:
            at, size = selected(operand.select)
            bits = Mode(0, OCP).integer("ui"[operand.sext], size, bits >> at).number % (1 << 32)
        bits = _signed(
            bits >> 16 * (operand.high and "OPSEL[0]" not in text),
            max(width, 16) if width != 24 else 32,
            operand.abs,
            operand.neg,
        )
    return Value("b", max(operand.bits, 32), bits, is_source=True)


def _modified(form, mode, format, bits):
    """The output modifiers, in the order and with the limits that were measured on cards."""
    value, is_gfx12 = Value(format, format.width, bits), form.target == "gfx1201"
    is_flushed = mode.flushes or not mode.field(4, format) & 2
    if form.omod and (is_gfx12 or (is_flushed and not mode.register >> 9 & 1)):
        flushing = Mode(mode.register, mode.bytes, flushes=True)
        scaled = flushing.fma(format, value.real, (2, 4, 0.5)[form.omod - 1])
        if value.is_denormal:
            scaled = mode.round(format, 0.0)
        elif abs(value.real) < 2.0 ** (2 - format.bias) and form.omod == 3:
            scaled = mode.round(format, math.copysign(0, value.real))
        value = scaled
    if form.clamp and (not math.isnan(value.real) or is_gfx12 or mode.register >> 8 & 1):
        value = value if 0 < value.real <= 1 else mode.round(format, float(value.real > 1))
    return value.bits


def result_fields(form):
    """The floats in the result before it is put in its place: a format, and their offsets."""
    format, width = form.destination.element
    if "_mix" in form.name:
        return (F32, [0]) if form.name.endswith("32") else (F16, [16 * ("hi" in form.name)])
    return format, [0, width][: 1 + ("PK2" in form.destination.format)] if format else []


def _placed(form, old, new):
    result, text = form.destination, form.pseudocode
    is_half = result.element[1] == 16 and "PK" not in result.format and "_mix" not in form.name
    is_half |= result.bits == 16 or result.format == "PK2_U8"
    if form.unused is not None:
        at, size = selected(result.select)
        part = (
            Mode(0, OCP)
            .integer("ui"[form.unused == 1], size, new % (1 << (16 if is_half else 32)))
            .number
        )
        if form.unused == 2:
            return with_field(Value("b", 32, old), at + size - 1, at, Value("b", size, part)).number
        return part << at
    if not is_half or "OPSEL" in text:
        return new
    if result.kind == "s" or prose.clears_upper_half(form):
        return new & 0xFFFF
    at = 16 * result.high
    return with_field(Value("b", 32, old), at + 15, at, Value("b", 16, new)).number


def _lane(form, wave, lane):
    """The variables after the pseudocode has run, and the result's bits."""
    register, result = wave.scalar(MODE), form.destination
    mode = Mode(register, FNUZ if form.target == "gfx942" else OCP)
    prose.apply(form, mode)
    sources = [_source(form, each, wave.read(each, lane)) for each in form.sources]
    old = wave.read(result, lane) if result else 0

    def flags(name):
        return Value(
            "u",
            4,
            sum(getattr(each, name) << each.place for each in (*form.sources, result) if each),
        )

    shift = 16 * (bool(result) and result.high and "OPSEL" not in form.pseudocode)
    names = variables(
        **{f"S{n}": each for n, each in enumerate(sources)},
        S=dict(enumerate(sources)),
        D0=Value("b", max(result.bits, 32) if result else 32, old >> shift, is_source=True),
        SIMM16=Value("b", 16, form.literal),
        SIMM32=Value("b", 32, form.literal, is_source=True),
        laneId=Value("u", 32, lane),
        SCC=Value("u", 1, wave.scalar(SCC) & 1),
        VCC=Value("b", 64, wave.scalar(VCC, form.wave_size)),
        EXEC=Value("b", 64, wave.scalar(EXEC, 64)),
        OPSEL=flags("high"),
        OPSEL_HI=flags("upper_high"),
        NEG=flags("neg"),
        SDWA_SRC0_SEL=Value("u", 3, form.sources[0].select if sources else 6),
    )
    names["EXEC_LO"] = field(names["EXEC"], 31, 0)
    names["WAVE_MODE.IEEE"] = Value("u", 1, register >> 9 & 1)
    names["QUIETS"] = Value("u", 1, register >> 9 & 1 or form.target == "gfx1201")
    if "SIMM16.f16" in form.pseudocode:
        names["SIMM16"] = names["SIMM32"]
    program(form.target, form.name)(mode, names)
    if not result or result.format == "M64":
        return names, 0
    new = Value("b", 128, names["D0"].bits if names["D0"].is_float else names["D0"].number)
    format, offsets = result_fields(form)
    for at in offsets:
        bits = _modified(form, mode, format, field(new, at + format.width - 1, at).number)
        new = with_field(new, at + format.width - 1, at, Value(format, format.width, bits))
    return names, _placed(form, old, new.number)


@np.errstate(all="ignore")
def perform(form, wave):
    """The wave afterwards."""
    after, result, text = Wave(list(wave.v), wave.s), form.destination, form.pseudocode
    if form.is_scalar or form.name.startswith("v_s_"):
        names, bits = _lane(form, wave, 0)
        if result:
            after.write(result, 0, bits)
        after.set_scalar(SCC, 32, names["SCC"].number & 1)
        after.set_scalar(EXEC, 64, names["EXEC"].number)
        return after
    masks = {"VCC": 0, "EXEC": 0, "D0": 0}
    for lane in range(form.wave_size):
        if wave.scalar(EXEC, 64) >> lane & 1:
            names, bits = _lane(form, wave, lane)
            for name in masks:
                masks[name] |= names[name].number & 1 << lane
            if result and result.kind == "v":
                after.write(result, lane, bits)
            if "swap" in form.name:
                source, at = form.sources[0], 16 * form.sources[0].high
                old = Value("b", 32, after.read(source, lane))
                after.write(
                    source, lane, with_field(old, at + source.bits - 1, at, names["S0"]).number
                )
    for name, number in (("VCC", VCC), ("EXEC", EXEC)):
        if re.search(rf"{name}\S*\[laneId\]( =|,)", text):
            after.set_scalar(number, form.wave_size, masks[name])
    if result and result.format == "M64":
        after.write(result, 0, masks["D0"])
    return after
