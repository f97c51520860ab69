"""How LLVM's assembly language writes registers, constants and packed immediates."""

import struct

from pumice.isa.instruction import AGPR0, EXEC, FLAT_SCRATCH, M0, VCC, Kind, Shuffle, signed
from pumice.isa.targets import Generation, Target

_XNACK_MASK = 104
_SPECIAL_SOURCES = {239: "src_pops_exiting_wave_id", 254: "src_lds_direct"}
_INVERSE_2PI = 0x3E22F983
_HARDWARE_REGISTERS = {
    Generation.GFX8: "- MODE STATUS TRAPSTS HW_ID GPR_ALLOC LDS_ALLOC IB_STS",
    Generation.GFX9: "- MODE STATUS TRAPSTS HW_ID GPR_ALLOC LDS_ALLOC IB_STS - - - - - - - "
    "SH_MEM_BASES TBA_LO TBA_HI TMA_LO TMA_HI",
    Generation.GFX10: "- MODE STATUS TRAPSTS - GPR_ALLOC LDS_ALLOC IB_STS - - - - - - - "
    "SH_MEM_BASES TBA_LO TBA_HI TMA_LO TMA_HI FLAT_SCR_LO FLAT_SCR_HI - HW_ID1 HW_ID2",
    Generation.GFX11: "- MODE STATUS TRAPSTS - GPR_ALLOC LDS_ALLOC IB_STS - - - - - - - "
    "SH_MEM_BASES - - - - FLAT_SCR_LO FLAT_SCR_HI - HW_ID1 HW_ID2 - - - - SHADER_CYCLES",
    Generation.GFX12: "- WAVE_MODE WAVE_STATUS",
    Generation.GFX125: "- WAVE_MODE WAVE_STATUS",
}
_RETURNING_MESSAGES = (
    "GET_DOORBELL",
    "GET_DDID",
    "GET_TMA",
    "GET_REALTIME",
    "SAVE_WAVE",
    "GET_TBA",
)
_DELAYS = (
    *("NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4", "TRANS32_DEP_1"),
    *("TRANS32_DEP_2", "TRANS32_DEP_3", "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2"),
    "SALU_CYCLE_3",
)
_SKIPS = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")
# A counter's name, its lowest bit and its width.
_DEPENDENCIES = (
    *(("hold_cnt", 7, 1), ("sa_sdst", 0, 1), ("va_vdst", 12, 4), ("va_sdst", 9, 3)),
    *(("va_ssrc", 8, 1), ("va_vcc", 1, 1), ("vm_vsrc", 2, 3)),
)


def _span(prefix: str, first: int, count: int) -> str:
    return f"{prefix}{first}" if count == 1 else f"{prefix}[{first}:{first + count - 1}]"


def _scalar_register(generation: Generation, number: int, count: int) -> str:
    pairs = {VCC: "vcc", EXEC: "exec"}
    if generation < Generation.GFX10:
        pairs |= {FLAT_SCRATCH: "flat_scratch", _XNACK_MASK: "xnack_mask"}
    if generation < Generation.GFX9:
        pairs |= {108: "tba", 110: "tma"}
    if name := pairs.get(number & ~1):
        return name if count > 1 else name + ("_lo", "_hi")[number & 1]
    first_trap_register = 108 if generation >= Generation.GFX9 else 112
    if number >= first_trap_register:
        return "m0" if number == M0 else _span("ttmp", number - first_trap_register, count)
    return _span("s", number, count)


def operand(generation: Generation, kind: Kind, number: int, bits: int) -> str:
    count = max(1, bits // 32)
    match kind:
        case Kind.VGPR:
            return _span("a" if number >= AGPR0 else "v", number % AGPR0, count)
        case Kind.SGPR:
            return _scalar_register(generation, number, count)
        case Kind.NONE:
            return "null"
        case Kind.INTEGER:
            return str(signed(number, 32))
        case Kind.FLOAT if number == _INVERSE_2PI:
            return "0.15915494309189532" if bits == 64 else "0.15915494"
        case Kind.FLOAT:
            return str(struct.unpack("<f", struct.pack("<I", number))[0])
        case Kind.LITERAL:
            return hex(number)
        case Kind.RESERVED:
            return _SPECIAL_SOURCES.get(number, f"reserved_{number}")
    return f"src_{kind}"


def bit_list(value: int, count: int) -> str:
    return f"[{','.join(str(value >> bit & 1) for bit in range(count))}]"


def _counters(values: dict[str, tuple[int, int]]) -> str:
    """Each has a value and a width, and at its greatest it waits for nothing."""
    waiting = [name for name, (value, width) in values.items() if value != (1 << width) - 1]
    return " ".join(f"{name}({values[name][0]})" for name in waiting or values)


def _wait_counts(generation: Generation, value: int) -> str:
    if generation >= Generation.GFX11:
        counts = (value >> 10, 6), (value & 7, 3), (value >> 4 & 63, 6)
    else:
        vector = (
            (value >> 10 & 48 | value & 15, 6) if generation > Generation.GFX8 else (value & 15, 4)
        )
        width = 6 if generation >= Generation.GFX10 else 4
        counts = vector, (value >> 4 & 7, 3), (value >> 8 & (1 << width) - 1, width)
    return _counters(dict(zip(("vmcnt", "expcnt", "lgkmcnt"), counts, strict=True)))


def _delay(value: int) -> str:
    fields = (
        ("instid0", _DELAYS, value & 15),
        ("instskip", _SKIPS, value >> 4 & 7),
        ("instid1", _DELAYS, value >> 7),
    )
    if any(code >= len(names) for _, names, code in fields):
        return hex(value)
    return " | ".join(f"{field}({names[code]})" for field, names, code in fields if code) or "0"


def hardware_register(generation: Generation, value: int) -> str:
    number, offset, width = value & 63, value >> 6 & 31, (value >> 11) + 1
    name = "".join(_HARDWARE_REGISTERS[generation].split()[number : number + 1]).strip("-")
    part = f", {offset}, {width}" * ((offset, width) != (0, 32))
    return f"hwreg({f'HW_REG_{name}' if name else number}{part})"


def message(generation: Generation, value: int) -> str:
    names = {1: "INTERRUPT"}
    if generation >= Generation.GFX11:
        names |= {3: "DEALLOC_VGPRS"}
        names |= {128 + n: f"RTN_{name}" for n, name in enumerate(_RETURNING_MESSAGES)}
    elif generation >= Generation.GFX9:
        names |= {10: "GET_DOORBELL"}
    return f"sendmsg(MSG_{names[value]})" if value in names else str(value)


def register_indexing(value: int) -> str:
    modes = (name for bit, name in enumerate(("SRC0", "SRC1", "SRC2", "DST")) if value >> bit & 1)
    return f"gpr_idx({','.join(modes)})" if value < 16 else hex(value)


def control_immediate(target: Target, name: str, value: int) -> str:
    """The sixteen bits of a SOPP instruction."""
    match name:
        case "s_waitcnt":
            return _wait_counts(target.generation, value)
        case "s_delay_alu":
            return _delay(value)
        case "s_sendmsg" | "s_sendmsghalt":
            return message(target.generation, value)
        case "s_set_gpr_idx_mode":
            return register_indexing(value)
        case "s_waitcnt_depctr" | "s_wait_alu":
            fields = _DEPENDENCIES[target.name.startswith("gfx101") :]
            if value & ~sum((1 << width) - 1 << low for _, low, width in fields):
                return hex(value)
            return _counters(
                {
                    f"depctr_{each}": (value >> low & (1 << width) - 1, width)
                    for each, low, width in fields
                }
            )
    if "branch" in name or name == "s_endpgm":
        return str(value) if value or "branch" in name else ""
    if name.startswith(
        ("s_nop", "s_sleep", "s_trap", "s_setprio", "s_sethalt", "s_setkill")
    ) or name.endswith(("perflevel", "_mode")):
        return str(value) if value <= 64 and name != "s_round_mode" else hex(value)
    if (
        name.startswith(("s_clause", "s_wait_", "s_barrier_wait", "s_set_vgpr", "s_monitor"))
        or "prefetch" in name
        or name.endswith("_imm")
    ):
        return "" if name == "s_wait_idle" else hex(value)
    return ""


def shuffle(target: Target, kind: Shuffle, control: int) -> str:
    """DPP's control."""
    match kind:
        case Shuffle.QUAD_PERM:
            return f"quad_perm:[{','.join(str(control >> 2 * lane & 3) for lane in range(4))}]"
        case Shuffle.DPP8:
            return f"dpp8:[{','.join(str(control >> 3 * lane & 7) for lane in range(8))}]"
        case Shuffle.ROW_BCAST15 | Shuffle.ROW_BCAST31:
            return f"row_bcast:{kind[-2:]}"
        case Shuffle.ROW_MIRROR | Shuffle.ROW_HALF_MIRROR:
            return kind
        case Shuffle.ROW_SHARE if target.generation < Generation.GFX10:
            return f"row_newbcast:{control & 15}"
        case Shuffle.RESERVED:
            return f"dpp_ctrl:{control:#x}"
    return f"{kind}:{1 if kind.startswith('wave') else control & 15}"


def swizzle(value: int) -> str:
    """The offset of ds_swizzle_b32."""
    if value >> 8 == 0x80:
        return f"swizzle(QUAD_PERM,{','.join(str(value >> 2 * lane & 3) for lane in range(4))})"
    keep, force, flip = value & 31, value >> 5 & 31, value >> 10
    if value >> 15:
        return str(value)
    if keep == 31 and not force and flip.bit_count() == 1:
        return f"swizzle(SWAP,{flip})"
    if keep == 31 and not force and flip and (flip + 1).bit_count() == 1:
        return f"swizzle(REVERSE,{flip + 1})"
    if (group := 32 - keep) > 1 and group.bit_count() == 1 and force < group and not flip:
        return f"swizzle(BROADCAST,{group},{force})"
    of_zero, of_one = force ^ flip, (keep | force) ^ flip
    letters = ("0pi1"[(of_zero >> bit & 1) << 1 | of_one >> bit & 1] for bit in range(4, -1, -1))
    return f'swizzle(BITMASK_PERM,"{"".join(letters)}")'
