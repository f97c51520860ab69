"""Floating point on SGPRs: the vector instructions' meanings, under other names."""

from pumice.isa.instruction import Slot
from pumice.semantics.instructions import convert as convert  # these define what is renamed here
from pumice.semantics.instructions import floating as floating
from pumice.semantics.instructions import transcendental as transcendental
from pumice.semantics.operands import Operands
from pumice.semantics.registry import MEANINGS, define, instruction
from pumice.semantics.values import F16, F32

_ARITHMETIC = "ceil floor trunc rndne add sub mul min max minimum maximum fmac fmaak fmamk"
_CONVERSIONS = "f32_i32 f32_u32 i32_f32 u32_f32 f16_f32 f32_f16 pkrtz_f16_f32"

for t in (F16, F32):
    for name in _ARITHMETIC.split():
        define(f"s_{name}_{t.name}", MEANINGS[f"v_{name}_{t.name}"])
    for name in ("exp", "log", "rcp", "rsq", "sqrt"):
        define(f"v_s_{name}_{t.name}", MEANINGS[f"v_{name}_{t.name}"])
for name in _CONVERSIONS.split():
    define(f"s_cvt_{name}", MEANINGS[f"v_cvt_{name}"])


@instruction("s_cvt_hi_f32_f16")
def _upper_half(wave: Operands) -> None:
    wave.write(wave.decode(wave.fetch(Slot.SRC0) >> 16, F16, False, False), F32)
