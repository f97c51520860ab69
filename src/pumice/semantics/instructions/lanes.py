"""Moves across lanes, and between registers that are named indirectly."""

from collections.abc import Callable

from pumice.isa.instruction import AGPR0, M0, Slot
from pumice.isa.targets import Generation
from pumice.semantics.dpp import quad_permutation
from pumice.semantics.operands import Operands, UnsupportedError
from pumice.semantics.registry import define, instruction
from pumice.semantics.ssa import Lanes, Op
from pumice.semantics.values import U16, U32, Value, select


def _every_lane(wave: Operands, slot: Slot) -> Value:
    return wave.raw(slot, U32, Lanes.ALL)


def _pull(wave: Operands, slot: Slot, source: Value) -> Value:
    """Each lane gets the value of lane `source`, or zero if that lane is inactive."""
    offered = select(wave.lane_bit(wave.exec, Lanes.ALL), wave.raw(slot), 0)
    return offered.apply(Op.PERMUTE, source)


@instruction("v_readlane_b32")
def _read_lane(wave: Operands) -> None:
    lane = wave.raw(Slot.SRC1) & wave.wave_size - 1
    wave.write_raw(_every_lane(wave, Slot.SRC0).apply(Op.READ_LANE, lane))


@instruction("v_readfirstlane_b32")
def _read_first_lane(wave: Operands) -> None:
    wave.write_raw(wave.first_lane(_every_lane(wave, Slot.SRC0)))


@instruction("v_writelane_b32")
def _write_lane(wave: Operands) -> None:
    chosen = wave.lane.eq(wave.raw(Slot.SRC1) & wave.wave_size - 1)
    value = select(chosen, wave.raw(Slot.SRC0), _every_lane(wave, Slot.DST))
    wave.set_vector(wave.operand(Slot.DST), value, Lanes.ALL)


def _addressed_lane(wave: Operands) -> Value:
    """On gfx10 and gfx11, each half of a wave64 permutes on its own."""
    lane = wave.raw(Slot.SRC0) + wave.immediate >> 2
    if wave.target.generation in (Generation.GFX10, Generation.GFX11):
        return wave.lane & 32 | lane & 31
    return lane & wave.wave_size - 1


@instruction("ds_bpermute_b32")
def _backward_permute(wave: Operands) -> None:
    wave.write_raw(_pull(wave, Slot.SRC1, _addressed_lane(wave)))


@instruction("ds_bpermute_fi_b32")
def _backward_permute_from_any(wave: Operands) -> None:
    wave.write_raw(_every_lane(wave, Slot.SRC1).apply(Op.PERMUTE, _addressed_lane(wave)))


@instruction("ds_permute_b32")
def _forward_permute(wave: Operands) -> None:
    wave.write_raw(wave.raw(Slot.SRC1).apply(Op.PUSH, _addressed_lane(wave), wave.exec))


@instruction("ds_swizzle_b32")
def _swizzle(wave: Operands) -> None:
    lane, pattern = wave.lane, wave.immediate
    wave.require(pattern < 0xE000)  # the FFT mode
    kept, forced, flipped = (pattern.field(at, 5) for at in (0, 5, 10))
    masked = (lane & kept | forced) ^ flipped
    rotated = lane & kept | select(pattern.bit(10), lane - forced, lane + forced) & ~kept
    source = select(pattern.bit(14), rotated, quad_permutation(lane, pattern))
    source = select(pattern.bit(15), source, masked)
    wave.write_raw(_pull(wave, Slot.SRC0, lane & 32 | source & 31))


def _permute_rows(wave: Operands, across: int, for_each_lane: bool = False) -> None:
    """op_sel holds FETCH_INACTIVE and BOUND_CTRL."""
    lane = wave.lane
    selector = wave.raw(Slot.SRC1)
    if not for_each_lane:
        selector = select(lane.bit(3), wave.raw(Slot.SRC2), selector) >> lane * 4
    source = lane & ~15 ^ across | selector & 15
    value = _every_lane(wave, Slot.SRC0).apply(Op.PERMUTE, source)
    if not wave.modifiers.op_sel & 1:
        otherwise = 0 if wave.modifiers.op_sel & 2 else wave.raw(Slot.DST)
        value = select(wave.exec.bit(source), value, otherwise)
    wave.write_raw(value)


define("v_permlane16_b32", _permute_rows, across=0)
define("v_permlanex16_b32", _permute_rows, across=16)
define("v_permlane16_var_b32", _permute_rows, across=0, for_each_lane=True)
define("v_permlanex16_var_b32", _permute_rows, across=16, for_each_lane=True)


def _group_mask(wave: Operands, slot: Slot) -> Value:
    """From the number of lanes in a group, which is a power of two."""
    size = wave.raw(slot)
    wave.require(size.apply(Op.CTPOP).eq(1) & (size <= wave.wave_size))
    return size - 1


def _permute_groups(wave: Operands, source: Callable[[Value, Value, Value], Value]) -> None:
    lane = source(wave.lane, wave.raw(Slot.SRC1), _group_mask(wave, Slot.SRC2))
    wave.write_raw(_every_lane(wave, Slot.SRC0).apply(Op.PERMUTE, lane))


# As CUDA's shuffles do, a lane that would read beyond its group keeps its own value.
for name, source in {
    "bcast": lambda lane, n, mask: lane & ~mask | n & mask,
    "up": lambda lane, n, mask: select(n <= lane & mask, lane - n, lane),
    "down": lambda lane, n, mask: select(n <= ~lane & mask, lane + n, lane),
    "xor": lambda lane, n, mask: select(lane ^ n <= lane | mask, lane ^ n, lane),
}.items():
    define(f"v_permlane_{name}_b32", _permute_groups, source=source)


@instruction("v_permlane_idx_gen_b32")
def _address_in_group(wave: Operands) -> None:
    """For ds_bpermute_b32."""
    mask = _group_mask(wave, Slot.SRC1)
    wave.write_raw((wave.lane & ~mask | wave.raw(Slot.SRC0) & mask) << 2)


@instruction("v_permlane64_b32")
def _swap_halves(wave: Operands) -> None:
    if wave.wave_size == 64:
        wave.write_raw(_every_lane(wave, Slot.SRC0).apply(Op.PERMUTE, wave.lane ^ 32))


def _swap_rows(wave: Operands, width: int) -> None:
    """The destination's odd rows change places with the source's even ones."""
    is_odd, other = (wave.lane & width).ne(0), wave.lane ^ width
    wave.require(wave.exec.eq(-1))
    for slot, partner, moves in ((Slot.DST, Slot.SRC0, is_odd), (Slot.SRC0, Slot.DST, ~is_odd)):
        arriving = wave.raw(partner).apply(Op.PERMUTE, other)
        wave.write_raw(select(moves, arriving, wave.raw(slot)), slot)


define("v_permlane16_swap_b32", _swap_rows, width=16)
define("v_permlane32_swap_b32", _swap_rows, width=32)


@instruction("v_swap_b32")
def _swap(wave: Operands) -> None:
    wave.write_raw(wave.raw(Slot.SRC0))
    wave.write_raw(wave.raw(Slot.DST), Slot.SRC0)


@instruction("v_swap_b16")
def _swap_16(wave: Operands) -> None:
    """Both halves may be of one register, and then either write must give the whole result."""
    source_at, destination_at = (16 * (wave.modifiers.op_sel >> bit & 1) for bit in (0, 3))
    difference = wave.read(Slot.SRC0, U16) ^ wave.read(Slot.DST, U16)
    in_source, in_destination = difference << source_at, difference << destination_at
    both = select(wave.operand(Slot.SRC0).eq(wave.operand(Slot.DST)), -1, 0)
    wave.write_raw(wave.raw(Slot.SRC0) ^ (in_source | in_destination & both), Slot.SRC0)
    wave.write_raw(wave.raw(Slot.DST) ^ (in_destination | in_source & both))


def _move(wave: Operands, source: str = "", destination: str = "", swaps: bool = False) -> None:
    """A copy, where a register number may be moved into the "agpr" file, or by "m0" or by its
    "low" or "high" field."""
    if wave.modifiers.dpp or wave.modifiers.sdwa:
        raise UnsupportedError
    m0 = wave.scalar(M0)
    indices = {"m0": m0, "low": m0.field(0, 10), "high": m0.field(16, 10)}

    def number(slot: Slot, how: str) -> Value:
        if how in indices:
            return wave.relative(wave.operand(slot), indices[how])
        return wave.operand(slot) + (AGPR0 if how else 0)

    value = wave.vector(number(Slot.SRC0, source)) if source else wave.raw(Slot.SRC0)
    wave.set_vector(number(Slot.DST, destination), value)
    if swaps:
        wave.set_vector(number(Slot.SRC0, source), wave.vector(number(Slot.DST, destination)))


define("v_movrels_b32", _move, source="m0")
define("v_movreld_b32", _move, destination="m0")
define("v_movrelsd_b32", _move, source="m0", destination="m0")
define("v_movrelsd_2_b32", _move, source="low", destination="high")
define("v_swaprel_b32", _move, source="low", destination="high", swaps=True)
define("v_accvgpr_read_b32", _move, source="agpr")
define("v_accvgpr_write_b32", _move, destination="agpr")
define("v_accvgpr_mov_b32", _move, source="agpr", destination="agpr")
