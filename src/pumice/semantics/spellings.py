"""The name under which an instruction's meaning is filed, whatever its generation calls it."""

import re
from collections.abc import Callable

from pumice.isa.targets import Generation

_Rules = tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...]

_ACCESS = "^((?:flat|global|scratch|buffer|s|s_buffer)_(?:load|store)_)"
_SHORT = {"u8": "ubyte", "i8": "sbyte", "u16": "ushort", "i16": "sshort"}
_SHORT |= {"b8": "byte", "b16": "short"}
_EXTREMA = {"min_i": "smin", "max_i": "smax", "min_u": "umin", "max_u": "umax"}


def _dwords(match: re.Match[str]) -> str:
    count = int(match[2]) // 32
    return f"{match[1]}dword{f'x{count}' * (count > 1)}"


def _atomic(match: re.Match[str]) -> str:
    name = _EXTREMA.get(f"{match[1]}_{match[2]}", match[1])
    return f"_atomic_{name}{'_x2' * (match[3] == '64')}"


# On gfx8 these all have a carry, and gfx9 gave their names to instructions without one.
_GFX8: _Rules = ((r"^v_(addc?|subb?|subb?rev)_u32", r"v_\1_co_u32"),)
_FROM_GFX11: _Rules = (
    (r"^v_dual_", "v_"),
    (r"_not([01])_", lambda match: f"n{int(match[1]) + 1}_"),
    (r"^s_ctz_", "s_ff1_"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_cls_", "s_flbit_"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_cls_i32", "v_ffbh_i32"),
    (r"^v_cvt_floor_", "v_cvt_flr_"),
    (r"^v_cvt_nearest_", "v_cvt_rpi_"),
    (r"_cvt_pk_(rtz|norm)", r"_cvt_pk\1"),
    (r"^v_dot2acc", "v_dot2c"),
    (r"_dx9_zero_", "_legacy_"),
    (r"^(v_cmpx?)_t_f", r"\1_tru_f"),
    (r"^s_add_co_ci_", "s_addc_"),
    (r"^s_sub_co_ci_", "s_subb_"),
    (r"^(s_\w+|v_mad)_co_", r"\1_"),
    (r"_num_", "_"),
    (r"^ds_load", "ds_read"),
    (r"^ds_storexchg", "ds_wrxchg"),
    (r"^ds_store", "ds_write"),
    (r"_2addr(_stride64)?", lambda match: "2st64" if match[1] else "2"),
    (r"^ds_cmpstore", "ds_cmpst"),
    (r"_sub_clamp", "_csub"),
    (r"(?<!^ds)_atomic_(\w+)_([biu])(32|64|int|nt)$", _atomic),
    (r"_atomic_(\w+)_flt$", r"_atomic_f\1"),
    (r"_atomic_cmpswap_f32", "_atomic_fcmpswap"),
    (rf"{_ACCESS}addtid_b32", r"\1dword_addtid"),
    (rf"{_ACCESS}(d16(?:_hi)?)_([biu]\d+)$", r"\1\3_\2"),
    (rf"{_ACCESS}b(\d\d\d|32|64|96)$", _dwords),
    (rf"{_ACCESS}([biu](?:8|16))", lambda match: match[1] + _SHORT[match[2]]),
    (r"_d16(_hi)?_format_", r"_format_d16\1_"),
)
_GFX125: _Rules = (
    (r"^s_(get|set|swap)_pc_i64", r"s_\1pc_b64"),
    (r"^s_call_i64", "s_call_b64"),
    (r"^s_(get_)?barrier_(init|join|leave|state)", r"s_\1named_barrier_\2"),
    (r"^cluster_load_", "global_load_"),  # each workgroup that shares in one asks for it too
    *_FROM_GFX11,
)
_RULES = {
    Generation.GFX8: _GFX8,
    Generation.GFX11: _FROM_GFX11,
    Generation.GFX12: _FROM_GFX11,
    Generation.GFX125: _GFX125,
}


def spelling(generation: Generation, name: str) -> str:
    for pattern, replacement in _RULES.get(generation, ()):
        name = re.sub(pattern, replacement, name)
    return name
