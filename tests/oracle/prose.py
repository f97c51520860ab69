"""What the manuals say in words, and where a card or the manual itself overrules the pseudocode.

Every difference between Pumice and the pseudocode as printed is explained here.
"""

import re

from tests.oracle.values import NEAREST

_TRANSCENDENTAL = r"v_(s_)?(rcp|rsq|sqrt|exp|log|sin|cos)_"
_EXTREMUM = r"[sv]_(pk_|dual_)?(min|max|med)\w*_f(16|32|64)"

NOT_COMPARED = {
    r"v_div_(scale|fmas)_": "the pseudocode gives no correct quotient, and cards differ from it",
}

# The opcodes, and what is replaced by what.
CORRECTIONS = (
    # A lane's own registers are its operands, and a chain of assignments is two.
    ("", r"VGPR\[laneId\]\[SRC0.u32\]", "S0"),
    ("", r"VGPR\[laneId\]\[VDST.u32\]", "D0"),
    ("v_cmpx", r"(EXEC\S+) = (D0\S+) = (.*?)(;|$)", r"\2 = \3; \1 = \2;"),
    # Operands that the pseudocode names otherwise than the encoding does.
    ("s_cmpk", "S0", "D0"),
    (r"s_[a-z]+k_", r"S[01](?=\.[iu]16)", "SIMM16"),
    ("v_fmac_dx9_zero", "S2", "D0"),
    ("v_mad_.*64_", r"D1\.\w+", "VCC.u64[laneId]"),
    # Slips of type: a dword has no upper dword, a double is no half, and -0 equals +0.
    ("v_pk_mov_b32", r"\.u32\[", "["),
    ("v_div_fixup_legacy", r"tmp = (cvtToQuietNAN\(.*\))", r"tmp = 16'F(\1)"),
    (
        "v_m(in|ax)_f",
        r"(64'F\(S\d\.f\d+\)|S\d\.f64) == ([+-])0\.0",
        r"(\1 == 0.0 && sign(\1) == sign(\g<2>1.0))",
    ),
    # LLVM and Mesa both have gfx9 keep the upper half of these.
    ("v_ma(c|dak|dmk)_f16", r"16'0, tmp", "D0[31 : 16], tmp"),
    # The manuals' prose: each sum can be clamped,
    ("v_m?qsad_pk", r"= 16'B(\(.*\))", r"= \1.u16"),
    # a fraction stays below 1, and frexp is C's.
    ("v_fract", r"(D0\.f\d+) = .*", r"\g<0>; if \1 == 1.0 then D0 = below(\1) endif"),
    ("v_frexp_exp", r"exponent(\(\S+\)) - \d+ \+ 1", r"frexp_exponent\1"),
    # Recorded on a gfx1200 (amdgpu-sim): it is C's rint, with the sign of a zero.
    ("[sv]_rndne", r"(?s)(D0\S+) = floor\((S0\S+).*", r"\1 = rint(\2)"),
    # Recorded on gfx1100 and gfx1201 (rocjitsu), here and below: a NaN saturates by its sign.
    (
        "v_cvt_(flr|floor|rpi|nearest)_",
        r"f32_to_i32\(.*\)",
        r"isNAN(S0.f32) ? (sign(S0.f32) ? 0x80000000 : 0x7fffffff) : \g<0>",
    ),
    # The half is added without rounding.
    ("v_cvt_(rpi|nearest)_", r"floor\(S0.f32 \+ 0.5F\)", "nearest(S0.f32)"),
    # A quotient that is not finite has overflowed, and both extremes follow the rounding mode.
    (
        "v_div_fixup",
        r"sign_out \? -abs\((S0\S+)\) : abs\(\1\)",
        r"(abs(\1) < INF) ? (\g<0>) : extreme(\1, sign_out, 1)",
    ),
    ("v_div_fixup", r"sign_out \? -UNDERFLOW_(F\d+) : \w+", r"extreme(S0.\1, sign_out, -1)"),
    # The quotient is not flushed again.
    ("v_div_fixup", r"S0\.f(\d+)", r"\1'F(S0.b\1)"),
    # A half is rounded once.
    ("v_fma_mix[lh]", r"f32_to_f16\(fma", "(fma_to_half"),
    # A zero product is still added.
    ("v_fmac?_dx9_zero", r"D0.f32 = ([SD]\d.f32)\s", r"D0.f32 = 0.0F + \1 "),
    # A NaN is made quiet where arithmetic would.
    ("v_pack_b32", r"S\d.f16", r"(isNAN(\g<0>) && QUIETS ? cvtToQuietNAN(\g<0>) : \g<0>)"),
)


def corrected(name, text):
    for pattern, old, new in CORRECTIONS:
        if re.match(pattern, name):
            text = re.sub(old, new, text, flags=re.MULTILINE)
    return text


def apply(form, mode):
    """What is fixed, whatever MODE says."""
    name = form.name
    mode.saturates = form.clamp and not form.destination.element[0]
    if re.match(_TRANSCENDENTAL, name) or "dot" in name:
        mode.rounding = NEAREST
    if re.match(r"v_(s_)?(rcp|rsq|sqrt|exp|log)\w*_f32|v_ma[dc]\w*_f(16|32)|v_fmac?_dx9", name):
        mode.flushes = True
    if "dot" in name or "class" in name:
        mode.flushes = False


def clears_upper_half(form):
    """gfx9 has kept gfx8's way for the instructions that have no op_sel."""
    return (
        form.target == "gfx942"
        and len(form.sources) < 3
        and not re.fullmatch(r"v_((add|sub)_i16|ma\w+k_f16|mac_f16)", form.name)
    )


def tolerance(form):
    """In ULP, and in absolute terms."""
    name = form.name
    if "dot" in name:  # the cards' adders are not IEEE's, and here the numbers are small
        return 1, 2.0**-16
    if re.match(r"v_(sin|cos)", name):
        return 1, 2.0**-7 if name.endswith("16") else 2.0**-19
    if re.match(_TRANSCENDENTAL, name):
        return 1 << 29 if name.endswith("64") else 1, 0
    return 0, 0


def wants_small_numbers(form):
    return bool(re.match(r"v_(dual_)?dot\w*_b?f(16|32)|v_sin|v_cos", form.name))
