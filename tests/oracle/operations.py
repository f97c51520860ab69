"""The pseudocode's operators, and the functions that the manuals use without defining them."""

import math
import operator
import re
from fractions import Fraction

import numpy as np

from tests.oracle.values import BF16, F16, F32, F64, FLOATS, NEAREST, OCP, Value, truth

_INTEGER = {"+": operator.add, "-": operator.sub, "*": operator.mul, "%": operator.mod}
_INTEGER |= {"&": operator.and_, "|": operator.or_, "^": operator.xor, "/": operator.floordiv}
_INTEGER |= {"<<": operator.lshift, ">>": operator.rshift}
_RELATIONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
_RELATIONS |= {">": operator.gt, ">=": operator.ge, "<>": lambda a, b: a < b or a > b}


def real(number):
    return Value("real", 64, number)


def type_of(mode, name):
    """The kind and the width of "u32", "f16" or "fp8"."""
    format = mode.bytes.get(name) or {"bf16": BF16}.get(name)
    if format:
        return format, format.width
    width = int(name[1:])
    return FLOATS[width] if name[0] == "f" else name[0], width


def view(mode, value, name):
    return mode.view(value, *type_of(mode, name))


def _overflow(result):
    """FP16_OVFL saturates any infinity that comes of finite numbers."""
    return Fraction(2) ** 3000 * (-1) ** (result < 0) if math.isinf(result) else result


def binary(mode, op, a, b):
    if op in _RELATIONS:
        return truth(_RELATIONS[op](a.real, b.real))
    if op == "**":
        return real(Fraction(a.real) ** min(max(b.number, -3000), 3000))
    formats = [each.kind for each in (a, b) if each.is_float]
    if not formats and "real" not in (a.kind, b.kind):
        kind = "i" if a.kind == "i" else "u"
        return Value(kind, max(a.width, b.width), _INTEGER[op](a.number, b.number))
    x, y = a.real, b.real
    if op == "/":
        quotient = float(np.float64(x) / y)
        is_finite = x and y and math.isfinite(x) and math.isfinite(y)
        exact = Fraction(x) / Fraction(y) if is_finite else _overflow(quotient)
        exact = exact if math.isfinite(x) else quotient
        return mode.round(formats[0], exact) if formats else real(quotient)
    if not formats:
        return real(_INTEGER[op](x, y))
    format = max(formats, key=lambda each: each.width)
    return mode.fma(format, *{"+": (x, 1, y), "-": (x, 1, -y), "*": (x, y)}[op])


def unary(op, a):
    if op == "!":
        return truth(not a.number)
    if op == "-" and a.is_float:
        return a.with_sign(not a.sign)
    return Value(
        a.kind, a.width, {"+": operator.pos, "-": operator.neg, "~": operator.inv}[op](a.number)
    )


def cast(mode, name, value):
    kind, width = type_of(mode, name)
    if isinstance(kind, str) or value.kind == "real":
        return (
            value
            if value.kind == "real"
            else mode.view(value._replace(is_source=True), kind, width)
        )
    if not value.is_float or value.kind is kind:
        return Value(kind, width, value.number)
    if math.isnan(value.real) and kind.specials == value.kind.specials:  # it may still signal
        payload = value.number % (1 << value.kind.fraction) << kind.fraction >> value.kind.fraction
        return Value(kind, width, kind.largest + 1 | payload).with_sign(value.sign)
    return mode.round(kind, value.real)


def field(value, high, low):
    if high < low:  # the bits in reverse
        return concatenate(*(field(value, n, n) for n in range(high, low + 1)))
    width = high - low + 1
    return Value("b", width, value.number >> low & (1 << width) - 1, value.is_source)


def with_field(whole, high, low, part):
    mask = (1 << high - low + 1) - 1 << low
    return Value(
        "b",
        max(whole.width, high + 1),
        whole.bits & ~mask | part.number << low & mask,
        whole.is_source,
    )


def stored(mode, whole, name, value):
    """`whole`, after an assignment to its view of that type."""
    kind, width = type_of(mode, name)
    part = mode.view(value, kind, width)
    return part if width >= whole.width else with_field(whole, width - 1, 0, part)


def concatenate(*parts):
    number = 0
    for part in parts:
        number = number << part.width | part.bits
    return Value("b", sum(part.width for part in parts), number)


def _exponent(mode, x):
    return Value("i", 32, x.number >> x.kind.fraction & (1 << x.kind.exponent) - 1)


def _host(function):
    """In doubles."""

    def compute(mode, *args):
        (format,) = {each.kind for each in args if each.is_float}
        result = float(function(*(np.float64(each.real) for each in args)))
        is_finite = all(math.isfinite(each.real) for each in args)
        return mode.round(format, _overflow(result) if is_finite else result)

    return compute


def _in_turns(function):
    """The pseudocode rounds its argument, a multiple of 2 pi, so that it holds for small ones."""
    return lambda mode, x: real(function(x.real) if math.isfinite(x.real) else math.nan)


def _is_quiet(x):
    return x.number >> x.kind.fraction - 1 & 1


def _to_integer(mode, x, name, scale=1, direction=None):
    kind, width = type_of(mode, name)
    low = -(1 << width - 1) * (kind == "i")
    high = low + (1 << width) - 1
    number = min(max(x.real * scale, low + (scale > 1 and kind == "i")), high)
    if math.isnan(number):
        return Value(kind, width, 0)
    if direction is None:
        return Value(kind, width, int(number))
    return Value(kind, width, mode.whole(abs(number), number < 0, direction) * (-1) ** (number < 0))


FUNCTIONS = {
    "fma": lambda mode, a, b, c: mode.fma(a.kind, a.real, b.real, c.real),
    "abs": lambda mode, x: x.with_sign(0) if x.is_float else x._replace(number=abs(x.number)),
    "sign": lambda mode, x: truth(x.sign),
    "signext": lambda mode, x: Value("i", 64, x.bits - (x.sign << x.width)),
    "signext_from_bit": lambda mode, x, n: (
        mode.integer("i", min(n.number, x.width), x.number) if n.number else x
    ),
    "exponent": _exponent,
    "mantissa": lambda mode, x: mode.round(x.kind, math.frexp(x.real)[0]),
    "isNAN": lambda mode, x: truth(math.isnan(x.real)),
    "isQuietNAN": lambda mode, x: truth(math.isnan(x.real) and _is_quiet(x)),
    "isSignalNAN": lambda mode, x: truth(math.isnan(x.real) and not _is_quiet(x)),
    "cvtToQuietNAN": lambda mode, x: x._replace(number=x.number | 1 << x.kind.fraction - 1),
    "isEven": lambda mode, x: truth(math.isfinite(x.real) and x.real % 2 == 0),
    "bitCount": lambda mode, x: Value("u", 32, x.bits.bit_count()),
    "floor": _host(np.floor),
    "trunc": _host(np.trunc),
    "fract": lambda mode, x: real(x.real % 1 if math.isfinite(x.real) else math.nan),
    "sqrt": _host(np.sqrt),
    "log2": _host(np.log2),
    "pow": _host(np.power),
    "sin": _in_turns(math.sin),
    "cos": _in_turns(math.cos),
    "f32_to_u8": lambda mode, x: _to_integer(mode, x, "u8", direction=mode.direction(F32)),
    # These serve the corrections.
    "fma_to_half": lambda mode, a, b, c: mode.fma(F16, a.real, b.real, c.real),
    "rint": _host(np.rint),
    "nearest": lambda mode, x: (
        mode.round(F64, math.floor(Fraction(x.real) + Fraction(1, 2)))
        if math.isfinite(x.real)
        else x
    ),
    "below": lambda mode, x: x._replace(number=x.number - 1),
    "frexp_exponent": lambda mode, x: Value("i", 32, math.frexp(x.real)[1]),
    "extreme": lambda mode, x, sign, side: mode.round(
        x.kind, (-1) ** sign.number * Fraction(2) ** (3000 * side.number)
    ),
}
for source in ("f16", "f32"):
    for name, result, scale in (("snorm", "i16", 32767), ("unorm", "u16", 65535)):
        FUNCTIONS[f"{source}_to_{name}"] = lambda mode, x, result=result, scale=scale: _to_integer(
            mode, x, result, scale, NEAREST
        )


def function(name):
    """Or None, if it is not one of these."""
    match = re.fullmatch(r"(?:v_cvt_(\w\d+)_f32|[a-z]+\d+_to_([a-z]+\d+))", name)
    if name in FUNCTIONS or not match:
        return FUNCTIONS.get(name)
    result = match[1] or match[2]

    def convert(mode, x):
        kind, _ = type_of(mode, result)
        if kind in OCP.values() and math.isnan(x.real):  # recorded on a gfx1201 (rocjitsu)
            return mode.round(kind, x.real).with_sign(1)
        if not isinstance(kind, str):
            return mode.round(kind, x.real)
        return _to_integer(mode, x, result)

    return convert


CONSTANTS = {"INF": real(math.inf), "NAN": real(math.nan), "PI": real(math.pi)}
CONSTANTS |= {"MAX_FLOAT_F32": Value(F32, 32, F32.largest)}
CONSTANTS |= {f"OVERFLOW_F{each.width}": real(math.inf) for each in (F32, F64)}
CONSTANTS |= {f"UNDERFLOW_F{each.width}": real(0.0) for each in (F32, F64)}
CONSTANTS |= {"ROUND_NEAREST_EVEN": Value("u", 2, 0), "ROUND_TOWARD_ZERO": Value("u", 2, 3)}
CONSTANTS |= {
    name: Value("u", 3, n)
    for n, name in enumerate(("BYTE0", "BYTE1", "BYTE2", "BYTE3", "WORD0", "WORD1"))
}
