"""Seeded waves, whose operands are edge cases and random numbers of the right format."""

import math

from tests.oracle import prose
from tests.oracle.expected import EXEC, MODE, SCC, Wave
from tests.oracle.values import F16, F32, FNUZ, OCP, Mode

USUAL_MODE = 0x3F0
_ALL_FIELDS = 0x8003FF  # rounding, denormals, DX10_CLAMP, IEEE and FP16_OVFL


def _float(format, random):
    one, infinity, normal = format.bias << format.fraction, format.largest + 1, 1 << format.fraction
    kind = random.randrange(8)
    if kind == 0:
        size = random.choice([0, 0, infinity, infinity + 1, infinity + normal // 2])
    elif kind <= 2:
        edges = [2, normal, 2 * normal, one, one - normal, one + normal // 2, infinity - 2]
        edges += [one + each * normal for each in (7, 8, 15, 16, 23, 31, 32) if each < format.bias]
        size = random.choice(edges) + random.randrange(-1, 2)
    elif kind == 3:
        size = random.randrange(infinity)
    elif kind == 4:
        size = Mode(0xF0, OCP).round(format, random.randrange(600) / 2).bits
    else:
        size = one + random.randrange(-4 * normal, 4 * normal)
    return size | random.getrandbits(1) << format.width - 1


def _integer(width, random):
    kind, power = random.randrange(4), 1 << random.randrange(width + 1)
    if kind == 0:
        number = random.choice([0, 1 << width - 1, power]) + random.randrange(-1, 2)
    else:
        number = random.randrange(-3, 70) if kind == 1 else random.getrandbits(width)
    return number % (1 << width)


def _operand(form, operand, random):
    """Enough numbers side by side to fill it."""
    format, width = operand.element
    if "_mix" in form.name:
        format = F16 if operand.upper_high and operand.place < 3 else F32
        width = format.width
    name = operand.format.split("_")[-1].lower()
    small = format or (FNUZ if form.target == "gfx942" else OCP).get(name)
    width = 32 if width == 24 else width

    def one():
        if small and prose.wants_small_numbers(form):
            number = random.randrange(-8, 9) / 2 if "dot" in form.name else random.uniform(-1, 1)
            return Mode(0xF0, OCP).round(small, number).bits
        return _float(format, random) if format else _integer(width, random)

    return sum(one() << width * n for n in range(math.ceil(max(operand.bits, 32) / width)))


def wave_for(form, random, is_first):
    """The first has every lane and the usual MODE, and the others a few lanes and any MODE."""
    lanes = form.wave_size
    wave = Wave([random.getrandbits(512) for _ in range(lanes)], random.getrandbits(512))
    active = (1 << lanes) - 1
    if not is_first:
        active = sum(1 << each for each in random.sample(range(lanes), 10))
    if form.is_scalar:
        active = _integer(64, random)
    wave.set_scalar(EXEC, 64, active)
    wave.set_scalar(MODE, 32, USUAL_MODE if is_first else random.getrandbits(32) & _ALL_FIELDS)
    wave.set_scalar(SCC, 32, random.getrandbits(1))
    operands = [
        each for each in (form.destination, *form.sources) if each and each.kind in ("v", "s")
    ]
    for lane in [0] if form.is_scalar else [n for n in range(lanes) if active >> n & 1]:
        values = [_operand(form, each, random) for each in operands]
        if values and random.random() < 0.1:  # ties
            values = (
                values[-1:] * len(values)
                if len({e.format for e in operands[1:]}) == 1
                and not prose.wants_small_numbers(form)
                else values
            )
        for operand, value in zip(operands, values, strict=True):
            wave.write(operand, lane, value)
    return wave
