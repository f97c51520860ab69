"""Program control: branches, calls, barriers, messages, fences and hardware registers."""

from collections.abc import Callable

from pumice.isa.instruction import EXEC, M0, VCC, Kind, Slot, signed
from pumice.isa.targets import Feature, Generation
from pumice.semantics import state
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Exit, Lanes, Op, Type, WaitCounter
from pumice.semantics.values import I32, I64, U32, U64, Format, Value, select

_MODE, _TRAP_STATUS, _HW_ID, _MEMORY_BASES = 1, 3, 4, 15
_FLAT_SCRATCH_LOW, _FLAT_SCRATCH_HIGH, _HW_ID1, _HW_ID2 = 20, 21, 23, 24
_XCC_ID, _SCHEDULING_MODE, _IB_STS2, _CYCLES, _CYCLES_HIGH = 20, 26, 28, 29, 30
# In gfx1250's MODE: the upper bits of VGPRs' numbers, and how accesses are retried.
_MSBS, _REPLAY_MODE = 0xFF << 12, 1 << 25
_INTERRUPT_MESSAGE, _RELEASE_VGPRS, _GET_REALTIME = 1, 3, 131
_WORKGROUP_BARRIER, _CLUSTER_BARRIER, _NAMED_BARRIERS = -1, -3, 16
_DEBUG_TRAP = 3
_STACK_TOP = 29

# There are no hazards, exports or caches to manage.
define(
    "s_nop v_nop v_clrexcp v_pipeflush ds_nop s_clause s_inst_prefetch s_version s_setprio "
    "s_waitcnt_expcnt s_waitcnt_depctr s_wakeup s_icache_inv s_dcache_inv s_dcache_inv_vol "
    "s_dcache_wb s_dcache_wb_vol s_gl1_inv s_incperflevel s_decperflevel s_ttracedata "
    "s_ttracedata_imm s_dcache_discard s_dcache_discard_x2 s_atc_probe s_atc_probe_buffer "
    "s_set_inst_prefetch_distance s_delay_alu s_wait_alu s_wait_event s_wait_bvhcnt s_wait_expcnt "
    "s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data s_prefetch_data_pc_rel "
    "s_buffer_prefetch_data flat_prefetch_b8 global_prefetch_b8 s_wait_xcnt s_setprio_inc_wg "
    "s_wakeup_barrier",
    lambda wave: None,
)
define("buffer_gl0_inv", lambda wave: wave.make(Op.FENCE, Type.VOID, detail="workgroup"))
define(
    "buffer_gl1_inv buffer_wbinvl1 buffer_wbinvl1_vol buffer_invl2 buffer_wbl2",
    lambda wave: wave.make(Op.FENCE, Type.VOID),
)
define("s_endpgm", Operands.leave, exit=Exit.END)
define("s_branch", Operands.leave, exit=Exit.BRANCH)
define("s_barrier", Operands.leave, exit=Exit.BARRIER)
define("s_sleep s_sleep_var s_monitor_sleep", Operands.leave, exit=Exit.SLEEP)
define("s_memrealtime", lambda wave: wave.write_raw(wave.make(Op.CLOCK, Type.I64)))
define("s_memtime s_get_shader_cycles_u64", lambda wave: wave.write_raw(_cycles(wave)))

_CONDITIONS: dict[str, Callable[[Operands], Value]] = {
    "scc0": lambda wave: ~wave.scc,
    "scc1": lambda wave: wave.scc,
    "vccz": lambda wave: wave.scalar(VCC, wave.wave_size).eq(0),
    "vccnz": lambda wave: wave.scalar(VCC, wave.wave_size).ne(0),
    "execz": lambda wave: wave.exec.eq(0),
    "execnz": lambda wave: wave.exec.ne(0),
}
for name in ("sys", "user", "sys_or_user", "sys_and_user"):  # only a debugger sets these
    define(f"s_cbranch_cdbg{name}", lambda wave: None)
for name, condition in _CONDITIONS.items():
    define(f"s_cbranch_{name}", lambda wave, when=condition: wave.leave(Exit.BRANCH, when(wave)))


def _wait(wave: Operands, **counts: Value) -> None:
    for name, count in counts.items():
        wave.make(Op.WAIT, Type.VOID, count, detail=WaitCounter[name])


@instruction("s_waitcnt")
def _wait_for_counts(wave: Operands) -> None:
    field, generation = wave.immediate.field, wave.target.generation
    if generation >= Generation.GFX11:
        _wait(wave, VM=field(10, 6), LGKM=field(4, 6))
    else:
        upper = field(14, 2) << 4 if generation >= Generation.GFX9 else 0
        _wait(
            wave, VM=field(0, 4) | upper, LGKM=field(8, 4 if generation < Generation.GFX10 else 6)
        )


def _wait_for_fields(wave: Operands, **offsets: int) -> None:
    """gfx10's forms add an SGPR, for which compilers give null. Without it the wait is stricter."""
    _wait(wave, **{name: wave.immediate.field(offset, 6) for name, offset in offsets.items()})


define("s_waitcnt_vmcnt s_wait_loadcnt", _wait_for_fields, VM=0)
define("s_waitcnt_vscnt s_wait_storecnt", _wait_for_fields, VS=0)
define("s_waitcnt_lgkmcnt s_wait_dscnt", _wait_for_fields, LGKM=0)
define("s_wait_kmcnt", _wait_for_fields, KM=0)
define("s_wait_samplecnt", _wait_for_fields, SAMPLE=0)
define("s_wait_asynccnt", _wait_for_fields, ASYNC=0)
define("s_wait_tensorcnt", _wait_for_fields, TENSOR=0)
define("s_wait_loadcnt_dscnt", _wait_for_fields, VM=8, LGKM=0)
define("s_wait_storecnt_dscnt", _wait_for_fields, VS=8, LGKM=0)
define(
    "s_wait_idle",
    lambda wave: _wait(wave, **{str(each.name): wave.const(0) for each in WaitCounter}),
)


def _cycles(wave: Operands) -> Value:
    """At the 1,700 MHz that the topology gives."""
    return wave.make(Op.CLOCK, Type.I64) * 17


def _wave_number(wave: Operands) -> Value:
    return wave.scalar(state.TTMP8).field(state.WAVE_NUMBER_SHIFT, 5)


def _scoped_fence(wave: Operands, device_scope: int) -> None:
    is_local = wave.modifiers.selector < device_scope
    wave.make(Op.FENCE, Type.VOID, detail="workgroup" if is_local else None)


define("buffer_inv", _scoped_fence, device_scope=1)
define("global_inv global_wb global_wbinv", _scoped_fence, device_scope=2)


def _barrier(wave: Operands) -> Value:
    """A barrier's number. M0 has it in five bits, and a count of members may stand above."""
    source = wave.raw(Slot.SRC0)
    return source if wave.form.kinds[Slot.SRC0] is Kind.INTEGER else source & 31


def _members(wave: Operands) -> Value:
    is_constant = wave.form.kinds[Slot.SRC0] is Kind.INTEGER
    return wave.const(0) if is_constant else wave.raw(Slot.SRC0).field(16, 7)


def _has_other_barriers(wave: Operands) -> bool:
    """Whether the instruction may be about another than the workgroup's own."""
    is_own = signed(wave.modifiers.selector, 16) == _WORKGROUP_BARRIER
    return wave.target.generation >= Generation.GFX125 and not is_own


@instruction("s_barrier_signal s_barrier_signal_isfirst")
def _signal_barrier(wave: Operands) -> None:
    """At the workgroup's barrier the wait does the work of both halves, so the first wave is as
    good a first as any. `native/wave/barriers.c` keeps the others."""
    if _has_other_barriers(wave):
        is_first = wave.routine("barrier_signal", _barrier(wave), _members(wave))
    else:
        wave.require(wave.raw(Slot.SRC0).eq(_WORKGROUP_BARRIER))
        is_first = _wave_number(wave).eq(0).to(U32)
    if wave.form.name.endswith("isfirst"):
        wave.set_scalar(state.SCC, is_first)


@instruction("s_barrier_wait")
def _wait_at_barrier(wave: Operands) -> None:
    number = signed(wave.modifiers.selector, 16)
    if not _has_other_barriers(wave):
        wave.require(wave.immediate.eq(_WORKGROUP_BARRIER))
        wave.leave(Exit.BARRIER)
    elif number == _CLUSTER_BARRIER:
        wave.leave(Exit.CLUSTER_BARRIER)
    elif 0 <= number <= _NAMED_BARRIERS:
        wave.leave(Exit.NAMED_BARRIER)
    else:  # the trap handler's
        raise UnsupportedError


define(
    "s_named_barrier_init",
    lambda wave: wave.routine("barrier_init", _barrier(wave), _members(wave)),
)
define("s_named_barrier_join", lambda wave: wave.routine("barrier_join", _barrier(wave)))
define(
    "s_named_barrier_leave", lambda wave: wave.set_scalar(state.SCC, wave.routine("barrier_leave"))
)
define(
    "s_get_named_barrier_state",
    lambda wave: wave.write_raw(wave.routine("barrier_state", _barrier(wave))),
)


def _global_wave_sync(wave: Operands, exit: Exit, count: int | None = None) -> None:
    """Any other count comes from the first active lane, and M0 helps name the resource."""
    wave.require(wave.exec.ne(0))
    if count is None:
        wave.set_scalar(state.TARGET, wave.first_lane(wave.raw(Slot.SRC0, U32, Lanes.ALL)))
    else:
        wave.set_scalar(state.TARGET, wave.const(count))
    wave.set_scalar(state.TARGET + 1, (wave.scalar(M0) >> 16) + wave.immediate & 63)
    wave.leave(exit)


define("ds_gws_init", _global_wave_sync, exit=Exit.GWS_INIT)
define("ds_gws_barrier", _global_wave_sync, exit=Exit.GWS_BARRIER)
define("ds_gws_sema_br", _global_wave_sync, exit=Exit.GWS_GIVE)
define("ds_gws_sema_v", _global_wave_sync, exit=Exit.GWS_GIVE, count=1)
define("ds_gws_sema_release_all", _global_wave_sync, exit=Exit.GWS_GIVE, count=-1)
define("ds_gws_sema_p", _global_wave_sync, exit=Exit.GWS_TAKE, count=1)
define("s_get_waveid_in_workgroup", lambda wave: wave.write_raw(_wave_number(wave)))


@instruction("s_subvector_loop_begin")
def _begin_halves(wave: Operands) -> None:
    """A wave64 runs the loop's body for its low half, then for its high half."""
    low, high = wave.scalar(EXEC), wave.scalar(EXEC + 1)
    is_idle = (low | high).eq(0)
    wave.write_raw(select(is_idle, wave.raw(Slot.DST), select(low.eq(0), 0, high)))
    wave.set_scalar(EXEC + 1, select(low.eq(0), high, 0))
    wave.leave(Exit.BRANCH, is_idle)


@instruction("s_subvector_loop_end")
def _end_halves(wave: Operands) -> None:
    low, high, saved = wave.scalar(EXEC), wave.scalar(EXEC + 1), wave.raw(Slot.DST)
    goes_on = high.eq(0) & saved.ne(0)
    wave.set_scalar(EXEC, select(high.ne(0), saved, select(goes_on, 0, low)))
    wave.set_scalar(EXEC + 1, select(goes_on, saved, high))
    wave.write_raw(select(goes_on, low, saved))
    wave.leave(Exit.BRANCH, goes_on)


@instruction("s_getpc_b64")
def _get_pc(wave: Operands) -> None:
    wave.write_raw(wave.make(Op.NEXT_PC, Type.I64))


@instruction("s_setpc_b64")
def _jump(wave: Operands) -> None:
    wave.set_scalar(state.TARGET, wave.raw(Slot.SRC0, U64))
    wave.leave(Exit.JUMP)


@instruction("s_add_pc_i64")
def _jump_by(wave: Operands) -> None:
    wave.set_scalar(state.TARGET, wave.make(Op.NEXT_PC, Type.I64) + wave.raw(Slot.SRC0, I64))
    wave.leave(Exit.JUMP)


def _relative(wave: Operands) -> Value:
    return wave.make(Op.NEXT_PC, Type.I64) + wave.immediate.view(I32).to(U64) * 4


def _call(wave: Operands, target: Value) -> None:
    _get_pc(wave)
    wave.set_scalar(state.TARGET, target)
    wave.leave(Exit.CALL)


define("s_swappc_b64", lambda wave: _call(wave, wave.raw(Slot.SRC0, U64)))
define("s_call_b64", lambda wave: _call(wave, _relative(wave)))


def _fork(wave: Operands, mask: Value, target: Value) -> None:
    """The smaller side goes first. The other waits on a stack of SGPRs, whose top MODE has."""
    onward, flags = wave.make(Op.NEXT_PC, Type.I64), wave.scalar(state.MODE_FLAGS)
    taking, staying = wave.exec & mask, wave.exec & ~mask
    splits = taking.ne(0) & staying.ne(0)
    takes = select(splits, staying.apply(Op.CTPOP) >= taking.apply(Op.CTPOP), staying.eq(0))
    entry = [*select(takes, staying, taking).dwords, *select(takes, onward, target).dwords]
    for n, dword in enumerate(entry):
        number = (flags >> _STACK_TOP) * 4 + n
        wave.set_scalar(number, select(splits, dword, wave.scalar(number)))
    wave.set_scalar(state.MODE_FLAGS, flags + (splits.to(U32) << _STACK_TOP))
    wave.exec = select(takes, taking, staying)
    wave.set_scalar(state.TARGET, select(takes, target, onward))
    wave.leave(Exit.JUMP)


define("s_cbranch_i_fork", lambda wave: _fork(wave, wave.raw(Slot.DST, U64), _relative(wave)))
define(
    "s_cbranch_g_fork", lambda wave: _fork(wave, wave.raw(Slot.SRC0, U64), wave.raw(Slot.SRC1, U64))
)


@instruction("s_cbranch_join")
def _join(wave: Operands) -> None:
    flags = wave.scalar(state.MODE_FLAGS)
    pops, top = (flags >> _STACK_TOP).ne(wave.raw(Slot.SRC0)), (flags >> _STACK_TOP) - 1 & 7
    wave.set_scalar(state.MODE_FLAGS, flags - (pops.to(U32) << _STACK_TOP))
    wave.exec = select(pops, wave.scalar(4 * top, 64), wave.exec)
    onward = wave.make(Op.NEXT_PC, Type.I64)
    wave.set_scalar(state.TARGET, select(pops, wave.scalar(4 * top + 2, 64), onward))
    wave.leave(Exit.JUMP)


@instruction("s_trap")
def _trap(wave: Operands) -> None:
    if wave.modifiers.selector & 0xFF != _DEBUG_TRAP:  # which goes on, with no debugger
        wave.leave(Exit.TRAP)


@instruction("s_sendmsg")
def _send_message(wave: Operands) -> None:
    message = wave.modifiers.selector
    if message == _INTERRUPT_MESSAGE:
        wave.leave(Exit.INTERRUPT)
    elif message != _RELEASE_VGPRS or wave.target.generation < Generation.GFX11:
        raise UnsupportedError


def _ask(wave: Operands, format: Format) -> None:
    """The other questions are the trap handler's."""
    if wave.modifiers.selector != _GET_REALTIME:
        raise UnsupportedError
    wave.write_raw(wave.make(Op.CLOCK, Type.I64).to(format))


define("s_sendmsg_rtn_b32", _ask, format=U32)
define("s_sendmsg_rtn_b64", _ask, format=U64)


def _index_operands(wave: Operands, m0: Value, which: Value, only_if_on: bool) -> None:
    """Which operands the index moves is part of the following instructions' forms."""
    wave.make(Op.INDEXING, Type.VOID, which & 15, detail=only_if_on)
    wave.set_scalar(M0, m0 & ~0xF000 | (which & 15) << 12)


def _m0_with_index(wave: Operands) -> Value:
    return wave.scalar(M0) & ~0xFF | wave.raw(Slot.SRC0) & 0xFF


define(
    "s_set_gpr_idx_on",
    lambda wave: _index_operands(wave, _m0_with_index(wave), wave.operand(Slot.SRC1), False),
)
define(
    "s_set_gpr_idx_mode", lambda wave: _index_operands(wave, wave.scalar(M0), wave.immediate, True)
)
define("s_set_gpr_idx_idx", lambda wave: wave.set_scalar(M0, _m0_with_index(wave)))
define("s_set_gpr_idx_off", lambda wave: wave.make(Op.INDEXING, Type.VOID, wave.const(0)))
define("s_set_vgpr_msb", lambda wave: wave.make(Op.VGPR_MSBS, Type.VOID, wave.immediate & 0xFF))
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


def _place_in_cluster(wave: Operands) -> Value:
    """IB_STS2: a number that is zero outside clusters, and the workgroup's number in its own."""
    x, y, z, last_x, last_y, _, last = (wave.scalar(state.TTMP6).field(4 * n, 4) for n in range(7))
    return last.min(1) << 6 | x + (last_x + 1) * (y + (last_y + 1) * z) << 21


@instruction("s_getreg_b32")
def _get_hardware_register(wave: Operands) -> None:
    register, offset, mask = _hardware_field(wave)
    if register == _XCC_ID and Feature.CDNA3 in wave.target.features:
        value = wave.scalar(state.TTMP8) & 15
    elif register == _IB_STS2 and wave.target.generation >= Generation.GFX125:
        value = _place_in_cluster(wave)
    elif register in _KEPT:
        parts = (wave.scalar(number) << place for number, place, _ in _KEPT[register])
        value = sum(parts, wave.const(0))
    elif register in _FIXED:
        value = wave.const(_FIXED[register])
    elif register in (_CYCLES, _CYCLES_HIGH) and wave.target.generation >= Generation.GFX12:
        value = _cycles(wave).dwords[register - _CYCLES]
    elif register == _CYCLES:
        value = _cycles(wave).low & 0xFFFFF
    else:
        raise UnsupportedError
    wave.write_raw((value & mask) >> offset)


def _set_hardware_register(wave: Operands, slot: Slot) -> None:
    register, offset, mask = _hardware_field(wave)
    if register == _SCHEDULING_MODE and wave.target.generation >= Generation.GFX12:
        return  # it says which dependencies the wave stalls for by itself
    if register not in _KEPT:
        raise UnsupportedError
    if register == _MODE and wave.target.generation >= Generation.GFX125:
        if slot is Slot.SRC2:  # an immediate sets them whatever the field, the destination's first
            msbs = wave.raw(slot).field(14, 6) | wave.raw(slot).field(12, 2) << 6
            wave.make(Op.VGPR_MSBS, Type.VOID, msbs)
        else:
            wave.require((wave.raw(slot) << offset & mask & _MSBS).eq(0))
        mask &= ~(_MSBS | _REPLAY_MODE)  # every kernel sets the second, and MODE stays known
    for number, place, bits in _KEPT[register]:
        if mask & bits:
            new = (wave.raw(slot) << offset & mask & bits) >> place
            wave.set_scalar(number, wave.scalar(number) & ~((mask & bits) >> place) | new)


define("s_setreg_b32", _set_hardware_register, slot=Slot.DST)
define("s_setreg_imm32_b32", _set_hardware_register, slot=Slot.SRC2)
