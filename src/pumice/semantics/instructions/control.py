"""Program control: branches, calls, barriers, messages, fences and hardware registers."""

from collections.abc import Callable

from pumice.isa.instruction import M0, VCC, Slot
from pumice.semantics import state
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Exit, Op, Type
from pumice.semantics.values import I32, U64, Value

_MODE, _TRAP_STATUS, _HW_ID, _MEMORY_BASES = 1, 3, 4, 15
_FLAT_SCRATCH_LOW, _FLAT_SCRATCH_HIGH, _HW_ID1, _HW_ID2, _CYCLES = 20, 21, 23, 24, 29
_INTERRUPT_MESSAGE = 1
_DEBUG_TRAP = 3

# Every instruction finishes before the next starts, and there are no caches to manage.
define(
    "s_nop v_nop v_clrexcp v_pipeflush ds_nop s_clause s_inst_prefetch s_version s_setprio "
    "s_waitcnt s_waitcnt_vscnt s_waitcnt_vmcnt s_waitcnt_expcnt s_waitcnt_lgkmcnt "
    "s_waitcnt_depctr s_wait_idle s_wakeup s_icache_inv s_dcache_inv s_dcache_inv_vol s_dcache_wb "
    "s_dcache_wb_vol s_gl1_inv s_incperflevel s_decperflevel s_ttracedata s_ttracedata_imm "
    "s_set_gpr_idx_off",
    lambda wave: None,
)
define(
    "buffer_gl0_inv buffer_gl1_inv buffer_wbinvl1 buffer_wbinvl1_vol buffer_invl2 buffer_wbl2",
    lambda wave: wave.make(Op.FENCE, Type.VOID),
)
define("s_endpgm", Operands.leave, exit=Exit.END)
define("s_branch", Operands.leave, exit=Exit.BRANCH)
define("s_barrier", Operands.leave, exit=Exit.BARRIER)
define("s_sleep", Operands.leave, exit=Exit.SLEEP)
define("s_memtime s_memrealtime", lambda wave: wave.write_raw(wave.make(Op.CLOCK, Type.I64)))

_CONDITIONS: dict[str, Callable[[Operands], Value]] = {
    "scc0": lambda wave: ~wave.scc,
    "scc1": lambda wave: wave.scc,
    "vccz": lambda wave: wave.scalar(VCC, wave.wave_size).eq(0),
    "vccnz": lambda wave: wave.scalar(VCC, wave.wave_size).ne(0),
    "execz": lambda wave: wave.exec.eq(0),
    "execnz": lambda wave: wave.exec.ne(0),
}
for name, condition in _CONDITIONS.items():
    define(f"s_cbranch_{name}", lambda wave, when=condition: wave.leave(Exit.BRANCH, when(wave)))


@instruction("s_getpc_b64")
def _get_pc(wave: Operands) -> None:
    wave.write_raw(wave.make(Op.NEXT_PC, Type.I64))


@instruction("s_setpc_b64")
def _jump(wave: Operands) -> None:
    wave.set_scalar(state.TARGET, wave.raw(Slot.SRC0, U64))
    wave.leave(Exit.JUMP)


def _call(wave: Operands, target: Value) -> None:
    _get_pc(wave)
    wave.set_scalar(state.TARGET, target)
    wave.leave(Exit.CALL)


define("s_swappc_b64", lambda wave: _call(wave, wave.raw(Slot.SRC0, U64)))
define(
    "s_call_b64",
    lambda wave: _call(
        wave, wave.make(Op.NEXT_PC, Type.I64) + wave.immediate.view(I32).to(U64) * 4
    ),
)


@instruction("s_trap")
def _trap(wave: Operands) -> None:
    if wave.modifiers.selector & 0xFF != _DEBUG_TRAP:  # which goes on, with no debugger
        wave.leave(Exit.TRAP)


@instruction("s_sendmsg")
def _send_message(wave: Operands) -> None:
    if wave.modifiers.selector != _INTERRUPT_MESSAGE:
        raise UnsupportedError
    wave.leave(Exit.INTERRUPT)


@instruction("s_set_gpr_idx_on s_set_gpr_idx_idx")
def _set_index(wave: Operands) -> None:
    """Which operands the index moves is part of the following instructions' forms."""
    m0 = wave.scalar(M0) & ~0xFF | wave.raw(Slot.SRC0) & 0xFF
    if wave.form.name == "s_set_gpr_idx_on":
        m0 = m0 & ~0xF000 | (wave.operand(Slot.SRC1) & 15) << 12
    wave.set_scalar(M0, m0)


define("s_round_mode", lambda wave: wave.set_scalar(state.ROUNDING, wave.immediate & 15))
define("s_denorm_mode", lambda wave: wave.set_scalar(state.DENORMALS, wave.immediate & 15))

# A hardware register's parts: the register that keeps each, its place, and its bits in that place.
_KEPT = {
    _MODE: ((state.ROUNDING, 0, 0x0F), (state.DENORMALS, 4, 0xF0), (state.MODE_FLAGS, 0, ~0xFF)),
    _FLAT_SCRATCH_LOW: ((state.FLAT_SCRATCH_BASE, 0, -1),),
    _FLAT_SCRATCH_HIGH: ((state.FLAT_SCRATCH_BASE + 1, 0, -1),),
}
_FIXED = {
    _TRAP_STATUS: 0,
    _HW_ID: 0,
    _HW_ID1: 0,
    _HW_ID2: 0,
    _MEMORY_BASES: state.SHARED_APERTURE >> 32 | state.PRIVATE_APERTURE >> 48,
}


def _hardware_field(wave: Operands) -> tuple[int, int, int]:
    """The register that s_getreg or s_setreg names, the field's offset, and its mask in place."""
    selector = wave.modifiers.selector
    offset, width = selector >> 6 & 31, (selector >> 11) + 1
    return selector & 63, offset, (1 << width) - 1 << offset & 0xFFFFFFFF


@instruction("s_getreg_b32")
def _get_hardware_register(wave: Operands) -> None:
    register, offset, mask = _hardware_field(wave)
    if register in _KEPT:
        parts = (wave.scalar(number) << place for number, place, _ in _KEPT[register])
        value = sum(parts, wave.const(0))
    elif register in _FIXED:
        value = wave.const(_FIXED[register])
    elif register == _CYCLES:
        value = wave.make(Op.CLOCK, Type.I64).low & 0xFFFFF
    else:
        raise UnsupportedError
    wave.write_raw((value & mask) >> offset)


def _set_hardware_register(wave: Operands, slot: Slot) -> None:
    register, offset, mask = _hardware_field(wave)
    if register not in _KEPT:
        raise UnsupportedError
    for number, place, bits in _KEPT[register]:
        if mask & bits:
            new = (wave.raw(slot) << offset & mask & bits) >> place
            wave.set_scalar(number, wave.scalar(number) & ~((mask & bits) >> place) | new)


define("s_setreg_b32", _set_hardware_register, slot=Slot.DST)
define("s_setreg_imm32_b32", _set_hardware_register, slot=Slot.SRC2)
