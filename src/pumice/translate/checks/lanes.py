"""Reads of inactive lanes, and masks of 64 lanes of which only the lower half is used.

DPP and v_permlane are left alone: they say what a lane gets if its source is inactive.
"""

import re
from functools import cache
from typing import NamedTuple

from pumice.isa.instruction import EXEC, Instruction, Kind, Slot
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
_PICKS_BITS = re.compile(r"._(and|bfe|bitcmp.|lsh[lr]|lsh[lr]rev|sext)_")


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
    kinds, name = shape.form.kinds, shape.name
    has_constant = {kinds[Slot.SRC0], kinds[Slot.SRC1]} & {Kind.INTEGER, Kind.LITERAL}
    return _Handling(
        singles=tuple((slot, bits) for slot, bits in shape.reads if slot is not None and bits == 1),
        is_logic=bool(_LOGIC.match(name)),
        is_shift=bool(_SHIFT.match(name)),
        is_ballot=shape.is_valu and "cmp" in name,
        picks_bits=bool(_PICKS_BITS.match(name) and (has_constant or "sext" in name)),
    )


def _halves_before(step: Step, wanted: int) -> int:
    """The halves of pairs that are yet to be read on their own."""
    handling = _handling(step.shape)
    before = wanted & ~step.writes | named(handling.singles, step.instruction.operands)
    if handling.is_logic:
        for half in (_LOWS, _HIGHS):
            before |= step.reads & half if step.writes & wanted & half else 0
    return before | step.reads & _HIGHS if handling.is_shift else before


def _watch_masks(code: Code) -> None:
    wanted = code.backward(_halves_before, at_jumps=0)
    makers, cuts = dict[Step, int](), dict[Step, int]()

    def follow(block: Block, steps: list[Step], state: int) -> int:
        """A pair's low bit says that it is a mask, and its high one that the upper half is lost."""
        for step in steps:
            handling = _handling(step.shape)
            if handling.singles and not handling.picks_bits:
                lows = named(handling.singles, step.instruction.operands) & _LOWS & state >> 1
                cuts[step] = 0 if step.writes & EXEC_BITS else lows
            if written := (step.writes | step.writes >> 1) & _LOWS:
                is_mask = handling.is_ballot or (handling.is_logic and step.reads & state & _LOWS)
                made = written if is_mask else written & EXEC_BITS
                makers[step] = lost = made & wanted[step] & ~(wanted[step] >> 1)
                lost &= EXEC_BITS if step.writes & EXEC_BITS else -1  # no probe can follow that
                state = state & ~(3 * written) | made | lost << 1
        return 1 << EXEC if block.exit is Exit.CALL else state

    first = code.blocks[code.unit.entry][0]
    is_exec_lost = not _halves_before(first, wanted[first]) >> EXEC + 1 & 1
    code.forward(1 << EXEC | is_exec_lost << EXEC + 1, follow, int.__and__)

    uppers = {EXEC: EXEC + 1}
    for step, lows in cuts.items():
        for low in members(lows):
            if upper := uppers.setdefault(low, 0 if low in uppers else code.allocate(1) or 0):
                step.after += _spoil(step, upper)
                if low != EXEC:
                    code.at_entries(probes.assign, upper, 0)
    for step, lost in makers.items():
        for low in members(lost & ~EXEC_BITS):
            if uppers.get(low) and not step.writes & EXEC_BITS:
                step.after.append(probes.copy(step.instruction, uppers[low], low + 1))


def _spoil(step: Step, upper: int) -> list[Instruction]:
    is_mask = Op.BALLOT in step.shape.template.ops
    return [
        probes.after_cut(
            step.instruction,
            upper,
            each,
            1 if each == SCC else -1,
            (each % 2 + 1) * (is_mask and each < SCC),
        )
        for each in members(step.writes if step.shape.template.exit is Exit.NEXT else 0)
    ]
