"""Floating-point operations: how many an instruction makes, and how many a card could."""

import re
from collections import Counter
from functools import cache
from typing import NamedTuple

from pumice.isa.targets import Feature, Generation, Target

KINDS = {"f16": "FP16", "f32": "FP32", "f64": "FP64", "matrix": "FP16 matrix"}
_VECTOR = re.compile(
    r"v_(?:dual_)?(pk_)?([a-z2]+)(?:_legacy|_dx9_zero|_iflag|_mix|_mix..)?_b?(f\d\d)"
)
_MATRIX = re.compile(r"v_\w+?_b?f\d\d_(\d+)x(\d+)x(\d+)(?:_(\d+)b_)?(\w+)")
_OPERATIONS = {
    **dict.fromkeys(("add", "sub", "subrev", "mul"), 1),
    **dict.fromkeys(("rcp", "rsq", "sqrt", "exp", "log", "sin", "cos"), 1),
    **dict.fromkeys(("fma", "fmac", "fmaak", "fmamk", "mad", "mac", "madak", "madmk"), 2),
    **dict.fromkeys(("dot2", "dot2c", "dot2acc"), 4),
}
# Before gfx942 a name does not give its blocks. It has several if its depth is the least.
_LEAST_DEPTHS = {"f32": 1, "bf16": 2, "f16": 4, "bf16_1k": 4}
_BLOCKS = {32: 2, 16: 4, 4: 16}
# For each compute unit and clock, in the order of KINDS, from AMD's data sheets.
_RATES = {
    "gfx803": (128, 128, 8, 0),
    "gfx906": (256, 128, 64, 0),
    "gfx908": (256, 128, 64, 1024),
    "gfx90a": (256, 128, 128, 1024),
    "gfx942": (256, 256, 128, 2048),
    "gfx950": (256, 256, 128, 4096),
    "gfx(90.|10..)": (256, 128, 8, 0),
    "gfx11..": (512, 256, 4, 512),
    "gfx125.": (512, 512, 8, 16384),  # an estimate
    "gfx12..": (512, 256, 4, 1024),
}


class Flops(NamedTuple):
    per_lane: Counter[str]  # by kind
    per_wave: Counter[str]


@cache
def flops_of(name: str) -> Flops:
    """Comparisons, conversions and the steps that only scale a division count for nothing."""
    flops = Flops(Counter(), Counter())
    if matrix := _MATRIX.fullmatch(name):
        rows, columns, depth, blocks = (int(each or 1) for each in matrix.groups()[:4])
        if _LEAST_DEPTHS.get(matrix[5]) == depth and not matrix[4]:
            blocks = _BLOCKS[rows]
        blocks = 4 if name == "v_mfma_f64_4x4x4f64" else blocks
        kind = (
            inputs if (inputs := matrix[5].lstrip("_")) in KINDS and inputs != "f16" else "matrix"
        )
        flops.per_wave[kind] = 2 * rows * columns * depth * blocks
    for packed, operation, kind in _VECTOR.findall(name.replace("div_fmas", "fma")):
        count = _OPERATIONS.get(operation, 0) * (2 if packed else 1)
        flops.per_lane["f16" if operation.startswith("dot") else kind] += count
    return flops


class Peaks(NamedTuple):
    """For each second."""

    flops: dict[str, float]  # by kind
    bytes: float


def peaks_of(target: Target) -> Peaks:
    card, memory = target.model, target.model.memory
    rates = next(each for names, each in _RATES.items() if re.fullmatch(names, target.name))
    flops = {
        kind: rate * card.compute_units * card.mhz * 1e6
        for kind, rate in zip(KINDS, rates, strict=True)
        if rate
    }
    if memory.width >= 1024:
        transfers = 4.0 if Feature.CDNA3 in target.features else 2.0  # in a clock, of HBM
    elif target.is_apu:
        transfers = 8 if target.generation >= Generation.GFX10 else 3.2  # LPDDR5X, or DDR4
    else:
        transfers = 4 if target.generation is Generation.GFX8 else 16  # GDDR5, or GDDR6
    return Peaks(flops, memory.width / 8 * memory.mhz * 1e6 * transfers)
