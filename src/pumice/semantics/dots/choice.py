"""Which adder an instruction has on each target."""

import math
from dataclasses import dataclass
from functools import reduce

from pumice.isa.targets import Feature, Generation, Target
from pumice.semantics.dots import approximations as fast
from pumice.semantics.dots import models
from pumice.semantics.dots.models import Adder, Factors
from pumice.semantics.minifloats import minifloat
from pumice.semantics.mode import from_half, to_half
from pumice.semantics.operands import Operands
from pumice.semantics.values import F16, F32, Value, select

_LONGEST_STEP = 8  # of those where the length changes nothing but the speed
_LONG_PRODUCTS = ("f16", "xf32")  # of 22 bits
Sources = tuple[str, str]


def cdna_version(target: Target) -> int:
    """Or 1, for any other gfx9."""
    features = (Feature.CDNA2, Feature.CDNA3, Feature.OCP_FP8)
    return 1 + sum(each in target.features for each in features)


def _least(target: Target, sources: Sources) -> tuple[float, float]:
    a, b = (minifloat(target, "bf16" if each == "xf32" else each).least for each in sources)
    return a, b


def matrix_adder(wave: Operands, result: str, sources: Sources, depth: int) -> Adder:
    """`depth` is the number of products, in which a sparse matrix's zeros do not count."""
    target, name, is_exact = wave.target, wave.form.name, wave.is_exact
    if sources[0] in ("f32", "f64") or result == "i32":
        return Adder(min(depth, _LONGEST_STEP))
    if target.generation >= Generation.GFX125:  # of which no model has been published
        block = 16 if "scale16" in name else 32
        return fast.Scaled(block + 1) if "scale" in name else fast.Grouped(_LONGEST_STEP)
    if target.generation >= Generation.GFX11:
        return _rdna(target, result, sources, is_exact)
    version, source, least = cdna_version(target), sources[0], _least(target, sources)
    if version <= 2:
        length = min(depth, 2 if name.endswith("bf16") else 4)
        if version == 1:
            return (models.Cdna1 if is_exact else fast.NearlyExact)(length)
        return (models.Cdna2 if is_exact else fast.Paired)(length)
    is_narrow = source not in ("f16", "bf16", "xf32")
    if is_narrow and version == 4:  # whose 13 bits nothing quicker imitates
        length = 16 if any(each.endswith("8") for each in sources) else 32
        is_scaled = "scale" in name
        return models.Cdna4Narrow(length + is_scaled, least, True, is_scaled)
    length = min(depth, 16 if is_narrow else 4 if source == "xf32" else 8)
    if is_exact:
        return (models.Cdna3 if version == 3 else models.Cdna4)(length, least, is_narrow)
    return (fast.Wide if source in _LONG_PRODUCTS else fast.Grouped)(length)


def _rdna(target: Target, result: str, sources: Sources, is_exact: bool, length: int = 0) -> Adder:
    is_gfx11, is_8_bit = target.generation is Generation.GFX11, sources[0].endswith("8")
    length = length or (2 if is_gfx11 else 8 if is_8_bit else 4)
    least, format = _least(target, sources), F16 if result == "f16" else F32
    if is_exact and is_gfx11:
        return models.Rdna3(length, least, format)
    if is_exact:
        return models.Rdna4(length, least, format, is_8_bit)
    if result == "f32" and is_gfx11:
        return (fast.Rdna3Half if sources[0] == "f16" else fast.Rdna3Bfloat)(fast.IN_WMMA)
    return (fast.Rdna4Half if (result, sources[0]) == ("f32", "f16") else fast.Grouped)(length)


def dot_adder(target: Target, result: str, sources: Sources, length: int) -> Adder:
    """A dot instruction follows a model, wherever one has been published."""
    if target.generation >= Generation.GFX11:
        return _rdna(target, result, sources, True, length)
    version = cdna_version(target) if target.generation is Generation.GFX9 else 1
    if version == 4:
        return models.Cdna4(length, _least(target, sources), False)
    return (models.Cdna2 if version == 2 else fast.Grouped)(length)


@dataclass(frozen=True)
class Narrowed:
    """With a 16-bit result, every step is rounded to that. To bf16, toward zero."""

    adder: "Step"
    result: str
    saturates: bool = False

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        wide = self.adder(a, b, c)
        if self.result == "bf16":
            return (wide.bits & 0xFFFF0000).view(F32)
        half = to_half(wide)
        if self.saturates:
            half = select((half & 0x7FFF).eq(0x7C00) & (abs(wide) < math.inf), half - 1, half)
        return from_half(half)


@dataclass(frozen=True)
class Sparse:
    """Each four of A's factors are the two that were kept, and then which of B's they go with."""

    adder: "Step"

    def __call__(self, a: Factors, b: Factors, c: Value) -> Value:
        def partner(n: int) -> Value:
            first = n - n % 4
            return reduce(
                lambda rest, k: select(a[n + 2].eq(k), b[first + k], rest), range(1, 4), b[first]
            )

        kept = [n for n in range(len(a)) if n % 4 < 2]
        return self.adder([a[n] for n in kept], [*map(partner, kept)], c)


Step = Adder | Narrowed | Sparse
