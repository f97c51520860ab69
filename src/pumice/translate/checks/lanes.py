"""Reads of inactive lanes, and masks of 64 lanes of which only the lower half is used.

DPP and v_permlane are left alone: they say what a lane gets if its source is inactive.
"""

import re
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from pumice.isa.instruction import EXEC, Slot
from pumice.semantics.ssa import Exit, Op
from pumice.semantics.state import SCC
from pumice.translate.checks.code import (
    EXEC_BITS,
    SCALARS,
    VECTORS,
    Code,
    Pattern,
    Shape,
    Step,
    members,
    named,
)
from pumice.translate.flow import Block
from pumice.translate.instrument import probes

_SHUFFLES = "ds_bpermute_b32", "ds_swizzle_b32"
_LOWS = SCALARS // 3
_HIGHS = _LOWS << 1
_LOGIC = re.compile(r"s_(mov|cselect|not|n?and|n?or|xn?or|andn2|orn2)_b64")
_SHIFT = re.compile(r"._(lsh[lr]|ashr|bfe).*64")
_LANE_SHIFTS = "v_lshlrev_b32", "v_bfm_b32"
_KEEPS_SHIFT = "v_not_b32", "v_add_u32", "v_add_nc_u32", "v_add_co_u32"
_PICKS_BITS = re.compile(r"._(and|bfe|bitcmp.|lsh[lr]|lsh[lr]rev|sext)_")
# These put two halves together. For one that nobody wants LLVM gives any register, mostly s0.
_PACKS = re.compile(r"._(align|perm_|pack_|cvt_pk|pk_)")


def add_probes(code: Code) -> None:
    names = {shape.name for shape in code.shapes}
    for step in code if names.intersection(_SHUFFLES) else ():
        if step.shape.name in _SHUFFLES and step.writes:
            step.before.append(probes.shuffle(step.instruction))
            step.after.append(probes.after_shuffle(step.instruction, next(members(step.writes))))
    if "v_readlane_b32" in names:
        _watch_single_lanes(code)
    if code.unit.machine.wave_size == 64:
        _watch_masks(code)


def _watch_single_lanes(code: Code) -> None:
    """An inactive lane of a register that was written under this same EXEC holds something older.
    Those of other registers may well be meant, as where SGPRs are spilled."""
    is_suspect: dict[Step, bool] = {}

    def follow(block: Block, steps: list[Step], partial: int) -> int:
        for step in steps:
            if step.shape.name == "v_readlane_b32":
                is_suspect[step] = bool(step.reads & partial and step.writes & ~EXEC_BITS)
            elif step.shape.name == "v_writelane_b32" or Op.MATRIX in step.shape.template.ops:
                partial &= ~step.writes
            else:
                partial |= step.writes & VECTORS
        return 0 if block.writes_exec or block.exit is Exit.CALL else partial

    code.forward(0, follow, int.__and__)
    for step in filter(is_suspect.get, is_suspect):
        step.before.append(probes.read_lane(step.instruction))
        step.after.append(probes.after_shuffle(step.instruction, next(members(step.writes))))


class _Handling(NamedTuple):
    """What an instruction does with scalar registers."""

    singles: Pattern  # those that it reads as 32 bits
    is_logic: bool  # each half of its result comes from the same half of its sources
    is_shift: bool
    is_ballot: bool
    picks_bits: bool


@cache
def _handling(shape: Shape) -> _Handling:
    name, sources = shape.name, [slot for slot, _ in shape.reads if slot not in (None, Slot.DST)]
    return _Handling(
        singles=tuple(each for each in shape.reads if each[0] is not None and each[1] in (1, 2)),
        is_logic=bool(_LOGIC.match(name)),
        is_shift=bool(_SHIFT.match(name)),
        is_ballot=shape.is_valu and "cmp" in name,
        picks_bits=bool(_PACKS.match(name) or (_PICKS_BITS.match(name) and len(sources) == 1)),
    )


def _sign_extensions(code: Code) -> set[Step]:
    """Where an upper half meets only the sign of a shift in 32 bits, as in `votes & 1 << lane`."""
    found: set[Step] = set()

    def follow(block: Block, steps: list[Step], state: tuple[int, int]) -> tuple[int, int]:
        shifted, signs = state
        for step in steps:
            name, first = step.shape.name, step.instruction.operands[Slot.SRC0]
            if name == "v_and_b32":
                (found.add if step.reads & signs else found.discard)(step)
            is_shift = name in _LANE_SHIFTS and step.operands(Slot.SRC0) & VECTORS
            is_sign = name == "v_ashrrev_i32" and first == 31 and step.reads & shifted
            is_kept = name in _KEEPS_SHIFT and step.reads & shifted
            shifted = shifted | step.writes if is_shift or is_kept else shifted & ~step.writes
            signs = signs | step.writes if is_sign else signs & ~step.writes
        return shifted, signs

    if any(shape.name == "v_ashrrev_i32" for shape in code.shapes):
        code.forward((0, 0), follow, lambda old, new: (old[0] & new[0], old[1] & new[1]))
    return found


def _zero_extensions(code: Code) -> dict[Step, int]:
    """Where a pair's upper half is replaced before the pair is read, each with the lower half."""
    moves = (step for step in code if step.shape.name == "s_mov_b32")
    clears = [step for step in moves if step.writes & _HIGHS & ~EXEC_BITS]

    def pairs_before(step: Step, pairs: int) -> int:
        whole = tuple(each for each in step.shape.reads if each[0] is not None and each[1] == 3)
        return pairs & ~step.writes | named(whole, step.instruction.operands) & _LOWS

    read_whole = code.backward(pairs_before, at_jumps=0) if clears else {}
    return {step: step.writes >> 1 & read_whole[step] for step in clears}


def _watch_masks(code: Code) -> None:
    senseless, widened = _sign_extensions(code), _zero_extensions(code)

    def halves_before(step: Step, wanted: int) -> int:
        """The halves of pairs that are yet to be read on their own."""
        handling, before = _handling(step.shape), wanted & ~step.writes | widened.get(step, 0)
        if handling.singles and step not in senseless:
            before |= named(handling.singles, step.instruction.operands)
        for half in (_LOWS, _HIGHS) if handling.is_logic else ():
            before |= step.reads & half if step.writes & wanted & half else 0
        return before | step.reads & _HIGHS if handling.is_shift else before

    wanted = code.backward(halves_before, at_jumps=0)
    makers, cuts = dict[Step, int](), dict[Step, int]()

    def follow(block: Block, steps: list[Step], state: int) -> int:
        """A pair's low bit says that it is a mask, and its high one that the upper half is lost."""
        for step in steps:
            handling = _handling(step.shape)
            if handling.singles and not handling.picks_bits and not step.writes & EXEC_BITS:
                cuts[step] = named(handling.singles, step.instruction.operands) & _LOWS & state >> 1
            if step in widened:
                cuts[step] = widened[step] & state >> 1
            if written := (step.writes | step.writes >> 1) & _LOWS:
                is_mask = handling.is_ballot or (handling.is_logic and step.reads & state & _LOWS)
                made = written if is_mask else written & EXEC_BITS
                lost = made & wanted[step] & ~(wanted[step] >> 1)
                makers[step] = lost & ~EXEC_BITS if not step.writes & EXEC_BITS else 0
                state = state & ~(3 * written) | made | (makers[step] | lost & EXEC_BITS) << 1
        return 1 << EXEC if block.exit is Exit.CALL else state

    first = code.blocks[code.unit.entry][0]
    is_exec_lost = not halves_before(first, wanted[first]) >> EXEC + 1 & 1
    code.forward(1 << EXEC | is_exec_lost << EXEC + 1, follow, int.__and__)
    _add_cuts(code, makers, cuts)


def _may_be_narrowed(step: Step) -> bool:
    """In `votes & below` or `votes >> lane`, the lower lanes have no use for the upper half."""
    return step.shape.name in ("v_and_b32", "v_bfe_u32", "v_lshrrev_b32")


def _add_cuts(code: Code, makers: dict[Step, int], cuts: dict[Step, int]) -> None:
    """The upper half may be overwritten before the lower is used, so a probe keeps it."""
    kept = {low: code.allocate(2) for low in members(reduce(or_, cuts.values(), 0))}
    entry = code.unit.source.entry
    for step, lows in cuts.items():
        at, is_mask = step.instruction, Op.BALLOT in step.shape.template.ops
        for low in filter(kept.get, members(lows * (step.shape.template.exit is Exit.NEXT))):
            if low == EXEC:
                step.before.append(probes.keep_upper_half(at, kept[low], low, at.offset - entry))
            for each in members(step.writes):
                half = (each % 2 + 1) * (is_mask and each < SCC)
                how = each == SCC, half, _may_be_narrowed(step)
                step.after.append(probes.after_cut(at, kept[low], each, *how))
    for step, lows in makers.items():
        for low in filter(kept.get, members(lows)):
            at = step.instruction
            step.after.append(probes.keep_upper_half(at, kept[low], low, at.offset - entry))
